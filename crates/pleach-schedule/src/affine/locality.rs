//! How the accesses of a piece move through memory along each of its indices.
//!
//! Along `j`, `A[i, j]` takes unit steps, `A[j, i]` long ones, and `x[i]` none.

use super::Planner;
use super::problem::Piece;
use itertools::Itertools;
use pleach_expr::{ArrayId, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Access, Subscript};

/// How far an access moves from one value of an index to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stride {
    Still,
    Unit,
    Long,
}

fn follows(subscript: &Subscript, index: usize) -> bool {
    let is_it = |symbol| symbol == Symbol::index(index);
    match subscript {
        Subscript::Affine(form) => form.mentions(is_it),
        Subscript::Related { set, .. } => set.mentions(is_it),
        Subscript::Unknown => true,
    }
}

impl Planner<'_> {
    /// The accesses of a piece that go to memory.
    pub(super) fn accesses(&self, piece: &Piece) -> impl Iterator<Item = &Access> + Clone {
        self.program[piece.equation].accesses.iter().filter(|access| !self.program.is_scalar(access.array))
    }

    pub(super) fn stride(&self, access: &Access, index: usize) -> Stride {
        let is_unit = |axis: usize| {
            self.program[access.array].layout.order.last() == Some(&axis)
                && matches!(&access.subscripts[axis], Subscript::Affine(form) if form.coefficient(Symbol::index(index)).abs() == 1)
        };
        match access.subscripts.iter().positions(|subscript| follows(subscript, index)).at_most_one() {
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

    /// The free indices from the outermost to the innermost loop that would suit them. For the innermost, long strides count
    /// against an index, and the more indices move an access, the more it counts. The others follow the layout of the
    /// access that most indices move.
    pub(super) fn by_contiguity(&self, piece: &Piece) -> Vec<usize> {
        let weight = |access| self.rank(piece, access) as isize;
        let score = |&index: &usize| -> isize {
            let merit = |access| match self.stride(access, index) {
                Stride::Still => 0,
                Stride::Unit => weight(access),
                Stride::Long => -2 * weight(access),
            };

            self.accesses(piece).map(merit).sum()
        };
        let lane = piece.free.iter().copied().max_by_key(score);
        let widest = self.accesses(piece).max_by_key(|access| weight(access));
        let slowness = |index| {
            let access = widest?;
            self.program[access.array].layout.order.iter().position(|&axis| follows(&access.subscripts[axis], index))
        };
        piece.free.iter().copied().sorted_by_cached_key(|&index| (Some(index) == lane, slowness(index))).collect()
    }

    /// The axes of arrays that an index walks along.
    pub(super) fn walks(&self, piece: &Piece, index: usize) -> impl Iterator<Item = (ArrayId, usize)> {
        self.accesses(piece).flat_map(move |access| {
            access.subscripts.iter().positions(move |it| follows(it, index)).map(|axis| (access.array, axis))
        })
    }

    /// How many free indices move an access.
    pub(super) fn rank(&self, piece: &Piece, access: &Access) -> usize {
        piece.free.iter().filter(|&&free| self.moves(access, free)).count()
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
