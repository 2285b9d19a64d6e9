use crate::{at, checks, program, target, writers};
use itertools::Itertools;
use pleach_expr::{Node, Symbol};
use pleach_scope::{Action, Program};
use pleach_space::{Extent, SubIterator};

const ARRAYS: &str = "in p: i64[-20..20], inout a: i64[-20..20], inout b: i64[-20..20]";

fn targets(program: &Program) -> Vec<&str> {
    program.equations.iter().map(|equation| target(program, equation)).collect()
}

/// How many loops each equation shares with the next.
fn shared(body: &str) -> Vec<usize> {
    program(ARRAYS, body).equations.iter().tuple_windows().map(|(a, b)| a.space.shared_depth(&b.space)).collect()
}

#[test]
fn domains_are_exact() {
    let cases: &[(&str, &[&[i64]])] = &[
        ("for i in 1..n step 2 { a[i] = 0 }", &[&[1, 3, 5]]),
        ("for i in reverse max(m, 1)..min(n, 5) { a[i] = 0 }", &[&[2, 3, 4]]),
        ("for i in max(m, 1)..n+3 step 3 { a[i] = 0 }", &[&[2, 5, 8]]),
        ("for i in -abs(m - 4)..select(n > m, 1, 9) { a[i] = 0 }", &[&[-2, -1, 0]]),
        ("for i in 0..n*m - 9 { a[i] = 0 }", &[&[0, 1, 2]]),
        ("forall i in 0..n { let k = i % 3; if k == 0 { a[i] = 0 } else { a[i] = 1 } }", &[&[0, 3], &[1, 2, 4, 5]]),
        ("forall i in 0..n { if i == 0 or i > m+2 { a[i] = 0 } else if i != m { a[i] = 1 } }", &[&[0, 5], &[1, 3, 4]]),
    ];
    for (body, expected) in cases {
        let program = program(ARRAYS, body);
        assert_eq!(at(&program, 6, 2).indices("a"), *expected, "{body}");
        assert!(program.equations.iter().all(|equation| equation.is_certain()), "{body}");
    }
}

#[test]
fn each_statement_of_a_forall_has_its_own_loops() {
    assert_eq!(shared("for i in 0..n { a[i] = 0; b[i] = 0 }"), [1]);
    assert_eq!(shared("for t in 0..m { forall i in 0..n { let s = a[i]; if s > 0 { a[i] = 0; b[i] = s } } }"), [1; 3]);
    assert_eq!(shared("forall i in 0..n { forall j in 0..m { a[i] = 0; b[j] = 0 } }"), [0]);
    let mixed =
        "forall i in 0..n { for k in 0..p[i] { a[i] += 1; forall j in 0..m { b[j] = 0; a[j] = 1 } }; b[i] = 0 }";
    assert_eq!(shared(mixed), [1, 2, 2, 0]);
    assert_eq!(program(ARRAYS, mixed).equations[2].foralls, [0..1, 2..3]);
}

#[test]
fn only_what_reads_or_can_fail_becomes_a_scalar() {
    let body = "forall i in 0..n { let k = 2*i; let s = a[i]; let q = k // m; for j in k..p[i] { b[i] += s + q } }";
    let program = program(ARRAYS, body);
    assert_eq!(targets(&program), ["s", "q", "j_hi", "b"]);
    let last = &program.equations[3];
    assert!(matches!(last.space.intervals[1].extent, Extent::Dynamic { .. }));
    let sized = at(&program, 3, 1);
    assert!(sized.holds(&last.domain, &[1, 100]) && !sized.holds(&last.domain, &[1, 1]));
    let Action::Assign { value, .. } = last.action else { panic!("`b` is assigned") };
    assert!(!program.exprs.any(value, |node| matches!(node, Node::Var(Symbol::Local(_)))));
}

