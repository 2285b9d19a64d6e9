//! Shortens the path from one iteration of a sequential innermost loop to the next.
//!
//! What an iteration stores and the next one loads stays in a variable. Where reassociation is allowed, sums take such
//! values last, so that one multiply-add is all that an iteration waits for:
//!
//! ```text
//! for j { a[j] = c*(a[j-1] + a[j] + a[j+1]) }      =>      for j { x = c*(a[j] + a[j+1]) + c*x; a[j] = x }
//! ```

use crate::forward::{Digits, defer_stores, digits, may_overlap};
use crate::ir::{Function, Loop, Parameter, Stmt, Trips, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Direction, ExprId, Node, Rewritten, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

/// A body with more nodes has enough to do while it waits.
const MOST_NODES: usize = 600;

pub(crate) fn shorten_recurrences(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    visit(function, &mut body);
    function.body = body;
}

fn visit(function: &mut Function, block: &mut [Stmt]) {
    for statement in block {
        match statement {
            Stmt::For(counted) if counted.body.iter().all(|it| matches!(it, Stmt::Let(..) | Stmt::Store { .. })) => {
                if let Some(shorter) = shortened(function, counted) {
                    *statement = shorter;
                }
            }
            _ => statement.blocks_mut().into_iter().for_each(|inner| visit(function, inner)),
        }
    }
}

/// The loop with its recurrences shortened, if it has any.
fn shortened(function: &mut Function, counted: &Loop) -> Option<Stmt> {
    let (Trips::Any, &Node::Int(step)) = (counted.trips, &function.exprs[counted.step]) else { return None };
    let roots = counted.body.iter().flat_map(Stmt::exprs);
    (function.exprs.post_order(roots).len() <= MOST_NODES).then_some(())?;
    let is_ascending = counted.direction == Direction::Ascending;
    let body = with_indices_inlined(function, &counted.body);
    let mut body = defer_stores(function, body);
    let mut then = carry(function, counted, &mut body, if is_ascending { step } else { -step });
    let local = declared(&body, counted.variable);
    let is_carried = |&(target, _): &(ExprId, ExprId)| {
        VariableId::of(&function.exprs[target]).is_some_and(|id| !local.contains(&id))
    };
    let carried = stores(&body).filter(is_carried).collect_vec();
    if carried.is_empty() {
        return None;
    }
    if !function.strict_fp {
        body = Sums::new(function, &body, &carried, local).reordered(body);
    }
    then.push(Stmt::For(Loop { body, ..*counted }));
    let runs =
        function.exprs.binary(if is_ascending { BinaryOp::Le } else { BinaryOp::Ge }, counted.first, counted.last);
    Some(Stmt::when(runs, then))
}

fn stores(body: &[Stmt]) -> impl DoubleEndedIterator<Item = (ExprId, ExprId)> {
    body.iter().filter_map(
        |statement| if let Stmt::Store { target, value } = *statement { Some((target, value)) } else { None },
    )
}

/// The variables of a loop.
fn declared(body: &[Stmt], variable: VariableId) -> FxHashSet<VariableId> {
    let scalar = |declared| if let Parameter::Scalar(id) = declared { Some(id) } else { None };
    body.iter().filter_map(Stmt::declares).filter_map(scalar).chain([variable]).collect()
}

/// A body without the names of affine values, such as the indices of unrolled loops, so that subscripts can be compared.
fn with_indices_inlined(function: &mut Function, body: &[Stmt]) -> Vec<Stmt> {
    let (mut done, mut rest) = (Rewritten::default(), Vec::new());
    for statement in body {
        match *statement {
            Stmt::Let(id, value)
                if function.variables[id.index()].kind == VariableKind::Constant
                    && function.variables[id.index()].lanes == 1
                    && function.exprs.affine(value).is_some()
                    && function.is_constant(value) =>
            {
                let value = function.exprs.rewrite(value, &mut done, |_, id| id);
                done.insert(function.exprs.var(id.symbol(), function.exprs.ty(value)), value);
            }
            _ => rest.extend(function.copy(std::slice::from_ref(statement), &mut done)),
        }
    }
    rest
}

/// Reads from variables what the iteration before has stored. Gives their declarations, for the first iteration.
fn carry(function: &mut Function, counted: &Loop, body: &mut Vec<Stmt>, step: i64) -> Vec<Stmt> {
    let (symbol, local) = (counted.variable.symbol(), declared(body, counted.variable));
    let is_inner = |node: &Node| VariableId::of(node).is_some_and(|id| id != counted.variable && local.contains(&id));
    // The buffer, the lanes and the index of an element, `back` values of the loop earlier.
    let place = |function: &Function, id: ExprId, back: i64| {
        let Node::Load(buffer, operands) = &function.exprs[id] else { return None };
        operands.iter().all(|&id| function.is_constant(id) && !function.exprs.any(id, is_inner)).then_some(())?;
        let earlier =
            |form: Affine| form.substitute(&|s| (s == symbol).then(|| Affine::from(symbol) - i128::from(back)));
        let index: Digits =
            digits(function, operands[0])?.into_iter().map(|(stride, form)| (stride, earlier(form))).collect();
        let moves = operands[1..].iter().any(|&id| function.exprs.any(id, |node| *node == Node::Var(symbol)));
        (!moves).then(|| (*buffer, function.fetch(operands), index))
    };
    let all = stores(body).rev().unique_by(|store| store.0).collect_vec();
    let is_alone = |target| all.iter().all(|&(other, _)| other == target || !may_overlap(function, target, other));
    let lasting = all.iter().filter(|store| is_alone(store.0) && function.is_constant(store.1));
    let lasting = lasting.filter_map(|&(target, value)| Some((place(function, target, step)?, value))).collect_vec();

    let (mut declarations, mut updates, mut done, mut made) =
        (Vec::new(), Vec::new(), Rewritten::default(), Vec::new());
    let mut first = Rewritten::from_iter([(function.exprs.var(symbol, pleach_expr::Type::I64), counted.first)]);
    for statement in body.iter_mut().filter(|_| !lasting.is_empty()) {
        let mut exprs = statement.exprs();
        let mut known = Rewritten::default();
        for load in function.exprs.post_order([exprs[0]]) {
            let Some(own) = place(function, load, 0) else { continue };
            let Some(&(_, value)) = lasting.iter().find(|(stored, _)| *stored == own) else { continue };
            if made.iter().all(|&target| target != load && !may_overlap(function, load, target)) {
                let read = *done.entry(load).or_insert_with(|| {
                    let (name, lanes) =
                        (format!("{}_last", function.name_of(load)), function.own_lanes(&function.exprs[load]));
                    let (variable, read) =
                        function.declare(&name, function.buffers[own.0.index()].ty, lanes, VariableKind::Mutable);
                    declarations.push(Stmt::Let(variable, function.exprs.rewrite(load, &mut first, |_, id| id)));
                    updates.push(Stmt::Store { target: read, value });
                    read
                });
                known.insert(load, read);
            }
        }
        exprs[0] = function.exprs.rewrite(exprs[0], &mut known, |_, id| id);
        statement.set_exprs(&exprs);
        made.extend(statement.target());
    }
    body.extend(updates);
    declarations
}

/// A term of a sum, and whether it is subtracted.
type Signed = (ExprId, bool);

/// A sum as the part that waits for nothing, and the terms that wait, each with a factor that the loop does not change.
#[derive(Default)]
struct Split {
    ready: Option<Signed>,
    waiting: Vec<(Option<ExprId>, Signed)>,
}

struct Sums<'a> {
    function: &'a mut Function,
    local: FxHashSet<VariableId>,
    uses: FxHashMap<ExprId, usize>,
    /// 2 for a value that needs a variable which feeds itself, 1 for one that needs a variable which such a one feeds.
    lateness: FxHashMap<ExprId, u8>,
}

