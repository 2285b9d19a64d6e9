//! The `run` command.

use crate::cli::Run;
use crate::files::Destination;
use crate::report::{Failure, print};
use crate::{compiler, inputs, npz};
use pleach::{Kernel, Source, Tensor, Type, Value, interpret};
use pleach_kernel::Role;
use std::time::Instant;

pub fn run(kernel: &Kernel, options: &Run, source: &Source) -> Result<(), Failure> {
    let destination = options.output.as_ref().map(|path| Destination::new(path, &options.common)).transpose()?;
    let executable = compiler::prepare(kernel, options, source)?;
    let mut arguments = inputs::gather(kernel, options)?;
    let start = Instant::now();
    let profile = match executable {
        Some(executable) => executable.profile(&mut arguments, options.threads.unwrap_or(0)),
        None => interpret(kernel, &mut arguments).map(|()| String::new()),
    }?;
    let time = start.elapsed();
    let written = kernel.arrays.iter().filter(|array| matches!(array.role, Role::Out | Role::InOut));
    let outputs = written.filter_map(|array| Some((array.name.as_str(), arguments.tensor(&array.name)?)));
    if options.input.is_none() || destination.is_none() {
        print(&format!("{}: {time:.3?}\n", kernel.name))?;
        outputs.clone().try_for_each(|(name, tensor)| print(&format!("{name}: {}\n", summary(tensor))))?;
    }
    print(&profile)?;
    destination.map_or(Ok(()), |destination| destination.draft(|file| npz::write(file, outputs))?.publish())
}

/// The type, shape, least, greatest and mean element. One NaN makes all three NaN.
fn summary(tensor: &Tensor) -> String {
    use pleach_expr::BinaryOp::{Add, Div, Max, Min};
    let apply = |op, a: Value, b| a.binary(op, b).expect("nothing is divided as an integer");
    let reduce = |op, ty| tensor.values().map(|value| value.cast(ty)).reduce(|a, b| apply(op, a, b));
    let head = format!("{}{:?}", tensor.ty(), tensor.shape());
    let number = tensor.ty().max(Type::I64);
    match (reduce(Min, number), reduce(Max, number), reduce(Add, Type::F64)) {
        (Some(min), Some(max), Some(sum)) => {
            format!("{head}  min {min}  max {max}  mean {}", apply(Div, sum, Value::F64(tensor.len() as f64)))
        }
        _ => format!("{head}  empty"),
    }
}
