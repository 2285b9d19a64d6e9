//! Prints each section as a function of its own, and the teams and pipelines that run them.
//!
//! A section's buffers are `restrict` parameters. That would be untrue of a function with a barrier in it, across which
//! other threads change the memory. Small functions also keep the C compiler's time linear.

use super::Printer;
use crate::ir::{Builtin, Function, Parameter, Pipeline, Stmt, VariableId, all_statements};
use itertools::Itertools;
use pleach_expr::{ExprId, Node};
use rustc_hash::FxHashSet;

/// A thread's number and the size of its team. Asking OpenMP for them in each section would show in short ones.
pub(super) const TEAM: [&str; 2] = ["pleach_member", "pleach_members"];
/// A team of more lines is not copied.
const MOST_COPIED_LINES: usize = 12;

/// The variables and buffers that a block reads or stores to.
pub(super) fn mentioned(function: &Function, block: &[Stmt], with_targets: bool) -> FxHashSet<Parameter> {
    let (mut roots, mut buffers) = (Vec::new(), Vec::new());
    for statement in all_statements(block) {
        roots.extend(statement.exprs());
        match statement {
            Stmt::Store { target, .. } | Stmt::Bypass { target, .. } if !with_targets => {
                roots.pop();
                roots.extend(function.exprs[*target].operands());
            }
            Stmt::View(view, _) | Stmt::Slot { view, .. } => buffers.push(function.base(*view)),
            Stmt::Builtin(_, Builtin::Address(buffer)) | Stmt::Pipeline(Pipeline::Begin(buffer)) => {
                buffers.push(*buffer)
            }
            Stmt::Prefetch { buffer, .. }
            | Stmt::Push { stream: buffer, .. }
            | Stmt::Builtin(_, Builtin::Ready(buffer) | Builtin::Take(buffer)) => buffers.push(*buffer),
            Stmt::Call { buffers: passed, .. } => buffers.extend(passed),
            _ => {}
        }
    }
    let named = function.exprs.post_order(roots).into_iter().filter_map(|id| match function.exprs[id] {
        Node::Load(buffer, _) => Some(Parameter::Buffer(buffer)),
        ref node => VariableId::of(node).map(Parameter::Scalar),
    });
    named.chain(buffers.into_iter().map(Parameter::Buffer)).collect()
}

/// Those of [`TEAM`] that a block asks for.
fn team_values(block: &[Stmt]) -> impl Iterator<Item = &'static str> {
    let asked = |statement: &Stmt| match statement {
        Stmt::Builtin(_, Builtin::Thread | Builtin::Ready(_) | Builtin::Take(_)) | Stmt::Push { .. } => Some(TEAM[0]),
        Stmt::Builtin(_, Builtin::Threads | Builtin::Share { .. }) | Stmt::Barrier => Some(TEAM[1]),
        _ => None,
    };
    all_statements(block).filter_map(asked).unique().sorted()
}

pub(super) fn can_fail(block: &[Stmt]) -> bool {
    all_statements(block).any(|statement| {
        matches!(
            statement,
            Stmt::Fail(_) | Stmt::Allocate { .. } | Stmt::Slot { .. } | Stmt::Stream { .. } | Stmt::Push { .. }
        )
    })
}

