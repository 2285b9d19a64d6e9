//! Input files, and output files that appear whole or not at all.

use crate::cli::Common;
use crate::report::Failure;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The text of a file.
pub fn read(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path).map_err(|error| Failure::file("read", path, error))
}

/// A place where a file may be written.
pub struct Destination(PathBuf);

/// The contents of a destination, written beside it and not yet in place.
pub struct Draft(NamedTempFile, Destination);

impl Destination {
    /// Checks that `path` can be replaced, and is neither the kernel's nor the schedule's file.
    pub fn new(path: &Path, inputs: &Common) -> Result<Self, Failure> {
        let refuse = |cause: &str| Err(Failure::file("write", path, format!("{cause}; choose another path")));
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_input = |input: &Path| identity(path).is_some() && identity(path) == identity(input);
        // Following a link keeps it a link.
        let resolved = path.canonicalize().or_else(|_| std::path::absolute(path));
        match resolved.map_err(|error| Failure::file("write", path, error))? {
            _ if is_input(&inputs.file) => refuse("it is the kernel's own file"),
            _ if inputs.schedule.as_deref().is_some_and(is_input) => refuse("it is the schedule's file"),
            _ if path.exists() && !path.is_file() => refuse("it is not a regular file"),
            resolved if !resolved.parent().is_some_and(Path::is_dir) => refuse("its folder does not exist"),
            resolved => Ok(Self(resolved)),
        }
    }

    /// Prepares the contents with `write`.
    pub fn draft(self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<Draft, Failure> {
        let folder = self.0.parent().expect("a destination lies in a folder");
        // The umask narrows these, as for any new file.
        let created = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        match created.and_then(|mut file| write(file.as_file_mut()).map(|()| file)) {
            Ok(file) => Ok(Draft(file, self)),
            Err(error) => Err(Failure::file("write", &self.0, error)),
        }
    }
}

impl Draft {
    /// Puts the contents in place.
    pub fn publish(self) -> Result<(), Failure> {
        let Self(file, Destination(path)) = self;
        file.persist(&path).map(drop).map_err(|failure| Failure::file("write", &path, failure.error))
    }

    /// The same for contents that are cheap to make again. A file that is renamed over another goes to the disk first,
    /// which takes longer than compiling a kernel; two files that trade places do not.
    pub fn swap_in(self) -> Result<(), Failure> {
        let Self(file, Destination(path)) = &self;
        let swapped = path.is_file() && renameat_with(CWD, file.path(), CWD, path, RenameFlags::EXCHANGE).is_ok();
        if swapped { Ok(()) } else { self.publish() }
    }
}
