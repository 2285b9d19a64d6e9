//! Random chains of temps under random steps. Whatever is accepted must give the interpreter's results.
//!
//! `PLEACH_SEEDS=a..b` runs other seeds.

use super::Case;
use crate::seeds::seeds;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const TEMPS: [&str; 3] = ["p", "q", "r"];

struct Dice(ChaCha8Rng);

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    /// A sum of neighbours in the last of some arrays, and in others.
    fn stencil(&mut self, arrays: &[&str]) -> String {
        let read =
            |array| format!("{array}[i{}, j{}]", self.pick(&["-1", "", "", "+1"]), self.pick(&["-1", "", "", "+1"]));
        [arrays[arrays.len() - 1], arrays[arrays.len() - 1], arrays[arrays.len() / 2]].map(read).join(" + 0.5*")
    }

    fn kernel(&mut self) -> String {
        let (mut arrays, mut lines) = (vec![self.pick(&["u", "u", "a"])], Vec::new());
        for temp in TEMPS {
            lines.push(format!("{temp}[i, j] = {}", self.stencil(&arrays)));
            let guard = self.pick(&["j == 0", "i >= n-1 or j == m", "(i + j) % 2 == 0", "u[i, j] > 1"]);
            let update = self.pick(&["=", "+="]);
            if self.0.random_bool(0.3) {
                lines.push(format!("if {guard} {{ {temp}[i, j] {update} u[i, j] }}"));
            }
            arrays.push(temp);
        }
        lines.push(format!("a[i, j] = {}", self.stencil(&arrays)));
        let temps = TEMPS.map(|temp| format!("temp {temp}: f64[auto, auto]")).join("\n");
        let domain = self.pick(&["i in 0..n, j in 0..m", "i in 0..n, j in 0..min(i, m)"]);
        format!("{temps}\nfor s in 0..2 {{ forall {domain} {{\n{}\n}} }}", lines.join("\n"))
    }

    fn steps(&mut self, case: &Case) -> String {
        let schedule = &case.schedule;
        let statements = schedule.tree().root.equations().map(|id| schedule.statement(id).name).collect_vec();
        let (this, other, temp) = (self.pick(&statements), self.pick(&statements), self.pick(&TEMPS));
        let (index, any) = (self.pick(&["i", "j"]), self.pick(&["s", "i", "j", "i_tile", "j_tile"]));
        match self.0.random_range(0..12) {
            0 => format!("tile a: {index} {}", self.pick(&[2, 3, 5])),
            1 => format!("interchange {this}: {any}, {index}"),
            2 => format!("inline {temp}"),
            3 => format!("expand {temp} at a: s"),
            4 | 5 => format!("compute {temp} at a: {any}"),
            6 => format!("contract {temp} at {this}: {any}"),
            7 | 8 => {
                let fused = format!(
                    "shift {this}: {index} by -{}; fuse {this}: {index}, {other}: {index}",
                    self.pick(&[0, 1, 2])
                );
                format!("{fused}; contract {} at {this}: {index}", this.split('#').next().unwrap())
            }
            9 => format!("reverse {this}: {any}"),
            10 => format!("parallelize {this}: {any}"),
            _ => format!("vectorize {this}: j 32"),
        }
    }
}

#[test]
fn accepted_steps_keep_the_results() {
    let (seeds, mut accepted) = (seeds(0..6), 0);
    for seed in seeds.clone() {
        let mut dice = Dice(ChaCha8Rng::seed_from_u64(seed));
        let body = dice.kernel();
        println!("seed {seed}\n{body}");
        let mut case = Case::new(&body);
        for _ in 0..40 {
            let steps = dice.steps(&case);
            if let Ok(next) = case.try_steps(&steps) {
                println!("{steps}");
                (case, accepted) = (next, accepted + 1);
            }
        }
        case.run();
    }
    assert!(accepted >= 4 * (seeds.end - seeds.start), "only {accepted} steps were accepted");
}
