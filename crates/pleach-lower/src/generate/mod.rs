//! From a schedule tree to the loop IR. This file walks the tree; the others each make one kind of code.

mod copies;
mod emit;
mod entry;
mod interior;
mod loops;
mod observe;
mod pack;
mod pipeline;
mod prefetch;
mod ranks;
mod registers;
mod separate;
mod statement;
mod storage;
mod stream;
mod template;
mod threads;
mod translate;
mod vector;

pub(crate) use storage::{LINE, MOST_BYTES};

use crate::Settings;
use crate::ir::{Function, Stmt, VariableId};
use indexmap::IndexMap;
use itertools::Itertools;
use loops::Visits;
use pleach_expr::ExprId;
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::{AccessId, EquationId, Guard, Program, Scope};
use pleach_space::{Conjunction, Set};
use pleach_stree::scan::{self, Known, Window};
use pleach_stree::{Kind, Leaf, Node, Placement, Placements, ScheduleTree, Sync};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt;
use std::rc::Rc;

/// A tree for which no loops exist: a schedule does not tell instances apart, or a domain is unbounded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unscannable;

impl fmt::Display for Unscannable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schedule does not tell a statement's instances apart, or leaves a loop unbounded")
    }
}

impl std::error::Error for Unscannable {}

type Generated<T = ()> = Result<T, Unscannable>;

/// A leaf that has instances, seen from its loops.
#[derive(Clone)]
struct Placed {
    /// The leaf's address in the tree.
    key: *const Leaf,
    /// Its position among all leaves.
    number: usize,
    equation: EquationId,
    placement: Placement,
    /// How many loops are around it.
    loops: usize,
    atomic: bool,
    /// The windows of the loops around it that are unrolled or only a few vectors long, outermost first.
    short: Vec<Window>,
    interior: interior::Interior,
}

struct Generator<'a> {
    scope: &'a Scope<'a>,
    program: &'a Program,
    function: Function,
    cache_bytes: usize,
    /// By the leaf's address in the tree.
    placed: FxHashMap<*const Leaf, Rc<Placed>>,
    /// The block being written.
    block: Vec<Stmt>,
    /// What follows the entry checks, before all loops: strides and heap storage.
    prelude: Vec<Stmt>,
    /// The heap storage of the section being written, if there is one.
    section: Option<Vec<Stmt>>,
    /// The variable of each `Symbol::Param`, and of each `Symbol::Loop` around the block.
    params: Vec<VariableId>,
    loops: Vec<VariableId>,
    /// What holds of those in the block.
    known: Known,
    storage: storage::Storages,
    streams: stream::Streams,
    /// Where the updates of an equation go in place of their element.
    partials: FxHashMap<EquationId, ExprId>,
    /// The copies that stand in for the elements of some leaves.
    detours: FxHashMap<(*const Leaf, ExprId), Rc<copies::Detour>>,
    /// How many times unrolling may still repeat the code being written. 0 for rare cases, whose code is to be small.
    room: i128,
    lanes: Option<vector::Lanes>,
    /// The elements that each vector loop prefetches.
    ahead: FxHashMap<*const Node, Vec<prefetch::Ahead>>,
    /// Answers that the many accesses of a stencil ask for again and again.
    tidied: FxHashMap<ExprId, ExprId>,
    /// A subscript with the bounds that it is proved to keep, all over a domain.
    in_bounds: FxHashSet<([ExprId; 3], &'a Set)>,
    missing_halos: FxHashMap<AccessId, String>,
    failures: IndexMap<(String, Span), Diagnostic>,
    /// The position in the profile of each node that has one.
    probed: FxHashMap<*const Node, usize>,
    /// The leaves of the node being written.
    owner: std::ops::Range<usize>,
}

pub(crate) fn generate(scope: &Scope, tree: &ScheduleTree, settings: Settings) -> Generated<Function> {
    let Settings { strict_fp, cache_bytes, profile } = settings;
    let program = scope.program();
    let placed = place(program, tree)?;
    let probed =
        profile.iter().flatten().filter_map(|it| tree.node(&it.path)).map(std::ptr::from_ref).zip(0..).collect();
    let mut generator = Generator {
        scope,
        program,
        function: Function {
            name: program.name.clone(),
            exprs: program.exprs.clone(),
            strict_fp,
            profile,
            ..Function::default()
        },
        cache_bytes,
        placed,
        block: Vec::new(),
        prelude: Vec::new(),
        section: None,
        params: Vec::new(),
        loops: Vec::new(),
        known: Known::new(program.context.clone()),
        storage: storage::Storages::default(),
        streams: stream::Streams::default(),
        partials: FxHashMap::default(),
        detours: FxHashMap::default(),
        room: separate::MOST_COPIES,
        lanes: None,
        ahead: FxHashMap::default(),
        tidied: FxHashMap::default(),
        in_bounds: FxHashSet::default(),
        missing_halos: FxHashMap::default(),
        failures: IndexMap::new(),
        probed,
        owner: 0..0,
    };
    generator.entry();
    generator.figures();
    let work = generator.nested(|generator| generator.node(&tree.root))?;
    let body = [generator.block, generator.prelude, work].into_iter().flatten().collect();
    Ok(Function { body, failures: generator.failures.into_values().collect(), ..generator.function })
}

