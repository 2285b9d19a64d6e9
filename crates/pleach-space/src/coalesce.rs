//! Simpler descriptions of a set: its hull, fewer pieces, fewer constraints.
//!
//! The hull of `0 <= i < 4` and `4 <= i < 9` is `0 <= i < 9`. It adds no point, so the two pieces merge into it.

use crate::{Conjunction, Constraint, Set};
use itertools::Itertools;
use pleach_expr::Affine;

/// Coalescing leaves the remaining pieces as they are after it has asked the solver about this many pairs.
const MOST_PAIRS: usize = 1024;

impl Set {
    /// The same points in fewer pieces: empty and contained pieces go, and two whose hull adds nothing merge.
    pub fn coalesce(&self) -> Self {
        let (mut done, mut pairs) = (Vec::<Conjunction>::new(), 0);
        for mut piece in self.inhabited().cloned() {
            let (mut at, mut place) = (0, done.len());
            while at < done.len() && pairs < MOST_PAIRS {
                let near = !piece.is_plainly_apart(&done[at], 1);
                pairs += usize::from(near);
                if near && let Some(merged) = merge(&done[at], &piece) {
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
        let mut pieces = self.pieces().iter().filter(|piece| !piece.is_disjoint(context)).cloned().collect_vec();
        if pieces.len() > 1 {
            if context.is_covered_by(&pieces) {
                return Self::universe();
            }
            pieces = pieces.iter().map(|piece| piece.intersect(context)).collect::<Self>().coalesce().pieces().to_vec();
        }
        pieces.iter().map(|piece| piece.gist(context)).collect()
    }

    /// A conjunction that holds every piece, made of the pieces' constraints with their constants relaxed as needed.
    pub fn hull(&self) -> Conjunction {
        match self.pieces() {
            [only] => only.clone(),
            _ => hull(&self.inhabited().collect_vec()),
        }
    }

    fn inhabited(&self) -> impl Iterator<Item = &Conjunction> {
        self.pieces().iter().filter(|piece| !piece.is_empty())
    }
}

/// One conjunction with just the points of both, if their hull is one.
fn merge(a: &Conjunction, b: &Conjunction) -> Option<Conjunction> {
    if let Some((_, outer)) = [(b, a), (a, b)].into_iter().find(|(inner, outer)| inner.is_subset(outer)) {
        return Some(outer.clone());
    }
    let hull = hull(&[a, b]);
    hull.is_covered_by(&[a.clone(), b.clone()]).then(|| hull.gist(&Conjunction::universe()))
}

fn hull(pieces: &[&Conjunction]) -> Conjunction {
    if pieces.is_empty() {
        return Conjunction::empty();
    }
    let constraints = pieces.iter().flat_map(|piece| piece.constraints());
    let (shared, others): (Vec<_>, Vec<_>) = constraints.partition(|c| pieces.iter().all(|p| p.plainly_implies(c)));
    let mut hull: Conjunction = shared.into_iter().cloned().collect();
    // Of parallel forms only the tightest is tried: relaxing it gives at least as much as relaxing the others.
    let halves = others.into_iter().flat_map(Constraint::halves).sorted().dedup_by(|a, b| a.terms() == b.terms());
    hull.extend(halves.filter_map(|half| relax(half, pieces)));
    hull
}

/// `form >= c` for the greatest `c` up to 0 that is proved to hold on every piece.
fn relax(form: Affine, pieces: &[&Conjunction]) -> Option<Constraint> {
    let least = pieces.iter().try_fold(0, |least: i128, piece| {
        let holds = piece.plainly_implies(&Constraint::at_most(least, &form));
        Some(if holds { least } else { least.min(piece.range_of(&form).0?) })
    })?;
    Some(Constraint::at_most(least, form)).filter(|relaxed| i64::try_from(relaxed.form().offset()).is_ok())
}
