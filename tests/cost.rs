//! The cost model on worked examples, through the library and the command line.

use pleach::cost::{Cost, Priced, Quantity, price};
use pleach::dump::{Format, cost};
use pleach::stree::Node;
use pleach::{Arguments, Machine, Options, parse};
use serde_json::{Value, json};

const ARRAYS: &str = "n: i64, in a: f64[n], in p: i64[n], inout b: f64[n], inout c: f64[n, n], inout s: f64";

fn plain() -> Options {
    Options { optimize: false, ..Options::default() }
}

fn priced(text: &str, options: &Options, sizes: &[(&str, i64)]) -> Priced {
    let given = sizes.iter().fold(Arguments::new(), |given, &(name, size)| given.with(name, size));
    price(&parse(text).unwrap(), options, &given).unwrap()
}

/// The JSON of the costs of some statements over [`ARRAYS`], without optimization.
fn report(body: &str, sizes: &[(&str, i64)]) -> Value {
    let priced = priced(&format!("kernel k({ARRAYS}) {{\n{body}\n}}"), &plain(), sizes);
    serde_json::from_str(&cost(&priced).render(Format::Json)).unwrap()
}

fn number(quantity: &Quantity) -> u64 {
    quantity.exact().unwrap().as_constant().unwrap().try_into().unwrap()
}

#[test]
fn bytes_accessed_are_reads_and_writes() {
    for (body, flops, bytes) in [
        ("forall i in 0..n { b[i] = a[i] }", 0, 160),
        ("for i in 0..n { s += a[i] }", 10, 320),
        ("forall i in 0..n, j in 0..i+1 { c[i, j] = a[j] }", 0, 880),
        ("forall i in 0..n step 3 { b[i] = a[i] }", 0, 64),
        ("forall i in 0..n { b[i] = a[i]*a[i] + a[i] }", 20, 160),
        ("forall i in 0..n { b[i] = a[i] - a[4] }", 10, 232),
        ("forall i in 0..n { b[i] = select(i > 2, 2*a[i-1], 0) }", 7, 136),
        ("forall i in 0..n { let v = 2*a[i]; b[i] = v; c[i, 0] = v }", 10, 240),
        ("forall i in 0..n { b[i] = a[(i+1) % n] + a[(i-1) % n] }", 10, 240),
        ("forall i in 0..n { b[i] = a[(i+5) % n] + a[(i-5) % n] }", 10, 160),
    ] {
        let report = report(body, &[("n", 10)]);
        assert_eq!((&report["flops"], &report["bytes_accessed"]), (&json!(flops), &json!(bytes)), "{body}");
    }
}

#[test]
fn open_sizes_give_closed_forms() {
    let report = report("forall i in 0..n, j in 0..i+1 { c[i, j] = 2*a[j] }", &[]);
    assert_eq!(report["flops"], "n*(n + 1)/2");
    assert_eq!(report["bytes_accessed"], "8*n*(n + 1)");
    assert_eq!(report["footprint"], "4*n*(n + 3)");
    assert_eq!(report["children"][1]["iterations"], "n");
}

#[test]
fn data_leave_bounds() {
    let bytes = |body| report(body, &[("n", 10)])["bytes_accessed"].clone();
    assert_eq!(bytes("forall i in 0..n { if a[i] > 0 { b[i] = 1 } }"), json!({ "least": 80, "most": 160 }));
    assert_eq!(bytes("forall i in 0..n { b[i] = a[i] + a[p[i]] }"), json!({ "least": 240, "most": 320 }));
    assert_eq!(bytes("b[0] = 1; while s > 1 { s /= 2 }"), json!({ "least": 8, "most": null }));
    assert_eq!(bytes("forall i in 0..n { b[i] = a[p[i]] }"), 240);
}

#[test]
fn huge_sizes_are_exact() {
    let text = "kernel k(n: i64, inout s: f64) { for i in 0..n, j in 0..n, k in 0..j { s += 1 } }";
    let n = num_bigint::BigInt::from(i64::MAX);
    let flops = priced(text, &plain(), &[("n", i64::MAX)]).cost.flops;
    assert_eq!(flops.exact().unwrap().as_constant(), Some(&n * &n * (&n - 1) / 2));
}

#[test]
fn deep_nests_and_scattered_reads_get_bounds() {
    let list = |part: fn(usize) -> String, count, separator| (0..count).map(part).collect::<Vec<_>>().join(separator);
    let (sizes, loops) = (list(|k| format!("n{k}: i64"), 20, ", "), list(|k| format!("i{k} in 1..n{k}"), 20, ", "));
    let deep = priced(&format!("kernel k({sizes}, inout s: f64) {{ for {loops} {{ s += 1 }} }}"), &plain(), &[]);
    assert_eq!(deep.cost.flops.exact(), None, "a million terms are no closed form");

    let reads = list(|k| format!("a[i + {}]", 2 * k), 500, " + ");
    let wide = format!("kernel k(n: i64, in a: f64[n+998], out b: f64[n]) {{ forall i in 0..n {{ b[i] = {reads} }} }}");
    let cost = priced(&wide, &plain(), &[("n", 10)]).cost;
    assert_eq!(number(&cost.bytes_accessed), 10 * 501 * 8);
    assert_eq!(cost.footprint.evaluate(&|_| 10), (160.into(), Some((1018 * 8).into())));
}

