//! Quasi-polynomials: sums of products of symbols and floor divisions, with exact rational coefficients of any size.
//!
//! The sum of `i + 1` over `i` from 0 to `n - 1` is `n*(n + 1)/2`, and every third index below `n` makes `(n + 2)//3`.

use crate::affine::push_signed;
use crate::{Affine, Atom, BinaryOp, ExprId, Exprs, Symbol, Type};
use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Signed, Zero};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Sub};

/// A product of atoms, sorted, with its degree first so that the greatest of a polynomial is its leading one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Monomial(usize, Vec<Reverse<Atom>>);

impl Monomial {
    fn new<'a>(atoms: impl IntoIterator<Item = &'a Atom>) -> Self {
        let mut atoms: Vec<_> = atoms.into_iter().cloned().map(Reverse).collect();
        atoms.sort_by(|a, b| a.0.cmp(&b.0));
        Self(atoms.len(), atoms)
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.1.iter().map(|atom| &atom.0)
    }

    fn over(&self, divisor: &Self) -> Option<Self> {
        let mut rest = self.1.clone();
        for atom in &divisor.1 {
            rest.remove(rest.iter().position(|other| other == atom)?);
        }
        Some(Self(rest.len(), rest))
    }
}

/// A quasi-polynomial, in a normal form in which each floor division is a variable of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Polynomial {
    /// No coefficient is 0, and no factor is common to them all and the denominator.
    terms: BTreeMap<Monomial, BigInt>,
    denominator: BigInt,
}

impl Polynomial {
    fn new(all: impl IntoIterator<Item = (Monomial, BigInt)>, denominator: BigInt) -> Self {
        let mut terms = BTreeMap::<_, BigInt>::new();
        for (monomial, coefficient) in all {
            *terms.entry(monomial).or_default() += coefficient;
        }
        terms.retain(|_, coefficient| !coefficient.is_zero());
        if denominator.is_one() {
            return Self { terms, denominator };
        }
        let common = terms.values().fold(denominator.abs(), |gcd, next| gcd.gcd(next)) * denominator.signum();
        terms.values_mut().for_each(|coefficient| *coefficient /= &common);
        Self { terms, denominator: denominator / common }
    }

    /// A number.
    pub fn constant(value: impl Into<BigInt>) -> Self {
        Self::new([(Monomial::default(), value.into())], BigInt::one())
    }

    /// Whether it has no terms.
    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    /// How many terms it has, multiplied out.
    pub fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// Whether `symbol` is in a term.
    pub fn mentions(&self, symbol: Symbol) -> bool {
        self.terms.keys().flat_map(Monomial::atoms).any(|atom| atom.mentions(&|other| other == symbol))
    }

    /// The value, if it mentions no symbol.
    pub fn as_constant(&self) -> Option<BigRational> {
        let is_constant = self.terms.keys().all(|monomial| monomial.0 == 0);
        is_constant.then(|| BigRational::new(self.terms.values().sum(), self.denominator.clone()))
    }

