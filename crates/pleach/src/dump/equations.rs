//! Equations, their accesses, and the access map.

use super::extents::{Measures, sections};
use super::notation::{access_name, equation_name};
use super::schedule::written_loop;
use super::{Notation, Outline};
use crate::{Arguments, Error};
use itertools::Itertools;
use pleach_cost::Sizes;
use pleach_expr::{ArrayId, Names, Shown, Symbol};
use pleach_kernel::{Axis, Kernel, Role};
use pleach_scope::stencil::Extents;
use pleach_scope::{AccessId, Action, EquationId, Guard, Mode, Program, Scope, Subscript};
use pleach_space::{Conjunction, Extent, Set};
use serde_json::{Value, json};

/// The [`accesses`] of a kernel's statements as written, with the scalars in `given` as numbers in the extents.
///
/// # Errors
/// The kernel is refused, or would refuse the given sizes.
pub fn accesses_at(kernel: &Kernel, given: &Arguments) -> Result<Outline, Error> {
    let program = crate::stencil::program(kernel)?;
    Ok(accesses(&Scope::new(&program), &crate::price::sizes(kernel, &program, given)?))
}

/// Each equation with its accesses in order and their extents, each array with the equations that use it, the halos of
/// the arguments, and any vertical sections.
pub fn accesses(scope: &Scope, sizes: &Sizes) -> Outline {
    let (program, measures) = (scope.program(), Measures { extents: Extents::new(scope), sizes });
    let equations = program.equation_ids().map(|id| {
        let names = Notation::of(program, id);
        let dynamic = program[id].space.intervals.iter().filter(|it| matches!(it.extent, Extent::Dynamic { .. }));
        let dynamic = dynamic.map(|it| written_loop("interval", names, &it.name, it.direction, it.extent));
        let guards = program[id].guards.iter().map(|it| guard(names, it));
        let accesses = program.accesses(id).map(|(id, _)| measures.access(access(program, id), id));
        let equation = measures.block(equation(program, id), id);
        equation.with(domain(names, &program[id].domain)).with(dynamic).with(guards).with(accesses)
    });
    let arrays = (0..program.arrays.len()).map(|index| array(scope, ArrayId::new(index)));
    let lists = [Outline::new("equations", "equations").with(equations), Outline::new("arrays", "arrays").with(arrays)];
    heading("accesses", program).with(lists).with([measures.halos()]).with(sections(program))
}

/// The root of a stage, with the derived sizes that the stage may mention.
pub(super) fn heading(stage: &'static str, program: &Program) -> Outline {
    let names = Notation::new(program);
    let derived = program.params.iter().filter_map(|it| Some(format!("{} = {}", it.name, names.expr(it.derived?))));
    let outline = Outline::new(stage, format!("{stage} of {}", program.name));
    outline.field("kernel", &program.name).listed("derived", "with", derived)
}

/// An equation, with the named parts of its expressions under it.
pub(super) fn equation(program: &Program, id: EquationId) -> Outline {
    let (equation, names, name) = (&program[id], Notation::of(program, id), equation_name(program, id));
    let (text, action, parts) = match &equation.action {
        &Action::Assign { target, update, value } => {
            let Shown { roots, parts } = program.exprs.show([target, value], &names);
            let operator = format!("{}=", update.map_or("", |op| op.name()));
            let is_let = equation.accesses.last().is_some_and(|write| program.is_scalar(write.array));
            let text = format!("{}{} {operator} {}", if is_let { "let " } else { "" }, roots[0], roots[1]);
            (text, json!({ "kind": "assign", "target": roots[0], "operator": operator, "value": roots[1] }), parts)
        }
        &Action::Test(condition) => {
            let Shown { roots, parts } = program.exprs.show([condition], &names);
            (format!("while {}", roots[0]), json!({ "kind": "test", "condition": roots[0] }), parts)
        }
        &Action::Push { stream, value } => {
            let (Shown { roots, parts }, stream) = (program.exprs.show([value], &names), names.array(stream));
            (
                format!("push {stream}, {}", roots[0]),
                json!({ "kind": "push", "stream": stream, "value": roots[0] }),
                parts,
            )
        }
        &Action::Take { from, target } => {
            let (target, stream) = (names.expr(target), names.array(from.stream));
            (
                format!("take {target} from {stream}"),
                json!({ "kind": "take", "stream": stream, "target": target }),
                Vec::new(),
            )
        }
        Action::Opaque(call) => {
            let action = json!({ "kind": "opaque", "name": call.name, "sync": call.is_sync, "cost": call.cost });
            (names.opaque(call), action, Vec::new())
        }
    };
    Outline::new("equation", format!("{name}: {text}"))
        .field("name", name)
        .field("equation", id.0)
        .field("statement", equation.statement.0)
        .field("indices", equation.space.intervals.iter().map(|interval| &interval.name).collect_vec())
        .field("action", action)
        .field("origin", &equation.origin)
        .note(equation.origin.iter().map(|origin| format!("from {origin:?}")))
        .with(named_parts(parts))
}

