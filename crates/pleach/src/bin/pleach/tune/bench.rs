//! Times builds of a kernel on the same arguments, and compares their results with those of the first.

use pleach::{Arguments, Diagnostic, Executable, Kernel, Tensor, Type, Value};
use pleach_kernel::Role;
use std::time::{Duration, Instant};

/// A short kernel is called again and again for this long, and its quickest call counts.
const SAMPLE: Duration = Duration::from_millis(40);
/// By how much floats may differ, as a part of an array's largest magnitude.
const F32_TOLERANCE: f64 = 1e-3;
const F64_TOLERANCE: f64 = 1e-9;

pub struct Bench {
    arguments: Arguments,
    /// The arrays that a call writes, as they were at the start.
    initial: Vec<(String, Tensor)>,
    /// The same after a call of the first build.
    expected: Vec<(String, Tensor)>,
    threads: u16,
}

impl Bench {
    /// Takes the results of `first` to be the right ones.
    pub fn new(
        kernel: &Kernel,
        mut arguments: Arguments,
        first: &Executable,
        threads: u16,
    ) -> Result<Self, Diagnostic> {
        let written = |arguments: &Arguments| {
            let arrays = kernel.arrays.iter().filter(|array| matches!(array.role, Role::Out | Role::InOut));
            arrays.filter_map(|array| Some((array.name.clone(), arguments.tensor(&array.name)?.clone()))).collect()
        };
        let initial = written(&arguments);
        first.call(&mut arguments, threads)?;
        Ok(Self { expected: written(&arguments), arguments, initial, threads })
    }

    /// The time of one call.
    pub fn time(&mut self, executable: &Executable) -> Result<Duration, Diagnostic> {
        let (begun, mut least) = (Instant::now(), Duration::MAX);
        while least == Duration::MAX || begun.elapsed() < SAMPLE {
            self.initial.iter().for_each(|(name, tensor)| self.arguments.set(name, tensor.clone()));
            let start = Instant::now();
            executable.call(&mut self.arguments, self.threads)?;
            least = least.min(start.elapsed());
        }
        Ok(least)
    }

    /// Whether the last call gave the right results, bit for bit if `exactly`.
    pub fn agrees(&self, exactly: bool) -> bool {
        let is_right = |(name, expected): &(String, Tensor)| {
            let is_near = |actual| !exactly && is_near(expected, actual);
            self.arguments.tensor(name).is_some_and(|actual| actual.bytes() == expected.bytes() || is_near(actual))
        };
        self.expected.iter().all(is_right)
    }
}

/// Whether two arrays hold floats that differ only as rounding may. Overflow gives an infinity in one order of operations
/// and NaN in another.
fn is_near(expected: &Tensor, actual: &Tensor) -> bool {
    let real = |value: Value| if let Value::F64(real) = value.cast(Type::F64) { real } else { f64::NAN };
    let largest = expected.values().map(|value| real(value).abs()).filter(|it| it.is_finite()).fold(0.0, f64::max);
    let most = largest * if expected.ty() == Type::F32 { F32_TOLERANCE } else { F64_TOLERANCE };
    let mut pairs = expected.values().map(real).zip(actual.values().map(real));
    expected.ty().is_float() && pairs.all(|(a, b)| (a - b).abs() <= most || !a.is_finite() && !b.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;
    use pleach::{Jit, Options};

    #[test]
    fn each_call_starts_afresh_and_other_results_are_noticed() {
        let jit = Jit { cache: None, ..Jit::from_env().unwrap() };
        let [(kernel, right), (_, rounded), (_, wrong)] = ["3", "3.000001", "3.1"].map(|factor| {
            let kernel = pleach::parse(&format!("kernel k(inout a: f32[2]) {{ a[1] *= {factor} }}")).unwrap();
            let executable = Executable::build(&kernel, &Options::default(), &jit).unwrap();
            (kernel, executable)
        });
        let arguments = Arguments::new().with("a", Tensor::from(vec![f32::NAN, 2.0]));
        let mut bench = Bench::new(&kernel, arguments, &right, 1).unwrap();
        let verdicts = [right, rounded, wrong].map(|executable| {
            bench.time(&executable).unwrap();
            [bench.agrees(true), bench.agrees(false)]
        });
        assert_eq!(verdicts, [[true, true], [false, true], [false, false]]);
    }
}
