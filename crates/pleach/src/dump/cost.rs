//! A schedule tree with its costs.
//!
//! The fields hold every closed form in full. The text is for a glance: it gives the forms for sizes that are large enough
//! to pass every test on a size alone, and of each node only what its parent has not said.

use super::Outline;
use super::equations::heading;
use super::schedule::entries;
use crate::cost::Priced;
use itertools::Itertools;
use num_bigint::BigInt;
use pleach_cost::{Cost, Quantity};
use pleach_expr::{Atom, Symbol};
use pleach_space::{Conjunction, Constraint, Count};
use pleach_stree::{Kind, Nest, Node};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A line of the text shows at most this many characters of a statement or of a closed form.
const LONGEST_LABEL: usize = 48;
const LONGEST_FORM: usize = 120;

type Pick = fn(&Cost) -> &Quantity;

/// The fields of every entry, by their names in JSON.
const QUANTITIES: [(&str, Pick); 9] = [
    ("iterations", |cost| &cost.iterations),
    ("instances", |cost| &cost.instances),
    ("flops", |cost| &cost.flops),
    ("bytes_accessed", |cost| &cost.bytes_accessed),
    ("footprint", |cost| &cost.footprint),
    ("scratch", |cost| &cost.scratch),
    ("l1_traffic", |cost| &cost.traffic[0]),
    ("l2_traffic", |cost| &cost.traffic[1]),
    ("traffic", Cost::memory_traffic),
];

/// The costs of a whole call, and then the tree with those of each node.
pub fn cost(priced: &Priced) -> Outline {
    let Priced { program, tree, cost, .. } = priced;
    let sheet = Sheet { priced, least: RefCell::default() };
    let everywhere = Conjunction::universe();
    let total =
        |(name, pick): &(&str, Pick)| (name.replace('_', " "), sheet.words(pick(cost), &everywhere, usize::MAX));
    let intensity = cost.intensity().map(|ratio| ("flops per byte".into(), format!("{ratio:.3}")));
    let totals = QUANTITIES[1..].iter().map(total).chain(intensity);
    let totals = Outline::new("totals", "whole call")
        .with(totals.map(|(name, words)| Outline::new("total", format!("{name:<16}{words}"))));
    let top = match &tree.root.kind {
        Kind::Allocation(buffers) if buffers.is_empty() => {
            sheet.below(&Nest::new(program), &tree.root, cost, &everywhere)
        }
        _ => sheet.node(&Nest::new(program), &tree.root, cost, cost, &everywhere),
    };
    let symbols = (0..program.params.len() as u32).map(Symbol::Param);
    let set = symbols.filter_map(|it| Some(format!("{} = {}", program.param_name(it), priced.sizes.get(it)?)));
    let assumed =
        sheet.least.take().into_iter().map(|(size, least)| format!("{} >= {least}", program.param_name(size)));
    sheet
        .fields(heading("cost", program), cost)
        .listed("sizes", "at", set)
        .listed("text_assumes", "for", assumed)
        .with([totals])
        .with(top)
}

struct Sheet<'a> {
    priced: &'a Priced,
    /// From which value of each size on the text so far holds.
    least: RefCell<BTreeMap<Symbol, i128>>,
}

impl<'a> Sheet<'a> {
    /// The entries of a node, under conditions that make `known` true.
    fn node(&self, nest: &Nest<'a>, this: &'a Node, cost: &Cost, parent: &Cost, known: &Conjunction) -> Vec<Outline> {
        let (inner, range) = nest.enter(this);
        let entries = entries(&self.priced.program, &inner, range, this).into_iter();
        let known = match &this.kind {
            Kind::Expressions(_) => {
                return entries.zip(&cost.children).map(|(it, own)| self.entry(it, own, parent, known)).collect();
            }
            Kind::Conditional(guard) if let Some([piece]) = guard.set.as_ref().map(|set| set.pieces()) => {
                &known.intersect(&piece.shadow(|it| !it.is_param()).substitute(&|it| self.priced.sizes.form(it)))
            }
            _ => known,
        };
        entries.map(|it| self.entry(it, cost, parent, known).with(self.below(&inner, this, cost, known))).collect()
    }

