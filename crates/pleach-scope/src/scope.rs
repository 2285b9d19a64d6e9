//! The access map: who reads and who writes each array, in source order.
//!
//! In `b[i] = a[i]; a[i] += b[i]` the array `a` has two reads and one write, and the update is in both lists. Every
//! question about dependences starts from these lists, so equations that share no array are never compared.

use crate::dataflow::Sources;
use crate::stencil::Accesses;
use crate::trial::Edge;
use crate::uniform::Ranges;
use crate::{AccessId, EquationId, Meeting, Mode, Program, Recent};
use itertools::{Itertools, iproduct};
use pleach_expr::ArrayId;
use pleach_kernel::Diagnostic;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The access map and the dependences of a program, computed on demand and kept.
pub struct Scope<'p> {
    pub(crate) program: &'p Program,
    /// By array.
    accesses: Lists,
    reads: Lists,
    writes: Lists,
    /// By equation.
    written_by: Lists,
    /// For each array, the axes along which all its subscripts are constants.
    pub(crate) fixed_axes: Vec<OnceLock<Vec<usize>>>,
    ranges: Vec<OnceLock<Option<Ranges>>>,
    trial_domains: Vec<OnceLock<Vec<Vec<Edge>>>>,
    pub(crate) solved: Memo<(AccessId, AccessId, Meeting), bool>,
    pub(crate) sources: Memo<AccessId, Arc<Sources>>,
    pub(crate) recent: Memo<AccessId, Option<Arc<[Recent]>>>,
    pub(crate) collected: Memo<Vec<EquationId>, Arc<Accesses>>,
}

/// Numbered lists of accesses, end to end in one vector.
struct Lists {
    starts: Vec<usize>,
    items: Vec<AccessId>,
}

impl Lists {
    /// A counting sort of accesses, each given with the number of its list.
    fn new(count: usize, entries: impl DoubleEndedIterator<Item = (usize, AccessId)> + Clone) -> Self {
        let mut starts = vec![0; count + 1];
        entries.clone().for_each(|(list, _)| starts[list] += 1);
        (0..count).for_each(|list| starts[list + 1] += starts[list]);
        let mut items = vec![AccessId { equation: EquationId(0), position: 0 }; starts[count]];
        for (list, access) in entries.rev() {
            starts[list] -= 1;
            items[starts[list]] = access;
        }
        Self { starts, items }
    }

    fn get(&self, list: usize) -> &[AccessId] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}

impl<'p> Scope<'p> {
    /// Indexes the accesses by array.
    pub fn new(program: &'p Program) -> Self {
        let all = program.equation_ids().flat_map(|equation| program.accesses(equation));
        let all = all.map(|(id, access)| (access.array.index(), id, access.mode)).collect_vec();
        let with = |is_wanted: fn(Mode) -> bool| all.iter().filter(move |it| is_wanted(it.2)).map(|it| (it.0, it.1));
        let by_array = |is_wanted| Lists::new(program.arrays.len(), with(is_wanted));
        let written_by =
            Lists::new(program.equations.len(), with(Mode::writes).map(|(_, id)| (id.equation.index(), id)));
        let ranges = vec![OnceLock::new(); program.equations.len()];
        let trial_domains = vec![OnceLock::new(); program.equations.len()];
        Self {
            program,
            accesses: by_array(|_| true),
            reads: by_array(Mode::reads),
            writes: by_array(Mode::writes),
            fixed_axes: vec![OnceLock::new(); program.arrays.len()],
            written_by,
            ranges,
            trial_domains,
            solved: Memo::new(),
            sources: Memo::new(),
            recent: Memo::new(),
            collected: Memo::new(),
        }
    }

