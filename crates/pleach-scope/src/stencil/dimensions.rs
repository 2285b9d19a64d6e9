//! The axes and loops that run the same way, and the compute domain along each.
//!
//! In `b[k, i] = a[i+1, k]` the index `i` ties axis 1 of `b` to axis 0 of `a`. The compute domain along them is what the
//! kernel fills of its outputs: `0..n` for a loop over `1..n` and a statement that writes level 0.

use crate::{Equation, Program, Subscript};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use pleach_expr::{Affine, ArrayId};
use pleach_kernel::{Axis, Role};
use pleach_space::Extent;
use rustc_hash::FxHashMap;

/// `lo..hi`, as its two bounds.
pub(super) type Range = (Affine, Affine);

/// Numbers the dimensions of a program.
pub(super) struct Dimensions {
    /// For each array, the number of its first axis among the axes of all arrays.
    starts: Vec<usize>,
    of_axes: Vec<usize>,
}

/// Each array and axis that an index of `equation` subscripts, with the depth of that index.
fn indexed(equation: &Equation) -> impl Iterator<Item = (ArrayId, usize, usize)> {
    equation.accesses.iter().flat_map(|access| {
        let axes = access.subscripts.iter().enumerate();
        axes.filter_map(|(axis, subscript)| Some((access.array, axis, subscript.shifted_index()?.0)))
    })
}

/// The range of a loop as written, if its bounds are affine.
pub(super) fn written_range(program: &Program, equation: &Equation, depth: usize) -> Option<Range> {
    let Extent::Affine { lo, hi, .. } = equation.space.intervals[depth].extent else { return None };
    program.exprs.affine(lo).zip(program.exprs.affine(hi))
}

fn is_fixed(form: &Affine) -> bool {
    !form.mentions(|symbol| !symbol.is_param())
}

/// Each array and axis that `equation` writes at one level, which the sizes decide.
pub(super) fn written_levels(equation: &Equation) -> impl Iterator<Item = (ArrayId, usize, &Affine)> {
    equation.accesses.iter().filter(|access| access.mode.writes()).flat_map(|access| {
        access.subscripts.iter().enumerate().filter_map(|(axis, subscript)| match subscript {
            Subscript::Affine(level) if is_fixed(level) => Some((access.array, axis, level)),
            _ => None,
        })
    })
}

impl Dimensions {
    pub fn new(program: &Program) -> Self {
        let mut starts = vec![0];
        program.arrays.iter().for_each(|array| starts.push(starts[starts.len() - 1] + array.axes.len()));
        let mut tied = UnionFind::new(starts[starts.len() - 1]);
        for equation in &program.equations {
            let mut first = vec![None; equation.depth()];
            for (array, axis, depth) in indexed(equation) {
                let number = starts[array.index()] + axis;
                tied.union(*first[depth].get_or_insert(number), number);
            }
        }
        Self { starts, of_axes: tied.into_labeling() }
    }

    pub fn of_axis(&self, array: ArrayId, axis: usize) -> usize {
        self.of_axes[self.starts[array.index()] + axis]
    }

    /// None for a loop whose index subscripts nothing.
    pub fn of_loop(&self, equation: &Equation, depth: usize) -> Option<usize> {
        indexed(equation).find(|it| it.2 == depth).map(|(array, axis, _)| self.of_axis(array, axis))
    }

    /// The compute domain along each axis of each array. A ring has none.
    pub fn compute_domains(&self, program: &Program) -> Vec<Vec<Option<Range>>> {
        let (mut own, mut loops, mut levels) = (FxHashMap::default(), Vec::new(), Vec::new());
        for equation in &program.equations {
            let is_output = equation.accesses.iter().any(|it| it.mode.writes() && program[it.array].role != Role::Temp);
            for (array, axis, depth) in indexed(equation).unique() {
                let range = written_range(program, equation, depth).filter(|it| is_fixed(&it.0) && is_fixed(&it.1));
                let Some(range) = range else { continue };
                loops.extend(is_output.then(|| (self.of_axis(array, axis), range.clone())));
                own.entry((array, axis)).or_insert(range);
            }
            let written = written_levels(equation).filter(|_| is_output);
            levels.extend(written.map(|(array, axis, level)| (self.of_axis(array, axis), (level.clone(), level + 1))));
        }
        let [loops, levels] = [loops, levels].map(|ranges| ranges.into_iter().unique().into_group_map());
        let domain = |array: ArrayId, axis: usize| {
            let Axis::Range { lo, hi } = program[array].axes[axis] else { return None };
            let along = |ranges| Option::map_or(ranges, &[][..], Vec::as_slice);
            let dimension = self.of_axis(array, axis);
            let (loops, levels) = (along(loops.get(&dimension)), along(levels.get(&dimension)));
            let own = own.get(&(array, axis));
            let is_like =
                |it: &&Range| own.is_some_and(|own| it.0.terms() == own.0.terms() && it.1.terms() == own.1.terms());
            match loops.iter().find_or_first(is_like) {
                Some(range) => Some(loops.iter().chain(levels).fold(range.clone(), stretched)),
                None => own.cloned().or_else(|| program.exprs.affine(lo).zip(program.exprs.affine(hi))),
            }
        };
        let axes = |array: ArrayId| (0..program[array].axes.len()).map(|axis| domain(array, axis)).collect();
        (0..program.arrays.len()).map(ArrayId::new).map(axes).collect()
    }
}

/// Moves each bound out to that of `other`, if they differ by a constant.
fn stretched((lo, hi): Range, other: &Range) -> Range {
    let gain = |difference: Affine| difference.as_constant().map_or(0, |gain| gain.max(0));
    (&lo - gain(&lo - &other.0), &hi + gain(&other.1 - &hi))
}
