//! Expressions as text in the kernel language, with the fewest parentheses that keep their structure.
//!
//! A part that is long, or shared and not short, is written once under a name: `$1*$1 where $1 = a[i - 1] + a[i] + a[i + 1]`.
//! So the text grows only as fast as the DAG does.

use crate::{ArrayId, BinaryOp, ExprId, Exprs, Node, Precedence, Rational, Symbol, Type, UnaryOp};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;
use std::fmt;

/// An operand of more bytes than this gets a name.
const LONG: usize = 88;

/// So does one of more bytes than this that is used twice, unless it is an element.
const SHORT: usize = 24;

/// What the variables and arrays of an expression are called.
pub trait Names {
    /// The name of a variable.
    fn symbol(&self, symbol: Symbol) -> String;

    /// The name of an array.
    fn array(&self, array: ArrayId) -> String;

    /// A load, given its operands and their texts.
    fn element(&self, array: ArrayId, _operands: &[ExprId], texts: &[String]) -> String {
        if texts.is_empty() { self.array(array) } else { format!("{}[{}]", self.array(array), texts.join(", ")) }
    }

    /// The name of the shared or long part with this number, counted from 1.
    fn part(&self, number: usize) -> String {
        format!("${number}")
    }
}

/// Some expressions as text. `Display` puts all of it on one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shown {
    /// The text of each expression.
    pub roots: Vec<String>,
    /// The name and the text of each named part, after the parts that it uses.
    pub parts: Vec<(String, String)>,
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.roots.join(", "))?;
        self.parts.iter().enumerate().try_for_each(|(position, (name, text))| {
            write!(f, "{} {name} = {text}", if position == 0 { " where" } else { "," })
        })
    }
}

type Text = (String, Precedence);

impl Exprs {
    /// The text of `roots`, which share their named parts.
    pub fn show(&self, roots: impl IntoIterator<Item = ExprId>, names: &impl Names) -> Shown {
        let roots = Vec::from_iter(roots);
        let order = self.post_order(roots.iter().copied());
        let mut uses: FxHashMap<ExprId, usize> = FxHashMap::default();
        order.iter().flat_map(|&id| self[id].operands()).for_each(|operand| *uses.entry(operand).or_default() += 1);
        let (mut texts, mut parts) = (FxHashMap::default(), Vec::new());
        for id in order {
            let mut text = self.text(id, &texts, names);
            let limit = match (uses.get(&id), &self[id]) {
                (None, _) | (_, Node::Var(_)) => usize::MAX,
                (Some(1), _) | (_, Node::Load(..)) => LONG,
                _ => SHORT,
            };
            if text.0.len() > limit {
                let name = names.part(parts.len() + 1);
                parts.push((name.clone(), std::mem::replace(&mut text, (name, Precedence::Atom)).0));
            }
            texts.insert(id, text);
        }
        Shown { roots: roots.iter().map(|root| texts[root].0.clone()).collect(), parts }
    }

    /// The text of a node whose operands are in `texts`.
    fn text(&self, id: ExprId, texts: &FxHashMap<ExprId, Text>, names: &impl Names) -> Text {
        let operand = |id: ExprId, least: Precedence| match &texts[&id] {
            (text, precedence) if *precedence < least => format!("({text})"),
            (text, _) => text.clone(),
        };
        let all = || self[id].operands().into_iter().map(|id| operand(id, Precedence::Or)).collect::<Vec<_>>();
        let call = |name: &str| (format!("{name}({})", all().join(", ")), Precedence::Atom);
        match self[id] {
            Node::Real(ref value) if let Some(fraction) = recurring(value) => (fraction, Precedence::Product),
            Node::Bool(_) | Node::Int(_) | Node::Real(_) => {
                let text = self.constant(id).expect("a literal").to_string();
                let precedence = if text.starts_with('-') { Precedence::Sign } else { Precedence::Atom };
                (text, precedence)
            }
            Node::Var(symbol) => (names.symbol(symbol), Precedence::Atom),
            Node::Load(array, ref operands) => (names.element(array, operands, &all()), Precedence::Atom),
            Node::Unary(UnaryOp::Neg, a) => (format!("-{}", operand(a, Precedence::Power)), Precedence::Sign),
            Node::Unary(UnaryOp::Not, a) => (format!("not {}", operand(a, Precedence::Not)), Precedence::Not),
            Node::Unary(op, _) => call(op.name()),
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max | BinaryOp::Fmod), ..) => call(op.name()),
            Node::Binary(op, a, b) => {
                let (own, gap) = (Precedence::of(op), op.spacing());
                let (left, right) = (operand(a, own.left_operand()), operand(b, own.right_operand()));
                (format!("{left}{gap}{}{gap}{right}", op.name()), own)
            }
            Node::Select(..) => call("select"),
            Node::Cast(Type::Bool, a) => (format!("{} != 0", operand(a, Precedence::Sum)), Precedence::Comparison),
            Node::Cast(ty, _) => call(ty.name()),
        }
    }
}

/// `1/12` for a fraction of small numbers whose decimals never end.
fn recurring(value: &Rational) -> Option<String> {
    let (numerator, denominator) = (value.exact().numer().to_i16()?, value.exact().denom().to_u16()?);
    (!10u128.pow(32).is_multiple_of(denominator.into())).then(|| format!("{numerator}/{denominator}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use BinaryOp::{Add, And, Lt, Min, Mul, Or, Pow, Sub};

    struct Plain;

    impl Names for Plain {
        fn symbol(&self, symbol: Symbol) -> String {
            symbol.to_string()
        }

        fn array(&self, _: ArrayId) -> String {
            "a".into()
        }
    }

    #[test]
    fn parentheses_stand_only_where_they_matter() {
        let mut e = Exprs::new();
        let (x, y) = (e.var(Symbol::Param(0), Type::F64), e.load(ArrayId(0), [], Type::F64));
        let (sum, minus, less) = (e.binary(Add, x, y), e.unary(UnaryOp::Neg, x), e.binary(Lt, x, y));
        let (third, either) = (e.real(Rational::from(3).recip().unwrap(), Type::F64), e.binary(Or, less, less));
        let cases = [
            (e.binary(Sub, sum, sum), "p0 + a - (p0 + a)"),
            (e.binary(Mul, sum, minus), "(p0 + a)*-p0"),
            (e.binary(Pow, minus, minus), "(-p0)**-p0"),
            (e.binary(Mul, third, third), "1/3*(1/3)"),
            (e.binary(Min, sum, x), "min(p0 + a, p0)"),
            (e.binary(And, less, either), "p0 < a and (p0 < a or p0 < a)"),
            (e.unary(UnaryOp::Not, less), "not p0 < a"),
        ];
        for (id, text) in cases {
            assert_eq!(e.show([id], &Plain).to_string(), text);
        }
    }

    #[test]
    fn text_grows_with_the_dag_and_not_with_the_tree() {
        let mut exprs = Exprs::new();
        let x = exprs.var(Symbol::Param(0), Type::F64);
        let doubling = |exprs: &mut Exprs, levels| (0..levels).fold(x, |e, _| exprs.binary(Add, e, e));
        let short = doubling(&mut exprs, 4);
        assert!(exprs.show([short], &Plain).to_string().starts_with("$1 + $1 where $1 = p0 + p0 + (p0 + p0) + ("));
        for root in [doubling(&mut exprs, 50_000), exprs.fold(Add, [x; 50_000]).unwrap()] {
            assert!(exprs.show([root], &Plain).to_string().len() < 50_000 * 40);
        }
    }
}
