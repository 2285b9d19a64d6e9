//! Conjunctions of constraints, and what can be seen of them without the solver.
//!
//! The constraints are sorted by direction, so parallel ones meet as they are added: `i >= 0`, `i >= 2` and `i <= 2`
//! leave `i == 2`, and adding `i < 0` leaves the one constraint that never holds.

use crate::form::without;
use crate::{Constraint, Relation};
use pleach_expr::{Affine, Atom, Symbol};
use smallvec::SmallVec;
use std::ops::Range;

/// The integer points that satisfy all of some constraints. `Default` is the universe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conjunction {
    constraints: Vec<Constraint>,
}

/// The values that some parallel constraints leave to their direction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    least: Option<i128>,
    greatest: Option<i128>,
}

impl Span {
    const ALL: Self = Self { least: None, greatest: None };

    fn narrowed(mut self, constraint: &Constraint) -> Self {
        let (rising, offset) = (constraint.sign() > 0, constraint.form().offset());
        let root = if rising { -offset } else { offset };
        if rising {
            self.least = self.least.max(Some(root));
        }
        if !rising || constraint.relation() == Relation::Zero {
            self.greatest = Some(self.greatest.map_or(root, |greatest| greatest.min(root)));
        }
        self
    }

    /// The greatest value minus the least.
    fn width(self) -> Option<i128> {
        Some(self.greatest?.saturating_sub(self.least?))
    }
}

impl Extend<Constraint> for Conjunction {
    fn extend<T: IntoIterator<Item = Constraint>>(&mut self, constraints: T) {
        let constraints = constraints.into_iter();
        self.constraints.reserve(constraints.size_hint().0);
        constraints.for_each(|constraint| self.add(constraint));
    }
}

impl FromIterator<Constraint> for Conjunction {
    fn from_iter<T: IntoIterator<Item = Constraint>>(constraints: T) -> Self {
        let mut all = Self::universe();
        all.extend(constraints);
        all
    }
}

impl Conjunction {
    /// Every point.
    pub fn universe() -> Self {
        Self::default()
    }

    /// No point. Every conjunction that is empty at a glance equals this one.
    pub fn empty() -> Self {
        Self { constraints: vec![Constraint::constant(false)] }
    }

    /// The constraints. Those that always hold, and the weaker of two parallel ones, are left out.
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    /// Whether `test` holds for a symbol of the conjunction.
    pub fn mentions(&self, test: impl Fn(Symbol) -> bool) -> bool {
        self.constraints.iter().any(|constraint| constraint.form().mentions(&test))
    }

    /// The constraints whose forms pass `keep`.
    pub fn filtered(&self, keep: impl Fn(&Affine) -> bool) -> Self {
        Self { constraints: self.constraints.iter().filter(|constraint| keep(constraint.form())).cloned().collect() }
    }

    /// Whether a point satisfies every constraint. One whose form overflows there counts as failed.
    pub fn contains(&self, value: &impl Fn(Symbol) -> i128) -> bool {
        self.constraints.iter().all(|c| c.form().evaluate(value).is_some_and(|value| c.relation().holds(value)))
    }

    /// Adds a constraint.
    pub fn add(&mut self, constraint: Constraint) {
        if self.is_plainly_empty() || constraint.as_constant() == Some(true) {
            return;
        }
        let (parallel, before) = self.parallel_to(&constraint);
        if parallel.is_empty() && constraint.as_constant().is_none() {
            return self.constraints.insert(parallel.start, constraint);
        }
        let after = before.narrowed(&constraint);
        if constraint.as_constant().is_some() || after.width().is_some_and(|width| width < 0) {
            *self = Self::empty();
        } else if after == before {
        } else if after.width() == Some(0) && !parallel.is_empty() {
            self.constraints.drain(parallel);
            self.add(Constraint::new(constraint.form().clone(), Relation::Zero));
        } else {
            // A lower bound comes before the upper bound.
            let rising = constraint.sign() > 0;
            match parallel.clone().find(|&at| self.constraints[at].sign() == constraint.sign()) {
                Some(weaker) => self.constraints[weaker] = constraint,
                None => self.constraints.insert(if rising { parallel.start } else { parallel.end }, constraint),
            }
        }
    }

    /// A copy with one more constraint.
    pub fn with(&self, constraint: Constraint) -> Self {
        let mut all = Self::with_capacity(self.constraints.len() + 1);
        all.constraints.extend_from_slice(&self.constraints);
        all.add(constraint);
        all
    }

