//! Joins shifted boxes into their hull, without moving the extreme of any index at any size.
//!
//! `0 <= i < n` and `-1 <= i < n - 1` give `-1 <= i < n and n >= 1`. If the second box existed only for `nt >= 1`, so
//! would the hull, and the first box would stay beside it.

use super::among;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint, Set};

/// A box along some indices.
struct Frame {
    /// The first and the last value of each index.
    ends: Vec<(Affine, Affine)>,
    /// The values of the other symbols at which it has points.
    exists: Conjunction,
}

impl Frame {
    fn of(piece: &Conjunction, loops: &[usize]) -> Option<Self> {
        let others = piece.constraints().iter().filter(|constraint| !constraint.form().mentions(among(loops)));
        let mut frame = Self { ends: Vec::new(), exists: others.cloned().collect() };
        for &depth in loops {
            let bounds = piece.bounds(Symbol::index(depth));
            let ([first], [last], None, []) = (&bounds.lower[..], &bounds.upper[..], bounds.stride, &bounds.rest[..])
            else {
                return None;
            };
            if first.mentions(among(loops)) || last.mentions(among(loops)) {
                return None;
            }
            frame.exists.add(Constraint::at_most(first, last));
            frame.ends.push((first.clone(), last.clone()));
        }
        Some(frame)
    }

    /// Whether the ends differ by constants, and `other` has points wherever this one has.
    fn can_absorb(&self, other: &Self, context: &Conjunction) -> bool {
        self.ends.iter().zip(&other.ends).all(|(a, b)| a.0.terms() == b.0.terms() && a.1.terms() == b.1.terms())
            && (self.exists == other.exists || self.exists.intersect(context).is_subset(&other.exists))
    }

    /// Of two forms with equal terms, the order of forms is that of their values.
    fn absorb(&mut self, ends: &[(Affine, Affine)]) {
        for (mine, theirs) in self.ends.iter_mut().zip(ends) {
            *mine = ((&mine.0).min(&theirs.0).clone(), (&mine.1).max(&theirs.1).clone());
        }
    }

    fn into_piece(mut self, loops: &[usize]) -> Conjunction {
        for ((first, last), index) in self.ends.iter().zip(loops.iter().map(|&depth| Symbol::index(depth))) {
            self.exists.add(Constraint::at_most(first, index));
            self.exists.add(Constraint::at_most(index, last));
        }
        self.exists
    }
}

/// A superset of `set` with its boxes along `loops` joined. For any values of the other symbols in `context`, each of
/// those indices has the least and the greatest value that it had.
pub(super) fn join(set: &Set, loops: &[usize], context: &Conjunction) -> Set {
    let (mut frames, mut others) = (Vec::<Frame>::new(), Vec::new());
    for piece in set.pieces() {
        let Some(mut frame) = Frame::of(piece, loops) else {
            others.push(piece.clone());
            continue;
        };
        let mut is_covered = false;
        for known in &mut frames {
            let (grows, known_grows) = (frame.can_absorb(known, context), known.can_absorb(&frame, context));
            if grows {
                frame.absorb(&known.ends);
            }
            if known_grows {
                known.absorb(&frame.ends);
            }
            is_covered |= grows && known_grows;
        }
        if !is_covered {
            frames.push(frame);
        }
    }
    frames.into_iter().map(|frame| frame.into_piece(loops)).chain(others).collect()
}
