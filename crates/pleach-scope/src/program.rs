//! A kernel as flat equations, with the tables that they refer to.

use crate::bounds::{self, Proofs};
use crate::collect::{Collector, narrow};
use crate::flatten::flatten;
use crate::piecewise::Forms;
use crate::ranks::{Ranks, coarsen};
use crate::widen::{Fit, widen};
use crate::{Access, AccessId, Equation, EquationId};
use pleach_expr::{ArrayId, ExprId, Exprs, Symbol, Type};
use pleach_kernel::{Argument, Array, Assumption, Diagnostic, Kernel};
use pleach_space::{Conjunction, Set};
use std::ops::Index;
use std::sync::Arc;

/// A value that is fixed for a whole call.
#[derive(Clone, Debug)]
pub struct Param {
    /// The argument's name, or a made-up one.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// For a non-affine size such as `n*m`, its value in earlier parameters. It is computed at entry, where a division
    /// by zero is refused.
    pub derived: Option<ExprId>,
}

/// Sizes at which the kernel must refuse to start.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// The values of the parameters that are refused, given [`Program::context`].
    pub violated: Set,
    /// What to tell the caller.
    pub diagnostic: Diagnostic,
}

/// A kernel as equations.
#[derive(Clone, Debug)]
pub struct Program {
    /// The kernel's name.
    pub name: String,
    /// The kernel's expressions, and more.
    pub exprs: Exprs,
    /// The kernel's arguments.
    pub arguments: Vec<Argument>,
    /// By the number of their `Symbol::Param`: the scalar arguments, then the derived sizes.
    pub params: Vec<Param>,
    /// The kernel's arrays, with each `auto` axis made a range that holds every access and never has a negative length.
    /// Then a temp for each scalar: a `let`, mask or dynamic bound that reads an array or can fail. A scalar's array
    /// has an `auto` axis for each loop around it, subscripted by that loop's index, and one equation that writes it.
    pub arrays: Vec<Array>,
    /// How many of the arrays the kernel declared.
    pub declared_arrays: usize,
    /// The temps that passes have added, which stand last.
    pub(crate) added_arrays: usize,
    /// The kernel's assumptions, checked at entry.
    pub assumptions: Vec<Assumption>,
    /// What every query may take for granted: the affine assumptions, and that no declared axis has a negative length.
    pub context: Conjunction,
    /// The sizes at which an affine access would be out of bounds, checked at entry.
    pub requirements: Vec<Requirement>,
    /// In source order.
    pub equations: Vec<Equation>,
    /// The distribution, if this is the program of one rank among several.
    pub ranks: Option<Arc<Ranks>>,
    pub(crate) proofs: Proofs,
}

impl Program {
    /// Flattens and widens a kernel, and refuses it for what only its accesses show.
    pub fn new(kernel: &Kernel) -> Result<Self, Diagnostic> {
        Self::fitted(kernel, Fit::Hull)
    }

    /// Like [`Program::new`], but widens to just the needed points, even where more would make a simpler domain.
    pub fn exact(kernel: &Kernel) -> Result<Self, Diagnostic> {
        Self::fitted(kernel, Fit::Literal)
    }

    fn fitted(kernel: &Kernel, fit: Fit) -> Result<Self, Diagnostic> {
        let (mut program, ranges) = flatten(kernel);
        if let Some(ranges) = ranges {
            widen(&mut program, &ranges, fit)?;
        }
        program.equations.iter_mut().for_each(|equation| narrow(equation, &program.context));
        bounds::check(&mut program)?;
        Ok(program)
    }

    /// The kernel's declarations, with no equations yet.
    pub(crate) fn declare(kernel: &Kernel) -> Self {
        Self {
            name: kernel.name.clone(),
            exprs: kernel.exprs.clone(),
            arguments: kernel.arguments.clone(),
            params: Vec::new(),
            arrays: kernel.arrays.clone(),
            declared_arrays: kernel.arrays.len(),
            added_arrays: 0,
            assumptions: kernel.assumptions.clone(),
            context: Conjunction::universe(),
            requirements: Vec::new(),
            equations: Vec::new(),
            ranks: None,
            proofs: Proofs::default(),
        }
    }

