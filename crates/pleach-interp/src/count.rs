//! Counts what a run does, one instance at a time, as a check on the closed forms of the cost model.
//!
//! `s += a[i]*a[i]` is one instance with two flops. In `f64` it accesses 32 bytes: one element, and an update that counts
//! three times. A `let` that reads no array and cannot fail is only a name for its expression, so each user pays for it.

use crate::arguments::Arguments;
use crate::evaluate::{Environment, Evaluator, Outcome, as_integer};
use crate::execute::{refuse_opaque, run};
use crate::memory::{Coordinates, Memory};
use pleach_expr::{ArrayId, ExprId, Exprs, Node, Rewritten, Symbol, UnaryOp, Value};
use pleach_kernel::{Diagnostic, Kernel, Statement, StatementKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a run did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The assignments and pushes that ran.
    pub instances: u64,
    /// The operations on floats, but for changes of sign and what the scalar arguments alone decide.
    pub flops: u64,
    /// For each statement instance, the distinct elements that it read, and its write, or three times that for an update.
    pub bytes_accessed: u64,
    /// The distinct bytes that were read or written.
    pub footprint: u64,
}

/// Like [`interpret`](crate::interpret), and counts what the run does.
///
/// # Errors
/// Those of [`interpret`](crate::interpret).
pub fn count(kernel: &Kernel, arguments: &mut Arguments) -> Result<Counts, Diagnostic> {
    let written = Expansion::new(kernel);
    let evaluator = Evaluator::new(&written.exprs);
    let mut meter =
        Meter { kernel, written: &written, evaluator, touched: FxHashSet::default(), counts: Counts::default() };
    run(kernel, arguments, &mut refuse_opaque, Some(&mut meter))?;
    let footprint = meter.touched.iter().map(|&(array, _)| size(kernel, array)).sum();
    Ok(Counts { footprint, ..meter.counts })
}

fn size(kernel: &Kernel, array: ArrayId) -> u64 {
    kernel.arrays[array.index()].ty.size() as u64
}

/// What an expression or any part of it does.
#[derive(Clone, Copy)]
struct Inputs {
    /// It has an element, an index or a `let`.
    varies: bool,
    /// It has an element, or can fail.
    needs_data: bool,
}

/// A kernel's expressions with the `let`s that need no data written out.
struct Expansion {
    exprs: Exprs,
    of: Rewritten,
    inputs: FxHashMap<ExprId, Inputs>,
}

impl Expansion {
    fn new(kernel: &Kernel) -> Self {
        let mut expansion =
            Self { exprs: kernel.exprs.clone(), of: Rewritten::default(), inputs: FxHashMap::default() };
        expansion.lets(&kernel.body);
        (0..kernel.exprs.count()).for_each(|id| _ = expansion.expand(ExprId::new(id)));
        expansion
    }

    fn lets(&mut self, block: &[Statement]) {
        for statement in block {
            if let StatementKind::Let { symbol, value } = statement.kind {
                let (name, value) = (self.exprs.var(symbol, self.exprs.ty(value)), self.expand(value));
                if self.inputs[&value].needs_data {
                    self.inputs.insert(name, Inputs { varies: true, needs_data: true });
                } else {
                    self.of.insert(name, value);
                }
            }
            match &statement.kind {
                StatementKind::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|it| self.lets(it)),
                StatementKind::For { body, .. }
                | StatementKind::Forall { body, .. }
                | StatementKind::While { body, .. }
                | StatementKind::Consume { body, .. } => self.lets(body),
                _ => {}
            }
        }
    }

    fn expand(&mut self, root: ExprId) -> ExprId {
        self.exprs.rewrite(root, &mut self.of, |exprs, id| {
            let (node, is_element) = (&exprs[id], matches!(exprs[id], Node::Load(..)));
            let below: Vec<Inputs> = node.operands().iter().map(|operand| self.inputs[operand]).collect();
            let varies = is_element || matches!(node, Node::Var(Symbol::Local(_))) || below.iter().any(|it| it.varies);
            let needs_data = is_element || exprs.may_divide_by_zero(node) || below.iter().any(|it| it.needs_data);
            self.inputs.entry(id).or_insert(Inputs { varies, needs_data });
            id
        })
    }

    fn is_flop(&self, id: ExprId) -> bool {
        let is_free = matches!(self.exprs[id], Node::Unary(UnaryOp::Neg, _)) || !self.exprs.ty(id).is_float();
        matches!(self.exprs[id], Node::Unary(..) | Node::Binary(..)) && !is_free && self.inputs[&id].varies
    }
}

