//! Streams from Rust.
//!
//! ```
//! use pleach_kernel::builder::{BinaryOp, KernelBuilder, Type, Var};
//!
//! let mut k = KernelBuilder::new("digits");
//! let (n, count) = (k.scalar("n", Type::I64), k.inout("count", Type::I64, ()));
//! let (rest, v) = (k.stream("rest", Type::I64), Var("v"));
//! k.push(rest, n);
//! k.consume(v.of(rest).workers(2).until(count.ge(5)), |k| {
//!     k.update(count, BinaryOp::Add, 1);
//!     k.if_then(v.ge(10), |k| k.push(rest, v.floor_div(10)));
//! });
//! assert_eq!(k.build()?.body.len(), 2);
//! # Ok::<(), pleach_kernel::Diagnostic>(())
//! ```

use super::{Expr, KernelBuilder, Type, Var, declaration, name};
use crate::diagnostic::Result;
use crate::source::{Consume, Push, StatementKind};

/// The head of a `consume`, from [`Var::of`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Elements(Result<Consume>);

impl Var<'_> {
    /// `self in stream`
    pub fn of(self, stream: Var) -> Elements {
        Elements(name(self.0).and_then(|element| Ok(Consume::new(element, name(stream.0)?))))
    }
}

impl Elements {
    /// Adds `workers most`.
    pub fn workers(self, most: impl Into<Expr>) -> Self {
        Self(self.0.and_then(|head| Ok(Consume { workers: Some(most.into().0?), ..head })))
    }

    /// Adds `chunk most`.
    pub fn chunk(self, most: impl Into<Expr>) -> Self {
        Self(self.0.and_then(|head| Ok(Consume { chunk: Some(most.into().0?), ..head })))
    }

    /// Adds `until condition`.
    pub fn until(self, condition: impl Into<Expr>) -> Self {
        Self(self.0.and_then(|head| Ok(Consume { until: Some(condition.into().0?), ..head })))
    }
}

impl KernelBuilder {
    /// `stream name: ty`
    pub fn stream<'a>(&mut self, name: &'a str, ty: Type) -> Var<'a> {
        self.add(|_| declaration(name, None, ty, ()).map(|stream| StatementKind::Stream(stream.into())));
        Var(name)
    }

    /// `push stream, value`
    pub fn push(&mut self, stream: Var, value: impl Into<Expr>) {
        self.add(|_| Ok(StatementKind::Push(Push { stream: name(stream.0)?, value: value.into().0? })))
    }

    /// `consume elements { body }`
    pub fn consume(&mut self, elements: Elements, body: impl FnOnce(&mut Self)) {
        self.add(|k| {
            let head = elements.0?;
            Ok(StatementKind::Consume(Consume { body: k.nested(body)?, ..head }.into()))
        })
    }
}
