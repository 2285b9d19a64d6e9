//! The type checker, from a [`Source`] to a [`Kernel`]. It stops at the first fault.

mod constant;
mod declare;
mod expr;
mod names;
mod opaque;
mod statement;
mod stream;
mod sweep;
mod term;

use crate::diagnostic::Result;
use crate::source::{Source, StatementKind};
use crate::{Array, Assumption, Kernel, Scalar};
use pleach_expr::{Affine, Exprs, Symbol};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
struct Checker<'a> {
    exprs: Exprs,
    scalars: Vec<Scalar>,
    arrays: Vec<Array>,
    locals: Vec<Scalar>,
    assumptions: Vec<Assumption>,
    names: names::Names<'a>,
    macros: Vec<expr::Macro<'a>>,
    expansion: expr::Expansion,
    /// How many operations `def`s have expanded to.
    expanded: usize,
    /// The values of the `let`s that are affine in arguments and indices.
    forms: FxHashMap<Symbol, Affine>,
    opaques: FxHashMap<&'a str, opaque::FirstUse>,
    /// How many statements have an id.
    statements: usize,
    /// How many blocks are open.
    block_depth: usize,
    /// How many loop indices are in scope.
    loop_depth: usize,
    /// The element of the innermost `consume` that is open.
    consumed: Option<Symbol>,
}

impl Kernel {
    /// Checks a kernel in source form. Its calls become the statements of their kernels first.
    pub fn from_source(mut source: Source) -> Result<Self> {
        crate::compose::expand_calls(&mut source)?;
        let temps = source.body.iter().filter_map(|statement| match &statement.kind {
            StatementKind::Temp(temp) | StatementKind::Stream(temp) => Some(&**temp),
            _ => None,
        });
        names::distinct(source.arguments.iter().chain(temps).map(|declaration| &declaration.name))?;
        let mut checker = Checker::default();
        let arguments = checker.arguments(&source.arguments)?;
        let body = checker.statements(&source.body)?;
        let Checker { exprs, scalars, arrays, locals, assumptions, .. } = checker;
        let name = source.name.to_string();
        Ok(Self { name, exprs, arguments, scalars, arrays, locals, assumptions, body, source: Arc::new(source) })
    }
}
