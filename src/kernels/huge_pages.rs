//! Asks Linux for huge pages for large allocations, as `numpy` does. With 4 kB pages, first touching
//! the matrices of a wide fit takes as long as factoring them.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use super::prefetch::LINE_BYTES;

const LEAST_BYTES: usize = 4 << 20;
/// A multiple of every page size.
const PAGE_BYTES: usize = 64 << 10;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// A table of vectors starts on a cache line, or its rows would each straddle one more.
fn aligned(layout: Layout) -> Layout {
    const VECTOR_BYTES: usize = 32;
    if layout.align() == VECTOR_BYTES {
        layout.align_to(LINE_BYTES).unwrap_or(layout)
    } else {
        layout
    }
}

fn advised(memory: *mut u8, size: usize) -> *mut u8 {
    if size >= LEAST_BYTES && !memory.is_null() {
        let start = memory.wrapping_add(memory.align_offset(PAGE_BYTES));
        // SAFETY: the range is within the allocation, and the advice changes none of its bytes.
        unsafe { libc::madvise(start.cast(), size - PAGE_BYTES, libc::MADV_HUGEPAGE) };
    }
    memory
}

// SAFETY: every call goes to the system's allocator, with the same stricter layout each time.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc(aligned(layout)) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc_zeroed(aligned(layout)) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(memory, aligned(layout), size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, aligned(layout)) }
    }
}
