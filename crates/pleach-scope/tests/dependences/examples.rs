//! Dependences, overlaps and private temps of kernels that each show one thing.

use crate::program;
use crate::trace::point;
use itertools::Itertools;
use pleach_expr::ArrayId;
use pleach_scope::{Dependence, EquationId, Level, Meeting, Program, Scope};
use std::cmp::Ordering;

const ARRAYS: &str =
    "inout a: f64[-2..2*n+2], inout u: f64[ring 3, -1..n+1], inout q: f64[ring 7], inout ix: i64[n+1], inout s: f64";

fn array(program: &Program, name: &str) -> ArrayId {
    ArrayId::new(program.arrays.iter().position(|array| array.name == name).unwrap())
}

/// Checks the dependences on one array, each as `kind level (distances)`, with `?` if it is only possible.
#[track_caller]
fn check(body: &str, name: &str, expected: &[&str]) {
    let program = program(ARRAYS, body);
    let show = |found: &Dependence| {
        let level = if let Level::Carried(depth) = found.level { depth.to_string() } else { "-".into() };
        let doubt = if found.is_proven() { "" } else { "?" };
        format!("{}{doubt} {level} ({})", found.kind, found.distances.iter().format(", "))
    };
    let dependences = Scope::new(&program).dependences();
    let found = dependences.iter().filter(|found| found.array == array(&program, name)).map(show);
    assert_eq!(found.sorted().collect_vec(), expected);
}

#[test]
fn distances_follow_the_direction_of_the_loop() {
    check("for i in 0..n { a[i] = a[i-2] }", "a", &["flow 0 (2)"]);
    check("for i in reverse 0..n { a[i] = a[i-2] }", "a", &["anti 0 (-2)"]);
    check("for i in 0..n step 2 { a[i] = a[i-1] }", "a", &[]);
    check("for i in 0..n { a[2*i] = a[i] }", "a", &["flow 0 (>=1)"]);
}

#[test]
fn a_ring_shows_its_reuse() {
    let expected = ["anti 0 (>=5 step 7)", "flow 0 (>=2 step 7)", "output 0 (>=7 step 7)"];
    check("for i in 0..n { q[i] = q[i+5] }", "q", &expected);
    let expected = ["anti 0 (>=1 step 3, 1)", "flow 0 (>=2 step 3, -1)", "output 0 (>=3 step 3, 0)"];
    check("for t in 0..m { forall x in 0..n { u[t+1, x] = u[t-1, x+1] } }", "u", &expected);
    let program = program(ARRAYS, "for i in 0..n { q[i] = q[i+5] }");
    let nearest = Scope::new(&program).dependences().iter().map(|found| found.distances[0].nearest()).collect_vec();
    assert_eq!(nearest.into_iter().flatten().sorted().collect_vec(), [2, 5, 7]);
}

#[test]
fn identical_increments_are_two_statements() {
    check("for i in 0..n { a[i] += 1; a[i] += 1 }", "a", &["reduction - (0)"]);
    check("for i in 0..n { a[i] += 1; a[i] -= 1 }", "a", &["reduction - (0)"]);
    check("for i in 0..n { a[i] += 1; a[i] *= 2 }", "a", &["anti - (0)", "flow - (0)", "output - (0)"]);
    check("for i in 0..n { s /= 2 }", "s", &["anti 0 (>=1)", "flow 0 (>=1)", "output 0 (>=1)"]);
}

#[test]
fn reads_hide_in_subscripts_guards_bounds_and_updates() {
    for reader in ["a[ix[i]] = 0", "if ix[i] > 0 { s = 1 }", "for k in 0..ix[i] { s = 1 }"] {
        check(&format!("for i in 0..n {{ ix[i+1] = 1; {reader} }}"), "ix", &["flow 0 (1)"]);
    }
    check("for i in 0..n { a[i+1] = 1; a[i] += 1 }", "a", &["flow 0 (1)", "output 0 (1)"]);
}