    /// The terms of the highest degree.
    pub fn leading(&self) -> Self {
        let degree = self.terms.keys().next_back().map(|monomial| monomial.0);
        let terms = self.terms.clone().into_iter().filter(|term| Some(term.0.0) == degree);
        Self::new(terms, self.denominator.clone())
    }

    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        self.map_atoms(&|atom| Self::from(&Affine::from(atom.clone()).substitute(value)))
    }

    /// The value at a point.
    pub fn evaluate(&self, value: &impl Fn(Symbol) -> i128) -> BigRational {
        self.substitute(&|symbol| Some(value(symbol).into())).as_constant().expect("every symbol has a value")
    }

    /// The polynomial as an `f64`, which cannot wrap around.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        let mut terms = Vec::new();
        for (monomial, times) in &self.terms {
            let times = exprs.real(BigRational::new(times.clone(), self.denominator.clone()).into(), Type::F64);
            terms.push(monomial.atoms().fold(times, |product, atom| {
                let factor = exprs.from_affine(&atom.clone().into());
                let factor = exprs.cast(Type::F64, factor);
                exprs.binary(BinaryOp::Mul, product, factor)
            }));
        }
        exprs.fold(BinaryOp::Add, terms).unwrap_or_else(|| exprs.real(0.into(), Type::F64))
    }

    /// The polynomial in which each floor division is the average that it keeps to: `n//2` is `n/2 - 1/4`.
    pub fn smoothed(&self) -> Self {
        self.map_atoms(&|atom| match atom {
            Atom::Symbol(_) => Self::from(&Affine::from(atom.clone())),
            Atom::Floor(floor) => Self::from(&(&floor.0 * 2 + (1 - floor.1))).smoothed().over(2 * floor.1),
        })
    }

    /// The sum over `symbol` from `first` to `last`, which must not be below `first - 1`. No floor may hold the symbol.
    pub fn summed(&self, symbol: Symbol, first: &Affine, last: &Affine) -> Self {
        let (atom, variable) = (Atom::Symbol(symbol), Self::from(&symbol.into()));
        let at = |of: &Self, value: &Affine| of.substitute(&|other| (other == symbol).then(|| value.clone()));
        let (mut rest, mut running) = (self.clone(), Self::default());
        while let Some((power, factor)) = rest.by_powers(&atom).pop_last().filter(|highest| highest.0 > 0) {
            let term = (&factor * &(0..=power).map(|_| variable.clone()).product()).over(power + 1);
            rest = &(&rest - &term) + &at(&term, &(Affine::from(symbol) - 1));
            running = &running + &term;
        }
        &(&at(&running, last) - &at(&running, &(first - 1))) + &(&rest * &Self::from(&(last - first + 1)))
    }

    /// What long division by a `divisor` other than 0 gives, without the remainder.
    pub fn quotient(&self, divisor: &Self) -> Self {
        let (top, scale) = divisor.terms.last_key_value().expect("a polynomial is divided by zero");
        if divisor.terms.len() == 1 {
            let terms = self.terms.iter().filter_map(|(m, times)| Some((m.over(top)?, times * &divisor.denominator)));
            return Self::new(terms, scale * &self.denominator);
        }
        let (mut rest, mut quotient) = (self.clone(), Self::default());
        while let Some((monomial, times)) = rest.terms.iter().rev().find_map(|(m, times)| Some((m.over(top)?, times))) {
            let term = Self::new([(monomial, times * &divisor.denominator)], scale * &rest.denominator);
            (rest, quotient) = (&rest - &(&term * divisor), &quotient + &term);
        }
        quotient
    }

    /// The polynomial in the kernel language, with the factors that hold one atom each taken out: `8*m*(n + 2)`.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        if self.is_zero() {
            return "0".into();
        }
        let (mut rest, mut factors) = (self.clone(), Vec::new());
        for atom in self.terms.keys().flat_map(Monomial::atoms).collect::<BTreeSet<_>>() {
            let mut counts = BTreeMap::<_, usize>::new();
            for monomial in rest.terms.keys() {
                *counts.entry(monomial.atoms().filter(|&other| other == atom).count()).or_default() += 1;
            }
            let (&least, count) = counts.first_key_value().expect("the polynomial has terms");
            // Long division is slow, and a factor in this atom leaves as many terms with each of its powers.
            let may_factor = counts.len() > 1 && counts.values().all(|other| other == count);
            if least == 0 && !may_factor {
                continue;
            }
            let cofactor = &rest.by_powers(atom)[&least];
            let shared = Self::new([(Monomial::new(vec![atom; least]), BigInt::one())], BigInt::one());
            rest = rest.quotient(&shared);
            factors.push(shared);
            if may_factor {
                let own = rest.quotient(cofactor).primitive();
                let others = rest.quotient(&own);
                if own.terms.len() == counts.len() && &own * &others == rest {
                    rest = others;
                    factors.push(own);
                }
            }
        }
        let scale = rest.quotient(&rest.primitive());
        factors.push(rest.primitive());
        factors.insert(0, Self::constant(scale.terms.values().sum::<BigInt>()));
        factors.retain(|factor| *factor != Self::constant(1));
        let is_alone = factors.len() == 1 && scale.denominator.is_one();
        let factor = |factor: &Self| match factor.show_sum(name, is_alone) {
            sum if factor.terms.len() > 1 && !is_alone => format!("({sum})"),
            sum => sum,
        };
        let product =
            if factors.is_empty() { "1".into() } else { factors.iter().map(factor).collect::<Vec<_>>().join("*") };
        if scale.denominator.is_one() { product } else { format!("{product}/{}", scale.denominator) }
    }

    /// The terms, the leading one first, without the denominator.
    fn show_sum(&self, name: &impl Fn(Symbol) -> String, is_alone: bool) -> String {
        let mut text = String::new();
        for (monomial, coefficient) in self.terms.iter().rev() {
            let is_bare = (is_alone || self.terms.len() > 1) && monomial.0 == 1 && coefficient.is_one();
            let power = |run: &[Reverse<Atom>]| {
                let base = Affine::from(run[0].0.clone()).show(name);
                let base = if is_bare || matches!(run[0].0, Atom::Symbol(_)) { base } else { format!("({base})") };
                if run.len() > 1 { format!("{base}**{}", run.len()) } else { base }
            };
            let number = (!coefficient.abs().is_one() || monomial.0 == 0).then(|| coefficient.abs().to_string());
            let factors: Vec<_> = number.into_iter().chain(monomial.1.chunk_by(Reverse::eq).map(power)).collect();
            push_signed(&mut text, coefficient.is_negative(), &factors.join("*"));
        }
        text
    }

    /// The multiple whose coefficients are coprime integers, and whose leading one is positive.
    fn primitive(&self) -> Self {
        let sign = self.terms.values().next_back().map_or(BigInt::one(), BigInt::signum);
        Self::new(self.terms.clone(), self.terms.values().fold(BigInt::zero(), |gcd, next| gcd.gcd(next)) * sign)
    }

    fn over(self, divisor: impl Into<BigInt>) -> Self {
        Self::new(self.terms, self.denominator * divisor.into())
    }

    /// What multiplies each power of `atom`.
    fn by_powers(&self, atom: &Atom) -> BTreeMap<usize, Self> {
        let mut powers = BTreeMap::<usize, Vec<_>>::new();
        for (monomial, coefficient) in &self.terms {
            let rest = Monomial::new(monomial.atoms().filter(|&other| other != atom));
            powers.entry(monomial.0 - rest.0).or_default().push((rest, coefficient.clone()));
        }
        powers.into_iter().map(|(power, terms)| (power, Self::new(terms, self.denominator.clone()))).collect()
    }

    fn map_atoms(&self, value: &dyn Fn(&Atom) -> Self) -> Self {
        let term = |(monomial, coefficient): (&Monomial, &BigInt)| {
            monomial.atoms().fold(Self::constant(coefficient.clone()), |product, atom| &product * &value(atom))
        };
        self.terms.iter().map(term).sum::<Self>().over(self.denominator.clone())
    }

    fn scaled_terms(&self, factor: &BigInt) -> impl Iterator<Item = (Monomial, BigInt)> {
        self.terms.iter().map(move |(monomial, coefficient)| (monomial.clone(), coefficient * factor))
    }
}

