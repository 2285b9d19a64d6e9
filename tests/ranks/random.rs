//! Random stencil kernels on three and four ranks.

use crate::Folder;
use crate::seeds::seeds;
use itertools::Itertools;
use pleach::Options;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const AXES: [&str; 3] = ["x", "y", "z"];

struct Writer {
    rng: ChaCha8Rng,
    rank: usize,
    /// The axis that wraps around, if any. Its arrays have no halo.
    periodic: Option<usize>,
    /// Whether the widened temp has been written.
    has_temp: bool,
    /// Whether floats may be summed over the grid.
    may_sum: bool,
    /// Whether to keep to the statements that deep halos allow.
    is_plain: bool,
}

impl Writer {
    fn pick<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words.choose(&mut self.rng).unwrap()
    }

    fn axes(&self, each: impl Fn(usize, &str) -> String) -> String {
        AXES[..self.rank].iter().enumerate().map(|(axis, name)| each(axis, name)).join(", ")
    }

    fn here(&self) -> String {
        self.axes(|_, name| name.into())
    }

    fn near(&mut self, reach: i32, wraps: bool) -> String {
        let shifts =
            [(); 3].map(|()| if self.rng.random_bool(0.45) { self.rng.random_range(-reach..=reach) } else { 0 });
        let is_clamped = wraps && !self.is_plain && self.rng.random_bool(0.1);
        self.axes(|axis, name| match shifts[axis] {
            0 => name.into(),
            shift if wraps && self.periodic == Some(axis) => format!("({name}{shift:+}) % n{name}"),
            shift if is_clamped => format!("min(max({name}{shift:+}, 0), n{name}-1)"),
            shift => format!("{name}{shift:+}"),
        })
    }

    /// A read of any field but `target`, of which it reads only its own point.
    fn read(&mut self, target: &str) -> String {
        match self.pick(&["u[t, ", "u[t, ", "u[t-1, ", "u[t+1, ", "v[t, ", "v[t+1, ", "w[", "c[", "s[", "line"]) {
            "line" => format!("line[{}]", self.pick(&["x", "x+1"])),
            "s[" if self.has_temp && target != "s[" => format!("s[{}]", self.near(1, false)),
            "s[" => "0.5".into(),
            field if field == target => format!("{field}{}]", self.here()),
            field => format!("{field}{}]", self.near(if target == "s[" { 1 } else { 2 }, true)),
        }
    }

    fn value(&mut self, target: &str) -> String {
        let count = self.rng.random_range(1..=3);
        let terms =
            (0..count).map(|_| format!("{}*{}", self.pick(&["0.3", "-0.4", "0.25"]), self.read(target))).collect_vec();
        terms.join(" + ")
    }

    fn domain(&mut self) -> String {
        let ranges = [(); 3]
            .map(|()| self.pick(&["0..N", "0..N", "0..N", "0..N", "0..N", "1..N-1", "0..3", "N-4..N", "0..N step 2"]));
        let range = |axis| if self.is_plain && self.periodic == Some(axis) { "0..N" } else { ranges[axis] };
        self.axes(|axis, name| format!("{name} in {}", range(axis).replace('N', &format!("n{name}"))))
    }

    fn statement(&mut self) -> String {
        let (target, here, domain) = (self.pick(&["u[t+1, ", "v[t+1, ", "w["]), self.here(), self.domain());
        let update = self.pick(&["=", "=", "=", "+=", "max="]);
        let assign = format!("{target}{here}] {update} {}", self.value(target));
        let point = if self.is_plain { "p" } else { self.pick(&["p", "(p + t) % 9"]) };
        let cell = self.axes(|axis, _| format!("cell[{point}, {axis}] + {}", if axis == 0 { "i" } else { "0" }));
        let body = match self.rng.random_range(0..16) {
            2 | 5 | 6 | 8 | 9 if self.is_plain => assign,
            0 => format!("if {} > 0.9 {{ {assign} }}", self.read(target)),
            1 => format!(
                "if {} {{ {assign} }}",
                self.pick(&["x < y", "(x + y) % 2 == 0", "t % 2 == 1", "x == nx-1 or y == 0"])
            ),
            2 => format!("let kept = {}; {assign}; w[{here}] += kept", self.value("")),
            3 | 4 if self.periodic.is_none() => {
                let value = self.value("s[");
                self.has_temp = true;
                return format!(
                    "forall {} {{ s[{here}] = {value} }}",
                    self.axes(|_, name| format!("{name} in 0..n{name}"))
                );
            }
            5 => format!("most[t] max= {}", self.value("")),
            6 if self.may_sum => format!("line2[x] += {}", self.value("")),
            7 => return format!("forall p in 0..9, i in 0..2 {{ {target}{cell}] += c[{cell}]/(p + 1) }}"),
            8 => return format!("forall p in 0..9, i in 1..2 {{ seen[t, p] = {target}{cell}] }}"),
            9 => {
                let rest = self
                    .axes(|axis, name| if axis == 0 { "i in 0..1".into() } else { format!("{name} in 0..n{name}") });
                let (wall, inner) = *[("0", "1"), ("nx-1", "nx-3"), ("0", "nx-1")].choose(&mut self.rng).unwrap();
                return format!("forall {rest} {{ {target}{wall}{0}] = {target}{inner}{0}] + most[t]/9 }}", &here[1..]);
            }
            10 => {
                let (source, axis) = (self.pick(&["u[t, ", "v[t, ", "c["]), self.rng.random_range(0..self.rank));
                let window = self.axes(|own, name| match own == axis {
                    true if self.periodic == Some(axis) => format!("({name}+r) % n{name}"),
                    true => format!("{name}+r"),
                    false => name.into(),
                });
                format!("for r in -1..3 {{ {target}{here}] += {source}{window}]/(r + 9) }}")
            }
            11 if self.periodic != Some(0) => {
                let rest = self
                    .axes(|axis, name| if axis == 0 { "g in 1..3".into() } else { format!("{name} in 0..n{name}") });
                let (image, cell) = *[("-g", "g"), ("nx-1+g", "nx-g")].choose(&mut self.rng).unwrap();
                return format!("forall {rest} {{ {target}{image}{0}] = -{target}{cell}{0}] }}", &here[1..]);
            }
            _ => assign,
        };
        format!("forall {domain} {{ {body} }}")
    }

    fn kernel(&mut self) -> String {
        let grid = self
            .axes(|axis, name| if self.periodic == Some(axis) { format!("n{name}") } else { format!("-2..n{name}+2") });
        let mut body = (0..self.rng.random_range(2..=4)).map(|_| self.statement()).collect_vec();
        // A stencil kernel sweeps its grid.
        while !body.iter().any(|statement| statement.starts_with("forall x")) {
            body.push(self.statement());
        }
        let body = body.join("\n    ");
        format!(
            "kernel k({}, nt: i64, in c: f64[{grid}], in line: f64[-1..nx+2], inout u: f64[ring 3, {grid}],
    inout v: f64[ring 2, {grid}], inout w: f64[{grid}], inout line2: f64[nx], inout most: f64[nt], inout seen: f64[nt, 9]) {{
  temp s: f64[{}]; temp cell: i32[9, 3]
  forall p in 0..9 {{ {} }}
  for t in {}0..nt {{\n    {body}\n  }}\n}}",
            self.axes(|_, name| format!("n{name}: i64")),
            self.axes(|_, _| "auto".into()),
            self.axes(|axis, name| format!("cell[p, {axis}] = p*{} % (n{name}-1)", 5 + 2 * axis)).replace("), ", "); "),
            self.pick(&["", "", "", "reverse "]),
        )
    }
}

