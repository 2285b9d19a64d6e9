//! Random kernels: each must compile without a fault, and its C must agree with the interpreter.
//!
//! `PLEACH_SEEDS=1000..2000 cargo test --test random` tries other seeds. A failure gives its seed, options and sizes, and
//! the kernel without the statements that it does not need, unless `PLEACH_WHOLE` is set.
//! The C compiler is `$CC`, with any flags that it has.

#[expect(dead_code, reason = "these kernels need data of their own")]
mod common;
#[path = "common/counts.rs"]
mod counts;
#[path = "random/expression.rs"]
mod expression;
#[path = "random/nests.rs"]
mod nests;
#[path = "random/rewriting.rs"]
mod rewriting;
#[path = "common/seeds.rs"]
mod seeds;
#[path = "random/shapes.rs"]
mod shapes;
#[path = "random/source.rs"]
mod source;
#[path = "random/statement.rs"]
mod statement;
#[path = "random/stepping.rs"]
mod stepping;
#[path = "random/trial.rs"]
mod trial;

use pleach::pipeline::validate;
use pleach::stree::{Iteration, Node};
use pleach::{Executable, Kernel, Machine, Options, parse};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use source::Source;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use trial::Trial;

/// The calls of each kernel that is built.
const TRIALS: usize = 8;

/// The lines of the kernel for a seed, and its options.
type Family = fn(u64) -> (Vec<String>, Options);

/// Gives how many comparisons a kernel passed, or a fault whose kind stands before the first colon.
type Check = fn(&Source, &Kernel, &Options, u64) -> Result<usize, String>;

const COMPILES: Check = |_, kernel, options, _| passes(kernel, options).map(|()| 1).map_err(|e| e.to_string());

const AGREES: Check = |source, kernel, options, seed| {
    agrees(source, kernel, options, seed, |rng, _| Trial::new(rng, source, options.strict_fp))
};

#[test]
fn kernels_compile_without_a_fault() {
    campaign(10_000..10_200, general, COMPILES, 1.0);
}

#[test]
fn the_c_agrees_with_the_interpreter() {
    campaign(0..40, general, AGREES, TRIALS as f64 * 0.75);
}

#[test]
fn affine_nests_are_rescheduled_without_a_fault() {
    campaign(10_000..10_060, affine, COMPILES, 1.0);
    campaign(10_000..10_060, shaped, COMPILES, 1.0);
}

#[test]
fn rescheduled_nests_agree_with_the_interpreter() {
    campaign(0..40, shaped, AGREES, TRIALS as f64 * 0.6);
}

#[test]
fn many_time_loops_are_tiled_without_a_fault() {
    campaign(10_000..10_060, time_stepping, |_, kernel, options, _| is_tiled(kernel, options).map(usize::from), 0.4);
}

#[test]
fn tiled_time_loops_agree_with_the_interpreter() {
    let check: Check = |source, kernel, options, seed| {
        let trial = |rng: &mut _, number| {
            let large = if options.stress { number == 0 } else { number % 4 > 0 };
            Trial::stepping(rng, source, options.strict_fp, large)
        };
        if is_tiled(kernel, options)? { agrees(source, kernel, options, seed, trial) } else { Ok(0) }
    };
    campaign(0..28, time_stepping, check, TRIALS as f64 * 0.3);
}

#[test]
fn closed_forms_hold_what_the_interpreter_counts() {
    let check: Check = |source, kernel, _, seed| {
        let (forms, mut rng) = (counts::Forms::new(kernel), ChaCha8Rng::seed_from_u64(seed));
        let trial = |_| forms.compare(kernel, Trial::new(&mut rng, source, true).arguments(kernel));
        (0..3).map(trial).map(|exact| exact.map(Option::unwrap_or_default)).sum()
    };
    campaign(20_000..20_040, general, check, 3.0);
}

#[test]
fn the_costs_of_a_schedule_are_the_same_before_and_after_sizes_are_set() {
    let check: Check = |source, kernel, options, seed| {
        let given = Trial::new(&mut ChaCha8Rng::seed_from_u64(seed), source, true).arguments(kernel);
        let Ok(set) = pleach::cost::price(kernel, options, &given) else { return Ok(0) };
        let open = pleach::cost::Cost::new(&set.program, &set.tree, &options.machine, &Default::default());
        let bounds = |cost: &pleach::cost::Cost| {
            let counted = [&cost.instances, &cost.flops, &cost.bytes_accessed, &cost.footprint];
            counted.map(|quantity| quantity.evaluate(&|size| set.sizes.get(size).unwrap()))
        };
        let overlap = bounds(&open).into_iter().zip(bounds(&set.cost)).all(|(a, b)| {
            let least = a.0.max(b.0);
            a.1.into_iter().chain(b.1).all(|most| least <= most)
        });
        if overlap { Ok(1) } else { Err(format!("the costs differ: at {:?}", set.sizes)) }
    };
    campaign(20_000..20_020, general, check, 0.5);
}

#[test]
fn rewritten_kernels_agree_with_the_interpreter() {
    campaign(20_000..20_015, general, agrees_rewritten, TRIALS as f64 * 0.6);
}

#[test]
fn rewritten_affine_nests_agree_with_the_interpreter() {
    campaign(0..30, affine, agrees_rewritten, TRIALS as f64 * 0.75);
}

#[test]
fn a_fair_share_of_rewrites_is_accepted_and_gives_code() {
    let check: Check = |_, kernel, options, seed| {
        let schedule = rewriting::schedule(kernel, options, seed);
        let (steps, text) = (schedule.steps().len(), schedule.to_string());
        pleach::pipeline::generate(schedule, options).map(|_| steps).map_err(|error| format!("{error}\n{text}"))
    };
    campaign(10_000..10_030, affine, check, rewriting::TRIES as f64 * 0.25);
    campaign(10_000..10_030, general, check, rewriting::TRIES as f64 * 0.25);
}

