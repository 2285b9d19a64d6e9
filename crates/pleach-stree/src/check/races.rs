//! Threads and lanes do not race: their loops carry nothing but reductions, and barriers part all other work of a team.

use super::outline::{Frame, Outline, Site};
use super::overlap::Overlap;
use super::uses::Use;
use super::{Result, Violation};
use crate::{Iteration, Kind, Mapping};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_scope::{Access, AccessId};
use std::cmp::Ordering;
use std::ops::Range;

/// Each reduction that a loop gathers is a commuting update of an affine element, for which partial results can stand in.
pub(super) fn check_reductions(outline: &Outline) -> Result {
    for frame in &outline.frames {
        let Some(iteration) = frame.node.iteration().filter(|it| gathers(it)) else { continue };
        for &AccessId { equation, position } in iteration.properties.reductions() {
            for site in outline.sites_of(equation).filter(|site| frame.sites.contains(&site.number)) {
                // Threads have a copy of each element, and registers one for each iteration that is written out.
                let moves = |depth: usize| match iteration.mapping {
                    Mapping::Threads(_) => false,
                    Mapping::Vector(_) if depth > frame.depth => {
                        site.loops[depth].iteration.mapping != Mapping::Unrolled
                    }
                    _ => depth == frame.depth,
                };
                let stays = |form: &Affine| {
                    !site.in_loops(form).mentions(|s| matches!(s, Symbol::Loop(d) if moves(d as usize)))
                };
                let is_sound = |access: &Access| {
                    outline.gathers_by(access).is_some()
                        && access.subscripts.iter().all(|s| s.as_affine().is_some_and(stays))
                };
                if !outline.program[equation].accesses.get(position).is_some_and(is_sound)
                    || !agrees(outline, frame, site)
                {
                    return Err(Violation::Reduction { equation, name: iteration.name.clone() });
                }
            }
        }
    }
    Ok(())
}

fn gathers(iteration: &Iteration) -> bool {
    !matches!(iteration.mapping, Mapping::Serial | Mapping::Unrolled)
}

/// Lanes have one partial result for an equation, so all its leaves under a vector loop must mean the same element.
fn agrees(outline: &Outline, frame: &Frame, site: &Site) -> bool {
    let writes = outline.program[site.id()].accesses.iter().filter(|access| access.mode.writes());
    let forms = writes.flat_map(|access| &access.subscripts).filter_map(|it| it.as_affine());
    let mut others = outline.sites_of(site.id()).filter(|other| frame.sites.contains(&other.number));
    !matches!(frame.node.iteration(), Some(Iteration { mapping: Mapping::Vector(_), .. }))
        || others.all(|other| forms.clone().all(|form| other.in_loops(form) == site.in_loops(form)))
}

/// No mapped loop runs the first instance in an earlier iteration than the second, unless both are its reductions
/// or atomic, or a pipeline orders them. A reduction meets nothing else in its loop, except in registers what runs before it.
pub(super) fn check_loops(overlap: &Overlap) -> Result {
    let is_atomic = overlap.pair.first.leaf.atomic && overlap.pair.second.leaf.atomic && overlap.commutes();
    let loops = overlap.pair.first.loops[..overlap.common].iter().map(|around| around.iteration).enumerate();
    for (depth, iteration) in loops.filter(|(_, iteration)| gathers(iteration)) {
        let race = |witness| Violation::Race(iteration.name.clone(), witness);
        match (is_gathered(iteration, overlap.first), is_gathered(iteration, overlap.second)) {
            (true, _) if depth < overlap.private() => {
                return Err(Violation::Reduction { equation: overlap.pair.first.id(), name: iteration.name.clone() });
            }
            _ if depth < overlap.private() => {}
            (true, true) if overlap.commutes() => {}
            (true, _) if iteration.mapping == Mapping::Accumulated => {
                overlap.forbid_order(Vec::new(), depth, Ordering::Less, &race)?
            }
            _ if iteration.mapping == Mapping::Accumulated => {}
            (false, false) if is_atomic && matches!(iteration.mapping, Mapping::Threads(_)) => {}
            (false, false) if iteration.is_pipelined() => {
                // A task waits only for those that are not later in any loop of the pipeline, the stages included.
                let around = &overlap.pair.first.loops;
                for inner in (depth + 1..overlap.common).take_while(|&inner| around[inner - 1].iteration.is_pipelined())
                {
                    let backward = overlap.pair.along(inner, Ordering::Greater);
                    // Unless they commute, the rule on order leaves only the pairs that the source has this way round.
                    let mut leads = super::order::leads(overlap, 0).map(|ties| [ties, vec![backward]].concat());
                    if overlap.commutes() || leads.any(|ties| overlap.may_have(&ties)) {
                        overlap
                            .forbid(&[overlap.pair.carried(depth, Ordering::Less), vec![backward]].concat(), &race)?;
                    }
                }
            }
            (false, false) => overlap.forbid(&overlap.pair.carried(depth, Ordering::Less), &race)?,
            _ => overlap.forbid(&overlap.pair.within(depth), &race)?,
        }
    }
    Ok(())
}