#[test]
fn data_make_a_dependence_only_possible() {
    check("for i in 0..n { a[ix[i]] += 1 }", "a", &["reduction? 0 (>=1)"]);
    check("for i in 0..n { if ix[i] > 0 { a[i] = a[i-1] } }", "a", &["flow? 0 (1)"]);
}

#[test]
fn the_access_map_keeps_source_order() {
    let program = program(ARRAYS, "s = a[0]\na[1] += s\nq[0] = 1\na[2] = a[0]");
    let (scope, a) = (Scope::new(&program), array(&program, "a"));
    assert_eq!(scope.reads(a).iter().map(|read| read.equation.index()).collect_vec(), [0, 1, 3]);
    assert_eq!(scope.last_write(a).map(|write| write.equation), Some(EquationId(3)));
    assert_eq!(scope.accesses_in(a, EquationId(3)).len(), 2);
    assert!(scope.is_read(a) && !scope.is_read(array(&program, "q")));
    assert_eq!(scope.neighbours(EquationId(0)), [0, 1, 3].map(EquationId));
    assert_eq!(scope.neighbours(EquationId(2)), [EquationId(2)]);
}

/// How the first equation's index at `depth` can compare with the last one's where they conflict.
fn orderings(body: &str, depth: usize) -> String {
    let program = program(ARRAYS, body);
    let (scope, last) = (Scope::new(&program), program.equation_ids().next_back().unwrap());
    let occurs = |next| scope.conflicts(EquationId(0), last, Meeting { depth, next: Some(next) }).next().is_some();
    let signs = [(Ordering::Less, '<'), (Ordering::Equal, '='), (Ordering::Greater, '>')];
    signs.into_iter().filter(|sign| occurs(sign.0)).map(|sign| sign.1).collect()
}

#[test]
fn meetings_compare_loops_that_are_not_shared() {
    assert_eq!(orderings("forall i in 0..n { a[i] = 1; s += a[i-1] }", 0), "<");
    assert_eq!(orderings("forall i in 0..n { s += a[i-1]; a[i] = 1 }", 0), ">");
    assert_eq!(orderings("for t in 0..m { forall x in 0..n { u[t+1, x] = u[t, x-1] } }", 1), "=");
    assert_eq!(orderings("for t in 0..m, x in 0..n { u[t+3, x] = u[t, x-1] }", 1), "<=>");
    assert_eq!(orderings("for t in 0..m { forall x in 0..n { u[t+1, ix[x]] = 1; s += u[t, x] } }", 1), "");
}

#[test]
fn ranges_guards_and_strides_separate_accesses() {
    assert_eq!(orderings("forall i in 0..n { a[i] = 1 }\nforall i in n..2*n { a[i] = 2 }", 0), "");
    assert_eq!(orderings("forall i in 0..n { if i == 0 { a[i] = 1 } else { a[i] = 2 } }", 0), "");
    assert_eq!(orderings("forall i in 0..n { if m > 0 { a[i] = 1 } else { a[i] = 2 } }", 0), "");
    assert_eq!(orderings("forall i in 0..n step 2 { a[i] = 1; a[i+1] = 2 }", 0), "");
    assert_eq!(orderings("for i in 0..2 { a[i] = a[i+2] }", 0), "=");
    assert_eq!(orderings("for i in 0..7 { q[i] = 2*q[i] }", 0), "=");
}

/// Whether `w` is private to the outermost loop of the equations that have one.
fn is_private(body: &str) -> bool {
    let program = program(ARRAYS, &format!("temp w: f64[n]\nw[0] = 0\n{body}"));
    let equations = program.equation_ids().filter(|&equation| program[equation].depth() > 0).collect_vec();
    Scope::new(&program).is_private(array(&program, "w"), &equations, 0)
}

