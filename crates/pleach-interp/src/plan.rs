//! Where statements run outside the ranges of their `forall`s, and the indices that a loop therefore visits.

use itertools::Itertools;
use pleach_expr::Symbol;
use pleach_kernel::{Statement, StatementId, StatementKind};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The indices of the enclosing loops, outermost first. One whose bounds depend on data is `None`, and stands for all
/// its values.
pub(crate) type Point = SmallVec<[Option<i64>; 4]>;

/// Something that is evaluated at a point.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    /// The value of a `let`, or the bounds of an index.
    Local(Symbol),
    /// Any other statement's own expressions.
    Statement(StatementId),
}

impl From<&Statement> for Site {
    fn from(statement: &Statement) -> Self {
        match statement.kind {
            StatementKind::Let { symbol, .. } => Self::Local(symbol),
            StatementKind::For { range, .. } => Self::Local(range.index),
            _ => Self::Statement(statement.id),
        }
    }
}

/// The result of widening.
#[derive(Default)]
pub(crate) struct Plan {
    /// What runs at points outside the range of some `forall`.
    pub widened: FxHashSet<(Site, Point)>,
    /// For a `forall` index and the point around it, the values that occur in those points.
    pub extra: FxHashMap<(Symbol, Point), BTreeSet<i64>>,
    /// The indices whose bounds depend on data, each with the point around it.
    pub unknown: FxHashSet<(Symbol, Point)>,
}

/// The indices `lo`, `lo + step`, … below `hi`.
#[derive(Clone, Copy)]
pub(crate) struct Indices {
    pub lo: i64,
    pub hi: i64,
    pub step: i64,
}

impl Indices {
    pub const NONE: Self = Self { lo: 0, hi: 0, step: 1 };

    pub fn contains(self, index: i64) -> bool {
        (self.lo..self.hi).contains(&index) && index.abs_diff(self.lo).is_multiple_of(self.step as u64)
    }

    /// These indices and the `extra` ones, each once and in order.
    pub fn with(self, extra: BTreeSet<i64>, descending: bool) -> impl Iterator<Item = i64> {
        let step = self.step as u64;
        let count = if self.lo < self.hi { self.hi.abs_diff(self.lo).div_ceil(step) } else { 0 };
        let own = (0..count).map(move |n| self.lo.wrapping_add_unsigned(n * step));
        if descending {
            itertools::Either::Left(own.rev().merge_by(extra.into_iter().rev(), |a, b| a >= b).dedup())
        } else {
            itertools::Either::Right(own.merge(extra).dedup())
        }
    }
}

/// The position of a `let` or an index in the kernel's table of locals.
pub(crate) fn local(symbol: Symbol) -> usize {
    let Symbol::Local(k) = symbol else { unreachable!("statements bind only locals") };
    k as usize
}
