//! Reorders the sums of a loop body so that what the iteration before has made comes last.

use crate::ir::{Function, Stmt, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Node, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};

/// A term of a sum, and whether it is subtracted.
type Signed = (ExprId, bool);

/// A sum as the part that waits for nothing, and the terms that wait, each with a factor that the loop does not change.
#[derive(Default)]
struct Split {
    ready: Option<Signed>,
    waiting: Vec<(Option<ExprId>, Signed)>,
}

pub(super) struct Sums<'a> {
    function: &'a mut Function,
    local: FxHashSet<VariableId>,
    uses: FxHashMap<ExprId, usize>,
    /// 2 for a value that needs a variable which feeds itself, 1 for one that needs a variable which such a one feeds.
    lateness: FxHashMap<ExprId, u8>,
}

impl<'a> Sums<'a> {
    /// `carried` has the variables from outside that the body stores to, with their new values.
    pub fn new(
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

    pub fn reordered(mut self, body: Vec<Stmt>) -> Vec<Stmt> {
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
        super::stays(self.function, id, &self.local)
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
