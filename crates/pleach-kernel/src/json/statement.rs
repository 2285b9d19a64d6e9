//! A statement in JSON: one key that says what it is, and perhaps an origin, as in `{"assume": …, "origin": "m.py:1"}`.
//!
//! A derived reader would buffer each statement at every level, forget lines and let unknown keys pass.

use crate::Span;
use crate::source::{Statement, StatementKind};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, Visitor};
use std::fmt;

impl<'de> Deserialize<'de> for Statement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StatementVisitor)
    }
}

struct StatementVisitor;

impl<'de> Visitor<'de> for StatementVisitor {
    type Value = Statement;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a statement")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Statement, A::Error> {
        let mut entries = WithoutOrigin { map, origin: None };
        let kind = StatementKind::deserialize(MapAccessDeserializer::new(&mut entries))?;
        match entries.next_key::<String>()? {
            Some(key) => {
                Err(Error::custom(format_args!("unknown field `{key}` beside a statement, expected `origin`")))
            }
            None => Ok(Statement { kind, origin: entries.origin.flatten(), span: Span::default() }),
        }
    }
}

/// The entries of a map, with its origin set aside.
struct WithoutOrigin<A> {
    map: A,
    origin: Option<Option<String>>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutOrigin<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match self.map.next_key::<String>()? {
            Some(key) if key != "origin" => seed.deserialize(key.into_deserializer()).map(Some),
            Some(_) if self.origin.is_some() => Err(Error::duplicate_field("origin")),
            Some(_) => {
                self.origin = Some(self.map.next_value()?);
                self.next_key_seed(seed)
            }
            None => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// The operator of an update, spelt as in expressions.
pub(crate) mod update {
    use crate::json::expr::Operator;
    use pleach_expr::BinaryOp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(update: &Option<BinaryOp>, serializer: S) -> Result<S::Ok, S::Error> {
        update.map(BinaryOp::name).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<BinaryOp>, D::Error> {
        Ok(Option::<Operator>::deserialize(deserializer)?.map(|operator| operator.0))
    }
}
