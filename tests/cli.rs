//! The command line as a user meets it. `data/write.py` wrote the `.npz` files.

use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const KERNEL: &str = "kernel scale(nx: i64, ny: i32, c: f32, shift: i32,
             in a: f32[nx, -1..ny+1],
             out β: f32[nx, ny]) {
  forall x in 0..nx, y in 0..ny { β[x, y] = c*a[x, y + shift % 2] }
}
";

/// The ways to run a kernel.
const ENGINES: [&str; 3] = ["--interpret", "-O0", "--stress --threads 3"];

/// A folder with `k.pleach` and the data files.
struct Folder(TempDir);

impl Folder {
    fn new(kernel: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data")).unwrap().flatten() {
            fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
        }
        folder.write("k.pleach", kernel);
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.path().join(name)).ok()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pleach"));
        command.args(line.split_whitespace()).current_dir(&self.0).env("PLEACH_CACHE", self.0.path());
        command
    }

    /// Checks the exit status, and that the output holds `words`.
    #[track_caller]
    fn expect(&self, line: &str, status: i32, words: &str) -> String {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(words), "{line}: {}\n{text}", output.status);
        text
    }
}

#[test]
fn numpy_files_of_every_kind_give_the_same_result() {
    let folder = Folder::new(KERNEL);
    let elements: Vec<u8> = [4.0, 6.0, 12.0, 14.0, 20.0, 22.0].into_iter().flat_map(f32::to_ne_bytes).collect();
    for (engine, input) in itertools::iproduct!(ENGINES, ["plain.npz", "foreign.npz"]) {
        assert_eq!(folder.expect(&format!("run k.pleach {engine} --in {input} --out out.npz"), 0, ""), "");
        assert!(folder.read("out.npz").unwrap().windows(elements.len()).any(|bytes| bytes == elements));
    }
    let permissions = |name| fs::metadata(folder.0.path().join(name)).unwrap().permissions();
    assert_eq!(permissions("out.npz"), permissions("k.pleach"));
    folder.write("next.pleach", "kernel next(n: i64, inout β: f32[n, 2]) { }");
    folder.expect("run next.pleach --interpret --in out.npz", 0, "β: f32[3, 2]  min 4.0  max 22.0  mean 13.0");
}

#[test]
fn settings_override_the_file() {
    let folder = Folder::new(KERNEL);
    folder.expect("run k.pleach --interpret --in wide.npz --set shift=0 c=0.5", 0, "min 0.5  max 5.0");
    folder.expect("run --set shift=0 k.pleach --interpret --in wide.npz --set c=1", 0, "min 1.0  max 10.0");
}

#[test]
fn without_a_file_the_inputs_are_seeded() {
    let folder = Folder::new(KERNEL);
    let run = || folder.expect("run k.pleach --interpret --set ny=3", 0, "with nx=16 c=0.");
    assert!(run().contains("β: f32[16, 3]"));
    assert_eq!(run().lines().last(), run().lines().last());
}

#[test]
fn bad_input_is_refused_and_writes_nothing() {
    let folder = Folder::new(KERNEL);
    let mut damaged = folder.read("plain.npz").unwrap();
    damaged[200] ^= 1;
    folder.write("damaged.npz", damaged);
    for (options, words) in [
        ("--in doubles.npz", "a.astype(numpy.float32)"),
        ("--in wide.npz", "`shift` is declared as i32, which cannot hold 2147483648"),
        ("--in partial.npz", "`a` is an input, but is not given"),
        ("--in plain.npz --set nx=4", "`a` has shape [3, 4]"),
        ("--in plain.npz --set nz=4", "no scalar `nz`"),
        ("--in damaged.npz", "cannot read `damaged.npz`"),
        ("--in k.pleach", "numpy.savez"),
        ("--set nx=9000000000000000000 ny=2000000000", "memory"),
        ("--set nx=-1", "negative"),
    ] {
        for engine in ENGINES {
            folder.expect(&format!("run k.pleach {engine} --out out.npz {options}"), 1, words);
        }
        assert_eq!(folder.read("out.npz"), None);
    }
}

