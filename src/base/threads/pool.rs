//! The threads that help a call: rayon's global pool, or in a forked child, which has none of that, a pool of its own.

use std::error::Error;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

struct Process {
    id: u32,
    /// Those that it may use.
    cpus: usize,
    /// In a forked child. It is `None` if the system has refused the threads.
    own_pool: Option<OnceLock<Option<ThreadPool>>>,
    /// Only the copy in a descendant has one.
    descendant: OnceLock<Box<Process>>,
}

impl Process {
    fn current() -> &'static Process {
        static FIRST: OnceLock<Process> = OnceLock::new();
        let id = std::process::id();
        let new = |own_pool| {
            let cpus = std::thread::available_parallelism().map_or(1, usize::from);
            Process { id, cpus, own_pool, descendant: OnceLock::new() }
        };
        let mut process = FIRST.get_or_init(|| new(None));
        while process.id != id {
            process = process.descendant.get_or_init(|| Box::new(new(Some(OnceLock::new()))));
        }
        process
    }
}

/// How many threads may work on a call: no more than `limit`, the pool or the CPUs.
pub(crate) fn available(limit: Option<usize>) -> usize {
    if limit == Some(1) {
        return 1;
    }
    let Process { cpus, own_pool, .. } = Process::current();
    let inside_pool = own_pool.is_none() && rayon::current_thread_index().is_some();
    let wanted = limit.unwrap_or(if inside_pool { usize::MAX } else { *cpus });
    if wanted == 1 {
        return 1;
    }
    let helpers = match own_pool {
        Some(pool) => {
            pool.get_or_init(|| ThreadPoolBuilder::new().build().ok()).as_ref().map(ThreadPool::current_num_threads)
        }
        None => (inside_pool || has_global_pool()).then(|| rayon::current_num_threads() - usize::from(inside_pool)),
    };
    wanted.min(1 + helpers.unwrap_or(0))
}

/// Offers `help` to so many of the threads that [`available`] has counted.
pub(super) fn spawn(count: usize, help: impl FnOnce() + Clone + Send + 'static) {
    let helps = std::iter::repeat_n(help, count);
    match &Process::current().own_pool {
        None => helps.for_each(rayon::spawn),
        Some(pool) if let Some(Some(pool)) = pool.get() => helps.for_each(|help| pool.spawn(help)),
        Some(_) => {}
    }
}

/// Starts it, unless the host has. Left to start by itself, it would panic if it could not.
fn has_global_pool() -> bool {
    static HAS_POOL: OnceLock<bool> = OnceLock::new();
    *HAS_POOL.get_or_init(|| match ThreadPoolBuilder::new().build_global() {
        Ok(()) => true,
        // An error with no cause says that it was started before, though not whether that worked.
        Err(error) => error.source().is_none() && catch_unwind(rayon::current_num_threads).is_ok(),
    })
}
