//! Runs the writers of `auto` temps at every point that later reads need.
//!
//! In `forall i in 0..n { t[i] = a[i]; b[i] = t[i-1] + t[i+1] }` the first equation gets the domain
//! `-1 <= i <= n and n >= 1`, and the axis of `t` becomes `-1..n+1`.
//!
//! Which write a read sees is found once, as if each writer ran at every value of its widened indices. Needs then flow
//! from readers to writers, and go round each cycle until nothing grows. A first round joins shifted boxes into their
//! hull. If the corners that this adds could raise an error or a requirement somewhere, a second round keeps the exact
//! points for the equations there and for those that read them.

mod axes;
mod boxes;
mod demand;

use crate::bounds::is_inside;
use crate::collect::roots;
use crate::flatten::{MAX_DOMAIN_PIECES, Ranges};
use crate::{Access, Equation, EquationId, Level, Program, Subscript};
use demand::{Demand, Demands};
use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, EdgeRef, Reversed, Walker};
use pleach_expr::{Affine, Symbol};
use pleach_kernel::{Axis, Diagnostic};
use pleach_space::{Conjunction, Constraint, Extent, Set};

/// A cycle that still grows after this many trips, and one more for each of its first few equations, never stops.
const SPARE_TRIPS: usize = 6;

/// Widens the domains, sets the intervals' offsets, and gives each declared `auto` axis its range.
pub(crate) fn widen(program: &mut Program, ranges: &Ranges) -> Result<(), Diagnostic> {
    let mut loops = axes::widened_loops(program, ranges)?;
    let mut demands = demand::on_scalars(program, &mut loops);
    let written = program.equations.iter().map(|equation| equation.domain.clone()).collect_vec();
    for ((equation, loops), ranges) in program.equations.iter_mut().zip(&loops).zip(ranges) {
        if !loops.is_empty() {
            equation.domain = potential(equation, loops, ranges)?;
        }
    }
    demand::add_on_writers(program, &loops, &mut demands);

    let widening = Widening { program, loops: &loops, demands: &demands, written: &written };
    let mut domains = widening.solve(&vec![false; loops.len()])?;
    if let Some(exact) = widening.needing_exact_points(&domains) {
        domains = widening.solve(&exact)?;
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
                let beyond = |bound, sign: i128, inward: i128| {
                    let excess = (Affine::from(Symbol::index(depth)) - program.exprs.affine(bound)? + inward) * sign;
                    let most =
                        domain.pieces().iter().try_fold(0, |most, piece| Some(piece.range_of(&excess).1?.max(most)));
                    i64::try_from(most? * sign).ok()
                };
                interval.offsets = (beyond(lo, -1, 0).unwrap_or(0), beyond(hi, 1, 1).unwrap_or(0));
            }
        }
    }
    axes::infer(program)
}

/// The points where an equation could run: its domain without the ranges of the widened `loops`.
fn potential(equation: &Equation, loops: &[usize], ranges: &[Set]) -> Result<Set, Diagnostic> {
    let kept = ranges.iter().enumerate().filter(|(depth, _)| !loops.contains(depth)).map(|(_, range)| range);
    kept.chain(equation.guards.iter().filter_map(|guard| guard.set.as_ref())).try_fold(Set::universe(), |all, set| {
        let all = Some(all.intersect(set)).map(|all| if all.pieces().len() > 1 { all.coalesce() } else { all });
        all.filter(|all| all.pieces().len() <= 2 * MAX_DOMAIN_PIECES).ok_or_else(|| {
            let message = "the conditions around this statement split it into too many regions to widen";
            equation.refusal(equation.span, message, "give the `auto` temp that it feeds explicit bounds")
        })
    })
}

/// Picks the indices of `loops`.
fn among(loops: &[usize]) -> impl Fn(Symbol) -> bool + Copy {
    move |symbol| matches!(symbol, Symbol::Index(depth) if loops.contains(&(depth as usize)))
}

/// Eliminates symbols: exactly if the solver can, and otherwise with points to spare.
fn forget(set: &Set, drop: impl Fn(Symbol) -> bool + Copy) -> Set {
    set.project_out(drop).unwrap_or_else(|_| set.pieces().iter().map(|piece| piece.shadow(drop)).collect())
}

/// The tables of one widening, by equation. The program's domains are the [potential] ones meanwhile.
struct Widening<'a> {
    program: &'a Program,
    loops: &'a [Vec<usize>],
    demands: &'a Demands,
    written: &'a [Set],
}

