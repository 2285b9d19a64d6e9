//! Kernels on MPI ranks, as a user runs them, against the interpreter. Without `mpirun` these tests print `NOT RUN`.
//!
//! `PLEACH_SEEDS=a..b cargo test --test ranks random` tries other random kernels.

mod kernels;
mod random;
#[path = "../common/seeds.rs"]
mod seeds;

use npyz::{DType, NpyFile};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use tempfile::TempDir;

const PLEACH: &str = env!("CARGO_BIN_EXE_pleach");

/// A folder with `k.pleach`.
struct Folder(TempDir);

impl Folder {
    /// None where MPI is not installed.
    fn new(kernel: &str) -> Option<Self> {
        if ["mpirun", "mpicc"].iter().any(|tool| Command::new(tool).arg("--version").output().is_err()) {
            eprintln!("NOT RUN: there is no MPI");
            return None;
        }
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.0.path().join("k.pleach"), kernel).unwrap();
        Some(folder)
    }

    fn copy(&self, path: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
        fs::copy(&path, self.0.path().join(path.file_name().unwrap())).unwrap();
    }

    /// Runs a line in which `pleach` stands for the binary. One that hangs is ended, and fails.
    fn run(&self, line: &str) -> Output {
        let mut command = Command::new("timeout");
        command.arg("300").args(line.split_whitespace().map(|word| if word == "pleach" { PLEACH } else { word }));
        command.current_dir(&self.0).stdin(Stdio::null()).env("PLEACH_CACHE", env!("CARGO_TARGET_TMPDIR"));
        // Open MPI asks before it runs as root, or on more ranks than cores.
        let consents =
            ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"];
        command
            .envs(consents.map(|name| (name, "1")))
            .env("OMP_WAIT_POLICY", "passive")
            .env("MPICC", "mpicc -O1")
            .output()
            .unwrap()
    }

    /// The standard output of a line that must succeed.
    #[track_caller]
    fn expect(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.run(line);
        assert!(status.success(), "{line}: {status}\n{}\n{}", String::from_utf8_lossy(&stderr), self.text("k.pleach"));
        String::from_utf8(stdout).unwrap()
    }

    /// Checks that a line ends with status 1 and one error, which holds `words`.
    #[track_caller]
    fn refuses(&self, line: &str, words: &str) {
        let Output { status, stderr, .. } = self.run(line);
        let text = String::from_utf8_lossy(&stderr);
        assert!(
            status.code() == Some(1) && text.matches("error:").count() == 1 && text.contains(words),
            "{line}: {status}\n{text}"
        );
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The shape and the elements of each array in a file.
    fn arrays(&self, name: &str) -> BTreeMap<String, (Vec<u64>, Vec<f64>)> {
        let mut zip = zip::ZipArchive::new(File::open(self.0.path().join(name)).unwrap()).unwrap();
        let positions = 0..zip.len();
        let array = |position| {
            let entry = zip.by_index(position).unwrap();
            let (name, file) = (entry.name().to_owned(), NpyFile::new(entry).unwrap());
            let (shape, DType::Plain(ty)) = (file.shape().to_vec(), file.dtype()) else { panic!("it is not plain") };
            let values = match &ty.to_string()[1..] {
                "f4" => file.into_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
                "i4" => file.into_vec::<i32>().unwrap().into_iter().map(f64::from).collect(),
                _ => file.into_vec::<f64>().unwrap(),
            };
            (name, (shape, values))
        };
        positions.map(array).collect()
    }

    /// Runs the kernel on each number of ranks with its own options, and compares each result with the interpreter's.
    #[track_caller]
    fn agrees(&self, inputs: &str, runs: &[(usize, &str)]) {
        self.expect(&format!("pleach run k.pleach --interpret --out want.npz {inputs}"));
        let want = self.arrays("want.npz");
        for (ranks, options) in runs {
            let line = format!("mpirun -n {ranks} pleach run k.pleach --mpi {options} --out got.npz {inputs}");
            self.expect(&line);
            let (got, tolerance) = (self.arrays("got.npz"), if options.contains("--strict-fp") { 0.0 } else { 1e-10 });
            assert!(got.keys().eq(want.keys()));
            for ((name, got), want) in got.iter().zip(want.values()) {
                let scale = want.1.iter().fold(0.0, |most, value| value.abs().max(most));
                let wrong =
                    got.1.iter().zip(&want.1).position(|(a, b)| a != b && !(a - b).abs().le(&(tolerance * scale)));
                assert!(
                    got.0 == want.0 && wrong.is_none(),
                    "{line}: {name} at {wrong:?} of {:?}\n{}",
                    want.0,
                    self.text("k.pleach")
                );
            }
        }
    }
}

