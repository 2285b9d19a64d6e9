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
use pleach_stree::Mapping;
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
        let rank = |piece: &Piece, access| piece.free.iter().filter(|&&free| self.moves(access, free)).count();
        let pairs = self.accesses(first).cartesian_product(self.accesses(second)).filter(|(a, b)| a.array == b.array);
        let shared =
            pairs.map(|(a, b)| (rank(first, a).min(rank(second, b)), self.program[a.array].role == Role::Temp));
        shared.max().filter(|&(rank, _)| rank > 0 && (is_linked || rank == first.free.len().max(second.free.len())))
    }

    fn join(&self, problem: &Problem, a: &Group, b: &Group, around: Around) -> Option<Group> {
        let (Move::Loop(first), Move::Loop(second)) = (&a.next, &b.next) else { return None };
        let members = a.members.iter().merge(&b.members).copied().collect_vec();
        let depth = a.problem.depth().max(b.problem.depth());
        // Under a strip of lanes, the loops between may be sequential at no loss.
        let most = match (first.is_parallel(), second.is_parallel()) {
            _ if matches!(around.point, Some(Mapping::Vector(_))) => Carries::Order,
            (true, true) => Carries::Updates,
            (false, false) if depth == 1 => Carries::Order,
            _ => return None,
        };
        // Lighter work follows the other's loop, and so does work that can take any.
        let follows = |group: &Group, other: &Group| {
            group.problem.depth() < depth || group.problem.edges.is_empty() && self.is_bound_to_lanes(other)
        };
        let mut options = vec![Vec::new(); members.len()];
        for (group, choice, is_free) in [(a, first, follows(a, b)), (b, second, follows(b, a))] {
            for ((member, piece), &index) in group.members.iter().zip(&group.problem.pieces).zip(&choice.indices) {
                let others = piece.free.iter().copied().filter(|&other| is_free && other != index);
                options[members.binary_search(member).ok()?] = [index].into_iter().chain(others).collect();
            }
        }
        let problem = problem.part(&members);
        let choice: Choice = self.search(&problem, &options, most)?;
        Some(Group { members, problem, next: Move::Loop(choice) })
    }

    /// Whether a group's next loop is its best for vectors, which it takes first only for want of another parallel one.
    fn is_bound_to_lanes(&self, group: &Group) -> bool {
        matches!(&group.next, Move::Loop(choice) if self.is_lane(&group.problem, choice))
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
