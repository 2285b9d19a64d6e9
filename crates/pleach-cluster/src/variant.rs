//! Gives time loops a second form, to be tiled, which a condition on the sizes chooses at entry.
//!
//! ```text
//! for t { sweep; inject }     =>     if not large { for t { sweep; inject } }
//!                                    if large { sort; for t { sweep; inject row by row } }
//! ```
//!
//! The result is a new program whose source order is the order of the clusters.

use crate::inspector::Inspector;
use crate::skew::Position;
use crate::{Cluster, Skew};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Node, Type};
use pleach_scope::{Equation, EquationId, Guard, GuardId, Program};
use pleach_space::{Conjunction, Constraint, Set, Stamp};

/// A time loop in which no dependence points backward along any of these forms, but for those between atomic updates.
#[derive(Clone, Debug)]
pub struct Skewed {
    forms: IndexMap<EquationId, Vec<Affine>>,
    atomic: Vec<EquationId>,
    round: Option<(EquationId, u32)>,
}

impl Skewed {
    /// For each equation of the loop: the number of the step, then its skewed place along each tiled axis.
    pub fn forms(&self) -> &IndexMap<EquationId, Vec<Affine>> {
        &self.forms
    }

    /// The exchange between ranks that starts each round of this many steps. It has no forms.
    pub fn round(&self) -> Option<(EquationId, u32)> {
        self.round
    }

    /// The equations whose updates must be atomic.
    pub fn atomic(&self) -> &[EquationId] {
        &self.atomic
    }
}

struct Builder {
    program: Program,
    equations: Vec<Equation>,
    stamps: Box<dyn Iterator<Item = Stamp>>,
    guards: Box<dyn Iterator<Item = GuardId>>,
}

/// When a loop takes its second form. Where that is always, the first is dropped.
#[derive(Clone, Debug)]
pub struct Choice {
    /// A condition on the parameters.
    pub condition: ExprId,
    /// What must hold besides. The second form can count on it.
    pub facts: Conjunction,
}

/// The program in the order of `clusters`, with a second form of each loop in `skews`.
pub fn with_variants(
    original: &Program,
    clusters: &[Cluster],
    skews: &[Skew],
    mut choose: impl FnMut(&mut Program, &Skew) -> Choice,
) -> (Program, Vec<Skewed>) {
    let mut program = original.clone();
    for cluster in clusters {
        for id in &cluster.equations {
            let equation = &mut program.equations[id.index()];
            equation.guards.clone_from(&cluster.guards);
            equation
                .space
                .intervals
                .iter_mut()
                .zip(&cluster.space.intervals)
                .for_each(|(own, new)| own.stamp = new.stamp);
        }
    }
    let (stamps, guards) = (Box::new(program.fresh_stamps()), Box::new(program.fresh_guards()));
    let mut builder = Builder { program, equations: Vec::new(), stamps, guards };
    let (mut done, mut skewed) = (0, Vec::new());
    for skew in skews {
        builder.keep(&clusters[done..skew.clusters.start]);
        let choice = choose(&mut builder.program, skew);
        skewed.push(builder.both_forms(&clusters[skew.clusters.clone()], skew, choice));
        done = skew.clusters.end;
    }
    builder.keep(&clusters[done..]);
    let Builder { mut program, equations, .. } = builder;
    program.equations = equations;
    program.equation_ids().for_each(|id| program.refresh(id));
    (program, skewed)
}

impl Builder {
    fn keep(&mut self, clusters: &[Cluster]) {
        self.equations
            .extend(clusters.iter().flat_map(|cluster| &cluster.equations).map(|&id| self.program[id].clone()));
    }