    fn below(&self, inner: &Nest<'a>, this: &'a Node, cost: &Cost, known: &Conjunction) -> Vec<Outline> {
        this.children
            .iter()
            .zip(&cost.children)
            .flat_map(|(child, own)| self.node(inner, child, own, cost, known))
            .collect()
    }

    fn entry(&self, described: Outline, cost: &Cost, parent: &Cost, known: &Conjunction) -> Outline {
        let news = |unit: &str, pick: Pick| {
            let is_news = pick(cost) != pick(parent) && *pick(cost) != Quantity::default();
            is_news.then(|| format!("{unit} {}", self.words(pick(cost), known, LONGEST_FORM)))
        };
        let is_loop = described.kind == "iteration";
        let each = is_loop.then(|| self.text(&cost.working_set.clone().into(), LONGEST_FORM));
        let notes = [
            news("iterations", |it| &it.iterations),
            news("flops", |it| &it.flops),
            news("bytes", |it| &it.bytes_accessed),
            news("footprint", |it| &it.footprint),
            each.map(|bytes| format!("working set {bytes}")),
            match cost.working_set.as_constant() {
                None => is_loop.then(|| {
                    format!("if that fits, traffic {}", self.words(&cost.traffic_if_held, known, LONGEST_FORM))
                }),
                Some(_) => news("traffic", Cost::memory_traffic),
            },
        ];
        let label = if matches!(described.kind, "iteration" | "allocation") {
            described.label
        } else {
            shortened(described.label, LONGEST_LABEL)
        };
        self.fields(Outline::new(described.kind, label), cost).note(notes.into_iter().flatten())
    }

    fn fields(&self, entry: Outline, cost: &Cost) -> Outline {
        let quantity = |quantity: &Quantity| match quantity.exact() {
            Some(count) => self.value(count),
            None => {
                json!({ "least": self.value(&quantity.least), "most": quantity.most.as_ref().map(|it| self.value(it)) })
            }
        };
        let entry = QUANTITIES.iter().fold(entry, |entry, (name, pick)| entry.field(name, quantity(pick(cost))));
        let entry = entry.field("traffic_if_held", quantity(&cost.traffic_if_held));
        entry.field("working_set", self.value(&cost.working_set.clone().into())).field("intensity", cost.intensity())
    }

    /// A number if there is one, which past 64 bits is a float, and else the closed form.
    fn value(&self, count: &Count) -> Value {
        let number = count.as_constant().and_then(|number| serde_json::from_str(&number.to_string()).ok());
        number.unwrap_or_else(|| count.show(&|size| self.priced.program.param_name(size)).into())
    }

    fn words(&self, quantity: &Quantity, known: &Conjunction, longest: usize) -> String {
        let Quantity { least, most } = quantity.map(|count| self.when_large(&count.gist(known)));
        match most {
            Some(most) if most == least => self.text(&most, longest),
            Some(most) => format!("{} to {}", self.text(&least, longest), self.text(&most, longest)),
            None => format!("{} or more", self.text(&least, longest)),
        }
    }

    fn text(&self, count: &Count, longest: usize) -> String {
        count
            .as_constant()
            .map_or_else(|| shortened(count.show(&|it| self.priced.program.param_name(it)), longest), grouped)
    }

    /// The count where each size is past all the constants that it is compared with.
    fn when_large(&self, count: &Count) -> Count {
        let Priced { program, cost, .. } = self.priced;
        let grows = |size| {
            cost.footprint
                .greatest_known()
                .terms()
                .chain(cost.instances.greatest_known().terms())
                .any(|it| it.1.mentions(size))
        };
        let mut large = Conjunction::universe();
        for test in count.terms().flat_map(|term| term.0.constraints()) {
            if let &[(Atom::Symbol(size), times)] = test.form().terms()
                && (grows(size)
                    || matches!(size, Symbol::Param(number) if program.params[number as usize].derived.is_some()))
                && let root = -test.form().offset() * times
                && let first = root + i128::from(!test.relation().holds(times))
                && !program.context.implies(&Constraint::less(size, first))
            {
                self.least.borrow_mut().entry(size).and_modify(|least| *least = first.max(*least)).or_insert(first);
                large.add(Constraint::at_most(first, size));
            }
        }
        count.gist(&large)
    }
}

pub(crate) fn shortened(text: String, longest: usize) -> String {
    text.char_indices().nth(longest).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

/// The digits in threes.
fn grouped(number: BigInt) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}
