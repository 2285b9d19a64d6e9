//! Values stay in the storage that they were written to.
//!
//! Each run of an `Allocation` is storage of its own. If every read of a temp shares such a run with the writes that it
//! sees in source order, then keeping the order of the accesses within each run keeps every value.

use super::gaps::{Span, Tie, Ties};
use super::outline::{Outline, Site, are_settled};
use super::overlap::{Overlap, Pair};
use super::shape::find_instance;
use super::uses::{Storage, Use};
use super::{Result, Violation, races};
use crate::{Mapping, Stored};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, Direction, Symbol};
use pleach_scope::{Mode, Scope};
use pleach_space::Constraint;
use std::cmp::Ordering;

/// Checks the storage of one array.
pub(super) fn check(scope: &Scope, outline: &Outline, uses: &[Use]) -> Result {
    let Some(Storage { depth, buffer, .. }) = uses.first().and_then(|used| used.storage) else { return Ok(()) };
    let by_storage = uses.iter().filter_map(|used| Some((used.storage?, used))).sorted_by_key(|it| it.0.frame);
    for together in by_storage.as_slice().chunk_by(|a, b| a.0 == b.0) {
        check_axes(outline, together[0].0, &together.iter().map(|it| it.1).collect_vec())?;
    }
    if depth == 0 && buffer.zeroed && uses.iter().map(|used| used.storage).all_equal() {
        return Ok(());
    }
    let writes = uses.iter().filter(|used| used.mode.writes()).collect_vec();
    let reads = uses.iter().filter(|used| used.mode.reads());
    if outline.program.is_scalar(buffer.array) {
        // Each element of a scalar is written once, before it is read, so to overlap a write is to see it.
        iproduct!(reads, &writes).try_for_each(|(read, write)| {
            let overlap = Overlap::new(outline, read, write);
            apart(overlap.pair, read, write).iter().try_for_each(|ties| overlap.forbid(ties, &Violation::Lost))
        })
    } else {
        let mut reads = reads.flat_map(|reads| reads.split(outline.program));
        reads.try_for_each(|read| match is_plainly_kept(scope, outline, &read, &writes) {
            true => Ok(()),
            false => check_read(scope, &read, &writes),
        })
    }
}

/// Whether a read surely follows a write, and meets the writes that may be the last in its own storage only.
fn is_plainly_kept(scope: &Scope, outline: &Outline, read: &Use, writes: &[&Use]) -> bool {
    let is_kept = |write: &Use, equal: usize| {
        let overlap = Overlap::new(outline, read, write);
        let near = outline.indices[..equal].iter().map(|index| Tie::new(index, index, Span::ZERO));
        let mut ways = apart(overlap.pair, read, write).into_iter().map(|ties| near.clone().chain(ties).collect_vec());
        ways.all(|ties| overlap.forbid(&ties, &Violation::Lost).is_ok())
    };
    scope.recent_writes(read.members[0]).is_some_and(|recent| {
        let mut pairs = iproduct!(recent.iter(), writes).filter(|(recent, write)| write.members[0] == recent.write);
        pairs.all(|(recent, write)| is_kept(write, recent.equal))
    })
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
                if let Some(witness) = pair.sample(&seen, &ties, [Mode::Read, Mode::Write])? {
                    return blame(Violation::Lost(witness), write.site.id());
                }
            }
        }
    }
    Ok(())
}

/// In one run of an allocation, its uses stay within what it stores of each axis.
fn check_axes(outline: &Outline, Storage { depth, buffer, .. }: Storage, uses: &[&Use]) -> Result {
    let (program, array) = (outline.program, &outline.program[buffer.array]);
    let require = |holds: bool, what| {
        if holds { Ok(()) } else { Err(Violation::Allocation { array: array.name.clone(), what }) }
    };
    let is_shrunk = buffer.axes.iter().any(|stored| *stored != Stored::Whole);
    let rolling = buffer.axes.iter().filter(|stored| matches!(stored, Stored::Rolling { .. })).count();
    let is_order = |order: &Vec<usize>| order.iter().copied().sorted().eq(0..array.axes.len());
    let fits = buffer.axes.len() <= array.axes.len() && buffer.order.as_ref().is_none_or(is_order);
    require(fits && rolling <= 1, "names axes that the array lacks, or rolls along more than one")?;
    require(!is_shrunk || !buffer.zeroed, "is shrunk, and cannot start as zeros")?;
    let is_own = !is_shrunk && buffer.order.is_none() || uses.iter().all(|used| used.access.element.is_some());
    require(is_own, "is reshaped, although the caller's code uses it")?;

    for (axis, stored) in buffer.axes.iter().enumerate().filter(|(_, stored)| **stored != Stored::Whole) {
        let accesses = uses.iter().flat_map(|used| used.members.iter().map(|&id| (used.site, id)));
        let forms = accesses.map(|(site, id)| Some((site, program[id].subscripts[axis].as_affine()?)));
        let Some(forms) = forms.collect::<Option<Vec<_>>>() else {
            return require(false, "shrinks an axis whose subscripts are not affine");
        };
        let ring = program.ring_length(buffer.array, axis);
        match *stored {
            Stored::Whole => {}
            Stored::Fixed => require(are_settled(forms, depth), "drops an axis that the loops around it do not fix")?,
            Stored::Window { ref origin, length } => {
                let is_open = |s: Symbol| !s.is_param() && !matches!(s, Symbol::Loop(d) if (d as usize) < depth);
                let is_inside = |&(site, form): &(&Site, &Affine)| {
                    let offset = site.in_loops(form) - origin;
                    let ends = [Constraint::at_most(0, &offset), Constraint::less(&offset, i128::from(length))];
                    iproduct!(site.placement.points.pieces(), &ends).all(|(piece, end)| piece.implies(end))
                };
                let is_sound = length > 0 && !origin.mentions(is_open) && ring.is_none_or(|ring| ring >= length.into());
                require(is_sound && forms.iter().all(is_inside), "has a window that an access may leave")?;
            }
            Stored::Rolling { length, direction } => {
                require(length > 0 && ring.is_none(), "rolls along a ring, or through no slot")?;
                check_rolling(outline, uses, axis, length, direction)?;
            }
        }
    }
    Ok(())
}

/// Every use of an element is over before a write to one that lies `length` or more further on. Since each read follows
/// a write of its own element, no other element then holds the slot in between.
fn check_rolling(outline: &Outline, uses: &[&Use], axis: usize, length: i64, direction: Direction) -> Result {
    let further = Span::signed(1) + Span::point((length - 1).into());
    for (&old, &new) in iproduct!(uses, uses).filter(|(_, new)| new.mode.writes()) {
        let overlap = Overlap::new(outline, old, new).turned(axis, further.times(direction.sign()));
        overlap.forbid_order(Vec::new(), overlap.private(), Ordering::Greater, &Violation::Overwritten)?;
        races::check_loops(&overlap)?;
        races::check_barriers(&overlap)?;
        // Vectors may run a point twice, when its inputs must still be there.
        let mut loops = overlap.private()..overlap.common;
        if let Some(depth) = loops.find(|&d| matches!(old.site.loops[d].iteration.mapping, Mapping::Vector(_))) {
            overlap.forbid(&overlap.pair.within(depth), &Violation::Overwritten)?;
        }
    }
    Ok(())
}
