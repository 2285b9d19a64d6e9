//! Compiles C with the user's compiler, caches the library, loads it and calls it; and tells what the machine is like.
//!
//! The C must define `int pleach_call(void **arguments, int threads)`. Unix only.

mod cache;
mod compiler;
mod host;
mod library;

pub use compiler::Compiler;
pub use host::{Host, host, memory_bytes};
pub use library::{Jit, Library};

/// Why C could not be built or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The compiler's command line cannot be split into words.
    #[error("the C compiler command `{0}` is empty or has an unclosed quote; correct CC")]
    Command(String),
    /// There is no such program.
    #[error(
        "the C compiler `{0}` was not found; install GCC or Clang (`apt install gcc`, `dnf install gcc`, \
         `brew install gcc`), or name one in CC"
    )]
    NoCompiler(String),
    /// The compiler works, but not with OpenMP.
    #[error(
        "the C compiler `{0}` cannot build OpenMP code; install libomp (`apt install libomp-dev`, \
         `dnf install libomp-devel`, `brew install libomp`), or set CC=gcc"
    )]
    NoOpenMp(String),
    /// The compiler refused the C.
    #[error("the C compiler `{compiler}` failed ({status}); check that CC names a working GCC or Clang\n{output}")]
    Failed {
        /// Its program.
        compiler: String,
        /// How it ended.
        status: std::process::ExitStatus,
        /// What it printed.
        output: String,
    },
    /// A file could not be written or a process started.
    #[error("cannot build the C code: {0}; check CC, and that PLEACH_CACHE or TMPDIR can be written")]
    Io(#[from] std::io::Error),
    /// The dynamic loader refused the library.
    #[error("cannot load the compiled code: {0}; check that PLEACH_CACHE is on a file system that allows execution")]
    Load(#[from] libloading::Error),
}
