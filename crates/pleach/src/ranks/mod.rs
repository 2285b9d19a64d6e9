//! Running a kernel on MPI ranks. No crate links MPI: all calls of it are in C that `mpicc` builds and the JIT loads.
//!
//! Each process joins the [`World`], builds the same [`Distributed`] kernel, asks it for its [`Block`], and calls it on
//! arrays of that block's shape.
#![expect(unsafe_code, reason = "this module is the safe wrapper around C that calls MPI")]

use crate::{Arguments, BuildError, Executable, Options, compile};
use itertools::Itertools;
use pleach_interp::integer;
use pleach_jit::{Jit, Library};
use pleach_kernel::{Axis, Diagnostic, Kernel, Span};
use pleach_scope::ranks::{MOST_CUTS, Ranks};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use pleach_ranks::{Flow, Traffic, traffic};

/// The operations of `world.c`.
const JOIN: u16 = 0;
const LEAVE: u16 = 1;
const MERGE: u16 = 2;
const ABORT: u16 = 3;

/// The variables in which the launchers of MPICH and of Open MPI tell how many processes they have started.
const LAUNCHED: [&str; 2] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"];

/// This process among those that `mpirun` started. MPI ends when it is dropped, and stays on its thread.
#[derive(Debug)]
pub struct World {
    library: Library,
    rank: usize,
    size: usize,
    on_one_thread: PhantomData<*const ()>,
}

/// Why a process could not join the others.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// There is no compiler for MPI.
    #[error("`{0}` was not found; install MPI (`apt install mpich libmpich-dev`), or name its compiler in MPICC")]
    NoMpi(String),
    /// The C that calls MPI could not be built or loaded.
    #[error(transparent)]
    Jit(pleach_jit::Error),
    /// MPI refused to start, or this process has started it before.
    #[error("MPI did not start; start it once, in processes that `mpirun` has started")]
    Refused,
    /// The launcher belongs to another MPI than the compiler, so each process would run the whole kernel alone.
    #[error("`mpirun` started {0} processes, but MPI sees one; name the `mpicc` of the same MPI in MPICC")]
    Apart(usize),
}

impl World {
    /// Starts MPI. `jit` has its compiler, as [`Jit::for_mpi`] gives it.
    ///
    /// # Errors
    /// MPI is not installed or does not start.
    pub fn join(jit: &Jit) -> Result<Self, JoinError> {
        static HAS_JOINED: AtomicBool = AtomicBool::new(false);
        // SAFETY: the source is ours, and defines the entry point.
        let library = unsafe { jit.load(include_str!("world.c")) }.map_err(|error| match error {
            pleach_jit::Error::NoCompiler(name) => JoinError::NoMpi(name),
            other => JoinError::Jit(other),
        })?;
        let mut numbers: [c_int; 2] = [0; 2];
        // SAFETY: joining writes two integers, and happens once.
        if HAS_JOINED.swap(true, Ordering::SeqCst)
            || unsafe { library.call(&mut [numbers.as_mut_ptr().cast()], JOIN) } != 0
        {
            return Err(JoinError::Refused);
        }
        let [rank, size] = numbers.map(|number| number as usize);
        let world = Self { library, rank, size, on_one_thread: PhantomData };
        match LAUNCHED.iter().filter_map(|name| std::env::var(name).ok()?.parse().ok()).min() {
            Some(launched) if size == 1 && launched > 1 => Err(JoinError::Apart(launched)),
            _ => Ok(world),
        }
    }

    /// The number of this process, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many there are.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Gives every rank the bitwise or of all their `bytes`, of which each must pass as many.
    pub fn merge(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(c_int::MAX as usize) {
            let mut count = chunk.len() as c_int;
            // SAFETY: MPI has started, and touches `count` bytes. Its errors end the process.
            unsafe { self.library.call(&mut [(&raw mut count).cast(), chunk.as_mut_ptr().cast()], MERGE) };
        }
    }

    /// The first of the ranks that pass `true`.
    pub fn first(&self, own: bool) -> Option<usize> {
        let mut bits = vec![0; self.size.div_ceil(8)];
        bits[self.rank / 8] = u8::from(own) << (self.rank % 8);
        self.merge(&mut bits);
        (0..self.size).find(|rank| bits[rank / 8] >> (rank % 8) & 1 == 1)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // After a panic the others would wait for this rank for ever.
        let operation = if std::thread::panicking() { ABORT } else { LEAVE };
        // SAFETY: MPI has started, and nothing that borrows this is left to call it.
        unsafe { self.library.call(&mut [std::ptr::null_mut()], operation) };
    }
}

/// A rank's kernel as machine code.
#[derive(Debug)]
pub struct Distributed<'w> {
    kernel: Kernel,
    executable: Executable,
    ranks: Arc<Ranks>,
    world: &'w World,
}

/// What one rank has of the arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The ranks along each axis of the process grid.
    pub grid: Vec<u16>,
    /// By the array's position in the kernel.
    pub arrays: Vec<Share>,
}

