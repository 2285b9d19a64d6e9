//! Text, JSON and the builder give one kernel.

use crate::{TOUR, TOUR_JSON, accepted, assert_round_trips, refused, underlined};
use pleach_kernel::builder::{AUTO, BinaryOp, Expr, KernelBuilder, Type, Var, between, call, ring};
use pleach_kernel::{Effect, Kernel, StatementKind};
use pleach_syntax::print;

#[test]
fn the_tour_prints_as_it_is_written() {
    assert_eq!(print(&accepted(TOUR)), TOUR);
}

#[test]
fn version_1_is_read_and_written() {
    assert_eq!(print(&Kernel::from_json(TOUR_JSON).unwrap()), TOUR);
    assert_eq!(accepted(TOUR).to_json(), TOUR_JSON);
}

#[test]
fn the_builder_makes_the_tour() {
    let mut k = KernelBuilder::new("tour");
    let (n, nk, lda) = (k.scalar("n", Type::I64), k.scalar("nk", Type::I32), k.scalar("lda", Type::I64));
    let dt = k.scalar("Δt", Type::F64);
    let a = k.input("a", Type::F32, (between(-1, n + 1), nk));
    k.order(a, [1, 0]);
    k.strides(a, (1, lda));
    k.align(a, 64);
    let (u, hits) = (k.inout("u", Type::F64, (ring(2), n)), k.output("hits", Type::I32, [n]));
    let total = k.inout("total", Type::I64, ());
    let [f, i, j, t] = ["f", "i", "j", "t"].map(Var);
    k.assume(nk.ge(3).and(lda.gt(n)));
    let flux = k.temp("flux", Type::F32, [AUTO]);
    k.def("mean", [f, i], (f.at((i - 1, 0)) + f.at((i + 1, 0))) / 2.0);
    k.forall([i.over(0, n).step(2)], |k| {
        k.assign(flux.at([i]), -call("mean", [a, i]).pow(2) * 1e-3);
        k.origin("model.py:12");
    });
    k.sweep([t.over(0, nk)], |k| {
        k.for_loop([i.over(0, n).reverse(), j.over(0, i)], |k| {
            let hot = k.bind("hot", !u.at([t, i]).lt(0.1).or((j % 2).eq(0)));
            let count = |k: &mut KernelBuilder| k.assign(hits.at([i]), call("i32", [flux.at([i])]).floor_div(3));
            let cold =
                |k: &mut KernelBuilder| k.if_else(j.ne(1), count, |k| k.update(total, BinaryOp::Sub, (1 << 53) + 1));
            k.if_else(hot, |k| k.update(u.at((t + 1, i)), BinaryOp::Max, dt), cold);
        });
        let regions =
            [a.reads((between(-1, 1), t)), total.reads(()), hits.writes([0]), u.may_write((t + 1, between(0, n)))];
        k.opaque("halo", regions, 10);
    });
    k.origin("a \"quoted\" place");
    k.while_loop(total.le(0), |k| {
        k.update(total, BinaryOp::Add, 1);
        k.sync("exchange", [total.writes(())]);
    });
    assert_eq!(print(&k.build().unwrap()), TOUR.replace("1e-3", "0.001"));
}

#[test]
fn the_checked_tour_has_its_data_model() {
    let kernel = accepted(TOUR);
    assert_eq!(kernel.assumptions[0].text, "nk >= 3 and lda > n");
    assert_eq!((&kernel.arrays[0].layout.order[..], kernel.arrays[0].layout.align), (&[1, 0][..], Some(64)));
    let StatementKind::For { body, .. } = &kernel.body[1].kind else { panic!("a sweep is a `for`") };
    let StatementKind::Opaque(halo) = &body[1].kind else { panic!("the opaque statement comes second") };
    let effects: Vec<_> = halo.regions.iter().map(|region| region.effect).collect();
    assert_eq!(effects, [Effect::Reads, Effect::Reads, Effect::Writes, Effect::MayWrite]);
    let (lo, hi) = halo.regions[2].ranges[0];
    assert_eq!([lo, hi].map(|bound| kernel.exprs.affine(bound).unwrap().offset()), [0, 1]);
    assert_eq!((halo.cost, body[1].id.index(), kernel.body[2].id.index()), (10, 11, 12));
}

fn built(fill: impl FnOnce(&mut KernelBuilder, Var)) -> Result<Kernel, pleach_kernel::Diagnostic> {
    let mut k = KernelBuilder::new("built");
    let result = k.output("result", Type::F64, ());
    fill(&mut k, result);
    k.build()
}

