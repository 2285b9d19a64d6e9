//! Decides which components share their next loop.
//!
//! In `t[i] += A[i, j]*x[j]; y[j] += A[i, j]*t[i]` both want `i` outermost, and sharing it reads `A` from memory once
//! instead of twice. Pairs are joined in the order of the traffic that they save, and only if neither loses the loop that
//! it would have chosen alone (Kennedy, "Fast greedy weighted fusion", 2000).

use super::Planner;
use super::plan::{Around, Move};
use super::problem::{Piece, Problem};
use super::search::{Carries, Choice};
use crate::MOST_SLIM_ROWS;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use pleach_cluster::rows_walked;
use pleach_expr::Affine;
use pleach_kernel::Role;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// Innermost loops whose ends differ by at most this may be one.
const WIDEST_EDGE: i128 = 2;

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
        let linked: FxHashSet<_> = problem.edges.iter().map(|it| (it.from.min(it.to), it.from.max(it.to))).collect();
        let gains = problem.pieces.iter().enumerate().tuple_combinations().filter_map(|((a, first), (b, second))| {
            Some((Reverse(self.shared_traffic(first, second, linked.contains(&(a, b)))?), b - a, a, b))
        });
        let mut candidates = gains.sorted().map(|(.., a, b)| (a, b)).collect_vec();
        let (mut order, mut refused) = (Order::new(problem, &groups), FxHashSet::default());
        loop {
            let count = groups.len();
            // A pair with a third group between them may come together once that has joined either.
            candidates.retain(|&(a, b)| {
                let (a, b) = (order.group_of[a], order.group_of[b]);
                let is_blocked = a != b && order.has_detour(a, b);
                if a != b
                    && !is_blocked
                    && refused.insert((a, b))
                    && let Some(joined) = self.join(problem, &groups[a], &groups[b], around)
                {
                    groups[a.min(b)] = joined;
                    groups.remove(a.max(b));
                    (order, refused) = (Order::new(problem, &groups), FxHashSet::default());
                }
                is_blocked
            });
            if groups.len() == count {
                return order.arrange(groups);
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
                (range(a, first) == range(b, second) || around.threaded && self.is_slim_chain(problem))
                    .then_some(Carries::Updates)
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

    /// Whether all of a row's pieces hand temps on over almost the same range, and together walk few rows. One loop then
    /// keeps memory busy all the time, which repays the scalars at its ends.
    fn is_slim_chain(&self, problem: &Problem) -> bool {
        let ends = |piece: &Piece| {
            let ranges = self.program[piece.equation].index_ranges(piece.free.iter().copied().exactly_one().ok()?)?;
            ranges.into_iter().exactly_one().ok()
        };
        let is_near = |a: &Affine, b: &Affine| (a - b).as_constant().is_some_and(|gap| gap.abs() <= WIDEST_EDGE);
        let equations = problem.pieces.iter().map(|piece| piece.equation).collect_vec();
        let Some(ranges) = problem.pieces.iter().map(ends).collect::<Option<Vec<_>>>() else { return false };
        ranges.iter().all(|(first, last)| is_near(first, &ranges[0].0) && is_near(last, &ranges[0].1))
            && !self.temps(equations.iter().copied()).is_empty()
            && rows_walked(self.program, &equations) <= MOST_SLIM_ROWS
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

/// Which groups must run before which.
struct Order {
    /// For each piece.
    group_of: Vec<usize>,
    /// For each group, those that it waits for, directly or through others.
    before: Vec<FixedBitSet>,
}

impl Order {
    fn new(problem: &Problem, groups: &[Group]) -> Self {
        let mut group_of = vec![0; problem.pieces.len()];
        for (position, group) in groups.iter().enumerate() {
            group.members.iter().for_each(|&member| group_of[member] = position);
        }
        let mut before = vec![FixedBitSet::with_capacity(groups.len()); groups.len()];
        let links = problem.ordering().map(|edge| (group_of[edge.from], group_of[edge.to]));
        links.filter(|(from, to)| from != to).for_each(|(from, to)| before[to].insert(from));
        // Warshall's closure.
        for middle in 0..groups.len() {
            let further = before[middle].clone();
            before.iter_mut().filter(|own| own.contains(middle)).for_each(|own| own.union_with(&further));
        }
        Self { group_of, before }
    }

    /// Whether a third group must run between two.
    fn has_detour(&self, a: usize, b: usize) -> bool {
        let leads = |from, to: usize| self.before[to].ones().any(|middle| self.before[middle].contains(from));
        leads(a, b) || leads(b, a)
    }

    /// Takes next the earliest group that waits for no other.
    fn arrange(&self, groups: Vec<Group>) -> Option<Vec<Group>> {
        let mut done = FixedBitSet::with_capacity(groups.len());
        let mut waiting = groups.into_iter().enumerate().collect_vec();
        (0..waiting.len())
            .map(|_| {
                let ready = waiting.iter().position(|(number, _)| self.before[*number].is_subset(&done))?;
                let (number, group) = waiting.remove(ready);
                done.insert(number);
                Some(group)
            })
            .collect()
    }
}
