//! What the user sees: failures with their source line underlined, and output that a closed pipe cannot upset.

use annotate_snippets::{Level, Renderer};
use pleach::Diagnostic;
use pleach::report::{annotate, annotate_schedule};
use pleach::stree::Refusal;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

/// Why a command ends with status 1.
pub enum Failure {
    /// A fault of the kernel or its input.
    Refused(Diagnostic),
    /// A fault of the schedule, with its file.
    Schedule { refusal: Box<Refusal>, path: String, text: String },
    /// Anything else, as a whole message.
    Other(String),
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Refused(diagnostic)
    }
}

impl Failure {
    /// A failure to `verb` a file.
    pub fn file(verb: &str, path: &Path, cause: impl Display) -> Self {
        Self::Other(format!("cannot {verb} `{}`: {cause}", path.display()))
    }

    /// Prints it to standard error. `text` is what the kernel's file holds.
    pub fn print(&self, path: &Path, text: &str) {
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let path = path.to_string_lossy();
        let group = match self {
            Self::Refused(diagnostic) => annotate(diagnostic, &path, text),
            Self::Schedule { refusal, path: own, text: steps } => {
                annotate_schedule(refusal, (own, steps), (&path, text))
            }
            Self::Other(message) => {
                let (title, details) = message.split_once('\n').map_or((&**message, None), |(a, b)| (a, Some(b)));
                Level::ERROR.primary_title(title).elements(details.map(|details| Level::NOTE.message(details)))
            }
        };
        // If standard error is closed, there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}", renderer.render(&[group]));
    }
}

/// Writes to standard output. A reader that has stopped listening is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Other(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
