//! Quasi-affine forms: integer sums of symbols and of floor divisions by constants, such as `2*i + (t + 1)//3 - 4`.
//!
//! Forms are kept in a normal form, so equal sums compare equal. Coefficients are `i128`, and whoever makes forms from
//! input keeps them within `i64`, which leaves room to combine them. Arithmetic that overflows all the same panics.

use crate::Symbol;
use num_integer::Integer;
use smallvec::SmallVec;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// What a term of an [`Affine`] multiplies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// A variable.
    Symbol(Symbol),
    /// A form divided by a constant above 1 and rounded down. The form's coefficients lie in `0..divisor`.
    Floor(Arc<(Affine, i128)>),
}

impl Atom {
    /// Whether `test` holds for a symbol in this atom.
    pub fn mentions(&self, test: &impl Fn(Symbol) -> bool) -> bool {
        match self {
            Self::Symbol(symbol) => test(*symbol),
            Self::Floor(floor) => floor.0.terms.iter().any(|(atom, _)| atom.mentions(test)),
        }
    }
}

/// A quasi-affine form.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Affine {
    terms: SmallVec<[(Atom, i128); 2]>,
    constant: i128,
}

// A `SmallVec` clones through an iterator, at several times the cost for the usual one or two terms.
impl Clone for Affine {
    #[inline]
    fn clone(&self) -> Self {
        let unused = (Atom::Symbol(Symbol::Aux(0)), 0);
        let terms = match &self.terms[..] {
            [] => SmallVec::new(),
            [only] => SmallVec::from_buf_and_len([only.clone(), unused], 1),
            [first, second] => SmallVec::from_buf([first.clone(), second.clone()]),
            many => SmallVec::from_vec(many.to_vec()),
        };
        Self { terms, constant: self.constant }
    }
}

/// Up to this many terms are added one by one. More are sorted in, which avoids quadratic time.
const FEW_TERMS: usize = 8;

#[inline]
fn fit(value: Option<i128>) -> i128 {
    value.expect("an affine coefficient overflows 128 bits")
}

/// `value * factor`. Most factors are units, which need no wide multiplication.
#[inline]
fn scale(value: i128, factor: i128) -> i128 {
    fit(match factor {
        1 => Some(value),
        -1 => value.checked_neg(),
        _ => value.checked_mul(factor),
    })
}

impl Affine {
    /// The form with no terms.
    #[inline]
    pub fn constant(value: i128) -> Self {
        Self { terms: SmallVec::new(), constant: value }
    }

    /// The sum of `terms`, in any order, and `constant`.
    pub fn from_terms(terms: impl IntoIterator<Item = (Atom, i128)>, constant: i128) -> Self {
        let mut terms: SmallVec<[(Atom, i128); 2]> = terms.into_iter().collect();
        if !terms.is_sorted_by(|a, b| a.0 < b.0) {
            terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            terms.dedup_by(|next, kept| {
                let same = next.0 == kept.0;
                if same {
                    kept.1 = fit(kept.1.checked_add(next.1));
                }
                same
            });
        }
        terms.retain(|term| term.1 != 0);
        Self { terms, constant }
    }

    /// Adds `factor * other` in place.
    pub fn add_scaled(&mut self, other: &Self, factor: i128) {
        self.constant = fit(self.constant.checked_add(scale(other.constant, factor)));
        if other.terms.len() > FEW_TERMS {
            let scaled = other.terms.iter().map(|(atom, times)| (atom.clone(), scale(*times, factor)));
            *self = Self::from_terms(self.terms.drain(..).chain(scaled), self.constant);
        } else {
            other.terms.iter().for_each(|(atom, times)| self.add_term(atom, scale(*times, factor)));
        }
    }

    /// Adds `times * atom` in place.
    #[inline]
    pub fn add_term(&mut self, atom: &Atom, times: i128) {
        let at = match self.terms.last() {
            _ if times == 0 => return,
            Some(last) if last.0 >= *atom => self.terms.partition_point(|term| term.0 < *atom),
            _ => return self.terms.push((atom.clone(), times)),
        };
        if self.terms[at].0 != *atom {
            return self.terms.insert(at, (atom.clone(), times));
        }
        match fit(self.terms[at].1.checked_add(times)) {
            0 => drop(self.terms.remove(at)),
            sum => self.terms[at].1 = sum,
        }
    }

    /// The terms, sorted by atom. No coefficient is 0.
    #[inline]
    pub fn terms(&self) -> &[(Atom, i128)] {
        &self.terms
    }

    /// The constant term.
    #[inline]
    pub fn offset(&self) -> i128 {
        self.constant
    }

    /// The value, if there are no terms.
    #[inline]
    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `(s, c)` if the form is `s + c`.
    pub fn as_shifted_symbol(&self) -> Option<(Symbol, i128)> {
        match self.terms[..] {
            [(Atom::Symbol(symbol), 1)] => Some((symbol, self.constant)),
            _ => None,
        }
    }

