//! The published JSON Schema, in the hands of a validator that knows nothing of Pleach.

use boon::{Compiler, Schemas};
use pleach_kernel::Kernel;
use std::fs;
use std::path::Path;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn validator() -> impl Fn(&str) -> Result<(), String> {
    let schema = serde_json::from_str(&fs::read_to_string(root().join("docs/kernel.schema.json")).unwrap()).unwrap();
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.add_resource("urn:pleach:kernel", schema).unwrap();
    let index = compiler.compile("urn:pleach:kernel", &mut schemas).unwrap();
    move |json| schemas.validate(&serde_json::from_str(json).unwrap(), index).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_fixture_is_valid() {
    let validate = validator();
    for folder in ["fixtures", "tests/regressions", "crates/pleach-syntax/tests/front/data"] {
        for path in fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path()) {
            let text = || fs::read_to_string(&path).unwrap();
            let json = match path.extension().and_then(|extension| extension.to_str()) {
                Some("json") => text(),
                Some("pleach") => pleach_syntax::parse(&text()).unwrap().to_json(),
                _ => continue,
            };
            assert_eq!(validate(&json), Ok(()), "{}", path.display());
        }
    }
}

#[test]
fn the_schema_and_the_reader_refuse_the_same_slips() {
    let valid = r#"{"version": 1, "name": "ρ_1", "arguments": [{"name": "a", "role": "inout", "type": "f32"}], "body": [
        {"assign": {"target": "a", "update": "*", "value": [{"real": "0.5"}, "+", {"neg": "a"}]}, "origin": "m.py:3"}
    ]}"#;
    let validate = validator();
    assert_eq!((validate(valid), Kernel::from_json(valid).map(drop)), (Ok(()), Ok(())));
    let slips = [
        (r#""version": 1"#, r#""version": 99"#),
        ("ρ_1", "1ρ"),
        ("inout", "both"),
        ("f32", "float"),
        ("assign", "call"),
        ("origin", "place"),
        ("update", "op"),
        (r#""*""#, r#""**""#),
        (r#""+""#, r#""^""#),
        (r#"{"real": "0.5"}"#, "0.5"),
        ("0.5", "half"),
        (r#""neg": "a""#, r#""neg": "a", "not": "a""#),
        (r#""target": "a", "#, ""),
    ];
    for (right, wrong) in slips {
        let json = valid.replace(right, wrong);
        assert!(validate(&json).is_err() && Kernel::from_json(&json).is_err(), "{json}");
    }
}
