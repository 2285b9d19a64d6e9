//! The access map: who reads and who writes each array, in source order.
//!
//! In `b[i] = a[i]; a[i] += b[i]` the array `a` has two reads and one write, and the update is in both lists. Every
//! question about dependences starts from these lists, so equations that share no array are never compared.

use crate::dataflow::Sources;
use crate::stencil::Accesses;
use crate::trial::Edge;
use crate::uniform::Ranges;
use crate::{AccessId, EquationId, Meeting, Program, Recent};
use itertools::Itertools;
use pleach_expr::ArrayId;
use pleach_kernel::Diagnostic;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The access map and the dependences of a program, computed on demand and kept.
pub struct Scope<'p> {
    pub(crate) program: &'p Program,
    arrays: Vec<Uses>,
    written_by: Vec<Vec<AccessId>>,
    ranges: Vec<OnceLock<Option<Ranges>>>,
    trial_domains: Vec<OnceLock<Vec<Vec<Edge>>>>,
    pub(crate) solved: Memo<(AccessId, AccessId, Meeting), bool>,
    pub(crate) sources: Memo<AccessId, Arc<Sources>>,
    pub(crate) recent: Memo<AccessId, Option<Arc<[Recent]>>>,
    pub(crate) collected: Memo<Vec<EquationId>, Arc<Accesses>>,
}

#[derive(Clone, Default)]
struct Uses {
    all: Vec<AccessId>,
    reads: Vec<AccessId>,
    writes: Vec<AccessId>,
}

impl<'p> Scope<'p> {
    /// Indexes the accesses by array.
    pub fn new(program: &'p Program) -> Self {
        let mut arrays = vec![Uses::default(); program.arrays.len()];
        let mut written_by = vec![Vec::new(); program.equations.len()];
        for (id, access) in program.equation_ids().flat_map(|equation| program.accesses(equation)) {
            let uses = &mut arrays[access.array.index()];
            uses.all.push(id);
            if access.mode.reads() {
                uses.reads.push(id);
            }
            if access.mode.writes() {
                uses.writes.push(id);
                written_by[id.equation.index()].push(id);
            }
        }
        let ranges = vec![OnceLock::new(); program.equations.len()];
        let trial_domains = vec![OnceLock::new(); program.equations.len()];
        Self {
            program,
            arrays,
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
        &self.arrays[array.index()].all
    }

    /// The accesses that read `array`, in source order.
    pub fn reads(&self, array: ArrayId) -> &[AccessId] {
        &self.arrays[array.index()].reads
    }

    /// The accesses that write `array`, in source order.
    pub fn writes(&self, array: ArrayId) -> &[AccessId] {
        &self.arrays[array.index()].writes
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
        &rest[..rest.partition_point(|id| id.equation == equation)]
    }

    /// The writes of an equation. Only an opaque statement or a take has more than one.
    pub fn writes_of(&self, equation: EquationId) -> &[AccessId] {
        &self.written_by[equation.index()]
    }

    /// The equations that share with `equation` an array that one of the two writes, itself included, in source order.
    pub fn neighbours(&self, equation: EquationId) -> Vec<EquationId> {
        let uses = self.program[equation].accesses.iter().map(|access| (access.array, access.mode.writes()));
        let partners = |(array, writes)| if writes { self.accesses(array) } else { self.writes(array) };
        let others = uses.sorted_unstable().dedup().flat_map(partners).map(|id| id.equation).dedup();
        others.chain([equation]).sorted().dedup().collect()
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