const HEAT: &str = "kernel heat(n: i64, nt: i64, inout u: f32[ring 2, -1..n+1, -1..n+1]) {
  for t in 0..nt {
    forall x in 0..n, y in 0..n { u[t+1, x, y] = u[t, x-1, y] + u[t, x+1, y] + u[t, x, y-1] + u[t, x, y+1] }
  }
}";

#[test]
fn a_footprint_counts_each_slot_and_halo_once() {
    let footprint = |nt| number(&priced(HEAT, &plain(), &[("n", 10), ("nt", nt)]).cost.footprint) / 4;
    assert_eq!([0, 1, 2, 1000].map(footprint), [0, 240, 280, 280]);
}

#[test]
fn traffic_follows_the_layer_conditions() {
    let machine = Machine { l1_bytes: 1 << 10, l2_bytes: 64 << 10, l3_bytes: 16 << 20, ..Machine::default() };
    let cost = priced(HEAT, &Options { machine, ..plain() }, &[("n", 1000), ("nt", 10)]).cost;
    let planes = cost.traffic.each_ref().map(|bytes| (number(bytes) + 2_000_000) / 4_000_000);
    assert_eq!(planes, [40, 20, 2], "four streams, two streams, and each slot once");
}

#[test]
fn time_tiles_lower_the_traffic_and_keep_the_work() {
    let sizes = [("n", 8000), ("nt", 400)];
    let [tiled, untiled] =
        [true, false].map(|tile_time| priced(HEAT, &Options { tile_time, ..Options::default() }, &sizes).cost);
    assert!(2 * number(tiled.memory_traffic()) < number(untiled.memory_traffic()));
    assert_eq!((&tiled.flops, &tiled.footprint), (&untiled.flops, &untiled.footprint));
}

#[test]
fn the_traffic_of_a_blocked_factorization_is_cubic_in_an_open_size() {
    let text = include_str!("../crates/pleach/benches/peers/affine/lu.pleach");
    let cost = priced(text, &Options::default(), &[]).cost;
    let [small, large] = [6400, 12_800].map(|n| cost.traffic[0].evaluate(&|_| n).0);
    assert!(large > 7 * small, "{large} is too little");
}

#[test]
fn fusion_lowers_the_traffic() {
    let text = "kernel k(n: i64, in a: f64[n], out b: f64[n], out c: f64[n]) { forall i in 0..n { b[i] = a[i]; c[i] = a[i]*b[i] } }";
    let traffic = |options| number(priced(text, &options, &[("n", 1 << 24)]).cost.memory_traffic()) >> 27;
    assert_eq!([plain(), Options::default()].map(traffic), [5, 3]);
}

#[test]
fn scratch_is_what_the_tree_allocates() {
    let text = "kernel k(n: i64, in a: f64[-1..n+1], out b: f64[n]) {
      temp t: f32[auto]
      forall i in 0..n { t[i] = a[i]; b[i] = t[i-1] + t[i+1] }
    }";
    assert_eq!(number(&priced(text, &plain(), &[("n", 100)]).cost.scratch), 408);
}

#[test]
fn every_node_has_a_cost() {
    fn visit(node: &Node, cost: &Cost) {
        assert_eq!(
            cost.children.len(),
            if node.children.is_empty() { node.leaves().count() } else { node.children.len() }
        );
        node.children.iter().zip(&cost.children).for_each(|(child, cost)| visit(child, cost));
    }
    let Priced { tree, cost, .. } = priced(HEAT, &Options::default(), &[]);
    visit(&tree.root, &cost);
}

#[test]
fn the_command_evaluates_at_set_sizes_and_refuses_bad_ones() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/triangular.pleach");
    let dump = |more: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_pleach"));
        command.args(["dump", file, "--stage", "cost", "--format", "json", "--set"]).args(more).output().unwrap()
    };
    let flops = |more| serde_json::from_slice::<Value>(&dump(more).stdout).unwrap()["flops"].clone();
    assert!(flops(&["n=10", "m=3"]).is_u64() && flops(&["n=10"]).is_string());
    for (setting, cause) in [("n=-1", "needs `n >= 0`"), ("q=1", "no scalar `q`"), ("n=0.5", "`n`")] {
        let output = dump(&[setting]);
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}
