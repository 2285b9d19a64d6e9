//! Values stay in the storage that they were written to.
//!
//! Each run of an `Allocation` is storage of its own. If every read of a temp shares such a run with the writes that it
//! sees in source order, then keeping the order of the accesses within each run keeps every value.

use super::gaps::Ties;
use super::outline::{Outline, are_settled};
use super::overlap::{Overlap, Pair};
use super::shape::find_instance;
use super::uses::{Storage, Use, affine};
use super::{Result, Violation};
use itertools::{Itertools, iproduct};
use pleach_scope::{Program, Scope};
use std::cmp::Ordering;

/// Checks the storage of one array.
pub(super) fn check(scope: &Scope, outline: &Outline, uses: &[Use]) -> Result {
    let Some(Storage { depth, buffer, .. }) = uses.first().and_then(|used| used.storage) else { return Ok(()) };
    check_dropped_axes(outline.program, uses)?;
    if depth == 0 && buffer.zeroed && uses.iter().map(|used| used.storage).all_equal() {
        return Ok(());
    }
    let writes = uses.iter().filter(|used| used.mode.writes()).collect_vec();
    let mut reads = uses.iter().filter(|used| used.mode.reads());
    if outline.program.is_scalar(buffer.array) {
        // Each element of a scalar is written once, before it is read, so to overlap a write is to see it.
        iproduct!(reads, &writes).try_for_each(|(read, write)| {
            let overlap = Overlap::new(outline, read, write);
            apart(overlap.pair, read, write).iter().try_for_each(|ties| overlap.forbid(ties, &Violation::Lost))
        })
    } else {
        reads.try_for_each(|reads| reads.split(outline.program).try_for_each(|read| check_read(scope, &read, &writes)))
    }
}

/// The ways in which two instances can be in different storage.
fn apart<'a>(pair: Pair<'a>, first: &Use, second: &Use) -> Vec<Ties<'a>> {
    match first.storage.filter(|_| first.storage == second.storage) {
        Some(storage) => iproduct!(0..storage.depth, [Ordering::Less, Ordering::Greater])
            .map(|(depth, order)| pair.carried(depth, order))
            .collect(),
        None => vec![Vec::new()],
    }
}

/// One read sees only writes to its own storage, and the initial zeros only if that has them.
fn check_read(scope: &Scope, read: &Use, writes: &[&Use]) -> Result {
    let (program, array, equation) = (scope.program(), read.access.array, read.site.id());
    let sources = scope.sources(read.members[0]);
    let blame = |violation, other| Err(if sources.exact { violation } else { Violation::Unproved(equation, other) });
    if read.storage.is_some_and(|storage| !storage.buffer.zeroed)
        && let Some(instance) = find_instance(program, equation, Ok(sources.initial.intersect(&read.site.leaf.domain)))?
    {
        return blame(Violation::Unwritten { array: program[array].name.clone(), equation, instance }, equation);
    }
    for source in &sources.writes {
        for write in writes.iter().filter(|write| write.members[0] == source.write) {
            let pair = Pair { program, array, first: read.site, second: write.site };
            let seen = pair.in_leaves(source.pairs.clone());
            for ties in apart(pair, read, write) {
                if let Some(witness) = pair.sample(&seen, &ties)? {
                    return blame(Violation::Lost(witness), write.site.id());
                }
            }
        }
    }
    Ok(())
}

/// Along an axis that has no storage, all accesses in one run of the allocation have the same subscript.
fn check_dropped_axes(program: &Program, uses: &[Use]) -> Result {
    let shrunk = uses.iter().filter_map(|used| Some((used.storage.filter(|s| s.buffer.dropped > 0)?, used)));
    let shrunk = shrunk.sorted_by_key(|(storage, _)| storage.frame);
    for together in shrunk.as_slice().chunk_by(|a, b| a.0 == b.0) {
        let Storage { depth, buffer, .. } = together[0].0;
        let is_fixed = |axis: usize| {
            let accesses = together.iter().flat_map(|(_, used)| used.members.iter().map(|&id| (used.site, id)));
            let forms = accesses.map(|(site, id)| Some((site, affine(program[id].subscripts.get(axis)?)?)));
            forms.collect::<Option<Vec<_>>>().is_some_and(|forms| are_settled(forms, depth))
        };
        if !(0..buffer.dropped).all(is_fixed) {
            let array = program[buffer.array].name.clone();
            return Err(Violation::Allocation { array, what: "drops an axis that the loops around it do not fix" });
        }
    }
    Ok(())
}
