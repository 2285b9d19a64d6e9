//! A polyhedral cluster and schedule-tree optimizer: array equations in, threaded and vectorized C out.
//!
//! ```
//! use pleach::builder::{Var, between};
//! use pleach::{Arguments, Executable, Jit, KernelBuilder, Options, Tensor, Type};
//!
//! let mut k = KernelBuilder::new("smooth");
//! let (n, i) = (k.scalar("n", Type::I64), Var("i"));
//! let (a, b) = (k.input("a", Type::F64, [between(-1, n + 1)]), k.output("b", Type::F64, [n]));
//! k.forall([i.over(0, n)], |k| k.assign(b.at([i]), (a.at([i - 1]) + 2 * a.at([i]) + a.at([i + 1])) / 4));
//! let (kernel, options) = (k.build()?, Options::default());
//!
//! let c = pleach::compile(&kernel, &options)?.c;
//! assert!(c.header.contains("int smooth(int64_t n, const double *a, double *b);"));
//!
//! let mut arguments = Arguments::new().with("n", 2).with("a", Tensor::from(vec![0.0, 4.0, 8.0, 0.0]));
//! arguments.add_outputs(&kernel)?;
//! Executable::build(&kernel, &options, &Jit::from_env()?)?.call(&mut arguments, 0)?;
//! assert_eq!(arguments.tensor("b"), Some(&Tensor::from(vec![4.0, 5.0])));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Make a [`Kernel`] | [`KernelBuilder`] and [`builder`], [`parse`], [`Kernel::from_json`] |
//! | Get C | [`compile`] with [`Options`] |
//! | Run it | [`Executable`] or [`interpret`], on [`Arguments`]; more in [`run`] |
//! | Run it on MPI ranks | [`Options::split`], [`ranks`] |
//! | Add a pass, or use one stage alone | [`pipeline`], [`Schedule`], [`Rewrite`] |
//! | See what happened | [`dump`], [`explain()`], [`profiled`], [`cost`], [`stencil`] |
//!
//! The other modules are the crates that own the stages, in the order [`expr`], [`space`], [`kernel`], [`scope`],
//! [`cluster`], [`stree`] and [`lower`].

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
mod manual {}

#[cfg(doctest)]
#[doc = include_str!("../docs/schedules.md")]
mod schedules {}

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
mod tutorial {}

pub mod dump;
mod executable;
pub mod explain;
mod layout;
mod pass;
pub mod pipeline;
mod price;
mod profile;
pub mod ranks;
#[cfg(feature = "report")]
pub mod report;
mod scratch;
mod sizes;
mod source;
pub mod stencil;

pub use executable::{BuildError, Executable, host_machine};
pub use explain::{Explanation, explain};
pub use pipeline::{Compiled, Error, Options, compile};
pub use pleach_cost::Machine;
pub use pleach_expr::{Type, Value};
pub use pleach_interp::{Arguments, Tensor, interpret};
pub use pleach_jit::Jit;
pub use pleach_kernel::{Diagnostic, Kernel, KernelBuilder, builder};
pub use pleach_stree::{Loop, Rewrite, Schedule};
pub use pleach_syntax::{parse, print};
pub use profile::profiled;
pub use source::Source;
pub use {
    pleach_cluster as cluster, pleach_expr as expr, pleach_kernel as kernel, pleach_lower as lower,
    pleach_scope as scope, pleach_space as space, pleach_stree as stree,
};

/// What a schedule costs, in closed form. [`price`](cost::price) is the way in.
pub mod cost {
    pub use crate::price::{Priced, price};
    pub use pleach_cost::*;
}

/// More for running kernels: sizes from shapes, the interpreter with handlers and counters, and the C compiler.
pub mod run {
    pub use crate::sizes::{infer_sizes, scalars_for_shapes};
    pub use pleach_interp::*;
    pub use pleach_jit::{Compiler, Error as JitError, Library};
}
