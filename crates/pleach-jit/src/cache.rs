//! A folder of libraries, each named by the hash of all that went into it.
//!
//! An entry ends with the hash of its own bytes, which the loader ignores, so a damaged one is never loaded. It appears
//! by a rename, so concurrent runs see all of it or none. The entries that were used longest ago make room for new ones.

use sha2::{Digest, Sha256};
use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// What all entries together may take.
const MOST_BYTES: u64 = 128 << 20;

/// A scratch folder of this age was left by a run that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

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

/// Marks an entry as used just now.
pub(crate) fn touch(entry: &Path) -> io::Result<()> {
    File::open(entry)?.set_modified(SystemTime::now())
}

/// Removes abandoned scratch folders, and the oldest entries until the rest fit. Other runs may be doing the same, and
/// keep what they have loaded.
pub(crate) fn evict(folder: &Path) {
    let describe = |item: fs::DirEntry| Some((item.metadata().ok()?, item.path()));
    let mut items: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    items.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut bytes = 0;
    for (metadata, path) in items {
        let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".so") {
            bytes += metadata.len();
            if bytes > MOST_BYTES {
                fs::remove_file(path).ok();
            }
        } else if name.starts_with(".tmp") && age > Some(ABANDONED) {
            fs::remove_dir_all(path).ok();
        }
    }
}

/// Moves a library on the cache's file system into place.
pub(crate) fn store(library: &Path, entry: &Path) -> io::Result<()> {
    let hash = Sha256::digest(fs::read(library)?);
    OpenOptions::new().append(true).open(library)?.write_all(&hash)?;
    fs::rename(library, entry)
}
