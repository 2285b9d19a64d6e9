//! The names that expressions and integer sets are written over.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Declares a typed position in a table.
#[macro_export]
macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The id of the entry at `index`.
            #[inline]
            pub fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("tables hold fewer than 2^32 entries"))
            }

            /// The position of the entry.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id! {
    /// An array, by its position in the kernel's table of arrays.
    ArrayId
}

/// A scalar variable. Each family has one role, so renaming a whole family never captures another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    /// A value fixed for a whole call: a scalar argument, or something derived from those alone.
    Param(u32),
    /// A name bound in a block: a `let` or a loop index of a kernel, a variable of the loop IR.
    Local(u32),
    /// The source index at this depth of a statement instance.
    Index(u32),
    /// The source index at this depth of a second instance, in a relation between two.
    Peer(u32),
    /// The value of the schedule's loop at this depth.
    Loop(u32),
    /// The coordinate along this axis of an array element.
    Axis(u32),
    /// A variable that one computation introduces and eliminates again.
    Aux(u32),
}

impl Symbol {
    /// [`Symbol::Index`] at `depth`.
    pub fn index(depth: usize) -> Self {
        Self::Index(depth as u32)
    }

    /// [`Symbol::Peer`] at `depth`.
    pub fn peer(depth: usize) -> Self {
        Self::Peer(depth as u32)
    }

    /// [`Symbol::Loop`] at `depth`.
    pub fn loop_at(depth: usize) -> Self {
        Self::Loop(depth as u32)
    }

    /// [`Symbol::Axis`] of `axis`.
    pub fn axis(axis: usize) -> Self {
        Self::Axis(axis as u32)
    }

    /// Whether this is a [`Symbol::Param`].
    pub fn is_param(self) -> bool {
        matches!(self, Self::Param(_))
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(n) => write!(f, "p{n}"),
            Self::Local(n) => write!(f, "v{n}"),
            Self::Index(n) => write!(f, "i{n}"),
            Self::Peer(n) => write!(f, "i{n}'"),
            Self::Loop(n) => write!(f, "c{n}"),
            Self::Axis(n) => write!(f, "a{n}"),
            Self::Aux(n) => write!(f, "e{n}"),
        }
    }
}

/// The order in which a symbol's values are visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// From the lowest value up.
    Ascending,
    /// From the highest value down.
    Descending,
}

impl Direction {
    /// 1 or -1: the sign of a later value minus an earlier one.
    pub fn sign(self) -> i128 {
        match self {
            Self::Ascending => 1,
            Self::Descending => -1,
        }
    }

    /// The other one.
    pub fn reversed(self) -> Self {
        if self == Self::Ascending { Self::Descending } else { Self::Ascending }
    }
}
