//! Unions, functions and points in isl's notation.
//!
//! Coordinates keep their labels, with primes where two would clash: `{ S[i] -> S[i'] : 0 <= i < i' }`.

use crate::named::coordinate;
use crate::print::Comparison;
use crate::{Conjunction, Constraint, Piecewise, Set, Tuple, Union, Witness};
use itertools::Itertools;
use pleach_expr::{Affine, Atom, BinaryOp, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::{self, Display, Formatter};

/// The distinct names of the symbols of one part.
struct Names(FxHashMap<Symbol, String>);

impl Names {
    fn new(params: &[&str], tuples: &[Tuple]) -> Self {
        let params = params.iter().zip(0..).map(|(&name, at)| (Symbol::Param(at), name.to_owned()));
        let coordinates = tuples.iter().zip(["i", "o"]).enumerate().flat_map(|(side, (tuple, letter))| {
            let name =
                move |at: usize, label: Option<&str>| label.map_or_else(|| format!("{letter}{at}"), str::to_owned);
            tuple.labels().enumerate().map(move |(at, label)| (coordinate(side, at), name(at, label)))
        });
        let mut taken = FxHashSet::default();
        let distinct = params.chain(coordinates).map(|(symbol, mut name)| {
            while !taken.insert(name.clone()) {
                name.push('\'');
            }
            (symbol, name)
        });
        Self(distinct.collect())
    }

    fn tuple(&self, side: usize, tuple: &Tuple) -> String {
        spell(tuple, &mut (0..).map(|at| &self.0[&coordinate(side, at)]))
    }

    fn form(&self, form: &Affine) -> String {
        form.spell(&|atom, times, _| {
            let (factor, sign) = match atom {
                Atom::Symbol(symbol) => (self.0[symbol].clone(), ""),
                Atom::Floor(floor) => (format!("floor({}/{})", self.factor(&floor.0), floor.1), "*"),
            };
            if times == 1 { factor } else { format!("{times}{sign}{factor}") }
        })
    }

    fn factor(&self, form: &Affine) -> String {
        if matches!(form.as_shifted_symbol(), Some((_, 0))) {
            self.form(form)
        } else {
            format!("({})", self.form(form))
        }
    }

    /// The left side, the operator and the right side.
    fn comparison(&self, constraint: &Constraint) -> (String, BinaryOp, String) {
        let Comparison { left, modulus, op, right } = Comparison::of(constraint);
        let left = modulus.map_or_else(|| self.form(&left), |modulus| format!("{} mod {modulus}", self.factor(&left)));
        (left, op, self.form(&right))
    }

    /// The constraints, with a lower and an upper bound that follow one another as a chain.
    fn conjunction(&self, piece: &Conjunction) -> String {
        use BinaryOp::{Eq, Ge, Gt, Le, Lt};
        let mut comparisons = piece.constraints().iter().map(|constraint| self.comparison(constraint)).peekable();
        let chains = std::iter::from_fn(|| {
            let (left, op, right) = comparisons.next()?;
            let closes =
                |next: &(String, BinaryOp, String)| matches!((op, next.1), (Ge | Gt, Le | Lt)) && next.0 == left;
            Some(match comparisons.next_if(closes) {
                Some((_, up, upper)) => {
                    format!("{right} {} {left} {} {upper}", if op == Ge { "<=" } else { "<" }, up.name())
                }
                None => format!("{left} {} {right}", if op == Eq { "=" } else { op.name() }),
            })
        });
        chains.collect_vec().join(" and ")
    }

    /// A part, given the text of its tuples.
    fn part(&self, mut tuples: impl Iterator<Item = String>, set: &Set) -> String {
        let tuples = tuples.join(" -> ");
        let condition = match set.pieces() {
            _ if set.is_universe() && !tuples.is_empty() => return tuples,
            _ if set.is_universe() => "true".into(),
            [only] => self.conjunction(only),
            pieces => pieces.iter().map(|piece| format!("({})", self.conjunction(piece))).join(" or "),
        };
        format!("{tuples} : {condition}").trim_start().into()
    }
}

/// `tuple` with the next of `coordinates` in its places.
fn spell(tuple: &Tuple, coordinates: &mut dyn Iterator<Item = impl Display>) -> String {
    let inside = match tuple.pair() {
        Some(pair) => pair.iter().map(|half| spell(half, coordinates)).join(" -> "),
        None => coordinates.take(tuple.arity()).join(", "),
    };
    format!("{}[{inside}]", tuple.name().unwrap_or_default())
}

fn write_union(f: &mut Formatter<'_>, params: &[&str], mut parts: impl Iterator<Item = String>) -> fmt::Result {
    if !params.is_empty() {
        write!(f, "[{}] -> ", params.join(", "))?;
    }
    match parts.join("; ") {
        parts if parts.is_empty() => f.write_str("{ }"),
        parts => write!(f, "{{ {parts} }}"),
    }
}

impl Display for Tuple {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&Names::new(&[], std::slice::from_ref(self)).tuple(0, self))
    }
}

impl<const N: usize> Display for Union<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let params = self.params().collect_vec();
        let parts = self.parts().map(|(tuples, set)| {
            let names = Names::new(&params, tuples);
            names.part(tuples.iter().enumerate().map(|(side, tuple)| names.tuple(side, tuple)), set)
        });
        // Without a part, isl would take a set of parameters for a set of points.
        write_union(f, &params, parts.pad_using(usize::from(N == 0), |_| ": false".into()))
    }
}

impl<const N: usize> fmt::Debug for Union<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl<const N: usize> Display for Piecewise<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let params = self.params().collect_vec();
        let parts = self.cells().iter().map(|(tuples, cell)| {
            let names = Names::new(&params, tuples);
            let mut values = cell.values.iter().map(|value| names.form(value));
            let spelled =
                |(side, tuple)| if side + 1 == N { spell(tuple, &mut values) } else { names.tuple(side, tuple) };
            names.part(tuples.iter().enumerate().map(spelled), &cell.domain)
        });
        write_union(f, &params, parts)
    }
}

/// The set or relation with just this element.
impl<const N: usize> Display for Witness<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let points = self.points.iter().map(|(tuple, values)| spell(tuple, &mut values.iter())).join(" -> ");
        let values = self.params.iter().map(|(name, value)| format!("{name} = {value}")).join(" and ");
        let part = if values.is_empty() && N > 0 { points } else { format!("{points} : {values}").trim().into() };
        write_union(f, &self.params.keys().map(String::as_str).collect_vec(), [part].into_iter())
    }
}
