//! Sums a polynomial over the points of a conjunction, one variable at a time.
//!
//! W. Pugh, "Counting solutions to Presburger formulas: how and why", 1994.
//!
//! Each floor division of a counted symbol becomes a variable, which the others decide, so the count stays. An equality
//! removes a variable. Any other is summed between each pair of its bounds, where those are the tightest. If a bound
//! would divide another variable, as `2*j <= i` does for `j`, that one is first split into its residues.

use super::{Count, Uncounted};
use crate::{Conjunction, Constraint, GaveUp, Relation};
use itertools::{Itertools, iproduct};
use num_integer::Integer;
use pleach_expr::{Affine, Atom, Polynomial, Symbol};

/// The most variables, which bounds the depth of the recursion and the degree of the sum.
const MOST_VARIABLES: usize = 40;
/// Products of two coefficients, and of one and a constant, stay within `i128` below these.
const LARGEST_COEFFICIENT: i128 = 1 << 40;
const LARGEST_CONSTANT: i128 = 1 << 80;

type Done = Result<(), Uncounted>;

/// The sum so far, and the steps left.
pub(super) struct Counter {
    pub total: Count,
    steps: usize,
}

/// The sum of `weight` over the values of `variables` in `piece`, where no floor holds one of them.
#[derive(Clone)]
struct Summation {
    piece: Conjunction,
    weight: Polynomial,
    variables: Vec<Symbol>,
}

impl Counter {
    pub fn new(steps: usize) -> Self {
        Self { total: Count::default(), steps }
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), GaveUp> {
        self.steps = self.steps.checked_sub(steps).ok_or(GaveUp::OutOfBudget)?;
        Ok(())
    }

    /// Adds the points of `piece`.
    pub fn add(&mut self, piece: &Conjunction, symbols: &[Symbol]) -> Done {
        let summation = Summation::new(piece, symbols);
        if summation.variables.len() > MOST_VARIABLES {
            return Err(GaveUp::OutOfBudget.into());
        }
        self.case(summation)
    }

    /// Adds a summation that may be empty, or have more bounds than it needs.
    fn case(&mut self, summation: Summation) -> Done {
        self.spend(1)?;
        if summation.piece.is_empty() {
            return Ok(());
        }
        self.sum(Summation { piece: summation.piece.gist(&Conjunction::universe()), ..summation })
    }

    fn sum(&mut self, summation: Summation) -> Done {
        // Each loop of a deep nest can double the terms.
        self.spend(1 + summation.weight.term_count().pow(2) / 256)?;
        let is_large =
            |form: &Affine| form.largest_coefficient() > LARGEST_COEFFICIENT || form.offset().abs() > LARGEST_CONSTANT;
        if summation.piece.constraints().iter().any(|constraint| is_large(constraint.form())) {
            return Err(GaveUp::Overflow.into());
        } else if summation.piece.is_plainly_empty() {
            return Ok(());
        } else if let Some(reduced) = summation.without_equality() {
            return self.sum(reduced);
        }
        let Some(&variable) = summation.variables.iter().rev().min_by_key(|&&variable| summation.cases(variable))
        else {
            self.total.extend([(summation.piece, summation.weight)]);
            return Ok(());
        };
        let Some((other, period)) = summation.periods(variable).next() else {
            return self.between(&summation, variable);
        };
        // A variable with fewer values than residues is split into its values.
        if let (Some(least), Some(greatest)) = summation.piece.range_of(&other.into())
            && greatest - least < period
        {
            return (least..=greatest).try_for_each(|value| self.case(summation.fixed(other, &value.into())));
        }
        (0..period)
            .try_for_each(|residue| self.case(summation.changed(other, &(Affine::from(other) * period + residue))))
    }

    /// Sums over a variable whose bounds divide no other.
    fn between(&mut self, summation: &Summation, variable: Symbol) -> Done {
        let (lower, upper) = summation.bounds(variable);
        if lower.is_empty() || upper.is_empty() {
            return if summation.piece.is_empty() { Ok(()) } else { Err(Uncounted::Unbounded) };
        }
        let others = summation.piece.constraints().iter().filter(|other| other.form().coefficient(variable) == 0);
        let others: Conjunction = others.cloned().collect();
        for ((a, first), (b, last)) in iproduct!(lower.iter().enumerate(), upper.iter().enumerate()) {
            // Of equal bounds the first counts.
            let mut piece = others.with(Constraint::at_most(first, last));
            piece.extend(
                lower.iter().enumerate().map(|(k, bound)| Constraint::at_most(bound + i128::from(k < a), first)),
            );
            piece.extend(
                upper.iter().enumerate().map(|(k, bound)| Constraint::at_most(last + i128::from(k < b), bound)),
            );
            let is_plain = lower.len() * upper.len() == 1 && !(last - first).mentions(|it| summation.is_variable(it));
            let weight = summation.weight.summed(variable, first, last);
            let rest = Summation { piece, weight, variables: summation.besides(variable) };
            if is_plain { self.sum(rest) } else { self.case(rest) }?;
        }
        Ok(())
    }
}

