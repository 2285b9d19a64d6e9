//! The rewrites of storage. Each schedule's C must do what the interpreter does, at sizes around those of its tiles.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "results are compared bit for bit")]
mod common;
mod compute_at;
mod contract;
mod expand;
mod inline;
mod random;

use common::{Closeness, compare, jit, seeded};
use itertools::Itertools;
use pleach::dump::{self, Format};
use pleach::scope::Scope;
use pleach::stree::{Loop, Sharing};
use pleach::{Arguments, Executable, Illegal, Kernel, Options, Rewrite, Schedule, Value, interpret};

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

/// A step from its words, of which a loop is two: a statement and a name.
fn step(text: &str) -> Rewrite {
    let words = text.split_whitespace().collect_vec();
    let (at, word) = (|first: usize| Loop::new(words[first], words[first + 1]), |at: usize| words[at].to_owned());
    match words[0] {
        "expand" => Rewrite::Expand { temp: word(1), at: at(2) },
        "contract" => Rewrite::Contract { temp: word(1), at: at(2) },
        "privatize" => Rewrite::Privatize { temp: word(1), at: at(2) },
        "compute" => Rewrite::ComputeAt { temp: word(1), at: at(2) },
        "inline" => Rewrite::Inline { temp: word(1) },
        "tile" => Rewrite::Tile(
            words[1].into(),
            (2..words.len()).step_by(2).map(|k| (word(k), words[k + 1].parse().unwrap())).collect(),
        ),
        "interchange" => Rewrite::Interchange(words[1].into(), (2..words.len()).map(word).collect()),
        "shift" => Rewrite::Shift(at(1), words[3].parse::<i128>().unwrap().into()),
        "fuse" => Rewrite::Fuse(at(1), at(3)),
        "distribute" => Rewrite::Distribute(at(1)),
        "reverse" => Rewrite::Reverse(at(1)),
        "threads" => Rewrite::Parallelize(at(1), Sharing::Blocks),
        "vector" => Rewrite::Vectorize(at(1), 32),
        other => panic!("there is no step `{other}`"),
    }
}

impl Case {
    fn new(body: &str) -> Self {
        let kernel = pleach::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap();
        Self { schedule: pleach::source_order(&kernel, &options()).unwrap(), kernel }
    }

    /// Makes some steps, and checks the result of the last.
    fn try_steps(&self, steps: &str) -> Result<Self, Illegal> {
        let mut next = self.clone();
        steps.split(';').try_for_each(|text| next.schedule.draft(step(text)))?;
        next.schedule.check().map(|()| next)
    }

    fn then(&self, steps: &str) -> Self {
        self.try_steps(steps).unwrap_or_else(|refusal| panic!("{steps}: {refusal}"))
    }

    fn refusal(&self, steps: &str) -> String {
        self.try_steps(steps).err().unwrap_or_else(|| panic!("{steps} is accepted")).to_string()
    }

    /// What each allocation of the finished tree holds.
    fn storage(&self) -> Vec<String> {
        let tree = self.schedule.finish(&Scope::new(self.schedule.program()));
        let text = dump::tree(self.schedule.program(), &tree).render(Format::Text);
        text.lines().filter_map(|line| Some(line.split_once("allocate ")?.1.to_owned())).collect()
    }

    /// Runs the C against the interpreter, and returns it.
    #[expect(unsafe_code, reason = "the C of a schedule is built as the caller's own")]
    fn run(&self) -> String {
        let c = pleach::generate(self.schedule.clone(), &options()).unwrap().c;
        // SAFETY: this is the C of the kernel.
        let executable =
            unsafe { Executable::from_c(&self.kernel, &(c.source.clone() + &c.entry), c.failures, &jit()) }.unwrap();
        for (n, m) in SIZES {
            let sizes = Arguments::new().with("n", Value::Int(n)).with("m", Value::Int(m));
            let mut expected = seeded(&self.kernel, sizes);
            let mut actual = expected.clone();
            interpret(&self.kernel, &mut expected).unwrap();
            executable.call(&mut actual, 3).unwrap();
            assert_eq!(compare(&self.kernel, &expected, &actual, Closeness::Bits), Ok(()), "at n = {n}, m = {m}");
        }
        c.source
    }
}