impl Widening<'_> {
    /// The widened domains: with just the needed points for the `exact` equations, and boxes for the others.
    fn solve(&self, exact: &[bool]) -> Result<Vec<Set>, Diagnostic> {
        let mut domains = self.written.to_vec();
        let mut wanted = vec![Vec::new(); domains.len()];
        for mut cycle in kosaraju_scc(self.demands).into_iter().rev() {
            cycle.sort_by(|a, b| b.cmp(a));
            for trip in 0.. {
                for &node in &cycle {
                    let at = node.index();
                    let grows = !wanted[at].is_empty();
                    if grows {
                        domains[at] = self.join(at, &domains[at], std::mem::take(&mut wanted[at]), exact[at]);
                    }
                    if grows || trip == 0 {
                        self.pass_on(node, &domains, trip > 0, &mut wanted, |to| cycle.contains(&to));
                    }
                }
                let growing = cycle.iter().filter(|node| !wanted[node.index()].is_empty());
                if growing.count() == 0 {
                    break;
                } else if trip > SPARE_TRIPS + cycle.len().min(8) {
                    return Err(self.endless(&cycle));
                }
            }
        }
        Ok(domains)
    }

    /// Adds to `wanted` the points that one equation needs of others and that they lack.
    fn pass_on(
        &self,
        from: NodeIndex,
        domains: &[Set],
        is_repeated: bool,
        wanted: &mut [Vec<Conjunction>],
        is_on_cycle: impl Fn(NodeIndex) -> bool,
    ) {
        let domain = &domains[from.index()];
        for edge in self.demands.edges(from) {
            let to = edge.target().index();
            let depth = self.equation(to).depth();
            let needed = match edge.weight() {
                Demand::Scalar | Demand::Test if *domain == self.written[from.index()] => continue,
                Demand::Scalar => forget(domain, |symbol| symbol >= Symbol::index(depth)),
                Demand::Test => forget(domain, |symbol| symbol >= Symbol::index(depth - 1))
                    .with(Constraint::at_most(0, Symbol::index(depth - 1))),
                Demand::Elements { pairs, .. } => {
                    let writers = forget(&pairs.intersect(domain), |symbol| matches!(symbol, Symbol::Index(_)));
                    writers.substitute(&crate::swap_instances)
                }
            };
            for piece in needed.pieces().iter().filter(|&piece| !Set::from(piece.clone()).is_subset(&domains[to])) {
                match *edge.weight() {
                    Demand::Elements { level: Level::Carried(depth), .. }
                        if is_repeated && is_on_cycle(edge.target()) =>
                    {
                        wanted[to].extend_from_slice(self.with_earlier_trips(to, piece, depth).pieces());
                    }
                    _ => wanted[to].push(piece.clone()),
                }
            }
        }
    }

    /// The same columns in all earlier trips of the loop at `depth` too, which a recurrence would reach one by one.
    fn with_earlier_trips(&self, at: usize, piece: &Conjunction, depth: usize) -> Set {
        const LAST: Symbol = Symbol::Aux(0);
        let (equation, index) = (self.equation(at), Symbol::index(depth));
        let ahead = (Affine::from(LAST) - index) * equation.space.intervals[depth].direction.sign();
        let trips =
            piece.substitute(&|symbol| (symbol == index).then(|| LAST.into())).with(Constraint::at_most(0, ahead));
        forget(&trips.into(), |symbol| symbol > index && !among(&self.loops[at])(symbol)).intersect(&equation.domain)
    }

    /// A domain with more points.
    fn join(&self, at: usize, domain: &Set, more: Vec<Conjunction>, exact: bool) -> Set {
        let (loops, potential) = (&self.loops[at], &self.equation(at).domain);
        let tidy = |set: Set| if set.pieces().len() > 1 { set.coalesce() } else { set };
        let guarded = |set: Set| if potential.mentions(among(loops)) { set.intersect(potential) } else { set };
        let boxed = |set: &Set| tidy(guarded(boxes::join(set, loops, &self.program.context)));
        let mut all = domain.union(&more.into_iter().collect());
        all = if exact { tidy(all) } else { boxed(&all) };
        // Coalescing may have made boxes that can be joined.
        if all.pieces().len() > if exact { MAX_DOMAIN_PIECES } else { 1 } {
            all = boxed(&all);
        }
        if all.pieces().len() > MAX_DOMAIN_PIECES { potential.intersect(&all.hull().into()) } else { all }
    }

    fn equation(&self, at: usize) -> &Equation {
        &self.program[EquationId::new(at)]
    }

    fn endless(&self, cycle: &[NodeIndex]) -> Diagnostic {
        let writes = cycle.iter().filter_map(|node| {
            let equation = self.equation(node.index());
            let target =
                equation.accesses.last().filter(|last| last.mode.writes() && !self.program.is_scalar(last.array));
            Some((equation, target?))
        });
        let (equation, target) = writes.last().expect("every cycle passes through an `auto` temp");
        let array = &self.program[target.array];
        let message = format!("the widening of `{}` grows with every trip of a loop around this write", array.name);
        let remedy = format!("declare `{}` with explicit bounds and a halo, and write the halo yourself", array.name);
        equation.refusal(target.span, message, remedy).with_related(array.span, "the temp is declared here")
    }

    /// Marks the equations whose boxes could lead to an error that the needed points would not, if there are any.
    fn needing_exact_points(&self, domains: &[Set]) -> Option<Vec<bool>> {
        let grown = self.demands.node_indices().filter(|node| domains[node.index()] != self.written[node.index()]);
        let grown = grown.collect_vec();
        let mut crooked = vec![false; domains.len()];
        let mut upstream = Dfs::empty(self.demands);
        upstream.stack.extend(grown.iter().filter(|node| !self.is_straight(node.index())));
        upstream.iter(self.demands).for_each(|node| crooked[node.index()] = true);

        let is_at_risk = |node: &&NodeIndex| !self.is_safe(node.index(), &domains[node.index()], crooked[node.index()]);
        let mut downstream = Dfs::empty(Reversed(self.demands));
        downstream.stack.extend(grown.iter().filter(is_at_risk));
        let mut exact = vec![false; domains.len()];
        downstream.iter(Reversed(self.demands)).for_each(|node| exact[node.index()] = true);
        exact.contains(&true).then_some(exact)
    }

    /// Whether an equation treats all values of its widened indices alike, and passes on the extremes of each apart.
    fn is_straight(&self, at: usize) -> bool {
        let (equation, widened) = (self.equation(at), among(&self.loops[at]));
        let keeps_extremes = |access: &Access| {
            let mut axes = self.program[access.array].axes.iter().zip(&access.subscripts);
            !self.program[access.array].axes.contains(&Axis::Auto)
                || self.is_monotone(at, access)
                    && axes.all(|pair| !matches!(pair, (Axis::Range { .. } | Axis::Ring(_), Subscript::Affine(form)) if form.mentions(widened)))
        };
        !equation.domain.mentions(widened) && equation.accesses.iter().all(keeps_extremes)
    }

    /// Whether each subscript of an access is at its extremes where one widened index is, whatever the others.
    fn is_monotone(&self, at: usize, access: &Access) -> bool {
        let widened = among(&self.loops[at]);
        let is_monotone = |subscript: &Subscript| {
            matches!(subscript, Subscript::Affine(form) if !form.mentions_in_floor(widened)
                && form.terms().iter().filter(|term| term.0.mentions(&widened)).count() <= 1)
        };
        !access.condition.as_ref().is_some_and(|set| set.mentions(widened)) && access.subscripts.iter().all(is_monotone)
    }

    /// Whether the points that boxes add to `domain` can neither fail nor make a requirement stricter.
    fn is_safe(&self, at: usize, domain: &Set, is_crooked: bool) -> bool {
        let (equation, exprs) = (self.equation(at), &self.program.exprs);
        let is_harmless = |access: &Access| {
            (!is_crooked && access.certain && self.is_monotone(at, access)) || {
                let points = access.condition.as_ref().map_or_else(|| domain.clone(), |set| domain.intersect(set));
                (0..access.subscripts.len()).all(|axis| is_inside(self.program, access, axis, &points))
            }
        };
        let nodes = exprs.post_order(roots(exprs, equation).into_iter().map(|root| root.0));
        equation.space.intervals[self.loops[at][0]..].iter().all(|inner| matches!(inner.extent, Extent::Affine { .. }))
            && !nodes.into_iter().any(|id| exprs.may_divide_by_zero(&exprs[id]))
            && equation.accesses.iter().all(is_harmless)
    }
}
