//! Times the operations of dependence analysis here and in libisl, and checks that the answers agree.
//!
//! `cargo bench -p pleach-space` prints a row for each operation. With `-- WORD` it prints one for each kernel of the
//! operations whose names have that word.

mod kernels;
mod libisl;

use itertools::Itertools;
use kernels::{KERNELS, Kernel};
use libisl::{Call, Isl};
use pleach_space::{Error, Union, UnionMap};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// Each time is that of the fastest of this many batches.
const BATCHES: usize = 5;

/// The calls in a batch.
const CALLS: u32 = 8;

/// The times of one operation on one kernel, in microseconds.
struct Timing {
    operation: &'static str,
    kernel: &'static str,
    ours: f64,
    theirs: f64,
}

struct Bench {
    isl: Isl,
    filter: Option<String>,
    kernel: &'static str,
    timings: Vec<Timing>,
}

impl Bench {
    /// Times `run` beside `call`, and checks its answer against isl's text.
    fn compare<T>(
        &mut self,
        (operation, call): (&'static str, Call),
        operands: &[&str],
        run: impl Fn(&[UnionMap]) -> Result<T, Error>,
        agrees: impl Fn(&T, &str) -> bool,
    ) {
        if self.filter.as_ref().is_some_and(|word| !operation.contains(word)) {
            return;
        }
        let (mut ours, mut theirs) = (Duration::MAX, Duration::MAX);
        for _ in 0..BATCHES {
            let (time, expected) = self.isl.time(call, operands, CALLS);
            let copies = (0..CALLS).map(|_| operands.iter().map(|text| read(text)).collect_vec()).collect_vec();
            let start = Instant::now();
            let answers = black_box(copies.iter().map(|copy| run(copy)).collect_vec());
            (ours, theirs) = (ours.min(start.elapsed() / CALLS), theirs.min(time));
            let is_right = answers[0].as_ref().is_ok_and(|answer| agrees(answer, &expected));
            assert!(is_right, "{operation} on {} should give {expected}", self.kernel);
        }
        let [ours, theirs] = [ours, theirs].map(|time| time.as_secs_f64() * 1e6);
        self.timings.push(Timing { operation, kernel: self.kernel, ours, theirs });
    }

    /// Runs every operation on operands that isl itself derives from the kernel.
    fn analyze(&mut self, kernel: &Kernel) {
        use Call::{Binary, IsEmpty, IsSubset, Sample, Unary};
        self.kernel = kernel.name;
        let derive = |call, operands: &[&str]| self.isl.time(call, operands, 1).1;
        let (writes, order, reversed) = (&kernel.writes(), &kernel.order(), &kernel.reversed_tiles());
        let readers = &derive(Unary("map_reverse", "map"), &[&kernel.reads()]);
        let conflicts = &derive(Binary("map_apply_range"), &[writes, readers]);
        let flows = &derive(Binary("map_intersect"), &[conflicts, order]);
        let sources = &derive(Unary("map_reverse", "map"), &[flows]);
        let rest = &derive(Binary("map_subtract"), &[conflicts, flows]);
        let fragments = &derive(Binary("map_union"), &[flows, rest]);
        let instances = &kernel.instances();

        let says = |ours: &bool, theirs: &str| ours.to_string() == theirs;
        for (names, [a, b]) in [
            (["emptiness, dependence", "sample, dependence"], [conflicts, order]),
            (["emptiness, tiled legality", "sample, tiled legality"], [flows, reversed]),
        ] {
            self.compare((names[0], IsEmpty), &[a, b], |m| m[0].intersect(&m[1])?.is_empty(), says);
            self.compare(
                (names[1], Sample),
                &[a, b],
                |m| m[0].intersect(&m[1])?.sample(),
                |ours, theirs| {
                    let lies_in =
                        |set| ours.iter().all(|point| read(&point.to_string()).is_subset(&read::<2>(set)) == Ok(true));
                    read::<2>(theirs).is_empty() == Ok(ours.is_none()) && lies_in(a) && lies_in(b)
                },
            );
        }
        self.compare(("composition", Binary("map_apply_range")), &[writes, readers], |m| m[0].then(&m[1]), same);
        self.compare(("projection, dependence", Unary("map_range", "set")), &[flows], |m| m[0].range(), same);
        self.compare(("projection, tiles", Unary("map_range", "set")), &[&kernel.tiling()], |m| m[0].range(), same);
        self.compare(("subtraction", Binary("map_subtract")), &[conflicts, flows], |m| m[0].subtract(&m[1]), same);
        self.compare(("subset", IsSubset), &[flows, instances], |m| m[0].is_subset(&m[1]), says);
        self.compare(("subset of a union", IsSubset), &[conflicts, fragments], |m| m[0].is_subset(&m[1]), says);
        self.compare(
            ("gist", Binary("map_gist")),
            &[flows, instances],
            |m| m[0].gist(&m[1]),
            |ours, theirs| {
                let [ours, theirs] =
                    [ours, &read(theirs)].map(|gist| gist.intersect(&read(instances)).expect("it is small"));
                ours.is_equal(&theirs) == Ok(true)
            },
        );
        // With one piece there is nothing to coalesce.
        if fragments.contains(';') || fragments.contains(" or ") {
            self.compare(("coalescing", Unary("map_coalesce", "map")), &[fragments], |m| m[0].coalesce(), same);
        }
        self.compare(("lexmax, last write", Unary("map_lexmax", "map")), &[sources], |m| m[0].lexmax(), same);
    }
}

fn read<const N: usize>(text: &str) -> Union<N> {
    text.parse().unwrap_or_else(|error| panic!("{error} in {text}"))
}

fn same<const N: usize>(ours: &Union<N>, theirs: &str) -> bool {
    ours.is_equal(&read(theirs)) == Ok(true)
}

/// Prints the geometric means, and the worst of the kernels.
fn print_row(timings: &[&Timing]) {
    let mean = |of: fn(&Timing) -> f64| (timings.iter().map(|t| of(t).ln()).sum::<f64>() / timings.len() as f64).exp();
    let (ours, theirs) = (mean(|timing| timing.ours), mean(|timing| timing.theirs));
    let ratios = timings.iter().map(|timing| (timing.theirs / timing.ours, timing.kernel));
    let (least, kernel) = ratios.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a row has a kernel");
    println!("| {} | {ours:.1} | {theirs:.1} | {:.1}x | {least:.1}x, {kernel} |", timings[0].operation, theirs / ours);
}

fn main() {
    let isl = match Isl::open() {
        Ok(isl) => isl,
        Err(error) => return eprintln!("skipped, as libisl 23 is not installed: {error}"),
    };
    println!("| Operation | Here, µs | {}, µs | Speed-up | Least speed-up |\n|---|--:|--:|--:|---|", isl.version());
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let mut bench = Bench { isl, filter, kernel: "", timings: Vec::new() };
    KERNELS.iter().for_each(|kernel| bench.analyze(kernel));
    for operation in bench.timings.iter().map(|timing| timing.operation).unique() {
        let timings = bench.timings.iter().filter(|timing| timing.operation == operation).collect_vec();
        timings.chunks(if bench.filter.is_some() { 1 } else { timings.len() }).for_each(print_row);
    }
}
