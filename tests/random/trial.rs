//! Runs a kernel's C against the interpreter, on random sizes and data.
//!
//! Under strict arithmetic the two must have the same bits. Otherwise the data are small integers, and a difference counts
//! if the interpreter gives the same small numbers with every float as `f32` and as `f64`: then nothing was rounded, and no
//! order of evaluation would round. Over many time steps that cannot last, so those kernels get floats near 1 and
//! a tolerance.

use crate::common::{Closeness, compare, filled, real};
use crate::source::Source;
use crate::statement::{SIZES, TIME};
use crate::stepping::POINTS;
use pleach::{Arguments, Executable, Kernel, Tensor, Value, interpret, parse};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Sums of a few floats below this are exact in `f32`, in any order.
const SMALL: f64 = (1 << 19) as f64;

/// What one call is given.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// The sizes of the grid.
    sizes: [i64; 3],
    steps: i64,
    /// The sparse points of a time-stepping kernel.
    points: Option<i64>,
    threads: u16,
    /// Whether a few floats are not finite, and whether a few indices are out of bounds.
    special: bool,
    stray: bool,
    strict: bool,
    seed: u64,
}

impl Trial {
    pub fn new(rng: &mut ChaCha8Rng, source: &Source, strict: bool) -> Self {
        let rank = rank(source);
        let mut sizes = [(); 3].map(|()| *[0, 1, 2, 3, 3, 4, 5, 5, 7, 8, 9].choose(rng).unwrap());
        // A nest of `depth` loops may run over one size alone.
        let depth = (0..4).filter(|depth| source.to_string().contains(&format!("i{depth} in"))).count();
        let longest = if depth > rank + 1 {
            20
        } else if rank == 3 || rng.random() {
            40
        } else {
            230
        };
        if rng.random_bool(0.7) {
            sizes[rng.random_range(0..2 * rank).min(rank - 1)] = rng.random_range(longest / 3..longest);
        }
        let (steps, threads) = (*[0, 1, 2, 3, 3, 4].choose(rng).unwrap(), rng.random_range(1..=4));
        let (special, stray) = (rng.random_bool(0.2), rng.random_bool(0.15));
        Self { sizes, steps, points: None, threads, special, stray, strict, seed: rng.random() }
    }

    /// For a time-stepping kernel. A `large` trial has the steps and the rows that take the tiled form without `stress`.
    pub fn stepping(rng: &mut ChaCha8Rng, source: &Source, strict: bool, large: bool) -> Self {
        let mut sizes = [(); 3].map(|()| *[0, 1, 1, 2, 3, 5, 6, 7, 9, 13].choose(rng).unwrap());
        let mut steps = *[0, 0, 1, 2, 3, 4, 5, 7, 10].choose(rng).unwrap();
        if large {
            let rank = rank(source);
            sizes = sizes.map(|size| size % 3 + 1);
            sizes[rng.random_range(0..rank - 1)] = rng.random_range(9..70 / rank as i64);
            (sizes[rank - 1], steps) = (rng.random_range(31..38), rng.random_range(4..if rank > 2 { 8 } else { 20 }));
        }
        let (points, threads) = (Some(*[0, 1, 2, 5, 11, 30].choose(rng).unwrap()), rng.random_range(1..=7));
        Self { sizes, steps, points, threads, special: false, stray: rng.random_bool(0.25), strict, seed: rng.random() }
    }

    pub fn arguments(&self, kernel: &Kernel) -> Arguments {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let mut arguments = Arguments::new().with(TIME, self.steps).with("c", rng.random_range(-2..4)).with("h", 0.5);
        arguments.set(POINTS, self.points.unwrap_or(0));
        SIZES.iter().zip(self.sizes).for_each(|(name, size)| arguments.set(*name, size));
        filled(kernel, arguments, |array| {
            let size = |name| SIZES.iter().position(|&size| size == name).map(|position| self.sizes[position]);
            let bound = array.name.strip_prefix("at_").and_then(|name| size(name).or(name.parse().ok()));
            self.value(&mut rng, array.ty.is_float(), bound)
        })
    }

