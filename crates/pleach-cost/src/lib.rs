//! The machine model, and what a schedule tree costs on it. It holds no heuristics.
//!
//! A [`Cost`] has closed forms for every node of a tree. [`work`], [`trips`] and [`streams`] are rough and cheap, for the
//! scheduler.

mod cost;
mod counter;
mod machine;
mod operations;
mod part;
mod pattern;
mod quantity;
mod reuse;
mod sizes;
mod storage;
mod work;
mod working_set;

pub use cost::Cost;
pub use machine::Machine;
pub use quantity::Quantity;
pub use reuse::{Stream, streams};
pub use sizes::Sizes;
pub use work::{operations, trips, work};
