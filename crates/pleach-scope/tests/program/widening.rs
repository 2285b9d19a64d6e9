use crate::{at, checks, program, refusal, writers};
use pleach_kernel::Axis;
use pleach_scope::{Program, Scope};

const LINE: &str = "in a: i64[-9..n+9], out o: i64[n]";

fn line(statements: &str) -> Program {
    program(LINE, &format!("temp t: i64[auto]; temp u: i64[auto]\nforall i in 0..n {{ {statements} }}"))
}

/// A plane of `t` under a five-point stencil.
fn star(arrays: &str, writes: &str) -> Program {
    let read = "o[i, j] = t[i-1, j] + t[i+1, j] + t[i, j-1] + t[i, j+1]";
    let body =
        format!("temp t: i64[auto, auto]; temp u: i64[auto, auto]\nforall i in 0..n, j in 0..m {{ {writes}; {read} }}");
    program(&format!("{arrays}, out o: i64[n, m]"), &body)
}

#[test]
fn writers_run_where_reads_can_see_them() {
    let cases: &[(&str, &str, &[&[i64]])] = &[
        ("t[i] = a[i]; o[i] = t[i-1] + t[i+2]", "t", &[&[-1, 0, 1, 2, 3]]),
        ("t[i] = a[i]; o[i] = t[i-1] + t[i+2]", "o", &[&[0, 1]]),
        ("t[i] = a[i]; u[i] = t[i+1]; o[i] = u[i+1]", "t", &[&[0, 1, 2, 3]]),
        ("t[i] = a[i]; o[i] = select(i > 0, t[i-1], 0)", "t", &[&[0, 1]]),
        ("t[i] = 1; o[i] = t[i-1]; t[i] = 2; o[i] += t[i+1]", "t", &[&[-1, 0, 1], &[0, 1, 2]]),
        ("t[i] = 1; t[i] += 2; o[i] = t[i+1]", "t", &[&[0, 1, 2], &[0, 1, 2]]),
        ("t[i] = 1; if i == n { t[i] = 2 }; if i == n+1 { t[i] = 3 }; o[i] = t[i+1]", "t", &[&[0, 1], &[2], &[]]),
        ("t[i] = 1; if a[i] > 0 { t[i] = 2 }; o[i] = t[i+1]", "t", &[&[0, 1, 2], &[0, 1, 2]]),
        ("if a[i] > 0 { t[i] = 2 }; o[i] = t[i+1]", "mask", &[&[0, 1, 2]]),
        ("let r = a[i]; let s = r + a[i+1]; t[i] = s; o[i] = t[i-1]", "r", &[&[-1, 0, 1]]),
        ("let r = a[i]; t[i] = 1; o[i] = t[i-1] + r", "r", &[&[0, 1]]),
        (
            "t[i] = a[i]; while t[i] > 1 { t[i] -= 2 }; for k in 0..a[i] { t[i] += k }; o[i] = t[i+1]",
            "k_hi",
            &[&[0, 1, 2]],
        ),
    ];
    for (statements, name, expected) in cases {
        let program = line(statements);
        assert_eq!(at(&program, 2, 0).indices(name), *expected, "{statements}");
        assert!(at(&program, 0, 0).indices(name).concat().is_empty(), "{statements}");
        assert_eq!((program.requirements.len(), checks(&program)), (0, 0), "{statements}");
    }
}

#[test]
fn a_while_is_tested_at_the_widened_points() {
    let program = line("t[i] = a[i]; while t[i] > 1 { t[i] -= 2 }; o[i] = t[i+1]");
    assert!(at(&program, 2, 0).holds(&writers(&program, "")[0].domain, &[2, 50]));
}

#[test]
fn the_axis_holds_every_access_and_is_never_negative() {
    let program = line("if i >= 0 { t[i] = a[i] }; o[i] = t[i-2] + t[i+1]");
    assert_eq!(writers(&program, "t")[0].space.intervals[0].offsets, (0, 1));
    let ranges = [2, 3].map(|array| match program.arrays[array].axes[0] {
        Axis::Range { lo, hi } => at(&program, 4, 0).integer(lo)..at(&program, 4, 0).integer(hi),
        other => panic!("the axis is {other:?}"),
    });
    assert_eq!(ranges, [-2..5, 0..0]);
}

#[test]
fn a_stencil_gets_one_box() {
    for writes in ["t[i, j] = a[i, j]", "u[i, j] = a[i, j]; t[i, j] = select(u[i, j] > 0, a[i, j+1], u[i-1, j])"] {
        let program = star("in a: i64[-2..n+2, -2..m+2]", writes);
        assert!(program.equations.iter().all(|equation| equation.domain.pieces().len() == 1), "{writes}");
        assert_eq!(at(&program, 2, 3).points(writers(&program, "t")[0]).len(), 4 * 5);
        assert!(at(&program, 2, 0).points(writers(&program, "t")[0]).is_empty());
    }
}

