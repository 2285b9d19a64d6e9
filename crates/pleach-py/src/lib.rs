//! `pleach._native`: kernels that Python can describe and call on NumPy arrays. `python/pleach` wraps it.
//!
//! A call [binds](signature) its values to the kernel's arguments, finds the [plan](plan) for their shapes and strides,
//! and [runs](call) it with the GIL released.
#![cfg(feature = "python")]

mod array;
mod call;
mod failure;
mod placement;
mod plan;
mod signature;

use failure::Text;
use plan::Planner;
use pleach::dump::{self, Stage};
use pleach::{Arguments, Options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use serde::de::{DeserializeOwned, value};
use signature::Signature;

/// A kernel that has passed every check that needs no sizes.
#[pyclass(frozen, module = "pleach._native")]
struct Kernel {
    text: Text,
    signature: Signature,
    planner: Planner,
}

/// The compiler's options, as the attributes of a Python object.
#[derive(FromPyObject)]
struct Flags {
    optimize: bool,
    strict_fp: bool,
    stress: bool,
    reorder_only: bool,
    tile_time: bool,
    reschedule: bool,
    max_scratch: Option<u32>,
    schedule: Option<String>,
    interpret: bool,
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python, source: String, path: String, is_json: bool, flags: Flags) -> PyResult<Self> {
        let Flags {
            optimize,
            strict_fp,
            stress,
            reorder_only,
            tile_time,
            reschedule,
            max_scratch,
            schedule,
            interpret,
        } = flags;
        let mut options = Options { machine: pleach::host_machine(), max_scratch, ..Options::default() };
        (options.optimize, options.strict_fp, options.stress) = (optimize, strict_fp, stress);
        (options.reorder_only, options.tile_time, options.reschedule) = (reorder_only, tile_time, reschedule);
        options.schedule = schedule.clone();
        let text = Text { source, path, schedule };
        let read = || {
            let kernel = if is_json { pleach::Kernel::from_json(&text.source) } else { pleach::parse(&text.source) }?;
            match options.schedule {
                Some(_) => drop(pleach::pipeline::scheduled(&kernel, &options)?),
                None => pleach::pipeline::validate(&kernel)?,
            }
            Ok::<_, pleach::Error>(kernel)
        };
        let kernel = text.guard(py, || Ok(py.detach(read)?))?;
        let signature = Signature::new(&kernel);
        Ok(Self { text, signature, planner: Planner::new(kernel, options, interpret) })
    }

    #[getter]
    fn name(&self) -> &str {
        &self.planner.kernel.name
    }

    #[getter]
    fn variants(&self, py: Python) -> usize {
        py.detach(|| self.planner.variants())
    }

    fn text(&self, py: Python) -> PyResult<String> {
        self.text.guard(py, || Ok(pleach::print(&self.planner.kernel)))
    }

    fn json(&self, py: Python) -> PyResult<String> {
        self.text.guard(py, || Ok(self.planner.kernel.to_json()))
    }

    fn dump(&self, stage: &str, format: &str, sizes: &Bound<PyDict>) -> PyResult<String> {
        let (py, stage, format) = (sizes.py(), choice("stage", stage)?, choice("format", format)?);
        let Planner { kernel, options, .. } = &self.planner;
        self.text.guard(py, || {
            let given = self.signature.bind(kernel, &PyTuple::empty(py), sizes)?.scalars;
            let given = kernel.scalars.iter().zip(given).filter_map(|(scalar, value)| Some((&scalar.name, value?)));
            let sizes = given.fold(Arguments::new(), |all, (name, value)| all.with(name, value));
            py.detach(|| {
                let outline = match stage {
                    Stage::Accesses => dump::accesses_at(kernel, &sizes)?,
                    Stage::Cost => dump::cost(&pleach::cost::price(kernel, options, &sizes)?),
                    _ => dump::outline(kernel, options, stage)?,
                };
                Ok(outline.render(format))
            })
        })
    }

    fn emit(&self, py: Python) -> PyResult<(String, String)> {
        let Planner { kernel, options, .. } = &self.planner;
        let c = self.text.guard(py, || py.detach(|| Ok(pleach::compile(kernel, options)?.c)))?;
        Ok((c.source, c.header))
    }

    fn call<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
        threads: u16,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = positional.py();
        self.text.guard(py, || {
            let given = self.signature.bind(&self.planner.kernel, positional, named)?;
            call::call(py, &self.planner, given, threads)
        })
    }
}

/// The variant of `T` that `word` names.
fn choice<T: DeserializeOwned>(what: &str, word: &str) -> PyResult<T> {
    let refuse = |error| PyValueError::new_err(format!("there is no such {what}: {error}"));
    T::deserialize(value::StrDeserializer::<value::Error>::new(word)).map_err(refuse)
}

/// Whether a kernel can use `text` as a name.
#[pyfunction]
fn is_name(text: &str) -> bool {
    pleach::kernel::source::Name::new(text, Default::default()).is_ok()
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(is_name, module)?)?;
    module.add_class::<Kernel>()
}
