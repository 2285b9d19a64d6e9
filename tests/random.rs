//! Random kernels: each must compile without a fault, and its C must agree with the interpreter.
//!
//! `PLEACH_SEEDS=1000..2000 cargo test --test random` tries other seeds. A failure gives its seed, options and sizes, and
//! a file with the kernel, shrunk unless `PLEACH_WHOLE` is set. The C compiler is `$CC`, with any flags that it has.
//! `random/campaign` runs these tests on very many seeds.

#[path = "random/campaign.rs"]
mod campaign;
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
#[path = "random/together.rs"]
mod together;
#[path = "random/trial.rs"]
mod trial;

use campaign::{Case, Check, Draw, TRIALS, campaign, comparison};
use pleach::stree::{Iteration, Node};
use pleach::{Compiled, Kernel, Machine, Options, parse};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use source::Source;
use trial::Trial;

const COMPILES: Check = |case| passes(&case.kernel, &case.options).map(|()| 1).map_err(|e| e.to_string());

const ANY_SIZES: Draw = |rng, case, _| Trial::new(rng, &case.source, case.options.strict_fp);

const SIZES_FOR_TILES: Draw = |rng, case, number| {
    let large = if case.options.stress { number == 0 } else { number % 4 > 0 };
    Trial::stepping(rng, &case.source, case.options.strict_fp, large)
};

#[test]
fn kernels_compile_without_a_fault() {
    campaign(10_000..10_200, general, COMPILES, 1.0);
}

#[test]
fn the_c_agrees_with_the_interpreter() {
    comparison(0..40, general, automatic, ANY_SIZES, TRIALS as f64 * 0.75);
}

#[test]
fn affine_nests_are_rescheduled_without_a_fault() {
    campaign(10_000..10_060, affine, COMPILES, 1.0);
    campaign(10_000..10_060, shaped, COMPILES, 1.0);
    campaign(10_000..10_020, intricate, COMPILES, 1.0);
}

#[test]
fn rescheduled_nests_agree_with_the_interpreter() {
    comparison(0..40, shaped, automatic, ANY_SIZES, TRIALS as f64 * 0.6);
}

#[test]
fn intricate_domains_agree_with_the_interpreter() {
    comparison(0..12, intricate, automatic, ANY_SIZES, TRIALS as f64 * 0.6);
}

#[test]
fn many_time_loops_are_tiled_without_a_fault() {
    campaign(10_000..10_060, time_stepping, |case| Ok(tiled(case)?.is_some().into()), 0.4);
}

#[test]
fn tiled_time_loops_agree_with_the_interpreter() {
    comparison(0..28, time_stepping, tiled, SIZES_FOR_TILES, TRIALS as f64 * 0.3);
}

#[test]
fn tiled_periodic_loops_agree_with_the_interpreter() {
    comparison(0..28, periodic_stepping, tiled, SIZES_FOR_TILES, TRIALS as f64 * 0.25);
}

/// A crate that depends on Pleach builds it without overflow checks, so no input may come to need them.
#[test]
fn huge_numbers_overflow_nothing() {
    const HUGE: [i64; 8] = [1000, 1 << 20, (1 << 31) - 1, 1 << 32, 1 << 56, 1 << 62, i64::MAX - 1, i64::MAX];
    let check: Check = |&Case { ref source, ref options, seed, .. }| {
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
    let check: Check = |Case { source, kernel, options, .. }| {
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
    let check: Check = |&Case { ref source, ref kernel, seed, .. }| {
        let (forms, mut rng) = (counts::Forms::new(kernel), ChaCha8Rng::seed_from_u64(seed));
        let trial = |_| forms.compare(kernel, Trial::new(&mut rng, source, true).arguments(kernel));
        (0..3).map(trial).map(|exact| exact.map(Option::unwrap_or_default)).sum()
    };
    campaign(20_000..20_040, general, check, 3.0);
}

#[test]
fn the_costs_of_a_schedule_are_the_same_before_and_after_sizes_are_set() {
    let check: Check = |&Case { ref source, ref kernel, ref options, seed }| {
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
    comparison(20_000..20_015, general, rewritten, ANY_SIZES, TRIALS as f64 * 0.6);
}

#[test]
fn rewritten_affine_nests_agree_with_the_interpreter() {
    comparison(0..30, affine, rewritten, ANY_SIZES, TRIALS as f64 * 0.75);
}

#[test]
fn a_fair_share_of_rewrites_is_accepted_and_gives_code() {
    let check: Check = |&Case { ref kernel, ref options, seed, .. }| {
        let schedule = rewriting::schedule(kernel, options, seed);
        let (steps, text) = (schedule.steps().len(), schedule.to_string());
        pleach::pipeline::generate(schedule, options).map(|_| steps).map_err(|error| format!("{error}\n{text}"))
    };
    campaign(10_000..10_030, affine, check, rewriting::TRIES as f64 * 0.25);
    campaign(10_000..10_030, general, check, rewriting::TRIES as f64 * 0.25);
}

fn automatic(case: &Case) -> Result<Option<Compiled>, String> {
    pleach::compile(&case.kernel, &case.options).map(Some).map_err(|error| error.to_string())
}

fn tiled(case: &Case) -> Result<Option<Compiled>, String> {
    let is_tiled = |it: &Compiled| it.tree.root.descendants().filter_map(Node::iteration).any(Iteration::is_pipelined);
    Ok(automatic(case)?.filter(is_tiled))
}

/// Goes by way of the schedule's text, which must read back as the same steps.
fn rewritten(case: &Case) -> Result<Option<Compiled>, String> {
    let schedule = rewriting::schedule(&case.kernel, &case.options, case.seed);
    match pleach::compile(&case.kernel, &Options { schedule: Some(schedule.to_string()), ..case.options.clone() }) {
        Ok(compiled) if compiled.steps == schedule.steps() => Ok(Some(compiled)),
        Ok(compiled) => Err(format!(
            "the text reads back otherwise: {}
{schedule}",
            compiled.schedule
        )),
        Err(error) => Err(format!(
            "{error}
{schedule}"
        )),
    }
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

/// Not `compile`, which hides a checker that gives up behind a plainer schedule.
fn passes(kernel: &Kernel, options: &Options) -> Result<(), pleach::Error> {
    pleach::pipeline::generate(
        pleach::pipeline::automatic(kernel, &Options { tile_time: false, ..options.clone() })?,
        options,
    )
    .map(drop)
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
