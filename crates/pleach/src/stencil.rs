//! The analyses of weather stencils: ordered accesses, extents and halos, merges, vertical sections and subsets.
//!
#![doc = include_str!("../../../docs/stencils.md")]

pub use pleach_kernel::builder::Order;
use pleach_kernel::{Diagnostic, Kernel};
pub use pleach_scope::stencil::*;
pub use pleach_scope::{Program, Scope};
pub use pleach_stree::{Subset, Subsets, Subtree};

/// A kernel's statements as written, with each writer widened to just the points that are needed. Where those make too
/// many pieces, it is widened as for compiling.
///
/// # Errors
/// Those of [`validate`](crate::pipeline::validate).
pub fn program(kernel: &Kernel) -> Result<Program, Diagnostic> {
    crate::pipeline::validate(kernel)?;
    Program::exact(kernel).or_else(|_| Program::new(kernel))
}
