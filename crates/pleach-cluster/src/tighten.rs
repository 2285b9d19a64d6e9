//! Saves the operations that show only once all sums are factored and equal parts have become one node.
//!
//! ```text
//! dt*(p*a[x] + q*b[x])      =>     (dt*p)*a[x] + (dt*q)*b[x]
//! a[x]/d[x], b[x]/d[x]      =>     a[x]*(1/d[x]), b[x]*(1/d[x])
//! ```

use crate::factor::{Fixed, is_verbatim};
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Rewritten};
use rustc_hash::{FxHashMap, FxHashSet};

/// Moves fixed factors into sums that take them for free, and shares reciprocals.
pub(crate) fn tighten(exprs: &mut Exprs, fixed: &mut Fixed, roots: &[ExprId]) -> Vec<ExprId> {
    let order = exprs.post_order_until(roots.iter().copied(), |id| is_verbatim(exprs, id));
    let order = order.into_iter().filter(|&id| !fixed.holds(exprs, id)).collect_vec();
    let mut uses = FxHashMap::<ExprId, usize>::default();
    let operands = order.iter().flat_map(|&id| exprs[id].operands());
    operands.chain(roots.iter().copied()).for_each(|id| *uses.entry(id).or_default() += 1);
    let mut scaling = Scaling::default();
    for &id in &order {
        scaling.survey(exprs, fixed, id, uses[&id] == 1);
    }
    order.iter().rev().for_each(|&id| scaling.push_down(exprs, fixed, id));

    let divisor = |&id: &ExprId| if let Node::Binary(BinaryOp::Div, _, b) = exprs[id] { Some(b) } else { None };
    let repeated: FxHashSet<ExprId> = order.iter().filter_map(divisor).duplicates().collect();
    let mut done = Rewritten::default();
    for id in order {
        let old = exprs[id].operands();
        let mut new = old.clone();
        new.iter_mut().for_each(|operand| *operand = *done.get(operand).unwrap_or(operand));
        let rebuilt = match (scaling.coefficients.get(&id), &exprs[id]) {
            (Some(None), _) => new[1],
            (Some(&Some(coefficient)), _) => exprs.binary(BinaryOp::Mul, coefficient, new[1]),
            (_, Node::Binary(BinaryOp::Div, _, b)) if repeated.contains(b) => by_reciprocal(exprs, new[0], new[1]),
            _ if new == old => continue,
            _ => exprs.with_operands(id, &new),
        };
        done.insert(id, rebuilt);
    }
    roots.iter().map(|root| *done.get(root).unwrap_or(root)).collect()
}

fn by_reciprocal(exprs: &mut Exprs, dividend: ExprId, divisor: ExprId) -> ExprId {
    let one = exprs.real(1.into(), exprs.ty(divisor));
    let reciprocal = exprs.binary(BinaryOp::Div, one, divisor);
    if dividend == one { reciprocal } else { exprs.binary(BinaryOp::Mul, dividend, reciprocal) }
}

/// Where fixed factors go. A scaled node is a float product whose first operand, its coefficient, is fixed.
#[derive(Default)]
struct Scaling {
    /// The nodes that have one user, and in which each term has a coefficient that can take in a further factor.
    absorbing: FxHashSet<ExprId>,
    /// The scaled node at the head of each product, where the nodes from there up have one user.
    heads: FxHashMap<ExprId, ExprId>,
    /// The factor that each node has been handed.
    handed: FxHashMap<ExprId, ExprId>,
    /// The new coefficient of a scaled node, or none if it has passed its own on.
    coefficients: FxHashMap<ExprId, Option<ExprId>>,
}

impl Scaling {
    fn survey(&mut self, exprs: &Exprs, fixed: &mut Fixed, id: ExprId, has_one_user: bool) {
        let Node::Binary(op, a, b) = exprs[id] else { return };
        if !has_one_user || !exprs.ty(id).is_float() {
            return;
        }
        let absorbs = match op {
            BinaryOp::Mul if fixed.holds(exprs, a) => {
                self.heads.insert(id, id);
                // Literal weights repeat along each direction of a stencil, and scaled copies would crowd the registers.
                !matches!(exprs[a], Node::Real(_)) || self.absorbing.contains(&b)
            }
            BinaryOp::Mul => {
                self.heads.extend(self.heads.get(&a).map(|&head| (id, head)));
                self.absorbing.contains(&a) || self.absorbing.contains(&b)
            }
            BinaryOp::Add | BinaryOp::Sub => self.absorbing.contains(&a) && self.absorbing.contains(&b),
            _ => false,
        };
        self.absorbing.extend(absorbs.then_some(id));
    }

    /// Hands on the factor that a node was handed, and its own if an operand takes that for free. Users come first.
    fn push_down(&mut self, exprs: &mut Exprs, fixed: &mut Fixed, id: ExprId) {
        let Node::Binary(op, a, b) = exprs[id] else { return };
        let handed = self.handed.get(&id).copied();
        match op {
            _ if self.coefficients.contains_key(&id) => {}
            BinaryOp::Mul => {
                let head = if fixed.holds(exprs, a) { Some(id) } else { self.heads.get(&a).copied() };
                match head.filter(|head| !self.coefficients.contains_key(head)) {
                    Some(head) if self.absorbing.contains(&b) => {
                        self.coefficients.insert(head, None);
                        self.handed.insert(b, times(exprs, handed, exprs[head].operands()[0]));
                    }
                    _ if handed.is_none() => {}
                    Some(head) if head == id => drop(self.coefficients.insert(id, Some(times(exprs, handed, a)))),
                    _ => self.handed.extend(handed.map(|it| (if self.absorbing.contains(&a) { a } else { b }, it))),
                }
            }
            _ => self.handed.extend(handed.into_iter().flat_map(|factor| [(a, factor), (b, factor)])),
        }
    }
}

fn times(exprs: &mut Exprs, factor: Option<ExprId>, coefficient: ExprId) -> ExprId {
    factor.map_or(coefficient, |factor| exprs.binary(BinaryOp::Mul, factor, coefficient))
}
