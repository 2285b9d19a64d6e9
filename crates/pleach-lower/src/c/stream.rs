//! Prints streams, their workers, and the accesses of memory that threads share. `streams.c` has what these call.

use super::Printer;
use super::expr::{Binding, Code, widened};
use super::runtime::Shape;
use super::section::TEAM;
use crate::ir::Workers;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Type};

impl Printer<'_> {
    /// The name of a run-time function for the elements of a buffer.
    fn typed(&mut self, part: &'static str, buffer: ArrayId) -> String {
        self.runtime.function(part, part, Shape { ty: self.function.buffers[buffer.index()].ty, lanes: 1 })
    }

    /// A stream and the number of the running thread's queue in it, as arguments.
    fn queue(&self, stream: ArrayId) -> String {
        format!("{}, {}", self.buffers[stream.index()], if self.in_team { TEAM[0] } else { "0" })
    }

    pub(super) fn open(&mut self, stream: ArrayId, failure: usize) {
        self.runtime.require("stream");
        let (handle, size) = (format!("pleach_stream{}", stream.0), self.function.buffers[stream.index()].ty.size());
        self.frame.opening.push(format!("pleach_stream *{handle} = 0;"));
        self.frame.closing.push(format!("pleach_close({handle});"));
        self.point_or_fail(stream, &format!("{handle} = pleach_open({size})"), failure);
    }

    pub(super) fn push(&mut self, stream: ArrayId, value: ExprId, failure: usize) {
        let call = format!("{}({}, {})", self.typed("push", stream), self.queue(stream), self.expr(value).text);
        self.line(format!("if (!{call}) {{ status = {failure}; goto done; }}"));
    }

    pub(super) fn ready(&mut self, stream: ArrayId) -> String {
        if self.shared.is_some() {
            return format!("pleach_ready({})", self.queue(stream));
        }
        self.runtime.require("collect");
        format!("pleach_collect({})", self.buffers[stream.index()])
    }

    pub(super) fn take(&mut self, stream: ArrayId) -> Code {
        let element = Code::new(format!("{}({})", self.typed("take", stream), self.queue(stream)), Binding::Atom, 1);
        if self.function.buffers[stream.index()].ty == Type::I32 { widened(&element) } else { element }
    }

    pub(super) fn workers(&mut self, workers: &Workers) {
        self.runtime.require("workers");
        let [most, chunk, eager] = [workers.most, workers.chunk, workers.eager].map(|it| self.expr(it).text);
        (self.in_team, self.shared) = (true, Some(workers.shared.clone()));
        let call = self.outline(&workers.body);
        (self.in_team, self.shared) = (false, None);
        let (stream, (opening, closing)) = (self.buffers[workers.stream.index()].clone(), self.fp_state());
        let work = |this: &mut Self, indent: &str, team: [&str; 2], lines: &[String]| {
            let team = TEAM.iter().zip(team).filter(|(name, _)| call.split([',', ' ', ')']).any(|word| word == **name));
            let team: Vec<_> = team.map(|(name, value)| format!("const int64_t {name} = {value};")).collect();
            this.line(format!("{indent}{{"));
            [&opening, &team, lines, &closing].concat().iter().for_each(|line| this.line(format!("{indent}  {line}")));
            this.line(format!("{indent}}}"));
        };
        self.line(format!("pleach_begin({stream}, {most}, {chunk}, {eager});"));
        work(self, "", ["0", "1"], &[format!("status = {call};")]);
        self.line(format!("if (pleach_recruit({stream})) {{"));
        self.line(format!("  #pragma omp parallel num_threads({stream}->workers)"));
        let lines = [format!("pleach_report(&status, {call});"), format!("pleach_dismiss({stream});")];
        work(self, "  ", ["pleach_thread()", "pleach_threads()"], &lines);
        self.line("}");
        self.line("if (status) goto done;");
    }

    pub(super) fn is_shared(&self, buffer: ArrayId) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.contains(&buffer))
    }

    fn buffer_of(&self, element: ExprId) -> ArrayId {
        let Node::Load(buffer, _) = self.function.exprs[element] else { unreachable!("an element is a load") };
        buffer
    }

    /// Like [`Self::element`], for reading.
    pub(super) fn observed(&mut self, load: ExprId) -> Code {
        let (buffer, element) = (self.buffer_of(load), self.element(load));
        if !self.is_shared(buffer) || self.function.own_lanes(&self.function.exprs[load]) > 1 {
            return element;
        }
        Code::new(format!("{}(&{})", self.typed("observe", buffer), element.text), Binding::Atom, 1)
    }

    /// The store to a shared element.
    pub(super) fn publish(&mut self, target: ExprId, value: &Code) -> String {
        format!("{}(&{}, {})", self.typed("publish", self.buffer_of(target)), self.element(target).text, value.text)
    }

    pub(super) fn atomic(&mut self, target: ExprId, op: BinaryOp, value: ExprId) {
        let part = if self.function.exprs.ty(target).is_float() { "update_float" } else { "update_integer" };
        let sign = match op {
            BinaryOp::Min => "<",
            BinaryOp::Max => ">",
            _ => op.name(),
        };
        let function = self.typed(part, self.buffer_of(target));
        let (place, value) = (self.element(target).text, self.expr(value).text);
        self.line(format!("{function}(&{place}, '{sign}', {value});"));
    }
}
