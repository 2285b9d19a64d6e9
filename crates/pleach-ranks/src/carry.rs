//! Keeps ghosts from one step for the next, where a time loop would send the same slot twice.
//!
//! ```text
//! for t { exchange u[t]; u[t+1] = …; exchange u[t+1]; … }     =>     exchange u[0]; for t { u[t+1] = …; exchange u[t+1]; … }
//! ```

use crate::check::check;
use crate::grid::{Grid, TIME, first_step, statement};
use crate::halo::{is_kin, merge};
use crate::plan::{Halo, Plan};
use itertools::Itertools;
use pleach_expr::Affine;
use pleach_scope::EquationId;

/// Each try costs a proof.
const MOST_TRIES: usize = 16;

/// Moves each halo that a later exchange of the step before can send into that one, if no write comes between.
pub fn carry(grid: Grid, plan: &mut Plan) {
    let in_loops = plan.exchanges.iter().filter(|it| it.depth == 1);
    let halos = in_loops.flat_map(|it| it.halos.iter().map(|halo| (it.finish, halo.clone()))).collect_vec();
    let mut tries = MOST_TRIES;
    for (finish, halo) in halos {
        let Some(carried) = carried(grid, plan, finish, &halo).filter(|_| tries > 0) else { continue };
        tries -= 1;
        if check(grid, &carried).is_ok() {
            *plan = carried;
        }
    }
}

/// The plan in which the step before sends a halo of the exchange at `finish`, if it sends that slot anyway.
fn carried(grid: Grid, plan: &Plan, finish: usize, halo: &Halo) -> Option<Plan> {
    let (first, sign) = first_step(grid.program, EquationId::new(finish))?;
    let time_loop = statement(grid.program, EquationId::new(finish), 0);
    let at = |time: Affine| {
        let then = |bound: &Affine| bound.substitute(&|symbol| (symbol == TIME).then(|| time.clone()));
        let ranges = halo.ranges.iter().map(|range| range.as_ref().map(|(lo, hi)| (then(lo), then(hi))));
        Halo { ranges: ranges.collect(), ..halo.clone() }
    };
    let next = at(Affine::from(TIME) + sign);
    let later = plan.exchanges.iter().rposition(|it| {
        it.depth == 1
            && (finish + 1..time_loop.end).contains(&it.finish)
            && it.halos.iter().any(|it| is_kin(grid, it, &next))
    })?;
    let mut plan = plan.clone();
    merge(grid, &mut plan.exchanges[later].halos, next);
    let own = plan.exchanges.iter_mut().find(|it| (it.finish, it.depth) == (finish, 1))?;
    own.halos.retain(|it| !is_kin(grid, it, halo));
    merge(grid, plan.halos_before(time_loop.start), at(first));
    plan.exchanges.retain(|it| !it.halos.is_empty());
    Some(plan)
}
