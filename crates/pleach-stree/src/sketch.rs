//! A tree on one line, for tests and debugging.
//!
//! ```text
//! team(t(threads x(vector y(u)) | single(p(if(u))) |))
//! ```
//!
//! A loop shows as its name, an equation as the array that it assigns, and a barrier as `|`.

use crate::{Kind, Leaf, Mapping, Node, ScheduleTree, Sync};
use itertools::Itertools;
use pleach_scope::{Action, Program};

impl ScheduleTree {
    /// The shape of the tree on one line, without the allocation at its root.
    pub fn sketch(&self, program: &Program) -> String {
        children(program, &self.root)
    }
}

fn children(program: &Program, node: &Node) -> String {
    node.children.iter().map(|child| sketch(program, child)).join(" ")
}

fn sketch(program: &Program, node: &Node) -> String {
    let body = children(program, node);
    match &node.kind {
        Kind::Iteration(iteration) => match iteration.mapping {
            Mapping::Serial => format!("{}({body})", iteration.name),
            _ if iteration.is_pipelined() => format!("tasks {}({body})", iteration.name),
            Mapping::Threads(_) => format!("threads {}({body})", iteration.name),
            Mapping::Vector(_) => format!("vector {}({body})", iteration.name),
            Mapping::Unrolled => format!("unrolled {}({body})", iteration.name),
            Mapping::Unfolded => format!("unfolded {}({body})", iteration.name),
            Mapping::Accumulated => format!("accumulated {}({body})", iteration.name),
        },
        Kind::Conditional(_) => format!("if({body})"),
        Kind::Sync(Sync::Barrier) => format!("| {body}").trim_end().to_owned(),
        Kind::Sync(Sync::Neighbours) => format!("wait({body})"),
        Kind::Sync(Sync::Opaque(call)) => format!("sync {}({body})", call.name),
        Kind::Expressions(leaves) => leaves.iter().map(|leaf| name(program, leaf)).join(" "),
        Kind::Allocation(buffers) => {
            format!("new {}({body})", buffers.iter().map(|buffer| &program[buffer.array].name).format(","))
        }
        Kind::Team(_) => format!("team({body})"),
        Kind::Consume(it) => format!("{}({body})", if it.concurrent { "workers" } else { "consume" }),
        Kind::Single => format!("single({body})"),
    }
}

fn name<'a>(program: &'a Program, leaf: &Leaf) -> &'a str {
    let equation = &program[leaf.equation];
    match &equation.action {
        Action::Assign { .. } | Action::Push { .. } | Action::Take { .. } => {
            equation.accesses.last().map_or("", |target| &program[target.array].name)
        }
        Action::Test(_) => "test",
        Action::Opaque(call) => &call.name,
    }
}
