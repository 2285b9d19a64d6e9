//! One quasi-affine constraint and its normal form.
//!
//! The coefficients are coprime and the constant is rounded: `2*i >= 3` is `i - 2 >= 0`. An equality's last term is
//! positive. An inequality loses a lone floor division where it can: `i//4 < n` is `4*n - i - 1 >= 0`. A test that only
//! one remainder passes is a stride: `t % 2 > 0` is `(t + 1) % 2 == 0`.

use crate::GaveUp;
use crate::form::{
    Remainder, as_floor, clear_floor, common_factor, family_and_number, inverse, is_small, map_numbers, tame,
};
use crate::sides::Sides;
use itertools::Itertools;
use pleach_expr::{Affine, Atom, Symbol};
use rustc_hash::FxBuildHasher;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// How a constraint's form compares with 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    /// `form == 0`
    Zero,
    /// `form >= 0`
    NonNegative,
}

impl Relation {
    /// Whether `value` compares with 0 in this way.
    pub fn holds(self, value: i128) -> bool {
        value == 0 || (value > 0 && self == Self::NonNegative)
    }

    /// The signs `s` for which `s * form >= 0`. Together they say the same as the relation.
    pub(crate) fn signs(self) -> &'static [i128] {
        match self {
            Self::Zero => &[1, -1],
            Self::NonNegative => &[1],
        }
    }
}

/// One constraint, in a normal form: equal constraints compare equal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constraint {
    /// Shared, since sets are copied far more often than constraints are made.
    form: Arc<Affine>,
    relation: Relation,
    /// Whether the last term is positive.
    rising: bool,
    is_plain: bool,
    direction: DirectionKey,
    sides: Sides,
}

impl Hash for Constraint {
    /// One word, which for most constraints tells all.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let offset = (self.form.offset() as u64) << 1 | u64::from(self.rising);
        state.write_u64(self.direction.0 ^ offset.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        if !self.direction.is_whole() {
            state.write_u64(FxBuildHasher.hash_one(self.form.terms()));
        }
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(&|symbol| symbol.to_string()))
    }
}

/// The start of a direction, packed into a number that sorts as the direction does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DirectionKey(u64);

impl DirectionKey {
    /// Whether it holds all of the direction, which then has few terms, small coefficients and no floor division.
    fn is_whole(self) -> bool {
        self.0 & 1 == 0
    }

    /// Takes 15 bits for each of the last four terms: 4 for the kind of atom, 7 for its number, 4 for the coefficient.
    fn new(form: &Affine, rising: bool) -> Self {
        let mut key = 0;
        for ((atom, times), shift) in form.terms().iter().rev().zip([46, 31, 16, 1]) {
            let (family, number) = if let Atom::Symbol(symbol) = atom { family_and_number(*symbol) } else { (7, 127) };
            key |= u64::from((family + 1) << 11 | number.min(127) << 4) << shift;
            if number >= 127 {
                return Self(key | 1);
            }
            let times = i64::try_from(*times).unwrap_or(if *times < 0 { -7 } else { 7 }).clamp(-7, 7);
            key |= ((8 + if rising { times } else { -times }) as u64) << shift;
            if times.abs() == 7 {
                return Self(key | 1);
            }
        }
        Self(key | u64::from(form.terms().len() > 4))
    }
}

impl Constraint {
    /// Compares `form` with 0.
    pub fn new(form: Affine, relation: Relation) -> Self {
        let reduced = Self::reduced(form, relation);
        // Floor divisions sort last.
        if reduced.is_plain || reduced.form.terms().last().is_none_or(|term| as_floor(&term.0).is_none()) {
            return reduced;
        }
        reduced.as_remainder_test().or_else(|| reduced.without_floor()).unwrap_or(reduced)
    }

    /// `a <= b`
    pub fn at_most(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        Self::new(b.into() - a, Relation::NonNegative)
    }

    /// `a < b`
    pub fn less(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        Self::at_most(a.into() + 1, b)
    }

    /// `a == b`
    pub fn equal(a: impl Into<Affine>, b: impl Into<Affine>) -> Self {
        Self::new(a.into() - b, Relation::Zero)
    }

    /// `form % modulus == 0`, for a positive modulus.
    pub fn multiple_of(form: impl Into<Affine>, modulus: i128) -> Self {
        Self::new(map_numbers(&form.into(), |number| number.rem_euclid(modulus)).modulo(modulus), Relation::Zero)
    }

    /// The constraint that always holds, or the one that never does.
    pub fn constant(holds: bool) -> Self {
        Self::normal(Affine::constant(if holds { 0 } else { -1 }), Relation::NonNegative)
    }

    /// The form that is compared with 0.
    pub fn form(&self) -> &Affine {
        &self.form
    }

    /// How it is compared.
    pub fn relation(&self) -> Relation {
        self.relation
    }

