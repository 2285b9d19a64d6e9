//! Quasi-affine forms: integer sums of symbols and of floor divisions by constants, such as `2*i + (t + 1)//3 - 4`.
//!
//! Forms are kept in a normal form, so equal sums compare equal. Coefficients are `i128`, and whoever makes forms from
//! input keeps them within `i64`, which leaves room to combine them. Arithmetic that overflows all the same panics.

use crate::Symbol;
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};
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
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Affine {
    terms: SmallVec<[(Atom, i128); 2]>,
    constant: i128,
}

fn fit(value: Option<i128>) -> i128 {
    value.expect("an affine coefficient overflows 128 bits")
}

impl Affine {
    /// The form with no terms.
    pub fn constant(value: i128) -> Self {
        Self { terms: SmallVec::new(), constant: value }
    }

    /// The sum of `terms`, in any order, and `constant`.
    pub fn from_terms(terms: impl IntoIterator<Item = (Atom, i128)>, constant: i128) -> Self {
        let mut terms: SmallVec<[(Atom, i128); 2]> = terms.into_iter().collect();
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 = fit(kept.1.checked_add(next.1));
            }
            same
        });
        terms.retain(|term| term.1 != 0);
        Self { terms, constant }
    }

    /// The terms, sorted by atom. No coefficient is 0.
    pub fn terms(&self) -> &[(Atom, i128)] {
        &self.terms
    }

    /// The constant term.
    pub fn offset(&self) -> i128 {
        self.constant
    }

    /// The value, if there are no terms.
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
        let part = |split: fn(&i128, &i128) -> i128, of: &Self, by: i128| {
            Self::from_terms(of.terms.iter().map(|(atom, c)| (atom.clone(), split(c, &by))), split(&of.constant, &by))
        };
        let (whole, rest) = (part(Integer::div_floor, self, divisor), part(Integer::mod_floor, self, divisor));
        if rest.terms.is_empty() {
            return whole;
        }
        let common = rest.terms.iter().fold(divisor, |common, term| common.gcd(&term.1));
        whole + Atom::Floor(Arc::new((part(Integer::div_floor, &rest, common), divisor / common)))
    }

    /// `self / divisor` rounded up, for a positive divisor.
    pub fn ceil_div(&self, divisor: i128) -> Self {
        (self + (divisor - 1)).floor_div(divisor)
    }

    /// `self % divisor`, which has the divisor's sign.
    pub fn modulo(&self, divisor: i128) -> Self {
        self - self.floor_div(divisor) * divisor
    }

    /// Replaces, all at once, each symbol for which `value` gives a form.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        let mut terms = SmallVec::<[(Atom, i128); 4]>::new();
        let mut constant = self.constant;
        for (atom, coefficient) in &self.terms {
            let replacement = match atom {
                Atom::Symbol(symbol) => value(*symbol),
                Atom::Floor(floor) => Some(floor.0.substitute(value).floor_div(floor.1)),
            };
            match replacement.map(|form| form * *coefficient) {
                Some(form) => {
                    constant = fit(constant.checked_add(form.constant));
                    terms.extend(form.terms);
                }
                None => terms.push((atom.clone(), *coefficient)),
            }
        }
        Self::from_terms(terms, constant)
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
        let (positive, negative): (Vec<_>, Vec<_>) = self.terms.iter().partition(|term| term.1 > 0);
        let mut text = String::new();
        for (atom, coefficient) in positive.into_iter().chain(negative) {
            let bare = coefficient.abs() == 1 && (*coefficient > 0 || !text.is_empty());
            let factor = match atom {
                Atom::Symbol(symbol) => name(*symbol),
                Atom::Floor(floor) => {
                    let simple = matches!(floor.0.as_shifted_symbol(), Some((_, 0)));
                    let dividend = if simple { floor.0.show(name) } else { format!("({})", floor.0.show(name)) };
                    if bare { format!("{dividend}//{}", floor.1) } else { format!("({dividend}//{})", floor.1) }
                }
            };
            let term = if coefficient.abs() == 1 { factor } else { format!("{}*{factor}", coefficient.abs()) };
            push_signed(&mut text, *coefficient < 0, &term);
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
    fn from(atom: Atom) -> Self {
        Self { terms: smallvec![(atom, 1)], constant: 0 }
    }
}

impl From<Symbol> for Affine {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<i128> for Affine {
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

    fn add(self, other: T) -> Affine {
        let other = other.into();
        let constant = fit(self.constant.checked_add(other.constant));
        if other.terms.is_empty() {
            return Affine { terms: self.terms, constant };
        }
        Affine::from_terms(self.terms.into_iter().chain(other.terms), constant)
    }
}

impl<T: Into<Affine>> Sub<T> for Affine {
    type Output = Affine;

    fn sub(self, other: T) -> Affine {
        self + -other.into()
    }
}

impl Mul<i128> for Affine {
    type Output = Affine;

    fn mul(mut self, factor: i128) -> Affine {
        if factor == 0 {
            return Affine::default();
        }
        for term in &mut self.terms {
            term.1 = fit(term.1.checked_mul(factor));
        }
        Affine { terms: self.terms, constant: fit(self.constant.checked_mul(factor)) }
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
