//! Carries scalars (`let`s, masks and bounds) with the equations that use them.
//!
//! `let v = a[i]; b[i] = v*v` becomes `b[i] = a[i]*a[i]`, in which the DAG still holds `a[i]` once. The equation can then
//! move, fuse and widen freely. A scalar whose inputs may change before its last use is never evaluated again: it stays
//! an equation, and gets storage where the schedule parts it from its users.

use pleach_expr::{BinaryOp, ExprId, Node, Rewritten, UnaryOp};
use pleach_scope::{AccessId, Action, EquationId, Meeting, Program, Scope};
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::collections::BTreeSet;

/// A scalar is carried into loops deeper than its own only if it has at most this many operations.
const CHEAP: usize = 24;

/// Substitutes each scalar that can be into its users, and removes its equation.
pub fn carry_scalars(program: &mut Program) {
    let carried = carriable(program);
    if carried.is_empty() {
        return;
    }
    let mut done = Rewritten::default();
    let mut changed = Vec::new();
    for (index, mut equation) in std::mem::take(&mut program.equations).into_iter().enumerate() {
        let mut rewrite = |id| program.exprs.rewrite(id, &mut done, |_, id| id);
        match equation.action {
            Action::Assign { target, value, .. } if carried.contains(&EquationId::new(index)) => {
                let value = rewrite(value);
                done.insert(target, value);
            }
            _ => {
                let mut differs = false;
                equation.map_exprs(|old| {
                    let new = rewrite(old);
                    differs |= new != old;
                    new
                });
                changed.extend(differs.then_some(EquationId::new(program.equations.len())));
                program.equations.push(equation);
            }
        }
    }
    changed.into_iter().for_each(|id| program.refresh(id));
}

/// The equations of the scalars that can be carried. Later scalars are decided first: the users of one that is carried
/// become users of those that it reads.
fn carriable(program: &Program) -> BTreeSet<EquationId> {
    if program.arrays.len() == program.declared_arrays {
        return BTreeSet::new();
    }
    let scope = Scope::new(program);
    let contended = contended(program);
    let mut users_of_carried = FxHashMap::<EquationId, BTreeSet<EquationId>>::default();
    for id in program.equation_ids().rev() {
        let Action::Assign { target, value, .. } = program[id].action else { continue };
        let Node::Load(array, _) = program.exprs[target] else { continue };
        if !program.is_scalar(array) || contended.contains(&id) {
            continue;
        }
        let mut users = BTreeSet::new();
        for reader in scope.reads(array).iter().map(|read| read.equation) {
            match users_of_carried.get(&reader) {
                Some(further) => users.extend(further),
                None => drop(users.insert(reader)),
            }
        }
        let goes_deeper = users.iter().any(|&user| program[user].depth() > program[id].depth());
        if (!goes_deeper || is_cheap(program, value)) && !inputs_change(&scope, id, value, &users) {
            users_of_carried.insert(id, users);
        }
    }
    users_of_carried.into_keys().collect()
}

/// The equations that read what another worker of a `consume` may update at any time.
fn contended(program: &Program) -> BTreeSet<EquationId> {
    let mut readers = BTreeSet::new();
    for consume in program.consumes() {
        let updated: BTreeSet<_> = consume.updated().collect();
        readers.extend(consume.accesses().filter(|(_, it)| updated.contains(&it.array)).map(|(id, _)| id.equation));
    }
    readers
}

fn is_cheap(program: &Program, value: ExprId) -> bool {
    let nodes = program.exprs.post_order([value]);
    let is_call = |id: &ExprId| match program.exprs[*id] {
        Node::Unary(op, _) => !matches!(op, UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs),
        Node::Binary(op, ..) => matches!(op, BinaryOp::Pow | BinaryOp::Fmod),
        _ => false,
    };
    nodes.len() <= CHEAP && !nodes.iter().any(is_call)
}

/// Whether something that `value` reads may be written after the equation `scalar` and before an instance of a user.
fn inputs_change(scope: &Scope, scalar: EquationId, value: ExprId, users: &BTreeSet<EquationId>) -> bool {
    let program = scope.program();
    let space = &program[scalar].space;
    let shared = |a: EquationId, b: EquationId| program[a].space.shared_depth(&program[b].space);
    let comes_between = |read: AccessId, write: AccessId, user: EquationId| {
        let (writer, depth) = (write.equation, shared(scalar, write.equation));
        let meet = |depth, next| scope.may_overlap(read, write, Meeting { depth, next });
        if writer == user && program[user].depth() == space.depth() {
            // An instance reads before it writes, so only the writes of other instances count.
            (depth..space.depth())
                .any(|level| [Ordering::Less, Ordering::Greater].iter().any(|&o| meet(level, Some(o))))
        } else {
            // A user lists equal reads once, so one that a condition keeps from the write may lose that condition.
            (writer < user || shared(writer, user) > shared(scalar, user))
                && (program[read].condition.is_some() || meet(depth, None))
        }
    };
    // A writer after the last user can come before it only in a loop that holds these two and not the scalar.
    let is_near = |writer, last| writer <= last || shared(writer, last) > shared(scalar, last);
    let inputs: BTreeSet<ExprId> = program.exprs.post_order([value]).into_iter().collect();
    let mut reads = program.accesses(scalar).filter(|(_, access)| access.element.is_some_and(|e| inputs.contains(&e)));
    reads.any(|(read, access)| {
        let writes = scope.writes(access.array);
        let later = writes[writes.partition_point(|write| write.equation <= scalar)..].iter();
        let mut later = later.take_while(|write| users.last().is_some_and(|&last| is_near(write.equation, last)));
        later.any(|&write| users.iter().any(|&user| comes_between(read, write, user)))
    })
}
