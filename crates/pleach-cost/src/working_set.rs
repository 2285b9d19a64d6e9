//! Estimates what a part of a tree touches while the loops around it stand still, and how often that happens.
//!
//! One typical run is modelled as a box of indices: those that the outer loops settle keep to one value or to a full tile,
//! and the others take their whole range. In `c[i, j] += a[i, k]*b[k, j]` under tiles of 32 by 32 in `i` and `j`, a run
//! touches `32*32 + 2*32*nk` elements, and there are `ni*nj/1024` of them. Where sizes are open they count as large.

use crate::counter::{Counter, bounding_box, first, is_index};
use crate::pattern::{Base, Block, Pattern};
use crate::storage::Storage;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Atom, Polynomial, Symbol};
use pleach_space::{Conjunction, Constraint, Set};

/// A union of more boxes is taken for the box around it.
const MOST_BOXES: usize = 48;
/// A volume of more terms keeps only those of the highest degree.
const MOST_TERMS: usize = 64;

/// How far the values of different loops are from each other in a typical run, so that rows `i` and `j` are two.
const APART: i128 = 1024;

/// The first and the last of some values, in the parameters.
type Span = (Affine, Affine);

/// The point at which closed forms are compared: every open size is large, and a multiple of the usual steps.
pub(crate) fn large(_: Symbol) -> i128 {
    720_720
}

fn rank(form: &Affine) -> Option<i128> {
    form.evaluate(&large)
}

fn width((lo, hi): &Span) -> Polynomial {
    (&(hi - lo + 1)).into()
}

fn around(spans: impl Iterator<Item = Span> + Clone) -> Option<Span> {
    spans.clone().map(|span| span.0).min_by_key(rank).zip(spans.map(|span| span.1).max_by_key(rank))
}

/// The instances of a leaf, at sizes that pass its tests on sizes alone.
pub(crate) struct Instances {
    count: Polynomial,
    /// The range of each index.
    ranges: Vec<Span>,
}

/// A typical run of a leaf under some loops that stand still.
pub(crate) struct Run {
    ranges: Vec<Span>,
    instances: Polynomial,
    /// How many such runs would hold all the leaf's instances.
    repeats: Polynomial,
}

impl Instances {
    /// None if there are none, or no end of them.
    pub fn new(counter: &Counter, domain: &Set, depth: usize) -> Option<Self> {
        let on_indices = |piece: &Conjunction| {
            piece.constraints().iter().filter(|it| it.form().mentions(is_index)).cloned().collect()
        };
        let domain: Set = counter.sizes.fix(domain).pieces().iter().map(on_indices).collect();
        let count = counter.count(&domain, &first(depth, Symbol::index)).most?.near(&large);
        let pieces = domain.pieces().iter().filter(|piece| !piece.is_empty()).collect_vec();
        let range = |index| around(pieces.iter().filter_map(|piece| range(piece, index)).collect_vec().into_iter());
        let ranges: Vec<_> = first(depth, Symbol::index).into_iter().map(range).collect::<Option<_>>()?;
        let is_inhabited = !count.is_zero() && ranges.iter().all(|(lo, hi)| rank(lo) <= rank(hi));
        is_inhabited.then(|| Self { count: count.smoothed(), ranges })
    }

