//! Passes needs from readers to writers until no domain grows.
//!
//! Equations take their turn after all their readers, except on a cycle, which is repeated. `p[k, i] = p[k-1, i] + 1`
//! settles on the second trip; `p[k, i] = p[k-1, i-1]` never does, and is refused.

use super::demand::Demand;
use super::{Fit, Widening, among, boxes, tidy, too_many_regions};
use crate::Level;
use crate::flatten::MAX_DOMAIN_PIECES;
use itertools::iproduct;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use pleach_expr::{Affine, Symbol};
use pleach_kernel::Diagnostic;
use pleach_space::{Conjunction, Constraint, Set};

/// A cycle that still grows after this many trips, and one more for each of its first few equations, never stops.
const SPARE_TRIPS: usize = 6;
/// The most constraints with floors in what is needed of one equation at a time.
const MOST_FLOORS: usize = 256;

/// The widened domains, by equation.
pub(super) struct Grown {
    pub domains: Vec<Set>,
    /// Whether a hull went beyond the boxes.
    pub is_loose: Vec<bool>,
}

impl Widening<'_> {
    pub(super) fn spread(&self, fits: &[Fit]) -> Result<Grown, Diagnostic> {
        let mut grown = Grown { domains: self.written.to_vec(), is_loose: vec![false; fits.len()] };
        let mut wanted = vec![Vec::new(); fits.len()];
        for mut cycle in kosaraju_scc(&self.demands).into_iter().rev() {
            cycle.sort_unstable();
            for trip in 0.. {
                for &node in cycle.iter().rev() {
                    let more = std::mem::take(&mut wanted[node.index()]);
                    if is_splintered(&more) {
                        return Err(too_many_regions(self.equation(node.index())));
                    } else if !more.is_empty() {
                        self.grow(node.index(), more, fits[node.index()], &mut grown);
                    } else if trip > 0 {
                        continue;
                    }
                    self.pass_on(node, &grown.domains, &mut wanted, |to| trip > 0 && cycle.binary_search(&to).is_ok());
                }
                if cycle.iter().all(|node| wanted[node.index()].is_empty()) {
                    break;
                } else if trip > SPARE_TRIPS + cycle.len().min(8) {
                    return Err(self.endless(&cycle));
                }
            }
        }
        Ok(grown)
    }

    /// Adds to `wanted` the points that one equation needs of others and that they lack.
    fn pass_on(
        &self,
        from: NodeIndex,
        domains: &[Set],
        wanted: &mut [Vec<Conjunction>],
        recurs: impl Fn(NodeIndex) -> bool,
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
                    Demand::Elements { level: Level::Carried(depth), .. } if recurs(edge.target()) => {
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

    /// Adds points to a domain.
    fn grow(&self, at: usize, more: Vec<Conjunction>, fit: Fit, grown: &mut Grown) {
        let (loops, potential) = (&self.loops[at], &self.equation(at).domain);
        let guarded = |set: Set| if potential.mentions(among(loops)) { set.intersect(potential) } else { set };
        let boxed = |set: &Set| guarded(boxes::join(set, loops, &self.program.context));
        let mut all = grown.domains[at].union(&more.into_iter().collect());
        if fit < Fit::Exact {
            all = boxed(&all);
        }
        if fit == Fit::Hull
            && all.pieces().len() > potential.pieces().len()
            && let Some(hulls) = hulls(&all, potential, loops)
        {
            (all, grown.is_loose[at]) = (hulls, true);
        }
        all = tidy(all);
        let most = if fit == Fit::Literal { 4 * MAX_DOMAIN_PIECES } else { MAX_DOMAIN_PIECES };
        // Coalescing may have made boxes that can be joined.
        if all.pieces().len() > if fit >= Fit::Exact { most } else { potential.pieces().len() } {
            all = tidy(boxed(&all));
        }
        if all.pieces().len() > most {
            all = hulls(&all, potential, loops).unwrap_or(all);
        }
        grown.domains[at] = all;
    }

    fn endless(&self, cycle: &[NodeIndex]) -> Diagnostic {
        let mut writes = cycle.iter().filter_map(|node| {
            let equation = self.equation(node.index());
            let target =
                equation.accesses.last().filter(|last| last.mode.writes() && !self.program.is_scalar(last.array));
            Some((equation, target?))
        });
        let (equation, target) = writes.next().expect("every cycle passes through an `auto` temp");
        let array = &self.program[target.array];
        let message = format!("the widening of `{}` grows with every trip of a loop around this write", array.name);
        let remedy = format!("declare `{}` with explicit bounds and a halo, and write the halo yourself", array.name);
        equation.refusal(target.span, message, remedy).with_related(array.span, "the temp is declared here")
    }
}

/// Whether needs have gathered so many floors, as they can through rings and steps, that no hull would be found in time.
fn is_splintered(needs: &[Conjunction]) -> bool {
    let constraints = needs.iter().flat_map(Conjunction::constraints);
    constraints.filter(|constraint| constraint.form().mentions_in_floor(|_| true)).count() > MOST_FLOORS
}

/// The hull of `set` within each piece of `regions`, if all of those are bounded along `loops`.
fn hulls(set: &Set, regions: &Set, loops: &[usize]) -> Option<Set> {
    let hull = |region: &Conjunction| {
        let hull = Set::from(set.intersect(&region.clone().into()).hull().intersect(region));
        let mut bounds = iproduct!(hull.pieces(), loops).map(|(piece, &depth)| piece.bounds(Symbol::index(depth)));
        let is_bounded = bounds.all(|bounds| !bounds.lower.is_empty() && !bounds.upper.is_empty());
        is_bounded.then_some(hull)
    };
    regions.pieces().iter().try_fold(Set::empty(), |all, region| Some(all.union(&hull(region)?)))
}

/// Eliminates symbols: exactly if the solver can, and otherwise with points to spare.
fn forget(set: &Set, drop: impl Fn(Symbol) -> bool + Copy) -> Set {
    set.project_out(drop).unwrap_or_else(|_| set.pieces().iter().map(|piece| piece.shadow(drop)).collect())
}
