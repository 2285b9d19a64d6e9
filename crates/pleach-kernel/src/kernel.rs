//! The checked kernel: names resolved, macros expanded, every expression typed, every loop directed.
//!
//! Scalar argument `k` is `Symbol::Param(k)`. Each `let` and each loop index is a `Symbol::Local` of its own.

use crate::Span;
use crate::source::Source;
use pleach_expr::{ArrayId, BinaryOp, Direction, ExprId, Exprs, Node, Symbol, Type};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A kernel that has passed type checking.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of the kernel and of its C function.
    pub name: String,
    /// Every expression of the kernel.
    pub exprs: Exprs,
    /// The arguments in declaration order.
    pub arguments: Vec<Argument>,
    /// The scalar arguments, by the number of their `Symbol::Param`.
    pub scalars: Vec<Scalar>,
    /// The array arguments, then the temps and the streams, by [`ArrayId`].
    pub arrays: Vec<Array>,
    /// The `let`s, loop indices and elements of streams, by the number of their `Symbol::Local`.
    pub locals: Vec<Scalar>,
    /// Facts about the integer arguments, checked at entry.
    pub assumptions: Vec<Assumption>,
    /// The statements in order.
    pub body: Vec<Statement>,
    pub(crate) source: Arc<Source>,
}

impl Kernel {
    /// The kernel as it was written, which is what its text and its JSON show.
    pub fn source(&self) -> &Source {
        &self.source
    }
}

impl Kernel {
    /// The positions in [`Kernel::scalars`] of the scalars that these expressions use, each once.
    pub fn scalars_in(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<usize> {
        let scalar = |id| if let Node::Var(Symbol::Param(k)) = self.exprs[id] { Some(k as usize) } else { None };
        self.exprs.post_order(roots).into_iter().filter_map(scalar).collect()
    }
}

/// One argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A position in [`Kernel::scalars`].
    Scalar(usize),
    /// An `in`, `out` or `inout` array.
    Array(ArrayId),
}

/// A named scalar.
#[derive(Clone, Debug)]
pub struct Scalar {
    /// Its name in the source.
    pub name: String,
    /// Its declared or inferred type.
    pub ty: Type,
    /// Its declaration.
    pub span: Span,
}

/// Who owns an array, and which way its values flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The caller's, never written.
    In,
    /// The caller's, read only where the kernel wrote it.
    Out,
    /// The caller's, read and written.
    InOut,
    /// Scratch that starts as zeros and that the caller never sees.
    Temp,
    /// A stream: any number of elements in no order, which only `push` and `consume` touch. It has no axes.
    #[serde(skip_deserializing)]
    Stream,
}

impl Role {
    /// Whether the caller passes it.
    pub fn is_argument(self) -> bool {
        !matches!(self, Self::Temp | Self::Stream)
    }
}

/// A declared array.
#[derive(Clone, Debug)]
pub struct Array {
    /// Its name in the source.
    pub name: String,
    /// The type of its elements.
    pub ty: Type,
    /// Who owns it.
    pub role: Role,
    /// Its axes; none for an array of one element.
    pub axes: Vec<Axis>,
    /// Where its elements lie in memory.
    pub layout: Layout,
    /// Its declaration.
    pub span: Span,
}

/// The indices along one axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// `lo..hi`, both expressions of the integer arguments.
    Range {
        /// The first index.
        lo: ExprId,
        /// The index after the last.
        hi: ExprId,
    },
    /// Any integer, stored at its remainder by this positive length.
    Ring(i64),
    /// Whatever later statements read.
    Auto,
}

impl Axis {
    /// The first index that is stored and the one after the last: for a ring its slots, and for `auto` none.
    pub fn stored(self, exprs: &mut Exprs) -> (ExprId, ExprId) {
        match self {
            Self::Range { lo, hi } => (lo, hi),
            Self::Ring(length) => (exprs.int(0), exprs.int(length)),
            Self::Auto => (exprs.int(0), exprs.int(0)),
        }
    }
}

/// How an array's axes map to memory. It never changes what a kernel means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The axes from the slowest in memory to the fastest; `0, 1, …` is row-major.
    pub order: Vec<usize>,
    /// The distance in elements between neighbours along each axis, as expressions of the integer arguments. Without
    /// them the array is dense in `order`.
    pub strides: Option<Vec<ExprId>>,
    /// The power of two, in bytes, that the first element's address is a multiple of. Checked at entry.
    pub align: Option<u32>,
}

