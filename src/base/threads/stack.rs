//! A stack of our own, for a thread whose stack is too small to compile or to run a kernel on.
//!
//! The host's code still runs on the host's stack, since a runtime such as Python's checks where its frames lie.

use std::cell::Cell;
use std::convert::Infallible;
use std::ops::Range;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::base::error::{Result, error};
use crate::base::system::own_stack;

/// More than any step takes before it looks again, even without optimisation.
const ROOM_BYTES: usize = 384 << 10;
/// As for a thread of Rust's. Only the pages that are touched take memory.
const STACK_BYTES: usize = 2 << 20;

/// Where a thread is running.
#[derive(Clone, Copy)]
struct Place {
    /// The addresses in its stack that have enough room below them. None until they are first needed.
    roomy: (usize, usize),
    /// The way to the place that it came from, if this stack is ours.
    back: Option<(*const Yielder<(), Infallible>, *const Place)>,
}

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place { roomy: (0, 0), back: None }) };
    /// Kept, so that a warm call maps nothing.
    static IDLE: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

impl Place {
    fn within(stack: Range<usize>) -> Self {
        Place { roomy: (stack.start + ROOM_BYTES, stack.end), back: None }
    }

    /// A host's coroutine has a stack that nothing is known of, and so has no room.
    #[inline]
    fn has_room(self) -> bool {
        let here = 0u8;
        (self.roomy.0..self.roomy.1).contains(&(&raw const here).addr())
    }
}

/// Returns to the place that it holds, when it is dropped.
struct Restore(Place);

impl Drop for Restore {
    fn drop(&mut self) {
        PLACE.set(self.0);
    }
}

/// Runs `body` on this thread, and on this stack if enough of that is left.
#[inline]
pub(crate) fn with_room<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    if PLACE.get().has_room() { body() } else { find_room(body) }
}

/// For what has no way to fail. If the system refuses a stack, this one has to do.
pub(crate) fn with_room_if_any<T>(body: impl Fn() -> T) -> T {
    with_room(|| Ok(body())).unwrap_or_else(|_| body())
}

#[cold]
fn find_room<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let (mut body, mut result) = (Some(body), None);
    switch(&mut || result = body.take().map(|body| body()))?;
    result.unwrap_or_else(|| Err(error!(Internal, "a step was not run")))
}

fn switch(body: &mut dyn FnMut()) -> Result<()> {
    if PLACE.get().roomy == (0, 0) {
        PLACE.set(Place::within(own_stack().unwrap_or_default()));
        if PLACE.get().has_room() {
            body();
            return Ok(());
        }
    }
    let stack = IDLE.try_with(Cell::take).ok().flatten().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
    let stack = stack.map_err(|cause| error!(Limit as MemoryError, "cannot allocate a larger stack ({cause})"))?;
    let (place, outer) = (Place::within(stack.limit().get()..stack.base().get()), Restore(PLACE.get()));
    let enter = |back: &Yielder<(), Infallible>, ()| {
        PLACE.set(Place { back: Some((back, &outer.0)), ..place });
        body();
    };
    // SAFETY: the coroutine cannot be suspended, so it has ended before anything that it borrows does.
    let mut coroutine = unsafe { Coroutine::with_stack_unchecked(stack, enter) };
    let CoroutineResult::Return(()) = coroutine.resume(());
    // A thread that is ending keeps nothing.
    let _ = IDLE.try_with(|idle| idle.set(Some(coroutine.into_stack())));
    Ok(())
}

/// Runs the host's code on the stack that the host called from.
#[inline]
pub(crate) fn on_hosts_stack<R>(body: impl FnOnce() -> R) -> R {
    match PLACE.get().back {
        None => body(),
        // SAFETY: both belong to the `switch` that made this place, which does not return while the thread is here.
        Some((back, outer)) => unsafe { go_back(&*back, *outer, body) },
    }
}

#[cold]
fn go_back<R>(back: &Yielder<(), Infallible>, outer: Place, body: impl FnOnce() -> R) -> R {
    struct Unsent<F>(F);
    // SAFETY: it stays on this thread. The bound is there to keep `back` from `body`, which `PLACE` no longer leads to.
    unsafe impl<F> Send for Unsent<F> {}

    let (body, _inner) = (Unsent(body), Restore(PLACE.replace(outer)));
    back.on_parent_stack(|| on_hosts_stack({ body }.0))
}
