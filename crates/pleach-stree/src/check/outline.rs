//! The tree laid flat: its nodes numbered in the order of the text, and each leaf with all that stands around it.

use super::{Result, Violation};
use crate::{Iteration, Kind, Leaf, Node, Placement, Placements, ScheduleTree, Sync};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Symbol};
use pleach_scope::{Access, AccessId, EquationId, Mode, Program, swap_instances};
use pleach_space::{GaveUp, Set};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;

/// A tree, with what all the rules need to know of it.
pub(super) struct Outline<'a> {
    pub program: &'a Program,
    /// Each node before its children.
    pub frames: Vec<Frame<'a>>,
    /// The leaves, in order.
    pub sites: Vec<Site<'a>>,
    /// For each equation, the numbers of its sites.
    numbers: Vec<Vec<usize>>,
    /// The source index at each depth, as a form.
    pub indices: Vec<Affine>,
    reassociate: bool,
    placements: Placements<'a>,
    /// The leaves of split equations ask for the same overlaps again and again.
    overlaps: RefCell<FxHashMap<[AccessId; 2], std::result::Result<Set, GaveUp>>>,
}

/// A node.
pub(super) struct Frame<'a> {
    pub node: &'a Node,
    /// How many loops are above it.
    pub depth: usize,
    /// The number of the first frame that is not under it.
    pub end: usize,
    /// The sites under it.
    pub sites: Range<usize>,
    /// For a team, a loop or a conditional, the frames of the barriers that run whenever its body does.
    pub barriers: Vec<usize>,
}

/// A leaf.
pub(super) struct Site<'a> {
    pub leaf: &'a Leaf,
    pub number: usize,
    /// The frames from the root to its `Expressions`.
    pub path: Vec<usize>,
    pub loops: Vec<Loop<'a>>,
    /// How many outer loops are the equation's own, with their indices and directions.
    pub own_loops: usize,
    pub member: Option<Member>,
    pub placement: Placement,
    peers: OnceCell<Set>,
}

/// A loop around a leaf.
pub(super) struct Loop<'a> {
    pub frame: usize,
    pub iteration: &'a Iteration,
    /// Its value at an instance of the leaf.
    pub form: &'a Affine,
}

/// The place of a leaf in a team.
pub(super) struct Member {
    /// The team's frame.
    pub team: usize,
    /// The frame of the `Single` or of the outermost threaded loop.
    pub share: usize,
    /// The frame of the last barrier before it that surely runs if it does, or 0.
    pub barrier_before: usize,
    /// The frame of the first such barrier after it, or the greatest number.
    pub barrier_after: usize,
}

impl<'a> Outline<'a> {
    /// Fails if a schedule is missing or cannot be inverted.
    pub fn new(program: &'a Program, tree: &'a ScheduleTree, reassociate: bool) -> Result<Self> {
        let deepest = program.equations.iter().map(|equation| equation.depth()).max().unwrap_or(0);
        let mut outline = Self {
            program,
            frames: Vec::new(),
            sites: Vec::new(),
            numbers: vec![Vec::new(); program.equations.len()],
            indices: (0..deepest).map(|depth| Symbol::index(depth).into()).collect(),
            reassociate,
            placements: Placements::new(program),
            overlaps: RefCell::default(),
        };
        outline.visit(&tree.root, &mut Vec::new(), 0)?;
        for site in &mut outline.sites {
            site.member = Member::new(&outline.frames, &site.path);
        }
        Ok(outline)
    }

    fn visit(&mut self, node: &'a Node, path: &mut Vec<usize>, depth: usize) -> Result {
        let (frame, start) = (self.frames.len(), self.sites.len());
        self.frames.push(Frame { node, depth, end: frame, sites: start..start, barriers: Vec::new() });
        path.push(frame);
        match &node.kind {
            Kind::Expressions(leaves) => leaves.iter().try_for_each(|leaf| self.add_site(leaf, path))?,
            Kind::Sync(Sync::Barrier) => {
                let decides = |kind: &Kind| matches!(kind, Kind::Team(_) | Kind::Iteration(_) | Kind::Conditional(_));
                if let Some(&owner) = path.iter().rfind(|&&above| decides(&self.frames[above].node.kind)) {
                    self.frames[owner].barriers.push(frame);
                }
            }
            _ => {}
        }
        let inner = depth + usize::from(node.iteration().is_some());
        node.children.iter().try_for_each(|child| self.visit(child, path, inner))?;
        path.pop();
        self.frames[frame].end = self.frames.len();
        self.frames[frame].sites.end = self.sites.len();
        Ok(())
    }

