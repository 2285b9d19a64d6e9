//! What `push` and `consume` compute.

use crate::common::{filled, real, seeded};
use crate::{assert_agrees, build, eager, parse};
use itertools::{Itertools, iproduct};
use pleach::{Arguments, Options, Value, interpret};

/// Stops early, notes how far it got, and then finishes.
const FIBONACCI: &str = "kernel fibonacci(n: i64, enough: i64, out early: i32, out total: i32) {
  stream work: i32
  total = 0
  push work, n
  consume v in work workers 4 chunk 2 until total >= enough {
    if v == 1 { total += 1 } else if v > 1 { push work, v - 1; push work, v - 2 }
  }
  early = total
  consume v in work { if v == 1 { total += 1 } else if v > 1 { push work, v - 1; push work, v - 2 } }
}";

fn lone(arguments: &Arguments, name: &str) -> f64 {
    real(arguments.tensor(name).unwrap().get(0))
}

#[test]
fn until_stops_within_one_element_of_each_worker_and_loses_none() {
    let kernel = parse(FIBONACCI);
    for options in [eager(), Options::default()] {
        let executable = build(&kernel, &options);
        let cases =
            [(10, 44, 44..=48, 55, 1000), (10, 56, 55..=55, 55, 100), (25, 40_000, 40_000..=40_004, 75_025, 20)];
        for (n, enough, early, total, runs) in cases {
            for _ in 0..runs {
                let mut arguments = seeded(&kernel, Arguments::new().with("n", n).with("enough", enough));
                executable.call(&mut arguments, 4).unwrap();
                let found = ["early", "total"].map(|name| lone(&arguments, name) as i32);
                assert!(early.contains(&found[0]) && found[1] == total, "{found:?} for {n} until {enough}");
            }
        }
    }
}

#[test]
fn the_interpreter_stops_as_soon_as_until_holds() {
    let kernel = parse(FIBONACCI);
    for (enough, early) in [(0, 0.0), (44, 44.0), (56, 55.0)] {
        let mut arguments = seeded(&kernel, Arguments::new().with("n", 10).with("enough", enough));
        interpret(&kernel, &mut arguments).unwrap();
        assert_eq!([lone(&arguments, "early"), lone(&arguments, "total")], [early, 55.0]);
    }
}

/// Each update goes to a lone element, a small array, an array too large to copy, and one that `until` reads.
#[test]
fn every_update_of_every_type_is_atomic() {
    let operands = [("+", "v % 5"), ("-", "v % 3"), ("*", "select(v % 7 < 3, -1, 1)"), ("min", "9 - v"), ("max", "v")];
    let places = [("", ""), ("[3]", "[v % 3]"), ("[40000]", "[v % 2]"), ("[2]", "[v % 2]")];
    let (mut arguments, mut body, mut watched) = (Vec::new(), Vec::new(), Vec::new());
    for (k, (ty, (op, value), (axes, at))) in iproduct!(["i32", "i64", "f32", "f64"], operands, places).enumerate() {
        arguments.push(format!("inout a{k}: {ty}{axes}"));
        body.push(format!("a{k}{at} {op}= {value}"));
        watched.extend((axes == "[2]").then(|| format!("a{k}[0] > 1e9")));
    }
    let kernel = parse(&format!(
        "kernel updates(n: i64, {}, inout quotient: f32, inout low: f64[2], inout high: f32[2]) {{
          stream s: i64
          for i in 0..n {{ push s, i }}
          consume v in s until {} or low[0] > 1e9 {{
            {}
            quotient /= select(v % 1000 == 0, 2, -1)
            low[v % 2] min= select(v == 500, 0/0, -v)
            high[v % 2] max= select(v == 501, 0/0, v)
          }}
        }}",
        arguments.join(", "),
        watched.join(" or "),
        body.join("\n")
    ));
    let results =
        assert_agrees(&kernel, &eager(), &filled(&kernel, Arguments::new().with("n", 4001), |_| Value::Int(3)));
    let nans = |name| results.tensor(name).unwrap().values().map(|value| real(value).is_nan()).collect_vec();
    assert_eq!([nans("low"), nans("high")], [[true, false], [false, true]]);
}

#[test]
fn streams_stand_anywhere() {
    let kernel = parse(
        "kernel anywhere(n: i64, most: i32, in a: f64[-1..n+1], inout rows: f64[n, 19], inout sums: i64[4], inout t: f64) {
          stream s: i32
          stream unused: f32
          stream inner: i64
          temp slope: f64[auto]
          temp scratch: i64
          forall i in 0..n { slope[i] = floor(8*a[i]); push s, i }
          consume v in s workers most chunk most - 3 {
            forall j in 0..19 { let old = rows[v, j]; rows[v, j] = j; rows[v, j] += old }
            for j in 0..n { t += slope[j+1] - slope[j-1] }
          }
          forall r in 0..4 {
            push s, r + 5
            consume v in s {
              for k in 0..v { push inner, k }
              consume w in inner { sums[r] += w*v }
              if v == 8 { push inner, 2; consume w in inner { sums[r] += w } }
            }
          }
          for i in 0..n { if i % 2 == 0 { push s, i } }
          consume v in s { scratch = v; scratch *= v; sums[0] += scratch }
          consume v in s { sums[1] += 1 }
        }",
    );
    let inputs = seeded(&kernel, Arguments::new().with("n", 70).with("most", 3));
    let inputs = inputs.with("t", pleach::Tensor::zeros(&kernel.arrays[3], &[]).unwrap());
    for options in [eager(), Options::default(), Options { optimize: false, ..Options::default() }] {
        assert_agrees(&kernel, &options, &inputs);
    }
}

#[test]
fn a_consume_may_drain_its_own_stream_from_inside() {
    let kernel = parse(
        "kernel twice(n: i64, inout outer: i64, inout inner: i64) {
          stream s: i64
          for i in 0..n { push s, i }
          consume v in s { outer += 1; consume w in s { inner += 1 } }
        }",
    );
    let results = assert_agrees(&kernel, &eager(), &filled(&kernel, Arguments::new().with("n", 99), |_| Value::Int(0)));
    assert_eq!([lone(&results, "outer"), lone(&results, "inner")], [1.0, 98.0]);
}

#[test]
fn a_let_keeps_one_value_of_what_other_workers_update() {
    let kernel = parse(
        "kernel steady(n: i64, inout count: i64, inout torn: i64, inout taken: i64) {
          stream s: i64
          for i in 0..n { push s, i }
          consume v in s {
            let seen = count
            let odd = seen % 2
            torn += abs(odd - seen % 2)
            if count % 2 == 0 { taken += 1 } else { taken += 1 }
            count += 1
          }
        }",
    );
    assert_agrees(&kernel, &eager(), &filled(&kernel, Arguments::new().with("n", 30_000), |_| Value::Int(0)));
}

#[test]
fn an_error_ends_workers_that_would_never_end() {
    let kernel = parse(
        "kernel endless(n: i64, inout a: i64[n]) {
          stream s: i64
          for i in 0..8 { push s, 0 }
          consume v in s { a[v] += 1; push s, v + 1 }
        }",
    );
    let inputs = seeded(&kernel, Arguments::new().with("n", 50_000));
    assert!(interpret(&kernel, &mut inputs.clone()).unwrap_err().message.contains("`a[50000]` is out of bounds"));
    for (options, threads) in iproduct!([eager(), Options::default()], [1, 4]) {
        let error = build(&kernel, &options).call(&mut inputs.clone(), threads).unwrap_err();
        assert_eq!(error.message, "a subscript of `a` is out of bounds");
    }
}
