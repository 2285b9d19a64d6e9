//! Deep halos: a time loop exchanges once for a round of several steps, so that those can be tiled in time.
//!
//! Every step computes a box that reaches into the ghosts. With each step less of that box is right, and after the last
//! just the rank's own cells are (Ding and He, "A ghost cell expansion method for reducing communications in solving PDE
//! problems", 2001). Walking a round backward tells how much must be right where, and what is left at its start is
//! exchanged. Cells that no step writes keep the ghosts of one exchange before the loop.

use crate::grid::{Grid, body, ids, outer_points, statements};
use crate::halo::{add, reads};
use crate::plan::{Deep, Exchange, Plan};
use crate::reach::Reach;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_cluster::{Freedom, Skew, clusterize};
use pleach_expr::{Affine, ArrayId, ExprId, Node, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Access, AccessId, Action, EquationId, Mode, Subscript};
use pleach_space::{Constraint, Extent};
use std::ops::Range;

const TIME: Symbol = Symbol::Index(0);
/// The most steps of a round, and those of each under `--stress`.
const MOST_STEPS: i128 = 8;
const STRESS_STEPS: i128 = 3;
/// How far past each face a block of three axes may compute: a tenth of one of 250 indices, with both faces. A step more
/// in a round saves less traffic than that costs.
const SPARE: i128 = 12;

struct Loop<'a> {
    grid: Grid<'a>,
    equations: Range<usize>,
}

/// The plan in which the loops that can be tiled in time run in rounds, if there are any.
pub fn deepened(grid: Grid, shallow: &Plan, freedom: Freedom, stress: bool) -> Option<Plan> {
    let program = grid.program;
    let has_scalars = program.equations.iter().flat_map(|it| &it.accesses).any(|it| program.is_scalar(it.array));
    if has_scalars
        || grid.dimensions.iter().any(|it| it.is_periodic())
        || shallow.exchanges.iter().all(|it| it.depth != 1)
    {
        return None;
    }
    let skews = Skew::find(grid.scope, &clusterize(grid.scope, freedom), freedom.reassociate);
    let mut plan = shallow.clone();
    for equations in statements(program, 0..program.equations.len(), 0) {
        let slopes = skews.iter().find(|skew| equations.contains(&skew.main().index())).map(Skew::slopes);
        let steps = match slopes {
            Some(_) if stress => STRESS_STEPS,
            Some(&[a, b]) => (1 + SPARE / a.max(b).max(1)).clamp(2, MOST_STEPS),
            // Rows of a plane are cheap to repeat, and its threads need several tiles of steps in a round.
            Some(_) => 2 * MOST_STEPS,
            None => continue,
        };
        Loop { grid, equations }.deepen(&mut plan, steps as usize);
    }
    (!plan.deep.is_empty()).then_some(plan)
}

