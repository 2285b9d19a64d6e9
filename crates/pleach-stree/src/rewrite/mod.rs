//! Rewrites of a tree. Each checks its own legality against the loops' properties, and changes nothing if it fails.

mod step;

pub use step::{Item, Loop, Rewrite, Statement};

use crate::{Buffer, Iteration, Kind, Mapping, Node, ScheduleTree, Sharing, Sync};
use itertools::Itertools;
use pleach_cluster::{Parallelism, Properties, Skewed};
use pleach_expr::Direction;
use pleach_scope::{EquationId, Program};

/// Why a rewrite is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Illegal {
    /// The path leads to no band of that many loops.
    #[error("there is no band of {0} directly nested loops here")]
    NoBand(usize),
    /// The sizes or the order make no sense.
    #[error("tile sizes must be positive, and an order must name each loop once")]
    BadArgument,
    /// A loop's iterations depend on each other.
    #[error("the loop over `{0}` is not known to be parallel")]
    NotParallel(String),
    /// A loop's bounds are not affine, or it is already mapped to threads or lanes.
    #[error("the loop over `{0}` has run-time bounds or is already mapped")]
    Fixed(String),
    /// A loop is not where its mapping needs it.
    #[error("the loop over `{0}` is inside another threaded loop, or has loops inside its vectors")]
    Misplaced(String),
}

impl ScheduleTree {
    /// Gives each iteration of the loop at `path` its own copy of the temps that keep it from being parallel.
    pub fn privatize(&mut self, path: &[usize]) -> Result<(), Illegal> {
        let Some(Node { kind: Kind::Iteration(iteration), children }) = self.node_mut(path) else {
            return Err(Illegal::NoBand(1));
        };
        let private = iteration.properties.take_private();
        if !private.is_empty() {
            let buffers = private.into_iter().map(Buffer::whole).collect();
            *children = vec![Node::new(Kind::Allocation(buffers), std::mem::take(children))];
        }
        Ok(())
    }

    /// Nests the loops of the band at `path` in a new order: `order[0]` names the one that becomes outermost.
    pub fn permute(&mut self, path: &[usize], order: &[usize]) -> Result<(), Illegal> {
        if !order.iter().copied().sorted().eq(0..order.len()) {
            return Err(Illegal::BadArgument);
        }
        self.replace_band(path, order.len(), |band| order.iter().map(|&member| band[member].clone()).collect())
    }

    /// Tiles the band at `path`: loops over tiles come first, one for each member that has a size, then the band.
    pub fn tile(&mut self, path: &[usize], sizes: &[Option<u32>]) -> Result<(), Illegal> {
        if sizes.contains(&Some(0)) {
            return Err(Illegal::BadArgument);
        }
        let tiles = |(member, size): (&Iteration, &Option<u32>)| {
            let size = i128::from((*size)?);
            Some(Iteration {
                name: format!("{}_tile", member.name),
                schedule: member.schedule.iter().map(|(&id, form)| (id, form.floor_div(size))).collect(),
                sub_iterators: Vec::new(),
                ..member.clone()
            })
        };
        self.replace_band(path, sizes.len(), |band| {
            band.iter().zip(sizes).filter_map(tiles).chain(band.iter().cloned()).collect()
        })
    }

    /// Tiles the outermost loop at `path`, which must be the one that `skewed` is of, in steps and along each of its axes.
    /// The tiles along the first axis become the stages of a pipeline, and the others its tasks.
    /// [`ScheduleTree::form_teams`] must follow.
    pub fn tile_time(&mut self, path: &[usize], skewed: &Skewed, sizes: &[u32]) -> Result<(), Illegal> {
        let is_outermost =
            (0..path.len()).all(|length| self.node(&path[..length]).is_some_and(|n| n.iteration().is_none()));
        let node = self.node_mut(path).filter(|_| is_outermost).ok_or(Illegal::NoBand(1))?;
        let time = node.iteration().ok_or(Illegal::NoBand(1))?.clone();
        if !node.equations().eq(skewed.forms().keys().copied())
            || sizes.contains(&0)
            || sizes.len() != skewed.forms()[0].len()
        {
            return Err(Illegal::BadArgument);
        }
        if let Some(mapped) = node.descendants().filter_map(Node::iteration).find(|it| it.mapping != Mapping::Serial) {
            return Err(Illegal::Fixed(mapped.name.clone()));
        }
        make_atomic(node, skewed.atomic());
        let tiles = |name: &str, axis: usize, mapping| {
            let schedule = skewed.forms().iter().map(|(&id, forms)| (id, forms[axis].floor_div(sizes[axis].into())));
            Kind::Iteration(Iteration {
                name: name.to_owned(),
                schedule: schedule.collect(),
                direction: Direction::Ascending,
                dynamic: None,
                sub_iterators: Vec::new(),
                properties: Properties::sequential(),
                mapping,
                packs: Vec::new(),
            })
        };
        let tasks = Mapping::Threads(Sharing::Pipeline);
        let strips = (2..sizes.len()).map(|axis| tiles("strip", axis, tasks));
        let kinds = [tiles(&format!("{}_tile", time.name), 0, tasks)].into_iter().chain(strips);
        for kind in kinds.chain([tiles("stage", 1, Mapping::Serial), Kind::Sync(Sync::Neighbours)]).rev() {
            let inner = std::mem::replace(node, Node::new(kind, Vec::new()));
            node.children.push(inner);
        }
        Ok(())
    }

