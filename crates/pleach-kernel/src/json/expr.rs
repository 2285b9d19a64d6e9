//! An expression in JSON: `0.5*a[i] - 1` is `[[{"real":"0.5"},"*",{"element":["a","i"]}],"-",1]`.
//!
//! Reals and wide integers are strings, which no JSON tool rounds.

use crate::Span;
use crate::source::{Expr, ExprKind, Name, Precedence};
use pleach_expr::{BinaryOp, UnaryOp};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, SerializeMap, SerializeSeq, Serializer};
use std::fmt;

const NOWHERE: Span = Span { start: 0, end: 0 };

/// The integers below this survive a tool that reads every number as an `f64`.
const EXACT_INTEGERS: u64 = 1 << 53;

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?, NOWHERE).map_err(Error::custom)
    }
}

/// Raw JSON keeps the expression on one line of a pretty document.
impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::value::to_raw_value(&Inline(self)).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

struct Inline<'a>(&'a Expr);

impl Serialize for Inline<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.kind() {
            ExprKind::Int(value @ ..EXACT_INTEGERS) => value.serialize(serializer),
            ExprKind::Int(value) => tagged(serializer, "int", value.to_string()),
            ExprKind::Real(text) => tagged(serializer, "real", text),
            ExprKind::Name(name) => name.serialize(serializer),
            ExprKind::Element(name, operands) => tagged(serializer, "element", Applied { name, operands }),
            ExprKind::Call(name, operands) => tagged(serializer, "call", Applied { name, operands }),
            ExprKind::Unary(UnaryOp::Not, operand) => tagged(serializer, "not", Inline(operand)),
            ExprKind::Unary(_, operand) => tagged(serializer, "neg", Inline(operand)),
            ExprKind::Chain(first, rest) => {
                let mut list = serializer.serialize_seq(None)?;
                list.serialize_element(&Inline(first))?;
                for (op, operand) in rest {
                    list.serialize_element(op.name())?;
                    list.serialize_element(&Inline(operand))?;
                }
                list.end()
            }
        }
    }
}

fn tagged<S: Serializer>(serializer: S, tag: &str, value: impl Serialize) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(1))?;
    map.serialize_entry(tag, &value)?;
    map.end()
}

/// A name and its subscripts or arguments, as one list.
struct Applied<'a> {
    name: &'a Name,
    operands: &'a [Expr],
}

impl Serialize for Applied<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        list.serialize_element(self.name)?;
        for operand in self.operands {
            list.serialize_element(&Inline(operand))?;
        }
        list.end()
    }
}

pub(super) const OPERATORS: [BinaryOp; 17] = {
    use BinaryOp::*;
    [Add, Sub, Mul, Div, FloorDiv, Mod, Pow, Min, Max, Eq, Ne, Lt, Le, Gt, Ge, And, Or]
};

/// An operator, by its spelling in the language.
pub(super) struct Operator(pub BinaryOp);

impl<'de> Deserialize<'de> for Operator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let op = OPERATORS.into_iter().find(|op| op.name() == text);
        op.map(Self).ok_or_else(|| Error::custom(format_args!("unknown operator {text:?}")))
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ExprVisitor)
    }
}

/// The key of an expression that is an object.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Tag {
    Int,
    Real,
    Element,
    Call,
    Neg,
    Not,
}

struct ExprVisitor;

impl<'de> Visitor<'de> for ExprVisitor {
    type Value = Expr;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"an expression such as 2, "x", {"real": "0.5"} or ["x", "+", 1]"#)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Expr, E> {
        Ok(Expr::int(value, NOWHERE))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Expr, E> {
        Expr::int(value.unsigned_abs(), NOWHERE).signed(value < 0).map_err(E::custom)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Expr, E> {
        Name::new(text, NOWHERE).map(Expr::from).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Expr, A::Error> {
        let mut chain = next_operand(&mut list)?;
        let mut level = None;
        while let Some(Operator(op)) = list.next_element()? {
            let precedence = Precedence::of(op);
            if level.replace(precedence).is_some_and(|level| level != precedence || !level.chains()) {
                return Err(Error::custom(format_args!("`{}` needs a list of its own", op.name())));
            }
            chain = chain.binary(op, next_operand(&mut list)?).map_err(Error::custom)?;
        }
        Ok(chain)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Expr, A::Error> {
        let tag = map.next_key()?.ok_or_else(|| Error::invalid_length(0, &self))?;
        let expr = match tag {
            Tag::Int | Tag::Real => map.next_value::<String>().and_then(|text| literal(tag, &text)),
            Tag::Element | Tag::Call => map.next_value().and_then(|list| applied(tag, list)),
            Tag::Neg | Tag::Not => map.next_value().and_then(|operand| prefixed(tag, operand)),
        };
        if expr.is_ok() && map.next_key::<Tag>()?.is_some() {
            Err(Error::custom("an expression has two keys"))
        } else {
            expr
        }
    }
}

fn next_operand<'de, A: SeqAccess<'de>>(list: &mut A) -> Result<Expr, A::Error> {
    list.next_element()?.ok_or_else(|| Error::custom("the list ends where an operand should stand"))
}

fn literal<E: Error>(tag: Tag, text: &str) -> Result<Expr, E> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let magnitude = match tag {
        Tag::Int => Ok(Expr::int(digits.parse().map_err(E::custom)?, NOWHERE)),
        _ => Expr::real(digits, NOWHERE),
    };
    magnitude.and_then(|magnitude| magnitude.signed(digits != text)).map_err(E::custom)
}

fn applied<E: Error>(tag: Tag, mut list: Vec<Expr>) -> Result<Expr, E> {
    let Some(ExprKind::Name(name)) = list.first().map(|first| first.kind().clone()) else {
        return Err(E::custom("the list of an `element` or a `call` does not start with a name"));
    };
    list.remove(0);
    (if matches!(tag, Tag::Call) { Expr::call } else { Expr::element })(name, list, NOWHERE).map_err(E::custom)
}

fn prefixed<E: Error>(tag: Tag, operand: Expr) -> Result<Expr, E> {
    Expr::unary(if matches!(tag, Tag::Not) { UnaryOp::Not } else { UnaryOp::Neg }, operand, NOWHERE).map_err(E::custom)
}
