//! The `pleach` command. Its exit status is 0, 1 for a refused kernel or input, or 2 for wrong usage.

mod cli;
mod compiler;
mod files;
mod inputs;
mod npz;
mod report;
mod run;

use clap::Parser;
use cli::{Command, Dump, Emit, Run};
use files::Destination;
use pleach::Kernel;
use report::Failure;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let command = Command::parse();
    let (Command::Dump(Dump { common, .. }) | Command::Emit(Emit { common, .. }) | Command::Run(Run { common, .. })) =
        &command;
    let (outcome, text) = match files::read(&common.file) {
        Ok(text) => (execute(&command, &common.file, &text), text),
        Err(failure) => (Err(failure), String::new()),
    };
    outcome.inspect_err(|failure| failure.print(&common.file, &text)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn execute(command: &Command, path: &Path, text: &str) -> Result<(), Failure> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let kernel = if is_json { Kernel::from_json(text) } else { pleach::parse(text) }?;
    match command {
        Command::Dump(options) => report::print(&compiler::dump(&kernel, options)?),
        Command::Emit(options) => emit(&kernel, options),
        Command::Run(options) => run::run(&kernel, options),
    }
}

fn emit(kernel: &Kernel, Emit { common, output, workspace }: &Emit) -> Result<(), Failure> {
    let header_path = output.with_extension("h");
    if *output == header_path {
        return Err(Failure::file("write", output, "that is the header's name; end the name in .c"));
    }
    let (source_file, header_file) = (Destination::new(output, common)?, Destination::new(&header_path, common)?);
    let (source, header) = compiler::source_and_header(kernel, common, *workspace)?;
    let source = source_file.draft(|file| file.write_all(source.as_bytes()))?;
    header_file.draft(|file| file.write_all(header.as_bytes()))?.publish()?;
    source.publish()
}
