//! Derives halo exchanges from the dependences on storage.
//!
//! A read that leaves its rank's cells needs ghosts. Their exchange stands inside the innermost loop that carries a
//! flow to the read, and so outside all loops for an array that does not change. There it may stand anywhere between
//! the last such write and the read, so the reads whose stretches meet share one exchange. Scalars and widened temps
//! are not exchanged: their writers run as far as the readers need.

use crate::dimension::{Hindrance, Place};
use crate::grid::{Grid, arrays, body, ids, outer_points, statement, statements};
use crate::plan::{Combine, Exchange, Halo, Plan, Ranges};
use crate::reach::Reach;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_kernel::Role;
use pleach_scope::{AccessId, Action, EquationId, Level, Meeting, Mode, Scope, Subscript};
use pleach_space::Extent;

/// The passes after which runs that still grow are taken to grow for ever.
const MOST_PASSES: usize = 8;
/// The most equations that are parted into an interior and a rim at one exchange.
const MOST_PARTED: usize = 48;

/// The plan that exchanges whenever a read needs it.
pub fn plan(grid: Grid, combines: Vec<Combine>) -> Result<Plan, Hindrance> {
    let program = grid.program;
    let is_widened = |array: ArrayId| {
        let mut axes = grid.dimensions.iter().filter_map(|dimension| dimension.axis(array));
        program[array].role == Role::Temp
            && axes.all(|axis| program.was_auto(array, axis))
            && !combines.iter().any(|it| it.array == array)
    };
    let recompute = |is_recomputed: Vec<bool>| Ok((runs(grid, &is_recomputed)?, is_recomputed));
    let (runs, is_recomputed) = recompute(arrays(program).map(|it| program.is_scalar(it) || is_widened(it)).collect())
        .or_else(|_: Hindrance| recompute(arrays(program).map(|it| program.is_scalar(it)).collect()))?;
    let mut plan = Plan { runs, combines, ..Plan::default() };
    for id in program.equation_ids() {
        for read in reads(grid, id).filter(|&read| !is_recomputed[program[read].array.index()]) {
            let need = grid.need(read, plan.runs[id.index()]);
            if need != Reach::OWN {
                provide(grid, &mut plan, read, need)?;
            }
        }
    }
    plan.exchanges.sort_by_key(|exchange| (exchange.finish, exchange.depth));
    let mut earliest = (0, 0);
    for exchange in &mut plan.exchanges {
        // Only one exchange is under way at a time.
        let is_free = |&start: &usize| (start, exchange.depth) >= earliest;
        let mut starts = statements(program, exchange.start..exchange.finish, exchange.depth).map(|it| it.start);
        exchange.start = starts.find(is_free).unwrap_or(exchange.finish);
        earliest = (exchange.finish, exchange.depth);
    }
    Ok(plan)
}

/// The plain reads of an equation. That of an update is right wherever the element was.
pub fn reads(grid: Grid<'_>, id: EquationId) -> impl Iterator<Item = AccessId> {
    grid.program.accesses(id).filter(|(_, access)| access.mode == Mode::Read).map(|(id, _)| id)
}

/// The innermost level at which `write` may come before `read` on one element.
fn flow(scope: &Scope, write: AccessId, read: AccessId) -> Option<Level> {
    let (program, from, to) = (scope.program(), write.equation, read.equation);
    program.levels(from, to).rfind(|&level| scope.may_overlap(write, read, program.order(from, to, level)))
}

/// How many of the loops around a read hold a write that it may see.
pub fn flow_depth(scope: &Scope, read: AccessId) -> usize {
    let inside = |&write: &AccessId| match flow(scope, write, read)? {
        Level::Carried(depth) => Some(depth + 1),
        Level::Independent => Some(scope.program().shared_loops(write.equation, read.equation)),
    };
    scope.writes(scope.program()[read].array).iter().filter_map(inside).max().unwrap_or(0)
}

