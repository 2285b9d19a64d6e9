//! The `pleach` command. Its exit status is 0, 1 for a refused kernel or input, or 2 for wrong usage.

mod cli;
mod compiler;
mod files;
mod heap;
mod inputs;
mod npz;
mod report;
mod run;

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
    let (outcome, text) = match files::read(&common.file) {
        Ok(text) => (execute(&command, &common.file, &text), text),
        Err(failure) => (Err(failure), String::new()),
    };
    outcome.inspect_err(|failure| failure.print(&common.file, &text)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn execute(command: &Command, path: &Path, text: &str) -> Result<(), Failure> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let kernel = if is_json { Kernel::from_json(text) } else { pleach::parse(text) }?;
    let path = path.to_string_lossy();
    let source = Source::new(&path, if is_json { "" } else { text });
    match command {
        Command::Dump(options) => report::print(&compiler::dump(&kernel, options, &source)?),
        Command::Explain(options) => report::print(&compiler::explain(&kernel, options, &source)?),
        Command::Emit(options) => emit(&kernel, options, &source),
        Command::Run(options) => run::run(&kernel, options, &source),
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
