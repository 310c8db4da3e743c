//! An allocator that keeps accounts for each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    /// The bytes of all allocations, freed or not.
    pub total: usize,
    /// The bytes that are still held, and the most that ever were.
    pub held: isize,
    pub peak: usize,
}

const NOTHING: Usage = Usage { allocations: 0, total: 0, held: 0, peak: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NOTHING) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn record(freed: usize, taken: usize) {
    let Usage { allocations, total, held, peak } = USAGE.get();
    let held = held.wrapping_add_unsigned(taken).wrapping_sub_unsigned(freed);
    let (allocations, total) = (allocations + usize::from(taken > 0), total.saturating_add(taken));
    USAGE.set(Usage { allocations, total, held, peak: peak.max(held.max(0) as usize) });
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: passed on from the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: passed on from the caller.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, data: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(layout.size(), size);
        // SAFETY: passed on from the caller.
        unsafe { System.realloc(data, layout, size) }
    }

    unsafe fn dealloc(&self, data: *mut u8, layout: Layout) {
        record(layout.size(), 0);
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(data, layout) }
    }
}

/// What `body` allocates on this thread.
pub fn measure<R>(body: impl FnOnce() -> R) -> (R, Usage) {
    USAGE.set(NOTHING);
    (body(), USAGE.get())
}
