//! Common subexpressions and invariant hoisting: gives names to the values of the DAG.
//!
//! A value is named if its block uses it twice, if it would make a long line, or if it is the largest part of an
//! expression that does not change in some loop; the name then stands just before the outermost such loop of its section.
//! A value that reads memory or a mutable variable is forgotten at the next store, and leaves only a loop that surely runs
//! and does not store to that memory.

use crate::ir::{Function, Loop, Parameter, Stmt, Trips, VariableId, VariableKind, all_statements};
use pleach_expr::{ArrayId, BinaryOp, ExprId, ExprMap, Node};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// An expression with more operations than this gets a name. That also bounds the printer's recursion.
const LONGEST: usize = 10;

pub(crate) fn share_values(function: &mut Function) {
    let body = std::mem::take(&mut function.body);
    let mut sharer = Sharer {
        function,
        frames: Vec::new(),
        values: ExprMap::default(),
        declared_in: FxHashMap::default(),
        volatile: Vec::new(),
    };
    function.body = sharer.block(body, Enclosure::Section);
}

enum Enclosure {
    /// Nothing is hoisted out of it.
    Section,
    Branch,
    /// With the memory that it stores to, if its loads of other memory may be hoisted.
    Loop(Option<FxHashSet<ArrayId>>),
}

/// A block that is being rewritten.
struct Frame {
    enclosure: Enclosure,
    statements: Vec<Stmt>,
    uses: ExprMap<usize>,
    /// The entries of `values` that end with the block.
    owned: Vec<ExprId>,
}

/// What an expression has become.
#[derive(Clone, Copy)]
struct Value {
    id: ExprId,
    /// The innermost frame that it needs.
    level: usize,
    /// Whether a store can change it.
    volatile: bool,
    lanes: usize,
    /// Its operations; 0 if naming it gains nothing.
    size: usize,
}

struct Sharer<'a> {
    function: &'a mut Function,
    frames: Vec<Frame>,
    values: ExprMap<Value>,
    declared_in: FxHashMap<Parameter, usize>,
    /// The entries of `values` that end at the next store.
    volatile: Vec<ExprId>,
}

