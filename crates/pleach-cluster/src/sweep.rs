//! Sweeps: the assignments that run over one box, at each trip of the same outer loops.
//!
//! In `for t in 0..nt { forall x in 0..n { a[x] = f(u[t, x]); b[x] = g(u[t, x+1]) } }` both equations make one sweep, with
//! one outer loop and the box `0..n`. Flop reduction looks for values to keep in temps one sweep at a time.

use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Symbol};
use pleach_kernel::Axis;
use pleach_scope::{Access, Action, Equation, EquationId, Mode, Program, Subscript};
use pleach_space::{Conjunction, Constraint};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::ops::Range;

/// The most dimensions of a box.
pub(crate) const MOST_DIMENSIONS: usize = 4;

/// A set of the box's dimensions, one bit each.
pub(crate) type Dimensions = u8;

/// Assignments that surely run at every point of one box.
pub(crate) struct Sweep {
    /// In source order.
    pub equations: Vec<EquationId>,
    /// How many loops lie around the box.
    pub outer: usize,
    /// The first and the last index along each dimension, in the parameters.
    pub ranges: Vec<(Affine, Affine)>,
    /// What the domain asks of the outer indices and the parameters.
    pub rest: Conjunction,
}

/// The equations of each outermost loop, and each run of those outside any.
pub(crate) fn outermost_loops(program: &Program) -> Vec<Range<usize>> {
    let stamp = |equation: &Equation| equation.space.intervals.first().map(|interval| interval.stamp);
    let ends = program.equations.chunk_by(|a, b| stamp(a) == stamp(b)).scan(0, |end, run| {
        *end += run.len();
        Some(*end)
    });
    [0].into_iter().chain(ends).tuple_windows().map(|(start, end)| start..end).collect()
}

/// The sweeps of a program, in the order of their first equations.
pub(crate) fn sweeps(program: &Program) -> Vec<Sweep> {
    let mut groups = IndexMap::<_, Vec<EquationId>, FxBuildHasher>::default();
    for run in outermost_loops(program) {
        let accesses = || program.equations[run.clone()].iter().flat_map(|equation| &equation.accesses);
        let written: FxHashSet<_> = accesses().filter(|it| it.mode.writes()).map(|it| it.array).collect();
        // Where no `forall` marks the box, a loop that reads what it writes stands for time.
        let is_time = accesses().any(|access| access.mode == Mode::Read && written.contains(&access.array));
        for (id, equation) in run.clone().map(EquationId::new).map(|id| (id, &program[id])) {
            let outer = equation.foralls.first().map_or(is_time.into(), |forall| forall.start);
            if let (Action::Assign { .. }, [domain]) = (&equation.action, equation.domain.pieces())
                && equation.is_certain()
                && (outer + 1..=outer + MOST_DIMENSIONS).contains(&equation.depth())
            {
                let loops = equation.space.intervals[..outer].iter().map(|interval| interval.stamp).collect_vec();
                let guards = equation.guards.iter().filter(|it| it.depth <= outer).map(|it| it.id).collect_vec();
                groups.entry((loops, guards, equation.depth(), domain)).or_default().push(id);
            }
        }
    }
    let sweep = |((loops, _, depth, domain), equations): ((Vec<_>, _, _, &Conjunction), _)| {
        let outer = loops.len();
        let ranges = (outer..depth).map(|depth| range(domain, Symbol::index(depth))).collect::<Option<_>>()?;
        let is_inner = |symbol| matches!(symbol, Symbol::Index(depth) if depth as usize >= outer);
        let rest = domain.constraints().iter().filter(|it| !it.form().mentions(is_inner)).cloned().collect();
        Some(Sweep { equations, outer, ranges, rest })
    };
    groups.into_iter().filter_map(sweep).collect()
}

/// The first and the last value of `index`, if the parameters alone decide them and they may differ.
fn range(domain: &Conjunction, index: Symbol) -> Option<(Affine, Affine)> {
    let bounds = domain.bounds(index);
    let only = |forms: Vec<Affine>| forms.into_iter().exactly_one().ok().filter(|it| !it.mentions(|s| !s.is_param()));
    let is_dense = bounds.stride.is_none() && bounds.rest.is_empty();
    only(bounds.lower).zip(only(bounds.upper)).filter(|(first, last)| is_dense && first != last)
}

/// The right side of an equation of a sweep.
pub(crate) fn right_side(equation: &Equation) -> ExprId {
    let Action::Assign { value, .. } = equation.action else { unreachable!("a sweep holds assignments") };
    value
}

impl Sweep {
    /// The right sides.
    pub fn values(&self, program: &Program) -> Vec<ExprId> {
        self.equations.iter().map(|&id| right_side(&program[id])).collect()
    }

    /// The accesses of all the equations.
    pub fn accesses<'p>(&self, program: &'p Program) -> impl DoubleEndedIterator<Item = &'p Access> {
        self.equations.iter().flat_map(|&id| &program[id].accesses)
    }

    /// Every dimension of the box.
    pub fn all(&self) -> Dimensions {
        (1 << self.ranges.len()) - 1
    }

    /// The dimension of the box and the constant, if `form` is their sum.
    pub fn locate(&self, form: &Affine) -> Option<(usize, i128)> {
        let (Symbol::Index(depth), offset) = form.as_shifted_symbol()? else { return None };
        Some(((depth as usize).checked_sub(self.outer)?, offset))
    }

    /// The dimension of the box that a subscript follows.
    pub fn followed(&self, subscript: &Subscript) -> Option<usize> {
        self.locate(subscript.as_affine()?).map(|found| found.0)
    }

    /// The dimensions that an access follows.
    fn spanned(&self, access: &Access) -> Dimensions {
        access.subscripts.iter().filter_map(|it| self.followed(it)).fold(0, |all, dimension| all | 1 << dimension)
    }

    /// What a temp may span: no more than some array that the sweep uses, so that memory grows in proportion.
    pub fn room(&self, program: &Program) -> Room {
        let arrays = self.accesses(program).map(|access| (access.array, self.spanned(access))).dedup();
        let arrays = arrays.sorted_unstable().dedup().collect_vec();
        let slots = |array: ArrayId| {
            program[array].axes.iter().find_map(|axis| if let Axis::Ring(slots) = *axis { Some(slots) } else { None })
        };
        let declared = arrays.iter().filter(|it| it.0.index() < program.declared_arrays);
        let slots = declared.map(|it| slots(it.0).unwrap_or(1).min(16) as usize).sum::<usize>();
        Room { spans: arrays.into_iter().map(|it| it.1).sorted_unstable().dedup().collect(), temps: 2 + slots / 2 }
    }

    /// The conditions for the box to have a point.
    pub fn nonempty(&self) -> impl Iterator<Item = Constraint> {
        self.ranges.iter().map(|(first, last)| Constraint::at_most(first, last))
    }
}

/// The memory that one pass may add to a sweep.
pub(crate) struct Room {
    spans: Vec<Dimensions>,
    /// How many temps: about half as many as there are arrays and ring slots.
    pub temps: usize,
}

impl Room {
    /// Whether a temp may span these dimensions.
    pub fn allows(&self, dimensions: Dimensions) -> bool {
        self.spans.iter().any(|span| dimensions & !span == 0)
    }
}
