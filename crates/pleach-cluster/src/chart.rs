//! Charts: where the equations of a step lie along one tiled axis, and how far from there each access reaches.
//!
//! `u[t+1, x] = u[t, x-2] + u[t, min(x+1, n-1)]` lies at `x`, and reaches from -2 to 1. With `(x+1) % n` in it, the reach has
//! no bound, unless the axis is [folded](Ranking::Folded). The same goes for a halo that is copied from the far end.

use crate::{Cluster, Properties};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Exprs, Symbol};
use pleach_scope::{AccessId, Equation, EquationId, Landmark, Piecewise, Program, Ranking, Spread, Spreads, Subscript};
use pleach_space::{Conjunction, Stamp};
use rustc_hash::FxHashMap;

/// An equation that covers no more of the axis than this is an edge.
const THICKEST_EDGE: i128 = 8;

/// What a chart is made from.
pub(crate) struct Survey<'a> {
    pub program: &'a Program,
    pub clusters: &'a [Cluster],
    /// For each array on the grid, its axis along this one.
    pub axes: IndexMap<ArrayId, usize>,
    /// For each equation that is not sparse, its coordinate.
    pub coordinates: IndexMap<EquationId, &'a Affine>,
    /// The same along the other tiled axis, if there is one.
    pub across: IndexMap<EquationId, &'a Affine>,
}

/// One tiled axis.
#[derive(Clone, Debug)]
pub(crate) struct Chart {
    ranking: Ranking,
    axes: IndexMap<ArrayId, usize>,
    places: IndexMap<EquationId, Place>,
    /// The ranks that each access touches, less that of its equation. Missing where that has no bound.
    reaches: FxHashMap<AccessId, Option<Spread>>,
    /// For an edge and another equation, by how much the first can lie ahead of the second.
    leads: FxHashMap<(EquationId, EquationId), i128>,
    /// Whether each access is at a constant distance from its equation's coordinate.
    is_plain: bool,
}

/// The rank at which the instances of an equation lie.
#[derive(Clone, Debug)]
enum Place {
    /// That of this coordinate. On a folded axis, the equation is split into the two halves.
    At(Affine),
    /// This one for all.
    Edge(Affine),
    /// The index of a parallel loop, once that is folded around this sum.
    Loop { depth: usize, stamp: Stamp, sum: Affine },
}

impl Survey<'_> {
    /// The straight chart, unless accesses reach less far on a folded one. `sweeps` tell where to fold.
    pub fn chart(&self, sweeps: &[EquationId]) -> Chart {
        let straight = self.ranked(Ranking::Straight);
        if straight.is_plain {
            return straight;
        }
        let sum = |&id: &EquationId| {
            let (first, last) = self.program[id].ranges_of(self.written(id)?)?.into_iter().next()?;
            Some(first + last)
        };
        let sums = sweeps.iter().filter_map(sum).collect_vec();
        let usual = sums.iter().rev().max_by_key(|&sum| sums.iter().filter(|&other| other == sum).count());
        let folded = usual.map(|sum| self.ranked(Ranking::Folded(sum.clone())));
        folded.filter(|folded| folded.width() < straight.width()).unwrap_or(straight)
    }

    /// An equation's accesses to the grid, each with its axis.
    fn accesses(&self, id: EquationId) -> impl Iterator<Item = (AccessId, usize)> {
        self.program.accesses(id).filter_map(|(id, access)| Some((id, *self.axes.get(&access.array)?)))
    }

    /// The subscript of the access that an equation has its coordinate from.
    fn written(&self, id: EquationId) -> Option<&Affine> {
        let (access, axis) = self.accesses(id).last()?;
        self.program[access].subscripts[axis].as_affine()
    }

    fn ranked(&self, ranking: Ranking) -> Chart {
        let (mut spreads, (places, reaches, leads)) = (Spreads::new(self.program), Default::default());
        let mut chart = Chart { ranking, axes: self.axes.clone(), places, reaches, leads, is_plain: true };
        for (&id, &coordinate) in &self.coordinates {
            let constant = |(access, axis): (AccessId, usize)| match &self.program[access].subscripts[axis] {
                Subscript::Affine(form) => (form - coordinate).as_constant().map(|gap| (access, Some((gap, gap)))),
                _ => None,
            };
            let constants: Option<Vec<_>> = self.accesses(id).map(constant).collect();
            if let Some(constants) = constants.filter(|_| chart.ranking == Ranking::Straight) {
                chart.reaches.extend(constants);
                chart.places.insert(id, Place::At(coordinate.clone()));
                continue;
            }
            let place = self.edge(id, &chart.ranking, &mut spreads).or_else(|| self.folded_loop(id, &chart.ranking));
            let place = place.unwrap_or_else(|| Place::At(coordinate.clone()));
            let origin = place.rank(&chart.ranking);
            let reach = |(access, axis)| (access, spreads.of(access, axis, &chart.ranking, &origin));
            chart.reaches.extend(self.accesses(id).map(reach));
            chart.places.insert(id, place);
            chart.is_plain = false;
        }
        for (&edge, ahead) in chart.places.iter().filter(|(_, place)| matches!(place, Place::Edge(_))) {
            for (&other, behind) in &chart.places {
                let (ahead, behind) = (ahead.rank(&chart.ranking), behind.rank(&chart.ranking));
                let (_, lead) = self.program.difference(&self.program[other].domain, &ahead, &behind);
                chart.leads.extend(lead.map(|lead| ((edge, other), lead)));
            }
        }
        chart
    }

    fn is_thin(&self, id: EquationId) -> bool {
        let is_short =
            |(first, last): &(Affine, Affine)| (last - first).as_constant().is_some_and(|it| it < THICKEST_EDGE);
        self.program[id].ranges_of(self.coordinates[&id]).is_some_and(|ranges| ranges.iter().all(is_short))
    }

    /// An edge lies at the last rank that it reads, so that it holds up the sweeps no more than it must.
    fn edge(&self, id: EquationId, ranking: &Ranking, spreads: &mut Spreads) -> Option<Place> {
        let base = match ranking {
            _ if !self.is_thin(id) => return None,
            // A strip that follows its loop may share that with a sweep.
            Ranking::Straight if matches!(self.coordinates[&id].as_shifted_symbol(), Some((Symbol::Index(_), _))) => {
                return None;
            }
            Ranking::Straight => self.coordinates[&id].substitute(&|s| (!s.is_param()).then(Affine::default)),
            Ranking::Folded(_) => Affine::default(),
        };
        let origin = Ranking::Straight.rank(&base);
        let last = |(id, axis): (AccessId, _)| {
            Some((self.program[id].mode.reads(), spreads.of(id, axis, ranking, &origin)?.1))
        };
        let lasts: Vec<_> = self.accesses(id).map(last).collect::<Option<_>>()?;
        Some(Place::Edge(base + lasts.into_iter().max()?.1))
    }

    /// The loop that gives an equation its coordinate, if that is parallel and does the same for all the others in it.
    fn folded_loop(&self, id: EquationId, ranking: &Ranking) -> Option<Place> {
        let Ranking::Folded(sum) = ranking else { return None };
        let (Symbol::Index(depth @ 1..), 0) = self.coordinates[&id].as_shifted_symbol()? else { return None };
        let depth = depth as usize;
        let stamp = self.clusters.iter().find(|it| it.equations.contains(&id))?.space.intervals[depth].stamp;
        let inside =
            self.clusters.iter().filter(|it| it.space.intervals.get(depth).is_some_and(|it| it.stamp == stamp));
        let mut equations = inside.clone().flat_map(|cluster| &cluster.equations);
        let offset = self.written(*equations.clone().next()?)?.offset();
        // An index that served two axes would be folded under the feet of the other.
        let is_own =
            |id: EquationId| self.across.get(&id).is_none_or(|other| !other.mentions(|s| s == Symbol::index(depth)));
        let is_free = inside.into_iter().all(|cluster| cluster.properties[depth] == Properties::parallel())
            && equations.all(|&other| {
                self.coordinates.get(&other) == self.coordinates.get(&id) && !self.is_thin(other) && is_own(other)
            });
        is_free.then(|| Place::Loop { depth, stamp, sum: sum - 2 * offset })
    }
}

