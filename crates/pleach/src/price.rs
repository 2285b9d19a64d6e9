//! The way from a kernel to the costs of its schedule.

use crate::{Arguments, Compiled, Error, Options, compile};
use pleach_cluster::{Freedom, clusterize};
use pleach_cost::{Cost, Sizes};
use pleach_kernel::Kernel;
use pleach_scope::{Program, Scope};
use pleach_stree::ScheduleTree;

/// A schedule, and what it costs.
#[derive(Clone, Debug)]
pub struct Priced {
    /// The equations.
    pub program: Program,
    /// Their schedule.
    pub tree: ScheduleTree,
    /// The parameters that have a value. The costs are closed forms in the others.
    pub sizes: Sizes,
    /// The costs of the tree's root, with those of all other nodes below.
    pub cost: Cost,
}

/// The costs of the schedule that `options` give, with the scalars in `given` as numbers.
///
/// Without optimization they are those of the kernel as the language defines it: each `let` is evaluated where it stands,
/// and a writer is widened to just the needed points.
///
/// ```
/// let kernel = pleach::parse("kernel sum(n: i64, in a: f64[n], inout s: f64) { for i in 0..n { s += a[i] } }")?;
/// let priced = pleach::cost::price(&kernel, &pleach::Options::default(), &pleach::Arguments::new())?;
/// let bytes = priced.cost.bytes_accessed.exact().expect("no data decide");
/// assert_eq!(bytes.show(&|size| priced.program.param_name(size)), "32*n");
/// # Ok::<(), pleach::Error>(())
/// ```
///
/// # Errors
/// Those of [`compile`], or the kernel would refuse the given sizes.
pub fn price(kernel: &Kernel, options: &Options, given: &Arguments) -> Result<Priced, Error> {
    let (program, tree) = if options.optimize || options.schedule.is_some() || options.split.is_some() {
        let Compiled { program, tree, .. } = compile(kernel, options)?;
        (program, tree)
    } else {
        let program = crate::stencil::program(kernel)?;
        let clusters = clusterize(&Scope::new(&program), Freedom { privatize: false, ..options.freedom() });
        let tree = ScheduleTree::from_clusters(&program, &clusters);
        (program, tree)
    };
    let sizes = sizes(kernel, &program, given)?;
    let cost = Cost::new(&program, &tree, &options.machine, &sizes);
    Ok(Priced { program, tree, sizes, cost })
}

/// The scalars in `given`, in their declared types, as sizes that the kernel accepts.
pub(crate) fn sizes(kernel: &Kernel, program: &Program, given: &Arguments) -> Result<Sizes, Error> {
    let scalars = kernel.scalars.iter().filter_map(|it| Some((it, given.scalar(&it.name)?)));
    let scalars = scalars.map(|(scalar, value)| Ok((&*scalar.name, pleach_interp::convert(scalar, value)?)));
    let scalars: indexmap::IndexMap<_, _> = scalars.collect::<Result<_, Error>>()?;
    Ok(Sizes::new(program, |name| scalars.get(name).copied())?)
}