    /// The points of both.
    pub fn intersect(&self, other: &Self) -> Self {
        if let Some(empty) = [self, other].into_iter().find(|piece| piece.is_plainly_empty()) {
            return empty.clone();
        }
        // The two sorted lists are merged, and only constraints that have a parallel one need a second look.
        let mut all = Self::with_capacity(self.constraints.len() + other.constraints.len());
        let (mut ours, mut parallel) = (self.constraints.iter().peekable(), SmallVec::<[_; 16]>::new());
        for theirs in &other.constraints {
            while let Some(earlier) = ours.next_if(|ours| ours.cmp_direction(theirs).is_lt()) {
                all.constraints.push(earlier.clone());
            }
            match ours.peek() {
                Some(&ours) if ours.cmp_direction(theirs).is_eq() => {
                    parallel.extend((ours != theirs).then_some(theirs))
                }
                _ => all.constraints.push(theirs.clone()),
            }
        }
        all.constraints.extend(ours.cloned());
        parallel.into_iter().for_each(|constraint| all.add(constraint.clone()));
        all
    }

    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        // The constraints that stay as they are stay sorted, too.
        let (mut all, mut changed) = (Self::with_capacity(self.constraints.len()), SmallVec::<[_; 16]>::new());
        for constraint in &self.constraints {
            match constraint.form().substituted(value) {
                Some(form) if form.as_constant().is_some_and(|value| constraint.relation().holds(value)) => {}
                Some(form) => changed.push(Constraint::new(form, constraint.relation())),
                None => all.constraints.push(constraint.clone()),
            }
        }
        all.extend(changed);
        all
    }

    /// Every point, with room for `count` constraints.
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self { constraints: Vec::with_capacity(count) }
    }

    /// Whether it is empty at a glance.
    pub(crate) fn is_plainly_empty(&self) -> bool {
        matches!(&self.constraints[..], [only] if only.as_constant().is_some())
    }

    /// Whether a constraint parallel to `constraint` implies it.
    pub(crate) fn plainly_implies(&self, constraint: &Constraint) -> bool {
        self.is_plainly_empty()
            || constraint.as_constant().unwrap_or_else(|| {
                let span = self.parallel_to(constraint).1;
                span.narrowed(constraint) == span
            })
    }

    /// Whether two parallel constraints, one of each conjunction, leave at least `gap` values between them.
    pub(crate) fn is_plainly_apart(&self, other: &Self, gap: i128) -> bool {
        let overlap = |constraint| self.parallel_to(constraint).1.narrowed(constraint).width();
        other.constraints.iter().filter_map(overlap).any(|width| width < -gap)
    }

    /// What an equality sets `symbol` to, if that is a short sum of symbols that pass `usable`.
    ///
    /// Its numbers are so small that it can replace the symbol in any tame form without overflow.
    pub(crate) fn definition(&self, symbol: Symbol, usable: impl Fn(Symbol) -> bool) -> Option<Affine> {
        let equalities = self.constraints.iter().filter(|c| c.relation() == Relation::Zero && c.is_plain());
        equalities.map(Constraint::form).find_map(|form| {
            let times = form.coefficient(symbol);
            let is_definition = times.abs() == 1 && !form.mentions(|other| other != symbol && !usable(other));
            is_definition.then(|| without(form, &Atom::Symbol(symbol)) * -times)
        })
    }

    /// The constraints that pass `test`.
    pub(crate) fn filter(&self, mut test: impl FnMut(&Constraint) -> bool) -> Self {
        let mut constraints = Vec::with_capacity(self.constraints.len());
        constraints.extend(self.constraints.iter().filter(|constraint| test(constraint)).cloned());
        Self { constraints }
    }

    /// Where the constraints parallel to `constraint` are or would be, and what they allow.
    #[inline(always)]
    fn parallel_to(&self, constraint: &Constraint) -> (Range<usize>, Span) {
        let start = self.constraints.partition_point(|other| other.cmp_direction(constraint).is_lt());
        let (mut end, mut span) = (start, Span::ALL);
        while let Some(other) = self.constraints.get(end).filter(|other| other.cmp_direction(constraint).is_eq()) {
            (end, span) = (end + 1, span.narrowed(other));
        }
        (start..end, span)
    }
}
