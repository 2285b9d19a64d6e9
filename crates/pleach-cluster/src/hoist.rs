//! Time-invariant hoisting: what no trip of an outer loop changes is computed once, into a temp, where that pays.
//!
//! ```text
//! for t { forall x { u[t+1, x] = u[t, x]*cos(a[x])*sin(b[x]) } }
//!     =>     forall x { w[x] = cos(a[x])*sin(b[x]) }   for t { forall x { u[t+1, x] = u[t, x]*w[x] } }
//! ```
//!
//! Each invariant shape that is needed is either read from an array, which costs a stream, or computed, which costs its
//! operations and needs its operands. The cheapest choice for a whole sweep is a minimum cut.

use crate::keep::{Extents, Keep, assign, axes};
use crate::shape::{Place, STREAM, Shapes};
use crate::sweep::{Room, Sweep, outermost_loops, sweeps};
use indexmap::IndexMap;
use itertools::Itertools;
use petgraph::algo::dinics;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef, Walker};
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Exprs, Node, Rewritten, Symbol};
use pleach_scope::{Equation, EquationId, Program};
use pleach_space::{Conjunction, Stamp};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// What a temp costs beyond an input's stream, as it must be allocated and filled. A lone division is cheaper.
const UPKEEP: u64 = 8;
/// What an array costs that lacks a dimension of the box, and so stays in the cache.
const CACHED: u64 = 2;
/// No cut is sought among more shapes.
const MOST_SHAPES: usize = 4096;
/// No more invariant factors of a product are gathered.
const MOST_GATHERED: usize = 8;
/// The capacity of an edge that is never cut.
const FIRM: u64 = 1 << 40;

/// Computes costly invariants of each outermost loop before that loop, in at most `budget` temps.
pub fn hoist_invariants(program: &mut Program, budget: usize) {
    let loops = outermost_loops(program);
    let mut hoister = Hoister { stamps: program.fresh_stamps(), added: Vec::new(), budget };
    let sweeps = sweeps(program).into_iter().filter(|sweep| sweep.outer > 0);
    for (position, sweeps) in &sweeps.chunk_by(|it| loops.partition_point(|run| run.end <= it.equations[0].index())) {
        let run = loops[position].clone();
        let accesses = program.equations[run.clone()].iter().flat_map(|equation| &equation.accesses);
        let written = accesses.filter(|access| access.mode.writes()).map(|access| access.array).collect();
        sweeps.for_each(|sweep| hoister.hoist(program, &sweep, run.start, &written));
    }
    for (earlier, added) in hoister.added.into_iter().enumerate() {
        program.equations.insert(added.before + earlier, added.equation);
        program.refresh(EquationId::new(added.before + earlier));
    }
}

/// A new equation and its temp.
struct Added {
    /// The position of the first equation of the loop.
    before: usize,
    equation: Equation,
    value: ExprId,
    temp: ArrayId,
    extents: Extents,
}

struct Hoister<S> {
    stamps: S,
    added: Vec<Added>,
    budget: usize,
}

impl<S: Iterator<Item = Stamp>> Hoister<S> {
    fn hoist(&mut self, program: &mut Program, sweep: &Sweep, before: usize, written: &FxHashSet<ArrayId>) {
        // Work that only some trips do may be too rare to repay a temp.
        if program[sweep.equations[0]].guards.iter().any(|guard| (1..=sweep.outer).contains(&guard.depth)) {
            return;
        }
        let changes = |node: &Node| match *node {
            Node::Load(array, _) => written.contains(&array),
            Node::Var(Symbol::Index(depth)) => (depth as usize) < sweep.outer,
            _ => false,
        };
        let written_values = sweep.values(program);
        let mut shapes = Shapes::new(program, sweep, &written_values, changes);
        let values = gather(&mut program.exprs, &shapes, &written_values);
        if values != written_values {
            shapes = Shapes::new(program, sweep, &values, changes);
        }
        let chosen = choose(program, sweep, &shapes, &values, self.budget - self.added.len());
        if chosen.is_empty() {
            return;
        }
        let Ok(runs) = sweep.rest.project_out(|symbol| !symbol.is_param()) else { return };
        let [runs] = runs.pieces() else { return };
        let mut reads = Rewritten::default();
        for (user, copies) in chosen {
            let keep = Keep::new(&mut program.exprs, sweep, &shapes, &copies, user, 0);
            let temp = self.reuse(program, &keep, before, runs).unwrap_or_else(|| {
                let (extents, temp) = (keep.extents(program), keep.declare(program, "invariant"));
                let equation = keep.equation(program, temp, runs, &mut self.stamps);
                self.added.push(Added { before, equation, value: keep.value, temp, extents });
                temp
            });
            reads.extend(keep.reads(&mut program.exprs, temp));
        }
        sweep.equations.iter().zip(values).for_each(|(&id, value)| assign(program, id, value, &mut reads));
    }

