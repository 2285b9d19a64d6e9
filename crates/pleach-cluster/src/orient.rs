//! Turns a kernel round to suit arguments that are not row-major, so that later passes find the contiguous axis last.
//!
//! ```text
//! in a: f64[n, m] order(1, 0);  temp w: f64[n, m];               forall i in 0..n, j in 0..m { w[i, j] = a[i, j] }
//!                           =>  temp w: f64[n, m] order(1, 0);   forall j in 0..m, i in 0..n { w[i, j] = a[i, j] }
//! ```

use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Node, Symbol};
use pleach_kernel::{Kernel, Range, Role, Statement, StatementId, StatementKind};
use pleach_scope::{Action, EquationId, Meeting, Program, Scope};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::{Ordering, Reverse};
use std::hash::Hash;

/// For each index or axis, the most axes that are faster in memory than one that it goes with.
type Slowness<T> = FxHashMap<T, usize>;

/// The kernel with its temps laid out like its arguments, and the indices of each `forall` in that order where their order
/// does not show. None if all arguments are row-major. `program` holds the kernel's equations.
pub fn oriented(kernel: &Kernel, program: &Program) -> Option<Kernel> {
    if kernel.arrays.iter().all(|array| !array.role.is_argument() || array.layout.order.is_sorted()) {
        return None;
    }
    let (subscripts, mut kernel) = (subscripts(kernel), kernel.clone());
    let mut indices = Slowness::default();
    for &(index, (array, axis)) in &subscripts {
        let array = &kernel.arrays[array.index()];
        if array.role.is_argument() && array.axes.len() > 1 {
            let faster = array.layout.order.iter().rev().take_while(|&&other| other != axis).count();
            raise(&mut indices, index, faster);
        }
    }
    let mut axes = Slowness::default();
    for &(index, axis) in &subscripts {
        indices.get(&index).inspect(|&&slowness| raise(&mut axes, axis, slowness));
    }
    for &(index, axis) in &subscripts {
        axes.get(&axis).inspect(|&&slowness| _ = indices.entry(index).or_insert(slowness));
    }

    let accesses = program.equations.iter().flat_map(|equation| &equation.accesses);
    let passed_out: FxHashSet<_> = accesses.filter(|it| it.element.is_none()).map(|it| it.array).collect();
    for (id, array) in (0..).map(ArrayId::new).zip(&mut kernel.arrays) {
        if array.role == Role::Temp && array.layout.strides.is_none() && !passed_out.contains(&id) {
            sort_known(&mut array.layout.order, |&axis| axes.get(&(id, axis)).copied());
        }
    }
    let ordered = ordered_statements(&Scope::new(program));
    let mut body = std::mem::take(&mut kernel.body);
    turn(&kernel, &mut body, &indices, &ordered);
    kernel.body = body;
    Some(kernel)
}

fn raise<T: Hash + Eq>(known: &mut Slowness<T>, key: T, slowness: usize) {
    known.entry(key).and_modify(|old| *old = slowness.max(*old)).or_insert(slowness);
}

/// Each index that is a subscript, but for a constant, with the axis.
fn subscripts(kernel: &Kernel) -> Vec<(Symbol, (ArrayId, usize))> {
    let exprs = &kernel.exprs;
    let of_load = |id| {
        let Node::Load(array, subscripts) = &exprs[id] else { return Vec::new() };
        let index = |(axis, &subscript)| Some((exprs.affine(subscript)?.as_shifted_symbol()?.0, (*array, axis)));
        subscripts.iter().enumerate().filter_map(index).filter(|it| !it.0.is_param()).collect()
    };
    (0..exprs.count()).map(ExprId::new).flat_map(of_load).collect()
}

/// Sorts the items whose slowness is known among their own places, slowest first.
fn sort_known<T: Copy>(items: &mut [T], slowness: impl Fn(&T) -> Option<usize>) {
    let places = items.iter().positions(|item| slowness(item).is_some()).collect_vec();
    let sorted = places.iter().map(|&place| items[place]).sorted_by_key(|item| Reverse(slowness(item)));
    places.iter().zip(sorted).for_each(|(&place, item)| items[place] = item);
}

/// The statements for which the order of the points of some `forall` around them matters.
fn ordered_statements(scope: &Scope) -> FxHashSet<StatementId> {
    let program = scope.program();
    let is_ordered = |&id: &EquationId| {
        let meets = |other, depth| {
            [Ordering::Less, Ordering::Greater]
                .into_iter()
                .any(|order| scope.conflicts(id, other, Meeting { depth, next: Some(order) }).next().is_some())
        };
        let rivals = scope.writes_of(id).iter().flat_map(|&write| scope.accesses(program[write].array));
        let mut rivals = rivals.map(|access| access.equation).dedup();
        let depths = program[id].foralls.iter().cloned().flatten();
        !matches!(program[id].action, Action::Assign { .. })
            || rivals
                .any(|other| depths.clone().any(|depth| program.shared_loops(id, other) > depth && meets(other, depth)))
    };
    program.equation_ids().filter(is_ordered).map(|id| program[id].statement).collect()
}

/// Sorts the ranges of each `forall` in a block that holds no `ordered` statement. Tells whether the block holds one.
fn turn(
    kernel: &Kernel,
    block: &mut [Statement],
    indices: &Slowness<Symbol>,
    ordered: &FxHashSet<StatementId>,
) -> bool {
    let mut holds_ordered = false;
    for statement in block {
        let inside = |block: &mut Vec<Statement>| turn(kernel, block, indices, ordered);
        holds_ordered |= ordered.contains(&statement.id);
        holds_ordered |= match &mut statement.kind {
            StatementKind::If { then, otherwise, .. } => inside(then) | inside(otherwise),
            StatementKind::For { body, .. }
            | StatementKind::While { body, .. }
            | StatementKind::Consume { body, .. } => inside(body),
            StatementKind::Forall { ranges, body } => {
                let (is_ordered, exprs) = (inside(body), &kernel.exprs);
                let is_fixed = |bound| !exprs.any(bound, |node| ranges.iter().any(|it| *node == Node::Var(it.index)));
                let is_box =
                    ranges.iter().flat_map(|it| [it.lo, it.hi]).all(|it| is_fixed(it) && exprs.affine(it).is_some());
                if is_box && !is_ordered {
                    sort_known(ranges, |range: &Range| indices.get(&range.index).copied());
                }
                is_ordered
            }
            _ => false,
        };
    }
    holds_ordered
}
