//! Translates the expressions of equations into the IR, with a check for each access and division that can fail.
//!
//! What is evaluated for sure is checked by a statement before it. Under `select`, `and` or `or`, a risky load yields zero
//! where it is out of bounds, and the result code that it would have raised travels beside the value, to count only if
//! that branch is taken. So any part of the result may be shared or hoisted, and shared parts are translated once.

use super::{Generator, Placed};
use crate::ir::Fetch;
use pleach_expr::{ArrayId, BinaryOp, ExprId, ExprMap, Node, Symbol, Type, UnaryOp};
use pleach_kernel::{Axis, Diagnostic, Span};
use pleach_scope::AccessId;
use pleach_space::Constraint;
use smallvec::SmallVec;
use std::rc::Rc;

/// Where expressions are evaluated.
struct Site<'a> {
    /// The leaves that they belong to; the first gives the indices.
    leaves: &'a [Rc<Placed>],
    /// The accesses of those leaves, by element. Empty where what is proved of the leaves' domains does not apply.
    accesses: ExprMap<SmallVec<[AccessId; 1]>>,
    span: Span,
}

#[derive(Clone, Copy)]
struct Translated {
    value: ExprId,
    /// The result code that evaluating it raises, or 0; none if it cannot fail or has been checked.
    fault: Option<ExprId>,
}