impl Layout {
    /// Dense and row-major.
    pub fn row_major(rank: usize) -> Self {
        Self { order: (0..rank).collect(), strides: None, align: None }
    }
}

/// A condition on the integer arguments that the caller promises.
#[derive(Clone, Debug)]
pub struct Assumption {
    /// The condition, of type `Bool`.
    pub condition: ExprId,
    /// The condition as written, for messages.
    pub text: String,
    /// Its place.
    pub span: Span,
}

pleach_expr::id! {
    /// A statement, numbered in source order. It stays the same through every pass.
    StatementId
}

/// One statement.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Its number.
    pub id: StatementId,
    /// Its place in the text; the head alone for a statement with a block.
    pub span: Span,
    /// Its place in the caller's own source.
    pub origin: Option<String>,
    /// Where each `Node::Load` of the statement's own expressions, its target included, first stands in the text.
    pub access_spans: Vec<(ExprId, Span)>,
    /// What it does.
    pub kind: StatementKind,
}

/// What a statement does.
#[derive(Clone, Debug)]
pub enum StatementKind {
    /// Stores `value`, or `target update value`, converted to the array's type.
    Assign {
        /// The element, as a `Node::Load`.
        target: ExprId,
        /// `Add`, `Sub`, `Mul`, `Div`, `Min` or `Max`. It is applied in the type of `value`, to which the old element
        /// is converted first.
        update: Option<BinaryOp>,
        /// Already converted to the array's type, except that an update of an `f32` element may be an `f64`.
        value: ExprId,
    },
    /// Names the value that an expression has now.
    Let {
        /// A `Symbol::Local`.
        symbol: Symbol,
        /// The value.
        value: ExprId,
    },
    /// Chooses a block.
    If {
        /// Of type `Bool`.
        condition: ExprId,
        /// The block for true.
        then: Vec<Statement>,
        /// The block for false.
        otherwise: Vec<Statement>,
    },
    /// A `for`, or a `sweep` with its direction found.
    For {
        /// The indices.
        range: Range,
        /// Their order.
        direction: Direction,
        /// The block.
        body: Vec<Statement>,
    },
    /// Runs each statement of the block over the whole domain before the next.
    Forall {
        /// The domain, first index outermost.
        ranges: Vec<Range>,
        /// The block.
        body: Vec<Statement>,
    },
    /// Repeats a block.
    While {
        /// Of type `Bool`.
        condition: ExprId,
        /// The block.
        body: Vec<Statement>,
    },
    /// Work that Pleach cannot see into.
    Opaque(Opaque),
    /// Adds an element to a stream.
    Push {
        /// The stream.
        stream: ArrayId,
        /// Already converted to the stream's type.
        value: ExprId,
    },
    /// Runs a block once for each element that it takes from a stream, in no fixed order.
    Consume {
        /// The stream, and who takes from it.
        from: Drain,
        /// A `Symbol::Local`.
        element: Symbol,
        /// What must hold before each element: the opposite of `until`, or else true.
        condition: ExprId,
        /// The block.
        body: Vec<Statement>,
    },
}

/// A stream and the limits on those who consume it. The limits are expressions of the integer arguments, and a value below
/// 1 counts as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drain {
    /// The stream.
    pub stream: ArrayId,
    /// The most threads, if given.
    pub workers: Option<ExprId>,
    /// The most elements that a thread takes from another at a time, if given.
    pub chunk: Option<ExprId>,
}

/// The indices `lo`, `lo + step`, … below `hi`.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// A `Symbol::Local`.
    pub index: Symbol,
    /// The first index.
    pub lo: ExprId,
    /// The bound, excluded.
    pub hi: ExprId,
    /// Positive.
    pub step: i64,
}

/// A statement or a sync of the caller's, known only by what it touches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opaque {
    /// The caller's id for it: an identifier, which also names its C function.
    pub name: String,
    /// Whether it is a sync, which runs on one thread while no other work is under way.
    pub is_sync: bool,
    /// What it touches.
    pub regions: Vec<Region>,
    /// Roughly how many arithmetic operations one instance is worth.
    pub cost: u64,
}

/// A box of elements that an opaque statement touches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The array.
    pub array: ArrayId,
    /// What happens to the elements.
    pub effect: Effect,
    /// Along each axis, the first index and the index after the last.
    pub ranges: Vec<(ExprId, ExprId)>,
    /// Its place.
    pub span: Span,
}

/// What an opaque statement does to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Reads it, before any write.
    Reads,
    /// Writes every element.
    Writes,
    /// Writes some elements, or none.
    MayWrite,
}