pub(super) fn named_parts(parts: Vec<(String, String)>) -> impl Iterator<Item = Outline> {
    let part =
        |(name, value)| Outline::new("part", format!("{name} = {value}")).field("name", name).field("value", value);
    parts.into_iter().map(part)
}

/// The instances of an equation, unless it has just one that always runs.
pub(super) fn domain(names: Notation, set: &Set) -> Option<Outline> {
    let constraints = |piece: &Conjunction| {
        piece.constraints().iter().map(|constraint| constraint.show(&|symbol| names.symbol(symbol))).collect_vec()
    };
    let outline = Outline::new("domain", format!("over {}", names.domain(set)));
    (!set.is_universe()).then(|| outline.field("pieces", set.pieces().iter().map(constraints).collect_vec()))
}

pub(super) fn guard(names: Notation, guard: &Guard) -> Outline {
    let (condition, is_mask) = (names.expr(guard.condition), guard.set.is_none());
    let outline = Outline::new("conditional", format!("if {condition}")).field("condition", condition);
    outline.field("depth", guard.depth).field("mask", is_mask).note(is_mask.then_some("mask"))
}

/// An access as data that another entry refers to it by.
pub(super) fn reference(program: &Program, id: AccessId) -> Value {
    let element = Notation::of(program, id.equation).access(id);
    json!({ "equation": equation_name(program, id.equation), "position": id.position, "element": element })
}

fn access(program: &Program, id: AccessId) -> Outline {
    let (access, names) = (&program[id], Notation::of(program, id.equation));
    let (mode, operator) = match access.mode {
        Mode::Read => ("read", None),
        Mode::Write => ("write", None),
        Mode::Push => ("push", None),
        Mode::Take => ("take", None),
        Mode::Update(op) => ("update", Some(op.name().to_owned())),
    };
    let (offsets, subscripts): (Vec<_>, Vec<_>) = access.subscripts.iter().map(|it| subscript(names, it)).unzip();
    let has_offsets = !offsets.is_empty() && !program.is_scalar(access.array);
    Outline::new("access", format!("{mode:<6} {}", names.access(id)))
        .field("position", id.position)
        .field("array", names.array(access.array))
        .field("mode", mode)
        .told("operator", "by", operator)
        .field("subscripts", subscripts)
        .note(has_offsets.then(|| format!("offsets ({})", offsets.join(", "))))
        .told("condition", "only if", access.condition.as_ref().map(|set| names.domain(set)))
        .field("certain", access.certain)
        .note((!access.certain && program[id.equation].is_certain()).then_some("may not happen"))
}

/// A subscript's offset from its index, or else its value or its kind; and the subscript as data.
fn subscript(names: Notation, subscript: &Subscript) -> (String, Value) {
    match subscript {
        Subscript::Affine(form) if let Some((index @ Symbol::Index(_), offset)) = form.as_shifted_symbol() => {
            (offset.to_string(), json!({ "kind": "offset", "index": names.symbol(index), "offset": number(offset) }))
        }
        Subscript::Affine(form) => {
            (format!("={}", names.form(form)), json!({ "kind": "affine", "form": names.form(form) }))
        }
        Subscript::Related { set, .. } => {
            ("set".into(), json!({ "kind": "set", "set": names.condition(set), "exact": subscript.is_exact() }))
        }
        Subscript::Unknown => ("unknown".into(), json!({ "kind": "unknown" })),
    }
}

/// An integer as JSON; past 64 bits, as a string of its digits.
pub(super) fn number(value: i128) -> Value {
    i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from)
}

fn array(scope: &Scope, id: ArrayId) -> Outline {
    let program = scope.program();
    let (array, names) = (&program[id], Notation::new(program));
    let role = match array.role {
        Role::In => "in",
        Role::Out => "out",
        Role::InOut => "inout",
        Role::Temp if program.is_scalar(id) => "let",
        Role::Temp => "temp",
        Role::Stream => "stream",
    };
    let axis = |axis: &Axis| match *axis {
        Axis::Range { lo, hi } => format!("{}..{}", names.expr(lo), names.expr(hi)),
        Axis::Ring(length) => format!("ring {length}"),
        Axis::Auto => "auto".into(),
    };
    let axes = array.axes.iter().map(axis).collect_vec();
    let shape = if axes.is_empty() || program.is_scalar(id) { String::new() } else { format!("[{}]", axes.join(", ")) };
    let users =
        |accesses: &[AccessId]| accesses.iter().map(|id| equation_name(program, id.equation)).dedup().collect_vec();
    Outline::new("array", format!("{role} {}: {}{shape}", array.name, array.ty))
        .field("name", &array.name)
        .field("role", role)
        .field("type", array.ty)
        .field("axes", axes)
        .field("is_read", scope.is_read(id))
        .note((!scope.is_read(id)).then_some("never read"))
        .listed("readers", "read by", users(scope.reads(id)))
        .listed("writers", "written by", users(scope.writes(id)))
        .field("last_write", scope.last_write(id).map(|write| reference(program, write)))
        .note(scope.last_write(id).map(|write| format!("last write {}", access_name(program, write))))
}
