//! What Pleach tells of a compilation: the explanation, the profile and the page.

mod page;
mod profile;
mod words;

use std::process::Command;

const WAVE: &str = include_str!("../../fixtures/wave.pleach");

/// Two sweeps in a time loop, of which the second reads the neighbours of what the first writes.
const SWEEPS: &str = "kernel sweeps(n: i64, nt: i64, inout a: f64[n, n], inout b: f64[n, n]) {
  for t in 0..nt {
    forall x in 1..n-1, y in 0..n { b[x, y] = a[x-1, y] + a[x+1, y] }
    forall x in 1..n-1, y in 0..n { a[x, y] = 0.5*b[x+1, y] }
  }
}";

/// The standard output and the standard error of a command that succeeds.
#[track_caller]
fn output(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {texts:?}");
    texts
}

/// What the command prints for the kernel `text` in a file called `name`.
fn pleach(line: &str, name: &str, text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pleach"));
    let [printed, _] =
        output(command.args(line.split(' ')).arg(name).current_dir(&folder).env("PLEACH_CACHE", folder.path()));
    printed
}
