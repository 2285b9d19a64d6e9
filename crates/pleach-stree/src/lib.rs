//! Schedule trees: their construction from clusters, checked rewrites, and the legality checker.

mod build;
mod check;
mod finish;
mod nest;
mod placement;
mod rewrite;
pub mod scan;
mod sketch;
mod subsets;
mod tree;

pub use build::fresh_name;
pub use check::{Instance, Violation, Witness, check};
pub use finish::Pairs;
pub use nest::{LoopRange, Nest};
pub use placement::{Placement, Placements};
pub use rewrite::{
    Illegal, Item, LIST_SHARE, Loop, MOST_SLOTS, Refusal, Rewrite, Schedule, Statement, Temps, Threshold, TimeTile,
    fewest_steps,
};
pub use subsets::{Subset, Subsets, Subtree};
pub use tree::{
    Buffer, Consumer, Iteration, Kind, Leaf, Mapping, Node, Path, ScheduleTree, Sharing, Stored, Sync, Team, Work,
};
