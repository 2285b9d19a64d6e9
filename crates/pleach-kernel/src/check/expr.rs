//! From source expressions to the typed DAG: names are resolved and `def`s expanded on the way.
//!
//! A `def` is a closure over the names that its body uses. Calls are memoized on their arguments, so
//! `def g(x) = f(x) + f(x)` expands `f` once. The functions that recurse leave other work to closures and helpers,
//! which keeps their frames small in debug builds.

use super::Checker;
use super::constant::Constant;
use super::names::{Binding, Function, Names, distinct};
use super::term::Term;
use crate::diagnostic::{Result, counted, refuse};
use crate::limits::{MAX_EXPANDED_DEPTH, MAX_EXPANSION};
use crate::source::{Def, Expr, ExprKind, Name};
use crate::{Diagnostic, Span};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Type, UnaryOp};
use rustc_hash::FxHashMap;

/// A `def`, with what the names in its body stood for where it was defined.
pub(super) struct Macro<'a> {
    def: &'a Def,
    names: Names<'a>,
}

/// What a `def` takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operand {
    Term(Term),
    Array(ArrayId),
}

/// A call under way: the `def`, by position, and its arguments.
type Call = (usize, Vec<Operand>);

/// The state of checking one statement's expressions.
#[derive(Default)]
pub(super) struct Expansion {
    /// The calls under way, outermost first, and their places.
    calls: Vec<(Call, Span)>,
    done: FxHashMap<Call, Operand>,
    depth: usize,
    /// Where each load first stands. One from a `def` stands at the outermost call, which is in the statement itself.
    loads: FxHashMap<ExprId, Span>,
}

impl<'a> Checker<'a> {
    /// Declares a `def`.
    pub(super) fn define(&mut self, def: &'a Def) -> Result<()> {
        distinct(&def.parameters)?;
        let (mark, mut names) = (self.names.mark(), Names::default());
        for (position, parameter) in def.parameters.iter().enumerate() {
            self.names.bind(parameter, Binding::Parameter(position));
        }
        self.capture(&def.value, &def.name, &mut names)?;
        self.names.leave(mark);
        self.names.bind(&def.name, Binding::Macro(self.macros.len()));
        self.macros.push(Macro { def, names });
        Ok(())
    }

    fn capture(&self, expr: &'a Expr, def: &Name, captured: &mut Names<'a>) -> Result<()> {
        let operands = match expr.kind() {
            ExprKind::Int(_) | ExprKind::Real(_) => return Ok(()),
            ExprKind::Name(name) => return self.names.resolve(name).map(|binding| captured.bind(name, binding)),
            ExprKind::Unary(_, operand) => return self.capture(operand, def, captured),
            ExprKind::Chain(first, rest) => {
                self.capture(first, def, captured)?;
                return rest.iter().try_for_each(|(_, operand)| self.capture(operand, def, captured));
            }
            ExprKind::Element(array, subscripts) => {
                captured.bind(array, self.names.resolve(array)?);
                subscripts
            }
            ExprKind::Call(name, arguments) => {
                match self.names.get(name) {
                    Some(binding @ Binding::Macro(_)) => captured.bind(name, binding),
                    _ if Function::named(name).is_some() => {}
                    None if name.as_str() == def.as_str() => {
                        refuse!(name.span(), "`{def}` calls itself, and a `def` cannot be recursive", "use a loop")
                    }
                    _ => return Err(self.names.not_callable(name)),
                }
                arguments
            }
        };
        operands.iter().try_for_each(|operand| self.capture(operand, def, captured))
    }

    /// The place of each load under `roots`. It ends the statement's [`Expansion`].
    pub(super) fn access_spans(&mut self, roots: impl IntoIterator<Item = ExprId>) -> Vec<(ExprId, Span)> {
        let loads = std::mem::take(&mut self.expansion).loads;
        let nodes = if loads.is_empty() { Vec::new() } else { self.exprs.post_order(roots) };
        nodes.into_iter().filter(|&id| matches!(self.exprs[id], Node::Load(..))).map(|id| (id, loads[&id])).collect()
    }

    /// A condition, of type `Bool`.
    pub(super) fn condition(&mut self, expr: &Expr) -> Result<ExprId> {
        Ok(self.term(expr)?.to(Type::Bool, &mut self.exprs))
    }

    /// An integer; `what` it is for and `owner` go into the refusal of a float.
    pub(super) fn integer(&mut self, expr: &Expr, what: &str, owner: &Name) -> Result<ExprId> {
        self.term(expr).and_then(|term| match term.ty(&self.exprs) {
            Type::F32 | Type::F64 => Err(not_an_integer(expr, what, owner)),
            _ => Ok(term.to(Type::I64, &mut self.exprs)),
        })
    }

    /// The value of an expression.
    pub(super) fn term(&mut self, expr: &Expr) -> Result<Term> {
        self.operand(expr).and_then(|operand| match operand {
            Operand::Term(term) => Ok(term),
            Operand::Array(array) => self.load(array, Vec::new(), expr.span()).map(Term::Typed),
        })
    }

    fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        self.expansion.depth += 1;
        let operand = self.within_limits().and_then(|()| match expr.kind() {
            ExprKind::Int(value) => integer_literal(*value, expr.span()).map(Operand::Term),
            ExprKind::Real(text) => Ok(Operand::Term(Term::Real(Constant::parse(text)))),
            ExprKind::Name(name) => self.named(name),
            ExprKind::Element(array, subscripts) => self.element(array, subscripts, expr.span()).map(Operand::Term),
            ExprKind::Call(name, arguments) => self.call(name, arguments, expr.span()),
            ExprKind::Unary(op, operand) => self.unary(*op, operand).map(Operand::Term),
            ExprKind::Chain(first, rest) => self.chain(first, rest).map(Operand::Term),
        });
        self.expansion.depth -= 1;
        operand
    }

    fn within_limits(&mut self) -> Result<()> {
        let Some(&((outermost, _), span)) = self.expansion.calls.first() else { return Ok(()) };
        let name = &self.macros[outermost].def.name;
        self.expanded += 1;
        if self.expansion.depth > MAX_EXPANDED_DEPTH {
            refuse!(
                span,
                "`{name}` expands deeper than the limit of {MAX_EXPANDED_DEPTH} levels",
                "name some steps with `let`"
            );
        }
        if self.expanded > MAX_EXPANSION {
            refuse!(
                span,
                "with `{name}`, the kernel's `def`s expand past the limit of {MAX_EXPANSION} operations",
                "keep intermediate results in `temp` arrays, or use a loop"
            );
        }
        Ok(())
    }

    /// The names that the expression being checked sees.
    fn scope(&self) -> &Names<'a> {
        self.expansion.calls.last().map_or(&self.names, |((def, _), _)| &self.macros[*def].names)
    }

    fn named(&self, name: &Name) -> Result<Operand> {
        Ok(match (self.scope().resolve(name)?, self.expansion.calls.last()) {
            (Binding::Scalar(id), _) => Operand::Term(Term::Typed(id)),
            (Binding::Array(array), _) => Operand::Array(array),
            (Binding::Stream(_), _) => refuse!(
                name.span(),
                "`{name}` is a stream, which cannot be read or assigned",
                "add to it with `push`, and take from it with `consume`"
            ),
            (Binding::Parameter(position), Some(((_, arguments), _))) => arguments[position].clone(),
            _ => refuse!(name.span(), "`{name}` is a `def`, which is no value", "call it: `{name}(…)`"),
        })
    }

    /// The array that `name` stands for.
    pub(super) fn array(&self, name: &Name) -> Result<ArrayId> {
        match self.named(name)? {
            Operand::Array(array) => Ok(array),
            Operand::Term(_) => refuse!(
                name.span(),
                "`{name}` is not an array, so it cannot be subscripted or assigned",
                "declare it with `temp`, `out` or `inout`, or name a new value with `let`"
            ),
        }
    }

    /// Refuses an access of `array` with the wrong number of subscripts.
    pub(super) fn expect_rank(&self, array: ArrayId, given: usize, span: Span) -> Result<()> {
        let array = &self.arrays[array.index()];
        if array.axes.len() == given {
            return Ok(());
        }
        let (axes, subscripts) = (counted(array.axes.len(), "axis", "axes"), counted(given, "subscript", "subscripts"));
        let message = format!("`{}` has {axes} but is given {subscripts}", array.name);
        let remedy = if array.axes.is_empty() { "use its bare name" } else { "give one subscript for each axis" };
        Err(Diagnostic::new(span, message, remedy).with_related(array.span, "declared here"))
    }

    fn element(&mut self, name: &Name, subscripts: &[Expr], span: Span) -> Result<Term> {
        let (array, mut ids) = (self.array(name)?, Vec::with_capacity(subscripts.len()));
        for subscript in subscripts {
            ids.push(self.integer(subscript, "subscript", name)?);
        }
        self.load(array, ids, span).map(Term::Typed)
    }

    fn load(&mut self, array: ArrayId, subscripts: Vec<ExprId>, span: Span) -> Result<ExprId> {
        self.expect_rank(array, subscripts.len(), span)?;
        let load = self.exprs.load(array, subscripts, self.arrays[array.index()].ty);
        self.expansion.loads.entry(load).or_insert(self.expansion.calls.first().map_or(span, |call| call.1));
        Ok(load)
    }

    fn unary(&mut self, op: UnaryOp, operand: &Expr) -> Result<Term> {
        if op == UnaryOp::Neg && matches!(operand.kind(), ExprKind::Int(value) if *value == i64::MIN.unsigned_abs()) {
            return Ok(Term::Int(i64::MIN));
        }
        Ok(self.term(operand)?.unary(op, &mut self.exprs))
    }

    fn chain(&mut self, first: &Expr, rest: &[(BinaryOp, Expr)]) -> Result<Term> {
        let mut result = self.term(first);
        for (op, operand) in rest {
            let Ok(left) = &result else { break };
            result =
                self.term(operand).and_then(|right| self.infix(left, *op, &right, first.span().to(operand.span())));
        }
        result
    }

    fn infix(&mut self, left: &Term, op: BinaryOp, right: &Term, span: Span) -> Result<Term> {
        let (symbol, ty) = (op.name(), left.ty(&self.exprs).max(right.ty(&self.exprs)));
        let (nodes, exprs) = (self.exprs.count(), &mut self.exprs);
        let result = match op {
            BinaryOp::FloorDiv | BinaryOp::Mod if ty.is_float() => {
                refuse!(
                    span,
                    "`{symbol}` takes integers, but an operand is a float",
                    "convert it with `i64(…)`, or use `floor(a/b)`"
                )
            }
            BinaryOp::Pow => left.power(right, exprs),
            _ => left.binary(op, right, exprs),
        };
        // Long fractions and high powers cost as much as many operations.
        if !self.expansion.calls.is_empty() {
            let bits = if let Term::Real(constant) = &result { constant.bits() as usize } else { 0 };
            self.expanded += bits / 8 + (exprs.count() - nodes).saturating_sub(1);
        }
        Ok(result)
    }

    fn call(&mut self, name: &Name, arguments: &[Expr], span: Span) -> Result<Operand> {
        let Some(Binding::Macro(position)) = self.scope().get(name) else {
            return self.function(name, arguments, span).map(Operand::Term);
        };
        let def = self.macros[position].def;
        if arguments.len() != def.parameters.len() {
            return Err(wrong_arity(name, def.parameters.len(), arguments.len(), span));
        }
        let mut call = (position, Vec::with_capacity(arguments.len()));
        for argument in arguments {
            call.1.push(self.operand(argument)?);
        }
        if let Some(result) = self.expansion.done.get(&call) {
            return Ok(result.clone());
        }
        self.expansion.calls.push((call, span));
        let result = self.operand(&def.value);
        self.end_call(result)
    }

    fn end_call(&mut self, result: Result<Operand>) -> Result<Operand> {
        let (call, span) = self.expansion.calls.pop().expect("a call is under way");
        match result {
            Ok(result) => Ok(self.expansion.done.entry(call).or_insert(result).clone()),
            Err(error) if self.expansion.calls.is_empty() && error.span != span => {
                Err(error.with_related(span, "expanded from here"))
            }
            error => error,
        }
    }

    fn function(&mut self, name: &Name, arguments: &[Expr], span: Span) -> Result<Term> {
        let mut terms = Vec::with_capacity(arguments.len());
        for argument in arguments {
            terms.push(self.term(argument)?);
        }
        self.apply(name, &terms, span)
    }

    fn apply(&mut self, name: &Name, terms: &[Term], span: Span) -> Result<Term> {
        let function = Function::named(name).ok_or_else(|| self.scope().not_callable(name))?;
        let exprs = &mut self.exprs;
        Ok(match (function, terms) {
            (Function::Unary(op), [a]) => a.unary(op, exprs),
            (Function::Cast(ty), [a]) => Term::Typed(a.to(ty, exprs)),
            (Function::Binary(op), [a, b]) => a.binary(op, b, exprs),
            (Function::Select, [condition, a, b]) => condition.select(a, b, exprs),
            (Function::Extremum(op), [_, _, ..]) => Term::extremum(op, terms, exprs),
            (Function::Unary(_) | Function::Cast(_), _) => return Err(wrong_arity(name, 1, terms.len(), span)),
            (Function::Binary(_), _) => return Err(wrong_arity(name, 2, terms.len(), span)),
            (Function::Select, _) => return Err(wrong_arity(name, 3, terms.len(), span)),
            (Function::Extremum(_), _) => refuse!(span, "`{name}` takes two or more arguments", "write `{name}(a, b)`"),
        })
    }
}

fn integer_literal(value: u64, span: Span) -> Result<Term> {
    let Ok(value) = i64::try_from(value) else {
        refuse!(span, "the integer {value} does not fit in `i64`", "if a real number will do, write `{value}.0`")
    };
    Ok(Term::Int(value))
}

fn not_an_integer(expr: &Expr, what: &str, owner: &Name) -> Diagnostic {
    let message = format!("the {what} `{}` of `{owner}` is a float, not an integer", expr.brief());
    Diagnostic::new(expr.span(), message, "divide integers with `//`, or convert with `i64(…)`")
}

fn wrong_arity(name: &Name, wanted: usize, given: usize, span: Span) -> Diagnostic {
    let wanted = counted(wanted, "argument", "arguments");
    Diagnostic::new(span, format!("`{name}` takes {wanted} but is given {given}"), format!("call it with {wanted}"))
}
