//! Streams through each door, and their refusals.

use crate::refusals::assert_refused;
use crate::{accepted, around, refused};
use pleach_kernel::Kernel;
use pleach_kernel::builder::{BinaryOp, KernelBuilder, Type, Var};
use pleach_syntax::print;

const TEXT: &str = "kernel count(n: i64,
    inout total: i32) {
  stream work: i32
  push work, n
  consume v in work workers 4 chunk n - 1 until total >= 44 {
    total += 1
    push work, v - 1
  }
}
";

/// [`TEXT`] as it is stored.
const JSON: &str = r#"{"version": 1, "name": "count",
  "arguments": [{"name": "n", "type": "i64"}, {"name": "total", "role": "inout", "type": "i32"}],
  "body": [
    {"stream": {"name": "work", "type": "i32"}},
    {"push": {"stream": "work", "value": "n"}},
    {"consume": {"element": "v", "stream": "work", "workers": 4, "chunk": ["n", "-", 1], "until": ["total", ">=", 44],
      "body": [
        {"assign": {"target": "total", "update": "+", "value": 1}},
        {"push": {"stream": "work", "value": ["v", "-", 1]}}]}}]}"#;

#[test]
fn every_door_gives_one_kernel() {
    let mut k = KernelBuilder::new("count");
    let (n, total) = (k.scalar("n", Type::I64), k.inout("total", Type::I32, ()));
    let (work, v) = (k.stream("work", Type::I32), Var("v"));
    k.push(work, n);
    k.consume(v.of(work).workers(4).chunk(n - 1).until(total.ge(44)), |k| {
        k.update(total, BinaryOp::Add, 1);
        k.push(work, v - 1);
    });
    let reordered = TEXT.replace("workers 4 chunk n - 1 until total >= 44", "until total >= 44 chunk n - 1 workers 4");
    for kernel in [k.build().unwrap(), accepted(TEXT), accepted(&reordered), Kernel::from_json(JSON).unwrap()] {
        assert_eq!(print(&kernel), TEXT);
    }
    refused(Kernel::from_json(&JSON.replace("inout", "stream")), "unknown variant `stream`");
}

#[test]
fn the_words_of_clauses_are_names_elsewhere() {
    let lets = "kernel k(workers: i64, chunk: i64, inout until: i64) { stream step: f32";
    accepted(&format!(
        "{lets}; consume chunk in step workers workers chunk chunk until until {{ push step, chunk }} }}"
    ));
}

#[test]
fn refusals() {
    let cases = [
        ("push s 1", "1", "expected `,`"),
        ("push s, x", "x", "a float is pushed to `s`, which holds `i32`"),
        ("push a, 1", "a", "`a` is not a stream"),
        ("push t, 1", "t", "declare it first, as in `stream t: i64`"),
        ("stream work: i32; consume v in wrok { }", "wrok", "did you mean `work`?"),
        ("stream t: i32[n]", "t", "has axes"),
        ("stream t: i32 align(8)", "t", "has a role or a layout"),
        ("stream a: i32", "a", "declared twice"),
        ("if x { stream t: i32 }", "t", "inside a block"),
        ("total = s", "s", "is a stream"),
        ("s += 1", "s", "is a stream"),
        ("opaque f reads s", "s", "is a stream"),
        ("consume v of s { }", "of", "expected `in`"),
        ("consume v in s workers 2 workers 3 { }", "workers", "given twice"),
        ("consume v in s workers 0 { }", "0", "give 1 or more"),
        ("consume v in s chunk 0.5 { }", "0.5", "is a float"),
        ("consume v in s chunk k[0] { }", "k[0]", "not an integer scalar argument"),
        ("consume v in s until v > 0 { }", "v", "unknown name `v`"),
        ("consume v in s { }; total = v", "v", "unknown name `v`"),
        ("consume v in s { v = 1 }", "v", "not an array"),
        ("consume v in s { src[v] += 1 }", "src[v]", "`in` array"),
        ("temp t: f32[auto]; forall i in 0..n { consume v in s { t[i] = v } }", "t[i]", "along an `auto` axis"),
    ];
    assert_refused(|body| around(&format!("stream s: i32\n{body}")), &cases);
}
