//! Equations, accesses, widening and dependences.

mod access;
mod bounds;
mod collect;
mod conflict;
mod cover;
mod dataflow;
mod dependence;
mod equation;
mod extend;
mod flatten;
mod piecewise;
mod privacy;
mod program;
mod ranges;
mod relation;
mod resolve;
mod scope;
mod self_read;
mod subscript;
mod trial;
mod uniform;
mod unwritten;
mod widen;
mod witness;

pub use access::{Access, AccessId, Mode, Subscript};
pub use conflict::Meeting;
pub use cover::Recent;
pub use dataflow::{Source, Sources};
pub use dependence::{Dependence, DependenceKind, Distance};
pub use equation::{Action, Equation, EquationId, Guard, GuardId};
pub use program::{Param, Program, Requirement};
pub use relation::{Level, swap_instances};
pub use scope::Scope;
