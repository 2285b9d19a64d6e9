//! What kernels mean. Each runs with `n = 4`, an input `a[i] = i` on the axis given, and returns its output `b`.

use pleach_expr::Value;
use pleach_interp::{Arguments, Tensor, interpret};
use pleach_kernel::Diagnostic;
use std::ops::Range;

fn run(axis: Range<i64>, body: &str) -> Result<Vec<i64>, Diagnostic> {
    let text = format!("kernel k(n: i64, in a: i64[{axis:?}], out b: i64[n]) {{\n{body}\n}}");
    let kernel = pleach_syntax::parse(&text).unwrap();
    let mut arguments = Arguments::new().with("n", 4).with("a", Tensor::from(Vec::from_iter(axis)));
    arguments.add_outputs(&kernel)?;
    interpret(&kernel, &mut arguments)?;
    Ok(arguments.tensor("b").unwrap().elements().unwrap().to_vec())
}

#[track_caller]
fn refused(axis: Range<i64>, body: &str, words: &str) {
    let message = run(axis, body).unwrap_err().message;
    assert!(message.contains(words), "{message}");
}

/// The kernel gives `b`, and reads both ends of `a` to do so.
#[track_caller]
fn needs(axis: Range<i64>, body: &str, b: [i64; 4]) {
    let body = format!("temp t: i64[auto]; temp u: i64[auto]; temp c: i64[3, auto]\n{body}");
    assert_eq!(run(axis.clone(), &body).unwrap(), b);
    refused(axis.start + 1..axis.end, &body, "out of bounds");
    refused(axis.start..axis.end - 1, &body, "out of bounds");
}

#[test]
fn a_forall_finishes_each_statement_before_the_next() {
    for (body, b) in [
        ("forall i in 0..n { b[i] = a[i]; let s = b[n-1-i]; b[i] = s }", [3, 2, 1, 0]),
        ("forall i in 0..n { b[i] = a[i]; if b[n-1-i] > 1 { b[i] = 7 } else { b[i] = 0 } }", [7, 7, 0, 0]),
        ("forall i in 0..n { b[i] = i; forall j in 0..b[i] { b[i] += 1; b[i] *= 2 } }", [0, 4, 16, 48]),
        ("forall i in 0..n { b[i] = i; for j in 0..b[i] { b[i] += 1; b[i] *= 2 } }", [0, 4, 14, 38]),
        ("forall i in 0..n { b[i] = 1; while b[i] <= a[i] { b[i] *= 2 } }", [1, 2, 4, 4]),
        ("b[0] = 0; for i in reverse 1..7 step 2 { b[0] = 10*b[0] + i }", [531, 0, 0, 0]),
        ("forall i in 0..n { b[i] = select(i > 0 and 6//i > 2, a[i-1], -1) }", [-1, 0, 1, -1]),
    ] {
        assert_eq!(run(0..4, body).unwrap(), b, "{body}");
    }
}

#[test]
fn faults_name_the_array() {
    refused(0..4, "b[a[3] + 1] = 0", "`b[4]` is out of bounds: axis 0 has the indices 0..4");
    refused(0..4, "b[0] = 1//a[0]", "division by zero in the assignment to `b`");
    refused(0..4, "temp t: f64[n**28]", "memory for `t`");
    refused(0..4, "temp t: f64[n-5]", "axis 0 of `t` is 0..-1");
    refused(0..4, "temp t: f64[1//(n-4)]", "axis 0 of `t` divides by zero");
}

#[test]
fn arguments_are_checked_at_entry() {
    let kernel = pleach_syntax::parse("kernel k(n: i32, in a: f32[n]) { }").unwrap();
    let good = Arguments::new().with("n", 1).with("a", Tensor::from(vec![0.0_f32]));
    assert_eq!(good.clone().bind(&kernel).unwrap().scalars, [Value::Int(1)]);
    for (mut arguments, words) in [
        (good.clone().with("n", 2), "`a` has shape [1]"),
        (good.clone().with("n", 1.0), "cannot hold 1.0"),
        (good.clone().with("n", 1_i64 << 32), "cannot hold 4294967296"),
        (good.clone().with("a", Tensor::from(vec![0.0])), "`a` holds f64"),
        (good.with("a", 0), "the array `a` is not given"),
    ] {
        assert!(arguments.bind(&kernel).unwrap_err().message.contains(words), "{words}");
    }
}

