//! Walks a finished tree, notes what holds of each loop, and groups the notes into findings.

mod hindrance;

use super::cause::{Finder, Site};
use super::{Cause, Finding, Statement, Topic};
use crate::dump::Notation;
use crate::source::{is_let, is_time_tiled, listed, target_name};
use crate::{Compiled, Options, Source};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Atom, Symbol};
use pleach_kernel::StatementId;
use pleach_lower::trace::Made;
use pleach_scope::{Equation, Program, Scope};
use pleach_space::Extent;
use pleach_stree::{Buffer, Consumer, Iteration, Kind, Mapping, Node, Rewrite, Sharing, Stored};
use std::collections::HashMap;
use std::ops::Range;

/// Stands for the loops in the text of a note.
const LOOPS: &str = "{}";

/// A loop of the tree, with the positions of its leaves.
type Nest<'a> = (&'a Node, Range<usize>);

/// The notes on a nest that differ only in their loop are one: they agree in topic, leaves, text and the accesses of the cause.
type Key = (Topic, Range<usize>, String, Option<[String; 2]>);

struct Survey<'a> {
    compiled: &'a Compiled,
    program: &'a Program,
    options: &'a Options,
    source: &'a Source<'a>,
    finder: Finder<'a>,
    /// Each statement as it was written.
    written: HashMap<StatementId, &'a Equation>,
    sites: Vec<Site<'a>>,
    /// The leaves that the workers of a `consume` share.
    shared: Vec<Range<usize>>,
    notes: IndexMap<Key, Finding>,
}

/// The findings about the compilation of the equations `written`.
pub(super) fn findings(written: &Program, compiled: &Compiled, options: &Options, source: &Source) -> Vec<Finding> {
    let scope = Scope::new(&compiled.program);
    let mut survey = Survey {
        compiled,
        program: &compiled.program,
        options,
        source,
        finder: Finder::new(&scope, source),
        written: written.equations.iter().map(|equation| (equation.statement, equation)).collect(),
        sites: compiled.tree.schedules(),
        shared: Vec::new(),
        notes: IndexMap::new(),
    };
    survey.passes(written);
    survey.body(&compiled.tree.root, 0, &mut Vec::new());
    grouped(survey.notes.into_values())
}

/// Makes one finding of the notes that say the same of different statements.
fn grouped(notes: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut groups: IndexMap<_, Finding> = IndexMap::new();
    for note in notes {
        let place = |it: &Statement| (it.name.clone(), it.line);
        let own = note.statements.iter().chain(&note.apart_from).map(place);
        let own = own.filter(|_| note.topic == Topic::Fused || !note.apart_from.is_empty()).collect_vec();
        let loops = if note.topic == Topic::Serial { Vec::new() } else { note.loops.clone() };
        let group = groups.entry((note.topic, note.text.clone(), loops, own)).or_insert_with(|| note.clone());
        group.statements.extend(note.statements);
        group.loops.extend(note.loops);
    }
    let finished = groups.into_values().map(|group| Finding {
        text: group.text.replace(LOOPS, &listed(&group.loops, 8)),
        statements: group.statements.into_iter().unique().collect(),
        loops: group.loops.into_iter().unique().collect(),
        ..group
    });
    finished.sorted_by_key(|finding| finding.topic).collect()
}

/// The floor divisions in a loop's value, which make it a loop over tiles: each as what it divides, and the size.
pub(crate) fn tiles(form: &Affine) -> impl Iterator<Item = &(Affine, i128)> {
    let floors = form.terms().iter().filter_map(|term| if let Atom::Floor(it) = &term.0 { Some(&**it) } else { None });
    floors.filter(|floor| floor.0.mentions(|symbol| !symbol.is_param()))
}

/// `x by 8`.
pub(crate) fn tile_words(names: Notation, (form, size): &(Affine, i128)) -> String {
    format!("{} by {size}", names.form(&(form - form.offset())))
}

