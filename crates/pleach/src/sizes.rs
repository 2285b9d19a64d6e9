//! Finds the integer arguments that follow from the shapes of the arrays: an axis `-1..n+1` of length 10 gives `n = 8`.
//!
//! Sizes are found one at a time, each from the axes in which it is the only unknown. Linear axes are solved directly.
//! For the others, small values are tried, and those around the point where the axis first gets long enough.

use pleach_expr::{ExprId, Value};
use pleach_interp::{Arguments, Tensor, convert, integer};
use pleach_kernel::{Array, Axis, Diagnostic, Kernel, Role};
use std::collections::BTreeSet;

/// How many neighbouring values are tried at each promising place.
const WINDOW: i64 = 256;

/// An axis whose length is known.
struct Measured<'k> {
    array: &'k Array,
    number: usize,
    bounds: [ExprId; 2],
    length: i128,
    /// The scalars in `bounds`.
    scalars: Vec<usize>,
}

/// Adds to `arguments` each integer scalar that it lacks.
///
/// # Errors
/// An input array is missing or has the wrong number of axes, no size gives an array its shape, or a scalar is missing
/// and the shapes do not determine it.
pub fn infer_sizes(kernel: &Kernel, arguments: &mut Arguments) -> Result<(), Diagnostic> {
    let given: Vec<_> = kernel.scalars.iter().map(|scalar| arguments.scalar(&scalar.name)).collect();
    let shapes: Vec<_> = kernel.arrays.iter().map(|array| arguments.tensor(&array.name).map(Tensor::shape)).collect();
    for (scalar, value) in kernel.scalars.iter().zip(scalars_for_shapes(kernel, &given, &shapes)?) {
        arguments.set(&scalar.name, value);
    }
    Ok(())
}

/// The value of each of [`Kernel::scalars`] in its declared type, from those that are `given` and from the `shapes` that
/// are known of [`Kernel::arrays`].
///
/// # Errors
/// Those of [`infer_sizes`].
pub fn scalars_for_shapes(
    kernel: &Kernel,
    given: &[Option<Value>],
    shapes: &[Option<&[usize]>],
) -> Result<Vec<Value>, Diagnostic> {
    let axes = measure(kernel, shapes)?;
    let (mut values, mut unknown) = (Vec::new(), BTreeSet::new());
    for (k, (scalar, given)) in kernel.scalars.iter().zip(given).enumerate() {
        unknown.extend(given.is_none().then_some(k));
        values.push(convert(scalar, given.unwrap_or(Value::Int(0)))?);
    }
    while let Some(&first) = unknown.first() {
        let before = unknown.len();
        for k in unknown.clone() {
            let decides = |axis: &&Measured| axis.scalars.iter().filter(|s| unknown.contains(s)).eq([&k]);
            if let Some(size) = solve(kernel, k, &axes.iter().filter(decides).collect::<Vec<_>>(), &mut values)? {
                values[k] = convert(&kernel.scalars[k], Value::Int(size))?;
                unknown.remove(&k);
            }
        }
        if unknown.len() == before {
            let scalar = &kernel.scalars[first];
            let reason = if scalar.ty.is_float() { "" } else { ", and the shapes of the arrays do not determine it" };
            let remedy = format!("pass it; on the command line, `--set {}=VALUE`", scalar.name);
            return Err(Diagnostic::new(scalar.span, format!("`{}` is not given{reason}", scalar.name), remedy));
        }
    }
    Ok(values)
}

fn measure<'k>(kernel: &'k Kernel, shapes: &[Option<&[usize]>]) -> Result<Vec<Measured<'k>>, Diagnostic> {
    let mut axes = Vec::new();
    for (array, &shape) in kernel.arrays.iter().zip(shapes).filter(|(array, _)| array.role.is_argument()) {
        let refuse =
            |cause: &str, remedy| Err(Diagnostic::new(array.span, format!("`{}` {cause}", array.name), remedy));
        let shape = match shape {
            Some(shape) => shape,
            None if array.role == Role::Out => continue,
            None => return refuse("is an input, but is not given", "pass an array of that name"),
        };
        if shape.len() != array.axes.len() {
            let cause = format!("has shape {shape:?}, but is declared with {} axes", array.axes.len());
            return refuse(&cause, "pass an array with those axes");
        }
        for (number, (&axis, &length)) in array.axes.iter().zip(shape).enumerate() {
            if let Axis::Range { lo, hi } = axis {
                let scalars = kernel.scalars_in([lo, hi]);
                axes.push(Measured { array, number, bounds: [lo, hi], length: length as i128, scalars });
            }
        }
    }
    Ok(axes)
}

