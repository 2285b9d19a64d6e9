//! From names to places in the tree and back, and what all rewrites do to such a place before they reshape it.

use super::{Loop, Result, Schedule, Statement, refuse};
use crate::{Iteration, Kind, Leaf, Node, Path};
use itertools::Itertools;
use pleach_cluster::Properties;
use pleach_expr::{Affine, ArrayId, Atom, Symbol};
use pleach_scope::EquationId;
use std::sync::PoisonError;

/// The most loops around a statement.
pub(super) const MOST_LOOPS: usize = 48;
/// The largest coefficient, divisor or constant in a form, so that the arithmetic of loop bounds stays within 64 bits.
pub(super) const LARGEST_NUMBER: i128 = 1 << 20;
/// The most terms of a form, with those inside its divisions. Skews and tiles in turn would double them without end.
const MOST_TERMS: usize = 64;
/// The most names that a refusal offers.
const MOST_OFFERED: usize = 12;

/// Where a statement stands.
pub(super) struct Found {
    pub equation: EquationId,
    /// The way to its `Expressions`, and its position among the leaves there.
    pub path: Path,
    pub position: usize,
}

impl Schedule {
    /// What steps call an equation, or what splits have left of it.
    pub fn statement(&self, equation: EquationId) -> Statement {
        Statement { name: self.program.statement_name(equation).into(), part: None }
    }

    /// What steps call a leaf.
    pub fn statement_of(&self, leaf: &Leaf) -> Statement {
        Statement { part: leaf.part.clone(), ..self.statement(leaf.equation) }
    }

    /// What steps call the loop at `path`: by its first source statement, if it has one.
    pub fn loop_at(&self, path: &[usize]) -> Option<Loop> {
        let node = self.tree.node(path)?;
        let leaf = node.leaves().find_or_first(|leaf| self.program[leaf.equation].name.is_some())?;
        Some(Loop::new(self.statement_of(leaf), &node.iteration()?.name))
    }

    /// The equation of a statement.
    ///
    /// # Errors
    /// If the tree has no such statement.
    pub fn equation(&self, statement: &Statement) -> Result<EquationId> {
        Ok(self.find(statement)?.equation)
    }

    fn is_called(&self, leaf: &Leaf, statement: &Statement) -> bool {
        leaf.part == statement.part && self.program.statement_name(leaf.equation) == statement.name
    }

    pub(super) fn find(&self, statement: &Statement) -> Result<Found> {
        /// Tries the children from that on the way `near` outward.
        fn search(
            node: &Node,
            near: &[usize],
            path: &mut Path,
            is_it: &impl Fn(&Leaf) -> bool,
        ) -> Option<(usize, EquationId)> {
            if let Kind::Expressions(leaves) = &node.kind {
                return leaves.iter().position(is_it).map(|position| (position, leaves[position].equation));
            }
            let (&start, below) = near.split_first().unwrap_or((&0, &[]));
            let middle = start.min(node.children.len());
            (middle..node.children.len()).interleave((0..middle).rev()).find_map(|position| {
                path.push(position);
                let near = if position == start { below } else { &[] };
                search(&node.children[position], near, path, is_it).or_else(|| path.pop().and(None))
            })
        }
        let is_it = |leaf: &Leaf| self.is_called(leaf, statement);
        let (mut path, mut near) = (Path::new(), self.last_found.lock().unwrap_or_else(PoisonError::into_inner));
        let Some((position, equation)) = search(&self.tree.root, &near, &mut path, &is_it) else {
            let stem = |name: &str| name.split('#').next().map(str::to_owned);
            let known = self.tree.root.leaves().filter(|leaf| self.program[leaf.equation].name.is_some());
            let known = known.map(|leaf| self.statement_of(leaf));
            let known = offer(known.sorted_by_cached_key(|other| stem(&other.name) != stem(&statement.name)));
            refuse!("there is no statement `{statement}`", "the statements are {known}");
        };
        near.clone_from(&path);
        Ok(Found { equation, path, position })
    }

    /// The way to a loop around a statement.
    pub(super) fn loop_around(&self, found: &Found, name: &str) -> Result<Path> {
        let around = || self.tree.along(&found.path).map(Node::iteration);
        let index = self.program[found.equation].space.intervals.iter().position(|interval| interval.name == name);
        let is_over_index =
            |it: &Iteration| index.is_some_and(|depth| it.schedule[&found.equation] == Symbol::index(depth).into());
        let named = around().position(|it| it.is_some_and(|it| it.name == name));
        let Some(length) = named.or_else(|| around().position(|it| it.is_some_and(is_over_index))) else {
            let (statement, known) =
                (self.statement(found.equation), offer(around().flatten().map(|iteration| &iteration.name)));
            refuse!("there is no loop `{name}` around `{statement}`", "its loops are {known}");
        };
        Ok(found.path[..length].to_vec())
    }