impl<'a> Survey<'a> {
    fn equations(&self, leaves: &Range<usize>) -> impl Iterator<Item = &'a Equation> + Clone {
        self.sites[leaves.clone()].iter().map(|site| &self.program[site.0.equation])
    }

    /// Whether an equation belongs to the sort of sparse points, whose temps are called `u.list3` and the like.
    fn sorts(&self, equation: &Equation) -> bool {
        let suffix = equation.accesses.last().and_then(|access| self.program[access.array].name.split_once('.'));
        suffix.is_some_and(|(_, suffix)| suffix.starts_with(char::is_alphabetic))
    }

    fn statements(&self, leaves: &Range<usize>) -> Vec<Statement> {
        let statement = |(leaf, _): &Site| {
            let equation = &self.program[leaf.equation];
            let written = self.written.get(&equation.statement).copied().unwrap_or(equation);
            Statement {
                name: target_name(self.program, written).into(),
                line: self.source.line(equation.span),
                scalar: is_let(self.program, equation),
                term: equation.name.is_none() && !self.sorts(equation),
                time_tiled: is_time_tiled(leaf),
            }
        };
        self.sites[leaves.clone()].iter().map(statement).unique().collect()
    }

    fn note(&mut self, topic: Topic, leaves: &Range<usize>, name: Option<String>, text: String) -> &mut Finding {
        self.caused(topic, leaves, name, text, None)
    }

    fn caused(
        &mut self,
        topic: Topic,
        leaves: &Range<usize>,
        name: Option<String>,
        text: String,
        cause: Option<Cause>,
    ) -> &mut Finding {
        let accesses = cause.as_ref().map(|it| [it.first.access.clone(), it.second.access.clone()]);
        let (statements, key) = (self.statements(leaves), (topic, leaves.clone(), text.clone(), accesses));
        let empty = Finding { topic, statements, apart_from: Vec::new(), loops: Vec::new(), text, cause };
        let note = self.notes.entry(key).or_insert(empty);
        note.loops.extend(name);
        note
    }

    /// Notes what changed the equations themselves.
    fn passes(&mut self, written: &Program) {
        let mut inlined = Vec::new();
        for step in &self.compiled.steps {
            match step {
                Rewrite::Inline { temp } => inlined.push(temp),
                Rewrite::TileTime(loops) => {
                    for (tile, threshold) in loops.iter().filter_map(|it| Some((it, it.threshold?))) {
                        let (name, size) = (&tile.at.name, threshold.cache_bytes as f64 / f64::from(1 << 20));
                        let text =
                            format!("{name} has a second form in time tiles, for grids of {size:.0} MiB or more");
                        self.note(Topic::Tiled, &(0..0), Some(name.clone()), text);
                    }
                }
                _ => {}
            }
        }
        for equation in &written.equations {
            let name = target_name(written, equation);
            if inlined.iter().any(|temp| *temp == name) {
                let line = self.source.line(equation.span);
                let note = self.note(Topic::Inlined, &(0..0), None, "computed where read, and never stored".into());
                note.statements.push(Statement { name: name.into(), line, ..Statement::default() });
            }
        }
        for leaf in 0..self.sites.len() {
            let (equation, leaves) = (&self.program[self.sites[leaf].0.equation], leaf..leaf + 1);
            let is_hoisted = || self.written.get(&equation.statement).is_some_and(|it| it.depth() > equation.depth());
            let (topic, text) = match equation.name {
                _ if self.sorts(equation) => (Topic::Tiled, "the time tiles first sort these points by grid row"),
                None if is_hoisted() => {
                    (Topic::Simplified, "computed once, ahead of a loop in which they stay the same")
                }
                None => (Topic::Simplified, "computed ahead into temps, which several points read"),
                Some(_) => continue,
            };
            self.note(topic, &leaves, None, text.into());
        }
    }

    /// Visits the loops directly in `node`, whose leaves start at `first`, and compares each with the next.
    fn body(&mut self, node: &'a Node, first: usize, around: &mut Vec<&'a Iteration>) {
        let mut nests = Vec::new();
        self.gather(node, first, around, &mut nests);
        nests.retain(|(_, leaves)| self.equations(leaves).any(|equation| !self.sorts(equation)));
        for (nest, leaves) in &nests {
            let iteration = nest.iteration().expect("a nest is a loop");
            self.shape(iteration, leaves, around.len());
            self.mapping(nest, iteration, leaves, around);
            around.push(iteration);
            self.body(nest, leaves.start, around);
            around.pop();
        }
        nests.iter().tuple_windows().for_each(|(first, second)| self.unfused(first, second, around.len()));
    }

    fn gather(&mut self, node: &'a Node, mut first: usize, around: &[&Iteration], nests: &mut Vec<Nest<'a>>) {
        match &node.kind {
            Kind::Allocation(buffers) => buffers.iter().for_each(|buffer| self.storage(buffer, around)),
            Kind::Consume(consumer) => self.workers(consumer, first..first + node.leaves().count()),
            _ => {}
        }
        for child in &node.children {
            let end = first + child.leaves().count();
            match child.iteration() {
                Some(_) => nests.push((child, first..end)),
                None => self.gather(child, first, around, nests),
            }
            first = end;
        }
    }

    fn workers(&mut self, consumer: &Consumer, leaves: Range<usize>) {
        let stream = self.program.consume(consumer.take).map_or("", |it| self.program.user_name(it.from.stream));
        if consumer.concurrent {
            self.note(Topic::Threaded, &leaves, None, format!("workers take the elements of {stream} in any order"));
            self.shared.push(leaves);
        } else {
            self.note(Topic::Serial, &leaves, None, format!("one worker drains {stream}"));
        }
    }

    fn storage(&mut self, buffer: &Buffer, around: &[&Iteration]) {
        let (program, array) = (self.program, &self.program[buffer.array]);
        let is_whole = buffer.axes.iter().all(|axis| *axis == Stored::Whole);
        if program.is_scalar(buffer.array) || array.axes.is_empty() || is_whole && around.is_empty() {
            return;
        }
        let length = |axis| match buffer.along(axis) {
            Stored::Window { length, .. } => length.to_string(),
            Stored::Rolling { length, .. } => format!("a ring of {length}"),
            Stored::Whole | Stored::Fixed => "a whole axis".into(),
        };
        let lengths = buffer.stored_axes(program).map(length).join(" by ");
        let size = match lengths.as_str() {
            _ if is_whole => "a whole copy".into(),
            "" => "one value".into(),
            _ => lengths,
        };
        let place = around.last().map_or(String::new(), |outer| format!(" for each {}", outer.name));
        let (name, line) = (program.user_name(buffer.array).into(), self.source.line(array.span));
        let note = self.note(Topic::Contracted, &(0..0), None, format!("stored as {size}{place}"));
        note.statements.push(Statement { name, line, ..Statement::default() });
    }

    /// Notes whether a loop runs over tiles, or stands for several loops of the source.
    fn shape(&mut self, iteration: &Iteration, leaves: &Range<usize>, depth: usize) {
        let Some((leaf, forms)) = self.sites[leaves.clone()].first() else { return };
        let names = Notation::of(self.program, leaf.equation);
        let tile = tiles(&forms[depth]).next().map(|tile| tile_words(names, tile));
        if let Some(tile) = tile {
            self.note(Topic::Tiled, leaves, Some(tile), LOOPS.into());
            return;
        }
        let source_loop = |(leaf, forms): &Site| {
            let equation = Some(&self.program[leaf.equation]).filter(|equation| equation.name.is_some())?;
            let index = (0..equation.depth()).rfind(|&index| forms[depth].coefficient(Symbol::index(index)) != 0)?;
            let mut intervals = self.written.get(&equation.statement)?.space.intervals.iter();
            Some(intervals.rfind(|it| it.name == equation.space.intervals[index].name)?.stamp)
        };
        let count = self.sites[leaves.clone()].iter().filter_map(source_loop).unique().count();
        if count > 1 {
            let text = format!("one pass over {LOOPS} in place of {count}");
            self.note(Topic::Fused, leaves, Some(iteration.name.clone()), text);
        }
    }

    /// Notes who runs a loop, or why one thread does.
    fn mapping(&mut self, node: &Node, iteration: &Iteration, leaves: &Range<usize>, around: &[&Iteration]) {
        let (program, name) = (self.program, Some(iteration.name.clone()));
        let made = self.compiled.function.trace.made.iter();
        let made = made.filter(|(leaf, depth, _)| leaves.contains(leaf) && *depth == around.len()).collect_vec();
        let gathered = iteration.properties.reductions().iter().map(|&id| program.user_name(program[id].array));
        let partials = match listed(gathered, 3) {
            names if names.is_empty() => names,
            names => format!(", with partial results for {names}"),
        };
        let mut is_explained = false;
        for &&(leaf, _, made) in &made {
            let (topic, text) = match made {
                Made::Vectors(lanes) => (Topic::Vectorized, format!("{lanes} lanes along {LOOPS}{partials}")),
                Made::Registers(rows, columns) => {
                    (Topic::Vectorized, format!("{rows} by {columns} elements stay in registers along {LOOPS}"))
                }
                Made::Pack(array) => {
                    let array = program.user_name(array);
                    (Topic::Packed, format!("{array} is copied in reading order before the loop {LOOPS}"))
                }
            };
            is_explained |= topic == Topic::Vectorized;
            self.note(topic, &(leaf..leaf + 1), name.clone(), text);
        }
        let (topic, text) = match iteration.mapping {
            _ if is_explained || node.consume(program).is_some() => return,
            Mapping::Threads(Sharing::Blocks) => {
                (Topic::Threaded, format!("threads share {LOOPS} in blocks{partials}"))
            }
            Mapping::Threads(Sharing::Cyclic) => (Topic::Threaded, format!("threads take {LOOPS} in turn{partials}")),
            Mapping::Threads(Sharing::Pipeline) => (Topic::Threaded, format!("threads run a pipeline over {LOOPS}")),
            Mapping::Vector(_) => {
                (Topic::Scalar, format!("no vectors along {LOOPS}: the body has no vector form, or they would not pay"))
            }
            // The stages of a pipeline are in order by its design.
            _ if around.last().is_some_and(|outer| outer.is_pipelined()) => return,
            _ if iteration.dynamic == Some(Extent::While) => {
                let text = "each trip of the loop waits for the test before it".into();
                self.note(Topic::Sequential, leaves, name, text);
                return;
            }
            _ => return self.serial(node, iteration, leaves, around),
        };
        self.note(topic, leaves, name, text);
    }
}
