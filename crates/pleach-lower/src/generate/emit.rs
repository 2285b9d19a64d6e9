//! Small makers of expressions, declarations and failures, which all parts of the generator use.

use super::Generator;
use crate::ir::{Buffer, BufferKind, Builtin, Stmt, VariableKind};
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node, Symbol, Type};
use pleach_kernel::Diagnostic;
use pleach_space::Set;

impl Generator<'_> {
    pub(super) fn int(&mut self, value: i64) -> ExprId {
        self.function.exprs.int(value)
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.function.exprs.binary(op, a, b)
    }

    /// `value + amount`, folded into the constant term where there is one.
    pub(super) fn offset(&mut self, value: ExprId, amount: i64) -> ExprId {
        let one = self.int(1);
        let sum = self.function.exprs.add_multiple(value, amount.into(), one);
        self.tidy(sum)
    }

    /// An integer expression in the normal form of affine ones, if it is one.
    pub(super) fn tidy(&mut self, value: ExprId) -> ExprId {
        let exprs = &mut self.function.exprs;
        *self.tidied.entry(value).or_insert_with(|| exprs.affine(value).map_or(value, |form| exprs.from_affine(&form)))
    }

    /// The variable that holds a parameter or a loop's value.
    pub(super) fn variable_of(&self, symbol: Symbol) -> Option<Affine> {
        match symbol {
            Symbol::Param(number) => Some(self.params[number as usize].symbol().into()),
            Symbol::Loop(depth) => {
                let variable = self.loops[depth as usize];
                let jammed = self.lanes.as_ref().and_then(|lanes| lanes.jammed.get(&variable));
                Some(jammed.cloned().unwrap_or_else(|| variable.symbol().into()))
            }
            _ => None,
        }
    }

    /// The value of a form in the parameters and the loops around.
    pub(super) fn affine(&mut self, form: &Affine) -> ExprId {
        let form = form.substitute(&|symbol| self.variable_of(symbol));
        self.function.exprs.from_affine(&form)
    }

    pub(super) fn condition(&mut self, points: &Set) -> ExprId {
        points.substitute(&|symbol| self.variable_of(symbol)).to_expr(&mut self.function.exprs)
    }

    /// A scalar constant with the value that `value` has now.
    pub(super) fn bind(&mut self, name: &str, value: ExprId) -> ExprId {
        if let Node::Int(_) = self.function.exprs[value] {
            return value;
        }
        let (variable, read) = self.function.declare(name, self.function.exprs.ty(value), 1, VariableKind::Constant);
        self.block.push(Stmt::Let(variable, value));
        read
    }

    pub(super) fn builtin(&mut self, name: &str, ty: Type, builtin: Builtin) -> ExprId {
        let (variable, read) = self.function.declare(name, ty, 1, VariableKind::Constant);
        self.block.push(Stmt::Builtin(variable, builtin));
        read
    }

    pub(super) fn buffer(&mut self, name: &str, ty: Type, read_only: bool, kind: BufferKind) -> ArrayId {
        self.function.buffers.push(Buffer { name: name.to_owned(), ty, read_only, kind });
        ArrayId::new(self.function.buffers.len() - 1)
    }

    /// The result code that stands for a diagnostic.
    pub(super) fn failure(&mut self, diagnostic: Diagnostic) -> usize {
        self.failures.insert_full((diagnostic.to_string(), diagnostic.span), diagnostic).0 + 1
    }

    /// Ends the call with `diagnostic` if `condition` holds.
    pub(super) fn fail_if(&mut self, condition: ExprId, diagnostic: impl FnOnce() -> Diagnostic) {
        if self.function.exprs[condition] != Node::Bool(false) {
            let code = self.failure(diagnostic());
            let code = self.int(code as i64);
            self.fail_with(condition, code);
        }
    }

    pub(super) fn fail_with(&mut self, condition: ExprId, code: ExprId) {
        self.stay_scalar();
        self.block.push(Stmt::when(condition, vec![Stmt::Fail(code)]));
    }
}