impl Default for Polynomial {
    fn default() -> Self {
        Self::constant(0)
    }
}

impl From<&Affine> for Polynomial {
    fn from(form: &Affine) -> Self {
        let terms = form.terms().iter().map(|(atom, coefficient)| (Monomial::new([atom]), BigInt::from(*coefficient)));
        Self::new(terms.chain([(Monomial::default(), form.offset().into())]), BigInt::one())
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: Self) -> Polynomial {
        let terms = self.scaled_terms(&other.denominator).chain(other.scaled_terms(&self.denominator));
        Polynomial::new(terms, (&self.denominator).mul(&other.denominator))
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: Self) -> Polynomial {
        self + &other.clone().over(-1)
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        let pairs = self.terms.iter().flat_map(|a| other.terms.iter().map(move |b| (a, b)));
        let terms = pairs.map(|(a, b)| (Monomial::new(a.0.atoms().chain(b.0.atoms())), a.1 * b.1));
        Polynomial::new(terms, &self.denominator * &other.denominator)
    }
}

impl Sum for Polynomial {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(|sum, term| &sum + &term).unwrap_or_default()
    }
}

impl Product for Polynomial {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.fold(Self::constant(1), |product, factor| &product * &factor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const I: Symbol = Symbol::Index(0);
    const N: Symbol = Symbol::Param(0);

    fn product<const COUNT: usize>(forms: [Affine; COUNT]) -> Polynomial {
        forms.iter().map(Polynomial::from).product()
    }

    fn show(polynomial: &Polynomial) -> String {
        polynomial.show(&|symbol| if symbol == N { "n" } else { "m" }.into())
    }

    #[test]
    fn powers_sum_in_closed_form() {
        let squares = product([I.into(), I.into()]).summed(I, &1.into(), &N.into());
        assert_eq!(show(&squares), "n*(2*n**2 + 3*n + 1)/6");
        let n = BigInt::from(i64::MAX);
        assert_eq!(squares.evaluate(&|_| i64::MAX.into()), BigRational::new(&n * (&n + 1) * (&n * 2 + 1), 6.into()));
    }

    #[test]
    fn products_print_as_products_and_divide() {
        let (n, m) = (Affine::from(N), Affine::from(Symbol::Param(1)));
        let volume = product([&n * 8 + 16, m.clone(), (&m + 2).floor_div(3)]);
        assert_eq!(show(&volume), "8*(n + 2)*m*((m + 2)//3)");
        assert_eq!(show(&volume.smoothed().quotient(&product([&n + 2, m.clone()]))), "8*(m + 1)/3");
        assert_eq!(show(&(&product([n.clone(), m.clone()]) - &product([&n * 2 + &m]))), "n*m - 2*n - m");
        assert_eq!(show(&product([(-3).into()])), "-3");
    }
}