impl Place {
    fn rank(&self, ranking: &Ranking) -> Piecewise {
        match self {
            Self::At(coordinate) => ranking.rank(coordinate),
            Self::Edge(rank) => Ranking::Straight.rank(rank),
            Self::Loop { depth, sum, .. } => Ranking::Folded(sum.clone()).rank(&Symbol::index(*depth).into()),
        }
    }
}

impl Chart {
    /// How many accesses reach without bound, and how far the others do.
    fn width(&self) -> (usize, Option<i128>) {
        let furthest = self.reaches.values().flatten().map(|&(least, most)| most.max(-least)).max();
        (self.reaches.values().filter(|reach| reach.is_none()).count(), furthest)
    }

    /// The ranks that an access to the grid touches, less that of its equation, which is not sparse.
    pub fn reach(&self, access: AccessId) -> Option<Spread> {
        self.reaches[&access]
    }

    /// The same for an access that is `gap` away from the row of a sparse equation.
    pub fn reach_from_row(&self, gap: i128) -> Spread {
        if self.ranking == Ranking::Straight { (gap, gap) } else { (-2 * gap.abs(), 2 * gap.abs()) }
    }

    /// By how much an instance of one access can lie ahead of one of another that touches the same element.
    pub fn lag(&self, (a, (least, _)): (AccessId, Spread), (b, (_, most)): (AccessId, Spread)) -> i128 {
        self.leads.get(&(a.equation, b.equation)).map_or(most - least, |&lead| lead.min(most - least))
    }

    /// The loops whose iterations will change their order.
    pub fn folded_loops(&self) -> impl Iterator<Item = Stamp> {
        self.places.values().filter_map(|place| if let Place::Loop { stamp, .. } = place { Some(*stamp) } else { None })
    }

    /// The parts of a copy of the equation `id`, each with its rank. A sparse one has its rows at the depth `rows`.
    pub fn lay_out(
        &self,
        exprs: &mut Exprs,
        id: EquationId,
        mut copy: Equation,
        rows: usize,
    ) -> Vec<(Equation, Affine)> {
        let (depth, sum) = match (self.places.get(&id), &self.ranking) {
            (Some(Place::Loop { depth, sum, .. }), _) => (*depth, Some(sum)),
            (None, Ranking::Folded(sum)) => (rows, Some(sum)),
            (None, Ranking::Straight) => (rows, None),
            (Some(place), ranking) => {
                let part = |(half, rank): (Conjunction, _)| {
                    self.marked(Equation { domain: copy.domain.intersect(&half.into()), ..copy.clone() }, rank)
                };
                return place.rank(ranking).into_iter().map(part).collect();
            }
        };
        sum.inspect(|sum| copy.fold(exprs, depth, sum));
        vec![self.marked(copy, Symbol::index(depth).into())]
    }

    fn marked(&self, mut equation: Equation, rank: Affine) -> (Equation, Affine) {
        let landmark = |(&array, &axis)| Landmark { array, axis, ranking: self.ranking.clone(), rank: rank.clone() };
        equation.landmarks.extend(self.axes.iter().filter(|_| !self.is_plain).map(landmark));
        (equation, rank)
    }
}
