//! Builds many kernels as one C file, since starting the compiler and the linker takes as long as a small kernel does.
#![expect(unsafe_code, reason = "the C of each kernel is loaded under other names")]

use crate::common::jit;
use pleach::lower::c::CFile;
use pleach::{Executable, Kernel};

/// An executable for each kernel and its C.
pub fn build(kernels: &[(&Kernel, &CFile)]) -> Vec<Result<Executable, String>> {
    if kernels.is_empty() {
        return Vec::new();
    }
    let source: String = kernels.iter().enumerate().map(|(number, (_, c))| renamed(c, number)).collect();
    let entries: Vec<_> = (0..kernels.len()).map(|number| format!("pleach{number}_call")).collect();
    // SAFETY: Pleach wrote this C, and each entry is that of its kernel.
    unsafe {
        match jit().load_each(&source, &entries) {
            Ok(libraries) => std::iter::zip(kernels, libraries)
                .map(|((kernel, c), library)| Ok(Executable::from_library(kernel, library, c.failures.clone())))
                .collect(),
            Err(error) if kernels.len() == 1 => vec![Err(error.to_string())],
            Err(_) => kernels.chunks(kernels.len().div_ceil(2)).flat_map(build).collect(),
        }
    }
}

/// The C of a kernel, with names and options of its own. Nothing is shared, so that a missing definition shows.
fn renamed(c: &CFile, number: usize) -> String {
    let (name, own) = (&c.name, format!("pleach{number}_"));
    let text = [&*c.source, &c.entry].concat().replace("pleach_", &own).replace("PLEACH_", &own.to_uppercase());
    let text = text.replace(&format!("\nint {name}("), &format!("\nint {own}public("));
    let text = text.replace(&format!("\nconst char *{name}_error("), &format!("\nconst char *{own}public_error("));
    let for_gcc = |pragma| format!("#ifndef __clang__\n#pragma GCC {pragma}\n#endif\n");
    for_gcc("push_options") + &text + &for_gcc("pop_options")
}
