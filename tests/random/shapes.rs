//! Random variations on what the polyhedral scheduler looks for: products, factorizations, wavefronts, chains of temps and
//! columns. Each choice may be the one that makes the usual schedule illegal.

use crate::nests::declarations;
use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The lines of a kernel.
pub fn kernel(seed: u64) -> Vec<String> {
    let mut writer = Writer(ChaCha8Rng::seed_from_u64(seed));
    let shapes =
        [Writer::product, Writer::product, Writer::factorization, Writer::wavefront, Writer::chain, Writer::columns];
    let ty = writer.pick(&["i8", "i16", "i32", "i32", "i32", "i64", "f32", "f32", "f64", "f64"]);
    let mut lines = declarations(ty);
    lines.push(format!("temp v: {ty}"));
    lines.extend((0..3).map(|number| format!("temp c{number}: {ty}[auto, auto, auto]")));
    let shape = *shapes.choose(&mut writer.0).unwrap();
    let mut body = shape(&mut writer);
    if writer.0.random_bool(0.25) {
        body += &writer.product();
    }
    let body = body.replace('{', "{;").replace('}', ";};");
    lines.extend(body.split(';').map(str::trim).filter(|line| !line.is_empty()).map(String::from));
    lines.into_iter().chain(["}".into()]).collect()
}

struct Writer(ChaCha8Rng);

