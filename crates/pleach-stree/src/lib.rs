//! Schedule trees, their rewrites and their legality checker.
