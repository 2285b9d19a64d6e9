//! The box of each array that a rank holds: its own cells, the ghosts around them, and a few spare planes.
//!
//! A step walks all the slots of a ring at once. Where those start at nearly the same place in a page, their rows compete
//! for the same sets of the first cache, and loads wait for stores that only seem to be to their address. A rank is free
//! to hold more than it needs, so it takes as many planes as spread the slots over the page.

use crate::block::{Block, SIDES};
use crate::grid::{Grid, arrays};
use crate::reach::Reach;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId};
use pleach_kernel::Axis;
use pleach_scope::ranks::Share;

/// The bytes after which the sets of the first cache repeat.
const PAGE: i128 = 4096;
/// There are fewer spare planes than this, and at most one for every `OWN_EACH` of the block.
const SPARE: i128 = 8;
const OWN_EACH: i128 = 16;

/// Along each cut, the ghosts below and above a block.
type Widths = Vec<[ExprId; 2]>;

/// The first index and the one after the last of what there is of an axis, and of what a rank holds and owns.
struct Spans {
    whole: [ExprId; 2],
    held: [ExprId; 2],
    owned: [ExprId; 2],
}

struct Holder<'a> {
    grid: Grid<'a>,
    block: &'a mut Block,
    /// How far a periodic array goes past its ends.
    around: Reach,
}

/// Cuts each split axis down to the rank's own cells and `ghosts`, which is the wider of two reaches if `is_deep`.
pub fn hold(grid: Grid, block: &mut Block, ghosts: [Reach; 2], is_deep: ExprId) -> IndexMap<(ArrayId, usize), Share> {
    let mut width = |cut: usize, side: usize| {
        let [shallow, deep] = ghosts.map(|it| block.expr(it.0[cut][side]));
        block.program.exprs.select(is_deep, deep, shallow)
    };
    let least: Widths = (0..grid.dimensions.len()).map(|cut| [0, 1].map(|side| width(cut, side))).collect();
    let mut holder = Holder { grid, block, around: ghosts[0].hull(ghosts[1]) };
    let padded = arrays(grid.program).find_map(|array| holder.padded(array, &least)).unwrap_or_else(|| least.clone());
    let mut shares = IndexMap::new();
    for array in arrays(grid.program).filter(|&array| !grid.program.is_scalar(array)) {
        // The ranks that have copies of a box must agree on it.
        let widths = if holder.has_no_copies(array) { &padded } else { &least };
        for (cut, dimension) in grid.dimensions.iter().enumerate() {
            let Some(axis) = dimension.axis(array) else { continue };
            shares.insert((array, axis), holder.share(array, axis, cut, widths[cut]));
        }
    }
    shares
}

