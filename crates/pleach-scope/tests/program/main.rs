//! Flattening, accesses, bounds and widening: by example, and against the interpreter on random kernels.

mod accesses;
mod bounds;
mod execution;
mod flattening;
mod widening;

use itertools::Itertools;
use pleach_expr::{Symbol, Value};
use pleach_kernel::{Diagnostic, Kernel};
use pleach_scope::{Equation, Program};
use pleach_space::Set;

/// A kernel with the sizes `n` and `m`.
fn kernel(arrays: &str, body: &str) -> Kernel {
    let text = format!("kernel k(n: i64, m: i64, {arrays}) {{\n{body}\n}}");
    pleach_syntax::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn program(arrays: &str, body: &str) -> Program {
    Program::new(&kernel(arrays, body)).unwrap_or_else(|error| panic!("{error}\n{body}"))
}

fn refusal(arrays: &str, body: &str) -> Diagnostic {
    Program::new(&kernel(arrays, body)).expect_err(body)
}

/// The name of what an equation writes.
fn target<'p>(program: &'p Program, equation: &Equation) -> &'p str {
    equation.accesses.last().filter(|last| last.mode.writes()).map_or("", |last| &program[last.array].name)
}

fn writers<'p>(program: &'p Program, name: &str) -> Vec<&'p Equation> {
    program.equations.iter().filter(|equation| target(program, equation) == name).collect()
}

/// A program at given `n` and `m`.
struct Sized<'p> {
    program: &'p Program,
    params: Vec<i64>,
}

fn at(program: &Program, n: i64, m: i64) -> Sized<'_> {
    let mut sized = Sized { program, params: vec![n, m] };
    for param in &program.params[2..] {
        sized.params.push(sized.integer(param.derived.expect("only `n` and `m` are arguments")));
    }
    sized
}

impl Sized<'_> {
    fn value(&self, symbol: Symbol, point: &[i64]) -> i64 {
        match symbol {
            Symbol::Param(number) => self.params[number as usize],
            Symbol::Index(depth) => point[depth as usize],
            _ => point[point.len() - 1],
        }
    }

    fn integer(&self, id: pleach_expr::ExprId) -> i64 {
        match self.program.exprs.evaluate(id, |symbol| Value::Int(self.value(symbol, &[]))) {
            Ok(Value::Int(value)) => value,
            other => panic!("a size is {other:?}"),
        }
    }

    /// Whether `set` holds the indices in `point`, whose last value also stands for a coordinate.
    fn holds(&self, set: &Set, point: &[i64]) -> bool {
        set.contains(&|symbol| self.value(symbol, point).into())
    }

    /// The points of a domain near the origin, in ascending order.
    fn points(&self, equation: &Equation) -> Vec<Vec<i64>> {
        let near = (0..equation.depth()).map(|_| -8..12).multi_cartesian_product();
        near.filter(|point| self.holds(&equation.domain, point)).collect()
    }

    /// The indices at which each writer of `name` runs, for writers in one loop.
    fn indices(&self, name: &str) -> Vec<Vec<i64>> {
        writers(self.program, name).into_iter().map(|writer| self.points(writer).concat()).collect()
    }

    fn is_refused(&self) -> bool {
        self.program.requirements.iter().any(|requirement| self.holds(&requirement.violated, &[]))
    }
}

/// How many subscripts must be tested while running.
fn checks(program: &Program) -> usize {
    let accesses = program.equation_ids().flat_map(|equation| program.accesses(equation));
    accesses
        .map(|(id, access)| (0..access.subscripts.len()).filter(|&axis| program.needs_check(id, axis)).count())
        .sum()
}
