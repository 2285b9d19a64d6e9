//! From C text to a function that can be called.
#![expect(unsafe_code, reason = "loading and calling machine code is this module's job")]

use crate::{Compiler, Error, cache, host};
use etcetera::BaseStrategy;
use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

/// A compiler and a place to keep what it builds.
#[derive(Clone, Debug)]
pub struct Jit {
    /// The compiler.
    pub compiler: Compiler,
    /// The cache's folder. Without one that is private and can be written, every library is built anew.
    pub cache: Option<PathBuf>,
}

/// The entry point of a loaded library. Libraries stay loaded until the process ends: OpenMP's threads outlive a call.
#[derive(Clone, Copy, Debug)]
pub struct Library {
    entry: unsafe extern "C" fn(*mut *mut c_void, c_int) -> c_int,
}

impl Jit {
    /// `$CC` or `cc`, and `$PLEACH_CACHE` or `pleach` in the user's cache folder.
    ///
    /// # Errors
    /// `$CC` has an unclosed quote.
    pub fn from_env() -> Result<Self, Error> {
        Compiler::from_env().map(Self::cached)
    }

    /// The same with `$MPICC` or `mpicc`, for C that calls MPI.
    ///
    /// # Errors
    /// `$MPICC` has an unclosed quote.
    pub fn for_mpi() -> Result<Self, Error> {
        Compiler::named_in("MPICC", "mpicc").map(Self::cached)
    }

    fn cached(compiler: Compiler) -> Self {
        let chosen = std::env::var_os("PLEACH_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = chosen.or_else(|| Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("pleach")));
        Self { compiler, cache }
    }

    /// Loads `source`, building it first unless the cache has it.
    ///
    /// # Errors
    /// The compiler is missing or fails, or its output cannot be written or loaded.
    ///
    /// # Safety
    /// Loading runs the initializers of `source`, and `pleach_call` must have the type that this crate documents.
    pub unsafe fn load(&self, source: &str) -> Result<Library, Error> {
        // SAFETY: the caller answers for `source`.
        Ok(unsafe { self.load_each(source, &["pleach_call".into()]) }?[0])
    }

    /// Like [`Jit::load`], for a source with several entry points.
    ///
    /// # Errors
    /// Those of [`Jit::load`], or one of the `entries` is missing.
    ///
    /// # Safety
    /// As for [`Jit::load`], with each of the `entries` in place of `pleach_call`.
    pub unsafe fn load_each(&self, source: &str, entries: &[String]) -> Result<Vec<Library>, Error> {
        let folder = self.cache.as_deref().and_then(cache::private_folder);
        let name = cache::entry_name(&[source, &self.compiler.identity(), &host::identity()]);
        if let Some(entry) = folder.as_ref().map(|folder| folder.join(&name))
            && cache::is_intact(&entry)
            // SAFETY: the entry was built from `source`, for which the caller answers.
            && let Ok(libraries) = unsafe { Library::open(&entry, entries) }
        {
            cache::touch(&entry).ok();
            return Ok(libraries);
        }
        folder.as_deref().inspect(|folder| cache::evict(folder));
        let in_cache = folder.as_ref().and_then(|folder| tempfile::tempdir_in(folder).ok());
        let scratch = in_cache.map_or_else(tempfile::tempdir, Ok)?;
        let built = self.compiler.build(source, scratch.path())?;
        // The loader knows a library by its path, and a scratch folder's name may come up again.
        let named = built.with_file_name(&name);
        std::fs::rename(built, &named)?;
        // A cache that cannot take the entry costs only time.
        let entry = folder.map(|folder| folder.join(name)).filter(|entry| cache::store(&named, entry).is_ok());
        // SAFETY: as above.
        unsafe { Library::open(&entry.unwrap_or(named), entries) }
    }
}

impl Library {
    unsafe fn open(path: &Path, entries: &[String]) -> Result<Vec<Self>, Error> {
        // SAFETY: the caller answers for the initializers and the type. Binding now turns a missing symbol into an
        // error here rather than a crash in a call.
        unsafe {
            let library = ManuallyDrop::new(unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?);
            entries.iter().map(|name| Ok(Self { entry: *library.get(name.as_bytes())? })).collect()
        }
    }

    /// Calls `pleach_call` on `threads` threads, or on OpenMP's default number if that is 0, and returns its result.
    ///
    /// # Safety
    /// `arguments` holds, for each of the kernel's arguments in declaration order, a pointer to the scalar in its
    /// declared type or to the first element of an array of the declared type, size and layout.
    pub unsafe fn call(&self, arguments: &mut [*mut c_void], threads: u16) -> i32 {
        // SAFETY: the library is never unloaded, and the caller answers for the pointers.
        unsafe { (self.entry)(arguments.as_mut_ptr(), threads.into()) }
    }
}
