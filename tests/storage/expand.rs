//! Expansion.

use super::Case;
use pleach::scope::Scope;

const DOT: &str = "temp s: f64
    for i in 0..n, j in 0..m { s = 0; for k in 0..i { s += u[k, j]*u[i, j] }; a[i, j] = s }";

#[test]
fn a_scalar_gains_its_axes_in_the_order_of_the_loops() {
    let case = Case::new(DOT);
    assert!(case.refusal("distribute s#2: j").contains("`s`"));
    for steps in ["expand s at a: i; expand s at a: j", "expand s at a: j; expand s at a: i"] {
        let case =
            case.then(steps).then("distribute s#2: j; distribute a: j; interchange s#2: k, j; vectorize s#2: j 32");
        let case = case.then("distribute s#2: i; parallelize s#2: i");
        assert_eq!(case.storage(), ["s.2[:, :] = 0"]);
        let c = case.run();
        assert!(c.contains("pleach_store_f64x4(&s_row") && c.contains("*8, 0, "), "{c}");
    }
}

#[test]
fn each_nest_gets_a_temp_of_its_own() {
    let case = Case::new(
        "temp w: f64
        for i in 0..n { w = 0; for j in 0..m { w = w/2 + u[i, j]; a[i, j] = w } }
        for j in 0..m { w = 1; for i in reverse 0..n { w = w/3 + a[i, j]; b[i, j] = w } }",
    );
    let case = case.then("expand w at a: i; expand w at b: j; parallelize a: i; parallelize b: j");
    assert_eq!(case.storage(), ["w.1[:] = 0, w.2[:] = 0"]);
    case.run();
}

#[test]
fn iterations_that_touch_different_elements_need_no_axis() {
    let case = Case::new(
        "temp p: f64[n, m]
        for i in 0..n { for j in 0..m { p[i, j] = u[i, j] }; for j in 0..m { a[i, j] = p[i, m-1-j] } }
        for i in 0..n { for j in 0..m { p[i, j] = a[i, j] }; for j in 0..m { b[i, j] = p[i, m-1-j] } }",
    );
    let case = case.then("expand p at b: i");
    assert_eq!(case.storage(), ["p[:, :] = 0, p.1[:, :] = 0"]);
    case.run();
}

#[test]
fn triangles_masks_and_bounds_follow_the_new_temp() {
    let case = Case::new(
        "temp w: f64; temp count: i64
        for i in 0..n, j in 0..min(i, m) {
          w = a[i, j]; count = i64(u[i, j]*3)
          for k in 0..count { w -= u[i, j]/(k + 2) }
          if w > 0.3 { a[i, j] = w/2 } else { b[i, j] = w }
        }",
    );
    case.then("expand w at a: j; expand w at a: i; expand count at a: j; expand count at a: i; parallelize a: i").run();
}

#[test]
fn a_refusal_shows_the_flow() {
    let refusal = |body: &str| Case::new(&format!("temp s: f64\n{body}")).refusal("expand s at a: i");
    let enters = refusal("s = 1; for i in 0..n { a[i, 0] = s }");
    assert!(
        enters.starts_with("`s` may carry a value into the loop: the statement of `a` at (i = 0) reads it"),
        "{enters}"
    );
    let crosses = refusal("for i in 0..n { if i > 0 { a[i, 0] = s }; s = u[i, 0] }");
    assert!(
        crosses.contains("from one iteration to another") && crosses.contains("`s` at (i = 0) writes"),
        "{crosses}"
    );
    assert!(
        refusal("for i in 0..n { s = u[i, 0]; a[i, 0] = s }; if n > 0 { b[0, 0] = s }").contains("out of the loop")
    );
    let masked = refusal("for i in 0..n { if u[i, 0] > 1 { s = 2 }; a[i, 0] = s }");
    assert!(masked.contains("from one iteration to another"), "{masked}");
    assert!(refusal("for i in 0..i64(u[0, 0]) { s = 1; a[i, 0] = s }").contains("only a run can tell"));
}

#[test]
fn only_temps_and_source_loops_can_be_named() {
    let case = Case::new(DOT).then("tile a: j 4");
    for (steps, cause) in [
        ("expand a at a: i", "`a` is not a `temp`"),
        ("expand t at a: i", "there is no array `t`"),
        ("expand s at a: j_tile", "`a` has no index `j_tile`"),
        ("expand s at a: k", "`a` has no index `k`"),
    ] {
        assert_eq!(case.refusal(steps), cause);
    }
}

#[test]
fn a_temp_is_reused_by_the_loops_that_it_is_private_to() {
    let case = Case::new(DOT);
    let reused = |case: &Case| {
        let (program, update) = (case.schedule.program(), case.schedule.equation(&"s#2".into()).unwrap());
        let (scope, temp) = (Scope::new(program), program[update].accesses.last().unwrap().array);
        [0, 1, 2].map(|depth| scope.is_reused(temp, &program.loop_body(update, depth), depth))
    };
    assert_eq!(reused(&case), [true, true, false]);
    assert_eq!(reused(&case.then("expand s at a: j")), [true, false, false]);
}

#[test]
fn a_contracted_temp_stays_contracted() {
    let case = Case::new(
        "temp t: f64[auto]
        for i in 0..n { forall j in 0..m { t[j] = u[i, j]*2; a[i, j] = t[j-1] + t[j+1] } }",
    );
    let case = case.then("tile a: j 4; compute t at a: j_tile; expand t at a: i");
    assert_eq!(case.storage(), ["t.2[:, 6]"]);
    case.run();
}

#[test]
fn lanes_may_hold_a_loop_that_moves_their_subscripts() {
    let case = Case::new(
        "temp s: f64
        for i in 0..n, j in 0..m { s = 0; for k in 0..3 { s += select(j > 2, u[i+k, j], u[i, j+k]) }; a[i, j] = s }",
    );
    case.then("expand s at a: j; vectorize a: j 32").run();
}
