//! From a schedule tree to the loop IR. This file walks the tree; the others each make one kind of code.

mod entry;
mod pipeline;
mod scan;
mod statement;
mod storage;
mod threads;
mod translate;
mod vector;

use crate::ir::{Buffer, BufferKind, Function, Loop, Stmt, Trips, VariableId, VariableKind};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Node as Expr, Symbol, Type};
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::{EquationId, Guard, Program, Scope};
use pleach_space::{Conjunction, Constraint, Extent, Set};
use pleach_stree::{Iteration, Kind, Leaf, Mapping, Node, Placement, ScheduleTree, Sync};
use rustc_hash::FxHashMap;
use scan::{Known, Range};
use std::fmt;
use std::rc::Rc;

/// A tree for which no loops exist: a schedule does not tell instances apart, or a domain is unbounded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unscannable;

impl fmt::Display for Unscannable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schedule does not tell a statement's instances apart, or leaves a loop unbounded")
    }
}

impl std::error::Error for Unscannable {}

type Generated<T = ()> = Result<T, Unscannable>;

/// A leaf that has instances, seen from its loops.
struct Placed {
    equation: EquationId,
    placement: Placement,
    /// How many loops are around it.
    loops: usize,
    atomic: bool,
}

struct Generator<'a> {
    scope: &'a Scope<'a>,
    program: &'a Program,
    function: Function,
    /// By the leaf's address in the tree.
    placed: FxHashMap<*const Leaf, Rc<Placed>>,
    /// The block being written.
    block: Vec<Stmt>,
    /// What follows the entry checks, before all loops: strides and heap storage.
    prelude: Vec<Stmt>,
    /// The heap storage of the section being written, if there is one.
    section: Option<Vec<Stmt>>,
    /// The variable of each `Symbol::Param`, and of each `Symbol::Loop` around the block.
    params: Vec<VariableId>,
    loops: Vec<VariableId>,
    /// What holds of those in the block.
    known: Known,
    storage: storage::Storages,
    /// Where the updates of an equation go in place of their element.
    partials: FxHashMap<EquationId, ExprId>,
    lanes: Option<vector::Lanes>,
    /// Answers that the many accesses of a stencil ask for again and again.
    tidied: FxHashMap<ExprId, ExprId>,
    needs_check: FxHashMap<(EquationId, ArrayId, usize, ExprId), bool>,
    failures: IndexMap<(String, Span), Diagnostic>,
}

pub(crate) fn generate(scope: &Scope, tree: &ScheduleTree) -> Generated<Function> {
    let program = scope.program();
    let mut placed = FxHashMap::default();
    for (leaf, schedule) in tree.schedules() {
        let mut placement = Placement::new(program, leaf, &schedule).ok_or(Unscannable)?;
        let pieces = placement.points.pieces().iter().filter(|piece| !piece.intersect(&program.context).is_empty());
        placement.points = pieces.cloned().collect();
        if !placement.points.pieces().is_empty() {
            placed.insert(
                std::ptr::from_ref(leaf),
                Rc::new(Placed { equation: leaf.equation, placement, loops: schedule.len(), atomic: leaf.atomic }),
            );
        }
    }
    let mut generator = Generator {
        scope,
        program,
        function: Function { name: program.name.clone(), exprs: program.exprs.clone(), ..Function::default() },
        placed,
        block: Vec::new(),
        prelude: Vec::new(),
        section: None,
        params: Vec::new(),
        loops: Vec::new(),
        known: Known::new(program.context.clone()),
        storage: storage::Storages::default(),
        partials: FxHashMap::default(),
        lanes: None,
        tidied: FxHashMap::default(),
        needs_check: FxHashMap::default(),
        failures: IndexMap::new(),
    };
    generator.entry();
    let work = generator.nested(|generator| generator.node(&tree.root))?;
    let body = [generator.block, generator.prelude, work].into_iter().flatten().collect();
    Ok(Function { body, failures: generator.failures.into_values().collect(), ..generator.function })
}

