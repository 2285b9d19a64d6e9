//! Builds a nest from the outside in. At each level the statements part as far as their dependences allow, those that share
//! data come together again, and each group gets the loop that serves it best:
//!
//! - a contraction gets register tiles;
//! - a parallel loop goes outside and to threads, and the most contiguous one inside and to vectors;
//! - where a recurrence takes the inner loop, or all but the contiguous one, vectors run across a strip of the parallel one;
//! - where rows reuse data, a strip of them is unrolled and jammed;
//! - where no loop is parallel, blocks, splits and wavefronts are tried in turn to make one so.

use super::Planner;
use super::contraction::Contraction;
use super::locality::Stride;
use super::problem::{Piece, Problem};
use super::search::{Carries, Choice};
use super::wavefront::Band;
use itertools::Itertools;
use pleach_expr::{Direction, Symbol};
use pleach_scope::AccessId;
use pleach_stree::{Mapping, Sharing};

/// A body with more accesses than this has no registers left for copies of itself.
const MOST_JAMMED_ACCESSES: usize = 12;

/// A part of the new nest.
#[derive(Clone, Debug)]
pub(super) enum Plan {
    Loop(Loop),
    Statement(Piece),
}

#[derive(Clone, Debug)]
pub(super) struct Loop {
    pub name: String,
    pub direction: Direction,
    pub mapping: Mapping,
    pub packs: Vec<AccessId>,
    pub body: Vec<Plan>,
}

impl Plan {
    /// An ascending loop.
    pub fn new(name: String, mapping: Mapping, body: Vec<Self>) -> Self {
        Self::Loop(Loop { name, direction: Direction::Ascending, mapping, packs: Vec::new(), body })
    }

    /// Each piece, with the mappings of the loops from here down to it.
    pub fn pieces(&self) -> Vec<(&Piece, Vec<Mapping>)> {
        match self {
            Self::Statement(piece) => vec![(piece, Vec::new())],
            Self::Loop(Loop { mapping, body, .. }) => {
                let mut pieces = body.iter().flat_map(Self::pieces).collect_vec();
                pieces.iter_mut().for_each(|(_, mappings)| mappings.insert(0, *mapping));
                pieces
            }
        }
    }
}

/// What the loops around have settled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Around {
    pub threaded: bool,
    pub blocked: bool,
    /// What the loop over the points of a strip will be.
    pub point: Option<Mapping>,
}

impl Around {
    pub fn has_lanes(self) -> bool {
        matches!(self.point, Some(Mapping::Vector(_)))
    }
}

/// What to do next with a component.
pub(super) enum Move {
    /// It needs no more loops.
    Run,
    Loop(Choice),
    Contract(Contraction),
    /// A loop over blocks, and what is left under it.
    Block(Choice, Problem),
    /// The same instances in more pieces.
    Split(Problem),
    Wavefront(Band),
}

