//! The pass list: a kernel becomes equations, clusters, a schedule tree, loop IR and C.
//!
//! [`compile`] is [`scheduled`] and then [`generate`]. To add a pass, put a [`Pass`] into [`Options::passes`]. To work on
//! clusters or on the loop IR, call [`equations`], [`clusterize`], [`tree`], [`loops`] and [`c::print`] one by one. To
//! choose the schedule yourself, start from [`source_order`] and apply rewrites. One that would change a result is
//! refused, with the dependence that forbids it:
//!
//! ```
//! use pleach::{Loop, Options, Rewrite, pipeline};
//!
//! let kernel = pleach::parse(
//!     "kernel wave(n: i64, inout a: f64[n, n]) { for i in 1..n, j in 0..n-1 { a[i, j] = a[i-1, j+1] } }",
//! )?;
//! let mut schedule = pipeline::source_order(&kernel, &Options::default())?;
//! let interchange = Rewrite::Interchange("a".into(), vec!["j".into(), "i".into()]);
//! let refusal = schedule.apply(interchange.clone()).unwrap_err();
//! assert_eq!(refusal.witness().unwrap().kind, pleach::scope::DependenceKind::Flow);
//!
//! schedule.apply(Rewrite::Skew { at: Loop::new("a", "j"), by: "i".into(), factor: 1 })?;
//! schedule.apply(interchange)?;
//! assert_eq!(schedule.to_string(), "pleach schedule 1\nskew a: j by i\ninterchange a: j, i\n");
//! pipeline::generate(schedule, &Options::default())?;
//! # Ok::<(), pleach::Error>(())
//! ```

pub use crate::pass::{Pass, Phase};

use pleach_cluster::{Cluster, Freedom, carry_scalars, clusterize, oriented, recognize_updates};
use pleach_cost::Machine;
use pleach_kernel::{Diagnostic, Kernel, Span};
use pleach_lower::c::{CFile, Externals};
use pleach_lower::ir::Function;
use pleach_lower::{Settings, Unscannable, c, lower, offer_workspace};
use pleach_ranks::{Choices, distribute};
use pleach_schedule::{Target, finish, inline_temps, plan, reschedule, tile_time};
use pleach_scope::{Program, Scope};
use pleach_stree::{Illegal, Refusal, Rewrite, Schedule, ScheduleTree, Temps, Violation, check};
use std::borrow::Cow;

/// How to compile. The default is full optimization for a common x86-64 machine.
#[derive(Clone, Debug)]
pub struct Options {
    /// Without it, statements run in source order on one thread.
    pub optimize: bool,
    /// Round every operation as written: no reassociation, contraction, reciprocals or flushing of subnormals.
    pub strict_fp: bool,
    /// Take the paths meant for large problems at any size, with tiny, unequal tiles.
    pub stress: bool,
    /// Change only the order of statement instances, and leave statements and temps as they came.
    pub reorder_only: bool,
    /// Give time loops a second, tiled form for grids that outgrow the cache. It about doubles the size of the C.
    pub tile_time: bool,
    /// Give affine nests that are more than parallel sweeps to the polyhedral scheduler.
    pub reschedule: bool,
    /// The most that the arrays which optimization adds may take, in percent of the arguments that are as large. To stay
    /// below it, values are computed anew in place of being kept. It has no effect on a `schedule`.
    pub max_scratch: Option<u32>,
    /// The most arrays that flop reduction may add, whatever their size.
    pub temps: Temps,
    /// Also give the C a size query, and an entry point that takes all its scratch from the caller.
    pub workspace: bool,
    /// Make the function that each MPI rank runs on its block, split along these indices of the main statement, or
    /// along those that Pleach infers if there are none.
    pub split: Option<Vec<String>>,
    /// The machine to schedule for.
    pub machine: Machine,
    /// The text of a schedule file, whose steps take the place of the automatic ones and of `passes`.
    pub schedule: Option<String>,
    /// Passes of the caller's. They run without `optimize` too.
    pub passes: Vec<Pass>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimize: true,
            strict_fp: false,
            stress: false,
            reorder_only: false,
            tile_time: true,
            reschedule: true,
            max_scratch: None,
            temps: Temps::default(),
            workspace: false,
            split: None,
            machine: Machine::default(),
            schedule: None,
            passes: Vec::new(),
        }
    }
}

