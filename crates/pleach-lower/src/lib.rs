//! Loop generation, the loop IR and the C printer.
//!
//! [`lower`] turns a schedule tree into an [`ir::Function`]: explicit bounds, storage, flat indices, checks, vectors and
//! threads. [`c::print`] prints that as C; a printer for another language would start from the same IR.

pub mod c;
mod forward;
mod generate;
pub mod ir;
mod recurrence;
mod share;
pub mod trace;
mod workspace;

pub use generate::Unscannable;
pub use workspace::offer_workspace;

use pleach_scope::Scope;
use pleach_stree::ScheduleTree;

/// Lowers a legal tree. Under `strict_fp` the code may not contract operations or flush subnormals.
pub fn lower(scope: &Scope, tree: &ScheduleTree, strict_fp: bool) -> Result<ir::Function, Unscannable> {
    lower_with(scope, tree, strict_fp, None)
}

/// Like [`lower`], with probes around the sections of a `profile`. None of them may stand in another, or in a loop that
/// one thread runs by itself.
pub fn lower_with(
    scope: &Scope,
    tree: &ScheduleTree,
    strict_fp: bool,
    profile: Option<Vec<ir::Section>>,
) -> Result<ir::Function, Unscannable> {
    let mut function = generate::generate(scope, tree, profile)?;
    function.strict_fp = strict_fp;
    recurrence::shorten_recurrences(&mut function);
    share::share_values(&mut function);
    Ok(function)
}
