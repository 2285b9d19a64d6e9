//! When time tiling pays, and how large its tiles are.
//!
//! A thread takes a strip of rows through several steps, sweeping along the outermost axis in thin tiles. What one sweep
//! position touches over those steps should stay in the last-level cache until the next position needs it.

use crate::Target;
use crate::blocking::TYPICAL_ROW;
use itertools::Itertools;
use pleach_cluster::{Choice, Cluster, Skew, Skewed, with_variants};
use pleach_cost::{streams, trips};
use pleach_expr::{Affine, BinaryOp};
use pleach_scope::{EquationId, Program, Scope};
use pleach_space::{Conjunction, Constraint};
use pleach_stree::Work;

/// Fewer steps, or shorter rows, gain nothing from tiles.
const FEWEST_STEPS: i128 = 4;
/// A grid of two axes has no strips, so only its tiles of steps keep the threads busy. There must be this many.
const FEWEST_TASKS: i128 = 8;
const SHORTEST_ROW: i128 = 32;
/// The lists of sparse points may take at most this part of the memory that the grid does.
const LIST_SHARE: usize = 8;

/// The most steps in a tile: past these, the traffic that is left hardly shows.
const MOST_STEPS: u32 = 8;
/// The planes of a stage, and the rows of a strip.
const STAGE: u32 = 8;
const STRIP: u32 = 32;

/// A time loop to be tiled.
#[derive(Clone, Debug)]
pub struct TimeTiling {
    pub(crate) skewed: Skewed,
    /// In steps, and along each tiled axis.
    pub(crate) sizes: Vec<u32>,
}

/// A program in the order of `clusters`, whose time loops have a second form for grids that outgrow the cache, with the
/// tilings of those forms. None if no loop can be tiled.
pub fn plan_time_tiles(
    scope: &Scope,
    clusters: &[Cluster],
    target: Target,
    reassociate: bool,
) -> Option<(Program, Vec<TimeTiling>)> {
    let mut skews = Skew::find(scope, clusters, reassociate);
    // Without neighbours that a step depends on, the grid's own loops share out better than a pipeline does.
    let leans = |skew: &Skew| skew.slopes().iter().any(|&slope| slope > 0);
    let known_steps = |skew: &Skew| trips(&scope.program()[skew.main()], 0)?.as_constant();
    skews.retain(|skew| {
        leans(skew) && (target.stress || known_steps(skew).is_none_or(|steps| steps >= fewest_steps(skew)))
    });
    if skews.is_empty() {
        return None;
    }
    let (program, skewed) =
        with_variants(scope.program(), clusters, &skews, |program, skew| is_large(program, skew, target));
    let tiling = |(skewed, skew)| TimeTiling { skewed, sizes: tile_sizes(scope.program(), skew, target) };
    Some((program, skewed.into_iter().zip(&skews).map(tiling).collect()))
}

fn fewest_steps(skew: &Skew) -> i128 {
    if skew.slopes().len() > 1 { FEWEST_STEPS } else { FEWEST_TASKS * i128::from(MOST_STEPS) }
}

/// The bytes of all the arrays and levels that a step touches, for one point of the grid.
fn bytes_per_point(program: &Program, skew: &Skew) -> usize {
    let on_grid =
        streams(program, skew.dense(), 1).into_iter().filter(|stream| stream.along.len() > skew.slopes().len());
    on_grid.map(|stream| program[stream.array].ty.size()).sum()
}

fn is_large(program: &mut Program, skew: &Skew, target: Target) -> Choice {
    if target.stress {
        return Choice { condition: program.exprs.bool(true), facts: Conjunction::universe() };
    }
    let all_trips = |id: EquationId| {
        (0..program[id].depth()).map(|depth| trips(&program[id], depth).unwrap_or(0.into())).collect_vec()
    };
    let (grid, lists) = (all_trips(skew.main()), skew.sparse().map(all_trips).collect_vec());
    let facts =
        [Constraint::at_most(fewest_steps(skew), &grid[0]), Constraint::at_most(SHORTEST_ROW, &grid[grid.len() - 1])];
    let product = |weight: usize, trips: &[Affine]| Work { trips: trips.to_vec(), weight: weight as u64 };
    let footprint = product(bytes_per_point(program, skew), &grid[1..]).to_expr(&mut program.exprs);
    let lists = lists.iter().map(|list| product(LIST_SHARE * size_of::<i64>() * (list.len() - 1), &list[1..]));
    let exprs = &mut program.exprs;
    let condition = lists.chain([product(target.machine.l3_bytes, &[])]).fold(exprs.bool(true), |all, least| {
        let least = least.to_expr(exprs);
        let exceeds = exprs.binary(BinaryOp::Ge, footprint, least);
        exprs.binary(BinaryOp::And, all, exceeds)
    });
    Choice { condition, facts: facts.into_iter().collect() }
}

fn tile_sizes(program: &Program, skew: &Skew, target: Target) -> Vec<u32> {
    if target.stress {
        return [3, 2, 5][..=skew.slopes().len()].to_vec();
    }
    let &[along, across] = skew.slopes() else { return vec![MOST_STEPS, 2 * STAGE] };
    let row = (TYPICAL_ROW * bytes_per_point(program, skew)) as i128;
    let live = |steps: u32| {
        let leaning = i128::from(steps + 1);
        (i128::from(STAGE) + leaning * along) * (i128::from(STRIP) + leaning * across) * row
    };
    let steps = (2..=MOST_STEPS).rfind(|&steps| live(steps) <= target.machine.l3_bytes as i128).unwrap_or(2);
    vec![steps, STAGE, STRIP]
}
