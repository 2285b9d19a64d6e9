//! The automatic scheduler. It reshapes a tree through the public rewrites only, so it cannot make it illegal.
//!
//! The outermost loops whose iterations are independent are ordered to suit the arrays' layouts, blocked for the cache and
//! dealt to threads. Innermost ones become vectors. Teams and barriers come last.

mod blocking;
mod time;

pub use time::{TimeTiling, plan_time_tiles};

use itertools::Itertools;
use pleach_cluster::Parallelism;
use pleach_cost::{Machine, trips, work};
use pleach_expr::{Affine, Symbol};
use pleach_scope::{Program, Scope};
use pleach_stree::{Illegal, Iteration, Node, Path, ScheduleTree, Sharing, Team};

/// The operations between two barriers from which on threads pay.
const WORK_FOR_THREADS: u64 = 60_000;
/// A loop with a constant number of trips below this is left to one thread, and to scalars.
const SHORT_LOOP: i128 = 8;
/// The points that a thread takes at a time from a loop that is also vectorized.
const STRIP: u32 = 1024;

/// What to schedule for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// The machine.
    pub machine: Machine,
    /// Take the paths meant for large problems at any size, with tiny, unequal tiles.
    pub stress: bool,
}

/// Tiles, threads and vectorizes a tree that came from clusters. An error is a fault of the scheduler.
pub fn schedule(scope: &Scope, tree: &mut ScheduleTree, tilings: &[TimeTiling], target: Target) -> Result<(), Illegal> {
    let program = scope.program();
    for TimeTiling { skewed, sizes } in tilings {
        let mut path =
            tree.path_to(*skewed.forms().keys().next().ok_or(Illegal::NoBand(1))?).ok_or(Illegal::NoBand(1))?;
        let is_loop = |length: &usize| tree.node(&path[..*length]).is_some_and(|node| node.iteration().is_some());
        path.truncate((0..path.len()).find(is_loop).unwrap_or(0));
        tree.tile_time(&path, skewed, sizes)?;
    }
    let mut scheduler = Scheduler { program, tree, target };
    scheduler.thread(&mut Path::new())?;
    scheduler.vectorize(&mut Path::new())?;
    tree.form_teams(scope, &|members| team(program, members, target));
    Ok(())
}

fn team(program: &Program, members: &[Node], target: Target) -> Team {
    fn gather(program: &Program, node: &Node, team: &mut Team) {
        match node.iteration() {
            Some(_) if node.is_threaded() => {
                let outermost = node.band().map(Iteration::outermost_index).min().unwrap_or(0);
                team.work.extend(work(program, node, outermost));
                team.threshold += WORK_FOR_THREADS;
            }
            _ => node.children.iter().for_each(|child| gather(program, child, team)),
        }
    }
    let mut team = Team::default();
    if !target.stress {
        members.iter().for_each(|member| gather(program, member, &mut team));
    }
    team
}

/// The forms of the constraints on the instances under a node.
fn forms(node: &Node) -> impl Iterator<Item = &Affine> {
    let pieces = node.leaves().flat_map(|leaf| leaf.domain.pieces());
    pieces.flat_map(|piece| piece.constraints()).map(|constraint| constraint.form())
}

struct Scheduler<'a> {
    program: &'a Program,
    tree: &'a mut ScheduleTree,
    target: Target,
}

