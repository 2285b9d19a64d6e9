//! A printer of one's own for the loop IR, here of Python on flat lists.
//!
//! The schedule has no threads or vectors, so a few kinds of statement suffice, and the kernel language spells
//! arithmetic as Python does. Run it with `cargo run --example custom_printer`.

use pleach::Options;
use pleach::expr::{ArrayId, Direction, ExprId, Names, Symbol};
use pleach::lower::ir::{Builtin, Function, Loop, Parameter, Stmt};
use std::error::Error;

const KERNEL: &str = "kernel rows(n: i64, m: i64, in a: f64[n, m], inout total: f64[n]) {
  for j in 0..m, i in 0..n { total[i] += a[i, j] }
}";

const SCHEDULE: &str = "pleach schedule 1\ninterchange total: i, j\n";

struct Python<'a> {
    function: &'a Function,
    lines: Vec<String>,
}

/// The IR's names are not unique, so each gets its number.
impl Names for Python<'_> {
    fn symbol(&self, symbol: Symbol) -> String {
        let Symbol::Local(number) = symbol else { unreachable!("the loop IR has only locals") };
        format!("{}_{number}", self.function.variables[number as usize].name)
    }

    fn array(&self, array: ArrayId) -> String {
        format!("{}_b{}", self.function.buffers[array.index()].name, array.index())
    }

    fn part(&self, number: usize) -> String {
        format!("part{number}")
    }
}

impl Python<'_> {
    fn line(&mut self, depth: usize, text: String) {
        self.lines.push("    ".repeat(depth) + &text);
    }

    /// The texts of some expressions, after the lines that name their long parts.
    fn texts(&mut self, depth: usize, exprs: Vec<ExprId>) -> Vec<String> {
        let shown = self.function.exprs.show(exprs, self);
        shown.parts.into_iter().for_each(|(name, text)| self.line(depth, format!("{name} = {text}")));
        shown.roots
    }

    fn block(&mut self, depth: usize, block: &[Stmt]) -> Result<(), String> {
        block.iter().try_for_each(|statement| self.statement(depth, statement))
    }

    fn statement(&mut self, depth: usize, statement: &Stmt) -> Result<(), String> {
        let texts = self.texts(depth, statement.exprs());
        let line = match statement {
            Stmt::Section(body) => return self.block(depth, body),
            Stmt::Comment(text) => format!("# {text}"),
            Stmt::Let(variable, _) => format!("{} = {}", self.symbol(variable.symbol()), texts[0]),
            // Lists have no addresses, and do not overlap in part.
            Stmt::Builtin(variable, Builtin::Address(_) | Builtin::Overlap(_)) => {
                format!("{} = 0", self.symbol(variable.symbol()))
            }
            Stmt::Store { .. } => format!("{} = {}", texts[1], texts[0]),
            Stmt::Fail(_) => format!("return {}", texts[0]),
            Stmt::If { .. } => format!("if {}:", texts[0]),
            Stmt::For(Loop { variable, direction, .. }) => {
                let (name, sign) =
                    (self.symbol(variable.symbol()), if *direction == Direction::Ascending { '+' } else { '-' });
                format!("for {name} in range({}, ({}) {sign} 1, {sign}({})):", texts[0], texts[1], texts[2])
            }
            other => return Err(format!("this printer has no form for {other:?}")),
        };
        self.line(depth, line);
        let [body, otherwise] = statement.blocks();
        self.block(depth + 1, body)?;
        if !otherwise.is_empty() {
            self.line(depth, "else:".into());
        }
        self.block(depth + 1, otherwise)
    }
}

fn python() -> Result<String, Box<dyn Error>> {
    let options = Options { schedule: Some(SCHEDULE.into()), ..Options::default() };
    let function = &pleach::compile(&pleach::parse(KERNEL)?, &options)?.function;
    let mut printer = Python { function, lines: vec!["f64 = float".into()] };
    let name = |parameter: &Parameter| match *parameter {
        Parameter::Scalar(variable) => printer.symbol(variable.symbol()),
        Parameter::Buffer(buffer) => printer.array(buffer),
    };
    let parameters: Vec<_> = function.parameters.iter().map(name).collect();
    printer.line(0, format!("def {}({}):", function.name, parameters.join(", ")));
    printer.block(1, &function.body)?;
    printer.line(1, "return 0".into());
    Ok(printer.lines.join("\n"))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", python()?);
    Ok(())
}

#[test]
fn the_loops_come_out_in_the_order_of_the_schedule() {
    let text = python().unwrap();
    let indices = text.lines().filter_map(|line| line.trim().strip_prefix("for ")?.split('_').next());
    assert_eq!(Vec::from_iter(indices), ["i", "j"], "{text}");
    assert!(text.contains("def rows(n_0, m_1, a_b0, total_b1):") && text.contains("total_b1[i_"), "{text}");
}
