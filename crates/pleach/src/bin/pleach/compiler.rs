//! The commands' way into the optimizer. This build has none, so it can only interpret.

use crate::cli::{Common, Dump, Run};
use crate::report::Failure;
use pleach::{Executable, Kernel};

/// The text of the C file and of its header.
pub fn source_and_header(kernel: &Kernel, _: &Common) -> Result<(String, String), Failure> {
    Err(Failure::Other(format!("this build cannot compile `{}`; use `pleach run --interpret`", kernel.name)))
}

/// What `dump` prints.
pub fn dump(kernel: &Kernel, options: &Dump) -> Result<String, Failure> {
    Ok(source_and_header(kernel, &options.common)?.0)
}

/// Makes every compile-time refusal, and builds the kernel unless it is to be interpreted.
pub fn prepare(kernel: &Kernel, options: &Run) -> Result<Option<Executable>, Failure> {
    if options.interpret { Ok(None) } else { source_and_header(kernel, &options.common).map(|_| None) }
}
