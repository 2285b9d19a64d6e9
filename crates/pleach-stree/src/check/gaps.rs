//! Interval reasoning on the distance between two instances, which answers most questions without the solver.
//!
//! If `a[x]` meets `a[x+1]`, the second instance's `x` is the first's minus 1. Its `x//32` is then equal or 1 less, so no
//! such pair has the second instance in a later tile. Domains are left out, so only "never" is a proof.

use itertools::Itertools;
use pleach_expr::{Affine, Atom, Symbol};
use pleach_scope::swap_instances;
use pleach_space::Constraint;
use smallvec::{SmallVec, smallvec};
use std::ops::Add;

/// The integers between two bounds, either of which may be missing. Arithmetic that overflows loses a bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span(Option<i128>, Option<i128>);

impl Span {
    pub const ZERO: Self = Self::point(0);
    const ALL: Self = Self(None, None);

    pub const fn point(value: i128) -> Self {
        Self(Some(value), Some(value))
    }

    /// The integers that have the sign of 1 or of -1.
    pub fn signed(sign: i128) -> Self {
        Self(Some(1), None).times(sign)
    }

    pub fn including(self, value: i128) -> Self {
        Self(self.0.map(|min| min.min(value)), self.1.map(|max| max.max(value)))
    }

    pub fn times(self, factor: i128) -> Self {
        let scale = |bound: Option<i128>| if factor == 1 { bound } else { bound?.checked_mul(factor) };
        if factor < 0 { Self(scale(self.1), scale(self.0)) } else { Self(scale(self.0), scale(self.1)) }
    }

    /// How `x // divisor` changes when `x` changes by this much.
    fn divided(self, divisor: i128) -> Self {
        let round_up = |max: i128| max.div_euclid(divisor) + i128::from(max % divisor != 0);
        Self(self.0.map(|min| min.div_euclid(divisor)), self.1.map(round_up))
    }

    fn constant(self) -> Option<i128> {
        self.0.filter(|_| self.0 == self.1)
    }

    /// The integers in both, if there are any.
    fn meet(self, other: Self) -> Option<Self> {
        let (min, max) = (self.0.max(other.0), self.1.into_iter().chain(other.1).min());
        min.zip(max).is_none_or(|(min, max)| min <= max).then_some(Self(min, max))
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |a: Option<i128>, b: Option<i128>| a?.checked_add(b?);
        Self(sum(self.0, other.0), sum(self.1, other.1))
    }
}

/// Says that `second` at the second instance, minus `first` at the first, lies in `apart`.
#[derive(Clone, Copy)]
pub(super) struct Tie<'a> {
    pub first: &'a Affine,
    pub second: &'a Affine,
    pub apart: Span,
    /// If present, the difference is any multiple of this instead.
    pub ring: Option<i128>,
}

/// Ties that all hold.
pub(super) type Ties<'a> = Vec<Tie<'a>>;

impl<'a> Tie<'a> {
    pub fn new(first: &'a Affine, second: &'a Affine, apart: Span) -> Self {
        Self { first, second, apart, ring: None }
    }

    /// The same for the solver, with the second instance as `Symbol::Peer`.
    pub fn constraints(&self) -> impl Iterator<Item = Constraint> + use<> {
        let difference = self.second.substitute(&swap_instances) - self.first;
        let (first, second) = match (self.ring, self.apart) {
            (Some(length), _) => (Some(Constraint::multiple_of(difference, length)), None),
            (_, Span(Some(min), Some(max))) if min == max => (Some(Constraint::equal(difference, min)), None),
            (_, Span(min, max)) => (
                min.map(|min| Constraint::at_most(min, &difference)),
                max.map(|max| Constraint::at_most(difference, max)),
            ),
        };
        first.into_iter().chain(second)
    }
}

/// For each depth, the second instance's index minus the first's.
#[derive(Clone)]
pub(super) struct Gaps(SmallVec<[Span; 6]>);

impl Gaps {
    /// Any two instances, of which one has at most `depth` indices.
    pub fn new(depth: usize) -> Self {
        Self(smallvec![Span::ALL; depth])
    }

