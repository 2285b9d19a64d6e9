//! Plans of small kernels, and faults seeded in them that the checker must find.

use crate::check::{Fault, check};
use crate::grid::Grid;
use crate::plan::Plan;
use crate::reach::Reach;
use crate::split::decompose;
use crate::{Choices, deep, distribute, halo};
use pleach_cluster::{Freedom, carry_scalars};
use pleach_scope::ranks::Collective;
use pleach_scope::{Program, Scope};

const STAGGERED: &str = "kernel k(n: i64, m: i64, nt: i64, in c: f64[n+1, m], inout s: f64, out sums: f64[nt],
    inout v: f64[ring 2, -2..n+2, -2..m+2], inout p: f64[ring 2, -2..n+2, -2..m+2]) {
  for t in 0..nt {
    forall x in 0..n, y in 0..m {
      v[t+1, x, y] = v[t, x, y] + c[x+1, y]*(p[t, x+2, y] - p[t, x, y-1])
      p[t+1, x, y] = p[t, x, y] + v[t+1, x-1, y+1]
    }
  }
  forall x in 0..n, y in 0..m { s += p[nt, x, y] }
  sums[0] = s
}";

fn program(text: &str) -> Program {
    let mut program = Program::new(&pleach_syntax::parse(text).unwrap()).unwrap();
    carry_scalars(&mut program);
    program
}

/// What the checker says of the plan of a kernel, after `edit`.
fn checked(text: &str, is_deep: bool, edit: impl FnOnce(&mut Plan)) -> Result<(), Fault> {
    let program = program(text);
    let scope = Scope::new(&program);
    let (dimensions, mut plan) = decompose(&scope, &Choices::default()).unwrap();
    let grid = Grid { scope: &scope, program: &program, dimensions: &dimensions };
    match is_deep {
        true => plan = deep::deepened(grid, &plan, Freedom::default(), true).unwrap(),
        false => halo::overlap(grid, &mut plan),
    }
    edit(&mut plan);
    check(grid, &plan)
}

#[test]
fn only_what_is_read_is_exchanged() {
    let outcome = checked(STAGGERED, false, |plan| {
        let halos = plan.exchanges.iter().flat_map(|it| it.halos.iter().map(|halo| (it.depth, halo)));
        let found: Vec<_> =
            halos.map(|(depth, it)| (depth, it.widths.0[0], it.widths.0[1], it.directions.count_ones())).collect();
        // `c` once; `p` with no corner; `v` with one.
        assert_eq!(found, [(0, [0, 1], [0, 0], 1), (1, [0, 2], [1, 0], 2), (1, [1, 0], [0, 1], 3)]);
        assert!(plan.exchanges[1..].iter().all(|it| it.interior.is_some()));
    });
    assert_eq!(outcome, Ok(()));
}

#[test]
fn seeded_faults_in_exchanges_are_found() {
    let faults: [fn(&mut Plan); 9] = [
        |plan| drop(plan.exchanges.remove(0)),
        |plan| drop(plan.exchanges.remove(1)),
        |plan| drop(plan.exchanges.remove(2)),
        |plan| plan.exchanges[1].halos[0].widths.0[0][1] = 1,
        // No corner, which is the neighbour at (-1, 1, 0).
        |plan| plan.exchanges[2].halos[0].directions &= !(1 << 15),
        // The wrong slot.
        |plan| plan.exchanges[2].halos[0].ranges = plan.exchanges[1].halos[0].ranges.clone(),
        // Above the write.
        |plan| {
            let late = plan.exchanges.remove(2);
            plan.exchanges[1].halos.extend(late.halos);
        },
        // Out of the loop.
        |plan| {
            let mut inner = plan.exchanges.remove(1);
            inner.halos[0].ranges[0] = None;
            plan.exchanges[0].halos.extend(inner.halos);
        },
        // Only in the first step.
        |plan| {
            let first = pleach_space::Constraint::equal(pleach_expr::Symbol::Index(0), 0);
            plan.exchanges[2].domain = plan.exchanges[2].domain.with(first);
        },
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        assert!(matches!(checked(STAGGERED, false, fault), Err(Fault::Stale(..))), "fault {number}");
    }
    let thin = |plan: &mut Plan| plan.exchanges[1].interior.as_mut().unwrap().1.0[0][1] = 1;
    assert!(matches!(checked(STAGGERED, false, thin), Err(Fault::Early(_))));
    let both = |plan: &mut Plan| plan.exchanges[2].start = 0;
    assert!(matches!(checked(STAGGERED, false, both), Err(Fault::Misplaced(_))));
}

