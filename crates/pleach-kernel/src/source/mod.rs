//! The kernel as it was written: names, `def`s, `sweep`s and untyped expressions.
//!
//! Text, JSON and the builder all make a [`Source`], and [`Kernel::from_source`](crate::Kernel::from_source) checks it.
//! Field and variant names here are those of the JSON form, which is stored data: they never change.

mod expr;
mod name;

pub use expr::{Expr, ExprKind};
pub use name::Name;
pub use pleach_expr::Precedence;

use crate::{Effect, Kernel, Role, Span};
use pleach_expr::{BinaryOp, Type};
use serde::{Deserialize, Serialize};

/// The operators that may update an element, as in `a[i] += 1`.
pub const UPDATES: [BinaryOp; 6] =
    [BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div, BinaryOp::Min, BinaryOp::Max];

/// The types that an array may have.
pub const TYPES: [Type; 7] = [Type::F32, Type::F64, Type::I8, Type::I16, Type::I32, Type::I64, Type::Bool];

/// A kernel that has not been checked.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its name.
    pub name: Name,
    /// Its arguments.
    pub arguments: Vec<Declaration>,
    /// Its statements.
    pub body: Vec<Statement>,
}

/// An argument, a temp or a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    /// Its name.
    pub name: Name,
    /// `in`, `out` or `inout` for an array argument; none for anything else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Its type, or that of its elements.
    #[serde(rename = "type")]
    #[cfg_attr(test, schemars(schema_with = "crate::json::schema::ty"))]
    pub ty: Type,
    /// Its axes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<Axis>,
    /// The axes from the slowest in memory to the fastest, if given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// The distance in elements along each axis, if given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strides: Vec<Expr>,
    /// The alignment in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub align: Option<u32>,
}

impl Declaration {
    /// A declaration with the default layout.
    pub fn new(name: Name, role: Option<Role>, ty: Type, axes: Vec<Axis>) -> Self {
        Self { name, role, ty, axes, order: Vec::new(), strides: Vec::new(), align: None }
    }
}

/// One axis of an array.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    /// `n`
    Length(Expr),
    /// `lo..hi`
    Range(Expr, Expr),
    /// `ring m`
    Ring(Expr),
    /// `auto`
    Auto,
}

/// One statement.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
pub struct Statement {
    /// What it says.
    #[serde(flatten)]
    pub kind: StatementKind,
    /// Its place in the caller's own source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Its place in the text; the head alone for a statement with a block.
    #[serde(skip)]
    pub span: Span,
}

/// What a statement says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum StatementKind {
    /// `temp name: type[axes]`
    Temp(Box<Declaration>),
    /// `assume condition`
    Assume(Expr),
    /// `def name(parameters) = value`
    Def(Def),
    /// `let name = value`
    Let(Let),
    /// `target = value`, or an update such as `target += value`.
    Assign(Assign),
    /// `if condition { } else { }`
    If(If),
    /// `for ranges { }`
    For(Loop),
    /// `sweep ranges { }`
    Sweep(Loop),
    /// `forall ranges { }`
    Forall(Loop),
    /// `while condition { }`
    While(While),
    /// `opaque name regions`
    Opaque(Opaque),
    /// `sync name regions`
    Sync(Opaque),
    /// `stream name: type`
    Stream(Box<Declaration>),
    /// `push stream, value`
    Push(Push),
    /// `consume element in stream workers w chunk c until condition { }`
    Consume(Box<Consume>),
    /// Another kernel. Checking replaces it by that kernel's statements, so it has no text and no JSON.
    #[serde(skip)]
    Call(Box<Call>),
}

/// One kernel inside another: see [`KernelBuilder::call`](crate::KernelBuilder::call).
#[derive(Clone, Debug)]
pub struct Call {
    /// The callee.
    pub kernel: Kernel,
    /// What each of its arguments stands for.
    pub arguments: Vec<Expr>,
}

/// An expression macro.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Def {
    /// Its name.
    pub name: Name,
    /// The names of its arguments.
    pub parameters: Vec<Name>,
    /// What a call stands for.
    pub value: Expr,
}

/// A named value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Let {
    /// The name.
    pub name: Name,
    /// The value.
    pub value: Expr,
}

/// An assignment or an update.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Assign {
    /// An element, or the name of an array without axes.
    pub target: Expr,
    /// The operator of an update: `+`, `-`, `*`, `/`, `min` or `max`.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::json::update")]
    #[cfg_attr(test, schemars(schema_with = "crate::json::schema::update"))]
    pub update: Option<BinaryOp>,
    /// The right side.
    pub value: Expr,
}

/// A choice of two blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct If {
    /// What chooses.
    pub condition: Expr,
    /// The block for true.
    pub then: Vec<Statement>,
    /// The block for false. An `else if` is a block of one `if`.
    #[serde(rename = "else", default, skip_serializing_if = "Vec::is_empty")]
    pub otherwise: Vec<Statement>,
}

/// A `for`, a `sweep` or a `forall`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Loop {
    /// The indices, outermost first.
    pub ranges: Vec<Range>,
    /// The block.
    pub body: Vec<Statement>,
}

/// `index in reverse lo..hi step s`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// The name of the index.
    pub index: Name,
    /// The first index.
    pub lo: Expr,
    /// The bound, excluded.
    pub hi: Expr,
    /// The distance between indices, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Expr>,
    /// Whether the indices descend.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reverse: bool,
}

/// A block that repeats.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct While {
    /// What keeps it going.
    pub condition: Expr,
    /// The block.
    pub body: Vec<Statement>,
}

/// A new element of a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Push {
    /// The stream.
    pub stream: Name,
    /// The element.
    pub value: Expr,
}

/// A block that runs for each element of a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Consume {
    /// The name of the element.
    pub element: Name,
    /// The stream.
    pub stream: Name,
    /// The most threads, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Expr>,
    /// The most elements that a thread takes at a time, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunk: Option<Expr>,
    /// What ends it early, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Expr>,
    /// The block.
    pub body: Vec<Statement>,
}

impl Consume {
    /// With no clauses and an empty block.
    pub fn new(element: Name, stream: Name) -> Self {
        Self { element, stream, workers: None, chunk: None, until: None, body: Vec::new() }
    }
}

/// An opaque statement or sync.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Opaque {
    /// The caller's id for it.
    pub name: Name,
    /// What it touches.
    pub regions: Vec<Region>,
    /// Roughly how many arithmetic operations one instance is worth; 1 if not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<u64>,
}

/// `reads a[i-1..i+2, j]`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// What happens to the elements.
    pub effect: Effect,
    /// The array.
    pub array: Name,
    /// The indices along each axis.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub at: Vec<Slice>,
    /// Its place.
    #[serde(skip)]
    pub span: Span,
}

/// The indices of a region along one axis.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Slice {
    /// `e`, which is `e..e+1`.
    Index(Expr),
    /// `lo..hi`
    Range(Expr, Expr),
}
