//! The schedule tree: when, where and in what storage each instance of each equation runs.
//!
//! The children of a node run in order. An [`Iteration`] gives each equation under it a quasi-affine function of its
//! indices, and runs its children once for each value; the instances themselves are the domains at the leaves
//! (Verdoolaege, Guelton, Grosser and Cohen, "Schedule trees", 2014).

use indexmap::IndexMap;
use pleach_cluster::Properties;
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Exprs, Symbol, Type};
use pleach_kernel::Opaque;
use pleach_kernel::limits::MAX_LOOP_DEPTH;
use pleach_scope::{AccessId, Consume, EquationId, Guard, Program};
use pleach_space::{Extent, Set, SubIterator};

/// A schedule for all the equations of a program.
#[derive(Clone, Debug)]
pub struct ScheduleTree {
    /// An [`Kind::Allocation`] of the temps and of the scalars that live outside all loops.
    pub root: Node,
}

/// The way from the root to a node: which child to take at each level.
pub type Path = Vec<usize>;

/// A node and what is under it.
#[derive(Clone, Debug)]
pub struct Node {
    /// What the node does.
    pub kind: Kind,
    /// What it does that to, in order.
    pub children: Vec<Node>,
}

/// What a node does with its children.
#[derive(Clone, Debug)]
pub enum Kind {
    /// Runs them in a loop.
    Iteration(Iteration),
    /// Runs them if the guard holds. It is a guard of every equation below, written in their indices, and is evaluated
    /// once, here.
    Conditional(Guard),
    /// Synchronizes, then runs them.
    Sync(Sync),
    /// Has no children, and runs these instances in order.
    Expressions(Vec<Leaf>),
    /// Gives them fresh storage for some temps, which hides any other storage of those temps.
    Allocation(Vec<Buffer>),
    /// Runs them on every thread of a team, and waits for all. Each equation below is under a [`Kind::Single`] or a loop
    /// mapped to threads; the loops and conditions between are run by all threads alike, and read no array.
    Team(Team),
    /// Runs them on the team's first thread alone. Nobody waits.
    Single,
    /// Has the loop of a `consume` as its only child, and runs a trip of that for each element of a stream. Only the
    /// caller's thread reaches it.
    Consume(Consumer),
}

/// Who runs the trips of a `consume`.
#[derive(Clone, Debug)]
pub struct Consumer {
    /// The equation that takes each element, which knows the stream and the limits.
    pub take: EquationId,
    /// Whether several workers may run trips at once. Every update of an array from outside is then atomic.
    pub concurrent: bool,
    /// When one trip is worth starting the workers at once. Otherwise one thread works alone until the run proves long.
    pub at_once: Team,
    /// The arrays whose updates each worker may gather by itself, to apply them when it ends.
    pub private: Vec<ArrayId>,
}

/// One loop.
#[derive(Clone, Debug)]
pub struct Iteration {
    /// A name for its variable.
    pub name: String,
    /// For each equation below, the value of the variable at which an instance runs, in the equation's indices.
    pub schedule: IndexMap<EquationId, Affine>,
    /// The order of the values.
    pub direction: Direction,
    /// The range of a loop whose trips only a run can tell: `Dynamic` or `While`. The schedule is then the equations' own
    /// index. Other loops take their bounds from the domains below.
    pub dynamic: Option<Extent>,
    /// The ring slots that follow the variable.
    pub sub_iterators: Vec<SubIterator>,
    /// What clusterization found, unless a rewrite has outdated that. A mapped loop of a finished tree declares its
    /// reductions here. The checker relies on none of it.
    pub properties: Properties,
    /// Who runs the iterations.
    pub mapping: Mapping,
    /// The reads that go to a copy, which each thread that reaches the loop makes for itself before it starts.
    pub packs: Vec<AccessId>,
}

/// Who runs the iterations of a loop. With threads or lanes, each gathers a partial result of its own for each of the
/// loop's [reductions](Properties::reductions), and these are combined into the element when the loop ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// One thread, in order.
    Serial,
    /// The threads of the team, with no wait at the end. Directly nested loops mapped so are shared out as one.
    Threads(Sharing),
    /// The lanes of vectors of this many bytes, where lowering has vector forms for the whole body.
    Vector(usize),
    /// One thread, in order, with the body written out for each iteration where their number is a small constant.
    Unrolled,
    /// One thread, in order, with the elements of the loop's reductions in registers.
    Accumulated,
    /// One thread: the even values upward, then the odd ones downward. Over the ranks of a folded axis, that walks each
    /// half forward in memory.
    Unfolded,
}

