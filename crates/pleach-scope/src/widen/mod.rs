//! Runs the writers of `auto` temps at every point that later reads need.
//!
//! In `forall i in 0..n { t[i] = a[i]; b[i] = t[i-1] + t[i+1] }` the first equation gets the domain
//! `-1 <= i <= n and n >= 1`, and the axis of `t` becomes `-1..n+1`.
//!
//! Which write a read sees is found once, as if each writer ran at every value of its widened indices. Needs then
//! [spread] from readers to writers. Later stages are fast on simple domains, so a domain takes extra points for the
//! sake of its shape, unless they are a [risk]: then the needs spread again with a closer [`Fit`].

mod axes;
mod boxes;
mod demand;
mod risk;
mod spread;

use crate::flatten::{MAX_DOMAIN_PIECES, Ranges};
use crate::{Action, Equation, Program};
use demand::Demands;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Exprs, Symbol};
use pleach_kernel::{Axis, Diagnostic};
use pleach_space::{Extent, Set};

/// How closely a widened domain follows the needed points.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Fit {
    /// One convex piece for each piece of its guards.
    Hull,
    /// Boxes with the same extremes as the needed points.
    Boxes,
    /// Just those points, unless they make too many pieces for later stages.
    Exact,
    /// Just those points, in as many pieces as counting can take.
    Literal,
}

/// The tables of one widening, by equation. The program's domains are the [potential] ones meanwhile.
struct Widening<'a> {
    program: &'a Program,
    /// The depths of the widened loops, sorted.
    loops: &'a [Vec<usize>],
    /// The domains as written.
    written: &'a [Set],
    demands: Demands,
    /// The instances that would read an element which nothing can have written.
    unfed: Vec<Set>,
}

/// Widens the domains, sets the intervals' offsets, and gives each declared `auto` axis its range.
pub(crate) fn widen(program: &mut Program, ranges: &Ranges, loosest: Fit) -> Result<(), Diagnostic> {
    let mut loops = axes::widened_loops(program, ranges)?;
    let mut demands = demand::on_scalars(program, &mut loops);
    let written = program.equations.iter().map(|equation| equation.domain.clone()).collect_vec();
    for ((equation, loops), ranges) in program.equations.iter_mut().zip(&loops).zip(ranges) {
        if !loops.is_empty() {
            equation.domain = potential(equation, loops, ranges)?;
        }
    }
    let unfed = demand::add_on_writers(program, &loops, &mut demands);
    let domains = Widening { program, loops: &loops, written: &written, demands, unfed }.domains(loosest)?;
    for ((test, domain), written) in program.equations.iter().zip(&domains).zip(&written) {
        if matches!(test.action, Action::Test(_)) && domain != written && !domain.is_subset(written) {
            check_can_end(program, test)?;
        }
    }

    for (((equation, domain), written), loops) in program.equations.iter_mut().zip(domains).zip(written).zip(&loops) {
        if domain == written {
            equation.domain = written;
            continue;
        }
        equation.domain = domain.pieces().iter().map(|piece| piece.gist(&program.context)).collect();
        for &depth in loops {
            let interval = &mut equation.space.intervals[depth];
            if let Extent::Affine { lo, hi, .. } = interval.extent {
                interval.offsets = offsets(&program.exprs, &domain, Symbol::index(depth), lo, hi);
            }
        }
    }
    axes::infer(program)
}

impl Widening<'_> {
    /// The simplest domains that are no risk.
    fn domains(&self, loosest: Fit) -> Result<Vec<Set>, Diagnostic> {
        let mut fits = vec![loosest; self.loops.len()];
        for closer in [Fit::Boxes, Fit::Exact].into_iter().filter(|&fit| fit > loosest) {
            let at_risk = match self.spread(&fits) {
                Ok(grown) => match self.at_risk(&grown) {
                    none if none.is_empty() => return Ok(grown.domains),
                    some => some,
                },
                // Extra points can feed a cycle that the needed ones never enter.
                Err(_) if closer == Fit::Boxes => (0..fits.len()).collect(),
                Err(endless) => return Err(endless),
            };
            at_risk.into_iter().for_each(|at| fits[at] = closer);
        }
        Ok(self.spread(&fits)?.domains)
    }

    fn equation(&self, at: usize) -> &Equation {
        &self.program.equations[at]
    }
}

/// Refuses the widened test of a `while` whose body changes what it reads at the written points only.
fn check_can_end(program: &Program, test: &Equation) -> Result<(), Diagnostic> {
    let body = program.equations.iter().filter(|other| other.space.shared_depth(&test.space) == test.depth());
    let mut writes = body.flat_map(|equation| &equation.accesses).filter(|access| access.mode.writes());
    let is_stuck =
        |array: ArrayId| !program[array].axes.contains(&Axis::Auto) && test.accesses.iter().any(|it| it.array == array);
    let Some(write) = writes.find(|write| !program.is_scalar(write.array) && is_stuck(write.array)) else {
        return Ok(());
    };
    let name = &program[write.array].name;
    let message = format!("this loop is widened, but the writes to `{name}` that end it are not");
    Err(test.refusal(test.span, message, format!("make `{name}` an `auto` temp")))
}

/// How far `index` goes below and above `lo..hi` in `domain`; 0 where no constant bounds that.
fn offsets(exprs: &Exprs, domain: &Set, index: Symbol, lo: ExprId, hi: ExprId) -> (i64, i64) {
    let greatest = |excess: Option<Affine>| {
        let greatest =
            domain.pieces().iter().try_fold(0, |most, piece| piece.range_of(excess.as_ref()?).1.map(|at| at.max(most)));
        greatest.and_then(|greatest| i64::try_from(greatest).ok()).unwrap_or(0)
    };
    (-greatest(exprs.affine(lo).map(|lo| lo - index)), greatest(exprs.affine(hi).map(|hi| -hi + index + 1)))
}

/// The points where an equation could run: its domain without the ranges of the widened `loops`.
fn potential(equation: &Equation, loops: &[usize], ranges: &[Set]) -> Result<Set, Diagnostic> {
    let kept = ranges.iter().enumerate().filter(|(depth, _)| !loops.contains(depth)).map(|(_, range)| range);
    kept.chain(equation.guards.iter().filter_map(|guard| guard.set.as_ref())).try_fold(Set::universe(), |all, set| {
        let all = Some(tidy(all.intersect(set))).filter(|all| all.pieces().len() <= 2 * MAX_DOMAIN_PIECES);
        all.ok_or_else(|| too_many_regions(equation))
    })
}

fn too_many_regions(equation: &Equation) -> Diagnostic {
    let message = "the conditions around this statement or its readers split it into too many regions to widen";
    equation.refusal(equation.span, message, "give the `auto` temp that it feeds explicit bounds")
}

/// Picks the indices of `loops`.
fn among(loops: &[usize]) -> impl Fn(Symbol) -> bool + Copy {
    move |symbol| matches!(symbol, Symbol::Index(depth) if loops.contains(&(depth as usize)))
}

/// Coalesces, at no cost for a single piece.
fn tidy(set: Set) -> Set {
    if set.pieces().len() > 1 { set.coalesce() } else { set }
}