#[test]
fn seeded_faults_in_reductions_are_found() {
    let faults: [fn(&mut Plan); 4] = [
        |plan| plan.combines.clear(),
        |plan| plan.combines[0].cuts = 1,
        |plan| plan.combines[0].equations.end += 1,
        |plan| plan.combines[0].op = Some(pleach_expr::BinaryOp::Max),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        assert!(matches!(checked(STAGGERED, false, fault), Err(Fault::Partial(_))), "fault {number}");
    }
}

#[test]
fn deep_halos_are_as_wide_as_a_round_needs_and_no_wider() {
    let outcome = checked(STAGGERED, true, |plan| {
        assert_eq!((plan.exchanges.len(), plan.deep[0].steps), (2, 3));
        assert_eq!(plan.exchanges[1].halos.len(), 2, "the slots that a round writes first are not sent");
    });
    assert_eq!(outcome, Ok(()));
    for (halo, cut, side) in itertools::iproduct!(0..2, 0..2, 0..2) {
        let narrow = |plan: &mut Plan| plan.exchanges[1].halos[halo].widths.0[cut][side] -= 1;
        assert!(matches!(checked(STAGGERED, true, narrow), Err(Fault::Stale(_, Some(_)))), "{halo} {cut} {side}");
    }
    assert!(matches!(checked(STAGGERED, true, |plan| drop(plan.exchanges.remove(0))), Err(Fault::Stale(_, None))));
    assert!(matches!(checked(STAGGERED, true, |plan| plan.deep[0].valid[1][1] = Reach::OWN), Err(Fault::Stale(..))));
    assert!(matches!(checked(STAGGERED, true, |plan| plan.runs[0] = Reach::OWN), Err(Fault::Misplaced(_))));
}

#[test]
fn widened_temps_are_computed_again_and_not_exchanged() {
    let text = "kernel k(n: i64, in a: f64[-2..n+2], out b: f64[n]) {
      temp d: f64[auto]
      forall x in 0..n { d[x] = a[x+1]*a[x-1]; b[x] = d[x+1] - d[x-1] }
    }";
    let outcome = checked(text, false, |plan| {
        assert_eq!((plan.exchanges.len(), plan.exchanges[0].halos.len()), (1, 1));
        assert_eq!((plan.runs[0].0[0], plan.exchanges[0].halos[0].widths.0[0]), ([1, 1], [2, 2]));
    });
    assert_eq!(outcome, Ok(()));
    assert!(matches!(checked(text, false, |plan| plan.runs[0].0[0][1] = 0), Err(Fault::Stale(_, Some(_)))));
}

/// The widths of the halos of each exchange of a kernel, along its cuts.
fn halos(arrays: &str, body: &str) -> Vec<Vec<Vec<[i128; 2]>>> {
    let program = program(&format!("kernel k(n: i64, m: i64, {arrays}) {{ {body} }}"));
    let scope = Scope::new(&program);
    let (dimensions, plan) = decompose(&scope, &Choices::default()).unwrap();
    assert_eq!(check(Grid { scope: &scope, program: &program, dimensions: &dimensions }, &plan), Ok(()));
    let widths = |halo: &crate::plan::Halo| halo.widths.0[..dimensions.len()].to_vec();
    plan.exchanges.iter().map(|it| it.halos.iter().map(widths).collect()).collect()
}

#[test]
fn reads_at_a_bounded_distance_get_halos() {
    let arrays = "in a: f64[-3..n+3, -3..m+3], in d: i32[n, m], inout b: f64[n, m]";
    for (read, widths) in [
        ("a[x + p, y - p]", [[1, 2], [2, 1]]),
        ("a[max(x - 2, 0), min(y + 1, m - 1)]", [[2, 0], [0, 1]]),
        ("a[x + min(max(d[x, y], -3), 1), y]", [[3, 1], [0, 0]]),
    ] {
        let body = format!("forall x in 0..n, y in 0..m {{ for p in -1..3 {{ b[x, y] += {read} }} }}");
        assert_eq!(halos(arrays, &body), [[widths]], "{read}");
    }
    let torus = "forall x in 0..16, y in 0..8 { b[x, y] = a[(x + 15) % 16, (y + 2) % 8] }";
    assert_eq!(halos("in a: f64[16, 8], out b: f64[16, 8]", torus), [[[[1, 0], [0, 2]]]]);
    let mirror = "forall g in 1..4, y in 0..m { a[-g, y] = a[g, y] }";
    assert!(
        halos("inout a: f64[-3..n, m]", &format!("forall x in 0..n, y in 0..m {{ a[x, y] *= 2 }}; {mirror}"))
            .is_empty()
    );
}

