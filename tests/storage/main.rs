//! The rewrites of storage. Each schedule's C must do what the interpreter does, at sizes around those of its tiles.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "results are compared bit for bit")]
mod common;
mod compute_at;
mod contract;
mod expand;
mod inline;
mod orient;
mod random;
#[path = "../common/seeds.rs"]
mod seeds;

use common::{Closeness, compare, jit, seeded};
use pleach::dump::{self, Format};
use pleach::scope::Scope;
use pleach::stree::Refusal;
use pleach::{Arguments, Executable, Kernel, Options, Schedule, Value, interpret};

const SIZES: [(i64, i64); 7] = [(0, 0), (1, 1), (2, 9), (8, 3), (9, 16), (19, 37), (70, 67)];

const ARGUMENTS: &str = "n: i64, m: i64, in u: f64[-4..n+4, -4..m+4], inout a: f64[-4..n+4, -4..m+4],
    inout b: f64[-4..n+4, -4..m+4], in v: f64[n, m]";

/// A kernel and its schedule.
#[derive(Clone)]
struct Case {
    kernel: Kernel,
    schedule: Schedule,
}

fn options() -> Options {
    Options { strict_fp: true, stress: true, ..Options::default() }
}

impl Case {
    fn new(body: &str) -> Self {
        let kernel = pleach::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap();
        Self { schedule: pleach::pipeline::source_order(&kernel, &options()).unwrap(), kernel }
    }

    /// Makes some steps, parted by `;`, and checks the result of the last.
    fn try_steps(&self, steps: &str) -> Result<Self, Box<Refusal>> {
        let mut next = self.clone();
        next.schedule.replay(&format!("pleach schedule 1\n{}\n", steps.replace(';', "\n"))).map(|()| next)
    }

    fn then(&self, steps: &str) -> Self {
        self.try_steps(steps).unwrap_or_else(|refusal| panic!("{steps}: {refusal}"))
    }

    fn refusal(&self, steps: &str) -> String {
        self.try_steps(steps).err().unwrap_or_else(|| panic!("{steps} is accepted")).diagnostic.message
    }

    /// What each allocation of the finished tree holds.
    fn storage(&self) -> Vec<String> {
        let tree = self.schedule.finish(&Scope::new(self.schedule.program()));
        let text = dump::tree(self.schedule.program(), &tree).render(Format::Text);
        text.lines().filter_map(|line| Some(line.split_once("allocate ")?.1.to_owned())).collect()
    }

    /// Runs the C against the interpreter, and returns it.
    fn run(&self) -> String {
        let options = Options { schedule: Some(self.schedule.to_string()), ..options() };
        let executable = Executable::build(&self.kernel, &options, &jit()).unwrap();
        // Steps may give a temp so many axes that no memory would hold it at the larger sizes.
        let rank = self.schedule.program().arrays.iter().map(|array| array.axes.len()).max().unwrap_or(0);
        for (n, m) in SIZES.into_iter().filter(|&(n, m)| n.max(m).saturating_pow(rank as u32) < 1 << 31) {
            let sizes = Arguments::new().with("n", Value::Int(n)).with("m", Value::Int(m));
            let mut expected = seeded(&self.kernel, sizes);
            let mut actual = expected.clone();
            interpret(&self.kernel, &mut expected).unwrap();
            executable.call(&mut actual, 3).unwrap();
            assert_eq!(compare(&self.kernel, &expected, &actual, Closeness::Bits), Ok(()), "at n = {n}, m = {m}");
        }
        pleach::compile(&self.kernel, &options).unwrap().c.source
    }
}