#[test]
fn dump_prints_the_stage_in_the_format() {
    let folder = Folder::new(KERNEL);
    folder.expect("dump k.pleach", 0, "tree of ");
    folder.expect("dump k.pleach --stage deps --format dot", 0, "digraph {");
    folder.expect("dump k.pleach --stage c --format json", 0, r#""header": "#);
    folder.expect("dump k.pleach --stage cost", 0, "cost of ");
    folder.expect("dump k.pleach --format html", 0, "</html>");
    folder.expect("dump k.pleach --stage speed", 2, "possible values: accesses, deps");
    folder.expect("dump k.pleach --format pdf", 2, "text, json, dot, html]");
}

#[test]
fn wrong_usage_has_status_two() {
    let folder = Folder::new(KERNEL);
    for line in ["", "emit k.pleach", "run k.pleach --set nx", "run k.pleach --threads 0", "dump k.pleach --stage x"] {
        folder.expect(line, 2, "help");
    }
}

#[test]
fn the_kernel_is_never_overwritten() {
    let folder = Folder::new(KERNEL);
    folder.write("k.h", KERNEL);
    for line in ["emit k.pleach -o ./k.pleach", "emit k.h -o k.c", "run k.pleach --interpret --out k.pleach"] {
        folder.expect(line, 1, "the kernel's own file");
    }
    assert_eq!([folder.read("k.pleach"), folder.read("k.h")], [Some(KERNEL.into()), Some(KERNEL.into())]);
}

#[test]
fn refusals_underline_their_place() {
    let line = |padding| format!("kernel k(out ρ: f64) {{ ρ = {}misspelt }}", "1 + ".repeat(padding));
    for padding in [0, 5000] {
        let text = Folder::new(&line(padding)).expect("dump k.pleach", 1, "k.pleach:1:");
        let column = |mark| text.lines().find_map(|line| Some(line[..line.find(mark)?].chars().count()));
        assert_eq!(column("misspelt }"), column("^^^^^^^^"));
        assert!(text.len() < 1000, "{text}");
    }
    Folder::new("kernel k(out ρ: f64) {\n\n").expect("dump k.pleach", 1, "^");
    Folder::new("").expect("dump k.pleach", 1, "error");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new(KERNEL);
    let (_, writer) = std::io::pipe().unwrap();
    assert!(folder.command("run k.pleach --interpret --out out.npz").stdout(writer).status().unwrap().success());
    assert!(folder.read("out.npz").is_some());
}

#[test]
fn emit_writes_the_source_and_its_header() {
    let folder = Folder::new(KERNEL);
    folder.expect("emit k.pleach -o scale.c", 0, "");
    for name in ["scale.c", "scale.h"] {
        assert!(String::from_utf8(folder.read(name).unwrap()).unwrap().contains("int scale("));
    }
}

#[test]
fn a_missing_compiler_is_named_with_a_remedy() {
    let output = Folder::new(KERNEL).command("run k.pleach").env("CC", "no-such-compiler").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("install GCC or Clang"));
}

#[test]
fn a_schedule_is_dumped_edited_and_replayed() {
    let folder = Folder::new(
        "kernel k(n: i64, inout a: f32[n, n]) {\n  for i in 1..n, j in 1..n {\n    a[i, j] += a[i, j-1]\n  }\n}",
    );
    let automatic = folder.expect("dump k.pleach --stage schedule", 0, "pleach schedule 1\nsimplify\ncluster\n");
    folder.write("k.schedule", &automatic);
    assert_eq!(
        folder.expect("dump k.pleach --stage c --schedule k.schedule", 0, ""),
        folder.expect("dump k.pleach --stage c", 0, "")
    );

    folder.write("k.schedule", "pleach schedule 1\ninterchange a: j, i\n");
    folder.expect("dump k.pleach --stage schedule --schedule k.schedule", 0, "1\ninterchange a: j, i\n");
    folder.expect("run k.pleach --set n=9 --schedule k.schedule", 0, "a: f32[9, 9]");
    folder.expect("emit k.pleach --schedule k.schedule -o k.schedule", 1, "it is the schedule's file");
    folder.expect("emit k.pleach --schedule absent -o k.c", 1, "cannot read `absent`");

    folder.write("k.schedule", "pleach schedule 1\nreverse a: i\nreverse a: j\nunroll a: j\n");
    for command in ["dump k.pleach", "emit k.pleach -o k.c", "run k.pleach --interpret"] {
        let report = folder.expect(&format!("{command} --schedule k.schedule"), 1, "(flow dependence)");
        assert!(report.contains("k.schedule:3:1") && report.contains("k.pleach:3:5"), "{report}");
    }
    assert_eq!(folder.read("k.c"), None);
}

