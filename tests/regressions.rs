//! Kernels that once went wrong. Each file of `tests/regressions/` says in a comment what it shows, and its C must do
//! what the interpreter does, under each kind of options and at several sizes.

mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::{Arguments, Executable, Options, interpret, parse};
use std::fs;

#[test]
fn the_c_agrees_with_the_interpreter() {
    let mut files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/regressions")).unwrap().peekable();
    assert!(files.peek().is_some());
    for path in files.map(|file| file.unwrap().path()) {
        check(&fs::read_to_string(&path).unwrap()).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
    }
}

fn check(text: &str) -> Result<(), Box<dyn std::error::Error>> {
    let kernel = parse(text)?;
    let strict = Options { strict_fp: true, stress: true, ..Options::default() };
    let plain = Options { optimize: false, reorder_only: true, ..strict.clone() };
    for options in [Options::default(), strict, plain] {
        let executable = Executable::build(&kernel, &options, &jit())?;
        let closeness = if options.strict_fp { Closeness::Bits } else { Closeness::Ulps(256.0) };
        for (n, m) in [(0, 0), (1, 2), (5, 3), (21, 110)] {
            let mut expected = seeded(&kernel, Arguments::new().with("n", n).with("m", m).with("nt", 3).with("c", 2));
            let mut actual = expected.clone();
            let outcome = match (interpret(&kernel, &mut expected), executable.call(&mut actual, 3)) {
                (Ok(()), Ok(())) => compare(&kernel, &expected, &actual, closeness),
                (Err(_), Err(_)) => Ok(()),
                (meant, got) => Err(format!("the C gives {got:?}, not {meant:?}")),
            };
            outcome.map_err(|fault| format!("{fault}, with n = {n}, m = {m} and {options:?}"))?;
        }
    }
    Ok(())
}
