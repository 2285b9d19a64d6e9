//! Rewrites a kernel's expressions over indices and parameters, and names the sizes that are not affine.
//!
//! With `n*m` named `p`, the axis of `a: f64[n*m]` and the loop `for i in 0..n*m` are both `0..p`, which the integer
//! solver can compare.

use crate::Param;
use crate::piecewise::Forms;
use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Rewritten, Symbol, Type, UnaryOp};
use pleach_space::{Conjunction, Constraint};

/// Past this many derived parameters, only whole axis bounds and strides get one.
const MAX_DERIVED: usize = 64;

/// What an expression or any part of it does.
#[derive(Clone, Copy, Default)]
struct Facts {
    loads: bool,
    fails: bool,
    varies: bool,
}

/// The parameters of a program, and what is known of the derived ones.
#[derive(Default)]
pub(crate) struct Sizes {
    pub params: Vec<Param>,
    pub context: Conjunction,
    pub forms: Forms,
    /// From an expression to the parameter that stands for it.
    derived: Rewritten,
    sized: Rewritten,
    facts: Vec<Facts>,
}

impl Sizes {
    pub fn new(params: Vec<Param>) -> Self {
        Self { params, ..Self::default() }
    }

    fn facts(&mut self, exprs: &Exprs, id: ExprId) -> Facts {
        for next in self.facts.len()..=id.index() {
            let node = &exprs[ExprId::new(next)];
            let own = Facts {
                loads: matches!(node, Node::Load(..)),
                fails: exprs.may_divide_by_zero(node),
                varies: matches!(node, Node::Var(symbol) if !symbol.is_param()),
            };
            let all = node.operands().iter().map(|operand| self.facts[operand.index()]).fold(own, |a, b| Facts {
                loads: a.loads || b.loads,
                fails: a.fails || b.fails,
                varies: a.varies || b.varies,
            });
            self.facts.push(all);
        }
        self.facts[id.index()]
    }

    /// [`Exprs::is_pure`], in constant time over a whole kernel.
    pub fn is_pure(&mut self, exprs: &Exprs, id: ExprId) -> bool {
        let facts = self.facts(exprs, id);
        !facts.loads && !facts.fails
    }

    /// Replaces the `locals` in `root`, and makes its subscripts and integer comparisons [affine](Self::linearize).
    pub fn resolve(&mut self, exprs: &mut Exprs, root: ExprId, locals: &mut Rewritten) -> ExprId {
        exprs.rewrite(root, locals, |exprs, id| {
            let is_analysed = match exprs[id] {
                Node::Load(..) => true,
                Node::Binary(op, a, _) if op.is_comparison() => {
                    exprs.ty(a) == Type::I64 && !self.facts(exprs, id).loads
                }
                _ => false,
            };
            if !is_analysed {
                return self.derived.get(&id).copied().unwrap_or(id);
            }
            let old = exprs[id].operands();
            let mut new = old.clone();
            new.iter_mut().for_each(|operand| *operand = self.linearize(exprs, *operand));
            if new == old { id } else { exprs.with_operands(id, &new) }
        })
    }

    /// Names each part of `root` that parameters alone decide, that cannot fail, and that is not piecewise affine.
    pub fn linearize(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        if let Some(&known) = self.sized.get(&root) {
            return known;
        }
        let mut done = std::mem::take(&mut self.sized);
        let result = exprs.rewrite(root, &mut done, |exprs, id| {
            let is_wanted =
                self.may_derive(exprs, id) && self.is_pure(exprs, id) && self.forms.cases(exprs, id).is_none();
            if is_wanted { self.derive(exprs, id) } else { id }
        });
        self.sized = done;
        result
    }

    /// An axis bound or a stride as an affine expression.
    pub fn size(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        if self.forms.affine(exprs, root).is_some() {
            return root;
        }
        // Parameters are computed unconditionally, so a division that a condition protects gets none of its own.
        let is_guarded = exprs.any(root, Node::short_circuits);
        let whole = exprs.rewrite(root, &mut Rewritten::default(), |exprs, id| {
            let is_wanted = self.may_derive(exprs, id)
                && (!is_guarded || self.is_pure(exprs, id))
                && self.forms.affine(exprs, id).is_none();
            if is_wanted { self.derive(exprs, id) } else { id }
        });
        if self.forms.affine(exprs, whole).is_some() { whole } else { self.derive(exprs, whole) }
    }

    /// Sums and multiples are left out: they fail to be affine only by being huge, and a size must not be.
    fn may_derive(&mut self, exprs: &Exprs, id: ExprId) -> bool {
        let is_linear = match exprs[id] {
            Node::Binary(BinaryOp::Mul, a, b) => exprs.constant(a).or(exprs.constant(b)).is_some(),
            Node::Int(_) | Node::Var(_) | Node::Unary(UnaryOp::Neg, _) => true,
            ref node => matches!(node, Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..)),
        };
        if is_linear || exprs.ty(id) != Type::I64 {
            return false;
        }
        let facts = self.facts(exprs, id);
        let has_room = self.params.iter().rev().take(MAX_DERIVED).filter(|p| p.derived.is_some()).count() < MAX_DERIVED;
        !facts.loads && !facts.varies && (has_room || self.derived.contains_key(&id))
    }

    fn derive(&mut self, exprs: &mut Exprs, id: ExprId) -> ExprId {
        if let Some(&known) = self.derived.get(&id) {
            return known;
        }
        let symbol = Symbol::Param(self.params.len() as u32);
        let param = exprs.var(symbol, Type::I64);
        let is_free = |name: &String| self.params.iter().all(|param| param.name != *name);
        let name = (self.params.len()..).map(|number| format!("size{number}")).find(is_free).expect("names abound");
        self.params.push(Param { name, ty: Type::I64, derived: Some(id) });
        self.derived.insert(id, param);
        if let Node::Binary(op @ (BinaryOp::Mul | BinaryOp::Min | BinaryOp::Max), a, b) = exprs[id] {
            self.derived.insert(exprs.binary(op, b, a), param);
        }
        let graph = self.forms.satisfying(exprs, id, |value| Constraint::equal(symbol, value));
        self.context = self.context.intersect(&graph.set.hull());
        param
    }
}
