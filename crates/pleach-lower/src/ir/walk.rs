//! What is in a statement: its expressions, its blocks, and what it declares or stores to.

use super::{AddressRange, Builtin, Loop, Parameter, Pipeline, Probe, Stmt, Trips, VariableId, Workers};
use pleach_expr::{Direction, ExprId};

/// A statement's own expressions, as shared or as mutable references.
macro_rules! own_exprs {
    ($statement:expr, $iter:ident) => {
        match $statement {
            Stmt::Let(_, id) | Stmt::Fail(id) | Stmt::View(_, id) | Stmt::If { condition: id, .. } => vec![id],
            Stmt::At(_, id) | Stmt::Prefetch { index: id, .. } => vec![id],
            Stmt::Allocate { count: id, .. } | Stmt::Team { worthwhile: id, .. } => vec![id],
            Stmt::Builtin(_, Builtin::Window(id) | Builtin::Ramp(id) | Builtin::Fold(_, id) | Builtin::Claim(id)) => {
                vec![id]
            }
            Stmt::Builtin(_, Builtin::Share { total, part }) => vec![total, part],
            Stmt::Builtin(_, Builtin::Overlap(ranges)) => {
                ranges.$iter().flat_map(|AddressRange { start, bytes, .. }| [start, bytes]).collect()
            }
            Stmt::Pipeline(Pipeline::Await(id) | Pipeline::Post(id)) => vec![id],
            Stmt::Pipeline(Pipeline::Row { first, last }) => vec![first, last],
            Stmt::Store { target, value } | Stmt::Atomic { target, value, .. } => vec![value, target],
            Stmt::Bypass { target, value, when } => vec![value, when, target],
            Stmt::Push { value, .. } => vec![value],
            Stmt::Consume(Workers { most, chunk, eager, .. }) => vec![most, chunk, eager],
            Stmt::For(Loop { first, last, step, .. }) => vec![first, last, step],
            Stmt::Probe(Probe::Figures(_, figures)) => figures.$iter().collect(),
            Stmt::Slot { key, .. } => key.$iter().collect(),
            Stmt::Call { scalars, .. } => scalars.$iter().map(|(_, _, id)| id).collect(),
            _ => Vec::new(),
        }
    };
}

impl Stmt {
    /// An `if` with no `else`.
    pub fn when(condition: ExprId, then: Vec<Stmt>) -> Self {
        Self::If { condition, then, otherwise: Vec::new() }
    }

    /// A loop that counts up from `first` through `last`.
    pub fn ascending(
        variable: VariableId,
        [first, last]: [ExprId; 2],
        step: ExprId,
        trips: Trips,
        body: Vec<Stmt>,
    ) -> Self {
        Self::For(Loop { variable, first, last, step, direction: Direction::Ascending, trips, body })
    }

    /// The statement's own expressions, a store's target last.
    pub fn exprs(&self) -> Vec<ExprId> {
        own_exprs!(self, iter).into_iter().copied().collect()
    }

    /// Replaces the statement's own expressions by these, in the order of [`Stmt::exprs`].
    pub fn set_exprs(&mut self, new: &[ExprId]) {
        own_exprs!(self, iter_mut).into_iter().zip(new).for_each(|(slot, &id)| *slot = id);
    }

    /// The variable or the elements that the statement stores to.
    pub fn target(&self) -> Option<ExprId> {
        match *self {
            Self::Store { target, .. } | Self::Bypass { target, .. } | Self::Atomic { target, .. } => Some(target),
            _ => None,
        }
    }

    /// The blocks directly under the statement.
    pub fn blocks(&self) -> [&[Stmt]; 2] {
        match self {
            Self::If { then, otherwise, .. } => [then, otherwise],
            Self::For(Loop { body, .. }) | Self::Team { body, .. } | Self::Consume(Workers { body, .. }) => [body, &[]],
            Self::Repeat(body) | Self::Section(body) | Self::InTurn(body) => [body, &[]],
            _ => [&[], &[]],
        }
    }

    /// The blocks directly under the statement, to be changed.
    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Stmt>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::For(Loop { body, .. }) | Self::Team { body, .. } | Self::Consume(Workers { body, .. }) => vec![body],
            Self::Repeat(body) | Self::Section(body) | Self::InTurn(body) => vec![body],
            _ => Vec::new(),
        }
    }

    /// The variable or buffer that the statement declares.
    pub fn declares(&self) -> Option<Parameter> {
        match *self {
            Self::Let(variable, _) | Self::Builtin(variable, _) | Self::For(Loop { variable, .. }) => {
                Some(Parameter::Scalar(variable))
            }
            Self::View(buffer, _)
            | Self::At(buffer, _)
            | Self::Local(buffer)
            | Self::Stream { stream: buffer, .. }
            | Self::Allocate { buffer, .. }
            | Self::Slot { view: buffer, .. } => Some(Parameter::Buffer(buffer)),
            _ => None,
        }
    }
}

/// The statements of a block and of all blocks under it, in order.
pub fn all_statements(block: &[Stmt]) -> impl Iterator<Item = &Stmt> {
    let mut stack: Vec<&Stmt> = block.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = stack.pop()?;
        stack.extend(statement.blocks().into_iter().flatten().rev());
        Some(statement)
    })
}