/// The leaves that have instances, by their addresses.
fn place(program: &Program, tree: &ScheduleTree) -> Generated<FxHashMap<*const Leaf, Rc<Placed>>> {
    let (mut placed, mut placements) = (FxHashMap::default(), Placements::new(program));
    let mut inhabited = FxHashMap::default();
    for (number, (leaf, loops)) in tree.root.nests().into_iter().enumerate() {
        let mut placement = placements.of(leaf, leaf.schedule(&loops)).ok_or(Unscannable)?;
        let occurs = |piece: &&Conjunction| {
            *inhabited.entry((*piece).clone()).or_insert_with(|| !piece.intersect(&program.context).is_empty())
        };
        placement.points = placement.points.pieces().iter().filter(occurs).cloned().collect();
        if !placement.points.pieces().is_empty() {
            let (key, short) = (std::ptr::from_ref(leaf), separate::short_loops(&placement.points, &loops));
            let Leaf { equation, atomic, .. } = *leaf;
            let (interior, loops) = (interior::Interior::new(program, equation, &placement, &loops), loops.len());
            placed.insert(key, Rc::new(Placed { key, number, equation, placement, loops, atomic, short, interior }));
        }
    }
    Ok(placed)
}

impl Generator<'_> {
    fn node(&mut self, node: &Node) -> Generated {
        let leaves = self.leaves(node);
        let acts_alone = |node: &Node| matches!(node.kind, Kind::Sync(Sync::Barrier | Sync::Opaque(_)));
        if leaves.is_empty() && !node.descendants().any(acts_alone) {
            return Ok(());
        }
        match &node.kind {
            Kind::Iteration(iteration) if iteration.is_pipelined() => self.pipeline(node),
            Kind::Iteration(_) if node.is_threaded() => self.threaded(node),
            Kind::Iteration(_) if self.section.is_none() && !node.descendants().any(Node::shares_work) => {
                self.section(node, |this| this.node(node))
            }
            Kind::Iteration(iteration) => self.iteration(node, iteration, &leaves),
            Kind::Conditional(guard) => self.conditional(node, guard, &leaves),
            Kind::Sync(sync) => {
                match sync {
                    Sync::Barrier => self.block.push(Stmt::Barrier),
                    Sync::Neighbours => return self.stage(node),
                    Sync::Opaque(call) => self.sync(call),
                }
                self.children(node)
            }
            Kind::Expressions(_) => self.expressions(&leaves),
            Kind::Allocation(buffers) => self.allocation(node, buffers),
            Kind::Team(team) => self.team(node, team),
            Kind::Single => self.single(node),
            Kind::Consume(consumer) => self.consume(node, consumer),
        }
    }

    fn children(&mut self, node: &Node) -> Generated {
        node.children.iter().try_for_each(|child| self.observed(child))
    }

    fn leaves(&self, node: &Node) -> Vec<Rc<Placed>> {
        node.leaves().filter_map(|leaf| self.placed.get(&std::ptr::from_ref(leaf)).cloned()).collect()
    }

    /// The statements that `write` makes. What it learns of the loop variables is forgotten afterwards.
    fn nested(&mut self, write: impl FnOnce(&mut Self) -> Generated) -> Generated<Vec<Stmt>> {
        let (outer, known, depth) = (std::mem::take(&mut self.block), self.known.clone(), self.loops.len());
        write(self)?;
        self.known = known;
        self.loops.truncate(depth);
        Ok(std::mem::replace(&mut self.block, outer))
    }

    fn section(&mut self, node: &Node, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        self.section = Some(Vec::new());
        let work = self.nested(write)?;
        let accesses = node.equations().flat_map(|id| &self.program[id].accesses);
        let written =
            accesses.filter(|a| a.mode.writes() && !self.program.is_scalar(a.array)).map(|a| a.array).unique();
        let names = written.map(|array| &self.program[array].name).join(", ");
        let comment = (!names.is_empty()).then(|| Stmt::Comment(format!("Computes {names}.")));
        let body = comment.into_iter().chain(self.section.take().into_iter().flatten()).chain(work).collect();
        self.block.push(Stmt::Section(body));
        Ok(())
    }

    /// Runs what `write` makes only at these points, testing what is not known already.
    fn restrict(&mut self, points: &Set, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let Some(test) = self.known.remainder(points) else { return write(self) };
        let condition = self.condition(&test);
        let then = self.nested(|this| {
            this.known.assume(points);
            write(this)
        })?;
        self.block.push(Stmt::when(condition, then));
        Ok(())
    }

    /// Like [`Self::restrict`], for the values of the loops around at which a leaf may have instances. Masks and dynamic
    /// bounds are read nowhere else.
    fn restrict_to(&mut self, leaves: &[Rc<Placed>], write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        self.restrict(&scan::outer_points(leaves.iter().map(|leaf| &leaf.placement.points), self.loops.len()), write)
    }

    fn conditional(&mut self, node: &Node, guard: &Guard, leaves: &[Rc<Placed>]) -> Generated {
        let Some(first) = leaves.first() else { return Ok(()) };
        match &guard.set {
            Some(set) => self.restrict(&set.substitute(&|s| first.placement.index(s)), |this| this.children(node)),
            None => self.restrict_to(leaves, |this| {
                let condition = this.control(leaves, guard.condition);
                if this.varies(condition) {
                    return this.masked(condition, |this| this.children(node));
                }
                let then = this.nested(|this| this.children(node))?;
                this.block.push(Stmt::when(condition, then));
                Ok(())
            }),
        }
    }
}
