//! What a register tile computes: its leaf's update, as terms that each take one operation on an accumulator.
//!
//! `c[i, j] -= a[i, k]*w*b[j, k] - w*d[k, j]` has the terms `- a[i, k]*b[j, k]` and `+ d[k, j]`, and the factor `w`.

use crate::generate::statement::Partial;
use crate::generate::{Generator, Placed};
use crate::ir::VariableId;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Exprs, Node as Expr, Rewritten};
use pleach_scope::Action;
use std::rc::Rc;

/// A sum of more terms is added to its accumulator as a whole.
const MOST_TERMS: usize = 8;

/// The update of a tile, in placeholders for the loops.
pub(super) struct Update {
    /// The placeholders of the accumulated loop, the rows and the columns.
    pub variables: [VariableId; 3],
    /// What is gathered, each part with its operator.
    pub terms: Vec<(BinaryOp, ExprId)>,
    /// The factors that are the same for all.
    pub scale: Option<ExprId>,
    /// The loads, with how far each moves in one step of the accumulated loop.
    pub loads: IndexMap<ExprId, ExprId>,
    /// The element, if those of a row are neighbours.
    pub target: Option<ExprId>,
    /// What an accumulator holds.
    pub partial: Partial,
    /// The lanes of a vector.
    pub lanes: usize,
}

pub(super) fn mentions(exprs: &Exprs, root: ExprId, variable: VariableId) -> bool {
    exprs.any(root, |node| VariableId::of(node) == Some(variable))
}

/// The operands of a chain of `op` and its inverse, each with whether it is inverted.
fn chain(exprs: &Exprs, root: ExprId, op: BinaryOp, inverse: Option<BinaryOp>) -> Vec<(bool, ExprId)> {
    let (mut found, mut stack) = (Vec::new(), vec![(false, root)]);
    while let Some((inverted, id)) = stack.pop() {
        match exprs[id] {
            _ if found.len() + stack.len() >= MOST_TERMS => return vec![(false, root)],
            Expr::Binary(own, a, b) if own == op || Some(own) == inverse => {
                stack.extend([(inverted != (own != op), b), (inverted, a)])
            }
            _ => found.push((inverted, id)),
        }
    }
    found
}

impl Generator<'_> {
    /// The leaf's update, if it needs no check and has a vector form.
    pub(super) fn update(&mut self, leaf: &Rc<Placed>, bytes: usize) -> Option<Update> {
        let Action::Assign { update: Some(op), value, .. } = self.program[leaf.equation].action else { return None };
        let (variables @ [along, row, column], mut found) = ([(); 3].map(|()| self.placeholder()), None);
        let checks = self.nested(|this| {
            this.loops.extend([along, row].into_iter().take(leaf.loops - this.loops.len() - 1));
            let lanes = bytes / this.widest_lane(std::slice::from_ref(leaf));
            this.loops.push(column);
            found =
                Some((lanes, this.values(leaf, &[value])[0], this.partial(leaf).narrowed(&mut this.function.exprs)));
            Ok(())
        });
        let (lanes, value, partial) =
            found.filter(|found| found.0 > 1 && checks.is_ok_and(|checks| checks.is_empty()))?;

        let (one, mut loads, mut widened) = (self.int(1), IndexMap::new(), Rewritten::default());
        for id in self.function.exprs.post_order([value]) {
            let Expr::Load(_, operands) = self.function.exprs[id].clone() else { continue };
            let index = operands.into_iter().exactly_one().ok().filter(|&index| self.function.is_constant(index))?;
            let step = self.slope(index, along)?;
            loads.insert(id, (!variables.iter().any(|&v| mentions(&self.function.exprs, step, v))).then_some(step)?);
            let is_vector = mentions(&self.function.exprs, index, column);
            (!is_vector || self.slope(index, column) == Some(one)).then_some(())?;
            widened.insert(id, self.widened(id, if is_vector { lanes } else { 1 }));
        }
        let exprs = &mut self.function.exprs;
        let computed = exprs.post_order_until([value], |id| loads.contains_key(&id));
        let reads_lane = computed.into_iter().any(|id| VariableId::of(&exprs[id]) == Some(column));
        let vector = exprs.rewrite(value, &mut widened, |_, id| id);
        if reads_lane || self.program[self.written(leaf).array].ty.size() < 4 || !self.has_vector_form(vector, lanes) {
            return None;
        }
        let target = match self.function.exprs[partial.target].clone() {
            Expr::Load(_, operands) => (self.slope(operands[0], column) == Some(one)).then_some(partial.target),
            _ => None,
        };
        let (terms, scale) = self.terms(op, value, variables);
        self.function.vector_bytes = self.function.vector_bytes.max(bytes);
        Some(Update { variables, terms, scale, loads, target, partial, lanes })
    }

    /// A value as the terms of a sum and a factor common to all, if `op` adds it. Each term then is one multiply-add.
    fn terms(
        &mut self,
        op: BinaryOp,
        value: ExprId,
        variables: [VariableId; 3],
    ) -> (Vec<(BinaryOp, ExprId)>, Option<ExprId>) {
        if op.reduction() != Some(BinaryOp::Add) {
            return (vec![(op, value)], None);
        }
        let exprs = &mut self.function.exprs;
        let split = |exprs: &mut Exprs, product| {
            let factors = chain(exprs, product, BinaryOp::Mul, None).into_iter().map(|factor| factor.1);
            let (moving, fixed): (Vec<_>, Vec<_>) = factors.partition(|&factor| {
                exprs.any(factor, |node| matches!(node, Expr::Load(..)))
                    || variables.iter().any(|&v| mentions(exprs, factor, v))
            });
            exprs
                .fold(BinaryOp::Mul, moving)
                .map_or((product, None), |moving| (moving, exprs.fold(BinaryOp::Mul, fixed)))
        };
        let (sum, outer) = split(exprs, value);
        let mut terms = chain(exprs, sum, BinaryOp::Add, Some(BinaryOp::Sub));
        let (bare, factors): (Vec<_>, Vec<_>) = terms.iter().map(|term| split(exprs, term.1)).unzip();
        let inner = factors.into_iter().all_equal_value().ok().flatten();
        if inner.is_some() {
            terms.iter_mut().zip(bare).for_each(|(term, bare)| term.1 = bare);
        }
        let signed =
            |(negated, term)| (if negated == (op == BinaryOp::Sub) { BinaryOp::Add } else { BinaryOp::Sub }, term);
        (terms.into_iter().map(signed).collect(), exprs.fold(BinaryOp::Mul, outer.into_iter().chain(inner)))
    }
}
