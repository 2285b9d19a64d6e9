//! A plan says how far past its own cells a rank computes each equation, and where the ranks meet.
//!
//! It is plain data about the global program. The planner makes it, the checker proves it, and only then does it become
//! a rank's program.

use crate::grid::Grid;
use crate::reach::Reach;
use pleach_expr::{Affine, ArrayId, BinaryOp};
use pleach_scope::EquationId;
use pleach_space::Set;
use std::ops::Range;

/// One way to run a program on ranks.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// How far each equation runs.
    pub runs: Vec<Reach>,
    /// In the order of the program.
    pub exchanges: Vec<Exchange>,
    pub combines: Vec<Combine>,
    /// The time loops that exchange only now and then.
    pub deep: Vec<Deep>,
}

impl Plan {
    /// The loop in rounds that holds an equation.
    pub fn round(&self, id: EquationId) -> Option<&Deep> {
        self.deep.iter().find(|deep| deep.equations.contains(&id.index()))
    }

    /// The halos that are sent right before the outermost statement at `position`.
    pub fn halos_before(&mut self, position: usize) -> &mut Vec<Halo> {
        let found = self.exchanges.binary_search_by_key(&(position, 0), |it| (it.finish, it.depth));
        let place = found.unwrap_or_else(|place| place);
        let halos = found.map_or_else(|_| Vec::new(), |place| self.exchanges.remove(place).halos);
        self.exchanges.insert(place, Exchange::at_once(0, Set::universe(), position, halos));
        &mut self.exchanges[place].halos
    }

    /// How far past its own cells a rank touches any array.
    pub fn ghosts(&self, grid: Grid) -> Reach {
        let accesses = grid.program.equation_ids().flat_map(|id| grid.program.accesses(id));
        accesses.map(|(id, _)| grid.need(id, self.runs[id.equation.index()])).collect()
    }

    /// The fewest indices of a block along a cut, with which all its neighbours' ghosts are its own cells.
    pub fn least(&self, grid: Grid, cut: usize) -> i128 {
        let runs: Reach = self.runs.iter().copied().collect();
        self.ghosts(grid).widest(cut).max(runs.widest(cut) + grid.dimensions[cut].edge).max(1)
    }
}

/// Along each axis of an array, the first index and the one after the last, in the parameters and the indices of the
/// loops around; none for all of it.
pub type Ranges = Vec<Option<(Affine, Affine)>>;

/// Ghosts that are filled together, with one message for each neighbour.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// The loops around it, which are those of the equation at `finish`.
    pub depth: usize,
    /// The values of their indices at which it runs.
    pub domain: Set,
    /// The equation before whose statement the cells are sent.
    pub start: usize,
    /// The equation before whose statement they must have come.
    pub finish: usize,
    /// The equations from `finish` up to this one run their interior before the wait, this far from the block's faces.
    pub interior: Option<(usize, Reach)>,
    pub halos: Vec<Halo>,
}

impl Exchange {
    /// One that overlaps no work, before the statement of the equation at `position`.
    pub fn at_once(depth: usize, domain: Set, position: usize, halos: Vec<Halo>) -> Self {
        Self { depth, domain, start: position, finish: position, interior: None, halos }
    }
}

/// The ghosts of one box of an array.
#[derive(Clone, Debug)]
pub struct Halo {
    pub array: ArrayId,
    /// The box. It has nothing to say along split axes.
    pub ranges: Ranges,
    pub widths: Reach,
    /// The neighbours whose cells are needed.
    pub directions: u32,
}

impl Halo {
    /// The ghosts that one access needs.
    pub fn new(array: ArrayId, ranges: Ranges, need: Reach) -> Self {
        Self { array, ranges, widths: need, directions: need.directions() }
    }
}

/// Some statements during which each rank has only its own part of what they do to a copied array.
#[derive(Clone, Debug)]
pub struct Combine {
    /// The loops around the statements.
    pub depth: usize,
    /// The values of their indices at which the parts are combined.
    pub domain: Set,
    pub equations: Range<usize>,
    pub array: ArrayId,
    pub ranges: Ranges,
    /// The operator of the updates; none for plain assignments.
    pub op: Option<BinaryOp>,
    /// The cuts along which the parts differ, one bit each.
    pub cuts: u8,
}

/// An outermost loop that runs in rounds of several steps, over which the ghosts go stale from the outside in.
#[derive(Clone, Debug)]
pub struct Deep {
    pub equations: Range<usize>,
    /// The number of the step, from 0.
    pub step: Affine,
    /// The steps of a round.
    pub steps: usize,
    /// For each step of a round and each of the equations, how far its results are right.
    pub valid: Vec<Vec<Reach>>,
    /// The equations that will share their loops.
    pub nests: Vec<Vec<EquationId>>,
}

impl Deep {
    /// How far the results of an equation are right in a step of a round.
    pub fn valid(&self, id: EquationId, step: usize) -> Reach {
        self.valid[step][id.index() - self.equations.start]
    }
}
