//! Sets of integer points: unions of conjunctions of quasi-affine constraints over named symbols.
#![allow(unused_variables, dead_code)]

use indexmap::IndexMap;
use pleach_expr::{Affine, ExprId, Exprs, Symbol};

/// An exact operation stopped without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GaveUp {
    /// It used up its fixed number of steps.
    #[error("the integer solver ran out of steps")]
    OutOfBudget,
    /// A coefficient grew too large.
    #[error("a coefficient overflowed in the integer solver")]
    Overflow,
}

/// A value for each symbol of a set.
pub type Point = IndexMap<Symbol, i128>;

/// How a constraint's form compares with 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    /// `form == 0`
    Zero,
    /// `form >= 0`
    NonNegative,
}

/// One constraint, in a normal form: equal constraints compare equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constraint {
    form: Affine,
    relation: Relation,
}

impl Constraint {
    /// `a <= b`
    pub fn at_most(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        todo!()
    }
    /// `a < b`
    pub fn less(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        todo!()
    }
    /// `a == b`
    pub fn equal(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        todo!()
    }
    /// `form % modulus == 0`, for a positive modulus.
    pub fn multiple_of(form: impl Into<Affine>, modulus: i128) -> Self {
        todo!()
    }
    /// The form that is compared with 0.
    pub fn form(&self) -> &Affine {
        todo!()
    }
    /// How it is compared.
    pub fn relation(&self) -> Relation {
        todo!()
    }
    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        todo!()
    }
    /// The constraint as a readable `Bool` expression: `i < n`, `t % 4 == 0`.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        todo!()
    }
}

/// The constraints of a conjunction, solved for one symbol. Together they are equivalent to those that mention it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The symbol is at least each of these. An equality gives a lower and an upper bound.
    pub lower: Vec<Affine>,
    /// The symbol is at most each of these.
    pub upper: Vec<Affine>,
    /// `(phase, step)`: the symbol minus `phase` is a multiple of `step`, which is above 1.
    pub stride: Option<(Affine, i128)>,
    /// Constraints on the symbol that fit none of the above.
    pub rest: Vec<Constraint>,
}

/// The integer points that satisfy all of some constraints. `Default` is the universe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conjunction {
    constraints: Vec<Constraint>,
}

impl FromIterator<Constraint> for Conjunction {
    fn from_iter<T: IntoIterator<Item = Constraint>>(constraints: T) -> Self {
        todo!()
    }
}

impl Conjunction {
    /// Every point.
    pub fn universe() -> Self {
        todo!()
    }
    /// The constraints. Those that always hold, and the weaker of two parallel ones, are left out.
    pub fn constraints(&self) -> &[Constraint] {
        todo!()
    }
    /// Adds a constraint.
    pub fn add(&mut self, constraint: Constraint) {
        todo!()
    }
    /// A copy with one more constraint.
    pub fn with(&self, constraint: Constraint) -> Self {
        todo!()
    }
    /// The points of both.
    pub fn intersect(&self, other: &Self) -> Self {
        todo!()
    }
    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        todo!()
    }
    /// A point, or `None` if there is none. Exact.
    pub fn sample(&self) -> Result<Option<Point>, GaveUp> {
        todo!()
    }
    /// Whether it is proved to have no point. Giving up counts as `false`.
    pub fn is_empty(&self) -> bool {
        todo!()
    }
    /// Whether every point is proved to satisfy `constraint`.
    pub fn implies(&self, constraint: &Constraint) -> bool {
        todo!()
    }
    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Set, GaveUp> {
        todo!()
    }
    /// A conjunction without the symbols that `drop` picks, which holds the exact projection and every constraint that
    /// does not mention them. It may hold more points, and never gives up.
    pub fn shadow(&self, drop: impl Fn(Symbol) -> bool) -> Self {
        todo!()
    }
    /// Leaves out the constraints that follow from `context` and those that stay.
    pub fn gist(&self, context: &Self) -> Self {
        todo!()
    }
    /// The constraints that mention `symbol`, solved for it. Asks no solver.
    pub fn bounds(&self, symbol: Symbol) -> Bounds {
        todo!()
    }
    /// The least and the greatest value of `form` over all points, `None` where no bound is proved.
    pub fn range_of(&self, form: &Affine) -> (Option<i128>, Option<i128>) {
        todo!()
    }
    /// The conjunction as a `Bool` expression.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        todo!()
    }
}

/// A union of conjunctions. `Default` is the empty set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set {
    pieces: Vec<Conjunction>,
}

impl From<Conjunction> for Set {
    fn from(piece: Conjunction) -> Self {
        todo!()
    }
}

impl From<Constraint> for Set {
    fn from(constraint: Constraint) -> Self {
        todo!()
    }
}

impl FromIterator<Conjunction> for Set {
    fn from_iter<T: IntoIterator<Item = Conjunction>>(pieces: T) -> Self {
        todo!()
    }
}

impl Set {
    /// No point.
    pub fn empty() -> Self {
        todo!()
    }
    /// Every point.
    pub fn universe() -> Self {
        todo!()
    }
    /// The pieces, which may overlap. Those that are empty at a glance are left out.
    pub fn pieces(&self) -> &[Conjunction] {
        todo!()
    }
    /// Whether a piece has no constraints.
    pub fn is_universe(&self) -> bool {
        todo!()
    }
    /// Whether `test` holds for a symbol of the set.
    pub fn mentions(&self, test: impl Fn(Symbol) -> bool) -> bool {
        todo!()
    }
    /// Whether a point belongs to the set.
    pub fn contains(&self, value: &impl Fn(Symbol) -> i128) -> bool {
        todo!()
    }
    /// A copy with one more constraint on each piece.
    pub fn with(&self, constraint: Constraint) -> Self {
        todo!()
    }
    /// The points of either. Asks no solver.
    pub fn union(&self, other: &Self) -> Self {
        todo!()
    }
    /// The points of both. Asks no solver; the pieces multiply.
    pub fn intersect(&self, other: &Self) -> Self {
        todo!()
    }
    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        todo!()
    }
    /// The points of `self` that are not in `other`, with no piece that is proved empty. Exact.
    pub fn subtract(&self, other: &Self) -> Result<Self, GaveUp> {
        todo!()
    }
    /// A point, or `None` if there is none. Exact.
    pub fn sample(&self) -> Result<Option<Point>, GaveUp> {
        todo!()
    }
    /// Whether it is proved to have no point.
    pub fn is_empty(&self) -> bool {
        todo!()
    }
    /// Whether every point is proved to lie in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        todo!()
    }
    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Self, GaveUp> {
        todo!()
    }
    /// The same points in fewer pieces: empty and contained pieces go, and two whose hull adds nothing merge.
    pub fn coalesce(&self) -> Self {
        todo!()
    }
    /// A simpler set with the same points inside `context`.
    pub fn gist(&self, context: &Conjunction) -> Self {
        todo!()
    }
    /// A conjunction that holds every piece, made of the pieces' constraints with their constants relaxed as needed.
    pub fn hull(&self) -> Conjunction {
        todo!()
    }
    /// The set as a `Bool` expression.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        todo!()
    }
    /// The set as a condition in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        todo!()
    }
}
