//! The operations and the streams of small nests.

use pleach_cluster::{Freedom, clusterize};
use pleach_cost::{streams, work};
use pleach_expr::Symbol;
use pleach_scope::{Program, Scope};
use pleach_stree::ScheduleTree;

fn program(body: &str) -> Program {
    let arguments = "n: i64, m: i64, in at: i64[n+1], inout a: f32[-4..n+4], inout b: f32[-4..n+4],
        inout u: f32[ring 2, -4..n+4, -4..m+4]";
    Program::new(&pleach_syntax::parse(&format!("kernel k({arguments}) {{\n{body}\n}}")).unwrap()).unwrap()
}

/// Each term of the work as its weight and its trips.
fn terms(body: &str, depth: usize) -> Vec<String> {
    let program = program(body);
    let tree = ScheduleTree::from_clusters(&program, &clusterize(&Scope::new(&program), Freedom::default()));
    let name = |symbol| if symbol == Symbol::Param(0) { "n" } else { "m" }.to_owned();
    let show = |term: &pleach_stree::Work| {
        let trips = term.trips.iter().map(|form| format!("*({})", form.show(&name)));
        term.weight.to_string() + &trips.collect::<String>()
    };
    work(&program, &tree.root, depth).iter().map(show).collect()
}

/// Each stream as its array and its spans along the first three indices.
fn spans(body: &str, depth: usize) -> Vec<String> {
    let program = program(body);
    let found = streams(&program, program.equation_ids(), depth);
    found.iter().map(|it| format!("{} {:?}", program[it.array].name, [0, 1, 2].map(|depth| it.span(depth)))).collect()
}

const STENCIL: &str = "for t in 0..9 { forall x in 0..n, y in 1..m { u[t+1, x, y] = u[t, x-2, y] + u[t, x+2, y+1] } }";

#[test]
fn work_counts_loads_arithmetic_and_the_store_under_the_inner_loops() {
    assert_eq!(terms(STENCIL, 0), ["4*(9)*(n)*(m - 1)"]);
    assert_eq!(terms(STENCIL, 1), ["4*(n)*(m - 1)"]);
}

#[test]
fn nests_with_equal_trips_are_one_term() {
    assert_eq!(terms("for i in 0..n { a[i] = 1 }; for i in 1..n+1 { b[i] = a[i-2] }; a[0] = 2", 0), ["3*(n)", "1"]);
}

#[test]
fn slow_operations_weigh_more_and_repeated_ones_count_once() {
    assert_eq!(terms("for i in 0..n { a[i] = sqrt(b[i]) }", 0), ["18*(n)"]);
    assert_eq!(terms("for i in 0..n { a[i] = sqrt(b[i])*sqrt(b[i]) }", 0), ["19*(n)"]);
}

#[test]
fn a_triangle_counts_as_its_box_and_data_bounds_as_a_guess() {
    assert_eq!(terms("for i in 0..n, j in 0..i+1 { a[i] += 1 }", 0), ["1*(n)*(n)"]);
    assert_eq!(terms("for i in 0..n, j in at[i]..at[i+1] { a[i] += 1 }", 0), ["4*(n)", "1*(n)*(16)"]);
}

#[test]
fn shifted_accesses_are_one_stream_for_each_outer_subscript() {
    assert_eq!(spans(STENCIL, 1), ["u [1, 5, 2]", "u [1, 1, 1]"]);
    assert_eq!(spans(STENCIL, 0), ["u [2, 5, 2]"]);
}

#[test]
fn other_subscripts_make_streams_of_their_own_and_scalars_none() {
    let body = "for i in 0..n { let s = a[i+1]; b[i] = s + a[i-1] + a[n-i] + a[at[i]] }";
    assert_eq!(spans(body, 0), ["a [3, 1, 1]", "a [1, 1, 1]", "at [1, 1, 1]", "a [1, 1, 1]", "b [1, 1, 1]"]);
}
