//! A schedule tree with the elements that each node reads and writes.

use super::equations::heading;
use super::schedule::entries;
use super::{Notation, Outline};
use crate::{Error, Options};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Names, Symbol};
use pleach_kernel::Kernel;
use pleach_scope::Program;
use pleach_space::{Conjunction, Constraint, Relation, Set};
use pleach_stree::{Kind, Nest, Node, ScheduleTree, Subset, Subsets};
use serde_json::json;
use std::cell::RefCell;
use std::collections::HashMap;

/// The most pieces of a subset that are simplified together. More are simplified one by one.
const MOST_MERGED: usize = 4;

/// The tree that `options` give, with the subsets of each node.
///
/// # Errors
/// Those of [`outline`](super::outline).
pub fn subsets(kernel: &Kernel, options: &Options) -> Result<Outline, Error> {
    super::scheduled(kernel, options, |program, _, tree| tree_with_subsets(program, tree))
}

/// The nodes of a tree. Under the heading, each loop and each statement stands what one run of it touches.
pub fn tree_with_subsets(program: &Program, tree: &ScheduleTree) -> Outline {
    let (nest, subsets) = (Nest::new(program), tree.subsets(program));
    let nodes = node(program, &nest, &tree.root, &subsets);
    let is_idle = matches!(&tree.root.kind, Kind::Allocation(buffers) if buffers.is_empty());
    let top = if is_idle { nodes.into_iter().flat_map(|root| root.children).collect() } else { nodes };
    heading("tree", program).with(touched(program, &nest, &subsets)).with(top)
}

fn node<'a>(program: &Program, nest: &Nest<'a>, this: &'a Node, subsets: &Subsets) -> Vec<Outline> {
    let (inner, range) = nest.enter(this);
    let entries = entries(program, &inner, range, this).into_iter();
    if let Kind::Expressions(_) = this.kind {
        return entries.zip(&subsets.children).map(|(entry, own)| entry.with(touched(program, nest, own))).collect();
    }
    let own = || if this.iteration().is_some() { touched(program, nest, subsets) } else { Vec::new() };
    let below = || this.children.iter().zip(&subsets.children).flat_map(|it| node(program, &inner, it.0, it.1));
    entries.map(|entry| entry.with(own()).with(below())).collect()
}

/// An entry for each array that is read, and for each that is written.
fn touched(program: &Program, nest: &Nest, subsets: &Subsets) -> Vec<Outline> {
    let loops = nest.loops().iter().map(|iteration| iteration.name.clone()).collect_vec();
    let names = Notation { loops: &loops, ..Notation::new(program) };
    // The fields of a stencil are touched alike, and the solver is slow among tiles.
    let known = RefCell::new(HashMap::new());
    let simplified = |set: Set, given: Conjunction| {
        let mut known = known.borrow_mut();
        known.entry((set, given)).or_insert_with_key(|(set, given)| nest.simplify(set, given)).clone()
    };
    let entry = |mode: &str, (&array, Subset { elements, is_exact }): (&ArrayId, &Subset)| {
        let simplify = |set: &Set| simplified(set.clone(), Conjunction::universe());
        let simple = match elements.pieces() {
            few if few.len() <= MOST_MERGED => simplify(elements),
            many => many.iter().flat_map(|piece| simplify(&piece.clone().into()).pieces().to_vec()).collect(),
        };
        let slices = simple.pieces().iter().map(|piece| Slice::new(names, simplified, array, piece)).collect_vec();
        let pieces = slices.iter().map(|it| json!({ "axes": it.axes, "conditions": it.conditions })).collect_vec();
        let mut common = slices.first()?.conditions.clone();
        common.retain(|condition| slices.iter().all(|slice| slice.conditions.contains(condition)));
        let text = slices.iter().map(|slice| slice.show(&names.array(array), &common)).join(" | ");
        let outline = Outline::new("subset", format!("{mode}s {text}")).note((!is_exact).then_some("at most"));
        let outline = outline.note((!common.is_empty()).then(|| format!("if {}", common.join(" and "))));
        let outline = outline.field("array", names.array(array)).field("mode", mode).field("exact", is_exact);
        Some(outline.field("pieces", pieces))
    };
    let reads = subsets.reads.iter().filter_map(|it| entry("read", it));
    reads.chain(subsets.writes.iter().filter_map(|it| entry("write", it))).collect()
}

/// A convex set of elements, in words. Conditions and ranges call the coordinate along axis 0 `_0`.
struct Slice {
    /// For each axis an index, a range, or `:` for any.
    axes: Vec<String>,
    /// What must hold besides, unless the ranges are empty without it.
    conditions: Vec<String>,
}

impl Slice {
    fn new(names: Notation, simplified: impl Fn(Set, Conjunction) -> Set, array: ArrayId, piece: &Conjunction) -> Self {
        let name = |symbol| if let Symbol::Axis(axis) = symbol { format!("_{axis}") } else { names.symbol(symbol) };
        let end = |extreme, forms: &[Affine], shift| match forms {
            [] => String::new(),
            [form] => (form + shift).show(&name),
            _ => format!("{extreme}({})", forms.iter().map(|form| (form + shift).show(&name)).format(", ")),
        };
        let (mut rest, mut said, mut axes) = (piece.clone(), Conjunction::universe(), Vec::new());
        for symbol in (0..names.program[array].axes.len()).rev().map(Symbol::axis) {
            let is_value = |it: &&Constraint| {
                let form = it.form();
                it.relation() == Relation::Zero && form.coefficient(symbol).abs() == 1 && is_plain(form, symbol)
            };
            if let Some(form) = rest.constraints().iter().find(is_value).map(Constraint::form) {
                let value = Affine::from(symbol) - form * form.coefficient(symbol);
                rest = rest.substitute(&|it| (it == symbol).then(|| value.clone()));
                axes.push(value.show(&name));
                continue;
            }
            let range = rest.filtered(|form| is_plain(form, symbol));
            let bounds = range.bounds(symbol);
            said = said.intersect(&range);
            let (lo, hi) = (end("max", &bounds.lower, 0), end("min", &bounds.upper, 1));
            axes.push(if range.constraints().is_empty() { ":".into() } else { format!("{lo}..{hi}") });
        }
        axes.reverse();
        let rest = simplified(rest.into(), said);
        Self {
            axes,
            conditions: rest.pieces().iter().flat_map(Conjunction::constraints).map(|it| it.show(&name)).collect(),
        }
    }

    /// The slice with those of its conditions that are not `common` to all.
    fn show(&self, array: &str, common: &[String]) -> String {
        let own = self.conditions.iter().filter(|condition| !common.contains(condition)).join(" and ");
        let axes = if self.axes.is_empty() { String::new() } else { format!("[{}]", self.axes.join(", ")) };
        let joint = if own.is_empty() { "" } else { " if " };
        format!("{array}{axes}{joint}{own}")
    }
}

/// Whether `symbol` is the last axis in a form, and in no floor there.
fn is_plain(form: &Affine, symbol: Symbol) -> bool {
    form.coefficient(symbol) != 0
        && !form.mentions_in_floor(|it| it == symbol)
        && !form.mentions(|it| matches!(it, Symbol::Axis(_)) && it > symbol)
}
