//! Decides which components share their next loop.
//!
//! In `t[i] += A[i, j]*x[j]; y[j] += A[i, j]*t[i]` both want `i` outermost, and sharing it reads `A` from memory once
//! instead of twice. Pairs are joined in the order of the traffic that they save, and only if neither loses the loop that
//! it would have chosen alone (Kennedy, "Fast greedy weighted fusion", 2000).

use super::Planner;
use super::plan::{Around, Move};
use super::problem::{Piece, Problem};
use super::search::{Carries, Choice};
use itertools::Itertools;
use petgraph::algo::has_path_connecting;
use petgraph::graph::DiGraph;
use pleach_kernel::Role;
use std::cmp::Reverse;

/// Pieces that share their next loop, if they have one.
pub(super) struct Group {
    /// Their positions in the problem around, ascending.
    members: Vec<usize>,
    pub problem: Problem,
    pub next: Move,
}

impl Planner<'_> {
    /// The groups of a problem, in an order that keeps its dependences.
    pub(super) fn groups(&self, problem: &Problem, around: Around) -> Option<Vec<Group>> {
        let alone = |members: Vec<usize>| {
            let problem = problem.part(&members);
            Some(Group { next: self.choose(&problem, around)?, members, problem })
        };
        let mut groups = problem.components().into_iter().map(alone).collect::<Option<Vec<_>>>()?;
        let gains = problem.pieces.iter().enumerate().tuple_combinations().filter_map(|((a, first), (b, second))| {
            let is_linked = problem.edges.iter().any(|edge| [(a, b), (b, a)].contains(&(edge.from, edge.to)));
            Some((Reverse(self.shared_traffic(first, second, is_linked)?), b - a, a, b))
        });
        let mut candidates = gains.sorted().map(|(.., a, b)| (a, b)).collect_vec();
        loop {
            let count = groups.len();
            // A pair with a third group between them may come together once that has joined either.
            candidates.retain(|&(a, b)| {
                let [a, b] = [a, b].map(|piece| position_of(&groups, piece));
                let is_blocked = a != b && has_detour(problem, &groups, a, b);
                if let Some(joined) =
                    (a != b && !is_blocked).then(|| self.join(problem, &groups[a], &groups[b], around)).flatten()
                {
                    groups[a.min(b)] = joined;
                    groups.remove(a.max(b));
                }
                is_blocked
            });
            if groups.len() == count {
                return in_order(problem, groups);
            }
        }
    }

    /// How many loops move through the largest array that two pieces share, and whether that is a temp. Reading a
    /// smaller array in both is no reason to fuse.
    fn shared_traffic(&self, first: &Piece, second: &Piece, is_linked: bool) -> Option<(usize, bool)> {
        let pairs = self.accesses(first).cartesian_product(self.accesses(second)).filter(|(a, b)| a.array == b.array);
        let shared = pairs
            .map(|(a, b)| (self.rank(first, a).min(self.rank(second, b)), self.program[a.array].role == Role::Temp));
        shared.max().filter(|&(rank, _)| rank > 0 && (is_linked || rank == first.free.len().max(second.free.len())))
    }

    fn join(&self, problem: &Problem, a: &Group, b: &Group, around: Around) -> Option<Group> {
        let (Move::Loop(first), Move::Loop(second)) = (&a.next, &b.next) else { return None };
        let members = a.members.iter().merge(&b.members).copied().collect_vec();
        let depth = a.problem.depth().max(b.problem.depth());
        let mut options = vec![Vec::new(); members.len()];
        for (group, choice, other) in [(a, first, b), (b, second, a)] {
            for ((member, piece), &index) in group.members.iter().zip(&group.problem.pieces).zip(&choice.indices) {
                let others = self.alternatives(piece, group, other).into_iter().filter(|&other| other != index);
                options[members.binary_search(member).ok()?] = [index].into_iter().chain(others).collect();
            }
        }
        let most = match (first.is_parallel(), second.is_parallel()) {
            // Under a strip of lanes, the loops between may be sequential at no loss.
            _ if around.has_lanes() => Some(Carries::Order),
            (true, true) if depth == 1 => {
                let range = |group: &Group, choice: &Choice| group.problem.pieces[0].range(choice.indices[0]);
                (range(a, first) == range(b, second)).then_some(Carries::Updates)
            }
            (true, true) => Some(Carries::Updates),
            (false, false) if depth == 1 => Some(Carries::Order),
            _ => None,
        };
        // Where threads have a loop already, rows need not be parallel, and a temp can shrink to the few that are live.
        let is_row = |group: &Group, choice: &Choice| {
            group.problem.depth() == depth
                && (choice.carries == Carries::Nothing || !choice.shifts.is_empty())
                && !self.is_lane(&group.problem, choice)
        };
        let may_shift = around.threaded && around.point.is_none() && depth > 1 && is_row(a, first) && is_row(b, second);
        let problem = (most.is_some() || may_shift).then(|| problem.part(&members))?;
        let shifted = || may_shift.then(|| self.shifted(&problem, options.iter().map(|it| it[0]).collect()))?;
        let choice = most.and_then(|most| self.search(&problem, &options, most)).or_else(shifted)?;
        let walks = |group: &Group| {
            let own =
                itertools::izip!(&members, &problem.pieces, &choice.indices).filter(|it| group.members.contains(it.0));
            own.flat_map(|(_, piece, &index)| self.walks(piece, index)).collect_vec()
        };
        let (first, second) = (walks(a), walks(b));
        first.iter().any(|axis| second.contains(axis)).then_some(Group { members, problem, next: Move::Loop(choice) })
    }

    /// The indices that a piece may take to share the loop of `other`. Lighter work takes any. A sweep, which has a choice
    /// that a recurrence has not, takes any but its best for vectors, unless the other has had to do so too.
    fn alternatives(&self, piece: &Piece, group: &Group, other: &Group) -> Vec<usize> {
        let is_sweep = |group: &Group| group.problem.edges.iter().all(|edge| edge.from < edge.to);
        if group.problem.depth() < other.problem.depth() {
            piece.free.clone()
        } else if is_sweep(group) && !is_sweep(other) {
            let has_lanes = matches!(&other.next, Move::Loop(choice) if self.is_lane(&other.problem, choice));
            self.by_contiguity(piece).into_iter().dropping_back(usize::from(!has_lanes)).collect()
        } else {
            Vec::new()
        }
    }
}