    fn both_forms(&mut self, clusters: &[Cluster], skew: &Skew, Choice { condition, facts }: Choice) -> Skewed {
        let holds = facts.to_expr(&mut self.program.exprs);
        let condition = self.program.exprs.binary(BinaryOp::And, condition, holds);
        let chosen = self.program.exprs.cast(Type::I64, condition);
        if self.program.exprs[condition] == Node::Bool(true) {
            return self.second_form(skew, chosen);
        }
        let (large, start) = (self.program.add_size("large".into(), chosen), self.equations.len());
        self.keep(clusters);
        self.guard(start, Conjunction::universe().with(Constraint::at_most(large, 0)));
        let (start, chosen) = (self.equations.len(), self.program.exprs.var(large, Type::I64));
        let skewed = self.second_form(skew, chosen);
        self.guard(start, facts.with(Constraint::less(0, large)));
        skewed
    }

    /// Puts the equations from `start` on under a condition.
    fn guard(&mut self, start: usize, sizes: Conjunction) {
        let (id, condition) = (self.guards.next().expect("ids do not run out"), sizes.to_expr(&mut self.program.exprs));
        let sizes = Set::from(sizes);
        let guard = Guard { id, depth: 0, condition, set: Some(sizes.clone()) };
        for equation in &mut self.equations[start..] {
            equation.domain = equation.domain.intersect(&sizes);
            equation.guards.insert(0, guard.clone());
        }
    }

    fn second_form(&mut self, skew: &Skew, chosen: ExprId) -> Skewed {
        let mut renamed = IndexMap::<Stamp, Stamp>::new();
        let mut step = Vec::new();
        for nest in &skew.nests {
            let mut equations = nest.equations.iter().map(|&id| self.program[id].clone()).collect_vec();
            for interval in equations.iter_mut().flat_map(|equation| &mut equation.space.intervals) {
                interval.stamp = *renamed
                    .entry(interval.stamp)
                    .or_insert_with(|| self.stamps.next().expect("stamps do not run out"));
            }
            if let Position::Sparse(sparse) = &nest.position {
                let inspector =
                    Inspector { program: &mut self.program, stamps: &mut self.stamps, sparse, needed: chosen };
                let sort;
                (sort, equations) = inspector.rewrite(&equations);
                self.equations.extend(sort);
            }
            let parts = nest.equations.iter().zip(equations).flat_map(|(old, equation)| {
                self.lay_out(skew, *old, equation).into_iter().map(move |(part, place)| (part, place, old))
            });
            for (equation, place, old) in parts {
                let skewed = itertools::izip!(place, &skew.slopes, &nest.shifts)
                    .map(|(at, &slope, &shift)| at + &skew.step * slope + shift);
                step.push((
                    equation,
                    [skew.step.clone()].into_iter().chain(skewed).collect(),
                    skew.atomic.contains(old),
                ));
            }
        }
        let round = skew.round.map(|(exchange, steps)| {
            let mut exchange = self.program[exchange].clone();
            exchange.space.intervals[0].stamp = renamed[&exchange.space.intervals[0].stamp];
            self.equations.push(exchange);
            (EquationId::new(self.equations.len() - 1), steps)
        });
        let mut skewed = Skewed { forms: IndexMap::new(), atomic: Vec::new(), round };
        for (equation, forms, is_atomic) in step {
            let id = EquationId::new(self.equations.len());
            self.equations.push(equation);
            skewed.forms.insert(id, forms);
            skewed.atomic.extend(is_atomic.then_some(id));
        }
        skewed
    }

    /// The parts of a copy of the equation `id`, each with its place along every tiled axis.
    fn lay_out(&mut self, skew: &Skew, id: EquationId, copy: Equation) -> Vec<(Equation, Vec<Affine>)> {
        (1..).zip(&skew.charts).fold(vec![(copy, Vec::new())], |parts, (rows, chart)| {
            let split = |(part, place): (Equation, Vec<Affine>)| {
                let parts = chart.lay_out(&mut self.program.exprs, id, part, rows).into_iter();
                parts.map(move |(part, rank)| (part, place.iter().cloned().chain([rank]).collect()))
            };
            parts.into_iter().flat_map(split).collect()
        })
    }
}
