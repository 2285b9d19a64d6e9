//! The shapes of results that loop generation and messages rely on.

use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint, Set};

const N: Symbol = Symbol::Param(0);
const I: Symbol = Symbol::Index(0);
const J: Symbol = Symbol::Index(1);
const C: Symbol = Symbol::Loop(0);

fn forms() -> [Affine; 4] {
    [N, I, J, C].map(Affine::from)
}

fn name(symbol: Symbol) -> String {
    [(N, "n"), (I, "i"), (J, "j"), (C, "c")].iter().find(|named| named.0 == symbol).unwrap().1.into()
}

fn show(set: impl Into<Set>) -> String {
    set.into().show(&name)
}

fn range(symbol: Symbol, lo: impl Into<Affine>, hi: impl Into<Affine>) -> Conjunction {
    Conjunction::from_iter([Constraint::at_most(lo, symbol), Constraint::less(symbol, hi)])
}

#[test]
fn conditions_read_well() {
    let [n, i, j, _] = forms();
    for (constraint, text) in [
        (Constraint::less(I, N), "i < n"),
        (Constraint::at_most(I, &n - 3), "i < n - 2"),
        (Constraint::at_most(&i + &j, N), "i + j <= n"),
        (Constraint::less(I, J), "j > i"),
        (Constraint::at_most(3, &i * 2), "i >= 2"),
        (Constraint::at_most(I, 9), "i < 10"),
        (Constraint::equal(&n - 1, I), "i == n - 1"),
        (Constraint::equal(C, i.floor_div(32)), "c == i//32"),
        (Constraint::less(i.floor_div(4), N), "i < 4*n"),
        (Constraint::multiple_of(I, 4), "i % 4 == 0"),
        (Constraint::multiple_of(&j + 1 - &i, 3), "(j - i) % 3 == 2"),
        (Constraint::less(0, i.modulo(2)), "i % 2 == 1"),
        (Constraint::less(0, i.modulo(3)), "i % 3 != 0"),
        (Constraint::less(i.modulo(8), 3), "i % 8 < 3"),
        (Constraint::less(i.modulo(8), 8), "true"),
        (Constraint::equal(&i * 2, 1), "false"),
    ] {
        assert_eq!(show(constraint), text);
    }
}

#[test]
fn equal_constraints_compare_equal() {
    let [_, i, j, _] = forms();
    assert_eq!(Constraint::equal(I, J), Constraint::equal(&j * 2, &i * 2));
    assert_eq!(Constraint::multiple_of(&i - &j + 1, 3), Constraint::equal((&j - &i).modulo(3), 1));
    assert_eq!(Constraint::multiple_of(&i * 2, 4), Constraint::multiple_of(I, 2));
    assert_eq!(range(I, 2, 3).constraints(), [Constraint::equal(I, 2)]);
    assert_eq!(range(I, N, N), Conjunction::empty());
}

/// Pugh's example has rational points and no integer one.
#[test]
fn a_thin_parallelogram_is_empty() {
    let [_, i, j, _] = forms();
    let between = |lo, form: Affine, hi| [Constraint::at_most(lo, &form), Constraint::at_most(&form, hi)];
    let slabs = [between(27, &i * 11 + &j * 13, 45), between(-10, &i * 7 - &j * 9, 4)];
    assert_eq!(Conjunction::from_iter(slabs.concat()).sample(), Ok(None));
}

#[test]
fn eliminations_keep_strides_and_tiles() {
    let [_, i, j, _] = forms();
    let doubled = Conjunction::from_iter([Constraint::equal(I, &j * 2)]);
    assert_eq!(show(doubled.shadow(|s| s == J)), "i % 2 == 0");

    let pairs = range(I, &j * 3, &j * 3 + 2);
    assert_eq!(show(pairs.project_out(|s| s == J).unwrap()), "i % 3 != 2");
    assert_eq!(pairs.shadow(|s| s == J), Conjunction::universe());

    let tiled = range(I, 0, N).with(Constraint::equal(C, i.floor_div(32)));
    assert_eq!(show(tiled.shadow(|s| s == I)), "c >= 0 and 32*c < n");
    assert_eq!(show(tiled.project_out(|s| s == C).unwrap()), "i >= 0 and i < n");
}

