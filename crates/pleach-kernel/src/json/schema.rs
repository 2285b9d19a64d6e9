//! Derives the published JSON Schema from the types that read the JSON, and tests that the file is up to date.
//!
//! `UPDATE_SCHEMA=1 cargo test -p pleach-kernel schema` writes it anew.

use super::expr::OPERATORS;
use super::{Document, VERSION};
use crate::source::{Expr, Name, TYPES, UPDATES};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, schema_for};
use std::borrow::Cow;

pub(crate) fn version(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"const": VERSION})
}

pub(crate) fn ty(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": TYPES})
}

pub(crate) fn update(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": UPDATES.iter().map(|op| Some(op.name())).chain([None]).collect::<Vec<_>>()})
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Name".into()
    }

    /// Validators do not agree on Unicode's classes, so the pattern judges only ASCII.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A Unicode identifier that is not a reserved word.",
            "type": "string",
            "pattern": r"^[^\x00-\x40\x5b-\x5e\x60\x7b-\x7f][^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]*$",
        })
    }
}

impl JsonSchema for Expr {
    fn schema_name() -> Cow<'static, str> {
        "Expr".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (name, expr) = (generator.subschema_for::<Name>(), generator.subschema_for::<Self>());
        let applied = json_schema!({"type": "array", "prefixItems": [name], "items": expr, "minItems": 1});
        json_schema!({
            "description": "An expression.",
            "anyOf": [
                {"type": "integer"},
                name,
                {
                    "description": "Operands, with operators of one precedence between them.",
                    "type": "array",
                    "prefixItems": [expr],
                    "items": {"anyOf": [{"enum": OPERATORS.map(|op| op.name())}, expr]},
                    "minItems": 1,
                },
                {
                    "type": "object",
                    "properties": {
                        "int": {"type": "string", "pattern": "^-?[0-9]+$"},
                        "real": {"type": "string", "pattern": r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"},
                        "element": applied,
                        "call": applied,
                        "neg": expr,
                        "not": expr,
                    },
                    "additionalProperties": false,
                    "minProperties": 1,
                    "maxProperties": 1,
                },
            ],
        })
    }
}

#[test]
fn the_published_schema_is_that_of_the_reader() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/json/schema.json");
    let derived = serde_json::to_string_pretty(&schema_for!(Document)).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &derived).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == derived, "run this test with UPDATE_SCHEMA=1");
}
