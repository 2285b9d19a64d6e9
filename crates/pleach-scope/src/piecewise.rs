//! What indices and integer parameters decide about an expression.
//!
//! An integer expression becomes affine cases: `abs(i)` is `i` where `i >= 0` and `-i` elsewhere. A condition becomes
//! the points where it may hold and those where it may fail: `i > 0 and m[i] > 0` may hold where `i > 0`, and may fail
//! anywhere. Whatever would take too many pieces counts as unknown.

use itertools::iproduct;
use pleach_expr::{Affine, BinaryOp, ExprId, Exprs, Node, Symbol, Type, UnaryOp};
use pleach_space::{Conjunction, Constraint, Set};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// The most cases of an integer, and the most pieces of a cover.
pub(crate) const MAX_PIECES: usize = 16;
/// The most constraints in a piece of a cover.
const MAX_CONSTRAINTS: usize = 48;

/// The value that an integer expression has at some points.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub when: Conjunction,
    pub value: Affine,
}

/// Cases that together hold every point.
pub(crate) type Cases = SmallVec<[Case; 1]>;

/// A set that holds all the points with some property.
#[derive(Clone, Debug)]
pub(crate) struct Cover {
    pub set: Set,
    /// Whether it holds no other points.
    pub exact: bool,
}

impl Cover {
    pub fn new(set: Set, exact: bool) -> Self {
        let is_long = |piece: &Conjunction| piece.constraints().len() > MAX_CONSTRAINTS;
        if set.is_universe() {
            Self { set: Set::universe(), exact }
        } else if set.pieces().len() > MAX_PIECES || set.pieces().iter().any(is_long) {
            Self::unknown()
        } else {
            Self { set, exact }
        }
    }

    pub fn unknown() -> Self {
        Self { set: Set::universe(), exact: false }
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::new(self.set.intersect(&other.set), self.exact && other.exact)
    }

    pub fn or(&self, other: &Self) -> Self {
        Self::new(self.set.union(&other.set), self.exact && other.exact)
    }
}

#[derive(Clone, Debug)]
enum Form {
    Integer(Cases),
    /// Where it is false, and where it is true.
    Truth([Cover; 2]),
    Unknown,
}

/// The forms of the expressions seen so far.
#[derive(Default)]
pub(crate) struct Forms {
    known: FxHashMap<ExprId, Form>,
}

impl Forms {
    /// The cases of an integer expression.
    pub fn cases(&mut self, exprs: &Exprs, id: ExprId) -> Option<&Cases> {
        self.analyze(exprs, id);
        self.known_cases(id)
    }

    /// The form of an integer expression that has a single case.
    pub fn affine(&mut self, exprs: &Exprs, id: ExprId) -> Option<&Affine> {
        match &self.cases(exprs, id)?[..] {
            [case] if case.when.constraints().is_empty() => Some(&case.value),
            _ => None,
        }
    }

    /// The points where a condition is `value`.
    pub fn truth(&mut self, exprs: &Exprs, id: ExprId, value: bool) -> Cover {
        self.analyze(exprs, id);
        self.known_truth(id, value)
    }

    /// The points where `constraint` holds for the value of an integer expression.
    pub fn satisfying(&mut self, exprs: &Exprs, id: ExprId, constraint: impl Fn(&Affine) -> Constraint) -> Cover {
        self.cases(exprs, id).map_or_else(Cover::unknown, |cases| {
            Cover::new(cases.iter().map(|case| case.when.with(constraint(&case.value))).collect(), true)
        })
    }

    /// The points where `symbol` lies in `lo..hi step step`.
    pub fn range(&mut self, exprs: &Exprs, symbol: Symbol, (lo, hi): (ExprId, ExprId), step: i64) -> Cover {
        let mut range = Cover::new(Set::universe(), true);
        for lo in operands(exprs, lo, BinaryOp::Max) {
            range = range.and(&self.satisfying(exprs, lo, |lo| Constraint::at_most(lo, symbol)));
        }
        for hi in operands(exprs, hi, BinaryOp::Min) {
            range = range.and(&self.satisfying(exprs, hi, |hi| Constraint::less(symbol, hi)));
        }
        if !(Affine::from(symbol) * i128::from(step)).is_modest() {
            range.exact = false;
        } else if step > 1 {
            range = range.and(&self.satisfying(exprs, lo, |lo| Constraint::multiple_of(-lo + symbol, step.into())));
        }
        range
    }

    fn analyze(&mut self, exprs: &Exprs, root: ExprId) {
        let is_settled = |id| exprs.ty(id).is_float() || matches!(exprs[id], Node::Load(..));
        if !self.known.contains_key(&root) {
            for id in exprs.post_order_until([root], |id| self.known.contains_key(&id) || is_settled(id)) {
                let form = match exprs.ty(id) {
                    Type::Bool => self.condition(&exprs[id]).map(Form::Truth),
                    _ => self.integer(&exprs[id]).filter(|cases| cases.len() <= MAX_PIECES).map(Form::Integer),
                };
                self.known.insert(id, form.unwrap_or(Form::Unknown));
            }
        }
    }

    fn known_cases(&self, id: ExprId) -> Option<&Cases> {
        if let Form::Integer(cases) = self.known.get(&id)? { Some(cases) } else { None }
    }

    fn known_truth(&self, id: ExprId, value: bool) -> Cover {
        match self.known.get(&id) {
            Some(Form::Truth(covers)) => covers[usize::from(value)].clone(),
            _ => Cover::unknown(),
        }
    }

