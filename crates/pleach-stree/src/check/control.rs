//! Conditions, run-time bounds and `while` loops decide for each instance what they decide in the source.
//!
//! An equation reads its masks and bounds at every instance, and the other rules keep those reads in order. The tree
//! evaluates them once, further out, which is the same if the loops above settle them and no write below comes first.

use super::outline::{Frame, Outline, Site, are_settled};
use super::overlap::Overlap;
use super::uses::Use;
use super::{Result, Violation};
use crate::{Iteration, Kind};
use itertools::Itertools;
use pleach_expr::{ExprId, Node as Expr, Symbol};
use pleach_scope::{Action, EquationId, Guard};
use pleach_space::Extent;
use std::cmp::Ordering;

/// Each equation is under the tests and run-time loops that it needs, and under no others.
pub(super) fn check(outline: &Outline, arrays: &[Vec<Use>]) -> Result {
    for site in &outline.sites {
        check_masks(outline, site)?;
        check_run_time_loops(outline, site)?;
    }
    for (number, frame) in outline.frames.iter().enumerate() {
        match &frame.node.kind {
            Kind::Conditional(guard) => {
                for site in outline.under(frame) {
                    let is_own = outline.program[site.id()].guards.iter().any(|own| own.condition == guard.condition);
                    require(is_own, site, "is under a condition that is not its own")?;
                }
                check_evaluation(outline, arrays, number, &[guard.condition])?;
            }
            &Kind::Iteration(Iteration { dynamic: Some(Extent::Dynamic { lo, hi, .. }), .. }) => {
                check_evaluation(outline, arrays, number, &[lo, hi])?;
            }
            Kind::Iteration(Iteration { dynamic: Some(Extent::While), .. }) => check_while(outline, number)?,
            _ => {}
        }
    }
    Ok(())
}

fn require(holds: bool, site: &Site, what: &'static str) -> Result {
    if holds { Ok(()) } else { Err(Violation::Control { equation: site.id(), what }) }
}

/// Each mask is tested. Those that read or can fail may protect one another, so they keep their order.
fn check_masks(outline: &Outline, site: &Site) -> Result {
    let as_mask = |guard: &Guard| guard.set.is_none().then_some(guard.condition);
    let tested = site.path.iter().filter_map(|&frame| match &outline.frames[frame].node.kind {
        Kind::Conditional(guard) => as_mask(guard),
        _ => None,
    });
    let mut in_order = tested.clone();
    let mut is_tested = |mask| {
        if outline.program.exprs.is_pure(mask) { tested.clone().contains(&mask) } else { in_order.contains(&mask) }
    };
    let holds = outline.program[site.id()].guards.iter().filter_map(as_mask).all(&mut is_tested);
    require(holds, site, "is not under each of its masks, in their order")
}

/// The loops with run-time extents around the site are those of its equation.
fn check_run_time_loops(outline: &Outline, site: &Site) -> Result {
    let source = outline.program[site.id()].space.intervals.iter().zip(&outline.indices);
    let source = source.filter(|(interval, _)| !matches!(interval.extent, Extent::Affine { .. }));
    let tree = site.loops.iter().filter_map(|around| Some((around.iteration.dynamic?, around.form)));
    let holds = tree.eq(source.map(|(interval, index)| (interval.extent, index)));
    require(holds, site, "is not in each of its loops with run-time bounds, over its own index")
}

/// A `while` holds just the equations of one `while` of the source, and starts with its test.
fn check_while(outline: &Outline, number: usize) -> Result {
    let (program, frame) = (outline.program, &outline.frames[number]);
    let Some(test) = outline.under(frame).first() else { return Ok(()) };
    let (equation, own) = (&program[test.id()], &test.loops[frame.depth]);
    let is_transparent = |&below: &usize| matches!(outline.frames[below].node.kind, Kind::Allocation(_));
    let mut between = test.path.iter().filter(|&&below| number < below && below < test.frame());
    let starts = matches!(equation.action, Action::Test(_))
        && outline.indices[..equation.depth()].last() == Some(own.form)
        && between.all(is_transparent);
    require(starts, test, "starts a `while` and is not its test")?;

    let depth = equation.depth();
    let is_in_loop = |id: usize| program.equations[id].space.shared_depth(&equation.space) >= depth;
    let body = (test.id().index()..program.equations.len()).take_while(|&id| is_in_loop(id));
    let body = body.flat_map(|id| outline.sites_of(EquationId::new(id))).map(|site| site.number);
    let is_intact = body.sorted_unstable().eq(frame.sites.clone())
        && outline.sites_of(test.id()).count() == 1
        && own.iteration.direction == equation.space.intervals[depth - 1].direction
        && (0..depth - 1).all(|outer| is_settled(outline, frame, outer));
    require(is_intact, test, "is the test of a `while` that is not kept in one piece")
}

/// Whether the source index at `depth` has one value for all instances in a run of the node.
fn is_settled(outline: &Outline, frame: &Frame, depth: usize) -> bool {
    let index = Symbol::index(depth).into();
    are_settled(outline.under(frame).iter().map(|site| (site, &index)), frame.depth)
}

/// Evaluating `roots` at a node gives what each instance under it would get.
fn check_evaluation(outline: &Outline, arrays: &[Vec<Use>], number: usize, roots: &[ExprId]) -> Result {
    let (program, frame) = (outline.program, &outline.frames[number]);
    let Some(first) = outline.under(frame).first() else { return Ok(()) };
    for id in program.exprs.post_order(roots.iter().copied()) {
        match program.exprs[id] {
            Expr::Var(Symbol::Index(depth)) => {
                let holds = is_settled(outline, frame, depth as usize);
                require(holds, first, "has a condition or bound that is evaluated before its indices are settled")?;
            }
            Expr::Load(array, _) => {
                let uses = &arrays[array.index()];
                let position = |site| uses.partition_point(|used| used.site.number < site);
                check_read(outline, &uses[position(frame.sites.start)..position(frame.sites.end)], number, id)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Of the uses under a node, no write comes before a read of `element`, which lies in storage from above the node.
fn check_read(outline: &Outline, uses: &[Use], number: usize, element: ExprId) -> Result {
    let writes = uses.iter().filter(|used| used.mode.writes()).collect_vec();
    let reads = uses.iter().filter(|used| !used.mode.writes()).flat_map(|used| used.split(outline.program));
    for read in reads.filter(|read| read.access.element == Some(element)) {
        let is_visible = read.storage.is_none_or(|storage| storage.frame < number);
        require(is_visible, read.site, "has a condition or bound that is evaluated before its storage exists")?;
        for write in writes.iter().filter(|write| write.storage == read.storage) {
            let overlap = Overlap::new(outline, write, &read);
            overlap.forbid_order(Vec::new(), outline.frames[number].depth, Ordering::Less, &Violation::Stale)?;
        }
    }
    Ok(())
}
