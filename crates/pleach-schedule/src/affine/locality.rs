//! How the accesses of a piece move through memory along each of its indices.
//!
//! Along `j`, `A[i, j]` takes unit steps, `A[j, i]` long ones, and `x[i]` none.

use super::Planner;
use super::problem::Piece;
use itertools::Itertools;
use pleach_expr::Symbol;
use pleach_kernel::Role;
use pleach_scope::{Access, Subscript};

/// How far an access moves from one value of an index to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stride {
    Still,
    Unit,
    Long,
}

impl Planner<'_> {
    /// The accesses of a piece that go to memory.
    pub(super) fn accesses(&self, piece: &Piece) -> impl Iterator<Item = &Access> + Clone {
        self.program[piece.equation].accesses.iter().filter(|access| !self.program.is_scalar(access.array))
    }

    pub(super) fn stride(&self, access: &Access, index: usize) -> Stride {
        let index = Symbol::index(index);
        let moves = |subscript: &Subscript| match subscript {
            Subscript::Affine(form) => form.mentions(|symbol| symbol == index),
            Subscript::Related { set, .. } => set.mentions(|symbol| symbol == index),
            Subscript::Unknown => true,
        };
        let is_unit = |axis: usize| {
            self.program[access.array].layout.order.last() == Some(&axis)
                && matches!(&access.subscripts[axis], Subscript::Affine(form) if form.coefficient(index).abs() == 1)
        };
        match access.subscripts.iter().positions(moves).at_most_one() {
            Ok(None) => Stride::Still,
            Ok(Some(axis)) if is_unit(axis) => Stride::Unit,
            _ => Stride::Long,
        }
    }

    pub(super) fn moves(&self, access: &Access, index: usize) -> bool {
        self.stride(access, index) != Stride::Still
    }

    /// Whether the element that a piece writes changes with an index.
    pub(super) fn moves_target(&self, piece: &Piece, index: usize) -> bool {
        self.program[piece.equation].accesses.iter().any(|access| access.mode.writes() && self.moves(access, index))
    }

    /// The free indices from the worst to the best for an innermost loop. Long strides count against an index, and the
    /// more indices move an access, the more it counts.
    pub(super) fn by_contiguity(&self, piece: &Piece) -> Vec<usize> {
        let score = |&index: &usize| -> isize {
            let weight = |access| piece.free.iter().filter(|&&free| self.moves(access, free)).count() as isize;
            let merit = |access| match self.stride(access, index) {
                Stride::Still => 0,
                Stride::Unit => weight(access),
                Stride::Long => -2 * weight(access),
            };
            if piece.short.contains(&index) && self.is_tiny(piece, index) {
                return isize::MIN;
            }
            self.accesses(piece).map(merit).sum()
        };
        piece.free.iter().copied().sorted_by_cached_key(score).collect()
    }

    /// Whether no argument takes long strides along an index. The layout of temps can follow the loops.
    pub(super) fn is_contiguous(&self, piece: &Piece, index: usize) -> bool {
        let is_long = |access: &Access| self.stride(access, index) == Stride::Long;
        !self.accesses(piece).any(|access| self.program[access.array].role != Role::Temp && is_long(access))
    }

    /// The bytes of the widest element that the pieces touch.
    pub(super) fn element_bytes(&self, pieces: &[Piece]) -> usize {
        let accesses = pieces.iter().flat_map(|piece| self.accesses(piece));
        accesses.map(|access| self.program[access.array].ty.size()).max().unwrap_or(size_of::<f64>())
    }
}
