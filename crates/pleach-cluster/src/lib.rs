//! Clusterization, fusion, fission and flop reduction.
//!
//! A [`Cluster`] is a run of equations that share their loops, guards and syncs. [`carry_scalars`],
//! [`hoist_invariants`], [`share_shifted`] and [`reduce_flops`] rewrite a program's equations, in that order;
//! [`clusterize`] then decides which loops exist and in which order.

mod carry;
mod chart;
mod cluster;
mod clusterize;
mod factor;
mod graph;
mod hoist;
mod inspector;
mod keep;
mod orient;
mod properties;
mod shape;
mod shift;
mod skew;
mod sweep;
mod thin;
mod tighten;
mod update;
mod variant;

pub use carry::carry_scalars;
pub use cluster::{Cluster, OpaqueSync};
pub use clusterize::{Freedom, clusterize};
pub use factor::reduce_flops;
pub use hoist::hoist_invariants;
pub use orient::oriented;
pub use properties::{Parallelism, Properties, gathers_by};
pub use shift::share_shifted;
pub use skew::Skew;
pub use thin::{Cut, cut, grouped, rows_walked};
pub use update::recognize_updates;
pub use variant::{Choice, Skewed, with_variants};
