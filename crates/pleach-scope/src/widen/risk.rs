//! Whether running a writer at more points than are needed could show.
//!
//! Nothing reads the values there, so only an error could: an access out of bounds, a stricter requirement, a division
//! by zero, a read of something unwritten, a loop that never ends. A five-point stencil needs no corners of its temp.
//! Adding them to `t[i, j] = a[i, j+1]` is safe, since `a` is a box that already reaches each extreme. Adding them to
//! `t[i, j] = a[i+j]` asks for more of `a`.

use super::spread::Grown;
use super::{Widening, among};
use crate::bounds::is_inside;
use crate::collect::roots;
use crate::{Access, Subscript};
use itertools::Itertools;
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, Reversed, Walker};
use pleach_kernel::Axis;
use pleach_space::{Extent, Set};

impl Widening<'_> {
    /// The equations whose extra points could show, and those whose reads may have asked for such points.
    pub(super) fn at_risk(&self, grown: &Grown) -> Vec<usize> {
        let widened = (0..self.loops.len()).filter(|&at| grown.domains[at] != self.written[at]).collect_vec();
        let mut upstream = Dfs::empty(&self.demands);
        let crooked = widened.iter().filter(|&&at| grown.is_loose[at] || !self.is_straight(at));
        upstream.stack.extend(crooked.map(|&at| NodeIndex::new(at)));
        let mut keeps_extremes = vec![true; self.loops.len()];
        upstream.iter(&self.demands).for_each(|node| keeps_extremes[node.index()] = false);

        let mut downstream = Dfs::empty(Reversed(&self.demands));
        let risky = widened.iter().filter(|&&at| !self.is_safe(at, &grown.domains[at], keeps_extremes[at]));
        downstream.stack.extend(risky.map(|&at| NodeIndex::new(at)));
        downstream.iter(Reversed(&self.demands)).map(NodeIndex::index).collect()
    }

    /// Whether an equation treats all values of its widened indices alike, and passes them on along `auto` axes only.
    fn is_straight(&self, at: usize) -> bool {
        let (equation, widened) = (self.equation(at), among(&self.loops[at]));
        let is_fixed = |subscript: &Subscript| matches!(subscript, Subscript::Affine(form) if !form.mentions(widened));
        let is_straight = |access: &Access| {
            let axes = &self.program[access.array].axes;
            let mut along = axes.iter().zip(&access.subscripts);
            !axes.contains(&Axis::Auto)
                || self.is_monotone(at, access)
                    && along.all(|(axis, subscript)| *axis == Axis::Auto || is_fixed(subscript))
        };
        !equation.domain.mentions(widened) && equation.accesses.iter().all(is_straight)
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

    /// Whether extra points in `domain` cannot show. With `keeps_extremes`, no index goes beyond the needed values.
    fn is_safe(&self, at: usize, domain: &Set, keeps_extremes: bool) -> bool {
        let (equation, exprs) = (self.equation(at), &self.program.exprs);
        let is_harmless = |access: &Access| {
            (keeps_extremes && access.certain && self.is_monotone(at, access)) || {
                let points = access.condition.as_ref().map_or_else(|| domain.clone(), |set| domain.intersect(set));
                (0..access.subscripts.len()).all(|axis| is_inside(self.program, access, axis, &points))
            }
        };
        let nodes = exprs.post_order(roots(exprs, equation).into_iter().map(|root| root.0));
        equation.space.intervals[self.loops[at][0]..].iter().all(|inner| matches!(inner.extent, Extent::Affine { .. }))
            && !nodes.into_iter().any(|id| exprs.may_divide_by_zero(&exprs[id]))
            && self.unfed[at].intersect(domain).is_empty()
            && equation.accesses.iter().all(is_harmless)
    }
}
