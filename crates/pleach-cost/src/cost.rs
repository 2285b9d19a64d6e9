//! What each node of a schedule tree costs over a whole call.
//!
//! Flops and bytes add up from the leaves. Traffic is decided from the root down: the outermost loop whose one iteration
//! fits a cache loads what it touches once in each of its runs, as in the layer conditions of stencil codes.

use crate::counter::{Counter, Enclosure};
use crate::operations::Evaluations;
use crate::part::{Loads, Placed, footprint, iterations, loads};
use crate::storage::Storage;
use crate::working_set::large;
use crate::{Machine, Quantity, Sizes};
use itertools::Itertools;
use num_traits::ToPrimitive;
use pleach_expr::{ExprId, Polynomial, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Action, Guard, Program};
use pleach_space::{Conjunction, Count, Extent, Set};
use pleach_stree::{Buffer, Iteration, Kind, Leaf, Node, ScheduleTree};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The costs of a node and of all below it, over a whole call. They are computed once, for the whole tree.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// How often its body runs: the values of the loops around that, at which a statement below has an instance.
    pub iterations: Quantity,
    /// The instances of assignments, pushes and opaque statements. A `let` or a condition is neither.
    pub instances: Quantity,
    /// Operations on floats, but for changes of sign and what the scalar arguments alone decide.
    pub flops: Quantity,
    /// For each instance, the distinct elements that it reads, and its write, or three times that for an update.
    pub bytes_accessed: Quantity,
    /// The distinct bytes of arrays that it touches.
    pub footprint: Quantity,
    /// The bytes of the temps and packed copies that are allocated at and below it, for one thread.
    pub scratch: Quantity,
    /// An estimate of the distinct bytes that one run of its body touches.
    pub working_set: Polynomial,
    /// An estimate of the bytes that enter a cache which holds the working set, and nothing from outside the node.
    pub traffic_if_held: Quantity,
    /// Estimates of the bytes that enter the first-, second- and last-level cache. The last is the memory traffic. A
    /// working set that grows with an open size counts as too large.
    pub traffic: [Quantity; 3],
    /// The costs of the node's children, or of its leaves.
    pub children: Vec<Cost>,
}

impl Cost {
    /// The costs of the root of `tree`, as closed forms in the parameters that `sizes` leaves open.
    pub fn new(program: &Program, tree: &ScheduleTree, machine: &Machine, sizes: &Sizes) -> Self {
        let counter = Counter::new(program, sizes);
        let mut pricer = Pricer {
            counter: &counter,
            leaves: Vec::new(),
            loads: FxHashMap::default(),
            iterations: FxHashMap::default(),
        };
        let mut priced = pricer.node(&tree.root, &Place { certain: true, ..Place::default() });
        for (level, bytes) in [machine.l1_bytes, machine.l2_bytes, machine.l3_bytes].into_iter().enumerate() {
            pricer.traffic(&mut priced, Cache { level, bytes }, None);
        }
        priced.into_cost()
    }

    /// The costs of the node at the end of `path`. One more step picks a leaf.
    pub fn at(&self, path: &[usize]) -> Option<&Self> {
        path.iter().try_fold(self, |cost, &child| cost.children.get(child))
    }

    /// The estimated bytes that come from memory.
    pub fn memory_traffic(&self) -> &Quantity {
        &self.traffic[2]
    }

    /// Flops for each byte of memory traffic. With open sizes, what that tends to as they all grow alike.
    pub fn intensity(&self) -> Option<f64> {
        let [flops, bytes] =
            [&self.flops, self.memory_traffic()].map(|it| it.greatest_known().near(&large).smoothed().leading());
        let ratio = |size: i128| Some(flops.evaluate(&|_| size).to_f64()? / bytes.evaluate(&|_| size).to_f64()?);
        let (once, doubled) = (ratio(1)?, ratio(2)?);
        (once.is_finite() && doubled <= once).then_some(if doubled < once { 0.0 } else { once })
    }
}

#[derive(Clone, Copy)]
struct Cache {
    level: usize,
    bytes: usize,
}

/// What stands around a node.
#[derive(Clone, Default)]
struct Place<'a> {
    loops: Vec<&'a Iteration>,
    buffers: Vec<&'a Buffer>,
    /// What conditions on the sizes alone demand.
    sizes: Conjunction,
    /// Whether the data have no say in getting here.
    certain: bool,
}