impl Generator<'_> {
    fn node(&mut self, node: &Node) -> Generated {
        let leaves = self.leaves(node);
        let acts_alone = |node: &Node| matches!(node.kind, Kind::Sync(Sync::Barrier | Sync::Opaque(_)));
        if leaves.is_empty() && !node.descendants().any(acts_alone) {
            return Ok(());
        }
        match &node.kind {
            Kind::Iteration(iteration) if iteration.is_pipelined() => self.pipeline(node),
            Kind::Iteration(_) if node.is_threaded() => self.threaded(node),
            Kind::Iteration(_) if self.section.is_none() && !node.descendants().any(Node::is_threaded) => {
                self.section(node, |this| this.node(node))
            }
            Kind::Iteration(iteration) => self.iteration(node, iteration, &leaves),
            Kind::Conditional(guard) => self.conditional(node, guard, &leaves),
            Kind::Sync(sync) => {
                match sync {
                    Sync::Barrier => self.block.push(Stmt::Barrier),
                    Sync::Neighbours => return self.stage(node),
                    Sync::Opaque(call) => self.sync(call),
                }
                self.children(node)
            }
            Kind::Expressions(_) => self.expressions(&leaves),
            Kind::Allocation(buffers) => self.allocation(buffers, |this| this.children(node)),
            Kind::Team(team) => self.team(node, team),
            Kind::Single => self.single(node),
        }
    }

    fn children(&mut self, node: &Node) -> Generated {
        node.children.iter().try_for_each(|child| self.node(child))
    }

    fn leaves(&self, node: &Node) -> Vec<Rc<Placed>> {
        node.leaves().filter_map(|leaf| self.placed.get(&std::ptr::from_ref(leaf)).cloned()).collect()
    }

    /// The statements that `write` makes. What it learns of the loop variables is forgotten afterwards.
    fn nested(&mut self, write: impl FnOnce(&mut Self) -> Generated) -> Generated<Vec<Stmt>> {
        let (outer, known, depth) = (std::mem::take(&mut self.block), self.known.clone(), self.loops.len());
        write(self)?;
        self.known = known;
        self.loops.truncate(depth);
        Ok(std::mem::replace(&mut self.block, outer))
    }

    fn section(&mut self, node: &Node, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        self.section = Some(Vec::new());
        let work = self.nested(write)?;
        let accesses = node.equations().flat_map(|id| &self.program[id].accesses);
        let written =
            accesses.filter(|a| a.mode.writes() && !self.program.is_scalar(a.array)).map(|a| a.array).unique();
        let names = written.map(|array| &self.program[array].name).join(", ");
        let comment = (!names.is_empty()).then(|| Stmt::Comment(format!("Computes {names}.")));
        let body = comment.into_iter().chain(self.section.take().into_iter().flatten()).chain(work).collect();
        self.block.push(Stmt::Section(body));
        Ok(())
    }

    /// Runs what `write` makes only at these points, testing what is not known already.
    fn restrict(&mut self, points: &Set, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let Some(test) = self.known.remainder(points) else { return write(self) };
        let condition = self.condition(&test);
        let then = self.nested(|this| {
            this.known.assume(points);
            write(this)
        })?;
        self.block.push(Stmt::when(condition, then));
        Ok(())
    }

    /// Like [`Self::restrict`], for the values of the loops around at which a leaf may have instances. Masks and dynamic
    /// bounds are read nowhere else.
    fn restrict_to(&mut self, leaves: &[Rc<Placed>], write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        self.restrict(&scan::outer_points(leaves.iter().map(|leaf| &leaf.placement.points), self.loops.len()), write)
    }

    fn conditional(&mut self, node: &Node, guard: &Guard, leaves: &[Rc<Placed>]) -> Generated {
        let Some(first) = leaves.first() else { return Ok(()) };
        match &guard.set {
            Some(set) => self.restrict(&set.substitute(&|s| first.placement.index(s)), |this| this.children(node)),
            None => self.restrict_to(leaves, |this| {
                let condition = this.control(leaves, guard.condition);
                if this.varies(condition) {
                    return this.masked(condition, |this| this.children(node));
                }
                let then = this.nested(|this| this.children(node))?;
                this.block.push(Stmt::when(condition, then));
                Ok(())
            }),
        }
    }

    fn iteration(&mut self, node: &Node, iteration: &Iteration, leaves: &[Rc<Placed>]) -> Generated {
        if leaves.is_empty() {
            return Ok(());
        }
        if iteration.dynamic == Some(Extent::While) {
            return self.restrict_to(leaves, |this| this.repeat(node, iteration));
        }
        self.with_span(iteration, leaves, |this, span| match iteration.mapping {
            Mapping::Vector(bytes) => this.vectorized(node, iteration, &span, bytes),
            _ => this.serial(node, iteration, &span, Trips::Any),
        })
    }

    /// Works out the values that a loop visits, and has `write` make the loop.
    fn with_span(
        &mut self,
        iteration: &Iteration,
        leaves: &[Rc<Placed>],
        write: impl FnOnce(&mut Self, Visits) -> Generated,
    ) -> Generated {
        let Some(Extent::Dynamic { lo, hi, step }) = iteration.dynamic else {
            let range = self.range(leaves)?;
            return self.restrict(&range.outer.clone().into(), |this| {
                let span = this.visits(range);
                write(this, span)
            });
        };
        self.restrict_to(leaves, |this| {
            let variable = Symbol::loop_at(this.loops.len());
            let form = |bound| Some(this.program.exprs.affine(bound)?.substitute(&|s| leaves[0].placement.index(s)));
            let above = form(lo)
                .map(|lo| [Constraint::at_most(&lo, variable), Constraint::multiple_of(lo - variable, step.into())]);
            let holds = above.into_iter().flatten().chain(form(hi).map(|hi| Constraint::less(variable, hi))).collect();
            let (lo, hi) = (this.control(leaves, lo), this.control(leaves, hi));
            let (first, hi) = (this.bind("first", lo), this.bind("end", hi));
            // `hi - 1` would wrap around at the least integer.
            let runs = this.binary(BinaryOp::Lt, first, hi);
            let last = this.offset(hi, -1);
            let then = this
                .nested(|this| write(this, Visits { first, last, step, forms: None, holds, test: Set::universe() }))?;
            this.block.push(Stmt::when(runs, then));
            Ok(())
        })
    }

    fn range(&self, leaves: &[Rc<Placed>]) -> Generated<Range> {
        Range::new(leaves.iter().map(|leaf| &leaf.placement.points), self.loops.len(), &self.known).ok_or(Unscannable)
    }

    fn visits(&mut self, range: Range) -> Visits {
        let (mut first, last) = (self.bound(&range.lower, BinaryOp::Min), self.bound(&range.upper, BinaryOp::Max));
        let mut step = 1;
        if let Some((phase, stride)) = &range.stride {
            step = *stride as i64;
            first = match self.function.exprs.affine(first).filter(|_| range.lower.concat().len() == 1) {
                Some(_) => self.affine(&(&range.lower[0][0] + (phase - &range.lower[0][0]).modulo(*stride))),
                None => {
                    let (phase, stride) = (self.affine(phase), self.int(step));
                    let gap = self.binary(BinaryOp::Sub, phase, first);
                    let gap = self.binary(BinaryOp::Mod, gap, stride);
                    self.binary(BinaryOp::Add, first, gap)
                }
            };
        }
        let only = |bounds: &[Vec<Affine>]| bounds.iter().flatten().exactly_one().ok().cloned();
        Visits {
            first,
            last,
            step,
            forms: only(&range.lower).zip(only(&range.upper)),
            holds: range.holds,
            test: range.test.into(),
        }
    }

    /// `outer` over the pieces of the opposite extreme of each piece's forms.
    fn bound(&mut self, pieces: &[Vec<Affine>], outer: BinaryOp) -> ExprId {
        let inner = if outer == BinaryOp::Min { BinaryOp::Max } else { BinaryOp::Min };
        let mut extremes = Vec::new();
        for forms in pieces {
            let forms = forms.iter().map(|form| self.affine(form)).collect_vec();
            extremes.extend(self.function.exprs.fold(inner, forms));
        }
        self.function.exprs.fold(outer, extremes).expect("a range has bounds")
    }

    fn serial(&mut self, node: &Node, iteration: &Iteration, span: &Visits, trips: Trips) -> Generated {
        self.counted(iteration, span, trips, |this, variable| this.enter(variable, span, |this| this.children(node)))
    }

    /// A loop over `span`, whose body `write` makes.
    fn counted(
        &mut self,
        iteration: &Iteration,
        span: &Visits,
        trips: Trips,
        write: impl FnOnce(&mut Self, VariableId) -> Generated,
    ) -> Generated {
        let (variable, _) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Constant);
        let body = self.nested(|this| write(this, variable))?;
        let step = self.int(span.step);
        let (first, last) = match iteration.direction {
            Direction::Ascending => (span.first, span.last),
            Direction::Descending if span.step == 1 => (span.last, span.first),
            Direction::Descending => {
                let length = self.binary(BinaryOp::Sub, span.last, span.first);
                let excess = self.binary(BinaryOp::Mod, length, step);
                (self.binary(BinaryOp::Sub, span.last, excess), span.first)
            }
        };
        self.block.push(Stmt::For(Loop { variable, first, last, step, direction: iteration.direction, trips, body }));
        Ok(())
    }

    /// Has `write` make the body of a loop whose value is in `variable`.
    fn enter(&mut self, variable: VariableId, span: &Visits, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        self.loops.push(variable);
        self.known.assume(&span.holds.clone().into());
        self.restrict(&span.test, write)
    }

    fn repeat(&mut self, node: &Node, iteration: &Iteration) -> Generated {
        let (variable, trip) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Mutable);
        let (zero, next) = (self.int(0), self.offset(trip, 1));
        let holds = Conjunction::universe().with(Constraint::at_most(0, Symbol::loop_at(self.loops.len())));
        let span = Visits { first: zero, last: zero, step: 1, forms: None, holds, test: Set::universe() };
        let mut body = self.nested(|this| this.enter(variable, &span, |this| this.children(node)))?;
        body.push(Stmt::Store { target: trip, value: next });
        self.block.extend([Stmt::Let(variable, zero), Stmt::Repeat(body)]);
        Ok(())
    }
}

