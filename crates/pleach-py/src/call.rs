//! Runs a kernel on NumPy arrays: in place if C can use them where they lie, and else through copies.
#![expect(unsafe_code, reason = "machine code runs on the arrays' own memory")]

use crate::array::{Ndarray, dtype};
use crate::failure::Failure;
use crate::plan::{Plan, Planner, is_fortran};
use crate::signature::Given;
use pleach::kernel::{Array, Role};
use pleach::{Arguments, Diagnostic, Tensor, Value};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyTuple};

/// How hard NumPy tries to tell whether two views share an element.
const OVERLAP_BUDGET: usize = 100_000;

/// Runs the kernel, and gives its `out` arrays: None, one alone, or a tuple.
pub fn call<'py>(
    py: Python<'py>,
    planner: &Planner,
    mut given: Given<'py>,
    threads: u16,
) -> Result<Bound<'py, PyAny>, Failure> {
    if planner.interprets() || given.arrays.iter().flatten().any(|array| !array.is_native) {
        through_copies(py, planner, &mut given, threads)?;
    } else if let Err(failure) = in_place(py, planner, &mut given, threads) {
        // C compares only the ends of arrays, and refuses before it writes. Their elements may still lie apart.
        if !matches!(failure, Failure::Call(_)) || entangled(planner, &given)?.is_empty() {
            return Err(failure);
        }
        through_copies(py, planner, &mut given, threads)?;
    }
    let outputs = planner.arrays().iter().zip(given.arrays).filter(|(array, _)| array.role == Role::Out);
    let mut outputs: Vec<_> = outputs.filter_map(|(_, output)| Some(output?.object.into_any())).collect();
    Ok(match outputs.len() {
        0 | 1 => outputs.pop().unwrap_or_else(|| py.None().into_bound(py)),
        _ => PyTuple::new(py, outputs)?.into_any(),
    })
}

/// Adds the missing outputs to `given`, and runs the kernel on arrays that are all native.
fn in_place<'py>(py: Python<'py>, planner: &Planner, given: &mut Given<'py>, threads: u16) -> Result<(), Failure> {
    let Plan { scalars, shapes, executable } = &*planner.plan(py, given)?;
    let mut scalars = scalars.clone();
    for (scalar, given) in scalars.iter_mut().zip(&given.scalars) {
        *scalar = given.unwrap_or(*scalar);
    }
    let mut addresses = Vec::with_capacity(shapes.len());
    for ((array, shape), slot) in planner.arrays().iter().zip(shapes).zip(&mut given.arrays) {
        addresses.push(match slot {
            Some(given) => given.first,
            None => slot.insert(Ndarray::new(array, Ndarray::zeros(py, array, shape, is_fortran(array))?)?).first,
        });
    }
    let Some(executable) = executable else { return interpret(py, planner, &scalars, given) };
    // SAFETY: `Ndarray::new` has checked each array's type and that it can be written, the plan is for these shapes and
    // strides, and `given` keeps the arrays alive.
    Ok(py.detach(|| unsafe { executable.call_in_place(&scalars, |id| addresses[id.index()] as *mut u8, threads) })?)
}

fn through_copies<'py>(
    py: Python<'py>,
    planner: &Planner,
    given: &mut Given<'py>,
    threads: u16,
) -> Result<(), Failure> {
    let entangled = entangled(planner, given)?;
    let mut originals = Vec::new();
    for (position, (array, slot)) in planner.arrays().iter().zip(&mut given.arrays).enumerate() {
        let Some(original) = slot.as_mut() else { continue };
        if array.role != Role::In && original.is_crowded() {
            return Err(refusal(array, "is written, but its strides may overlap its elements", "pass a copy"));
        }
        if !original.is_native || entangled.contains(&position) {
            let copy = py.import("numpy")?.call_method1("array", (&original.object, dtype(array.ty)))?;
            let copy = Ndarray::new(array, copy.cast_into().map_err(PyErr::from)?)?;
            originals.push((position, std::mem::replace(original, copy)));
        }
    }
    in_place(py, planner, given, threads)?;
    for (position, original) in originals {
        if planner.arrays()[position].role != Role::In {
            original.object.set_item(py.Ellipsis(), given.arrays[position].as_ref().map(|copy| &copy.object))?;
        }
        given.arrays[position] = Some(original);
    }
    Ok(())
}

/// The written arrays that lie among the elements of another argument. One that may share an element is refused.
fn entangled(planner: &Planner, given: &Given) -> Result<Vec<usize>, Failure> {
    let arrays =
        || given.arrays.iter().enumerate().filter_map(|(position, array)| Some((position, &array.as_ref()?.object)));
    let mut entangled = Vec::new();
    for (position, written) in arrays().filter(|&(position, _)| planner.arrays()[position].role != Role::In) {
        let numpy = written.py().import("numpy")?;
        let budget = [("max_work", OVERLAP_BUDGET)].into_py_dict(written.py())?;
        for (_, other) in arrays().filter(|&(other, _)| other != position) {
            if numpy.call_method("may_share_memory", (written, other), Some(&budget))?.is_truthy()? {
                let cause = "is written and overlaps another argument";
                return Err(refusal(&planner.arrays()[position], cause, "pass it memory of its own"));
            }
            entangled
                .extend(numpy.call_method1("may_share_memory", (written, other))?.is_truthy()?.then_some(position));
        }
    }
    Ok(entangled)
}

fn refusal(array: &Array, cause: &str, remedy: &str) -> Failure {
    Diagnostic::new(array.span, format!("`{}` {cause}", array.name), remedy).into()
}

fn interpret(py: Python, planner: &Planner, scalars: &[Value], given: &Given) -> Result<(), Failure> {
    let (kernel, mut arguments) = (&planner.kernel, Arguments::new());
    kernel.scalars.iter().zip(scalars).for_each(|(scalar, &value)| arguments.set(&scalar.name, value));
    let arrays = || planner.arrays().iter().zip(given.arrays.iter().flatten());
    for (array, given) in arrays() {
        let mut tensor = Tensor::zeros(array, given.shape())?;
        let bytes = given.object.call_method0("tobytes")?;
        tensor.bytes_mut().copy_from_slice(bytes.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes());
        arguments.set(&array.name, tensor);
    }
    py.detach(|| pleach::interpret(kernel, &mut arguments))?;
    for (array, given) in arrays().filter(|(array, _)| array.role != Role::In) {
        let bytes = PyBytes::new(py, arguments.tensor(&array.name).expect("it was set").bytes());
        let result = py.import("numpy")?.call_method1("ndarray", (given.shape(), dtype(array.ty), bytes))?;
        given.object.set_item(py.Ellipsis(), result)?;
    }
    Ok(())
}
