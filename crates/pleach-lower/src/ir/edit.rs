//! Copies blocks of the loop IR, and replaces expressions in them.

use super::{Buffer, BufferKind, Function, Loop, Stmt, Variable};
use pleach_expr::{ArrayId, ExprId, Node, Rewritten};

impl Function {
    /// A copy of a block that declares no buffer, with variables of its own and with the replacements of `done`.
    pub(crate) fn copy(&mut self, block: &[Stmt], done: &mut Rewritten) -> Vec<Stmt> {
        let mut copy = block.to_vec();
        self.renew(&mut copy, done);
        copy
    }

    /// Makes the replacements of `done` in a block. Its variables stay, so the replacements may mention them.
    pub(crate) fn substitute(&mut self, block: &mut [Stmt], done: &mut Rewritten) {
        for statement in block {
            self.replace_own(statement, done);
            statement.blocks_mut().into_iter().for_each(|inner| self.substitute(inner, done));
        }
    }

    fn replace_own(&mut self, statement: &mut Stmt, done: &mut Rewritten) {
        let new: Vec<_> = statement.exprs().into_iter().map(|id| self.exprs.rewrite(id, done, |_, id| id)).collect();
        statement.set_exprs(&new);
    }

    fn renew(&mut self, block: &mut [Stmt], done: &mut Rewritten) {
        for statement in block {
            self.replace_own(statement, done);
            if let Stmt::Let(id, _) | Stmt::Builtin(id, _) | Stmt::For(Loop { variable: id, .. }) = statement {
                let Variable { name, ty, lanes, kind } = self.variables[id.index()].clone();
                let (fresh, read) = self.declare(&name, ty, lanes, kind);
                done.insert(self.exprs.var(std::mem::replace(id, fresh).symbol(), ty), read);
            }
            statement.blocks_mut().into_iter().for_each(|inner| self.renew(inner, done));
        }
    }

    /// Declarations of a view for each row of some loads, given the start of the row and the index from there on. `done`
    /// gets the loads from the views.
    pub(crate) fn view_rows(&mut self, loads: Vec<(ExprId, (ExprId, ExprId))>, done: &mut Rewritten) -> Vec<Stmt> {
        let mut views = indexmap::IndexMap::<_, ArrayId>::new();
        for (load, (offset, index)) in loads {
            let Node::Load(base, operands) = self.exprs[load].clone() else { unreachable!("a row holds elements") };
            let view = *views.entry((base, offset)).or_insert_with(|| {
                let buffer = &self.buffers[base.index()];
                self.buffers.push(Buffer {
                    name: format!("{}_row", buffer.name),
                    kind: BufferKind::View(base),
                    ..*buffer
                });
                ArrayId::new(self.buffers.len() - 1)
            });
            done.insert(load, self.load(view, index, self.fetch(&operands)));
        }
        views.into_iter().map(|((_, offset), view)| Stmt::View(view, offset)).collect()
    }
}
