//! The arguments of `run` and `tune`: from `--set`, and then from the `.npz` file or a seeded generator.

use crate::cli::{Call, Settings};
use crate::npz::Archive;
use crate::report::{Failure, print};
use itertools::Itertools;
use pleach::run::{infer_sizes, scalars_for_shapes};
use pleach::{Arguments, Diagnostic, Kernel, Tensor, Value};
use pleach_expr::{BinaryOp, ExprId, Node};
use pleach_interp::{convert, shape};
use pleach_kernel::{Array, Axis, Role, Scalar, Span};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The default sizes to try, best first.
const SIZES: [i64; 12] = [512, 256, 128, 64, 32, 16, 8, 4, 3, 2, 1, 0];
/// The default for an integer that is no array's size, such as a number of time steps.
const COUNT: i64 = 16;
/// How many bytes the arrays may take at the default sizes.
const MODEST_BYTES: u64 = 64 << 20;
/// Seeded values repeat after this many elements, a prime so that no two rows or planes near each other are equal.
pub const PERIOD: usize = 1_048_573;

/// The arguments that `--set` gives.
pub fn given(kernel: &Kernel, settings: &Settings) -> Result<Arguments, Diagnostic> {
    let mut arguments = Arguments::new();
    settings.iter().try_for_each(|(name, value)| set(kernel, &mut arguments, name, *value))?;
    Ok(arguments)
}

/// The `given` arguments, with the scalars that a run on seeded data would choose.
pub fn with_defaults(kernel: &Kernel, mut given: Arguments) -> Arguments {
    choose_scalars(kernel, &mut given, i64::MAX, &ChaCha8Rng::seed_from_u64(0));
    given
}

/// All the arguments of the call that `options` ask for. No size that is made up exceeds `largest`, and the memory has room
/// for `copies` of the arrays.
pub fn gather(kernel: &Kernel, options: &Call, largest: i64, copies: u32) -> Result<Arguments, Failure> {
    let mut arguments = given(kernel, &options.settings)?;
    if let Some(path) = &options.input {
        read(kernel, &mut arguments, Archive::open(path)?)?;
        infer_sizes(kernel, &mut arguments)?;
        check_memory(kernel, &arguments, copies)?;
    } else {
        let mut seeded = Seeded::new();
        print(&seeded.scalars(kernel, &mut arguments, largest))?;
        check_memory(kernel, &arguments, copies)?;
        let scalars = arguments.scalars(kernel)?;
        for array in array_arguments(kernel) {
            if !arguments.contains(&array.name) {
                arguments.set(&array.name, seeded.tensor(array, &shape(kernel, array, &scalars)?)?);
            }
        }
    }
    arguments.add_outputs(kernel)?;
    Ok(arguments)
}

fn array_arguments(kernel: &Kernel) -> impl Iterator<Item = &Array> {
    kernel.arrays.iter().filter(|array| array.role.is_argument())
}

/// The arguments that are one number: scalars, and arrays without axes.
fn numbers(kernel: &Kernel) -> impl Iterator<Item = (Scalar, Option<&Array>)> {
    let single = array_arguments(kernel).filter(|array| array.axes.is_empty());
    let single = single.map(|array| (Scalar { name: array.name.clone(), ty: array.ty, span: array.span }, Some(array)));
    kernel.scalars.iter().map(|scalar| (scalar.clone(), None)).chain(single)
}

fn set(kernel: &Kernel, arguments: &mut Arguments, name: &str, value: Value) -> Result<(), Diagnostic> {
    match numbers(kernel).find(|(scalar, _)| scalar.name == name) {
        Some((scalar, None)) => arguments.set(name, convert(&scalar, value)?),
        Some((scalar, Some(array))) => {
            let mut tensor = Tensor::zeros(array, &[])?;
            tensor.set(0, convert(&scalar, value)?);
            arguments.set(name, tensor);
        }
        None => {
            let names = numbers(kernel).map(|(scalar, _)| format!("`{}`", scalar.name)).join(", ");
            let remedy = if names.is_empty() { "leave out `--set`".into() } else { format!("`--set` one of {names}") };
            return Err(Diagnostic::new(Span::default(), format!("`{}` has no scalar `{name}`", kernel.name), remedy));
        }
    }
    Ok(())
}

fn read_numbers(kernel: &Kernel, arguments: &mut Arguments, archive: &mut Archive) -> Result<(), Failure> {
    for (scalar, _) in numbers(kernel) {
        if !arguments.contains(&scalar.name)
            && let Some(value) = archive.number(&scalar)?
        {
            set(kernel, arguments, &scalar.name, value)?;
        }
    }
    Ok(())
}

/// Sets all the scalars, from the file's numbers and shapes, and reads no array that has axes.
pub fn read_scalars(kernel: &Kernel, arguments: &mut Arguments, archive: &mut Archive) -> Result<(), Failure> {
    read_numbers(kernel, arguments, archive)?;
    let shape = |array: &Array| match arguments.tensor(&array.name) {
        None if array.role.is_argument() => archive.shape(array),
        known => Ok(known.map(|tensor| tensor.shape().to_vec())),
    };
    let shapes: Vec<_> = kernel.arrays.iter().map(shape).try_collect()?;
    let given = kernel.scalars.iter().map(|scalar| arguments.scalar(&scalar.name)).collect_vec();
    let values = scalars_for_shapes(kernel, &given, &shapes.iter().map(Option::as_deref).collect_vec())?;
    kernel.scalars.iter().zip(values).for_each(|(scalar, value)| arguments.set(&scalar.name, value));
    Ok(())
}

