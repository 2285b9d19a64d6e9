//! Small random kernels over the arrays `a`, `b` and `q`, with halos that hold every subscript.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The declaration of `a` without its role.
pub const A: &str = "a: f64[-30..4*n+30]";

/// The other arrays. The last keeps `n` from being negative.
pub const OTHERS: &str =
    "inout b: f64[-30..4*n+30, -30..4*n+30], inout q: f64[ring 3], in d: i64[-30..4*n+30], in z: f64[n]";

pub struct Generator {
    rng: ChaCha8Rng,
    /// Whether masks and subscripts may read `d`.
    data: bool,
}

impl Generator {
    pub fn new(seed: u64, data: bool) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), data }
    }

    /// One to three statements inside `depth` loops.
    pub fn block(&mut self, depth: usize) -> String {
        (0..self.rng.random_range(1..=3 - depth.min(1))).map(|_| self.statement(depth) + "\n").collect()
    }

    pub fn statement(&mut self, depth: usize) -> String {
        match self.rng.random_range(0..8) {
            0..5 if depth < 2 => {
                format!("for i{depth} in {}{} {{\n{}}}", self.pick(&["", "", "reverse "], 0), self.range(depth), {
                    self.block(depth + 1)
                })
            }
            5 => {
                let conditions = ["d[I] > 0", "I == 0", "I % 2 == 1", "I < J", "I >= n - 1", "I != 1"];
                format!("if {} {{\n{}}}", self.pick(self.usable(&conditions), depth), self.block(depth))
            }
            _ => {
                let op = self.pick(&["=", "=", "=", "+=", "-=", "max="], 0);
                let value = self.pick(&["X", "X + Y", "1", "select(I > 0, X, 0)"], depth);
                let value = value.replace('X', &self.element(depth)).replace('Y', &self.element(depth));
                format!("{} {op} {value}", self.element(depth))
            }
        }
    }

    pub fn range(&mut self, depth: usize) -> String {
        self.pick(&["0..n", "0..n", "1..n+1", "0..n step 2", "1..n step 2", "0..2", "I..n", "n-1..n+1"], depth)
    }

    fn element(&mut self, depth: usize) -> String {
        let forms =
            ["d[I]", "I", "I", "I", "I+1", "I-1", "I+2", "0", "2*I", "n-I", "I+J", "I//2", "I%2", "min(I+1, n-1)"];
        let forms = self.usable(&forms);
        match self.rng.random_range(0..4) {
            0 => format!("q[{}]", self.pick(forms, depth)),
            1 => format!("b[{}, {}]", self.pick(forms, depth), self.pick(forms, depth)),
            _ => format!("a[{}]", self.pick(forms, depth)),
        }
    }

    /// The templates, whose first reads data.
    fn usable<'t>(&self, templates: &'t [&'t str]) -> &'t [&'t str] {
        &templates[usize::from(!self.data)..]
    }

    /// One of the templates, with indices in scope for `I` and `J`.
    fn pick(&mut self, templates: &[&str], depth: usize) -> String {
        let template = templates.choose(&mut self.rng).unwrap();
        let mut index = || if depth == 0 { "1".into() } else { format!("i{}", self.rng.random_range(0..depth)) };
        template.replace('I', &index()).replace('J', &index())
    }
}
