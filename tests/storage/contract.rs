//! Contraction and rolling windows, and the checker on storage that is too small.

use super::Case;
use pleach::scope::Scope;
use pleach::stree::{Kind, Stored, Violation, check};

/// A solve along each row, with a scalar and a row of scratch.
const SWEEPS: &str = "temp p: f64[n, -1..m]; temp r: f64
    for t in 0..2, i in 0..n {
      p[i, -1] = 0; r = 0
      for j in 0..m { r = r/2 + a[i, j]; p[i, j] = r/(2 + p[i, j-1]) }
      for j in reverse 0..m { a[i, j] = p[i, j] - a[i, j+1]/4 }
    }";
const ACROSS_ROWS: &str =
    "expand r at a: i; tile a: i 8; distribute r#2: i; distribute a: i; interchange r#2: j, i; interchange a: j, i;
    contract p at a: i_tile; contract r at a: i_tile; parallelize a: i_tile; vectorize r#2: i 32; vectorize a: i 32";

const ROWS: &str = "temp t: f64[auto, auto]
    forall i in 0..n, j in 0..m { t[i, j] = u[i, j]*u[i, j+1]; a[i, j] = t[i-1, j] + t[i+1, j-1] }";

impl Case {
    /// What the checker says once each axis of storage inside loops, or that rolls, is edited.
    fn faulty(&self, edit: impl Fn(&mut Stored)) -> Result<(), Violation> {
        let scope = Scope::new(self.schedule.program());
        let mut tree = self.schedule.finish(&scope);
        tree.root.edit(&mut |node| {
            if let Kind::Allocation(buffers) = &mut node.kind {
                buffers.iter_mut().flat_map(|buffer| &mut buffer.axes).for_each(&edit);
            }
        });
        check(&scope, &tree, false)
    }
}

#[test]
fn a_tile_of_rows_keeps_its_lanes_contiguous() {
    let case = Case::new(SWEEPS).then(ACROSS_ROWS);
    assert_eq!(case.storage(), ["p[:, 8], r.1[8]"]);
    let c = case.run();
    assert!(c.contains("_Alignas(64) double r[8]"), "{c}");
    let (nests, entry) = c.split_once("static int pleach_kernel").unwrap();
    assert!(entry.matches("pleach_allocate(").count() == 1 && !nests.contains("= pleach_allocate("), "{c}");
}

#[test]
fn axes_that_the_loops_fix_take_no_room() {
    let case = Case::new(SWEEPS);
    let contracted = case.then("contract p at a: i; contract r at a: i; parallelize a: i");
    assert_eq!(contracted.storage(), ["p[:], r"]);
    contracted.run();
    let private = case.then("privatize p at a: i; privatize r at a: i; parallelize a: i");
    assert_eq!(private.storage(), ["p[:, :], r"]);
    private.run();
}

#[test]
fn one_temp_is_contracted_in_two_ways() {
    let case = Case::new(
        "temp p: f64[n, m]
        for i in 0..n { for j in 0..m { p[i, j] = u[i, j] }; for j in 0..m { a[i, j] = p[i, m-1-j] } }
        for j in 0..m { for i in 0..n { p[i, j] = a[i, j] }; for i in 0..n { b[i, j] = p[n-1-i, j] } }",
    );
    let case = case
        .then("tile a: i 3; contract p at a: i_tile; tile b: j 5; distribute b: j; interchange p#2: i, j; contract p at b: j_tile");
    assert_eq!(case.storage(), ["p[3, :]", "p[:, 5]"]);
    case.run();
}

#[test]
fn rows_roll_in_either_direction() {
    for (steps, slots) in
        [("shift t: i by -1", 3), ("shift t: i by -3", 5), ("reverse t: i; reverse a: i; shift t: i by 1", 3)]
    {
        let case = Case::new(ROWS)
            .then(&format!("{steps}; fuse t: i, a: i; contract t at a: i; vectorize t: j 32; vectorize a: j 32"));
        assert_eq!(case.storage(), [format!("t[ring {slots}, :]")]);
        case.run();
    }
}

#[test]
fn a_recurrence_rolls_with_its_first_and_last_level() {
    let body = |last| {
        format!(
            "temp t: f64[0..n+1, m]
            for j in 0..m {{ t[0, j] = 1; for i in 0..n {{ t[i+1, j] = t[i, j]/2 + u[i, j] }}; a[0, j] = t[{last}, j] }}"
        )
    };
    let steps = "tile a: j 4; distribute t#2: j; distribute a: j; interchange t#2: i, j; contract t at t#2: i; parallelize a: j_tile";
    let case = Case::new(&body("n")).then(steps);
    assert_eq!(case.storage(), ["t[ring 2, 4]"]);
    case.run();
    assert!(Case::new(&body("0")).refusal(steps).contains("rolling window"));
}

#[test]
fn a_value_that_leaves_its_storage_is_shown() {
    let refusal = Case::new(SWEEPS).try_steps("contract r at r#2: j").err().unwrap();
    assert!(refusal.witness.is_some(), "{refusal}");
    assert!(Case::new(ROWS).try_steps("contract t at t: i").err().unwrap().witness.is_some());
    let rolled = Case::new(ROWS).then("shift t: i by -1; fuse t: i, a: i; contract t at a: i");
    assert!(rolled.try_steps("parallelize a: i").is_err() && rolled.try_steps("shift t: i by -1").is_err());
}

#[test]
fn the_checker_refuses_storage_that_is_too_small() {
    let tiled = Case::new(SWEEPS).then(ACROSS_ROWS);
    assert_eq!(tiled.faulty(|_| ()), Ok(()));
    let windows = |edit: fn(&mut pleach::expr::Affine, &mut i64)| {
        tiled.faulty(|stored| {
            if let Stored::Window { origin, length } = stored {
                edit(origin, length);
            }
        })
    };
    assert_eq!(windows(|_, length| *length += 1), Ok(()));
    for verdict in [
        windows(|_, length| *length -= 1),
        windows(|origin, _| *origin = &*origin + 1),
        windows(|origin, _| *origin = &*origin - 1),
        windows(|origin, _| *origin = pleach::expr::Symbol::Loop(3).into()),
        tiled.faulty(|stored| *stored = Stored::Fixed),
    ] {
        assert!(matches!(verdict, Err(Violation::Allocation { .. })), "{verdict:?}");
    }

    let rolled = Case::new(ROWS).then("shift t: i by -1; fuse t: i, a: i; contract t at a: i");
    let rolls = |length, direction| {
        rolled.faulty(|stored| {
            if matches!(stored, Stored::Rolling { .. }) {
                *stored = Stored::Rolling { length, direction };
            }
        })
    };
    let (up, down) = (pleach::expr::Direction::Ascending, pleach::expr::Direction::Descending);
    assert_eq!((rolls(3, up), rolls(4, up)), (Ok(()), Ok(())));
    for verdict in [rolls(2, up), rolls(1, up), rolls(3, down)] {
        assert!(matches!(verdict, Err(Violation::Overwritten(_))), "{verdict:?}");
    }
}

#[test]
fn a_temp_is_zeroed_only_if_a_read_may_see_that() {
    for (guard, zeroed) in [("j >= 0", 0), ("u[0, j] > 1", 1)] {
        let body = format!("temp t: f64[m]\nforall j in 0..m {{ if {guard} {{ t[j] = 2 }}; a[0, j] = t[m-1-j] }}");
        assert!(Case::new(&body).run().contains(&format!("*8, {zeroed}, ")));
    }
}
