//! The profile, as a C caller and as the command get it.

use crate::{SWEEPS, WAVE, output, pleach};
use itertools::Itertools;
use pleach::lower::ir::{Probe, Stmt, all_statements};
use pleach::{Options, Source};
use std::process::Command;

/// Prints each section that ran as its name, runs, bound, flops, bytes and points, and whether it has counts.
const CALLER: &str = r#"
#include "k.h"
#include <stdio.h>
static double a[100], b[100];
int main(void) {
  static struct sweeps_report report;
  for (int k = 0; k < 100; k++) a[k] = 1;
  if (sweeps_profile(10, 3, a, b, &report) || b[25] != 2) return 1;
  for (const struct pleach_section *it = report.sections; it < report.sections + report.count; it++) {
    if (it->runs) printf("%s: %d %d %g %g %g\n", it->name, (int)it->runs, it->bound, it->flops, it->bytes, it->points);
    if (it->runs && (it->cycles == 0 || it->seconds > report.seconds)) return 2;
  }
  return sweeps(10, 3, a, b) || !sweeps(-1, 3, a, b);
}"#;

fn profiled(text: &str, options: &Options) -> pleach::Compiled {
    pleach::profiled(&pleach::parse(text).unwrap(), options, &Source::new("k.pleach", text)).unwrap()
}

fn call(options: &Options, flags: &str) -> [String; 2] {
    let (c, folder) = (profiled(SWEEPS, options).c, tempfile::tempdir().unwrap());
    for (name, text) in [("k.c", &*c.source), ("k.h", &c.header), ("main.c", CALLER)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let line = format!("-std=c11 -Wall -Wextra -Werror {flags} k.c main.c -lm -o main");
    output(Command::new("cc").args(line.split_whitespace()).current_dir(&folder));
    output(Command::new(folder.path().join("main")).env("OMP_NUM_THREADS", "2"))
}

#[test]
fn a_c_caller_gets_the_closed_forms_at_its_sizes() {
    let plain = Options { tile_time: false, reschedule: false, ..Options::default() };
    let [sections, table] = call(&plain, "-fopenmp -O2");
    assert_eq!(sections, "b (line 3): 3 0 240 5760 240\na (line 4): 3 0 240 3840 240\n");
    assert!(table.contains("GFLOP/s") && table.contains("b (line 3)"), "{table}");
    assert_ne!(table.contains("cycles"), table.contains("No hardware counters"), "{table}");

    let [sections, _] = call(&Options { optimize: false, ..Options::default() }, "");
    assert_eq!(sections, "b and a (lines 3, 4): 1 0 480 9600 240\n");
}

#[test]
fn a_pipeline_is_one_section() {
    // The kernel's own clocks stand in for the counters that a virtual machine lacks.
    let [sections, _] = call(&Options { stress: true, ..Options::default() }, "-fopenmp -DPLEACH_EVENTS=1,1,1,0,1,2");
    assert_eq!(sections, "b and a (lines 3, 4) in time tiles: 1 0 480 9600 240\n");
}

#[test]
fn no_section_stands_in_another() {
    for stress in [false, true] {
        let function = profiled(WAVE, &Options { stress, ..Options::default() }).function;
        let is_start = |statement: &Stmt| match statement {
            Stmt::Probe(Probe::Start) => Some(true),
            Stmt::Probe(Probe::Stop(_)) => Some(false),
            _ => None,
        };
        let probes = all_statements(&function.body).filter_map(is_start).collect_vec();
        assert_eq!(probes, [true, false].repeat(function.profile.unwrap().len()));
    }
}

#[test]
fn the_command_marks_what_data_decide_and_takes_any_names() {
    let text = "kernel time(read: i64, in SYS_close: f64[read], inout time_report: f64[read], inout s: f64) {
      for i in 0..read { if SYS_close[i] > 1 { time_report[i] *= 2 } }
      while s < 100 { s *= 2 }
    }";
    let table = pleach("run --profile -O0", "k.pleach", text);
    let row = |name| table.lines().find(|line| line.ends_with(name)).unwrap_or_else(|| panic!("{table}"));
    assert!(row("time_report (line 2)").contains("<=") && row("(line 3)").contains(" - "), "{table}");
    assert!(pleach("run --profile", "k.pleach", "kernel empty() { }").contains("in the whole call"));
}
