//! Random kernels whose results depend on no order, against the interpreter. `PLEACH_SEEDS=a..b` tries other seeds.
//!
//! Each array has one kind of update, by small integers, so no order rounds. A body feeds its own stream with smaller
//! elements only, and a `consume` that stops early is followed by one with the same body that does not.

use crate::common::filled;
use crate::seeds::seeds;
use crate::{assert_agrees, eager, parse};
use itertools::Itertools;
use pleach::{Arguments, Options, Value};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const STREAMS: usize = 3;
const TYPES: [&str; 4] = ["i32", "i64", "f32", "f64"];

/// The axes of an array, and subscripts in which `#` stands for an integer.
const SHAPES: [(&str, &str); 7] = [
    ("", ""),
    ("[n]", "[# % n]"),
    ("[n]", "[0]"),
    ("[ring 3]", "[#]"),
    ("[-1..2, n] order(1, 0)", "[# % 3 - 1, # // 2 % n]"),
    ("[n] strides(2)", "[# % n]"),
    ("[33000]", "[# * 331 % 33000]"),
];

struct Array {
    declaration: String,
    subscripts: &'static str,
    updates: &'static [&'static str],
}

struct Writer {
    rng: ChaCha8Rng,
    arrays: Vec<Array>,
    /// The integers in scope, none of them negative.
    names: Vec<String>,
}

impl Writer {
    fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let array = |k| {
            let (ty, (axes, subscripts)) = (TYPES.choose(&mut rng).unwrap(), *SHAPES.choose(&mut rng).unwrap());
            let updates = *[&["+", "-"][..], &["+"], &["*"], &["min"], &["max"]].choose(&mut rng).unwrap();
            Array { declaration: format!("inout a{k}: {ty}{axes}"), subscripts, updates }
        };
        Self { arrays: (0..5).map(array).collect(), rng, names: vec!["n".into()] }
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        (*choices.choose(&mut self.rng).unwrap()).to_owned()
    }

    /// A small integer.
    fn integer(&mut self) -> String {
        let [a, b] =
            [(); 2].map(|()| self.names.iter().rev().take(3).collect_vec().choose(&mut self.rng).unwrap().to_string());
        self.pick(&[&a, &format!("(({a} + {b}) % 11)"), &format!("x[{a} % n]"), &format!("({a} * {b} % 7)")])
    }

    fn element(&mut self, array: usize) -> String {
        format!("a{array}{}", self.arrays[array].subscripts.replace('#', &self.integer()))
    }

    /// What `write` makes with one more integer in scope, whose name it is given.
    fn with_name(&mut self, write: impl FnOnce(&mut Self, &str) -> String) -> String {
        let name = format!("i{}", self.names.len());
        self.names.push(name.clone());
        let text = write(self, &name);
        self.names.pop();
        text
    }

    /// Statements that touch only the streams from `first` on, and consume those only if `drains`.
    fn block(&mut self, depth: usize, first: usize, drains: bool) -> String {
        (0..self.rng.random_range(1..4)).map(|_| self.statement(depth, first, drains)).join("\n")
    }

    fn statement(&mut self, depth: usize, first: usize, drains: bool) -> String {
        let (value, array) = (self.integer(), self.rng.random_range(0..self.arrays.len()));
        match self.rng.random_range(0..if depth == 0 { 5 } else { 10 }) {
            0 | 1 if first < STREAMS => format!("push s{}, {value} % 6", self.rng.random_range(first..STREAMS)),
            5 => {
                let [then, otherwise] = [(); 2].map(|()| self.block(depth - 1, first, drains));
                format!("if {value} % 3 > 0 {{\n{then}\n}} else {{\n{otherwise}\n}}")
            }
            6 | 7 => {
                let (keyword, end) = (self.pick(&["for", "forall"]), self.pick(&["2", "9", &format!("{value} % 4")]));
                self.with_name(|this, i| {
                    format!("{keyword} {i} in 0..{end} {{\n{}\n}}", this.block(depth - 1, first, drains))
                })
            }
            8 => self.with_name(|this, i| format!("let {i} = {value}\n{}", this.block(depth - 1, first, drains))),
            9 if drains && first < STREAMS => format!("push s{first}, {value} % 4\n{}", self.consume(0, first, false)),
            _ => match self.pick(self.arrays[array].updates).as_str() {
                "*" => format!("{} *= 1 - {value} % 2*2", self.element(array)),
                op => format!("{} {op}= {value} % 9 - 3", self.element(array)),
            },
        }
    }

    /// Only a `consume` that is in no loop `may_stop`, as a `forall` must not read what it writes.
    fn consume(&mut self, depth: usize, stream: usize, may_stop: bool) -> String {
        let limits = self.pick(&["", "", " workers 1", " workers 2 chunk 1", " chunk 3 workers n"]);
        let array = self.rng.random_range(0..self.arrays.len());
        let until = format!(" until abs({}) > {}", self.element(array), self.rng.random_range(0..30));
        // An inner `consume` takes what waits in its stream too, at indices that would depend on the order.
        let outer = std::mem::replace(&mut self.names, vec!["n".into()]);
        let body = self.with_name(|this, v| {
            let rest = this.block(depth, stream + 1, true);
            format!("{{\nlet {v} = i64(e)\nif {v} > 1 {{ push s{stream}, e - 1; push s{stream}, e - 2 }}\n{rest}\n}}")
        });
        self.names = outer;
        let early = (may_stop && self.rng.random()).then(|| format!("consume e in s{stream}{limits}{until} {body}\n"));
        format!("{}consume e in s{stream}{limits} {body}", early.unwrap_or_default())
    }

    fn kernel(mut self) -> String {
        let streams = (0..STREAMS).map(|k| format!("stream s{k}: {}", self.pick(&TYPES))).join("\n");
        let seeds = self
            .with_name(|this, i| format!("forall {i} in 0..n {{\npush s0, x[{i}]\n{}\n}}", this.block(1, 0, false)));
        let consumes = (0..STREAMS).map(|k| self.consume(2 - k.min(1), k, true)).join("\n");
        let rounds = self.pick(&["", "for round in 0..2 {", "if n > 1 {"]);
        let (arrays, end) =
            (self.arrays.iter().map(|it| &it.declaration).join(", "), if rounds.is_empty() { "" } else { "}" });
        format!("kernel random(n: i64, in x: i32[n], {arrays}) {{\n{streams}\n{rounds}\n{seeds}\n{consumes}\n{end}\n}}")
    }
}

#[test]
fn random_kernels_agree_with_the_interpreter() {
    for seed in seeds(0..16) {
        // With `--nocapture` this tells which seed hangs or crashes.
        eprint!("{seed} ");
        let (kernel, mut rng) = (parse(&Writer::new(seed).kernel()), ChaCha8Rng::seed_from_u64(seed));
        let options = match seed % 8 {
            0 => Options::default(),
            1 => Options { optimize: false, ..Options::default() },
            2 => Options { strict_fp: true, ..eager() },
            3 => Options { reorder_only: true, ..eager() },
            _ => eager(),
        };
        let sizes = Arguments::new().with("n", rng.random_range(1..40));
        assert_agrees(&kernel, &options, &filled(&kernel, sizes, |_| Value::Int(rng.random_range(1..7))));
    }
}