    /// The program.
    pub fn program(&self) -> &'p Program {
        self.program
    }

    /// Every access to `array`, in source order.
    pub fn accesses(&self, array: ArrayId) -> &[AccessId] {
        self.accesses.get(array.index())
    }

    /// The accesses that read `array`, in source order.
    pub fn reads(&self, array: ArrayId) -> &[AccessId] {
        self.reads.get(array.index())
    }

    /// The accesses that write `array`, in source order.
    pub fn writes(&self, array: ArrayId) -> &[AccessId] {
        self.writes.get(array.index())
    }

    /// Whether anything reads `array`.
    pub fn is_read(&self, array: ArrayId) -> bool {
        !self.reads(array).is_empty()
    }

    /// The write of `array` that stands last in the source.
    pub fn last_write(&self, array: ArrayId) -> Option<AccessId> {
        self.writes(array).last().copied()
    }

    /// The accesses of one equation to `array`, in order: its reads, then its writes.
    pub fn accesses_in(&self, array: ArrayId, equation: EquationId) -> &[AccessId] {
        let all = self.accesses(array);
        let rest = &all[all.partition_point(|id| id.equation < equation)..];
        &rest[..rest.iter().take_while(|id| id.equation == equation).count()]
    }

    /// The writes of an equation. Only an opaque statement or a take has more than one.
    pub fn writes_of(&self, equation: EquationId) -> &[AccessId] {
        self.written_by.get(equation.index())
    }

    /// The equations that share with `equation` an array that one of the two writes, itself included, in source order.
    pub fn neighbours(&self, equation: EquationId) -> Vec<EquationId> {
        let uses = self.program[equation].accesses.iter().map(|access| (access.array, access.mode.writes()));
        let partners = |(array, writes)| if writes { self.accesses(array) } else { self.writes(array) };
        let others = uses.sorted_unstable().dedup().flat_map(partners).map(|id| id.equation).dedup();
        others.chain([equation]).sorted().dedup().collect()
    }

    /// The pairs of `equations`, which are in source order, that share a [cell](Self::cell) which one of the two writes.
    /// They are sorted, and the first of a pair is never after the second.
    pub fn rivals(&self, equations: &[EquationId]) -> Vec<(EquationId, EquationId)> {
        let mut pairs = Vec::new();
        for cell in self.written_cells(equations) {
            let (writers, users) = self.writers_and_users(&cell);
            pairs.extend(iproduct!(&writers, &users).map(|(&a, &b)| (a.min(b), a.max(b))));
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    /// About how many [rivals](Self::rivals) there are, found without listing them.
    pub fn count_rivals(&self, equations: &[EquationId]) -> usize {
        let cells = self.written_cells(equations).into_iter().map(|cell| self.writers_and_users(&cell));
        cells.map(|(writers, users)| writers.len() * users.len()).sum()
    }

    fn writers_and_users(&self, cell: &[AccessId]) -> (Vec<EquationId>, Vec<EquationId>) {
        let writers = cell.iter().filter(|&&id| self.program[id].mode.writes()).map(|id| id.equation);
        (writers.dedup().collect(), cell.iter().map(|id| id.equation).dedup().collect())
    }

    /// Refuses a `forall` statement that reads what it may write at another point, and a read of a `temp` or `out`
    /// element that nothing can have written. Where the solver gives up, the kernel is accepted.
    pub fn validate(&self) -> Result<(), Diagnostic> {
        self.program.equation_ids().try_for_each(|equation| {
            self.program.accesses(equation).try_for_each(|(access, _)| self.check_self_read(access))?;
            self.check_written(equation)
        })
    }

    /// A box around the domain of an equation, if that has one piece.
    pub(crate) fn ranges(&self, equation: EquationId) -> Option<&Ranges> {
        self.ranges[equation.index()].get_or_init(|| Ranges::of(&self.program[equation])).as_ref()
    }

    /// The pieces of an equation's domain as difference constraints.
    pub(crate) fn trial_domain(&self, equation: EquationId) -> &[Vec<Edge>] {
        self.trial_domains[equation.index()].get_or_init(|| self.program.trial_systems(&self.program[equation].domain))
    }
}

/// Answers that are computed once and shared between threads.
pub(crate) struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// The answer for `key`. The lock is not held while `compute` runs, so it may ask further questions.
    pub(crate) fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().get(&key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            lock().insert(key, value.clone());
            value
        })
    }
}
