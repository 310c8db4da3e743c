//! Charges the calling thread's time to what it is working on. While nothing is measured, that costs one load.
//!
//! A caller waits for the threads that it shares work with, so its own time is that of the whole call.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use crate::ir::graph::Graph;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    Rest,
    /// The outermost loop with this head, but for the groups that it runs.
    Loop(usize),
    /// A group of the graph at this address, counted without the reshapes.
    Group(*const Graph, usize),
    /// What the graph at this address copies between its groups.
    Copies(*const Graph),
}

pub(crate) type Times = HashMap<Account, Duration>;

struct Watch {
    times: Times,
    account: Account,
    since: Instant,
    has_procedure: bool,
}

/// How many threads have a watch.
static WATCHES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

impl Watch {
    /// Gives the account that it leaves.
    fn switch(&mut self, account: Account) -> Account {
        let now = Instant::now();
        *self.times.entry(self.account).or_default() += now - std::mem::replace(&mut self.since, now);
        std::mem::replace(&mut self.account, account)
    }

    fn graph(&self) -> Option<*const Graph> {
        if let Account::Group(graph, _) | Account::Copies(graph) = self.account { Some(graph) } else { None }
    }
}

#[inline]
fn with_watch<T>(then: impl FnOnce(&mut Watch) -> Option<T>) -> Option<T> {
    #[cold]
    fn look<T>(then: impl FnOnce(&mut Watch) -> Option<T>) -> Option<T> {
        WATCH.try_with(|watch| watch.borrow_mut().as_mut().and_then(then)).ok()?
    }
    if WATCHES.load(Ordering::Relaxed) == 0 { None } else { look(then) }
}

/// Where the time of one call goes.
pub(crate) fn measure<R>(call: impl FnOnce() -> R) -> (R, Times) {
    struct Restore(Option<Watch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0.take());
            WATCHES.fetch_sub(1, Ordering::Relaxed);
        }
    }
    WATCHES.fetch_add(1, Ordering::Relaxed);
    let times = Times::with_capacity(16);
    let watch = Watch { times, account: Account::Rest, since: Instant::now(), has_procedure: false };
    let _outer = Restore(WATCH.replace(Some(watch)));
    let result = call();
    let times = with_watch(|watch| {
        watch.switch(Account::Rest);
        Some(std::mem::take(&mut watch.times))
    });
    (result, times.unwrap_or_default())
}

/// Whether this is the procedure of a call that is measured. Those that it calls count as parts of it.
#[inline]
pub(crate) fn claim_for_procedure() -> bool {
    with_watch(|watch| Some(watch.graph().is_none() && !std::mem::replace(&mut watch.has_procedure, true)))
        .unwrap_or(false)
}

#[inline]
pub(crate) fn switch(account: Account) {
    with_watch(|watch| Some(watch.switch(account)));
}

/// Charges a graph's first group, and gives the account to go back to. A graph that a group calls is part of that group.
#[inline]
pub(super) fn enter(graph: &Graph) -> Option<Account> {
    with_watch(|watch| watch.graph().is_none().then(|| watch.switch(Account::Group(graph, 0))))
}

/// Charges another group of the graph that was entered, or else its copies.
#[inline]
pub(super) fn turn_to(graph: &Graph, group: Option<usize>) {
    let account = group.map_or(Account::Copies(graph), |group| Account::Group(graph, group));
    with_watch(|watch| (watch.graph() == Some(graph)).then(|| watch.switch(account)));
}
