//! Rewrites as data. They name source statements and loops, so that a list of them can be saved, edited and replayed.

use crate::Sharing;
use pleach_expr::{Affine, Direction};
use pleach_space::Conjunction;
use std::fmt;

/// A statement, or a part of its instances.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Statement {
    /// What it writes, as in `C`; where several statements write that, with its rank among them, as in `C#2`.
    pub name: String,
    /// The name that [`Rewrite::Split`] gave to some instances. None for those that no split has taken.
    pub part: Option<String>,
}

impl From<&str> for Statement {
    /// Reads `C#2` or `C#2/edge`.
    fn from(text: &str) -> Self {
        let (name, part) = text.split_once('/').map_or((text, None), |(name, part)| (name, Some(part.into())));
        Self { name: name.into(), part }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.part.iter().try_for_each(|part| write!(f, "/{part}"))
    }
}

/// A loop, by a statement under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The statement.
    pub around: Statement,
    /// The name of its variable, or of the statement's index that it runs over.
    pub name: String,
}

impl Loop {
    /// The loop of this name around a statement.
    pub fn new(around: impl Into<Statement>, name: impl Into<String>) -> Self {
        Self { around: around.into(), name: name.into() }
    }
}

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.around, self.name)
    }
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

/// The most arrays that flop reduction may add to a program. Without a number, it goes by the arrays that each sweep uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Temps {
    /// For values that no time step changes.
    pub invariants: Option<u32>,
    /// For subexpressions that recur at shifted points.
    pub shared: Option<u32>,
}

/// How to tile one time loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeTile {
    /// The loop, which is an outermost one.
    pub at: Loop,
    /// The steps of a tile, then its extent along each axis of the grid but the contiguous one, at most two.
    pub sizes: Vec<u32>,
    /// From when on the tiles are used. Without it they always are, and the loop has no other form.
    pub threshold: Option<Threshold>,
}

/// The size of a grid that has outgrown the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    /// What a step touches for each point of the grid.
    pub point_bytes: u64,
    /// What all points together must reach.
    pub cache_bytes: u64,
}

/// One change of a schedule. The first three start the tree afresh, so they come before all others, in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// Reduces operations: hoists invariants, keeps shifted subexpressions in temps and factors sums.
    Simplify(Temps),
    /// Distributes and fuses loops as clusterization sees fit, and finds their properties.
    Cluster,
    /// Gives time loops a second form, skewed and tiled into a pipeline. Its statements are the part `tiled`.
    TileTime(Vec<TimeTile>),
    /// Runs a loop in the other direction.
    Reverse(Loop),
    /// Adds a multiple of another loop's value to that of a loop.
    Skew {
        /// The loop that changes.
        at: Loop,
        /// The name of the other one.
        by: String,
        /// The multiple.
        factor: i64,
    },
    /// Adds a form in the sizes to the value of a loop, for the one statement by which the loop is named.
    Shift(Loop, Affine),
    /// Moves the body of the second loop to the end of the first. Both stand under the same loops.
    Fuse(Loop, Loop),
    /// Cuts a loop in two, just before the statement by which it is named.
    Distribute(Loop),
    /// Makes several nests of one whose body walks more than this many rows of memory at once. Statements that share
    /// little get nests of their own, and so do some terms of large sums, as the parts `cut`, `cut2` and so on.
    Thin(Loop, u32),
    /// Makes the first of some loops of a band run over the sum of them all, and deals the second to threads.
    Wavefront(Statement, Vec<String>),
    /// Cuts a loop into tiles of this size, and unrolls each tile innermost.
    UnrollAndJam(Loop, u32),
    /// Gives each iteration of a loop a whole copy of a temp.
    Privatize {
        /// The loop.
        at: Loop,
        /// The temp's name.
        temp: String,
    },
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
    /// Runs the even values of a parallel loop upward, then the odd ones downward.
    Unfold(Loop),
    /// Runs the iterations of a loop as the lanes of vectors of this many bytes. Loops inside it run for all lanes at once.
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
    /// Gives each iteration of a loop its own storage for a temp, no larger than what one iteration touches. If that box
    /// slides along an axis and overlaps the next iteration's, the iterations share a few slots that roll instead.
    Contract {
        /// The loop.
        at: Loop,
        /// The temp's name.
        temp: String,
    },
    /// Puts the expressions that are stored in a temp in place of its reads, and removes its writers.
    Inline {
        /// The temp's name.
        temp: String,
    },
    /// Runs the writers of a temp inside a loop of its readers, on the elements that each iteration needs, in storage
    /// that is contracted there. The temps through which it reaches the loop come along.
    ComputeAt {
        /// The loop. A writer gains an index of the same name for each loop around its new place that repeats it.
        at: Loop,
        /// The temp's name.
        temp: String,
    },
}
