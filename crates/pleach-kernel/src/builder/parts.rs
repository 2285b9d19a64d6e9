//! Lists, axes, loop ranges and regions.

use super::{Expr, Var, name};
use crate::diagnostic::{Result, refuse};
use crate::source::{self, Axis, Slice};
use crate::{Effect, Span};

/// An array, a `Vec` or a tuple of what converts to `T`. A tuple may mix types, as in `(t + 1, x, 0)`.
pub trait List<T> {
    /// The items in order.
    fn into_vec(self) -> Vec<T>;
}

impl<T, U: Into<T>> List<T> for Vec<U> {
    fn into_vec(self) -> Vec<T> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T, U: Into<T>, const N: usize> List<T> for [U; N] {
    fn into_vec(self) -> Vec<T> {
        self.map(Into::into).into()
    }
}

macro_rules! tuples {
    ($([$($item:ident $field:tt)*])*) => {$(
        impl<T, $($item: Into<T>),*> List<T> for ($($item,)*) {
            fn into_vec(self) -> Vec<T> {
                vec![$(self.$field.into()),*]
            }
        }
    )*};
}

tuples!([] [A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]);

/// An axis of an array or of a region. A plain expression is an array's length, or a region's one index.
#[derive(Clone, Debug)]
pub struct Extent(pub(super) Result<Axis>);

/// The axis `auto`.
pub const AUTO: Extent = Extent(Ok(Axis::Auto));

/// `lo..hi`
pub fn between(lo: impl Into<Expr>, hi: impl Into<Expr>) -> Extent {
    Extent(lo.into().0.and_then(|lo| Ok(Axis::Range(lo, hi.into().0?))))
}

/// The axis `ring length`.
pub fn ring(length: i64) -> Extent {
    Extent(Expr::from(length).0.map(Axis::Ring))
}

impl<T: Into<Expr>> From<T> for Extent {
    fn from(length: T) -> Self {
        Self(length.into().0.map(Axis::Length))
    }
}

/// The indices of a loop, from [`Var::over`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Range(pub(super) Result<source::Range>);

impl Range {
    /// Adds `step step`.
    pub fn step(self, step: i64) -> Self {
        Self(self.0.and_then(|range| Ok(source::Range { step: Some(Expr::from(step).0?), ..range })))
    }

    /// Adds `reverse`.
    pub fn reverse(self) -> Self {
        Self(self.0.map(|range| source::Range { reverse: true, ..range }))
    }
}

/// What an opaque statement touches, from [`Var::reads`], [`Var::writes`] or [`Var::may_write`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Region(pub(super) Result<source::Region>);

impl Var<'_> {
    /// `self in lo..hi`
    pub fn over(self, lo: impl Into<Expr>, hi: impl Into<Expr>) -> Range {
        let range = |index| Ok(source::Range { index, lo: lo.into().0?, hi: hi.into().0?, step: None, reverse: false });
        Range(name(self.0).and_then(range))
    }

    /// `reads self[at]`
    pub fn reads(self, at: impl List<Extent>) -> Region {
        Region(self.region(Effect::Reads, at))
    }

    /// `writes self[at]`
    pub fn writes(self, at: impl List<Extent>) -> Region {
        Region(self.region(Effect::Writes, at))
    }

    /// `may_write self[at]`
    pub fn may_write(self, at: impl List<Extent>) -> Region {
        Region(self.region(Effect::MayWrite, at))
    }

    fn region(self, effect: Effect, at: impl List<Extent>) -> Result<source::Region> {
        let (array, span) = (name(self.0)?, Span::default());
        let slice = |extent: Extent| match extent.0? {
            Axis::Length(index) => Ok(Slice::Index(index)),
            Axis::Range(lo, hi) => Ok(Slice::Range(lo, hi)),
            Axis::Ring(_) | Axis::Auto => {
                refuse!(span, "a region of `{array}` is given `ring` or `auto`", "give an index, or use `between`")
            }
        };
        let at = at.into_vec().into_iter().map(slice).collect::<Result<_>>()?;
        Ok(source::Region { effect, array, at, span })
    }
}
