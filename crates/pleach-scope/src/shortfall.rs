//! By how much an axis is too short at one end, and the words for it.
//!
//! The reads `a[i+1]` and `a[i+2]` over `0..n` leave `a: f64[n]` short of a halo of 2 at its end, whichever of them is
//! refused.

use crate::Program;
use crate::bounds::{Edge, Side, limits};
use crate::stencil::Width;
use pleach_expr::Affine;
use pleach_space::Set;

/// The most cases of a width that are worth reading.
const MAX_CASES: usize = 16;

/// How far some accesses go beyond one edge.
#[derive(Default)]
pub(crate) struct Shortfall {
    width: Width,
    is_unknown: bool,
}

impl Shortfall {
    /// Adds an access that lies `excess` beyond the edge at `points`.
    pub fn add(&mut self, points: &Set, excess: &Affine) {
        match (!self.is_unknown).then(|| Width::of(points, excess)).flatten() {
            Some(width) => {
                for case in width.cases {
                    if !self.width.cases.contains(&case) {
                        self.width.cases.push(case);
                    }
                }
            }
            None => self.is_unknown = true,
        }
        if self.width.cases.len() > MAX_CASES {
            self.width = self.width.simplified(&Set::universe());
            self.is_unknown |= self.width.cases.len() > MAX_CASES;
        }
    }

    /// The change to the axis that makes it long enough.
    pub fn change(&self, program: &Program, edge: Edge) -> String {
        let (Edge { axis, side, .. }, name) = (edge, |symbol| program.param_name(symbol));
        let end = if side == Side::Start { "start" } else { "end" };
        let sizes: Set = self.width.cases.iter().flat_map(|case| case.1.pieces()).cloned().collect();
        let width = self.width.simplified(&sizes.coalesce());
        let limit = |side| limits(program, Edge { side, ..edge })?.into_iter().next();
        let known = limit(Side::Start).zip(limit(Side::End)).filter(|_| !self.is_unknown && !width.cases.is_empty());
        let Some((first, last)) = known else { return format!("make axis {axis} longer at its {end}") };
        let with = |more: &Affine| {
            if side == Side::Start { (&first - more, &last + 1) } else { (first.clone(), &last + more + 1) }
        };
        let constants: Option<Vec<_>> = width.cases.iter().map(|case| case.0.as_constant()).collect();
        match (constants.into_iter().flatten().max(), &width.cases[..]) {
            (Some(more), _) => {
                let (lo, hi) = with(&more.into());
                let range = format!("{}..{}", lo.show(&name), hi.show(&name));
                format!("give axis {axis} a halo of {more} more at its {end}, as in `{range}`")
            }
            (_, [(more, _)]) => {
                let (lo, hi) = with(more);
                let index = if side == Side::Start { lo } else { hi - 1 }.show(&name);
                format!("make axis {axis} reach index {index}, which takes {} more at its {end}", more.show(&name))
            }
            _ => format!("give axis {axis} a halo of {} more at its {end}", width.show(&name)),
        }
    }
}
