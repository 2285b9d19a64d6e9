//! A calculator for sets and relations. Each line of input is an operation and its operands, with tabs between them:
//!
//! ```text
//! $ printf 'map lexmax\t{ [i] -> [j] : 0 <= 2j <= i }\n' | cargo run -q -p pleach-space --example calculator
//! ```

use pleach_space::{Union, UnionMap, UnionSet};
use std::error::Error;

type Answer = Result<String, Box<dyn Error>>;

fn on_either<const N: usize>(a: &Union<N>, operation: &str, b: &str) -> Answer {
    Ok(match operation {
        "print" => a.to_string(),
        "union" => a.union(&b.parse()?)?.to_string(),
        "intersect" => a.intersect(&b.parse()?)?.to_string(),
        "intersect_params" => a.intersect_params(&b.parse()?)?.to_string(),
        "subtract" => a.subtract(&b.parse()?)?.to_string(),
        "gist" => a.gist(&b.parse()?)?.to_string(),
        "coalesce" => a.coalesce()?.to_string(),
        "is_empty" => a.is_empty()?.to_string(),
        "is_subset" => a.is_subset(&b.parse()?)?.to_string(),
        "is_equal" => a.is_equal(&b.parse()?)?.to_string(),
        "sample" => a.sample()?.map_or_else(|| "{ }".into(), |witness| witness.to_string()),
        "param_values" => a.param_values()?.to_string(),
        "project_out_param" => a.project_out_param(b)?.to_string(),
        "lexmin" => a.lexmin()?.to_string(),
        "lexmax" => a.lexmax()?.to_string(),
        "lexmin_function" => a.lexmin_function()?.to_string(),
        "lexmax_function" => a.lexmax_function()?.to_string(),
        _ => return Err(format!("there is no operation `{operation}`").into()),
    })
}

fn on_set(a: &UnionSet, operation: &str, b: &str) -> Answer {
    Ok(match operation {
        "apply" => a.apply(&b.parse()?)?.to_string(),
        "identity" => a.identity()?.to_string(),
        "product" => a.product(&b.parse()?)?.to_string(),
        "project_out" => a.project_out(b.parse().map(|at: u16| at.into()..usize::from(at) + 1)?)?.to_string(),
        "unwrap_pairs" => a.unwrap_pairs()?.to_string(),
        _ => on_either(a, operation, b)?,
    })
}

fn on_map(a: &UnionMap, operation: &str, b: &str) -> Answer {
    Ok(match operation {
        "inverse" => a.inverse().to_string(),
        "domain" => a.domain()?.to_string(),
        "range" => a.range()?.to_string(),
        "deltas" => a.deltas()?.to_string(),
        "wrap_pairs" => a.wrap_pairs()?.to_string(),
        "then" => a.then(&b.parse()?)?.to_string(),
        "lex_less" => a.lex_less(&b.parse()?)?.to_string(),
        "intersect_domain" => a.intersect_domain(&b.parse()?)?.to_string(),
        "intersect_range" => a.intersect_range(&b.parse()?)?.to_string(),
        _ => on_either(a, operation, b)?,
    })
}

fn answer(line: &str) -> Answer {
    let mut fields = line.split('\t');
    let [command, a, b] = std::array::from_fn(|_| fields.next().unwrap_or_default());
    match command.split_once(' ') {
        Some(("set", operation)) => on_set(&a.parse()?, operation, b),
        Some(("map", operation)) => on_map(&a.parse()?, operation, b),
        _ => Err("start with `set` or `map`, a space and an operation".into()),
    }
}

fn main() -> std::io::Result<()> {
    for line in std::io::stdin().lines() {
        println!("{}", answer(&line?).unwrap_or_else(|error| format!("error: {error}")));
    }
    Ok(())
}
