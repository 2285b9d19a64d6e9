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
fn many_moduli_take_no_more_work_than_masks_do() {
    let chain = |condition: fn(usize) -> String| {
        let branches: Vec<_> = (2..122).map(|k| format!("if {} {{ a[i] += {k} }}", condition(k))).collect();
        format!(
            "kernel k(n: i64, in c: i64[n], inout a: f64[n]) {{ forall i in 0..n {{ {} }} }}",
            branches.join(" else ")
        )
    };
    let masks = work(&chain(|k| format!("c[i] % {k} == 0"))).0.count_total;
    for moduli in [chain(|k| format!("i % {k} == {}", k % 2)), chain(|k| format!("i % {k} == {}", k - 1))] {
        let allocations = work(&moduli).0.count_total;
        assert!(allocations <= 4 * masks, "{allocations} against {masks}");
    }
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
