//! Expands temps before scheduling, so that reusing them orders nothing, and contracts them afterwards.
//!
//! The scalar of `for i, j { w = 0; for k { w += ... }; C[i, j] = w }` becomes `w[i, j]`, which frees the sum to be a matrix
//! product. A temp that would outgrow every argument is tied instead: its users keep those loops together, and it shrinks
//! again.

use super::Planner;
use super::plan::{Loop, Plan};
use super::problem::Piece;
use itertools::Itertools;
use pleach_cluster::Cluster;
use pleach_expr::{Affine, ArrayId};
use pleach_kernel::Role;
use pleach_scope::{Access, EquationId, Meeting, swap_instances};
use pleach_space::{Constraint, Set};
use pleach_stree::{MOST_SLOTS, Mapping};
use std::cmp::Ordering;

/// A temp, and a source loop along which to expand it.
pub(super) struct Expansion {
    pub temp: ArrayId,
    /// An equation under the loop that writes the temp, and the position of that access.
    pub write: pleach_scope::AccessId,
    pub depth: usize,
    pub is_tied: bool,
}

/// A read in one piece that sees a write in another. They run in one iteration of so many outer loops.
struct Flow {
    ends: [usize; 2],
    together: usize,
}

impl Planner<'_> {
    pub(super) fn temps(&self, equations: impl Iterator<Item = EquationId>) -> Vec<ArrayId> {
        let written = equations.flat_map(|id| self.scope.writes_of(id)).map(|&write| self.program[write].array);
        written
            .filter(|&array| self.program[array].role == Role::Temp && !self.program.is_scalar(array))
            .unique()
            .collect()
    }

    /// The expansions of a region, inner loops first.
    pub(super) fn expansions(&self, equations: &[EquationId], clusters: &[Cluster]) -> Vec<Expansion> {
        if !self.freedom.privatize {
            return Vec::new();
        }
        let program = self.program;
        let all = program.equation_ids().collect_vec();
        let deepest = equations.iter().map(|&id| program[id].depth()).max().unwrap_or(0);
        let mut found: Vec<Expansion> = Vec::new();
        for (temp, depth) in self.temps(equations.iter().copied()).into_iter().cartesian_product((0..deepest).rev()) {
            let stamp = |id: EquationId| program[id].space.intervals.get(depth).map(|interval| interval.stamp);
            for body in all.chunk_by(|&a, &b| stamp(a) == stamp(b)).filter(|body| stamp(body[0]).is_some()) {
                if body.iter().any(|id| !equations.contains(id) && !self.scope.accesses_in(temp, *id).is_empty()) {
                    continue;
                }
                let writes = self.scope.writes(temp).iter().copied().filter(|write| body.contains(&write.equation));
                let later = Meeting { depth, next: Some(Ordering::Less) };
                let Some(write) = writes.clone().find(|&write| self.scope.may_overlap(write, write, later)) else {
                    continue;
                };
                let inner = found.iter().filter(|other| other.temp == temp && body.contains(&other.write.equation));
                let axes = (0..deepest).filter(|&index| index == depth || self.moves(&program[write], index));
                let axes = axes.chain(inner.map(|other| other.depth)).collect_vec();
                let covers = |access: &Access| {
                    program[access.array].role != Role::Temp && axes.iter().all(|&index| self.moves(access, index))
                };
                let is_tied = !body.iter().flat_map(|&id| &program[id].accesses).any(covers);
                let frees_loop = || {
                    let home = clusters.iter().find(|cluster| cluster.equations.contains(&write.equation));
                    home.is_some_and(|cluster| cluster.properties[depth].private().contains(&temp))
                };
                if (!is_tied || frees_loop()) && self.scope.is_private(temp, body, depth) {
                    found.push(Expansion { temp, write, depth, is_tied });
                }
            }
        }
        found
    }

    /// Calls `contract` for each temp with the innermost loops that no value of it leaves. A loop is given as the number of
    /// a piece under it, in the order of `plans`, and its depth.
    pub(super) fn contractions(&self, plans: &[Plan]) -> Vec<(ArrayId, usize, usize)> {
        let pieces = plans.iter().flat_map(Plan::pieces).map(|(piece, _)| piece).collect_vec();
        let mut loops = Vec::new();
        list_loops(plans, 0, &mut 0, &mut loops);
        let mut found = Vec::new();
        for temp in self.temps(pieces.iter().map(|piece| piece.equation).filter(|_| self.freedom.privatize)) {
            let uses = |piece: &Piece| !self.scope.accesses_in(temp, piece.equation).is_empty();
            let mut open = pieces.iter().copied().positions(uses).collect_vec();
            let candidates = loops.iter().filter(|(around, _, under)| {
                // Storage that a whole team uses would part the team.
                let has_team = around
                    .body
                    .iter()
                    .flat_map(Plan::pieces)
                    .flat_map(|(_, m)| m)
                    .any(|m| matches!(m, Mapping::Threads(_)));
                open.iter().filter(|user| under.contains(user)).count() > 1
                    && (!has_team || self.tied.contains_key(&temp))
            });
            let candidates = candidates.collect_vec();
            let Some(flows) = (!candidates.is_empty()).then(|| self.flows(temp, &pieces)).flatten() else { continue };
            for (around, depth, under) in candidates {
                let may_roll = around.mapping == Mapping::Serial
                    && open.iter().all(|user| under.contains(user))
                    && self.slides(temp, &pieces[under.clone()], *depth);
                let stays = |flow: &Flow| match flow.ends.map(|end| under.contains(&end)) {
                    [true, true] => flow.together > *depth || flow.together == *depth && may_roll,
                    [first, second] => first == second,
                };
                if let Some(&user) = open.iter().find(|user| under.contains(user)).filter(|_| flows.iter().all(stays)) {
                    found.push((temp, user, *depth));
                    open.retain(|user| !under.contains(user));
                }
            }
        }
        found
    }

    /// Whether along some axis every access to a temp stays near the value of the loop at `depth`.
    fn slides(&self, temp: ArrayId, pieces: &[&Piece], depth: usize) -> bool {
        (0..self.program[temp].axes.len()).filter(|&axis| self.program.ring_length(temp, axis).is_none()).any(|axis| {
            let uses = pieces
                .iter()
                .flat_map(|piece| self.scope.accesses_in(temp, piece.equation).iter().map(move |id| (piece, id)));
            let offsets = uses
                .map(|(piece, &id)| (self.program.affine_subscripts(id)?[axis] - &piece.forms[depth]).as_constant());
            let offsets = offsets.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().minmax().into_option());
            offsets.is_some_and(|(least, greatest)| (1..MOST_SLOTS).contains(&(greatest - least)))
        })
    }

    /// Where the values of a temp go. An end past the last piece is outside the region, or the temp's first zeros. None if
    /// data decide.
    fn flows(&self, temp: ArrayId, pieces: &[&Piece]) -> Option<Vec<Flow>> {
        let outside = (pieces.len(), None);
        let of = |equation| {
            let own = pieces.iter().enumerate().filter(|(_, piece)| piece.equation == equation);
            let own = own.map(|(number, &piece)| (number, Some(piece))).collect_vec();
            if own.is_empty() { vec![outside] } else { own }
        };
        let mut flows = Vec::new();
        for &read in self.scope.reads(temp) {
            let sources = self.scope.sources(read);
            for (reader, reading) in of(read.equation) {
                flows.extend((!sources.initial.is_empty()).then_some(Flow { ends: [reader, outside.0], together: 0 }));
                for source in &sources.writes {
                    flows.extend(of(source.write.equation).into_iter().map(|(writer, writing)| Flow {
                        ends: [reader, writer],
                        together: reading.zip(writing).map_or(0, |(a, b)| level_loops(&source.pairs, a, b)),
                    }));
                }
            }
        }
        Some(flows)
    }
}

/// How many outer loops have one value for both instances of each pair.
fn level_loops(pairs: &Set, first: &Piece, second: &Piece) -> usize {
    let is_level = |(a, b): &(&Affine, &Affine)| {
        let level = Constraint::equal(*a, b.substitute(&swap_instances));
        pairs.pieces().iter().all(|piece| piece.implies(&level))
    };
    first.forms.iter().zip(&second.forms).take_while(is_level).count()
}

/// Each loop after those inside it, with its depth and the numbers of the pieces under it.
fn list_loops<'a>(
    plans: &'a [Plan],
    depth: usize,
    count: &mut usize,
    loops: &mut Vec<(&'a Loop, usize, std::ops::Range<usize>)>,
) {
    for plan in plans {
        match plan {
            Plan::Statement(_) => *count += 1,
            Plan::Loop(around) => {
                let first = *count;
                list_loops(&around.body, depth + 1, count, loops);
                loops.push((around, depth, first..*count));
            }
        }
    }
}
