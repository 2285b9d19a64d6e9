//! Computes a temp inside a loop of its readers, on just the elements that each iteration needs.
//!
//! ```text
//! for j { t[j] = f(j) }                        for T { for j in 32*T-1..32*T+33 { t[T, j] = f(j) }
//! for T { for j { b[j] = t[j-1] + t[j+1] } }  =>       for j { b[j] = t[j//32, j-1] + t[j//32, j+1] } }
//! ```
//!
//! Every instance must run once, so this changes the program: a writer gains an innermost source loop over the tiles
//! that need its element, and the temp an axis for them. Each copy of an element is then written whenever the element
//! was, by the same expression, so all values stay. Moving the writers is a change of order, which the checker judges.
//! The tiles overlap as in Ragan-Kelley and others, "Halide", 2013.

use super::footprint::{Touch, Window};
use super::{Loop, Result, Schedule, refuse, sequence};
use crate::build::name_apart;
use crate::{Iteration, Kind, Node, ScheduleTree};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pleach_cluster::Cluster;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_kernel::Role;
use pleach_kernel::limits::MAX_LOOP_DEPTH;
use pleach_scope::{AccessId, EquationId, Expansion, Scope, Subscript};
use pleach_space::{Conjunction, Constraint, Set};
use std::ops::Range;
use std::sync::Arc;

/// What the iterations of some loops need of a temp.
struct Need {
    /// The depths of the loops that the writers are yet to enter.
    entered: Range<usize>,
    /// The axes along which these loops decide what is read, each with its window.
    windows: Vec<(usize, Window)>,
    /// The loops that several of whose iterations may need one element. The element decides the others.
    repeating: Vec<usize>,
    /// Bounds on the values of those.
    bounds: Conjunction,
}

impl Schedule {
    pub(super) fn compute_at(&mut self, at: &Loop, name: &str) -> Result {
        let (mut next, path) = (self.clone(), self.find_loop(at)?);
        let (scope, inside) = (Scope::new(&self.program), self.tree.node(&path).into_iter().flat_map(Node::equations));
        let (inside, mut seen, mut chain) = (inside.collect_vec(), IndexSet::new(), Vec::new());
        for temp in self.temps_in(self.program.equation_ids(), name)? {
            follow_readers(&scope, temp, &inside, &mut seen, &mut chain);
        }
        chain.into_iter().try_for_each(|temp| next.bring(at, temp))?;
        next.forget_clusters();
        *self = next;
        Ok(())
    }

    /// Computes one temp in the loop, in which all its readers are.
    fn bring(&mut self, at: &Loop, temp: ArrayId) -> Result {
        self.release(&[], temp);
        let scope = Scope::new(&self.program);
        let writers = scope.writes(temp).iter().map(|write| write.equation).dedup().collect_vec();
        let readers = scope.reads(temp).iter().map(|read| read.equation).filter(|id| !writers.contains(id));
        let (readers, path) = (readers.dedup().collect_vec(), self.find_loop(at)?);
        self.may_bring(&scope, &path, temp, &writers, &readers)?;
        let need = self.need(&scope, &path, temp, &writers)?;
        let targets = scope.writes(temp).to_vec();

        let nests = std::mem::take(&mut self.tree.root.children).into_iter();
        let uses_temp = |nest: &Node| nest.equations().any(|id| !scope.accesses_in(temp, id).is_empty());
        self.tree.root.children =
            sequence(nests.flat_map(|nest| if uses_temp(&nest) { nest.loosened() } else { vec![nest] }));
        let loops = self.loops_to(&self.find_loop(at)?).into_iter().cloned().collect_vec();

        let mut values = IndexMap::new();
        for target in targets {
            values.insert(target.equation, self.repeat_writer(target, &loops, &need)?);
        }
        let value = |id: EquationId, depth: usize| {
            values.get(&id).map_or_else(|| &loops[depth].schedule[&id], |own| &own[depth])
        };
        let along = |&id: &EquationId| (id, need.repeating.iter().map(|&depth| value(id, depth).clone()).collect());
        let subscripts = writers.iter().chain(&readers).map(along).collect();
        let temp = self.carry_out(&Expansion { temp, subscripts, position: 0 })?;

        let clusters = writers.iter().map(|&id| Cluster::alone(&self.program, id)).collect_vec();
        let source = ScheduleTree::unfinished(&self.program, &clusters).root;
        let nests = source.children.into_iter().flat_map(Node::loosened).flat_map(|nest| unsettled(nest, &values));
        self.tree.root.retain(&|leaf| !writers.contains(&leaf.equation));
        let path = self.find_loop(at)?;
        self.insert(&path, nests.collect(), &values, &readers);
        self.contract_at(&path, temp)
    }

