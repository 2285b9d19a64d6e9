//! A polyhedral cluster and schedule-tree optimizer: array equations in, threaded and vectorized C out.
//!
//! ```
//! let kernel = pleach::parse(
//!     "kernel smooth(n: i64, in a: f32[-1..n+1], out b: f32[n]) {
//!        forall i in 0..n { b[i] = (a[i-1] + a[i] + a[i+1])/3 }
//!      }",
//! )?;
//! let compiled = pleach::compile(&kernel, &pleach::Options::default())?;
//! assert!(compiled.c.header.contains("int smooth(int64_t n, const float *a, float *b);"));
//! # Ok::<(), pleach::Error>(())
//! ```
//!
//! [`compile`] is [`scheduled`] and then [`generate`]. To choose the schedule yourself, start from [`source_order`] and
//! apply rewrites. One that would change a result is refused, with the dependence that forbids it:
//!
//! ```
//! use pleach::{Loop, Options, Rewrite};
//!
//! let kernel = pleach::parse(
//!     "kernel wave(n: i64, inout a: f64[n, n]) { for i in 1..n, j in 0..n-1 { a[i, j] = a[i-1, j+1] } }",
//! )?;
//! let mut schedule = pleach::source_order(&kernel, &Options::default())?;
//! let interchange = Rewrite::Interchange("a".into(), vec!["j".into(), "i".into()]);
//! let refusal = schedule.apply(interchange.clone()).unwrap_err();
//! assert_eq!(refusal.witness().unwrap().kind, pleach::scope::DependenceKind::Flow);
//!
//! schedule.apply(Rewrite::Skew { at: Loop::new("a", "j"), by: "i".into(), factor: 1 })?;
//! schedule.apply(interchange)?;
//! assert_eq!(schedule.to_string(), "pleach schedule 1\nskew a: j by i\ninterchange a: j, i\n");
//! pleach::generate(schedule, &Options::default())?;
//! # Ok::<(), pleach::Error>(())
//! ```
//!
//! The modules are the crates that own the stages.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
mod manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/schedules.md")]
mod schedules {}

pub mod dump;
mod executable;
mod layout;
mod pipeline;
mod price;
#[cfg(feature = "report")]
pub mod report;
mod sizes;

pub use executable::{BuildError, Executable, host_machine};
pub use pipeline::{
    Compiled, Error, Options, automatic, compile, equations, generate, loops, scheduled, source_order, tree, validate,
};
pub use pleach_cost::{Cost, Machine, Quantity};
pub use pleach_expr::{Type, Value};
pub use pleach_interp::{Arguments, Counts, Datum, Tensor, count, interpret, interpret_with};
pub use pleach_jit::Jit;
pub use pleach_kernel::{Diagnostic, Kernel, KernelBuilder};
pub use pleach_stree::{Illegal, Loop, Refusal, Rewrite, Schedule};
pub use pleach_syntax::{parse, print};
pub use price::{Priced, price};
pub use sizes::{infer_sizes, scalars_for_shapes};
pub use {
    pleach_cluster as cluster, pleach_cost as cost, pleach_expr as expr, pleach_kernel as kernel,
    pleach_lower as lower, pleach_scope as scope, pleach_space as space, pleach_stree as stree,
};
