//! Closed forms for the number of points, against enumeration and on worked examples.

use crate::random::{REACH, SYMBOLS, at, for_seeds, grid, show};
use itertools::iproduct;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint, GaveUp, Set, Uncounted};

const N: Symbol = SYMBOLS[0];
const I: Symbol = SYMBOLS[1];
const J: Symbol = SYMBOLS[2];

/// `0 <= j <= i < n`, and more.
fn triangle(more: impl IntoIterator<Item = Constraint>) -> Set {
    let sides = [Constraint::at_most(0, J), Constraint::at_most(J, I), Constraint::less(I, N)];
    Conjunction::from_iter(sides.into_iter().chain(more)).into()
}

#[test]
fn random_sets_have_the_counted_points() {
    let mut counted = 0;
    for_seeds(300, |random| {
        let set = random.set();
        let Ok(count) = set.count(&[I, J]) else { return };
        counted += 1;
        for n in -REACH - 1..=REACH + 1 {
            let points = grid(REACH).filter(|&point| point[0] == n && set.contains(&at(point))).count();
            assert_eq!(count.evaluate(&|_| n), points.into(), "{} at {n}", show(set.clone()));
        }
    });
    assert!(counted >= 270, "only {counted} sets were counted");
}

#[test]
fn random_parts_of_a_growing_triangle_have_the_counted_points() {
    let mut counted = 0;
    for_seeds(200, |random| {
        let set = triangle([random.constraint()]).union(&triangle([random.constraint()]));
        let Ok(count) = set.count(&[I, J]) else { return };
        counted += 1;
        for n in [-1, 0, 1, 2, 5, 12, 23] {
            let points = iproduct!(0..n, 0..n).filter(|&(i, j)| set.contains(&at([n, i, j]))).count();
            assert_eq!(count.evaluate(&|_| n), points.into(), "{} at {n}", show(set.clone()));
        }
    });
    assert!(counted >= 140, "only {counted} sets were counted");
}

#[test]
fn counts_read_as_people_write_them() {
    let sizes = Conjunction::from_iter([Constraint::at_most(0, N)]);
    let shown = |set: Set| set.count(&[I, J]).unwrap().gist(&sizes).show(&|_| "n".into());
    assert_eq!(shown(triangle([])), "n*(n + 1)/2");
    assert_eq!(shown(triangle([Constraint::equal(J, 0), Constraint::multiple_of(I, 3)])), "(n + 2)//3");
    assert_eq!(shown(triangle([Constraint::less(I, 0)])), "0");
}

#[test]
fn huge_sizes_and_steps_take_no_longer() {
    let count = triangle([Constraint::multiple_of(I, 1_000_000)]).count(&[I, J]).unwrap();
    let rows = 10i128.pow(12);
    assert_eq!(count.evaluate(&|_| rows * 1_000_000), (1_000_000 * rows * (rows - 1) / 2 + rows).into());
}

#[test]
fn what_cannot_be_counted_says_why() {
    assert_eq!(Set::from(Constraint::at_most(0, I)).count(&[I]), Err(Uncounted::Unbounded));
    let slanted = triangle([Constraint::at_most(Affine::from(J) * 99_991, Affine::from(I) * 70_001)]);
    assert_eq!(slanted.count(&[I, J]), Err(GaveUp::OutOfBudget.into()));
}
