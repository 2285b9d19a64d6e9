//! Keeps the pairs of uses few when many statements use one array.
//!
//! `m[3, x]` and `m[4, x]` never meet, so they go into different parts. Of a hundred `a[x] += ...` in a row, the first
//! and the last stand for all: any other use, and each of the two, is related to those between as it is to one of them.
//! And two nests that follow each other in the tree as they do in the source leave nothing to prove but a barrier.

use super::outline::{Outline, Site, shared_loops};
use super::races::is_gathered;
use super::uses::Use;
use crate::Mapping;
use itertools::Itertools;
use pleach_scope::{Program, Scope};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Lists of uses of one array, each in the order of the sites. If no pair within a list breaks a rule, none does.
pub(super) fn parts<'a>(scope: &Scope, outline: &Outline, uses: &'a [Use<'a>]) -> Vec<Vec<&'a Use<'a>>> {
    let program = outline.program;
    let rank = uses.first().map_or(0, |used| used.offsets.len());
    let axes = (0..rank).filter(|&axis| uses.iter().all(|used| slot(program, used, axis).is_some())).collect_vec();
    let key = |used: &Use| axes.iter().map(|&axis| slot(program, used, axis)).collect::<SmallVec<[_; 2]>>();
    let kept = without_twins(scope, outline, uses).into_iter().flatten().sorted_by_cached_key(|used| key(used));
    kept.as_slice().chunk_by(|a, b| key(a) == key(b)).map(<[_]>::to_vec).collect()
}

/// Where a use lies along an axis, if that is a constant.
fn slot(program: &Program, used: &Use, axis: usize) -> Option<i128> {
    let value = used.access.subscripts[axis].as_affine()?.as_constant()?;
    Some(program.ring_length(used.access.array, axis).map_or(value, |length| value.rem_euclid(length)))
}

/// The uses of each site, but for sites that stand between two with the same accesses in a row of neighbours.
fn without_twins<'a>(scope: &Scope, outline: &Outline, uses: &'a [Use<'a>]) -> Vec<&'a [Use<'a>]> {
    let (program, by_site) = (outline.program, uses.chunk_by(|a, b| a.site.number == b.site.number).collect_vec());
    if by_site.len() < 3 {
        return by_site;
    }
    let link = |(a, b): (&&[Use], &&[Use])| {
        are_neighbours(scope, outline, a, b).then(|| shared_loops(program, a[0].site, b[0].site))
    };
    let touches = |used: &'a Use| {
        let gathered = used.site.loops.iter().map(|around| is_gathered(around.iteration, used)).collect_vec();
        let accesses = used.members.iter().map(|&id| &program[id]);
        (gathered, accesses.map(|access| (access.mode, &access.subscripts, &access.condition)).collect_vec())
    };
    let (mut is_needed, mut start) = (vec![true; by_site.len()], 0);
    for (links, shared) in by_site.iter().tuple_windows().map(link).dedup_with_count() {
        let mut twins = FxHashMap::<_, Vec<_>>::default();
        for site in (start..=start + links).filter(|_| shared.is_some() && links > 1) {
            twins.entry(by_site[site].iter().map(touches).collect_vec()).or_default().push(site);
        }
        twins.values().flat_map(|sites| sites[1..].iter().dropping_back(1)).for_each(|&site| is_needed[site] = false);
        start += links;
    }
    by_site.into_iter().zip(is_needed).filter_map(|(uses, is_needed)| is_needed.then_some(uses)).collect()
}

/// Whether two sites run in the same way, and the second is the array's next user both in the tree and in the source.
fn are_neighbours(scope: &Scope, outline: &Outline, a: &[Use], b: &[Use]) -> bool {
    let (program, first, second) = (outline.program, a[0].site, b[0].site);
    let is_next = || {
        let accesses = scope.accesses(a[0].access.array);
        let next = accesses.get(accesses.partition_point(|id| id.equation <= first.id()));
        next.is_some_and(|next| next.equation == second.id())
    };
    let is_whole = |site: &Site| outline.sites_of(site.id()).count() == 1;
    let directions = |site: &Site| program[site.id()].space.intervals.iter().map(|interval| interval.direction);
    first.frame() == second.frame()
        && is_next()
        && is_whole(first)
        && is_whole(second)
        && first.leaf.domain == second.leaf.domain
        && first.leaf.atomic == second.leaf.atomic
        && directions(first).eq(directions(second))
        && first.loops.iter().zip(&second.loops).all(|(a, b)| a.form == b.form)
}

/// Cuts a list of uses into runs, such that any two uses of different runs come in source order and share just the loops
/// that they share in the source, as written and on one thread. All of them share `depth` such loops.
pub(super) fn runs<'u, 'a>(outline: &Outline, uses: &'u [&'a Use<'a>], depth: usize) -> Vec<&'u [&'a Use<'a>]> {
    let program = outline.program;
    let mut earliest_from = uses.iter().map(|used| used.site.id()).collect_vec();
    (1..uses.len()).rev().for_each(|at| earliest_from[at - 1] = earliest_from[at - 1].min(earliest_from[at]));
    let (mut found, mut start, mut latest) = (Vec::new(), 0, uses[0].site.id());
    for (at, used) in uses.iter().enumerate() {
        latest = latest.max(used.site.id());
        let parts_from = |next: &&Use| {
            latest < earliest_from[at + 1]
                && used.site.common_loops(next.site) == depth
                && program.shared_loops(latest, earliest_from[at + 1]) == depth
        };
        if uses.get(at + 1).is_none_or(parts_from) {
            let run = &uses[start..=at];
            let is_as_written = |used: &&Use| {
                used.site.own_loops > depth && used.site.loops[depth].iteration.mapping == Mapping::Serial
            };
            let shares_next = run.iter().all(is_as_written)
                && run[0].site.common_loops(used.site) > depth
                && program.shared_loops(earliest_from[start], latest) > depth;
            found.extend(if shares_next { runs(outline, run, depth + 1) } else { vec![run] });
            start = at + 1;
        }
    }
    found
}
