//! The loop IR as pseudo-code. `a[i +: 8]` is a vector of eight neighbours, and `x.2` a second variable called `x`.

use super::Outline;
use super::equations::named_parts;
use itertools::Itertools;
use pleach_expr::{ArrayId, Direction, ExprId, Names, Shown, Symbol};
use pleach_lower::ir::{
    BufferKind, Builtin, Fetch, Function, Loop, Parameter, Pipeline, Stmt, Trips, VariableId, VariableKind, Workers,
};
use std::collections::HashMap;

/// The statements of a function.
pub fn loops(function: &Function) -> Outline {
    let mut printer = Printer { function, names: HashMap::new(), in_scope: HashMap::new() };
    let parameters = function.parameters.iter().map(|&parameter| printer.declare(parameter)).collect_vec();
    Outline::new("loops", format!("function {}({})", function.name, parameters.join(", ")))
        .field("kernel", &function.name)
        .field("parameters", parameters)
        .field("strict_fp", function.strict_fp)
        .note(function.strict_fp.then_some("strict floating point"))
        .field("failures", function.failures.iter().map(|failure| &failure.message).collect_vec())
        .with(printer.block(&function.body))
}

struct Printer<'a> {
    function: &'a Function,
    names: HashMap<Parameter, String>,
    /// How many things in scope wished for each name.
    in_scope: HashMap<&'a str, usize>,
}

impl Names for Printer<'_> {
    fn symbol(&self, symbol: Symbol) -> String {
        if let Symbol::Local(number) = symbol {
            self.name(Parameter::Scalar(VariableId(number)))
        } else {
            symbol.to_string()
        }
    }

    fn array(&self, array: ArrayId) -> String {
        self.name(Parameter::Buffer(array))
    }

    fn element(&self, array: ArrayId, operands: &[ExprId], texts: &[String]) -> String {
        let separator = match self.function.fetch(operands) {
            Fetch::Strided(..) => {
                return format!("{}[{} +: {} by {}]", self.array(array), texts[0], texts[1], texts[2]);
            }
            Fetch::Lanes(_) => " +: ",
            _ => " if ",
        };
        format!("{}[{}]", self.array(array), texts.join(separator))
    }
}

impl<'a> Printer<'a> {
    fn name(&self, of: Parameter) -> String {
        self.names.get(&of).cloned().unwrap_or_else(|| self.wish(of).to_owned())
    }