    /// Whether every leaf of some equations is under `node`.
    fn holds_all(&self, node: &Node, equations: &[EquationId]) -> bool {
        let count = |node: &Node| node.equations().filter(|id| equations.contains(id)).count();
        count(node) == count(&self.tree.root)
    }

    /// Refuses a temp that does not simply feed the loop at `path`.
    fn may_bring(
        &self,
        scope: &Scope,
        path: &[usize],
        temp: ArrayId,
        writers: &[EquationId],
        readers: &[EquationId],
    ) -> Result {
        let (name, node) = (self.program.user_name(temp), self.tree.node(path).expect("the loop was found"));
        if let Some(&outside) = readers.iter().find(|&&reader| !self.holds_all(node, &[reader])) {
            let outside = self.statement(outside);
            refuse!("`{outside}` reads `{name}` outside the loop", "`fuse` it into the loop first");
        }
        if readers.is_empty() || writers.is_empty() {
            refuse!("`{name}` is not both written and read", "name a temp that feeds the loop");
        }
        if scope.accesses(temp).iter().any(|&access| self.program[access].element.is_none()) {
            refuse!("`{name}` is used by the caller's code", "leave it where it is");
        }
        let nests = self.tree.root.children.iter().positions(|nest| nest.equations().any(|id| writers.contains(&id)));
        nests.chain([path[0]]).try_for_each(|nest| self.may_reshape(&[nest]))
    }

    /// What the readers of `temp` need in each iteration of the loop at `path`.
    fn need(&self, scope: &Scope, path: &[usize], temp: ArrayId, writers: &[EquationId]) -> Result<Need> {
        let loops = self.tree.along(path).filter(|node| node.iteration().is_some()).collect_vec();
        let around = loops[..loops.len() - 1].iter().take_while(|node| self.holds_all(node, writers));
        let entered = around.count()..loops.len();
        if let Some(dynamic) = self.loops_to(path)[entered.clone()].iter().find(|it| it.dynamic.is_some()) {
            let dynamic = &dynamic.name;
            refuse!("only a run can tell the bounds of the loop `{dynamic}`", "choose a loop outside it");
        }
        let touches = self.touches(path, temp)?.into_iter().filter(|it| !writers.contains(&it.access.equation));
        let touches = touches.collect_vec();
        let windows = self.moving_windows(scope, &touches, temp, &entered)?;
        let is_decided = |depth| windows.iter().any(|(_, window)| decides(window, depth));
        let repeating = entered.clone().filter(|&depth| !is_decided(depth)).collect_vec();

        let is_repeating = |symbol| matches!(symbol, Symbol::Loop(depth) if repeating.contains(&(depth as usize)));
        let bound = |piece: &Conjunction| {
            let shadow = piece.shadow(|symbol| !symbol.is_param() && !is_repeating(symbol));
            shadow.constraints().iter().filter(|it| it.form().mentions(is_repeating)).cloned().collect::<Conjunction>()
        };
        let pieces = touches.iter().flat_map(|touch| touch.points.pieces()).unique().filter(|piece| !piece.is_empty());
        let bounds = pieces.map(bound).unique().collect::<Set>().hull();
        Ok(Need { entered, windows, repeating, bounds })
    }

    /// The windows that follow the loops `entered` and no others. The writers may read the temp only inside them.
    fn moving_windows(
        &self,
        scope: &Scope,
        touches: &[Touch],
        temp: ArrayId,
        entered: &Range<usize>,
    ) -> Result<Vec<(usize, Window)>> {
        let program = &self.program;
        let is_entered = |symbol| matches!(symbol, Symbol::Loop(depth) if entered.contains(&(depth as usize)));
        let moves = |(axis, Window { origin, .. }): &(usize, Window)| {
            origin.mentions(is_entered)
                && !origin.mentions(|symbol| !symbol.is_param() && !is_entered(symbol))
                && program.ring_length(temp, *axis).is_none()
                && scope.writes(temp).iter().all(|&it| matches!(program[it].subscripts[*axis], Subscript::Affine(_)))
        };
        let windows = self.windows(touches, temp, entered.end).into_iter().enumerate();
        let windows = windows.filter_map(|(axis, window)| Some((axis, window?))).filter(moves).collect_vec();
        for &write in scope.writes(temp) {
            let strays = |&&read: &&AccessId| {
                windows.iter().any(|&(axis, _)| program[read].subscripts[axis] != program[write].subscripts[axis])
            };
            if let Some(&read) = scope.accesses_in(temp, write.equation).iter().find(strays) {
                const WHY: &str = "has a recurrence along an axis that the loop cuts";
                let sources = scope.sources(read);
                sources.writes.iter().try_for_each(|it| program.forbid(&it.pairs, read, Some(it.write), WHY))?;
                return Err(program.obstacle(temp, WHY).into());
            }
        }
        Ok(windows)
    }