/// Evaluates each statement instance a second time, and keeps the counts.
pub(crate) struct Meter<'m> {
    kernel: &'m Kernel,
    written: &'m Expansion,
    evaluator: Evaluator<'m>,
    touched: FxHashSet<(ArrayId, Coordinates)>,
    counts: Counts,
}

impl Meter<'_> {
    /// Counts an assignment, given as its target, whether it is an update, and its value.
    pub fn assignment(
        &mut self,
        (target, is_update, value): (ExprId, bool, ExprId),
        running: &mut impl Environment,
        memory: &Memory,
    ) -> Result<(), Diagnostic> {
        let Expansion { exprs, of, .. } = self.written;
        let Node::Load(array, subscripts) = &exprs[of[&target]] else { unreachable!("a target is an element") };
        self.evaluate(&[&subscripts[..], &[of[&value]]].concat(), running, memory)?;
        let at: Coordinates = subscripts.iter().filter_map(|&it| self.evaluator.value(it)).map(as_integer).collect();
        self.touched.extend(memory.slots(*array, &at).map(|slots| (*array, slots)));
        self.counts.instances += 1;
        self.counts.flops += u64::from(is_update && exprs.ty(value).is_float());
        self.counts.bytes_accessed += size(self.kernel, *array) * if is_update { 3 } else { 1 };
        Ok(())
    }

    /// Counts a push.
    pub fn push(
        &mut self,
        stream: ArrayId,
        value: ExprId,
        running: &mut impl Environment,
        memory: &Memory,
    ) -> Result<(), Diagnostic> {
        self.counts.instances += 1;
        self.moved(stream);
        self.evaluate(&[self.written.of[&value]], running, memory)
    }

    /// Counts an element that enters or leaves a stream.
    pub fn moved(&mut self, stream: ArrayId) {
        self.counts.bytes_accessed += size(self.kernel, stream);
    }

    /// Counts a `let`, a condition or a bound, which is free unless it needs data.
    pub fn control(&mut self, expr: ExprId, running: &mut impl Environment, memory: &Memory) -> Result<(), Diagnostic> {
        let expr = self.written.of[&expr];
        if self.written.inputs[&expr].needs_data { self.evaluate(&[expr], running, memory) } else { Ok(()) }
    }

    fn evaluate(
        &mut self,
        roots: &[ExprId],
        running: &mut impl Environment,
        memory: &Memory,
    ) -> Result<(), Diagnostic> {
        let mut recorder = Recorder { running, memory, read: FxHashSet::default() };
        self.evaluator.forget();
        for &root in roots {
            self.evaluator.evaluate_more(root, &mut recorder)?;
        }
        let nodes = self.written.exprs.post_order_until(roots.iter().copied(), |id| self.evaluator.value(id).is_none());
        self.counts.flops += nodes.into_iter().filter(|&id| self.written.is_flop(id)).count() as u64;
        self.counts.bytes_accessed += recorder.read.iter().map(|&(array, _)| size(self.kernel, array)).sum::<u64>();
        self.touched.extend(recorder.read);
        Ok(())
    }
}

/// Notes the elements that are read.
struct Recorder<'r, 'a, E> {
    running: &'r mut E,
    memory: &'r Memory<'a>,
    read: FxHashSet<(ArrayId, Coordinates)>,
}

impl<E: Environment> Environment for Recorder<'_, '_, E> {
    fn variable(&mut self, symbol: Symbol) -> Option<Value> {
        self.running.variable(symbol)
    }

    fn element(&mut self, access: ExprId, array: ArrayId, subscripts: &[Option<i64>]) -> Outcome {
        let at: Coordinates = subscripts.iter().flatten().copied().collect();
        self.read.extend(self.memory.slots(array, &at).map(|slots| (array, slots)));
        self.running.element(access, array, subscripts)
    }

    fn division_by_zero(&self) -> Outcome {
        self.running.division_by_zero()
    }
}
