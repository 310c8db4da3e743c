//! How many threads a call may use, and running without the GIL.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::fork::Running;

/// 0 until it is set.
static LIMIT: AtomicUsize = AtomicUsize::new(0);

/// Each look may have to wait for the GIL.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

thread_local! {
    /// When this thread's call last looked for a signal, or first thought of it.
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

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

/// Whether a call that runs without the GIL had better let Python handle its signals, so that Ctrl-C ends a long loop.
pub fn is_time_to_look() -> bool {
    let now = Instant::now();
    LAST_LOOK.get().is_none_or(|last| now >= last + BETWEEN_LOOKS) && LAST_LOOK.replace(Some(now)).is_some()
}

/// Runs `work` with the GIL, from inside [`detach`].
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> cinn_jit::Result<T> {
    // Between steps no lock of ours is held.
    Running::pause(|| Python::attach(work)).map_err(crate::errors::from_python)
}

/// The same while other threads work on the call. They may hold locks, so this is no time for a fork.
pub fn attach_among_helpers<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> cinn_jit::Result<T> {
    Running::hold(|| Python::attach(work)).map_err(crate::errors::from_python)
}

/// Runs `work` without the GIL.
pub fn detach<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    LAST_LOOK.set(None);
    py.detach(|| {
        let _running = Running::start();
        work()
    })
}

/// The same for work on what cannot go to another thread.
///
/// # Safety
/// `work` must touch Python's objects only inside [`attach`].
pub unsafe fn detach_here<T>(py: Python<'_>, work: impl FnOnce() -> T) -> T {
    struct Here<T>(T);
    // SAFETY: it stays on this thread. The bound is there to keep Python's objects out, which the caller sees to.
    unsafe impl<T> Send for Here<T> {}
    let work = Here(work);
    detach(py, || Here({ work }.0())).0
}
