//! Large programs compile with work and memory in proportion to their size, and to the right code.
//!
//! Work is counted in allocations, which unlike time are the same in every run.

#[path = "../common/mod.rs"]
mod common;
mod programs;

use allocation_counter::AllocationInfo;
use common::{Closeness, compare, jit, seeded};
use pleach::{Arguments, Executable, Options, Value, compile, interpret, parse};
use programs::SHAPES;

/// What it takes to get from a text to C, and the bytes of that C.
fn work(text: &str) -> (AllocationInfo, u64) {
    let mut bytes = 0;
    let run = || bytes = compile(&parse(text).unwrap(), &Options::default()).unwrap().c.source.len();
    (allocation_counter::measure(run), bytes as u64)
}

#[test]
fn three_times_the_statements_take_at_most_four_times_the_work() {
    for (name, shape) in SHAPES {
        let figures = |statements| {
            let (heap, code) = work(&shape(statements));
            [
                ("allocations", heap.count_total),
                ("bytes allocated", heap.bytes_total),
                ("peak", heap.bytes_max),
                ("C", code),
            ]
        };
        for ((what, small), (_, large)) in figures(300).into_iter().zip(figures(900)) {
            assert!(large <= 4 * small, "{name}: {what} went from {small} to {large}");
        }
    }
}

#[test]
fn a_long_chain_of_moduli_turns_into_masks() {
    let branches: Vec<_> = (2..122).map(|k| format!("if i % {k} == {} {{ a[i] += {k} }}", k % 2)).collect();
    let text = format!("kernel k(n: i64, inout a: f64[n]) {{ forall i in 0..n {{ {} }} }}", branches.join(" else "));
    let program = pleach::pipeline::equations(&parse(&text).unwrap(), &Options::default()).unwrap();
    let exact = program.equations.iter().map(|it| it.guards.iter().filter(|guard| guard.set.is_some()).count());
    assert!((4..=8).contains(&exact.max().unwrap()));
    assert!(program.equations.iter().all(|it| it.domain.pieces().len() <= 16));
}

#[test]
fn programs_too_large_to_analyse_whole_are_still_right() {
    for (name, shape) in SHAPES.into_iter().filter(|shape| shape.0 != "nests") {
        let kernel = parse(&shape(150)).unwrap();
        let scalars = kernel.scalars.iter().fold(Arguments::new(), |all, scalar| {
            all.with(&scalar.name, if scalar.ty.is_float() { Value::F64(0.125) } else { Value::Int(11) })
        });
        let mut expected = seeded(&kernel, scalars);
        let mut actual = expected.clone();
        interpret(&kernel, &mut expected).unwrap();
        // Only factoring makes more of a sum than one long chain.
        let (strict_fp, closeness) =
            if name == "sum" { (false, Closeness::Ulps(256.0)) } else { (true, Closeness::Bits) };
        let options = Options { strict_fp, stress: true, ..Options::default() };
        Executable::build(&kernel, &options, &jit()).unwrap().call(&mut actual, 3).unwrap();
        assert_eq!(compare(&kernel, &expected, &actual, closeness), Ok(()), "{name}");
    }
}
