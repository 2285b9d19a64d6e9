//! Matches Python's values to a kernel's arguments.
//!
//! For `kernel k(n: i64, c: f32, in a: f32[n])`, both `k(3, 0.5, a)` and `k(0.5, a)` do: a call that has no more numbers
//! than the kernel has other scalars passes over the sizes.

use crate::array::Ndarray;
use crate::failure::Failure;
use pleach::kernel::{Argument, Array, Axis, Scalar, Span};
use pleach::{Diagnostic, Kernel, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use rustc_hash::FxHashMap;

/// What a call has for each of [`Kernel::scalars`] and [`Kernel::arrays`].
pub struct Given<'py> {
    pub scalars: Vec<Option<Value>>,
    pub arrays: Vec<Option<Ndarray<'py>>>,
}

pub struct Signature {
    names: FxHashMap<String, Argument>,
    is_size: Vec<bool>,
}

/// For each scalar, whether an axis of an argument uses it or, `with_strides`, a declared stride does.
pub fn sizes(kernel: &Kernel, with_strides: bool) -> Vec<bool> {
    let mut roots = Vec::new();
    for array in kernel.arrays.iter().filter(|array| array.role.is_argument()) {
        let bounds = |axis: &Axis| if let Axis::Range { lo, hi } = *axis { Some([lo, hi]) } else { None };
        roots.extend(array.axes.iter().filter_map(bounds).flatten());
        roots.extend(array.layout.strides.iter().flatten().filter(|_| with_strides));
    }
    let used = kernel.scalars_in(roots);
    (0..kernel.scalars.len()).map(|k| used.contains(&k)).collect()
}

impl Signature {
    pub fn new(kernel: &Kernel) -> Self {
        let named = |&argument| match argument {
            Argument::Scalar(k) => (kernel.scalars[k].name.clone(), argument),
            Argument::Array(id) => (kernel.arrays[id.index()].name.clone(), argument),
        };
        Self { names: kernel.arguments.iter().map(named).collect(), is_size: sizes(kernel, true) }
    }

    pub fn bind<'py>(
        &self,
        kernel: &Kernel,
        positional: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
    ) -> Result<Given<'py>, Failure> {
        let refuse = |cause, remedy| Diagnostic::new(Span::default(), format!("`{}` {cause}", kernel.name), remedy);
        let mut given = Given { scalars: vec![None; kernel.scalars.len()], arrays: vec![None; kernel.arrays.len()] };
        for (name, value) in named {
            let name = name.cast::<PyString>().map_err(PyErr::from)?.to_str()?;
            let unknown = || refuse(format!("has no argument `{name}`"), "pass only those that it declares");
            given.set(kernel, *self.names.get(name).ok_or_else(unknown)?, value)?;
        }
        let numbers = positional.iter().filter(|value| value.cast::<numpy::PyUntypedArray>().is_err()).count();
        let others = given.scalars.iter().zip(&self.is_size).filter(|&(value, is_size)| value.is_none() && !is_size);
        let has_sizes = numbers > others.count() || positional.len() + named.len() == kernel.arguments.len();
        let mut arguments = kernel.arguments.iter();
        for value in positional {
            let is_open = |argument: &&Argument| match **argument {
                Argument::Scalar(k) => given.scalars[k].is_none() && (has_sizes || !self.is_size[k]),
                Argument::Array(id) => given.arrays[id.index()].is_none(),
            };
            let excess = || refuse("is given too many values".into(), "pass one value for each argument");
            let argument = *arguments.find(is_open).ok_or_else(excess)?;
            given.set(kernel, argument, value)?;
        }
        Ok(given)
    }
}

impl<'py> Given<'py> {
    fn set(&mut self, kernel: &Kernel, argument: Argument, value: Bound<'py, PyAny>) -> Result<(), Failure> {
        match argument {
            Argument::Scalar(k) => self.scalars[k] = Some(number(&kernel.scalars[k], &value)?),
            Argument::Array(id) => self.arrays[id.index()] = Some(array(&kernel.arrays[id.index()], value)?),
        }
        Ok(())
    }
}

fn number(scalar: &Scalar, value: &Bound<PyAny>) -> Result<Value, Failure> {
    let has_axes =
        || value.cast::<numpy::PyUntypedArray>().is_ok_and(|array| numpy::PyUntypedArrayMethods::ndim(array) > 0);
    let integer = || if scalar.ty.is_float() { None } else { value.extract().ok().map(Value::Int) };
    match integer().or_else(|| if has_axes() { None } else { value.extract().ok().map(Value::F64) }) {
        Some(number) => Ok(pleach_interp::convert(scalar, number)?),
        None => Err(mistaken(&scalar.name, scalar.span, "a scalar", value, "pass a number")?.into()),
    }
}

fn array<'py>(declared: &Array, value: Bound<'py, PyAny>) -> Result<Ndarray<'py>, Failure> {
    match value.cast() {
        Ok(array) => Ok(Ndarray::new(declared, array.clone())?),
        Err(_) => Err(mistaken(&declared.name, declared.span, "an array", &value, "pass a NumPy array")?.into()),
    }
}

fn mistaken(name: &str, span: Span, kind: &str, value: &Bound<PyAny>, remedy: &str) -> PyResult<Diagnostic> {
    let message = format!("`{name}` is {kind}, but is given a value of type `{}`", value.get_type().name()?);
    Ok(Diagnostic::new(span, message, remedy))
}