/// How iterations are dealt to threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// One run of neighbours each.
    Blocks,
    /// In turn, which evens out iterations that grow.
    Cyclic,
    /// In order, to whichever is free, as the tasks of a pipeline. One or two such ascending loops stand outside all others
    /// of their team. Their only child is a serial, ascending loop of stages, and its only child a [`Sync::Neighbours`].
    Pipeline,
}

/// A synchronization.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sync {
    /// Every thread of the team waits for all others.
    Barrier,
    /// A task of a pipeline waits until all the tasks that are not later in any of its loops have passed this stage.
    Neighbours,
    /// A call of the caller's, which is never under a team.
    Opaque(Opaque),
}

/// Instances of one equation. The leaves of an equation share out its domain.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// The equation.
    pub equation: EquationId,
    /// The instances, over its indices.
    pub domain: Set,
    /// What schedules call these instances, if they are not the statement's main part.
    pub part: Option<String>,
    /// Whether the equation, an update, is atomic.
    pub atomic: bool,
}

/// Storage for one temp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The temp.
    pub array: ArrayId,
    /// How much of each axis is stored. Axes past the end of the list are whole.
    pub axes: Vec<Stored>,
    /// The axes from the slowest in memory to the fastest, if they differ from the temp's layout.
    pub order: Option<Vec<usize>>,
    /// Whether it starts as zeros. If not, every read must see a write to this very storage.
    pub zeroed: bool,
}

/// How much of an axis a [`Buffer`] stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    /// Every index.
    Whole,
    /// One index, because the loops around fix the subscript.
    Fixed,
    /// Some neighbouring indices.
    Window {
        /// The first, in the parameters and the loops around, as `Symbol::Loop`.
        origin: Affine,
        /// How many.
        length: i64,
    },
    /// Each index at its remainder. An element is done with before the next one in its slot is written.
    Rolling {
        /// The number of slots.
        length: i64,
        /// The order in which elements take over a slot.
        direction: Direction,
    },
}

impl Buffer {
    /// Storage for all of a temp, which does not start as zeros.
    pub fn whole(array: ArrayId) -> Self {
        Self { array, axes: Vec::new(), order: None, zeroed: false }
    }

    /// How much of an axis is stored.
    pub fn along(&self, axis: usize) -> &Stored {
        self.axes.get(axis).unwrap_or(&Stored::Whole)
    }

    /// The axes that take up room, from the slowest in memory to the fastest.
    pub fn stored_axes<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = usize> {
        let order = self.order.as_ref().unwrap_or(&program[self.array].layout.order);
        order.iter().copied().filter(|&axis| *self.along(axis) != Stored::Fixed)
    }
}

/// When a team is worth starting. Otherwise one thread runs its part, which changes no result.
#[derive(Clone, Debug, Default)]
pub struct Team {
    /// The estimated operations that its threads share, as a sum.
    pub work: Vec<Work>,
    /// The least work that repays waking the threads and each of their waits, as a sum.
    pub threshold: Vec<Work>,
}

/// A count of operations that depends on sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    /// Trip counts, in the parameters.
    pub trips: Vec<Affine>,
    /// Operations for each point of their product.
    pub weight: u64,
}

impl Work {
    /// The count as an `f64`, which cannot wrap around.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        let weight = exprs.real(i64::try_from(self.weight).unwrap_or(i64::MAX).into(), Type::F64);
        self.trips.iter().fold(weight, |product, trips| {
            let trips = exprs.from_affine(trips);
            let trips = exprs.cast(Type::F64, trips);
            exprs.binary(BinaryOp::Mul, product, trips)
        })
    }
}

impl ScheduleTree {
    /// The node at the end of `path`.
    pub fn node(&self, path: &[usize]) -> Option<&Node> {
        path.iter().try_fold(&self.root, |node, &child| node.children.get(child))
    }

    /// The node at the end of a path that is known to exist.
    pub(crate) fn at(&mut self, path: &[usize]) -> &mut Node {
        path.iter().fold(&mut self.root, |node, &child| &mut node.children[child])
    }

    /// The nodes from the root to the end of `path`.
    pub fn along<'a>(&'a self, path: &[usize]) -> impl Iterator<Item = &'a Node> {
        let below = path.iter().scan(&self.root, |node, &child| {
            *node = node.children.get(child)?;
            Some(*node)
        });
        std::iter::once(&self.root).chain(below)
    }
}

impl Node {
    /// A node.
    pub fn new(kind: Kind, children: Vec<Node>) -> Self {
        Self { kind, children }
    }

    /// This node and all below it, each before its children.
    pub fn descendants(&self) -> impl Iterator<Item = &Node> {
        let (mut siblings, mut waiting) = (std::slice::from_ref(self), Vec::new());
        std::iter::from_fn(move || {
            let (node, rest) = siblings.split_first().or_else(|| <[_]>::split_first(waiting.pop()?))?;
            waiting.extend(Some(rest).filter(|rest| !rest.is_empty()));
            siblings = &node.children;
            Some(node)
        })
    }

