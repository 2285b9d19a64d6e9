//! Dependences, dataflow and the refusals that need them: by example, and against an enumeration of all instances.

mod enumerated;
mod examples;
mod random;
mod refusals;
mod trace;

use pleach_kernel::Diagnostic;
use pleach_scope::{Program, Scope};

/// The program of a kernel with the sizes `n` and `m`, or its refusal.
fn compile(arrays: &str, body: &str) -> Result<Program, Diagnostic> {
    let text = format!("kernel k(n: i64, m: i64, {arrays}) {{\n{body}\n}}");
    let program = Program::new(&pleach_syntax::parse(&text).unwrap_or_else(|error| panic!("{error:?}\n{text}")))?;
    Scope::new(&program).validate()?;
    Ok(program)
}

fn program(arrays: &str, body: &str) -> Program {
    compile(arrays, body).unwrap_or_else(|error| panic!("{error}\n{body}"))
}
