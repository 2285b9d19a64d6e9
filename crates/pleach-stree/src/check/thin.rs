//! Keeps the pairs of uses few when many statements use one array.
//!
//! `m[3, x]` and `m[4, x]` never meet, so they go into different parts. Of a hundred `a[x] += ...` in a row, the first
//! and the last stand for all: any other use, and each of the two, is related to those between as it is to one of them.

use super::outline::{Outline, Site, shared_loops};
use super::races::is_gathered;
use super::uses::{Use, affine};
use itertools::Itertools;
use pleach_scope::{Program, Scope};
use smallvec::SmallVec;

/// Lists of uses of one array, each in the order of the sites. If no pair within a list breaks a rule, none does.
pub(super) fn parts<'a>(scope: &Scope, outline: &Outline, uses: &'a [Use<'a>]) -> Vec<Vec<&'a Use<'a>>> {
    let program = outline.program;
    let by_site = uses.chunk_by(|a, b| a.site.number == b.site.number).collect_vec();
    let link = |(a, b): (&&[Use], &&[Use])| {
        are_twins(scope, outline, a, b).then(|| shared_loops(program, a[0].site, b[0].site))
    };
    let links = [None].into_iter().chain(by_site.iter().tuple_windows().map(link)).chain([None]);
    let ends =
        by_site.iter().zip(links.tuple_windows()).filter(|(_, (before, after))| before.is_none() || before != after);

    let rank = uses.first().map_or(0, |used| used.offsets.len());
    let axes = (0..rank).filter(|&axis| uses.iter().all(|used| slot(program, used, axis).is_some())).collect_vec();
    let key = |used: &Use| axes.iter().map(|&axis| slot(program, used, axis)).collect::<SmallVec<[_; 2]>>();
    let kept = ends.flat_map(|(uses, _)| *uses).sorted_by_cached_key(|used| key(used));
    kept.as_slice().chunk_by(|a, b| key(a) == key(b)).map(<[_]>::to_vec).collect()
}

/// Where a use lies along an axis, if that is a constant.
fn slot(program: &Program, used: &Use, axis: usize) -> Option<i128> {
    let value = affine(&used.access.subscripts[axis])?.as_constant()?;
    Some(program.ring_length(used.access.array, axis).map_or(value, |length| value.rem_euclid(length)))
}

/// Whether the uses of two sites differ in nothing but that the second comes next, both in the tree and in the source.
fn are_twins(scope: &Scope, outline: &Outline, a: &[Use], b: &[Use]) -> bool {
    let (program, first, second) = (outline.program, a[0].site, b[0].site);
    let is_next = || {
        let accesses = scope.accesses(a[0].access.array);
        let next = accesses.get(accesses.partition_point(|id| id.equation <= first.id()));
        next.is_some_and(|next| next.equation == second.id())
    };
    let is_whole = |site: &Site| outline.sites_of(site.id()).count() == 1;
    let directions = |site: &Site| program[site.id()].space.intervals.iter().map(|interval| interval.direction);
    let touches = |used: &Use| {
        let accesses = used.members.iter().map(|&id| &program[id]);
        accesses.map(|access| (access.mode, &access.subscripts, &access.condition)).collect_vec()
    };
    let are_alike = |(a, b): (&Use, &Use)| {
        touches(a) == touches(b)
            && first.loops.iter().all(|around| is_gathered(around.iteration, a) == is_gathered(around.iteration, b))
    };
    first.frame() == second.frame()
        && a.len() == b.len()
        && a.iter().zip(b).all(are_alike)
        && is_next()
        && is_whole(first)
        && is_whole(second)
        && first.leaf.domain == second.leaf.domain
        && first.leaf.atomic == second.leaf.atomic
        && directions(first).eq(directions(second))
        && first.loops.iter().zip(&second.loops).all(|(a, b)| a.form == b.form)
}
