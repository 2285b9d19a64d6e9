//! Each operation on random sets, checked point by point.

use crate::random::{REACH, SYMBOLS, Values, at, for_seeds, grid, show};
use itertools::Itertools;
use pleach_expr::{Affine, Exprs, Symbol, Value};
use pleach_space::{Conjunction, Constraint, Relation, Set};

fn points(set: impl Into<Set>) -> Vec<Values> {
    let set = set.into();
    grid(REACH).filter(|&point| set.contains(&at(point))).collect()
}

fn holds(constraint: &Constraint, point: Values) -> bool {
    constraint.relation().holds(constraint.form().evaluate(&at(point)).unwrap())
}

#[track_caller]
fn assert_points(set: impl Into<Set>, expected: impl Fn(&dyn Fn(Symbol) -> i128) -> bool) {
    let set = set.into();
    let wrong = grid(REACH).find(|&point| set.contains(&at(point)) != expected(&at(point)));
    assert_eq!(wrong, None, "{}", show(set));
}

#[test]
fn normal_forms_keep_their_points() {
    for_seeds(1000, |random| {
        let (form, relation) = (random.form(2), random.pick(&[Relation::Zero, Relation::NonNegative]));
        let constraint = Constraint::new(form.clone(), relation);
        assert_eq!(Constraint::new(constraint.form().clone(), constraint.relation()), constraint);
        assert_eq!(Constraint::new(&form * 3, relation), constraint);
        let negations = constraint.negations().collect_vec();
        for point in grid(2) {
            let expected = relation.holds(form.evaluate(&at(point)).unwrap());
            assert_eq!(holds(&constraint, point), expected, "{form} {relation:?}");
            assert_eq!(negations.iter().filter(|other| holds(other, point)).count(), usize::from(!expected));
        }
    });
}

#[test]
fn parallel_constraints_merge_in_any_order() {
    for_seeds(500, |random| {
        let form = random.form(1);
        let relations = [Relation::Zero, Relation::NonNegative, Relation::NonNegative, Relation::NonNegative];
        let mut parallel =
            || Constraint::new(&form * random.pick(&[1, -1]) + random.int(-1, 3), random.pick(&relations));
        let constraints = [parallel(), parallel(), parallel(), parallel()];
        let forward = Conjunction::from_iter(constraints.clone());
        assert_points(forward.clone(), |value| constraints.iter().all(|c| holds(c, SYMBOLS.map(value))));
        if !form.mentions_in_floor(|_| true) {
            assert!(forward.constraints().len() <= 2);
            assert_eq!(forward, constraints.into_iter().rev().collect());
        }
    });
}

#[test]
fn emptiness_and_implication_are_exact() {
    for_seeds(3000, |random| {
        let (piece, goal) = (random.boxed(5, &SYMBOLS), random.constraint());
        let inside = points(piece.clone());
        let sample = piece.sample().unwrap();
        assert_eq!((piece.is_empty(), sample.is_none()), (inside.is_empty(), inside.is_empty()), "{piece:?}");
        assert!(sample.is_none_or(|point| piece.contains(&|symbol| point[&symbol])), "{piece:?}");
        assert_eq!(piece.implies(&goal), inside.iter().all(|&point| holds(&goal, point)), "{piece:?} {goal:?}");
    });
}

#[test]
fn unbounded_sets_are_sampled() {
    for_seeds(3000, |random| {
        let piece = random.open(6);
        match piece.sample().unwrap() {
            Some(point) => assert!(piece.contains(&|symbol| point[&symbol]) && !piece.is_empty(), "{piece:?}"),
            None => assert!(piece.is_empty() && points(piece.clone()).is_empty(), "{piece:?}"),
        }
    });
}

#[test]
fn ranges_are_tight() {
    for_seeds(1000, |random| {
        let (piece, form) = (random.boxed(3, &SYMBOLS), random.form(1));
        let values = points(piece.clone()).into_iter().map(|point| form.evaluate(&at(point)).unwrap());
        assert_eq!(piece.range_of(&form), (values.clone().min(), values.max()), "{form} on {piece:?}");
    });
}

#[test]
fn projections_are_exact_and_shadows_hold_them() {
    for_seeds(1500, |random| {
        let dropped = random.pick(&[&SYMBOLS[2..], &SYMBOLS[1..], &SYMBOLS[1..2], &SYMBOLS[..]]);
        let drop = |symbol| dropped.contains(&symbol);
        let piece = random.boxed(4, dropped);
        let flatten = |point: Values| SYMBOLS.map(|symbol| if drop(symbol) { 0 } else { at(point)(symbol) });
        let image = points(piece.clone()).into_iter().map(flatten).collect_vec();

        let shadow = piece.shadow(drop);
        assert!(!shadow.mentions(drop) && image.iter().all(|&point| shadow.contains(&at(point))), "{piece:?}");
        assert!(piece.constraints().iter().all(|c| c.form().mentions(drop) || shadow.implies(c)), "{piece:?}");

        let projection = piece.project_out(drop).unwrap();
        assert!(!projection.mentions(drop));
        for point in grid(REACH).filter(|&point| point == flatten(point)) {
            assert_eq!(projection.contains(&at(point)), image.contains(&point), "{dropped:?} {point:?} {piece:?}");
        }
    });
}