    /// A typical run, with the loops whose functions are `outer` standing still.
    pub fn run(&self, counter: &Counter, outer: &[Affine]) -> Run {
        let at_origin = |form: &Affine| {
            let form = form.substitute(&|symbol| symbol.is_param().then(Affine::default));
            Constraint::equal(&form, form.substitute(&|_| Some(Affine::default())))
        };
        let mut tile: Conjunction = outer.iter().map(at_origin).collect();
        let (mut ranges, mut instances) = (self.ranges.clone(), Polynomial::constant(1));
        for (depth, range) in ranges.iter_mut().enumerate() {
            let index = Symbol::index(depth);
            if let (Some(lo), Some(hi)) = tile.range_of(&index.into()) {
                let hi = (&range.1 - &range.0).as_constant().map_or(hi, |reach| hi.min(lo + reach));
                tile.add(Constraint::at_most(index, hi));
                let start = APART * outer.iter().position(|form| form.mentions(|it| it == index)).unwrap_or(0) as i128;
                *range = ((start + lo).into(), (start + hi).into());
            } else {
                tile.add(Constraint::equal(index, 0));
                instances = &instances * &width(range).smoothed();
            }
        }
        let points = counter.count(&tile.into(), &first(ranges.len(), Symbol::index)).greatest_known().near(&large);
        let instances = if points.is_zero() { instances } else { &instances * &points };
        Run { repeats: self.count.quotient(&instances), ranges, instances }
    }
}

/// The range of an index. Of a band such as `i - 2 <= j <= i + 2`, only as much as one `i` has.
fn range(piece: &Conjunction, index: Symbol) -> Option<Span> {
    // Beside a test for a block, such as `64*(k//64) + 64 <= j`, the shadow bounds only the block of an index.
    let around = [piece.clone(), piece.filtered(|form| !form.mentions_in_floor(is_index))].into_iter().dedup();
    let whole = around.map(|piece| bounding_box(&piece.into(), &[index])).reduce(|a, b| a.intersect(&b))?.bounds(index);
    let (lo, hi) = (whole.lower.into_iter().max_by_key(rank)?, whole.upper.into_iter().min_by_key(rank)?);
    let own = piece.bounds(index);
    let reaches = own.lower.iter().cartesian_product(&own.upper).filter_map(|(lo, hi)| (hi - lo).as_constant());
    let hi = reaches.map(|reach| &lo + reach).chain([hi]).min_by_key(rank)?;
    Some((lo, hi))
}

impl Run {
    /// The values of a form in this run. Indices that are `taken` stay at their first value, and the others are taken.
    fn span(&self, form: &Affine, taken: &mut Vec<u32>) -> Span {
        let term = |(lo, hi): Span, (atom, times): &(Atom, i128)| {
            let (first, last) = match atom {
                &Atom::Symbol(Symbol::Index(depth)) => {
                    let (first, last) = self.ranges[depth as usize].clone();
                    let last = if taken.contains(&depth) { first.clone() } else { last };
                    taken.push(depth);
                    (first, last)
                }
                Atom::Symbol(_) => (atom.clone().into(), atom.clone().into()),
                Atom::Floor(floor) => {
                    let (first, last) = self.span(&floor.0, &mut taken.clone());
                    (first.floor_div(floor.1), last.floor_div(floor.1))
                }
            };
            let (first, last) = if *times > 0 { (first, last) } else { (last, first) };
            (lo + first * *times, hi + last * *times)
        };
        form.terms().iter().fold((form.offset().into(), form.offset().into()), term)
    }

    /// Boxes around the stored elements that a pattern touches, unless the data choose them.
    fn boxes(&self, counter: &Counter, storage: &Storage, pattern: &Pattern) -> Option<Vec<Vec<Span>>> {
        let mut taken = Vec::new();
        let span = |(axis, base): (usize, &Base)| {
            let fixed = |form: &Affine| form.substitute(&|symbol| counter.sizes.form(symbol));
            let (lo, hi) = usual(base, axis)?;
            Some((self.span(&fixed(&lo), &mut taken.clone()).0, self.span(&fixed(&hi), &mut taken).1))
        };
        let spans: Vec<Span> = pattern.shape.bases.iter().enumerate().map(span).collect::<Option<_>>()?;
        let block = |block: Block| {
            let shifted = spans.iter().zip(block).map(|((lo, hi), (below, above))| (lo + below, hi + above));
            shifted.enumerate().map(|(axis, span)| wrapped(span, storage.slots(axis))).multi_cartesian_product()
        };
        Some(pattern.blocks().into_iter().flat_map(block).collect())
    }
}

