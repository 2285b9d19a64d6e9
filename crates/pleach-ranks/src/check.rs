//! Proves a plan: every value that a rank's results depend on is right on that rank when it is read.
//!
//! A ghost goes stale when its cell is written and the rank does not compute the same, and an argument's ghosts start
//! stale. It is mended by an exchange that is wide enough, or by a write that the rank does repeat. For each read that
//! leaves the rank's cells, the pairs of it and a write that makes its element stale must all have a mending between
//! them. The proof uses the exact relations of the global program, and none of the planner's choices or shortcuts.

use crate::grid::{Grid, ids};
use crate::plan::{Combine, Exchange, Plan, Ranges};
use crate::reach::Reach;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Symbol};
use pleach_scope::{AccessId, Action, EquationId, Meeting, Mode, Subscript, same_slot, swap_instances};
use pleach_space::{Conjunction, Constraint, Set};

/// Why a plan is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This read may see a ghost that lacks this write, or that was never filled.
    Stale(AccessId, Option<AccessId>),
    /// This access, or the write that it is, may meet a partial result that is never combined.
    Partial(AccessId),
    /// This access cannot run before the exchange has ended, or apart from its neighbours.
    Early(AccessId),
    /// The ranks do not meet alike before this equation, or it is claimed right where it does not run.
    Misplaced(EquationId),
}

type Checked = Result<(), Fault>;

struct Checker<'a> {
    grid: Grid<'a>,
    plan: &'a Plan,
}

/// One read, or several of one equation and array, at their instances in one step of the rounds.
struct Reader<'a> {
    reads: &'a [AccessId],
    /// The subscripts that they have in common.
    subscripts: Vec<Option<&'a Affine>>,
    need: Reach,
    directions: u32,
    step: i128,
}

/// An instance of a statement or a sync, whose indices are forms in those of a reader and of a write.
#[derive(Clone)]
struct Moment {
    equation: EquationId,
    indices: Vec<Affine>,
}

/// Proves `plan`.
pub fn check(grid: Grid, plan: &Plan) -> Checked {
    let checker = Checker { grid, plan };
    checker.meetings()?;
    for id in grid.program.equation_ids() {
        checker.combined(id)?;
        let steps = plan.round(id).map_or(1, |deep| deep.steps);
        require((0..steps).all(|step| plan.runs[id.index()].covers(checker.valid(id, step))), Fault::Misplaced(id))?;
        require(plan.round(id).is_none() || grid.goes_around(id), Fault::Misplaced(id))?;
        let reads = grid.program.accesses(id).filter(|(_, access)| access.mode == Mode::Read).map(|(read, _)| read);
        let is_level = |form: &&Affine| form.coefficient(Symbol::Index(0)) != 0 && steps > 1;
        let level = |read: AccessId| (grid.program[read].array, checker.subscripts(read).flatten().find(is_level));
        let reads = reads.sorted_by_key(|&read| level(read)).collect_vec();
        for (step, reads) in (0..steps).cartesian_product(reads.chunk_by(|&a, &b| level(a) == level(b))) {
            // One proof mostly serves all the points of a stencil.
            checker
                .is_fresh(reads, step)
                .or_else(|_| reads.chunks(1).try_for_each(|read| checker.is_fresh(read, step)))?;
        }
    }
    plan.exchanges.iter().try_for_each(|exchange| checker.interior(exchange))
}

fn require(holds: bool, fault: Fault) -> Checked {
    if holds { Ok(()) } else { Err(fault) }
}

impl<'a> Checker<'a> {
    fn valid(&self, id: EquationId, step: usize) -> Reach {
        self.plan.round(id).map_or(self.plan.runs[id.index()], |deep| deep.valid(id, step))
    }

    /// All ranks reach each sync alike, between two statements, with one exchange under way at most.
    fn meetings(&self) -> Checked {
        let (grid, program) = (self.grid, self.grid.program);
        let is_gap = |position: usize, depth| {
            let id = EquationId::new(position);
            position == 0
                || position == program.equations.len()
                || program.shared_loops(EquationId::new(position - 1), id) <= depth
        };
        let mut free = (0, 0);
        for &Exchange { depth, start, finish, interior, .. } in &self.plan.exchanges {
            let (from, to) = (EquationId::new(start), EquationId::new(finish));
            let is_placed = is_gap(start, depth) && is_gap(finish, depth) && program.shared_loops(from, to) >= depth;
            require(
                is_placed && free <= (start, depth) && start <= finish && grid.is_common(to, depth),
                Fault::Misplaced(to),
            )?;
            free = interior.map_or((finish, depth), |(end, _)| (end, 0));
        }
        self.plan.combines.iter().try_for_each(|&Combine { depth, ref equations, .. }| {
            let (first, last) = (EquationId::new(equations.start), EquationId::new(equations.end - 1));
            let is_placed = is_gap(equations.start, depth) && is_gap(equations.end, depth);
            require(
                is_placed && program.shared_loops(first, last) >= depth && grid.is_common(first, depth),
                Fault::Misplaced(first),
            )
        })
    }