    /// The temp in which another sweep of the loop keeps the same value, grown to serve this one too.
    fn reuse(&mut self, program: &mut Program, keep: &Keep, before: usize, runs: &Conjunction) -> Option<ArrayId> {
        let mut of_loop = self.added.iter_mut().rev().take_while(|added| added.before == before);
        let added = of_loop.find(|added| added.value == keep.value)?;
        let outermost =
            |a: &Affine, b: Affine, sign: i128| Some(if (a - &b).as_constant()? * sign > 0 { a.clone() } else { b });
        let hull = added.extents.iter().zip(keep.extents(program));
        let hull = hull.map(|(old, new)| outermost(&old.0, new.0, -1).zip(outermost(&old.1, new.1, 1)));
        let extents = hull.collect::<Option<_>>()?;
        let domain = added.equation.domain.union(&keep.domain(runs).into()).coalesce();
        (domain.pieces().len() <= 2).then(|| {
            program.arrays[added.temp.index()].axes = axes(&extents, &mut program.exprs);
            (added.equation.domain, added.extents) = (domain, extents);
            added.temp
        })
    }
}

/// A product as its invariant factors, each with whether it divides, and the rest.
#[derive(Clone, Default)]
struct Split {
    invariant: SmallVec<[(ExprId, bool); 4]>,
    rest: Option<ExprId>,
}

/// Regroups the products that change from trip to trip, so that the invariant factors of each make one node.
fn gather(exprs: &mut Exprs, shapes: &Shapes, roots: &[ExprId]) -> Vec<ExprId> {
    let (mut splits, mut built) = (FxHashMap::<ExprId, Split>::default(), Rewritten::default());
    let mut slow = FxHashSet::default();
    for &id in &shapes.order {
        let place = shapes.place(id);
        let is_invariant = |id| shapes.place(id).is_some_and(|place| place.dimensions != 0);
        let (node, operands) = (exprs[id].clone(), exprs[id].operands());
        if place.is_some() && (shapes.cost(exprs, id) > 1 || operands.iter().any(|it| slow.contains(it))) {
            slow.insert(id);
        }
        let new = |id: ExprId| built.get(&id).copied().unwrap_or(id);
        let whole = |id, divides| match is_invariant(id) {
            true => Split { invariant: [(id, divides)].into_iter().collect(), rest: None },
            false => Split { invariant: SmallVec::new(), rest: Some(new(id)) },
        };
        if let Node::Binary(op @ (BinaryOp::Mul | BinaryOp::Div), a, b) = node
            && exprs.ty(id).is_float()
            && [a, b].iter().any(|it| is_invariant(*it) || splits.contains_key(it))
        {
            let split = |id| splits.get(&id).filter(|it| it.invariant.len() <= MOST_GATHERED).cloned();
            let mut left = split(a).unwrap_or_else(|| whole(a, false));
            let right = split(b).filter(|_| op == BinaryOp::Mul).unwrap_or_else(|| whole(b, op == BinaryOp::Div));
            left.invariant.extend(right.invariant);
            left.rest = right.rest.map(|factor| apply(exprs, left.rest, (factor, op == BinaryOp::Div))).or(left.rest);
            let is_regrouped = place.is_none() && !matches!(left.invariant[..], [] | [(_, false)]);
            if is_regrouped {
                // The costly factors come first, as other products are likely to share them.
                let factors = left.invariant.iter().sorted_by_key(|(id, divides)| !divides && !slow.contains(id));
                let group = factors.fold(None, |product, &factor| Some(apply(exprs, product, factor)));
                let product = apply(exprs, left.rest, (group.expect("a factor is invariant"), false));
                splits.insert(id, left);
                built.insert(id, product);
                continue;
            }
            splits.insert(id, left);
        }
        if !matches!(node, Node::Load(..)) && operands.iter().any(|operand| built.contains_key(operand)) {
            let rebuilt = exprs.with_operands(id, &operands.into_iter().map(new).collect_vec());
            built.insert(id, rebuilt);
        }
    }
    roots.iter().map(|root| *built.get(root).unwrap_or(root)).collect()
}

/// A product, which is 1 if there is none, times or over a factor.
fn apply(exprs: &mut Exprs, product: Option<ExprId>, (factor, divides): (ExprId, bool)) -> ExprId {
    let op = if divides { BinaryOp::Div } else { BinaryOp::Mul };
    let product = product.or_else(|| divides.then(|| exprs.real(1.into(), exprs.ty(factor))));
    product.map_or(factor, |product| exprs.binary(op, product, factor))
}