/// What one rank has of one array, in positions from the start of each axis. Periodic ghosts lie outside the array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// The box that it holds.
    pub held: Vec<Range<i64>>,
    /// The box that it answers for. Of ranks with equal copies, the first does.
    pub owned: Option<Vec<Range<i64>>>,
}

impl Share {
    /// The shape of the array that the rank passes.
    pub fn shape(&self) -> Vec<usize> {
        self.held.iter().map(|range| (range.end - range.start) as usize).collect()
    }
}

impl<'w> Distributed<'w> {
    /// Distributes and builds `kernel`. All ranks must use the same options. Without [`Options::split`], the axes are inferred.
    ///
    /// # Errors
    /// Those of [`Executable::build`].
    pub fn build(world: &'w World, kernel: &Kernel, options: &Options, jit: &Jit) -> Result<Self, BuildError> {
        let compiled =
            compile(kernel, &Options { split: Some(options.split.clone().unwrap_or_default()), ..options.clone() })?;
        let ranks = compiled.program.ranks.clone().expect("it was distributed");
        Ok(Self { kernel: kernel.clone(), executable: Executable::load(kernel, compiled, jit)?, ranks, world })
    }

    /// The words that ask the C to run, or only to tell the block, with room for that.
    fn request(&self, runs: bool, grid: &[u16]) -> Result<Vec<u64>, Diagnostic> {
        let cuts = &self.ranks.cuts;
        if !grid.is_empty() && grid.len() != cuts.len() {
            let message =
                format!("the process grid has the axes {}", cuts.iter().map(|it| format!("`{}`", it.name)).join(", "));
            return Err(Diagnostic::new(Span::default(), message, "give one count for each, or 0 for any"));
        }
        let axes = self.kernel.arrays.iter().filter(|it| it.role.is_argument()).map(|it| it.axes.len()).sum::<usize>();
        let mut words = vec![0; 1 + MOST_CUTS + 3 * cuts.len() + 4 * axes];
        words[0] = runs.into();
        words[1..].iter_mut().zip(grid).for_each(|(word, &count)| *word = count.into());
        Ok(words)
    }

    /// This rank's block. `grid` is empty, or has the ranks along each axis of the process grid, with 0 for any.
    ///
    /// # Errors
    /// The kernel refuses these sizes, or no such grid fits them.
    pub fn block(&self, arguments: &Arguments, grid: &[u16]) -> Result<Block, Diagnostic> {
        let (kernel, scalars) = (&self.kernel, arguments.scalars(&self.kernel)?);
        let mut words = self.request(false, grid)?;
        // SAFETY: telling the block touches no array, and the words have room for it.
        unsafe { self.executable.enter(&scalars, |_| std::ptr::null_mut(), 0, &mut words) }?;
        let words = words[1 + MOST_CUTS..].iter().map(|&word| word as i64).collect_vec();
        let (cuts, ranges) = words.split_at(3 * self.ranks.cuts.len());
        let mut ranges = ranges.chunks(4);
        let share = |(id, array): (usize, &pleach_kernel::Array)| {
            let (mut held, mut owned) = (Vec::new(), Vec::new());
            for (axis, range) in array.axes.iter().filter(|_| array.role.is_argument()).zip(&mut ranges) {
                let lo = if let Axis::Range { lo, .. } = *axis { integer(kernel, lo, &scalars) } else { None };
                let [first, end, own_first, own_end] = [0, 1, 2, 3].map(|word| range[word] - lo.unwrap_or(0));
                held.push(first..end);
                owned.push(own_first..own_end);
            }
            let splits = |cut| self.ranks.shares.iter().any(|(key, share)| key.0.index() == id && share.cut == cut);
            let is_first = cuts.chunks(3).enumerate().all(|(cut, words)| words[1] == 0 || splits(cut));
            Share { held, owned: is_first.then_some(owned) }
        };
        let arrays = kernel.arrays.iter().enumerate().map(share).collect();
        Ok(Block { grid: cuts.chunks(3).map(|words| words[0] as u16).collect(), arrays })
    }

    /// Runs the kernel together with the other ranks, on arrays of the shapes that [`Distributed::block`] gives. All
    /// ranks get the same result, and none starts unless the arguments of all suit.
    ///
    /// # Errors
    /// The arguments do not suit the kernel on some rank, or it fails there.
    pub fn call(&self, arguments: &mut Arguments, grid: &[u16], threads: u16) -> Result<(), Diagnostic> {
        let block = self.block(arguments, grid);
        let call =
            block.and_then(|block| arguments.bind_shaped(&self.kernel, |array, _| Ok(block.arrays[array].shape())));
        if let Some(rank) = self.world.first(call.is_err()) {
            let message = format!("the arguments of rank {rank} do not suit the kernel");
            return call.and(Err(Diagnostic::new(Span::default(), message, "see the error of that rank")));
        }
        // SAFETY: each array has the type and the shape of the block.
        unsafe { self.executable.call_bound(call?, threads, &mut self.request(true, grid)?) }
    }
}