impl Writer {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options.choose(&mut self.0).unwrap()
    }

    fn size(&mut self) -> &'static str {
        self.pick(&["n", "n", "p", "p", "m", "n+p"])
    }

    /// A loop over the index at `depth`, which an outer one may bound.
    fn range(&mut self, depth: usize) -> String {
        let (size, outer) = (self.size(), self.0.random_range(0..depth.max(1)));
        let range = match self.0.random_range(0..if depth == 0 { 6 } else { 11 }) {
            6 => format!("0..i{outer}"),
            7 => format!("0..i{outer}+1"),
            8 => format!("i{outer}..{size}"),
            9 | 10 => format!("i{outer}+1..{size}"),
            _ => format!("{}..{size}", self.pick(&["0", "0", "1"])),
        };
        format!("for i{depth} in {}{range} {{", self.pick(&["", "", "", "", "", "reverse "]))
    }

    /// An element of a matrix, at times transposed or shifted.
    fn matrix(&mut self, names: &[&str], row: usize, column: usize) -> String {
        let (row, column) = if self.0.random_bool(0.25) { (column, row) } else { (row, column) };
        format!("{}[i{row}{}, i{column}]", self.pick(names), self.pick(&["", "", "", "", "", "+1"]))
    }

    fn product(&mut self) -> String {
        let mut roles = [0, 1, 2];
        if self.0.random() {
            roles.shuffle(&mut self.0);
        }
        let ([row, column, sum], operands) = (roles, ["e", "e", "b", "b", "a"]);
        let mut term = || format!("{}*{}", self.matrix(&operands, row, sum), self.matrix(&operands, sum, column));
        let (first, second) = (term(), term());
        let value = self.pick(&["@", "@", "3*@", "@ - #", "@*q[i1]"]).replace('@', &first).replace('#', &second);
        let (target, operator) = (self.matrix(&["a"], row, column), self.pick(&["+=", "+=", "-=", "max="]));
        let [outer, middle, inner] = [0, 1, 2].map(|depth| self.range(depth));
        match self.0.random_range(0..4) {
            0 if sum == 2 => {
                format!("{outer}{middle} v = {target}; {inner} v {operator} {value} }} {target} = 2*v }}}}")
            }
            1 if sum == 2 => format!("{outer}{middle} v = 0; {inner} v {operator} {value} }} x[i0] += v }}}}"),
            2 => format!("{outer}{middle} x[i{}] {operator} e[i0, i1]*{}[i1] }}}}", row % 2, self.pick(&["q", "x"])),
            _ => format!("{outer}{middle}{inner} {target} {operator} {value} }}}}}}"),
        }
    }

    fn factorization(&mut self) -> String {
        let (size, pivot) = (self.size(), self.pick(&["a[i2, i1]", "a[i2, i1]", "a[i1, i2]"]));
        let update = format!("a[i0, i1] {} a[i0, i2]*{pivot}", self.pick(&["-=", "+=", "max="]));
        let lower = format!("for i1 in 0..i0 {{ for i2 in 0..i1 {{ {update} }} a[i0, i1] *= a[i1, i1] + 1 }}");
        let upper = format!("for i1 in i0..{size} {{ for i2 in 0..i0 {{ {update} }} }}");
        match self.0.random_range(0..5) {
            0 => format!("for i0 in 0..{size} {{ {lower} }}"),
            1 => format!("for i2 in 0..{size} {{ for i0 in 0..{size} {{ for i1 in 0..{size} {{ {update} }}}}}}"),
            2 => format!("{}{} x[i0] -= e[i0, i1]*x[i1] }} x[i0] *= 3 }}", self.range(0), self.range(1)),
            _ => format!("for i0 in 0..{size} {{ {lower} {upper} }}"),
        }
    }

    fn near(&mut self, array: &str, indices: &[&str]) -> String {
        let subscripts = indices.iter().map(|index| format!("{index}{}", self.pick(&["", "", "-1", "+1"])));
        format!("{array}[{}]", subscripts.collect_vec().join(", "))
    }

    fn wavefront(&mut self) -> String {
        let value = (0..3).map(|_| self.near("a", &["i0", "i1"])).join(" + ");
        let second = self.pick(&["", "", "b[i0, i1] += a[i0, i1-1]", "s += a[i0, i1]"]);
        let (first, term) = *[
            ("", "0"),
            ("", "0"),
            ("v = a[i0, i1+1]", "v"),
            ("if i1 % 2 == 0 { v = a[i0+1, i1] }", "v"),
            ("z[i1] = a[i0-1, i1]", "z[i1]"),
            ("let old = a[i0, i1]; a[i0, i1] += 1", "old"),
        ]
        .choose(&mut self.0)
        .unwrap();
        let body = format!("{first}; a[i0, i1] = {value} - a[i0, i1-1] + {term}; {second}");
        let sweep = format!("{}{} {body} }}}}", self.range(0), self.range(1));
        if self.0.random() { format!("for t in 0..nt {{ {sweep} }}") } else { sweep }
    }

    fn chain(&mut self) -> String {
        // With levels that read their neighbours, only overlapped tiles are batches.
        let (mut body, level) = (String::new(), self.pick(&["[i0, ", "[i0-1, "]));
        for stage in 0..self.0.random_range(1..=3) {
            let input = |this: &mut Self| match this.0.random_range(0..=stage) {
                0 => this.near("e", &["i1", "i2"]).replace("+1", ""),
                earlier => this.near(&format!("c{}", earlier - 1), &["i1", "i2"]).replace('[', level),
            };
            let value = (0..self.0.random_range(1..7)).map(|_| input(self)).join(" - ");
            body += &format!("c{stage}[i0, i1, i2] = {value} + q[i0];");
            if self.0.random_bool(0.3) {
                let region = self.pick(&["i1 == 0", "i2 == 0 or i2 == p-1", "i1 >= m-1", "q[i0] > 0"]);
                body += &format!("if {region} {{ c{stage}[i0, i1, i2] = 2*{} }}", input(self));
            }
            let reads = ["[i0, ", "[i0, ", level]
                .map(|level| self.near(&format!("c{stage}"), &["i1", "i2"]).replace('[', level));
            body += &format!("d[i0, i1, i2] += {};", reads.join(" + "));
        }
        let sweep = format!("forall i0 in 0..n, i1 in 0..m, i2 in 0..p {{ {body} }}");
        if self.0.random_bool(0.3) { format!("for t in 0..nt {{ {sweep} }}") } else { sweep }
    }

    fn columns(&mut self) -> String {
        let (at, size) = (self.pick(&["i0, i1", "i1, i0"]), self.size());
        let [above, below] = ["i1-1", "i1+1"].map(|level| at.replace("i1", level));
        let down = format!("for i1 in 0..{size} {{ v = v + e[{at}]; w[{at}] = v; b[{at}] = b[{above}] - v }}");
        let other = self.pick(&["e[i0, i1]", "b[i0, i1]", "w[i0, i1]", "x[i0]"]);
        let up = format!("for i1 in reverse 0..{size} {{ a[{at}] = a[{below}] + w[{at}]*{other} }}");
        let (outer, between) = (format!("for i0 in 0..{} {{", self.size()), self.pick(&["", "", "x[i0] = v;"]));
        let parted = if self.0.random() { format!("}} {outer}") } else { String::new() };
        format!("{outer} v = q[i0]; {down} {between} {parted} {up} }}")
    }
}
