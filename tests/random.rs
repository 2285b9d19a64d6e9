//! Random kernels: each must compile without a fault, and its C must agree with the interpreter.
//!
//! `PLEACH_SEEDS=1000..2000 cargo test --test random` tries other seeds. A failure gives its seed, options and sizes, and
//! a file with the kernel, shrunk unless `PLEACH_WHOLE` is set. The C compiler is `$CC`, with any flags that it has.
//! `random/campaign` runs these tests on very many seeds.

#[expect(dead_code, reason = "these kernels need data of their own")]
mod common;
#[path = "common/counts.rs"]
mod counts;
#[path = "random/domains.rs"]
mod domains;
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

const AGREES_TILED: Check = |source, kernel, options, seed| {
    let trial = |rng: &mut _, number| {
        let large = if options.stress { number == 0 } else { number % 4 > 0 };
        Trial::stepping(rng, source, options.strict_fp, large)
    };
    if is_tiled(kernel, options)? { agrees(source, kernel, options, seed, trial) } else { Ok(0) }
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
    campaign(10_000..10_020, intricate, COMPILES, 1.0);
}

#[test]
fn rescheduled_nests_agree_with_the_interpreter() {
    campaign(0..40, shaped, AGREES, TRIALS as f64 * 0.6);
}

#[test]
fn intricate_domains_agree_with_the_interpreter() {
    campaign(0..12, intricate, AGREES, TRIALS as f64 * 0.6);
}

#[test]
fn many_time_loops_are_tiled_without_a_fault() {
    campaign(10_000..10_060, time_stepping, |_, kernel, options, _| is_tiled(kernel, options).map(usize::from), 0.4);
}

#[test]
fn tiled_time_loops_agree_with_the_interpreter() {
    campaign(0..28, time_stepping, AGREES_TILED, TRIALS as f64 * 0.3);
}

#[test]
fn tiled_periodic_loops_agree_with_the_interpreter() {
    campaign(0..28, periodic_stepping, AGREES_TILED, TRIALS as f64 * 0.25);
}

/// A crate that depends on Pleach builds it without overflow checks, so no input may come to need them.
#[test]
fn huge_numbers_overflow_nothing() {
    const HUGE: [i64; 8] = [1000, 1 << 20, (1 << 31) - 1, 1 << 32, 1 << 56, 1 << 62, i64::MAX - 1, i64::MAX];
    let check: Check = |source, _, options, seed| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let chance = *[0.02, 0.1, 0.4].choose(&mut rng).unwrap();
        let text =
            source.with_numbers(|small| if rng.random_bool(chance) { *HUGE.choose(&mut rng).unwrap() } else { small });
        match parse(&text).map_err(pleach::Error::from).and_then(|kernel| pleach::compile(&kernel, options)) {
            Ok(_) => Ok(1),
            Err(pleach::Error::Refused(_)) => Ok(0),
            Err(error) => Err(format!("{error}\n{text}")),
        }
    };
    [general, affine, shaped, time_stepping]
        .into_iter()
        .for_each(|family| campaign(30_000..30_020, family, check, 0.1));
}

#[test]
fn every_report_is_made_in_the_users_names() {
    let check: Check = |source, kernel, options, _| {
        let text = source.to_string();
        let source = pleach::Source::new("random.pleach", &text);
        let sizes = Trial::new(&mut ChaCha8Rng::seed_from_u64(0), &Source(vec![text.clone()]), true).arguments(kernel);
        pleach::dump::html(kernel, options, &source, &sizes).map_err(|error| error.to_string())?;
        let words = pleach::explain(kernel, options, &source).map_err(|error| error.to_string())?.in_full();
        let is_made_up = |word: &&str| {
            let (name, suffix) = word.split_once('.').unwrap_or_default();
            name.starts_with(char::is_alphabetic) && suffix.starts_with(char::is_alphanumeric) && suffix != "pleach"
        };
        let made_up = words.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).find(is_made_up);
        made_up.map_or(Ok(1), |name| Err(format!("a name is made up: {name}\n{words}")))
    };
    [general, shaped, time_stepping].into_iter().for_each(|family| campaign(30_000..30_008, family, check, 1.0));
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

fn intricate(seed: u64) -> (Vec<String>, Options) {
    (domains::kernel(seed), options(seed))
}

fn shaped(seed: u64) -> (Vec<String>, Options) {
    let options = options(seed);
    (
        shapes::kernel(seed),
        Options { optimize: true, strict_fp: options.strict_fp && seed.is_multiple_of(3), ..options },
    )
}

fn time_stepping(seed: u64) -> (Vec<String>, Options) {
    with_small_cache(seed, false)
}

fn periodic_stepping(seed: u64) -> (Vec<String>, Options) {
    with_small_cache(seed, true)
}

/// Without `stress`, the cache is so small that the steps and the rows decide which form runs.
fn with_small_cache(seed: u64, periodic: bool) -> (Vec<String>, Options) {
    let options = options(seed);
    let machine = Machine { l3_bytes: 1024, ..options.machine };
    (
        stepping::kernel(seed, options.strict_fp, periodic),
        Options { optimize: true, reorder_only: false, machine, ..options },
    )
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
    let (mut written, mut kept, mut passed, mut failed) = (0, 0, Vec::new(), Vec::new());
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
            Ok(count) => passed.extend((count > 0).then_some(count)),
            Err(fault) => {
                let is_alike = |other: String| other.split(':').next() == fault.split(':').next();
                let shrinks = std::env::var_os("PLEACH_WHOLE").is_none();
                let source = source.shrink(|smaller| shrinks && outcome(smaller).is_err_and(is_alike));
                report(seed, &format!("{}\n{options:?}", outcome(&source).err().unwrap_or(fault)), &source);
                failed.push(seed);
            }
        }
    }
    let (kernels, passed) = (passed.len(), passed.iter().sum::<usize>());
    eprintln!("\n{kernels} kernels passed {passed} comparisons; {kept} of {written} lines were accepted");
    assert!(failed.is_empty(), "the seeds {failed:?} fail");
    assert!(kept * 10 >= written * 8 && passed as f64 >= floor * seeds.count() as f64, "too little was tested");
}

/// Prints a kernel under its fault, and leaves both in a file.
fn report(seed: u64, fault: &str, source: &Source) {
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
