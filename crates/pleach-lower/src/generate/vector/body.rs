//! The body of a vector loop for one window, and copies of it for given windows.

use super::forms::{Cost, latency};
use super::lanes::{Accumulator, Lanes};
use super::rows::{Walk, view_rows};
use crate::generate::Generator;
use crate::ir::{Builtin, Fetch, Function, Stmt, VariableKind, all_statements};
use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Node, Rewritten, Type};

/// A store that is not aligned costs as much as this many such loads.
const STORE_WEIGHT: usize = 3;

pub(super) struct Body {
    pub statements: Vec<Stmt>,
    lanes: Lanes,
    start: ExprId,
    pub name: String,
    pub count: usize,
    pub cost: Cost,
    /// Whether it holds the trips of an inner loop.
    pub is_jammed: bool,
}

impl Body {
    /// None unless everything in the body has a vector form.
    pub fn new(function: &mut Function, lanes: Lanes, mut body: Vec<Stmt>, is_jammed: bool) -> Option<Self> {
        let start = lanes.possible.then(|| function.exprs.var(lanes.start.symbol(), Type::I64))?;
        let is_vector_load =
            |id| matches!(function.exprs[id], Node::Load(..)) && function.own_lanes(&function.exprs[id]) > 1;
        let roots = || all_statements(&body).flat_map(Stmt::exprs);
        let name = function.variables[lanes.start.index()].name.clone();
        if function.exprs.post_order_until(roots(), is_vector_load).contains(&start) {
            let loads = function.exprs.post_order(roots()).into_iter().filter(|&id| is_vector_load(id));
            let mut done: Rewritten = loads.map(|id| (id, id)).collect();
            let (variable, ramp) =
                function.declare(&format!("{name}_lanes"), Type::I64, lanes.count, VariableKind::Constant);
            done.insert(start, ramp);
            function.substitute(&mut body, &mut done);
            body.insert(0, Stmt::Builtin(variable, Builtin::Ramp(start)));
        }
        let cost = Cost::of(function, &body)?;
        Some(Self { statements: body, start, name, count: lanes.count, cost, is_jammed, lanes })
    }

    /// The body with some more statements, which touch no lane, at its end.
    pub fn followed_by(mut self, more: Vec<Stmt>) -> Self {
        self.statements.extend(more);
        self
    }

    pub fn latency(&self, function: &Function) -> usize {
        latency(function, &self.statements)
    }

    pub fn accumulators(&self) -> &[Accumulator] {
        &self.lanes.accumulators
    }

    pub fn reduces(&self) -> bool {
        !self.lanes.reductions.is_empty()
    }

    pub fn in_place(&self) -> bool {
        self.lanes.in_place
    }

    /// The target of the first store that may bypass the caches.
    pub fn bypassed(&self) -> Option<ExprId> {
        self.statements.iter().find(|statement| matches!(statement, Stmt::Bypass { .. }))?.target()
    }

    /// The accesses that walk along a row which the loop does not change.
    fn walks(&self, function: &Function) -> Vec<Walk> {
        let walk = |load| match &function.exprs[load] {
            Node::Load(_, operands) => {
                self.lanes.rows.get(&operands[0]).map(|&(start, moving)| Walk { load, start, moving })
            }
            _ => None,
        };
        let all = function.exprs.post_order(all_statements(&self.statements).flat_map(Stmt::exprs));
        all.into_iter().filter_map(walk).collect()
    }

    /// The buffer whose vectors are to be aligned, and its index in a window that starts at `first`. That is one whose
    /// stores bypass the caches, or else the first to be stored to, unless many more accesses stand at another place in their
    /// rows.
    pub fn anchor(&self, function: &mut Function, first: ExprId) -> Option<(ArrayId, ExprId)> {
        let is_whole = |target: ExprId| matches!(&function.exprs[target], Node::Load(_, operands) if matches!(function.fetch(operands), Fetch::Lanes(_)));
        let stored = all_statements(&self.statements).filter_map(Stmt::target).find(|&id| is_whole(id))?;
        let walks = self.walks(function);
        let lane = |walk: &Walk| Some(function.exprs.affine(walk.moving)?.offset().rem_euclid(self.count as i128));
        let alike = walks.iter().counts_by(lane);
        let weight = |walk: &&Walk| alike[&lane(walk)] * if walk.load == stored { STORE_WEIGHT } else { 1 };
        let commonest = walks.iter().filter(|walk| is_whole(walk.load)).max_by_key(weight);
        self.place_of(function, self.bypassed().or(commonest.map(|walk| walk.load)).unwrap_or(stored), first)
    }

