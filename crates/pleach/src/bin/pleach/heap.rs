//! The command's allocator.
//!
//! A compilation makes a great many small values, and would spend a fifth of its time in the C library's heap, so those
//! go to mimalloc. Arrays stay with the C library, which refuses one that no memory could hold where mimalloc would
//! promise it. A debug build keeps to the C library, so that AddressSanitizer sees the ends of small arrays too.

#![expect(unsafe_code, reason = "an allocator is unsafe to implement")]

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};

/// The bytes from which on a block counts as an array.
const LARGE: usize = 16 << 20;

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

fn owner(layout: Layout) -> &'static dyn GlobalAlloc {
    if layout.size() < LARGE && !cfg!(debug_assertions) { &MiMalloc } else { &System }
}

// SAFETY: a block is freed with the layout that it was made with, and so by the allocator that made it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has made the same promises.
        unsafe { owner(layout).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { owner(layout).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { owner(layout).dealloc(block, layout) }
    }
}