impl Scheduler<'_> {
    fn node(&self, path: &[usize]) -> &Node {
        self.tree.node(path).expect("the scheduler follows the tree")
    }

    fn each_child(
        &mut self,
        path: &mut Path,
        visit: fn(&mut Self, &mut Path) -> Result<(), Illegal>,
    ) -> Result<(), Illegal> {
        for child in 0..self.node(path).children.len() {
            path.push(child);
            visit(self, path)?;
            path.pop();
        }
        Ok(())
    }

    fn is_short(&self, iteration: &Iteration) -> bool {
        let trips = |&id| trips(&self.program[id], iteration.source_depth()?)?.as_constant();
        !self.target.stress && iteration.schedule.keys().all(|id| trips(id).is_some_and(|trips| trips < SHORT_LOOP))
    }

    /// Whether the loop is one row of a matrix computation, as in a triangular solve. Such rows are too short for threads
    /// at the sizes that the nest can be run at, and being ready for threads would cost more than the row itself. A row
    /// that is all of a time step may be long.
    fn is_fine_grained(&self, path: &[usize]) -> bool {
        let node = self.node(path);
        let Ok(only) = node.descendants().filter_map(Node::iteration).exactly_one() else { return false };
        let gathers = |iteration: &Iteration| !iteration.properties.reductions().is_empty();
        let around = (0..path.len()).filter_map(|length| self.node(&path[..length]).iteration()).collect_vec();
        let has = |form: &Affine, depth| form.coefficient(Symbol::index(depth)) != 0;
        let is_triangular = |form: &Affine| has(form, around.len()) && (0..around.len()).any(|depth| has(form, depth));
        !self.target.stress
            && !around.is_empty()
            && (gathers(only) || around.iter().copied().any(gathers) || forms(node).any(is_triangular))
    }

    /// Finds the outermost loops that threads can share.
    fn thread(&mut self, path: &mut Path) -> Result<(), Illegal> {
        match self.node(path).iteration() {
            Some(iteration) if iteration.is_pipelined() => Ok(()),
            Some(iteration)
                if iteration.can_spread(self.program) && !self.is_short(iteration) && !self.is_fine_grained(path) =>
            {
                self.spread(path)
            }
            _ => self.each_child(path, Self::thread),
        }
    }

    fn spread(&mut self, path: &mut Path) -> Result<(), Illegal> {
        self.tree.privatize(path)?;
        let is_free = |it: &&Iteration| it.dynamic.is_none() && it.properties.parallelism() == Parallelism::Parallel;
        let free = self.node(path).band().take_while(is_free).count();
        let loops = self.node(path).descendants().filter_map(Node::iteration).count();
        let mut shared = 1;
        if loops == 1 {
            if self.node(path).band().all(|only| only.dynamic.is_none()) {
                self.tree.tile(path, &[Some(if self.target.stress { 19 } else { STRIP })])?;
            }
        } else if free == loops {
            self.tree.permute(path, &blocking::order(self.program, self.node(path)))?;
            let sizes = blocking::tile_sizes(self.program, self.node(path), self.target);
            self.tree.tile(path, &sizes)?;
            shared = (sizes.iter().flatten().count() + free - 1).min(2);
        } else if free > 1 {
            shared = 2;
        }
        let sharing = if self.is_uneven(self.node(path)) { Sharing::Cyclic } else { Sharing::Blocks };
        for member in 0..shared {
            self.tree.parallelize(self.program, &[&path[..], &vec![0; member]].concat(), sharing)?;
        }
        Ok(())
    }

    /// Whether the loop's index bounds a loop inside it, as in a triangle.
    fn is_uneven(&self, node: &Node) -> bool {
        let depth = node.band().map(Iteration::outermost_index).next().unwrap_or(0);
        forms(node).any(|form| {
            let bounds_inner = |symbol| matches!(symbol, Symbol::Index(d) if d as usize > depth);
            form.coefficient(Symbol::index(depth)) != 0
                && form.mentions(bounds_inner)
                && !form.mentions_in_floor(|symbol| !symbol.is_param())
        })
    }

    fn vectorize(&mut self, path: &mut Path) -> Result<(), Illegal> {
        let node = self.node(path);
        match node.descendants().filter_map(Node::iteration).exactly_one().ok().filter(|_| node.iteration().is_some()) {
            Some(iteration) => {
                let fits_registers = iteration.properties.private().iter().all(|&a| self.program[a].axes.is_empty());
                if !node.is_threaded()
                    && iteration.can_spread(self.program)
                    && fits_registers
                    && !self.is_short(iteration)
                {
                    self.tree.privatize(path)?;
                    self.tree.vectorize(self.program, path, self.target.machine.vector_bytes)?;
                }
                Ok(())
            }
            None => self.each_child(path, Self::vectorize),
        }
    }
}
