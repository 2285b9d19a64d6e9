//! Kernels: their source form, builder, JSON and type checking.

mod check;
mod diagnostic;
mod kernel;
pub mod limits;
pub mod source;

pub use diagnostic::{Diagnostic, Span};
pub use kernel::{
    Argument, Array, Assumption, Axis, Effect, Kernel, Layout, Opaque, Range, Region, Role, Scalar, Statement,
    StatementId, StatementKind,
};
