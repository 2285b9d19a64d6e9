//! Divisions that take few values, and so can be taken one value at a time.
//!
//! Over `x in 0..512`, the `(x + 1)//512` in `(x + 1) % 512` is 0 but for the last point, where it is 1.

use pleach_expr::{Affine, Atom};
use pleach_space::Constraint;

/// A dividend that stays within a period or two of its range has no quotient further from 0.
pub(crate) const SMALL_QUOTIENT: i128 = 2;

/// A floor division whose dividend has the smallest coefficients. The normal form has `(511*x)//512 - x` for `-x//512`.
pub(crate) struct Division<'a> {
    atom: &'a Atom,
    dividend: Affine,
    pub divisor: i128,
    /// The atom minus the quotient.
    whole: Affine,
}

impl<'a> Division<'a> {
    /// The divisions among the terms of a form.
    pub fn of(form: &'a Affine) -> impl Iterator<Item = Self> {
        form.terms().iter().filter_map(|(atom, _)| {
            let Atom::Floor(floor) = atom else { return None };
            let large = floor.0.terms().iter().filter(|term| term.1 > floor.1 / 2);
            let whole = Affine::from_terms(large.map(|term| (term.0.clone(), 1)), 0);
            Some(Self { atom, dividend: &floor.0 - &whole * floor.1, divisor: floor.1, whole })
        })
    }

    pub fn quotient(&self) -> Affine {
        Affine::from(self.atom.clone()) - &self.whole
    }

    /// Says that the quotient is `value`.
    pub fn gives(&self, value: i128) -> [Constraint; 2] {
        let least = value * self.divisor;
        [Constraint::at_most(least, &self.dividend), Constraint::less(&self.dividend, least + self.divisor)]
    }

    /// A form where the quotient is `value`.
    pub fn settle(&self, form: &Affine, value: i128) -> Affine {
        let times = form.terms().iter().find(|term| term.0 == *self.atom).map_or(0, |term| term.1);
        form - (self.quotient() - value) * times
    }
}