#[test]
fn affine_parts_of_a_condition_narrow_the_domain() {
    let one_branch = program(ARRAYS, "forall i in 0..n { if i > 0 and p[i] > 0 and i < 3 { a[i] = 0 } }");
    assert_eq!(at(&one_branch, 5, 0).indices("mask"), [[1, 2, 3, 4]]);
    assert_eq!(at(&one_branch, 5, 0).indices("a"), [[1, 2]]);

    let two_branches = program(ARRAYS, "forall i in 0..n { if i == 0 or p[i] > 0 { a[i] = 0 } else { b[i] = 0 } }");
    assert_eq!(targets(&two_branches), ["mask", "a", "b"]);
    assert_eq!(at(&two_branches, 3, 0).indices("a"), [[0, 1, 2]]);
    assert_eq!(at(&two_branches, 3, 0).indices("b"), [[1, 2]]);
}

#[test]
fn a_pure_condition_needs_no_scalar() {
    let program = program(ARRAYS, "forall i in 0..n { if i*i < 7 { a[i] = 0 } }");
    assert_eq!(targets(&program), ["a"]);
    assert!(!program.equations[0].is_certain());
}

#[test]
fn a_while_starts_with_its_test() {
    let program = program(ARRAYS, "while a[0] < n { a[0] += 1 }");
    let [test, body] = &program.equations[..] else { panic!("there are two equations") };
    assert!(matches!(test.action, Action::Test(_)));
    assert_eq!((test.space.shared_depth(&body.space), body.space.intervals[0].extent), (1, Extent::While));
    assert_eq!(at(&program, 1, 1).points(body).first(), Some(&vec![0]));
}

#[test]
fn equal_sizes_share_a_parameter() {
    let arrays = "out a: f64[n*m], out b: f64[(n+m-1)//m], out c: f64[max(n, 1)]";
    let body =
        "for i in 0..m*n { a[i] = 0 }; for i in 0..(n+m-1)//m { b[i] = 0 }; c[0] = 0; for i in 0..n { c[i] = 0 }";
    let program = program(arrays, body);
    assert_eq!((program.params.len(), program.requirements.len(), checks(&program)), (5, 0, 0));
    assert_eq!(at(&program, 5, 2).indices("b"), [[0, 1, 2]]);
}

#[test]
fn a_guarded_division_is_not_computed_alone() {
    let program = program("out a: f64[select(m > 0, n // m, 0)]", "");
    assert_eq!(at(&program, 5, 0).params, [5, 0, 0]);
}

#[test]
fn ring_subscripts_give_sub_iterators() {
    let program = program("inout u: f64[ring 3]", "for t in 0..n { u[t+1] = u[t-1] + u[t+2] }");
    let expected = [1, 2].map(|offset| SubIterator { modulus: 3, offset });
    assert_eq!(writers(&program, "u")[0].space.intervals[0].sub_iterators, expected);
}

#[test]
fn huge_conditions_and_expressions_stay_cheap() {
    let formula = (1..200).map(|k| format!("(i != {k}*n or i > {k}*m)")).join(" and ");
    let chain = (1..100).map(|k| format!("if i == {k}*n + m {{ a[0] = {k} }}")).join(" else ");
    let doubling = (1..200).map(|k| format!("let x{k} = min(x{0}, m - {k}) + abs(x{0})\n", k - 1)).join("");
    let sum = vec!["i"; 20_000].join(" + ");
    let body = format!("for i in 0..n {{ let x0 = i\n{doubling} if {formula} {{ b[x199] = p[{sum}] }}\n{chain} }}");
    let program = program(ARRAYS, &body);
    assert_eq!(program.equations.len(), 100);
    assert!(program.equations.iter().all(|equation| equation.domain.pieces().len() <= 32));
}

#[test]
fn bounds_with_too_many_pieces_become_dynamic() {
    let loops = (1..32).map(|k| format!("for i{k} in max(0, i{} - 1)..min(n, m + {k}) step 2 {{", k - 1)).join("\n");
    let program = program("inout a: i64[n]", &format!("for i0 in 0..n {{ {loops} a[i31] += 1 {}", "}".repeat(32)));
    let intervals = &program.equations[0].space.intervals;
    assert!(matches!((intervals[1].extent, intervals[31].extent), (Extent::Affine { .. }, Extent::Dynamic { .. })));
    assert_eq!(checks(&program), 0);
}
