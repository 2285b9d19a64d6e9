//! What lets others see into the generated code: the trace, and the probes of a profile.

use super::{Generated, Generator, Placed};
use crate::ir::{Probe, Stmt};
use crate::trace::Made;
use pleach_kernel::Span;
use pleach_stree::Node;
use std::ops::Range;
use std::rc::Rc;

impl Generator<'_> {
    /// The code of a node, between probes if it is a section of the profile. The variables that it declares become its own.
    pub(super) fn observed(&mut self, node: &Node) -> Generated {
        let leaves = self.leaves(node);
        let own = leaves.first().zip(leaves.last()).map_or(0..0, |(first, last)| first.number..last.number + 1);
        let outer = self.hand_over(own);
        let section = self.probed.get(&std::ptr::from_ref(node)).copied();
        self.block.extend(section.map(|_| Stmt::Probe(Probe::Start)));
        self.node(node)?;
        self.block.extend(section.map(|section| Stmt::Probe(Probe::Stop(section))));
        self.hand_over(outer);
        Ok(())
    }

    /// Gives the variables from here on to other leaves, and returns those that had them so far.
    fn hand_over(&mut self, leaves: Range<usize>) -> Range<usize> {
        self.function.trace.owners.resize(self.function.variables.len(), self.owner.clone());
        std::mem::replace(&mut self.owner, leaves)
    }

    /// Notes what has been made for some leaves, at the loop that is `inside` levels within the one being written.
    pub(super) fn note(&mut self, leaves: &[Rc<Placed>], inside: usize, made: Made) {
        self.function.trace.made.extend(leaves.iter().map(|leaf| (leaf.number, self.loops.len() + inside, made)));
    }

    /// Evaluates the closed forms of each section of the profile.
    pub(super) fn figures(&mut self) {
        for (position, section) in self.function.profile.clone().iter().flatten().enumerate() {
            let figures = section.figures.map(|figure| self.at_entry(figure, Span::default()));
            self.block.push(Stmt::Probe(Probe::Figures(position, figures)));
        }
    }
}
