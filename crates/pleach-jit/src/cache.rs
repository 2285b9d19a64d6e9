//! A folder of libraries, each named by the hash of all that went into it.
//!
//! An entry ends with the hash of its own bytes, which the loader ignores, so a damaged one is never loaded. It appears
//! by a rename, so concurrent runs see all of it or none.

use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The folder for libraries under `root`, unless it cannot be made or someone else could put code in it.
pub(crate) fn private_folder(root: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(root.join("libraries")).ok()?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let metadata = folder.metadata().ok()?;
    #[expect(unsafe_code, reason = "std has no way to ask for the user")]
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    (metadata.uid() == user && metadata.mode() & 0o022 == 0).then_some(folder)
}

/// The file name of the entry made from these ingredients.
pub(crate) fn entry_name(ingredients: &[&str]) -> String {
    let hash = ingredients.iter().fold(Sha256::new(), |hash, text| hash.chain_update(Sha256::digest(text)));
    format!("{:x}.so", hash.finalize())
}

pub(crate) fn is_intact(entry: &Path) -> bool {
    let bytes = fs::read(entry).unwrap_or_default();
    bytes.split_last_chunk::<32>().is_some_and(|(library, hash)| Sha256::digest(library)[..] == hash[..])
}

/// Moves a library on the cache's file system into place.
pub(crate) fn store(library: &Path, entry: &Path) -> io::Result<()> {
    let hash = Sha256::digest(fs::read(library)?);
    OpenOptions::new().append(true).open(library)?.write_all(&hash)?;
    fs::rename(library, entry)
}
