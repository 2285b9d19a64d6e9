//! Generated C and the command line at their extremes: huge arrays and indices, bad arguments, sanitizers, little memory.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "results are compared bit for bit")]
mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::{Arguments, Executable, Machine, Options, compile, interpret, parse};
use std::fs;
use std::io::Write;
use std::process::Command;

const PLEACH: &str = env!("CARGO_BIN_EXE_pleach");
const CLANG: &str = "$(command -v clang || command -v clang-19)";
const STRICT: &str = "-Wall -Wextra -Werror";
const SANITIZED: &str = "-fsanitize=address,undefined -fno-sanitize-recover=all";

/// Runs a line of the shell in a folder with some files, and gives its status and all that it prints.
fn shell(files: &[(&str, &str)], line: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(&folder).env("PLEACH", PLEACH).env("PLEACH_CACHE", folder.path());
    let output = command.env("OMP_WAIT_POLICY", "passive").output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[track_caller]
fn assert_runs(files: &[(&str, &str)], line: &str) {
    let (status, output) = shell(files, line);
    assert_eq!(status, Some(0), "{line}\n{output}\n{}", files[0].1);
}

fn fixtures() -> Vec<String> {
    let paths =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures")).unwrap().map(|it| it.unwrap().path());
    let kernels = paths.filter(|path| path.extension().is_some_and(|extension| extension == "pleach"));
    kernels.map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// Whether a probe of the toolchain passes. The harness would swallow `eprintln!`.
fn is_there(what: &str, probe: &str) -> bool {
    let passes = shell(&[], probe).0 == Some(0);
    passes || writeln!(std::io::stderr(), "NOT RUN: {what} is not installed").is_err()
}

fn has_clang() -> bool {
    is_there("Clang", &format!("test -n \"{CLANG}\""))
}

#[test]
fn the_fixtures_run_clean_under_the_sanitizers() {
    const PRELOAD: &str = "LD_PRELOAD=$(gcc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0";
    if is_there("GCC's AddressSanitizer", "test -f $(gcc -print-file-name=libasan.so)") {
        for text in fixtures() {
            let scalars = parse(&text).unwrap().scalars;
            let sizes = scalars.iter().filter(|it| !it.ty.is_float()).map(|it| format!(" --set {}=19", it.name));
            let run = format!("$PLEACH run k.pleach --stress --threads 3{}", sizes.collect::<String>());
            assert_runs(&[("k.pleach", &text)], &format!("CC='gcc -O0 {STRICT} {SANITIZED}' {PRELOAD} {run}"));
        }
    }
}

#[test]
fn clang_has_no_warnings_for_the_fixtures() {
    if has_clang() {
        let to_itself =
            "kernel k(n: i64) { temp t: f64[n, n]; forall i in 0..n, j in 0..n { t[i, j] = 1; t[i, j] = t[i, j] } }";
        for text in fixtures().into_iter().chain([to_itself.into()]) {
            let c = compile(&parse(&text).unwrap(), &Options::default()).unwrap().c.source;
            assert_runs(&[("k.c", &c)], &format!("{CLANG} -std=c11 {STRICT} -fopenmp -fsyntax-only k.c"));
        }
    }
}

/// Beside `f64` in 16 bytes, `f32` has two lanes, which fill no register.
#[test]
fn clang_builds_the_root_of_half_a_vector() {
    let text = "kernel k(n: i64, in a: f32[n], out b: f64[n]) { forall i in 0..n { b[i] = sqrt(a[i]) } }";
    let options = Options { machine: Machine { vector_bytes: 16, ..Machine::default() }, ..Options::default() };
    let c = compile(&parse(text).unwrap(), &options).unwrap().c.source;
    assert!(c.contains("pleach_sqrt_f32x2"));
    if has_clang() {
        assert_runs(&[("k.c", &c)], &format!("{CLANG} -march=native {STRICT} -fopenmp -c k.c"));
    }
}

/// GCC clones functions that it does not inline, and a pragma does not reach the clones.
#[test]
fn vectors_wider_than_the_targets_give_no_warning() {
    let text = "kernel k(n: i64, inout a: f32[n, 19]) { for i in 0..n, j in 1..19 { a[i, j] *= select(a[i, j-1] > 1, -1, 1) } }";
    let options = Options { machine: Machine { vector_bytes: 64, ..Machine::default() }, ..Options::default() };
    let c = compile(&parse(text).unwrap(), &options).unwrap().c.source;
    assert!(c.contains("f32x16"));
    assert_runs(&[("k.c", &c)], &format!("cc -O3 {STRICT} -fopenmp -c k.c"));
}

/// `extremes.c` has the assertions.
#[test]
fn huge_arrays_are_indexed_rightly_and_bad_arguments_get_their_codes() {
    let options = Options { stress: true, strict_fp: true, ..Options::default() };
    let [edge, cube] = [include_str!("edge.pleach"), include_str!("cube.pleach")]
        .map(|text| compile(&parse(text).unwrap(), &options).unwrap().c);
    let files = [
        ("main.c", include_str!("extremes.c")),
        ("edge.c", &edge.source),
        ("edge.h", &edge.header),
        ("cube.c", &cube.source),
        ("cube.h", &cube.header),
    ];
    assert_runs(&files, &format!("cc -O1 -fopenmp {STRICT} -ftrapv *.c -lm && ./a.out"));
}

#[test]
fn indices_may_pass_32_bits() {
    let kernel = parse(
        "kernel k(o: i64, n: i64, inout a: f32[o-1..o+n+1, o-1..o+n+1], inout w: i32[o..o+n], inout u: f32[ring 3, o-1..o+n+1, n]) {
           forall i in o..o+n { w[i] += select(i % 3 == 0 or i > o + 20, i32(i), i // 7) }
           forall i in o..o+n, j in o..o+n { if j > i or j % 4 == 1 { a[i, j] += f32(j - i) + f32(j)/f32(o) } }
           for i in o..o+n, j in o..o+n { a[i, j] = (a[i-1, j] + a[i, j-1] + a[i+1, j])/4 }
           for t in o..o+5 { forall x in o..o+n, y in 0..n { u[t+1, x, y] = u[t, x-1, y] - u[t-1, x+1, y] } }
         }",
    )
    .unwrap();
    let options = Options { stress: true, strict_fp: true, ..Options::default() };
    let executable = Executable::build(&kernel, &options, &jit()).unwrap();
    for origin in [1_i64 << 31, -(1 << 31), 1 << 32, 1 << 39] {
        let mut expected = seeded(&kernel, Arguments::new().with("o", origin - 40).with("n", 53));
        let mut actual = expected.clone();
        interpret(&kernel, &mut expected).unwrap();
        executable.call(&mut actual, 3).unwrap();
        assert_eq!(compare(&kernel, &expected, &actual, Closeness::Bits), Ok(()), "near {origin}");
    }
}

#[test]
fn what_passes_a_limit_is_refused_in_little_memory() {
    let doubling = (1..60).map(|k| format!("def f{k}(x) = f{0}(x + 1)*f{0}(2*x)\n", k - 1)).collect::<String>();
    let widened = "temp t: f64[auto]; forall i in 0..n*n*n { t[i] = i; a += t[i+1] }";
    for (megabytes, body, words) in [
        (1000, format!("a = {}1", "(".repeat(1_000_000)), "nests deeper than the limit"),
        (1000, "if a > 0 {".repeat(100_000), "nest deeper than the limit"),
        (
            1000,
            format!("for {}i in 0..n {{}}", (0..9999).map(|k| format!("i{k} in 0..n, ")).collect::<String>()),
            "limit",
        ),
        (1000, format!("temp t: f64[{}n]", "n, ".repeat(100_000)), "limit"),
        (1000, format!("def f0(x) = x*x\n{doubling}a = f59(a)"), "expand past the limit"),
        (300, widened.into(), "not enough memory for the interpreter to widen `t`"),
    ] {
        let text = format!("kernel k(n: i64, inout a: f64) {{\n{body}\n}}");
        let line = format!("ulimit -v {megabytes}000; $PLEACH run k.pleach --interpret --set n=10000");
        let (status, output) = shell(&[("k.pleach", &text)], &line);
        assert!(status == Some(1) && output.contains(words), "{words}: {status:?}\n{output}");
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let files = [("k.pleach", "kernel k(out a: f64[9999]) { a[0] = 1 }"), ("k.c", "old"), ("k.npz", "old")];
    let commands = "$PLEACH emit k.pleach -o k.c; $PLEACH run k.pleach --interpret --out k.npz >/dev/null";
    let (_, output) = shell(&files, &format!("trap '' XFSZ; ulimit -f 1; {commands}; cat k.c k.npz; ls -A"));
    assert!(
        output.starts_with("oldoldk.c\nk.npz\nk.pleach\n") && output.matches("cannot write").count() == 2,
        "{output}"
    );
}
