//! What the checker can find wrong with a tree.

use super::Witness;
use pleach_scope::{EquationId, Program};
use std::fmt;

/// Why a tree is not accepted. It displays with equations numbered from 0; [`Violation::explain`] has their names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    /// The leaves of an equation miss, repeat or add instances.
    Domain {
        /// The equation.
        equation: EquationId,
        /// An instance, in the user's names.
        instance: String,
        /// What happens to it.
        how: &'static str,
    },
    /// A loop has no function for an equation under it, or the functions do not tell its instances apart.
    Schedule(EquationId),
    /// A node stands where it has no meaning.
    Nesting {
        /// The first equation under the node.
        equation: Option<EquationId>,
        /// The node and its place.
        what: &'static str,
    },
    /// The conditions, run-time bounds or `while` loops around an equation are not those of the source.
    Control {
        /// The equation.
        equation: EquationId,
        /// What differs.
        what: &'static str,
    },
    /// A condition or a bound is evaluated once, and a write under it changes its value.
    Stale(Box<Witness>),
    /// The tree runs the later instance first.
    Order(Box<Witness>),
    /// An array has no storage, or storage that does not suit it.
    Allocation {
        /// The array's name.
        array: String,
        /// What is wrong.
        what: &'static str,
    },
    /// A read sees a write in source order, but they use different storage.
    Lost(Box<Witness>),
    /// The second instance takes over the slot of a rolling window too soon for the first.
    Overwritten(Box<Witness>),
    /// A read of storage that is not zeroed may come before any write.
    Unwritten {
        /// The array's name.
        array: String,
        /// The equation that reads.
        equation: EquationId,
        /// An instance, in the user's names.
        instance: String,
    },
    /// A loop declares a reduction that is no commuting update of one element outside the loop.
    Reduction {
        /// The equation.
        equation: EquationId,
        /// The loop's name.
        name: String,
    },
    /// A loop copies a read that cannot be made ahead of its instance.
    Pack {
        /// The equation.
        equation: EquationId,
        /// The loop's name.
        name: String,
        /// What is wrong.
        what: &'static str,
    },
    /// The first instance writes an element that the named loop has copied for the second.
    Outdated(String, Box<Witness>),
    /// Two iterations of the named loop conflict, or something else in it touches the element of a reduction.
    Race(String, Box<Witness>),
    /// Two threads of a team may run these instances at once.
    Barrier(Box<Witness>),
    /// The tree may be legal, but the analysis gave up on these equations.
    Unproved(EquationId, EquationId),
}

impl Violation {
    /// The dependence that is broken, if that is the fault.
    pub fn witness(&self) -> Option<&Witness> {
        match self {
            Self::Stale(it)
            | Self::Order(it)
            | Self::Lost(it)
            | Self::Overwritten(it)
            | Self::Outdated(_, it)
            | Self::Race(_, it)
            | Self::Barrier(it) => Some(it),
            _ => None,
        }
    }

    /// One sentence, with the names that the statements have in `program`.
    pub fn explain(&self, program: &Program) -> String {
        self.describe(|id| format!("`{}`", program.statement_name(*id)))
    }

    fn describe(&self, named: impl Fn(&EquationId) -> String) -> String {
        match self {
            Self::Domain { equation, instance, how } => {
                format!("the leaves of {} do not share out its domain: {instance} runs {how}", named(equation))
            }
            Self::Schedule(equation) => {
                format!("the loops around {} do not give each of its instances a time of its own", named(equation))
            }
            Self::Nesting { equation: Some(equation), what } => format!("{what}, at {}", named(equation)),
            Self::Nesting { equation: None, what } => (*what).into(),
            Self::Control { equation, what } => format!("{} {what}", named(equation)),
            Self::Stale(witness) => {
                format!("a condition or bound is evaluated before a write that it must see: {witness}")
            }
            Self::Order(witness) => format!("two instances run in the wrong order: {witness}"),
            Self::Allocation { array, what } => format!("the storage of `{array}` {what}"),
            Self::Lost(witness) => format!("a read and the write that it must see use different storage: {witness}"),
            Self::Overwritten(witness) => format!("a rolling window is too short, and loses a value: {witness}"),
            Self::Unwritten { array, equation, instance } => {
                format!("{} at {instance} reads `{array}` before it is written", named(equation))
            }
            Self::Reduction { equation, name } => {
                format!("{} is no reduction of the loop over `{name}`", named(equation))
            }
            Self::Pack { equation, name, what } => {
                format!("a read of {} cannot be packed before the loop over `{name}`: {what}", named(equation))
            }
            Self::Outdated(name, witness) => {
                format!("the copy made before the loop over `{name}` misses a write: {witness}")
            }
            Self::Race(name, witness) => format!("the threads or lanes of the loop over `{name}` race: {witness}"),
            Self::Barrier(witness) => format!("no barrier surely parts two instances: {witness}"),
            Self::Unproved(a, b) => format!("the schedule of {} and {} could not be proved legal", named(a), named(b)),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(|id| format!("equation {}", id.0)))
    }
}

impl std::error::Error for Violation {}