    fn integer(&self, node: &Node) -> Option<Cases> {
        let negated = |a| {
            let negate = |case: &Case| Case { when: case.when.clone(), value: -&case.value };
            Some(self.known_cases(a)?.iter().map(negate).collect::<Cases>())
        };
        match *node {
            Node::Int(value) => Some(Affine::constant(value.into())).filter(Affine::is_modest).map(everywhere),
            Node::Var(symbol) => Some(everywhere(symbol.into())),
            Node::Unary(UnaryOp::Neg, a) => negated(a),
            Node::Unary(UnaryOp::Abs, a) => combine(BinaryOp::Max, self.known_cases(a)?, &negated(a)?),
            Node::Binary(op, a, b) => combine(op, self.known_cases(a)?, self.known_cases(b)?),
            Node::Select(condition, a, b) => self.choose(condition, self.known_cases(a)?, self.known_cases(b)?),
            Node::Cast(_, condition) => self.choose(condition, &everywhere(1.into()), &everywhere(0.into())),
            _ => None,
        }
    }

    fn choose(&self, condition: ExprId, then: &Cases, otherwise: &Cases) -> Option<Cases> {
        let mut chosen = Cases::new();
        for (value, cases) in [(true, then), (false, otherwise)] {
            let cover = Some(self.known_truth(condition, value)).filter(|cover| cover.exact)?;
            for (piece, case) in iproduct!(cover.set.pieces(), cases) {
                push_case(&mut chosen, piece.intersect(&case.when), case.value.clone());
            }
        }
        Some(chosen)
    }

    fn condition(&self, node: &Node) -> Option<[Cover; 2]> {
        let truth = |id, value| self.known_truth(id, value);
        let cover = |value: bool| {
            Some(match *node {
                Node::Bool(constant) => {
                    Cover::new(if constant == value { Set::universe() } else { Set::empty() }, true)
                }
                Node::Unary(UnaryOp::Not, a) => truth(a, !value),
                Node::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if value == (op == BinaryOp::And) => {
                    truth(a, value).and(&truth(b, value))
                }
                Node::Binary(BinaryOp::And | BinaryOp::Or, a, b) => truth(a, value).or(&truth(b, value)),
                Node::Binary(op, a, b) => compare(op, self.known_cases(a)?, self.known_cases(b)?, value),
                Node::Cast(_, a) => compare(BinaryOp::Ne, self.known_cases(a)?, &everywhere(0.into()), value),
                Node::Select(c, a, b) => {
                    truth(c, true).and(&truth(a, value)).or(&truth(c, false).and(&truth(b, value)))
                }
                _ => return None,
            })
        };
        Some([cover(false)?, cover(true)?])
    }
}

fn everywhere(value: Affine) -> Cases {
    smallvec![Case { when: Conjunction::universe(), value }]
}

/// Adds a case, unless it is empty at a glance.
fn push_case(cases: &mut Cases, when: Conjunction, value: Affine) {
    if when.constraints().is_empty() || !Set::from(when.clone()).pieces().is_empty() {
        cases.push(Case { when, value });
    }
}

pub(crate) fn combine(op: BinaryOp, a: &Cases, b: &Cases) -> Option<Cases> {
    let mut cases = Cases::new();
    for (a, b) in iproduct!(a, b) {
        let when = a.when.intersect(&b.when);
        let (a, b) = (&a.value, &b.value);
        if let BinaryOp::Min | BinaryOp::Max = op {
            let (if_less, otherwise) = if op == BinaryOp::Min { (a, b) } else { (b, a) };
            push_case(&mut cases, when.with(Constraint::less(a, b)), if_less.clone());
            push_case(&mut cases, when.with(Constraint::at_most(b, a)), otherwise.clone());
        } else {
            push_case(&mut cases, when, Affine::combine(op, a, b)?);
        }
    }
    Some(cases)
}

/// The points where the comparison `a op b` is `value`.
fn compare(op: BinaryOp, a: &Cases, b: &Cases, value: bool) -> Cover {
    use BinaryOp::{Eq, Ge, Gt, Le, Lt, Ne};
    let pieces = iproduct!(a, b).flat_map(|(a, b)| {
        let when = a.when.intersect(&b.when);
        let (a, b) = (&a.value, &b.value);
        let alternatives = match (op, value) {
            (Lt, true) | (Ge, false) => vec![Constraint::less(a, b)],
            (Le, true) | (Gt, false) => vec![Constraint::at_most(a, b)],
            (Gt, true) | (Le, false) => vec![Constraint::less(b, a)],
            (Ge, true) | (Lt, false) => vec![Constraint::at_most(b, a)],
            (Eq, true) | (Ne, false) => vec![Constraint::equal(a, b)],
            _ => vec![Constraint::less(a, b), Constraint::less(b, a)],
        };
        alternatives.into_iter().map(move |constraint| when.with(constraint))
    });
    Cover::new(pieces.collect(), true)
}

/// The distinct operands of a chain of `op` from the left: `a`, `b` and `c` for `max(max(a, b), c)`.
pub(crate) fn operands(exprs: &Exprs, root: ExprId, op: BinaryOp) -> SmallVec<[ExprId; 4]> {
    let (mut found, mut seen) = (SmallVec::new(), FxHashSet::default());
    let mut stack: SmallVec<[ExprId; 4]> = smallvec![root];
    while let Some(id) = stack.pop() {
        match exprs[id] {
            _ if id != root && !seen.insert(id) => {}
            Node::Binary(found_op, a, b) if found_op == op => stack.extend([b, a]),
            _ => found.push(id),
        }
    }
    found
}
