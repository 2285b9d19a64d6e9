//! Finds the dependence that tells most among those which a loop carries, or which fusion would break.
//!
//! A flow of values tells more than a reuse of storage, an argument more than a temp, and neighbouring iterations more than
//! distant ones. Updates that commute come last, so if one is the cause, nothing else is.

use super::{Cause, End};
use crate::Source;
use crate::dump::Notation;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_kernel::Role;
use pleach_scope::{AccessId, DependenceKind, Mode, Program, Scope, swap_instances};
use pleach_space::{Constraint, Point};
use pleach_stree::{Kind, Leaf, Node, Pairs};
use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::HashSet;

/// The pairs of accesses that one search may look at, and all searches together.
const MOST_PAIRS: usize = 20_000;
const MOST_IN_ALL: usize = 400_000;
/// The conflicts among which the one between neighbouring iterations is sought.
const MOST_COMPARED: usize = 12;

/// A leaf, with its value in each loop around it.
pub(super) type Site<'a> = (&'a Leaf, Vec<Affine>);

/// The outcome of a search.
pub(super) enum Found {
    /// Proved: there is no dependence.
    Nothing,
    Dependence(DependenceKind, Box<Cause>),
    /// There were too many pairs to tell.
    Unknown,
}

pub(super) struct Finder<'a> {
    scope: &'a Scope<'a>,
    source: &'a Source<'a>,
    spent: Cell<usize>,
}

/// An access of one leaf and an access of another to the same array.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    sites: [&'a Site<'a>; 2],
    accesses: [AccessId; 2],
    kind: DependenceKind,
}

impl<'a> Finder<'a> {
    pub fn new(scope: &'a Scope<'a>, source: &'a Source<'a>) -> Self {
        Self { scope, source, spent: Cell::new(0) }
    }

    /// A dependence between two iterations of the loop `node`, which holds `sites` and stands in `depth` others.
    pub fn carried(&self, node: &Node, sites: &[Site], depth: usize) -> Found {
        let sign = node.iteration().map_or(1, |iteration| iteration.direction.sign());
        let private = node.descendants().flat_map(|below| match &below.kind {
            Kind::Allocation(buffers) => &buffers[..],
            _ => &[],
        });
        self.search([sites, sites], &private.map(|buffer| buffer.array).collect(), depth, 0.cmp(&sign))
    }

    /// A dependence from one nest to another, between instances whose values agree before `depth` and there have this `order`.
    pub fn between(&self, nests: [&[Site]; 2], depth: usize, order: Ordering) -> Found {
        self.search(nests, &HashSet::new(), depth, order)
    }

