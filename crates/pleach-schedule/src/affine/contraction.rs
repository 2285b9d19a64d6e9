//! Register tiles and packing for updates that are shaped like a matrix product, whatever their operators and domains.
//!
//! In `C[i, j] += A[i, k]*B[k, j]` each read serves a whole row or column of the target. A panel of the reads along `j`
//! is packed to stay in the second-level cache, a few rows of the others stay in the first, and a tile of the target stays
//! in registers along `k` (Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", 2008):
//!
//! ```text
//! k//256 > j//128 > pack B > threads i//6 > j//8 > accumulate k > unroll i > vector j
//! ```

use super::Planner;
use super::locality::Stride;
use super::plan::{Around, Loop, Plan};
use super::problem::{Piece, Problem};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, Direction, Symbol};
use pleach_scope::{Access, AccessId};
use pleach_stree::{Mapping, Sharing};

/// The roles of a piece's indices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contraction {
    row: usize,
    column: usize,
    pub sum: usize,
    /// An index with no role, whose loop goes outside.
    pub spare: Option<usize>,
}

impl Planner<'_> {
    /// The roles, if the problem is one such piece that depends on nothing but its own updates.
    pub(super) fn contraction(&self, problem: &Problem) -> Option<Contraction> {
        let [piece] = &problem.pieces[..] else { return None };
        self.roles(piece).filter(|_| problem.ordering().next().is_none())
    }

    /// The roles that a piece's accesses allow.
    pub(super) fn roles(&self, piece: &Piece) -> Option<Contraction> {
        let is_plain = |access: &Access| access.certain && access.is_affine();
        if !self.gathers(piece) || !self.program[piece.equation].accesses.iter().all(is_plain) {
            return None;
        }
        let long =
            piece.free.iter().copied().filter(|&index| !self.is_tiny(piece, index) && !self.is_single(piece, index));
        let (kept, summed): (Vec<_>, Vec<_>) = long.partition(|&index| self.moves_target(piece, index));
        let (targets, reads): (Vec<_>, Vec<_>) = self.accesses(piece).partition(|access| access.mode.writes());
        let (target, &sum) = (*targets.first()?, summed.last()?);
        let is_reused = |&(row, column): &(usize, usize)| {
            let is_factor = |read: &&Access| self.moves(read, sum) && self.moves(read, column);
            row != column
                && reads.iter().any(is_factor)
                && !reads.iter().any(|read| self.moves(read, row) && self.moves(read, column))
        };
        let pairs = iproduct!(kept.iter().copied(), kept.iter().copied()).filter(is_reused);
        let (row, column) =
            pairs.max_by_key(|&(row, column)| (self.stride(target, column) == Stride::Unit, column, row))?;
        let others = piece.free.iter().copied().filter(|index| ![row, column, sum].contains(index));
        Some(Contraction { row, column, sum, spare: others.min_by_key(|index| !kept.contains(index)) })
    }

    pub(super) fn contract(
        &self,
        piece: &Piece,
        &Contraction { row, column, sum, .. }: &Contraction,
        around: Around,
    ) -> Plan {
        let reads =
            self.program.accesses(piece.equation).filter(|(_, read)| !read.mode.writes() && self.moves(read, sum));
        let (wide, tall): (Vec<_>, Vec<_>) = reads.partition(|(_, read)| self.moves(read, column));
        let tile = self.sizes.register_tile(
            self.element_bytes(std::slice::from_ref(piece)),
            wide.len(),
            piece.short.contains(&sum),
        );
        let ids = |reads: Vec<(AccessId, &Access)>| {
            reads.into_iter().map(|(id, _)| id).filter(|_| self.freedom.privatize).collect_vec()
        };
        let scattered =
            tall.into_iter().filter(|(_, read)| self.stride(read, sum) == Stride::Long && self.moves(read, row));
        let rows = match around.threaded || piece.short.contains(&row) {
            true => Mapping::Serial,
            false => Mapping::Threads(if piece.is_uneven(row) { Sharing::Cyclic } else { Sharing::Blocks }),
        };
        let panel = (!piece.short.contains(&sum)).then_some((sum, "_panel", tile.depth, Mapping::Serial, Vec::new()));
        let loops = [
            (column, "_panel", tile.panel, Mapping::Serial, Vec::new()),
            (row, "_tile", tile.rows, rows, ids(wide)),
            (column, "_tile", tile.columns, Mapping::Serial, ids(scattered.collect())),
            (sum, "", 1, Mapping::Accumulated, Vec::new()),
            (row, "", 1, Mapping::Unrolled, Vec::new()),
            (column, "", 1, Mapping::Vector(self.target.machine.vector_bytes), Vec::new()),
        ];
        let loops = panel.into_iter().chain(loops).collect_vec();
        let mut placed = Piece { point: Some(column), free: Vec::new(), ..piece.clone() };
        placed
            .forms
            .extend(loops.iter().map(|&(index, _, size, ..)| Affine::from(Symbol::index(index)).floor_div(size)));
        loops.into_iter().rev().fold(Plan::Statement(placed), |inner, (index, suffix, _, mapping, packs)| {
            let name = format!("{}{suffix}", self.name(piece, index));
            Plan::Loop(Loop { name, direction: Direction::Ascending, mapping, packs, body: vec![inner] })
        })
    }
}