#[test]
fn sources_receivers_and_snapshots_lie_on_any_rank() {
    let Some(folder) = Folder::new(kernels::WAVE) else { return };
    let sizes = "--set nx=26 ny=15 nz=5 nt=8 np=40";
    folder.agrees(sizes, &[(1, "--stress"), (2, "--stress --threads 2"), (4, "--stress"), (3, "--stress --grid 1,3")]);
    let tree = folder.expect("pleach dump k.pleach --mpi --stress");
    for words in [
        "start exchange u[t, x -2 +2, y -1 +1, ",
        "finish exchange",
        "for round in",
        "combine rec[0..nt, 0..np] by add",
    ] {
        assert!(tree.contains(words), "{words}\n{tree}");
    }
}

#[test]
fn reductions_steer_the_loops_of_all_ranks() {
    let Some(folder) = Folder::new(kernels::SOLVER) else { return };
    folder.agrees("--set nx=11 ny=7", &[(3, ""), (4, "")]);
}

#[test]
fn periodic_axes_and_copies_from_the_far_side_wrap_around() {
    let Some(folder) = Folder::new(kernels::TORUS) else { return };
    let options = "--strict-fp --stress";
    // Only the larger blocks have deep halos.
    folder.agrees("--set nx=9 ny=7 nt=4 shift=0", &[(1, options), (3, options), (4, options)]);
    folder.agrees("--set nx=19 ny=17 nt=8 shift=0", &[(2, options), (4, options)]);
    assert!(folder.expect(&format!("pleach dump k.pleach --mpi {options}")).contains("for round in"));
    for sizes in ["nx=9 ny=7 shift=1", "nx=19 ny=17 shift=-1"] {
        folder.refuses(&format!("mpirun -n 4 pleach run k.pleach --mpi {options} --set nt=4 {sizes}"), "out of bounds");
    }
    let Some(folder) = Folder::new(kernels::COPIES) else { return };
    folder.agrees("--set nx=9 ny=8 nt=3", &[(4, "--split x,y")]);
}

#[test]
fn three_axes_are_split() {
    let Some(folder) = Folder::new(kernels::COLUMNS) else { return };
    folder.agrees("--set ni=7 nj=6 nk=5", &[(8, "--split k,j,i --grid 2,2,2"), (3, "--split k,j,i")]);
}

#[test]
fn long_halos_pass_a_box_at_a_time() {
    let text =
        "kernel k(n: i64, m: i64, in a: f64[-1..n+1, m], in b: f64[m, -1..n+1], out c: f64[n, m], inout d: f64[m]) {
      forall x in 0..n, y in 0..m { c[x, y] = a[x-1, y] - 2*a[x+1, y] + 3*b[y, x+1]; d[y] max= c[x, y] }
    }";
    let Some(folder) = Folder::new(text) else { return };
    folder.agrees("--set n=3 m=140000", &[(3, "--split x")]);
}