    /// Has a writer run once for each iteration that needs its element. Returns its value in each of the loops.
    fn repeat_writer(&mut self, target: AccessId, loops: &[Iteration], need: &Need) -> Result<Vec<Affine>> {
        let (id, depth) = (target.equation, self.program[target.equation].depth());
        let written = |axis: usize| match &self.program[target].subscripts[axis] {
            Subscript::Affine(form) => form,
            _ => unreachable!("only affine subscripts have windows"),
        };
        let value = |level: usize| match need.windows.iter().find(|(_, window)| decides(window, level)) {
            _ if level < need.entered.start => loops[level].schedule[&id].clone(),
            Some((axis, Window { origin, .. })) => {
                let sign = origin.coefficient(Symbol::loop_at(level));
                (written(*axis) - origin) * sign + Symbol::loop_at(level)
            }
            None => Symbol::index(depth + need.repeating.partition_point(|&other| other < level)).into(),
        };
        let values = (0..loops.len()).map(value).collect_vec();
        let of_writer =
            |symbol| if let Symbol::Loop(level) = symbol { Some(values[level as usize].clone()) } else { None };
        let inside = need.windows.iter().flat_map(|(axis, window)| {
            let offset = written(*axis) - window.origin.substitute(&of_writer);
            [Constraint::at_most(0, &offset), Constraint::less(offset, window.length)]
        });
        let within = need.bounds.substitute(&of_writer).intersect(&inside.collect());

        let (statement, names) = (self.statement(id), need.repeating.iter().map(|&level| loops[level].name.as_str()));
        if depth + need.repeating.len() > MAX_LOOP_DEPTH {
            refuse!("`{statement}` would have more than {MAX_LOOP_DEPTH} indices", "choose a loop further out");
        }
        if Arc::make_mut(&mut self.program).repeat(id, names, &within).is_none() {
            refuse!("the iterations that need `{statement}` have no affine bounds", "choose another loop");
        }
        Ok(values)
    }

    /// Puts the writers' nests into the loop at `path`, before the first reader.
    fn insert(&mut self, path: &[usize], nests: Vec<Node>, values: &Values, readers: &[EquationId]) {
        let loops = self.tree.along(path).positions(|node| node.iteration().is_some()).collect_vec();
        for (depth, &length) in loops.iter().enumerate() {
            self.iteration(&path[..length]).schedule.extend(values.iter().map(|(&id, own)| (id, own[depth].clone())));
        }
        let mut body = self.tree.at(path);
        if body.only_child().is_some_and(|child| matches!(child.kind, Kind::Allocation(_))) {
            body = &mut body.children[0];
        }
        let mut children = std::mem::take(&mut body.children).into_iter().flat_map(Node::pieces).collect_vec();
        let first = children.iter().position(|child| child.equations().any(|id| readers.contains(&id))).unwrap_or(0);
        children.splice(first..first, nests);
        body.children = sequence(children);
        name_apart(self.tree.at(&path[..1]), &mut Vec::new());
    }
}

/// Each writer's value in each loop around its new place.
type Values = IndexMap<EquationId, Vec<Affine>>;

/// Lists `temp` after the temps through which it reaches the statements `inside` the loop.
fn follow_readers(
    scope: &Scope,
    temp: ArrayId,
    inside: &[EquationId],
    seen: &mut IndexSet<ArrayId>,
    chain: &mut Vec<ArrayId>,
) {
    let program = scope.program();
    if seen.insert(temp) {
        let outside = scope.reads(temp).iter().filter(|read| !inside.contains(&read.equation));
        for next in outside.flat_map(|read| scope.writes_of(read.equation)).map(|&write| program[write].array) {
            if program[next].role == Role::Temp && !program.is_scalar(next) {
                follow_readers(scope, next, inside, seen, chain);
            }
        }
        chain.push(temp);
    }
}

/// Whether the one element of a window tells the value of the loop at `depth`.
fn decides(window: &Window, depth: usize) -> bool {
    let is_other = |symbol: Symbol| !symbol.is_param() && symbol != Symbol::loop_at(depth);
    window.length == 1 && window.pace(depth).is_some_and(|pace| pace.abs() == 1) && !window.origin.mentions(is_other)
}

/// A nest of writers without the loops whose values are settled by those around its new place.
fn unsettled(mut node: Node, values: &Values) -> Vec<Node> {
    node.children = sequence(std::mem::take(&mut node.children).into_iter().flat_map(|child| unsettled(child, values)));
    let is_settled = |(id, form): (&EquationId, &Affine)| values[id].iter().any(|value| value.terms() == form.terms());
    if node.iteration().is_some_and(|it| it.schedule.iter().all(is_settled)) { node.children } else { vec![node] }
}
