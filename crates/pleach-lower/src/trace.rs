//! The way back from generated code to the leaves of the tree, which go by their position in `Node::leaves`.
//!
//! A tree asks for vectors, register tiles and packs, and the generator may decline. The [`Trace`] says what it made.

use crate::c::{self, Externals};
use crate::ir::{Function, Loop, Stmt, VariableId, Workers, all_statements};
use indexmap::IndexSet;
use itertools::Itertools;
use pleach_expr::{ArrayId, Node};
use pleach_scope::{EquationId, Program};
use pleach_stree::ScheduleTree;
use std::ops::Range;

/// Starts the comments that carry leaves through the printer. No name can hold it.
pub(crate) const TAG: char = '\u{1}';

/// What the generator did with the tree.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// What it made for a leaf, at the loop of this depth: `(leaf, depth, what)`.
    pub made: IndexSet<(usize, usize, Made)>,
    /// For each variable so far, the leaves of the innermost node that declared it.
    pub(crate) owners: Vec<Range<usize>>,
}

/// Something that a tree can ask for in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Made {
    /// Vectors of this many lanes.
    Vectors(usize),
    /// A register tile of this many rows and columns.
    Registers(i128, i128),
    /// A packed copy of this array.
    Pack(ArrayId),
}

/// Each line of the C source of `function`, with the leaves that it runs.
///
/// A store belongs to the leaves of its loop that write its array, a declaration to the next store, and a loop to all in it.
pub fn lines(program: &Program, tree: &ScheduleTree, function: &Function) -> Vec<(String, Vec<usize>)> {
    let written = |id: EquationId| program[id].accesses.last().map_or("", |access| &*program[access.array].name);
    let tagger = Tagger { function, written: tree.root.equations().map(written).collect() };
    let body = tagger.block(&function.body, None);
    let source = c::print(&Function { body, ..function.clone() }, &Externals::default()).source;
    let (mut open, mut lines) = (Vec::<Vec<usize>>::new(), Vec::new());
    for line in source.lines() {
        match line.split(TAG).nth(1) {
            Some("end") => _ = open.pop(),
            Some(leaves) => open.push(leaves.split(' ').flat_map(str::parse).collect()),
            None => lines.push((line.to_owned(), open.last().cloned().unwrap_or_default())),
        }
    }
    lines
}

struct Tagger<'a> {
    function: &'a Function,
    /// The name of what each leaf writes.
    written: Vec<&'a str>,
}

impl Tagger<'_> {
    /// The block with a pair of comments around each statement that has leaves. `around` has those of its loop.
    fn block(&self, block: &[Stmt], around: Option<Range<usize>>) -> Vec<Stmt> {
        let comment = |text: &str| Stmt::Comment(format!("{TAG}{text}{TAG}"));
        let (mut tagged, mut next) = (Vec::new(), around.clone().into_iter().flatten().collect_vec());
        for statement in block.iter().rev() {
            let inside = self.loop_leaves(statement).or_else(|| around.clone());
            let leaves = match statement {
                Stmt::Fail(_) | Stmt::Comment(_) => Vec::new(),
                Stmt::Let(variable, _) => self.writers(self.name(*variable), &around).unwrap_or_else(|| next.clone()),
                _ if let Some(target) = statement.target() => {
                    let name = match self.function.exprs[target] {
                        Node::Load(buffer, _) => &self.function.buffers[self.function.base(buffer).index()].name,
                        _ => self.function.name_of(target),
                    };
                    self.writers(name, &around).unwrap_or_else(|| around.clone().into_iter().flatten().collect())
                }
                _ => inside.clone().into_iter().flatten().collect(),
            };
            let mut copy = statement.clone();
            copy.blocks_mut().into_iter().for_each(|inner| *inner = self.block(inner, inside.clone()));
            if leaves.is_empty() {
                tagged.push(copy);
            } else {
                tagged.extend([comment("end"), copy, comment(&leaves.iter().join(" "))]);
                next = if around.is_some() { leaves } else { Vec::new() };
            }
        }
        tagged.reverse();
        tagged
    }

    fn name(&self, variable: VariableId) -> &str {
        self.function.variables[variable.index()].name.trim_end_matches("_new")
    }

    /// The leaves of a loop or a section.
    fn loop_leaves(&self, statement: &Stmt) -> Option<Range<usize>> {
        let owner = |statement: &Stmt| match statement {
            Stmt::For(Loop { variable, .. }) | Stmt::Let(variable, _) => {
                self.function.trace.owners.get(variable.index()).filter(|leaves| !leaves.is_empty()).cloned()
            }
            _ => None,
        };
        match statement {
            Stmt::For(_) => owner(statement),
            Stmt::Section(body) | Stmt::Consume(Workers { body, .. }) => {
                all_statements(body).filter_map(owner).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            }
            _ => None,
        }
    }

    /// Those of the leaves `around` that write `name`, if there are any.
    fn writers(&self, name: &str, around: &Option<Range<usize>>) -> Option<Vec<usize>> {
        let leaves = around.clone().unwrap_or(0..self.written.len());
        Some(leaves.filter(|&leaf| self.written[leaf] == name).collect_vec()).filter(|found| !found.is_empty())
    }
}
