//! Cells: the parts of an array that constant subscripts keep apart.
//!
//! If every access to `u` has a constant for its first subscript, `u[3, x]` and `u[4, x]` never meet. Passes compare
//! accesses cell by cell, so a thousand statements on a thousand rows of one array make no more pairs than they would on
//! a thousand arrays.

use crate::{AccessId, EquationId, Scope, Subscript};
use indexmap::IndexMap;
use pleach_expr::ArrayId;
use rustc_hash::{FxBuildHasher, FxHasher};
use std::hash::{Hash, Hasher};

/// A part of an array. Accesses to different cells touch different elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell(ArrayId, u64);

impl Scope<'_> {
    /// The cell that an access stays in.
    pub fn cell(&self, access: AccessId) -> Cell {
        let array = self.program[access].array;
        let is_fixed = |&axis: &usize| self.accesses(array).iter().all(|&other| self.slot(other, axis).is_some());
        let axes = self.fixed_axes[array.index()]
            .get_or_init(|| (0..self.program[access].subscripts.len()).filter(is_fixed).collect());
        // Two cells with one hash count as one, which only costs time.
        let mut hasher = FxHasher::default();
        axes.iter().for_each(|&axis| self.slot(access, axis).hash(&mut hasher));
        Cell(array, hasher.finish())
    }

    /// For each cell that one of `equations` writes, all their accesses to it, in order.
    pub fn written_cells(&self, equations: &[EquationId]) -> Vec<Vec<AccessId>> {
        let writes = equations.iter().flat_map(|&id| self.writes_of(id));
        let mut cells: IndexMap<_, _, FxBuildHasher> = writes.map(|&write| (self.cell(write), Vec::new())).collect();
        let accesses = equations.iter().flat_map(|&id| self.program.accesses(id));
        for (id, _) in accesses.filter(|(_, access)| !self.writes(access.array).is_empty()) {
            cells.entry(self.cell(id)).and_modify(|accesses| accesses.push(id));
        }
        cells.into_values().collect()
    }

    /// Where an access lies along an axis, if that is a constant.
    fn slot(&self, access: AccessId, axis: usize) -> Option<i128> {
        let Subscript::Affine(form) = self.program[access].subscripts.get(axis)? else { return None };
        let value = form.as_constant()?;
        Some(self.program.ring_length(self.program[access].array, axis).map_or(value, |ring| value.rem_euclid(ring)))
    }
}
