//! Arguments in Fortran order turn temps and `forall`s round, unless the order of the points would show.

use super::{Case, options};
use itertools::Itertools;
use pleach::pipeline::automatic;

/// Runs the automatic schedule against the interpreter, and gives the indices of each statement and the order of each temp.
fn turned(body: &str) -> (String, Vec<Vec<usize>>) {
    let arguments = "n: i64, m: i64, in u: f64[-1..n+1, -1..m+1] strides(1, n + 5), inout a: f64[n, m] order(1, 0),
        inout line: f64[n + m]";
    let kernel = pleach::parse(&format!("kernel k({arguments}) {{\n{body}\n}}")).unwrap();
    let program = pleach::pipeline::equations(&kernel, &options()).unwrap();
    Case { schedule: automatic(&kernel, &options()).unwrap(), kernel }.run();
    let indices = |it: &pleach::scope::Equation| it.space.intervals.iter().map(|interval| &interval.name).join("");
    let temps = program.arrays[3..program.declared_arrays].iter().map(|temp| temp.layout.order.clone());
    (program.equations.iter().map(indices).join(" "), temps.collect())
}

#[test]
fn temps_and_sweeps_follow_the_arguments() {
    let body = "temp w: f64[auto, auto]; temp x: f64[m, n]
        forall i in 0..n, j in 0..m { w[i, j] = u[i, j]*u[i, j]; x[j, i] = w[i-1, j] + w[i, j+1]; a[i, j] = x[j, i] }";
    assert_eq!(turned(body), ("ji ji ji".into(), vec![vec![1, 0], vec![0, 1]]));
}

#[test]
fn the_last_write_still_wins() {
    assert_eq!(turned("forall i in 0..n, j in 0..m { line[i + j] = u[i, j] }").0, "ij");
}

#[test]
fn a_triangle_keeps_its_order() {
    assert_eq!(turned("forall i in 0..min(n, m), j in 0..i { a[i, j] = u[i, j] }").0, "ij");
}
