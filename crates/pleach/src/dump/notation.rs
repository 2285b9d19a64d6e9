//! Expressions, forms and sets in the user's names.

use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Names, Symbol};
use pleach_kernel::{Effect, Opaque};
use pleach_scope::{AccessId, EquationId, Program, Subscript};
use pleach_space::{Bounds, Conjunction, Constraint, IterationSpace, Relation, Set};

/// The user's names for the symbols and arrays of a program. A symbol that has none keeps its own spelling.
#[derive(Clone, Copy, Debug)]
pub struct Notation<'a> {
    /// Names the parameters and the arrays.
    pub program: &'a Program,
    /// Names each `Symbol::Index`.
    pub space: Option<&'a IterationSpace>,
    /// Names each `Symbol::Peer`, with a prime.
    pub peer: Option<&'a IterationSpace>,
    /// The name of each `Symbol::Loop`.
    pub loops: &'a [String],
}

impl Names for Notation<'_> {
    fn symbol(&self, symbol: Symbol) -> String {
        let index = |space: Option<&IterationSpace>, depth| Some(space?.intervals.get(depth as usize)?.name.clone());
        let name = match symbol {
            Symbol::Param(number) => Some(self.program.params[number as usize].name.clone()),
            Symbol::Index(depth) => index(self.space, depth),
            Symbol::Peer(depth) => index(self.peer, depth).map(|name| name + "'"),
            Symbol::Loop(depth) => self.loops.get(depth as usize).cloned(),
            _ => None,
        };
        name.unwrap_or_else(|| symbol.to_string())
    }

    fn array(&self, array: ArrayId) -> String {
        self.program[array].name.clone()
    }

    /// A `let` is subscripted by the loops around it, which the user never wrote.
    fn element(&self, array: ArrayId, _: &[ExprId], texts: &[String]) -> String {
        self.subscripted(array, if self.program.is_scalar(array) { &[] } else { texts })
    }
}

impl<'a> Notation<'a> {
    /// The names outside all loops.
    pub fn new(program: &'a Program) -> Self {
        Self { program, space: None, peer: None, loops: &[] }
    }

    /// The names inside an equation.
    pub fn of(program: &'a Program, equation: EquationId) -> Self {
        Self { space: Some(&program[equation].space), ..Self::new(program) }
    }

    /// An expression, on one line.
    pub fn expr(&self, id: ExprId) -> String {
        self.program.exprs.show([id], self).to_string()
    }

    /// An affine form.
    pub fn form(&self, form: &Affine) -> String {
        form.show(&|symbol| self.symbol(symbol))
    }

    /// A set, as a condition.
    pub fn condition(&self, set: &Set) -> String {
        set.show(&|symbol| self.symbol(symbol))
    }

    /// A set of instances, as ranges where it can be: `i in 0..n, j in 0..i, j % 2 == 0`.
    pub fn domain(&self, set: &Set) -> String {
        if set.pieces().is_empty() || set.is_universe() {
            return self.condition(set);
        }
        let piece = |piece| match self.clauses(piece) {
            clauses if clauses.len() > 1 && set.pieces().len() > 1 => format!("({})", clauses.join(", ")),
            clauses => clauses.join(", "),
        };
        set.pieces().iter().map(piece).join(" or ")
    }

    fn clauses(&self, piece: &Conjunction) -> Vec<String> {
        let subject = |c: &Constraint| Conjunction::from_iter([c.clone()]).symbols().pop().filter(|s| !s.is_param());
        let by_subject = piece.constraints().iter().map(|c| (subject(c), c)).into_group_map();
        let groups = by_subject.into_iter().sorted_by_key(|group| group.0);
        groups.flat_map(|(subject, constraints)| self.ranged(subject, &constraints)).collect()
    }

    /// The range of `subject` if it is bounded on both sides, and whatever else the constraints say.
    fn ranged(&self, subject: Option<Symbol>, constraints: &[&Constraint]) -> Vec<String> {
        let is_bound =
            |c: &&Constraint| c.relation() != Relation::Zero && !c.form().mentions_in_floor(|s| Some(s) == subject);
        let bounds = Conjunction::from_iter(constraints.iter().copied().filter(is_bound).cloned());
        let range = subject.and_then(|s| Some(format!("{} in {}", self.symbol(s), self.bounds(&bounds.bounds(s))?)));
        let others = constraints.iter().filter(|c| range.is_none() || !is_bound(c));
        range.iter().cloned().chain(others.map(|c| c.show(&|symbol| self.symbol(symbol)))).collect()
    }

