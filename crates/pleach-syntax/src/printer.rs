//! From the source form to text. Expressions display themselves.

use crate::statement::{EFFECTS, ROLES};
use itertools::Itertools;
use pleach_expr::BinaryOp;
use pleach_kernel::source::{
    Assign, Axis, Consume, Declaration, Def, Expr, Let, Loop, Opaque, Push, Range, Region, Slice, Source, Statement,
    StatementKind,
};
use std::fmt::Display;

const INDENT: &str = "  ";

pub fn kernel(source: &Source) -> String {
    // Each array argument starts a line.
    let arguments = source.arguments.iter().enumerate().map(|(position, argument)| {
        let separator = match (position, argument.role) {
            (0, _) => "",
            (_, None) => ", ",
            (_, Some(_)) => ",\n    ",
        };
        format!("{separator}{}", declaration(argument))
    });
    let mut text = format!("kernel {}({})", source.name, arguments.format(""));
    block(&source.body, 0, &mut text);
    text + "\n"
}

fn block(statements: &[Statement], depth: usize, text: &mut String) {
    text.push_str(" {\n");
    for inner in statements {
        text.push_str(&INDENT.repeat(depth + 1));
        statement(inner, depth + 1, text);
        text.push('\n');
    }
    text.extend([&INDENT.repeat(depth), "}"]);
}

fn statement(written: &Statement, depth: usize, text: &mut String) {
    text.push_str(&head(&written.kind));
    text.push_str(&clause(" @ ", written.origin.as_deref().map(serde_json::Value::from)));
    match &written.kind {
        StatementKind::If(choice) => {
            block(&choice.then, depth, text);
            match &choice.otherwise[..] {
                [] => {}
                [next @ Statement { kind: StatementKind::If(_), .. }] => {
                    text.push_str(" else ");
                    statement(next, depth, text);
                }
                otherwise => {
                    text.push_str(" else");
                    block(otherwise, depth, text);
                }
            }
        }
        StatementKind::For(nest) | StatementKind::Sweep(nest) | StatementKind::Forall(nest) => {
            block(&nest.body, depth, text);
        }
        StatementKind::While(repeat) => block(&repeat.body, depth, text),
        StatementKind::Consume(consume) => block(&consume.body, depth, text),
        _ => {}
    }
}

fn head(kind: &StatementKind) -> String {
    match kind {
        StatementKind::Temp(temp) => format!("temp {}", declaration(temp)),
        StatementKind::Assume(condition) => format!("assume {condition}"),
        StatementKind::Def(Def { name, parameters, value }) => {
            format!("def {name}({}) = {value}", parameters.iter().format(", "))
        }
        StatementKind::Let(Let { name, value }) => format!("let {name} = {value}"),
        StatementKind::Assign(Assign { target, update, value }) => {
            format!("{target} {}= {value}", update.map_or("", BinaryOp::name))
        }
        StatementKind::If(choice) => format!("if {}", choice.condition),
        StatementKind::For(nest) => format!("for {}", ranges(nest)),
        StatementKind::Sweep(nest) => format!("sweep {}", ranges(nest)),
        StatementKind::Forall(nest) => format!("forall {}", ranges(nest)),
        StatementKind::While(repeat) => format!("while {}", repeat.condition),
        StatementKind::Opaque(work) => format!("opaque {}", opaque(work)),
        StatementKind::Sync(work) => format!("sync {}", opaque(work)),
        StatementKind::Stream(stream) => format!("stream {}", declaration(stream)),
        StatementKind::Push(Push { stream, value }) => format!("push {stream}, {value}"),
        StatementKind::Consume(head) => consume(head),
        StatementKind::Call(_) => unreachable!("a checked kernel has no calls"),
    }
}

/// `value` after `keyword`, or nothing.
fn clause(keyword: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{keyword}{value}")).unwrap_or_default()
}

/// `items` between `open` and `close`, or nothing.
fn enclosed(open: &str, items: impl IntoIterator<Item: Display>, close: &str) -> String {
    let items = items.into_iter().join(", ");
    if items.is_empty() { items } else { format!("{open}{items}{close}") }
}

fn keyword<T: PartialEq>(table: &[(&'static str, T)], value: T) -> Option<&'static str> {
    table.iter().find(|entry| entry.1 == value).map(|entry| entry.0)
}

fn declaration(Declaration { name, role, ty, axes, order, strides, align }: &Declaration) -> String {
    [
        enclosed("", role.and_then(|role| keyword(&ROLES, role)), " "),
        format!("{name}: {ty}"),
        enclosed("[", axes.iter().map(axis), "]"),
        enclosed(" order(", order, ")"),
        enclosed(" strides(", strides, ")"),
        enclosed(" align(", align, ")"),
    ]
    .concat()
}

fn axis(axis: &Axis) -> String {
    // Parentheses keep a scalar named `auto` and a `def` named `ring` from being keywords, and `ring -m` from being a
    // difference.
    let guarded = |expr: &Expr, misreads: fn(&str) -> bool| {
        let text = expr.to_string();
        if misreads(&text) { format!("({text})") } else { text }
    };
    let first = |expr| guarded(expr, |text| text == "auto" || text.starts_with("ring("));
    match axis {
        Axis::Length(length) => first(length),
        Axis::Range(lo, hi) => format!("{}..{hi}", first(lo)),
        Axis::Ring(length) => format!("ring {}", guarded(length, |text| text.starts_with('-'))),
        Axis::Auto => "auto".to_owned(),
    }
}

fn ranges(nest: &Loop) -> String {
    let range = |Range { index, lo, hi, step, reverse }: &Range| {
        format!("{index} in {}{lo}..{hi}{}", if *reverse { "reverse " } else { "" }, clause(" step ", step.as_ref()))
    };
    nest.ranges.iter().map(range).join(", ")
}

fn consume(Consume { element, stream, workers, chunk, until, .. }: &Consume) -> String {
    let clauses = [(" workers ", workers), (" chunk ", chunk), (" until ", until)];
    format!("consume {element} in {stream}{}", clauses.map(|(word, value)| clause(word, value.as_ref())).concat())
}

fn opaque(Opaque { name, regions, cost }: &Opaque) -> String {
    let slice = |slice: &Slice| match slice {
        Slice::Index(index) => index.to_string(),
        Slice::Range(lo, hi) => format!("{lo}..{hi}"),
    };
    let region = |Region { array, at, .. }: &Region| format!("{array}{}", enclosed("[", at.iter().map(slice), "]"));
    let runs = regions.chunk_by(|a, b| a.effect == b.effect);
    let runs =
        runs.map(|run| clause(" ", keyword(&EFFECTS, run[0].effect)) + &enclosed(" ", run.iter().map(region), ""));
    format!("{name}{}{}", runs.format(""), clause(" cost ", *cost))
}
