//! A polyhedral cluster and schedule-tree optimizer.

mod executable;
mod layout;
mod sizes;

pub use executable::Executable;
pub use pleach_expr::{Type, Value};
pub use pleach_interp::{Arguments, Datum, Tensor, interpret, interpret_with};
pub use pleach_jit::Jit;
pub use pleach_kernel::{Diagnostic, Kernel};
pub use pleach_syntax::parse;
pub use sizes::infer_sizes;
