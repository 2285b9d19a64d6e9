//! The `tune` command: a search for a faster schedule, by building and timing candidates.

mod bench;
mod moves;
mod search;

use crate::cli::Tune;
use crate::files::Destination;
use crate::report::{Failure, print};
use crate::{compiler, inputs};
use bench::Bench;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use pleach::stree::Temps;
use pleach::{BuildError, Compiled, Error, Executable, Jit, Kernel, Options, compile};
use search::{Judge, search};
use std::collections::HashSet;
use std::io::Write;
use std::time::{Duration, Instant};

/// A schedule wins if it takes at most this part of another's time. Less of a gain is likely to be noise.
const MARGIN: f64 = 0.97;
/// How often two schedules take turns before one wins.
const ROUNDS: u32 = 3;
/// The arguments, and the written ones as they start and as they should end.
const COPIES: u32 = 3;

/// A schedule that has been built and timed.
#[derive(Clone)]
struct Entry {
    text: String,
    executable: Executable,
    time: Duration,
}

struct Tuner<'a> {
    kernel: &'a Kernel,
    options: Options,
    jit: Jit,
    bench: Bench,
    default: Entry,
    best: Entry,
    /// The C of each schedule that has been tried.
    tried: HashSet<String>,
    /// How many of those failed or gave other results.
    wrong: usize,
    deadline: Instant,
    /// How long the default took to build, and to be timed once.
    building: Duration,
    timing: Duration,
    bar: ProgressBar,
}

pub fn tune(kernel: &Kernel, command: &Tune) -> Result<(), Failure> {
    let (start, limit) = (Instant::now(), Duration::from_secs(command.time.into()));
    let destination = Destination::new(&command.output, &command.common)?;
    let (options, jit, compiled, executable) = compiler::with_options(&command.common, |options| {
        // The losers would fill the cache.
        let (jit, compiled) = (Jit { cache: None, ..Jit::from_env()? }, compile(kernel, options)?);
        let executable = Executable::build(kernel, options, &jit)?;
        Ok::<_, BuildError>((options.clone(), jit, compiled, executable))
    })?;
    let building = start.elapsed();
    let arguments = inputs::gather(kernel, &command.call, i64::MAX, COPIES)?;
    let mut bench = Bench::new(kernel, arguments, &executable, command.call.threads.unwrap_or(0))?;
    let before = Instant::now();
    let default = Entry { time: bench.time(&executable)?, text: compiled.schedule, executable };
    let mut tuner = Tuner {
        timing: before.elapsed(),
        kernel,
        jit,
        bench,
        best: default.clone(),
        default,
        tried: HashSet::from([compiled.c.source]),
        wrong: 0,
        deadline: start + limit,
        building,
        bar: progress_bar(limit),
        options,
    };
    let starts = starts(kernel, &tuner.options);
    let is_complete = search(&mut tuner, &starts).is_some();
    let (text, summary) = tuner.finish(is_complete);
    destination.draft(|file| file.write_all(text.as_bytes()))?.publish()?;
    print(&summary)
}

/// It is drawn only on a terminal.
fn progress_bar(limit: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}").expect("the template is sound");
    let bar = ProgressBar::new(limit.as_millis() as u64).with_style(style);
    bar.set_message("tuning");
    bar
}

/// The automatic schedules with one choice of the scheduler's taken away, where that gives another.
fn starts(kernel: &Kernel, options: &Options) -> Vec<String> {
    let (all, usual) = (Temps::default(), || options.clone());
    let others = [
        Options { temps: Temps { invariants: Some(0), ..all }, ..usual() },
        Options { temps: Temps { shared: Some(0), ..all }, ..usual() },
        Options { tile_time: false, ..usual() },
        Options { reschedule: false, ..usual() },
    ];
    others.iter().filter_map(|options| Some(compile(kernel, options).ok()?.schedule)).unique().collect()
}