#[test]
fn a_buffer_is_private_if_each_iteration_fills_what_it_reads() {
    assert!(is_private("for t in 0..m { forall i in 0..n { w[i] = t; s += w[n-1-i] } }"));
    assert!(is_private("for t in 0..m { forall i in 0..n { w[i] = t; s += w[ix[i]] } }"));
    assert!(is_private("for t in 0..m { w[0] = t; for i in 1..n { w[i] = w[i-1]; s += w[i] } }"));
    assert!(!is_private("for t in 0..m { forall i in 1..n { w[i] = t; s += w[i-1] } }"));
    assert!(!is_private("for t in 0..m { s += w[0]; w[0] = t }"));
    assert!(!is_private("forall i in 0..n { w[0] = i; a[i] = w[0] }"));
}

#[test]
fn a_value_that_leaves_the_loop_is_not_private() {
    assert!(!is_private("for t in 0..m { w[0] = t; s += w[0] }\ns = w[0]"));
    assert!(is_private("for t in 0..m { w[0] = t; s += w[0] }\nw[0] = 1\ns = w[0]"));
}

#[test]
fn a_masked_write_is_sure_only_under_its_own_mask() {
    assert!(is_private("for i in 0..n { if ix[i] > 0 { w[0] = i; s += w[0] } }"));
    assert!(is_private("for i in 0..n { for k in 0..ix[i] { w[0] = k; s += w[0] } }"));
    assert!(!is_private("for i in 0..n { if ix[i] > 0 { w[0] = i }; s += w[0] }"));
    assert!(!is_private("for i in 0..n { if ix[i] > 0 { w[0] = i } else { s += w[0] } }"));
    assert!(!is_private("for i in 0..n { for k in 0..ix[i] { w[0] = k }; s += w[0] }"));
    assert!(!is_private("for t in 0..m, i in 0..n { if ix[i] > 0 { w[i] = 1; if i > 0 { s += w[i-1] } } }"));
}

#[test]
fn a_stencil_reads_the_step_before_and_starts_from_the_initial_values() {
    let program = program(ARRAYS, "for t in 0..m { forall x in 0..n { u[t+1, x] = u[t, x-1] } }");
    let scope = Scope::new(&program);
    let sources = scope.sources(scope.reads(array(&program, "u"))[0]);
    let [source] = &sources.writes[..] else { panic!("{sources:?}") };
    assert!(sources.exact && source.level == Level::Carried(0));
    for (t, x) in (0..6).cartesian_product(0..6) {
        let (read, write) = ([t, x], [t - 1, x - 1]);
        let (pair, first) = (point(6, &read, &write), t == 0 || x == 0);
        assert_eq!((sources.initial.contains(&pair), source.pairs.contains(&pair)), (first, !first));
        assert_eq!(source.readers().unwrap().contains(&pair), !first);
    }
}

#[test]
fn a_periodic_subscript_meets_only_its_neighbour() {
    check("for i in 0..n { a[i] = a[(i+1) % n] }", "a", &["anti 0 (1)", "flow 0 (>=1)"]);
    assert!(is_private("for t in 0..m { forall i in 0..n { w[i] = t; s += w[(i+1) % n] } }"));
}

#[test]
fn an_opaque_statement_counts_by_its_regions() {
    check("for i in 0..n { opaque f reads a[i-2..i] writes a[i] }", "a", &["flow 0 (1..=2)"]);
    check("for i in 0..n { opaque f reads a[i-2..i] may_write a[i] }", "a", &["flow? 0 (1..=2)"]);
    assert!(is_private("for t in 0..m { opaque f writes w[0..n]; opaque g reads w[1..n] writes s }"));
    assert!(!is_private("for t in 0..m { opaque f writes w[1..n]; opaque g reads w[0..n] writes s }"));
    assert!(!is_private("for t in 0..m { opaque f may_write w[0..n]; opaque g reads w[1..n] writes s }"));
}

#[test]
fn a_scope_can_be_shared_between_threads() {
    let program = program(ARRAYS, "for i in 0..n { a[2*i] = a[i] }");
    let scope = Scope::new(&program);
    assert_eq!(std::thread::scope(|threads| threads.spawn(|| scope.dependences()).join().unwrap()).len(), 1);
}