impl Generator<'_> {
    /// An expression of the parameters.
    pub(super) fn at_entry(&mut self, root: ExprId, span: Span) -> ExprId {
        self.translate(&Site { leaves: &[], accesses: ExprMap::default(), span }, &[root])[0]
    }

    /// A mask or a bound that `leaves` have in common.
    pub(super) fn control(&mut self, leaves: &[Rc<Placed>], root: ExprId) -> ExprId {
        let is_innermost = leaves.iter().all(|leaf| leaf.loops == self.loops.len());
        let mut site = self.site(leaves);
        if !is_innermost {
            site.accesses.clear();
        }
        self.translate(&site, &[root])[0]
    }

    /// Expressions of one leaf, at one of its instances.
    pub(super) fn values(&mut self, leaf: &Rc<Placed>, roots: &[ExprId]) -> Vec<ExprId> {
        self.translate(&self.site(std::slice::from_ref(leaf)), roots)
    }

    fn site<'s>(&self, leaves: &'s [Rc<Placed>]) -> Site<'s> {
        let mut accesses = ExprMap::<SmallVec<_>>::default();
        accesses.reserve(self.program[leaves[0].equation].accesses.len());
        for (id, access) in leaves.iter().flat_map(|leaf| self.program.accesses(leaf.equation)) {
            access.element.inspect(|&element| accesses.entry(element).or_default().push(id));
        }
        Site { leaves, accesses, span: self.program[leaves[0].equation].span }
    }

    fn translate(&mut self, site: &Site, roots: &[ExprId]) -> Vec<ExprId> {
        let source = &self.program.exprs;
        let plain = site.leaves.first().map(|leaf| self.plain_subscripts(leaf)).into_iter().flatten();
        let mut done: ExprMap<_> = plain.map(|(id, value)| (id, Translated { value, fault: None })).collect();
        let order = source.post_order_until(roots.iter().copied(), |id| done.contains_key(&id));
        let unsure = source.conditional(roots, &order, |_| false);
        done.reserve(order.len());
        let mut observed = ExprMap::default();
        for id in order {
            let (mut values, mut faults) = (source[id].operands(), SmallVec::<[_; 4]>::new());
            for value in &mut values {
                let (operand, translated) = (*value, done[value]);
                faults.push(translated.fault);
                *value = match source[operand] {
                    // A second load could give another value than the one that was checked.
                    Node::Load(array, _) if self.is_contended(array) => {
                        *observed.entry(operand).or_insert_with(|| self.bind("seen", translated.value))
                    }
                    _ => translated.value,
                };
            }
            let is_sure = !unsure.contains(&id);
            let mut fault = self.operand_fault(&source[id], &values, &faults);
            if let Some(code) = fault.take_if(|_| is_sure) {
                let raised = self.function.exprs.cast(Type::Bool, code);
                self.fail_with(raised, code);
            }
            let (value, risk) = match source[id] {
                Node::Var(symbol) => (self.variable(site, symbol, source.ty(id)), None),
                Node::Load(array, _) => self.checked_load(site, id, array, &values, is_sure),
                _ => (self.function.exprs.with_operands(id, &values), self.zero_divisor(site, id, &values)),
            };
            match risk {
                Some((fails, diagnostic)) if is_sure => self.fail_if(fails, || diagnostic),
                Some((fails, diagnostic)) => {
                    let code = self.failure(diagnostic);
                    let (code, rest) = (self.int(code as i64), fault.unwrap_or_else(|| self.int(0)));
                    fault = Some(self.function.exprs.select(fails, code, rest));
                }
                None => {}
            }
            done.insert(id, Translated { value, fault });
        }
        roots.iter().map(|root| done[root].value).collect()
    }

    /// A result code that one of the operands which are evaluated raises.
    fn operand_fault(&mut self, node: &Node, values: &[ExprId], faults: &[Option<ExprId>]) -> Option<ExprId> {
        if faults.iter().all(Option::is_none) {
            return None;
        }
        let exprs = &mut self.function.exprs;
        let none = exprs.int(0);
        let of = |operand: usize| faults[operand].unwrap_or(none);
        let later = match node {
            Node::Select(..) => exprs.select(values[0], of(1), of(2)),
            Node::Binary(BinaryOp::And, ..) => exprs.select(values[0], of(1), none),
            Node::Binary(BinaryOp::Or, ..) => exprs.select(values[0], none, of(1)),
            _ => return exprs.fold(BinaryOp::Max, faults.iter().flatten().copied()),
        };
        exprs.fold(BinaryOp::Max, faults[0].into_iter().chain([later]))
    }

    fn variable(&mut self, site: &Site, symbol: Symbol, ty: Type) -> ExprId {
        match symbol {
            Symbol::Param(number) => self.function.exprs.var(self.params[number as usize].symbol(), ty),
            _ => match site.leaves[0].placement.index(symbol) {
                Some(form) => self.affine(&form),
                None => unreachable!("equations mention only parameters and their own indices"),
            },
        }
    }

    /// The element, and when it is out of bounds unless that is ruled out.
    fn checked_load(
        &mut self,
        site: &Site,
        source: ExprId,
        array: ArrayId,
        subscripts: &[ExprId],
        is_sure: bool,
    ) -> (ExprId, Option<(ExprId, Diagnostic)>) {
        let program = self.program;
        let accesses = site.accesses.get(&source).filter(|accesses| accesses.len() >= site.leaves.len());
        let is_always_in_bounds =
            || accesses.is_some_and(|accesses| accesses.iter().all(|&id| program.is_always_in_bounds(id)));
        let is_speculative = !is_sure || self.is_masked();
        if program.is_scalar(array) || is_speculative && is_always_in_bounds() {
            return (self.detoured(site.leaves, source, array, subscripts, Fetch::One), None);
        }
        let (mut outside, mut can_fail) = (self.function.exprs.bool(false), false);
        for (axis, &subscript) in subscripts.iter().enumerate() {
            let Some((lo, hi)) = self.axis_bounds(array, axis) else { continue };
            let is_proved =
                accesses.is_some_and(|accesses| !accesses.iter().any(|&access| self.needs_check(access, axis)));
            if is_speculative || !is_proved {
                let test = self.is_outside(subscript, lo, hi);
                outside = self.binary(BinaryOp::Or, outside, test);
                can_fail |= !is_proved;
            }
        }
        let fetch = match self.function.exprs[outside] {
            Node::Bool(false) => Fetch::One,
            _ if is_speculative => Fetch::If(self.function.exprs.unary(UnaryOp::Not, outside)),
            _ => Fetch::One,
        };
        let risk = can_fail.then(|| {
            let equation = &program[site.leaves[0].equation];
            let span = equation.accesses.iter().find(|a| a.element == Some(source)).map_or(site.span, |a| a.span);
            let message = format!("a subscript of `{}` is out of bounds", program.user_name(array));
            let halos = accesses.map(|accesses| {
                self.missing_halos.entry(accesses[0]).or_insert_with_key(|&id| program.missing_halos(id).join(" and "))
            });
            let remedy = match halos.filter(|halos| !halos.is_empty()) {
                Some(halos) => format!("{halos}, or correct the data that let the access run"),
                None => "correct the data that decide it, or guard the access with `if`".into(),
            };
            (outside, self.diagnostic(site, span, message, &remedy))
        });
        (self.detoured(site.leaves, source, array, subscripts, fetch), risk)
    }

    fn needs_check(&mut self, id: AccessId, axis: usize) -> bool {
        let (program, access) = (self.program, &self.program[id]);
        let question = match (access.element, &access.condition, program[access.array].axes[axis]) {
            (Some(element), None, Axis::Range { lo, hi }) => {
                ([program.exprs[element].operands()[axis], lo, hi], &program[id.equation].domain)
            }
            _ => return program.needs_check(id, axis),
        };
        if self.in_bounds.contains(&question) {
            return false;
        }
        let is_open = program.needs_check(id, axis);
        self.in_bounds.extend((!is_open).then_some(question));
        is_open
    }

    /// When a `//` or `%` divides by zero, unless that is ruled out.
    fn zero_divisor(&mut self, site: &Site, source: ExprId, operands: &[ExprId]) -> Option<(ExprId, Diagnostic)> {
        let node = &self.program.exprs[source];
        if !self.program.exprs.may_divide_by_zero(node) {
            return None;
        }
        if let (Some(leaf), Some(divisor)) = (site.leaves.first(), self.program.exprs.affine(node.operands()[1]))
            && self.known.implies(&Constraint::less(0, divisor.substitute(&|symbol| leaf.placement.index(symbol))))
        {
            return None;
        }
        let zero = self.int(0);
        let diagnostic = self.diagnostic(
            site,
            site.span,
            "integer division by zero".into(),
            "test the divisor first, or pass another",
        );
        Some((self.binary(BinaryOp::Eq, operands[1], zero), diagnostic))
    }

    fn diagnostic(&self, site: &Site, span: Span, message: String, remedy: &str) -> Diagnostic {
        let origin = site.leaves.first().and_then(|leaf| self.program[leaf.equation].origin.as_deref());
        Diagnostic::new(span, message, remedy).with_origin(origin)
    }
}
