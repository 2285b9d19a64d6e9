//! The checker against brute force: on random schedules of small nests, it accepts just those that enumeration does.

use crate::{Case, index};
use itertools::{Itertools, iproduct};
use pleach_expr::{ArrayId, Direction, Symbol};
use pleach_scope::{Access, EquationId, Subscript};
use pleach_stree::{Kind, Mapping, Node, Violation};
use proptest::prelude::*;
use proptest::sample::select;

const ELEMENTS: [&str; 12] = [
    "m[i, j]",
    "m[i-1, j]",
    "m[i, j+1]",
    "m[i+1, j-1]",
    "m[j, i]",
    "m[0, j]",
    "m[1, j]",
    "a[i+j]",
    "a[2*j]",
    "r[i, j]",
    "r[i+1, j+1]",
    "b[i]",
];

/// An instance, with its times in the source and in the tree, and each element that it touches with whether it writes.
struct Instance {
    source: Vec<i128>,
    tree: Vec<i128>,
    touches: Vec<((ArrayId, Vec<i128>), bool)>,
}

fn instances(case: &Case, fused: bool) -> Vec<Instance> {
    let program = &case.program;
    let loops = case.tree.root.children[0].band().collect_vec();
    let instance = |((position, id), i, j): ((usize, EquationId), i128, i128)| {
        let at = |symbol| if symbol == Symbol::Index(0) { i } else { j };
        let touch = |access: &Access| {
            let coordinate = |(axis, subscript): (usize, &Subscript)| {
                let Subscript::Affine(form) = subscript else { panic!("not affine") };
                form.evaluate(&at).unwrap().rem_euclid(program.ring_length(access.array, axis).unwrap_or(1000))
            };
            ((access.array, access.subscripts.iter().enumerate().map(coordinate).collect()), access.mode.writes())
        };
        let times = loops.iter().map(|it| it.schedule[&id].evaluate(&at).unwrap() * it.direction.sign());
        let statement = id.0.into();
        Instance {
            source: if fused { vec![i, j, statement] } else { vec![i, statement, j] },
            tree: times.chain([position as i128]).collect(),
            touches: program[id].accesses.iter().map(touch).collect(),
        }
    };
    iproduct!(case.tree.root.equations().enumerate(), 0..4, 0..4).map(instance).collect()
}

fn is_legal(instances: &[Instance], vector: Option<usize>) -> bool {
    iproduct!(instances, instances).filter(|(a, b)| a.source < b.source).all(|(a, b)| {
        let conflict = iproduct!(&a.touches, &b.touches).any(|(x, y)| x.0 == y.0 && (x.1 || y.1));
        !conflict || a.tree < b.tree && a.tree.iter().zip(&b.tree).position(|(x, y)| x != y) != vector
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_checker_agrees_with_enumeration(
        elements in proptest::array::uniform5(select(&ELEMENTS[..])),
        (fused, swapped, reversed, vector) in (any::<bool>(), any::<bool>(), 0..6usize, 0..6usize),
        (skew, interchanged, shifts, tile) in (-1..3i128, any::<bool>(), [-1..3i128, -1..3i128], 1..5i128),
    ) {
        let [a, b, c, d, e] = elements;
        let between = if fused { ";" } else { "}; for j in 0..4 {" };
        let body = format!("for i in 0..4 {{ for j in 0..4 {{ {a} = {b} + {c} {between} {d} = {e} }} }}");
        let mut case = if fused { Case::written(&body) } else { Case::written(&body).join(&[0, 0]) };
        let tiles = Kind::Iteration(case.iteration(&[0]).clone());
        case = case.wrap(&[0], tiles).edit(&[0, 0, 0], |node| {
            let mut leaves = node.leaves().cloned().collect_vec();
            leaves.rotate_left(swapped.into());
            node.children = vec![Node::new(Kind::Expressions(leaves), Vec::new())];
        });
        for equation in 0..2 {
            let mut forms = [index(0) + shifts[0] * equation, index(1) + index(0) * skew + shifts[1] * equation];
            forms.rotate_left(interchanged.into());
            let forms = [forms[1].floor_div(tile * tile), forms[0].clone(), forms[1].clone()];
            for (depth, form) in forms.into_iter().enumerate() {
                case = case.reschedule(&[0; 3][..=depth], equation as u32, form);
            }
        }
        if reversed < 3 {
            case.iteration(&[0; 3][..=reversed]).direction = Direction::Descending;
        }
        if vector < 3 {
            case.iteration(&[0; 3][..=vector]).mapping = Mapping::Vector(32);
        }
        let verdict = case.check();
        prop_assert!(matches!(verdict, Ok(()) | Err(Violation::Order(_) | Violation::Race(..))), "{verdict:?}");
        prop_assert_eq!(verdict.is_ok(), is_legal(&instances(&case, fused), Some(vector).filter(|&depth| depth < 3)));
    }
}