impl<'a> Sums<'a> {
    /// `carried` has the variables from outside that the body stores to, with their new values.
    fn new(
        function: &'a mut Function,
        body: &[Stmt],
        carried: &[(ExprId, ExprId)],
        local: FxHashSet<VariableId>,
    ) -> Self {
        let bits = carried.iter().zip(0..u64::BITS).map(|(&(variable, _), bit)| (variable, 1_u64 << bit));
        let bits: FxHashMap<_, _> = bits.collect();
        let (mut needs, mut uses) = (bits.clone(), FxHashMap::default());
        for statement in body {
            let value = statement.exprs()[0];
            for id in function.exprs.post_order_until([value], |id| needs.contains_key(&id)) {
                let operands = function.exprs[id].operands();
                needs.insert(id, operands.iter().fold(0, |all, operand| all | needs[operand]));
                operands.into_iter().for_each(|operand| *uses.entry(operand).or_default() += 1);
            }
            *uses.entry(value).or_default() += 1;
            if let Stmt::Let(variable, _) = statement {
                needs.insert(function.exprs.var(variable.symbol(), function.exprs.ty(value)), needs[&value]);
            }
        }
        let those = |test: &dyn Fn(u64, u64) -> bool| {
            let fed = carried.iter().filter_map(|(variable, value)| Some((*bits.get(variable)?, needs[value])));
            fed.filter(|&(bit, needs)| test(bit, needs)).fold(0, |all, (bit, _)| all | bit)
        };
        let hot = those(&|bit, needs| needs & bit != 0);
        let warm = those(&|_, needs| needs & hot != 0);
        let lateness =
            needs.iter().map(|(&id, needs)| (id, u8::from(needs & hot != 0) + u8::from(needs & warm != 0))).collect();
        Self { function, local, uses, lateness }
    }

