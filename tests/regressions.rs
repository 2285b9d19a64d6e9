//! Kernels that once went wrong. Each file of `tests/regressions/` says in a comment what it shows, and its C must do
//! what the interpreter does, under each kind of options and at several sizes.

mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::{Arguments, Executable, Options, interpret, parse, validate};
use std::fs;

#[test]
fn the_c_agrees_with_the_interpreter() {
    let mut files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/regressions")).unwrap().peekable();
    assert!(files.peek().is_some());
    for path in files.map(|file| file.unwrap().path()) {
        check(&fs::read_to_string(&path).unwrap()).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
    }
}

#[test]
fn a_widened_loop_that_cannot_end_is_refused() {
    let validated = |counter: &str| {
        let text = format!(
            "kernel k(n: i64, out b: f64[n]) {{
               temp t: f64[auto]; temp w: i64[{counter}]
               forall i in 0..n {{ w[i] = 0; t[i] = 0; while w[i] < 2 {{ w[i] += 1; t[i] += i }}; b[i] = t[i-1] }}
             }}"
        );
        validate(&parse(&text).unwrap())
    };
    assert!(validated("-1..n").unwrap_err().message.contains("the writes to `w` that end it are not"));
    assert_eq!(validated("auto"), Ok(()));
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
