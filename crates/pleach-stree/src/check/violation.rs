//! What the checker can find wrong with a tree.

use pleach_scope::EquationId;
use pleach_space::Point;

/// Why a tree is not accepted. Equations are numbered from 0 in source order.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// The leaves of an equation miss, repeat or add instances.
    #[error("the leaves of equation {} do not share out its domain: {instance} runs {how}", .equation.0)]
    Domain {
        /// The equation.
        equation: EquationId,
        /// An instance, in the user's names.
        instance: String,
        /// What happens to it.
        how: &'static str,
    },
    /// A loop has no function for an equation under it, or the functions do not tell its instances apart.
    #[error("the loops around equation {} do not give each of its instances a time of its own", .0.0)]
    Schedule(EquationId),
    /// A node stands where it has no meaning.
    #[error("{what}{}", .equation.map_or(String::new(), |id| format!(", at equation {}", id.0)))]
    Nesting {
        /// The first equation under the node.
        equation: Option<EquationId>,
        /// The node and its place.
        what: &'static str,
    },
    /// The conditions, run-time bounds or `while` loops around an equation are not those of the source.
    #[error("equation {} {what}", .equation.0)]
    Control {
        /// The equation.
        equation: EquationId,
        /// What differs.
        what: &'static str,
    },
    /// A condition or a bound is evaluated once, and a write under it changes its value.
    #[error("a condition or bound is evaluated before a write that it must see: {0}")]
    Stale(Box<Witness>),
    /// The first instance comes first in the source, and second in the tree.
    #[error("two instances run in the wrong order: {0}")]
    Order(Box<Witness>),
    /// An array has no storage, or storage that does not suit it.
    #[error("the storage of `{array}` {what}")]
    Allocation {
        /// The array's name.
        array: String,
        /// What is wrong.
        what: &'static str,
    },
    /// The read of the first instance sees the write of the second in source order, but they use different storage.
    #[error("a read and the write that it must see use different storage: {0}")]
    Lost(Box<Witness>),
    /// The second instance takes over the slot of a rolling window too soon for the first.
    #[error("a rolling window is too short, and loses a value: {0}")]
    Overwritten(Box<Witness>),
    /// A read of storage that is not zeroed may come before any write.
    #[error("equation {} at {instance} reads `{array}` before it is written", .equation.0)]
    Unwritten {
        /// The array's name.
        array: String,
        /// The equation that reads.
        equation: EquationId,
        /// An instance, in the user's names.
        instance: String,
    },
    /// A loop declares a reduction that is no commuting update of one element outside the loop.
    #[error("equation {} is no reduction of the loop over `{name}`", .equation.0)]
    Reduction {
        /// The equation.
        equation: EquationId,
        /// The loop's name.
        name: String,
    },
    /// Two iterations of the named loop conflict, or something else in it touches the element of a reduction.
    #[error("the threads or lanes of the loop over `{0}` race: {1}")]
    Race(String, Box<Witness>),
    /// Two threads of a team may run these instances at once.
    #[error("no barrier surely parts two instances: {0}")]
    Barrier(Box<Witness>),
    /// The tree may be legal, but the analysis gave up on these equations.
    #[error("the schedule of equations {} and {} could not be proved legal", .0.0, .1.0)]
    Unproved(EquationId, EquationId),
}

/// Two instances that touch one element, or may do so where data decide.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Witness {
    /// The equations of the first and of the second instance.
    pub equations: [EquationId; 2],
    /// The sizes, the first instance as `Symbol::Index`, and the second as `Symbol::Peer`.
    pub point: Point,
    /// The same in the user's names, with the array.
    pub text: String,
}
