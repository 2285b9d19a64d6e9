//! The machine model, and estimates of what a schedule tree costs on it. It holds no heuristics.

mod machine;
mod reuse;
mod work;

pub use machine::Machine;
pub use reuse::{Stream, streams};
pub use work::{trips, work};
