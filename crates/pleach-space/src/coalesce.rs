//! Simpler descriptions of a set: its hull, fewer pieces, fewer constraints.
//!
//! The hull of `0 <= i < 4` and `4 <= i < 9` is `0 <= i < 9`. It adds no point, so the two pieces merge into it.

use crate::set::SET_QUERIES;
use crate::solver::Budget;
use crate::{Conjunction, Constraint, Set};
use itertools::Itertools;
use pleach_expr::Affine;

/// Coalescing leaves the remaining pieces as they are after it has asked the solver about this many pairs.
const MOST_PAIRS: usize = 1024;

impl Set {
    /// The same points in fewer pieces: empty and contained pieces go, and two whose hull adds nothing merge.
    pub fn coalesce(&self) -> Self {
        self.coalesce_within(&Budget::of(SET_QUERIES))
    }

    pub(crate) fn coalesce_within(&self, budget: &Budget) -> Self {
        let (mut done, mut pairs) = (Vec::<Conjunction>::new(), 0);
        for mut piece in self.inhabited(budget).cloned() {
            let (mut at, mut place) = (0, done.len());
            while at < done.len() && pairs < MOST_PAIRS && budget.charge(16 * piece.constraints().len()).is_ok() {
                let near = !piece.is_plainly_apart(&done[at], 1);
                pairs += usize::from(near);
                if near && let Some(merged) = merge(&done[at], &piece, budget) {
                    done.remove(at);
                    (piece, place, at) = (merged, place.min(at), 0);
                } else {
                    at += 1;
                }
            }
            done.insert(place, piece);
        }
        done.into_iter().collect()
    }

    /// A simpler set with the same points inside `context`.
    pub fn gist(&self, context: &Conjunction) -> Self {
        self.gist_within(context, &Budget::of(SET_QUERIES))
    }

    pub(crate) fn gist_within(&self, context: &Conjunction, budget: &Budget) -> Self {
        let meets = |piece: &&Conjunction| piece.meets(context, budget) != Ok(false);
        let mut pieces = self.pieces().iter().filter(meets).cloned().collect_vec();
        if pieces.len() > 1 {
            if context.escapes(&pieces, budget) == Ok(false) {
                return Self::universe();
            }
            let inside: Self = pieces.iter().map(|piece| piece.intersect(context)).collect();
            pieces = inside.coalesce_within(budget).pieces().to_vec();
        }
        pieces.iter().map(|piece| piece.gist_within(context, budget)).collect()
    }

    /// A conjunction that holds every piece, made of the pieces' constraints with their constants relaxed as needed.
    pub fn hull(&self) -> Conjunction {
        self.hull_within(&Budget::of(SET_QUERIES))
    }

    pub(crate) fn hull_within(&self, budget: &Budget) -> Conjunction {
        match self.pieces() {
            [only] => only.clone(),
            _ => hull(&self.inhabited(budget).collect_vec(), budget),
        }
    }

    /// The pieces that are not proved empty.
    pub(crate) fn inhabited(&self, budget: &Budget) -> impl Iterator<Item = &Conjunction> {
        self.pieces().iter().filter(|piece| piece.has_point(budget) != Ok(false))
    }
}

/// One conjunction with just the points of both, if their hull is one.
fn merge(a: &Conjunction, b: &Conjunction, budget: &Budget) -> Option<Conjunction> {
    let is_nested = |(inner, outer): &(&Conjunction, &Conjunction)| inner.can_leave(outer, budget) == Ok(false);
    if !a.is_plainly_apart(b, 0)
        && let Some((_, outer)) = [(b, a), (a, b)].into_iter().find(is_nested)
    {
        return Some(outer.clone());
    }
    // With tiles or strides, finding by how much to relax a constraint takes many hard queries, and seldom pays.
    let is_plain = |piece: &Conjunction| piece.constraints().iter().all(Constraint::is_plain);
    let hull = if is_plain(a) && is_plain(b) { hull(&[a, b], budget) } else { envelope(a, b, budget) };
    let is_exact = hull.escapes(&[a.clone(), b.clone()], budget) == Ok(false);
    is_exact.then(|| hull.gist_within(&Conjunction::universe(), budget))
}

/// The bounds of each piece that are proved to hold on the other too.
fn envelope(a: &Conjunction, b: &Conjunction, budget: &Budget) -> Conjunction {
    let valid = [(a, b), (b, a)].into_iter().flat_map(|(own, other)| {
        let bounds = own.constraints().iter().flat_map(Constraint::halves).map(|half| Constraint::at_most(0, half));
        bounds.filter(|bound| other.can_break(bound, budget) == Ok(false))
    });
    valid.collect()
}

fn hull(pieces: &[&Conjunction], budget: &Budget) -> Conjunction {
    if pieces.is_empty() {
        return Conjunction::empty();
    }
    let constraints = pieces.iter().flat_map(|piece| piece.constraints());
    if budget.charge(8 * pieces.len() * constraints.clone().count()).is_err() {
        return Conjunction::universe();
    }
    let (shared, others): (Vec<_>, Vec<_>) = constraints.partition(|c| pieces.iter().all(|p| p.plainly_implies(c)));
    let mut hull: Conjunction = shared.into_iter().cloned().collect();
    // Of parallel forms only the tightest is tried: relaxing it gives at least as much as relaxing the others.
    let halves = others.into_iter().flat_map(Constraint::halves).sorted().dedup_by(|a, b| a.terms() == b.terms());
    hull.extend(halves.filter_map(|half| relax(half, pieces, budget)));
    hull
}

/// `form >= c` for the greatest `c` up to 0 that is proved to hold on every piece.
fn relax(form: Affine, pieces: &[&Conjunction], budget: &Budget) -> Option<Constraint> {
    let (mut least, mut bound) = (0, Constraint::at_most(0, &form));
    for piece in pieces {
        if !piece.plainly_implies(&bound) {
            least = piece.least(&form, budget)?.min(least);
            bound = Constraint::at_most(least, &form);
        }
    }
    Some(bound).filter(|relaxed| i64::try_from(relaxed.form().offset()).is_ok())
}
