//! Turns each failure, and any panic, into one of the exceptions in `pleach.errors`.

use pleach::report::{Renderer, annotate, annotate_schedule};
use pleach::stree::Refusal;
use pleach::{BuildError, Diagnostic, Error};
use pyo3::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a method raises.
pub enum Failure {
    /// The kernel is refused.
    Kernel(Diagnostic),
    /// Its schedule is refused.
    Schedule(Box<Refusal>),
    /// Its arguments are refused, at entry or while it runs.
    Call(Diagnostic),
    /// Its C did not become machine code.
    Build(String),
    /// Pleach is at fault.
    Bug(String),
    /// Python raised already.
    Python(PyErr),
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Call(diagnostic)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(diagnostic) => Self::Kernel(diagnostic),
            Error::Schedule(refusal) => Self::Schedule(refusal),
            bug => Self::Bug(bug.to_string()),
        }
    }
}

impl From<BuildError> for Failure {
    fn from(error: BuildError) -> Self {
        if let BuildError::Compile(error) = error { error.into() } else { Self::Build(error.to_string()) }
    }
}

/// What a kernel was read from, which refusals quote.
pub struct Text {
    pub source: String,
    pub path: String,
    pub schedule: Option<String>,
}

impl Text {
    /// The result of `work`, or its failure or panic as an exception.
    pub fn guard<T>(&self, py: Python, work: impl FnOnce() -> Result<T, Failure>) -> PyResult<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Failure::Bug(format!("{}; please report this bug in Pleach", cause.unwrap_or("a pass panicked"))))
        });
        outcome.or_else(|failure| Err(PyErr::from_value(self.exception(py, failure)?)))
    }

    fn exception<'py>(&self, py: Python<'py>, failure: Failure) -> PyResult<Bound<'py, PyAny>> {
        let errors = py.import("pleach.errors")?;
        let refusal = |class: &str, diagnostic: &Diagnostic, report| {
            let report = Renderer::plain().render(&[report]);
            let Diagnostic { message, remedy, origin, .. } = diagnostic;
            errors.call_method1(class, (message, remedy, origin.as_deref(), report.trim_start_matches("error: ")))
        };
        let (path, source) = (&*self.path, &*self.source);
        match &failure {
            Failure::Kernel(diagnostic) => refusal("KernelError", diagnostic, annotate(diagnostic, path, source)),
            Failure::Call(diagnostic) => refusal("CallError", diagnostic, annotate(diagnostic, path, source)),
            Failure::Schedule(step) => {
                let schedule = ("<schedule>", self.schedule.as_deref().unwrap_or_default());
                refusal("KernelError", &step.diagnostic, annotate_schedule(step, schedule, (path, source)))
            }
            Failure::Build(message) => errors.call_method1("BuildError", (message,)),
            Failure::Bug(message) => errors.call_method1("InternalError", (message,)),
            Failure::Python(error) => Err(error.clone_ref(py)),
        }
    }
}