    fn wish(&self, of: Parameter) -> &'a str {
        let name = match of {
            Parameter::Scalar(id) => &self.function.variables[id.index()].name,
            Parameter::Buffer(id) => &self.function.buffers[id.index()].name,
        };
        if name.is_empty() { "v" } else { name }
    }

    fn ty(&self, of: Parameter) -> String {
        match of {
            Parameter::Scalar(id) => match &self.function.variables[id.index()] {
                variable if variable.lanes == 1 => variable.ty.to_string(),
                variable => format!("{}x{}", variable.ty, variable.lanes),
            },
            Parameter::Buffer(id) => format!("{}[]", self.function.buffers[id.index()].ty),
        }
    }

    /// Gives `what` a name that hides no other, and tells it with its type.
    fn declare(&mut self, what: Parameter) -> String {
        let wish = self.wish(what);
        let count = self.in_scope.entry(wish).and_modify(|count| *count += 1).or_insert(1);
        self.names.insert(what, if *count == 1 { wish.to_owned() } else { format!("{wish}.{count}") });
        format!("{}: {}", self.name(what), self.ty(what))
    }

    fn forget(&mut self, what: Parameter) {
        self.in_scope.entry(self.wish(what)).and_modify(|count| *count -= 1);
    }

    fn block(&mut self, block: &[Stmt]) -> Vec<Outline> {
        let entries = block.iter().flat_map(|statement| self.statement(statement)).collect();
        let lasting = block.iter().filter(|statement| !matches!(statement, Stmt::For(_)));
        lasting.filter_map(Stmt::declares).for_each(|what| self.forget(what));
        entries
    }

    /// The entry of a statement, and that of its `else`.
    fn statement(&mut self, statement: &Stmt) -> Vec<Outline> {
        let Shown { roots, parts } = self.function.exprs.show(statement.exprs(), self);
        let declared = statement.declares().map(|what| self.declare(what)).unwrap_or_default();
        let mut head = self.head(statement, &declared, &roots).with(named_parts(parts));
        if let Some(what) = statement.declares() {
            head = head.field("name", self.name(what)).field("type", self.ty(what));
        }
        let [body, otherwise] = statement.blocks().map(|block| self.block(block));
        if let Stmt::For(counted) = statement {
            self.forget(Parameter::Scalar(counted.variable));
        }
        let otherwise = (!otherwise.is_empty()).then(|| Outline::new("else", "else").with(otherwise));
        [head.with(body)].into_iter().chain(otherwise).collect()
    }

    /// A statement without its blocks, given what it declares and the texts of its expressions.
    fn head(&self, statement: &Stmt, declared: &str, texts: &[String]) -> Outline {
        let entry = |kind, label: String, fields: &[&str]| {
            fields.iter().zip(texts).fold(Outline::new(kind, label), |outline, (name, text)| outline.field(name, text))
        };
        let word = |kind| Outline::new(kind, kind);
        let base = |view| self.array(self.function.base(view));
        let failing =
            |outline: Outline, code: usize| outline.field("failure", code).note([format!("else fail {code}")]);
        match *statement {
            Stmt::Comment(ref words) => Outline::new("comment", format!("# {}", words.replace(char::is_control, " "))),
            Stmt::Let(id, _) => {
                let keyword =
                    if self.function.variables[id.index()].kind == VariableKind::Mutable { "var" } else { "let" };
                entry(keyword, format!("{keyword} {declared} = {}", texts[0]), &["value"])
            }
            Stmt::Builtin(_, ref builtin) => {
                let (name, arguments) = self.builtin(builtin, texts);
                let outline = Outline::new("builtin", format!("let {declared} = {name}({})", arguments.join(", ")));
                outline.field("function", name).field("arguments", arguments)
            }
            Stmt::Store { .. } => entry("store", format!("{} = {}", texts[1], texts[0]), &["value", "target"]),
            Stmt::Bypass { .. } => {
                let label = format!("{} = {}, past the caches if {}", texts[2], texts[0], texts[1]);
                entry("bypass", label, &["value", "when", "target"])
            }
            Stmt::If { .. } => entry("if", format!("if {}", texts[0]), &["condition"]),
            Stmt::For(Loop { variable, direction, trips, .. }) => {
                let way = if direction == Direction::Ascending { "to" } else { "down to" };
                let step = if texts[2] == "1" { String::new() } else { format!(" step {}", texts[2]) };
                let label = format!("for {} = {} {way} {}{step}", self.symbol(variable.symbol()), texts[0], texts[1]);
                let trips = match trips {
                    Trips::Any => None,
                    Trips::Some => Some("at least one".into()),
                    Trips::Few => Some("few".into()),
                };
                entry("for", label, &["first", "last", "step"])
                    .field("direction", direction)
                    .told("trips", "trips:", trips)
            }
            Stmt::Fail(code) => {
                let known =
                    self.function.exprs.affine(code).and_then(|form| usize::try_from(form.as_constant()? - 1).ok());
                let failure = known.and_then(|position| self.function.failures.get(position));
                entry("fail", format!("fail {}", texts[0]), &["code"]).note(failure.map(|failure| &failure.message))
            }
            Stmt::View(view, _) => {
                entry("view", format!("view {declared} = {} + {}", base(view), texts[0]), &["offset"])
                    .field("base", base(view))
            }
            Stmt::At(..) => entry("at", format!("buffer {declared} at {}", texts[0]), &["address"]),
            Stmt::Prefetch { buffer, .. } => {
                entry("prefetch", format!("prefetch {}[{}]", base(buffer), texts[0]), &["index"])
                    .field("base", base(buffer))
            }
            Stmt::Local(buffer) => {
                let kind = if let BufferKind::Table(_) = self.function.buffers[buffer.index()].kind {
                    "table"
                } else {
                    "local"
                };
                Outline::new(kind, format!("{kind} {declared}"))
            }
            Stmt::Allocate { zeroed, failure, .. } => {
                let label = format!("allocate {declared} of {}{}", texts[0], if zeroed { " zeros" } else { "" });
                failing(entry("allocate", label, &["count"]).field("zeroed", zeroed), failure)
            }
            Stmt::Slot { view, failure, .. } => {
                let outline = Outline::new("slot", format!("slot {declared} = {}({})", base(view), texts.join(", ")));
                failing(outline.field("base", base(view)).field("key", texts), failure)
            }
            Stmt::Team { .. } => entry("team", format!("team if {}", texts[0]), &["worthwhile"]),
            Stmt::Call { ref name, ref buffers, .. } => {
                let arguments =
                    texts.iter().cloned().chain(buffers.iter().map(|&buffer| self.array(buffer))).collect_vec();
                let outline = Outline::new("call", format!("call {name}({})", arguments.join(", ")));
                outline.field("function", name).field("arguments", arguments)
            }
            Stmt::Atomic { op, .. } => {
                entry("atomic", format!("atomic {} {}= {}", texts[1], op.name(), texts[0]), &["value", "target"])
                    .field("operator", op.name())
            }
            Stmt::Stream { failure, .. } => failing(Outline::new("stream", format!("stream {declared}")), failure),
            Stmt::Push { stream, failure, .. } => {
                let outline = entry("push", format!("push {}, {}", base(stream), texts[0]), &["value"]);
                failing(outline.field("stream", base(stream)), failure)
            }
            Stmt::Consume(Workers { stream, ref shared, .. }) => {
                let label = format!("consume {} workers {} chunk {}", base(stream), texts[0], texts[1]);
                entry("consume", label, &["workers", "chunk", "eager"])
                    .field("stream", base(stream))
                    .note([format!("at once if {}", texts[2])])
                    .listed("shared", "shares", shared.iter().copied().map(base))
            }
            Stmt::Pipeline(Pipeline::Begin(progress)) => {
                Outline::new("pipeline", format!("pipeline in {}", self.array(progress)))
            }
            Stmt::Pipeline(Pipeline::Row { .. }) => {
                entry("row", format!("row of tasks {}", texts.join(" to ")), &["first", "last"])
            }
            Stmt::Pipeline(Pipeline::Await(_)) => entry("await", format!("await {}", texts[0]), &["stage"]),
            Stmt::Pipeline(Pipeline::Post(_)) => entry("post", format!("post {}", texts[0]), &["stage"]),
            Stmt::Repeat(_) => word("repeat"),
            Stmt::Probe(_) => word("probe"),
            Stmt::Break => word("break"),
            Stmt::Section(_) => word("section"),
            Stmt::Barrier => word("barrier"),
            Stmt::InTurn(_) => word("in_turn"),
        }
    }

    fn builtin(&self, builtin: &Builtin, texts: &[String]) -> (&'static str, Vec<String>) {
        match builtin {
            Builtin::Thread => ("thread", Vec::new()),
            Builtin::Threads => ("threads", Vec::new()),
            Builtin::MostThreads => ("most_threads", Vec::new()),
            Builtin::Ready(stream) => ("ready", vec![self.array(*stream)]),
            Builtin::Take(stream) => ("take", vec![self.array(*stream)]),
            Builtin::Claim(_) => ("claim", texts.to_vec()),
            Builtin::Share { .. } => ("share", texts.to_vec()),
            Builtin::Address(buffer) => ("address", vec![self.array(*buffer)]),
            Builtin::Overlap(ranges) => {
                let ranges = ranges.iter().zip(texts.chunks(2));
                (
                    "overlap",
                    ranges.map(|(range, texts)| format!("{} -> {}", texts.join(" +: "), range.failure)).collect(),
                )
            }
            Builtin::Window(_) => ("window", texts.to_vec()),
            Builtin::Ramp(_) => ("ramp", texts.to_vec()),
            Builtin::Fold(op, _) => ("fold", vec![op.name().to_owned(), texts[0].clone()]),
        }
    }
}
