//! Finds a legal loop: one index of each piece, such that no dependence points backward along it.
//!
//! For `A[i, j] -= A[i, k]*A[k, j]` and `A[i, j] /= A[j, j]`, a loop over `k` of the first takes `j` of the second. Pluto
//! solves an integer program for each loop. Its answers are nearly always plain indices, and those can be found by
//! testing pairs (Acharya, Bondhugula and Cohen, "Polyhedral auto-transformation with no integer linear programming",
//! 2018). Skews are added where they are needed, in `wavefront`.

use super::Planner;
use super::problem::{Bond, Edge, Problem};
use itertools::Itertools;
use pleach_expr::Direction;

/// Pieces that must be further apart than this share nothing in the cache.
const FURTHEST_SHIFT: i128 = 32;

/// What iterations of a loop have to do with each other, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Carries {
    Nothing,
    /// They update elements that do not move with the loop.
    Updates,
    Order,
}

/// A legal loop.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    /// For each piece.
    pub indices: Vec<usize>,
    /// What the loop adds to each of them; empty if nothing.
    pub shifts: Vec<i128>,
    pub direction: Direction,
    pub carries: Carries,
}

impl Choice {
    pub fn new(indices: Vec<usize>, direction: Direction, carries: Carries) -> Self {
        Self { indices, shifts: Vec::new(), direction, carries }
    }
    pub fn is_parallel(&self) -> bool {
        self.carries < Carries::Order
    }
}

impl Planner<'_> {
    /// A loop over `index` of the main piece.
    pub(super) fn loop_over(&self, problem: &Problem, index: usize, most: Carries) -> Option<Choice> {
        let main = problem.main();
        let options = problem.pieces.iter().enumerate().map(|(position, piece)| {
            if position == main {
                return vec![index];
            }
            // A piece with fewer loops may run at one value of this one.
            let taken = (0..self.program[piece.equation].depth()).filter(|&index| piece.point != Some(index));
            let all = piece.free.iter().copied().chain(taken.filter(|_| piece.free.len() < problem.depth()));
            all.unique().sorted_by_key(|&other| other != index || !piece.free.contains(&other)).collect()
        });
        self.search(problem, &options.collect_vec(), most)
    }

    /// A loop that takes one of the `options` of each piece and carries no more than `most`, a parallel one if possible.
    pub(super) fn search(&self, problem: &Problem, options: &[Vec<usize>], most: Carries) -> Option<Choice> {
        let attempt = |direction: Option<Direction>| {
            let allows = |edge: &Edge, first: usize, second: usize| {
                let signs = edge.signs(first, second);
                match (edge.bond, direction) {
                    (Bond::Update, Some(_)) => true,
                    (Bond::Update, None) => {
                        let stays = |end: usize, index| !self.moves_target(&problem.pieces[end], index);
                        signs.is_level() || most > Carries::Nothing && stays(edge.from, first) && stays(edge.to, second)
                    }
                    (_, None) => signs.is_level(),
                    (_, Some(Direction::Ascending)) => !signs.backward,
                    (_, Some(Direction::Descending)) => !signs.forward,
                }
            };
            self.assign(problem, options, &allows)
        };
        if let Some(choice) = attempt(None).and_then(|indices| self.parallel(problem, indices)) {
            return Some(choice);
        }
        let directions = [Direction::Ascending, Direction::Descending].into_iter().filter(|_| most == Carries::Order);
        directions.filter_map(|direction| Some(Choice::new(attempt(Some(direction))?, direction, most))).next()
    }

    /// The loop over indices along which only updates meet, unless something else would see their partial results.
    fn parallel(&self, problem: &Problem, indices: Vec<usize>) -> Option<Choice> {
        let carried = problem.edges.iter().filter(|edge| !edge.signs(indices[edge.from], indices[edge.to]).is_level());
        let gathered = carried.flat_map(|edge| [edge.from, edge.to]).unique().collect_vec();
        let disturbs = |edge: &Edge| match (edge.bond, [edge.from, edge.to].map(|end| gathered.contains(&end))) {
            (Bond::Update, [first, second]) => first != second,
            (Bond::Order(updates), ends) => updates.into_iter().zip(ends).any(|(update, gathered)| update && gathered),
            (Bond::Storage(_), _) => false,
        };
        let carries = if gathered.is_empty() { Carries::Nothing } else { Carries::Updates };
        (!problem.edges.iter().any(disturbs)).then(|| Choice::new(indices, Direction::Ascending, carries))
    }

    /// A loop over these indices in which each piece runs just far enough ahead of those that need it.
    pub(super) fn shifted(&self, problem: &Problem, indices: Vec<usize>) -> Option<Choice> {
        problem.pieces.iter().map(|piece| piece.equation).all_unique().then_some(())?;
        self.spend(problem.edges.len())?;
        let lead = |edge: &Edge| Some((edge.from, edge.to, edge.distance(indices[edge.from], indices[edge.to])?));
        let leads = problem.ordering().map(lead).collect::<Option<Vec<_>>>()?;
        let mut shifts = vec![0; indices.len()];
        // Shortest paths, after Bellman and Ford.
        for _ in 0..=indices.len() {
            let before = shifts.clone();
            leads.iter().rev().for_each(|&(from, to, distance)| shifts[from] = shifts[from].min(shifts[to] + distance));
            if shifts == before {
                let is_near = shifts.iter().all(|&shift| shift >= -FURTHEST_SHIFT);
                return is_near
                    .then(|| Choice { shifts, ..Choice::new(indices, Direction::Ascending, Carries::Order) });
            }
        }
        None
    }

    /// Backtracks over the pieces, those with the fewest options first.
    fn assign(
        &self,
        problem: &Problem,
        options: &[Vec<usize>],
        allows: &impl Fn(&Edge, usize, usize) -> bool,
    ) -> Option<Vec<usize>> {
        let order = (0..options.len()).sorted_by_key(|&piece| options[piece].len()).collect_vec();
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &piece)| rank[piece] = position);
        let mut due = vec![Vec::new(); order.len()];
        problem.edges.iter().for_each(|edge| due[rank[edge.from].max(rank[edge.to])].push(edge));

        let (mut indices, mut tried) = (vec![0; order.len()], vec![0; order.len()]);
        let mut position = 0;
        while position < order.len() {
            self.spend(1 + due[position].len())?;
            let piece = order[position];
            let Some(&index) = options[piece].get(tried[position]) else {
                tried[position] = 0;
                position = position.checked_sub(1)?;
                continue;
            };
            (indices[piece], tried[position]) = (index, tried[position] + 1);
            let equation = problem.pieces[piece].equation;
            // A loop has one form for all the pieces of an equation.
            let mut twins = order[..position].iter().filter(|&&other| problem.pieces[other].equation == equation);
            if twins.all(|&twin| indices[twin] == index)
                && due[position].iter().all(|edge| allows(edge, indices[edge.from], indices[edge.to]))
            {
                position += 1;
            }
        }
        Some(indices)
    }
}
