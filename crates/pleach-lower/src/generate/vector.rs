//! Explicit vectors for an innermost loop, with no scalar remainder.
//!
//! The loop walks windows of one vector's length, aligned with the first array that it stores to. A window that sticks out
//! of the range is pushed back inside, where it overlaps its neighbour. Doing those points twice is harmless unless the
//! body reads what it writes; then only the window's own lanes are stored. Ranges shorter than a vector run as scalars,
//! and so does a body with anything that has no vector form: a check, a gather, or integers that differ between lanes.

use super::{Generated, Generator, Placed, Visits};
use crate::ir::{BufferKind, Builtin, Fetch, Loop, Stmt, Trips, VariableId, VariableKind, all_statements};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Node as Expr, Symbol, Type};
use pleach_scope::Action;
use pleach_space::Constraint;
use pleach_stree::{Iteration, Node};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// A range is aligned only if it has this many vectors, because aligning may add one.
const VECTORS_TO_ALIGN: i64 = 12;

/// The state of a vector body that is being written.
pub(super) struct Lanes {
    /// The loop's symbol, and the variable that holds its value in the first lane.
    pub symbol: Symbol,
    variable: VariableId,
    count: usize,
    /// The lanes in which the enclosing masks hold.
    mask: Option<ExprId>,
    /// The lanes that belong to this window, where the others must not be done again.
    window: Option<ExprId>,
    /// A view for each row that the loop moves along.
    rows: IndexMap<(ArrayId, ExprId), ArrayId>,
    /// The first buffer and index that are stored to.
    anchor: Option<(ArrayId, ExprId)>,
    possible: bool,
}

impl Lanes {
    pub fn require(&mut self, condition: bool) {
        self.possible &= condition;
    }
}

