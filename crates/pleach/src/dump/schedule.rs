//! Clusters and schedule trees.

use super::equations::{domain, equation, guard, heading, number};
use super::notation::equation_name;
use super::{Notation, Outline};
use itertools::Itertools;
use pleach_cluster::{Cluster, Properties};
use pleach_expr::{Affine, Direction, Names, Symbol};
use pleach_kernel::Opaque;
use pleach_scope::Program;
use pleach_space::{Extent, Interval, SubIterator};
use pleach_stree::{
    Buffer, Consumer, Iteration, Kind, Leaf, LoopRange, Mapping, Nest, Node, Placement, ScheduleTree, Sharing, Stored,
    Sync, Team, Work,
};
use serde_json::json;

/// Each cluster with its loops, guards and syncs from the outside in, and then its equations.
pub fn clusters(program: &Program, clusters: &[Cluster]) -> Outline {
    let describe = |(position, cluster): (usize, &Cluster)| {
        let names = Notation { space: Some(&cluster.space), ..Notation::new(program) };
        let shared = position.checked_sub(1).map_or(0, |before| clusters[before].space.shared_depth(&cluster.space));
        let level = |depth| {
            let guards = cluster.guards.iter().filter(move |it| it.depth == depth).map(move |it| guard(names, it));
            let syncs = cluster.syncs.iter().filter(move |it| it.depth == depth).map(move |it| sync(names, &it.call));
            let next = cluster.space.intervals.get(depth).map(|it| interval(names, it, &cluster.properties[depth]));
            guards.chain(syncs).chain(next)
        };
        Outline::new("cluster", format!("cluster {position}"))
            .listed("shared_loops", "continues", (0..shared).map(|depth| names.symbol(Symbol::index(depth))))
            .with((0..=cluster.space.depth()).flat_map(level))
            .with(cluster.equations.iter().map(|&id| equation(program, id)))
    };
    heading("clusters", program).with(clusters.iter().enumerate().map(describe))
}

fn interval(names: Notation, interval: &Interval, properties: &Properties) -> Outline {
    let Interval { name, extent, offsets: (below, above), direction, sub_iterators, .. } = interval;
    written_loop("interval", names, name, *direction, *extent)
        .field("offsets", [below, above])
        .note((interval.offsets != (0, 0)).then(|| format!("offsets ({below}, {above})")))
        .of_loop(names.program, name, sub_iterators, properties)
}

fn loop_head(kind: &'static str, name: &str, direction: Direction, range: &str, step: i128) -> Outline {
    let reverse = if direction == Direction::Descending { "reverse " } else { "" };
    let steps = if step == 1 { String::new() } else { format!(" step {step}") };
    let outline = Outline::new(kind, format!("for {name} in {reverse}{range}{steps}"));
    outline.field("name", name).field("direction", direction).field("step", number(step))
}

/// A loop over a range of the source.
pub(super) fn written_loop(
    kind: &'static str,
    names: Notation,
    name: &str,
    direction: Direction,
    extent: Extent,
) -> Outline {
    let (Extent::Affine { lo, hi, step } | Extent::Dynamic { lo, hi, step }) = extent else {
        return loop_head(kind, name, direction, "0..", 1).field("extent", "while").note(["the trips of a while"]);
    };
    let (lo, hi, is_dynamic) = (names.expr(lo), names.expr(hi), matches!(extent, Extent::Dynamic { .. }));
    loop_head(kind, name, direction, &format!("{lo}..{hi}"), step.into())
        .field("extent", if is_dynamic { "dynamic" } else { "affine" })
        .note(is_dynamic.then_some("dynamic"))
        .field("lo", lo)
        .field("hi", hi)
}

impl Outline {
    /// Adds what clusters and trees both know of a loop.
    fn of_loop(self, program: &Program, name: &str, slots: &[SubIterator], properties: &Properties) -> Self {
        let slot = |&SubIterator { modulus, offset }| match offset {
            0 => format!("{name} % {modulus}"),
            _ => format!("({name} + {offset}) % {modulus}"),
        };
        let reduced = properties.reductions().iter().map(|&id| Notation::of(program, id.equation).access(id));
        self.field("parallelism", properties.parallelism().to_string())
            .note([properties.parallelism().to_string()])
            .listed("private", "private", properties.private().iter().map(|&id| program[id].name.clone()))
            .listed("reductions", "gathers", reduced.unique())
            .listed("slots", "slots", slots.iter().map(slot))
            .field(
                "sub_iterators",
                slots.iter().map(|it| json!({ "modulus": it.modulus, "offset": it.offset })).collect_vec(),
            )
    }
}

