//! Exact real constants: `1/12` stays a twelfth until it meets a float type.

use crate::Type;
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg};
use std::sync::Arc;

/// An exact fraction that is cheap to clone and to hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rational(Arc<BigRational>);

impl Rational {
    /// The fraction itself.
    pub fn exact(&self) -> &BigRational {
        &self.0
    }

    /// The exact value of a float, unless that is infinite or NaN.
    pub fn from_float(value: f64) -> Option<Self> {
        BigRational::from_float(value).map(Self::from)
    }

    /// The nearest value of the float type `ty`, which may be an infinity.
    pub fn rounded(&self, ty: Type) -> f64 {
        let wide = self.0.to_f64().unwrap_or(f64::NAN);
        if ty == Type::F32 { f64::from(wide as f32) } else { wide }
    }

    /// Whether this is 0.
    pub fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    /// Whether this is 1.
    pub fn is_one(&self) -> bool {
        self.0.is_one()
    }

    /// Whether this is below 0.
    pub fn is_negative(&self) -> bool {
        self.0.is_negative()
    }

    /// The magnitude.
    pub fn abs(&self) -> Self {
        if self.is_negative() { -self } else { self.clone() }
    }

    /// The reciprocal, unless this is 0.
    pub fn recip(&self) -> Option<Self> {
        (!self.is_zero()).then(|| self.0.recip().into())
    }

    /// The bits that numerator and denominator take together.
    pub fn bits(&self) -> u64 {
        self.0.numer().bits() + self.0.denom().bits()
    }
}

// `BigRational` hashes by continued fractions, to allow for unreduced values; these are always reduced.
impl Hash for Rational {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.numer(), self.0.denom()).hash(state);
    }
}

impl From<BigRational> for Rational {
    fn from(value: BigRational) -> Self {
        Self(Arc::new(value))
    }
}

impl From<i64> for Rational {
    fn from(value: i64) -> Self {
        BigRational::from_integer(BigInt::from(value)).into()
    }
}

impl Neg for &Rational {
    type Output = Rational;

    fn neg(self) -> Rational {
        (-self.exact()).into()
    }
}

impl Add for &Rational {
    type Output = Rational;

    fn add(self, other: Self) -> Rational {
        (self.exact() + other.exact()).into()
    }
}

impl Mul for &Rational {
    type Output = Rational;

    fn mul(self, other: Self) -> Rational {
        match (self.is_one(), other.is_one()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => (self.exact() * other.exact()).into(),
        }
    }
}
