//! Huge numbers and hard problems make the solver give up, and never make it panic or answer wrongly.

use crate::random::{SYMBOLS, at, for_seeds};
use pleach_expr::{Affine, Exprs, Symbol};
use pleach_space::{Conjunction, Constraint, GaveUp, Relation, Set};

fn index(depth: u32) -> Affine {
    Symbol::Index(depth).into()
}

#[test]
fn a_coefficient_beyond_64_bits_overflows() {
    for huge in [1 << 63, 1 << 100, i128::MAX] {
        let steep = Constraint::at_most(index(0) * huge, index(1));
        let piece = Conjunction::from_iter([steep.clone(), Constraint::at_most(1, index(0))]);
        let first = |symbol| symbol == Symbol::Index(0);
        assert_eq!(piece.sample(), Err(GaveUp::Overflow));
        assert_eq!(piece.project_out(first), Err(GaveUp::Overflow));
        assert!(!piece.is_empty());
        assert_eq!(piece.shadow(first), Conjunction::universe());
        assert_eq!(piece.range_of(&index(1)), (None, None));
        assert_eq!(piece.bounds(Symbol::Index(0)).rest, [steep]);
    }
}

#[test]
fn a_product_beyond_64_bits_overflows() {
    let chain = (0..3).map(|depth| Constraint::equal(index(depth + 1), index(depth) * (1 << 30) + index(9)));
    let inner = |symbol| matches!(symbol, Symbol::Index(1 | 2));
    assert_eq!(chain.collect::<Conjunction>().project_out(inner), Err(GaveUp::Overflow));
}

#[test]
fn huge_numbers_never_lose_a_point() {
    for_seeds(300, |random| {
        let point = SYMBOLS.map(|_| random.int(-1, 1));
        let largest = random.pick(&[20, 31, 61, 62, 63, 64, 120]);
        let mut piece = || -> Conjunction {
            let constraints = (0..random.int(1, 4)).map(|_| {
                let mut number =
                    || (random.pick(&[0, 1, -1]) << random.pick(&[0, 1, largest / 2, largest])) - random.int(0, 1);
                let mut form = SYMBOLS.iter().fold(Affine::default(), |sum, &s| sum + Affine::from(s) * number());
                form = match (number().abs().max(2), random.int(0, 3)) {
                    (divisor, 0) => form.floor_div(divisor) + SYMBOLS[1],
                    (divisor, 1) => form.modulo(divisor),
                    _ => form,
                };
                let value = form.evaluate(&at(point)).unwrap();
                Constraint::new(
                    form - value,
                    random.pick(&[Relation::Zero, Relation::NonNegative, Relation::NonNegative]),
                )
            });
            constraints.collect()
        };
        let (a, b) = (piece(), piece());
        let (both, last) = (Set::from_iter([a.clone(), b.clone()]), |symbol| symbol == SYMBOLS[2]);
        assert!(!a.is_empty() && !a.is_disjoint(&b));
        assert_ne!(a.sample(), Ok(None));
        let projection = a.project_out(last).unwrap_or_else(|_| Set::universe());
        for set in [projection, a.shadow(last).into(), a.gist(&b).into(), both.coalesce(), both.hull().into()] {
            assert!(set.contains(&at(point)), "{both:?} at {point:?}");
            set.to_expr(&mut Exprs::new());
        }
        let bounds = a.bounds(SYMBOLS[2]);
        assert!(bounds.lower.iter().all(|lower| lower.evaluate(&at(point)).unwrap() <= point[2]));
        assert!(bounds.upper.iter().all(|upper| upper.evaluate(&at(point)).unwrap() >= point[2]));
    });
}

/// Two subset sums at once over 24 items.
#[test]
fn a_hard_problem_runs_out_of_steps() {
    let mut sums = [Affine::default(), Affine::default()];
    let mut knapsack = Conjunction::universe();
    for item in 0..24 {
        knapsack.extend([Constraint::at_most(0, index(item)), Constraint::at_most(index(item), 1)]);
        for (sum, base) in sums.iter_mut().zip([7, 11]) {
            *sum = &*sum + index(item) * (1 + i128::pow(base, item + 3) % 97);
        }
    }
    knapsack.extend(sums.map(|sum| Constraint::equal(sum, 601)));
    assert_eq!(knapsack.sample(), Err(GaveUp::OutOfBudget));
    assert_eq!(knapsack.project_out(|_| true), Err(GaveUp::OutOfBudget));
    assert!(!knapsack.is_empty());
    let most = |symbol| symbol > Symbol::Index(15);
    assert!(!knapsack.shadow(most).mentions(most));
}

#[test]
fn a_subtraction_that_doubles_at_each_piece_gives_up() {
    let quadrant = |pair: u32| (0..2).map(|axis| Constraint::at_most(0, index(2 * pair + axis))).collect();
    assert_eq!(Set::universe().subtract(&(0..40).map(quadrant).collect()), Err(GaveUp::OutOfBudget));
}

#[test]
fn hundreds_of_symbols_are_within_the_budget() {
    let chain: Conjunction = (0..300).map(|depth| Constraint::less(index(depth), index(depth + 1))).collect();
    assert!(chain.implies(&Constraint::at_most(index(0) + 300, index(300))));
    assert!(!chain.implies(&Constraint::less(index(0) + 300, index(300))));
}
