//! Schedule files: the steps of a schedule as text, one to a line. `docs/schedules.md` describes them.
//!
//! ```text
//! pleach schedule 1
//! tile C: i 32, j 32
//! parallelize C: i_tile
//! ```

mod forms;
mod read;
mod write;

use super::{Illegal, Rewrite, Schedule, Statement};
use crate::build::fresh_name;
use crate::{Violation, Witness};
use pleach_kernel::{Diagnostic, Span};
use read::Reader;
use std::fmt;

/// The version of the format.
const VERSION: u32 = 1;
/// The most steps in a file, as each takes a look at the whole tree.
const MOST_STEPS: usize = 10_000;

/// Why a schedule file is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of the schedule: {diagnostic}")]
pub struct Refusal {
    /// The line of the step that is to blame, from 1.
    pub line: usize,
    /// The cause and the remedy. Its spans are in the schedule's text.
    pub diagnostic: Diagnostic,
    /// The dependence that forbids the step. Its spans are in the kernel's text.
    pub witness: Option<Witness>,
}

impl Refusal {
    fn new(text: &str, diagnostic: Diagnostic, witness: Option<Witness>) -> Box<Self> {
        let before = &text[..diagnostic.span.start as usize];
        let line = 1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count();
        Box::new(Self { line, diagnostic, witness })
    }

    fn of_step(text: &str, span: Span, illegal: &Illegal) -> Box<Self> {
        Self::new(text, illegal.diagnostic(span), illegal.witness().cloned())
    }
}

/// The schedule file that [`Schedule::replay`] turns source order into this schedule with.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pleach schedule {VERSION}\n{}", self.text)
    }
}

impl Schedule {
    /// Makes the steps of a schedule file. Only the result must be legal, so a step may mend the one before.
    ///
    /// # Errors
    /// The text is malformed, or a step is refused. Nothing has changed then.
    pub fn replay(&mut self, text: &str) -> Result<(), Box<Refusal>> {
        let malformed = |diagnostic| Refusal::new(text, diagnostic, None);
        let (mut next, mut reader, mut spans) = (self.clone(), Reader::new(text).map_err(malformed)?, Vec::new());
        while let Some((step, span)) = reader.step(&next).map_err(malformed)? {
            if spans.len() == MOST_STEPS {
                let cause = format!("the schedule has more steps than the limit of {MOST_STEPS}");
                return Err(malformed(Diagnostic::new(span, cause, "write whole nests with `nest`")));
            }
            next.draft(step).map_err(|illegal| Refusal::of_step(text, span, &illegal))?;
            spans.push(span);
        }
        if let Err(illegal) = next.check() {
            let (step, illegal) = self.blame(&next.steps[self.steps.len()..], illegal);
            return Err(Refusal::of_step(text, spans.get(step).copied().unwrap_or_default(), &illegal));
        }
        *self = next;
        Ok(())
    }

    /// Finds by bisection the step that brings about a fault of the whole list, and how the fault first shows.
    fn blame(&self, steps: &[Rewrite], mut fault: Illegal) -> (usize, Illegal) {
        let (mut sound, mut first, mut last) = (self.clone(), 0, steps.len().saturating_sub(1));
        while first < last {
            let (middle, mut trial) = (first.midpoint(last), sound.clone());
            match steps[first..=middle]
                .iter()
                .try_for_each(|step| trial.draft(step.clone()))
                .and_then(|()| trial.check())
            {
                Err(found) if is_alike(&found, &fault) => (last, fault) = (middle, found),
                _ => (first, sound) = (middle + 1, trial),
            }
        }
        (last, fault)
    }

    /// The names of a statement's indices in a schedule file.
    fn index_names(&self, statement: &Statement) -> Result<Vec<String>, Illegal> {
        let mut names: Vec<String> = Vec::new();
        for interval in &self.program[self.equation(statement)?].space.intervals {
            names.push(fresh_name(&interval.name, |name| names.iter().any(|outer| outer == name)));
        }
        Ok(names)
    }
}

/// Whether two faults may be one, which later steps have changed only in its details.
fn is_alike(a: &Illegal, b: &Illegal) -> bool {
    let (Illegal::Violates { violation: a, .. }, Illegal::Violates { violation: b, .. }) = (a, b) else { return false };
    match (a.witness(), b.witness()) {
        (Some(a), Some(b)) => a.array == b.array,
        _ => std::mem::discriminant::<Violation>(a) == std::mem::discriminant(b),
    }
}
