//! Keeps `fork` apart from the calls of other threads, which may hold a lock that nobody would release in the child.
//!
//! Python itself stops the threads that are attached, with or without a GIL, and only where they hold no lock of ours.
//! Those that are not attached are counted here. All waiting is by sleep, since a lock would have the same trouble.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pyo3::prelude::*;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// This thread's share of `FORKS`. Python's other hooks for a fork may make calls.
    static OWN_FORKS: Cell<usize> = const { Cell::new(0) };
    /// This thread's share of `RUNNING` while it runs a signal's handler, which may make calls or fork.
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// No other thread forks while this lives. It must be made while the thread is not attached.
pub struct Running(());

impl Running {
    #[inline]
    pub fn start() -> Self {
        enter();
        Running(())
    }

    /// Lets other threads fork during `work`. The thread must have a `Running`.
    pub fn pause<T>(work: impl FnOnce() -> T) -> T {
        struct Paused;

        impl Drop for Paused {
            fn drop(&mut self) {
                enter();
            }
        }

        RUNNING.fetch_sub(1, SeqCst);
        let _paused = Paused;
        work()
    }

    /// Lets only this thread fork during `work`. It must have a `Running`.
    pub fn hold<T>(work: impl FnOnce() -> T) -> T {
        struct Held;

        impl Drop for Held {
            fn drop(&mut self) {
                HELD.set(HELD.get() - 1);
            }
        }

        HELD.set(HELD.get() + 1);
        let _held = Held;
        work()
    }
}

impl Drop for Running {
    #[inline]
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

#[inline]
fn enter() {
    RUNNING.fetch_add(1, SeqCst);
    while FORKS.load(SeqCst) != 0 && OWN_FORKS.get() == 0 && HELD.get() == 0 {
        RUNNING.fetch_sub(1, SeqCst);
        wait_until(&FORKS, 0);
        RUNNING.fetch_add(1, SeqCst);
    }
}

#[cold]
fn wait_until(count: &AtomicUsize, most: usize) {
    while count.load(SeqCst) > most {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Waits until each call has ended or paused. Other threads go on meanwhile, until they make a call.
#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    OWN_FORKS.set(OWN_FORKS.get() + 1);
    FORKS.fetch_add(1, SeqCst);
    if RUNNING.load(SeqCst) > HELD.get() {
        py.detach(|| wait_until(&RUNNING, HELD.get()));
    }
}

/// If the package was imported while the fork was under way, `before_fork` has not run.
#[pyfunction]
pub fn after_fork_in_parent() {
    if let Some(fewer) = OWN_FORKS.get().checked_sub(1) {
        OWN_FORKS.set(fewer);
        FORKS.fetch_sub(1, SeqCst);
    }
}

#[pyfunction]
pub fn after_fork_in_child() {
    OWN_FORKS.set(0);
    FORKS.store(0, SeqCst);
    RUNNING.store(HELD.get(), SeqCst);
}