fn read(kernel: &Kernel, arguments: &mut Arguments, mut archive: Archive) -> Result<(), Failure> {
    read_numbers(kernel, arguments, &mut archive)?;
    for array in array_arguments(kernel).filter(|array| !array.axes.is_empty()) {
        if let Some(tensor) = archive.tensor(array)? {
            arguments.set(&array.name, tensor);
        }
    }
    Ok(())
}

/// The size in bytes of each of `arrays`.
fn bytes<'k>(
    kernel: &Kernel,
    arguments: &Arguments,
    arrays: impl Iterator<Item = &'k Array>,
) -> Result<Vec<(f64, &'k Array)>, Diagnostic> {
    let scalars = arguments.scalars(kernel)?;
    let size = |array| Ok(shape(kernel, array, &scalars)?.iter().map(|&length| length as f64).product::<f64>());
    arrays.map(|array| size(array).map(|elements| (elements * array.ty.size() as f64, array))).collect()
}

fn check_memory(kernel: &Kernel, arguments: &Arguments, copies: u32) -> Result<(), Diagnostic> {
    let sizes = bytes(kernel, arguments, array_arguments(kernel))?.into_iter();
    check_bytes(&sizes.map(|(bytes, array)| (bytes * f64::from(copies), array)).collect_vec())
}

/// Refuses arrays that the system would hand out, and then end the process for filling.
pub fn check_bytes(sizes: &[(f64, &Array)]) -> Result<(), Diagnostic> {
    let total: f64 = sizes.iter().map(|size| size.0).sum();
    if let Some(available) = pleach_jit::memory_bytes().filter(|&available| total > available as f64)
        && let Some((_, largest)) = sizes.iter().max_by(|a, b| a.0.total_cmp(&b.0))
    {
        let (name, total, available) = (&largest.name, total / 1e9, available as f64 / 1e9);
        let message = format!("not enough memory for `{name}`: the arrays take {total:.1} GB of {available:.1} GB");
        return Err(Diagnostic::new(largest.span, message, "use smaller sizes"));
    }
    Ok(())
}

/// Gives each scalar that is not set a value, and lists those. All sizes get the same one.
fn choose_scalars(kernel: &Kernel, arguments: &mut Arguments, largest: i64, random: &ChaCha8Rng) -> String {
    let open = kernel.scalars.iter().enumerate().filter(|(_, scalar)| !arguments.contains(&scalar.name)).collect_vec();
    let bounds = kernel.arrays.iter().flat_map(|array| &array.axes).filter_map(|axis| match *axis {
        Axis::Range { lo, hi } => Some([lo, hi]),
        _ => None,
    });
    let sizes = kernel.scalars_in(bounds.flatten().chain(kernel.assumptions.iter().map(|a| a.condition)));
    let divisors = (0..kernel.exprs.count()).filter_map(|id| match kernel.exprs[ExprId::new(id)] {
        Node::Binary(BinaryOp::Div, _, divisor) => Some(divisor),
        _ => None,
    });
    let divisors = kernel.scalars_in(divisors);
    let with_size = |size: i64, mut random: ChaCha8Rng| {
        open.iter().fold(arguments.clone(), |trial, &(k, scalar)| {
            if scalar.ty.is_float() {
                // Small factors and larger divisors, such as a time step over a spacing, tend to keep a scheme stable.
                let thousandths = if divisors.contains(&k) { 1000..1500 } else { 50..150 };
                trial.with(&scalar.name, f64::from(random.random_range(thousandths)) / 1000.0)
            } else {
                trial.with(&scalar.name, if sizes.contains(&k) { size } else { size.min(COUNT) })
            }
        })
    };
    let total = |trial: &Arguments| {
        bytes(kernel, trial, kernel.arrays.iter()).ok().map(|sizes| sizes.iter().map(|size| size.0).sum::<f64>())
    };
    // Where sizes that are set already take more than is modest, the others should still not shrink to nothing.
    let cost = |size| {
        let bytes = total(&with_size(size, random.clone()));
        (bytes.is_none(), size > largest, size < 8, bytes.map(|bytes| (bytes as u64).max(MODEST_BYTES)))
    };
    let size = SIZES.into_iter().min_by_key(|&size| cost(size)).expect("there are sizes to try");
    *arguments = with_size(size, random.clone());
    open.iter().filter_map(|(_, scalar)| Some(format!("{}={}", scalar.name, arguments.scalar(&scalar.name)?))).join(" ")
}

/// The arguments of a run without a file.
pub struct Seeded(ChaCha8Rng);

impl Seeded {
    pub fn new() -> Self {
        Self(ChaCha8Rng::seed_from_u64(0))
    }

    /// Gives the scalars that are not set a value, with no size above `largest`, and a line that says so.
    pub fn scalars(&self, kernel: &Kernel, arguments: &mut Arguments, largest: i64) -> String {
        let chosen = choose_scalars(kernel, arguments, largest, &self.0);
        let note = if chosen.is_empty() { chosen } else { format!(", with {chosen} (change with --set)") };
        format!("inputs: seeded values{note}\n")
    }

    /// The next input: floats between 0.5 and 1.5, and integers that are 0 since they may be subscripts.
    pub fn tensor(&mut self, array: &Array, shape: &[usize]) -> Result<Tensor, Diagnostic> {
        let mut tensor = Tensor::zeros(array, shape)?;
        if array.ty.is_float() && array.role != Role::Out {
            let drawn = tensor.len().min(PERIOD);
            (0..drawn).for_each(|position| tensor.set(position, Value::F64(0.5 + self.0.random::<f64>())));
            let (first, rest) = tensor.bytes_mut().split_at_mut(drawn * array.ty.size());
            rest.chunks_mut(first.len().max(1)).for_each(|copy| copy.copy_from_slice(&first[..copy.len()]));
        }
        Ok(tensor)
    }
}
