//! What the scheduler knows of the machine that will run the code.

/// A target machine. It is a plain value, so that equal options give equal code everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The width of a vector register in bytes: 16, 32 or 64.
    pub vector_bytes: usize,
    /// The bytes of one core's first-level data cache.
    pub l1_bytes: usize,
    /// The bytes of one core's second-level cache.
    pub l2_bytes: usize,
    /// The bytes of the shared last-level cache.
    pub l3_bytes: usize,
}

impl Default for Machine {
    /// A common x86-64 core with AVX2.
    fn default() -> Self {
        Self { vector_bytes: 32, l1_bytes: 32 << 10, l2_bytes: 512 << 10, l3_bytes: 16 << 20 }
    }
}