impl Planner<'_> {
    /// None if the budget runs out.
    pub(super) fn plan(&self, problem: &Problem, around: Around) -> Option<Vec<Plan>> {
        self.spend(problem.edges.len())?;
        let (mut plans, mut pending) = (Vec::new(), Vec::new());
        for group in self.groups(problem, around)? {
            if !matches!(group.next, Move::Run) {
                plans.extend(self.statements(std::mem::take(&mut pending), around));
            }
            match group.next {
                Move::Run => pending.extend(group.problem.pieces),
                Move::Loop(choice) => plans.push(self.plan_loop(&group.problem, &choice, around)?),
                Move::Contract(shape) => plans.push(self.contract(&group.problem.pieces[0], &shape, around)),
                Move::Block(choice, inner) => {
                    let body = self.plan(&inner, Around { blocked: true, ..around })?;
                    plans.push(self.around(&group.problem, &choice, "_block", Mapping::Serial, body));
                }
                Move::Split(parts) => plans.extend(self.plan(&parts, around)?),
                Move::Wavefront(band) => plans.push(self.wavefront(&group.problem, &band, around)?),
            }
        }
        plans.extend(self.statements(pending, around));
        Some(plans)
    }

    pub(super) fn choose(&self, problem: &Problem, around: Around) -> Option<Move> {
        if problem.depth() == 0 {
            return (problem.pieces.len() == 1).then_some(Move::Run);
        }
        let main = &problem.pieces[problem.main()];
        let mut order = self.by_contiguity(main);
        if let Some(&single) = main.free.iter().find(|&&index| self.is_single(main, index)) {
            order = vec![single];
        } else if around.has_lanes() {
            // A reduction goes last, to keep its elements in registers.
            order.sort_by_key(|&index| !self.moves_target(main, index));
        } else if let Some(shape) = self.contraction(problem).filter(|_| around.point.is_none()) {
            return match shape.spare {
                Some(index) => self.loop_over(problem, index, Carries::Order).map(Move::Loop),
                None => Some(Move::Contract(shape)),
            };
        } else if let Some(next) = self.toward_parallelism(problem, &order, around) {
            return Some(next);
        }
        // The source's own loop is always legal, though the main piece may have no index left for it.
        self.first_loop(problem, &order, Carries::Order).or_else(|| self.source_loop(problem)).map(Move::Loop)
    }

    /// Blocks, a parallel loop, or else a split or a wavefront that may give one. `order` ends with the index for vectors.
    fn toward_parallelism(&self, problem: &Problem, order: &[usize], around: Around) -> Option<Move> {
        let parallel = self.parallel_loop(problem, order, around);
        self.blocks(problem, around, parallel.is_some())
            .or(parallel.map(Move::Loop))
            .or_else(|| self.split_at_pivot(problem, order).map(Move::Split))
            .or_else(|| self.band(problem).filter(|_| around.point.is_none()).map(Move::Wavefront))
    }

    /// The best parallel loop. The index for vectors is taken last, and with others left only for a strip of lanes.
    fn parallel_loop(&self, problem: &Problem, order: &[usize], around: Around) -> Option<Choice> {
        let (&lane, others) = order.split_last()?;
        if others.is_empty() {
            return self.loop_over(problem, lane, Carries::Updates);
        }
        self.first_loop(problem, others, Carries::Nothing)
            .or_else(|| self.first_loop(problem, others, Carries::Updates))
            .or_else(|| around.point.is_none().then(|| self.loop_over(problem, lane, Carries::Nothing))?)
    }

    fn first_loop(&self, problem: &Problem, indices: &[usize], most: Carries) -> Option<Choice> {
        indices.iter().find_map(|&index| self.loop_over(problem, index, most))
    }

    fn source_loop(&self, problem: &Problem) -> Option<Choice> {
        let outermost = problem.pieces.iter().flat_map(|piece| &piece.free).copied().min()?;
        let has = |piece: &Piece| outermost < self.program[piece.equation].depth() && piece.point != Some(outermost);
        let options =
            problem.pieces.iter().map(|piece| has(piece).then(|| vec![outermost])).collect::<Option<Vec<_>>>()?;
        self.search(problem, &options, Carries::Order)
    }

    /// Whether a loop is over the index that vectors suit best, though there are others.
    pub(super) fn is_lane(&self, problem: &Problem, choice: &Choice) -> bool {
        let main = problem.main();
        problem.depth() > 1 && self.by_contiguity(&problem.pieces[main]).last() == Some(&choice.indices[main])
    }

    /// A loop and all that is in it: over single values, over strips of lanes, or over strips of jammed rows.
    fn plan_loop(&self, problem: &Problem, choice: &Choice, around: Around) -> Option<Plan> {
        let mapping = self.mapping(problem, choice, around);
        let inside = Around { threaded: around.threaded || matches!(mapping, Mapping::Threads(_)), ..around };
        let strips = |width, point| {
            let body = self.plan(&problem.under_strips(choice, width), Around { point: Some(point), ..inside })?;
            Some(self.around(problem, choice, "_tile", mapping, body))
        };
        let lanes =
            || strips(self.strip_width(problem, choice, around), Mapping::Vector(self.target.machine.vector_bytes));
        let may_strip = self.is_long(problem, choice) && problem.depth() > 1 && around.point.is_none();
        let may_take_lanes = may_strip && choice.carries == Carries::Nothing;
        if may_take_lanes && self.is_lane(problem, choice) {
            return lanes();
        }
        let whole = self.around(problem, choice, "", mapping, self.plan(&problem.under(choice), inside)?);
        if !may_strip || whole.pieces().iter().any(|(piece, _)| piece.point.is_some()) {
            Some(whole)
        } else if self.lacks_vectors(problem, choice, &whole) {
            if may_take_lanes { lanes() } else { Some(whole) }
        } else {
            self.rows_to_jam(problem, choice).map_or(Some(whole), |rows| strips(rows, Mapping::Unrolled))
        }
    }

    /// Whether a loop has enough independent iterations for threads or lanes.
    fn is_long(&self, problem: &Problem, choice: &Choice) -> bool {
        let (main, index) = (&problem.pieces[problem.main()], choice.indices[problem.main()]);
        choice.is_parallel() && !self.is_tiny(main, index) && !self.is_single(main, index)
    }

    fn mapping(&self, problem: &Problem, choice: &Choice, around: Around) -> Mapping {
        let (main, index) = (&problem.pieces[problem.main()], choice.indices[problem.main()]);
        let is_long = self.is_long(problem, choice);
        let is_few = || self.is_tiny(main, index) && self.constant_trips(main, index) > Some(1);
        match problem.depth() {
            1 if around.has_lanes() && choice.carries == Carries::Updates && self.only_updates(problem, choice) => {
                Mapping::Accumulated
            }
            1 if is_long && !around.has_lanes() => Mapping::Vector(self.target.machine.vector_bytes),
            2.. if is_long && !around.threaded && !main.short.contains(&index) => {
                Mapping::Threads(if main.is_uneven(index) { Sharing::Cyclic } else { Sharing::Blocks })
            }
            1 if choice.shifts.is_empty() && is_few() => Mapping::Unrolled,
            _ => Mapping::Serial,
        }
    }

    /// Whether the plan of a loop leaves one of its deepest pieces without vectors. Thin edges do not count.
    fn lacks_vectors(&self, problem: &Problem, choice: &Choice, plan: &Plan) -> bool {
        let (main, index) = (&problem.pieces[problem.main()], choice.indices[problem.main()]);
        let is_edge = |piece: &Piece| {
            let is_thin = |short| self.is_single(piece, short) || self.constant_trips(piece, short) == Some(1);
            piece.short.iter().any(|&short| short != index && is_thin(short))
        };
        plan.pieces().iter().any(|(piece, mappings)| {
            piece.forms.len() >= main.forms.len() + problem.depth()
                && !is_edge(piece)
                && !mappings.iter().any(|mapping| matches!(mapping, Mapping::Vector(_)))
        })
    }

    fn only_updates(&self, problem: &Problem, choice: &Choice) -> bool {
        let stays = |(piece, &index): (&Piece, &usize)| self.gathers(piece) && !self.moves_target(piece, index);
        problem.ordering().next().is_none() && problem.pieces.iter().zip(&choice.indices).all(stays)
    }

    /// Strided strips cost a load for each lane, and are just wide enough to hide latency. Contiguous ones take whole cache
    /// lines from each row, or whole pages if they need not keep threads busy or fit in registers.
    fn strip_width(&self, problem: &Problem, choice: &Choice, around: Around) -> i128 {
        let lanes = self.target.machine.vector_bytes / self.element_bytes(&problem.pieces);
        let mut pieces = problem.pieces.iter().zip(&choice.indices).filter(|(piece, _)| piece.free.len() > 1);
        let main = &problem.pieces[problem.main()];
        let sums = self.gathers(main) && problem.pieces.len() == 1;
        let [strided, contiguous, long] = self.sizes.strip_vectors;
        let vectors = match pieces.all(|(piece, &index)| self.is_contiguous(piece, index)) {
            false => strided,
            true if around.threaded && !sums => long,
            true => contiguous,
        };
        (lanes * vectors) as i128
    }

    /// How many rows to take at once, if they share elements or cache lines.
    fn rows_to_jam(&self, problem: &Problem, choice: &Choice) -> Option<i128> {
        let deepest =
            problem.pieces.iter().zip(&choice.indices).filter(|(piece, _)| piece.free.len() == problem.depth());
        let strides = deepest.flat_map(|(piece, &row)| {
            let lane = self.by_contiguity(piece).into_iter().rfind(|&index| index != row).unwrap_or(row);
            self.accesses(piece).map(move |access| (self.stride(access, row), self.stride(access, lane)))
        });
        let strides = strides.collect_vec();
        let is_shared = problem.pieces.iter().any(|piece| self.gathers(piece))
            && strides.iter().any(|&(row, lane)| row == Stride::Still && lane != Stride::Still);
        let is_transposed = strides.contains(&(Stride::Unit, Stride::Long));
        (strides.len() <= MOST_JAMMED_ACCESSES && (is_shared || is_transposed))
            .then_some(self.sizes.jammed_rows * if is_transposed { 2 } else { 1 })
    }

    fn around(&self, problem: &Problem, choice: &Choice, suffix: &str, mapping: Mapping, body: Vec<Plan>) -> Plan {
        let name = format!("{}{suffix}", self.name(&problem.pieces[problem.main()], choice.indices[problem.main()]));
        Plan::Loop(Loop { name, direction: choice.direction, mapping, packs: Vec::new(), body })
    }

    /// Pieces that need no more loops but that over the points of a strip.
    fn statements(&self, mut pieces: Vec<Piece>, around: Around) -> Vec<Plan> {
        let name = pieces.first().and_then(|piece| Some(self.name(piece, piece.point?).to_owned()));
        pieces.iter_mut().for_each(|piece| piece.forms.extend(piece.point.map(|index| Symbol::index(index).into())));
        let body = pieces.into_iter().map(Plan::Statement).collect();
        match name.zip(around.point) {
            Some((name, mapping)) => vec![Plan::new(name, mapping, body)],
            None => body,
        }
    }
}
