//! Why a rewrite is refused.

use crate::{Violation, Witness};
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::{Obstacle, Program};

/// Why a rewrite is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Illegal {
    /// It names something that is not there, or does not fit the shape of the tree.
    #[error("{cause}; {remedy}")]
    Unfit {
        /// What is wrong.
        cause: String,
        /// What to do about it.
        remedy: String,
    },
    /// A temp's values would change.
    #[error(transparent)]
    Hindered(#[from] Obstacle),
    /// The checker does not accept the result.
    #[error("{cause}")]
    Violates {
        /// What it found.
        violation: Violation,
        /// The same as a sentence, in the user's names.
        cause: String,
    },
}

impl Illegal {
    /// A finding of the checker about a tree of `program`.
    pub fn of(program: &Program, violation: Violation) -> Self {
        Self::Violates { cause: violation.explain(program), violation }
    }

    /// The same as a refusal of the step that stands at `span`.
    pub fn diagnostic(&self, span: Span) -> Diagnostic {
        match self {
            Self::Unfit { cause, remedy } => Diagnostic::new(span, cause, remedy),
            Self::Hindered(obstacle) => Diagnostic::new(span, obstacle.to_string(), "change or remove the step"),
            Self::Violates { violation, cause } => {
                let remedy = match violation {
                    Violation::Order(_) => {
                        "remove the step, or first `skew` or `shift` until the dependence points forward"
                    }
                    Violation::Race(..) => "choose a loop that carries no dependence, or `privatize` a temp",
                    Violation::Unproved(..) => "use simpler steps",
                    _ => "change or remove the step",
                };
                Diagnostic::new(span, cause, remedy)
            }
        }
    }

    /// The dependence that forbids the rewrite, with a pair of iterations.
    pub fn witness(&self) -> Option<&Witness> {
        match self {
            Self::Unfit { .. } | Self::Hindered(_) => None,
            Self::Violates { violation, .. } => violation.witness(),
        }
    }
}

/// Returns an [`Illegal::Unfit`] made of two format strings.
macro_rules! refuse {
    ($cause:literal, $remedy:literal $(,)?) => {
        return Err($crate::Illegal::Unfit { cause: format!($cause), remedy: format!($remedy) })
    };
}
pub(super) use refuse;
