//! Dependences: the pairs of accesses whose order matters, each with its kind, level and distances.
//!
//! They are computed on storage. In `for t { u[t+1] = u[t] + u[t-1] }` on a ring of 3, the read of `u[t-1]` must come
//! before the writes 1, 4, 7, … steps later that reuse its slot: an anti dependence whose nearest distance is 1.

use crate::uniform::Gap;
use crate::{AccessId, Level, Mode, Scope};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Symbol};
use pleach_space::{Point, Set};
use std::fmt;

/// Why the order of two accesses matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DependenceKind {
    /// A write, then a read.
    Flow,
    /// A read, then a write.
    Anti,
    /// A write, then a write.
    Output,
    /// Two updates that gather by this operator. They may run in either order, but not at once.
    Reduction(BinaryOp),
}

impl DependenceKind {
    /// The kinds of dependence from one access to a later one of the same element.
    pub fn between(source: Mode, sink: Mode) -> impl Iterator<Item = Self> {
        let gathers = |mode| if let Mode::Update(op) = mode { op.reduction() } else { None };
        let reduction = gathers(source).filter(|&op| gathers(sink) == Some(op)).map(Self::Reduction);
        let ordered = [
            (source.writes() && sink.reads()).then_some(Self::Flow),
            (source.reads() && sink.writes()).then_some(Self::Anti),
            (source.writes() && sink.writes()).then_some(Self::Output),
        ];
        ordered.into_iter().flatten().filter(move |_| reduction.is_none()).chain(reduction)
    }
}

impl fmt::Display for DependenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Flow => "flow",
            Self::Anti => "anti",
            Self::Output => "output",
            Self::Reduction(_) => "reduction",
        })
    }
}

/// The sink's index minus the source's, at one depth. A descending loop carries negative distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distance {
    /// Always this.
    Constant(i128),
    /// Within these bounds, of which there is at least one.
    Range {
        /// The least distance.
        min: Option<i128>,
        /// The greatest distance.
        max: Option<i128>,
        /// Distances differ from each bound by a multiple of this: the length of a ring, or 1.
        step: i128,
    },
    /// No bound is known.
    Unknown,
}

impl Distance {
    /// The distance that is closest to 0, if all have one sign.
    pub fn nearest(self) -> Option<i128> {
        match self {
            Self::Constant(distance) => Some(distance),
            Self::Range { min, max, .. } => min.filter(|&min| min >= 0).or(max.filter(|&max| max <= 0)),
            Self::Unknown => None,
        }
    }

    /// Whether `distance` is among the values.
    pub fn contains(self, distance: i128) -> bool {
        match self {
            Self::Constant(only) => distance == only,
            Self::Range { min, max, step } => {
                let slacks = [min.map(|min| distance - min), max.map(|max| max - distance)];
                slacks.into_iter().flatten().all(|slack| slack >= 0 && slack % step == 0)
            }
            Self::Unknown => true,
        }
    }

    fn of(gap: Gap) -> Self {
        match gap.constant() {
            Some(distance) => Self::Constant(distance),
            None if gap.min.or(gap.max).is_none() => Self::Unknown,
            None => Self::Range { min: gap.min, max: gap.max, step: gap.step },
        }
    }
}

/// Prints `2`, `>=1`, `<=-1`, `-1..=1` or `*`, with ` step 3` after a range on a ring.
impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Constant(distance) => write!(f, "{distance}"),
            Self::Range { min: Some(min), max: Some(max), .. } => write!(f, "{min}..={max}"),
            Self::Range { min: Some(min), .. } => write!(f, ">={min}"),
            Self::Range { max: Some(max), .. } => write!(f, "<={max}"),
            _ => f.write_str("*"),
        }?;
        if let Self::Range { step: step @ 2.., .. } = self { write!(f, " step {step}") } else { Ok(()) }
    }
}

/// Instances of two accesses that touch one stored element, at least one of them to write it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// Why their order matters.
    pub kind: DependenceKind,
    /// The array.
    pub array: ArrayId,
    /// The access that runs first.
    pub source: AccessId,
    /// The access that runs second, in another instance.
    pub sink: AccessId,
    /// The loop that carries it, if any.
    pub level: Level,
    /// For each depth that both equations reach, whether or not they share the loop there.
    pub distances: Vec<Distance>,
    /// Sizes, a source instance (`Symbol::Index`) and a sink instance (`Symbol::Peer`) at which it occurs whatever the
    /// data. None if it is only possible.
    pub witness: Option<Point>,
}

impl Dependence {
    /// Whether it surely occurs at some size.
    pub fn is_proven(&self) -> bool {
        self.witness.is_some()
    }
}

impl Scope<'_> {
    /// Every dependence, by source equation, then by sink equation, then by level. No later write hides one; for the
    /// write that a read sees there is [`Scope::sources`].
    pub fn dependences(&self) -> Vec<Dependence> {
        let program = self.program;
        let mut found = Vec::new();
        for a in program.equation_ids() {
            for b in self.neighbours(a) {
                for level in program.levels(a, b) {
                    for (source, sink) in self.conflicts(a, b, program.order(a, b, level)) {
                        let Some((distances, witness)) = self.measure(source, sink, level) else { continue };
                        let array = program[source].array;
                        found.extend(DependenceKind::between(program[source].mode, program[sink].mode).map(|kind| {
                            let (distances, witness) = (distances.clone(), witness.clone());
                            Dependence { kind, array, source, sink, level, distances, witness }
                        }));
                    }
                }
            }
        }
        found
    }

    /// The distances and the witness of a conflict, unless the solver rules it out after all.
    fn measure(&self, source: AccessId, sink: AccessId, level: Level) -> Option<(Vec<Distance>, Option<Point>)> {
        let order = self.program.order(source.equation, sink.equation, level);
        let mut gaps = self.gaps(source, sink, order)?;
        let mut witness = None;
        if let Ok(pairs) = self.overlap_at(source, sink, order) {
            if let Ok(point) = pairs.sample() {
                witness = Some(point?).filter(|_| self.program.is_exact(source) && self.program.is_exact(sink));
            }
            if !gaps.settled {
                for (depth, gap) in gaps.by_depth.iter_mut().enumerate().filter(|(_, gap)| gap.constant().is_none()) {
                    let (min, max) = extremes(&pairs, &(Affine::from(Symbol::peer(depth)) - Symbol::index(depth)));
                    *gap = gap.between(min, max)?;
                }
            }
        }
        Some((gaps.by_depth.into_iter().map(Distance::of).collect_vec(), witness))
    }
}

/// The least and the greatest value of `form` on `set`, where they are proved.
fn extremes(set: &Set, form: &Affine) -> (Option<i128>, Option<i128>) {
    let ranges = set.pieces().iter().filter(|piece| !piece.is_empty()).map(|piece| piece.range_of(form));
    ranges.reduce(|a, b| (a.0.min(b.0), a.1.zip(b.1).map(|(a, b)| a.max(b)))).unwrap_or_default()
}