    fn program(&self) -> &'a Program {
        self.scope.program()
    }

    fn search<'s>(
        &self,
        nests: [&'s [Site<'s>]; 2],
        private: &HashSet<ArrayId>,
        depth: usize,
        order: Ordering,
    ) -> Found {
        let (program, room) = (self.program(), MOST_PAIRS.min(MOST_IN_ALL.saturating_sub(self.spent.get())));
        let mut candidates = self.candidates(nests, private).take(room + 1).collect_vec();
        self.spent.set(self.spent.get() + candidates.len());
        let rank = |it: &Candidate| {
            let is_exact = it.accesses.iter().all(|&access| program.is_exact(access));
            let is_temp = program[program[it.accesses[0]].array].role == Role::Temp;
            (matches!(it.kind, DependenceKind::Reduction(_)), !is_exact, is_temp, it.kind != DependenceKind::Flow)
        };
        candidates.sort_by_cached_key(rank);
        let pairs = |Candidate { sites: [first, second], .. }| Pairs { first, second, depth, next: Some(order) };
        let meets = |it: &&Candidate<'s>| pairs(**it).may_overlap(self.scope, it.accesses[0], it.accesses[1]);
        let first = candidates.iter().find_position(meets);
        let (position, &first) = match first {
            None if candidates.len() <= room => return Found::Nothing,
            Some(found) if candidates.len() <= room || !rank(found.1).0 => found,
            _ => return Found::Unknown,
        };
        let sample = |it: Candidate<'s>, is_next: bool| {
            let [earlier, later] = it.sites.map(|site| &site.1[depth]);
            let next = Constraint::equal(earlier, later.substitute(&swap_instances) + order as i128);
            let overlap = program.overlap(it.accesses[0], it.accesses[1]).ok()?.intersect(&pairs(it).set());
            Some((it, if is_next { overlap.with(next) } else { overlap }.sample().ok()??))
        };
        let alike = candidates[position..].iter().take_while(|it| rank(it) == rank(&first)).filter(meets);
        let near = alike.take(MOST_COMPARED).find_map(|&it| sample(it, true));
        let (chosen, point) = near.or_else(|| sample(first, false)).unzip();
        let chosen = chosen.unwrap_or(first);
        Found::Dependence(chosen.kind, Box::new(self.cause(chosen, point.as_ref())))
    }

    fn candidates<'s>(
        &self,
        nests: [&'s [Site<'s>]; 2],
        private: &HashSet<ArrayId>,
    ) -> impl Iterator<Item = Candidate<'s>> {
        let program = self.program();
        let [earlier, later] = nests.map(|sites| {
            let accesses = sites.iter().flat_map(|site| program.accesses(site.0.equation).map(move |it| (site, it.0)));
            accesses.filter(|it| !private.contains(&program[it.1].array)).collect_vec()
        });
        let writes = |access: AccessId| program[access].mode.writes();
        let all = later.iter().copied().into_group_map_by(|it| program[it.1].array);
        let written = later.into_iter().filter(|it| writes(it.1)).into_group_map_by(|it| program[it.1].array);
        earlier.into_iter().flat_map(move |(first, a)| {
            let partners = if writes(a) { &all } else { &written }.get(&program[a].array).cloned();
            partners.into_iter().flatten().filter_map(move |(second, b)| {
                let kind = DependenceKind::between(program[a].mode, program[b].mode).next()?;
                Some(Candidate { sites: [first, second], accesses: [a, b], kind })
            })
        })
    }

    /// An access in the kernel's own names. Where rewrites have made it go through arrays of theirs, that is its source text.
    fn spelled(&self, id: AccessId) -> String {
        let (program, access) = (self.program(), &self.program()[id]);
        let (text, name) = (Notation::of(program, id.equation).access(id), program.user_name(access.array));
        let mut arrays = program[id.equation].accesses.iter().map(|other| &program[other.array].name);
        if !arrays.any(|other| other.contains('.') && text.contains(other)) {
            return text;
        }
        let written = self.source.text.get(access.span.start as usize..access.span.end as usize);
        written.filter(|it| it.starts_with(name) && it.ends_with(']') && !it.contains('\n')).unwrap_or(name).into()
    }

    fn cause(&self, Candidate { accesses: [a, b], kind, .. }: Candidate, point: Option<&Point>) -> Cause {
        let program = self.program();
        let end = |id: AccessId, family: fn(usize) -> Symbol| {
            let (equation, access) = (&program[id.equation], &program[id]);
            let value = |depth| i64::try_from(point?.get(&family(depth)).copied().unwrap_or(0)).ok();
            let indices = equation.space.intervals.iter().enumerate();
            End {
                access: self.spelled(id),
                does: match access.mode {
                    Mode::Read => "reads",
                    Mode::Write => "writes",
                    Mode::Update(_) => "updates",
                    Mode::Push => "pushes",
                    Mode::Take => "takes",
                },
                line: self.source.line(access.span).or_else(|| self.source.line(equation.span)),
                origin: equation.origin.clone(),
                indices: indices.filter_map(|(depth, it)| Some((it.name.clone(), value(depth)?))).collect(),
            }
        };
        Cause {
            kind: kind.to_string(),
            array: program.user_name(program[a].array).into(),
            proven: point.is_some() && program.is_exact(a) && program.is_exact(b),
            first: end(a, Symbol::index),
            second: end(b, Symbol::peer),
        }
    }
}
