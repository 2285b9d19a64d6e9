//! The pass list: a kernel becomes equations, clusters, a schedule tree, loop IR and C.

use pleach_cluster::{Cluster, Freedom, carry_scalars, clusterize, hoist_invariants, reduce_flops, share_shifted};
use pleach_cost::Machine;
use pleach_kernel::{Diagnostic, Kernel};
use pleach_lower::c::{CFile, Externals};
use pleach_lower::ir::Function;
use pleach_lower::{Unscannable, c, lower};
use pleach_schedule::{Target, plan_time_tiles, schedule};
use pleach_scope::{Program, Scope};
use pleach_stree::{Illegal, Iteration, Node, ScheduleTree, Violation, check};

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
    /// The machine to schedule for.
    pub machine: Machine,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimize: true,
            strict_fp: false,
            stress: false,
            reorder_only: false,
            tile_time: true,
            machine: Machine::default(),
        }
    }
}

impl Options {
    /// What clusterization may do under these options.
    pub fn freedom(&self) -> Freedom {
        Freedom { reorder: self.optimize, reassociate: !self.strict_fp, privatize: !self.reorder_only }
    }

    fn target(&self) -> Target {
        Target { machine: self.machine, stress: self.stress }
    }
}

/// Why a kernel did not become C.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The kernel is at fault.
    #[error(transparent)]
    Refused(#[from] Diagnostic),
    /// The checker found the schedule wrong. For an automatic schedule, that is a bug in Pleach.
    #[error(
        "the schedule is illegal, so no code was made: {0}; unless the schedule is your own, please report this bug in Pleach"
    )]
    Illegal(#[from] Violation),
    /// The scheduler asked for a rewrite that was refused.
    #[error("scheduling failed: {0}; please report this bug in Pleach")]
    Rewrite(#[from] Illegal),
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
    /// The final schedule, which the checker has passed.
    pub tree: ScheduleTree,
    /// The loop IR.
    pub function: Function,
    /// The C.
    pub c: CFile,
}

/// Runs all the passes. Opaque statements become calls of functions that the caller links.
pub fn compile(kernel: &Kernel, options: &Options) -> Result<Compiled, Error> {
    let (program, clusters, tree) = scheduled(kernel, options)?;
    let function = match loops(&Scope::new(&program), &tree, options) {
        // Out of budget means a plainer schedule.
        Err(Error::Illegal(Violation::Unproved(..))) if options.optimize => {
            let had_tiles =
                options.tile_time && tree.root.descendants().filter_map(Node::iteration).any(Iteration::is_pipelined);
            return compile(kernel, &Options { optimize: had_tiles, tile_time: false, ..options.clone() });
        }
        function => function?,
    };
    let c = c::print(&function, &Externals::default());
    Ok(Compiled { program, clusters, tree, function, c })
}

/// The passes up to the schedule tree, which is yet to be checked.
pub(crate) fn scheduled(kernel: &Kernel, options: &Options) -> Result<(Program, Vec<Cluster>, ScheduleTree), Error> {
    let program = equations(kernel, options)?;
    let scope = Scope::new(&program);
    let clusters = clusterize(&scope, options.freedom());
    let may_tile = options.optimize && options.tile_time && !options.reorder_only;
    let plan = may_tile.then(|| plan_time_tiles(&scope, &clusters, options.target(), !options.strict_fp)).flatten();
    // The new program takes the order of the clusters for its source order, so that order is proved first.
    let is_sound = || check(&scope, &ScheduleTree::from_clusters(&program, &clusters), !options.strict_fp).is_ok();
    let Some((program, tilings)) = plan.filter(|_| is_sound()) else {
        let tree = tree(&scope, &clusters, options)?;
        return Ok((program, clusters, tree));
    };
    let scope = Scope::new(&program);
    let clusters = clusterize(&scope, Freedom { reorder: false, ..options.freedom() });
    let mut tree = ScheduleTree::from_clusters(&program, &clusters);
    schedule(&scope, &mut tree, &tilings, options.target())?;
    Ok((program, clusters, tree))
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

/// The kernel as flat, widened equations, with their scalars carried and their operations reduced.
pub fn equations(kernel: &Kernel, options: &Options) -> Result<Program, Diagnostic> {
    let mut program = validated(kernel)?;
    if !options.reorder_only {
        carry_scalars(&mut program);
        if options.optimize && !options.strict_fp {
            hoist_invariants(&mut program);
            share_shifted(&mut program);
            reduce_flops(&mut program);
        }
    }
    Ok(program)
}

/// The tree of some clusters, blocked, threaded and vectorized.
pub fn tree(scope: &Scope, clusters: &[Cluster], options: &Options) -> Result<ScheduleTree, Error> {
    let mut tree = ScheduleTree::from_clusters(scope.program(), clusters);
    if options.optimize {
        schedule(scope, &mut tree, &[], options.target())?;
    }
    Ok(tree)
}

/// The loop IR of a tree, once the checker has proved the tree legal.
pub fn loops(scope: &Scope, tree: &ScheduleTree, options: &Options) -> Result<Function, Error> {
    check(scope, tree, !options.strict_fp)?;
    Ok(lower(scope, tree, options.strict_fp)?)
}
