use crate::{at, checks, program, refusal};
use itertools::iproduct;
use pleach_scope::EquationId;

const ARRAYS: &str = "in p: i64[n], in a: i64[m], in c: i64[n], out b: i64[n]";

fn each(statement: &str) -> String {
    format!("forall i in 0..n {{ {statement} }}")
}

#[test]
fn requirements_refuse_just_the_sizes_that_fail() {
    type Fails = fn(i64, i64) -> bool;
    let cases: &[(&str, Fails)] = &[
        ("b[i] = a[i] + a[i+2] + a[i+1]", |n, m| n > 0 && m < n + 2),
        ("b[i] = a[i//2]", |n, m| m < (n + 1) / 2),
        ("b[i] = select(i > 0, a[i-1], 0)", |n, m| m < n - 1),
        ("b[i] = a[min(i, 2)]", |n, m| m < n.min(3)),
        ("if m > 2 and i % 3 == 0 { b[i] = a[i] }", |n, m| n > 0 && m > 2 && m <= (n - 1) / 3 * 3),
        ("if i == 0 { b[i] = c[i+1] }; if i == n-1 { b[i] = c[i-1] }", |n, _| n == 1),
        ("opaque f may_write b[i] reads a[i..i+2]", |n, m| n > 0 && m <= n),
        ("opaque f reads a[0..i]", |n, m| m < n - 1),
        ("if i == n { b[i] = c[i+1] }", |_, _| false),
    ];
    for (statement, fails) in cases {
        let program = program(ARRAYS, &each(statement));
        assert_eq!(checks(&program), 0, "{statement}");
        assert!(program.requirements.len() <= 1, "{statement}");
        for (n, m) in iproduct!(0..8, 0..8) {
            assert_eq!(at(&program, n, m).is_refused(), fails(n, m), "{statement} at {n}, {m}");
        }
    }
}

#[test]
fn assumptions_remove_requirements() {
    assert!(program(ARRAYS, &format!("assume m > n\n{}", each("b[i] = a[i+1]"))).requirements.is_empty());
}

#[test]
fn what_is_not_proved_is_checked_while_running() {
    let cases = [
        ("b[i] = c[p[i]]", 1),
        ("b[i] = c[i*i]", 1),
        ("opaque f reads c[0..p[i]]", 1),
        ("if p[i] > 0 { b[i] = c[i+1] }", 1),
        ("if p[i] > 0 { b[i] = c[n-1-i] }", 0),
        ("b[i] = c[(i-1) % n] + c[(i+7) % n] + c[p[i] % n] + a[i % m]", 0),
        ("b[i] = c[min(max(p[i], 0), n-1)]", 0),
        ("for k in 0..min(p[i], n) { b[i] += c[k] }", 0),
        ("for k in 0..p[i] { b[i] += c[k] }", 1),
    ];
    for (statement, expected) in cases {
        let program = program(ARRAYS, &each(statement));
        assert_eq!((checks(&program), program.requirements.len()), (expected, 0), "{statement}");
    }
}

#[test]
fn a_skipped_read_is_in_bounds_only_under_its_condition() {
    let program = program(ARRAYS, &each("b[i] = select(i > 0, c[i-1], c[i])"));
    let always: Vec<_> = program.accesses(EquationId(0)).map(|(id, _)| program.is_always_in_bounds(id)).collect();
    assert_eq!((always, checks(&program)), (vec![false, true, true], 0));
}

#[test]
fn an_access_that_always_fails_is_refused() {
    let cases = [
        ("b[i] = c[i+2] - c[i]", "`c` is read out of bounds, past the end of axis 0", "halo of 2"),
        ("b[i-1] = 0", "`b` is written out of bounds, before the start of axis 0", "halo of 1"),
        ("if i == 3 { b[i] = c[n] }", "`c` is read", "halo of 1"),
        ("if p[i] > 0 { b[i] = c[i+n] }", "`c` is read", "index 2*n - 1"),
    ];
    for (statement, cause, remedy) in cases {
        let refusal = refusal(ARRAYS, &each(statement));
        assert!(refusal.message.contains(cause) && refusal.remedy.contains(remedy), "{statement}: {refusal}");
        assert!(!refusal.span.is_empty());
    }
}
