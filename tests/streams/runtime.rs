//! The run time in a program of its own, `driver.c`: under sanitizers, short of threads and short of memory.
//!
//! A sanitizer's test first checks that the toolchain reports a planted fault and passes a sound program. If not, it says
//! so and ends.

use crate::{eager, parse};
use pleach::{Options, compile};
use std::io::Write;
use std::process::{Command, Output};
use tempfile::TempDir;

const COMPILERS: [&str; 3] = ["clang-19", "clang", "cc"];
const STRICT: [&str; 5] = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror"];

struct Program(TempDir);

impl Program {
    /// The driver with its kernel, or why the compiler made nothing.
    fn build(compiler: &str, flags: &[&str], options: &Options) -> Result<Self, String> {
        let folder = tempfile::tempdir().unwrap();
        let c = compile(&parse(include_str!("busy.pleach")), options).unwrap().c;
        std::fs::write(folder.path().join("busy.c"), c.source + include_str!("driver.c")).unwrap();
        let mut command = Command::new(compiler);
        let built =
            command.current_dir(&folder).args(["-O2", "-g", "busy.c", "-o", "busy", "-lm"]).args(flags).output();
        let built = built.map_err(|error| error.to_string())?;
        if built.status.success() { Ok(Self(folder)) } else { Err(String::from_utf8_lossy(&built.stderr).into()) }
    }

    fn run(&self, task: &str, environment: &[(&str, &str)]) -> Output {
        let mut command = Command::new(self.0.path().join("busy"));
        command.arg(task).env("OMP_NUM_THREADS", "4").envs(environment.iter().copied()).output().unwrap()
    }

    #[track_caller]
    fn assert_passes(&self, task: &str, environment: &[(&str, &str)]) {
        let output = self.run(task, environment);
        assert!(output.status.success(), "{task}, {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
}

/// Runs some tasks under a sanitizer, with the first compiler whose sanitizer finds the `planted` fault.
fn sanitize(sanitizer: &str, planted: &str, tasks: &[&str], environment: &[(&str, &str)]) {
    let flags = ["-fopenmp", &format!("-fsanitize={sanitizer}"), "-fno-sanitize-recover=all"];
    let is_sound = |program: &Program| {
        program.run("sound", environment).status.success() && !program.run(planted, environment).status.success()
    };
    let with = |compiler| Some((compiler, Program::build(compiler, &flags, &eager()).ok().filter(is_sound)?));
    let Some((compiler, program)) = COMPILERS.into_iter().find_map(with) else {
        // The harness would swallow `eprintln!`.
        let notice = format!("NOT RUN: no compiler has a working -fsanitize={sanitizer} with OpenMP\n");
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    for program in [program, Program::build(compiler, &flags, &Options::default()).unwrap()] {
        tasks.iter().for_each(|task| program.assert_passes(task, environment));
    }
}

/// LLVM's Archer tells the sanitizer of OpenMP's forks, joins and barriers. Only accesses by code that is not instrumented,
/// which is the OpenMP library's own, are ignored.
#[test]
fn workers_do_not_race() {
    let archer = |compiler| {
        let resources = Command::new(compiler).arg("-print-resource-dir").output().ok()?.stdout;
        Some(format!("{}/../../libarcher.so", String::from_utf8_lossy(&resources).trim()))
    };
    let archer = COMPILERS.into_iter().find_map(archer).unwrap_or_default();
    let environment = [("TSAN_OPTIONS", "ignore_noninstrumented_modules=1"), ("OMP_TOOL_LIBRARIES", &archer)];
    sanitize("thread", "race", &["work", "fail"], &environment);
}

#[test]
fn nothing_leaks_or_strays() {
    let small_heap = "allocator_may_return_null=1:max_allocation_size_mb=4";
    sanitize("address,undefined", "leak", &["work", "fail", "flood"], &[("ASAN_OPTIONS", small_heap)]);
}

#[test]
fn a_team_may_be_smaller_than_asked_for_and_memory_may_run_out() {
    let program = Program::build("cc", &[&STRICT[..], &["-fopenmp"]].concat(), &eager()).unwrap();
    for limit in ["1", "2", "4"] {
        program.assert_passes("work", &[("OMP_THREAD_LIMIT", limit)]);
    }
    program.assert_passes("nested", &[]);
    if cfg!(target_os = "linux") {
        program.assert_passes("starve", &[("MALLOC_ARENA_MAX", "1")]);
    }
}

#[test]
fn openmp_is_not_needed() {
    let program = Program::build("cc", &STRICT, &eager()).unwrap();
    ["work", "fail"].into_iter().for_each(|task| program.assert_passes(task, &[]));
}
