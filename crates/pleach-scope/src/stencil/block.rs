//! Blocks: whatever holds instances of equations in loops, be it a statement, a cluster or a subtree.

use crate::{EquationId, Program};
use pleach_expr::{Affine, Direction, Symbol};
use pleach_space::{Extent, IterationSpace, Set};

/// Some work that can be asked about as one: an equation, a list of them, a whole program, a cluster or a subtree.
pub trait Block {
    /// Its equations, in the order in which they run.
    fn parts<'a>(&'a self, program: &'a Program) -> Vec<Part<'a>>;
}

/// Instances of one equation in a block.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    /// The equation.
    pub equation: EquationId,
    /// The instances.
    pub domain: &'a Set,
    /// The loops around the block and the block's own nest, outermost first.
    pub loops: Vec<BlockLoop>,
}

/// One loop around a [`Part`].
#[derive(Clone, Debug)]
pub struct BlockLoop {
    /// Equal for one and the same loop, among blocks of one kind.
    pub id: usize,
    /// The value of its variable, in the equation's indices.
    pub value: Affine,
    /// The order of the values.
    pub direction: Direction,
    /// Whether only a run can tell its trips.
    pub is_dynamic: bool,
}

impl<'a> Part<'a> {
    /// All of an equation, in the loops of `space`.
    pub fn whole(program: &'a Program, equation: EquationId, space: &IterationSpace) -> Self {
        let loops = space.intervals.iter().enumerate().map(|(depth, interval)| BlockLoop {
            id: interval.stamp.index(),
            value: Symbol::index(depth).into(),
            direction: interval.direction,
            is_dynamic: !matches!(interval.extent, Extent::Affine { .. }),
        });
        Self { equation, domain: &program[equation].domain, loops: loops.collect() }
    }
}

impl Block for EquationId {
    fn parts<'a>(&'a self, program: &'a Program) -> Vec<Part<'a>> {
        vec![Part::whole(program, *self, &program[*self].space)]
    }
}

impl<B: Block> Block for [B] {
    fn parts<'a>(&'a self, program: &'a Program) -> Vec<Part<'a>> {
        self.iter().flat_map(|block| block.parts(program)).collect()
    }
}

impl Block for Program {
    fn parts<'a>(&'a self, program: &'a Program) -> Vec<Part<'a>> {
        self.equation_ids().map(|id| Part::whole(program, id, &program[id].space)).collect()
    }
}

impl Program {
    /// The equation of this [name](crate::Equation::name), such as `flux` or `tmp#2`.
    pub fn named(&self, name: &str) -> Option<EquationId> {
        self.equation_ids().find(|&id| self.statement_name(id) == name)
    }
}
