//! Takes away the storage of temps that nothing uses, as when every use has storage of its own further in.

use crate::rewrite::sequence;
use crate::{Buffer, Kind, Node, ScheduleTree, Sync};
use pleach_expr::ArrayId;
use pleach_scope::Program;
use rustc_hash::FxHashSet;

impl ScheduleTree {
    pub(crate) fn drop_unused_storage(&mut self, program: &Program) {
        keep_used(program, &mut self.root);
    }
}

/// Returns the arrays for which `node` needs storage from above.
fn keep_used(program: &Program, node: &mut Node) -> FxHashSet<ArrayId> {
    let mut used: FxHashSet<_> = node.children.iter_mut().flat_map(|child| keep_used(program, child)).collect();
    match &mut node.kind {
        Kind::Allocation(buffers) => buffers.retain(|buffer| used.remove(&buffer.array)),
        Kind::Sync(Sync::Opaque(call)) => used.extend(call.regions.iter().map(|region| region.array)),
        Kind::Expressions(leaves) => {
            used.extend(leaves.iter().flat_map(|leaf| &program[leaf.equation].accesses).map(|access| access.array));
        }
        _ => {}
    }
    node.release(|_| false);
    used
}

impl Node {
    /// Removes some buffers from the allocations directly under this node, and the allocations that then have none.
    pub(crate) fn release(&mut self, goes: impl Fn(&Buffer) -> bool) {
        if self.children.iter().any(|child| matches!(child.kind, Kind::Allocation(_))) {
            let rest = |mut child: Node| {
                let Kind::Allocation(buffers) = &mut child.kind else { return vec![child] };
                buffers.retain(|buffer| !goes(buffer));
                if buffers.is_empty() { child.children } else { vec![child] }
            };
            self.children = sequence(std::mem::take(&mut self.children).into_iter().flat_map(rest));
        }
    }
}
