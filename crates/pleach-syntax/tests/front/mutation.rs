//! Damaged kernels are refused with a place in their text, or else survive the round trips.

use crate::{TOUR, TOUR_JSON, assert_round_trips};
use pleach_kernel::{Diagnostic, Kernel};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Replaces a few words or signs of `text` with nothing, with another of them, or with any character.
fn mutated(text: &'static str) -> impl Strategy<Value = String> {
    let chars: Vec<char> = text.chars().collect();
    let same_piece = |a: &char, b: &char| a.is_alphanumeric() && b.is_alphanumeric() || *a == ' ' && *b == ' ';
    let pieces: Vec<String> = chars.chunk_by(same_piece).map(String::from_iter).collect();
    let replacement =
        prop_oneof![1 => Just(String::new()), 4 => select(pieces.clone()), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec((any::<Index>(), replacement), 1..4).prop_map(move |edits| {
        let mut pieces = pieces.clone();
        for (position, replacement) in edits {
            *position.get_mut(&mut pieces) = replacement;
        }
        pieces.concat()
    })
}

/// Any expression over the scalars, arrays and functions of [`crate::around`], well typed or not.
fn expression() -> impl Strategy<Value = String> {
    let words = |text: &'static str| select(Vec::from_iter(text.split(' ')));
    let leaf = words("n j x y total 0 1 3 9223372036854775807 0.0 0.1 1e308 1e-400").prop_map(String::from);
    leaf.prop_recursive(4, 24, 3, move |inner| {
        let operator = words("+ - * / // % ** < == and or");
        let function = words("- not abs sqrt log ceil f32 f64 i32 i64");
        prop_oneof![
            (inner.clone(), operator, inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (function, inner.clone()).prop_map(|(function, a)| format!("({function}({a}))")),
            (words("a b k"), inner.clone()).prop_map(|(array, index)| format!("{array}[i64({index})]")),
            (words("min select"), [inner.clone(), inner.clone(), inner])
                .prop_map(|(f, all)| format!("{f}({})", all.join(","))),
        ]
    })
}

fn assert_sound(text: &str, read: fn(&str) -> Result<Kernel, Diagnostic>) {
    match read(text) {
        Ok(kernel) => assert_round_trips(&kernel),
        Err(error) => {
            for span in error.related.iter().map(|related| related.0).chain([error.span]) {
                assert!(text.get(span.start as usize..span.end as usize).is_some(), "{error:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_text(text in mutated(TOUR)) {
        assert_sound(&text, pleach_syntax::parse);
    }

    #[test]
    fn damaged_json(json in mutated(TOUR_JSON)) {
        assert_sound(&json, Kernel::from_json);
    }

    #[test]
    fn any_expression(start in select(vec!["let v =", "a[0] +=", "k[0] =", "assume"]), value in expression()) {
        assert_sound(&crate::around(&format!("{start} {value}")), pleach_syntax::parse);
    }
}
