//! The commands' way into the optimizer.

use crate::cli::{Common, Dump, Run};
use crate::report::Failure;
use pleach::dump::Stage;
use pleach::{BuildError, Error, Executable, Jit, Kernel, Options, compile, validate};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(diagnostic) => Self::Refused(diagnostic),
            bug => Self::Other(bug.to_string()),
        }
    }
}

impl From<BuildError> for Failure {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Compile(error) => error.into(),
            other => Self::Other(other.to_string()),
        }
    }
}

/// What the flags ask for, on this machine.
fn options(&Common { level, strict_fp, stress, reorder_only, .. }: &Common) -> Options {
    let machine = pleach::host_machine();
    Options { optimize: level > 0, strict_fp, stress, reorder_only, machine, ..Options::default() }
}

/// The text of the C file and of its header.
pub fn source_and_header(kernel: &Kernel, common: &Common) -> Result<(String, String), Failure> {
    let c = compile(kernel, &options(common))?.c;
    Ok((c.source, c.header))
}

/// What `dump` prints.
pub fn dump(kernel: &Kernel, Dump { common, stage, format, settings }: &Dump) -> Result<String, Failure> {
    let (options, given) = (options(common), crate::inputs::given(kernel, settings)?);
    let outline = match stage {
        Stage::Cost => pleach::dump::cost(&pleach::price(kernel, &options, &given)?),
        _ => pleach::dump::outline(kernel, &options, *stage)?,
    };
    Ok(outline.render(*format))
}

/// Makes every compile-time refusal, and builds the kernel unless it is to be interpreted.
pub fn prepare(kernel: &Kernel, run: &Run) -> Result<Option<Executable>, Failure> {
    if run.interpret {
        validate(kernel)?;
        return Ok(None);
    }
    let jit = Jit::from_env().map_err(BuildError::from)?;
    Ok(Some(Executable::build(kernel, &options(&run.common), &jit)?))
}
