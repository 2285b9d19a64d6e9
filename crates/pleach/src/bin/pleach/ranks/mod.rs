//! `run --mpi`: every process reads its block, all compute, and the first writes what they own, a piece at a time.
//!
//! Each stage that can fail ends in a vote, after which the first rank that failed reports and all stop.

mod pieces;

use crate::cli::{Call, Run};
use crate::files::Destination;
use crate::inputs::PERIOD;
use crate::npz::{self, Archive};
use crate::report::{Failure, print};
use crate::run::Summary;
use crate::{compiler, inputs};
use itertools::Itertools;
use pieces::{Boxes, Output, PIECE, pieces};
use pleach::ranks::{Block, Distributed, World};
use pleach::{Arguments, Jit, Kernel, Machine, Options, Tensor};
use pleach_interp::shape;
use pleach_kernel::Role;
use std::fs::File;
use std::io;
use std::process::ExitCode;
use std::time::Instant;

/// Runs the kernel, if it was read. `report` is called on one rank at most.
pub fn run(options: &Run, kernel: Result<Kernel, Failure>, report: impl Fn(&Failure)) -> ExitCode {
    let other = |error: &dyn std::error::Error| Failure::Other(error.to_string());
    let joined =
        Jit::for_mpi().map_err(|it| other(&it)).and_then(|jit| Ok((World::join(&jit).map_err(|it| other(&it))?, jit)));
    // The report comes before MPI ends, as `mpirun` may stop all ranks once one has exited.
    let outcome = joined.as_ref().inspect_err(|failure| report(failure)).ok().and_then(|(world, jit)| {
        Process { world, options }.run(jit, kernel).inspect_err(|failure| failure.iter().for_each(&report)).ok()
    });
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// A failure that this rank is to report, or none if another one is.
type Agreed<T> = Result<T, Option<Failure>>;

struct Process<'a> {
    world: &'a World,
    options: &'a Run,
}