    /// The coefficient of `symbol` outside floor divisions.
    #[inline]
    pub fn coefficient(&self, symbol: Symbol) -> i128 {
        self.terms.iter().find(|term| term.0 == Atom::Symbol(symbol)).map_or(0, |term| term.1)
    }

    /// Whether `test` holds for a symbol of the form, floor divisions included.
    pub fn mentions(&self, test: impl Fn(Symbol) -> bool) -> bool {
        self.terms.iter().any(|(atom, _)| atom.mentions(&test))
    }

    /// Whether `test` holds for a symbol inside a floor division.
    pub fn mentions_in_floor(&self, test: impl Fn(Symbol) -> bool) -> bool {
        self.terms.iter().any(|(atom, _)| matches!(atom, Atom::Floor(_)) && atom.mentions(&test))
    }

    /// The largest magnitude among the coefficients and divisors; the constant term does not count.
    pub fn largest_coefficient(&self) -> i128 {
        let size = |(atom, coefficient): &(Atom, i128)| match atom {
            Atom::Symbol(_) => coefficient.abs(),
            Atom::Floor(floor) => coefficient.abs().max(floor.1).max(floor.0.largest_coefficient()),
        };
        self.terms.iter().map(size).max().unwrap_or(0)
    }

    /// `self // divisor`, for a divisor other than 0.
    pub fn floor_div(&self, divisor: i128) -> Self {
        assert_ne!(divisor, 0, "an affine form is divided by zero");
        if divisor < 0 {
            return (-self).floor_div(-divisor);
        }
        if divisor == 1 {
            return self.clone();
        }
        let (mut whole, mut rest) = (Self::default(), Self::default());
        (whole.constant, rest.constant) = self.constant.div_mod_floor(&divisor);
        for (atom, times) in &self.terms {
            let (quotient, remainder) =
                if (0..divisor).contains(times) { (0, *times) } else { times.div_mod_floor(&divisor) };
            for (part, times) in [(&mut whole, quotient), (&mut rest, remainder)] {
                if times != 0 {
                    part.terms.push((atom.clone(), times));
                }
            }
        }
        if rest.terms.is_empty() {
            return whole;
        }
        let has_unit = rest.terms.iter().any(|term| term.1 == 1);
        let common = if has_unit { 1 } else { rest.terms.iter().fold(divisor, |common, term| common.gcd(&term.1)) };
        if common > 1 {
            rest.terms.iter_mut().for_each(|term| term.1 /= common);
            rest.constant /= common;
        }
        whole.add_term(&Atom::Floor(Arc::new((rest, divisor / common))), 1);
        whole
    }

    /// `self / divisor` rounded up, for a positive divisor.
    pub fn ceil_div(&self, divisor: i128) -> Self {
        (self + (divisor - 1)).floor_div(divisor)
    }

    /// `self % divisor`, which has the divisor's sign.
    pub fn modulo(&self, divisor: i128) -> Self {
        let mut remainder = self.floor_div(divisor) * -divisor;
        remainder.add_scaled(self, 1);
        remainder
    }

    /// Replaces, all at once, each symbol for which `value` gives a form.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        self.substituted(value).unwrap_or_else(|| self.clone())
    }

    /// Like [`substitute`](Self::substitute), but `None` if `value` replaces no symbol of the form.
    pub fn substituted(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Option<Self> {
        let replacement = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => value(*symbol),
            Atom::Floor(floor) => Some(floor.0.substituted(value)?.floor_div(floor.1)),
        };
        let mut terms = self.terms.iter().enumerate();
        let (first, form) = terms.find_map(|(at, term)| Some((at, replacement(&term.0)?)))?;
        let mut sum = form * self.terms[first].1 + self.constant;
        self.terms[..first].iter().for_each(|(atom, times)| sum.add_term(atom, *times));
        for (_, (atom, times)) in terms {
            match replacement(atom) {
                Some(form) => sum.add_scaled(&form, *times),
                None => sum.add_term(atom, *times),
            }
        }
        Some(sum)
    }

    /// The value at a point, unless it overflows.
    pub fn evaluate(&self, value: &impl Fn(Symbol) -> i128) -> Option<i128> {
        self.terms.iter().try_fold(self.constant, |sum, (atom, coefficient)| {
            let factor = match atom {
                Atom::Symbol(symbol) => value(*symbol),
                Atom::Floor(floor) => floor.0.evaluate(value)?.div_euclid(floor.1),
            };
            sum.checked_add(factor.checked_mul(*coefficient)?)
        })
    }

    /// The form in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        self.spell(&|atom, times, is_negated_first| {
            let factor = match atom {
                Atom::Symbol(symbol) => name(*symbol),
                Atom::Floor(floor) => {
                    let simple = matches!(floor.0.as_shifted_symbol(), Some((_, 0)));
                    let dividend = if simple { floor.0.show(name) } else { format!("({})", floor.0.show(name)) };
                    let bare = times == 1 && !is_negated_first;
                    if bare { format!("{dividend}//{}", floor.1) } else { format!("({dividend}//{})", floor.1) }
                }
            };
            if times == 1 { factor } else { format!("{times}*{factor}") }
        })
    }

    /// The form as a sum in any notation, positive terms first.
    ///
    /// `term` spells an atom times a positive number, and is told whether a leading minus sign will stand before it.
    pub fn spell(&self, term: &dyn Fn(&Atom, i128, bool) -> String) -> String {
        let (positive, negative): (Vec<_>, Vec<_>) = self.terms.iter().partition(|term| term.1 > 0);
        let mut text = String::new();
        for (atom, times) in positive.into_iter().chain(negative) {
            let term = term(atom, times.abs(), *times < 0 && text.is_empty());
            push_signed(&mut text, *times < 0, &term);
        }
        if self.constant != 0 || text.is_empty() {
            push_signed(&mut text, self.constant < 0, &self.constant.abs().to_string());
        }
        text
    }
}

