//! Seeded arguments, and the comparison of what C computed with what the interpreter did.

use pleach::kernel::Array;
use pleach::{Arguments, Jit, Kernel, Tensor, Type, Value};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::path::Path;

/// The C compiler, with a cache among the build's own files. Kernels of other seeds than the usual ones are not kept.
pub fn jit() -> Jit {
    let cache =
        std::env::var_os("PLEACH_SEEDS").is_none().then(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels"));
    Jit { cache, ..Jit::from_env().unwrap() }
}

/// Adds every array argument to `scalars`. Outputs are filled too, so that a stray write or a missing one shows. Floats
/// lie between 0.5 and 1.5, and integers from 0 to below the least integer scalar, so that they can be subscripts.
pub fn seeded(kernel: &Kernel, scalars: Arguments) -> Arguments {
    let values = scalars.scalars(kernel).unwrap();
    let least = values.iter().filter_map(|value| if let Value::Int(size) = *value { Some(size) } else { None }).min();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    filled(kernel, scalars, |array| match array.ty.is_float() {
        true => Value::F64(random.random_range(0.5..1.5)),
        false => Value::Int(random.random_range(0..least.unwrap_or(1).max(1))),
    })
}

/// Adds every array argument to `scalars`, with one call of `element` for each element.
pub fn filled(kernel: &Kernel, scalars: Arguments, mut element: impl FnMut(&Array) -> Value) -> Arguments {
    let values = scalars.scalars(kernel).unwrap();
    kernel.arrays.iter().filter(|array| array.role.is_argument()).fold(scalars, |arguments, array| {
        let mut tensor = Tensor::zeros(array, &pleach_interp::shape(kernel, array, &values).unwrap()).unwrap();
        (0..tensor.len()).for_each(|position| tensor.set(position, element(array)));
        arguments.with(&array.name, tensor)
    })
}

/// How alike two floats must be. Integers must always be equal, and any NaN is like any other.
#[derive(Clone, Copy, Debug)]
pub enum Closeness {
    /// Bit for bit.
    Bits,
    /// Within this many units in the last place of the array's largest finite element.
    Ulps(f64),
}

/// Compares every array argument, and tells the first element that differs.
pub fn compare(kernel: &Kernel, expected: &Arguments, actual: &Arguments, closeness: Closeness) -> Result<(), String> {
    kernel.arrays.iter().filter(|array| array.role.is_argument()).try_for_each(|array| {
        let [expected, actual] = [expected, actual].map(|arguments| arguments.tensor(&array.name).unwrap());
        if expected.bytes() == actual.bytes() {
            return Ok(());
        }
        let largest = expected.values().map(|value| real(value).abs()).filter(|x| x.is_finite()).fold(0.0, f64::max);
        let unit = largest * if array.ty == Type::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let is_alike = |a: Value, b: Value| match (real(a), real(b), closeness) {
            _ if !array.ty.is_float() => a == b,
            (a, b, _) if a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan() => true,
            (a, b, Closeness::Ulps(units)) => (a - b).abs() <= units * unit,
            (_, _, Closeness::Bits) => false,
        };
        match expected.values().zip(actual.values()).enumerate().find(|&(_, (a, b))| !is_alike(a, b)) {
            Some((position, (a, b))) => Err(format!("element {position} of `{}` is {b}, not {a}", array.name)),
            None => Ok(()),
        }
    })
}

/// Any value as an `f64`.
pub fn real(value: Value) -> f64 {
    let Value::F64(value) = value.cast(Type::F64) else { unreachable!("a cast gives the type it is asked for") };
    value
}