#[test]
fn truth_values_and_short_integers_pass_through_files() {
    let folder = Folder::new(
        "kernel k(c: i8, out odd: bool[4], out small: i8[4], out large: i16[4]) {
           forall i in 0..4 { odd[i] = i % 2; small[i] = c*i; large[i] = 200*c*i }
         }",
    );
    folder.write(
        "next.pleach",
        "kernel next(in odd: bool[4], in small: i8[4], in large: i16[4], out sum: i64[4]) {
           forall i in 0..4 { sum[i] = odd[i]*(small[i] + large[i]) }
         }",
    );
    for engine in ENGINES {
        folder.expect(&format!("run k.pleach {engine} --set c=100"), 0, "odd: bool[4]  min 0  max 1  mean 0.5");
        folder.expect(&format!("run k.pleach {engine} --set c=100 --out out.npz"), 0, "");
        folder.expect(&format!("run next.pleach {engine} --in out.npz"), 0, "min -5492  max 20100");
    }
    folder.expect("run k.pleach --set c=128", 1, "`c` is declared as i8, which cannot hold 128");
    folder.write("next.pleach", "kernel next(in small: bool[4]) {}");
    folder.expect("run next.pleach --in out.npz", 1, "small.astype(numpy.bool)");
}

const STEPS: &str = "kernel steps(n: i64, nt: i64, in a: f32[n, n], inout u: f32[ring 2, -1..n+1, n]) {
  for t in 0..nt { forall x in 0..n, y in 0..n { u[t+1, x, y] = (u[t, x-1, y] + u[t, x+1, y])*cos(a[x, y]) } }
}
";

#[test]
fn a_tuned_schedule_replays_and_gives_the_default_results() {
    let folder = Folder::new(STEPS);
    let common = "k.pleach --strict-fp --set n=40 nt=5";
    let summary = folder.expect(&format!("tune {common} --time 3 -o best.schedule"), 0, "schedules tried: ");
    assert!(!summary.contains("left out"), "{summary}");
    folder.expect(&format!("run {common} --out default.npz"), 0, "");
    folder.expect(&format!("run {common} --schedule best.schedule --out tuned.npz"), 0, "");
    assert_eq!(folder.read("tuned.npz"), folder.read("default.npz"));
}

#[test]
fn tuning_that_fails_leaves_the_old_schedule() {
    let folder = Folder::new(STEPS);
    folder.write("best.schedule", "old");
    folder.expect("tune k.pleach --set n=-5 -o best.schedule", 1, "negative");
    folder.expect("tune k.pleach --in missing.npz -o best.schedule", 1, "missing.npz");
    folder.expect("tune k.pleach --time 0 -o best.schedule", 2, "--time");
    folder.expect("tune k.pleach -o k.pleach", 1, "the kernel's own file");
    assert_eq!(folder.read("best.schedule").unwrap(), b"old");
}

#[test]
fn the_cap_on_scratch_is_a_percentage() {
    let folder = Folder::new(STEPS);
    folder.expect("dump k.pleach --stage schedule --max-scratch 34%", 0, "simplify\n");
    folder.expect("dump k.pleach --stage schedule --max-scratch 33%", 0, "simplify invariants 0\n");
    folder.expect("dump k.pleach --max-scratch 64M", 2, "not in bytes");
}
