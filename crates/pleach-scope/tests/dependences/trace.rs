//! Runs a program at one size and lists every touch of an element, without the relations under test.

use itertools::Itertools;
use pleach_expr::{ArrayId, Symbol, Value};
use pleach_kernel::Axis;
use pleach_scope::{AccessId, EquationId, Level, Program, Subscript};
use rustc_hash::FxBuildHasher;
use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash};

/// One access at one instance.
#[derive(Clone, Debug)]
pub struct Event {
    pub access: AccessId,
    pub indices: Vec<i128>,
    pub element: (ArrayId, Vec<i128>),
}

/// The symbols' values for a pair of instances, with every size equal to `n`.
pub fn point<'a>(n: i128, first: &'a [i128], second: &'a [i128]) -> impl Fn(Symbol) -> i128 + 'a {
    move |symbol| match symbol {
        Symbol::Index(depth) => first[depth as usize],
        Symbol::Peer(depth) => second[depth as usize],
        _ => n,
    }
}

/// The level that orders two instances, and how the first compares in time with the second.
pub fn order(program: &Program, a: (EquationId, &[i128]), b: (EquationId, &[i128])) -> (Level, Ordering) {
    let space = &program[a.0].space;
    match (0..space.shared_depth(&program[b.0].space)).find(|&depth| a.1[depth] != b.1[depth]) {
        Some(depth) => {
            (Level::Carried(depth), ((a.1[depth] - b.1[depth]) * space.intervals[depth].direction.sign()).cmp(&0))
        }
        None => (Level::Independent, a.0.cmp(&b.0)),
    }
}

/// The events in source order. Masks and unknown subscripts take arbitrary values.
pub fn trace(program: &Program, n: i128) -> Vec<Event> {
    let mut instances = Vec::new();
    for id in program.equation_ids() {
        let equation = &program[id];
        for indices in (0..equation.depth()).map(|_| -1..n + 3).multi_cartesian_product() {
            let mut masks = equation.guards.iter().filter(|guard| guard.set.is_none());
            if equation.domain.contains(&point(n, &indices, &[]))
                && masks.all(|mask| noise((mask.id, &indices[..mask.depth], n)) > 0)
            {
                instances.push((id, indices));
            }
        }
    }
    instances.sort_by(|a, b| order(program, (a.0, &a.1), (b.0, &b.1)).1);
    let mut events = Vec::new();
    for (equation, indices) in &instances {
        let value = point(n, indices, &[]);
        for (id, access) in program.accesses(*equation) {
            let subscripts = program.exprs[access.element.unwrap()].operands();
            let coordinate = |axis: usize| {
                let evaluate = || program.exprs.evaluate(subscripts[axis], |symbol| Value::Int(value(symbol) as i64));
                let coordinate = match access.subscripts[axis] {
                    Subscript::Unknown => noise((id, indices)),
                    _ => match evaluate() {
                        Ok(Value::Int(coordinate)) => coordinate.into(),
                        other => panic!("a subscript is {other:?}"),
                    },
                };
                match program[access.array].axes[axis] {
                    Axis::Ring(length) => coordinate.rem_euclid(length.into()),
                    _ => coordinate,
                }
            };
            if access.condition.as_ref().is_none_or(|condition| condition.contains(&value)) {
                let element = (access.array, (0..subscripts.len()).map(coordinate).collect());
                events.push(Event { access: id, indices: indices.clone(), element });
            }
        }
    }
    events
}

/// The last write before the event at `position`.
pub fn last_write<'e>(program: &Program, events: &'e [Event], position: usize) -> Option<&'e Event> {
    let hits = |event: &&Event| event.element == events[position].element && program[event.access].mode.writes();
    events[..position].iter().rfind(hits)
}

/// The pairs of events on one element, the earlier first.
pub fn collisions(events: &[Event]) -> impl Iterator<Item = (&Event, &Event)> {
    events.iter().tuple_combinations().filter(|(a, b)| a.element == b.element)
}

/// An arbitrary value in `0..4`.
fn noise(key: impl Hash) -> i128 {
    i128::from(FxBuildHasher.hash_one(key) >> 8 & 3)
}
