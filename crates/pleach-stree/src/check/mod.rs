//! The legality checker: proves that a tree computes what its program does, whoever made the tree.
//!
//! ```text
//! forall x { a[x] = u[x]; c[x] = a[x+1] }     as     for x { a; c }
//! ```
//!
//! is refused, because `a` at `x = 1` would run after `c` at `x = 0`, which reads it. Each rule describes the pairs of
//! instances that would break it, and that set must be empty (Vasilache, Bastoul, Cohen and Girbal, "Violated dependence
//! analysis", 2006). The checker uses only the exact relations of the program, and nothing that the scheduler found.

mod consume;
mod control;
mod gaps;
mod order;
mod outline;
mod overlap;
mod packs;
mod races;
mod shape;
mod storage;
mod thin;
mod uses;
mod violation;
mod witness;

pub use violation::Violation;
pub use witness::{Instance, Witness};

use crate::ScheduleTree;
use outline::Outline;
use overlap::Overlap;
use pleach_scope::Scope;
use uses::Use;

type Result<T = ()> = std::result::Result<T, Violation>;

/// Proves that in `tree` every instance runs once, every read sees the write that it sees in source order, arrays end
/// with their last writes, and threads and lanes do not race. With `reassociate`, float updates may commute.
///
/// A tree in source order with no mapping needs next to no solver. For others it may give up: [`Violation::Unproved`].
pub fn check(scope: &Scope, tree: &ScheduleTree, reassociate: bool) -> Result {
    let outline = Outline::new(scope.program(), tree, reassociate)?;
    shape::check_domains(&outline)?;
    shape::check_nesting(&outline)?;
    let arrays = uses::by_array(scope, &outline)?;
    control::check(&outline, &arrays)?;
    consume::check(&outline, &arrays)?;
    races::check_reductions(&outline)?;
    packs::check(&outline, &arrays)?;
    for uses in &arrays {
        storage::check(scope, &outline, uses)?;
        for part in thin::parts(scope, &outline, uses) {
            thin::runs(&outline, &part, 0).into_iter().try_for_each(|run| check_run(&outline, run))?;
            races::check_teams(&outline, &part)?;
        }
    }
    Ok(())
}

/// Checks the order and the loops of the pairs of some uses that conflict.
fn check_run(outline: &Outline, uses: &[&Use]) -> Result {
    for (position, &write) in uses.iter().enumerate().filter(|(_, used)| used.mode.writes()) {
        let earlier = uses[..position].iter().filter(|used| !used.mode.writes());
        for &other in earlier.chain(&uses[position..]).filter(|other| other.conflicts_with(write)) {
            let orientations = [(write, other), (other, write)];
            for &(first, second) in &orientations[..if std::ptr::eq(write, other) { 1 } else { 2 }] {
                let overlap = Overlap::new(outline, first, second);
                order::check(&overlap)?;
                races::check_loops(&overlap)?;
            }
        }
    }
    Ok(())
}
