//! Streams from text to running C: what they mean, how they are scheduled, and that their run time is sound.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "results are compared bit for bit")]
mod common;
mod meaning;
mod random;
mod runtime;
mod schedules;
#[path = "../common/seeds.rs"]
mod seeds;

use common::{Closeness, compare, jit};
use pleach::{Arguments, Executable, Kernel, Options, interpret};

/// Workers start at once, however few the elements.
fn eager() -> Options {
    Options { stress: true, ..Options::default() }
}

fn parse(text: &str) -> Kernel {
    pleach::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn build(kernel: &Kernel, options: &Options) -> Executable {
    let built = Executable::build(kernel, options, &jit());
    built.unwrap_or_else(|error| panic!("{error}\n{}", pleach_syntax::print(kernel)))
}

/// Checks that the C of a kernel whose results depend on no order gives those of the interpreter, which it returns.
#[track_caller]
fn assert_agrees(kernel: &Kernel, options: &Options, inputs: &Arguments) -> Arguments {
    let (executable, mut expected) = (build(kernel, options), inputs.clone());
    interpret(kernel, &mut expected).unwrap();
    for threads in [1, 2, 4, 3, 2] {
        let mut actual = inputs.clone();
        executable.call(&mut actual, threads).unwrap();
        if let Err(fault) = compare(kernel, &expected, &actual, Closeness::Bits) {
            panic!("{fault} on {threads} threads with {options:?}\n{}", pleach_syntax::print(kernel));
        }
    }
    expected
}