#[test]
fn each_rank_reads_its_block_of_any_file() {
    let text = "kernel k(nx: i64, ny: i32, in a: f32[nx, -1..ny+1], out β: f32[nx, ny]) {
      forall x in 0..nx, y in 0..ny { β[x, y] = a[x, y+1] - 3*a[x, y-1] }
    }";
    let Some(folder) = Folder::new(text) else { return };
    for name in ["plain.npz", "foreign.npz", "doubles.npz", "partial.npz"] {
        folder.copy(&format!("../../tests/data/{name}"));
    }
    folder.agrees("--in plain.npz", &[(4, "--strict-fp")]);
    folder.agrees("--in foreign.npz", &[(4, "--strict-fp")]);
    let line = "mpirun -n 3 pleach run k.pleach --mpi --strict-fp";
    // More than one piece passes to the first rank.
    folder.agrees("--set nx=401 ny=399", &[(3, "--strict-fp")]);
    let summary = |line: &str| folder.expect(&format!("{line} --in plain.npz")).lines().last().map(String::from);
    assert_eq!(summary(line), summary("pleach run k.pleach --interpret"));
    folder.refuses(&format!("{line} --in doubles.npz"), "astype");
    folder.refuses(&format!("{line} --in partial.npz"), "is not given");
    folder.refuses(&format!("{line} --in plain.npz --out nowhere/out.npz"), "its folder does not exist");
    folder.refuses(&format!("{line} --in plain.npz --grid 1,3"), "too small for the split: each block along `y`");
    folder.refuses(&format!("{line} --in plain.npz --grid 2,2"), "as many places as there are ranks");
}

#[test]
fn an_error_on_one_rank_ends_all_with_one_message() {
    let Some(folder) = Folder::new(kernels::FAULTY) else { return };
    let line = "mpirun -n 4 pleach run k.pleach --mpi --set n=4000 m=40";
    folder.expect(&format!("{line} cell=-1 step=0 far=0"));
    // In the interior while an exchange is under way, on the rim, and at a point that no rank owns.
    folder.refuses(&format!("{line} cell=1500 step=3 far=0"), "division by zero");
    folder.refuses(&format!("{line} cell=3000 step=0 far=0"), "division by zero");
    folder.refuses(&format!("{line} cell=-1 step=0 far=-9000000000000000000"), "a subscript of `u` is out of bounds");
    folder.refuses("env PMI_SIZE=2 pleach run k.pleach --mpi", "`mpirun` started 2 processes, but MPI sees one");
    fs::write(folder.0.path().join("k.pleach"), "kernel k(").unwrap();
    folder.refuses(line, "k.pleach");
}

#[test]
fn the_cost_model_counts_the_messages_of_a_real_run() {
    let wave = "nx=26 ny=15 nz=5 nt=8 np=40";
    for (kernel, sizes, options, ranks) in [
        (kernels::WAVE, wave, "--stress --grid 2,2", 4),
        (kernels::WAVE, wave, "--stress --grid 1,6", 6),
        (kernels::COLUMNS, "ni=300 nj=4 nk=150", "--split k,j,i --grid 1,2,1", 2),
        (kernels::TORUS, "nx=29 ny=7 nt=4 shift=0", "--strict-fp --stress --grid 3,1", 3),
        (kernels::COLUMNS, "ni=7 nj=6 nk=5", "--split k,j,i --grid 1,2,2", 4),
    ] {
        let Some(folder) = Folder::new(kernel) else { return };
        folder.copy("../../tests/ranks/count.c");
        folder.expect("mpicc -shared -fPIC count.c -o count.so");
        let common = format!("k.pleach --mpi {options} --set {sizes}");
        folder.expect(&format!("mpirun -n {ranks} env LD_PRELOAD=./count.so pleach run {common}"));
        let sent = (0..ranks)
            .map(|rank| serde_json::from_str::<serde_json::Value>(&folder.text(&format!("sent{rank}"))).unwrap());
        let cost: serde_json::Value =
            serde_json::from_str(&folder.expect(&format!("pleach dump --stage cost --format json {common}"))).unwrap();
        let call = cost["children"].as_array().unwrap().iter().find(|it| it["kind"] == "call").unwrap();
        assert!(call["messages"].as_f64() > Some(0.0));
        assert_eq!(call["by_rank"], sent.collect::<serde_json::Value>(), "{common}");
    }
}

#[test]
fn a_c_caller_asks_for_its_block() {
    let Some(folder) = Folder::new("") else { return };
    ["heat.pleach", "main.c"].iter().for_each(|name| folder.copy(&format!("examples/ranks/{name}")));
    folder.expect("pleach emit heat.pleach --mpi -o heat.c");
    folder.expect("mpicc -std=c11 -O1 -Wall -Wextra -Werror -fopenmp main.c heat.c -lm");
    for ranks in [1, 4] {
        assert_eq!(folder.expect(&format!("mpirun -n {ranks} ./a.out")), "156 156 156\n");
    }
}
