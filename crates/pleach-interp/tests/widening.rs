//! Widening must give what running every writer everywhere gives. Random kernels are compared with twins whose temps
//! have explicit axes and whose `forall`s cover all of them.

use pleach_interp::{Arguments, Tensor, interpret};
use pleach_kernel::Diagnostic;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A block of a `forall` over `i`, in which `k` is a level. `OWN` guards what must not run at widened points.
fn block(random: &mut ChaCha8Rng, depth: u32, in_loop: bool) -> String {
    let statement = |random: &mut ChaCha8Rng| {
        let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
        let (target, source) = (pick(&["t", "u"]), pick(&["t", "u"]));
        // A loop is one statement, and so may not read what it writes at another point.
        let offset = if in_loop { "0" } else { pick(&["-1", "0", "1"]) };
        let read = format!("{source}[{}, near(i + {offset})]", pick(&["k", "0", "1", "a[i] % 2"]));
        let (level, update) = (pick(&["k", "0", "1", "a[i] % 2"]), pick(&["=", "=", "+="]));
        let condition = pick(&["i == -1", "i < 2", "a[i] % 3 == 0", "s % 2 == 0", "i > 0 and s > 4"]);
        let bound = pick(&["2", "a[i] % 3", "i % 3"]);
        let inner = |random: &mut _, in_loop| block(random, depth - 1, in_loop);
        let action = match random.random_range(0..if depth == 0 { 3 } else { 6 }) {
            0 => "if OWN { b[i] = 3*b[i] + s }".into(),
            1 | 2 => format!("{target}[{level}, i] {update} s + a[i]"),
            3 => format!("if {condition} {{ {} }} else {{ {} }}", inner(random, in_loop), inner(random, in_loop)),
            4 => format!("for k{depth} in 0..{bound} {{ let k = k{depth}; {} }}", inner(random, true)),
            _ => format!("forall m{depth} in 0..{bound} {{ {} }}", inner(random, in_loop)),
        };
        format!("if 1 {{ let s = {read}; {action} }}")
    };
    (0..random.random_range(1..4)).map(|_| statement(random)).collect::<Vec<_>>().join("\n")
}

fn run(body: &str, [axis, range, near, own]: [&str; 4]) -> Result<Option<Tensor>, Diagnostic> {
    let text = format!(
        "kernel random(in a: i64[-40..44], inout b: i64[4]) {{
           temp t: i64[2, {axis}]; temp u: i64[2, {axis}]
           def near(i) = {near}
           let k = 1
           {}
         }}",
        body.replace("RANGE", range).replace("OWN", own)
    );
    let kernel = pleach_syntax::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let a = Tensor::from((0..84_i64).map(|i| i * i % 11).collect::<Vec<_>>());
    let mut arguments = Arguments::new().with("a", a).with("b", Tensor::from(vec![0_i64; 4]));
    interpret(&kernel, &mut arguments)?;
    Ok(arguments.tensor("b").cloned())
}

#[test]
fn widened_writers_give_what_writers_that_run_everywhere_give() {
    let mut compared = 0;
    for seed in 0..150 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let [first, repeated, last] = [(); 3].map(|()| format!("forall i in RANGE {{ {} }}", block(random, 2, false)));
        let head = ["for trip in 0..2", "for trip in 0..a[-36] % 3", "if a[-39] > 0"].choose(random).unwrap();
        let body = format!("{first}\n{head} {{ {repeated} }}\n{last}");
        match run(&body, ["auto", "0..4", "i", "1"]) {
            Err(error) if error.message.contains("grows with every trip") && head.contains('%') => {}
            widened => {
                let everywhere = run(&body, ["-40..44", "-40..44", "max(-40, min(i, 43))", "0 <= i and i < 4"]);
                assert_eq!(widened.unwrap(), everywhere.unwrap(), "seed {seed}:\n{body}");
                compared += 1;
            }
        }
    }
    assert!(compared > 100, "only {compared} kernels were compared");
}
