//! Which nests are thinned, and which of the thin ones then compute several planes at once.
//!
//! A sum along the outermost axis finds none of its rows in the first cache. Four planes side by side share those loads:
//! nine points take three loads for each result instead of nine.

use crate::Target;
use itertools::Itertools;
use pleach_cluster::rows_walked;
use pleach_cost::{Stream, streams};
use pleach_scope::{EquationId, Program};
use pleach_stree::{Illegal, Iteration, Loop, Node, Path, Rewrite, Schedule};

/// The rows that a loop can walk at full speed.
const MOST_ROWS: u32 = 18;
/// The same for a wide stencil on a large grid of two axes, whose rows are too long for the first cache.
const MOST_LONG_ROWS: u32 = 10;
const MOST_ROWS_UNDER_STRESS: u32 = 6;
/// Jamming must save this many loads for each point, and leave at most this many rows.
const FEWEST_SAVED: usize = 6;
const MOST_JAMMED_ROWS: usize = 32;
/// The planes of a time tile's stage, where they are to be computed at once.
pub(crate) const JAMMED_STAGE: u32 = 4;

/// Whether some equations of a time loop read so far along the outermost axis that planes are worth jamming.
pub(crate) fn is_wide(program: &Program, equations: impl Iterator<Item = EquationId>) -> bool {
    streams(program, equations, 1).iter().any(|stream| stream.span(1) > FEWEST_SAVED)
}

/// Thins the crowded nests under the node at `path` that one thread runs.
pub(crate) fn thin(schedule: &mut Schedule, path: &[usize], target: Target) -> Result<(), Illegal> {
    let (program, body) = (schedule.program(), schedule.tree().node(path).expect("the scheduler follows the tree"));
    let is_tiled = body.descendants().filter_map(Node::iteration).any(Iteration::is_pipelined);
    // Beside time tiles, the plain form is for grids that fit the cache, where cutting sums gains nothing.
    let is_small = || !is_tiled && schedule.steps().iter().any(|step| matches!(step, Rewrite::TileTime(_)));
    let step = |(at, nest): (Loop, &Node)| {
        let equations = nest.equations().collect_vec();
        let most = match nest.band().count() {
            _ if target.stress => MOST_ROWS_UNDER_STRESS,
            2 if is_tiled && is_wide(program, nest.equations()) => MOST_LONG_ROWS,
            _ => MOST_ROWS,
        };
        let needs_cuts = || equations.iter().any(|&id| rows_walked(program, &[id]) > most + 2);
        (rows_walked(program, &equations) > most && !(needs_cuts() && is_small())).then_some(Rewrite::Thin(at, most))
    };
    let steps = nests(schedule, body, path).into_iter().filter_map(step).collect_vec();
    steps.into_iter().try_for_each(|step| schedule.draft(step))?;
    if is_tiled {
        let body = schedule.tree().node(path).expect("thinning leaves the loops around");
        let steps = nests(schedule, body, path).into_iter().flat_map(|(at, nest)| jam(schedule, at, nest, target));
        steps.collect_vec().into_iter().try_for_each(|step| schedule.draft(step))?;
    }
    Ok(())
}

/// The nests of two loops or more below `node` that can be thinned, and whose loops are in the order of the source.
fn nests<'a>(schedule: &Schedule, node: &'a Node, path: &[usize]) -> Vec<(Loop, &'a Node)> {
    let below = |(position, child): (usize, &'a Node)| {
        let path: Path = [path, &[position]].concat();
        let indices = child.band().map(Iteration::source_depth).collect_vec();
        match schedule.thinnable(&path).and_then(|_| schedule.loop_at(&path)) {
            Some(at) if indices.len() > 1 && indices[0].is_some() && indices.is_sorted() => vec![(at, child)],
            Some(_) => Vec::new(),
            None => nests(schedule, child, &path),
        }
    };
    node.children.iter().enumerate().flat_map(below).collect()
}

/// The steps that jam the planes of a stage, if that pays.
fn jam(schedule: &Schedule, at: Loop, nest: &Node, target: Target) -> Vec<Rewrite> {
    let (program, mut loops) = (schedule.program(), nest.band().collect_vec());
    let rows = match loops[..] {
        [_, rows, _] => Some(rows.outermost_index()),
        [_, _] if target.stress || is_wide(program, nest.equations()) => None,
        _ => return Vec::new(),
    };
    let (planes, lanes) = (loops[0].outermost_index(), Loop::new(at.around.clone(), &loops[loops.len() - 1].name));
    let streams = streams(program, nest.equations(), planes);
    let saved: usize = streams.iter().map(|it| it.span(planes) - 1).sum();
    let jammed = |it: &Stream| (it.span(planes) + JAMMED_STAGE as usize - 1) * rows.map_or(1, |rows| it.span(rows));
    if saved < if target.stress { 1 } else { FEWEST_SAVED }
        || streams.iter().map(jammed).sum::<usize>() > MOST_JAMMED_ROWS
    {
        return Vec::new();
    }
    loops.rotate_left(1);
    vec![
        Rewrite::Interchange(at.around.clone(), loops.iter().map(|it| it.name.clone()).collect()),
        Rewrite::Unroll(at),
        Rewrite::Vectorize(lanes, target.machine.vector_bytes),
    ]
}
