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

/// What lowering needs to know beside the tree.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The code may not contract operations or flush subnormals.
    pub strict_fp: bool,
    /// The size past which an output that nothing reads bypasses the caches.
    pub cache_bytes: usize,
    /// The sections to put probes around. None of them may stand in another, or in a loop that one thread runs by itself.
    pub profile: Option<Vec<ir::Section>>,
}

/// Lowers a legal tree.
pub fn lower(scope: &Scope, tree: &ScheduleTree, settings: Settings) -> Result<ir::Function, Unscannable> {
    let mut function = generate::generate(scope, tree, settings)?;
    recurrence::shorten_recurrences(&mut function);
    share::share_values(&mut function);
    Ok(function)
}
