//! The sizes of tiles, from the machine's registers and caches.

use crate::Target;

/// The shape of a contraction's tiles, in elements.
pub(super) struct RegisterTile {
    pub rows: i128,
    pub columns: i128,
    /// The terms that are summed between two updates of the target.
    pub depth: i128,
    /// The columns that are packed at once.
    pub panel: i128,
}

pub(super) struct Sizes {
    target: Target,
    /// The values of a block of a factorization.
    pub block: i128,
    /// The rows that are unrolled and jammed.
    pub jammed_rows: i128,
    /// The widths of a strided, a contiguous and a long strip of lanes.
    pub strip_vectors: [usize; 3],
}

impl Sizes {
    pub fn new(target: Target) -> Self {
        match target.stress {
            true => Self { target, block: 3, jammed_rows: 2, strip_vectors: [1, 1, 3] },
            false => {
                Self { target, block: 64, jammed_rows: 4, strip_vectors: [2, 8, 4096 / target.machine.vector_bytes] }
            }
        }
    }

    /// For elements of `bytes` bytes, with `factors` reads that run along the columns. In a block, the sum is short.
    pub fn register_tile(&self, bytes: usize, factors: usize, is_block: bool) -> RegisterTile {
        let machine = self.target.machine;
        let columns = 2 * machine.vector_bytes / bytes;
        if self.target.stress {
            return RegisterTile { rows: 3, columns: columns as i128, depth: 5, panel: 2 * columns as i128 };
        }
        // Each row takes two registers, as does each factor, and two are for the values that a row broadcasts.
        let registers = if machine.vector_bytes == 64 { 32_usize } else { 16 };
        let rows = (registers.saturating_sub(2 + 2 * factors) / 2).clamp(2, 8);
        let depth = match is_block {
            true => self.block as usize,
            false => (machine.l1_bytes / 2 / (8 * bytes * factors)).max(16),
        };
        let panel = (machine.l2_bytes / 2 / (depth * bytes * factors * columns)).max(1) * columns;
        RegisterTile { rows: rows as i128, columns: columns as i128, depth: depth as i128, panel: panel as i128 }
    }

    /// The sizes of overlapped tiles along the outer axes of a grid. Rows roll along the first, so it can be long.
    pub fn overlapped(&self, axes: usize) -> &'static [i128] {
        match (self.target.stress, axes) {
            (true, 2) => &[3],
            (true, _) => &[3, 2],
            (false, 2) => &[32],
            (false, _) => &[64, 32],
        }
    }

    /// The sizes of a task and of a stage, for a band of this many loops.
    pub fn pipeline(&self, loops: usize) -> [i128; 2] {
        match (self.target.stress, loops) {
            (true, _) => [3, 2 * self.jammed_rows],
            (false, 2) => [16 * self.jammed_rows, 256],
            (false, _) => [4, 4 * self.jammed_rows],
        }
    }
}