    /// Whether it holds, if it mentions no symbol.
    pub fn as_constant(&self) -> Option<bool> {
        (self.direction.0 == 0).then(|| self.relation.holds(self.form.offset()))
    }

    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        self.form.substituted(value).map_or_else(|| self.clone(), |form| Self::new(form, self.relation))
    }

    /// Disjoint constraints, one of which holds at each point where this one fails.
    pub fn negations(&self) -> impl Iterator<Item = Self> {
        let negation = |&sign: &i128| Self::new(self.form() * -sign - 1, Relation::NonNegative);
        self.relation.signs().iter().map(negation).filter(|negation| negation.as_constant() != Some(false))
    }

    /// Forms that are all at least 0 just where the constraint holds.
    pub(crate) fn halves(&self) -> impl Iterator<Item = Affine> {
        self.relation.signs().iter().map(|&sign| self.form() * sign)
    }

    /// The symbols that it stops.
    pub(crate) fn sides(&self) -> Sides {
        self.sides
    }

    /// Whether it has at most four terms, no floor division, coefficients below 7 and a constant of 32 bits.
    pub(crate) fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Passes a constraint whose form is [`tame`].
    pub(crate) fn check_tame(&self) -> Result<(), GaveUp> {
        if self.is_plain { Ok(()) } else { tame(&self.form).map(drop) }
    }

    /// The sign of the last term. The terms times this sign are the constraint's direction.
    pub(crate) fn sign(&self) -> i128 {
        if self.rising { 1 } else { -1 }
    }

    /// Orders constraints by direction, the last atom first. Parallel ones compare equal.
    #[inline]
    pub(crate) fn cmp_direction(&self, other: &Self) -> Ordering {
        let order = self.direction.cmp(&other.direction);
        if order.is_ne() || self.direction.is_whole() { order } else { self.cmp_terms(other) }
    }

    fn cmp_terms(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (self.form.terms(), other.form.terms());
        let turned = |coefficient: i128, of: &Self| if of.sign() < 0 { -coefficient } else { coefficient };
        let orders = ours.iter().rev().zip(theirs.iter().rev());
        orders
            .map(|(a, b)| a.0.cmp(&b.0).then_with(|| turned(a.1, self).cmp(&turned(b.1, other))))
            .find(|order| order.is_ne())
            .unwrap_or(ours.len().cmp(&theirs.len()))
    }

    /// A rank that puts plain bounds before long sums, and those before floor divisions.
    pub(crate) fn complexity(&self) -> impl Ord + use<> {
        let terms = self.form.terms();
        let floors = terms.iter().filter(|term| as_floor(&term.0).is_some()).count();
        (floors, terms.len(), self.form.largest_coefficient(), self.relation)
    }

    #[inline(always)]
    fn normal(form: Affine, relation: Relation) -> Self {
        let rising = form.terms().last().is_none_or(|term| term.1 > 0);
        let (direction, sides) = (DirectionKey::new(&form, rising), Sides::of(&form));
        let sides = if relation == Relation::Zero { sides.both() } else { sides };
        let is_plain = direction.is_whole() && i32::try_from(form.offset()).is_ok();
        Self { form: Arc::new(form), relation, rising, is_plain, direction, sides }
    }

    fn reduced(form: Affine, relation: Relation) -> Self {
        let Some(&(_, last)) = form.terms().last() else { return Self::constant(relation.holds(form.offset())) };
        let common = common_factor(&form, 0);
        if relation == Relation::Zero && common > 1 && form.offset() % common != 0 {
            return Self::constant(false);
        }
        let form = if common == 1 { form } else { map_numbers(&form, |number| number.div_euclid(common)) };
        Self::normal(if relation == Relation::Zero && last < 0 { -form } else { form }, relation)
    }

    /// The normal form of a test that no remainder passes, or one, or all but one, or all.
    fn as_remainder_test(&self) -> Option<Self> {
        let remainder = Remainder::plain(&self.form)?;
        let (root, divisor) = (remainder.root().offset(), remainder.divisor);
        let bounds = |sign: i128| self.relation == Relation::Zero || remainder.sign == sign;
        let least = if bounds(1) { root.max(0) } else { 0 };
        let greatest = if bounds(-1) { root.min(divisor - 1) } else { divisor - 1 };
        let distance_from = |value: i128| {
            let multiple = remainder.dividend - value;
            let unit = multiple.terms().iter().rev().find_map(|term| inverse(term.1, divisor)).unwrap_or(1);
            (multiple * unit).modulo(divisor)
        };
        match greatest - least + 1 {
            ..=0 => Some(Self::constant(false)),
            1 => Some(Self::reduced(distance_from(least), Relation::Zero)),
            passing if passing == divisor => Some(Self::constant(true)),
            passing if passing == divisor - 1 => Some(Self::reduced(distance_from(least - 1) - 1, self.relation)),
            _ => None,
        }
    }

    fn without_floor(&self) -> Option<Self> {
        let floor = self.form.terms().iter().filter(|term| as_floor(&term.0).is_some()).exactly_one().ok()?;
        let exact = self.relation == Relation::NonNegative && floor.1.abs() == 1 && is_small(&self.form);
        exact.then(|| clear_floor(&self.form, floor))?.map(|form| Self::new(form, self.relation))
    }
}
