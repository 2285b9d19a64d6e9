//! Lexicographic minima and maxima of unions, as relations and as piecewise quasi-affine functions.
//!
//! The maximum of `{ [i] -> [j] : 0 <= 2j <= i }` is the function `{ [i] -> [floor(i/2)] : i >= 0 }`.

use super::{Error, Params, Result, Tuple, Union, budget, coordinate};
use crate::{Cell, NoExtremum};
use itertools::Itertools;
use pleach_expr::{Direction, Symbol};

/// Piecewise quasi-affine functions whose values are points of the last of `N` tuples.
///
/// They depend on the parameters, and on the first tuple if there are two.
#[derive(Clone, Debug)]
pub struct Piecewise<const N: usize> {
    params: Params,
    cells: Vec<([Tuple; N], Cell)>,
}

/// The symbols of the last tuple.
fn outputs(tuples: &[Tuple]) -> impl Iterator<Item = Symbol> {
    tuples.last().into_iter().flat_map(|last| 0..last.arity()).map(|at| coordinate(tuples.len() - 1, at))
}

impl<const N: usize> Piecewise<N> {
    /// The names of the parameters.
    pub fn params(&self) -> impl ExactSizeIterator<Item = &str> {
        self.params.iter().map(|name| &**name)
    }

    /// The cases, in the symbols of [`Union::new`]. Those with the same tuples have disjoint domains.
    pub fn cells(&self) -> &[([Tuple; N], Cell)] {
        &self.cells
    }

    /// The functions as a set or a relation. No query.
    pub fn graph(&self) -> Result<Union<N>> {
        let parts = self.cells.iter().map(|(tuples, cell)| Ok((tuples.clone(), cell.graph(outputs(tuples)))));
        Union::collect(self.params.clone(), parts)
    }
}

impl<const N: usize> Union<N> {
    /// The least point of each last tuple, for each value of the parameters and each first point of a pair.
    ///
    /// It costs what [`Set::first`](crate::Set::first) does, and fails with [`Error::Unbounded`] if there is no least.
    pub fn lexmin_function(&self) -> Result<Piecewise<N>> {
        self.first(Direction::Ascending)
    }

    /// Like [`lexmin_function`](Self::lexmin_function), for the greatest point.
    pub fn lexmax_function(&self) -> Result<Piecewise<N>> {
        self.first(Direction::Descending)
    }

    /// The graph of [`lexmin_function`](Self::lexmin_function).
    pub fn lexmin(&self) -> Result<Self> {
        self.lexmin_function()?.graph()
    }

    /// The graph of [`lexmax_function`](Self::lexmax_function).
    pub fn lexmax(&self) -> Result<Self> {
        self.lexmax_function()?.graph()
    }

    fn first(&self, direction: Direction) -> Result<Piecewise<N>> {
        let (budget, mut cells) = (&budget(), Vec::new());
        for (tuples, set) in &self.parts {
            let order = outputs(tuples).map(|symbol| (symbol, direction)).collect_vec();
            let found = set.first_within(&order, budget).map_err(|error| match error {
                NoExtremum::GaveUp(why) => why.into(),
                NoExtremum::Unbounded(symbol) => {
                    let coordinate = outputs(tuples).take_while(|&other| other != symbol).count();
                    Error::Unbounded { tuple: tuples[tuples.len() - 1].clone(), coordinate }
                }
            })?;
            cells.extend(found.into_iter().map(|cell| (tuples.clone(), cell)));
        }
        Ok(Piecewise { params: self.params.clone(), cells })
    }
}