/// A node whose traffic is yet to be found.
struct Priced {
    cost: Cost,
    leaves: Range<usize>,
    /// How many loops are around it.
    depth: usize,
    sizes: Conjunction,
    children: Vec<Priced>,
}

impl Priced {
    fn into_cost(self) -> Cost {
        Cost { children: self.children.into_iter().map(Self::into_cost).collect(), ..self.cost }
    }
}

struct Pricer<'a> {
    counter: &'a Counter<'a>,
    /// The leaves so far, in order.
    leaves: Vec<Placed<'a>>,
    /// By the leaves and the number of loops.
    loads: FxHashMap<(Range<usize>, usize), Loads>,
    iterations: FxHashMap<(Range<usize>, usize), Quantity>,
}

impl<'a> Pricer<'a> {
    fn node(&mut self, node: &'a Node, place: &Place<'a>) -> Priced {
        let (start, mut inner) = (self.leaves.len(), place.clone());
        let own = self.enter(node, &mut inner);
        let children = match &node.kind {
            Kind::Expressions(leaves) => leaves.iter().map(|leaf| self.leaf(leaf, &inner)).collect_vec(),
            _ => node.children.iter().map(|child| self.node(child, &inner)).collect(),
        };
        let sum =
            |pick: fn(&Cost) -> &Quantity| children.iter().map(|it| &it.cost).chain([&own]).map(pick).cloned().sum();
        let cost = Cost {
            instances: sum(|it| &it.instances),
            flops: sum(|it| &it.flops),
            bytes_accessed: sum(|it| &it.bytes_accessed),
            scratch: sum(|it| &it.scratch),
            ..Cost::default()
        };
        self.finish(cost, start, place.loops.len(), inner, children)
    }

    /// Moves `place` inside `node`, and gives what the node itself costs.
    fn enter(&self, node: &'a Node, place: &mut Place<'a>) -> Cost {
        match &node.kind {
            Kind::Iteration(iteration) => {
                let bounds = match (iteration.dynamic, iteration.source_depth()) {
                    (Some(Extent::Dynamic { lo, hi, .. }), Some(depth)) => self.control(node, &[lo, hi], depth, place),
                    _ => Cost::default(),
                };
                let scratch = self.packs(node, iteration, place);
                place.certain &= iteration.dynamic.is_none();
                place.loops.push(iteration);
                Cost { scratch, ..bounds }
            }
            Kind::Conditional(Guard { set: Some(set), .. }) => {
                if let ([piece], false) = (set.pieces(), set.mentions(|symbol| !symbol.is_param())) {
                    place.sizes = place.sizes.intersect(&piece.substitute(&|symbol| self.counter.sizes.form(symbol)));
                }
                Cost::default()
            }
            Kind::Conditional(mask) => {
                let cost = self.control(node, &[mask.condition], mask.depth, place);
                place.certain = false;
                cost
            }
            Kind::Allocation(buffers) => {
                let program = self.counter.program;
                place.buffers.extend(buffers);
                let in_memory = buffers.iter().filter(|buffer| buffer.stored_axes(program).next().is_some());
                let bytes =
                    in_memory.map(|it| Storage { program, array: it.array, buffer: Some(it) }.bytes(self.counter));
                Cost { scratch: bytes.sum(), ..Cost::default() }
            }
            _ => Cost::default(),
        }
    }

    /// The cost of a mask or of bounds, which are evaluated once for each value of the first `depth` indices.
    fn control(&self, node: &Node, roots: &[ExprId], depth: usize, place: &Place) -> Cost {
        let program = self.counter.program;
        let roots = roots.iter().copied().filter(|&root| !program.exprs.is_pure(root)).collect_vec();
        let Some(equation) = node.equations().next().map(|id| &program[id]) else { return Cost::default() };
        let below: Set = node.leaves().flat_map(|leaf| leaf.domain.pieces()).cloned().collect();
        let Enclosure { surely, maybe } =
            Enclosure::new(below, place.certain).project_out(|it| it >= Symbol::index(depth));
        let evaluations =
            Evaluations { counter: self.counter, equation, points: &maybe, depth, certain: surely == maybe };
        let (flops, bytes_accessed) = evaluations.of_values(&roots);
        Cost { flops, bytes_accessed, ..Cost::default() }
    }

    /// The bytes of the copies that a loop makes before it starts.
    fn packs(&self, node: &Node, iteration: &Iteration, place: &Place<'a>) -> Quantity {
        let copy = |&read| {
            let readers =
                node.leaves().filter(|leaf| self.counter.program.accesses(leaf.equation).any(|it| it.0 == read));
            let placed = readers.map(|leaf| self.place(leaf, place, |access| access == read)).collect_vec();
            Count::from(loads(self.counter, &placed, place.loops.len()).once).into()
        };
        iteration.packs.iter().map(copy).sum()
    }