    /// Collects the accesses and sub-iterators of an equation anew, after its expressions changed.
    pub fn refresh(&mut self, equation: EquationId) {
        let is_transfer = self.transfer(&self[equation]).is_some();
        let Self { exprs, arrays, equations, context, .. } = self;
        let equation = &mut equations[equation.index()];
        let spans = equation.accesses.iter().filter_map(|access| Some((access.element?, access.span))).collect();
        Collector { exprs, arrays, forms: &mut Forms::default() }.collect(equation, &spans);
        narrow(equation, context);
        if is_transfer {
            coarsen(exprs, equation);
        }
    }

    /// Whether an access must be tested along `axis` while running: it is neither proved to be in bounds nor covered by
    /// the requirements.
    pub fn needs_check(&self, access: AccessId, axis: usize) -> bool {
        let points = self[access].condition.as_ref().unwrap_or(&self[access.equation].domain);
        !self.proofs.is_inferred(self[access].array, axis) && !bounds::is_inside(self, &self[access], axis, points)
    }

    /// Whether an access would be in bounds at every point of its equation's domain, even if masks and conditions were
    /// ignored, at all sizes that pass the entry checks.
    pub fn is_always_in_bounds(&self, access: AccessId) -> bool {
        let (domain, access) = (&self[access.equation].domain, &self[access]);
        (0..access.subscripts.len()).all(|axis| {
            (access.condition.is_none() && self.proofs.is_inferred(access.array, axis))
                || bounds::is_inside(self, access, axis, domain)
        })
    }

    /// What the array lacks for an access that data decide on to be in bounds wherever it may happen, as remedies such
    /// as "give axis 0 a halo of 1 more at its end, as in `-1..n + 2`".
    pub fn missing_halos(&self, access: AccessId) -> Vec<String> {
        bounds::missing_halos(self, &self[access], &self.instances(access))
    }

    /// The name of a parameter, for messages.
    pub fn param_name(&self, symbol: Symbol) -> String {
        if let Symbol::Param(number) = symbol { self.params[number as usize].name.clone() } else { symbol.to_string() }
    }

    /// Whether an axis was declared as `auto`.
    pub fn was_auto(&self, array: ArrayId, axis: usize) -> bool {
        self.proofs.is_inferred(array, axis)
    }

    /// Whether `array` holds a scalar, with one value for each instance of its equation.
    pub fn is_scalar(&self, array: ArrayId) -> bool {
        (self.declared_arrays..self.arrays.len() - self.added_arrays).contains(&array.index())
    }

    /// The ids of the equations, in source order.
    pub fn equation_ids(&self) -> impl DoubleEndedIterator<Item = EquationId> + Clone + use<> {
        (0..self.equations.len()).map(EquationId::new)
    }

    /// The equations in the source loop at `depth` around `equation`, in source order.
    pub fn loop_body(&self, equation: EquationId, depth: usize) -> Vec<EquationId> {
        self.equation_ids().filter(|&other| self.shared_loops(equation, other) > depth).collect()
    }

    /// The accesses of an equation, in order.
    pub fn accesses(&self, equation: EquationId) -> impl Iterator<Item = (AccessId, &Access)> + Clone {
        self[equation].accesses.iter().enumerate().map(move |(position, a)| (AccessId { equation, position }, a))
    }
}

impl Index<EquationId> for Program {
    type Output = Equation;

    fn index(&self, id: EquationId) -> &Equation {
        &self.equations[id.index()]
    }
}

impl Index<AccessId> for Program {
    type Output = Access;

    fn index(&self, id: AccessId) -> &Access {
        &self[id.equation].accesses[id.position]
    }
}

impl Index<ArrayId> for Program {
    type Output = Array;

    fn index(&self, id: ArrayId) -> &Array {
        &self.arrays[id.index()]
    }
}
