//! Which symbols a constraint stops from falling and from rising, as two bit sets.
//!
//! In `0 <= i < n and i < m` nothing stops `n` or `m` from rising, so their constraints can always be met. Without those,
//! nothing stops `i`. A few passes over bits thus spare the solver most of a loop nest's bounds, and often all of them.
//!
//! Symbols may share a bit. That can hide that one of them is free, and never makes a bound one look free.

use crate::Constraint;
use crate::form::family_and_number;
use pleach_expr::{Affine, Atom, Symbol};
use smallvec::SmallVec;
use std::ops::BitOr;

/// A place below 64 for `symbol`, which the first nine symbols of each family have to themselves.
#[inline]
pub fn slot(symbol: Symbol) -> usize {
    let (family, number) = family_and_number(symbol);
    (9 * family as usize + number as usize) % 64
}

/// The symbols that a form grows with, and those that it shrinks with.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sides {
    below: u64,
    above: u64,
}

impl Sides {
    /// Those of `form >= 0`.
    #[inline]
    pub fn of(form: &Affine) -> Self {
        form.terms().iter().fold(Self::default(), |all, (atom, times)| {
            let sides = match atom {
                Atom::Symbol(symbol) => Self { below: 1 << slot(*symbol), above: 0 },
                Atom::Floor(floor) => Self::of(&floor.0),
            };
            all | sides.times(*times)
        })
    }

    /// Those of the form times `factor`.
    pub fn times(self, factor: i128) -> Self {
        if factor < 0 { Self { below: self.above, above: self.below } } else { self }
    }

    /// Those of `form == 0`.
    pub fn both(self) -> Self {
        self | self.times(-1)
    }

    /// Whether the form falls without end as some symbol goes where `others` let it.
    pub fn outruns(self, others: Self) -> bool {
        let stopped = others | self.times(-1);
        self.below & !stopped.below != 0 || self.above & !stopped.above != 0
    }

    fn mentions(self, bits: u64) -> bool {
        (self.below | self.above) & bits != 0
    }
}

impl BitOr for Sides {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { below: self.below | other.below, above: self.above | other.above }
    }
}

/// What is left of some constraints and one more, the goal, without those that a free symbol can always meet.
pub struct Essence<'a> {
    /// The constraints that are left.
    pub constraints: SmallVec<[&'a Constraint; 32]>,
    /// Whether the goal is left.
    pub has_goal: bool,
}

impl<'a> Essence<'a> {
    /// They have a solution just if the given ones do. If the goal is left, its form takes the same values too.
    pub fn of(constraints: impl IntoIterator<Item = &'a Constraint>, mut goal: Sides) -> Self {
        let (mut left, mut all, mut has_goal) = (SmallVec::<[&Constraint; 32]>::new(), goal, true);
        constraints.into_iter().for_each(|constraint| {
            all = all | constraint.sides();
            left.push(constraint);
        });
        while let free @ 1.. = all.below ^ all.above {
            if goal.mentions(free) {
                (goal, has_goal) = (Sides::default(), false);
            }
            let (slots, mut count) = (&mut left[..], 0);
            all = goal;
            for at in 0..slots.len() {
                let sides = slots[at].sides();
                if !sides.mentions(free) {
                    slots[count] = slots[at];
                    (all, count) = (all | sides, count + 1);
                }
            }
            left.truncate(count);
        }
        Self { constraints: left, has_goal }
    }
}