impl Tuner<'_> {
    /// Compiles a schedule, without the steps that a change has made void or illegal.
    fn compile(&self, text: &str) -> Option<(Options, Compiled)> {
        let mut options = Options { schedule: Some(text.into()), ..self.options.clone() };
        loop {
            match compile(self.kernel, &options) {
                Ok(compiled) => return Some((options, compiled)),
                Err(Error::Schedule(refusal)) if self.has_time() => {
                    let text = options.schedule?;
                    // A change that is itself refused is not mended by dropping it.
                    let line = text.lines().nth(refusal.line - 1).filter(|line| self.best.text.lines().contains(line));
                    options.schedule = Some(line.and(moves::without_line(&text, refusal.line))?);
                }
                Err(_) => return None,
            }
        }
    }

    /// Whether one more candidate fits, with its duel and the last one.
    fn has_time(&self) -> bool {
        let duels = 1 + u32::from(self.best.text != self.default.text);
        Instant::now() + self.building + self.timing * (1 + 2 * ROUNDS * duels) < self.deadline
    }

    /// None unless it runs, and gives the default's results.
    fn enter(&mut self, options: &Options, text: String) -> Option<Entry> {
        let executable = Executable::build(self.kernel, options, &self.jit).ok()?;
        let time = self.bench.time(&executable).ok()?;
        self.bench.agrees(options.strict_fp).then_some(Entry { text, executable, time })
    }

    /// Whether the first is faster. They take turns, so that a change in the machine's load hits both.
    fn duel(bench: &mut Bench, mut entries: [&mut Entry; 2]) -> bool {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (entry, times) in entries.iter().zip(&mut times) {
                times.push(bench.time(&entry.executable).unwrap_or(Duration::MAX));
            }
        }
        for (entry, times) in entries.iter_mut().zip(&mut times) {
            entry.time = *times.select_nth_unstable(ROUNDS as usize / 2).1;
        }
        entries[0].beats(entries[1])
    }

    /// The schedule to save, and what to say about it.
    fn finish(mut self, is_complete: bool) -> (String, String) {
        let wins =
            self.best.text != self.default.text && Self::duel(&mut self.bench, [&mut self.best, &mut self.default]);
        self.bar.finish_and_clear();
        let (best, default) = (self.best.time, self.default.time);
        let outcome = match wins {
            true => {
                format!("{best:.3?} in place of {default:.3?}, {:.2} times as fast", default.div_duration_f64(best))
            }
            false => format!("{default:.3?}; no schedule is faster than the default, so that is saved"),
        };
        let end = if is_complete { "no change wins any more" } else { "the time was up" };
        let mut summary =
            format!("{}: {outcome}\nschedules tried: {}, until {end}\n", self.kernel.name, self.tried.len());
        if self.wrong > 0 {
            summary += &format!("left out because they failed or their results differ: {}\n", self.wrong);
        }
        (if wins { self.best.text } else { self.default.text }, summary)
    }
}

impl Entry {
    fn beats(&self, other: &Self) -> bool {
        self.time.as_secs_f64() <= MARGIN * other.time.as_secs_f64()
    }
}

impl Judge for Tuner<'_> {
    fn best(&self) -> &str {
        &self.best.text
    }

    fn challenge(&mut self, text: &str) -> Option<bool> {
        let left = self.deadline.saturating_duration_since(Instant::now()).as_millis() as u64;
        self.bar.update(|state| state.set_pos(state.len().unwrap_or(0).saturating_sub(left)));
        let (tried, best, default) = (self.tried.len(), self.best.time, self.default.time);
        self.bar.set_message(format!("{tried} tried; best {best:.3?}, default {default:.3?}"));

        self.has_time().then_some(())?;
        let Some((options, Compiled { schedule, c, .. })) = self.compile(text) else { return Some(false) };
        if !self.tried.insert(c.source) {
            return Some(false);
        }
        let Some(mut entry) = self.enter(&options, schedule) else {
            self.wrong += 1;
            return Some(false);
        };
        let wins = entry.beats(&self.best) && Self::duel(&mut self.bench, [&mut entry, &mut self.best]);
        if wins {
            self.best = entry;
        }
        Some(wins)
    }
}