    /// Deals the iterations of the loop at `path` to threads. [`ScheduleTree::form_teams`] must follow.
    pub fn parallelize(&mut self, program: &Program, path: &[usize], sharing: Sharing) -> Result<(), Illegal> {
        if sharing == Sharing::Pipeline {
            return Err(Illegal::BadArgument);
        }
        let threaded = |length: usize| self.node(&path[..length]).is_some_and(Node::is_threaded);
        let continues_band =
            |length: usize| threaded(length) && self.node(&path[..length]).is_some_and(|n| n.children.len() == 1);
        let above = (0..path.len()).skip_while(|&length| !threaded(length)).all(continues_band);
        let below = self.node(path).is_some_and(|node| !node.descendants().any(Node::is_threaded));
        self.map(program, path, Mapping::Threads(sharing), above && below)
    }

    /// Runs the iterations of the innermost loop at `path` as the lanes of vectors of `bytes` bytes.
    pub fn vectorize(&mut self, program: &Program, path: &[usize], bytes: usize) -> Result<(), Illegal> {
        if !bytes.is_power_of_two() || !(16..=64).contains(&bytes) {
            return Err(Illegal::BadArgument);
        }
        let innermost = self.node(path).is_some_and(|node| node.descendants().skip(1).all(|n| n.iteration().is_none()));
        self.map(program, path, Mapping::Vector(bytes), innermost)
    }

    fn map(&mut self, program: &Program, path: &[usize], mapping: Mapping, well_placed: bool) -> Result<(), Illegal> {
        let Some(Node { kind: Kind::Iteration(iteration), .. }) = self.node_mut(path) else {
            return Err(Illegal::NoBand(1));
        };
        let name = iteration.name.clone();
        if iteration.mapping != Mapping::Serial {
            return Err(Illegal::Fixed(name));
        }
        if !iteration.properties.private().is_empty() || !iteration.can_spread(program) {
            return Err(Illegal::NotParallel(name));
        }
        if !well_placed {
            return Err(Illegal::Misplaced(name));
        }
        iteration.mapping = mapping;
        Ok(())
    }

    /// Any order of a band's points is legal if no loop of it carries a dependence. One loop alone may be cut into
    /// strips whatever it carries.
    fn replace_band(
        &mut self,
        path: &[usize],
        length: usize,
        reshape: impl FnOnce(&[Iteration]) -> Vec<Iteration>,
    ) -> Result<(), Illegal> {
        let node = self.node_mut(path).ok_or(Illegal::NoBand(length))?;
        let band = node.band().take(length).cloned().collect_vec();
        if band.len() < length || length == 0 {
            return Err(Illegal::NoBand(length));
        }
        for member in &band {
            if member.dynamic.is_some() || member.mapping != Mapping::Serial {
                return Err(Illegal::Fixed(member.name.clone()));
            }
            if length > 1 && member.properties.parallelism() != Parallelism::Parallel {
                return Err(Illegal::NotParallel(member.name.clone()));
            }
        }
        let body = (1..length).fold(std::mem::take(&mut node.children), |mut only, _| only.remove(0).children);
        let wrap = |children, member| vec![Node::new(Kind::Iteration(member), children)];
        *node = reshape(&band).into_iter().rev().fold(body, wrap).remove(0);
        Ok(())
    }
}

fn make_atomic(node: &mut Node, equations: &[EquationId]) {
    if let Kind::Expressions(leaves) = &mut node.kind {
        leaves.iter_mut().for_each(|leaf| leaf.atomic |= equations.contains(&leaf.equation));
    }
    node.children.iter_mut().for_each(|child| make_atomic(child, equations));
}

impl Iteration {
    /// Whether threads or lanes can share the iterations, once each has its private temps.
    pub fn can_spread(&self, program: &Program) -> bool {
        self.properties == Properties::parallel() || self.properties.can_spread(program, self.outermost_index())
    }

    /// The depth of the outermost source index that the loop depends on.
    pub fn outermost_index(&self) -> usize {
        let mentions = |depth: &usize| {
            self.schedule.values().any(|form| form.mentions(|symbol| symbol == pleach_expr::Symbol::index(*depth)))
        };
        (0..pleach_kernel::limits::MAX_LOOP_DEPTH).find(mentions).unwrap_or(0)
    }
}
