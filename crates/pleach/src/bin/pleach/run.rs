//! The `run` command.

use crate::cli::Run;
use crate::files::Destination;
use crate::report::{Failure, print};
use crate::{compiler, inputs, npz};
use pleach::{Kernel, Source, Tensor, Type, interpret};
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

/// The type, shape, least, greatest and mean element.
fn summary(tensor: &Tensor) -> String {
    let (head, number) = (format!("{}{:?}", tensor.ty(), tensor.shape()), tensor.ty().max(Type::I64));
    match tensor.summary() {
        Some([min, max, mean]) => format!("{head}  min {}  max {}  mean {mean}", min.cast(number), max.cast(number)),
        None => format!("{head}  empty"),
    }
}