#[test]
fn shadows_of_a_skewed_tiled_nest_stay_small() {
    let time = Affine::from(I);
    let mut nest = Conjunction::universe();
    for depth in 0..4 {
        let index = Symbol::Index(depth);
        let skewed = if depth == 0 { time.clone() } else { &time * 2 + index };
        nest = nest.intersect(&range(index, 0, Symbol::Param(depth)));
        if depth < 3 {
            nest.add(Constraint::equal(Symbol::Loop(depth), skewed.floor_div(8 << depth)));
        }
        nest.add(Constraint::equal(Symbol::Loop(3 + depth), skewed));
    }
    nest = nest.shadow(|symbol| matches!(symbol, Symbol::Index(_)));
    for inner in (0..7).rev().map(Symbol::Loop) {
        let bounds = nest.bounds(inner);
        assert!((1..=4).contains(&bounds.lower.len()) && (1..=5).contains(&bounds.upper.len()), "{bounds:?}");
        assert!(bounds.rest.is_empty() && nest.constraints().len() <= 24, "{nest:?}");
        nest = nest.shadow(|symbol| symbol == inner);
    }
}

#[test]
fn bounds_round_and_step() {
    let [n, i, j, c] = forms();
    let solve = |constraints: &[Constraint]| Conjunction::from_iter(constraints.to_vec()).bounds(J);

    let tile = solve(&[Constraint::equal(C, j.floor_div(32)), Constraint::at_most(N, &j * 3)]);
    assert_eq!((tile.lower, tile.upper, tile.rest), (vec![n.ceil_div(3), &c * 32], vec![&c * 32 + 31], vec![]));

    let red_black = solve(&[Constraint::multiple_of(&j - 1 - (&i + &c).modulo(2), 2)]);
    assert_eq!((red_black.stride, red_black.rest), (Some((&i + &c + 1, 2)), vec![]));

    let both = solve(&[Constraint::multiple_of(&j - 1, 4), Constraint::multiple_of(&j * 5 + 3, 6)]);
    assert_eq!((both.stride, both.rest), (Some((9.into(), 12)), vec![]));

    let tangled = solve(&[Constraint::at_most(&j + j.floor_div(2) * 2, N)]);
    assert_eq!((tangled.upper, tangled.rest.len()), (vec![(&n + 1).floor_div(2)], 1));
}

#[test]
fn gist_keeps_the_simpler_constraint() {
    let [_, i, j, _] = forms();
    let twice = Conjunction::from_iter([Constraint::at_most(0, I), Constraint::at_most(0, &i + &j)]);
    assert_eq!(show(twice.gist(&range(J, 0, 1))), "i >= 0");
    assert!(Set::from_iter([range(I, 0, 4), range(I, 4, N)]).gist(&range(I, 1, N)).is_universe());
}

#[test]
fn hulls_relax_constants() {
    let [n, ..] = forms();
    assert_eq!(Set::from_iter([range(I, -2, &n - 2), range(I, 1, &n + 1)]).hull(), range(I, -2, &n + 1));
    assert_eq!(Set::from_iter([range(I, 0, 1), range(I, 5, 6)]).hull(), range(I, 0, 6));
    assert_eq!(Set::empty().hull(), Conjunction::empty());
}

#[test]
fn adjacent_pieces_coalesce() {
    let [n, i, ..] = forms();
    assert_eq!(Set::from_iter([range(I, 0, 4), range(I, 6, 9), range(I, 4, 6)]).coalesce(), range(I, 0, 9).into());
    assert_eq!(Set::from_iter([range(I, 0, 4), range(I, 5, 9)]).coalesce().pieces().len(), 2);
    let parities = [0, 1].map(|parity| range(I, 0, &n).with(Constraint::multiple_of(&i + parity, 2)));
    assert_eq!(Set::from_iter(parities).coalesce(), range(I, 0, N).into());
}

#[test]
fn a_range_may_be_open_on_one_side() {
    let [n, i, ..] = forms();
    assert_eq!(range(I, 2, N).range_of(&(&n - &i)), (Some(1), None));
    assert_eq!(range(I, 2, N).range_of(&n.modulo(5)), (Some(0), Some(4)));
}
