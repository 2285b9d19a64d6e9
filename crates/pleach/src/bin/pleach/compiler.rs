//! The commands' way into the optimizer.

use crate::cli::{Common, Dump, Run};
use crate::files;
use crate::report::Failure;
use pleach::dump::Stage;
use pleach::pipeline::{scheduled, validate};
use pleach::{BuildError, Error, Executable, Jit, Kernel, Options, compile};

/// Runs `pass` with what the flags ask for, on this machine.
fn with_options<T, E: Into<BuildError>>(
    common: &Common,
    pass: impl FnOnce(&Options) -> Result<T, E>,
) -> Result<T, Failure> {
    let &Common { level, strict_fp, stress, reorder_only, schedule: ref path, .. } = common;
    let machine = pleach::host_machine();
    let schedule = path.as_deref().map(files::read).transpose()?;
    let options =
        Options { optimize: level > 0, strict_fp, stress, reorder_only, machine, schedule, ..Options::default() };
    pass(&options).map_err(|error| match (error.into(), path.as_ref().zip(options.schedule)) {
        (BuildError::Compile(Error::Refused(diagnostic)), _) => Failure::Refused(diagnostic),
        (BuildError::Compile(Error::Schedule(refusal)), Some((path, text))) => {
            Failure::Schedule { refusal, path: path.display().to_string(), text }
        }
        (other, _) => Failure::Other(other.to_string()),
    })
}

/// The text of the C file and of its header.
pub fn source_and_header(kernel: &Kernel, common: &Common, workspace: bool) -> Result<(String, String), Failure> {
    let c = with_options(common, |options| compile(kernel, &Options { workspace, ..options.clone() }))?.c;
    Ok((c.source, c.header))
}

/// What `dump` prints.
pub fn dump(kernel: &Kernel, Dump { common, stage, format, subsets, settings }: &Dump) -> Result<String, Failure> {
    if *subsets && *stage != Stage::Tree {
        return Err(Failure::Other("only a tree has subsets; use `--subsets` with `--stage tree`".into()));
    }
    let given = crate::inputs::given(kernel, settings)?;
    let outline = with_options(common, |options| match stage {
        Stage::Accesses => pleach::dump::accesses_at(kernel, &given),
        Stage::Tree if *subsets => pleach::dump::subsets(kernel, options),
        Stage::Cost => pleach::cost::price(kernel, options, &given).map(|price| pleach::dump::cost(&price)),
        _ => pleach::dump::outline(kernel, options, *stage),
    });
    Ok(outline?.render(*format))
}

/// Makes every compile-time refusal, and builds the kernel unless it is to be interpreted.
pub fn prepare(kernel: &Kernel, run: &Run) -> Result<Option<Executable>, Failure> {
    with_options(&run.common, |options| match run.interpret {
        true if options.schedule.is_some() => Ok(scheduled(kernel, options).map(|_| None)?),
        true => Ok(validate(kernel).map(|()| None).map_err(Error::from)?),
        false => Executable::build(kernel, options, &Jit::from_env()?).map(Some),
    })
}
