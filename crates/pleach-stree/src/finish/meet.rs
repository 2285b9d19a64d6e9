//! Whether two accesses may touch one element at instances that some loops of a tree relate.
//!
//! Loops over the source's own indices leave the question to the closed forms of the scope. Those answer most of the
//! rest as well: two instances in different tiles of `x` differ in `x`. The solver has the last word.

use super::Site;
use pleach_expr::{Affine, Symbol};
use pleach_scope::{AccessId, Meeting, Scope, swap_instances};
use pleach_space::{Conjunction, Constraint, Set};
use std::cmp::Ordering;

/// The pairs of an instance of each of two leaves that agree in the outer `depth` loops of the tree.
#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    /// A leaf, with its value in each loop around it.
    pub first: &'a Site<'a>,
    /// The other one.
    pub second: &'a Site<'a>,
    /// How many loops they agree in.
    pub depth: usize,
    /// How the first's value of the next loop compares with the second's; none for any way.
    pub next: Option<Ordering>,
}

impl Pairs<'_> {
    /// How many outer source indices are surely equal.
    fn equal_indices(self) -> usize {
        let forms = || self.first.1.iter().zip(&self.second.1).take(self.depth);
        let is_fixed = |index: Affine| forms().any(|(a, b)| *a == index && *b == index);
        (0..).take_while(|&depth| is_fixed(Symbol::index(depth).into())).count()
    }

    /// A meeting in source terms that holds all these pairs, and whether it holds no others.
    pub fn meeting(self) -> (Meeting, bool) {
        let depth = self.equal_indices();
        let is_own = |site: &Site| site.1.get(self.depth) == Some(&Symbol::index(depth).into());
        let next = self.next.filter(|_| is_own(self.first) && is_own(self.second));
        (Meeting { depth, next }, depth == self.depth && next == self.next)
    }

    /// Whether an access of the first leaf and one of the second may overlap at such a pair. `false` is a proof.
    pub fn may_overlap(self, scope: &Scope, a: AccessId, b: AccessId) -> bool {
        let (program, (meeting, is_exact)) = (scope.program(), self.meeting());
        let is_whole = |site: &Site| site.0.domain == program[site.0.equation].domain;
        if !scope.may_overlap(a, b, meeting) {
            return false;
        }
        is_exact && is_whole(self.first) && is_whole(self.second)
            || self.may_differ(scope, a, b, meeting.depth) && self.solve(scope, a, b)
    }

    /// Where the next loop has one function for both, an index that it mentions must differ, or one further out.
    fn may_differ(self, scope: &Scope, a: AccessId, b: AccessId, equal: usize) -> bool {
        let form = self.next.map(|_| &self.first.1[self.depth]).filter(|&form| *form == self.second.1[self.depth]);
        let Some(form) = form else { return true };
        let matters =
            |&depth: &usize| form.mentions(|symbol| matches!(symbol, Symbol::Index(d) if d as usize >= depth));
        let differs = |depth, order| scope.may_overlap(a, b, Meeting { depth, next: Some(order) });
        (equal..).take_while(matters).any(|depth| differs(depth, Ordering::Less) || differs(depth, Ordering::Greater))
    }

    fn solve(self, scope: &Scope, a: AccessId, b: AccessId) -> bool {
        !scope.program().overlap(a, b).is_ok_and(|overlap| overlap.intersect(&self.set()).is_empty())
    }

    /// The pairs, with the first instance as `Symbol::Index` and the second as `Symbol::Peer`.
    pub fn set(self) -> Set {
        let orders = std::iter::repeat_n(Ordering::Equal, self.depth).chain(self.next);
        let ties = itertools::izip!(orders, &self.first.1, &self.second.1).map(|(order, first, second)| {
            let second = second.substitute(&swap_instances);
            match order {
                Ordering::Less => Constraint::less(first, second),
                Ordering::Equal => Constraint::equal(first, second),
                Ordering::Greater => Constraint::less(second, first),
            }
        });
        let pairs = self.first.0.domain.intersect(&self.second.0.domain.substitute(&swap_instances));
        pairs.intersect(&ties.collect::<Conjunction>().into())
    }
}