    /// `lo..hi`, if there are bounds on both sides and they say all.
    fn bounds(&self, Bounds { lower, upper, stride, rest }: &Bounds) -> Option<String> {
        (!lower.is_empty() && !upper.is_empty() && stride.is_none() && rest.is_empty())
            .then(|| self.range(lower, upper))
    }

    /// The values from the greatest of `lower` to the least of `upper`, as `lo..hi`.
    pub(super) fn range(&self, lower: &[Affine], upper: &[Affine]) -> String {
        let tightest = |name, forms: &[Affine], shift| match forms {
            [form] => self.form(&(form + shift)),
            _ => format!("{name}({})", forms.iter().map(|form| self.form(&(form + shift))).format(", ")),
        };
        format!("{}..{}", tightest("max", lower, 0), tightest("min", upper, 1))
    }

    pub(super) fn subscripted(&self, array: ArrayId, texts: &[String]) -> String {
        self.array(array) + &if texts.is_empty() { String::new() } else { format!("[{}]", texts.join(", ")) }
    }

    /// The element or the region that an access touches.
    pub fn access(&self, id: AccessId) -> String {
        let access = &self.program[id];
        let slice = |(axis, subscript): (usize, &Subscript)| match subscript {
            Subscript::Affine(form) => self.form(form),
            Subscript::Related { set, .. } => {
                let bounds = set.pieces().iter().exactly_one().ok().map(|piece| piece.bounds(Symbol::axis(axis)));
                match bounds {
                    Some(Bounds { lower, upper, .. }) if lower.len() == 1 && lower == upper => self.form(&lower[0]),
                    Some(bounds) if let Some(range) = self.bounds(&bounds) => range,
                    _ => format!("{{{}}}", self.condition(set)),
                }
            }
            Subscript::Unknown => "?".into(),
        };
        let region = || self.subscripted(access.array, &access.subscripts.iter().enumerate().map(slice).collect_vec());
        access.element.map_or_else(region, |element| self.expr(element))
    }

    /// A range, or its only index.
    pub(super) fn slice(&self, (lo, hi): (ExprId, ExprId)) -> String {
        match [lo, hi].map(|id| self.program.exprs.affine(id)) {
            [Some(first), Some(end)] if &first + 1 == end => self.expr(lo),
            _ => format!("{}..{}", self.expr(lo), self.expr(hi)),
        }
    }

    /// An opaque statement or a sync, as the kernel language has it.
    pub fn opaque(&self, call: &Opaque) -> String {
        if let Some((ranks, transfer)) =
            self.program.ranks.as_ref().and_then(|it| Some((it, it.transfers.get(&call.name)?)))
        {
            return self.transfer(ranks, transfer);
        }
        let slice = |&range: &(ExprId, ExprId)| self.slice(range);
        let clauses = call.regions.chunk_by(|a, b| a.effect == b.effect).map(|regions| {
            let effect = match regions[0].effect {
                Effect::Reads => "reads",
                Effect::Writes => "writes",
                Effect::MayWrite => "may_write",
            };
            let regions = regions.iter().map(|r| self.subscripted(r.array, &r.ranges.iter().map(slice).collect_vec()));
            format!(" {effect} {}", regions.format(", "))
        });
        format!("{} {}{}", if call.is_sync { "sync" } else { "opaque" }, call.name, clauses.format(""))
    }
}

/// What an equation is called: `S4` after its statement, which no pass renumbers, and `S4.1` for a second of that statement.
pub(super) fn equation_name(program: &Program, id: EquationId) -> String {
    let statement = program[id].statement;
    match program.equations[..id.index()].iter().rev().take_while(|earlier| earlier.statement == statement).count() {
        0 => format!("S{}", statement.0),
        earlier => format!("S{}.{earlier}", statement.0),
    }
}

/// An access with the name of its equation: `S4 u[t, x]`.
pub(super) fn access_name(program: &Program, id: AccessId) -> String {
    format!("{} {}", equation_name(program, id.equation), Notation::of(program, id.equation).access(id))
}
