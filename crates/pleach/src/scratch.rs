//! The cap on the arrays that optimization adds, as a part of the arguments' size.
//!
//! Sizes are run-time values, so arrays are compared point for point. Beside `u: f32[ring 3, nx, ny]` and `m: f32[nx, ny]`,
//! which have 16 bytes for each point, a temp `f32[nx, ny]` is a quarter.

use crate::Options;
use itertools::Itertools;
use pleach_expr::{ArrayId, Node as Expr, Symbol};
use pleach_kernel::{Array, Axis};
use pleach_scope::Program;
use pleach_stree::{Buffer, Kind, LIST_SHARE, Rewrite, Schedule, Stored, Temps};

/// Options under which the scheduler adds less, if `schedule` is above their cap. Time tiles go if their lists of sparse
/// points alone may be. Otherwise an invariant array goes, or at last one of a shifted subexpression.
pub(crate) fn thriftier(schedule: &Schedule, options: &Options) -> Option<Options> {
    let (cap, program) = (f64::from(options.max_scratch?) / 100.0, schedule.program());
    let added = (program.declared_arrays..program.arrays.len()).map(ArrayId::new).filter(|&id| !program.is_scalar(id));
    let (temps, lists): (Vec<_>, Vec<_>) = added.partition(|&id| program[id].ty.is_float());
    let buffers = schedule.tree().root.descendants().flat_map(|node| match &node.kind {
        Kind::Allocation(buffers) => &buffers[..],
        _ => &[],
    });
    // Storage inside a loop hides the root's.
    let shrunk = buffers.filter(|buffer| !is_whole(program, buffer)).map(|buffer| buffer.array).collect_vec();
    let whole = temps.iter().filter(|temp| !shrunk.contains(temp));
    let loops = schedule.steps().iter().map(|step| if let Rewrite::TileTime(tiles) = step { tiles.len() } else { 0 });
    let listed = if lists.is_empty() { 0.0 } else { loops.sum::<usize>() as f64 / LIST_SHARE as f64 };
    if whole.map(|&temp| share(program, &program[temp])).sum::<f64>() + listed <= cap {
        return None;
    }
    let fewer = |most: Option<u32>| most.unwrap_or(u32::MAX).min(temps.len() as u32).checked_sub(1);
    let Temps { invariants, shared } = options.temps;
    match (fewer(invariants), fewer(shared)) {
        _ if listed > cap && options.tile_time => Some(Options { tile_time: false, ..options.clone() }),
        (invariants @ Some(_), _) => Some(Options { temps: Temps { invariants, shared }, ..options.clone() }),
        (None, shared @ Some(_)) => Some(Options { temps: Temps { invariants, shared }, ..options.clone() }),
        (None, None) => None,
    }
}

fn is_whole(program: &Program, buffer: &Buffer) -> bool {
    (0..program[buffer.array].axes.len()).all(|axis| *buffer.along(axis) == Stored::Whole)
}

/// The size of a temp over that of the arguments which grow with all the sizes that it does.
fn share(program: &Program, temp: &Array) -> f64 {
    let arguments = program.arrays.iter().filter(|array| array.role.is_argument()).map(|it| measure(program, it));
    let (arguments, (bytes, mut sizes)) = (arguments.collect_vec(), measure(program, temp));
    // The width of a sub-domain only makes the temp smaller.
    sizes.retain(|size| arguments.iter().any(|(_, own)| own.contains(size)));
    let alike = arguments.iter().filter(|(_, own)| sizes.iter().all(|size| own.contains(size)));
    bytes / alike.map(|(bytes, _)| bytes).sum::<f64>().max(1.0)
}

/// The bytes of an array for one index along each axis that has no constant length, and the sizes in those axes.
fn measure(program: &Program, array: &Array) -> (f64, Vec<Symbol>) {
    let (exprs, mut bytes, mut sizes) = (&program.exprs, array.ty.size() as f64, Vec::new());
    for axis in &array.axes {
        match *axis {
            Axis::Ring(slots) => bytes *= slots as f64,
            Axis::Range { lo, hi } => {
                match exprs.affine(hi).zip(exprs.affine(lo)).and_then(|(hi, lo)| (hi - lo).as_constant()) {
                    Some(length) => bytes *= length.max(0) as f64,
                    None => {
                        let nodes = exprs.post_order([lo, hi]).into_iter();
                        sizes.extend(
                            nodes.filter_map(|id| if let Expr::Var(size) = exprs[id] { Some(size) } else { None }),
                        );
                    }
                }
            }
            _ => {}
        }
    }
    (bytes, sizes)
}
