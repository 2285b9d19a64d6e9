//! Solving a conjunction for one symbol, as a loop over it needs.
//!
//! For `x`, the constraints `3*x >= n`, `x//4 <= m` and `(x + i) % 2 == 0` give the lower bound `(n + 2)//3`, the upper
//! bound `4*m + 3` and steps of 2 from `i`.

use crate::form::{Remainder, SMALL, clear_floor, inverse, is_small, least_residue, map_numbers, without};
use crate::{Conjunction, Constraint, Relation};
use itertools::Itertools;
use num_integer::Integer;
use pleach_expr::{Affine, Atom, Symbol};

/// The constraints of a conjunction, solved for one symbol. Together they are equivalent to those that mention it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The symbol is at least each of these. An equality gives a lower and an upper bound.
    pub lower: Vec<Affine>,
    /// The symbol is at most each of these.
    pub upper: Vec<Affine>,
    /// `(phase, step)`: the symbol minus `phase` is a multiple of `step`, which is above 1.
    pub stride: Option<(Affine, i128)>,
    /// Constraints on the symbol that fit none of the above, and what the stride demands of the other symbols.
    pub rest: Vec<Constraint>,
}

impl Conjunction {
    /// The constraints that mention `symbol`, solved for it. Asks no solver.
    ///
    /// A constraint in `rest` also gives the plain bound that it implies, if any: `x + x//2 <= n` keeps `x` below about
    /// `2*n/3`.
    pub fn bounds(&self, symbol: Symbol) -> Bounds {
        let mut bounds = Bounds::default();
        for constraint in self.constraints().iter().filter(|constraint| constraint.form().mentions(|s| s == symbol)) {
            if bounds.add_stride(constraint, symbol).is_none() {
                let unsolved = constraint.halves().filter(|half| !bounds.add_bound(half, symbol)).count();
                if unsolved > 0 {
                    bounds.rest.push(constraint.clone());
                }
            }
        }
        bounds
    }
}

impl Bounds {
    /// What the bounds and the stride say of `symbol`, without the rest.
    pub fn solved(&self, symbol: Symbol) -> Conjunction {
        let lower = self.lower.iter().map(|bound| Constraint::at_most(bound, symbol));
        let upper = self.upper.iter().map(|bound| Constraint::at_most(symbol, bound));
        let stride = self.stride.iter().map(|(phase, step)| Constraint::multiple_of(phase - symbol, *step));
        lower.chain(upper).chain(stride).collect()
    }

    /// Adds a bound that follows from `form >= 0`, if there is one, and tells whether the two are equivalent.
    fn add_bound(&mut self, form: &Affine, symbol: Symbol) -> bool {
        if !is_small(form) {
            return false;
        }
        let terms = form.terms().iter().filter(|term| term.0.mentions(&|s| s == symbol)).collect_vec();
        let (cleared, exact) = match terms[..] {
            [] => return false,
            [&(ref atom @ Atom::Symbol(_), times)] => {
                let rest = without(form, atom);
                if times > 0 {
                    push_new(&mut self.lower, (-rest).ceil_div(times));
                } else {
                    push_new(&mut self.upper, rest.floor_div(-times));
                }
                return true;
            }
            [(atom, times)] => {
                let unit = (atom.clone(), times.signum());
                (
                    clear_floor(
                        &(without(form, atom).floor_div(times.abs()) + Affine::from(atom.clone()) * unit.1),
                        &unit,
                    ),
                    true,
                )
            }
            [.., last] => (clear_floor(form, last), last.1.abs() == 1),
        };
        cleared.is_some_and(|form| self.add_bound(&form, symbol)) && exact
    }

    /// Merges `constraint` into the stride, if it sets the remainder of a form that is linear in `symbol`.
    fn add_stride(&mut self, constraint: &Constraint, symbol: Symbol) -> Option<()> {
        let ours = |s| s == symbol;
        let remainder = Remainder::find(constraint.form(), |rest| !rest.mentions(ours))
            .filter(|found| constraint.relation() == Relation::Zero && !found.dividend.mentions_in_floor(ours))?;
        let (root, modulus) = (remainder.root(), remainder.divisor);
        let (phase, step) = self.stride.clone().unwrap_or((Affine::default(), 1));

        // With `symbol = phase + step*k`, the constraint is `(times*k + offset) % modulus == 0`.
        let times = remainder.dividend.coefficient(symbol) * step;
        let offset = (remainder.dividend - &root).substitute(&|s| ours(s).then(|| phase.clone()));
        let offset = map_numbers(&offset, |number| least_residue(number, modulus));
        let common = times.gcd(&modulus);
        let period = modulus / common;
        let combined = Some(step * period).filter(|step| step.unsigned_abs() <= SMALL)?;
        let first = offset.floor_div(common) * -inverse(times / common, period)?;
        let phase = map_numbers(&(phase + map_numbers(&first, |k| k % period) * step), |n| least_residue(n, combined));
        let start = phase.offset().rem_euclid(combined) - phase.offset();

        self.stride = (combined > 1).then(|| (phase + start, combined));
        let demands =
            [Constraint::multiple_of(offset, common), Constraint::at_most(0, &root), Constraint::less(root, modulus)];
        self.rest.extend(demands.into_iter().filter(|demand| demand.as_constant() != Some(true)));
        Some(())
    }
}

fn push_new(bounds: &mut Vec<Affine>, bound: Affine) {
    if !bounds.contains(&bound) {
        bounds.push(bound);
    }
}