    /// Edits this node and all below it, each before its children.
    pub fn edit(&mut self, edit: &mut impl FnMut(&mut Node)) {
        edit(self);
        self.children.iter_mut().for_each(|child| child.edit(edit));
    }

    /// Puts a new node between this one and its children.
    pub(crate) fn interpose(&mut self, kind: Kind) {
        self.children = vec![Node::new(kind, std::mem::take(&mut self.children))];
    }

    /// Puts a new node in this one's place, with this one as its child.
    pub(crate) fn wrap(&mut self, kind: Kind) {
        let inner = std::mem::replace(self, Node::new(kind, Vec::new()));
        self.children.push(inner);
    }

    /// The leaves at and below this node, in order.
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.descendants().flat_map(|node| if let Kind::Expressions(leaves) = &node.kind { &leaves[..] } else { &[] })
    }

    /// The equations at and below this node, in the order of their leaves.
    pub fn equations(&self) -> impl Iterator<Item = EquationId> {
        self.leaves().map(|leaf| leaf.equation)
    }

    /// The loop, if this node is one.
    pub fn iteration(&self) -> Option<&Iteration> {
        if let Kind::Iteration(iteration) = &self.kind { Some(iteration) } else { None }
    }

    /// The loop, if this node is one.
    pub fn iteration_mut(&mut self) -> Option<&mut Iteration> {
        if let Kind::Iteration(iteration) = &mut self.kind { Some(iteration) } else { None }
    }

    /// This loop and the loops that are each the only child of the one before.
    pub fn band(&self) -> impl Iterator<Item = &Iteration> {
        std::iter::successors(Some(self), |node| node.only_child()).map_while(Self::iteration)
    }

    /// The child, if there is exactly one.
    pub fn only_child(&self) -> Option<&Node> {
        if let [child] = &self.children[..] { Some(child) } else { None }
    }

    /// The `consume` whose loop this node is.
    pub fn consume<'p>(&self, program: &'p Program) -> Option<Consume<'p>> {
        self.iteration().filter(|iteration| iteration.dynamic == Some(Extent::While))?;
        let test = self.equations().next()?;
        let is_own = |&id: &EquationId| {
            program[id].depth() == program[test].depth() && program.shared_loops(id, test) == program[test].depth()
        };
        self.equations().filter(is_own).find_map(|id| program.consume(id))
    }

    /// Whether this node shares out work: it is a loop mapped to threads, or a `consume` with several workers.
    pub fn shares_work(&self) -> bool {
        self.is_threaded() || matches!(self.kind, Kind::Consume(Consumer { concurrent: true, .. }))
    }

    /// Whether this node is a loop mapped to threads.
    pub fn is_threaded(&self) -> bool {
        self.iteration().is_some_and(|iteration| matches!(iteration.mapping, Mapping::Threads(_)))
    }
}

impl Mapping {
    /// Whether iterations may run at the same time.
    pub fn is_concurrent(self) -> bool {
        matches!(self, Self::Threads(_) | Self::Vector(_))
    }
}

impl Iteration {
    /// A serial loop with affine bounds, of which nothing is known.
    pub fn new(name: String, schedule: IndexMap<EquationId, Affine>, direction: Direction) -> Self {
        let (properties, mapping) = (Properties::sequential(), Mapping::Serial);
        Self {
            name,
            schedule,
            direction,
            dynamic: None,
            sub_iterators: Vec::new(),
            properties,
            mapping,
            packs: Vec::new(),
        }
    }

    /// Whether clusterization found that threads or lanes can share the iterations, once each has its private temps.
    pub fn can_spread(&self, program: &Program) -> bool {
        self.properties == Properties::parallel() || self.properties.can_spread(program, self.outermost_index())
    }

    /// The depth of the outermost source index that the loop depends on.
    pub fn outermost_index(&self) -> usize {
        let mentions = |&depth: &usize| self.schedule.values().any(|form| form.mentions(|s| s == Symbol::index(depth)));
        (0..MAX_LOOP_DEPTH).find(mentions).unwrap_or(0)
    }

    /// Whether the iterations are tasks of a pipeline.
    pub fn is_pipelined(&self) -> bool {
        self.mapping == Mapping::Threads(Sharing::Pipeline)
    }

    /// The depth of the source index that this loop runs over, if it is that same plain index for every equation.
    pub fn source_depth(&self) -> Option<usize> {
        let mut forms = self.schedule.values();
        let first = forms.next()?;
        match first.as_shifted_symbol() {
            Some((Symbol::Index(depth), 0)) if forms.all(|form| form == first) => Some(depth as usize),
            _ => None,
        }
    }
}