    /// The buffer of an access, and its index in a window that starts at `first`, if that is known before the loop.
    pub fn place_of(&self, function: &mut Function, access: ExprId, first: ExprId) -> Option<(ArrayId, ExprId)> {
        let Node::Load(buffer, ref operands) = function.exprs[access] else { return None };
        let (index, zero) = (operands[0], function.exprs.int(0));
        let [origin, index] = [zero, first]
            .map(|start| function.exprs.rewrite(index, &mut Rewritten::from_iter([(self.start, start)]), |_, id| id));
        function.is_steady(origin, self.lanes.start).then_some((buffer, index))
    }

    /// The single elements that every lane reads, and that therefore no lane writes.
    fn invariants(&self, function: &Function) -> Vec<ExprId> {
        let exprs = &function.exprs;
        let roots = self.statements.iter().flat_map(Stmt::exprs).collect_vec();
        let order = exprs.post_order(roots.iter().copied());
        let unsure = exprs.conditional(&roots, &order, |condition| condition == self.lanes.own);
        let is_invariant = |id: &ExprId| matches!(&exprs[*id], Node::Load(_, operands) if operands.len() == 1 && function.is_steady(operands[0], self.lanes.start));
        order.into_iter().filter(|id| !unsure.contains(id) && is_invariant(id)).collect()
    }
}

impl Generator<'_> {
    /// Takes out of the body what every window would do alike: it reads single elements, and finds the start of each row.
    pub(super) fn hoist(&mut self, body: &mut Body) {
        let mut done = Rewritten::default();
        for load in body.invariants(&self.function) {
            done.insert(load, self.bind("", load));
        }
        let walks = body.walks(&self.function);
        self.block.extend(view_rows(&mut self.function, &walks, &mut done));
        self.function.substitute(&mut body.statements, &mut done);
    }

    /// Declares a set of accumulators for the body.
    pub(super) fn accumulators(&mut self, body: &Body) -> Vec<ExprId> {
        let declare = |Accumulator { partial, .. }: &Accumulator| {
            let (variable, lanes) = self.function.declare("lanes", partial.ty, body.count, VariableKind::Mutable);
            self.block.push(Stmt::Let(variable, partial.identity));
            lanes
        };
        body.accumulators().iter().map(declare).collect()
    }

    /// Gathers the sets of accumulators of a body.
    pub(super) fn fold_sets(&mut self, body: &Body, sets: &[Vec<ExprId>]) {
        for (position, accumulator) in body.accumulators().iter().enumerate() {
            self.fold_lanes(&accumulator.partial, sets.iter().map(|set| set[position]));
        }
    }

    /// The body for the window at `start`. With a shift, it stands in for the one that many lanes before, whose lanes alone
    /// are its own.
    pub(super) fn window(&mut self, body: &Body, start: ExprId, shift: Option<ExprId>, accumulators: &[ExprId]) {
        let own = match shift.filter(|_| body.in_place() || body.reduces()) {
            Some(shift) => {
                let (variable, own) = self.function.declare("own", Type::Bool, body.count, VariableKind::Constant);
                self.block.push(Stmt::Builtin(variable, Builtin::Window(shift)));
                own
            }
            None => self.function.exprs.bool(true),
        };
        let sets = body.accumulators().iter().map(|it| it.lanes).zip(accumulators.iter().copied());
        let mut done = sets.chain([(body.start, start), (body.lanes.own, own)]).collect();
        let copy = self.function.copy(&body.statements, &mut done);
        self.block.extend(copy);
    }
}