    /// Keeps the pairs for which the ties hold. None is a proof that there are none.
    pub fn given<'a>(mut self, ties: impl IntoIterator<Item = &'a Tie<'a>>) -> Option<Self> {
        ties.into_iter().try_for_each(|tie| self.assume(tie)).map(|()| self)
    }

    fn assume(&mut self, tie: &Tie) -> Option<()> {
        // The tiles of two statements that are shifted against each other differ inside their floors.
        if let (None, Some(first), Some(second)) = (tie.ring, Tile::of(tie.first), Tile::of(tie.second))
            && (first.whole, first.rest, first.divisor) == (second.whole, second.rest, second.divisor)
        {
            let change = self.change(first.dividend()) + Span::point(second.offset - first.offset);
            return change.divided(first.divisor).meet(tie.apart).map(drop);
        }
        let terms = tie.first.terms();
        if terms != tie.second.terms() {
            return Some(());
        }
        let shift = tie.second.offset() - tie.first.offset();
        let difference = self.change(borrowed(terms)) + Span::point(shift);
        if let Some(length) = tie.ring {
            return difference.constant().is_none_or(|difference| difference % length == 0).then_some(());
        }
        let allowed = difference.meet(tie.apart)?;
        if let &[(Atom::Symbol(Symbol::Index(depth)), sign @ (1 | -1))] = terms {
            self.0[depth as usize] = (allowed + Span::point(-shift)).times(sign);
        }
        Some(())
    }

    /// How a sum changes from the first instance to the second.
    fn change<'a>(&self, terms: impl Iterator<Item = (&'a Atom, i128)>) -> Span {
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(Symbol::Index(depth)) => self.0[*depth as usize],
            Atom::Symbol(_) => Span::ZERO,
            Atom::Floor(floor) => self.change(borrowed(floor.0.terms())).divided(floor.1),
        };
        terms.fold(Span::ZERO, |sum, (atom, factor)| sum + of_atom(atom).times(factor))
    }
}

fn borrowed(terms: &[(Atom, i128)]) -> impl Iterator<Item = (&Atom, i128)> {
    terms.iter().map(|(atom, factor)| (atom, *factor))
}

/// A form that is `(divisor*whole + rest + offset) // divisor`.
struct Tile<'a> {
    whole: &'a [(Atom, i128)],
    rest: &'a [(Atom, i128)],
    offset: i128,
    divisor: i128,
}

impl<'a> Tile<'a> {
    fn of(form: &'a Affine) -> Option<Self> {
        let [whole @ .., (Atom::Floor(floor), 1)] = form.terms() else { return None };
        let (rest, divisor) = (floor.0.terms(), floor.1);
        let mut numbers = whole.iter().map(|term| term.1).chain([form.offset(), divisor]);
        let offset = || form.offset() * divisor + floor.0.offset();
        numbers.all(|number| number.unsigned_abs() < 1 << 60).then(|| Self { whole, rest, offset: offset(), divisor })
    }

    /// The terms of `divisor*whole + rest`.
    fn dividend(&self) -> impl Iterator<Item = (&'a Atom, i128)> {
        let whole = borrowed(self.whole).map(|(atom, factor)| (atom, factor * self.divisor));
        let both = whole.merge_join_by(borrowed(self.rest), |a, b| a.0.cmp(b.0));
        both.map(|terms| terms.reduce(|a, b| (a.0, a.1 + b.1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::iproduct;

    #[test]
    fn ties_that_some_pair_satisfies_are_never_ruled_out() {
        let (i, j) = (Affine::from(Symbol::Index(0)), Affine::from(Symbol::Index(1)));
        let forms =
            [i.clone(), -&i, j.clone(), &i * 2 - &j, i.floor_div(3), (&i + &j).modulo(2), (&j - &i * 2).floor_div(3)];
        let spans = [Span::ZERO, Span::signed(1), Span::signed(-1), Span(Some(-2), Some(1))];
        let shifted = iproduct!(&forms, [0, 2]).map(|(form, shift)| (form, form + shift)).collect::<Vec<_>>();
        let skewed = (&j - &i * 2 + 1).floor_div(3);
        let shifted = shifted.into_iter().chain([(&forms[6], skewed)]).collect::<Vec<_>>();
        let mut ties: Ties = iproduct!(&shifted, spans).map(|((a, b), apart)| Tie::new(a, b, apart)).collect();
        ties.extend(shifted.iter().map(|(a, b)| Tie { ring: Some(3), ..Tie::new(a, b, Span::ZERO) }));
        let mut ruled_out = 0;
        for (a, b) in iproduct!(&ties, &ties).filter(|&(a, b)| Gaps::new(2).given([a, b]).is_none()) {
            assert!(a.constraints().chain(b.constraints()).collect::<pleach_space::Conjunction>().is_empty());
            ruled_out += 1;
        }
        assert!(ruled_out > ties.len());
    }
}
