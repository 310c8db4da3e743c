//! Threads for the built-in host calls, within the limit of the call that they are part of.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use super::{WORK_PER_THREAD, available, share};
use crate::base::error::Result;

thread_local! {
    static LIMIT: Cell<Option<usize>> = const { Cell::new(Some(1)) };
}

/// Lets `body` use this many threads. Outside any such call, the limit is 1.
pub(crate) fn with_limit<R>(limit: Option<usize>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<usize>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LIMIT.set(self.0);
        }
    }
    let _outer = Restore(LIMIT.replace(limit));
    body()
}

/// The threads to use for this many nanoseconds of work.
pub(crate) fn worth(work: usize) -> usize {
    let useful = work / WORK_PER_THREAD;
    if useful > 1 { available(LIMIT.get()).min(useful) } else { 1 }
}

/// Calls `body` on each part. The error is that of the earliest part that has one, whichever thread meets it.
pub(crate) fn each<Part: Send>(
    threads: usize,
    mut parts: impl Iterator<Item = Part>,
    body: impl Fn(Part) -> Result<()> + Sync,
) -> Result<()> {
    // There are hundreds of bodies, one for each op and dtype, so nothing is compiled again for each.
    let body: &(dyn Fn(Part) -> Result<()> + Sync) = std::hint::black_box(&body);
    if threads <= 1 {
        return parts.try_for_each(body);
    }
    let slots = Vec::from_iter(parts.map(|part| Mutex::new((Some(part), Ok(())))));
    share_places(threads, slots.len(), &|at| {
        let (part, outcome) = &mut *slots[at].lock().unwrap_or_else(PoisonError::into_inner);
        *outcome = part.take().map_or(Ok(()), body);
    });
    slots.into_iter().try_for_each(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1)
}

#[inline(never)]
fn share_places(threads: usize, count: usize, body: &(dyn Fn(usize) + Sync)) {
    with_limit(Some(1), || share(&mut vec![(); threads], count, |(), taken| taken.for_each(body)));
}