/// Goes by way of the schedule's text, which must read back as the same steps.
fn agrees_rewritten(source: &Source, kernel: &Kernel, options: &Options, seed: u64) -> Result<usize, String> {
    let schedule = rewriting::schedule(kernel, options, seed);
    let options = Options { schedule: Some(schedule.to_string()), ..options.clone() };
    let outcome = match pleach::pipeline::scheduled(kernel, &options) {
        Ok(replayed) if replayed.steps() == schedule.steps() => AGREES(source, kernel, &options, seed),
        other => Err(format!("the text reads back otherwise: {:?}", other.map(|replayed| replayed.to_string()))),
    };
    outcome.map_err(|fault| format!("{fault}\n{schedule}"))
}

fn general(seed: u64) -> (Vec<String>, Options) {
    let options = options(seed);
    (statement::kernel(seed, !options.strict_fp), options)
}

fn affine(seed: u64) -> (Vec<String>, Options) {
    (nests::kernel(seed), options(seed))
}

fn shaped(seed: u64) -> (Vec<String>, Options) {
    let options = options(seed);
    (
        shapes::kernel(seed),
        Options { optimize: true, strict_fp: options.strict_fp && seed.is_multiple_of(3), ..options },
    )
}

/// Without `stress`, the cache is so small that the steps and the rows decide which form runs.
fn time_stepping(seed: u64) -> (Vec<String>, Options) {
    let options = options(seed);
    let machine = Machine { l3_bytes: 1024, ..options.machine };
    (stepping::kernel(seed, options.strict_fp), Options { optimize: true, reorder_only: false, machine, ..options })
}

fn is_tiled(kernel: &Kernel, options: &Options) -> Result<bool, String> {
    let compiled = pleach::compile(kernel, options).map_err(|error| error.to_string())?;
    Ok(compiled.tree.root.descendants().filter_map(Node::iteration).any(Iteration::is_pipelined))
}

/// Not `compile`, which hides a checker that gives up behind a plainer schedule.
fn passes(kernel: &Kernel, options: &Options) -> Result<(), pleach::Error> {
    pleach::pipeline::generate(
        pleach::pipeline::automatic(kernel, &Options { tile_time: false, ..options.clone() })?,
        options,
    )
    .map(drop)
}

fn agrees(
    source: &Source,
    kernel: &Kernel,
    options: &Options,
    seed: u64,
    trial: impl Fn(&mut ChaCha8Rng, usize) -> Trial,
) -> Result<usize, String> {
    let executable = Executable::build(kernel, options, &common::jit()).map_err(|error| error.to_string())?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..TRIALS).map(|number| trial(&mut rng, number).run(source, kernel, &executable).map(usize::from)).sum()
}

/// Checks the kernel of each seed. On average a kernel must pass at least `floor` comparisons.
fn campaign(default: Range<u64>, family: Family, check: Check, floor: f64) {
    let seeds = seeds::seeds(default);
    let (mut written, mut kept, mut passed, mut failed) = (0, 0, 0, Vec::new());
    for seed in seeds.clone() {
        // With `--nocapture` this tells which seed crashed the process.
        eprint!("{seed} ");
        let (draft, options) = family(seed);
        written += draft.len();
        let source = accepted(Source(draft));
        kept += source.0.len();
        let outcome = |source: &Source| {
            let Ok(kernel) = checked(source) else { return Ok(0) };
            catch_unwind(AssertUnwindSafe(|| check(source, &kernel, &options, seed))).unwrap_or(Err("a panic".into()))
        };
        match outcome(&source) {
            Ok(count) => passed += count,
            Err(fault) => {
                let is_alike = |other: String| other.split(':').next() == fault.split(':').next();
                let shrinks = std::env::var_os("PLEACH_WHOLE").is_none();
                let source = source.shrink(|smaller| shrinks && outcome(smaller).is_err_and(is_alike));
                eprintln!("\nseed {seed}: {}\n{options:?}\n{source}", outcome(&source).err().unwrap_or(fault));
                failed.push(seed);
            }
        }
    }
    eprintln!("\n{kept} of {written} lines accepted, {passed} comparisons passed");
    assert!(failed.is_empty(), "the seeds {failed:?} fail");
    assert!(kept * 10 >= written * 8 && passed as f64 >= floor * seeds.count() as f64, "too little was tested");
}

fn checked(source: &Source) -> Result<Kernel, pleach::Diagnostic> {
    parse(&source.to_string()).and_then(|kernel| validate(&kernel).map(|()| kernel))
}

/// The kernel without the statements that are refused, such as a `forall` statement that reads its own writes.
fn accepted(mut source: Source) -> Source {
    while let Err(refusal) = checked(&source) {
        let rest = source.without(source.line_of(refusal.span));
        source = rest.unwrap_or_else(|| panic!("no statement is to blame: {refusal}\n{source}"));
    }
    source
}

fn options(seed: u64) -> Options {
    let mut rng = ChaCha8Rng::seed_from_u64(!seed);
    let vector_bytes = *[16, 32, 32, 64].choose(&mut rng).unwrap();
    let machine = match rng.random_bool(0.2) {
        true => Machine { vector_bytes, l1_bytes: 256, l2_bytes: 2048, l3_bytes: 8192 },
        false => Machine { vector_bytes, ..Machine::default() },
    };
    let [optimize, strict_fp, stress, reorder_only] = [0.93, 0.35, 0.55, 0.1].map(|chance| rng.random_bool(chance));
    Options { optimize, strict_fp, stress, reorder_only, machine, ..Options::default() }
}
