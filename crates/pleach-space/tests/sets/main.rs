//! Every operation on sets, against enumeration of points, on worked examples, and at the solver's limits.

mod counts;
mod enumeration;
mod examples;
mod extrema;
mod limits;
mod notation;
mod random;
mod unions;