#[test]
fn any_rust_number_is_a_literal() {
    let reals = [f64::NAN, f64::NEG_INFINITY, -0.0, f64::MAX, 5e-324, 1e16].map(Expr::from);
    for value in reals.into_iter().chain([i64::MIN, i64::MAX].map(Expr::from)) {
        assert_round_trips(&built(|k, result| k.assign(result, value.pow(1))).unwrap());
    }
}

#[test]
fn the_builder_refuses_what_would_not_parse() {
    refused(KernelBuilder::new("two words").build(), "\"two words\" is not a name");
    refused(built(|k, _| _ = k.scalar("for", Type::I64)), "`for` is a reserved word");
    refused(built(|k, _| _ = k.scalar("flag", Type::Bool)), "the scalar `flag` cannot have the type `bool`");
    refused(built(|k, result| k.assign(result + 1, 1)), "`result + 1` cannot be assigned");
    refused(built(|k, result| k.update(result, BinaryOp::Pow, 2)), "cannot be updated with `**`");
    refused(built(|k, _| k.forall((), |_| {})), "a loop has no index");
    refused(built(|k, _| k.align(Var("nobody"), 8)), "`nobody` is given a layout");
    refused(built(|k, _| k.origin("m.py:1")), "follows no statement");
    refused(built(|k, result| k.sync("s", [result.reads([AUTO])])), "`ring` or `auto`");
    for (name, words) in [("a-b", "m.py:7: \"a-b\" is not a name"), ("ghost", "m.py:7: unknown name `ghost`")] {
        let fill = |k: &mut KernelBuilder, result: Var| {
            k.assign(result, Var(name));
            k.origin("m.py:7");
        };
        refused(built(fill), words);
    }
}

fn document(statement: &str) -> String {
    let arguments = r#"[{"name": "o", "role": "out", "type": "f64"}]"#;
    format!("{{\"body\": [\n{statement}\n], \"name\": \"k\", \"arguments\": {arguments}, \"version\": 1}}")
}

fn storing(value: &str) -> String {
    document(&format!(r#"{{"origin": "m.py:3", "assign": {{"value": {value}, "target": "o"}}}}"#))
}

#[test]
fn json_takes_keys_in_any_order_and_signed_literals() {
    let json = format!("\u{feff}{}", storing(r#"[-2, "-", {"real": "-5"}, "+", [{"int": "-7"}]]"#));
    assert!(print(&Kernel::from_json(&json).unwrap()).contains("o = -2 - -5.0 + -7 @ \"m.py:3\""));
}

#[test]
fn faulty_json_is_refused() {
    for (json, words) in [
        (r#"{"version": 2, "shape": "new"}"#.to_owned(), "version 2, and this Pleach reads version 1"),
        ("{}".to_owned(), "missing field `version`"),
        (String::new(), "EOF"),
        (TOUR_JSON.replacen("\"name\"", "\"title\"", 1), "unknown field `title`"),
        (TOUR_JSON.replace("\"align\"", "\"alignment\""), "unknown field `alignment`"),
        (TOUR_JSON.replace("\"inout\"", "\"temp\""), "the temp `u` cannot be an argument"),
        (format!("{TOUR_JSON}]"), "trailing characters"),
        (document(r#"{"goto": 1}"#), "unknown variant `goto`"),
        (document(r#"{"assume": 1, "note": 2}"#), "unknown field `note`"),
        (document(r#"{"origin": "a", "assume": 1, "origin": "b"}"#), "duplicate field `origin`"),
        (storing("0.5"), r#"{"real": "0.5"}"#),
        (storing(r#"{"real": "nan"}"#), "\"nan\" is not a number"),
        (storing(r#"[1, "+", 2, "*", 3]"#), "`*` needs a list of its own"),
        (storing(r#"[1, "**", 2, "**", 3]"#), "`**` needs a list of its own"),
        (storing(r#"[1, "+"]"#), "where an operand should stand"),
        (storing(r#"[1, "^", 2]"#), "unknown operator"),
        (storing(r#"{"neg": 1, "not": 1}"#), "two keys"),
        (storing(r#"{"call": []}"#), "does not start with a name"),
        (storing(r#""let""#), "reserved word"),
        (storing(r#""ghost""#), "m.py:3: unknown name `ghost`"),
    ] {
        refused(Kernel::from_json(&json), words);
    }
}

#[test]
fn a_json_syntax_error_has_a_place() {
    let json = document(r#"{"origin": "ρ" ? }"#);
    assert_eq!(underlined(&json, refused(Kernel::from_json(&json), "line 2").span), "?");
}

#[test]
fn the_manual_shows_kernels_that_open() {
    let manual = include_str!("../../../../docs/language.md");
    let example = |language| manual.split(language).nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(accepted(example("```text")).name, "heat");
    assert_eq!(Kernel::from_json(example("```json")).unwrap().name, "halve");
}
