//! Every kernel in `fixtures/`: a snapshot of each stage shows what changed, and running the C shows that it is right.
//!
//! `INSTA_UPDATE=always cargo test -p pleach --test fixtures` accepts new snapshots.

mod common;
#[path = "common/counts.rs"]
mod counts;

use common::{Closeness, compare, jit, real, seeded};
use pleach::dump::{Format, Stage, outline};
use pleach::{Arguments, Executable, Kernel, Options, Value, compile, interpret};
use std::path::Path;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

const STAGES: [Stage; 7] =
    [Stage::Accesses, Stage::Deps, Stage::Clusters, Stage::Schedule, Stage::Tree, Stage::Loops, Stage::C];

/// A test for each fixture, with the scalars to run it at.
macro_rules! fixtures {
    ($($name:ident($($scalar:ident = $value:literal),*);)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            check(stringify!($name), &[$((stringify!($scalar), f64::from($value))),*]);
        })*
    };
}

fixtures! {
    blocked(nx = 7, ny = 37, nz = 19);
    descending(nk = 7, n = 1031);
    layout(n = 101, m = 13, lda = 107);
    masks(n = 1031, limit = 1.1);
    periodic(n = 1031, nt = 5);
    private(n = 13, m = 101);
    red_black(nx = 13, ny = 101);
    reductions(n = 13, m = 101);
    scatter(n = 1031, bins = 13);
    sparse(n = 37, entries = 41);
    staggered(nx = 13, ny = 101, nt = 5, c = 0.3);
    streams(n = 101, bins = 13);
    triangular(n = 19, m = 11);
    wave(nx = 13, ny = 101, nt = 9, ns = 5, nr = 11, dt = 0.3, h = 1.1);
    widening(nx = 13, ny = 101);
}

#[test]
fn every_fixture_has_a_test() {
    let paths = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "pleach")) {
        assert!(NAMES.iter().any(|name| path.file_stem().unwrap() == *name), "add {} to `fixtures!`", path.display());
    }
}

#[test]
fn stages_print_as_json_and_dot() {
    let kernel = load("descending");
    for stage in [Stage::Accesses, Stage::Deps, Stage::Clusters, Stage::Tree] {
        let outline = outline(&kernel, &Options::default(), stage).unwrap();
        for format in [Format::Json, Format::Dot] {
            snapshot(&format!("descending-{stage:?}-{format:?}"), &outline.render(format));
        }
    }
}

#[test]
fn long_and_shared_expressions_print_in_proportion() {
    let lets: String = (1..200).map(|k| format!("let v{k} = v{0}*v{0} + v{0}\n", k - 1)).collect();
    for body in [format!("let v0 = x\n{lets}y = v199"), format!("y = x{}", " + x".repeat(50_000))] {
        let kernel = pleach::parse(&format!("kernel k(x: f64, out y: f64) {{\n{body}\n}}")).unwrap();
        for stage in [Stage::Accesses, Stage::Tree, Stage::Loops] {
            let text = outline(&kernel, &Options::default(), stage).unwrap().render(Format::Text);
            assert!(text.len() < 5 * body.len(), "{stage:?} takes {} bytes for {}", text.len(), body.len());
        }
    }
}

fn load(name: &str) -> Kernel {
    pleach::parse(&std::fs::read_to_string(Path::new(FOLDER).join(format!("{name}.pleach"))).unwrap()).unwrap()
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name.to_lowercase(), text);
    });
}

/// Snapshots each stage for the default machine. Then replays the schedule of each mode, and runs its C against the
/// interpreter, at the given sizes and at sizes too small for any vector or tile.
fn check(name: &str, scalars: &[(&str, f64)]) {
    let (kernel, default) = (load(name), Options::default());
    for stage in STAGES {
        let text = outline(&kernel, &default, stage).unwrap().render(Format::Text);
        snapshot(&format!("{name}-{stage:?}"), if stage == Stage::C { own_functions(&text) } else { &text });
    }
    let trials = [f64::MAX, 3.0, 1.0].map(|largest| trial(&kernel, scalars, largest));
    let forms = counts::Forms::new(&kernel);
    for (inputs, _) in &trials {
        assert!(forms.compare(&kernel, inputs.clone()).unwrap().is_some());
    }
    let modes = [
        ("default", default.clone(), 2),
        ("stress", Options { stress: true, ..default.clone() }, 3),
        ("-O0", Options { optimize: false, ..default.clone() }, 1),
        ("strict", Options { strict_fp: true, stress: true, ..default }, 2),
    ];
    for (mode, options, threads) in modes {
        let automatic = compile(&kernel, &options).unwrap();
        let replayed = compile(&kernel, &Options { schedule: Some(automatic.schedule), ..options.clone() }).unwrap();
        assert!(
            replayed.steps == automatic.steps && replayed.c.source == automatic.c.source,
            "{mode} replays otherwise"
        );
        let executable = Executable::build(&kernel, &options, &jit()).unwrap();
        let closeness = if options.strict_fp { Closeness::Bits } else { Closeness::Ulps(64.0) };
        for (inputs, expected) in &trials {
            let mut actual = inputs.clone();
            executable.call(&mut actual, threads).unwrap();
            assert_eq!(
                compare(&kernel, expected, &actual, closeness),
                Ok(()),
                "{mode} at {:?}",
                inputs.scalars(&kernel)
            );
        }
    }
}

/// Seeded arguments with no scalar above `largest`, and what the interpreter makes of them.
fn trial(kernel: &Kernel, scalars: &[(&str, f64)], largest: f64) -> (Arguments, Arguments) {
    let mut given = Arguments::new();
    for (scalar, &(name, value)) in kernel.scalars.iter().zip(scalars) {
        given.set(name, Value::F64(value.min(largest)).cast(scalar.ty));
    }
    let inputs = seeded(kernel, given);
    let mut results = inputs.clone();
    interpret(kernel, &mut results).unwrap();
    let mut tensors = kernel.arrays.iter().filter_map(|array| results.tensor(&array.name));
    assert!(tensors.all(|tensor| tensor.values().all(|value| real(value).is_finite())), "the fixture blows up");
    (inputs, results)
}

/// The functions that hold the kernel's checks and loops: the C without the run-time support before them, and without the
/// public wrapper and the error messages after them.
fn own_functions(c: &str) -> &str {
    let body = c.find("static int pleach_kernel(").unwrap();
    let first = c[..body].find("pleach_nest").unwrap_or(body);
    &c[c[..first].rfind("\n\n").unwrap() + 2..body + c[body..].find("\n}\n").unwrap() + 2]
}
