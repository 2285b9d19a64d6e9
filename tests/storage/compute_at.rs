//! Temps that are computed in the tiles of their readers.

use super::Case;

const DIFFUSION: &str = "temp lap: f64[auto, auto]; temp fx: f64[auto, auto]; temp fy: f64[auto, auto]
    forall i in 0..n, j in 0..m {
      lap[i, j] = 4*u[i, j] - u[i, j-1] - u[i, j+1] - u[i-1, j] - u[i+1, j]
      if j == 0 or i == n { lap[i, j] = u[i, j] }
      let dx = lap[i+1, j] - lap[i, j]
      fx[i, j] = select(dx*u[i, j] > 0, 0, dx)
      fy[i, j] = lap[i, j+1] - lap[i, j]
      a[i, j] = u[i, j] - (fx[i, j] - fx[i-1, j] + fy[i, j] - fy[i, j-1])
    }";

#[test]
fn a_chain_is_computed_in_overlapped_tiles() {
    let case = Case::new(DIFFUSION).then(
        "tile a: i 5, j 8; compute lap at a: j_tile; parallelize a: i_tile; vectorize fx: j 32; vectorize a: j 32",
    );
    assert_eq!(case.storage(), ["fx.1[6, 8], fy.1[5, 9], lap.1[7, 10]"]);
    case.run();
}

#[test]
fn strips_are_fused_with_shifts_and_rolled() {
    let case = Case::new(DIFFUSION).then("tile a: j 16; interchange a: j_tile, i; compute lap at a: j_tile");
    let case = case.then(
        "shift lap#1: i by -1; shift lap#2: i by -1; fuse lap#1: i, lap#2: i; fuse lap#1: i, fx: i; fuse lap#1: i, fy: i; fuse lap#1: i, a: i;
        contract lap at a: i; contract fx at a: i; contract fy at a: i; parallelize a: j_tile; vectorize lap#1: j 32; vectorize fx: j 32; vectorize a: j 32",
    );
    assert_eq!(case.storage(), ["lap.1[ring 2, 18], fx.1[ring 2, 16]", "fy.1[17]"]);
    case.run();
}

#[test]
fn a_loop_that_the_element_decides_repeats_nothing() {
    let case = Case::new(
        "temp t: f64[n, auto]
        for s in 0..3 {
          forall i in 0..n, j in 0..m { t[i, j] = a[i, j]/2; t[i, j] += u[i, j]; b[i, j] = t[i, j-1] + t[i, j+2] }
          forall i in 0..n, j in 0..m { a[i, j] = b[i, j] }
        }",
    );
    for (steps, storage, depth) in [
        ("compute t at b: i", "t.1[:]", 3),
        ("tile b: j 4; compute t at b: j_tile", "t.1[7]", 4),
        ("compute t at b: j", "t.1[4]", 4),
    ] {
        let case = case.then(steps).then("parallelize b: i");
        assert_eq!((case.storage(), case.schedule.program().equations[0].depth()), (vec![storage.into()], depth));
        case.run();
    }
}

#[test]
fn a_recurrence_may_run_along_a_tile_but_not_across() {
    let case = Case::new(
        "temp t: f64[-1..n, -1..m]
        for j in -1..m { t[-1, j] = 0; for i in 0..n { t[i, j] = t[i-1, j]/2 + u[i, j] } }
        for j in 0..m, i in 0..n { a[i, j] = t[i, j] + t[n-1-i, j-1] }",
    );
    case.then("tile a: j 4; compute t at a: j_tile; parallelize a: j_tile").run();
    let case = Case::new(
        "temp t: f64[-1..m]; t[-1] = 0; for j in 0..m { t[j] = t[j-1]/2 + u[0, j] }; for j in 0..m { a[0, j] = t[j] }",
    );
    let refusal = case.refusal("tile a: j 4; compute t at a: j_tile");
    assert!(refusal.contains("recurrence") && refusal.contains("(j = 1) reads it"), "{refusal}");
}

#[test]
fn inputs_that_change_and_readers_outside_are_refused() {
    let case = |rest: &str| Case::new(&format!("temp t: f64[auto]\nforall j in 0..m {{ t[j] = a[0, j]; {rest} }}"));
    let in_place = case("a[0, j] = t[j-1] + t[j+1]").try_steps("tile a: j 4; compute t at a: j_tile").err().unwrap();
    assert!(in_place.witness.is_some(), "{in_place}");
    let outside = case("b[0, j] = t[j-1]; b[1, j] = t[j]").refusal("tile b#1: j 4; compute t at b#1: j_tile");
    assert!(outside.starts_with("`b#2` reads `t` outside the loop"), "{outside}");
}
