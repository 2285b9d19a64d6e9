//! A pass of one's own in the standard pipeline: it walks the tree, and unrolls each innermost loop that is still serial.
//!
//! Run it with `cargo run --example custom_pass`.

use pleach::pipeline::{Pass, Phase};
use pleach::stree::{Mapping, Node, Path};
use pleach::{Error, Options, Rewrite, Schedule};

const KERNEL: &str = "kernel filter(n: i64, c: f32, inout a: f32[n], in b: f32[n], out d: f32[n]) {
  for i in 1..n { a[i] = max(a[i], c*a[i-1]) }
  forall i in 0..n { d[i] = a[n-1-i]*b[i] }
}";

/// Finds the innermost loops that have neither threads nor lanes.
fn serial_loops(node: &Node, path: &mut Path, found: &mut Vec<Path>) {
    let is_innermost = node.descendants().skip(1).all(|below| below.iteration().is_none());
    if is_innermost && node.iteration().is_some_and(|iteration| iteration.mapping == Mapping::Serial) {
        found.push(path.clone());
    }
    for (position, child) in node.children.iter().enumerate() {
        path.push(position);
        serial_loops(child, path, found);
        path.pop();
    }
}

fn unroll_serial_loops(schedule: &mut Schedule, _: &Options) -> Result<(), Error> {
    let mut paths = Vec::new();
    serial_loops(&schedule.tree().root, &mut Vec::new(), &mut paths);
    // A rewrite outdates paths, but not names.
    let loops: Vec<_> = paths.iter().filter_map(|path| schedule.loop_at(path)).collect();
    for at in loops {
        // A refused rewrite changes nothing, so a pass may simply try.
        if let Err(refusal) = schedule.apply(Rewrite::UnrollAndJam(at.clone(), 4)) {
            eprintln!("{at} stays as it is: {refusal}");
        }
    }
    Ok(())
}

fn schedule() -> Result<String, Error> {
    let options = Options { passes: vec![Pass::after(Phase::Map, unroll_serial_loops)], ..Options::default() };
    Ok(pleach::compile(&pleach::parse(KERNEL)?, &options)?.schedule)
}

fn main() -> Result<(), Error> {
    print!("{}", schedule()?);
    Ok(())
}

#[test]
fn only_the_recurrence_is_unrolled() {
    let schedule = schedule().unwrap();
    assert_eq!(Vec::from_iter(schedule.lines().filter(|step| step.starts_with("unroll"))), ["unroll-and-jam a: i 4"]);
    assert!(schedule.contains("vectorize d: i"), "{schedule}");
}
