//! Deep halos: a time loop exchanges once for a round of several steps, so that those can be tiled in time.
//!
//! Every step computes a box that reaches into the ghosts. With each step less of that box is right, and after the last
//! just the rank's own cells are (Ding and He, "A ghost cell expansion method for reducing communications in solving PDE
//! problems", 2001). Walking a round backward tells how much must be right where, and what is left at its start is
//! exchanged. Cells that no step writes keep the ghosts of one exchange before the loop.

use crate::dimension::Dimension;
use crate::grid::{Grid, TIME, body, first_step, ids, outer_points, statements};
use crate::halo::{merge, reads};
use crate::plan::{Deep, Exchange, Halo, Plan, Ranges};
use crate::reach::Reach;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_cluster::{Freedom, Skew, clusterize};
use pleach_expr::{Affine, ArrayId, ExprId, Node, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Access, AccessId, Action, EquationId, Mode, Subscript};
use pleach_space::Constraint;
use std::ops::Range;

/// The most steps of a round, and those of each under `--stress`.
const MOST_STEPS: i128 = 8;
const STRESS_STEPS: i128 = 3;
/// How far past each face a block of three axes may compute: a tenth of one of 250 indices, with both faces. A step more
/// in a round saves less traffic than that costs.
const SPARE: i128 = 12;

struct Loop<'a> {
    grid: Grid<'a>,
    equations: Range<usize>,
    nests: Vec<Vec<EquationId>>,
}

