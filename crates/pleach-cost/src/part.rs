//! Parts of a tree, as the leaves under a node, and what follows from all of those together: how many iterations hold an
//! instance, and which bytes are touched.

use crate::Quantity;
use crate::counter::{Counter, Enclosure, first, is_index};
use crate::pattern::{Pattern, patterns};
use crate::storage::Storage;
use crate::working_set::{Instances, Run, touched};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Polynomial, Symbol};
use pleach_scope::AccessId;
use pleach_space::{Conjunction, Constraint, Count, Set};
use pleach_stree::{Buffer, Leaf};

/// The budget for iterations in open sizes. The tiles of a skewed nest would take more, and pages to write down.
const READABLE_STEPS: usize = 48;

/// A leaf in its place.
pub(crate) struct Placed<'a> {
    domain: Set,
    /// The functions of the loops around it.
    schedule: Vec<Affine>,
    /// The points of the domain.
    points: Quantity,
    /// A typical run under that many loops, for each depth. None if the leaf never runs, or has no bound.
    runs: Option<Vec<Run>>,

    uses: Vec<(Storage<'a>, Pattern, Enclosure)>,
}

/// What is touched while some loops stand still.
#[derive(Clone, Default)]
pub(crate) struct Loads {
    /// The bytes of one run.
    pub once: Polynomial,
    /// The bytes of all runs, if each loads its own once.
    pub all: Quantity,
}

impl<'a> Placed<'a> {
    /// A leaf under loops with the functions `schedule` and under `buffers`, with the accesses that are `wanted`.
    pub fn new(
        counter: &Counter<'a>,
        leaf: &Leaf,
        schedule: &[Affine],
        buffers: &[&'a Buffer],
        wanted: impl Fn(AccessId) -> bool,
    ) -> Self {
        let (program, equation) = (counter.program, &counter.program[leaf.equation]);
        let accesses = program.accesses(leaf.equation).filter(|entry| wanted(entry.0)).map(|(_, access)| {
            let points =
                access.condition.as_ref().map_or_else(|| leaf.domain.clone(), |set| leaf.domain.intersect(set));
            (access, points, access.certain && equation.is_certain())
        });
        let stored = |pattern: Pattern| {
            let array = pattern.shape.array;
            let storage = Storage { program, array, buffer: buffers.iter().copied().rfind(|it| it.array == array) };
            let elements = storage.touched(counter, &pattern);
            (storage, pattern, elements)
        };
        let instances = Instances::new(counter, &leaf.domain, equation.depth());
        Self {
            domain: counter.sizes.fix(&leaf.domain),
            schedule: schedule.iter().map(|form| form.substitute(&|it| counter.sizes.form(it))).collect(),
            runs: instances.map(|it| (0..=schedule.len()).map(|depth| it.run(counter, &schedule[..depth])).collect()),
            points: counter.count(&leaf.domain, &first(equation.depth(), Symbol::index)),
            uses: patterns(program, accesses).into_iter().map(stored).collect(),
        }
    }
}

/// How many values the first `depth` loops take at the points of `leaves`.
pub(crate) fn iterations(counter: &Counter, leaves: &[Placed], depth: usize) -> Quantity {
    if let [only] = leaves
        && only.schedule.len() == depth
    {
        return only.points.clone();
    }
    // A tile tells no points apart that the loops over its own indices do not.
    let shared = |level: usize| leaves.iter().map(|leaf| &leaf.schedule[level]).all_equal_value().ok();
    let plain = (0..depth).filter_map(|level| Some(shared(level)?.as_shifted_symbol()?.0)).collect_vec();
    let is_implied =
        |form: &Affine| form.mentions_in_floor(is_index) && !form.mentions(|it| is_index(it) && !plain.contains(&it));
    let levels = (0..depth).filter(|&level| !shared(level).is_some_and(is_implied)).collect_vec();
    let at_levels = |leaf: &Placed| {
        let loops = levels.iter().map(|&level| Constraint::equal(Symbol::loop_at(level), &leaf.schedule[level]));
        leaf.domain.intersect(&loops.collect::<Conjunction>().into())
    };
    let points: Set = leaves.iter().flat_map(|leaf| at_levels(leaf).pieces().to_vec()).collect();
    let loops = levels.iter().copied().map(Symbol::loop_at).collect_vec();
    let is_tiled =
        leaves.iter().any(|leaf| levels.iter().any(|&level| leaf.schedule[level].mentions_in_floor(is_index)));
    let steps = if is_tiled && points.mentions(Symbol::is_param) { READABLE_STEPS } else { Count::STEPS };
    match points.project_out(is_index).ok().and_then(|values| counter.exact(&values.coalesce(), &loops, steps).ok()) {
        Some(count) => count.into(),
        None => leaves.iter().map(|leaf| leaf.points.clone()).sum::<Quantity>().if_it_runs(false),
    }
}

/// The distinct bytes that `leaves` touch in a whole call.
pub(crate) fn footprint(counter: &Counter, leaves: &[Placed]) -> Quantity {
    let uses = by_array(leaves.iter().flat_map(|leaf| &leaf.uses).map(|(storage, _, elements)| (storage, elements)));
    let bytes = |(storage, parts): (&Storage, Vec<&Enclosure>)| {
        let Quantity { least, most } =
            counter.count_within(&Enclosure::union(parts.into_iter()), &storage.axes()).times(storage.element_bytes());
        Quantity { least, most: most.or_else(|| storage.bytes(counter).most) }
    };
    uses.map(bytes).sum()
}

/// What `leaves` touch while the first `depth` loops stand still.
pub(crate) fn loads(counter: &Counter, leaves: &[Placed], depth: usize) -> Loads {
    let running = leaves.iter().filter_map(|leaf| Some((&leaf.runs.as_ref()?[depth], &leaf.uses)));
    let uses = running.flat_map(|(run, uses)| uses.iter().map(move |(storage, pattern, _)| (storage, (run, pattern))));
    let (once, all): (Vec<_>, Vec<_>) = by_array(uses).map(|(storage, uses)| touched(counter, storage, &uses)).unzip();
    let all = Count::from(all.into_iter().sum::<Polynomial>());
    let most = leaves.iter().all(|leaf| leaf.points.most.is_some()).then(|| all.clone());
    Loads { once: once.into_iter().sum(), all: Quantity { least: all, most } }
}

/// Groups what belongs to one storage of one array.
fn by_array<'s, 'a: 's, T>(
    items: impl Iterator<Item = (&'s Storage<'a>, T)>,
) -> impl Iterator<Item = (&'s Storage<'a>, Vec<T>)> {
    let mut groups = IndexMap::<(ArrayId, Option<*const Buffer>), (&Storage, Vec<T>)>::new();
    for (storage, item) in items {
        let key = (storage.array, storage.buffer.map(std::ptr::from_ref));
        groups.entry(key).or_insert_with(|| (storage, Vec::new())).1.push(item);
    }
    groups.into_values()
}