fn position_of(groups: &[Group], piece: usize) -> usize {
    groups.iter().position(|group| group.members.contains(&piece)).expect("every piece is in a group")
}

/// The pairs of different groups of which the first must run first.
fn links(problem: &Problem, groups: &[Group]) -> Vec<(usize, usize)> {
    let group_of = (0..problem.pieces.len()).map(|piece| position_of(groups, piece)).collect_vec();
    let all = problem.ordering().map(|edge| (group_of[edge.from], group_of[edge.to]));
    all.filter(|(from, to)| from != to).sorted().dedup().collect()
}

/// Whether a third group must run between two.
fn has_detour(problem: &Problem, groups: &[Group], a: usize, b: usize) -> bool {
    let links = links(problem, groups).into_iter().filter(|link| ![(a, b), (b, a)].contains(link));
    let mut graph = DiGraph::<(), ()>::new();
    let nodes = groups.iter().map(|_| graph.add_node(())).collect_vec();
    graph.extend_with_edges(links.map(|(from, to)| (nodes[from], nodes[to])));
    [(a, b), (b, a)].into_iter().any(|(from, to)| has_path_connecting(&graph, nodes[from], nodes[to], None))
}

/// Takes next the earliest group that waits for no other.
fn in_order(problem: &Problem, groups: Vec<Group>) -> Option<Vec<Group>> {
    let mut links = links(problem, &groups);
    let mut waiting = groups.into_iter().enumerate().collect_vec();
    (0..waiting.len())
        .map(|_| {
            let ready = waiting.iter().position(|(number, _)| links.iter().all(|link| link.1 != *number))?;
            let (number, group) = waiting.remove(ready);
            links.retain(|link| link.0 != number);
            Some(group)
        })
        .collect()
}
