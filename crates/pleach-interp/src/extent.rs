//! The indices that an array has in one call: with `n = 4`, the axis `-1..n` has five, starting at -1.

use pleach_expr::{ExprId, Symbol, Value};
use pleach_kernel::{Array, Axis, Diagnostic, Kernel};

/// An axis with its bounds evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Range { lo: i64, hi: i64 },
    Ring(i64),
    Auto,
}

impl Extent {
    /// How many elements lie along the axis. An `auto` axis has no fixed length.
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Range { lo, hi } => hi.abs_diff(lo) as usize,
            Self::Ring(length) => length as usize,
            Self::Auto => 0,
        }
    }

    /// Where along the axis `index` is stored, if anywhere.
    #[inline]
    pub fn slot(self, index: i64) -> Option<i64> {
        match self {
            Self::Range { lo, hi } => (lo..hi).contains(&index).then(|| index.wrapping_sub(lo)),
            Self::Ring(length) => Some(index.rem_euclid(length)),
            Self::Auto => Some(index),
        }
    }
}

/// The value of an axis bound, a stride or an assumption (as 1 or 0), unless it divides by zero. `scalars` has the
/// value of each of [`Kernel::scalars`].
pub fn integer(kernel: &Kernel, expr: ExprId, scalars: &[Value]) -> Option<i64> {
    let scalar = |symbol| match symbol {
        Symbol::Param(k) => scalars[k as usize],
        _ => unreachable!("a declaration sees only arguments"),
    };
    kernel.exprs.evaluate(expr, scalar).ok().map(crate::evaluate::as_integer)
}

pub(crate) fn extents(kernel: &Kernel, array: &Array, scalars: &[Value]) -> Result<Vec<Extent>, Diagnostic> {
    let extent = |(number, &axis): (usize, &Axis)| {
        let refuse = |cause: String, remedy| {
            Err(Diagnostic::new(array.span, format!("axis {number} of `{}` {cause}", array.name), remedy))
        };
        match axis {
            Axis::Ring(length) => Ok(Extent::Ring(length)),
            Axis::Auto => Ok(Extent::Auto),
            Axis::Range { lo, hi } => match integer(kernel, lo, scalars).zip(integer(kernel, hi, scalars)) {
                None => refuse("divides by zero".into(), "pass sizes that keep the divisor from being zero"),
                Some((lo, hi)) if hi < lo => refuse(
                    format!("is {lo}..{hi}, a negative length"),
                    "pass sizes that give every axis a length of 0 or more",
                ),
                Some((lo, hi)) => Ok(Extent::Range { lo, hi }),
            },
        }
    };
    array.axes.iter().enumerate().map(extent).collect()
}

/// The shape that an array argument has for these values of [`Kernel::scalars`].
///
/// # Errors
/// An axis has a negative length or divides by zero.
pub fn shape(kernel: &Kernel, array: &Array, scalars: &[Value]) -> Result<Vec<usize>, Diagnostic> {
    Ok(extents(kernel, array, scalars)?.into_iter().map(Extent::len).collect())
}