    fn place(&self, leaf: &Leaf, place: &Place<'a>, wanted: impl Fn(pleach_scope::AccessId) -> bool) -> Placed<'a> {
        let schedule = place.loops.iter().map(|it| it.schedule.get(&leaf.equation).cloned().unwrap_or_default());
        Placed::new(self.counter, leaf, &schedule.collect_vec(), &place.buffers, wanted)
    }

    fn leaf(&mut self, leaf: &Leaf, place: &Place<'a>) -> Priced {
        let (program, equation) = (self.counter.program, &self.counter.program[leaf.equation]);
        let (depth, certain) = (equation.depth(), equation.is_certain());
        let evaluations = Evaluations { counter: self.counter, equation, points: &leaf.domain, depth, certain };
        let is_statement = match equation.action {
            Action::Assign { .. } => equation.accesses.last().is_some_and(|write| !program.is_scalar(write.array)),
            Action::Test(_) | Action::Take { .. } => false,
            Action::Opaque(_) | Action::Push { .. } => true,
        };
        let (flops, bytes_accessed) = evaluations.of_action();
        let instances = if is_statement { evaluations.count() } else { Quantity::default() };
        self.leaves.push(self.place(leaf, place, |id| program[program[id].array].role != Role::Stream));
        let cost = Cost { instances, flops, bytes_accessed, ..Cost::default() };
        self.finish(cost, self.leaves.len() - 1, place.loops.len(), Place { certain, ..place.clone() }, Vec::new())
    }

    /// Adds what does not add up over the leaves from `start` on, for a node under `depth` loops.
    fn finish(&mut self, mut cost: Cost, start: usize, depth: usize, body: Place, children: Vec<Priced>) -> Priced {
        let leaves = start..self.leaves.len();
        cost.iterations = match body.loops.len() {
            0 => Quantity::from(Count::from(Polynomial::constant(1))),
            depth => self
                .iterations
                .entry((leaves.clone(), depth))
                .or_insert_with(|| iterations(self.counter, &self.leaves[start..], depth))
                .clone(),
        }
        .if_it_runs(body.certain);
        cost.footprint = match &children[..] {
            [only] => only.cost.footprint.clone(),
            _ => footprint(self.counter, &self.leaves[start..]),
        };
        cost.working_set = self.loads(&leaves, body.loops.len()).once;
        let mut priced = Priced { cost, leaves, depth, sizes: body.sizes, children };
        priced.cost.traffic_if_held = self.moved(&priced, depth);
        priced
    }

    fn loads(&mut self, leaves: &Range<usize>, depth: usize) -> Loads {
        let entry = self.loads.entry((leaves.clone(), depth));
        entry.or_insert_with(|| loads(self.counter, &self.leaves[leaves.clone()], depth)).clone()
    }

    /// Finds the traffic into a cache. If a node above fits it, `settled` is the number of loops around that one.
    fn traffic(&mut self, node: &mut Priced, cache: Cache, settled: Option<usize>) {
        let held = node.cost.working_set.as_constant().and_then(|bytes| bytes.to_integer().to_usize());
        let fits = node.children.is_empty() || held.is_some_and(|bytes| bytes <= cache.bytes);
        let settled = settled.or(fits.then_some(node.depth));
        node.children.iter_mut().for_each(|child| self.traffic(child, cache, settled));
        node.cost.traffic[cache.level] = match settled {
            None => node.children.iter().map(|child| child.cost.traffic[cache.level].clone()).sum(),
            Some(depth) => self.moved(node, depth),
        };
    }

    /// The bytes that a node loads, if it does so once for each value of the first `depth` loops.
    fn moved(&mut self, node: &Priced, depth: usize) -> Quantity {
        let footprint = &node.cost.footprint;
        if depth == 0 && footprint.exact().is_some() {
            return footprint.clone();
        }
        self.loads(&node.leaves, depth).all.map(|estimate| {
            match (estimate.as_constant(), footprint.least.as_constant()) {
                (Some(estimate), Some(compulsory)) if estimate < compulsory => footprint.least.clone(),
                _ => estimate.terms().map(|(_, term)| (node.sizes.clone(), term.clone())).collect(),
            }
        })
    }
}