    /// A partial result is made once, lies in the box that is combined, and is seen by nothing until then.
    fn combined(&self, id: EquationId) -> Checked {
        let (grid, program) = (self.grid, self.grid.program);
        for (access, it) in program.accesses(id) {
            let around = |own: &&Combine| own.array == it.array && own.equations.contains(&id.index());
            let cuts = if it.mode.writes() { grid.partial(id) } else { 0 };
            let holds = match self.plan.combines.iter().filter(around).at_most_one() {
                Ok(None) => cuts == 0,
                Ok(Some(combine)) => {
                    let commutes = match (it.mode, combine.op) {
                        (Mode::Update(own), Some(op)) => own.reduction() == Some(op),
                        (Mode::Write, op) => cuts == 0 || op.is_none() && cuts == combine.cuts,
                        _ => false,
                    };
                    let is_counted = matches!(combine.op, Some(BinaryOp::Add | BinaryOp::Mul));
                    let run = self.plan.runs[id.index()].0;
                    let is_once = !is_counted || (0..run.len()).all(|cut| cuts >> cut & 1 == 0 || run[cut] == [0; 2]);
                    let indices = (0..combine.depth).map(|depth| Symbol::index(depth).into()).collect_vec();
                    let inside = combine.domain.intersect(&self.holds(
                        &combine.ranges,
                        &indices,
                        (it.array, &self.subscripts(access).collect_vec()),
                    ));
                    commutes && is_once && cuts & !combine.cuts == 0 && self.instances(access).is_subset(&inside)
                }
                Err(_) => false,
            };
            require(holds, Fault::Partial(access))?;
        }
        Ok(())
    }

    /// What runs before an exchange has ended reads none of its ghosts, and may change places with the rim.
    fn interior(&self, exchange: &Exchange) -> Checked {
        let Some((end, margin)) = exchange.interior else { return Ok(()) };
        let (grid, program) = (self.grid, self.grid.program);
        let accesses = || ids(exchange.finish..end).flat_map(|id| program.accesses(id));
        accesses().try_for_each(|(id, access)| {
            let (run, equation) = (self.plan.runs[id.equation.index()], id.equation);
            let need = grid.need(id, run);
            let is_filled = exchange.halos.iter().any(|halo| halo.array == access.array);
            let mut writes = accesses().filter(|(_, other)| other.array == access.array && other.mode.writes());
            let meets = |(write, _)| grid.scope.may_overlap(write, id, Meeting::within(exchange.depth));
            let is_own = matches!(program[equation].action, Action::Assign { .. }) && run == Reach::OWN;
            let stays = need == Reach::OWN || (!is_filled || margin.covers(need)) && !writes.any(meets);
            require(is_own && grid.partial(equation) == 0 && stays, Fault::Early(id))
        })
    }

    fn instances(&self, id: AccessId) -> Set {
        self.grid.program.instances(id).intersect(&self.grid.program.context.clone().into())
    }

    fn subscripts(&self, id: AccessId) -> impl Iterator<Item = Option<&'a Affine>> + use<'a> {
        let subscripts = self.grid.program[id].subscripts.iter();
        subscripts.map(|subscript| if let Subscript::Affine(form) = subscript { Some(form) } else { None })
    }

