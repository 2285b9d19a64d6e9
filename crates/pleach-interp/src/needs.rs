//! The elements of `auto` temps that later reads may see, at one moment of the backward pass.

use crate::memory::Coordinates;
use pleach_expr::ArrayId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;

/// An element of an `auto` temp.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    pub array: ArrayId,
    /// Its indices along the `auto` axes.
    pub column: Coordinates,
    /// Its slots along the others.
    pub slots: Coordinates,
}

/// The needed slots of each column that has any.
type Columns = FxHashMap<Coordinates, FxHashSet<Coordinates>>;

#[derive(Default)]
pub(crate) struct Needs {
    arrays: FxHashMap<ArrayId, Columns>,
    /// For each open trial, whether each element that it touched was needed before.
    trials: Vec<FxHashMap<Need, bool>>,
    /// How many elements are needed.
    count: usize,
}

impl Needs {
    /// How many elements are kept track of.
    pub fn entries(&self) -> usize {
        self.count + self.trials.iter().map(FxHashMap::len).sum::<usize>()
    }

    /// The columns of `array` in which something is needed.
    pub fn columns(&self, array: ArrayId) -> impl Iterator<Item = &Coordinates> {
        self.arrays.get(&array).into_iter().flat_map(Columns::keys)
    }

    /// How many such columns all arrays have.
    pub fn column_count(&self) -> usize {
        self.arrays.values().map(Columns::len).sum()
    }

    pub fn contains(&self, need: &Need) -> bool {
        let slots = self.arrays.get(&need.array).and_then(|columns| columns.get(&need.column));
        slots.is_some_and(|slots| slots.contains(&need.slots))
    }

    /// Says whether an element is needed, and returns whether it was.
    pub fn set(&mut self, need: Need, needed: bool) -> bool {
        let was = match self.arrays.entry(need.array).or_default().entry(need.column.clone()) {
            column if needed => !column.or_default().insert(need.slots.clone()),
            Entry::Occupied(mut column) => {
                let was = column.get_mut().remove(&need.slots);
                if column.get().is_empty() {
                    column.remove();
                }
                was
            }
            Entry::Vacant(_) => false,
        };
        self.count = self.count + usize::from(needed) - usize::from(was);
        if let Some(trial) = self.trials.last_mut() {
            trial.entry(need).or_insert(was);
        }
        was
    }

    /// Starts a pass over statements that may not run at all.
    pub fn begin_trial(&mut self) {
        self.trials.push(FxHashMap::default());
    }

    /// Ends it: what was needed before it still is. Returns the array of some element that is newly needed.
    pub fn end_trial(&mut self) -> Option<ArrayId> {
        let mut grown = None;
        for (need, was) in self.trials.pop().expect("a trial is open") {
            if let Some(outer) = self.trials.last_mut() {
                outer.entry(need.clone()).or_insert(was);
            }
            if was {
                self.set(need, true);
            } else if self.contains(&need) {
                grown = grown.max(Some(need.array));
            }
        }
        grown
    }
}
