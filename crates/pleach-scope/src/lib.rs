//! Equations, accesses, widening and dependences.

mod access;
mod conflict;
mod equation;
mod program;

pub use access::{Access, AccessId, Mode, Subscript};
pub use conflict::{Meeting, Scope};
pub use equation::{Action, Equation, EquationId, Guard, GuardId};
pub use program::{Param, Program, Requirement};
