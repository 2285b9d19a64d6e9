//! Inlining.

use super::Case;

#[test]
fn a_chain_of_temps_becomes_one_statement() {
    let case = Case::new(
        "temp p: f32[auto, auto]; temp q: f64[auto, auto]
        forall i in 0..n, j in 0..m {
          p[i, j] = u[i, j]*u[i, j+1] + i
          q[i, j] = p[i+1, j] - p[i, j-1]
          if q[i, j] > 1 { a[i, j] = select(u[i, j] > 1, q[i-1, j], q[i, j+1]) }
        }",
    );
    for steps in ["inline p; inline q", "inline q; inline p"] {
        let case = case.then(steps).then("parallelize a: i; vectorize a: j 32");
        assert_eq!((case.schedule.program().equations.len(), case.storage()), (1, Vec::new()));
        case.run();
    }
}

#[test]
fn regions_become_selects() {
    let case = Case::new(
        "temp t: f64[auto, auto]
        forall i in 0..n, j in 0..m {
          t[i, j] = u[i, j] + u[i, j+1]
          if j == 0 or j == m { t[i, j] = 2*u[i, j] }
          if i == n-1 { t[i, j] = 7 }
          a[i, j] = t[i, j] - t[i, j+1]*t[i-1, j]
        }",
    );
    case.then("inline t").run();
}

#[test]
fn a_scalar_is_followed_across_iterations_and_narrowed() {
    let case = Case::new(
        "temp last: f64; temp small: i32
        for i in 0..n {
          last = 0
          for j in 0..m { small = (i + 3)*1000000007 + j; a[i, j] = last + small; last = u[i, j] }
        }",
    );
    case.then("inline last; inline small; parallelize a: i; vectorize a: j 32").run();
}

#[test]
fn a_refusal_shows_the_write_that_comes_between() {
    let refusal = |body: &str| Case::new(&format!("temp t: f64[-1..n+1]\n{body}")).refusal("inline t");
    let changed = refusal("for i in -1..n { t[i] = a[i, 0] }; for i in 0..n { a[i, 0] = t[i-1] }");
    assert!(
        changed.contains("may change")
            && changed.contains("`a` at (i = 1) reads it, after the statement of `a` at (i = 0)"),
        "{changed}"
    );
    assert!(refusal("for i in 0..n { t[i] = 1 }; for i in 0..m { a[0, i] = t[i] }").contains("before it is written"));
    assert!(refusal("t[-1] = 0; for i in 0..n { t[i] = t[i-1] + 1; a[i, 0] = t[i] }").contains("its own values"));
    assert!(refusal("for i in 0..n { if u[i, 0] > 1 { t[i] = 1 }; a[i, 0] = t[i] }").contains("data decide"));
    assert!(refusal("for i in 0..n { for j in 0..2 { t[i] = j }; a[i, 0] = t[i] }").contains("name its writer"));
    Case::new("temp t: f64[n]; for i in 0..n { t[i] = a[i, 0] }; for i in 0..n { a[i, 0] = t[i]*2 }")
        .then("inline t")
        .run();
}
