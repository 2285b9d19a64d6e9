//! The usual reason why a read finds its element written: its subscripts name the instances that wrote it.
//!
//! For the write `w[i+1]` and a later read `w[x-1]`, the writing instance must be `i = x - 2`. Put into the writer's
//! domain, that gives the reading instances which are served. No variable is eliminated, so this costs next to nothing.

use crate::{AccessId, Level, Meeting, Program, Scope};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_kernel::Axis;
use pleach_space::{Conjunction, Constraint, Set};
use std::cmp::Reverse;
use std::sync::Arc;

/// The writes of an array that has more are not searched.
const MOST_WRITES: usize = 64;
/// The search ends when the instances that no write serves fall into more pieces.
const MOST_OPEN_PIECES: usize = 8;

/// A write that may be the last one before a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recent {
    /// The write.
    pub write: AccessId,
    /// How many outer loops hold both, with equal indices, where it is the last.
    pub equal: usize,
}

/// An instance of a write that touches what an instance of a read does, and runs before it.
pub(crate) struct Feed {
    /// The writer's indices, in the reader's.
    pub instance: Vec<Affine>,
    /// The points of the read's footprint that have such an instance.
    pub served: Set,
}

impl Scope<'_> {
    /// A few writes among which is the last before each instance of `read`. None unless every instance plainly follows a
    /// write of its element; so an answer proves that the read never sees what the array held at entry.
    ///
    /// This is much cheaper than [`Scope::sources`], and may list writes that the read never sees.
    pub fn recent_writes(&self, read: AccessId) -> Option<Arc<[Recent]>> {
        self.recent.get(read, || {
            let between = |(sure, level)| self.writes_between(sure, level, read);
            Some(self.sure_writes(read)?.into_iter().flat_map(between).unique().collect())
        })
    }

    /// Writes of which one surely touches the element before each instance of `read`, the closest first.
    fn sure_writes(&self, read: AccessId) -> Option<Vec<(AccessId, Level)>> {
        let program = self.program;
        (self.writes(program[read].array).len() <= MOST_WRITES).then_some(())?;
        let equal = |(write, level): (AccessId, Level)| program.order(write.equation, read.equation, level).depth;
        let is_sure = |&(write, level): &(AccessId, Level)| {
            program.is_exact(write)
                || program.runs_with(write, read.equation).is_some_and(|with| with.depth <= equal((write, level)))
        };
        let (mut open, mut sure) = (program.wanted(read), Vec::new());
        let closest = |&it: &(AccessId, Level)| Reverse((equal(it), it.1 != Level::Independent));
        for (write, level) in self.earlier_writes(read).filter(is_sure).sorted_by_key(closest) {
            let Some(Feed { served, .. }) = program.feed(write, level, read) else { continue };
            let rest = if lies_in(&open, &served) { Set::empty() } else { open.subtract(&served).ok()? };
            sure.extend((rest != open).then_some((write, level)));
            open = rest;
            if !(1..=MOST_OPEN_PIECES).contains(&open.pieces().len()) {
                break;
            }
        }
        open.intersect(&program.context.clone().into()).is_empty().then_some(sure)
    }

    /// The write `sure`, and those that can touch the element between it and `read`.
    fn writes_between(&self, sure: AccessId, level: Level, read: AccessId) -> impl Iterator<Item = Recent> {
        let program = self.program;
        let equal = program.order(sure.equation, read.equation, level).depth;
        let can_come_between = move |&write: &AccessId| {
            let shares_more = |other: AccessId| program.shared_loops(write.equation, other.equation) > equal;
            let follows = level == Level::Independent && (write.equation >= sure.equation || shares_more(sure));
            (shares_more(read) || follows && write.equation < read.equation)
                && self.gaps(write, read, Meeting::within(equal)).is_some()
        };
        let writes = self.writes(program[read].array).iter().copied();
        writes.filter(can_come_between).map(move |write| Recent { write, equal })
    }

    /// Whether an earlier equation's write, if it runs, plainly touches all that `read` does, in the same iteration of
    /// their shared loops.
    pub(crate) fn covers(&self, write: AccessId, read: AccessId) -> bool {
        let program = self.program;
        self.gaps(write, read, Meeting::within(program.shared_loops(write.equation, read.equation))).is_some()
            && (program.feed(write, Level::Independent, read))
                .is_some_and(|feed| lies_in(&program.wanted(read), &feed.served))
    }
}

/// Puts an instance in for the indices; an argument for `substitute`.
pub(crate) fn at_instance(instance: &[Affine]) -> impl Fn(Symbol) -> Option<Affine> + Copy {
    |symbol| if let Symbol::Index(depth) = symbol { Some(instance[depth as usize].clone()) } else { None }
}

/// Whether each piece of `inner` lies in one piece of `outer`.
fn lies_in(inner: &Set, outer: &Set) -> bool {
    inner.pieces().iter().all(|inner| outer.pieces().iter().any(|outer| inner.is_subset(outer)))
}

impl Program {
    /// The points of a read's footprint, or some more.
    fn wanted(&self, read: AccessId) -> Set {
        self.instances(read).intersect(&self.in_bounds(read).into())
    }

    /// The instance of `write` that comes before `read` at `level`, if the subscripts name one. Where they leave the
    /// index of a carrying loop open, it is the iteration before.
    pub(crate) fn feed(&self, write: AccessId, level: Level, read: AccessId) -> Option<Feed> {
        let (order, coordinates) = (self.order(write.equation, read.equation, level), self.coordinates(read));
        let axes = self.affine_subscripts(write)?.into_iter().zip(&coordinates);
        let solve = |depth: usize| {
            let index = Symbol::index(depth);
            let along = |(written, read): (&Affine, &Affine)| {
                let sign = Some(written.coefficient(index)).filter(|sign| sign.abs() == 1)?;
                let rest = written - Affine::from(index) * sign;
                let is_open = |symbol| matches!(symbol, Symbol::Index(d) if d as usize >= order.depth);
                (!rest.mentions(is_open)).then(|| (read - rest) * sign)
            };
            let before = || order.next.filter(|_| depth == order.depth).map(|next| Affine::from(index) + next as i128);
            if depth < order.depth { Some(index.into()) } else { axes.clone().find_map(along).or_else(before) }
        };
        let instance: Vec<Affine> = (0..self[write.equation].depth()).map(solve).collect::<Option<_>>()?;
        let at = at_instance(&instance);
        let same_element = axes.map(|(written, read)| Constraint::equal(written.substitute(&at), read));
        let earlier = order
            .next
            .map(|next| Constraint::less(0, (&instance[order.depth] - Symbol::index(order.depth)) * next as i128));
        let ties: Conjunction = same_element.chain(earlier).collect();
        let served = self.instances(write).substitute(&at).intersect(&ties.into());
        Some(Feed { instance, served })
    }

    /// The array's bounds on the coordinates of `read` that no index moves affinely. A run never reads beyond them, so
    /// writing a whole axis covers any subscript.
    pub(crate) fn in_bounds(&self, read: AccessId) -> Conjunction {
        let mut bounds = Vec::new();
        let coordinates = self.coordinates(read).into_iter().zip(&self[self[read].array].axes);
        for (at, axis) in coordinates.filter(|(at, _)| !at.mentions(|symbol| matches!(symbol, Symbol::Index(_)))) {
            if let &Axis::Range { lo, hi } = axis {
                bounds.extend(self.exprs.affine(lo).map(|lo| Constraint::at_most(lo, &at)));
                bounds.extend(self.exprs.affine(hi).map(|hi| Constraint::less(&at, hi)));
            }
        }
        bounds.into_iter().collect()
    }
}