#[test]
fn ghosts_that_are_still_fresh_are_not_sent_again() {
    let body =
        "forall x in 0..n { b[x] = a[x-1] }; forall x in 0..n { c[x] = b[x-1] }; forall x in 0..n { b[x] = a[x+1] }";
    let arrays = "in a: f64[-1..n+1], inout b: f64[-1..n], out c: f64[n]";
    assert_eq!(halos(arrays, body), [[[[1, 1]]], [[[1, 0]]]]);
}

#[test]
fn ghosts_serve_the_next_step_unless_a_write_comes_between() {
    let exchanges = |last: &str| {
        let text = format!(
            "kernel k(n: i64, nt: i64, inout u: f64[ring 2, -2..n+1], out d: f64[nt, n]) {{ for t in 0..nt {{
              forall x in 0..n {{ u[t+1, x] = u[t, x-2]; d[t, x] = u[t+1, x+1] - u[t+1, x-1]; {last} }}
            }} }}"
        );
        let mut found = Vec::new();
        let ranks = distribute(&program(&text), &Choices::default()).unwrap();
        for equation in &ranks.equations {
            let sent = ranks.transfer(equation).filter(|it| it.collective != Collective::Finish);
            found.extend(sent.map(|it| (equation.depth(), it.boxes[0].sides[1].ghosts.unwrap().1)));
        }
        found
    };
    assert_eq!(exchanges(""), [(0, [2, 0]), (1, [2, 1])]);
    assert_eq!(exchanges("u[t+1, x] *= 2"), [(1, [2, 0]), (1, [1, 1])]);
}

#[test]
fn an_axis_along_which_a_grid_would_be_copied_comes_last() {
    let arrays = "in a: f64[n, m], in at: i32[n, m], inout b: f64[-1..n, -1..m]";
    let cuts = |read| {
        halos(arrays, &format!("forall x in 0..n, y in 0..m {{ b[x, y] = {read} + at[max(x-1, 0), max(y-2, 0)] }}"))
    };
    assert_eq!(cuts("a[at[x, y], y]"), [[[[2, 0]]]]);
    assert_eq!(cuts("a[at[x, y], at[x, y]]"), [[[[1, 0], [2, 0]]]]);
}

#[test]
fn what_cannot_be_split_is_refused_with_the_reason() {
    let refusal = |body: &str, choices: &Choices| {
        let text = format!("kernel k(n: i64, inout a: f64[n, n], inout b: f64[n, n], inout s: f64) {{ {body} }}");
        distribute(&program(&text), choices).err().map(|it| it.message).unwrap_or_default()
    };
    let along = |name: &str| Choices { split: vec![name.into()], ..Choices::default() };
    let strict = Choices { freedom: Freedom { reassociate: false, ..Freedom::default() }, ..Choices::default() };
    for (body, choices, words) in [
        (
            "for i in 1..n, j in 1..n { a[i, j] = a[i-1, j] + a[i, j-1] }",
            &Choices::default(),
            "along `i` and `j`, `a` has a recurrence",
        ),
        ("for i in 1..n, j in 0..n { a[i, j] = a[i-1, j] }", &along("i"), "along `i`, `a` has a recurrence"),
        ("forall i in 0..n, j in 0..n { b[i, j] = a[n-1-i, n-1-j] }", &Choices::default(), "no fixed distance"),
        ("for i in 0..n, j in 0..n { s = 2*s + a[i, j] }", &Choices::default(), "`s` carries a value"),
        ("forall i in 0..n, j in 0..n { s += a[i, j] }", &strict, "in an order that must stay"),
        ("forall i in 0..n, j in 0..n { a[i, j] = 0 }", &along("z"), "no index `z`"),
        ("s = 1", &Choices::default(), "no loop runs along an array"),
        ("stream w: i32; push w, 1", &Choices::default(), "a stream"),
    ] {
        let message = refusal(body, choices);
        assert!(message.contains(words), "{body}: {message}");
    }
}
