//! Chooses the dimensions to split, or tells why there are none.

use crate::dimension::{Dimension, Hindrance};
use crate::grid::{self, Grid};
use crate::plan::Plan;
use crate::{Choices, combine, halo};
use itertools::Itertools;
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::ranks::MOST_CUTS;
use pleach_scope::{AccessId, Action, Program, Scope};

/// Why nothing can be split.
#[derive(Debug)]
pub struct Refused {
    pub refusal: Diagnostic,
    /// The reads from afar that are to blame, each with its axis.
    pub far: Vec<(AccessId, usize)>,
}

/// The dimensions that are split, and their plan.
pub type Decomposition = (Vec<Dimension>, Plan);

/// Splits along the indices that are asked for, or else along the outermost that allow it.
pub fn decompose(scope: &Scope, choices: &Choices) -> Result<Decomposition, Box<Refused>> {
    let is_inferred = choices.split.is_empty();
    let candidates = candidates(scope, &choices.split)?;
    let mut found = choose(scope, &candidates, choices, is_inferred);
    if found.0.is_none() && is_inferred && candidates.iter().any(|it| it.0.copies_a_grid) {
        found = choose(scope, &candidates, choices, false);
    }
    match found {
        (Some(best), hindrances) if is_inferred || hindrances.is_empty() => Ok(best),
        (_, hindrances) => {
            let alike = hindrances.chunk_by(|a, b| a.1.cause == b.1.cause).map(|alike| {
                format!("along {}, {}", alike.iter().map(|it| format!("`{}`", it.0)).join(" and "), alike[0].1.cause)
            });
            let (span, causes) = (hindrances[hindrances.len() - 1].1.span, alike.format("; ").to_string());
            let remedy = if is_inferred { ALONE } else { "split along other indices" };
            let mut refused = refused(scope.program(), span, &causes, remedy);
            refused.far.extend(hindrances.iter().filter_map(|it| it.1.far));
            Err(refused)
        }
    }
}

const ALONE: &str = "run it in one process";

fn refused(program: &Program, span: Span, cause: &str, remedy: &str) -> Box<Refused> {
    let refusal = Diagnostic::new(span, format!("`{}` cannot be distributed: {cause}", program.name), remedy);
    Box::new(Refused { refusal, far: Vec::new() })
}

/// A dimension, and why its equations have no places, if they have none.
type Candidate = (Dimension, Result<(), Hindrance>);

/// The dimensions of the main statement that are named, or else all of them.
fn candidates(scope: &Scope, names: &[String]) -> Result<Vec<Candidate>, Box<Refused>> {
    let program = scope.program();
    let mut equations = program.equations.iter();
    if let Some(other) = equations.find(|it| !matches!(it.action, Action::Assign { .. } | Action::Test(_))) {
        return Err(refused(program, other.span, "it has a stream or an opaque statement", ALONE));
    }
    let Some((seed, axes)) = grid::seed(program) else {
        return Err(refused(program, Span::default(), "no loop runs along an array", ALONE));
    };
    let all = axes.iter().map(|&axis| Dimension::new(scope, seed, axis)).collect_vec();
    let named = |name: &String| {
        all.iter().find(|it| it.name == *name).cloned().ok_or_else(|| {
            let remedy = format!("split along some of {}", all.iter().map(|it| format!("`{}`", it.name)).join(", "));
            refused(program, program[seed].span, &format!("its main statement has no index `{name}`"), &remedy)
        })
    };
    let named: Vec<Dimension> = names.iter().map(named).try_collect()?;
    if names.len() > MOST_CUTS || !names.iter().all_unique() {
        return Err(refused(
            program,
            Span::default(),
            "a process grid has up to three different axes",
            "name each once",
        ));
    }
    let placed = |mut dimension: Dimension| {
        let outcome = dimension.place_all(scope, axes.len().max(2));
        (dimension, outcome)
    };
    Ok(if names.is_empty() { all } else { named }.into_iter().map(placed).collect())
}

/// Takes each candidate that can be split together with those before, and tells by name what hinders the others.
/// `is_thrifty` passes over those along which every rank would hold all of a grid.
fn choose(
    scope: &Scope,
    candidates: &[Candidate],
    choices: &Choices,
    is_thrifty: bool,
) -> (Option<Decomposition>, Vec<(String, Hindrance)>) {
    let (mut best, mut hindrances) = (None::<Decomposition>, Vec::new());
    for (position, (dimension, placed)) in candidates.iter().enumerate() {
        let chosen = best.as_ref().map_or(&[][..], |best| &best.0);
        // Short rows cost more than a third axis saves.
        if choices.split.is_empty() && chosen.len() == MOST_CUTS - usize::from(position + 1 == candidates.len()) {
            break;
        }
        if is_thrifty && dimension.copies_a_grid {
            continue;
        }
        let dimensions = [chosen, std::slice::from_ref(dimension)].concat();
        let grid = Grid { scope, program: scope.program(), dimensions: &dimensions };
        match placed.clone().and_then(|()| plan(grid, choices.freedom.reassociate)) {
            Ok(plan) => best = Some((dimensions, plan)),
            Err(hindrance) => hindrances.push((dimension.name.clone(), hindrance)),
        }
    }
    (best, hindrances)
}

fn plan(grid: Grid, reassociate: bool) -> Result<Plan, Hindrance> {
    grid.admit()?;
    halo::plan(grid, combine::combines(grid, reassociate)?)
}
