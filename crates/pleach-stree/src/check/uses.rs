//! Accesses in groups: `u[t, x-2] + u[t, x] + u[t, x+1]` is one use of `u`, with the offsets `-2..=1` along `x`.

use super::gaps::Span;
use super::outline::{Outline, Site};
use super::{Result, Violation};
use crate::{Buffer, Kind};
use pleach_expr::{Affine, ArrayId};
use pleach_kernel::Role;
use pleach_scope::{Access, AccessId, Landmark, Mode, Program, Ranking, Scope, Spreads};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// One write of a leaf, or its reads of one array that differ only by shifts along axes that are not rings.
pub(super) struct Use<'a> {
    pub site: &'a Site<'a>,
    pub mode: Mode,
    pub members: SmallVec<[AccessId; 2]>,
    /// The first member.
    pub access: &'a Access,
    /// Along each axis, the members' subscripts minus those of the first.
    pub offsets: SmallVec<[Span; 4]>,
    /// The equation's landmarks on the array, each with how far the members' ranks are proved to lie from it.
    pub near: Vec<(&'a Landmark, Span)>,
    /// None for an argument.
    pub storage: Option<Storage<'a>>,
}

/// The innermost allocation of a temp around a leaf.
#[derive(Clone, Copy)]
pub(super) struct Storage<'a> {
    pub frame: usize,
    /// How many loops are above it.
    pub depth: usize,
    pub buffer: &'a Buffer,
}

impl PartialEq for Storage<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.buffer, other.buffer)
    }
}

impl<'a> Use<'a> {
    fn new(program: &'a Program, site: &'a Site<'a>, member: AccessId, storage: Option<Storage<'a>>) -> Self {
        let access = &program[member];
        let offsets = smallvec![Span::ZERO; access.subscripts.len()];
        Self { site, mode: access.mode, members: smallvec![member], access, offsets, near: Vec::new(), storage }
    }

    /// Whether the two share storage, and their order can matter.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.storage == other.storage && self.mode.conflicts_with(other.mode)
    }

    /// Each member as a use of its own.
    pub fn split(&self, program: &'a Program) -> impl Iterator<Item = Self> + Clone {
        self.members.iter().map(move |&member| Self::new(program, self.site, member, self.storage))
    }

    /// Proves how near to its equation's landmarks it stays.
    fn locate(&mut self, program: &'a Program, spreads: &mut Spreads) {
        let near = |landmark: &'a Landmark| {
            let Landmark { axis, ranking, rank, .. } = landmark;
            let origin = Ranking::Straight.rank(rank);
            let each: Option<Vec<_>> = self.members.iter().map(|&id| spreads.of(id, *axis, ranking, &origin)).collect();
            let mut ends = each?.into_iter().flat_map(<[_; 2]>::from);
            let first = Span::point(ends.next()?);
            Some((landmark, ends.fold(first, Span::including)))
        };
        // Two coordinates of a ring can be one element.
        let is_own = |it: &&Landmark| it.array == self.access.array && program.ring_length(it.array, it.axis).is_none();
        self.near = program[self.site.id()].landmarks.iter().filter(is_own).filter_map(near).collect();
    }

    fn add(&mut self, member: AccessId, access: &Access) {
        self.members.push(member);
        for (offsets, own, lead) in itertools::izip!(&mut self.offsets, &access.subscripts, &self.access.subscripts) {
            if let Some((own, lead)) = own.as_affine().zip(lead.as_affine()) {
                *offsets = offsets.including(own.offset() - lead.offset());
            }
        }
    }
}

/// For each array that is a temp or is written, its uses in the order of their sites.
pub(super) fn by_array<'a>(scope: &Scope, outline: &'a Outline<'a>) -> Result<Vec<Vec<Use<'a>>>> {
    let program = outline.program;
    let mut allocations = FxHashMap::default();
    for (frame, at) in outline.frames.iter().enumerate() {
        if let Kind::Allocation(buffers) = &at.node.kind {
            let storage = |buffer: &'a Buffer| ((frame, buffer.array), Storage { frame, depth: at.depth, buffer });
            allocations.extend(buffers.iter().map(storage));
        }
    }
    let storage = |site: &Site, array: ArrayId| {
        let found = || site.path.iter().rev().find_map(|&frame| allocations.get(&(frame, array)).copied());
        let missing = || Violation::Allocation { array: program[array].name.clone(), what: "does not reach every use" };
        (program[array].role == Role::Temp).then(|| found().ok_or_else(missing)).transpose()
    };

    let mut arrays: Vec<Vec<Use>> = program.arrays.iter().map(|_| Vec::new()).collect();
    for site in &outline.sites {
        let mut groups = FxHashMap::default();
        for (id, access) in program.accesses(site.id()) {
            let (array, uses) = (access.array, &mut arrays[access.array.index()]);
            if program[array].role != Role::Temp && scope.writes(array).is_empty() {
                continue;
            }
            let shape = access.subscripts.iter().enumerate().map(|(axis, subscript)| {
                let is_pinned = |form: &Affine| form.terms().is_empty() || program.ring_length(array, axis).is_some();
                subscript.as_affine().map(|form| (form.terms(), is_pinned(form).then(|| form.offset())))
            });
            let shape: SmallVec<[_; 4]> = shape.collect();
            let group =
                if access.mode.writes() { uses.len() } else { *groups.entry((array, shape)).or_insert(uses.len()) };
            match uses.get_mut(group) {
                Some(group) => group.add(id, access),
                None => uses.push(Use::new(program, site, id, storage(site, array)?)),
            }
        }
    }
    let mut spreads = Spreads::new(program);
    arrays.iter_mut().flatten().for_each(|used| used.locate(program, &mut spreads));
    Ok(arrays)
}
