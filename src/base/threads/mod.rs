//! Shares a loop between the calling thread and rayon's.
//!
//! The caller starts at once, and never waits for a helper that has not started. So a call is no slower for a pool
//! that is asleep or busy, and cannot deadlock on it.

mod host;
mod pool;

// Cargo.toml has the same condition.
cfg_select! {
    all(
        any(target_arch = "x86_64", all(target_arch = "aarch64", not(windows))),
        target_endian = "little",
        target_pointer_width = "64"
    ) => {
        mod float_mode;
        mod stack;
        pub(crate) use self::float_mode::DefaultFloatMode;
        pub(crate) use self::stack::{on_hosts_stack, with_room, with_room_if_any};
    }
    _ => {
        mod unsupported;
        pub(crate) use self::unsupported::{DefaultFloatMode, on_hosts_stack, with_room, with_room_if_any};
    }
}

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

pub(crate) use self::host::{each, with_limit, worth};
pub(crate) use self::pool::available;

/// The nanoseconds of work that make another thread worth waking.
pub(crate) const WORK_PER_THREAD: usize = 20_000;

const CLOSED: usize = 1 << (usize::BITS - 1);

struct Job {
    /// Borrowed from the caller, and so valid only for a helper that joined before the job was closed.
    body: *const (dyn Fn() + Sync),
    /// The number of helpers at work, and `CLOSED`.
    state: AtomicUsize,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

// SAFETY: `body` is `Sync`, and `state` guards its lifetime.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    fn help(&self) {
        let join = |state: usize| (state & CLOSED == 0).then_some(state + 1);
        if self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, join).is_ok() {
            let _mode = DefaultFloatMode::enter();
            // SAFETY: the caller does not return while this helper is counted in `state`.
            self.run(unsafe { &*self.body });
            self.state.fetch_sub(1, Ordering::Release);
        }
    }

    fn run(&self, body: &dyn Fn()) {
        if let (Err(panic), Ok(mut slot)) = (catch_unwind(AssertUnwindSafe(body)), self.panic.lock()) {
            *slot = Some(panic);
        }
    }
}

/// Calls `body` on ranges that together are `0..tasks`, from at most one thread for each of `workers`.
#[inline]
pub(crate) fn share<W: Send>(workers: &mut [W], tasks: usize, body: impl Fn(&mut W, Range<usize>) + Sync) {
    if workers.len().min(tasks) <= 1 {
        body(&mut workers[0], 0..tasks)
    } else {
        share_listening(workers, tasks, &body, &|| ())
    }
}

/// A reference that only the thread which has made this can get back.
pub(crate) struct OnItsThread<'a, T: ?Sized>(&'a T, ThreadId);

// SAFETY: no other thread reaches the `T`.
unsafe impl<T: ?Sized> Sync for OnItsThread<'_, T> {}

impl<'a, T: ?Sized> OnItsThread<'a, T> {
    pub fn new(value: &'a T) -> Self {
        OnItsThread(value, std::thread::current().id())
    }

    pub fn get(&self) -> Option<&'a T> {
        (self.1 == std::thread::current().id()).then_some(self.0)
    }
}

/// The same as [`share`], but the caller calls `listen` while it waits for the others.
pub(crate) fn share_listening<W: Send>(
    workers: &mut [W],
    tasks: usize,
    body: &(dyn Fn(&mut W, Range<usize>) + Sync),
    listen: &dyn Fn(),
) {
    let threads = workers.len().min(tasks);
    let (idle, next) = (Mutex::new(workers.iter_mut()), AtomicUsize::new(0));
    // Long ranges first, for the prefetchers; short ones last, so that all finish together.
    let end = |start: usize| start + (tasks - start).div_ceil(3 * threads);
    let work = || {
        let Some(worker) = idle.lock().ok().and_then(|mut idle| idle.next()) else { return };
        while let Ok(start) =
            next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |start| (start < tasks).then(|| end(start)))
        {
            body(worker, start..end(start));
        }
    };
    // SAFETY: only the lifetime changes, and `Job::state` enforces it.
    let erased = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(&work) };
    let job = Arc::new(Job { body: erased, state: AtomicUsize::new(0), panic: Mutex::new(None) });
    job.run(&|| {
        let job = job.clone();
        // A helper that finds no stack to work on leaves its share to the others.
        pool::spawn(threads.saturating_sub(1), move || {
            _ = with_room(|| {
                job.help();
                Ok(())
            })
        });
        work();
    });
    job.state.fetch_or(CLOSED, Ordering::Relaxed);
    let mut spins = 0u32;
    while job.state.load(Ordering::Acquire) != CLOSED {
        spins = spins.saturating_add(1);
        if spins < 1000 {
            std::hint::spin_loop();
        } else {
            job.run(listen);
            std::thread::yield_now();
        }
    }
    if let Some(panic) = job.panic.lock().ok().and_then(|mut panic| panic.take()) {
        resume_unwind(panic);
    }
}
