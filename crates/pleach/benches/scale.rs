//! Times `pleach emit` on large programs, and the C compiler on what it writes.
//!
//! `cargo bench -p pleach --bench scale -- [SHAPE]... [STATEMENTS]... [--cc]` prints a row of a table for each shape.

#[path = "../../../tests/scale/programs.rs"]
mod programs;

use itertools::Itertools;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};
use wait4::Wait4;

/// The processor seconds and the peak megabytes of a command and its children.
fn measure(command: &mut Command) -> io::Result<(f64, f64)> {
    let used = command.spawn()?.wait4()?;
    assert!(used.status.success(), "{command:?} failed");
    Ok(((used.rusage.utime + used.rusage.stime).as_secs_f64(), used.rusage.maxrss as f64 / 1e6))
}

/// The cell of the table for one program.
fn cell(text: &str, folder: &Path, with_cc: bool) -> io::Result<String> {
    fs::write(folder.join("k.pleach"), text)?;
    let pleach = env::var_os("PLEACH").unwrap_or(env!("CARGO_BIN_EXE_pleach").into());
    let (seconds, megabytes) =
        measure(Command::new(pleach).args(["emit", "k.pleach", "-o", "k.c"]).current_dir(folder))?;
    let mut cell = format!("{seconds:.2} s, {megabytes:.0} MB");
    if with_cc {
        let flags = ["-O3", "-march=native", "-fopenmp", "-fPIC", "-c", "k.c"];
        cell += &format!(", cc {:.1} s", measure(Command::new("cc").args(flags).current_dir(folder))?.0);
    }
    Ok(cell)
}

fn main() -> io::Result<()> {
    let arguments = env::args().skip(1).collect_vec();
    let is_given = |word: &str| arguments.iter().any(|argument| argument == word);
    let sizes = arguments.iter().filter_map(|argument| argument.parse().ok()).collect_vec();
    let sizes = if sizes.is_empty() { vec![1000, 10_000] } else { sizes };
    let (takes_all, folder) = (!programs::SHAPES.iter().any(|shape| is_given(shape.0)), tempfile::tempdir()?);
    println!("| Shape | {} |\n|---|{}", sizes.iter().format(" | "), "--:|".repeat(sizes.len()));
    for (name, shape) in programs::SHAPES.into_iter().filter(|shape| takes_all || is_given(shape.0)) {
        let cells: Vec<_> =
            sizes.iter().map(|&size| cell(&shape(size), folder.path(), is_given("--cc"))).try_collect()?;
        println!("| `{name}` | {} |", cells.join(" | "));
    }
    Ok(())
}
