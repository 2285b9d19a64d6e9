//! Each refusal says its cause and underlines its place.

use crate::{around, refused, underlined};
use pleach_syntax::parse;

/// Each case is some text, what its refusal underlines, and words of the refusal.
#[track_caller]
pub fn assert_refused(complete: impl Fn(&str) -> String, cases: &[(&str, &str, &str)]) {
    for (part, place, words) in cases {
        let text = complete(part);
        assert_eq!(underlined(&text, refused(parse(&text), words).span), *place, "in {part}");
    }
}

#[test]
fn syntax() {
    let cases = [
        ("a[0] = (x src[0])/2", "src", "expected `)` but found `src`"),
        ("a[0] = x y", "y", "expected the end of the statement"),
        ("a[0] = x\n + y", "+", "end it with the operator"),
        ("a[0]\n", "]", "expected `=` after `a[0]` but found the end of the line"),
        ("a[] = 1", "]", "expected an expression"),
        ("a[0] = x^2", "^", "`**`"),
        ("a[0] = 2x", "2x", "is not a number"),
        ("a[0] = 99999999999999999999", "99999999999999999999", "does not fit"),
        ("a[0] = 9223372036854775808", "9223372036854775808", "does not fit"),
        ("a[0] = 0 < x < 1", "<", "cannot be chained"),
        ("a[0] = x + not y", "not", "parentheses"),
        ("if n = 1 { }", "=", "compare with `==`"),
        ("else { }", "else", "follows no `if`"),
        ("let while = 1", "while", "reserved word"),
        ("for i in n { }", "{", "expected `..`"),
        ("a[0] = 1 @ \"open", "\"", "malformed"),
        ("a[0] = 1 @ here", "here", "expected a string"),
        ("if x {", "}", "expected `}` but found the end of the text"),
        ("} kernel again() {", "kernel", "one kernel in a file"),
    ];
    assert_refused(around, &cases);
    assert_refused(str::to_owned, &[("", "", "expected `kernel`"), ("# nothing\n", "", "expected `kernel`")]);
}

#[test]
fn arguments() {
    let cases = [
        ("n: i32", "n", "`n` is declared twice"),
        ("a: float", "float", "expected a type"),
        ("a: f32[n]", "a", "the array `a` has no role"),
        ("in a: f32[auto]", "a", "only a temp"),
        ("in a: f32[ring n]", "n", "ring length `n` of `a` is not a positive constant"),
        ("in a: f32[ring 0]", "0", "not a positive constant"),
        ("in a: f32[n/2]", "n/2", "is a float"),
        ("x: f32, in a: f32[i64(x)]", "i64(x)", "uses `x`"),
        ("in size: i64, in a: f32[size]", "size", "not an integer scalar argument"),
        ("in a: f32[n, n] order(0, 0)", "a", "not an order of its 2 axes"),
        ("in a: f32[n, n] strides(1)", "a", "2 axes but 1 stride"),
        ("in a: f32[n] align(48)", "a", "not a power of two"),
        ("in a: f32[n] align(8) align(8)", "align", "given twice"),
    ];
    assert_refused(|argument| format!("kernel k(n: i64, {argument}) {{}}"), &cases);
}

#[test]
fn names_and_types() {
    let cases = [
        ("a[0] = totl", "totl", "unknown name `totl`; did you mean `total`?"),
        ("a[0] = sqr(x)", "sqr", "did you mean `sqrt`?"),
        ("for i in 0..n { }; a[i] = 0", "i", "unknown name `i`; declare it"),
        ("def f(v) = v + later; let later = 1", "later", "unknown name"),
        ("def f(v) = f(v)", "f", "cannot be recursive"),
        ("def f(v, v) = v", "v", "declared twice"),
        ("def f(v) = v; a[0] = f(1, 2)", "f(1, 2)", "takes 1 argument but is given 2"),
        ("def f(v) = v; a[0] = f", "f", "is a `def`"),
        ("def f(v) = v[0]; a[0] = f(x)", "v", "`v` is not an array"),
        ("a[0] = b(0)", "b", "in brackets"),
        ("a[0] = max(x)", "max(x)", "two or more"),
        ("a[0] = m[0]", "m[0]", "`m` has 2 axes but is given 1 subscript"),
        ("a = 1", "a", "`a` has 1 axis but is given 0 subscripts"),
        ("a[n/2] = 1", "n/2", "subscript `n/2` of `a` is a float"),
        ("a[0] = x % 2", "x % 2", "takes integers"),
        ("k[0] += 4/2", "4/2", "a float is assigned to `k`"),
        ("k[0] /= 2", "k[0]", "`/=` gives a float"),
        ("src[0] -= 1", "src[0]", "`src` is an `in` array"),
        ("x = 1", "x", "`x` is not an array"),
    ];
    assert_refused(around, &cases);
}

#[test]
fn statements() {
    let cases = [
        ("temp a: f32", "a", "declared twice"),
        ("if x { temp t: f32 }", "t", "inside a block"),
        ("temp t: f32[n] align(64)", "t", "layout"),
        ("let l = n; temp t: f32[l]", "l", "not an integer scalar argument"),
        ("assume x > 0", "x > 0", "uses `x`"),
        ("if x { assume n > 0 }", "assume n > 0", "inside a block"),
        ("for i in 0..x { }", "x", "bound `x` of `i` is a float"),
        ("for i in 0..n step -1 { }", "-1", "not a positive constant"),
        ("forall i in 0..n, i in 0..n { }", "i", "declared twice"),
        ("forall i in reverse 0..n { }", "i", "only an index of a `for`"),
        (
            "sweep t in 0..n { a[t] = a[t-1] + a[t+1] }",
            "a[t+1]",
            "`a[t - 1]` asks for ascending, writing `a[t]` and reading `a[t + 1]`",
        ),
        ("opaque f may_write src[0]", "src[0]", "`in` array"),
        ("opaque f reads m[0..n]", "m[0..n]", "2 axes"),
        ("temp t: f32[auto]; opaque f reads t[0]", "t[0]", "`auto` axis"),
        ("opaque f reads a[0]; opaque f writes a[0]", "f", "the uses of `f` differ"),
        ("sync f; for i in 0..n { sync f }", "f", "the uses of `f` differ"),
        ("if x @ \"m.py:1\" { a[0] = z @ \"m.py:2\" }", "z", "m.py:2: unknown name"),
        ("if x @ \"m.py:1\" { a[0] = z }", "z", "m.py:1: unknown name"),
    ];
    assert_refused(around, &cases);
}
