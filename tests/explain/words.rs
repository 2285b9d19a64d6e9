//! The explanation.

use crate::{SWEEPS, WAVE, pleach};
use itertools::Itertools;
use pleach::explain::{Finding, Topic};
use pleach::{Explanation, Options, Source};

fn explain(text: &str, options: &Options) -> Explanation {
    pleach::explain(&pleach::parse(text).unwrap(), options, &Source::new("k.pleach", text)).unwrap()
}

fn scheduled(text: &str, steps: &str) -> Explanation {
    explain(text, &Options { schedule: Some(format!("pleach schedule 1\n{steps}")), ..Options::default() })
}

#[track_caller]
fn only(explanation: &Explanation, topic: Topic) -> &Finding {
    explanation.about(topic).exactly_one().unwrap_or_else(|_| panic!("not one {topic:?} in\n{explanation}"))
}

#[test]
fn a_sequential_loop_and_unfused_nests_have_their_dependences() {
    let explanation = explain(SWEEPS, &Options { tile_time: false, reschedule: false, ..Options::default() });
    let time = only(&explanation, Topic::Sequential).cause.as_ref().unwrap();
    assert!(time.proven && time.kind == "flow");
    assert_eq!(time.second.indices[0].1, time.first.indices[0].1 + 1);

    let apart = only(&explanation, Topic::Unfused);
    assert_eq!(apart.text, "one loop over x would reverse a flow dependence on b");
    let cause = apart.cause.as_ref().unwrap();
    let ends = [&cause.first, &cause.second].map(|end| (&*end.access, end.line.unwrap()));
    assert_eq!(ends, [("b[x, y]", 3), ("b[x + 1, y]", 4)]);
    assert_eq!(cause.first.indices[1].1, cause.second.indices[1].1 + 1);
}

#[test]
fn a_loop_without_a_dependence_names_whose_choice_it_was() {
    let text = "kernel k(n: i64, out a: f64[n, n]) { forall x in 0..n, y in 0..n { a[x, y] = 1 } }";
    let cases = [
        (explain(text, &Options { optimize: false, ..Options::default() }), "x and y, but -O0 keeps source order"),
        (scheduled(text, ""), "x and y, but the schedule asks for no threads"),
        (scheduled(text, "parallelize a: x"), "y, but an outer loop has the threads"),
        (scheduled(text, "parallelize a: y"), "x, but an inner loop has the threads"),
    ];
    for (explanation, reason) in cases {
        assert_eq!(only(&explanation, Topic::Serial).text, format!("no dependence orders {reason}"));
        assert_eq!(explanation.about(Topic::Sequential).count(), 0);
    }
}

#[test]
fn only_code_with_vectors_is_called_vectorized() {
    let kernel = |value| {
        format!("kernel k(n: i64, in p: i32[n], in b: f64[n], out a: f64[n]) {{ for i in 0..n {{ a[i] = {value} }} }}")
    };
    assert_eq!(only(&scheduled(&kernel("b[i]"), "vectorize a: i 32"), Topic::Vectorized).text, "4 lanes along i");
    let gather = scheduled(&kernel("b[p[i]]"), "vectorize a: i 32");
    assert_eq!(only(&gather, Topic::Scalar).loops, ["i"]);
    assert_eq!(gather.about(Topic::Vectorized).count(), 0);
}

#[test]
fn strict_rounding_is_blamed_for_a_sum_in_order() {
    let text = "kernel k(n: i64, in a: f64[n], inout s: f64) { for i in 0..n { s += a[i] } }";
    let explanation = explain(text, &Options { strict_fp: true, ..Options::default() });
    assert_eq!(only(&explanation, Topic::Sequential).text, "--strict-fp keeps the updates of s in order along i");
}

#[test]
fn tiles_packs_fusion_and_storage_are_told() {
    let product = "kernel k(n: i64, in A: f64[n, n], in B: f64[n, n], inout C: f64[n, n]) {
      for i in 0..n, j in 0..n, k in 0..n { C[i, j] += A[i, k]*B[k, j] } }";
    let steps = "tile C: j 8, i 4\ninterchange C: k, i, j\npack B at C: i_tile\naccumulate C: k\nunroll C: i\nvectorize C: j 32";
    let explanation = scheduled(product, steps);
    assert_eq!(only(&explanation, Topic::Tiled).text, "j by 8 and i by 4");
    assert_eq!(only(&explanation, Topic::Packed).text, "B is copied in reading order before the loop i_tile");
    assert!(explanation.to_string().contains("4 by 8 elements stay in registers along k"), "{explanation}");

    let chain = "kernel k(n: i64, in u: f64[n], out b: f64[n]) {\n temp t: f64[n]
      forall i in 0..n { t[i] = u[i]*u[i]; b[i] = t[i] } }";
    let explanation = scheduled(chain, "fuse t: i, b: i\ncontract t at b: i");
    assert_eq!(only(&explanation, Topic::Fused).text, "one pass over i in place of 2");
    assert_eq!(only(&explanation, Topic::Contracted).text, "stored as one value for each i");
    assert_eq!(only(&scheduled(chain, "inline t"), Topic::Inlined).statements[0].name, "t");
}

#[test]
fn a_big_kernel_takes_a_screenful() {
    let arrays = (0..40).map(|k| format!("inout a{k}: f64[n]")).join(", ");
    let loops = (0..40).map(|k| format!("for i in 1..n-{k} {{ a{k}[i] += a{k}[i-1] }}")).join("\n");
    let text = format!("kernel k(n: i64, {arrays}) {{\n{loops}\n}}");
    let explanation = explain(&text, &Options { optimize: false, ..Options::default() });
    let shown = explanation.to_string();
    assert!(shown.lines().count() <= 44 && shown.contains("which --all shows"), "{shown}");
    assert_eq!(explanation.in_full().matches("a flow dependence on").count(), 40);
}

#[test]
fn the_command_points_into_the_file() {
    let text = pleach("explain", "wave.pleach", WAVE);
    assert!(text.contains("wave.pleach:18  u[t + 1, x, y]") && text.lines().count() <= 44, "{text}");
    let data: serde_json::Value = serde_json::from_str(&pleach("explain --json -O0", "wave.pleach", WAVE)).unwrap();
    assert_eq!(data["findings"][0]["cause"]["array"], "u");
}
