//! Which random kernels to try.

use std::ops::Range;

/// The seeds that `PLEACH_SEEDS` names, or else the usual ones.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("PLEACH_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").expect("PLEACH_SEEDS is a range, such as 0..100");
        first.parse().unwrap()..end.parse().unwrap()
    })
}