    fn reader<'r>(&self, reads: &'r [AccessId], step: usize) -> Reader<'r>
    where
        'a: 'r,
    {
        let needs = reads.iter().map(|&read| self.grid.need(read, self.valid(read.equation, step)));
        let mut subscripts = self.subscripts(reads[0]).collect_vec();
        for &read in reads {
            subscripts.iter_mut().zip(self.subscripts(read)).for_each(|(all, own)| *all = own.filter(|_| own == *all));
        }
        let directions = needs.clone().fold(0, |all, need| all | need.directions());
        Reader { reads, subscripts, need: needs.collect(), directions, step: step as i128 }
    }

    fn is_fresh(&self, reads: &[AccessId], step: usize) -> Checked {
        let (grid, program, reader) = (self.grid, self.grid.program, &self.reader(reads, step));
        let (id, array) = (reads[0].equation, program[reads[0]].array);
        if reader.need == Reach::OWN {
            return Ok(());
        }
        let in_step = self.plan.round(id).map(|it| Constraint::multiple_of(&it.step - reader.step, it.steps as i128));
        let in_step = Set::from(Conjunction::from_iter(in_step));
        let exchanges = self.plan.exchanges.iter().filter_map(|it| self.filling(it, reader)).collect_vec();
        if program[array].role.is_argument() {
            let filled = exchanges.iter().fold(Set::empty(), |all, (points, _)| all.union(points));
            let is_filled = |&read| self.instances(read).intersect(&in_step).is_subset(&filled);
            require(filled.is_universe() || reads.iter().all(is_filled), Fault::Stale(reads[0], None))?;
        }
        for &write in grid.scope.writes(array) {
            let Some(stale) = self.stale(write, reader.need) else { continue };
            let earlier = program.levels(write.equation, id).map(|level| program.order(write.equation, id, level));
            let earlier = earlier.filter(|&meeting| reads.iter().any(|&it| grid.scope.may_overlap(write, it, meeting)));
            let earlier: Set = earlier.map(|meeting| meeting.reversed().pairs().intersect(&stale)).collect();
            if earlier.pieces().is_empty() {
                continue;
            }
            let mendings = exchanges.iter().cloned().chain(self.repeats(reader, write));
            let mended = mendings.map(|(points, moment)| points.intersect(&self.before(write.equation, &moment)));
            let mended = mended.fold(Set::empty(), |all, more| all.union(&more));
            let pairs = self.overlap(reader, write).map(|overlap| overlap.intersect(&earlier).intersect(&in_step));
            require(pairs.is_some_and(|pairs| pairs.is_subset(&mended)), Fault::Stale(reads[0], Some(write)))?;
        }
        Ok(())
    }

    /// Pairs of a reader and a write, as `Symbol::Peer`, among which are all that touch one element.
    fn overlap(&self, reader: &Reader, write: AccessId) -> Option<Set> {
        let program = self.grid.program;
        let &[first, _, ..] = reader.reads else { return program.overlap(reader.reads[0], write).ok() };
        let same =
            reader.subscripts.iter().zip(self.subscripts(write)).enumerate().filter_map(|(axis, (read, written))| {
                Some(same_slot(
                    (*read)? - written?.substitute(&swap_instances),
                    program.ring_length(program[write].array, axis),
                ))
            });
        let both =
            program[first.equation].domain.intersect(&program[write.equation].domain.substitute(&swap_instances));
        Some(both.intersect(&same.collect::<Conjunction>().into()))
    }

    /// The instances of a write, as `Symbol::Peer`, that a rank does not repeat this far out. None if there are none.
    fn stale(&self, write: AccessId, need: Reach) -> Option<Conjunction> {
        let id = write.equation;
        let Some(deep) = self.plan.round(id) else {
            // Only in rounds does a rank compute past the ends of a period.
            let wraps = self.grid.dimensions.iter().any(|it| it.wraps(self.grid.program[write].array));
            return (wraps || !self.valid(id, 0).covers(need)).then(Conjunction::universe);
        };
        let first = (0..deep.steps).find(|&step| !self.valid(id, step).covers(need))?;
        let step = deep.step.substitute(&swap_instances).modulo(deep.steps as i128);
        Some(Conjunction::from_iter((first > 0).then(|| Constraint::at_most(first as i128, step))))
    }

    /// The reader's instances whose element an exchange fills before them, and when that is sent.
    fn filling(&self, exchange: &Exchange, reader: &Reader) -> Option<(Set, Moment)> {
        let (program, id) = (self.grid.program, reader.reads[0].equation);
        let (start, array) = (EquationId::new(exchange.start), program[reader.reads[0]].array);
        let is_partial = |it: &Combine| {
            let key = (exchange.start, exchange.depth);
            it.array == array && (it.equations.start, it.depth) < key && exchange.start < it.equations.end
        };
        // One that stands later in a time loop has run in the step before.
        let is_later = exchange.finish > id.index();
        let may_carry = exchange.depth == 1 && self.plan.round(id).is_none();
        let precedes = (!is_later || may_carry) && program.shared_loops(start, id) >= exchange.depth;
        (precedes && !self.plan.combines.iter().any(is_partial)).then_some(())?;
        let mut indices = (0..exchange.depth).map(|depth| Affine::from(Symbol::index(depth))).collect_vec();
        if let Some(time) = indices.first_mut() {
            *time = &*time - (reader.step + i128::from(is_later)) * program[id].space.intervals[0].direction.sign();
        }
        let halos = exchange.halos.iter().filter(|halo| {
            halo.array == array && halo.widths.covers(reader.need) && reader.directions & !halo.directions == 0
        });
        let held = halos.fold(Set::empty(), |all, halo| {
            all.union(&self.holds(&halo.ranges, &indices, (array, &reader.subscripts)))
        });
        let points = exchange.domain.substitute(&at(&indices)).intersect(&held);
        (!points.pieces().is_empty()).then_some((points, Moment { equation: start, indices }))
    }

    /// The instances of an access whose element lies in a box, which is taken at these indices.
    fn holds(&self, ranges: &Ranges, indices: &[Affine], (array, subscripts): (ArrayId, &[Option<&Affine>])) -> Set {
        let (program, mut points) = (self.grid.program, Conjunction::universe());
        for (axis, (range, subscript)) in ranges.iter().zip(subscripts).enumerate() {
            let Some((first, end)) = range else { continue };
            let &Some(form) = subscript else { return Set::empty() };
            let [first, end] = [first, end].map(|bound| bound.substitute(&at(indices)));
            match program.ring_length(array, axis) {
                Some(length) => points.add(Constraint::less((form - &first).modulo(length), end - first)),
                None => points.extend([Constraint::at_most(first, form), Constraint::less(form, end)]),
            }
        }
        points.into()
    }

    /// The writes of the reader's round that surely replace the element of `stale`, and that the rank repeats.
    fn repeats(&self, reader: &Reader, stale: AccessId) -> impl Iterator<Item = (Set, Moment)> {
        let (program, id) = (self.grid.program, reader.reads[0].equation);
        let is_sure = move |write: &&AccessId| {
            self.plan.round(id).is_some_and(|deep| deep.equations.contains(&write.equation.index()))
                && program[**write].mode == Mode::Write
                && program.is_exact(**write)
        };
        let writes = self.grid.scope.writes(program[stale].array).iter().filter(is_sure);
        let repeat = move |write: AccessId, step: i128| {
            let precedes = step < reader.step || write.equation < id && program.shared_loops(write.equation, id) == 1;
            (precedes && self.valid(write.equation, step as usize).covers(reader.need)).then_some(())?;
            let (own, element) = (program.affine_subscripts(write)?, program.affine_subscripts(stale)?);
            let element = element.iter().map(|form| form.substitute(&swap_instances)).collect_vec();
            let index = |depth| {
                let mut pairs = own.iter().zip(&element);
                pairs.find_map(|(own, element)| Some(element - (*own - Symbol::index(depth)).as_constant()?))
            };
            let time =
                Affine::from(Symbol::Index(0)) - (reader.step - step) * program[id].space.intervals[0].direction.sign();
            // A write to another level than the reader's is of no use.
            let is_elsewhere = |(axis, (own, read)): (usize, (&&Affine, &Option<&Affine>))| {
                let apart = read
                    .filter(|_| own.coefficient(Symbol::Index(0)) != 0)
                    .map(|read| own.substitute(&at(std::slice::from_ref(&time))) - read);
                apart.is_some_and(|it| {
                    same_slot(it, program.ring_length(program[write].array, axis)).as_constant() == Some(false)
                })
            };
            (!own.iter().zip(&reader.subscripts).enumerate().any(is_elsewhere)).then_some(())?;
            let inner = (1..program[write.equation].depth()).map(index);
            let indices: Vec<Affine> = [Some(time)].into_iter().chain(inner).collect::<Option<_>>()?;
            let same = own.iter().zip(&element).enumerate().map(|(axis, (own, element))| {
                same_slot(own.substitute(&at(&indices)) - element, program.ring_length(program[write].array, axis))
            });
            let points = program[write.equation].domain.substitute(&at(&indices));
            let points = points.intersect(&same.collect::<Conjunction>().into());
            Some((points, Moment { equation: write.equation, indices: indices[..1].to_vec() }))
        };
        writes.filter_map(move |&write| (0..=reader.step).rev().find_map(|step| repeat(write, step)))
    }

    /// The instances of a write, as `Symbol::Peer`, that come before the statement of a moment starts.
    fn before(&self, write: EquationId, Moment { equation, indices }: &Moment) -> Set {
        let program = self.grid.program;
        let shared = program.shared_loops(write, *equation);
        let equal = |depth: usize| (0..depth).map(|outer| Constraint::equal(Symbol::peer(outer), &indices[outer]));
        let carried = (0..shared.min(indices.len())).map(|depth| {
            let sign = program[write].space.intervals[depth].direction.sign();
            equal(depth).chain([Constraint::less(0, (&indices[depth] - Symbol::peer(depth)) * sign)]).collect()
        });
        carried
            .chain((write < *equation && shared <= indices.len()).then(|| equal(shared).collect::<Conjunction>()))
            .collect()
    }
}

/// Puts these forms in for the indices.
fn at(indices: &[Affine]) -> impl Fn(Symbol) -> Option<Affine> {
    |symbol| if let Symbol::Index(depth) = symbol { indices.get(depth as usize).cloned() } else { None }
}