/// The copies of each shape that is to be kept, with their first user.
fn choose(
    program: &Program,
    sweep: &Sweep,
    shapes: &Shapes,
    values: &[ExprId],
    budget: usize,
) -> Vec<(EquationId, Vec<ExprId>)> {
    let exprs = &program.exprs;
    let is_work = |copies: &[ExprId]| !matches!(exprs[copies[0]], Node::Load(..)) && shapes.cost(exprs, copies[0]) > 0;
    if shapes.copies().len() > MOST_SHAPES || !shapes.copies().any(is_work) {
        return Vec::new();
    }
    let room = sweep.room(program);
    let attempt = |upkeep| {
        let stored = Cut { exprs, sweep, shapes, room: &room, upkeep }.stored(values);
        let is_kept = |id| shapes.place(id).is_some_and(|place| stored.contains(&place.shape));
        let (mut kept, mut seen) = (IndexMap::<u32, (EquationId, Vec<ExprId>)>::new(), FxHashSet::default());
        for (&user, &value) in sweep.equations.iter().zip(values).filter(|_| !stored.is_empty()) {
            let above = exprs.post_order_until([value], is_kept);
            let reached = above.into_iter().flat_map(|id| exprs[id].operands()).chain([value]);
            for id in reached.filter(|&id| is_kept(id) && seen.insert(id)) {
                let shape = shapes.place(id).expect("it is kept").shape;
                kept.entry(shape).or_insert((user, Vec::new())).1.push(id);
            }
        }
        kept.into_values().collect_vec()
    };
    // Temps grow dearer until they fit.
    (0..6)
        .map(|round| attempt(UPKEEP << (2 * round)))
        .find(|kept| kept.len() <= room.temps.min(budget))
        .unwrap_or_default()
}

/// The choice between reading and computing, as a network. Each shape has a node that is on the source's side if it is
/// needed, and one that is if it is computed.
struct Cut<'a> {
    exprs: &'a Exprs,
    sweep: &'a Sweep,
    shapes: &'a Shapes,
    room: &'a Room,
    upkeep: u64,
}

impl Cut<'_> {
    const SOURCE: u32 = 0;
    const SINK: u32 = 1;

    fn needed(shape: u32) -> u32 {
        2 + 2 * shape
    }

    fn computed(shape: u32) -> u32 {
        3 + 2 * shape
    }

    fn varying(&self, id: ExprId) -> Option<Place> {
        self.shapes.place(id).filter(|place| place.dimensions != 0)
    }

    /// The edges that make `from` need each of `ids`.
    fn needs(&self, from: u32, ids: impl Iterator<Item = ExprId>) -> impl Iterator<Item = (u32, u32, u64)> {
        let shapes = ids.filter_map(|id| self.varying(id)).map(|place| place.shape).sorted_unstable().dedup();
        shapes.map(move |shape| (from, Self::needed(shape), FIRM))
    }

    fn network(&self, values: &[ExprId]) -> DiGraph<(), u64> {
        let Self { exprs, shapes, .. } = *self;
        let changing = shapes.order.iter().filter(|&&id| shapes.place(id).is_none());
        let wanted = changing.flat_map(|&id| exprs[id].operands()).chain(values.iter().copied());
        let mut edges = self.needs(Self::SOURCE, wanted).chain([(Self::SOURCE, Self::SINK, 0)]).collect_vec();
        for copies in shapes.copies() {
            let Some(Place { shape, dimensions, .. }) = self.varying(copies[0]) else { continue };
            let (needed, computed) = (Self::needed(shape), Self::computed(shape));
            let reading = copies.len() as u64 + if dimensions == self.sweep.all() { STREAM } else { CACHED };
            if let Node::Load(..) = exprs[copies[0]] {
                edges.push((needed, Self::SINK, reading));
                continue;
            }
            let fits = exprs.ty(copies[0]).is_float() && self.room.allows(dimensions);
            edges.push((needed, computed, if fits { reading + self.upkeep } else { FIRM }));
            edges.push((computed, Self::SINK, copies.iter().map(|&id| shapes.cost(exprs, id)).sum()));
            edges.extend(self.needs(computed, copies.iter().flat_map(|&id| exprs[id].operands())));
        }
        DiGraph::from_edges(edges)
    }

    /// The shapes that are needed and not computed, inputs aside.
    fn stored(&self, values: &[ExprId]) -> FxHashSet<u32> {
        let (network, source) = (self.network(values), NodeIndex::from(Self::SOURCE));
        let (_, flows) = dinics(&network, source, Self::SINK.into());
        let open = network.edge_references().zip(flows).flat_map(|(edge, flow)| {
            let ends = (edge.source(), edge.target());
            [(flow < *edge.weight()).then_some(ends), (flow > 0).then_some((ends.1, ends.0))]
        });
        let residual = DiGraph::<(), ()>::from_edges(open.flatten().chain([(source, source)]));
        let side: FxHashSet<u32> =
            Dfs::new(&residual, source).iter(&residual).map(|node| node.index() as u32).collect();
        let is_stored = |&(shape, copies): &(u32, &[ExprId])| {
            let is_input = matches!(self.exprs[copies[0]], Node::Load(..));
            !is_input && side.contains(&Self::needed(shape)) && !side.contains(&Self::computed(shape))
        };
        (0..).zip(self.shapes.copies()).filter(is_stored).map(|(shape, _)| shape).collect()
    }
}
