//! Clusterization, fusion, fission and flop reduction.
//!
//! A [`Cluster`] is a run of equations that share their loops, guards and syncs. [`carry_scalars`] and [`reduce_flops`]
//! rewrite a program's expressions; [`clusterize`] then decides which loops exist and in which order.

mod carry;
mod cluster;
mod clusterize;
mod factor;
mod graph;
mod properties;

pub use carry::carry_scalars;
pub use cluster::{Cluster, OpaqueSync};
pub use clusterize::{Freedom, clusterize};
pub use factor::reduce_flops;
pub use properties::{Parallelism, Properties};
