//! First points of random sets, against a search of the grid, and worked examples.

use crate::random::{REACH, SYMBOLS, at, for_seeds, grid, show};
use itertools::Itertools;
use pleach_expr::Direction::{Ascending, Descending};
use pleach_space::{Error, Set, UnionMap, UnionSet};

#[test]
fn the_first_point_is_the_one_that_a_search_finds() {
    let mut gave_up = 0;
    for_seeds(1500, |random| {
        let known = random.pick(&[0, 1, 1, 2]);
        let order =
            SYMBOLS[known..].iter().map(|&symbol| (symbol, random.pick(&[Ascending, Descending]))).collect_vec();
        let set: Set = (0..random.pick(&[1, 1, 2, 3])).map(|_| random.boxed(3, &SYMBOLS[known..])).collect();
        let Ok(cells) = set.first(&order) else { return gave_up += 1 };
        for (_, points) in &grid(REACH + 1).chunk_by(|point| point[..known].to_vec()) {
            let points = points.collect_vec();
            let members = points.iter().filter(|&&point| set.contains(&at(point))).map(|point| point[known..].to_vec());
            let rank =
                |values: &Vec<i128>| values.iter().zip(&order).map(|(x, entry)| x * entry.1.sign()).collect_vec();
            let here = at(points[0]);
            let cells = cells.iter().filter(|cell| cell.domain.contains(&here));
            let found = cells.map(|cell| cell.values.iter().map(|value| value.evaluate(&here).unwrap()).collect_vec());
            let expected = Vec::from_iter(members.min_by_key(rank));
            assert_eq!(found.collect_vec(), expected, "{} at {:?}", show(set.clone()), points[0]);
        }
    });
    assert!(gave_up <= 7, "gave up {gave_up} times");
}

#[test]
fn a_last_write_is_a_piecewise_function() {
    let writers: UnionMap = "[n] -> { A[k] -> S[i, j] : k = i + j and 0 <= i, j < n }".parse().unwrap();
    let last = writers.lexmax_function().unwrap();
    let values = last.cells().iter().map(|(_, cell)| cell.values.iter().join(", "));
    assert_eq!(values.collect_vec(), ["i0, 0", "p0 - 1, i0 - p0 + 1"]);
    let expected = "[n] -> { A[k] -> S[k, 0] : 0 <= k < n; A[k] -> S[n - 1, k - n + 1] : n <= k < 2n - 1 }";
    assert_eq!(last.to_string().parse::<UnionMap>().unwrap().is_equal(&expected.parse().unwrap()), Ok(true));
}

#[test]
fn an_unbounded_coordinate_is_named() {
    let ray: UnionSet = "[n] -> { S[i, j] : 0 <= i < n and j <= i }".parse().unwrap();
    let error = ray.lexmin().unwrap_err();
    assert!(matches!(error, Error::Unbounded { coordinate: 1, .. }));
    assert_eq!(error.to_string(), "coordinate 1 of S[i, j] has no bound; restrict it first");
    assert!(ray.lexmax().is_ok());
}

#[test]
fn an_unbounded_piece_that_comes_later_does_no_harm() {
    let set: UnionSet = "{ [1, j]; [0, 5]; [i, j] : 1 <= 3i - 3j <= 2 }".parse().unwrap();
    assert_eq!(set.lexmin_function().unwrap().to_string(), "{ [0, 5] }");
}