    /// An element, of an array of indices below `bound` if there is one.
    fn value(&self, rng: &mut ChaCha8Rng, is_float: bool, bound: Option<i64>) -> Value {
        if is_float && self.points.is_some() {
            return Value::F64(rng.random_range(0.5..1.5));
        }
        let (is_rare, small) = (rng.random_bool(0.04), rng.random_range(-4..=4));
        let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e-40, 3e38];
        match bound {
            Some(bound) if self.stray && is_rare => Value::Int(small * (bound + 3) / 2),
            Some(bound) => Value::Int(rng.random_range(0..bound.max(1))),
            // Factoring a sum may turn an infinity into NaN, or back.
            None if is_float && self.special && is_rare => {
                Value::F64(if self.strict { *specials.choose(rng).unwrap() } else { f64::NAN })
            }
            None if is_float && self.strict => Value::F64(small as f64 / 3.0),
            None => Value::Int(small),
        }
    }

    /// Whether the C gave the interpreter's values, or else how it is wrong. An error in both, or rounding, is neither.
    pub fn run(&self, source: &Source, kernel: &Kernel, executable: &Executable) -> Result<bool, String> {
        let mut expected = self.arguments(kernel);
        let mut actual = expected.clone();
        let (meant, got) = (interpret(kernel, &mut expected), executable.call(&mut actual, self.threads));
        let fault = match (&meant, got) {
            (Ok(()), Ok(())) => self.difference(kernel, &expected, &actual),
            // The documented limit on what bounds and conditions compute from the arguments.
            (Ok(()), Err(error)) if error.message.contains("too large for index") && wraps(source) => return Ok(false),
            (Ok(()), Err(error)) => Some(format!("only the C fails: {error}")),
            (Err(error), Ok(())) if is_used(source, error) => Some(format!("only the interpreter fails: {error}")),
            (Err(_), _) => None,
        };
        match fault {
            None => Ok(meant.is_ok()),
            Some(fault) if self.strict || self.points.is_some() || self.is_exact(source) => {
                Err(format!("{fault}\n{self:?}"))
            }
            Some(_) => Ok(false),
        }
    }

    fn is_exact(&self, source: &Source) -> bool {
        let [narrow, wide] = [("f64", "f32"), ("f32", "f64")].map(|(from, to)| {
            let kernel = parse(&source.to_string().replace(from, to)).expect("any float type will do");
            let mut arguments = self.arguments(&kernel);
            let outcome = interpret(&kernel, &mut arguments);
            (kernel, arguments, outcome)
        });
        let tensors = wide.0.arrays.iter().filter(|a| a.ty.is_float()).filter_map(|a| wide.1.tensor(&a.name));
        let mut values = tensors.flat_map(Tensor::values).map(real);
        // A NaN may be what an overflow left, unless the same run without any among its inputs stays small.
        let is_small = values.all(|value| value.abs() <= SMALL || self.special && value.is_nan())
            && (!self.special || Self { special: false, ..*self }.is_exact(source));
        is_small && narrow.2 == wide.2 && self.difference(&wide.0, &narrow.1, &wide.1).is_none()
    }

    fn difference(&self, kernel: &Kernel, expected: &Arguments, actual: &Arguments) -> Option<String> {
        let ulps = if self.points.is_some() { 1024.0 } else { 0.0 };
        let closeness = if self.strict { Closeness::Bits } else { Closeness::Ulps(ulps) };
        compare(kernel, expected, actual, closeness).err().map(|difference| format!("a value differs: {difference}"))
    }
}

/// How many sizes the kernel's grid has.
fn rank(source: &Source) -> usize {
    SIZES.iter().filter(|size| source.0[0].split([' ', '(']).any(|word| word == format!("{size}:"))).count()
}

/// Whether an error comes from a store to an argument. Any other computation may be dead, and need not report its own.
fn is_used(source: &Source, error: &pleach::Diagnostic) -> bool {
    let target = source.0[source.line_of(error.span)].split([' ', '[']).next().unwrap_or_default();
    source.0[0].contains(&format!("out {target}:"))
}

/// Whether the kernel has an integer literal near the limit of 64 bits.
fn wraps(source: &Source) -> bool {
    source.to_string().split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 18)
}
