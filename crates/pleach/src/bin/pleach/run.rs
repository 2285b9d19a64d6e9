//! The `run` command.

use crate::cli::Run;
use crate::files::Destination;
use crate::report::{Failure, print};
use crate::{compiler, inputs, npz};
use pleach::{Kernel, Source, Tensor, Type, Value, interpret};
use pleach_expr::BinaryOp::{self, Add, Max, Min, Mul};
use pleach_kernel::Role;
use std::fmt;
use std::time::Instant;

/// The largest default size for the interpreter.
const INTERPRETED_SIZE: i64 = 16;

pub fn run(kernel: &Kernel, options: &Run, source: &Source) -> Result<(), Failure> {
    let destination = options.output.as_ref().map(|path| Destination::new(path, &options.common)).transpose()?;
    let executable = compiler::prepare(kernel, options, source)?;
    let largest = if options.interpret { INTERPRETED_SIZE } else { i64::MAX };
    let mut arguments = inputs::gather(kernel, &options.call, largest, 1)?;
    let start = Instant::now();
    let profile = match executable {
        Some(executable) => executable.profile(&mut arguments, options.call.threads.unwrap_or(0)),
        None => interpret(kernel, &mut arguments).map(|()| String::new()),
    }?;
    let time = start.elapsed();
    let written = kernel.arrays.iter().filter(|array| matches!(array.role, Role::Out | Role::InOut));
    let outputs = written.filter_map(|array| Some((array.name.as_str(), arguments.tensor(&array.name)?)));
    if options.call.input.is_none() || destination.is_none() {
        print(&format!("{}: {time:.3?}\n", kernel.name))?;
        outputs.clone().try_for_each(|(name, tensor)| print(&format!("{name}: {}\n", Summary::of(tensor))))?;
    }
    print(&profile)?;
    destination.map_or(Ok(()), |destination| destination.draft(|file| npz::write(file, outputs))?.publish())
}

/// The type, shape, least, greatest and mean element of an array. One NaN makes all three NaN.
pub struct Summary {
    ty: Type,
    shape: Vec<usize>,
    /// The least, the greatest and the part of the mean that the elements so far make.
    figures: Option<[Value; 3]>,
}

impl Summary {
    pub fn new(ty: Type, shape: &[usize]) -> Self {
        Self { ty, shape: shape.into(), figures: None }
    }

    fn of(tensor: &Tensor) -> Self {
        let mut summary = Self::new(tensor.ty(), tensor.shape());
        summary.extend(tensor);
        summary
    }

    /// Takes in more of the elements.
    pub fn extend(&mut self, elements: &Tensor) {
        let Some([min, max, mean]) = elements.summary() else { return };
        let part = Value::F64(elements.len() as f64 / self.shape.iter().product::<usize>() as f64);
        let own = [min, max, apply(Mul, mean, part)];
        self.figures =
            Some(self.figures.map_or(own, |all| [0, 1, 2].map(|k| apply([Min, Max, Add][k], all[k], own[k]))));
    }
}

fn apply(op: BinaryOp, a: Value, b: Value) -> Value {
    a.binary(op, b).expect("nothing is divided")
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty, self.shape)?;
        let Some([min, max, mean]) = self.figures else { return f.write_str("  empty") };
        let number = self.ty.max(Type::I64);
        write!(f, "  min {}  max {}  mean {mean}", min.cast(number), max.cast(number))
    }
}
