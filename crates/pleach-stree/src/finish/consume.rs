//! Puts the loop of each `consume` under its node. Where the loop was mapped to threads, the node's workers share it.
//!
//! ```text
//! threads trip { test; take v; total += v }     =>     consume, private total { trip { test; take v; atomic total += v } }
//! ```

use crate::{Consumer, Kind, Mapping, Node, ScheduleTree, Sharing, Team};
use itertools::Itertools;
use pleach_expr::ArrayId;
use pleach_scope::{Mode, Program};

impl ScheduleTree {
    pub(crate) fn place_consumers(&mut self, program: &Program) {
        place(program, &mut self.root);
    }
}

fn place(program: &Program, node: &mut Node) {
    node.children.iter_mut().for_each(|child| place(program, child));
    let Some((consume, iteration)) = node.consume(program).zip(node.iteration_mut()) else { return };
    let concurrent = matches!(iteration.mapping, Mapping::Threads(Sharing::Blocks | Sharing::Cyclic));
    let mut shared = Vec::new();
    if concurrent {
        iteration.mapping = Mapping::Serial;
        make_atomic(program, node, &mut Vec::new(), &mut shared);
    }
    let private = shared.into_iter().unique().filter(|&array| consume.gathers(array).is_some()).collect();
    node.wrap(Kind::Consume(Consumer { take: consume.take, concurrent, at_once: Team::default(), private }));
}

/// Makes atomic the updates of all arrays but a trip's `own`, and adds those arrays to `shared`.
fn make_atomic(program: &Program, node: &mut Node, own: &mut Vec<ArrayId>, shared: &mut Vec<ArrayId>) {
    let outer = own.len();
    match &mut node.kind {
        Kind::Allocation(buffers) => own.extend(buffers.iter().map(|buffer| buffer.array)),
        Kind::Expressions(leaves) => {
            for leaf in leaves {
                let written = program[leaf.equation].accesses.last();
                let update = written.filter(|it| matches!(it.mode, Mode::Update(_)) && !own.contains(&it.array));
                leaf.atomic = update.is_some();
                shared.extend(update.map(|it| it.array));
            }
        }
        _ => {}
    }
    node.children.iter_mut().for_each(|child| make_atomic(program, child, own, shared));
    own.truncate(outer);
}