pub(crate) fn push_signed(text: &mut String, negative: bool, term: &str) {
    text.push_str(match (text.is_empty(), negative) {
        (true, false) => "",
        (true, true) => "-",
        (false, false) => " + ",
        (false, true) => " - ",
    });
    text.push_str(term);
}

impl fmt::Display for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(&|symbol| symbol.to_string()))
    }
}

impl fmt::Debug for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Atom> for Affine {
    #[inline]
    fn from(atom: Atom) -> Self {
        let mut terms = SmallVec::new();
        terms.push((atom, 1));
        Self { terms, constant: 0 }
    }
}

impl From<Symbol> for Affine {
    #[inline]
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<i128> for Affine {
    #[inline]
    fn from(value: i128) -> Self {
        Self::constant(value)
    }
}

impl From<&Affine> for Affine {
    fn from(form: &Affine) -> Self {
        form.clone()
    }
}

impl<T: Into<Affine>> Add<T> for Affine {
    type Output = Affine;

    fn add(mut self, other: T) -> Affine {
        self.add_scaled(&other.into(), 1);
        self
    }
}

impl<T: Into<Affine>> Sub<T> for Affine {
    type Output = Affine;

    fn sub(mut self, other: T) -> Affine {
        self.add_scaled(&other.into(), -1);
        self
    }
}

impl Mul<i128> for Affine {
    type Output = Affine;

    #[inline]
    fn mul(mut self, factor: i128) -> Affine {
        if factor == 0 {
            return Affine::default();
        }
        for term in &mut self.terms {
            term.1 = scale(term.1, factor);
        }
        self.constant = scale(self.constant, factor);
        self
    }
}

impl Neg for Affine {
    type Output = Affine;

    fn neg(self) -> Affine {
        self * -1
    }
}

impl<T: Into<Affine>> Add<T> for &Affine {
    type Output = Affine;

    fn add(self, other: T) -> Affine {
        self.clone() + other
    }
}

impl<T: Into<Affine>> Sub<T> for &Affine {
    type Output = Affine;

    fn sub(self, other: T) -> Affine {
        self.clone() - other
    }
}

impl Mul<i128> for &Affine {
    type Output = Affine;

    fn mul(self, factor: i128) -> Affine {
        self.clone() * factor
    }
}

impl Neg for &Affine {
    type Output = Affine;

    fn neg(self) -> Affine {
        self * -1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const I: Symbol = Symbol::Index(0);

    #[test]
    fn division_and_modulo_round_down() {
        for (scale, shift, divisor) in [(1, 0, 4), (-3, 5, 4), (6, -7, 4), (2, 1, -3), (8, 3, 4), (5, 2, 1)] {
            let form = Affine::from(I) * scale + shift;
            for i in -20..20 {
                let value = scale * i + shift;
                assert_eq!(form.floor_div(divisor).evaluate(&|_| i), Some(Integer::div_floor(&value, &divisor)));
                assert_eq!(form.modulo(divisor).evaluate(&|_| i), Some(value.mod_floor(&divisor)));
            }
        }
    }

    #[test]
    fn equal_forms_have_one_spelling() {
        let i = Affine::from(I);
        assert_eq!((&i + 3).modulo(3), i.modulo(3));
        assert_eq!((&i * 2 + 1).floor_div(4), i.floor_div(2));
        assert_eq!(((&i + 1).floor_div(3) * 2 - &i - 4).to_string(), "2*((i0 + 1)//3) - i0 - 4");
    }
}
