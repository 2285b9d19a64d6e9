//! Kernels that once went wrong. Each file of `tests/regressions/` says in a comment what it shows, and its C must do
//! what the interpreter does, under each kind of options and at several sizes.

mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::pipeline::validate;
use pleach::{Arguments, Executable, Options, compile, interpret, parse};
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

#[test]
fn sorting_points_fails_only_for_a_stray_one_that_a_step_reaches() {
    let kernel = parse(
        "kernel k(n: i64, nt: i64, stray: i64, live: i64, inout u: i64[ring 2, -1..n+1, n]) {
           temp at: i64[3]
           for p in 0..3 { at[p] = p*stray }
           for t in 0..nt {
             forall x in 0..n, y in 0..n { u[t+1, x, y] = u[t, x-1, y] + u[t, x+1, y] }
             if t % 4 == 3 { for p in 0..3 { if at[p] < live { u[t+1, at[p], 0] += 1 } } }
           }
         }",
    )
    .unwrap();
    let options = Options { stress: true, ..Options::default() };
    assert!(compile(&kernel, &options).unwrap().program.arrays.iter().any(|array| array.name.starts_with("u.list")));
    let executable = Executable::build(&kernel, &options, &jit()).unwrap();
    for (nt, stray, live, fails) in
        [(4, 2, 99, false), (4, 3, 99, true), (4, -1, 99, true), (4, 3, 6, false), (3, 3, 99, false), (0, 3, 99, false)]
    {
        let mut arguments =
            seeded(&kernel, Arguments::new().with("n", 5).with("nt", nt).with("stray", stray).with("live", live));
        assert_eq!(interpret(&kernel, &mut arguments.clone()).is_err(), fails);
        let message = executable.call(&mut arguments, 3).err().map(|error| error.message);
        assert_eq!(message.map(|text| text.contains("`u`")), fails.then_some(true), "{nt} {stray} {live}");
    }
}

#[test]
fn vectors_of_64_bytes_may_overlap_in_part() {
    let kernel = parse(include_str!("regressions/vectors-that-overlap-in-part.pleach")).unwrap();
    let schedule = "pleach schedule 1\ncluster\nparallelize a4: i0\nvectorize a4: i1 64\nvectorize a2: i1 64\n";
    let options = Options { schedule: Some(schedule.into()), reorder_only: true, stress: true, ..Options::default() };
    let mut expected = seeded(&kernel, Arguments::new().with("n", 8));
    let mut actual = expected.clone();
    interpret(&kernel, &mut expected).unwrap();
    Executable::build(&kernel, &options, &jit()).unwrap().call(&mut actual, 1).unwrap();
    assert_eq!(compare(&kernel, &expected, &actual, Closeness::Bits), Ok(()));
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
