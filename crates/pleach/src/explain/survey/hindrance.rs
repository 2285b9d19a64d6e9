//! Why a loop runs in order, and why two nests stay apart: a dependence if there is one, and else whose choice it was.

use super::{LOOPS, Nest, Survey};
use crate::explain::cause::{Found, Site};
use crate::explain::{Cause, Topic};
use crate::source::is_time_tiled;
use itertools::Itertools;
use pleach_cluster::Parallelism;
use pleach_expr::Symbol;
use pleach_scope::{DependenceKind, Equation, EquationId};
use pleach_space::{Extent, Interval};
use pleach_stree::{Iteration, Mapping, Node, Rewrite};
use std::ops::Range;

/// A loop with a constant number of trips below this is called short.
const SHORT: i128 = 8;

fn dependence(cause: &Cause) -> String {
    let article = match &*cause.kind {
        _ if !cause.proven => "a possible",
        "anti" | "output" => "an",
        _ => "a",
    };
    format!("{article} {} dependence on {}", cause.kind, cause.array)
}

fn is_concurrent(nest: &Nest) -> bool {
    nest.0.band().any(|iteration| iteration.mapping.is_concurrent())
}

impl<'a> Survey<'a> {
    /// Notes why a loop runs in order on one thread.
    pub(super) fn serial(&mut self, node: &Node, iteration: &Iteration, leaves: &Range<usize>, around: &[&Iteration]) {
        let found = match iteration.properties.parallelism() {
            Parallelism::Parallel if iteration.mapping == Mapping::Serial => Found::Nothing,
            _ => self.finder.carried(node, &self.sites[leaves.clone()], around.len()),
        };
        let choice = match self.shared.iter().any(|shared| shared.contains(&leaves.start)) {
            true => "the workers of a stream have the threads",
            false => self.choice(node, iteration, around),
        };
        let (topic, text, cause) = match found {
            Found::Nothing => (Topic::Serial, format!("no dependence orders {LOOPS}, but {choice}"), None),
            Found::Unknown => (Topic::Sequential, format!("{LOOPS}: too many accesses to search for a cause"), None),
            Found::Dependence(DependenceKind::Reduction(_), cause) => {
                let is_float = self.program.arrays.iter().any(|it| it.name == cause.array && it.ty.is_float());
                let updates = format!("{} updates of {}", if cause.proven { "the" } else { "colliding" }, cause.array);
                match cause.proven {
                    _ if self.options.strict_fp && is_float => {
                        (Topic::Sequential, format!("--strict-fp keeps {updates} in order along {LOOPS}"), Some(*cause))
                    }
                    false if !self.options.optimize || around.iter().all(|it| !it.mapping.is_concurrent()) => (
                        Topic::Sequential,
                        format!("updates of {} may collide along {LOOPS}", cause.array),
                        Some(*cause),
                    ),
                    _ => {
                        (Topic::Serial, format!("only updates that commute order {LOOPS}, but {choice}"), Some(*cause))
                    }
                }
            }
            Found::Dependence(_, cause) => {
                let offsets = iteration.schedule.values().map(|form| Some(form.as_shifted_symbol()?.1));
                let is_shifted = offsets.flatten().any(|offset| offset != 0);
                let remark = if is_shifted { ", along which some statements are shifted" } else { "" };
                (Topic::Sequential, format!("{} orders {LOOPS}{remark}", dependence(&cause)), Some(*cause))
            }
        };
        self.caused(topic, leaves, Some(iteration.name.clone()), text, cause);
    }

