//! The order and the tile sizes of a band of parallel loops.
//!
//! A stencil reuses each plane of an array for several values of the outermost index. Where those planes do not fit the
//! cache, the loop inside it is cut into strips that do (Rivera and Tseng, "Tiling optimizations for 3D scientific
//! computations", 2000). The contiguous axis stays whole, for the sake of vectors and prefetchers.

use crate::Target;
use itertools::Itertools;
use pleach_cost::{Stream, streams};
use pleach_scope::Program;
use pleach_stree::{Iteration, Node};

/// What stands in for the length of a row that only a run can tell.
pub(crate) const TYPICAL_ROW: usize = 448;
/// Strips are never thinner, or their halos would outweigh them; and never thicker.
const STRIP_ROWS: (usize, usize) = (8, 64);

fn indices(band: &Node) -> Vec<usize> {
    band.band().map(Iteration::outermost_index).collect()
}

/// The band's loops with the one that most streams are contiguous along last, and the others as they were.
pub(crate) fn order(program: &Program, band: &Node) -> Vec<usize> {
    let indices = indices(band);
    let streams = streams(program, band.equations(), indices[0]);
    let is_contiguous = |stream: &&Stream, index| {
        stream.along.get(&index).is_some_and(|(axis, ..)| program[stream.array].layout.order.last() == Some(axis))
    };
    let is_strided = |stream: &&Stream, index| stream.along.contains_key(&index) && !is_contiguous(stream, index);
    let score = |&member: &usize| {
        let count =
            |test: &dyn Fn(&&Stream, usize) -> bool| streams.iter().filter(|s| test(s, indices[member])).count();
        count(&is_contiguous) as isize - count(&is_strided) as isize
    };
    let members = 0..indices.len();
    match members.clone().max_by_key(score) {
        // Arrays in Fortran order want the whole nest turned round.
        Some(0) => members.rev().collect(),
        best => members.sorted_by_key(|&member| Some(member) == best).collect(),
    }
}

/// A size for each loop of the band that is worth cutting.
pub(crate) fn tile_sizes(program: &Program, band: &Node, target: Target) -> Vec<Option<u32>> {
    let indices = indices(band);
    let mut sizes = vec![None; indices.len()];
    if target.stress {
        sizes.iter_mut().rev().zip([21, 3, 2, 5]).for_each(|(size, tiny)| *size = Some(tiny));
    } else if let [.., planes, rows, contiguous] = indices[..] {
        let streams = streams(program, band.equations(), indices.iter().copied().min().unwrap_or(0));
        if streams.iter().any(|stream| stream.span(planes) > 1) {
            let known = band.equations().next().and_then(|id| program[id].trips(contiguous)?.as_constant());
            let row = known.and_then(|length| usize::try_from(length).ok()).unwrap_or(TYPICAL_ROW);
            let bytes = |strip: usize| {
                let points = |s: &Stream| s.span(planes) as f64 * (strip + s.span(rows) - 1) as f64 * row as f64;
                streams.iter().map(|s| points(s) * program[s.array].ty.size() as f64).sum::<f64>()
            };
            let fitting =
                (STRIP_ROWS.0..=STRIP_ROWS.1).rfind(|&strip| bytes(strip) <= target.machine.l2_bytes as f64 * 0.75);
            sizes[indices.len() - 2] = Some(fitting.unwrap_or(STRIP_ROWS.0) as u32);
        }
    }
    sizes
}
