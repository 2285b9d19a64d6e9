//! Random affine nests, deep and imperfect, with short dependences, so that many rewrites of them are legal.

use crate::statement::{SIZES, TIME};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The arrays and their ranks. `e` and `q` are only read, and `w` and `z` are temps.
const ARRAYS: [(&str, usize); 9] =
    [("a", 2), ("b", 2), ("d", 3), ("x", 1), ("s", 0), ("w", 2), ("z", 1), ("e", 2), ("q", 1)];
const WRITTEN: usize = 7;

/// The lines of a kernel.
pub fn kernel(seed: u64) -> Vec<String> {
    let mut writer = Writer { rng: ChaCha8Rng::seed_from_u64(seed), lines: Vec::new(), temps: Vec::new() };
    let ty = *["i16", "i32", "i32", "i64", "f32", "f32", "f64", "f64"].choose(&mut writer.rng).unwrap();
    writer.lines = declarations(ty);
    let is_stepped = writer.rng.random_bool(0.25);
    writer.lines.extend(is_stepped.then(|| format!("for t in 0..{TIME} {{")));
    (0..writer.rng.random_range(1..=3)).for_each(|_| writer.nest(0));
    writer.lines.extend(vec!["}".into(); 1 + usize::from(is_stepped)]);
    writer.lines
}

/// The lines that open a kernel whose arrays have elements of type `ty`.
pub fn declarations(ty: &str) -> Vec<String> {
    let declare = |&(name, rank): &(&str, usize)| {
        let axes = vec![format!("-2..{}+2", SIZES.join("+")); rank].join(", ");
        if rank == 0 { format!("{name}: {ty}") } else { format!("{name}: {ty}[{axes}]") }
    };
    let sizes = SIZES.iter().map(|size| format!("{size}: i64, in at_{size}: i64[{size}]"));
    let outputs = ARRAYS[..5].iter().map(|array| format!("inout {}", declare(array)));
    let inputs = ARRAYS[WRITTEN..].iter().map(|array| format!("in {}", declare(array)));
    let head = format!("kernel k({TIME}: i64, {}) {{", sizes.chain(outputs).chain(inputs).join(", "));
    [head].into_iter().chain(ARRAYS[5..WRITTEN].iter().map(|temp| format!("temp {}", declare(temp)))).collect()
}

struct Writer {
    rng: ChaCha8Rng,
    lines: Vec<String>,
    /// The elements of temps that have been written, each with the loops that it needs.
    temps: Vec<(String, usize)>,
}

impl Writer {
    fn nest(&mut self, depth: usize) {
        let (size, outer) = (SIZES[depth], format!("i{}", depth.saturating_sub(1)));
        let range = match self.rng.random_range(0..12) {
            0 if depth > 0 => format!("0..{outer}"),
            1 if depth > 0 => format!("{outer}..{size}"),
            2 => format!("reverse 0..{size}"),
            3 => format!("1..{size} step 2"),
            4 => format!("1..{size}"),
            _ => format!("0..{size}"),
        };
        self.lines.push(format!("for i{depth} in {range} {{"));
        for _ in 0..*[1, 1, 1, 2, 2, 3].choose(&mut self.rng).unwrap() {
            if self.rng.random_bool([0.85, 0.5, 0.0][depth]) { self.nest(depth + 1) } else { self.statement(depth + 1) }
        }
        self.lines.push("}".into());
    }

    fn statement(&mut self, depth: usize) {
        let mut value =
            format!("{} {} {}", self.read(depth), ["+", "-", "*"].choose(&mut self.rng).unwrap(), self.read(depth));
        let written = self.rng.random_range(0..WRITTEN);
        let (target, is_temp) = (self.element(written, depth), written >= 5);
        let opening = match self.rng.random_range(0..12) {
            0 => Some(format!("if {} > 0 {{", self.read(depth))),
            1 => Some(format!("if (i0 + i{}) % 3 > 0 {{", depth - 1)),
            2 => {
                // The store changes what the `let` has read, so that the scalar stays.
                let name = format!("old{}", self.lines.len());
                let changed = self.element(0, depth);
                self.lines.extend([format!("let {name} = {changed}"), format!("{changed} = {value}")]);
                value = name;
                None
            }
            _ => None,
        };
        let operator = if is_temp { "=" } else { ["=", "+=", "+=", "max="].choose(&mut self.rng).unwrap() };
        let closing = opening.as_ref().map(|_| "}".into());
        self.lines.extend(opening.into_iter().chain([format!("{target} {operator} {value}")]).chain(closing));
        self.temps.extend(is_temp.then_some((target, depth)));
    }

    fn read(&mut self, depth: usize) -> String {
        let array =
            if self.rng.random_bool(0.55) { self.rng.random_range(WRITTEN..9) } else { self.rng.random_range(0..4) };
        match self.temps.last() {
            Some((element, needed)) if *needed <= depth && self.rng.random_bool(0.5) => element.clone(),
            _ => self.element(array, depth),
        }
    }

    fn element(&mut self, array: usize, depth: usize) -> String {
        let ((name, rank), rng) = (ARRAYS[array], &mut self.rng);
        let mut subscript = |axis: usize| {
            let index = if rng.random_bool(0.75) { axis.min(depth - 1) } else { rng.random_range(0..depth) };
            format!("i{index}{}", ["", "", "", "", "-1", "+1"].choose(rng).unwrap())
        };
        if rank == 0 { name.into() } else { format!("{name}[{}]", (0..rank).map(&mut subscript).join(", ")) }
    }
}