impl Summation {
    fn new(piece: &Conjunction, symbols: &[Symbol]) -> Self {
        let last = piece.symbols().into_iter().chain(symbols.iter().copied()).max();
        let first = if let Some(Symbol::Aux(last)) = last { last + 1 } else { 0 };
        let mut floors = Floors { symbols, first, named: Vec::new(), definitions: Conjunction::universe() };
        let linear = piece.constraints().iter().map(|it| Constraint::new(floors.replace(it.form()), it.relation()));
        let piece = linear.collect::<Conjunction>().intersect(&floors.definitions);
        let quotients = (first..).take(floors.named.len()).map(Symbol::Aux);
        Self { piece, weight: Polynomial::constant(1), variables: symbols.iter().copied().chain(quotients).collect() }
    }

    fn is_variable(&self, symbol: Symbol) -> bool {
        self.variables.contains(&symbol)
    }

    fn besides(&self, variable: Symbol) -> Vec<Symbol> {
        self.variables.iter().copied().filter(|&other| other != variable).collect()
    }

    /// The same sum with `value`, which holds the variable, in its place.
    fn changed(&self, variable: Symbol, value: &Affine) -> Self {
        let replace = |symbol| (symbol == variable).then(|| value.clone());
        let (piece, weight) = (self.piece.substitute(&replace), self.weight.substitute(&replace));
        Self { piece, weight, variables: self.variables.clone() }
    }

    /// The part of the sum in which `variable` is `value`.
    fn fixed(&self, variable: Symbol, value: &Affine) -> Self {
        Self { variables: self.besides(variable), ..self.changed(variable, value) }
    }

    /// One step of Euclid's algorithm on the coefficients of an equality, the last of which removes a variable.
    fn without_equality(&self) -> Option<Self> {
        let equalities = self.piece.constraints().iter().filter(|it| it.relation() == Relation::Zero);
        let terms = iproduct!(equalities.map(Constraint::form), self.variables.iter().copied());
        let (form, variable) = terms
            .filter(|&(form, variable)| form.coefficient(variable) != 0)
            .min_by_key(|&(form, variable)| form.coefficient(variable).abs())?;
        let times = form.coefficient(variable);
        let rest = Affine::from(variable) * times - form;
        if self.variables.iter().all(|&other| rest.coefficient(other) % times == 0) {
            // What is left of the equality says that the division is exact.
            return Some(self.fixed(variable, &rest.floor_div(times)));
        }
        let multiples = self.variables.iter().map(|&other| (Atom::Symbol(other), rest.coefficient(other) / times));
        Some(self.changed(variable, &(Affine::from_terms(multiples, 0) + variable)))
    }

    /// The forms that bound `variable`, with its coefficient in each.
    fn bounding(&self, variable: Symbol) -> impl Iterator<Item = (&Affine, i128)> {
        let forms = self.piece.constraints().iter().map(Constraint::form);
        forms.map(move |form| (form, form.coefficient(variable))).filter(|bound| bound.1 != 0)
    }

    fn bounds(&self, variable: Symbol) -> (Vec<Affine>, Vec<Affine>) {
        self.bounding(variable).partition_map(|(form, times)| {
            let rest = form - Affine::from(variable) * times;
            if times > 0 {
                itertools::Either::Left((-rest).ceil_div(times))
            } else {
                itertools::Either::Right(rest.floor_div(-times))
            }
        })
    }

    /// The other variables that the bounds of `variable` divide, each with the period of the remainders.
    fn periods(&self, variable: Symbol) -> impl Iterator<Item = (Symbol, i128)> {
        let period = move |other: Symbol| {
            let periods =
                self.bounding(variable).map(|(form, times)| times.abs() / times.gcd(&form.coefficient(other)));
            (other, periods.fold(1, |all: i128, period| all.lcm(&period).min(LARGEST_COEFFICIENT)))
        };
        self.variables.iter().copied().map(period).filter(|&(_, period)| period > 1)
    }

    /// Into how many cases summing over `variable` splits the sum.
    fn cases(&self, variable: Symbol) -> i128 {
        let sides =
            [1, -1].map(|sign| self.bounding(variable).filter(|bound| bound.1.signum() == sign).count() as i128);
        self.periods(variable).fold(sides[0] * sides[1], |cases, (_, period)| cases.saturating_mul(period + 1))
    }
}

/// Gives each floor division of `symbols` a variable, from `Symbol::Aux(first)` on.
struct Floors<'a> {
    symbols: &'a [Symbol],
    first: u32,
    named: Vec<Atom>,
    definitions: Conjunction,
}

impl Floors<'_> {
    fn replace(&mut self, form: &Affine) -> Affine {
        Affine::from_terms(form.terms().iter().map(|(atom, times)| (self.name(atom), *times)), form.offset())
    }

    fn name(&mut self, atom: &Atom) -> Atom {
        let Atom::Floor(floor) = atom else { return atom.clone() };
        if !atom.mentions(&|symbol| self.symbols.contains(&symbol)) {
            return atom.clone();
        }
        let known = self.named.iter().position(|named| named == atom);
        let quotient = Symbol::Aux(self.first + known.unwrap_or(self.named.len()) as u32);
        if known.is_none() {
            self.named.push(atom.clone());
            let remainder = self.replace(&floor.0) - Affine::from(quotient) * floor.1;
            self.definitions.extend([Constraint::at_most(0, &remainder), Constraint::less(remainder, floor.1)]);
        }
        Atom::Symbol(quotient)
    }
}