    fn add_site(&mut self, leaf: &'a Leaf, path: &[usize]) -> Result {
        let bad = || Violation::Schedule(leaf.equation);
        let equation = self.program.equations.get(leaf.equation.index()).ok_or_else(bad)?;
        let is_foreign = |symbol| !matches!(symbol, Symbol::Index(d) if (d as usize) < equation.depth());
        let mut loops = Vec::new();
        for &frame in path {
            if let Some(iteration) = self.frames[frame].node.iteration() {
                let form = iteration.schedule.get(&leaf.equation);
                let form = form.filter(|form| !form.mentions(|s| !s.is_param() && is_foreign(s))).ok_or_else(bad)?;
                loops.push(Loop { frame, iteration, form });
            }
        }
        let schedule = loops.iter().map(|around| around.form.clone()).collect_vec();
        let placement = self.placements.of(leaf, schedule).ok_or_else(bad)?;
        let own_loops = itertools::izip!(&loops, &self.indices, &equation.space.intervals)
            .take_while(|(around, index, source)| {
                around.form == *index && around.iteration.direction == source.direction
            })
            .count();
        let (number, path) = (self.sites.len(), path.to_vec());
        self.numbers[leaf.equation.index()].push(number);
        self.sites.push(Site { leaf, number, path, loops, own_loops, member: None, placement, peers: OnceCell::new() });
        Ok(())
    }

    /// [`Program::overlap`].
    pub fn overlap(&self, a: AccessId, b: AccessId) -> std::result::Result<Set, GaveUp> {
        self.overlaps.borrow_mut().entry([a, b]).or_insert_with(|| self.program.overlap(a, b)).clone()
    }

    /// The sites of an equation.
    pub fn sites_of(&self, equation: EquationId) -> impl Iterator<Item = &Site<'a>> + Clone {
        self.numbers.get(equation.index()).into_iter().flatten().map(|&number| &self.sites[number])
    }

    /// The sites under a node.
    pub fn under(&self, frame: &Frame) -> &[Site<'a>] {
        &self.sites[frame.sites.clone()]
    }

    /// The operation by which an update may be gathered in any order.
    pub fn gathers_by(&self, access: &Access) -> Option<BinaryOp> {
        match access.mode {
            Mode::Update(op) if self.reassociate || !self.program[access.array].ty.is_float() => op.reduction(),
            _ => None,
        }
    }
}

impl Site<'_> {
    pub fn id(&self) -> EquationId {
        self.leaf.equation
    }

    /// Its instances, as the second of a pair.
    pub fn peers(&self) -> &Set {
        self.peers.get_or_init(|| self.leaf.domain.substitute(&swap_instances))
    }

    /// A form in its indices, written in its loops.
    pub fn in_loops(&self, form: &Affine) -> Affine {
        self.placement.value(form, self.loops.iter().map(|around| around.form))
    }

    /// The frame of its `Expressions`.
    pub fn frame(&self) -> usize {
        self.path[self.path.len() - 1]
    }

    /// How many of the tree's loops hold both.
    pub fn common_loops(&self, other: &Self) -> usize {
        self.loops.iter().zip(&other.loops).take_while(|(a, b)| a.frame == b.frame).count()
    }
}

impl Member {
    fn new(frames: &[Frame], path: &[usize]) -> Option<Self> {
        let team = *path.iter().find(|&&frame| matches!(frames[frame].node.kind, Kind::Team(_)))?;
        let shares = |node: &Node| node.is_threaded() || matches!(node.kind, Kind::Single);
        let share = *path.iter().find(|&&frame| shares(frames[frame].node))?;
        let mut member = Self { team, share, barrier_before: 0, barrier_after: usize::MAX };
        for barriers in path.iter().map(|&frame| &frames[frame].barriers) {
            let (before, after) = barriers.split_at(barriers.partition_point(|&barrier| barrier < share));
            member.barrier_before = member.barrier_before.max(before.last().copied().unwrap_or(0));
            member.barrier_after = member.barrier_after.min(after.first().copied().unwrap_or(usize::MAX));
        }
        Some(member)
    }
}

/// How many of the source's loops hold both.
pub(super) fn shared_loops(program: &Program, a: &Site, b: &Site) -> usize {
    program[a.id()].space.shared_depth(&program[b.id()].space)
}

/// Whether all the forms, each in the indices of its site, are one function of the outer `depth` loops.
pub(super) fn are_settled<'a>(forms: impl IntoIterator<Item = (&'a Site<'a>, &'a Affine)>, depth: usize) -> bool {
    let mut values = forms.into_iter().map(|(site, form)| site.in_loops(form));
    let is_open = |symbol: Symbol| !symbol.is_param() && !matches!(symbol, Symbol::Loop(d) if (d as usize) < depth);
    values.next().is_none_or(|first| !first.mentions(is_open) && values.all(|value| value == first))
}
