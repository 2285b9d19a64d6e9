//! Scans integer sets: the bounds and stride of each loop, and the tests that are left for the body.
//!
//! A loop covers the shadows that the leaves under it cast on its variable and the outer ones (Ancourt and Irigoin,
//! "Scanning polyhedra with DO loops", 1991). That may be more than a leaf needs, so a printer of loops keeps track of
//! what is known and tests the remainder. Boxes, the usual case, are settled without the solver.

use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Bounds, Conjunction, Constraint, Set};

/// What holds of the parameters and the loop variables at some place in the code.
#[derive(Clone, Debug)]
pub struct Known {
    convex: Conjunction,
    unions: Vec<Set>,
}

impl Known {
    /// Knows just this.
    pub fn new(convex: Conjunction) -> Self {
        Self { convex, unions: Vec::new() }
    }

    /// Learns that the place is reached only at these points.
    pub fn assume(&mut self, points: &Set) {
        match points.pieces() {
            [piece] => self.convex = self.convex.intersect(piece),
            _ => self.unions.push(points.clone()),
        }
    }

    /// Whether a constraint is proved to hold.
    pub fn implies(&self, constraint: &Constraint) -> bool {
        self.convex.implies(constraint)
    }

    /// Whether it is proved that no point of `piece` is reached.
    pub fn excludes(&self, piece: &Conjunction) -> bool {
        self.convex.is_disjoint(piece)
    }

    /// The constraints of `piece` that do not follow from the others and from what is known.
    pub fn gist(&self, piece: &Conjunction) -> Conjunction {
        piece.gist(&self.convex)
    }

    fn unstated(&self, piece: &Conjunction) -> Conjunction {
        piece.constraints().iter().filter(|c| !self.convex.constraints().contains(c)).cloned().collect()
    }

    /// What must be tested to be inside `points`; none if that is known.
    pub fn remainder(&self, points: &Set) -> Option<Set> {
        let unstated: Set = points.pieces().iter().map(|piece| self.unstated(piece)).collect();
        if unstated.is_universe() {
            return None;
        }
        let test = unstated.gist(&self.convex);
        let follows = |known: &Set| known.intersect(&self.convex.clone().into()).is_subset(&test);
        (!test.is_universe() && !self.unions.iter().any(follows)).then_some(test)
    }
}

/// Tests for the variables of the loops at `depth` and below.
pub fn is_inside(depth: usize) -> impl Fn(Symbol) -> bool + Copy {
    move |symbol| matches!(symbol, Symbol::Loop(level) if level as usize >= depth)
}

/// What `piece` says of the outer `depth` loops. Inner loops count only if they bear on a symbol that `matters`.
pub fn outer_part(piece: &Conjunction, depth: usize, matters: impl Fn(Symbol) -> bool) -> Conjunction {
    let (inner, outer): (Vec<_>, Vec<_>) =
        piece.constraints().iter().partition(|c| c.form().mentions(is_inside(depth)));
    if inner.iter().any(|constraint| constraint.form().mentions(&matters)) {
        piece.shadow(is_inside(depth))
    } else {
        outer.into_iter().cloned().collect()
    }
}

/// The values of the outer `depth` loops at which one of `sets` may have points.
pub fn outer_points<'a>(sets: impl Iterator<Item = &'a Set>, depth: usize) -> Set {
    let is_outer = |symbol| matches!(symbol, Symbol::Loop(_)) && !is_inside(depth)(symbol);
    sets.flat_map(Set::pieces).unique().map(|piece| outer_part(piece, depth, is_outer)).unique().collect()
}

/// A fixed number of consecutive values that hold all those of a loop, as a tile does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The loop's variable.
    pub variable: Symbol,
    /// The first value, in the loops around.
    pub first: Affine,
    /// How many there are.
    pub length: i128,
}

impl Window {
    /// The shortest window that two constraints of `piece` give the loop at `depth`.
    pub fn new(piece: &Conjunction, depth: usize) -> Option<Self> {
        let variable = Symbol::loop_at(depth);
        let Bounds { lower, upper, .. } = outer_part(piece, depth + 1, |_| false).bounds(variable);
        let pairs = lower.iter().cartesian_product(&upper).filter(|(first, last)| first.terms() == last.terms());
        let lengths = pairs.map(|(first, last)| (first, last.offset() - first.offset() + 1));
        let (first, length) = lengths.filter(|pair| pair.1 > 0).min_by_key(|pair| pair.1)?;
        Some(Self { variable, first: first.clone(), length })
    }

