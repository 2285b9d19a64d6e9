//! Which nests are thinned, and which of the thin ones then compute several planes at once.
//!
//! A sum along the outermost axis finds none of its rows in the first cache. Four planes side by side share those loads:
//! nine points take three loads for each result instead of nine.

use crate::Target;
use itertools::Itertools;
use pleach_cluster::rows_walked;
use pleach_cost::{Stream, streams};
use pleach_scope::EquationId;
use pleach_stree::{Illegal, Iteration, Loop, Node, Path, Rewrite, Schedule};

/// The rows that a loop can walk at full speed.
const MOST_ROWS: u32 = 18;
const MOST_ROWS_UNDER_STRESS: u32 = 6;
/// Jamming must save this many loads for each point, and leave at most this many rows.
pub(crate) const FEWEST_SAVED: usize = 6;
const MOST_JAMMED_ROWS: usize = 28;
/// The planes of a time tile's stage, where they are to be computed at once.
pub(crate) const JAMMED_STAGE: u32 = 4;

/// Thins the crowded nests under the node at `path` that one thread runs.
pub(crate) fn thin(schedule: &mut Schedule, path: &[usize], target: Target) -> Result<(), Illegal> {
    let most = if target.stress { MOST_ROWS_UNDER_STRESS } else { MOST_ROWS };
    let body = schedule.tree().node(path).expect("the scheduler follows the tree");
    let tasks = body.descendants().filter_map(Node::iteration).filter(|it| it.is_pipelined()).count();
    // Beside time tiles, the plain form is for grids that fit the cache, where cutting sums gains nothing.
    let is_small = tasks == 0 && schedule.steps().iter().any(|step| matches!(step, Rewrite::TileTime(_)));
    let is_crowded = |nest: &Node| {
        let rows = |equations: &[EquationId]| rows_walked(schedule.program(), equations);
        rows(&nest.equations().collect_vec()) > most && !(is_small && nest.equations().any(|id| rows(&[id]) > most + 2))
    };
    for at in nests(schedule, body, path).into_iter().filter(|it| is_crowded(it.1)).map(|it| it.0).collect_vec() {
        schedule.draft(Rewrite::Thin(at, most))?;
    }
    if tasks == 2 {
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
    let Some((planes, rows, lanes)) = nest.band().collect_tuple() else { return Vec::new() };
    let (outer, inner) = (planes.outermost_index(), rows.outermost_index());
    let streams = streams(schedule.program(), nest.equations(), outer);
    let total = |count: &dyn Fn(&Stream) -> usize| streams.iter().map(count).sum::<usize>();
    let pays = total(&|it| it.span(outer) - 1) >= if target.stress { 1 } else { FEWEST_SAVED }
        && total(&|it| (it.span(outer) + JAMMED_STAGE as usize - 1) * it.span(inner)) <= MOST_JAMMED_ROWS;
    if !pays {
        return Vec::new();
    }
    let order = [rows, lanes, planes].map(|it| it.name.clone()).into();
    let lanes = Loop::new(at.around.clone(), &lanes.name);
    vec![
        Rewrite::Interchange(at.around.clone(), order),
        Rewrite::Unroll(at),
        Rewrite::Vectorize(lanes, target.machine.vector_bytes),
    ]
}