/// How far each equation must run for the readers of the arrays that are recomputed.
fn runs(grid: Grid, is_recomputed: &[bool]) -> Result<Vec<Reach>, Hindrance> {
    let program = grid.program;
    let (mut runs, mut grown) = (vec![Reach::OWN; program.equations.len()], None);
    for _ in 0..MOST_PASSES {
        grown = None;
        for id in program.equation_ids().rev() {
            for read in reads(grid, id).filter(|&read| is_recomputed[program[read].array.index()]) {
                let need = grid.need(read, runs[id.index()]);
                for &write in grid.scope.writes(program[read].array) {
                    let run = &mut runs[write.equation.index()];
                    if !run.covers(need) && flow(grid.scope, write, read).is_some() {
                        (*run, grown) = (run.hull(need), Some(write));
                        if is_in_own_while(grid, write.equation) {
                            return Err(Hindrance::at(program, write, "is needed from a neighbour's `while`"));
                        }
                    }
                }
            }
        }
        if grown.is_none() {
            break;
        }
    }
    grown.map_or(Ok(runs), |write| Err(Hindrance::at(program, write, "is needed ever further away")))
}

fn is_in_own_while(grid: Grid, id: EquationId) -> bool {
    let mut whiles = grid.program[id].space.intervals.iter().positions(|it| it.extent == Extent::While);
    whiles.any(|depth| !grid.is_common(id, depth + 1))
}

/// Adds the ghosts of one read to an exchange that suits it, or to a new one.
fn provide(grid: Grid, plan: &mut Plan, read: AccessId, need: Reach) -> Result<(), Hindrance> {
    let (program, id, array) = (grid.program, read.equation, grid.program[read].array);
    let depth = flow_depth(grid.scope, read);
    if !grid.is_common(id, depth) {
        return Err(Hindrance::at(program, read, "has a recurrence along it"));
    }
    let (block, finish) = (body(program, id, depth), statement(program, id, depth).start);
    let is_partial = plan.combines.iter().any(|it| it.array == array);
    let last = grid.scope.writes(array).iter().rfind(|write| {
        (block.start..finish).contains(&write.equation.index())
            && (is_partial || grid.scope.may_overlap(**write, read, Meeting::within(depth)))
    });
    let first = &program.equations[block.start];
    let is_test = matches!(first.action, Action::Test(_)) && first.depth() == depth;
    let start = last.map_or(block.start + usize::from(is_test), |it| statement(program, it.equation, depth).end);

    let suits = |it: &Exchange| it.depth == depth && (start..=finish).contains(&it.finish);
    let (domain, halo) = (outer_points(program, id, depth), Halo::new(array, ranges(grid, read, depth), need));
    // What an exchange has sent since the last write is not sent again.
    let sends = |it: &Exchange| suits(it) && it.halos.iter().any(|sent| is_kin(grid, sent, &halo));
    let found = plan.exchanges.iter().rposition(sends).or_else(|| plan.exchanges.iter().rposition(suits));
    let position = found.unwrap_or_else(|| {
        plan.exchanges.push(Exchange { start, ..Exchange::at_once(depth, domain.clone(), finish, Vec::new()) });
        plan.exchanges.len() - 1
    });
    let exchange = &mut plan.exchanges[position];
    exchange.start = exchange.start.max(start);
    if exchange.domain != domain && !domain.is_subset(&exchange.domain) {
        exchange.domain = exchange.domain.union(&domain).coalesce();
    }
    merge(grid, &mut exchange.halos, halo);
    Ok(())
}

/// Whether two halos are of the same slot of one array.
pub fn is_kin(grid: Grid, halo: &Halo, &Halo { array, ref ranges, .. }: &Halo) -> bool {
    let is_slot = |axis: usize, range: &Option<(Affine, Affine)>| {
        let follows = |(first, _): &(Affine, Affine)| first.mentions(|symbol| !symbol.is_param());
        grid.program.ring_length(array, axis).is_some() || range.as_ref().is_some_and(follows)
    };
    let mut pairs = halo.ranges.iter().zip(ranges).enumerate();
    halo.array == array && pairs.all(|(axis, (a, b))| a == b || !is_slot(axis, a) && !is_slot(axis, b))
}

/// Adds ghosts to the halo of the same slot, if there is one.
pub fn merge(grid: Grid, halos: &mut Vec<Halo>, new: Halo) {
    let Some(halo) = halos.iter_mut().find(|halo| is_kin(grid, halo, &new)) else { return halos.push(new) };
    (halo.ranges, halo.widths) = (hull(&halo.ranges, &new.ranges), halo.widths.hull(new.widths));
    halo.directions |= new.directions;
}

