//! Clusters and schedule trees.

use super::equations::{domain, equation, guard, heading};
use super::notation::equation_name;
use super::{Notation, Outline};
use itertools::Itertools;
use pleach_cluster::{Cluster, Properties};
use pleach_expr::{Affine, Direction, Names, Symbol};
use pleach_kernel::Opaque;
use pleach_scope::Program;
use pleach_space::{Extent, Interval, SubIterator};
use pleach_stree::{Buffer, Iteration, Kind, Leaf, Mapping, Node, Placement, ScheduleTree, Sharing, Sync, Team};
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

fn loop_head(kind: &'static str, name: &str, direction: Direction, range: &str) -> Outline {
    let reverse = if direction == Direction::Descending { "reverse " } else { "" };
    Outline::new(kind, format!("for {name} in {reverse}{range}")).field("name", name).field("direction", direction)
}

/// A loop over a range of the source.
fn written_loop(kind: &'static str, names: Notation, name: &str, direction: Direction, extent: Extent) -> Outline {
    let (Extent::Affine { lo, hi, step } | Extent::Dynamic { lo, hi, step }) = extent else {
        return loop_head(kind, name, direction, "0..").field("extent", "while").note(["the trips of a while"]);
    };
    let (lo, hi, is_dynamic) = (names.expr(lo), names.expr(hi), matches!(extent, Extent::Dynamic { .. }));
    let steps = if step == 1 { String::new() } else { format!(" step {step}") };
    loop_head(kind, name, direction, &format!("{lo}..{hi}{steps}"))
        .field("extent", if is_dynamic { "dynamic" } else { "affine" })
        .note(is_dynamic.then_some("dynamic"))
        .field("lo", lo)
        .field("hi", hi)
        .field("step", step)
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
    let (mut walk, root) = (Walk { program, loops: Vec::new(), names: Vec::new() }, &tree.root);
    let is_idle = matches!(&root.kind, Kind::Allocation(buffers) if buffers.is_empty());
    let top = if is_idle { &root.children } else { std::slice::from_ref(root) };
    heading("tree", program).with(top.iter().flat_map(|node| walk.node(node)))
}

/// A way down a tree, with the loops passed so far.
struct Walk<'a> {
    program: &'a Program,
    loops: Vec<&'a Iteration>,
    names: Vec<String>,
}

impl<'a> Walk<'a> {
    /// One entry, or one for each leaf of an `Expressions`.
    fn node(&mut self, node: &'a Node) -> Vec<Outline> {
        let first = node.equations().next();
        let names = Notation { space: first.map(|id| &self.program[id].space), ..Notation::new(self.program) };
        let depth = self.loops.len();
        let outline = match &node.kind {
            Kind::Expressions(leaves) => return leaves.iter().map(|leaf| self.leaf(leaf)).collect(),
            Kind::Iteration(iteration) => {
                self.loops.push(iteration);
                self.names.push(iteration.name.clone());
                self.iteration(names, iteration)
            }
            Kind::Conditional(condition) => guard(names, condition),
            Kind::Sync(Sync::Barrier) => Outline::new("barrier", "barrier"),
            Kind::Sync(Sync::Opaque(call)) => sync(names, call),
            Kind::Allocation(buffers) => allocation(names, buffers),
            Kind::Team(worth) => team(names, worth),
            Kind::Single => Outline::new("single", "single"),
        };
        let outline = outline.with(node.children.iter().flat_map(|child| self.node(child)));
        self.loops.truncate(depth);
        self.names.truncate(depth);
        vec![outline]
    }

    fn iteration(&self, names: Notation, iteration: &Iteration) -> Outline {
        let (program, Iteration { name, direction, schedule, .. }) = (self.program, iteration);
        let head = match iteration.dynamic {
            Some(extent) => written_loop("iteration", names, name, *direction, extent),
            None => loop_head("iteration", name, *direction, "..").field("extent", "affine"),
        };
        let forms =
            schedule.iter().map(|(&id, form)| (equation_name(program, id), Notation::of(program, id).form(form)));
        let forms = forms.collect_vec();
        let told = match forms.iter().map(|form| &form.1).all_equal_value() {
            Ok(form) if form == name => None,
            Ok(form) => Some(format!("{name} = {form}")),
            Err(_) => {
                Some(format!("{name} = {}", forms.iter().map(|(id, form)| format!("{form} in {id}")).format(", ")))
            }
        };
        let (mapping, words) = match iteration.mapping {
            Mapping::Serial => (json!({ "kind": "serial" }), None),
            Mapping::Threads(sharing) => {
                let sharing = if sharing == Sharing::Blocks { "blocks" } else { "cyclic" };
                (json!({ "kind": "threads", "sharing": sharing }), Some(format!("threads ({sharing})")))
            }
            Mapping::Vector(bytes) => {
                (json!({ "kind": "vector", "bytes": bytes }), Some(format!("vector ({bytes} bytes)")))
            }
        };
        head.field("schedule", object(forms))
            .note(told)
            .of_loop(program, name, &iteration.sub_iterators, &iteration.properties)
            .field("mapping", mapping)
            .note(words)
    }

    /// An equation, with the way back to each source index that is not simply the loop of that name.
    fn leaf(&self, leaf: &Leaf) -> Outline {
        let names = Notation { loops: &self.names, ..Notation::of(self.program, leaf.equation) };
        let schedule: Vec<Affine> =
            self.loops.iter().filter_map(|it| it.schedule.get(&leaf.equation)).cloned().collect();
        let indices = Placement::new(self.program, leaf, &schedule).map_or(Vec::new(), |placement| placement.indices);
        let back =
            indices.iter().enumerate().map(|(depth, form)| (names.symbol(Symbol::index(depth)), names.form(form)));
        let back = back.collect_vec();
        let changed =
            back.iter().filter(|(index, form)| index != form).map(|(index, form)| format!("{index} = {form}"));
        let outline = equation(self.program, leaf.equation).note(changed).field("source_indices", object(back));
        outline.with(domain(names, &leaf.domain))
    }
}

fn object(entries: Vec<(String, String)>) -> serde_json::Value {
    entries.into_iter().collect()
}

fn allocation(names: Notation, buffers: &[Buffer]) -> Outline {
    let (texts, data): (Vec<_>, Vec<_>) = (buffers.iter())
        .map(|&Buffer { array, dropped, zeroed }| {
            let (name, axes) = (names.array(array), names.program[array].axes.len() - dropped);
            let shape = if axes == 0 { String::new() } else { format!("[{}]", vec![":"; axes].join(", ")) };
            let text = format!("{name}{shape}{}", if zeroed { " = 0" } else { "" });
            (text, json!({ "array": name, "dropped": dropped, "zeroed": zeroed }))
        })
        .unzip();
    Outline::new("allocation", format!("allocate {}", texts.join(", "))).field("buffers", data)
}

fn team(names: Notation, Team { work, threshold }: &Team) -> Outline {
    let factor = |form: &Affine| match form.as_shifted_symbol() {
        Some((_, 0)) => format!("*{}", names.form(form)),
        _ => format!("*({})", names.form(form)),
    };
    let terms = work.iter().map(|it| format!("{}{}", it.weight, it.trips.iter().map(factor).format(""))).collect_vec();
    let note = (*threshold > 0).then(|| format!("if {} >= {threshold}", terms.join(" + ")));
    Outline::new("team", "team").note(note).field("work", terms).field("threshold", threshold)
}
