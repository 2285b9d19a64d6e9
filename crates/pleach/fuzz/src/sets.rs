//! Set notation: what is read can be printed, read again and questioned.
#![no_main]

use pleach::space::{UnionMap, UnionSet};

libfuzzer_sys::fuzz_target!(|text: &str| {
    macro_rules! exercise {
        ($kind:ty) => {
            if let Ok(first) = text.parse::<$kind>() {
                let again: $kind = first.to_string().parse().unwrap();
                assert!(!matches!(first.is_equal(&again), Ok(false)), "{first} reads back as {again}");
                first.lexmax().ok();
            }
        };
    }
    exercise!(UnionSet);
    exercise!(UnionMap);
});
