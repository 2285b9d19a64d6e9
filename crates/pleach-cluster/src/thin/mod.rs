//! Thinning: a loop body that walks many rows of memory at once becomes several that each walk few.
//!
//! A processor prefetches only so many streams, has registers for only so many addresses, and loses rows from its first
//! cache when too many share a set. So parts of large sums are [`cut`] out into temps, and the equations are then
//! [`grouped`] by what they share:
//!
//! ```text
//! u[t+1] = f(along_x(u[t]) + along_y(u[t]))     =>     w = along_x(u[t])  |  u[t+1] = f(w + along_y(u[t]))
//! ```

mod cut;
mod group;

pub use cut::{Cut, cut};
pub use group::grouped;

use indexmap::IndexSet;
use pleach_expr::{Affine, ArrayId, ExprId, Symbol};
use pleach_scope::{Access, EquationId, Program, Subscript};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::BitOr;

/// Some rows of arrays, and the planes that they lie in, a bit for each. Past 128, several share a bit.
#[derive(Clone, Copy, Default)]
struct Rows {
    rows: u128,
    planes: u128,
}

impl Rows {
    fn count(self) -> u32 {
        self.rows.count_ones()
    }

    fn planes(self) -> u32 {
        self.planes.count_ones()
    }
}

impl BitOr for Rows {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { rows: self.rows | other.rows, planes: self.planes | other.planes }
    }
}

/// The row of each element that some equations walk along in their innermost loop.
fn rows_of_elements(program: &Program, equations: &[EquationId]) -> FxHashMap<ExprId, Rows> {
    let mut seen: [IndexSet<(ArrayId, Vec<Affine>), FxBuildHasher>; 2] = Default::default();
    let mut row = |access: &Access, depth: usize| {
        let forms: Vec<&Affine> = access
            .subscripts
            .iter()
            .map(|it| if let Subscript::Affine(form) = it { Some(form) } else { None })
            .collect::<Option<_>>()?;
        let moves = |form: &Affine, loops: usize| {
            form.mentions(|symbol| matches!(symbol, Symbol::Index(index) if index as usize + loops >= depth))
        };
        forms.iter().any(|form| moves(form, 1)).then(|| {
            let [rows, planes] = [1, 2].map(|loops| {
                let start = |form: &&Affine| *form - if moves(form, loops) { form.offset() } else { 0 };
                1 << (seen[loops - 1].insert_full((access.array, forms.iter().map(start).collect())).0 % 128)
            });
            Rows { rows, planes }
        })
    };
    let mut found = FxHashMap::default();
    for equation in equations.iter().map(|&id| &program[id]) {
        for (element, access) in equation.accesses.iter().filter_map(|access| Some((access.element?, access))) {
            found.entry(element).or_insert_with(|| row(access, equation.depth()).unwrap_or_default());
        }
    }
    found
}

/// How many rows of arrays some equations walk along in their innermost loop.
pub fn rows_walked(program: &Program, equations: &[EquationId]) -> u32 {
    rows_of_elements(program, equations).into_values().fold(Rows::default(), Rows::bitor).count()
}
