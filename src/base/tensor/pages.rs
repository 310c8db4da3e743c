//! Large allocations, whose first touch in small pages can take longer than the kernel that fills them.

use crate::base::system::advise_huge_pages;

/// As in NumPy.
const LARGE_BYTES: usize = 4 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages for the inside of a new allocation, if it is large.
#[inline]
pub(super) fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    if bytes >= LARGE_BYTES {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        advise_huge_pages(start.wrapping_add(skipped), (bytes - skipped) / HUGE_PAGE * HUGE_PAGE);
    }
}
