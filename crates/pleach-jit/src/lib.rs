//! Compiles, caches, loads and calls generated C.