impl Generator<'_> {
    pub(super) fn vectorized(&mut self, node: &Node, iteration: &Iteration, span: &Visits, bytes: usize) -> Generated {
        let leaves = self.leaves(node);
        let count = bytes / self.widest_lane(&leaves);
        let is_constant = |length| matches!(length, &Expr::Int(length) if length + 1 < count as i64);
        let length = self.difference(span.last, span.first);
        if span.step != 1 || is_constant(&self.function.exprs[length]) {
            return self.serial(node, iteration, span, Trips::Any);
        }
        let (partials, mut possible) = (self.partials.clone(), false);
        let then = self.nested(|this| {
            possible = this.vector_loop(node, iteration, span, count)?;
            Ok(())
        })?;
        self.partials = partials;
        if !possible {
            return self.serial(node, iteration, span, Trips::Any);
        }
        self.function.vector_bytes = self.function.vector_bytes.max(bytes);
        let is_long = |(first, last): &(Affine, Affine)| {
            self.known.implies(&Constraint::at_most(count as i128 - 1, last - first))
        };
        if span.forms.as_ref().is_some_and(is_long) {
            self.block.extend(then);
            return Ok(());
        }
        let otherwise = self.nested(|this| this.serial(node, iteration, span, Trips::Few))?;
        let least = self.int(count as i64 - 1);
        let condition = self.binary(BinaryOp::Ge, length, least);
        self.block.push(Stmt::If { condition, then, otherwise });
        Ok(())
    }

    /// The bytes of the widest float that may differ between lanes.
    fn widest_lane(&self, leaves: &[Rc<Placed>]) -> usize {
        let (exprs, lane) = (&self.program.exprs, Symbol::loop_at(self.loops.len()));
        let mut widest = Type::F32.size();
        for leaf in leaves {
            let equation = &self.program[leaf.equation];
            let Action::Assign { target, value, .. } = equation.action else { continue };
            let mut varying = FxHashSet::default();
            for id in exprs.post_order(equation.guards.iter().map(|guard| guard.condition).chain([value, target])) {
                let is_lane = |symbol| leaf.placement.index(symbol).is_some_and(|form| form.mentions(|s| s == lane));
                if id == value
                    || matches!(exprs[id], Expr::Var(symbol) if is_lane(symbol))
                    || matches!(exprs[id], Expr::Load(array, _) if !self.storage.of.contains_key(&array))
                    || exprs[id].operands().iter().any(|operand| varying.contains(operand))
                {
                    varying.insert(id);
                    widest = widest.max(if exprs.ty(id).is_float() { exprs.ty(id).size() } else { 0 });
                }
            }
        }
        widest
    }

    /// Writes the vector loop, and tells whether everything in it has a vector form.
    fn vector_loop(&mut self, node: &Node, iteration: &Iteration, span: &Visits, count: usize) -> Generated<bool> {
        let (leaves, reductions, outer_partials) = (self.leaves(node), self.reductions(node), self.partials.clone());
        let mut accumulators = Vec::new();
        for leaf in &reductions {
            let (op, identity) = self.identity(leaf);
            let ty = self.function.exprs.ty(identity);
            let (variable, lanes) = self.function.declare("lanes", ty, count, VariableKind::Mutable);
            self.block.push(Stmt::Let(variable, identity));
            self.partials.insert(leaf.equation, lanes);
            accumulators.push((op, ty, lanes));
        }
        let (window_variable, window) = self.function.declare("window", Type::I64, 1, VariableKind::Constant);
        let (variable, start) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Constant);
        let symbol = Symbol::loop_at(self.loops.len());
        let mut lanes = Lanes {
            symbol,
            variable,
            count,
            mask: None,
            window: None,
            rows: IndexMap::new(),
            anchor: None,
            possible: true,
        };
        let body = self.nested(|this| {
            let latest = this.offset(span.last, 1 - count as i64);
            let inside = this.binary(BinaryOp::Max, window, span.first);
            let inside = this.binary(BinaryOp::Min, inside, latest);
            this.block.push(Stmt::Let(variable, inside));
            if !reductions.is_empty() || this.reads_what_it_writes(&leaves) {
                let (own, read) = this.function.declare("own", Type::Bool, count, VariableKind::Constant);
                let shift = this.binary(BinaryOp::Sub, start, window);
                this.block.push(Stmt::Builtin(own, Builtin::Window(shift)));
                lanes.window = Some(read);
            }
            this.lanes = Some(lanes);
            this.enter(variable, span, |this| this.children(node))
        })?;
        let lanes = self.lanes.take().expect("it was set for the body");
        if !lanes.possible || !self.has_vector_forms(&body, start) || accumulators.iter().any(|a| !a.1.is_float()) {
            return Ok(false);
        }
        self.block.extend(lanes.rows.iter().map(|(&(_, offset), &view)| Stmt::View(view, offset)));
        let (first, step) = (self.first_window(&lanes, span), self.int(count as i64));
        let (direction, trips) = (Direction::Ascending, Trips::Some);
        self.block.push(Stmt::For(Loop {
            variable: window_variable,
            first,
            last: span.last,
            step,
            direction,
            trips,
            body,
        }));
        self.partials = outer_partials;
        for (leaf, (op, ty, lanes)) in reductions.iter().zip(accumulators) {
            let total = self.builtin("total", ty, Builtin::Fold(op, lanes));
            self.gather(leaf, total)?;
        }
        Ok(true)
    }

    fn reads_what_it_writes(&self, leaves: &[Rc<Placed>]) -> bool {
        let outlives_point = |leaf: &&Rc<Placed>| {
            self.scope
                .writes_of(leaf.equation)
                .iter()
                .any(|&write| self.storage.of.contains_key(&self.program[write].array))
        };
        leaves
            .iter()
            .filter(outlives_point)
            .cartesian_product(leaves)
            .any(|(writer, reader)| self.feeds(writer, reader))
    }

    /// The start of the range, moved back to where the anchor is aligned.
    fn first_window(&mut self, lanes: &Lanes, span: &Visits) -> ExprId {
        let Some((buffer, index)) = lanes.anchor else { return span.first };
        let start = self.function.exprs.var(lanes.variable.symbol(), Type::I64);
        let index = self.function.exprs.rewrite(index, &mut [(start, span.first)].into_iter().collect(), |_, id| id);
        let address = self.builtin("address", Type::I64, Builtin::Address(buffer));
        let (size, count) =
            (self.int(self.function.buffers[buffer.index()].ty.size() as i64), self.int(lanes.count as i64));
        let (zero, long) = (self.int(0), self.int(VECTORS_TO_ALIGN * lanes.count as i64));
        let element = self.binary(BinaryOp::FloorDiv, address, size);
        let element = self.binary(BinaryOp::Add, element, index);
        let (excess, length) = (self.binary(BinaryOp::Mod, element, count), self.difference(span.last, span.first));
        let is_long = self.binary(BinaryOp::Ge, length, long);
        let excess = self.function.exprs.select(is_long, excess, zero);
        self.binary(BinaryOp::Sub, span.first, excess)
    }

    /// Whether all that differs between lanes is a float or a mask, and `start` is used for subscripts alone.
    fn has_vector_forms(&self, body: &[Stmt], start: ExprId) -> bool {
        let exprs = &self.function.exprs;
        let is_vector_load =
            |id: ExprId| matches!(exprs[id], Expr::Load(..)) && self.function.own_lanes(&exprs[id]) > 1;
        let roots = all_statements(body)
            .filter(|statement| !matches!(statement, Stmt::Builtin(..)))
            .flat_map(Stmt::exprs)
            .collect_vec();
        let mut vectors = FxHashSet::default();
        let is_sound = |id: ExprId| {
            let operands = exprs[id].operands();
            if self.function.own_lanes(&exprs[id]) > 1 || operands.iter().any(|operand| vectors.contains(operand)) {
                vectors.insert(id);
                let is_bool_in_memory = matches!(exprs[id], Expr::Load(..)) && exprs.ty(id) == Type::Bool;
                return exprs.ty(id) != Type::I64 && !is_bool_in_memory;
            }
            id != start
        };
        let loads = exprs.post_order(roots.iter().copied()).into_iter().filter(|&id| is_vector_load(id)).collect_vec();
        let mut order = loads;
        order.extend(exprs.post_order_until(roots, is_vector_load));
        order.into_iter().all(is_sound)
    }

    /// Takes the terms of a flat index that the loop does not change into a view of their row.
    pub(super) fn along_row(&mut self, buffer: ArrayId, terms: &mut Vec<ExprId>, fetch: Fetch) -> (ArrayId, Fetch) {
        let Some(lanes) = &self.lanes else { return (buffer, fetch) };
        let (symbol, count, exprs) = (lanes.variable.symbol(), lanes.count, &self.function.exprs);
        let (moving, fixed): (Vec<_>, Vec<_>) =
            terms.iter().partition(|&&term| exprs.any(term, |node| *node == Expr::Var(symbol)));
        let is_unit = |&term: &ExprId| {
            exprs
                .affine(term)
                .is_some_and(|form| form.coefficient(symbol) == 1 && !form.mentions_in_floor(|s| s == symbol))
        };
        if moving.is_empty() {
            return (buffer, fetch);
        }
        if moving.len() > 1
            || !is_unit(&moving[0])
            || fetch != Fetch::One
            || !fixed.iter().all(|&term| self.is_steady(term))
        {
            self.stay_scalar();
            return (buffer, fetch);
        }
        *terms = moving;
        let Some(offset) = self.function.exprs.fold(BinaryOp::Add, fixed) else { return (buffer, Fetch::Lanes(count)) };
        let known = self.lanes.as_ref().and_then(|lanes| lanes.rows.get(&(buffer, offset)).copied());
        let view = known.unwrap_or_else(|| {
            let base = self.function.buffers[buffer.index()].clone();
            self.buffer(&format!("{}_row", base.name), base.ty, base.read_only, BufferKind::View(buffer))
        });
        self.lanes.as_mut().map(|lanes| lanes.rows.insert((buffer, offset), view));
        (view, Fetch::Lanes(count))
    }

    /// Whether a value is the same before the loop as in it.
    fn is_steady(&self, value: ExprId) -> bool {
        let is_mutable = |id: VariableId| self.function.variables[id.index()].kind == VariableKind::Mutable;
        !self
            .function
            .exprs
            .any(value, |node| matches!(node, Expr::Load(..)) || VariableId::of(node).is_some_and(is_mutable))
    }

    /// What to store so that the lanes which are switched off keep their old values.
    pub(super) fn blend(&mut self, target: ExprId, value: ExprId) -> ExprId {
        let is_vector = self.function.own_lanes(&self.function.exprs[target]) > 1;
        let is_partial = self.partials.values().contains(&target);
        let Some(lanes) = &mut self.lanes else { return value };
        lanes.require(is_vector);
        let mut window = lanes.window;
        match &self.function.exprs[target] {
            Expr::Load(buffer, operands) => lanes.anchor = lanes.anchor.or(Some((*buffer, operands[0]))),
            _ => window = window.filter(|_| is_partial),
        }
        let active = self.function.exprs.fold(BinaryOp::And, window.into_iter().chain(lanes.mask));
        active.map_or(value, |active| self.function.exprs.select(active, value, target))
    }

    /// Has `write` make code whose stores apply only in the lanes where `condition` holds.
    pub(super) fn masked(&mut self, condition: ExprId, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let (variable, mask) = self.function.declare("mask", Type::Bool, self.lane_count(), VariableKind::Constant);
        let outer = self.lanes.as_mut().and_then(|lanes| lanes.mask.replace(mask));
        let both = outer.map_or(condition, |outer| self.binary(BinaryOp::And, outer, condition));
        self.block.push(Stmt::Let(variable, both));
        write(self)?;
        self.lanes.iter_mut().for_each(|lanes| lanes.mask = outer);
        Ok(())
    }

    /// Whether a value differs between lanes.
    pub(super) fn varies(&self, value: ExprId) -> bool {
        self.lanes.is_some() && self.function.exprs.any(value, |node| self.function.own_lanes(node) > 1)
    }

    pub(super) fn is_masked(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.mask.is_some())
    }

    pub(super) fn lane_count(&self) -> usize {
        self.lanes.as_ref().map_or(1, |lanes| lanes.count)
    }

    /// Notes that the code being written has no vector form.
    pub(super) fn stay_scalar(&mut self) {
        self.lanes.iter_mut().for_each(|lanes| lanes.require(false));
    }
}
