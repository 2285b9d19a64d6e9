//! The examples that call emitted code from C and from Fortran.

use std::io::Write;
use std::process::Command;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/callers");

/// What `main` prints, once `compiler` has built it with the kernel.
fn output(compiler: &str, main: &str, emit_flags: &[&str]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(&scratch).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let (kernel, main) = (format!("{FOLDER}/mirror.pleach"), format!("{FOLDER}/{main}"));
    run(env!("CARGO_BIN_EXE_pleach"), &[&["emit", &kernel, "-o", "mirror.c"], emit_flags].concat());
    run(compiler, &["-O1", "-fopenmp", "-Wall", "-Wextra", "-Werror", "-I.", &main, "mirror.c", "-lm"]);
    run(scratch.path().join("a.out").to_str().unwrap(), &[])
}

#[test]
fn c_calls_a_kernel_with_a_workspace() {
    let printed = output("cc", "main.c", &["--workspace"]);
    assert!(printed.starts_with("no error: 37 7\nthe workspace is too small"), "{printed}");
}

#[test]
fn fortran_calls_a_kernel() {
    if Command::new("gfortran").arg("--version").output().is_err() {
        // The test harness would hide what `eprintln!` says.
        return writeln!(std::io::stderr(), "gfortran is not installed, so the Fortran example is not run").unwrap();
    }
    assert_eq!(output("gfortran", "main.f90", &[]), "37 7\n");
}