#[test]
fn corners_are_left_out_where_they_could_show() {
    let cases = [
        ("in a: i64[-1..n+m]", "t[i, j] = a[i+j]"),
        ("in a: i64[-1..n+m]", "u[i, j] = a[i+j]; t[i, j] = u[i, j]"),
        ("in a: i64[-1..n+1, -1..m+1]", "t[i, j] = 1 // a[i, j]"),
        ("in a: i64[-1..n+1, -1..m+1]", "t[i, j] = a[a[i, j], j]"),
        ("in a: i64[n]", "t[i, j] = select(i < 0 and j < 0, a[i], 0)"),
        ("in a: i64[n]", "if i >= 0 or j >= 0 { u[i, j] = 0 }; t[i, j] = u[i, j]"),
    ];
    for (arrays, writes) in cases {
        let program = star(arrays, writes);
        assert!(program.requirements.is_empty() && Scope::new(&program).validate().is_ok(), "{writes}");
        assert_eq!(at(&program, 2, 3).points(writers(&program, "t")[0]).len(), 4 * 5 - 4, "{writes}");
    }
}

#[test]
fn a_reader_that_does_not_run_asks_for_no_halo() {
    let body = "temp t: i64[auto]\nforall i in 0..n { t[i] = a[i] }\nforall i in 2..n { o[i] = t[i+1] }";
    let program = program("in a: i64[m], out o: i64[n]", body);
    assert_eq!([(2, 2), (3, 3), (3, 4)].map(|(n, m)| at(&program, n, m).is_refused()), [false, true, false]);
}

#[test]
fn recurrences_along_other_axes_settle() {
    let body = "temp t: i64[m+1, auto]
        forall i in 0..n { t[0, i] = a[i] }
        for k in 1..m+1 { forall i in 0..n { let below = t[k-1, i]; t[k, i] = below + a[i] } }
        forall i in 0..n { o[i] = t[m, i-1] }";
    let program = program(LINE, body);
    let [first, rest] = writers(&program, "t")[..] else { panic!("there are two writers") };
    let sized = at(&program, 2, 40);
    assert!(sized.holds(&first.domain, &[-1]) && (1..=40).all(|k| sized.holds(&rest.domain, &[k, -1])));
    assert!(!sized.holds(&rest.domain, &[1, -2]));
}

#[test]
fn a_long_pipeline_across_trips_is_no_cycle() {
    let temps: String = (0..=20).map(|k| format!("temp t{k}: i64[auto]\n")).collect();
    let stages: String = (1..=20).rev().map(|k| format!("t{k}[i] = t{}[i+1]\n", k - 1)).collect();
    let body = format!("{temps} for s in 0..m {{ forall i in 0..n {{ {stages} t0[i] = s; o[i] = t20[i] }} }}");
    let program = program(LINE, &body);
    assert!(at(&program, 1, 30).holds(&writers(&program, "t0")[0].domain, &[0, 20]));
}

#[test]
fn misuse_of_an_auto_axis_is_refused() {
    let cases = [
        ("forall i in 0..n { t[i+1] = 0 }", "not a `forall` index"),
        ("for i in 0..n { t[i] = 0 }", "not a `forall` index"),
        ("forall i in 0..a[0] { t[i] = 0 }", "range of this write's index is not affine"),
        ("forall i in 0..n { t[i] = 0 }; forall i in 1..n { t[i] = 1 }", "different ranges"),
        ("forall i in 0..n { t[i] = 0; o[i] = t[a[i]] }", "read is not affine"),
        ("forall i in 0..n { t[i] = 0 }; for k in 0..a[0] { o[0] += t[k] }", "do not bound"),
        ("for s in 0..m { forall i in 0..n { let x = t[i+1]; t[i] = x } }", "grows with every trip"),
        ("while a[0] > 0 { forall i in 0..n { let x = t[i-1]; t[i] = x } }", "grows with every trip"),
    ];
    for (statements, cause) in cases {
        let refusal = refusal(LINE, &format!("temp t: i64[auto]\n{statements}"));
        assert!(refusal.message.contains(cause) && refusal.message.contains("`t`"), "{statements}: {refusal}");
    }
}

#[test]
fn a_forall_that_reads_its_own_writes_is_not_called_endless() {
    let program = line("t[i] = 0; t[i] = t[i-1]; o[i] = t[i]");
    assert!(Scope::new(&program).validate().is_err());
}
