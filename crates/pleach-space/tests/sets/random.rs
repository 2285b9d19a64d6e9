//! Seeded random sets over three symbols, with strides, nested floor divisions and steep coefficients.

use itertools::iproduct;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint, Relation, Set};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const SYMBOLS: [Symbol; 3] = [Symbol::Param(0), Symbol::Index(0), Symbol::Index(1)];

/// A boxed symbol lies within this distance of 0.
pub const REACH: i128 = 3;

/// Values of [`SYMBOLS`].
pub type Values = [i128; 3];

pub fn at(values: Values) -> impl Fn(Symbol) -> i128 {
    move |symbol| if let Symbol::Index(depth) = symbol { values[depth as usize + 1] } else { values[0] }
}

/// The points within `reach` of 0.
pub fn grid(reach: i128) -> impl Iterator<Item = Values> {
    iproduct!(-reach..=reach, -reach..=reach, -reach..=reach).map(Values::from)
}

pub fn show(set: impl Into<Set>) -> String {
    set.into().show(&|symbol| symbol.to_string())
}

/// Runs `check` on the first `count` seeds.
pub fn for_seeds(count: u64, mut check: impl FnMut(&mut Random)) {
    (0..count).for_each(|seed| check(&mut Random(ChaCha8Rng::seed_from_u64(seed))));
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn int(&mut self, least: i64, greatest: i64) -> i128 {
        self.0.random_range(least..=greatest).into()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    pub fn form(&mut self, depth: u32) -> Affine {
        let mut form = Affine::constant(self.int(-6, 6));
        for symbol in SYMBOLS {
            form = form + Affine::from(symbol) * self.pick(&[0, 0, 0, 0, 0, 1, 1, -1, -1, 2, -2, 3, -3, 5, -7]);
        }
        match self.int(0, 7) {
            _ if depth == 0 => form,
            0 => form + self.form(depth - 1).floor_div(self.int(2, 5)) * self.pick(&[1, -1, 2, -3]),
            1 => self.form(depth - 1).modulo(self.int(2, 5)) * self.pick(&[1, -1]) + self.int(-2, 2),
            2 if self.0.random() => self.form(depth - 1).modulo(self.int(2, 4)) - self.form(0),
            _ => form,
        }
    }

    pub fn constraint(&mut self) -> Constraint {
        match self.int(0, 9) {
            0 => Constraint::new(self.form(2), Relation::Zero),
            1 => Constraint::multiple_of(self.form(1), self.int(2, 6)),
            _ => Constraint::new(self.form(2) + 2, Relation::NonNegative),
        }
    }

    /// Up to `most` constraints, which may leave symbols unbounded.
    pub fn open(&mut self, most: i64) -> Conjunction {
        (0..self.int(0, most)).map(|_| self.constraint()).collect()
    }

    /// Up to `most` constraints, and bounds within [`REACH`] on each of `symbols`.
    pub fn boxed(&mut self, most: i64, symbols: &[Symbol]) -> Conjunction {
        let mut piece = self.open(most);
        for &symbol in symbols {
            piece.add(Constraint::at_most(self.pick(&[-REACH, -REACH, -1, 0]), symbol));
            piece.add(Constraint::at_most(symbol, self.pick(&[REACH, REACH, 1, 0])));
        }
        piece
    }

    /// Up to three pieces within [`REACH`].
    pub fn set(&mut self) -> Set {
        (0..self.int(1, 3)).map(|_| self.boxed(2, &SYMBOLS)).collect()
    }
}
