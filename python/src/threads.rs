//! How many threads a call may use, and running without the GIL.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pyo3::prelude::*;

/// 0 until it is set.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
/// The calls that are running without the GIL.
static DETACHED: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn limit() -> Option<usize> {
    Some(LIMIT.load(Ordering::Relaxed)).filter(|&count| count > 0)
}

#[pyfunction]
pub fn get_threads() -> usize {
    limit().unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

#[pyfunction]
pub fn set_threads(count: usize) {
    LIMIT.store(count, Ordering::Relaxed);
}

/// Runs before `fork`. Another thread's call may hold a lock, which nobody would release in the child. No new call can
/// start meanwhile, since this keeps the GIL.
#[pyfunction]
pub fn wait_for_calls() {
    while DETACHED.load(Ordering::Acquire) > 0 {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Runs `work` without the GIL.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    struct Counted;

    impl Drop for Counted {
        fn drop(&mut self) {
            DETACHED.fetch_sub(1, Ordering::Release);
        }
    }

    DETACHED.fetch_add(1, Ordering::Relaxed);
    py.detach(|| {
        let _counted = Counted;
        work()
    })
}
