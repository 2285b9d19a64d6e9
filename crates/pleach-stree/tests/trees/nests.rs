//! Loops that are run from their ranges alone visit just the instances, in order.

use crate::Case;
use pleach_expr::{Affine, Direction, Symbol};
use pleach_stree::{Kind, LoopRange, Nest, Node, Rewrite, Schedule};

const N: i128 = 9;

/// Adds the equation and the source indices of each instance under `node`, where the loops around have the values `at`.
fn run<'a>(nest: &Nest<'a>, node: &'a Node, at: &[i128], trace: &mut Vec<(u32, Vec<i128>)>) {
    let value = |symbol| if let Symbol::Loop(depth) = symbol { at[depth as usize] } else { N };
    let all = |forms: &[Affine]| forms.iter().map(|form| form.evaluate(&value).unwrap()).collect::<Vec<_>>();
    let (inner, range) = nest.enter(node);
    let mut children = |at: &[i128]| node.children.iter().for_each(|child| run(&inner, child, at, trace));
    match &node.kind {
        Kind::Iteration(iteration) => {
            let LoopRange { lower, upper, step } = range.unwrap();
            let values = all(&lower).into_iter().max().unwrap()..=all(&upper).into_iter().min().unwrap();
            let visit = |variable| children(&[at, &[variable]].concat());
            match iteration.direction {
                Direction::Ascending => values.step_by(step as usize).for_each(visit),
                Direction::Descending => values.rev().step_by(step as usize).for_each(visit),
            }
        }
        Kind::Expressions(leaves) => {
            let placed = leaves.iter().map(|leaf| (leaf.equation.0, inner.place(leaf).unwrap()));
            trace.extend(placed.filter(|(_, it)| it.points.contains(&value)).map(|(id, it)| (id, all(&it.indices))));
        }
        _ => children(at),
    }
}

fn trace(case: &Case) -> Vec<(u32, Vec<i128>)> {
    let mut trace = Vec::new();
    run(&Nest::new(&case.program), &case.tree.root, &[], &mut trace);
    trace
}

#[test]
fn a_descending_loop_starts_on_its_stride() {
    let case = Case::written("for i in reverse 1..n step 3 { a[i] = 0\n for j in 4..i { m[i, j] = 1 } }");
    let row = |i| [(0, vec![i])].into_iter().chain((4..i).map(move |j| (1, vec![i, j])));
    assert_eq!(trace(&case), [7, 4, 1].into_iter().flat_map(row).collect::<Vec<_>>());
}

#[test]
fn tiles_of_a_triangle_hold_each_point_once() {
    let mut case = Case::fused("forall i in 0..n, j in 0..i { m[i, j] = 1 }");
    let mut schedule = Schedule::new(case.program.clone(), Default::default());
    schedule.apply(Rewrite::Tile("m".into(), vec![("i".into(), 4), ("j".into(), 3)])).unwrap();
    case.tree = schedule.tree().clone();
    let mut points: Vec<_> = (0..N).flat_map(|i| (0..i).map(move |j| (0, vec![i, j]))).collect();
    points.sort_by_key(|(_, point)| (point[0] / 4, point[1] / 3));
    assert_eq!(trace(&case), points);
}
