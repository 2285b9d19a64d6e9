//! Clusters: equations that share an iteration space, guards and syncs.

use crate::Properties;
use pleach_kernel::Opaque;
use pleach_scope::stencil::{Block, Part};
use pleach_scope::{Equation, EquationId, Guard, Program};
use pleach_space::IterationSpace;

/// Equations that run one after the other at each point of one iteration space.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// In the order in which they run.
    pub equations: Vec<EquationId>,
    /// The loops. Neighbouring clusters share those whose stamps are equal.
    pub space: IterationSpace,
    /// The conditions, each with the number of loops around its test, outermost first.
    pub guards: Vec<Guard>,
    /// The caller's syncs, outermost first.
    pub syncs: Vec<OpaqueSync>,
    /// What is known of each loop.
    pub properties: Vec<Properties>,
}

/// A call of the caller's that comes before a cluster's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpaqueSync {
    /// How many of the cluster's loops enclose it.
    pub depth: usize,
    /// Its name and what it touches.
    pub call: Opaque,
}

impl Cluster {
    /// One equation as it is written, with nothing known of its loops.
    pub fn alone(program: &Program, id: EquationId) -> Self {
        let Equation { space, guards, .. } = &program[id];
        let properties = vec![Properties::sequential(); space.depth()];
        Self { equations: vec![id], space: space.clone(), guards: guards.clone(), syncs: Vec::new(), properties }
    }

    /// Whether it has equations of `program` and all its parts agree on its depth, which building a tree relies on.
    pub fn fits(&self, program: &Program) -> bool {
        let depth = self.space.depth();
        let is_as_deep =
            |id: &EquationId| program.equations.get(id.index()).is_some_and(|it| it.space.depth() == depth);
        let mut depths = self.guards.iter().map(|guard| guard.depth).chain(self.syncs.iter().map(|sync| sync.depth));
        !self.equations.is_empty()
            && self.equations.iter().all(is_as_deep)
            && self.properties.len() == depth
            && depths.all(|own| own <= depth)
    }

    /// Runs `call` inside the outer `depth` loops (at most all of them), each time before the loops below start. The
    /// loops around it become sequential, and it runs on one thread while no other work is under way.
    pub fn attach(&mut self, depth: usize, call: Opaque) {
        let depth = depth.min(self.space.depth());
        self.properties[..depth].fill(Properties::sequential());
        let position = self.syncs.partition_point(|sync| sync.depth <= depth);
        self.syncs.insert(position, OpaqueSync { depth, call: Opaque { is_sync: true, ..call } });
    }
}

impl Block for Cluster {
    fn parts<'a>(&'a self, program: &'a Program) -> Vec<Part<'a>> {
        self.equations.iter().map(|&id| Part::whole(program, id, &self.space)).collect()
    }
}
