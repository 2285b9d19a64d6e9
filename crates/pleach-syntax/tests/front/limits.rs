//! Large kernels pass, and those past a limit are refused, on the small stack of a test thread.

use crate::{accepted, around, assert_round_trips, refused};
use itertools::Itertools;
use pleach_kernel::Kernel;
use pleach_kernel::builder::{Expr, KernelBuilder, Type};
use pleach_kernel::limits::{MAX_BLOCK_DEPTH, MAX_EXPANDED_DEPTH, MAX_EXPRESSION_DEPTH, MAX_LOOP_DEPTH, MAX_RANK};
use pleach_syntax::parse;

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

/// `def`s from `f0` up to `f{levels}`, each of which is `body` with `F` for the one before.
fn tower(base: &str, body: &str, levels: usize) -> String {
    let level = |level| format!("def f{}(v) = {}", level + 1, body.replace('F', &format!("f{level}")));
    format!("def f0(v) = {base}\n{}\n", (0..levels).map(level).join("\n"))
}

fn in_deepest_block(statement: &str) -> String {
    nested("if x {", statement, "}", MAX_BLOCK_DEPTH)
}

#[test]
fn a_long_sum_takes_no_stack() {
    let mut k = KernelBuilder::new("sum");
    let (x, sum) = (k.scalar("x", Type::F32), k.output("sum", Type::F32, ()));
    k.assign(sum, (0..50_000).fold(Expr::from(x), |sum, _| sum + x));
    let kernel = k.clone().build().unwrap();
    assert!(kernel.exprs.count() > 50_000);
    assert_round_trips(&kernel);
}

#[test]
fn the_deepest_expression_fits_in_the_deepest_block() {
    for (open, close) in
        [("k[", "]"), ("abs(", ")"), ("n - (", ")"), ("-", ""), ("(", ")**2"), ("n**", ""), ("not ", "")]
    {
        let kernel = |depth| around(&in_deepest_block(&format!("let v = {}", nested(open, "n", close, depth))));
        accepted(&kernel(MAX_EXPRESSION_DEPTH));
        refused(parse(&kernel(MAX_EXPRESSION_DEPTH + 1)), "deeper than the limit");
        refused(parse(&kernel(20_000)), "deeper than the limit");
    }
}

#[test]
fn the_deepest_expansion_fits_in_the_deepest_block() {
    for (body, depth) in [("F(v)", 1), ("k[F(v)]", 2), ("abs(F(v))", 2), ("F(v) + 1", 2)] {
        let kernel = |levels| around(&(tower("v", body, levels) + &in_deepest_block(&format!("let v = f{levels}(n)"))));
        accepted(&kernel(MAX_EXPANDED_DEPTH / depth - 2));
        refused(parse(&kernel(MAX_EXPANDED_DEPTH)), "expands deeper than the limit");
    }
}

#[test]
fn blocks_loops_and_ranks_have_limits() {
    let chain = |count| around(&("if x {} else ".repeat(count) + "{}"));
    accepted(&chain(MAX_BLOCK_DEPTH));
    refused(parse(&chain(20_000)), "nest deeper than the limit");
    refused(parse(&around(&nested("while x {", "", "}", MAX_BLOCK_DEPTH + 1))), "nest deeper than the limit");
    let loops = |depth| around(&nested("sweep i in 0..n {", "", "}", depth));
    accepted(&loops(MAX_LOOP_DEPTH));
    refused(parse(&loops(MAX_LOOP_DEPTH + 1)), "loops nest deeper");
    let array = |rank| around(&format!("temp t: f32[{}]", "n,".repeat(rank)));
    accepted(&array(MAX_RANK));
    refused(parse(&array(MAX_RANK + 1)), "more than the limit");
}

#[test]
fn deep_json_is_refused() {
    let kernel =
        |body: &str| Kernel::from_json(&format!(r#"{{"version":1,"name":"k","arguments":[],"body":[{body}]}}"#));
    for depth in [300, 440, 900, 20_000] {
        for (open, close) in [(r#"{"neg":"#, "}"), (r#"[1,"-","#, "]"), (r#"{"call":["abs","#, "]}")] {
            refused(kernel(&format!(r#"{{"assume":{}}}"#, nested(open, "1", close, depth))), "deeper than the limit");
        }
        refused(kernel(&nested(r#"{"if":{"condition":1,"then":["#, "", "]}}", depth)), "deeper than the limit");
    }
}

#[test]
fn the_builder_stops_at_the_limits() {
    fn descend(k: &mut KernelBuilder) {
        k.while_loop(1, descend);
    }
    let mut k = KernelBuilder::new("deep");
    descend(&mut k);
    refused(k.build(), "nest deeper than the limit");
    let mut k = KernelBuilder::new("deep");
    k.assume((0..50_000).fold(Expr::from(1), |inner, _| 1 - inner));
    refused(k.build(), "nests deeper than the limit");
}

#[test]
fn doubling_macros_stay_small() {
    let size = |base, body, levels| {
        accepted(&around(&format!("{}let v = f{levels}(n)", tower(base, body, levels)))).exprs.count()
    };
    assert!(size("x*v", "F(v)*F(v)", 200) < 300);
    assert!(size("a[v]", "F(v - 1) + F(v + 1)", 50) < 3000);
}

#[test]
fn a_truly_exponential_expansion_is_refused() {
    refused(parse(&around(&(tower("v + 1", "F(F(v))", 60) + "let v = f60(0)"))), "expand past the limit");
}