impl Loop<'_> {
    fn ids(&self) -> impl DoubleEndedIterator<Item = EquationId> + Clone + use<> {
        ids(self.equations.clone())
    }

    fn uses(&self, array: ArrayId) -> impl Iterator<Item = AccessId> + Clone {
        self.grid.scope.accesses(array).iter().copied().filter(|id| self.equations.contains(&id.equation.index()))
    }

    fn writers(&self, array: ArrayId) -> impl Iterator<Item = AccessId> {
        self.uses(array).filter(|&id| self.grid.program[id].mode.writes())
    }

    /// Whether an equation reads nothing that the loop changes, so that it is right as far as it runs.
    fn is_steady(&self, id: EquationId) -> bool {
        reads(self.grid, id).all(|read| self.writers(self.grid.program[read].array).next().is_none())
    }

    /// Whether stale ghosts can do an equation no harm but a wrong result.
    fn cannot_fail(&self, id: EquationId) -> bool {
        let (program, exprs) = (self.grid.program, &self.grid.program.exprs);
        let masks = program[id].guards.iter().map(|guard| guard.condition);
        let target = self.grid.write(id).and_then(|write| program[write].element);
        let nodes = exprs.post_order(masks.clone().chain(program[id].action.roots(exprs)));
        let steers = |&id: &ExprId| match &exprs[id] {
            Node::Load(_, subscripts) => subscripts.to_vec(),
            node if node.short_circuits() => vec![node.operands()[0]],
            node if exprs.may_divide_by_zero(node) => vec![node.operands()[1]],
            _ => Vec::new(),
        };
        let steering = exprs.post_order(nodes.iter().chain(&target).flat_map(steers).chain(masks));
        let changes = |&id: &ExprId| matches!(exprs[id], Node::Load(array, _) if self.writers(array).next().is_some());
        let is_proved = |(id, it): (_, &Access)| (0..it.subscripts.len()).all(|axis| !program.needs_check(id, axis));
        !steering.iter().any(changes)
            || !nodes.iter().any(|&id| exprs.may_divide_by_zero(&exprs[id])) && program.accesses(id).all(is_proved)
    }

    /// The axis along which the loop uses an array at a constant distance from its index.
    fn time_axis(&self, array: ArrayId) -> Option<usize> {
        (0..self.grid.program[array].axes.len()).find(|&axis| self.uses(array).all(|id| self.shift(id, axis).is_some()))
    }

    fn shift(&self, id: AccessId, axis: usize) -> Option<i128> {
        let Subscript::Affine(form) = &self.grid.program[id].subscripts[axis] else { return None };
        (form - TIME).as_constant()
    }

    /// The array of an access, and its level relative to the start of the round if the array has levels.
    fn level(&self, id: AccessId, time: i128) -> (ArrayId, Option<i128>) {
        let array = self.grid.program[id].array;
        let level = |axis| {
            let level = self.shift(id, axis)? + time;
            Some(self.grid.program.ring_length(array, axis).map_or(level, |length| level.rem_euclid(length)))
        };
        (array, self.time_axis(array).and_then(level))
    }

    /// Whether a write replaces, in every step, all that the equations which are not steady write of its level.
    fn replaces(&self, write: AccessId) -> bool {
        let (program, id) = (self.grid.program, write.equation);
        let (array, time_axis) = (program[write].array, self.time_axis(program[write].array));
        let in_space = |id: AccessId| {
            let subscripts = program[id].subscripts.iter().enumerate();
            subscripts.filter(move |it| Some(it.0) != time_axis).map(|it| it.1)
        };
        let follows = |subscript: &Subscript| match subscript {
            Subscript::Affine(form) => form.as_shifted_symbol().map(|it| it.0),
            _ => None,
        };
        let indices = in_space(write).map(follows).sorted();
        let is_alike = |other: AccessId| {
            program[other.equation].domain == program[id].domain && in_space(other).eq(in_space(write))
        };
        let mixes = |form: &Affine| form.mentions(|it| it == TIME) && form.mentions(|it| it != TIME && !it.is_param());
        let nest = body(program, id, 2);
        program[write].mode == Mode::Write
            && program[id].guards.is_empty()
            && program[id].is_certain()
            && indices.eq((1..program[id].depth()).map(|depth| Some(Symbol::index(depth))))
            && program[id].domain.pieces().iter().flat_map(|it| it.constraints()).all(|it| !mixes(it.form()))
            && self.writers(array).all(|other| self.is_steady(other.equation) || is_alike(other))
            && self.uses(array).all(|other| other.equation == id || !nest.contains(&other.equation.index()))
    }

    fn deepen(&self, plan: &mut Plan, steps: usize) -> Option<()> {
        let (grid, program, start) = (self.grid, self.grid.program, self.equations.start);
        let time = program.equations[start].space.intervals.first().filter(|it| it.offsets == (0, 0))?;
        let Extent::Affine { lo, hi, step: 1 } = time.extent else { return None };
        let (sign, is_inside) =
            (time.direction.sign(), |it: &Exchange| it.depth > 0 && self.equations.contains(&it.finish));
        let is_safe = |id: EquationId| {
            matches!(program[id].action, Action::Assign { .. })
                && (grid.partial(id) != 0 || self.is_steady(id) || self.cannot_fail(id))
        };
        let is_fit = plan.exchanges.iter().filter(|it| is_inside(it)).map(|it| it.depth).max() == Some(1)
            && plan.combines.iter().all(|it| it.depth == 0 || !self.equations.contains(&it.equations.start))
            && self.ids().all(is_safe);
        is_fit.then_some(())?;

        let Walk { mut valid, left, widest } = self.walk(plan, steps, sign);
        let mut halos = Vec::new();
        for (&(array, level), &need) in left.iter().filter(|it| *it.1 != Reach::OWN) {
            let mut ranges = vec![None; program[array].axes.len()];
            match self.time_axis(array).zip(level) {
                _ if self.writers(array).all(|write| self.is_steady(write.equation)) => continue,
                Some((axis, level)) => {
                    ranges[axis] = Some((Affine::from(TIME) + level, Affine::from(TIME) + level + 1))
                }
                None if self.uses(array).any(|id| self.follows_time(id)) => return None,
                None => {}
            }
            add(grid, &mut halos, array, ranges, need);
        }
        let is_moving = |&id: &EquationId| grid.partial(id) == 0 && !self.is_steady(id);
        let beyond = |id: EquationId| valid[0][id.index() - start].zip(plan.runs[id.index()], |a, b| a - b);
        let spare = self.ids().filter(is_moving).map(beyond).fold(Reach::OWN, Reach::hull);
        let changing = widest.iter().filter(|it| self.writers(*it.0).next().is_some());
        let full = changing.fold(Reach::OWN, |all, (_, &need)| all.hull(need));
        let mut first = widest;
        for id in self.ids().filter(|&id| grid.partial(id) == 0) {
            let run = &mut plan.runs[id.index()];
            *run = grid.limited(id, if is_moving(&id) { run.zip(spare, |a, b| a + b) } else { run.hull(full) });
            if !is_moving(&id) {
                valid.iter_mut().for_each(|valid| valid[id.index() - start] = *run);
                reads(grid, id).for_each(|read| widen(&mut first, program[read].array, grid.need(read, *run)));
            }
        }

        let step = match sign {
            1 => Affine::from(TIME) - program.exprs.affine(lo)?,
            _ => program.exprs.affine(hi)? - 1 - TIME,
        };
        let trips = self.ids().map(|id| outer_points(program, id, 1)).reduce(|a, b| a.union(&b))?.hull();
        let trips = trips.filtered(|form| form.mentions(|it| it == TIME) && !form.mentions_in_floor(|_| true));
        let domain = trips.with(Constraint::multiple_of(&step, steps as i128)).into();
        plan.exchanges.retain(|it| !is_inside(it));
        self.exchange_before(plan, &first);
        plan.exchanges.push(Exchange { depth: 1, domain, start, finish: start, interior: None, halos });
        plan.exchanges.sort_by_key(|exchange| (exchange.finish, exchange.depth));
        plan.deep.push(Deep { equations: self.equations.clone(), step, steps, valid });
        Some(())
    }

    fn follows_time(&self, id: AccessId) -> bool {
        let (program, is_time) = (self.grid.program, |node: &_| *node == Node::Var(TIME));
        program[id].element.is_some_and(|element| program.exprs.any(element, is_time))
    }

    /// Goes through a round backward.
    fn walk(&self, plan: &Plan, steps: usize, sign: i128) -> Walk {
        let (grid, program) = (self.grid, self.grid.program);
        let mut walk = Walk { valid: vec![Vec::new(); steps], left: IndexMap::new(), widest: IndexMap::new() };
        for (step, id) in (0..steps).rev().cartesian_product(self.ids().rev()) {
            let (time, write) = (sign * step as i128, grid.write(id).expect("it is an assignment"));
            let (level, mut valid) = (self.level(write, time), plan.runs[id.index()]);
            if !self.is_steady(id) {
                valid = valid.hull(walk.left.get(&level).copied().unwrap_or_default());
                if self.replaces(write) {
                    walk.left.swap_remove(&level);
                }
                for read in reads(grid, id) {
                    widen(&mut walk.left, self.level(read, time), grid.need(read, valid));
                    widen(&mut walk.widest, program[read].array, grid.need(read, valid));
                }
            }
            walk.valid[step].insert(0, valid);
        }
        walk
    }

    /// Fills, before the loop, the ghosts of all that it does not write itself.
    fn exchange_before(&self, plan: &mut Plan, needs: &IndexMap<ArrayId, Reach>) {
        let (grid, start) = (self.grid, self.equations.start);
        let position = plan.exchanges.iter().position(|it| (it.finish, it.depth) == (start, 0));
        let mut halos = position.map_or_else(Vec::new, |position| plan.exchanges.remove(position).halos);
        for (&array, &need) in needs {
            let is_zeros = grid.program[array].role == Role::Temp
                && grid.scope.writes(array).iter().all(|write| write.equation.index() >= start);
            if need != Reach::OWN && !is_zeros {
                add(grid, &mut halos, array, vec![None; grid.program[array].axes.len()], need);
            }
        }
        let domain = outer_points(grid.program, EquationId::new(start), 0);
        plan.exchanges.push(Exchange { depth: 0, domain, start, finish: start, interior: None, halos });
    }
}

/// What must be right in a round.
struct Walk {
    /// Of each equation in each step.
    valid: Vec<Vec<Reach>>,
    /// Of each level of each array, at the start.
    left: IndexMap<(ArrayId, Option<i128>), Reach>,
    /// Of each array, at any time.
    widest: IndexMap<ArrayId, Reach>,
}

fn widen<K: std::hash::Hash + Eq>(needs: &mut IndexMap<K, Reach>, key: K, need: Reach) {
    let known = needs.entry(key).or_default();
    *known = known.hull(need);
}