    /// Why a loop that could have threads has none.
    fn choice(&self, node: &Node, iteration: &Iteration, around: &[&Iteration]) -> &'static str {
        let trips = |&id: &EquationId| self.program[id].trips(iteration.source_depth()?)?.as_constant();
        match () {
            () if around.iter().any(|it| matches!(it.mapping, Mapping::Threads(_))) => "an outer loop has the threads",
            () if node.descendants().any(Node::is_threaded) => "an inner loop has the threads",
            () if self.options.schedule.is_some() => "the schedule asks for no threads",
            () if !self.options.optimize => "-O0 keeps source order",
            () if iteration.schedule.keys().all(|id| trips(id).is_some_and(|trips| trips < SHORT)) => {
                "there are too few trips for threads"
            }
            () => "the scheduler expects threads not to pay",
        }
    }

    /// The outermost loop of the source among those that a nest starts with, however they are tiled and interchanged.
    fn leading_loop(&self, nest: &Nest) -> Option<&'a Interval> {
        let id = nest.0.equations().next()?;
        let is_moved =
            |&index: &usize| nest.0.band().any(|it| it.schedule[&id].mentions(|s| s == Symbol::index(index)));
        (0..self.program[id].depth()).find(is_moved).map(|index| &self.program[id].space.intervals[index])
    }

    /// The leaves of a nest under `depth` loops, as if its next loop were the source's loop `name`.
    fn led_by(&self, nest: &Nest, depth: usize, name: &str) -> Vec<Site<'a>> {
        let site = |(leaf, forms): &Site<'a>| {
            let index = self.program[leaf.equation].space.intervals.iter().rposition(|it| it.name == name)?;
            Some((*leaf, [&forms[..depth], &[Symbol::index(index).into()]].concat()))
        };
        self.sites[nest.1.clone()].iter().filter_map(site).collect()
    }

    /// Notes why two neighbouring nests under `depth` loops are not one.
    pub(super) fn unfused(&mut self, first: &Nest, second: &Nest, depth: usize) {
        // Where a time loop has two forms only one runs, and the plain one speaks for both.
        let has_two =
            |step: &Rewrite| matches!(step, Rewrite::TileTime(it) if it.iter().any(|it| it.threshold.is_some()));
        let is_tiled = [first, second].iter().any(|nest| nest.0.leaves().any(is_time_tiled));
        let Some((own, other)) = self.leading_loop(first).zip(self.leading_loop(second)) else { return };
        if is_tiled && self.compiled.steps.iter().any(has_two) {
            return;
        }
        let both = first.1.start..second.1.end;
        let is_while = [own, other].iter().any(|it| it.extent == Extent::While);
        if is_while || own.name != other.name && !own.is_compatible(other) {
            self.note(Topic::Unfused, &both, None, "neighbours start with loops over unrelated ranges".into());
            return;
        }
        let sites = [self.led_by(first, depth, &own.name), self.led_by(second, depth, &other.name)];
        let (nests, forward) = ([&*sites[0], &*sites[1]], 0.cmp(&own.direction.sign()));
        let (found, effect) = match self.finder.between(nests, depth, forward.reverse()) {
            Found::Nothing if is_concurrent(first) || is_concurrent(second) => {
                (self.finder.between(nests, depth, forward), "lose its parallelism to")
            }
            found => (found, "reverse"),
        };
        let text = match found {
            Found::Nothing => {
                format!("no dependence keeps neighbours apart, but {}", self.parting([first, second], [own, other]))
            }
            Found::Unknown => "too many accesses to search for a cause".into(),
            Found::Dependence(_, cause) => {
                let text = format!("one loop over {LOOPS} would {effect} {}", dependence(&cause));
                let apart_from = self.statements(&second.1);
                self.caused(Topic::Unfused, &first.1, Some(own.name.clone()), text, Some(*cause)).apart_from =
                    apart_from;
                return;
            }
        };
        self.note(Topic::Unfused, &both, None, text);
    }

    /// Why two nests that could share their leading loops do not.
    fn parting(&self, nests: [&Nest; 2], [own, other]: [&Interval; 2]) -> &'static str {
        let depths = nests.map(|nest| self.equations(&nest.1).map(Equation::depth).max());
        let guards = nests
            .map(|nest| self.equations(&nest.1).take(1).flat_map(|it| &it.guards).map(|it| it.condition).collect_vec());
        match () {
            () if self.options.schedule.is_some() => "the schedule does not fuse them",
            () if !self.options.optimize => "-O0 keeps source order",
            () if own.direction != other.direction => "they run in opposite directions",
            () if !own.is_compatible(other) || own.offsets != other.offsets => "their ranges differ",
            () if depths[0] != depths[1] => "their depths differ",
            () if guards[0] != guards[1] => "their conditions differ",
            () if is_concurrent(nests[0]) != is_concurrent(nests[1]) => "only one of them runs in parallel",
            () => "the scheduler expects no gain",
        }
    }
}