impl Sharer<'_> {
    fn block(&mut self, block: Vec<Stmt>, enclosure: Enclosure) -> Vec<Stmt> {
        let exprs = &self.function.exprs;
        let roots: Vec<ExprId> = block.iter().flat_map(Stmt::exprs).collect();
        let order = exprs.post_order(roots.iter().copied());
        let mut uses = ExprMap::with_capacity_and_hasher(order.len(), Default::default());
        let mut count = |&id: &ExprId| *uses.entry(id).or_default() += 1;
        roots.iter().for_each(&mut count);
        order.iter().for_each(|&id| exprs[id].operands().iter().for_each(&mut count));
        // A section computes its own invariants, so that few values are passed to it.
        let outside = matches!(enclosure, Enclosure::Section).then(|| std::mem::take(&mut self.values));
        if let Enclosure::Loop(_) = enclosure {
            self.forget_volatile();
        }
        self.values.reserve(order.len());
        self.frames.push(Frame { enclosure, statements: Vec::new(), uses, owned: Vec::new() });
        block.into_iter().for_each(|statement| self.statement(statement));
        let frame = self.frames.pop().expect("it was pushed above");
        frame.owned.iter().for_each(|id| _ = self.values.remove(id));
        if let Some(outside) = outside {
            self.values = outside;
            self.values.retain(|_, value| !value.volatile);
        }
        frame.statements
    }

    fn forget_volatile(&mut self) {
        self.volatile.drain(..).for_each(|id| _ = self.values.remove(&id));
    }

    fn statement(&mut self, mut statement: Stmt) {
        let here = self.frames.len() - 1;
        let mut roots = statement.exprs();
        let target = statement.target().and_then(|_| roots.pop());
        let mut new: Vec<ExprId> =
            roots.into_iter().map(|root| self.root(root, matches!(statement, Stmt::For(_)))).collect();
        if let Some(target) = target {
            let operands: SmallVec<[ExprId; 4]> =
                self.function.exprs[target].operands().iter().map(|&id| self.root(id, false)).collect();
            new.push(self.function.exprs.with_operands(target, &operands));
        }
        let home = match statement {
            Stmt::View(view, offset) => {
                let base = self.declared_in.get(&Parameter::Buffer(self.function.base(view))).copied().unwrap_or(0);
                self.home(Value { level: self.values[&offset].level.max(base), ..self.values[&offset] })
            }
            _ => here,
        };
        statement.set_exprs(&new);
        self.declared_in
            .extend(statement.declares().map(|name| (name, home + usize::from(matches!(statement, Stmt::For(_))))));

        let nest =
            |this: &mut Self, block: &mut Vec<Stmt>, enclosure| *block = this.block(std::mem::take(block), enclosure);
        match &mut statement {
            Stmt::If { then, otherwise, .. } => {
                nest(self, then, Enclosure::Branch);
                nest(self, otherwise, Enclosure::Branch);
            }
            Stmt::For(Loop { trips, body, .. }) => {
                let stored = (*trips == Trips::Some).then(|| self.stored(body));
                nest(self, body, Enclosure::Loop(stored));
            }
            Stmt::Repeat(body) => nest(self, body, Enclosure::Loop(None)),
            Stmt::Section(body) | Stmt::Team { body, .. } | Stmt::InTurn(body) => nest(self, body, Enclosure::Section),
            Stmt::Consume(workers) => nest(self, &mut workers.body, Enclosure::Section),
            Stmt::Comment(_) | Stmt::Let(..) | Stmt::Builtin(..) | Stmt::View(..) | Stmt::Fail(_) => {}
            _ => self.forget_volatile(),
        }
        self.frames[home].statements.push(statement);
    }

    fn stored(&self, body: &[Stmt]) -> FxHashSet<ArrayId> {
        let base = |target| match self.function.exprs[target] {
            Node::Load(buffer, _) => Some(self.function.base(buffer)),
            _ => None,
        };
        all_statements(body).filter_map(Stmt::target).filter_map(base).collect()
    }

    /// `repeated` says that the statement would evaluate it more than once, as a loop does its bound.
    fn root(&mut self, root: ExprId, repeated: bool) -> ExprId {
        let here = self.frames.len() - 1;
        for id in self.function.exprs.post_order_until([root], |id| self.values.contains_key(&id)) {
            self.visit(id);
        }
        if repeated && self.values[&root].size > 1 || self.home(self.values[&root]) < here {
            self.name(root);
        }
        self.values[&root].id
    }

    fn visit(&mut self, id: ExprId) {
        let here = self.frames.len() - 1;
        let node = self.function.exprs[id].clone();
        let operands = node.operands();
        let mut value = self.leaf(id, &node);
        for operand in operands.iter().map(|operand| self.values[operand]) {
            value.level = value.level.max(operand.level);
            value.volatile |= operand.volatile;
            value.lanes = value.lanes.max(operand.lanes);
        }
        let home = self.home(value);
        for &operand in &operands {
            if self.values[&operand].size > 0 && self.home(self.values[&operand]) < home {
                self.name(operand);
            }
        }
        let (mut ids, mut size) = (node.operands(), 1);
        for id in &mut ids {
            let operand = &self.values[id];
            (*id, size) = (operand.id, size + operand.size);
        }
        value.id = if ids == operands { id } else { self.function.exprs.with_operands(id, &ids) };
        let is_shift = matches!(node, Node::Binary(BinaryOp::Add | BinaryOp::Sub, a, b)
            if self.function.exprs[a].operands().is_empty() && matches!(self.function.exprs[b], Node::Int(_)));
        value.size = if operands.is_empty() || is_shift { 0 } else { size };
        self.remember(id, value, home);
        if value.size > LONGEST || value.size > 0 && self.frames[here].uses.get(&id).is_some_and(|&uses| uses > 1) {
            self.name(id);
        }
    }

    /// What a node needs of itself, its operands aside.
    fn leaf(&self, id: ExprId, node: &Node) -> Value {
        let here = self.frames.len() - 1;
        let declared = |name| self.declared_in.get(&name).copied().unwrap_or(0);
        let (level, volatile) = match (node, VariableId::of(node)) {
            (_, Some(variable)) if self.function.variables[variable.index()].kind == VariableKind::Mutable => {
                (here, true)
            }
            (_, Some(variable)) => (declared(Parameter::Scalar(variable)), false),
            (&Node::Load(buffer, _), _) => match &self.frames[here].enclosure {
                Enclosure::Loop(Some(stored)) if !stored.contains(&self.function.base(buffer)) => {
                    (declared(Parameter::Buffer(buffer)).max(here - 1), true)
                }
                _ => (here, true),
            },
            _ => (0, false),
        };
        Value { id, level, volatile, lanes: self.function.own_lanes(node), size: 0 }
    }

    /// The frame in which to compute a value.
    fn home(&self, value: Value) -> usize {
        let here = self.frames.len() - 1;
        let mut home = here;
        for frame in (value.level + 1..=here).rev() {
            match self.frames[frame].enclosure {
                Enclosure::Section => break,
                Enclosure::Branch if value.volatile => break,
                Enclosure::Branch => {}
                Enclosure::Loop(_) => home = frame - 1,
            }
        }
        home
    }

    fn remember(&mut self, id: ExprId, value: Value, home: usize) {
        self.values.insert(id, value);
        let owner = if value.volatile { self.frames.len() - 1 } else { home };
        self.frames[owner].owned.push(id);
        self.volatile.extend(value.volatile.then_some(id));
    }

    fn name(&mut self, id: ExprId) {
        let value = self.values[&id];
        if value.size > 0 {
            let home = self.home(value);
            let (variable, read) =
                self.function.declare("", self.function.exprs.ty(id), value.lanes, VariableKind::Constant);
            self.frames[home].statements.push(Stmt::Let(variable, value.id));
            self.remember(id, Value { id: read, level: home, size: 0, ..value }, home);
        }
    }
}