impl Options {
    /// What clusterization may do under these options.
    pub fn freedom(&self) -> Freedom {
        Freedom { reorder: self.optimize, reassociate: !self.strict_fp, privatize: !self.reorder_only }
    }

    pub(crate) fn lowering(&self) -> Settings {
        let cache_bytes = if self.stress { 0 } else { self.machine.l3_bytes };
        Settings { strict_fp: self.strict_fp, cache_bytes, profile: None }
    }

    pub(crate) fn target(&self) -> Target {
        Target { machine: self.machine, stress: self.stress }
    }
}

/// Why a kernel did not become C.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The kernel is at fault.
    #[error(transparent)]
    Refused(#[from] Diagnostic),
    /// The schedule file is at fault.
    #[error(transparent)]
    Schedule(#[from] Box<Refusal>),
    /// A rewrite was refused, or the checker found the schedule wrong. For an automatic one, that is a bug in Pleach.
    #[error(
        "the schedule is illegal, so no code was made: {0}; unless the schedule is your own, please report this bug in Pleach"
    )]
    Illegal(#[from] Illegal),
    /// No loops exist for the tree.
    #[error("loop generation failed: {0}; unless the schedule is your own, please report this bug in Pleach")]
    Unscannable(#[from] Unscannable),
}

/// Every stage of one compilation.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The equations.
    pub program: Program,
    /// Their clusters.
    pub clusters: Vec<Cluster>,
    /// The rewrites that lead from source order to the tree.
    pub steps: Vec<Rewrite>,
    /// The same as a schedule file.
    pub schedule: String,
    /// The final schedule, which the checker has passed.
    pub tree: ScheduleTree,
    /// The loop IR.
    pub function: Function,
    /// The C.
    pub c: CFile,
}

/// Runs all the passes. Opaque statements become calls of functions that the caller links.
pub fn compile(kernel: &Kernel, options: &Options) -> Result<Compiled, Error> {
    let schedule = scheduled(kernel, options)?;
    let was_bold = schedule.steps().iter().any(|step| matches!(step, Rewrite::TileTime(_) | Rewrite::Nest(_)));
    // A folded axis doubles the cases of each subscript, and one with too many may touch anything.
    let is_charted = schedule.program().equations.iter().any(|equation| !equation.landmarks.is_empty());
    let is_doubt = |violation: &Violation| match violation.witness() {
        Some(witness) => is_charted && !witness.is_exact,
        None => matches!(violation, Violation::Unproved(..)),
    };
    match generate(schedule, options) {
        // Out of budget means a plainer schedule.
        Err(Error::Illegal(Illegal::Violates { violation, .. }))
            if is_doubt(&violation) && options.optimize && options.schedule.is_none() =>
        {
            compile(kernel, &Options { optimize: was_bold, tile_time: false, reschedule: false, ..options.clone() })
        }
        compiled => compiled,
    }
}

/// The schedule that the options ask for: their own, or else the automatic one.
pub fn scheduled(kernel: &Kernel, options: &Options) -> Result<Schedule, Error> {
    let Some(text) = &options.schedule else { return automatic(kernel, options) };
    let mut schedule = source_order(kernel, options)?;
    schedule.replay(text)?;
    Ok(schedule)
}

/// A kernel in source order, ready for rewrites.
pub fn source_order(kernel: &Kernel, options: &Options) -> Result<Schedule, Diagnostic> {
    let (program, freedom) = (distributed(kernel, options)?, options.freedom());
    if options.optimize {
        return Ok(Schedule::new(program, freedom));
    }
    // No step will find the properties of its loops.
    let clusters = clusterize(&Scope::new(&program), freedom);
    Ok(Schedule::from_clusters(program, clusters, freedom))
}

/// The schedule that Pleach chooses, which is yet to be checked.
pub fn automatic(kernel: &Kernel, options: &Options) -> Result<Schedule, Error> {
    let mut options = Cow::Borrowed(options);
    loop {
        let schedule = through_phases(kernel, &options)?;
        let Some(thriftier) = crate::scratch::thriftier(&schedule, &options) else { return Ok(schedule) };
        options = Cow::Owned(thriftier);
    }
}

