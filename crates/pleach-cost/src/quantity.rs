//! A cost as a function of the sizes: one closed form, or two between which the data decide.

use num_bigint::BigInt;
use pleach_expr::{Polynomial, Symbol};
use pleach_space::Count;
use std::iter::Sum;

/// A number of iterations, flops or bytes. `Default` is exactly 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quantity {
    /// No run has less.
    pub least: Count,
    /// No run has more. None if only the data bound it, as they do the trips of a `while`.
    pub most: Option<Count>,
}

impl Quantity {
    /// The closed form, if the bounds are one.
    pub fn exact(&self) -> Option<&Count> {
        self.most.as_ref().filter(|&most| *most == self.least)
    }

    /// The upper bound if there is one, and else the lower.
    pub fn greatest_known(&self) -> &Count {
        self.most.as_ref().unwrap_or(&self.least)
    }

    /// Both bounds at some values of the parameters.
    pub fn evaluate(&self, value: &impl Fn(Symbol) -> i128) -> (BigInt, Option<BigInt>) {
        (self.least.evaluate(value), self.most.as_ref().map(|most| most.evaluate(value)))
    }

    /// The quantity with `change` applied to each bound.
    pub fn map(&self, change: impl Fn(&Count) -> Count) -> Self {
        Self { least: change(&self.least), most: self.most.as_ref().map(change) }
    }

    pub(crate) fn times(&self, factor: impl Into<BigInt>) -> Self {
        let factor = Polynomial::constant(factor);
        self.map(|count| count * &factor)
    }

    /// The quantity of something that may not happen at all, unless it is `certain`.
    pub(crate) fn if_it_runs(self, certain: bool) -> Self {
        if certain { self } else { Self { least: Count::default(), ..self } }
    }
}

impl Default for Quantity {
    fn default() -> Self {
        Count::default().into()
    }
}

impl From<Count> for Quantity {
    fn from(count: Count) -> Self {
        Self { least: count.clone(), most: Some(count) }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let (least, most): (Vec<_>, Vec<_>) = terms.map(|term| (term.least, term.most)).unzip();
        Self { least: least.iter().sum(), most: most.iter().map(Option::as_ref).sum() }
    }
}
