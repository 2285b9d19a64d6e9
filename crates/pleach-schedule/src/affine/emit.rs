//! Writes a plan as rewrites: the splits that make its pieces, one nest, and then what each loop is mapped to and stores.

use super::Planner;
use super::plan::Plan;
use super::temps::Home;
use itertools::Itertools;
use pleach_expr::ArrayId;
use pleach_scope::AccessId;
use pleach_stree::{Item, Loop, Mapping, Rewrite, Schedule, Statement, fresh_name};

/// The walk over a plan.
struct Writer<'a> {
    planner: &'a Planner<'a>,
    /// The name of each piece, in the plan's order.
    statements: Vec<Statement>,
    /// The names of the loops around each piece that has been passed.
    nests: Vec<Vec<String>>,
    around: Vec<String>,
    mappings: Vec<Rewrite>,
}

impl Planner<'_> {
    /// None if one of the temps that have `grown` would not shrink again.
    pub(super) fn rewrites(&self, schedule: &Schedule, plans: &[Plan], grown: &[ArrayId]) -> Option<Vec<Rewrite>> {
        let contractions = self.contractions(plans);
        grown.iter().all(|temp| contractions.iter().any(|home| home.temps.contains(temp))).then_some(())?;
        let pieces = plans.iter().flat_map(Plan::pieces).map(|(piece, _)| piece).collect_vec();
        let (mut steps, mut statements) = (Vec::new(), Vec::new());
        for (number, piece) in pieces.iter().enumerate() {
            let whole = schedule.statement(piece.equation);
            let count = |pieces: &[&super::Piece]| pieces.iter().filter(|it| it.equation == piece.equation).count();
            // The last piece of an equation is what the others leave.
            let part = (count(&pieces[number + 1..]) > 0).then(|| format!("part{}", count(&pieces[..=number])));
            let split = |part| Rewrite::Split { statement: whole.clone(), condition: piece.condition.clone(), part };
            steps.extend(part.clone().map(split));
            statements.push(Statement { part, ..whole });
        }
        let mut writer =
            Writer { planner: self, statements, nests: Vec::new(), around: Vec::new(), mappings: Vec::new() };
        steps.push(Rewrite::Nest(plans.iter().map(|plan| writer.item(plan)).collect()));
        steps.append(&mut writer.mappings);
        steps.extend(contractions.into_iter().map(|Home { temps, piece, depth }| Rewrite::Contract {
            at: Loop::new(writer.statements[piece].clone(), &writer.nests[piece][depth]),
            temp: self.program.user_name(temps[0]).into(),
        }));
        Some(steps)
    }
}

impl Writer<'_> {
    fn item(&mut self, plan: &Plan) -> Item {
        let statement = self.statements[self.nests.len()].clone();
        let planned = match plan {
            Plan::Loop(planned) => planned,
            Plan::Statement(piece) => {
                self.nests.push(self.around.clone());
                return Item::Statement(statement, piece.forms.clone());
            }
        };
        let name = fresh_name(&planned.name, |name| self.around.iter().any(|other| other == name));
        let at = Loop::new(statement, &name);
        let packs = planned.packs.iter().map(|&read| self.pack(at.clone(), read)).collect_vec();
        self.mappings.extend(packs.into_iter().chain(match planned.mapping {
            Mapping::Serial => None,
            Mapping::Threads(sharing) => Some(Rewrite::Parallelize(at, sharing)),
            Mapping::Vector(bytes) => Some(Rewrite::Vectorize(at, bytes)),
            Mapping::Unrolled => Some(Rewrite::Unroll(at)),
            Mapping::Unfolded => Some(Rewrite::Unfold(at)),
            Mapping::Accumulated => Some(Rewrite::Accumulate(at)),
        }));
        self.around.push(name.clone());
        let body = planned.body.iter().map(|plan| self.item(plan)).collect();
        self.around.pop();
        Item::Loop { name, direction: planned.direction, body }
    }

    fn pack(&self, at: Loop, read: AccessId) -> Rewrite {
        let program = self.planner.program;
        let array = program[read].array;
        let earlier = program[read.equation].accesses[..read.position].iter();
        let read = earlier.filter(|other| other.array == array && !other.mode.writes()).count();
        Rewrite::Pack { at, array: program.user_name(array).into(), read }
    }
}