    fn reordered(mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let mut new = Vec::new();
        for statement in body {
            let statement = match statement {
                Stmt::Let(variable, value) if self.function.exprs.ty(value).is_float() && self.lateness[&value] > 0 => {
                    let split = self.split(value);
                    Stmt::Let(variable, self.sum(split, &mut new))
                }
                other => other,
            };
            new.push(statement);
        }
        new
    }

    fn is_invariant(&self, id: ExprId) -> bool {
        let is_local = |node: &Node| VariableId::of(node).is_some_and(|id| self.local.contains(&id));
        self.function.is_constant(id) && !self.function.exprs.any(id, is_local)
    }

    fn split(&mut self, id: ExprId) -> Split {
        match self.function.exprs[id] {
            _ if self.lateness[&id] == 0 => Split { ready: Some((id, false)), waiting: Vec::new() },
            _ if self.uses[&id] > 1 => Split { ready: None, waiting: vec![(None, (id, false))] },
            Node::Unary(UnaryOp::Neg, a) => self.split(a).negated_if(true),
            Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                let (a, b) = (self.split(a), self.split(b).negated_if(op == BinaryOp::Sub));
                let ready = a.ready.into_iter().chain(b.ready).reduce(|a, b| self.add(a, b));
                Split { ready, waiting: [a.waiting, b.waiting].concat() }
            }
            Node::Binary(BinaryOp::Mul, a, b) if self.is_invariant(a) || self.is_invariant(b) => {
                let (factor, rest) = if self.is_invariant(a) { (a, b) } else { (b, a) };
                let mut split = self.split(rest);
                let mut times = |value| self.function.exprs.binary(BinaryOp::Mul, factor, value);
                split.ready = split.ready.map(|(value, minus)| (times(value), minus));
                split.waiting.iter_mut().for_each(|(own, _)| *own = Some(own.map_or(factor, &mut times)));
                split
            }
            _ => Split { ready: None, waiting: vec![(None, (id, false))] },
        }
    }

    fn add(&mut self, a: Signed, b: Signed) -> Signed {
        let exprs = &mut self.function.exprs;
        match (a.1, b.1) {
            (true, false) => (exprs.binary(BinaryOp::Sub, b.0, a.0), false),
            (false, true) => (exprs.binary(BinaryOp::Sub, a.0, b.0), false),
            (minus, _) => (exprs.binary(BinaryOp::Add, a.0, b.0), minus),
        }
    }

    /// The sum with its latest terms last. A C compiler fuses the product that it meets first, so the last one is named.
    fn sum(&mut self, Split { ready, mut waiting }: Split, block: &mut Vec<Stmt>) -> ExprId {
        waiting.sort_by_key(|(_, (id, _))| self.lateness[id]);
        let exprs = &mut self.function.exprs;
        let scaled = waiting
            .into_iter()
            .map(|(factor, (id, minus))| (factor.map_or(id, |factor| exprs.binary(BinaryOp::Mul, factor, id)), minus));
        let mut terms = ready.into_iter().chain(scaled).collect_vec();
        if let [_, .., (last, _)] = &mut terms[..]
            && let Node::Binary(BinaryOp::Mul, ..) = exprs[*last]
        {
            let nodes = self.function.exprs.post_order([*last]).into_iter();
            let lanes = nodes.map(|id| self.function.own_lanes(&self.function.exprs[id])).max().unwrap_or(1);
            let (variable, read) =
                self.function.declare("", self.function.exprs.ty(*last), lanes, VariableKind::Constant);
            block.push(Stmt::Let(variable, std::mem::replace(last, read)));
        }
        let (sum, minus) = terms.into_iter().reduce(|a, b| self.add(a, b)).expect("a term waits");
        if minus { self.function.exprs.unary(UnaryOp::Neg, sum) } else { sum }
    }
}

impl Split {
    fn negated_if(mut self, negated: bool) -> Self {
        self.waiting.iter_mut().map(|term| &mut term.1).chain(&mut self.ready).for_each(|term| term.1 ^= negated);
        self
    }
}