fn sync(names: Notation, call: &Opaque) -> Outline {
    Outline::new("sync", names.opaque(call)).field("name", &call.name)
}

/// The nodes of a tree.
pub fn tree(program: &Program, tree: &ScheduleTree) -> Outline {
    let is_idle = matches!(&tree.root.kind, Kind::Allocation(buffers) if buffers.is_empty());
    let top = if is_idle { &tree.root.children } else { std::slice::from_ref(&tree.root) };
    heading("tree", program).with(top.iter().flat_map(|it| node(program, &Nest::new(program), it)))
}

fn node<'a>(program: &Program, nest: &Nest<'a>, this: &'a Node) -> Vec<Outline> {
    let (inner, range) = nest.enter(this);
    let below = || this.children.iter().flat_map(|child| node(program, &inner, child));
    entries(program, &inner, range, this).into_iter().map(|entry| entry.with(below())).collect()
}

/// One entry, or one for each leaf of an `Expressions`, without the nodes below. `inner` is the place of those.
pub(super) fn entries(program: &Program, inner: &Nest, range: Option<LoopRange>, this: &Node) -> Vec<Outline> {
    let loops = inner.loops().iter().map(|iteration| iteration.name.clone()).collect_vec();
    let space = this.equations().next().map(|id| &program[id].space);
    let names = Notation { space, loops: &loops, ..Notation::new(program) };
    let outline = match &this.kind {
        Kind::Expressions(leaves) => return leaves.iter().map(|it| leaf(names, inner, it)).collect(),
        Kind::Iteration(it) => iteration(names, it, range),
        Kind::Conditional(condition) => guard(names, condition),
        Kind::Sync(Sync::Barrier) => Outline::new("barrier", "barrier"),
        Kind::Sync(Sync::Neighbours) => Outline::new("wait", "wait for neighbours"),
        Kind::Sync(Sync::Opaque(call)) => sync(names, call),
        Kind::Allocation(buffers) => allocation(names, buffers),
        Kind::Team(worth) => weighed(Outline::new("team", "team"), "if", names, worth),
        Kind::Consume(it) => consume(names, it),
        Kind::Single => Outline::new("single", "single"),
    };
    vec![outline]
}

fn iteration(names: Notation, iteration: &Iteration, range: Option<LoopRange>) -> Outline {
    let (program, &Iteration { ref name, direction, ref schedule, .. }) = (names.program, iteration);
    let texts = |forms: &[Affine]| forms.iter().map(|form| names.form(form)).collect_vec();
    let head = match (iteration.dynamic, range) {
        (Some(extent), _) => written_loop("iteration", names, name, direction, extent),
        (None, None) => loop_head("iteration", name, direction, "..", 1).field("extent", "affine"),
        (None, Some(LoopRange { lower, upper, step })) => {
            let head = loop_head("iteration", name, direction, &names.range(&lower, &upper), step);
            head.field("extent", "affine").field("lower", texts(&lower)).field("upper", texts(&upper))
        }
    };
    let forms = schedule.iter().map(|(&id, form)| (equation_name(program, id), Notation::of(program, id).form(form)));
    let forms = forms.collect_vec();
    let told = match forms.iter().map(|form| &form.1).all_equal_value() {
        Ok(form) if form == name => None,
        Ok(form) => Some(format!("{name} = {form}")),
        Err(_) => Some(format!("{name} = {}", forms.iter().map(|(id, form)| format!("{form} in {id}")).format(", "))),
    };
    let (mapping, words) = match iteration.mapping {
        Mapping::Serial => (json!({ "kind": "serial" }), None),
        Mapping::Unrolled => (json!({ "kind": "unrolled" }), Some("unrolled".into())),
        Mapping::Unfolded => (json!({ "kind": "unfolded" }), Some("even values up, then odd ones down".into())),
        Mapping::Accumulated => (json!({ "kind": "accumulated" }), Some("accumulated in registers".into())),
        Mapping::Threads(sharing) => {
            let sharing = match sharing {
                Sharing::Blocks => "blocks",
                Sharing::Cyclic => "cyclic",
                Sharing::Pipeline => "pipeline",
            };
            (json!({ "kind": "threads", "sharing": sharing }), Some(format!("threads ({sharing})")))
        }
        Mapping::Vector(bytes) => {
            (json!({ "kind": "vector", "bytes": bytes }), Some(format!("vector ({bytes} bytes)")))
        }
    };
    let packs = iteration.packs.iter().map(|&read| program.user_name(program[read].array)).unique().collect_vec();
    let packed = (!packs.is_empty()).then(|| format!("packs {}", packs.join(", ")));
    head.field("schedule", object(forms))
        .note(told)
        .of_loop(program, name, &iteration.sub_iterators, &iteration.properties)
        .field("mapping", mapping)
        .note(words)
        .note(packed)
}