/// The plan in which the loops that can be tiled in time run in rounds, if there are any.
pub fn deepened(grid: Grid, shallow: &Plan, freedom: Freedom, stress: bool) -> Option<Plan> {
    let program = grid.program;
    let has_scalars = program.equations.iter().flat_map(|it| &it.accesses).any(|it| program.is_scalar(it.array));
    if has_scalars || shallow.exchanges.iter().all(|it| it.depth != 1) {
        return None;
    }
    let clusters = clusterize(grid.scope, freedom);
    let skews = Skew::find(grid.scope, &clusters, freedom.reassociate);
    // A periodic axis has a skew once it is folded, which doubles its distances.
    let unfolded = |slope: i128, cut: usize| {
        if grid.dimensions.get(cut).is_some_and(Dimension::is_periodic) { slope / 2 } else { slope }
    };
    let mut plan = shallow.clone();
    for equations in statements(program, 0..program.equations.len(), 0) {
        let slopes = skews.iter().find(|skew| equations.contains(&skew.main().index())).map(Skew::slopes);
        let steps = match slopes {
            Some(_) if stress => STRESS_STEPS,
            Some(&[a, b]) => (1 + SPARE / unfolded(a, 0).max(unfolded(b, 1)).max(1)).clamp(2, MOST_STEPS),
            // Rows of a plane are cheap to repeat, and its threads need several tiles of steps in a round.
            Some(_) => 2 * MOST_STEPS,
            None => continue,
        };
        let nests = clusters.iter().map(|it| it.equations.clone()).filter(|it| equations.contains(&it[0].index()));
        Loop { grid, nests: nests.collect(), equations }.deepen(&mut plan, steps as usize);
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

    /// The level of an access, this long after the start of a round.
    fn level(&self, id: AccessId, time: i128) -> Level {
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

    /// Whether the loop exchanges only between its statements, and stale ghosts can do it no harm.
    fn is_fit(&self, plan: &Plan) -> bool {
        let is_safe = |id: EquationId| {
            matches!(self.grid.program[id].action, Action::Assign { .. })
                && (!self.is_moving(id) || self.cannot_fail(id))
        };
        plan.exchanges.iter().filter(|it| self.holds(it)).map(|it| it.depth).max() == Some(1)
            && plan.combines.iter().all(|it| it.depth == 0 || !self.equations.contains(&it.equations.start))
            && self.ids().all(|id| is_safe(id) && self.grid.goes_around(id))
    }

    fn holds(&self, exchange: &Exchange) -> bool {
        exchange.depth > 0 && self.equations.contains(&exchange.finish)
    }

    /// Whether an equation writes the grid, and is right less far with each step.
    fn is_moving(&self, id: EquationId) -> bool {
        self.grid.partial(id) == 0 && !self.is_steady(id)
    }

    fn deepen(self, plan: &mut Plan, steps: usize) -> Option<()> {
        let (program, start) = (self.grid.program, self.equations.start);
        let (first, sign) = first_step(program, EquationId::new(start)).filter(|_| self.is_fit(plan))?;
        let step = (Affine::from(TIME) - &first) * sign;
        let trips = self.ids().map(|id| outer_points(program, id, 1)).reduce(|a, b| a.union(&b))?.hull();
        let trips = trips.filtered(|form| form.mentions(|it| it == TIME) && !form.mentions_in_floor(|_| true));
        let domain = trips.with(Constraint::multiple_of(&step, steps as i128)).into();

        let mut walk = self.walk(plan, steps, sign);
        let halos = self.halos_of_a_round(&walk)?;
        self.extend_runs(plan, &mut walk);
        plan.exchanges.retain(|it| !self.holds(it));
        self.exchange_before(plan, &walk, &first);
        plan.exchanges.push(Exchange::at_once(1, domain, start, halos));
        plan.exchanges.sort_by_key(|exchange| (exchange.finish, exchange.depth));
        plan.deep.push(Deep { equations: self.equations, nests: self.nests, step, steps, valid: walk.valid });
        Some(())
    }

    /// Whether the ghosts of an array go stale in a round.
    fn goes_stale(&self, array: ArrayId) -> bool {
        !self.writers(array).all(|write| self.is_steady(write.equation))
    }

    /// The box of a level, in the round that starts at `time`.
    fn ranges(&self, (array, level): Level, time: &Affine) -> Ranges {
        let mut ranges = vec![None; self.grid.program[array].axes.len()];
        if let Some((axis, level)) = self.time_axis(array).zip(level) {
            ranges[axis] = Some((time + level, time + (level + 1)));
        }
        ranges
    }

    /// What each round starts by exchanging, unless that is a level that no box can tell.
    fn halos_of_a_round(&self, walk: &Walk) -> Option<Vec<Halo>> {
        let mut halos = Vec::new();
        for (&(array, level), &need) in walk.left.iter().filter(|it| *it.1 != Reach::OWN && self.goes_stale(it.0.0)) {
            (level.is_some() || !self.uses(array).any(|id| self.follows_time(id))).then_some(())?;
            merge(self.grid, &mut halos, Halo::new(array, self.ranges((array, level), &TIME.into()), need));
        }
        Some(halos)
    }

    /// Runs the moving equations equally far into the ghosts, so that they can share loops, and the steady ones as far as
    /// any is read.
    fn extend_runs(&self, plan: &mut Plan, walk: &mut Walk) {
        let (grid, start) = (self.grid, self.equations.start);
        let beyond = |id: EquationId| walk.valid[0][id.index() - start].zip(plan.runs[id.index()], |a, b| a - b);
        let spare: Reach = self.ids().filter(|&id| self.is_moving(id)).map(beyond).collect();
        let changing = walk.widest.iter().filter(|it| self.writers(it.0.0).next().is_some());
        let full: Reach = changing.map(|it| *it.1).collect();
        for id in self.ids().filter(|&id| grid.partial(id) == 0) {
            let run = &mut plan.runs[id.index()];
            if self.is_moving(id) {
                *run = grid.limited(id, run.zip(spare, |a, b| a + b));
                continue;
            }
            *run = grid.limited(id, run.hull(full));
            walk.valid.iter_mut().for_each(|valid| valid[id.index() - start] = *run);
            reads(grid, id).for_each(|read| widen(&mut walk.widest, self.level(read, 0), grid.need(read, *run)));
        }
    }

    fn follows_time(&self, id: AccessId) -> bool {
        let (program, is_time) = (self.grid.program, |node: &_| *node == Node::Var(TIME));
        program[id].element.is_some_and(|element| program.exprs.any(element, is_time))
    }

    /// Goes through a round backward.
    fn walk(&self, plan: &Plan, steps: usize, sign: i128) -> Walk {
        let grid = self.grid;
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
                    for needs in [&mut walk.left, &mut walk.widest] {
                        widen(needs, self.level(read, time), grid.need(read, valid));
                    }
                }
            }
            walk.valid[step].insert(0, valid);
        }
        walk
    }

    /// Fills, before the loop, the ghosts that neither it nor the exchanges of its rounds write. It starts at `first`.
    fn exchange_before(&self, plan: &mut Plan, walk: &Walk, first: &Affine) {
        let (grid, program, start) = (self.grid, self.grid.program, self.equations.start);
        let halos = plan.halos_before(start);
        for (&level @ (array, _), &need) in walk.widest.iter().filter(|it| *it.1 != Reach::OWN) {
            let is_zeros = program[array].role == Role::Temp
                && grid.scope.writes(array).iter().all(|write| write.equation.index() >= start);
            let is_sent = self.goes_stale(array) && walk.left.get(&level).is_some_and(|sent| sent.covers(need));
            // In a ring whose slots stay put from round to round, each slot has needs of its own.
            let slots = self.time_axis(array).map_or(Some(1), |axis| program.ring_length(array, axis));
            let stays = slots.is_some_and(|slots| walk.valid.len() as i128 % slots == 0) && self.goes_stale(array);
            if !(is_zeros || stays && is_sent) {
                merge(grid, halos, Halo::new(array, self.ranges((array, level.1.filter(|_| stays)), first), need));
            }
        }
    }
}

/// An array, and its level relative to the start of a round if it has levels.
type Level = (ArrayId, Option<i128>);

/// What must be right in a round.
struct Walk {
    /// Of each equation in each step.
    valid: Vec<Vec<Reach>>,
    /// Of each level, at the start.
    left: IndexMap<Level, Reach>,
    /// Of each level, at any time.
    widest: IndexMap<Level, Reach>,
}

fn widen(needs: &mut IndexMap<Level, Reach>, level: Level, need: Reach) {
    let known = needs.entry(level).or_default();
    *known = known.hull(need);
}
