//! Takes the kernels of a range of seeds through a check, and shrinks and reports those that fail.

use crate::source::Source;
use crate::trial::Trial;
use crate::{seeds, together};
use itertools::Itertools;
use pleach::pipeline::validate;
use pleach::{Compiled, Executable, Kernel, Options, parse};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The calls of each kernel that is built.
pub const TRIALS: usize = 8;

/// The kernels in one C file.
const BATCH: usize = 50;

/// The kernel of a seed.
pub struct Case {
    pub seed: u64,
    pub source: Source,
    pub kernel: Kernel,
    pub options: Options,
}

/// The lines of the kernel for a seed, and its options.
pub type Family = fn(u64) -> (Vec<String>, Options);

/// How many comparisons a kernel passed, or a fault whose kind stands before the first colon.
type Outcome = Result<usize, String>;

/// A test of one kernel.
pub type Check = fn(&Case) -> Outcome;

/// Compiles a kernel for a comparison, unless it is of no interest.
pub type Compile = fn(&Case) -> Result<Option<Compiled>, String>;

/// Draws the trial of some number.
pub type Draw = fn(&mut ChaCha8Rng, &Case, usize) -> Trial;

/// Checks the kernel of each seed. On average a kernel must pass at least `floor` comparisons.
pub fn campaign(usual: Range<u64>, family: Family, check: Check, floor: f64) {
    in_batches(usual, family, floor, |cases| cases.iter().map(|case| guarded(case, check)).collect());
}

/// Like [`campaign`], and the check runs the C against the interpreter.
pub fn comparison(usual: Range<u64>, family: Family, compile: Compile, draw: Draw, floor: f64) {
    in_batches(usual, family, floor, |cases| {
        let compiled = cases.iter().map(|case| guarded(case, compile)).collect_vec();
        let files =
            cases.iter().zip(&compiled).filter_map(|(case, it)| Some((&case.kernel, &it.as_ref().ok()?.as_ref()?.c)));
        let mut executables = together::build(&files.collect_vec()).into_iter();
        let outcome = |(case, compiled): (&Case, Result<Option<Compiled>, _>)| {
            let Some(compiled) = compiled? else { return Ok(0) };
            let built = executables.next().expect("each file is built");
            let outcome = built.and_then(|executable| guarded(case, |case| trials(case, &executable, draw)));
            outcome.map_err(|fault| format!("{fault}\n{}", compiled.schedule))
        };
        cases.iter().zip(compiled).map(outcome).collect()
    });
}

fn trials(case: &Case, executable: &Executable, draw: Draw) -> Outcome {
    let mut rng = ChaCha8Rng::seed_from_u64(case.seed);
    let run = |number| draw(&mut rng, case, number).run(&case.source, &case.kernel, executable).map(usize::from);
    (0..TRIALS).map(run).sum()
}

fn guarded<T>(case: &Case, work: impl FnOnce(&Case) -> Result<T, String>) -> Result<T, String> {
    // With `--nocapture` this tells which seed crashed the process.
    eprint!("{} ", case.seed);
    catch_unwind(AssertUnwindSafe(|| work(case))).unwrap_or(Err("a panic".into()))
}

fn in_batches(usual: Range<u64>, family: Family, floor: f64, check: impl Fn(&[Case]) -> Vec<Outcome>) {
    let seeds = seeds::seeds(usual);
    let (mut written, mut kept, mut passed, mut failed) = (0, 0, Vec::new(), Vec::new());
    for batch in &seeds.clone().chunks(BATCH) {
        let case = |seed| {
            let (draft, options) = family(seed);
            written += draft.len();
            let (source, kernel) = accepted(Source(draft));
            kept += source.0.len();
            Case { seed, source, kernel, options }
        };
        let cases = batch.map(case).collect_vec();
        for (case, outcome) in cases.iter().zip(check(&cases)) {
            match outcome {
                Ok(count) => passed.extend((count > 0).then_some(count)),
                Err(fault) => {
                    report(case, fault, |smaller| check(&[smaller]).remove(0));
                    failed.push(case.seed);
                }
            }
        }
    }
    let (kernels, passed) = (passed.len(), passed.iter().sum::<usize>());
    eprintln!("\n{kernels} kernels passed {passed} comparisons; {kept} of {written} lines were accepted");
    assert!(failed.is_empty(), "the seeds {failed:?} fail");
    assert!(kept * 10 >= written * 8 && passed as f64 >= floor * seeds.count() as f64, "too little was tested");
}

/// Shrinks a kernel, prints it under its fault, and leaves both in a file.
fn report(&Case { seed, ref source, ref options, .. }: &Case, fault: String, check: impl Fn(Case) -> Outcome) {
    let fault_of = |source: &Source| {
        check(Case { seed, source: source.clone(), kernel: checked(source).ok()?, options: options.clone() }).err()
    };
    let is_alike = |other: String| other.split(':').next() == fault.split(':').next();
    let shrinks = std::env::var_os("PLEACH_WHOLE").is_none();
    let source = source.clone().shrink(|smaller| shrinks && fault_of(smaller).is_some_and(is_alike));
    let fault = format!("{}\n{options:?}", fault_of(&source).unwrap_or(fault));

    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let path = format!("{}/{test}-{seed}.pleach", env!("CARGO_TARGET_TMPDIR"));
    let text = format!("# {}\n{source}", fault.replace('\n', "\n# "));
    eprintln!("\nseed {seed}, in {path}:\n{text}");
    std::fs::write(path, text).unwrap();
}

fn checked(source: &Source) -> Result<Kernel, pleach::Diagnostic> {
    parse(&source.to_string()).and_then(|kernel| validate(&kernel).map(|()| kernel))
}

/// The kernel without the statements that are refused, such as a `forall` statement that reads its own writes.
fn accepted(mut source: Source) -> (Source, Kernel) {
    loop {
        let refusal = match checked(&source) {
            Ok(kernel) => return (source, kernel),
            Err(refusal) => refusal,
        };
        let rest = source.without(source.line_of(refusal.span));
        source = rest.unwrap_or_else(|| panic!("no statement is to blame: {refusal}\n{source}"));
    }
}
