//! Prints statements, and the declarations that they make.

use super::Printer;
use super::autovector::must_stay_scalar;
use super::expr::{Binding, Code, Size};
use super::runtime::scalar_type;
use super::section::{TEAM, can_fail};
use crate::ir::{BufferKind, Builtin, Loop, Parameter, Stmt, Trips, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{ArrayId, Direction, ExprId, Node, Type};

/// A loop with more statements hides its counter, since GCC takes quadratic time to choose counters for addresses.
const MOST_IN_LOOP: usize = 160;
/// The same for a loop of few trips, whose speed matters little.
const MOST_IN_EDGE: usize = 48;

/// The C function being printed.
#[derive(Default)]
pub(super) struct Frame {
    pub text: String,
    indent: usize,
    /// What stands before the first statement, and what after `done`.
    pub opening: Vec<String>,
    pub closing: Vec<String>,
    /// Whether the block is run by a team, and whether that team can fail.
    pub team: Option<bool>,
    /// The name of the state of the latest pipeline.
    pub pipeline: String,
    /// Whether the caller's workspace has been checked.
    pub has_room: bool,
}

impl Printer<'_> {
    pub(super) fn line(&mut self, line: impl AsRef<str>) {
        self.line_of(&[line.as_ref()]);
    }

    fn line_of(&mut self, parts: &[&str]) {
        (0..self.frame.indent).for_each(|_| self.frame.text.push_str("  "));
        self.frame.text.extend(parts.iter().copied());
        self.frame.text.push('\n');
    }

    /// The braces and statements of a function, which returns a result code.
    pub(super) fn function_body(&mut self, block: &[Stmt], opening: Vec<String>, closing: Vec<String>) -> String {
        let outer = std::mem::replace(&mut self.frame, Frame { opening, closing, ..Frame::default() });
        self.block(block);
        let Frame { text, opening, closing, .. } = std::mem::replace(&mut self.frame, outer);
        let lines = |lines: Vec<String>| lines.iter().map(|line| format!("  {line}\n")).collect::<String>();
        match can_fail(block) {
            true => format!(
                "{{\n  int status = 0;\n{}{text}done:\n{}  return status;\n}}\n",
                lines(opening),
                lines(closing)
            ),
            false => format!("{{\n{}{text}{}  return 0;\n}}\n", lines(opening), lines(closing)),
        }
    }

    pub(super) fn block(&mut self, block: &[Stmt]) {
        let mark = self.names.enter();
        self.frame.indent += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.frame.indent -= 1;
        self.names.leave(mark);
    }

    fn braces(&mut self, head: &str, block: &[Stmt]) {
        self.line(format!("{head} {{").trim_start());
        self.block(block);
        self.line("}");
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Comment(text) => self.line(format!("/* {} */", text.replace("*/", "* /"))),
            Stmt::Probe(probe) => self.probe(probe),
            Stmt::Let(variable, value) => {
                let value = self.expr(*value);
                self.define(*variable, value);
            }
            Stmt::Builtin(variable, builtin) => {
                let value = self.builtin(*variable, builtin);
                self.define(*variable, value);
            }
            Stmt::Store { target, value } => self.store(*target, *value),
            Stmt::Bypass { target, value, when } => self.bypass(*target, *value, *when),
            Stmt::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            Stmt::For(counted) => self.counted(counted),
            Stmt::Repeat(body) => self.braces("for (;;)", body),
            Stmt::Break => self.line("break;"),
            Stmt::Fail(code) => {
                let failure = self.failure(*code);
                self.line(failure);
            }
            Stmt::View(view, offset) => {
                let offset = self.expr(*offset).at(Binding::Product);
                self.runtime.require("pinned");
                let base = &self.buffers[self.function.base(*view).index()];
                self.point(*view, &format!("PLEACH_PINNED({base} + {offset})"));
            }
            Stmt::At(buffer, address) => {
                let address = self.expr(*address).at(Binding::Prefix);
                self.point(*buffer, &format!("(void *)(uintptr_t){address}"));
            }
            Stmt::Prefetch { buffer, index, is_near } => {
                let index = self.expr(*index).at(Binding::Product);
                let writes = u8::from(!self.function.buffers[buffer.index()].read_only);
                let hint = if *is_near { format!("{writes}") } else { "0, 2".to_owned() };
                self.line(format!("__builtin_prefetch({} + {index}, {hint});", self.buffers[buffer.index()]));
            }
            Stmt::Local(buffer) => self.local(*buffer),
            Stmt::Allocate { buffer, count, zeroed, failure } => {
                let block = format!("pleach_block{}", buffer.0);
                let (count, size) =
                    (self.expr(*count).at(Binding::Prefix), self.function.buffers[buffer.index()].ty.size());
                self.frame.opening.push(format!("void *{block} = 0;"));
                self.frame.closing.push(format!("__builtin_free({block});"));
                let memory = self.allocation(*buffer, &block, &format!("(uint64_t){count}*{size}"), *zeroed);
                self.point_or_fail(*buffer, &memory, *failure);
            }
            Stmt::Slot { view, key, failure } => {
                let (table, rank) = (self.buffers[self.function.base(*view).index()].clone(), key.len());
                let key = key.iter().map(|&part| self.expr(part).text).join(", ");
                self.point_or_fail(
                    *view,
                    &format!("pleach_look_up({table}, {rank}, (const int64_t[]){{{key}}})"),
                    *failure,
                );
            }
            Stmt::Section(body) => self.section(body),
            Stmt::Team { worthwhile, body } => self.team(*worthwhile, body),
            Stmt::Atomic { target, op, value } => self.atomic(*target, *op, *value),
            Stmt::Stream { stream, failure } => self.open(*stream, *failure),
            Stmt::Push { stream, value, failure } => self.push(*stream, *value, *failure),
            Stmt::Consume(workers) => self.workers(workers),
            Stmt::Pipeline(step) => self.pipeline(step, &statement.exprs()),
            Stmt::Barrier => self.line("pleach_barrier(pleach_members);"),
            Stmt::InTurn(body) => {
                self.line("#pragma omp for ordered schedule(static, 1) nowait");
                self.line("for (int pleach_turn = 0; pleach_turn < pleach_threads(); pleach_turn++)");
                self.line("#pragma omp ordered");
                self.braces("", body);
            }
            Stmt::Call { name, scalars, buffers } if self.function.blocks.is_some() => {
                self.transfer(name, scalars, buffers[0])
            }
            Stmt::Call { name, scalars, buffers } => {
                let values = scalars.iter().map(|scalar| self.expr(scalar.2).text).collect_vec();
                let arguments =
                    values.iter().chain(buffers.iter().map(|buffer| &self.buffers[buffer.index()])).join(", ");
                self.line(format!("{}({arguments});", self.externals[name]));
            }
        }
        if let Some(name) =
            statement.declares().filter(|name| !self.read.contains(name) && !matches!(statement, Stmt::For(_)))
        {
            self.line(format!("(void){};", self.name_of(name)));
        }
    }

    pub(super) fn name_of(&self, parameter: Parameter) -> &str {
        match parameter {
            Parameter::Scalar(variable) => &self.variables[variable.index()].text,
            Parameter::Buffer(buffer) => &self.buffers[buffer.index()],
        }
    }

    /// Names a variable whose value has this size.
    pub(super) fn name_variable(&mut self, id: VariableId, size: Size) {
        let variable = &self.function.variables[id.index()];
        let size = match variable.kind {
            VariableKind::Constant => size,
            VariableKind::Mutable => Size::ANY,
            VariableKind::Bounded(limit) => Size::AtMost(limit as f64),
            VariableKind::Offset => Size::Offset,
        };
        self.variables[id.index()] =
            Code::new(self.names.declare(&variable.name), Binding::Atom, variable.lanes).sized(size);
    }

    pub(super) fn name_buffer(&mut self, id: ArrayId) {
        self.buffers[id.index()] = self.names.declare(&self.function.buffers[id.index()].name);
    }

    /// The C declaration of a parameter or a pointer, with `qualifier` after the star.
    pub(super) fn declaration(&mut self, parameter: Parameter, qualifier: &str) -> String {
        let name = self.name_of(parameter).to_owned();
        match parameter {
            Parameter::Scalar(id) => {
                let variable = &self.function.variables[id.index()];
                let ty = if variable.lanes > 1 && self.variables[id.index()].narrow { Type::I32 } else { variable.ty };
                self.runtime.type_name(self.shape(ty, variable.lanes)) + " " + &name
            }
            Parameter::Buffer(id) => match &self.function.buffers[id.index()] {
                buffer if matches!(buffer.kind, BufferKind::Table(_)) => format!("pleach_table *{name}"),
                buffer if buffer.kind == BufferKind::Stream => format!("pleach_stream *{name}"),
                buffer => format!(
                    "{}{} *{qualifier}{name}",
                    if buffer.read_only { "const " } else { "" },
                    scalar_type(buffer.ty)
                ),
            },
        }
    }

    fn define(&mut self, id: VariableId, value: Code) {
        let variable = &self.function.variables[id.index()];
        let narrow = value.narrow && variable.kind != VariableKind::Mutable;
        let value = self.spread(value, if narrow { Type::I32 } else { variable.ty }, variable.lanes);
        self.name_variable(id, value.size);
        self.variables[id.index()].narrow = narrow;
        let qualifier = if variable.kind == VariableKind::Mutable { "" } else { "const " };
        let declaration = self.declaration(Parameter::Scalar(id), "");
        self.line_of(&[qualifier, &declaration, " = ", &value.text, ";"]);
    }

    fn point(&mut self, buffer: ArrayId, address: &str) {
        self.name_buffer(buffer);
        let declaration = self.declaration(Parameter::Buffer(buffer), "const ");
        self.line(format!("{declaration} = {address};"));
    }

    pub(super) fn point_or_fail(&mut self, buffer: ArrayId, address: &str, failure: usize) {
        self.point(buffer, address);
        self.line(format!("if (!{}) {{ status = {failure}; goto done; }}", self.buffers[buffer.index()]));
    }

    fn local(&mut self, id: ArrayId) {
        let buffer = &self.function.buffers[id.index()];
        if let BufferKind::Table(_) = buffer.kind {
            self.runtime.require("table");
            let name = format!("pleach_table{}", id.0);
            self.frame.opening.push(format!("pleach_table {name}[1] = {{{{0, 0, 0}}}};"));
            self.frame.closing.push(format!("__builtin_free({name}->entries);"));
            self.buffers[id.index()] = name;
        } else {
            self.name_buffer(id);
            let (aligned, length) =
                if let BufferKind::Stack(length) = buffer.kind { ("_Alignas(64) ", length) } else { ("", 1) };
            self.line(format!("{aligned}{} {}[{length}] = {{0}};", scalar_type(buffer.ty), self.buffers[id.index()]));
        }
    }

    fn builtin(&mut self, variable: VariableId, builtin: &Builtin) -> Code {
        let variable = &self.function.variables[variable.index()];
        let [member, members] = if self.in_team { TEAM } else { ["pleach_thread()", "pleach_threads()"] };
        let (part, text, size) = match builtin {
            Builtin::Thread => (Some("threads"), member.to_owned(), Size::AtMost(i32::MAX.into())),
            Builtin::Threads => (Some("threads"), members.to_owned(), Size::AtMost(i32::MAX.into())),
            Builtin::MostThreads => {
                (Some("threads"), "pleach_most_threads()".to_owned(), Size::AtMost(i32::MAX.into()))
            }
            Builtin::Ready(stream) => (None, self.ready(*stream), Size::ANY),
            Builtin::Take(stream) => return self.take(*stream),
            Builtin::Claim(place) => {
                (None, format!("pleach_claim(&{}, {})", self.frame.pipeline.clone(), self.expr(*place).text), Size::ANY)
            }
            Builtin::Share { total, part } => {
                let (total, part) = (self.expr(*total), self.expr(*part));
                (Some("share"), format!("pleach_share({}, {}, {members})", total.text, part.text), total.size)
            }
            Builtin::Address(buffer) => {
                (None, format!("(int64_t)(uintptr_t){}", self.buffers[buffer.index()]), Size::ANY)
            }
            Builtin::Overlap(ranges) => {
                let row = |range: &crate::ir::AddressRange| {
                    format!(
                        "\n    {{{}, {}, {}}}",
                        self.expr(range.start).text,
                        self.expr(range.bytes).text,
                        range.failure
                    )
                };
                let rows = ranges.iter().map(row).join(",");
                (
                    Some("overlap"),
                    format!("pleach_overlap({}, (const int64_t[][3]){{{rows}}})", ranges.len()),
                    Size::ANY,
                )
            }
            Builtin::Window(shift) => {
                let function = self.runtime.function("window", "window", self.shape(Type::Bool, variable.lanes));
                (None, format!("{function}({})", self.expr(*shift).text), Size::ANY)
            }
            Builtin::Ramp(first) => {
                let function = self.runtime.function("ramp", "ramp", self.shape(variable.ty, variable.lanes));
                (None, format!("{function}({})", self.expr(*first).text), Size::ANY)
            }
            Builtin::Fold(op, vector) => {
                let vector = self.expr(*vector);
                return self.fold(*op, variable.ty, vector);
            }
        };
        part.inspect(|part| self.runtime.require(part));
        Code::new(text, Binding::Prefix, variable.lanes).sized(size)
    }

    fn store(&mut self, target: ExprId, value: ExprId) {
        let (function, value) = (self.function, self.expr(value));
        let lanes = function.own_lanes(&function.exprs[target]);
        let line = match function.exprs[target] {
            Node::Load(buffer, ref operands) if lanes > 1 => {
                let (ty, place) = (function.buffers[buffer.index()].ty, self.element(target));
                let value = self.spread(value, ty, lanes);
                self.move_lanes(place, function.fetch(operands), ty, Some(value)).text
            }
            Node::Load(buffer, _) if self.is_shared(buffer) => self.publish(target, &value),
            Node::Load(..) => format!("{} = {}", self.element(target).text, value.text),
            ref node => {
                let id = VariableId::of(node).expect("a target is an element or a variable");
                let value = self.spread(value, function.variables[id.index()].ty, lanes);
                format!("{} = {}", self.variables[id.index()].text, value.text)
            }
        };
        self.line(line + ";");
    }

    fn failure(&mut self, code: ExprId) -> String {
        format!("{{ status = {}; goto done; }}", self.expr(code).text)
    }

    fn branch(&mut self, condition: ExprId, then: &[Stmt], otherwise: &[Stmt]) {
        let head = format!("if ({})", self.expr(condition).text);
        match (then, otherwise) {
            ([Stmt::Fail(code)], []) => {
                let failure = self.failure(*code);
                self.line(format!("{head} {failure}"));
            }
            (_, []) => self.braces(&head, then),
            _ => {
                self.line(format!("{head} {{"));
                self.block(then);
                self.braces("} else", otherwise);
            }
        }
    }

    fn counted(&mut self, counted: &Loop) {
        let [first, last, step] = [counted.first, counted.last, counted.step].map(|id| self.expr(id));
        let mark = self.names.enter();
        self.name_variable(counted.variable, first.size.combine(last.size, f64::max));
        let name = self.name_of(Parameter::Scalar(counted.variable)).to_owned();
        let (relation, sign, at_edge) = match counted.direction {
            Direction::Ascending => ("<=", "+", "> INT64_MAX -"),
            Direction::Descending => (">=", "-", "< INT64_MIN +"),
        };
        let advance =
            if step.text == "1" { format!("{name}{sign}{sign}") } else { format!("{name} {sign}= {}", step.text) };
        let head =
            format!("for (int64_t {name} = {}; {name} {relation} {}; {advance})", first.text, last.at(Binding::Sum));
        if counted.trips == Trips::Few {
            self.line("#pragma GCC unroll 1");
        }
        self.line(format!("{head} {{"));
        if must_stay_scalar(self.function, counted) {
            self.runtime.require("scalar");
            self.line("  PLEACH_SCALAR;");
        }
        if counted.body.len() > if counted.trips == Trips::Few { MOST_IN_EDGE } else { MOST_IN_LOOP } {
            self.runtime.require("hidden");
            self.line(format!("  PLEACH_HIDDEN({name});"));
        }
        self.block(&counted.body);
        // The value after the last must not overflow. An ascending loop by ones stops at the end of its range.
        if !last.size.combine(step.size, |a, b| a + b).fits() && (sign, &*step.text) != ("+", "1") {
            self.line(format!("  if ({name} {at_edge} {}) break;", step.at(Binding::Product)));
        }
        self.line("}");
        self.names.leave(mark);
    }
}