/// The values that a loop visits: `first`, `first + step`, … up to `last`.
struct Visits {
    first: ExprId,
    last: ExprId,
    step: i64,
    /// The two ends, where each is one form.
    forms: Option<(Affine, Affine)>,
    /// What holds at each of them.
    holds: Conjunction,
    /// What the body has to test besides.
    test: Set,
}

/// Small makers of expressions and statements.
impl Generator<'_> {
    fn int(&mut self, value: i64) -> ExprId {
        self.function.exprs.int(value)
    }

    fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.function.exprs.binary(op, a, b)
    }

    /// `value + amount`, folded into the constant term where there is one.
    fn offset(&mut self, value: ExprId, amount: i64) -> ExprId {
        let one = self.int(1);
        let sum = self.function.exprs.add_multiple(value, amount.into(), one);
        self.tidy(sum)
    }

    /// An integer expression in the normal form of affine ones, if it is one.
    fn tidy(&mut self, value: ExprId) -> ExprId {
        let exprs = &mut self.function.exprs;
        *self.tidied.entry(value).or_insert_with(|| exprs.affine(value).map_or(value, |form| exprs.from_affine(&form)))
    }

    /// The variable that holds a parameter or a loop's value.
    fn variable_of(&self, symbol: Symbol) -> Option<Affine> {
        match symbol {
            Symbol::Param(number) => Some(self.params[number as usize].symbol().into()),
            Symbol::Loop(depth) => Some(self.loops[depth as usize].symbol().into()),
            _ => None,
        }
    }

    /// The value of a form in the parameters and the loops around.
    fn affine(&mut self, form: &Affine) -> ExprId {
        let form = form.substitute(&|symbol| self.variable_of(symbol));
        self.function.exprs.from_affine(&form)
    }

    fn condition(&mut self, points: &Set) -> ExprId {
        if let Some(lanes) = &mut self.lanes {
            lanes.require(!points.mentions(|symbol| symbol == lanes.symbol));
        }
        points.substitute(&|symbol| self.variable_of(symbol)).to_expr(&mut self.function.exprs)
    }

    /// A scalar constant with the value that `value` has now.
    fn bind(&mut self, name: &str, value: ExprId) -> ExprId {
        if let Expr::Int(_) = self.function.exprs[value] {
            return value;
        }
        let (variable, read) = self.function.declare(name, self.function.exprs.ty(value), 1, VariableKind::Constant);
        self.block.push(Stmt::Let(variable, value));
        read
    }

    fn builtin(&mut self, name: &str, ty: Type, builtin: crate::ir::Builtin) -> ExprId {
        let (variable, read) = self.function.declare(name, ty, 1, VariableKind::Constant);
        self.block.push(Stmt::Builtin(variable, builtin));
        read
    }

    fn buffer(&mut self, name: &str, ty: Type, read_only: bool, kind: BufferKind) -> ArrayId {
        self.function.buffers.push(Buffer { name: name.to_owned(), ty, read_only, kind });
        ArrayId::new(self.function.buffers.len() - 1)
    }

    /// The result code that stands for a diagnostic.
    fn failure(&mut self, diagnostic: Diagnostic) -> usize {
        self.failures.insert_full((diagnostic.to_string(), diagnostic.span), diagnostic).0 + 1
    }

    /// Ends the call with `diagnostic` if `condition` holds.
    fn fail_if(&mut self, condition: ExprId, diagnostic: impl FnOnce() -> Diagnostic) {
        if self.function.exprs[condition] != Expr::Bool(false) {
            let code = self.failure(diagnostic());
            let code = self.int(code as i64);
            self.fail_with(condition, code);
        }
    }

    fn fail_with(&mut self, condition: ExprId, code: ExprId) {
        self.stay_scalar();
        self.block.push(Stmt::when(condition, vec![Stmt::Fail(code)]));
    }
}
