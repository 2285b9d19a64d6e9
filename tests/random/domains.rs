//! Simple statements over intricate domains: strides, remainders, diagonals and unions. The checker does not see the loops
//! that scan a domain, so only running them shows a point too many or too few.

use crate::nests::declarations;
use crate::statement::SIZES;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// In the templates, `X`, `Y` and `Z` are the indices from the innermost outwards, `I` is any index, `S` a size, `K` and `M`
/// are small constants, `F` is a form and `C` a condition.
const RANGES: &[&str] = &[
    "0..S",
    "0..S",
    "0..S",
    "K..S step M",
    "I..S",
    "I..S step M",
    "0..I+1",
    "(F)%M..S step M",
    "max(F, 0)..S",
    "0..min(F, S)",
    "max(I-K, 0)..min(I+M, S)",
    "I//M..S",
];
const FORMS: &[&str] = &[
    "I", "I", "X", "I+K", "I+I", "I-I", "M*I", "I+M*I", "S-I", "S-M", "I+nt", "nt", "K", "(I+K)//M", "(I+I)//M", "I%M",
];
const CONDITIONS: &[&str] = &[
    "(F)%M == K",
    "(F)%M == 0",
    "(F)%2 == 1",
    "(F)%M != K",
    "(F)%M == F",
    "(F)%M < F",
    "F == F",
    "F != F",
    "F < F",
    "F >= F",
    "I == 0",
    "I == S-1",
    "(C or C)",
    "(C and C)",
    "(C and C)",
    "not (C)",
];
const STATEMENTS: &[&str] = &[
    "a[Y, X] += e[Y, X] + K",
    "b[Y, X] = e[X, Y] - b[Y, X]",
    "d[Z, Y, X] += M",
    "x[I] += e[Y, X]",
    "s += q[X] + I",
    "a[Y, X] += select(C, e[Y, X+1], M)",
    "b[Y, X] += e[Y, min(max(F, 0), S)]",
    "b[Y, X] = a[Y, X-1] - a[Y-1, X]",
    "a[Y, X] += c[Y, X+1] - c[Y-1, X]",
];

struct Writer {
    rng: ChaCha8Rng,
    depth: usize,
    lines: Vec<String>,
}

/// The lines of a kernel.
pub fn kernel(seed: u64) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let ty = *["i32", "i64", "f32", "f64"].choose(&mut rng).unwrap();
    let mut writer = Writer { rng, depth: 0, lines: declarations(ty) };
    writer.lines.push(format!("temp c: {ty}[auto, auto]"));
    writer.block("forall i0 in 0..n, i1 in 0..m".into(), 2, |this| {
        this.lines.push("c[i0, i1] = i0 - 2*i1".into());
        let condition = this.fill("if C");
        this.block(condition, 0, |this| this.lines.push("c[i0, i1] = 7".into()));
    });
    (0..3).for_each(|_| writer.nest());
    writer.lines.push("}".into());
    writer.lines
}

impl Writer {
    fn any_of(&mut self, templates: &[&str]) -> String {
        let template = templates.choose(&mut self.rng).unwrap();
        self.fill(template)
    }

    fn fill(&mut self, template: &str) -> String {
        let part = |letter| match letter {
            'X' | 'Y' | 'Z' => format!("i{}", self.depth.saturating_sub(1 + letter as usize - 'X' as usize)),
            'I' if self.depth == 0 => "0".into(),
            'I' => format!("i{}", self.rng.random_range(0..self.depth)),
            'S' => self.any_of(&SIZES),
            'K' => self.any_of(&["0", "1", "1", "2"]),
            'M' => self.any_of(&["2", "2", "2", "3", "4"]),
            'F' => self.any_of(FORMS),
            'C' => self.any_of(CONDITIONS),
            other => other.into(),
        };
        template.chars().map(part).join("")
    }

    /// A block under `loops` more indices.
    fn block(&mut self, head: String, loops: usize, body: impl FnOnce(&mut Self)) {
        self.lines.push(head + " {");
        self.depth += loops;
        body(self);
        self.depth -= loops;
        self.lines.push("}".into());
    }

    fn nest(&mut self) {
        let keyword = self.any_of(&["for # in", "for # in", "for # in reverse", "forall # in", "forall # in"]);
        let head = format!("{} {}", keyword.replace('#', &format!("i{}", self.depth)), self.any_of(RANGES));
        self.block(head, 1, Self::body);
    }

    fn body(&mut self) {
        for _ in 0..if self.lines.len() < 40 { *[1, 1, 1, 2].choose(&mut self.rng).unwrap() } else { 1 } {
            if self.rng.random_bool([0.7, 0.15, 0.0][self.depth - 1]) {
                self.nest();
            } else if self.rng.random_bool(0.45) {
                let condition = self.fill("if C");
                self.block(condition, 0, Self::body);
                if self.rng.random_bool(0.25) {
                    self.block("else".into(), 0, Self::statement);
                }
            } else {
                self.statement();
            }
        }
    }

    fn statement(&mut self) {
        let line = self.any_of(STATEMENTS);
        self.lines.push(line);
    }
}
