//! What a failed run of a text has learnt about its loops, for the next run.
//!
//! A loop is first tried as one that stays. If its body cannot be built once for all iterations, say because it appends
//! to a list, the text is run again from the start, with that loop unrolled.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashSet;

use super::budget::MAX_WORK;
use crate::error::{ErrorKind, Result};

/// Where a `for` starts in the sources.
pub(super) type Site = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Hint {
    Unroll(Site),
    /// The body assigns to this name only the array that it has already, as `u = relax(u)` may.
    Keeps(Site, String),
}

#[derive(Default)]
pub(super) struct Hints {
    pub taken: HashSet<Hint>,
    /// What the run that is failing suggests.
    pub found: Option<Hint>,
    /// Of all the runs that have failed.
    pub work: usize,
}

/// Runs `attempt`, on a text of `bytes`, until it succeeds or has nothing more to suggest.
pub(super) fn with_hints<T>(bytes: usize, mut attempt: impl FnMut(Rc<RefCell<Hints>>) -> Result<T>) -> Result<T> {
    let (hints, mut earlier) = (Rc::<RefCell<Hints>>::default(), None);
    loop {
        let error = match attempt(hints.clone()) {
            // Why the loop could not stay says more than that it is too long to unroll.
            Err(error) if error.kind() == ErrorKind::Limit => return Err(earlier.unwrap_or(error)),
            Err(error) => error,
            done => return done,
        };
        let Hints { taken, found, work } = &mut *hints.borrow_mut();
        *work += 1000 + bytes;
        if *work > MAX_WORK || !found.take().is_some_and(|hint| taken.insert(hint)) {
            return Err(error);
        }
        earlier = Some(error);
    }
}