/// The coordinates of a subscript away from the edges, where it is periodic or clamped.
fn usual(base: &Base, axis: usize) -> Option<Span> {
    let of_piece = |piece: &Conjunction| {
        let bounds = piece.bounds(Symbol::axis(axis));
        let only = bounds.lower.iter().find(|&form| bounds.upper.contains(form));
        only.zip(only).or(bounds.lower.first().zip(bounds.upper.first())).map(|(lo, hi)| (lo.clone(), hi.clone()))
    };
    match base {
        Base::Affine(form) => Some((form.clone(), form.clone())),
        Base::Related(set, surely) => if surely.pieces().is_empty() { set } else { surely }
            .pieces()
            .iter()
            .filter_map(of_piece)
            .min_by_key(|(lo, _)| (!lo.mentions(is_index), lo.terms().len())),
        Base::Unknown(_) => None,
    }
}

/// The slots that some indices lie in.
fn wrapped((lo, hi): Span, slots: Option<i128>) -> Vec<Span> {
    let Some(slots) = slots else { return vec![(lo, hi)] };
    let reach = (hi - &lo).as_constant().map_or(slots - 1, |reach| reach.min(slots - 1));
    let start = lo.offset().rem_euclid(slots);
    let parts = [(start, (start + reach).min(slots - 1)), (0, start + reach - slots)];
    parts.into_iter().filter(|(lo, hi)| lo <= hi).map(|(lo, hi)| (lo.into(), hi.into())).collect()
}

/// The bytes of one array that a run of some leaves touches, and the bytes of all their runs together.
pub(crate) fn touched(counter: &Counter, storage: &Storage, uses: &[(&Run, &Pattern)]) -> (Polynomial, Polynomial) {
    let (mut boxes, mut scattered) = (Vec::new(), Polynomial::default());
    for (run, pattern) in uses {
        match run.boxes(counter, storage, pattern) {
            Some(more) => boxes.extend(more),
            None => scattered = &scattered + &(&run.instances * &Polynomial::constant(pattern.offsets.len())),
        }
    }
    let mut boxes = boxes.into_iter().unique().collect_vec();
    if boxes.len() > MOST_BOXES {
        boxes = vec![(0..boxes[0].len()).filter_map(|axis| around(boxes.iter().map(|it| it[axis].clone()))).collect()];
    }
    let elements = &volume(&boxes.iter().map(Vec::as_slice).collect_vec()) + &scattered;
    let bytes = &elements * &Polynomial::constant(storage.element_bytes());
    let all = storage.bytes(counter).most.map(|all| all.near(&large));
    let bytes = all.filter(|all| all.evaluate(&large) < bytes.evaluate(&large)).unwrap_or(bytes);
    let repeats = uses.iter().map(|(run, _)| &run.repeats).max_by_key(|repeats| repeats.evaluate(&large));
    let moved = repeats.map(|repeats| repeats * &bytes).unwrap_or_default();
    (bytes, moved)
}

/// The points in a union of boxes: the first axis is cut at every edge, and slabs that meet the same boxes are one.
fn volume(boxes: &[&[Span]]) -> Polynomial {
    if boxes.iter().all(|spans| spans.is_empty()) {
        return Polynomial::constant(u8::from(!boxes.is_empty()));
    }
    let edges = boxes.iter().flat_map(|spans| [spans[0].0.clone(), &spans[0].1 + 1]).sorted_by_cached_key(rank).dedup();
    let mut slabs = IndexMap::<Vec<&[Span]>, Affine>::new();
    for (from, to) in edges.tuple_windows() {
        let met = boxes.iter().filter(|spans| (rank(&spans[0].0)..=rank(&spans[0].1)).contains(&rank(&from)));
        let thickness = slabs.entry(met.map(|spans| &spans[1..]).unique().collect()).or_default();
        *thickness = &*thickness + to - from;
    }
    let points: Polynomial = slabs.iter().map(|(met, thickness)| &volume(met) * &thickness.into()).sum();
    if points.term_count() > MOST_TERMS { points.leading() } else { points }
}