/// The value of scalar `k`, if only one suits `axes`. Where axes disagree, the later one is refused.
fn solve(kernel: &Kernel, k: usize, axes: &[&Measured], values: &mut [Value]) -> Result<Option<i64>, Diagnostic> {
    let mut excess = |axis: &Measured, size| {
        values[k] = Value::Int(size);
        let [lo, hi] = axis.bounds.map(|bound| integer(kernel, bound, values).map(i128::from));
        Some(hi? - lo? - axis.length)
    };
    let mut sizes: BTreeSet<i64> = axes.iter().flat_map(|axis| candidates(|size| excess(axis, size))).collect();
    for (position, axis) in axes.iter().enumerate() {
        let fitting: BTreeSet<i64> = sizes.iter().copied().filter(|&size| excess(axis, size) == Some(0)).collect();
        if fitting.is_empty() {
            let (scalar, Measured { array, number, length, .. }) = (&kernel.scalars[k].name, axis);
            let message = format!(
                "axis {number} of `{}` has length {length}, which suits no possible value of `{scalar}`",
                array.name
            );
            let refusal = Diagnostic::new(array.span, message, "pass arrays of the declared shapes");
            let earlier = &axes[..position];
            return Err(earlier.iter().take(1).fold(refusal, |refusal, first| {
                refusal
                    .with_related(first.array.span, format!("axis {} here has length {}", first.number, first.length))
            }));
        }
        sizes = fitting;
    }
    Ok(sizes.first().copied().filter(|_| sizes.len() == 1))
}

/// The sizes at which `excess` may be zero.
fn candidates(mut excess: impl FnMut(i64) -> Option<i128>) -> Vec<i64> {
    let linear = excess(0).zip(excess(1)).and_then(|(a, b)| i64::try_from(a.checked_div(a - b)?).ok());
    let mut is_enough = |size| excess(size).is_some_and(|excess| excess >= 0);
    let mut enough = (0..62).map(|power| 1_i64 << power).find(|&size| is_enough(size)).unwrap_or(0);
    let mut short = enough / 2;
    while enough - short > 1 {
        let middle = short.midpoint(enough);
        *(if is_enough(middle) { &mut enough } else { &mut short }) = middle;
    }
    (0..WINDOW).chain((enough - WINDOW / 2).max(0)..enough + WINDOW / 2).chain(linear).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `n` and `m` from the shape of an array with these axes.
    fn infer(axes: &str, shape: &[usize]) -> Result<[Value; 2], Diagnostic> {
        let kernel = crate::parse(&format!("kernel k(n: i64, m: i64, in a: f32[{axes}]) {{ }}")).unwrap();
        let mut arguments = Arguments::new().with("a", Tensor::zeros(&kernel.arrays[0], shape)?);
        infer_sizes(&kernel, &mut arguments)?;
        Ok(["n", "m"].map(|name| arguments.scalar(name).unwrap()))
    }

    #[test]
    fn determined_sizes_are_found() {
        for (axes, shape, sizes) in [
            ("-1..n+1, 2*m-1", &[10, 7][..], [8, 4]),
            ("n+m, m", &[100_000, 3], [99_997, 3]),
            ("n..2, 9-m", &[5, 4], [-3, 5]),
            ("n*n, m*(m+1)//2", &[1_000_000, 1], [1000, 1]),
            ("(n+3)//4, n//4, m", &[500, 500, 0], [2000, 0]),
        ] {
            assert_eq!(infer(axes, shape), Ok(sizes.map(Value::Int)), "{axes}");
        }
    }

    #[test]
    fn other_shapes_are_refused() {
        for (axes, shape, words) in [
            ("(n+3)//4, m", &[5, 1][..], "`n` is not given"),
            ("n, m//100000", &[1, 7], "`m` is not given"),
            ("n, 2*m-1", &[3, 4], "axis 1 of `a`"),
            ("n, m", &[3], "2 axes"),
        ] {
            assert!(infer(axes, shape).unwrap_err().message.contains(words), "{axes}");
        }
    }
}