impl Printer<'_> {
    /// The lines that set a thread's treatment of subnormals, and those that restore it.
    pub(super) fn fp_state(&mut self) -> (Vec<String>, Vec<String>) {
        self.runtime.require("fp");
        let mode = if self.function.strict_fp { "& ~PLEACH_FLUSH" } else { "| PLEACH_FLUSH" };
        (
            vec!["const unsigned pleach_fp = pleach_get_fp();".into(), format!("pleach_set_fp(pleach_fp {mode});")],
            vec!["pleach_set_fp(pleach_fp);".into()],
        )
    }

    /// Prints the function of a section, and gives the call of it.
    pub(super) fn outline(&mut self, body: &[Stmt]) -> String {
        let declared: FxHashSet<Parameter> = all_statements(body).filter_map(Stmt::declares).collect();
        let order = |parameter: &Parameter| match *parameter {
            Parameter::Scalar(variable) => (0, variable.0),
            Parameter::Buffer(buffer) => (1, buffer.0),
        };
        let free =
            mentioned(self.function, body, true).difference(&declared).copied().sorted_by_key(order).collect_vec();
        let name = format!("pleach_nest{}", self.sections.len());
        let team = team_values(body).filter(|_| self.in_team).collect_vec();
        let arguments = free.iter().map(|&parameter| self.name_of(parameter)).chain(team.iter().copied()).join(", ");
        let call = format!("{name}({arguments})");
        let declare = |&parameter: &Parameter| {
            // Workers hand what they have stored on to one another.
            let is_stored = matches!(parameter, Parameter::Buffer(id) if !self.function.buffers[id.index()].read_only);
            self.declaration(parameter, if is_stored && self.shared.is_some() { "" } else { "restrict " })
        };
        let mut parameters = free.iter().map(declare).collect_vec();
        parameters.extend(team.iter().map(|name| format!("int64_t {name}")));

        // A team has set the state already, and changing it takes longer than a short row.
        let (opening, mut closing) = if self.in_team { Default::default() } else { self.fp_state() };
        if all_statements(body).any(|statement| matches!(statement, Stmt::Bypass { .. })) {
            closing.push("pleach_drain();".to_owned());
        }
        let (comment, work) = match body {
            [Stmt::Comment(text), work @ ..] => (format!("/* {} */", text.replace("*/", "* /")), work),
            _ => (String::new(), body),
        };
        let text = self.function_body(work, opening, closing);
        let head = super::signature(&format!("__attribute__((noinline)) static int {name}"), &parameters);
        self.sections.push(format!("{comment}\n{head} {text}"));
        call
    }

    pub(super) fn section(&mut self, body: &[Stmt]) {
        let call = self.outline(body);
        let line = match (self.frame.team, can_fail(body)) {
            (Some(true), _) => format!("if (!pleach_failed(&status)) pleach_report(&status, {call});"),
            (None, true) => format!("if ((status = {call})) goto done;"),
            _ => format!("{call};"),
        };
        self.line(line);
    }

    pub(super) fn pipeline(&mut self, step: &Pipeline, operands: &[ExprId]) {
        self.runtime.require("pipeline");
        let function = match step {
            Pipeline::Begin(progress) => {
                self.frame.pipeline = format!("pleach_pipeline{}", progress.0);
                let line = format!(
                    "pleach_pipeline {} = {{.progress = {}}};",
                    self.frame.pipeline,
                    self.buffers[progress.index()]
                );
                return self.line(line);
            }
            Pipeline::Row { .. } => "row",
            Pipeline::Await(_) => "await",
            Pipeline::Post(_) => "post",
        };
        let operands = operands.iter().map(|&operand| self.expr(operand).text).join(", ");
        self.line(format!("pleach_{function}(&{}, {operands});", self.frame.pipeline));
    }

    pub(super) fn team(&mut self, worthwhile: ExprId, body: &[Stmt]) {
        let can_fail = can_fail(body);
        self.runtime.require("threads");
        let (condition, (opening, closing)) = (self.expr(worthwhile).text, self.fp_state());
        let outside = std::mem::take(&mut self.frame.text);
        (self.frame.team, self.in_team) = (Some(can_fail), true);
        self.block(body);
        (self.frame.team, self.in_team) = (None, false);
        let work = std::mem::replace(&mut self.frame.text, outside);
        let run = |this: &mut Self, head: &str, values: [&str; 2]| {
            let define = |name| format!("const int64_t {name} = {};", values[usize::from(name != TEAM[0])]);
            this.line(head);
            opening
                .iter()
                .cloned()
                .chain(team_values(body).map(define))
                .for_each(|line| this.line(format!("  {line}")));
            this.frame.text.push_str(&work);
            closing.iter().for_each(|line| this.line(format!("  {line}")));
        };
        let together = ["pleach_thread()", "pleach_threads()"];
        // Even a team of one takes a microsecond or two to start, so work that needs nothing of OpenMP's gets a copy.
        let needs_team =
            |it: &Stmt| matches!(it, Stmt::InTurn(_) | Stmt::Pipeline(_) | Stmt::Push { .. } | Stmt::Consume(_));
        let lines = work.lines().filter(|line| !line.contains(crate::trace::TAG)).count();
        if all_statements(body).any(needs_team) || lines > MOST_COPIED_LINES {
            self.line(format!("#pragma omp parallel if({condition})"));
        } else {
            run(self, &format!("if (!({condition})) {{"), ["0", "1"]);
            self.line("} else");
            self.line("#pragma omp parallel");
        }
        run(self, "{", together);
        self.line("}");
        if can_fail {
            self.runtime.require("report");
            self.line("if (status) goto done;");
        }
    }
}
