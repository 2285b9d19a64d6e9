//! The extents of statements and accesses, and the halos of arrays.
//!
//! In `forall i in 0..n { t[i] = a[i+1]; b[i] = t[i-1] + t[i+1] }` the first statement has the block extent `(-1, 1)`,
//! its read has the extent `(0, 2)`, and so has the halo of `a`.

use super::dimensions::{Dimensions, Range, written_range};
use super::{AxisExtent, Width};
use crate::relation::Footprint;
use crate::scope::Memo;
use crate::{AccessId, EquationId, Program, Scope};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_space::Set;

/// An extent for each axis or loop. There is none along a ring, where data decide, or where the solver gives up.
pub type PerAxis = Vec<Option<AxisExtent>>;

/// The extents of a program, computed on demand and kept. They are those of its domains, so a program from
/// [`Program::exact`] gives just what the language asks for.
pub struct Extents<'s> {
    scope: &'s Scope<'s>,
    compute_domains: Vec<Vec<Option<Range>>>,
    sizes: Memo<Set, Option<Set>>,
    /// By the points, and how far one lies before the start and past the end.
    measured: Memo<(Set, [Affine; 2]), Option<AxisExtent>>,
    /// By the first of the writes that fill a temp together, and the axis.
    filled: Memo<(AccessId, usize), Option<AxisExtent>>,
}

impl<'s> Extents<'s> {
    /// Finds the compute domains.
    pub fn new(scope: &'s Scope<'s>) -> Self {
        let compute_domains = Dimensions::new(scope.program).compute_domains(scope.program);
        Self { scope, compute_domains, sizes: Memo::new(), measured: Memo::new(), filled: Memo::new() }
    }

    /// The program.
    pub fn program(&self) -> &'s Program {
        self.scope.program
    }

    /// The `lo..hi` that extents along an axis count from: the loops and levels at which the kernel writes its
    /// arguments along that dimension, or else the first loop over the axis, or else the axis itself.
    pub fn compute_domain(&self, array: ArrayId, axis: usize) -> Option<&(Affine, Affine)> {
        self.compute_domains[array.index()][axis].as_ref()
    }

    /// For each loop around an equation, how far it is widened beyond the loop's range. A region that patches an `auto`
    /// temp has the extent of the block that it lies in: that of the write before it and of all their patches.
    pub fn block(&self, equation: EquationId) -> PerAxis {
        let along = |depth| {
            let Some((write, axis)) = self.patched(equation, depth) else { return self.widening(equation, depth) };
            let mut runs = self.scope.writes(self.program()[write].array).chunk_by(|_, &next| self.is_patch(next));
            let run = runs.find(|run| run.contains(&write)).expect("the write is among those of its array");
            self.filled.get((run[0], axis), || {
                let widening = |&write: &AccessId| self.widening(write.equation, self.depth_along(write, axis)?);
                Some(AxisExtent::join(run.iter().map(widening).collect::<Option<Vec<_>>>()?.iter()))
            })
        };
        (0..self.program()[equation].depth()).map(along).collect()
    }

    /// For each axis, how far an access reaches beyond the [compute domain](Self::compute_domain) from the points of its
    /// regions, whatever its masks say. None if it happens at no size, as in a region that is out of reach.
    pub fn access(&self, id: AccessId) -> Option<PerAxis> {
        let access = &self.program()[id];
        let Ok(Footprint { points, coordinates }) = self.program().footprint(id) else {
            return Some(vec![None; access.subscripts.len()]);
        };
        let along = |(axis, at)| self.measure(&points, at, self.compute_domain(access.array, axis)?);
        let happens = self.sizes(&points).is_none_or(|sizes| !sizes.pieces().is_empty());
        happens.then(|| coordinates.iter().enumerate().map(along).collect())
    }

    /// For each axis, the halo that an array needs around the [compute domain](Self::compute_domain): the least extent
    /// that holds all its accesses. None if none of them happens.
    pub fn halo(&self, array: ArrayId) -> Option<PerAxis> {
        let all = self.scope.accesses(array).iter().filter_map(|&id| self.access(id)).collect_vec();
        let along = |axis: usize| {
            let extents = all.iter().map(|extents| extents[axis].as_ref()).collect::<Option<Vec<_>>>()?;
            Some(AxisExtent::join(extents.iter().copied()))
        };
        Some((0..all.first()?.len()).map(along).collect())
    }

    fn widening(&self, equation: EquationId, depth: usize) -> Option<AxisExtent> {
        let (program, equation) = (self.program(), &self.program()[equation]);
        let points = equation.domain.intersect(&program.context.clone().into());
        self.measure(&points, &Symbol::index(depth).into(), &written_range(program, equation, depth)?)
    }

    /// The write and the `auto` axis along which an equation is a patch, if the index at `depth` runs along one.
    fn patched(&self, equation: EquationId, depth: usize) -> Option<(AccessId, usize)> {
        let &write = self.scope.writes_of(equation).first()?;
        let (program, access) = (self.program(), &self.program()[write]);
        let axis = (0..access.subscripts.len()).find(|&axis| self.depth_along(write, axis) == Some(depth))?;
        (program.proofs.is_inferred(access.array, axis) && self.is_patch(write)).then_some((write, axis))
    }

    /// Whether a write is under a region along the `auto` axes of its temp.
    fn is_patch(&self, write: AccessId) -> bool {
        let (program, access) = (self.program(), &self.program()[write]);
        let auto = (0..access.subscripts.len()).filter(|&it| program.proofs.is_inferred(access.array, it));
        let indices = auto.filter_map(|axis| self.depth_along(write, axis)).map(Symbol::index).collect_vec();
        let mut regions = program[write.equation].guards.iter().filter_map(|guard| guard.set.as_ref());
        regions.any(|region| region.mentions(|symbol| indices.contains(&symbol)))
    }

    fn depth_along(&self, access: AccessId, axis: usize) -> Option<usize> {
        Some(self.program()[access].subscripts[axis].shifted_index()?.0)
    }

    /// The sizes at which there are points, with no piece that is proved empty.
    fn sizes(&self, points: &Set) -> Option<Set> {
        self.sizes.get(points.clone(), || Some(points.project_out(|symbol| !symbol.is_param()).ok()?.coalesce()))
    }

    fn measure(&self, points: &Set, at: &Affine, (lo, hi): &Range) -> Option<AxisExtent> {
        let excesses = [lo - at, at - hi + 1];
        self.measured.get((points.clone(), excesses.clone()), || {
            let sizes = self.sizes(points)?;
            let [before, after] = excesses.map(|excess| Some(Width::of(points, &excess)?.simplified(&sizes)));
            Some(AxisExtent { before: before?, after: after?, sizes })
        })
    }
}
