//! Rewrites as data. They name source statements and loops, so that a list of them can be saved, edited and replayed.

use crate::Sharing;
use pleach_expr::{Affine, Direction};
use pleach_space::Conjunction;

/// A statement, or a part of its instances.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Statement {
    /// What it writes, as in `C`; where several statements write that, with its rank among them, as in `C#2`.
    pub name: String,
    /// The name that [`Rewrite::Split`] gave to some instances. None for those that no split has taken.
    pub part: Option<String>,
}

/// A loop, by a statement under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The statement.
    pub around: Statement,
    /// The name of its variable.
    pub name: String,
}

/// A line of a nest that is written out in full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// A loop.
    Loop {
        /// A name for its variable, which no loop around it has.
        name: String,
        /// The order of its values.
        direction: Direction,
        /// What it runs, in order.
        body: Vec<Item>,
    },
    /// A statement, with the value of each loop around it, outermost first, in its indices and the sizes.
    Statement(Statement, Vec<Affine>),
}

/// One change of a schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// Sets the whole schedule of some outermost nests, all of whose statements it lists.
    Nest(Vec<Item>),
    /// Splits an index set: the instances that satisfy the condition become a part of their own, beside the others.
    Split {
        /// Whose instances.
        statement: Statement,
        /// In the statement's indices and the sizes.
        condition: Conjunction,
        /// A name for the new part.
        part: String,
    },
    /// Nests some loops of a band in this order, outermost first, in the places that they had.
    Interchange(Statement, Vec<String>),
    /// Tiles some loops of a band. The loops over tiles stand before the outermost of them, in this order. That for `i` is
    /// called `i_tile`, or `i_tile2` if the name is taken, and so on.
    Tile(Statement, Vec<(String, u32)>),
    /// Writes out the few iterations of a loop.
    Unroll(Loop),
    /// Runs the iterations of a loop as the lanes of vectors of this many bytes. Only unrolled loops may be inside it.
    Vectorize(Loop, usize),
    /// Deals the iterations of a loop to threads. For a pipeline, the loop directly inside gives the stages.
    Parallelize(Loop, Sharing),
    /// Keeps the elements that a loop updates in registers while it runs. Only unrolled loops around a short vector loop
    /// may be inside it.
    Accumulate(Loop),
    /// Before a loop, copies what a statement reads of an array into a buffer, in the order in which the loop reads it.
    Pack {
        /// The loop, by the statement that reads.
        at: Loop,
        /// The array's name.
        array: String,
        /// Which of the statement's different reads of it, from 0.
        read: usize,
    },
    /// Gives the uses of a temp under a source loop a temp of their own, with an element for each iteration.
    Expand {
        /// The loop, which no value of the temp enters, crosses or leaves.
        at: Loop,
        /// The temp's name.
        temp: String,
    },
    /// Gives each iteration of a loop its own storage for a temp, no larger than what one iteration touches.
    Contract {
        /// The loop.
        at: Loop,
        /// The temp's name.
        temp: String,
    },
}