fn through_phases(kernel: &Kernel, options: &Options) -> Result<Schedule, Error> {
    let mut schedule = source_order(kernel, options)?;
    let (target, may_rewrite) = (options.target(), !options.reorder_only);
    Pass::run_all(None, &mut schedule, options)?;
    for phase in Phase::ALL {
        match phase {
            _ if !options.optimize => {}
            Phase::Simplify if may_rewrite && !options.strict_fp => schedule.draft(Rewrite::Simplify(options.temps))?,
            Phase::Inline if may_rewrite => inline_temps(&mut schedule),
            Phase::Cluster => schedule.draft(Rewrite::Cluster)?,
            Phase::TileTime if may_rewrite && options.tile_time => tile_time(&mut schedule, target)?,
            Phase::Reschedule if options.reschedule => reschedule(&mut schedule, target)?,
            Phase::Map => plan(&mut schedule, target)?,
            _ => {}
        }
        Pass::run_all(Some(phase), &mut schedule, options)?;
    }
    Ok(schedule)
}

/// The code of a schedule, once the checker has proved it legal.
pub fn generate(mut schedule: Schedule, options: &Options) -> Result<Compiled, Error> {
    schedule.narrow_rounds();
    let scope = Scope::new(schedule.program());
    let tree = finish(&schedule, &scope, options.target())?;
    let function = loops(&scope, &tree, options)?;
    let c = c::print(&function, &Externals::default());
    let (steps, text) = (schedule.steps().to_vec(), schedule.to_string());
    let (program, clusters) = schedule.into_parts();
    Ok(Compiled { program, clusters, steps, schedule: text, tree, function, c })
}

/// Makes every refusal that needs no sizes, and no more.
pub fn validate(kernel: &Kernel) -> Result<(), Diagnostic> {
    validated(kernel).map(drop)
}

fn validated(kernel: &Kernel) -> Result<Program, Diagnostic> {
    let program = Program::new(kernel)?;
    Scope::new(&program).validate()?;
    Ok(program)
}

/// The kernel as flat, widened equations, with their scalars carried.
pub fn equations(kernel: &Kernel, options: &Options) -> Result<Program, Diagnostic> {
    let mut program = validated(kernel)?;
    if !options.reorder_only {
        // Widening has limits, which another order of the indices might pass.
        let turned = options.optimize.then(|| Program::new(&oriented(kernel, &program)?).ok());
        program = turned.flatten().unwrap_or(program);
        carry_scalars(&mut program);
    }
    Ok(program)
}

/// The same, or with [`Options::split`] the equations that each rank runs.
pub fn distributed(kernel: &Kernel, options: &Options) -> Result<Program, Diagnostic> {
    let mut program = equations(kernel, options)?;
    let Some(split) = options.split.clone() else { return Ok(program) };
    if options.workspace {
        let (cause, remedy) = ("a rank's function takes no workspace", "ask for one or the other");
        return Err(Diagnostic::new(Span::default(), cause, remedy));
    }
    if !options.strict_fp && !options.reorder_only {
        recognize_updates(&mut program);
    }
    let deep = options.optimize && options.tile_time && !options.reorder_only;
    // The ranks of a node share its last-level cache.
    let cache_bytes = (!options.stress).then_some(options.machine.l3_bytes as u64 / 4);
    distribute(&program, &Choices { split, freedom: options.freedom(), deep, cache_bytes })
}

/// The tree of some clusters, blocked, threaded and vectorized.
pub fn tree(scope: &Scope, clusters: &[Cluster], options: &Options) -> Result<ScheduleTree, Error> {
    if let Some(position) = clusters.iter().position(|cluster| !cluster.fits(scope.program())) {
        let cause = format!("cluster {position} does not fit the program");
        let remedy = "give it some of the program's equations, all as deep as its loops, guards and syncs".into();
        return Err(Illegal::Unfit { cause, remedy }.into());
    }
    let mut schedule = Schedule::from_clusters(scope.program().clone(), clusters.to_vec(), options.freedom());
    if options.optimize {
        plan(&mut schedule, options.target())?;
    }
    Ok(finish(&schedule, scope, options.target())?)
}

/// The loop IR of a tree, once the checker has proved the tree legal.
pub fn loops(scope: &Scope, tree: &ScheduleTree, options: &Options) -> Result<Function, Error> {
    check(scope, tree, !options.strict_fp).map_err(|found| Illegal::of(scope.program(), found))?;
    let mut function = lower(scope, tree, options.lowering())?;
    if options.workspace {
        offer_workspace(&mut function)?;
    }
    Ok(function)
}