impl Process<'_> {
    fn agree<T>(&self, outcome: Result<T, Failure>) -> Agreed<T> {
        match self.world.first(outcome.is_err()) {
            None => outcome.map_err(Some),
            Some(rank) => Err(outcome.err().filter(|_| rank == self.world.rank())),
        }
    }

    /// Has the first rank do something, while the others wait.
    fn alone<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Agreed<Option<T>> {
        self.agree((self.world.rank() == 0).then(work).transpose())
    }

    /// The first rank's machine, so that all ranks make the same code.
    fn machine(&self) -> Machine {
        let Machine { vector_bytes, l1_bytes, l2_bytes, l3_bytes } = pleach::host_machine();
        let is_first = usize::from(self.world.rank() == 0);
        let mut bytes = [vector_bytes, l1_bytes, l2_bytes, l3_bytes].map(|size| (size * is_first).to_le_bytes());
        self.world.merge(bytes.as_flattened_mut());
        let [vector_bytes, l1_bytes, l2_bytes, l3_bytes] = bytes.map(usize::from_le_bytes);
        Machine { vector_bytes, l1_bytes, l2_bytes, l3_bytes }
    }

    fn run(&self, jit: &Jit, kernel: Result<Kernel, Failure>) -> Agreed<()> {
        let (Run { common, call: Call { input, threads, .. }, output, grid, .. }, kernel) =
            (self.options, &self.agree(kernel)?);
        let destination =
            self.alone(|| output.as_ref().map(|path| Destination::new(path, common)).transpose())?.flatten();
        let machine = self.machine();
        let build = || {
            compiler::with_options(common, |options| {
                Distributed::build(self.world, kernel, &Options { machine, ..options.clone() }, jit)
            })
        };
        // The others find the first rank's library in the cache.
        let distributed = self.alone(build)?.map_or_else(build, Ok);
        let distributed = self.agree(distributed)?;
        let (mut arguments, block, note) = self.agree(self.gather(kernel, &distributed))?;
        // Ranks that each took all the cores would be in each other's way.
        let threads = threads.unwrap_or(std::env::var_os("OMP_NUM_THREADS").is_none().into());
        let start = Instant::now();
        let outcome = distributed.call(&mut arguments, &grid.counts, threads);
        let time = start.elapsed();
        self.agree(outcome.map_err(Failure::from))?;
        let lines = format!("{note}{}: {time:.3?} on {} ranks\n", kernel.name, block.grid.iter().join(" x "));
        self.deliver(kernel, &arguments, &block, destination, (input.is_none() || output.is_none()).then_some(lines))
    }

    /// Has the first rank write the results, and print a summary of each after `lines` if there are any.
    fn deliver(
        &self,
        kernel: &Kernel,
        arguments: &Arguments,
        block: &Block,
        destination: Option<Destination>,
        mut lines: Option<String>,
    ) -> Agreed<()> {
        let written = kernel.arrays.iter().zip(&block.arrays).filter(|it| matches!(it.0.role, Role::Out | Role::InOut));
        let scalars = arguments.scalars(kernel).expect("the kernel has run");
        let mut outputs = written
            .map(|(array, share)| {
                let (whole, tensor) =
                    shape(kernel, array, &scalars).ok().zip(arguments.tensor(&array.name)).expect("it has run");
                let summary = (lines.is_some() && self.world.rank() == 0).then(|| Summary::new(array.ty, &whole));
                Output { world: self.world, array, share, tensor, pieces: pieces(&whole, PIECE), whole, summary }
            })
            .collect_vec();
        let draft = destination.map(|destination| destination.draft(|file| write(file, &mut outputs)));
        // The other ranks, and the first if it has failed, still take part in every piece.
        for mut output in outputs {
            output.by_ref().for_each(drop);
            if let Some((lines, summary)) = lines.as_mut().zip(output.summary) {
                lines.push_str(&format!("{}: {summary}\n", output.array.name));
            }
        }
        let finish = || draft.map_or(Ok(()), |draft| draft?.publish()).and_then(|()| print(&lines.unwrap_or_default()));
        self.alone(finish).map(drop)
    }

    /// This rank's arguments, its block, and what is to be said about them.
    fn gather(&self, kernel: &Kernel, distributed: &Distributed) -> Result<(Arguments, Block, String), Failure> {
        let mut arguments = inputs::given(kernel, &self.options.call.settings)?;
        let mut archive = self.options.call.input.as_deref().map(Archive::open).transpose()?;
        let mut seeded = inputs::Seeded::new();
        let note = match &mut archive {
            Some(archive) => inputs::read_scalars(kernel, &mut arguments, archive).map(|()| String::new())?,
            None => seeded.scalars(kernel, &mut arguments, i64::MAX),
        };
        let (block, scalars) = (distributed.block(&arguments, &self.options.grid.counts)?, arguments.scalars(kernel)?);
        let arrays = kernel.arrays.iter().zip(&block.arrays).filter(|it| it.0.role.is_argument());
        let bytes =
            |shape: Vec<usize>, size: usize| shape.iter().map(|&length| length as f64).product::<f64>() * size as f64;
        inputs::check_bytes(
            &arrays.clone().map(|(array, share)| (bytes(share.shape(), array.ty.size()), array)).collect_vec(),
        )?;
        for (array, share) in arrays {
            if arguments.contains(&array.name) {
                continue;
            }
            let (mut tensor, whole) = (Tensor::zeros(array, &share.shape())?, shape(kernel, array, &scalars)?);
            let boxes = Boxes { whole: &whole, held: &share.held, wanted: &share.held, size: array.ty.size() };
            match &mut archive {
                Some(archive) => {
                    let take = |first, piece: &[u8], is_fortran| boxes.take(first, piece, is_fortran, &mut tensor);
                    archive.stream(array, &whole, pieces(&whole, PIECE), take)?;
                }
                None => {
                    let length = pieces(&whole, PERIOD).next().map_or(0, |piece| piece.1);
                    let period = seeded.tensor(array, &[length])?;
                    for (first, count) in pieces(&whole, PERIOD) {
                        boxes.take(first, &period.bytes()[..count * boxes.size], false, &mut tensor);
                    }
                }
            }
            arguments.set(&array.name, tensor);
        }
        Ok((arguments, block, note))
    }
}

fn write(file: &mut File, outputs: &mut [Output]) -> io::Result<()> {
    let mut writer = npz::Writer::new(file);
    outputs.iter_mut().try_for_each(|it| writer.entry(&it.array.name, it.array.ty, &it.whole.clone(), it))?;
    writer.finish()
}
