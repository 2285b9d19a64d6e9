//! What the statements of a vector loop read of each other's stores.

use crate::generate::copies::in_loops;
use crate::generate::{Generator, Placed};
use itertools::Itertools;
use pleach_scope::AccessId;
use std::rc::Rc;

/// What a loop reads of the arrays that it writes, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reuse {
    /// None of the elements that it writes.
    Apart,
    /// Only what an earlier statement has just stored.
    Fresh,
    /// Old values, so that doing a point twice would change the result.
    InPlace,
}

impl Generator<'_> {
    /// Across the trips of an inner loop, any read may see a write.
    pub(super) fn reuse(&self, writers: &[Rc<Placed>], readers: &[Rc<Placed>], is_jammed: bool) -> Reuse {
        let outlives_point = |&write: &AccessId| self.storage.of.contains_key(&self.program[write].array);
        let mut most = Reuse::Apart;
        for (writer, (position, reader)) in writers.iter().cartesian_product(readers.iter().enumerate()) {
            for write in self.scope.writes_of(writer.equation).iter().copied().filter(outlives_point) {
                let accesses = self.scope.accesses_in(self.program[write].array, reader.equation).iter().copied();
                for read in accesses.filter(|&id| self.program[id].mode.reads()) {
                    if is_jammed {
                        return Reuse::InPlace;
                    } else if readers[..position].iter().any(|earlier| self.has_stored(earlier, (reader, read))) {
                        most = Reuse::Fresh;
                    } else if !self.are_apart((writer, write), (reader, read)) && self.feeds(writer, reader) {
                        return Reuse::InPlace;
                    }
                }
            }
        }
        most
    }

    /// Whether `writer` has stored an element anew wherever `reader` reads it.
    fn has_stored(&self, writer: &Placed, (reader, read): (&Placed, AccessId)) -> bool {
        let is_same = |write: AccessId| match writer.placement == reader.placement {
            true => self.program[write].element == self.program[read].element,
            false => {
                self.gaps((writer, write), (reader, read)).is_some_and(|gaps| gaps.iter().all(|&gap| gap == Some(0)))
                    && reader.placement.points.is_subset(&writer.placement.points)
            }
        };
        let is_anew = |&write: &AccessId| self.program.is_exact(write) && !self.program[write].mode.reads();
        self.scope.writes_of(writer.equation).iter().copied().filter(is_anew).any(is_same)
    }

    /// Whether two accesses never meet at the same values of all loops.
    fn are_apart(&self, write: (&Placed, AccessId), read: (&Placed, AccessId)) -> bool {
        let ring = |axis| self.program.ring_length(self.program[write.1].array, axis);
        let parts =
            |(axis, gap): (usize, Option<i128>)| gap.is_some_and(|gap| ring(axis).map_or(gap, |it| gap % it) != 0);
        self.gaps(write, read).is_some_and(|gaps| gaps.into_iter().enumerate().any(parts))
    }

    /// For two affine accesses of one array, how far apart they are along each axis, where that is a constant.
    fn gaps(&self, first: (&Placed, AccessId), second: (&Placed, AccessId)) -> Option<Vec<Option<i128>>> {
        let forms =
            |(leaf, id): (&Placed, AccessId)| self.program[id].is_affine().then(|| in_loops(leaf, &self.program[id]));
        (self.program[first.1].array == self.program[second.1].array).then_some(())?;
        Some(forms(first)?.iter().zip(&forms(second)?).map(|(a, b)| (a - b).as_constant()).collect())
    }
}
