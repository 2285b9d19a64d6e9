//! Kernels: their source form, builder, JSON and type checking.
//!
//! Each door makes a [`source::Source`]: the [`builder`], [`Kernel::from_json`], and the parser in `pleach-syntax`.
//! [`Kernel::from_source`] checks it and gives the typed [`Kernel`] that every later stage reads, or a [`Diagnostic`].

pub mod builder;
mod check;
mod compose;
mod diagnostic;
mod json;
mod kernel;
pub mod limits;
pub mod source;

pub use builder::KernelBuilder;
pub use diagnostic::{Diagnostic, Span};
pub use kernel::{
    Argument, Array, Assumption, Axis, Drain, Effect, Kernel, Layout, Opaque, Range, Region, Role, Scalar, Statement,
    StatementId, StatementKind,
};