    /// The way to a loop.
    pub(super) fn find_loop(&self, at: &Loop) -> Result<Path> {
        self.loop_around(&self.find(&at.around)?, &at.name)
    }

    pub(super) fn find_array(&self, name: &str) -> Result<ArrayId> {
        let Some(position) = self.program.arrays.iter().position(|array| array.name == name) else {
            let known = offer(self.program.arrays[..self.program.declared_arrays].iter().map(|array| &array.name));
            refuse!("there is no array `{name}`", "the arrays are {known}");
        };
        Ok(ArrayId::new(position))
    }

    /// The loop at the end of a path that leads to one.
    pub(super) fn iteration(&mut self, path: &[usize]) -> &mut Iteration {
        self.tree.at(path).iteration_mut().expect("the path leads to a loop")
    }

    /// Refuses to move the instances under a node if a sync is attached there, of which the checker knows nothing.
    pub(super) fn may_reshape(&self, path: &[usize]) -> Result {
        if self.tree.node(path).into_iter().flat_map(Node::descendants).any(|node| matches!(node.kind, Kind::Sync(_))) {
            refuse!("a sync is attached inside these loops", "write it as a statement of the kernel");
        }
        Ok(())
    }

    /// Refuses a form with a number past the limit, or with other symbols than sizes and the outer `depth` indices.
    pub(super) fn check_form(&self, form: &Affine, depth: usize) -> Result {
        if form.largest_coefficient().max(form.offset().saturating_abs()) > LARGEST_NUMBER {
            refuse!("a number in a loop's value is past the limit of {LARGEST_NUMBER}", "use smaller ones");
        }
        if terms(form) > MOST_TERMS {
            refuse!("a loop's value has more terms than the limit of {MOST_TERMS}", "use fewer skews and divisions");
        }
        let is_known = |symbol| match symbol {
            Symbol::Index(index) => (index as usize) < depth,
            Symbol::Param(number) => self.program.params.get(number as usize).is_some_and(|it| !it.ty.is_float()),
            _ => false,
        };
        if form.mentions(|symbol| !is_known(symbol)) {
            refuse!("`{form}` has a symbol with no value here", "use the statement's indices and the integer sizes");
        }
        Ok(())
    }
}

fn terms(form: &Affine) -> usize {
    form.terms().iter().map(|(atom, _)| if let Atom::Floor(floor) = atom { 1 + terms(&floor.0) } else { 1 }).sum()
}

/// Some names for a message.
fn offer(names: impl Iterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.map(|name| format!("`{name}`")).take(MOST_OFFERED + 1).collect_vec();
    names.get_mut(MOST_OFFERED).into_iter().for_each(|last| *last = "and more".into());
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

impl Node {
    /// Takes out the conditionals below this node and forgets what is known of its loops, as neither may hold once its
    /// instances have moved. Domains stand in for affine conditions, and finishing brings back the masks.
    pub(super) fn loosen(&mut self) {
        if let Some(iteration) = self.iteration_mut() {
            iteration.properties = Properties::sequential();
        }
        self.children = sequence(std::mem::take(&mut self.children).into_iter().flat_map(Node::loosened));
    }

    /// What takes the place of this node once it is loosened.
    pub(super) fn loosened(mut self) -> Vec<Node> {
        self.loosen();
        if matches!(self.kind, Kind::Conditional(_)) { self.children } else { vec![self] }
    }

    /// This node, or a node for each of its leaves.
    pub(crate) fn pieces(self) -> Vec<Node> {
        let Kind::Expressions(leaves) = self.kind else { return vec![self] };
        leaves.into_iter().map(Node::from).collect()
    }

    /// Drops from this loop what it has for equations that are no longer under it.
    pub(super) fn prune(&mut self) {
        if let Kind::Iteration(iteration) = &mut self.kind {
            let below = self.children.iter().flat_map(Node::equations).sorted().collect_vec();
            iteration.schedule.retain(|id, _| below.binary_search(id).is_ok());
            iteration.packs.retain(|read| below.binary_search(&read.equation).is_ok());
        }
    }
}

impl From<Leaf> for Node {
    fn from(leaf: Leaf) -> Self {
        Self::new(Kind::Expressions(vec![leaf]), Vec::new())
    }
}

/// Some nodes in order, with neighbouring `Expressions` joined.
pub(crate) fn sequence(nodes: impl IntoIterator<Item = Node>) -> Vec<Node> {
    let mut joined: Vec<Node> = Vec::new();
    for node in nodes {
        match (joined.last_mut().map(|last| &mut last.kind), node.kind) {
            (Some(Kind::Expressions(open)), Kind::Expressions(leaves)) => open.extend(leaves),
            (_, kind) => joined.push(Node::new(kind, node.children)),
        }
    }
    joined
}
