//! Rewrites that leave a loop's instances where they are, and say who runs them and on what copies of their data.

use super::{Loop, Result, Schedule, refuse};
use crate::{Iteration, Mapping, Node};

impl Schedule {
    /// The loop at `path`, if it has no mapping yet.
    pub(super) fn unmapped(&mut self, path: &[usize]) -> Result<&mut Iteration> {
        let iteration = self.iteration(path);
        if iteration.mapping != Mapping::Serial {
            let name = &iteration.name;
            refuse!(
                "the loop `{name}` is parallel, vectorized, unrolled or accumulated already",
                "`tile` it, and map the tiles and the points apart"
            );
        }
        Ok(iteration)
    }

    pub(super) fn map(&mut self, at: &Loop, mapping: Mapping) -> Result {
        if let Mapping::Vector(bytes) = mapping
            && ![16, 32, 64].contains(&bytes)
        {
            refuse!("there are no vectors of {bytes} bytes", "choose 16, 32 or 64");
        }
        self.unmapped(&self.find_loop(at)?)?.mapping = mapping;
        Ok(())
    }

    pub(super) fn pack(&mut self, at: &Loop, name: &str, read: usize) -> Result {
        let (equation, path, array) = (self.equation(&at.around)?, self.find_loop(at)?, self.find_array(name)?);
        // A temp keeps its name when it is expanded.
        let is_named = |other| self.program.user_name(other) == self.program.user_name(array);
        let reads = self.program.accesses(equation).filter(|(_, it)| is_named(it.array) && !it.mode.writes());
        let (statement, count) = (&at.around, reads.clone().count());
        let Some(access) = reads.map(|(id, _)| id).nth(read) else {
            refuse!("`{statement}` has no such read of `{name}`", "it has {count} different ones");
        };
        if self.tree.along(&self.find(statement)?.path).filter_map(Node::iteration).any(|it| it.packs.contains(&access))
        {
            refuse!("this read of `{name}` is packed already", "pack it at one loop");
        }
        self.iteration(&path).packs.push(access);
        Ok(())
    }
}