/// Whether a use is one of the reductions that a loop declares.
pub(super) fn is_gathered(iteration: &Iteration, used: &Use) -> bool {
    used.mode.writes() && iteration.properties.reductions().binary_search(&used.members[0]).is_ok()
}

/// Checks the barriers between some uses of one array, which are in the order of their sites.
pub(super) fn check_teams(outline: &Outline, uses: &[&Use]) -> Result {
    let writes = uses.iter().copied().filter(|used| used.mode.writes()).collect_vec();
    for &first in uses {
        let (others, sites) = (if first.mode.writes() { uses } else { &writes }, unparted(outline, first.site));
        let others = &others[others.partition_point(|used| used.site.number < sites.start)..];
        for second in others.iter().take_while(|used| used.site.number < sites.end) {
            if first.conflicts_with(second) {
                check_barriers(&Overlap::new(outline, first, second))?;
            }
        }
    }
    Ok(())
}

/// The sites that a team may run after `site` with no barrier between: those up to the next barrier, and all those in a
/// loop whose trip can end before that.
fn unparted(outline: &Outline, site: &Site) -> Range<usize> {
    let (frames, Some(member)) = (&outline.frames, &site.member) else { return 0..0 };
    let (team, share) = (&frames[member.team], &frames[member.share]);
    let end = frames.get(member.barrier_after).map_or(team.sites.end, |barrier| barrier.sites.start);
    let mut replicated = site.loops[team.depth..share.depth].iter().map(|around| &frames[around.frame]);
    replicated.find(|frame| frame.end <= member.barrier_after).map_or(share.sites.end, |frame| frame.sites.start)..end
}

/// Where a team runs the first instance before the second, and perhaps on another thread, a barrier comes between.
/// Only the trips that hold the two instances count, for those between them may not run.
pub(super) fn check_barriers(overlap: &Overlap) -> Result {
    let (frames, pair) = (&overlap.outline.frames, overlap.pair);
    let (Some(first), Some(second)) = (&pair.first.member, &pair.second.member) else { return Ok(()) };
    let is_single = |share: usize| matches!(frames[share].node.kind, Kind::Single);
    if first.team != second.team || is_single(first.share) && is_single(second.share) {
        return Ok(());
    }
    let replicated = overlap.common.min(frames[first.share].depth);
    for depth in frames[first.team].depth.max(overlap.private())..replicated {
        let frame = pair.first.loops[depth].frame;
        if first.barrier_after >= frames[frame].end && second.barrier_before < frame {
            overlap.forbid(&pair.carried(depth, Ordering::Less), &Violation::Barrier)?;
        }
    }
    if first.share < second.share && first.barrier_after > second.share && second.barrier_before < first.share {
        overlap.forbid(&pair.within(replicated), &Violation::Barrier)?;
    }
    Ok(())
}
