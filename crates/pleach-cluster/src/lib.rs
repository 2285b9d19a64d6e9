//! Clusterization, fusion, fission and flop reduction.