#[test]
fn unbounded_symbols_are_projected_out() {
    for_seeds(300, |random| {
        let (piece, dropped) = (random.open(3), SYMBOLS[2]);
        let projection = piece.project_out(|symbol| symbol == dropped).unwrap();
        for point in grid(2).filter(|point| point[2] == 0) {
            let line = piece.substitute(&|symbol| (symbol != dropped).then(|| at(point)(symbol).into()));
            assert_eq!(projection.contains(&at(point)), line.sample().unwrap().is_some(), "{point:?} {piece:?}");
        }
    });
}

#[test]
fn bounds_say_the_same_as_the_constraints() {
    for_seeds(1000, |random| {
        let (mut piece, symbol) = (random.open(2), random.pick(&SYMBOLS));
        piece.extend((0..random.int(0, 2)).map(|_| Constraint::multiple_of(random.form(1), random.int(2, 6))));
        let ours = piece.constraints().iter().filter(|c| c.form().mentions(|s| s == symbol));
        let bounds = piece.bounds(symbol);
        let mut solved = bounds.lower.iter().chain(&bounds.upper).chain(bounds.stride.iter().map(|stride| &stride.0));
        assert!(!solved.any(|form| form.mentions(|s| s == symbol)));
        assert_points(ours.cloned().collect::<Conjunction>(), |value| {
            let beyond = |form: &Affine| value(symbol) - form.evaluate(&value).unwrap();
            bounds.stride.as_ref().is_none_or(|(phase, step)| *step > 1 && beyond(phase) % step == 0)
                && bounds.lower.iter().all(|lower| beyond(lower) >= 0)
                && bounds.upper.iter().all(|upper| beyond(upper) <= 0)
                && bounds.rest.iter().all(|c| holds(c, SYMBOLS.map(value)))
        });
    });
}

#[test]
fn set_algebra_matches_the_points() {
    for_seeds(300, |random| {
        let (a, b) = (random.set(), random.set());
        assert_points(a.union(&b), |value| a.contains(&value) || b.contains(&value));
        assert_points(a.intersect(&b), |value| a.contains(&value) && b.contains(&value));
        let difference = a.subtract(&b).unwrap();
        assert_points(difference.clone(), |value| a.contains(&value) && !b.contains(&value));
        assert!(difference.pieces().iter().all(|piece| !piece.is_empty()));
        assert_eq!(a.is_subset(&b), difference.pieces().is_empty());
        assert!(a.is_subset(&difference.union(&b)));
        match difference.sample().unwrap() {
            Some(point) => assert!(difference.contains(&|symbol| point[&symbol])),
            None => assert!(difference.is_empty()),
        }
    });
}

#[test]
fn substitution_matches_the_points() {
    for_seeds(200, |random| {
        let (piece, forms) = (random.open(3), SYMBOLS.map(|_| random.form(1)));
        let moved = Set::from(piece.clone()).substitute(&|symbol| Some(forms[at([0, 1, 2])(symbol) as usize].clone()));
        assert_points(moved, |value| piece.contains(&at(forms.each_ref().map(|form| form.evaluate(&value).unwrap()))));
    });
}

#[test]
fn simplifications_keep_the_points() {
    for_seeds(300, |random| {
        let (set, context) = (random.set(), random.boxed(2, &SYMBOLS));
        let (coalesced, hull) = (set.coalesce(), set.hull());
        assert!(coalesced.pieces().len() <= set.pieces().len());
        assert!(coalesced.is_subset(&set), "{set:?}");
        assert_points(coalesced, |value| set.contains(&value));
        assert!(points(set.clone()).into_iter().all(|point| hull.contains(&at(point))), "{set:?}");
        let inside = set.gist(&context).intersect(&context.clone().into());
        assert_points(inside, |value| context.contains(&value) && set.contains(&value));
    });
}

#[test]
fn gists_keep_no_redundant_constraint() {
    for_seeds(500, |random| {
        let (piece, context) = (random.open(5), random.boxed(2, &SYMBOLS));
        let gist = piece.gist(&context);
        assert_points(gist.intersect(&context), |value| context.contains(&value) && piece.contains(&value));
        for constraint in gist.constraints() {
            let others = gist.constraints().iter().filter(|other| *other != constraint).cloned().collect();
            assert!(!context.intersect(&others).implies(constraint), "{piece:?} in {context:?}");
        }
    });
}

#[test]
fn expressions_mean_the_same() {
    for_seeds(400, |random| {
        let set: Set = (0..random.int(0, 2)).map(|_| random.open(2)).collect();
        let mut exprs = Exprs::new();
        let condition = set.to_expr(&mut exprs);
        for point in grid(REACH).step_by(11) {
            let value = exprs.evaluate(condition, |symbol| Value::Int(at(point)(symbol) as i64));
            assert_eq!(value, Ok(Value::Bool(set.contains(&at(point)))), "{set:?}");
        }
    });
}