/// A kernel, its sizes, and its options.
fn kernel(seed: u64) -> (String, String, &'static str) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (rank, is_plain) = (rng.random_range(2..=3), seed.is_multiple_of(2));
    let options = ["--stress", "--stress --strict-fp", "--stress --threads 2", "", "-O0", "--reorder-only"];
    let options = *options[..if is_plain { 3 } else { 6 }].choose(&mut rng).unwrap();
    let periodic = rng.random_bool(0.3).then(|| rng.random_range(0..rank));
    let sizes = AXES[..rank]
        .iter()
        .zip([20..45, 12..30, 5..8])
        .map(|(name, range)| format!("n{name}={}", rng.random_range(range)));
    let sizes = format!("--set {} nt={}", sizes.collect_vec().join(" "), rng.random_range(1..9));
    (
        Writer { rng, rank, periodic, has_temp: false, is_plain, may_sum: !options.contains("strict") }.kernel(),
        sizes,
        options,
    )
}

#[test]
fn random_stencils_agree_with_the_interpreter() {
    for seed in seeds(0..9) {
        let (text, sizes, options) = kernel(seed);
        let Some(folder) = Folder::new(&format!("# seed {seed}\n{text}")) else { return };
        folder.agrees(&sizes, &[(3, options), (4, options)]);
    }
}

#[test]
fn random_stencils_are_distributed_and_proved() {
    let options = Options { split: Some(Vec::new()), stress: true, ..Options::default() };
    let seeds = seeds(100..200);
    let (count, mut deep) = (seeds.clone().count(), 0);
    for seed in seeds {
        let text = kernel(seed).0;
        let program = pleach::pipeline::distributed(&pleach::parse(&text).unwrap(), &options);
        let program = program.unwrap_or_else(|refusal| panic!("seed {seed}: {refusal}\n{text}"));
        deep += usize::from(program.params.iter().any(|param| param.name == "deep"));
    }
    assert!(count < 50 || deep * 5 > count, "only {deep} of {count} have deep halos");
}