/// A box that holds what an access touches in one trip of its outer `depth` loops.
pub fn ranges(grid: Grid, id: AccessId, depth: usize) -> Ranges {
    let (program, access) = (grid.program, &grid.program[id]);
    let is_inner = |symbol| matches!(symbol, Symbol::Index(own) if own as usize >= depth);
    let along = |(axis, subscript): (usize, &Subscript)| match subscript {
        _ if grid.cut_of(access.array, axis).is_some() => None,
        Subscript::Affine(form) if !form.mentions(is_inner) => Some((form.clone(), form + 1)),
        Subscript::Affine(form) if program.ring_length(access.array, axis).is_none() => {
            let (index, shift) = form.as_shifted_symbol()?;
            let (first, last) = program[id.equation].ranges_of(&index.into())?.into_iter().exactly_one().ok()?;
            Some((first + shift, last + shift + 1))
        }
        _ => None,
    };
    access.subscripts.iter().enumerate().map(along).collect()
}

/// A box that holds two.
pub fn hull(a: &Ranges, b: &Ranges) -> Ranges {
    let outer =
        |a: &Affine, b: &Affine, sign: i128| Some(if (a - b).as_constant()? * sign > 0 { a } else { b }.clone());
    let along = |axis: usize| {
        let (a, b) = a[axis].as_ref().zip(b[axis].as_ref())?;
        outer(&a.0, &b.0, -1).zip(outer(&a.1, &b.1, 1))
    };
    (0..a.len()).map(along).collect()
}

/// Lets the statements after each exchange in a loop compute their interior while it is under way.
pub fn overlap(grid: Grid, plan: &mut Plan) {
    for position in 0..plan.exchanges.len() {
        let (exchange, next) = (&plan.exchanges[position], plan.exchanges.get(position + 1));
        let &Exchange { depth, finish, .. } = exchange;
        let block = body(grid.program, EquationId::new(finish), depth);
        let limit = next.map_or(block.end, |next| next.finish).min(finish + MOST_PARTED);
        let ends = statements(grid.program, finish..block.end, depth).map(|it| it.end);
        let ends = ends.take_while(|&end| depth > 0 && end <= limit && can_part(grid, plan, finish..end, depth));
        let is_waiting = |&end: &usize| {
            let last = statement(grid.program, EquationId::new(end - 1), depth);
            ids(last).flat_map(|id| reads(grid, id)).any(|read| is_served(grid, exchange, read))
        };
        let interior = ends.filter(is_waiting).last().map(|end| (end, margin(grid, exchange, end)));
        plan.exchanges[position].interior = interior;
        if let (Some((end, _)), Some(next)) = (interior, plan.exchanges.get_mut(position + 1)) {
            next.start = next.start.max(end);
        }
    }
}

fn is_served(grid: Grid, exchange: &Exchange, read: AccessId) -> bool {
    grid.need(read, Reach::OWN) != Reach::OWN && exchange.halos.iter().any(|it| it.array == grid.program[read].array)
}

/// How far the equations after an exchange, up to `end`, read the arrays that it fills.
fn margin(grid: Grid, exchange: &Exchange, end: usize) -> Reach {
    let served = ids(exchange.finish..end).flat_map(|id| reads(grid, id)).filter(|&it| is_served(grid, exchange, it));
    served.map(|read| grid.need(read, Reach::OWN)).collect()
}

/// Whether some equations are sweeps of the rank's own cells, which hand nothing on from one cell to another.
fn can_part(grid: Grid, plan: &Plan, equations: std::ops::Range<usize>, depth: usize) -> bool {
    let program = grid.program;
    let is_sweep = |id: EquationId| {
        let is_inner = |symbol| matches!(symbol, Symbol::Index(own) if own as usize >= depth);
        let moves = |place: &Place| matches!(place, Place::At(form) if form.mentions(is_inner));
        matches!(program[id].action, Action::Assign { .. })
            && plan.runs[id.index()] == Reach::OWN
            && grid.partial(id) == 0
            && grid.dimensions.iter().all(|dimension| moves(dimension.place(id)))
            && program[id].accesses.iter().all(|access| !program.is_scalar(access.array))
            && !plan.combines.iter().any(|it| it.depth >= depth && it.equations.contains(&id.index()))
    };
    let stays = |write: AccessId| {
        let mut uses = grid.scope.accesses(program[write].array).iter();
        uses.all(|&other| {
            !equations.contains(&other.equation.index())
                || grid.need(other, Reach::OWN) == Reach::OWN
                || !grid.scope.may_overlap(write, other, Meeting::within(depth))
        })
    };
    ids(equations.clone()).all(|id| is_sweep(id) && grid.write(id).is_some_and(stays))
}