#[test]
fn long_and_shared_expressions_are_evaluated_once() {
    assert_eq!(run(0..4, &format!("b[0] = 0{}", " + a[1]".repeat(50_000))).unwrap()[0], 50_000);
    let doublings: String = (1..=50).map(|k| format!("def f{k}(x) = f{0}(x) + f{0}(x)\n", k - 1)).collect();
    assert_eq!(run(0..4, &format!("def f0(x) = x\n{doublings}b[0] = f50(a[1])")).unwrap()[0], 1 << 50);
}

#[test]
fn writers_widen_through_chains_with_their_lets_and_conditions() {
    needs(-1..6, "forall i in 0..n { t[i] = a[i]; u[i] = t[i-1] + t[i+1]; b[i] = u[i+1] }", [2, 4, 6, 8]);
    let body = "forall i in 0..n {
        let unused = a[i+1]; let s = a[i]
        if s > 2 { t[i] = s } else { t[i] = -s }
        b[i] = t[i+1]
    }";
    needs(0..5, body, [-1, -2, 3, 4]);
}

#[test]
fn only_conditions_on_indices_narrow_a_need_or_hide_a_writer() {
    needs(0..4, "forall i in 0..n { t[i] = a[i]; b[i] = select(a[i] > 0 and i < n-1, t[i+1], 9) }", [9, 2, 3, 9]);
    needs(0..5, "forall i in 0..n { t[i] = a[i]; b[i] = select(a[i] < 3, t[i+1], 9) }", [1, 2, 3, 9]);
    needs(0..4, "forall i in 0..n { t[i] = a[i]; if i == n { t[i] = 9 }; b[i] = t[i+1] }", [1, 2, 3, 9]);
    needs(0..5, "forall i in 0..n { t[i] = a[i]; if a[1] > 0 { t[i] = 9 }; b[i] = t[i+1] }", [9; 4]);
    needs(0..5, "forall i in 0..n { t[i] = a[i]; t[i] += 10; b[i] = t[i+1] }", [11, 12, 13, 14]);
}

#[test]
fn recurrences_widen_inside_and_outside_the_forall() {
    let outside = "forall i in 0..n { c[0, i] = a[i] }
        for k in 1..3 { forall i in 0..n { c[k, i] = c[k-1, i] + 1 } }
        forall i in 0..n { b[i] = c[a[1] + 1, i-1] }";
    needs(-1..4, outside, [1, 2, 3, 4]);
    let inside = "forall i in 0..n {
        b[i] = 0; c[0, i] = a[i]
        for k in 1..3 { let s = c[k-1, i]; c[k, i] = s + 1; b[i] += 10 }
        b[i] += c[2, i+1]
    }";
    needs(0..5, inside, [23, 24, 25, 26]);
}

#[test]
fn loops_of_unknown_length_widen_to_a_fixed_point() {
    let start = "forall i in 0..n { b[i] = 0; t[i] = 0; u[i] = 0 }";
    let trip = "{ forall i in 0..n { b[i] += u[i+1]; u[i] = t[i+1]; t[i] = a[i] } }";
    needs(0..6, &format!("{start}; for k in 0..a[3] {trip}"), [2, 3, 4, 5]);
    needs(0..6, &format!("{start}; while b[0] < 4 {trip}"), [4, 6, 8, 10]);
    needs(0..5, "forall i in 0..n { t[i] = a[i]; while t[i] > 1 { t[i] -= 2 }; b[i] = t[i+1] }", [1, 0, 1, 0]);
    let drifting = "temp t: i64[auto]; b[0] = 0
        while b[0] < 1 { forall i in 0..n { let s = t[i+1]; t[i] = s; b[i] = 1 } }";
    refused(0..4, drifting, "widening of `t` grows");
    let endless = "temp t: i64[auto]; temp left: i64[n+1]
        forall i in 0..n+1 { left[i] = 2 }
        forall i in 0..n { while left[i] > 0 { left[i] -= 1; t[i] = i }; b[i] = t[i+1] }";
    refused(0..4, endless, "the writes to `left`");
}
