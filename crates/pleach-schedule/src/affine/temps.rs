//! Expands temps before scheduling, so that reusing them orders nothing, and contracts them afterwards.
//!
//! The scalar of `for i, j { w = 0; for k { w += ... }; C[i, j] = w }` becomes `w[i, j]`, which frees the sum to be a matrix
//! product. A temp that would outgrow every argument is tied instead: its users keep those loops together, and it shrinks
//! again.

use super::Planner;
use super::plan::{Loop, Plan};
use super::problem::Piece;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_cluster::Cluster;
use pleach_expr::{Affine, ArrayId, Node};
use pleach_kernel::Role;
use pleach_scope::{Access, AccessId, EquationId, swap_instances};
use pleach_space::{Constraint, Set};
use pleach_stree::{MOST_SLOTS, Mapping, Sharing};
use std::cell::LazyCell;
use std::ops::Range;

/// A temp, and a source loop along which to expand it.
pub(super) struct Expansion {
    pub temp: ArrayId,
    /// A write of the temp under the loop.
    pub write: AccessId,
    pub depth: usize,
    pub is_tied: bool,
}

/// Temps of one name, and the loop at which they are contracted: that at `depth` around a piece. Pieces are numbered in the
/// order of the plan.
pub(super) struct Home {
    pub temps: Vec<ArrayId>,
    pub piece: usize,
    pub depth: usize,
}

/// A loop of the plan.
struct Place {
    mapping: Mapping,
    /// Whether a loop inside it has threads.
    has_threads: bool,
    depth: usize,
    under: Range<usize>,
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
        let (program, mut found) = (self.program, Vec::<Expansion>::new());
        let deepest =
            equations.iter().map(|&id| program[id].depth()).max().filter(|_| self.freedom.privatize).unwrap_or(0);
        for (temp, depth) in self.temps(equations.iter().copied()).into_iter().cartesian_product((0..deepest).rev()) {
            let stamp =
                |write: &AccessId| program[write.equation].space.intervals.get(depth).map(|interval| interval.stamp);
            for write in self.scope.writes(temp).iter().copied().filter(|write| stamp(write).is_some()).unique_by(stamp)
            {
                let body = &program.loop_body(write.equation, depth);
                if body.iter().any(|id| !equations.contains(id) && !self.scope.accesses_in(temp, *id).is_empty()) {
                    continue;
                }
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
                if (!is_tied || frees_loop()) && self.scope.is_reused(temp, body, depth) {
                    found.push(Expansion { temp, write, depth, is_tied });
                }
            }
        }
        found
    }

    /// The innermost loops that no value of a temp leaves.
    pub(super) fn contractions(&self, plans: &[Plan]) -> Vec<Home> {
        let pieces = plans.iter().flat_map(Plan::pieces).map(|(piece, _)| piece).collect_vec();
        let mut places = Vec::new();
        list_loops(plans, 0, &mut 0, &mut places);
        // A step names all the temps that were expanded from one.
        let mut families = IndexMap::<&str, Vec<ArrayId>>::new();
        for temp in self.temps(pieces.iter().map(|piece| piece.equation).filter(|_| self.freedom.privatize)) {
            families.entry(self.program.user_name(temp)).or_default().push(temp);
        }
        // A mask is tested as far out as it can be, which may be outside the storage.
        let masks =
            pieces.iter().flat_map(|piece| &self.program[piece.equation].guards).filter(|guard| guard.set.is_none());
        let masks = masks.map(|guard| guard.condition).unique().collect_vec();
        let is_tested = |family: &[ArrayId]| {
            masks.iter().any(|&mask| {
                self.program.exprs.any(mask, |node| matches!(node, Node::Load(array, _) if family.contains(array)))
            })
        };
        families
            .values()
            .filter(|family| !is_tested(family))
            .flat_map(|family| self.homes(family, &pieces, &places))
            .collect()
    }

    fn homes(&self, family: &[ArrayId], pieces: &[&Piece], places: &[Place]) -> Vec<Home> {
        let uses = |piece: &Piece, temp| !self.scope.accesses_in(temp, piece.equation).is_empty();
        let mut open = pieces.iter().positions(|piece| family.iter().any(|&temp| uses(piece, temp))).collect_vec();
        let (flows, mut homes) =
            (LazyCell::new(|| family.iter().flat_map(|&it| self.flows(it, pieces)).collect_vec()), Vec::new());
        let is_tied = family.iter().any(|temp| self.tied.contains_key(temp));
        for Place { mapping, has_threads, depth, under } in places {
            let users = open.iter().copied().filter(|user| under.contains(user)).collect_vec();
            // Storage that a whole team uses would part the team, and nothing may part a pipeline's tasks from its stages.
            if users.len() < 2 || *has_threads && !is_tied || *mapping == Mapping::Threads(Sharing::Pipeline) {
                continue;
            }
            let may_roll = *mapping == Mapping::Serial
                && users.len() == open.len()
                && matches!(family, &[temp] if self.slides(temp, &pieces[under.clone()], *depth));
            let stays = |flow: &Flow| match flow.ends.map(|end| under.contains(&end)) {
                [true, true] => flow.together > *depth || flow.together == *depth && may_roll,
                [first, second] => first == second,
            };
            if flows.iter().all(stays) {
                let temps = family.iter().copied().filter(|&temp| users.iter().any(|&user| uses(pieces[user], temp)));
                homes.push(Home { temps: temps.collect(), piece: users[0], depth: *depth });
                open.retain(|user| !under.contains(user));
            }
        }
        homes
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

    /// Where the values of a temp go. An end past the last piece is outside the region, or the temp's first zeros.
    fn flows(&self, temp: ArrayId, pieces: &[&Piece]) -> Vec<Flow> {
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
        flows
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

/// Lists each loop after those inside it. `count` is the number of the next piece.
fn list_loops(plans: &[Plan], depth: usize, count: &mut usize, places: &mut Vec<Place>) {
    for plan in plans {
        let (first, inside) = (*count, places.len());
        match plan {
            Plan::Statement(_) => *count += 1,
            Plan::Loop(Loop { mapping, body, .. }) => {
                list_loops(body, depth + 1, count, places);
                let has_threads = places[inside..].iter().any(|place| matches!(place.mapping, Mapping::Threads(_)));
                places.push(Place { mapping: *mapping, has_threads, depth, under: first..*count });
            }
        }
    }
}
