//! Which scalar loops to keep from the C compiler's own vectorizer, which GCC 12 gets wrong on two kinds.

use crate::ir::{Function, Loop, Stmt, Trips, VariableId, all_statements};
use itertools::Itertools;
use pleach_expr::{ExprId, ExprMap, ExprSet};
use rustc_hash::FxHashMap;

/// Whether vectorizing a loop would gain nothing, or might change its result.
pub(super) fn must_stay_scalar(function: &Function, counted: &Loop) -> bool {
    // Vectorizing the outer loop of `for x { for y { a[x + y] = x } }` loses the last writes.
    let is_scalar_loop = |statement: &Stmt| matches!(statement, Stmt::For(Loop { trips: Trips::Any, .. }));
    counted.trips == Trips::Few || all_statements(&counted.body).any(is_scalar_loop) || carries_twice(function, counted)
}

/// Whether carried integers enter the next value of one of them twice. `s *= 5*s` is taken for a reduction.
fn carries_twice(function: &Function, counted: &Loop) -> bool {
    let exprs = &function.exprs;
    let integer_store = |statement: &Stmt| match *statement {
        Stmt::Store { target, value } if exprs.ty(target).is_integer() && function.own_lanes(&exprs[target]) == 1 => {
            Some((target, value))
        }
        _ => None,
    };
    let mut stores = all_statements(&counted.body).filter_map(integer_store).collect_vec();
    if stores.is_empty() {
        return false;
    }
    let moves = paths(function, &counted.body, |id| VariableId::of(&exprs[id]) == Some(counted.variable));
    stores.retain(|(target, _)| moves[target] == 0);
    let carried: ExprSet = stores.iter().map(|store| store.0).collect();
    let uses = paths(function, &counted.body, |id| carried.contains(&id));
    stores.iter().any(|(_, value)| uses[value] > 1)
}

/// For each value in a block, in how many ways sources enter it, through names too.
fn paths(function: &Function, block: &[Stmt], is_source: impl Fn(ExprId) -> bool) -> ExprMap<u8> {
    let (exprs, mut counts, mut named) = (&function.exprs, ExprMap::default(), FxHashMap::default());
    for statement in all_statements(block) {
        for id in exprs.post_order_until(statement.exprs(), |id| counts.contains_key(&id)) {
            let by_name = VariableId::of(&exprs[id]).and_then(|variable| named.get(&variable).copied());
            let below = exprs[id].operands().into_iter().map(|operand| counts[&operand]).chain(by_name);
            let count = if is_source(id) { 1 } else { below.fold(0, u8::saturating_add) };
            counts.insert(id, count);
        }
        if let Stmt::Let(variable, value) = statement {
            named.insert(*variable, counts[value]);
        }
    }
    counts
}
