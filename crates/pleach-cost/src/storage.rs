//! The storage of arrays at one place in a tree: how large it is, and which part of it a pattern touches.
//!
//! With `t[k, j, i]` kept as three rolling rows, the storage is `0 <= a0 < 1, 0 <= a1 < 3, 0 <= a2 < n`.

use crate::Quantity;
use crate::counter::{Counter, Enclosure, bounding_box, first, is_index};
use crate::pattern::{Pattern, ring};
use itertools::Itertools;
use pleach_expr::{ArrayId, Symbol};
use pleach_kernel::Axis;
use pleach_scope::Program;
use pleach_space::{Conjunction, Constraint, Set};
use pleach_stree::{Buffer, Stored};

/// A ring of up to this many slots is counted slot by slot, which leaves no remainders in the sets.
const FEW_SLOTS: i128 = 8;

/// An array as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Storage<'a> {
    pub program: &'a Program,
    pub array: ArrayId,
    /// None for an argument.
    pub buffer: Option<&'a Buffer>,
}

impl Storage<'_> {
    pub fn axes(&self) -> Vec<Symbol> {
        first(self.program[self.array].axes.len(), Symbol::axis)
    }

    pub fn element_bytes(&self) -> usize {
        self.program[self.array].ty.size()
    }

    /// How many slots an axis has, if its indices share them.
    pub fn slots(&self, axis: usize) -> Option<i128> {
        self.shrunk(axis).or_else(|| ring(self.program, self.array, axis))
    }

    fn shrunk(&self, axis: usize) -> Option<i128> {
        match *self.buffer?.along(axis) {
            Stored::Whole => None,
            Stored::Fixed => Some(1),
            Stored::Window { length, .. } | Stored::Rolling { length, .. } => Some(length.into()),
        }
    }

    /// All of it.
    pub fn bytes(&self, counter: &Counter) -> Quantity {
        counter.count(&self.extent(|_| true).into(), &self.axes()).times(self.element_bytes())
    }

    /// The elements that a pattern touches in a whole run. An axis that the tree has shrunk counts in full.
    pub fn touched(&self, counter: &Counter, pattern: &Pattern) -> Enclosure {
        let whole = (0..pattern.shape.bases.len()).filter(|&axis| self.shrunk(axis).is_none());
        let whole = whole.map(|axis| (axis, self.slots(axis))).collect_vec();
        let Enclosure { surely, maybe } = pattern.elements(&whole).if_it_runs(pattern.shape.certain);
        // An access that surely happens is in bounds, or else the kernel is refused.
        let is_inside = surely == maybe;
        let mut parts = Set::from(self.extent(|axis| !is_inside || self.shrunk(axis).is_some()));
        for (axis, slots) in whole {
            if let Some(slots) = slots.filter(|&slots| slots <= FEW_SLOTS / parts.pieces().len().max(1) as i128) {
                parts = (0..slots).fold(Set::empty(), |all, slot| {
                    all.union(&parts.with(Constraint::equal(Symbol::axis(axis), slot)))
                });
            }
        }
        let [surely, maybe] = [surely, maybe].map(|set| counter.sizes.fix(&set.intersect(&parts)));
        Enclosure { surely, maybe }.project_out(is_index)
    }

    /// The coordinates along the axes that are `wanted`.
    fn extent(&self, wanted: impl Fn(usize) -> bool) -> Conjunction {
        let form = |id| self.program.exprs.affine(id);
        let bounds = |(axis, declared): (usize, &Axis)| {
            let coordinate = Symbol::axis(axis);
            let (lo, hi) = match (self.slots(axis), declared) {
                (Some(slots), _) => (Some(0.into()), Some(slots.into())),
                (None, &Axis::Range { lo, hi }) => (form(lo), form(hi)),
                _ => return self.written_along(axis),
            };
            let (lo, hi) =
                (lo.map(|lo| Constraint::at_most(lo, coordinate)), hi.map(|hi| Constraint::less(coordinate, hi)));
            lo.into_iter().chain(hi).collect()
        };
        self.program[self.array].axes.iter().enumerate().filter(|entry| wanted(entry.0)).flat_map(bounds).collect()
    }

    /// Bounds on an `auto` axis of a scalar, which follows an index of the one equation that writes it.
    fn written_along(&self, axis: usize) -> Vec<Constraint> {
        let mut equations = self.program.equations.iter();
        let writer = equations.find(|it| it.accesses.last().is_some_and(|last| last.array == self.array));
        let range = writer.map_or_else(Conjunction::empty, |it| bounding_box(&it.domain, &[Symbol::index(axis)]));
        let renamed = |bound: &Constraint| bound.substitute(&|it| is_index(it).then(|| Symbol::axis(axis).into()));
        range.constraints().iter().map(renamed).collect_vec()
    }
}
