//! A polyhedral cluster and schedule-tree optimizer.
