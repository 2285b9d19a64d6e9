//! Counts sets for the cost model: each once, and with bounds where there is no closed form within the budget.

use crate::{Quantity, Sizes};
use itertools::Itertools;
use pleach_expr::Symbol;
use pleach_scope::Program;
use pleach_space::{Conjunction, Count, Set, Uncounted};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// A union of more pieces is bounded instead of counted.
const MOST_PIECES: usize = 128;

/// A program at some sizes, and the sets counted so far.
pub(crate) struct Counter<'a> {
    pub program: &'a Program,
    pub sizes: &'a Sizes,
    context: Conjunction,
    known: RefCell<FxHashMap<(Set, Vec<Symbol>), Quantity>>,
}

/// Points that are surely in a set, and points outside which none is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Enclosure {
    pub surely: Set,
    pub maybe: Set,
}

impl Enclosure {
    /// All of `set` if it is `certain`, and else any part of it.
    pub fn new(set: Set, certain: bool) -> Self {
        Self { surely: if certain { set.clone() } else { Set::empty() }, maybe: set }
    }

    /// The points of something that may not happen at all, unless it is `certain`.
    pub fn if_it_runs(self, certain: bool) -> Self {
        if certain { self } else { Self::new(self.maybe, false) }
    }

    pub fn union<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let all = |pick: fn(&Self) -> &Set| parts.clone().flat_map(|part| pick(part).pieces()).cloned().collect();
        Self { surely: all(|part| &part.surely), maybe: all(|part| &part.maybe) }
    }

    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool + Copy) -> Self {
        let shadow = || self.maybe.pieces().iter().map(|piece| piece.shadow(drop)).collect();
        match self.maybe.project_out(drop) {
            Ok(maybe) if self.surely == self.maybe => Self::new(maybe, true),
            maybe => Self {
                surely: self.surely.project_out(drop).unwrap_or_default(),
                maybe: maybe.unwrap_or_else(|_| shadow()),
            },
        }
    }
}

/// The first `count` symbols of a family.
pub(crate) fn first(count: usize, family: fn(usize) -> Symbol) -> Vec<Symbol> {
    (0..count).map(family).collect()
}

pub(crate) fn is_index(symbol: Symbol) -> bool {
    matches!(symbol, Symbol::Index(_))
}

impl<'a> Counter<'a> {
    pub fn new(program: &'a Program, sizes: &'a Sizes) -> Self {
        let context = program.context.substitute(&|symbol| sizes.form(symbol));
        Self { program, sizes, context, known: RefCell::default() }
    }

    /// How many values `symbols` take in `set`.
    pub fn count(&self, set: &Set, symbols: &[Symbol]) -> Quantity {
        let key = (self.sizes.fix(set), symbols.to_vec());
        let mut known = self.known.borrow_mut();
        known.entry(key).or_insert_with_key(|(set, _)| self.count_anew(set, symbols)).clone()
    }

    /// The count of `set`, unless it takes more than `steps`.
    pub fn exact(&self, set: &Set, symbols: &[Symbol], steps: usize) -> Result<Count, Uncounted> {
        set.count_in(symbols, steps).map(|count| count.gist(&self.context))
    }

    /// How many values `symbols` take in a set that is only enclosed.
    pub fn count_within(&self, Enclosure { surely, maybe }: &Enclosure, symbols: &[Symbol]) -> Quantity {
        Quantity { least: self.count(surely, symbols).least, most: self.count(maybe, symbols).most }
    }

    fn count_anew(&self, set: &Set, symbols: &[Symbol]) -> Quantity {
        let exact = |set: &Set| self.exact(set, symbols, Count::STEPS);
        let merged = if (2..=MOST_PIECES).contains(&set.pieces().len()) { &set.coalesce() } else { set };
        match (merged.pieces().len() <= MOST_PIECES).then(|| exact(merged)) {
            Some(Ok(count)) => count.into(),
            Some(Err(Uncounted::Unbounded)) => Quantity { least: Count::default(), most: None },
            _ => {
                let part = merged.pieces().split_first().filter(|split| !split.1.is_empty());
                let least = part.and_then(|(piece, _)| exact(&piece.clone().into()).ok()).unwrap_or_default();
                Quantity { least, most: exact(&bounding_box(merged, symbols).into()).ok() }
            }
        }
    }
}

/// Bounds on each of `symbols` alone that hold in all of `set`.
pub(crate) fn bounding_box(set: &Set, symbols: &[Symbol]) -> Conjunction {
    let side = |&symbol: &Symbol| {
        let shadows = set.pieces().iter().map(|piece| piece.shadow(|other| other != symbol && !other.is_param()));
        // The time of a hull is quadratic in its pieces, so they join it a few at a time.
        let grown = |hull, more| Set::from_iter(std::iter::once(hull).chain(more)).hull();
        let hull = shadows.chunks(8).into_iter().fold(Conjunction::empty(), grown);
        hull.constraints()
            .iter()
            .filter(|bound| !bound.form().mentions_in_floor(|it| it == symbol))
            .cloned()
            .collect_vec()
    };
    symbols.iter().flat_map(side).collect()
}
