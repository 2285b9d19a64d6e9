//! Runs the C compiler, with no shell in between.

use crate::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs, io};

/// Each flag, after how a flag of the user's starts that replaces it.
const FLAGS: [(&str, &str); 4] =
    [("-O", "-O3"), ("-march=", "-march=native"), ("-shared", "-shared"), ("-fPIC", "-fPIC")];

/// A C compiler that takes GCC's options.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// The program, then its own arguments.
    words: Vec<String>,
}

impl Compiler {
    /// The compiler that `$CC` names, or `cc`.
    ///
    /// # Errors
    /// Those of [`Compiler::new`].
    pub fn from_env() -> Result<Self, Error> {
        Self::named_in("CC", "cc")
    }

    pub(crate) fn named_in(variable: &str, default: &str) -> Result<Self, Error> {
        Self::new(env::var(variable).ok().as_deref().filter(|command| !command.trim().is_empty()).unwrap_or(default))
    }

    /// A command such as `ccache gcc -g`, quoted as for a shell. Its own `-O` or `-march=` takes the place of the usual.
    ///
    /// # Errors
    /// It is empty or has an unclosed quote.
    pub fn new(command: &str) -> Result<Self, Error> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        Ok(Self { words: words.ok_or_else(|| Error::Command(command.into()))? })
    }

    /// Text that changes when the command does or a program in it is replaced. It starts no process.
    pub(crate) fn identity(&self) -> String {
        // Any word may be the compiler proper, behind a wrapper.
        let programs = self.words.iter().filter_map(|word| {
            let path = locate(word)?.canonicalize().ok()?;
            let file = path.metadata().ok()?;
            Some((path, file.len(), file.modified().ok()))
        });
        format!("{:?} {FLAGS:?} {:?}", self.words, programs.collect::<Vec<_>>())
    }

    /// Builds `source` in the private `folder`, and returns the path of the library.
    pub(crate) fn build(&self, source: &str, folder: &Path) -> Result<PathBuf, Error> {
        let library = folder.join("kernel.so");
        let Output { status, stderr, .. } = self.invoke(source, &library, true)?;
        if status.success() {
            return Ok(library);
        }
        let compiler = self.words[0].clone();
        let builds = |source, openmp| self.invoke(source, &library, openmp).is_ok_and(|output| output.status.success());
        if builds("int probe;\n", false) && !builds("#include <omp.h>\n", true) {
            return Err(Error::NoOpenMp(compiler));
        }
        Err(Error::Failed { compiler, status, output: String::from_utf8_lossy(&stderr).into_owned() })
    }

    fn invoke(&self, source: &str, library: &Path, openmp: bool) -> Result<Output, Error> {
        let file = library.with_extension("c");
        fs::write(&file, source)?;
        let mut command = Command::new(&self.words[0]);
        let flags = FLAGS.iter().filter(|flag| !self.words.iter().any(|word| word.starts_with(flag.0)));
        command.args(&self.words[1..]).args(flags.map(|flag| flag.1)).args(openmp.then_some("-fopenmp"));
        command.arg(file).arg("-o").arg(library).arg("-lm").stdin(Stdio::null());
        command.output().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NoCompiler(self.words[0].clone()),
            _ => error.into(),
        })
    }
}

fn locate(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}
