//! The machine model, and what a schedule tree costs on it.
