//! What makes a program that of one rank among several: its place on the process grid, and what its syncs transfer.
//!
//! The program stays in global coordinates. A split axis of an array is the range that the rank holds, which is the cells
//! that it owns and the ghosts around them, and each transfer is a sync equation under the name of a [`Transfer`].
//! Its regions that are read stand before those that are written.

use crate::{AccessId, Action, Equation, EquationId, Program, Scope, Subscript};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Exprs, Symbol};
use pleach_kernel::{Axis, StatementId};
use pleach_space::Conjunction;

/// The most axes of a process grid.
pub const MOST_CUTS: usize = 3;

/// The distribution of a program.
#[derive(Clone, Debug)]
pub struct Ranks {
    /// The axes of the process grid.
    pub cuts: Vec<Cut>,
    /// The parameter that holds the address of the run time's state.
    pub state: Symbol,
    /// The integer to which each transfer writes 0, or the result code with which the rank must stop.
    pub status: ArrayId,
    /// The split axes of the arrays.
    pub shares: IndexMap<(ArrayId, usize), Share>,
    /// By the name of their syncs.
    pub transfers: IndexMap<String, Transfer>,
}

/// One axis of the process grid.
#[derive(Clone, Debug)]
pub struct Cut {
    /// The name of the index that it splits.
    pub name: String,
    /// The parameter that holds the number of ranks along it.
    pub parts: Symbol,
    /// The parameter that holds this rank's place among those.
    pub part: Symbol,
    /// How many indices are shared out.
    pub length: ExprId,
}

/// What a rank owns of one axis of an array.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The position of the [`Cut`].
    pub cut: usize,
    /// The first index and the one after the last.
    pub owned: (ExprId, ExprId),
}

/// What a sync does together with the other ranks.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// The operation.
    pub collective: Collective,
    /// What it works on.
    pub boxes: Vec<Patch>,
    /// The round that it starts, in a time loop with deep halos.
    pub round: Option<Round>,
}

/// The steps of a time loop from one exchange to the next.
#[derive(Clone, Debug)]
pub struct Round {
    /// How many.
    pub steps: u32,
    /// For the statements of which less is of use with each step: what is, over the loop's index and the element's
    /// coordinate along each cut as `Symbol::Axis`. Their domains are boxes until all is scheduled.
    pub useful: IndexMap<StatementId, Conjunction>,
}

/// An operation that all ranks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// Sends the neighbours their ghosts.
    Start,
    /// Waits for the ghosts that the last `Start` asked for, and stores them.
    Finish,
    /// Both at once.
    Exchange,
    /// Sets elements to the operator's identity, except on the first rank along these cuts, which have one bit each.
    Reset(BinaryOp, u8),
    /// Gives all the ranks along these cuts the reduction of their elements: by the operator, or else by a bitwise or.
    Combine(Option<BinaryOp>, u8),
}

/// A box of an array. What the rank does not hold of it is left out.
#[derive(Clone, Debug)]
pub struct Patch {
    /// The array.
    pub array: ArrayId,
    /// Its axes.
    pub sides: Vec<Side>,
    /// The neighbours whose cells are needed, with one bit for each [`direction`].
    pub directions: u32,
}

/// One axis of a [`Patch`].
#[derive(Clone, Copy, Debug)]
pub struct Side {
    /// The first index and the one after the last. Along a cut of an exchange, those that the rank owns.
    pub range: (ExprId, ExprId),
    /// For a split axis of an exchange: the position of the cut, and the ghosts needed below and above the range.
    pub ghosts: Option<(usize, [i128; 2])>,
}

/// The steps of -1, 0 or 1 along each cut that lead to the neighbour with this number, which is below 27.
pub fn direction(number: u32) -> [i128; MOST_CUTS] {
    [1, 3, 9].map(|weight| i128::from(number / weight % 3) - 1)
}

/// Takes a transfer to touch any index along the axes where it has several, so that its dependences have closed forms.
pub(crate) fn coarsen(exprs: &Exprs, equation: &mut Equation) {
    let Action::Opaque(call) = &equation.action else { return };
    for (access, region) in equation.accesses.iter_mut().zip(&call.regions) {
        for (subscript, &(lo, hi)) in access.subscripts.iter_mut().zip(&region.ranges) {
            let only = exprs.affine(lo).filter(|lo| exprs.affine(hi) == Some(lo + 1));
            *subscript = only.map_or(Subscript::Unknown, Subscript::Affine);
        }
    }
}

impl Program {
    /// Makes an axis the range that a rank holds. Affine subscripts are still judged against `whole`, so the caller
    /// answers for those that are in its bounds being held too.
    pub fn hold(&mut self, array: ArrayId, axis: usize, held: Axis, whole: Axis) {
        self.arrays[array.index()].axes[axis] = held;
        self.proofs.whole.insert((array, axis), whole);
    }

    /// For the equations of rounds, where they are of use, if that is less than their domains. A temp that a pass has
    /// added is of use where it is read.
    pub fn useful(&self) -> IndexMap<EquationId, Conjunction> {
        let (mut found, scope) = (IndexMap::new(), Scope::new(self));
        for exchange in self.equation_ids() {
            let Some(round) = self.transfer(&self[exchange]).and_then(|it| it.round.as_ref()) else { continue };
            for id in self.loop_body(exchange, 0).into_iter().rev() {
                let &[write] = scope.writes_of(id) else { continue };
                let at_point = |read: &AccessId| {
                    let is_later = read.equation > id && self[read.equation].depth() == self[id].depth();
                    found.get(&read.equation).filter(|_| is_later && self[*read].element == self[write].element)
                };
                let useful = match self[write].array.index() < self.declared_arrays {
                    true => round.useful.get(&self[id].statement).map(|useful| self.at_write(useful, write)),
                    false => {
                        scope.reads(self[write].array).iter().map(at_point).all_equal_value().ok().flatten().cloned()
                    }
                };
                found.extend(useful.map(|useful| (id, useful)));
            }
        }
        found
    }

    fn at_write(&self, useful: &Conjunction, write: AccessId) -> Conjunction {
        let shares = self.ranks.iter().flat_map(|ranks| &ranks.shares).filter(|it| it.0.0 == self[write].array);
        let axes: Vec<_> = shares.map(|(&(_, axis), share)| (Symbol::axis(share.cut), axis)).collect();
        let coordinate = |symbol| match &self[write].subscripts[axes.iter().find(|it| it.0 == symbol)?.1] {
            Subscript::Affine(form) => Some(form.clone()),
            _ => None,
        };
        useful.substitute(&coordinate).filtered(|form| !form.mentions(|it| matches!(it, Symbol::Axis(_))))
    }

    /// What an equation transfers, if it is a sync between ranks.
    pub fn transfer(&self, equation: &Equation) -> Option<&Transfer> {
        let Action::Opaque(call) = &equation.action else { return None };
        self.ranks.as_ref()?.transfers.get(&call.name)
    }
}