    /// The bounds of its variable.
    pub fn bounds(&self) -> Conjunction {
        let end = &self.first + self.length;
        [Constraint::at_most(&self.first, self.variable), Constraint::less(self.variable, end)].into_iter().collect()
    }

    /// Where `piece` holds at each value of the window. None if the variable stands in a floor.
    pub fn throughout(&self, piece: &Conjunction) -> Option<Conjunction> {
        let is_own = |symbol| symbol == self.variable;
        let at = |place: i128| piece.substitute(&|symbol| is_own(symbol).then(|| &self.first + place));
        let is_linear = piece.constraints().iter().all(|constraint| !constraint.form().mentions_in_floor(is_own));
        is_linear.then(|| at(0).intersect(&at(self.length - 1)))
    }
}

/// The values of one loop.
#[derive(Clone, Debug)]
pub struct Range {
    /// What all leaves ask of the outer loops, to be tested before the loop.
    pub outer: Conjunction,
    /// The first value is the least of the greatest of each list.
    pub lower: Vec<Vec<Affine>>,
    /// The last value is the greatest of the least of each list.
    pub upper: Vec<Vec<Affine>>,
    /// The distance between values. Each lower bound is one of the values' progression.
    pub step: i128,
    /// What bounds and stride make true.
    pub holds: Conjunction,
    /// What all leaves ask of the variable besides.
    pub test: Conjunction,
}

impl Range {
    /// The range of the loop at `depth` around `sets`. None if one of them is unbounded.
    pub fn new<'a>(sets: impl Iterator<Item = &'a Set>, depth: usize, known: &Known) -> Option<Self> {
        let variable = Symbol::loop_at(depth);
        let is_own = |constraint: &&Constraint| constraint.form().mentions(|symbol| symbol == variable);
        let pieces = sets.flat_map(Set::pieces).unique().collect_vec();
        let shadows = pieces.iter().map(|piece| outer_part(piece, depth + 1, |s| s == variable)).unique().collect_vec();
        let is_common = |c: &&Constraint, of: &[&Conjunction]| of.iter().all(|piece| piece.constraints().contains(c));
        let outer = pieces.first()?.constraints().iter().filter(|c| !c.form().mentions(is_inside(depth)));
        let outer = outer.filter(|c| is_common(c, &pieces));

        let all = shadows.iter().collect_vec();
        let widest =
            shadows.iter().find(|shadow| shadow.constraints().iter().filter(is_own).all(|c| is_common(&c, &all)));
        let hull = widest.cloned().unwrap_or_else(|| shadows.iter().cloned().collect::<Set>().hull());
        let own: Conjunction = hull.constraints().iter().filter(is_own).cloned().collect();
        let needed = if own.constraints().len() > 2 { own.gist(&known.convex) } else { own.clone() };
        let bounds = needed.bounds(variable);
        let (test, demands): (Vec<_>, Vec<_>) = bounds.rest.iter().partition(is_own);
        let holds = match (&test[..], &demands[..]) {
            ([], []) => own,
            (_, []) => needed.constraints().iter().filter(|c| !test.contains(c)).cloned().collect(),
            // Steps of 2 make `i % 2 == n` true only if `n` is 0 or 1, so the constraints would claim too much.
            _ => bounds.solved(variable),
        };
        let (outer, test) = (outer.chain(demands).cloned().collect(), test.into_iter().cloned().collect());

        let each = |common: Vec<Affine>, side: fn(Bounds) -> Vec<Affine>| {
            let lists = match common.is_empty() {
                true => shadows.iter().map(|shadow| side(shadow.bounds(variable))).unique().collect_vec(),
                false => vec![common],
            };
            lists.iter().all(|list| !list.is_empty()).then_some(lists)
        };
        let (mut lower, upper) = (each(bounds.lower, |b| b.lower)?, each(bounds.upper, |b| b.upper)?);
        let (phase, step) = bounds.stride.unwrap_or((Affine::default(), 1));
        lower.iter_mut().flatten().for_each(|bound| *bound = &*bound + (&phase - &*bound).modulo(step));
        Some(Self { outer, lower, upper, step, holds, test })
    }

    /// Whether anything about the range depends on `symbol`.
    pub fn mentions(&self, symbol: Symbol) -> bool {
        let constraints = [&self.outer, &self.holds, &self.test].into_iter().flat_map(Conjunction::constraints);
        let bounds = self.lower.iter().chain(&self.upper).flatten();
        constraints.map(Constraint::form).chain(bounds).any(|form| form.mentions(|other| other == symbol))
    }
}
