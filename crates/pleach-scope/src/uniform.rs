//! The closed form for accesses at a constant distance.
//!
//! `u[t+1, x]` and `u[t, x+2]` on a ring of 3 meet where the second instance's `t` exceeds the first's by 1, 4, 7, …
//! or -2, -5, … and its `x` by exactly -2. Each such gap is an arithmetic progression, and no two depths constrain each
//! other, so a stencil over boxes needs no integer program. What this file rules out is impossible for any domain.

use crate::{AccessId, Equation, Meeting, Scope, Subscript};
use pleach_expr::{Affine, Atom, Symbol};
use pleach_space::Bounds;
use smallvec::{SmallVec, smallvec};
use std::cmp::Ordering;

/// The values that the second instance's index minus the first's can take: a progression that is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) min: Option<i128>,
    pub(crate) max: Option<i128>,
    pub(crate) step: i128,
    phase: i128,
}

impl Gap {
    const ANY: Self = Self { min: None, max: None, step: 1, phase: 0 };

    /// The values between two bounds, if there are any.
    pub(crate) fn between(self, min: Option<i128>, max: Option<i128>) -> Option<Self> {
        let slack = |offset: i128| if self.step == 1 { 0 } else { offset.rem_euclid(self.step) };
        let min = self.min.max(min).map(|min| min + slack(self.phase - min));
        let max = self.max.into_iter().chain(max).min().map(|max| max - slack(max - self.phase));
        min.zip(max).is_none_or(|(min, max)| min <= max).then_some(Self { min, max, ..self })
    }

    /// The only value, if there is just one.
    pub(crate) fn constant(self) -> Option<i128> {
        self.min.filter(|_| self.min == self.max)
    }
}

/// What the closed form knows of the pairs of instances at which two accesses meet.
pub(crate) struct Gaps {
    /// For each depth that both equations reach.
    pub(crate) by_depth: SmallVec<[Gap; 4]>,
    /// Whether nothing was left out that could separate the accesses, so that the solver has nothing to add.
    pub(crate) settled: bool,
}

impl Gaps {
    fn restrict(&mut self, depth: usize, min: Option<i128>, max: Option<i128>) -> Option<()> {
        self.by_depth[depth] = self.by_depth[depth].between(min, max)?;
        Some(())
    }

    /// Makes two coordinates equal, up to `ring`. The indices above `equal` have one value in both instances.
    fn equate(&mut self, x: &Affine, y: &Affine, ring: Option<i128>, equal: usize) -> Option<()> {
        if x.terms() != y.terms() {
            self.settled = false;
            return Some(());
        }
        let shift = x.offset() - y.offset();
        let varies = |symbol| matches!(symbol, Symbol::Index(depth) if depth as usize >= equal);
        let mut varying = x.terms().iter().filter(|(atom, _)| atom.mentions(&varies));
        match (varying.next(), varying.next(), ring) {
            (None, ..) => (ring.map_or(shift, |ring| shift % ring) == 0).then_some(()),
            (Some(&(Atom::Symbol(Symbol::Index(depth)), scale)), None, None) => {
                let gap = (shift % scale == 0).then(|| shift / scale)?;
                self.restrict(depth as usize, Some(gap), Some(gap))
            }
            (Some(&(Atom::Symbol(Symbol::Index(depth)), sign @ (1 | -1))), None, Some(ring)) => {
                let gap = &mut self.by_depth[depth as usize];
                self.settled &= gap.step == 1;
                *gap = Gap { step: ring, phase: shift * sign, ..*gap }.between(None, None)?;
                Some(())
            }
            _ => {
                self.settled = false;
                Some(())
            }
        }
    }

    /// Keeps both instances inside their boxes.
    fn confine(&mut self, a: &Ranges, b: &Ranges) -> Option<()> {
        self.settled &= a.exact && b.exact;
        for (depth, (a, b)) in a.by_depth.iter().zip(&b.by_depth).enumerate() {
            // Ranges that share an end overlap at some size. For others the context may decide.
            let alike = [(&a.first, &b.first), (&a.last, &b.last)]
                .into_iter()
                .any(|(x, y)| x.is_none() || y.is_none() || difference(x, y).is_some());
            self.settled &= alike || self.by_depth[depth] == Gap::ANY;
            self.restrict(depth, difference(&b.first, &a.last), difference(&b.last, &a.first))?;
        }
        Some(())
    }
}

/// `x - y`, if both exist and that is a constant.
fn difference(x: &Option<Affine>, y: &Option<Affine>) -> Option<i128> {
    let (x, y) = x.as_ref().zip(y.as_ref())?;
    (x.terms() == y.terms()).then(|| x.offset() - y.offset())
}

/// A box around a domain, with ends that depend on the parameters alone.
#[derive(Clone, Debug)]
pub(crate) struct Ranges {
    by_depth: Vec<Range>,
    /// Whether the box is the domain.
    exact: bool,
}

#[derive(Clone, Debug)]
struct Range {
    first: Option<Affine>,
    last: Option<Affine>,
}

impl Ranges {
    /// The box around a domain of one piece.
    pub(crate) fn of(equation: &Equation) -> Option<Self> {
        let [piece] = equation.domain.pieces() else { return None };
        let has_index = |form: &Affine| form.mentions(|symbol| !symbol.is_param());
        let mut exact = piece.constraints().iter().all(|constraint| has_index(constraint.form()));
        let range = |depth| {
            let Bounds { lower, upper, stride, rest } = piece.bounds(Symbol::index(depth));
            let plain = |ends: &[Affine]| ends.len() <= 1 && !ends.iter().any(has_index);
            exact &= plain(&lower) && plain(&upper) && stride.is_none() && rest.is_empty();
            // No bound is tighter than an equality.
            let end = |ends: &[Affine], opposite: &[Affine]| {
                ends.iter().filter(|end| !has_index(end)).max_by_key(|end| opposite.contains(end)).cloned()
            };
            Range { first: end(&lower, &upper), last: end(&upper, &lower) }
        };
        Some(Self { by_depth: (0..equation.depth()).map(range).collect(), exact })
    }
}

impl Scope<'_> {
    /// The gaps between the instances at which `a` and `b` meet. None is a proof that they never do.
    pub(crate) fn gaps(&self, a: AccessId, b: AccessId, meeting: Meeting) -> Option<Gaps> {
        let program = self.program;
        let (first, second) = (&program[a], &program[b]);
        if first.array != second.array {
            return None;
        }
        let depth = program[a.equation].depth().min(program[b.equation].depth());
        let settled = first.condition.is_none() && second.condition.is_none();
        let mut gaps = Gaps { by_depth: smallvec![Gap::ANY; depth], settled };
        for (axis, subscripts) in first.subscripts.iter().zip(&second.subscripts).enumerate() {
            match subscripts {
                (Subscript::Affine(x), Subscript::Affine(y)) => {
                    gaps.equate(x, y, program.ring_length(first.array, axis), meeting.depth)?
                }
                (Subscript::Unknown, _) | (_, Subscript::Unknown) => {}
                _ => gaps.settled = false,
            }
        }
        for (depth, ordering) in meeting.orderings() {
            match ordering {
                Ordering::Less => gaps.restrict(depth, Some(1), None)?,
                Ordering::Equal => gaps.restrict(depth, Some(0), Some(0))?,
                Ordering::Greater => gaps.restrict(depth, None, Some(-1))?,
            }
        }
        match (self.ranges(a.equation), self.ranges(b.equation)) {
            (Some(a), Some(b)) => gaps.confine(a, b)?,
            _ => gaps.settled = false,
        }
        Some(gaps)
    }
}
