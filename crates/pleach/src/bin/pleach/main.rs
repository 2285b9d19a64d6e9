//! The `pleach` command. Its exit status is 0, 1 for a refused kernel or input, or 2 for wrong usage.

mod cli;
mod compiler;
mod files;
mod heap;
mod inputs;
mod npz;
mod ranks;
mod report;
mod run;
mod tune;

use clap::Parser;
use cli::{Command, Emit};
use files::Destination;
use pleach::{Kernel, Source};
use report::Failure;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let command = Command::parse();
    let common = command.common();
    let read = files::read(&common.file);
    let text = read.as_deref().map_or_else(|_| String::new(), Into::into);
    let report = |failure: &Failure| failure.print(&common.file, &text);
    let kernel = read.and_then(|text| parse(&common.file, &text));
    if let Command::Run(options) = &command
        && common.mpi
    {
        return ranks::run(options, kernel, report);
    }
    let outcome = kernel.and_then(|kernel| execute(&command, &kernel, &common.file, &text));
    outcome.inspect_err(report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

fn parse(path: &Path, text: &str) -> Result<Kernel, Failure> {
    Ok(if is_json(path) { Kernel::from_json(text) } else { pleach::parse(text) }?)
}

fn execute(command: &Command, kernel: &Kernel, path: &Path, text: &str) -> Result<(), Failure> {
    let name = path.to_string_lossy();
    let source = Source::new(&name, if is_json(path) { "" } else { text });
    match command {
        Command::Dump(options) => report::print(&compiler::dump(kernel, options, &source)?),
        Command::Explain(options) => report::print(&compiler::explain(kernel, options, &source)?),
        Command::Emit(options) => emit(kernel, options, &source),
        Command::Run(options) => run::run(kernel, options, &source),
        Command::Tune(options) if options.common.mpi => {
            Err(Failure::Other("`tune` times one process; leave out `--mpi`".into()))
        }
        Command::Tune(options) => tune::tune(kernel, options),
    }
}

fn emit(kernel: &Kernel, options @ Emit { common, output, .. }: &Emit, text: &Source) -> Result<(), Failure> {
    let header_path = output.with_extension("h");
    if *output == header_path {
        return Err(Failure::file("write", output, "that is the header's name; end the name in .c"));
    }
    let (source_file, header_file) = (Destination::new(output, common)?, Destination::new(&header_path, common)?);
    let (source, header) = compiler::source_and_header(kernel, options, text)?;
    let source = source_file.draft(|file| file.write_all(source.as_bytes()))?;
    header_file.draft(|file| file.write_all(header.as_bytes()))?.swap_in()?;
    source.swap_in()
}
