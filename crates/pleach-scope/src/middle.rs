//! The middle of a domain, where a subscript that wraps or stops at the edges is plain.
//!
//! Over `x in 0..n`, both `(x + 2) % n` and `min(x + 2, n - 1)` are `x + 2` but for the last two points.

use crate::division::{Division, SMALL_QUOTIENT};
use crate::{Access, Equation, Subscript};
use pleach_expr::{Affine, Symbol};
use pleach_space::Conjunction;

/// What stands in for each size when the middle is looked for.
const TYPICAL_SIZE: i128 = 1 << 30;

/// A case of a subscript.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Middle {
    /// Where it applies.
    pub when: Conjunction,
    /// The subscript's value there, which divides no index.
    pub value: Affine,
}

fn is_index(symbol: Symbol) -> bool {
    !symbol.is_param()
}

impl Equation {
    /// The case that one of its subscripts takes in at least the central half of each range, at large sizes. None if it
    /// has no such case, or no other.
    pub fn middle(&self, access: &Access, axis: usize) -> Option<Middle> {
        let cases = match &access.subscripts[axis] {
            Subscript::Affine(form) if form.mentions_in_floor(is_index) => {
                vec![Middle { when: Conjunction::universe(), value: form.clone() }]
            }
            Subscript::Related { surely, .. } if access.element.is_some() => {
                surely.pieces().iter().filter_map(|piece| solved(piece, Symbol::axis(axis))).collect()
            }
            _ => return None,
        };
        let indices = [self.typical_indices(1)?, self.typical_indices(3)?];
        let [early, late] = indices.each_ref().map(|indices| {
            move |symbol| if let Symbol::Index(depth) = symbol { indices[depth as usize] } else { TYPICAL_SIZE }
        });
        let is_central = |case: &Middle| {
            case.when.constraints().iter().all(|constraint| !constraint.form().mentions_in_floor(is_index))
                && case.when.contains(&early)
                && case.when.contains(&late)
        };
        cases.into_iter().filter_map(|case| case.with_quotients_at(&early)).find(is_central)
    }

    /// Each index, some quarters into its range. One that data bound counts as 0.
    fn typical_indices(&self, quarters: i128) -> Option<Vec<i128>> {
        let index = |depth| {
            let Some((first, last)) = self.index_ranges(depth).into_iter().flatten().next() else { return Some(0) };
            let [first, last] =
                [first, last].map(|end| end.evaluate(&|_| TYPICAL_SIZE).filter(|end| end.abs() < 1 << 62));
            Some(first? + (last? - first?) * quarters / 4)
        };
        (0..self.depth()).map(index).collect()
    }
}

/// The case in which `piece` gives `symbol` one value.
fn solved(piece: &Conjunction, symbol: Symbol) -> Option<Middle> {
    let bounds = piece.bounds(symbol);
    let value = bounds.lower.into_iter().find(|form| bounds.upper.contains(form))?;
    Some(Middle { when: piece.substitute(&|other| (other == symbol).then(|| value.clone())), value })
}

impl Middle {
    /// The part in which each division of an index has the small quotient that it has at `point`.
    fn with_quotients_at(self, point: &impl Fn(Symbol) -> i128) -> Option<Self> {
        let mut divisions = Division::of(&self.value).filter(|division| division.quotient().mentions(is_index));
        divisions.try_fold(self.clone(), |Self { mut when, value }, division| {
            let quotient = division.quotient().evaluate(point).filter(|quotient| quotient.abs() <= SMALL_QUOTIENT)?;
            when.extend(division.gives(quotient));
            Some(Self { when, value: division.settle(&value, quotient) })
        })
    }
}
