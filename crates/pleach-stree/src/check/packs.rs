//! A read that goes to a copy gets the value that it would get from its array.
//!
//! In `for k { for i { if i < k { b[i] += b[k] } } }` the read `b[k]` may be copied before the loop over `k`, since each
//! element is written only after its last read. With `i > k` it may not.

use super::outline::{Frame, Outline};
use super::overlap::Overlap;
use super::uses::Use;
use super::{Result, Violation};
use crate::{Iteration, Kind, Sync};
use pleach_scope::{AccessId, Mode};
use std::cmp::Ordering;

/// Checks the packs of all loops, given the uses of each array.
pub(super) fn check(outline: &Outline, arrays: &[Vec<Use>]) -> Result {
    for (number, frame) in outline.frames.iter().enumerate() {
        let Some(iteration) = frame.node.iteration() else { continue };
        iteration.packs.iter().try_for_each(|&read| check_read(outline, arrays, number, iteration, read))?;
    }
    Ok(())
}

fn check_read(outline: &Outline, arrays: &[Vec<Use>], number: usize, iteration: &Iteration, id: AccessId) -> Result {
    let (program, frame) = (outline.program, &outline.frames[number]);
    let require = |holds: bool, what| match holds {
        true => Ok(()),
        false => Err(Violation::Pack { equation: id.equation, name: iteration.name.clone(), what }),
    };
    let access = program.equations.get(id.equation.index()).and_then(|equation| equation.accesses.get(id.position));
    require(access.is_some_and(|access| access.mode == Mode::Read && access.element.is_some()), "it is no read")?;
    let access = &program[id];
    require(access.is_affine(), "it is not affine")?;
    require(program.is_exact(id) && access.condition.is_none(), "it does not happen at every instance")?;
    let is_sync = |below: &Frame| matches!(below.node.kind, Kind::Sync(Sync::Barrier | Sync::Neighbours));
    let is_shared = |below: &Frame| below.node.is_threaded() && !frame.node.is_threaded() || is_sync(below);
    require(!outline.frames[number..frame.end].iter().any(is_shared), "several threads run the loop alike")?;

    let uses = arrays[access.array.index()].iter().filter(|used| frame.sites.contains(&used.site.number));
    for read in uses.clone().flat_map(|used| used.split(program)).filter(|used| used.members[0] == id) {
        require(read.storage.is_none_or(|storage| storage.frame < number), "its array is allocated in the loop")?;
        let outdated = |witness| Violation::Outdated(iteration.name.clone(), witness);
        for write in uses.clone().filter(|write| write.mode.writes() && write.storage == read.storage) {
            let overlap = Overlap::new(outline, write, &read);
            match frame.node.is_threaded() {
                // Each thread copies what all read, while others may already write.
                true => overlap.forbid(&overlap.pair.within(frame.depth), &outdated)?,
                false => overlap.forbid_order(Vec::new(), frame.depth, Ordering::Less, &outdated)?,
            }
        }
    }
    Ok(())
}