/// An equation, with the way back to each source index that is not the loop of that name, and what the loops leave to test.
fn leaf(names: Notation, nest: &Nest, leaf: &Leaf) -> Outline {
    let program = names.program;
    let outline = equation(program, leaf.equation).field("atomic", leaf.atomic).note(leaf.atomic.then_some("atomic"));
    let names = Notation { space: Some(&program[leaf.equation].space), ..names };
    let Some(Placement { indices, points }) = nest.place(leaf) else {
        return outline.with(domain(names, &leaf.domain));
    };
    let back = indices.iter().enumerate().map(|(depth, form)| (names.symbol(Symbol::index(depth)), names.form(form)));
    let back = back.collect_vec();
    outline
        .note(back.iter().filter(|(index, form)| index != form).map(|(index, form)| format!("{index} = {form}")))
        .field("source_indices", object(back))
        .told("test", "only if", (!points.is_universe()).then(|| names.domain(&points)))
}

fn object(entries: Vec<(String, String)>) -> serde_json::Value {
    entries.into_iter().collect()
}

fn allocation(names: Notation, buffers: &[Buffer]) -> Outline {
    let (texts, data): (Vec<_>, Vec<_>) = (buffers.iter())
        .map(|buffer @ &Buffer { array, zeroed, .. }| {
            let stored = |axis| match buffer.along(axis) {
                Stored::Window { length, .. } => length.to_string(),
                Stored::Rolling { length, .. } => format!("ring {length}"),
                Stored::Whole | Stored::Fixed => ":".to_owned(),
            };
            let (name, axes) = (names.array(array), buffer.stored_axes(names.program).collect_vec());
            let lengths = axes.iter().copied().map(stored).collect_vec();
            let shape = if axes.is_empty() { String::new() } else { format!("[{}]", lengths.join(", ")) };
            let text = format!("{name}{shape}{}", if zeroed { " = 0" } else { "" });
            (text, json!({ "array": name, "axes": axes, "lengths": lengths, "zeroed": zeroed }))
        })
        .unzip();
    Outline::new("allocation", format!("allocate {}", texts.join(", "))).field("buffers", data)
}

fn consume(names: Notation, &Consumer { take, concurrent, ref at_once, ref private }: &Consumer) -> Outline {
    let Some(from) = names.program[take].drain() else { return Outline::new("consume", "consume") };
    let [workers, chunk] = [from.workers, from.chunk].map(|most| most.filter(|_| concurrent).map(|it| names.expr(it)));
    let outline = Outline::new("consume", format!("consume {}", names.array(from.stream)))
        .field("stream", names.array(from.stream))
        .field("concurrent", concurrent)
        .note([if concurrent { "threads" } else { "one thread" }])
        .told("workers", "workers", workers)
        .told("chunk", "chunk", chunk)
        .listed("private", "private", private.iter().map(|&array| names.array(array)));
    if concurrent { weighed(outline, "at once if", names, at_once) } else { outline }
}

/// Adds when threads start, after the words `when`.
fn weighed(outline: Outline, when: &str, names: Notation, Team { work, threshold }: &Team) -> Outline {
    let factor = |form: &Affine| match (form.as_shifted_symbol(), form.as_constant()) {
        (Some((_, 0)), _) | (_, Some(_)) => format!("*{}", names.form(form)),
        _ => format!("*({})", names.form(form)),
    };
    let term = |it: &Work| format!("{}{}", it.weight, it.trips.iter().map(factor).format(""));
    let [terms, threshold] = [work, threshold].map(|sum| sum.iter().map(term).collect_vec());
    let note = (!threshold.is_empty()).then(|| format!("{when} {} >= {}", terms.join(" + "), threshold.join(" + ")));
    outline.note(note).field("work", terms).field("threshold", threshold)
}
