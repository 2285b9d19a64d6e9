//! The commands' way into the optimizer.

use crate::cli::{Common, Dump, Emit, Explain, Format, Run};
use crate::files;
use crate::report::Failure;
use pleach::dump::{self, Stage};
use pleach::pipeline::{scheduled, validate};
use pleach::{BuildError, Error, Executable, Jit, Kernel, Options, Source, compile, profiled};

/// Runs `pass` with what the flags ask for, on this machine.
pub fn with_options<T, E: Into<BuildError>>(
    common: &Common,
    pass: impl FnOnce(&Options) -> Result<T, E>,
) -> Result<T, Failure> {
    let &Common { level, strict_fp, stress, reorder_only, max_scratch, schedule: ref path, .. } = common;
    let machine = pleach::host_machine();
    let schedule = path.as_deref().map(files::read).transpose()?;
    let (optimize, split) = (level > 0, common.mpi.then(|| common.split.clone()));
    let options = Options {
        optimize,
        strict_fp,
        stress,
        reorder_only,
        max_scratch,
        split,
        machine,
        schedule,
        ..Options::default()
    };
    pass(&options).map_err(|error| match (error.into(), path.as_ref().zip(options.schedule)) {
        (BuildError::Compile(Error::Refused(diagnostic)), _) => Failure::Refused(diagnostic),
        (BuildError::Compile(Error::Schedule(refusal)), Some((path, text))) => {
            Failure::Schedule { refusal, path: path.display().to_string(), text }
        }
        (other, _) => Failure::Other(other.to_string()),
    })
}

/// The text of the C file and of its header.
pub fn source_and_header(kernel: &Kernel, emit: &Emit, source: &Source) -> Result<(String, String), Failure> {
    let compiled = with_options(&emit.common, |options| match emit.profile {
        true => profiled(kernel, options, source),
        false => compile(kernel, &Options { workspace: emit.workspace, ..options.clone() }),
    });
    // The process is about to end, which frees the stages sooner than dropping them does.
    let c = &mut Box::leak(Box::new(compiled?)).c;
    Ok((std::mem::take(&mut c.source), std::mem::take(&mut c.header)))
}

/// What `dump` prints.
pub fn dump(
    kernel: &Kernel,
    Dump { common, stage, format, subsets, settings, grid }: &Dump,
    source: &Source,
) -> Result<String, Failure> {
    if *subsets && *stage != Stage::Tree {
        return Err(Failure::Other("only a tree has subsets; use `--subsets` with `--stage tree`".into()));
    }
    let given = crate::inputs::given(kernel, settings)?;
    let format = match format {
        Format::Text => dump::Format::Text,
        Format::Json => dump::Format::Json,
        Format::Dot => dump::Format::Dot,
        Format::Html => {
            let scalars = crate::inputs::with_defaults(kernel, given);
            return with_options(common, |options| dump::html(kernel, options, source, &scalars));
        }
    };
    let outline = with_options(common, |options| match stage {
        Stage::Accesses => dump::accesses_at(kernel, &given),
        Stage::Tree if *subsets => dump::subsets(kernel, options),
        Stage::Cost if common.mpi => {
            let program = pleach::pipeline::distributed(kernel, options)?;
            let traffic = pleach::ranks::traffic(&program, |name| given.scalar(name), &grid.counts)?;
            Ok(dump::traffic(&program, &grid.counts, &traffic))
        }
        Stage::Cost => pleach::cost::price(kernel, options, &given).map(|price| dump::cost(&price)),
        _ => dump::outline(kernel, options, *stage),
    });
    Ok(outline?.render(format))
}

/// What `explain` prints.
pub fn explain(kernel: &Kernel, Explain { common, all, json }: &Explain, source: &Source) -> Result<String, Failure> {
    let explanation = with_options(common, |options| pleach::explain(kernel, options, source))?;
    Ok(match (json, all) {
        (true, _) => format!("{:#}\n", serde_json::json!(explanation)),
        (false, true) => explanation.in_full(),
        (false, false) => explanation.to_string(),
    })
}

/// Makes every compile-time refusal, and builds the kernel unless it is to be interpreted.
pub fn prepare(kernel: &Kernel, run: &Run, source: &Source) -> Result<Option<Executable>, Failure> {
    with_options(&run.common, |options| match run.interpret {
        true if options.schedule.is_some() => Ok(scheduled(kernel, options).map(|_| None)?),
        true => Ok(validate(kernel).map(|()| None).map_err(Error::from)?),
        false if run.profile => Executable::profiled(kernel, options, source, &Jit::from_env()?).map(Some),
        false => Executable::build(kernel, options, &Jit::from_env()?).map(Some),
    })
}
