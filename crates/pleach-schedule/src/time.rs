//! When time tiling pays, and how large its tiles are.
//!
//! A thread takes a strip of rows through several steps, sweeping along the outermost axis in thin tiles. What one sweep
//! position touches over those steps should stay in the last-level cache until the next position needs it.

use crate::Target;
use crate::blocking::TYPICAL_ROW;
use crate::thinning::{JAMMED_STAGE, is_wide};
use pleach_cluster::Skew;
use pleach_cost::streams;
use pleach_scope::Program;
use pleach_stree::{Illegal, Rewrite, Schedule, Threshold, TimeTile, fewest_steps};

/// The steps that a tile may have. Past the last, the traffic that is left hardly shows.
const STEPS: [u32; 5] = [4, 6, 8, 12, 16];
/// The steps and the rows of a tile on a grid of two axes, where each tile of steps is one task.
const STEPS_OF_A_PLANE: u32 = 8;
const STAGE_OF_A_PLANE: u32 = 16;
/// The planes of a stage, and the rows of a strip.
const STAGE: u32 = 2;
const STRIP: u32 = 32;
/// The tiles of steps in a round between two exchanges, on a grid of two axes.
const TASKS: u32 = 4;

/// Gives the time loops of a schedule that has just been clustered a second form, for grids that outgrow the cache.
///
/// # Errors
/// If the checker does not accept the clusters. Nothing has changed then.
pub fn tile_time(schedule: &mut Schedule, target: Target) -> Result<(), Illegal> {
    let program = schedule.program();
    let tiles = schedule.time_loops().into_iter().filter_map(|(at, skew)| {
        let mut sizes = tile_sizes(program, skew, target);
        // Deep halos are chosen only for blocks that tiles pay for. Without strips, a round's tiles are its only tasks.
        if let Some(steps) = skew.round() {
            if let [tiled, _, strip] = &mut sizes[..]
                && steps < *tiled
            {
                // A shorter tile has room for more rows, of which fewer are then read again by the next strip.
                *strip += *strip / 2;
            }
            sizes[0] = if sizes.len() > 2 || steps % TASKS != 0 { steps } else { steps / TASKS };
            return Some(TimeTile { at, sizes, threshold: None });
        }
        // Without neighbours that a step depends on, the grid's own loops share out better than a pipeline does.
        let leans = skew.slopes().iter().any(|&slope| slope > 0);
        let steps = program[skew.main()].trips(0).and_then(|trips| trips.as_constant());
        // The last-level cache is shared, so no grid can count on all of it.
        let (point_bytes, cache_bytes) = (bytes_per_point(program, skew) as u64, target.machine.l3_bytes as u64 / 2);
        let threshold = (!target.stress).then_some(Threshold { point_bytes, cache_bytes });
        let pays = leans && (target.stress || steps.is_none_or(|steps| steps >= fewest_steps(&sizes)));
        pays.then_some(TimeTile { at, sizes, threshold })
    });
    let tiles: Vec<_> = tiles.collect();
    if tiles.is_empty() { Ok(()) } else { schedule.draft(Rewrite::TileTime(tiles)) }
}

/// The bytes of all the arrays and levels that a step touches, for one point of the grid.
fn bytes_per_point(program: &Program, skew: &Skew) -> usize {
    let on_grid =
        streams(program, skew.dense(), 1).into_iter().filter(|stream| stream.along.len() > skew.slopes().len());
    on_grid.map(|stream| program[stream.array].ty.size()).sum()
}

fn tile_sizes(program: &Program, skew: &Skew, target: Target) -> Vec<u32> {
    if target.stress {
        return [3, 2, 5][..=skew.slopes().len()].to_vec();
    }
    let is_wide = is_wide(program, skew.dense());
    let &[along, across] = skew.slopes() else {
        return vec![STEPS_OF_A_PLANE, if is_wide { JAMMED_STAGE } else { STAGE_OF_A_PLANE }];
    };
    let row = (TYPICAL_ROW * bytes_per_point(program, skew)) as i128;
    let stage = if is_wide { JAMMED_STAGE } else { STAGE } * if skew.folds_planes() { 2 } else { 1 };
    let live = |steps: u32| {
        let leaning = i128::from(steps + 1);
        (i128::from(stage) + leaning * along) * (i128::from(STRIP) + leaning * across) * row
    };
    let steps =
        STEPS.into_iter().rfind(|&steps| live(steps) <= target.machine.l3_bytes as i128 * 3 / 4).unwrap_or(STEPS[0]);
    vec![steps, stage, STRIP]
}
