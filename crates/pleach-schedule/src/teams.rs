//! When a team is worth starting: its threads' work must repay waking them once, and a wait after each shared loop.
//!
//! For `for t { threads x { … } }` that is `nt*nx*operations >= WAKING + nt*WAITING`. A team inside a loop counts all
//! its runs, as its threads stay awake between them.

use itertools::Itertools;
use pleach_cost::{trips, work};
use pleach_expr::{Affine, Atom, Symbol};
use pleach_scope::{Equation, Program};
use pleach_stree::{Consumer, Iteration, Kind, Node, Team, Work};

/// The operations that one thread does in the time that it takes to wake the others.
const WAKING: u64 = 2_000_000;
/// The operations between two barriers from which on threads that are awake pay.
const WAITING: u64 = 60_000;

/// Gives each team under `node` its work and its threshold. Of a `consume`, only one trip can be weighed.
pub(crate) fn weigh(program: &Program, node: &mut Node, around: &mut Vec<Iteration>) {
    let depth = around.len();
    if let Kind::Team(_) = node.kind {
        let mut team = Team { work: Vec::new(), threshold: vec![waking()] };
        gather(program, node, &mut around.iter().collect(), &mut team);
        node.kind = Kind::Team(Team { work: collected(team.work), threshold: collected(team.threshold) });
        return;
    }
    if let Kind::Consume(consumer) = &node.kind {
        let at_once = Team { work: work(program, node, program[consumer.take].depth()), threshold: vec![waking()] };
        node.kind = Kind::Consume(Consumer { at_once, ..consumer.clone() });
    }
    around.extend(node.iteration().cloned());
    node.children.iter_mut().for_each(|child| weigh(program, child, around));
    around.truncate(depth);
}

fn waking() -> Work {
    Work { trips: Vec::new(), weight: WAKING }
}

fn gather<'a>(program: &Program, node: &'a Node, around: &mut Vec<&'a Iteration>, team: &mut Team) {
    let depth = around.len();
    if let Some(id) = node.equations().next().filter(|_| node.is_threaded()) {
        // A loop over tiles adds no trips to those of its points.
        let forms = around.iter().rev().map(|iteration| &iteration.schedule[&id]).unique_by(|form| untiled(form));
        let trips = forms.map(|form| values(&program[id], form)).collect_vec().into_iter().rev().collect();
        team.threshold.push(Work { trips, weight: WAITING });
        team.work.extend(work(program, node, 0));
        return;
    }
    around.extend(node.iteration());
    node.children.iter().for_each(|child| gather(program, child, around, team));
    around.truncate(depth);
}

/// The terms of the form whose tiles a form numbers, or else its own.
fn untiled(form: &Affine) -> &[(Atom, i128)] {
    match form.terms() {
        [(Atom::Floor(floor), 1)] => untiled(&floor.0),
        terms => terms,
    }
}

/// About how many values a form takes over the box around an equation's domain.
fn values(equation: &Equation, form: &Affine) -> Affine {
    form.terms().iter().fold(1.into(), |count: Affine, (atom, coefficient)| {
        let spread = match atom {
            Atom::Symbol(Symbol::Index(depth)) => trips(equation, *depth as usize) - 1,
            Atom::Symbol(_) => 0.into(),
            Atom::Floor(floor) => (values(equation, &floor.0) - 1).floor_div(floor.1),
        };
        count + spread * coefficient.abs()
    })
}

/// The same sum, with one term for each product of trips.
fn collected(sum: Vec<Work>) -> Vec<Work> {
    let mut terms: Vec<Work> = Vec::new();
    for term in sum {
        match terms.iter_mut().find(|other| other.trips == term.trips) {
            Some(other) => other.weight = other.weight.saturating_add(term.weight),
            None => terms.push(term),
        }
    }
    terms
}
