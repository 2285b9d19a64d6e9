//! Arithmetic on affine forms that constraints need, such as seeing `t % 3 - 1` in `t - 3*(t//3) - 1`.

use crate::GaveUp;
use num_integer::Integer;
use pleach_expr::{Affine, Atom, Symbol};

/// Sums of a few products of numbers up to this size stay within `i128`.
pub const SMALL: u128 = 1 << 62;

/// Whether no number in `form` is above [`SMALL`] in magnitude.
pub fn is_small(form: &Affine) -> bool {
    let small = |value: i128| value.unsigned_abs() <= SMALL;
    let small_atom = |atom: &Atom| as_floor(atom).is_none_or(|(dividend, by)| small(by) && is_small(dividend));
    small(form.offset()) && form.terms().iter().all(|(atom, coefficient)| small(*coefficient) && small_atom(atom))
}

/// The most terms of a tame form, those inside floor divisions included.
pub const MOST_TERMS: usize = 4096;

/// How deep the floor divisions of a tame form may nest.
pub const DEEPEST_FLOOR: usize = 24;

/// Passes a form that is small and within [`MOST_TERMS`] and [`DEEPEST_FLOOR`], and tells how many terms it has.
///
/// Floor divisions share their dividends, so without this check a few steps could make a form too large to walk.
pub fn tame(form: &Affine) -> Result<usize, GaveUp> {
    fn count(form: &Affine, depth: usize, so_far: usize) -> Option<usize> {
        let so_far = Some(so_far + form.terms().len()).filter(|&all| all <= MOST_TERMS && depth <= DEEPEST_FLOOR)?;
        let mut floors = form.terms().iter().rev().map_while(|term| as_floor(&term.0));
        floors.try_fold(so_far, |so_far, floor| count(floor.0, depth + 1, so_far))
    }
    let terms = count(form, 0, 0).ok_or(GaveUp::OutOfBudget)?;
    if is_small(form) { Ok(terms) } else { Err(GaveUp::Overflow) }
}

/// The greatest common divisor of `number` and the coefficients of `form`.
#[inline]
pub fn common_factor(form: &Affine, number: i128) -> i128 {
    if number == 1 || form.terms().iter().any(|term| matches!(term.1, 1 | -1)) {
        return 1;
    }
    form.terms().iter().fold(number, |common, term| common.gcd(&term.1))
}

/// The rank of a symbol's family, below 7, and its number there. The pairs sort as the symbols do.
#[inline]
pub fn family_and_number(symbol: Symbol) -> (u32, u32) {
    match symbol {
        Symbol::Param(number) => (0, number),
        Symbol::Local(number) => (1, number),
        Symbol::Index(number) => (2, number),
        Symbol::Peer(number) => (3, number),
        Symbol::Loop(number) => (4, number),
        Symbol::Axis(number) => (5, number),
        Symbol::Aux(number) => (6, number),
    }
}

/// The substitution that replaces each symbol by `to(symbol)`.
pub fn renaming(to: impl Fn(Symbol) -> Symbol) -> impl Fn(Symbol) -> Option<Affine> {
    move |symbol| Some(to(symbol)).filter(|&new| new != symbol).map(Affine::from)
}

/// The dividend and the divisor of a floor division.
pub fn as_floor(atom: &Atom) -> Option<(&Affine, i128)> {
    match atom {
        Atom::Symbol(_) => None,
        Atom::Floor(floor) => Some((&floor.0, floor.1)),
    }
}

/// Every occurrence of a symbol in `form`, floor divisions included.
pub fn symbols(form: &Affine) -> Vec<Symbol> {
    let within = |(atom, _): &(Atom, i128)| match atom {
        Atom::Symbol(symbol) => vec![*symbol],
        Atom::Floor(floor) => symbols(&floor.0),
    };
    form.terms().iter().flat_map(within).collect()
}

/// `form` with `change` applied to its coefficients and its constant.
pub fn map_numbers(form: &Affine, change: impl Fn(i128) -> i128) -> Affine {
    let terms = form.terms().iter().map(|(atom, coefficient)| (atom.clone(), change(*coefficient)));
    Affine::from_terms(terms, change(form.offset()))
}

/// `form` without its term in `atom`.
pub fn without(form: &Affine, atom: &Atom) -> Affine {
    Affine::from_terms(form.terms().iter().filter(|term| term.0 != *atom).cloned(), form.offset())
}

/// The number nearest to 0 that is congruent to `value`.
pub fn least_residue(value: i128, modulus: i128) -> i128 {
    let residue = value.rem_euclid(modulus);
    if residue > modulus / 2 { residue - modulus } else { residue }
}

/// The number that gives 1 modulo `modulus` when multiplied by `value`, if there is one.
pub fn inverse(value: i128, modulus: i128) -> Option<i128> {
    let bezout = value.rem_euclid(modulus).extended_gcd(&modulus);
    (bezout.gcd == 1).then(|| least_residue(bezout.x, modulus))
}

/// A form that is not negative wherever the small `form` is not, with the floor division in `term` multiplied out:
/// `n - x//4` becomes `4*n - x + 3`. The converse holds too if the term's coefficient is 1 or -1.
pub fn clear_floor(form: &Affine, (atom, times): &(Atom, i128)) -> Option<Affine> {
    let (dividend, divisor) = as_floor(atom)?;
    let slack = if *times < 0 { divisor - 1 } else { 0 };
    Some(without(form, atom) * divisor + (dividend - slack) * *times).filter(is_small)
}

/// A form read as `sign * (dividend % divisor) + rest`.
pub struct Remainder<'a> {
    /// 1 or -1.
    pub sign: i128,
    /// What is divided.
    pub dividend: &'a Affine,
    /// Above 1.
    pub divisor: i128,
    /// The other terms.
    pub rest: Affine,
}

impl<'a> Remainder<'a> {
    /// The first reading of `form` whose `rest` passes `accept`.
    pub fn find(form: &'a Affine, accept: impl Fn(&Affine) -> bool) -> Option<Self> {
        form.terms().iter().find_map(|(atom, coefficient)| {
            let (dividend, divisor) = as_floor(atom).filter(|floor| floor.1 == coefficient.abs() && is_small(form))?;
            let sign = -coefficient.signum();
            let rest = without(form, atom) - dividend * sign;
            accept(&rest).then_some(Self { sign, dividend, divisor, rest })
        })
    }

    /// The reading of `form` as a remainder and a constant.
    pub fn plain(form: &'a Affine) -> Option<Self> {
        Self::find(form, |rest| rest.terms().is_empty())
    }

    /// The remainder at which the form is 0.
    pub fn root(&self) -> Affine {
        &self.rest * -self.sign
    }
}
