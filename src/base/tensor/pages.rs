//! Large allocations, whose first touch in small pages can take longer than the kernel that fills them.

/// As in NumPy.
const LARGE_BYTES: usize = 4 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// Advises Linux to give huge pages to the inside of a new allocation, if it is large. A refusal does no harm.
#[inline]
pub(super) fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    if bytes >= LARGE_BYTES {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        advise(start.wrapping_add(skipped), (bytes - skipped) / HUGE_PAGE * HUGE_PAGE);
    }
}

#[cfg(target_os = "linux")]
fn advise(start: *mut u8, bytes: usize) {
    // SAFETY: this advice changes no memory's contents or rights, whatever the range.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_start: *mut u8, _bytes: usize) {}
