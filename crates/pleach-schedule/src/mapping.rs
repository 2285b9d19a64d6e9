//! The default mapping, which goes by the properties that clusterization found.
//!
//! The outermost loops whose iterations are independent are ordered to suit the arrays' layouts, blocked for the cache and
//! dealt to threads. Innermost ones become vectors.

use crate::{Target, blocking, is_uneven, thinning};
use itertools::Itertools;
use pleach_cluster::{Parallelism, Properties};
use pleach_expr::{Affine, Node as Expr};
use pleach_scope::{Action, EquationId, Program, Ranking};
use pleach_stree::{Illegal, Iteration, Leaf, Loop, Mapping, Node, Path, Rewrite, Schedule, Sharing};

/// The points that a thread takes at a time from a loop that is also vectorized.
const STRIP: u32 = 4096;

/// Which loops to map.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whose {
    /// Those that hold a source statement, in the nests that no other pass has mapped.
    Source,
    /// Those that hold only equations which passes have added, and which steps therefore do not name.
    Added,
}

pub(crate) struct Mapper<'a> {
    pub schedule: &'a mut Schedule,
    pub target: Target,
    pub whose: Whose,
}

impl Mapper<'_> {
    pub fn run(&mut self) -> Result<(), Illegal> {
        let is_mapped = |it: &Iteration| it.mapping != Mapping::Serial && !it.is_pipelined();
        for nest in 0..self.node(&[]).children.len() {
            if self.whose == Whose::Added
                || !self.node(&[nest]).descendants().filter_map(Node::iteration).any(is_mapped)
            {
                self.thread(&mut vec![nest])?;
                if self.whose == Whose::Source {
                    thinning::thin(self.schedule, &[nest], self.target)?;
                }
                self.vectorize(&mut vec![nest])?;
                self.unfold(&mut vec![nest])?;
            }
        }
        Ok(())
    }

    fn program(&self) -> &Program {
        self.schedule.program()
    }

    fn node(&self, path: &[usize]) -> &Node {
        self.schedule.tree().node(path).expect("the scheduler follows the tree")
    }

    fn named(&self, path: &[usize]) -> Loop {
        self.schedule.loop_at(path).expect("the path leads to a loop")
    }

    /// Whether the loop at `path` is one of those to map, and threads or lanes can share it.
    fn is_open(&self, path: &[usize]) -> bool {
        let node = self.node(path);
        let is_added = node.equations().all(|id| self.program()[id].name.is_none());
        is_added == (self.whose == Whose::Added)
            && node.iteration().is_some_and(|it| it.can_spread(self.program()) && !self.is_short(it))
    }

    fn privatize(&mut self, path: &[usize]) -> Result<(), Illegal> {
        let temps = self.node(path).iteration().into_iter().flat_map(|iteration| iteration.properties.private());
        let steps =
            temps.map(|&temp| Rewrite::Privatize { at: self.named(path), temp: self.program()[temp].name.clone() });
        steps.collect_vec().into_iter().try_for_each(|step| self.schedule.draft(step))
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
        let trips = |&id: &EquationId| self.program()[id].trips(iteration.source_depth()?)?.as_constant();
        iteration.schedule.keys().all(|id| self.target.is_short(trips(id)))
    }

    /// Whether the loop is one row of a matrix computation, as in a triangular solve. Such rows are too short for threads
    /// at the sizes that the nest can be run at, and being ready for threads would cost more than the row itself. A row
    /// that is all of a time step may be long.
    fn is_fine_grained(&self, path: &[usize]) -> bool {
        let node = self.node(path);
        let Ok(only) = node.descendants().filter_map(Node::iteration).exactly_one() else { return false };
        let gathers = |iteration: &Iteration| !iteration.properties.reductions().is_empty();
        let around = (0..path.len()).filter_map(|length| self.node(&path[..length]).iteration()).collect_vec();
        let is_triangular = |leaf: &Leaf| is_uneven(&leaf.domain, around.len(), |outer| outer < around.len());
        !self.target.stress
            && !around.is_empty()
            && (gathers(only) || around.iter().copied().any(gathers) || node.leaves().any(is_triangular))
    }

    /// Finds the outermost loops that threads can share.
    fn thread(&mut self, path: &mut Path) -> Result<(), Illegal> {
        match self.node(path).iteration() {
            Some(iteration) if iteration.mapping != Mapping::Serial => Ok(()),
            Some(_) if self.takes_workers(path) => {
                self.schedule.draft(Rewrite::Parallelize(self.named(path), Sharing::Blocks))
            }
            Some(_) if self.is_open(path) && !self.is_fine_grained(path) => self.spread(path),
            _ => self.each_child(path, Self::thread),
        }
    }

    /// Whether the loop at `path` is that of a `consume` which several workers can share.
    fn takes_workers(&self, path: &[usize]) -> bool {
        let program = self.program();
        let Some(consume) = self.node(path).consume(program) else { return false };
        self.whose == Whose::Source
            && consume.from.workers.is_none_or(|most| program.exprs[most] != Expr::Int(1))
            && consume.obstacle(|access| program.is_scalar(program[access].array)).is_none()
    }

    fn spread(&mut self, path: &mut Path) -> Result<(), Illegal> {
        self.privatize(path)?;
        let is_free = |it: &&Iteration| it.dynamic.is_none() && it.properties.parallelism() == Parallelism::Parallel;
        let free = self.node(path).band().take_while(is_free).count();
        let loops = self.node(path).descendants().filter_map(Node::iteration).count();
        let mut shared = 1;
        if loops == 1 {
            if self.node(path).band().all(|only| only.dynamic.is_none()) {
                let Loop { around, name } = self.named(path);
                self.schedule
                    .draft(Rewrite::Tile(around, vec![(name, if self.target.stress { 19 } else { STRIP })]))?;
            }
        } else if free == loops {
            shared = (self.block(path)? + free - 1).min(2);
        } else if free > 1 {
            shared = 2;
        }
        let index = self.node(path).iteration().map_or(0, Iteration::outermost_index);
        let is_triangular = |leaf: &Leaf| is_uneven(&leaf.domain, index, |inner| inner > index);
        let sharing = if self.node(path).leaves().any(is_triangular) { Sharing::Cyclic } else { Sharing::Blocks };
        for member in 0..shared {
            self.schedule.draft(Rewrite::Parallelize(self.named(&[&path[..], &vec![0; member]].concat()), sharing))?;
        }
        Ok(())
    }

    /// Orders and tiles a band of parallel loops. Returns how many loops over tiles now come first.
    fn block(&mut self, path: &[usize]) -> Result<usize, Illegal> {
        self.reorder(path, blocking::order(self.program(), self.node(path)))?;
        let sizes = blocking::tile_sizes(self.program(), self.node(path), self.target);
        let Some(whole) = sizes.iter().position(Option::is_some) else { return Ok(0) };
        let tiles =
            self.node(path).band().zip(sizes).filter_map(|(it, size)| Some((it.name.clone(), size?))).collect_vec();
        let count = tiles.len();
        self.schedule.draft(Rewrite::Tile(self.named(path).around, tiles))?;
        self.reorder(path, (whole..whole + count).chain(0..whole).collect())?;
        Ok(count)
    }

    /// Nests the leading loops of a band in a new order: `order[0]` names the one that becomes outermost.
    fn reorder(&mut self, path: &[usize], order: Vec<usize>) -> Result<(), Illegal> {
        if order.is_sorted() {
            return Ok(());
        }
        let band = self.node(path).band().collect_vec();
        let names = order.into_iter().map(|member| band[member].name.clone()).collect();
        self.schedule.draft(Rewrite::Interchange(self.named(path).around, names))
    }

    /// The ranks of a folded axis alternate between its ends, and walk the upper half backward, which prefetchers miss.
    fn unfold(&mut self, path: &mut Path) -> Result<(), Illegal> {
        let is_rank = |(&id, form): (&EquationId, &Affine)| {
            self.program()[id].landmarks.iter().any(|it| it.ranking != Ranking::Straight && it.rank == *form)
        };
        let is_folded = |it: &Iteration| {
            it.mapping == Mapping::Serial && it.properties == Properties::parallel() && it.schedule.iter().all(is_rank)
        };
        if self.node(path).iteration().is_some_and(is_folded) && self.is_open(path) {
            self.schedule.draft(Rewrite::Unfold(self.named(path)))?;
        }
        self.each_child(path, Self::unfold)
    }

    fn vectorize(&mut self, path: &mut Path) -> Result<(), Illegal> {
        let node = self.node(path);
        match node.iteration() {
            Some(iteration) if !matches!(iteration.mapping, Mapping::Serial | Mapping::Threads(_)) => Ok(()),
            Some(iteration) if node.descendants().filter_map(Node::iteration).count() == 1 => {
                let fits_registers = iteration.properties.private().iter().all(|&a| self.program()[a].axes.is_empty());
                let pushes = node.equations().any(|id| matches!(self.program()[id].action, Action::Push { .. }));
                if !node.is_threaded() && self.is_open(path) && fits_registers && !pushes {
                    self.privatize(path)?;
                    self.schedule.draft(Rewrite::Vectorize(self.named(path), self.target.machine.vector_bytes))?;
                }
                Ok(())
            }
            _ => self.each_child(path, Self::vectorize),
        }
    }
}
