//! Pipelines: a free thread takes the next task, and each task follows its neighbours through the same stages.
//!
//! Every thread runs the loops over the tasks, and skips those that are not its own. Only the work of one stage is a
//! section, since other threads change the memory between two stages.

use super::{Generated, Generator, Visits};
use crate::ir::{BufferKind, Builtin, Fetch, Pipeline, Stmt, Trips};
use pleach_expr::{BinaryOp, ExprId, Type};
use pleach_kernel::{Diagnostic, Span};
use pleach_space::Conjunction;
use pleach_stree::{Iteration, Node};

/// The integers of a task's slot, so that no two share a pair of cache lines.
const SLOT_LENGTH: i64 = 16;
/// Those for each thread: two slots, and room for the count of the tasks that are taken.
const PROGRESS_LENGTH: i64 = 3 * SLOT_LENGTH;

fn loop_of(node: &Node) -> &Iteration {
    node.iteration().expect("a pipeline is a band of loops")
}

impl Generator<'_> {
    pub(super) fn pipeline(&mut self, node: &Node) -> Generated {
        self.begin_pipeline();
        let inner = &node.children[0];
        self.with_span(loop_of(node), &self.leaves(node), |this, span| {
            this.counted(loop_of(node), &span, Trips::Any, |this, variable| {
                this.enter(variable, &span, |this| {
                    if inner.is_threaded() {
                        return this.with_span(loop_of(inner), &this.leaves(inner), |this, span| this.row(inner, span));
                    }
                    let only = this.int(0);
                    this.block.push(Stmt::Pipeline(Pipeline::Row { first: only, last: only }));
                    this.task(only, |this| this.stages(inner))
                })
            })
        })
    }

    fn begin_pipeline(&mut self) {
        let progress = self.buffer("progress", Type::I64, false, BufferKind::Memory);
        let failure =
            self.failure(Diagnostic::new(Span::default(), "there is not enough memory for the threads", "use fewer"));
        std::mem::swap(&mut self.block, &mut self.prelude);
        let (threads, length) =
            (self.builtin("most_threads", Type::I64, Builtin::MostThreads), self.int(PROGRESS_LENGTH));
        let count = self.binary(BinaryOp::Mul, threads, length);
        self.block.push(Stmt::Allocate { buffer: progress, count, zeroed: true, failure });
        std::mem::swap(&mut self.block, &mut self.prelude);
        if !self.loops.is_empty() {
            // An earlier team has left its last tasks there.
            let thread = self.builtin("thread", Type::I64, Builtin::Thread);
            let (own, value) = (self.binary(BinaryOp::Mul, thread, length), self.int(0));
            for slot in (0..PROGRESS_LENGTH).step_by(SLOT_LENGTH as usize) {
                let index = self.offset(own, slot);
                self.block.push(Stmt::Store { target: self.function.load(progress, index, Fetch::One), value });
            }
            self.block.push(Stmt::Barrier);
        }
        self.block.push(Stmt::Pipeline(Pipeline::Begin(progress)));
    }

    /// The tasks of a row are numbered by their values, so the loop leaves out none.
    fn row(&mut self, node: &Node, mut span: Visits) -> Generated {
        if span.step != 1 {
            span.test = span.test.intersect(&std::mem::replace(&mut span.holds, Conjunction::universe()).into());
            span.step = 1;
        }
        self.block.push(Stmt::Pipeline(Pipeline::Row { first: span.first, last: span.last }));
        self.counted(loop_of(node), &span, Trips::Any, |this, variable| {
            let place = this.function.exprs.var(variable.symbol(), Type::I64);
            this.task(place, |this| this.enter(variable, &span, |this| this.stages(&node.children[0])))
        })
    }

    /// A task ends only after its neighbours, so that waiting for it is waiting for all before it.
    fn task(&mut self, place: ExprId, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let (is_ours, end) = (self.builtin("ours", Type::Bool, Builtin::Claim(place)), self.int(i64::MAX));
        let mut then = self.nested(write)?;
        then.extend([Pipeline::Await(end), Pipeline::Post(end)].map(Stmt::Pipeline));
        self.block.push(Stmt::when(is_ours, then));
        Ok(())
    }

    fn stages(&mut self, node: &Node) -> Generated {
        self.iteration(node, loop_of(node), &self.leaves(node))
    }

    /// The work of the stage that the innermost loop has reached.
    pub(super) fn stage(&mut self, node: &Node) -> Generated {
        let stage = self.function.exprs.var(self.loops[self.loops.len() - 1].symbol(), Type::I64);
        self.block.push(Stmt::Pipeline(Pipeline::Await(stage)));
        self.section(node, |this| this.children(node))?;
        self.block.push(Stmt::Pipeline(Pipeline::Post(stage)));
        Ok(())
    }
}