impl Holder<'_> {
    fn has_no_copies(&self, array: ArrayId) -> bool {
        self.grid.dimensions.iter().all(|dimension| dimension.axis(array).is_some())
    }

    fn share(&mut self, array: ArrayId, axis: usize, cut: usize, widths: [ExprId; 2]) -> Share {
        let Spans { whole, held, owned } = self.spans(array, axis, cut, widths);
        let (block, name) = (&mut *self.block, &self.grid.program[array].name);
        let first = block.size(format!("{name}.first{axis}"), held[0]);
        let lo = block.expr(first);
        let end = block.binary(BinaryOp::Max, held[1], lo);
        let end = block.size(format!("{name}.end{axis}"), end);
        let held = Axis::Range { lo, hi: block.expr(end) };
        block.program.hold(array, axis, held, Axis::Range { lo: whole[0], hi: whole[1] });
        Share { cut, owned: (owned[0], block.binary(BinaryOp::Max, owned[1], owned[0])) }
    }

    fn spans(&mut self, array: ArrayId, axis: usize, cut: usize, widths: [ExprId; 2]) -> Spans {
        let Axis::Range { lo, hi } = self.grid.program[array].axes[axis] else { unreachable!("a ring is never split") };
        let (block, wraps) = (&mut *self.block, self.grid.dimensions[cut].wraps(array));
        let mut spans = Spans { whole: [lo, hi], held: [lo, hi], owned: [lo, hi] };
        for (side, outward) in [BinaryOp::Sub, BinaryOp::Add].into_iter().enumerate() {
            let (inner, edge) = (SIDES[side].0, block.expr(block.edges[cut].own(wraps)[side]));
            if wraps {
                let around = block.expr(self.around.0[cut][side]);
                spans.whole[side] = block.binary(outward, spans.whole[side], around);
            }
            let outer = block.binary(outward, edge, widths[side]);
            spans.held[side] = block.binary(inner, spans.whole[side], outer);
            spans.owned[side] = block.binary(inner, spans.owned[side], edge);
        }
        spans
    }

    /// How many indices of an axis a rank holds.
    fn length(&mut self, array: ArrayId, axis: usize, widths: &Widths) -> ExprId {
        let [lo, hi] = match self.grid.cut_of(array, axis) {
            Some(cut) => self.spans(array, axis, cut, widths[cut]).held,
            None => self.grid.program[array].axes[axis].stored(&mut self.block.program.exprs).into(),
        };
        self.block.binary(BinaryOp::Sub, hi, lo)
    }

    /// The widths with the spare planes that suit an array, if it is a ring of blocks.
    fn padded(&mut self, array: ArrayId, least: &Widths) -> Option<Widths> {
        let program = self.grid.program;
        let [ring, axis, ref inner @ ..] = program[array].layout.order[..] else { return None };
        let (slots, cut) = (program.ring_length(array, ring)?, self.grid.cut_of(array, axis)?);
        (slots > 1 && !inner.is_empty() && self.has_no_copies(array)).then_some(())?;
        let (planes, mut plane) = (self.length(array, axis, least), self.block.expr(program[array].ty.size() as i128));
        for &axis in inner {
            let length = self.length(array, axis, least);
            let length = self.block.by(BinaryOp::Mod, length, PAGE);
            let bytes = self.block.binary(BinaryOp::Mul, plane, length);
            plane = self.block.by(BinaryOp::Mod, bytes, PAGE);
        }
        let spare = self.spare(planes, plane, slots.min(4));
        // The last rank along the cut has neighbours only below.
        let (block, mut widths) = (&mut *self.block, least.clone());
        let (part, parts) = (block.edges[cut].cut.part, block.edges[cut].cut.parts);
        let (after, none) = (block.expr(Affine::from(parts) - part - 1), block.expr(0));
        let is_last = block.binary(BinaryOp::Eq, after, none);
        for (width, (if_last, otherwise)) in widths[cut].iter_mut().zip([(spare, none), (none, spare)]) {
            let more = block.program.exprs.select(is_last, if_last, otherwise);
            *width = block.binary(BinaryOp::Add, *width, more);
        }
        Some(widths)
    }

    /// The fewest planes that, beside `planes` of `bytes` each, put slots about as far apart in a page as any do.
    fn spare(&mut self, planes: ExprId, bytes: ExprId, slots: i128) -> ExprId {
        let block = &mut *self.block;
        let most = block.by(BinaryOp::FloorDiv, planes, OWN_EACH);
        let planes = block.by(BinaryOp::Mod, planes, PAGE);
        // Each choice is scored as one integer, whose remainder tells it again.
        let score = |spare| {
            let spare = block.by(BinaryOp::Min, most, spare);
            let all = block.binary(BinaryOp::Add, planes, spare);
            let (stride, mut apart) = (block.binary(BinaryOp::Mul, all, bytes), block.expr(PAGE * 7 / 8 / slots));
            for (slot, sign) in (1..slots).cartesian_product([1, -1]) {
                let offset = block.by(BinaryOp::Mul, stride, slot * sign);
                let offset = block.by(BinaryOp::Mod, offset, PAGE);
                apart = block.binary(BinaryOp::Min, apart, offset);
            }
            let apart = block.by(BinaryOp::Mul, apart, SPARE);
            block.binary(BinaryOp::Sub, spare, apart)
        };
        let scores = (0..SPARE).map(score).collect_vec();
        let best = block.program.exprs.fold(BinaryOp::Min, scores).expect("there are choices");
        let spare = block.by(BinaryOp::Mod, best, SPARE);
        let spare = block.size("spare".into(), spare);
        block.expr(spare)
    }
}
