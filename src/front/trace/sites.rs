//! Which lists, dicts and sets are **late**, and so exist at run time.
//!
//! Any other is known while compiling, item by item, which lets it be a shape or a list of functions. Each is tried so
//! first. A use that needs it late marks the **site** where it was made, and the text is run again.

use hashbrown::{HashMap, HashSet};

use super::machine::Machine;
use super::read::ReadId;
use super::value::{ListId, Value};
use crate::base::error::{Error, Result, error};

/// A host's loop or list that is longer than this is not worth unrolling, though its length is known.
const MOST_SPELT_OUT: i64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Site {
    /// With the fingerprint of the position.
    Made(u64),
    Outside(ReadId),
}

#[derive(Default)]
pub(super) struct Sites {
    /// Whether nothing may be late.
    pub is_closed: bool,
    /// Whether that would have made a difference.
    pub has_mattered: bool,
    late: HashSet<Site>,
    pub wanted: Vec<Site>,
    /// Those that may be why a run of the text has failed: lists that ways have met with, and long ones from outside.
    pub suspects: Vec<Site>,
    pub of_lists: HashMap<ListId, Site>,
}

impl Sites {
    pub fn closed() -> Self {
        Sites { is_closed: true, ..Sites::default() }
    }

    pub fn is_late(&self, site: Site) -> bool {
        self.late.contains(&site)
    }

    pub fn has_late_arguments(&self) -> bool {
        self.late.iter().any(|site| matches!(site, Site::Outside(_)))
    }

    /// Whether something may be late, which it then is.
    pub fn permit(&mut self) -> bool {
        self.has_mattered |= !self.is_closed;
        !self.is_closed
    }

    /// What `attempt` gives once no further site is wanted.
    pub fn settle<T>(&mut self, mut attempt: impl FnMut(&mut Sites) -> Result<T>) -> Result<T> {
        self.grow(false);
        loop {
            let outcome = attempt(self);
            if !self.grow(outcome.is_err()) {
                return outcome;
            }
        }
    }

    fn grow(&mut self, has_failed: bool) -> bool {
        let (before, suspects) = (self.late.len(), std::mem::take(&mut self.suspects));
        self.of_lists.clear();
        self.late.extend(self.wanted.drain(..).filter(|_| !self.is_closed));
        if has_failed && self.late.len() == before && !self.is_closed {
            self.late.extend(suspects);
        }
        self.late.len() > before && self.permit()
    }
}

impl<'p> Machine<'p> {
    pub fn with_sites<T>(&mut self, sites: &mut Sites, run: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.sites, sites);
        let outcome = run(self);
        std::mem::swap(&mut self.sites, sites);
        outcome
    }

    /// Whether a list or a loop of this count had better be late.
    pub fn is_too_long(&self, count: i64) -> bool {
        count > MOST_SPELT_OUT && self.is_python && !self.sites.is_closed
    }

    pub fn site(&self) -> Site {
        Site::Made(self.position.fingerprint())
    }

    /// Stops this run of the text, so that the next has `container` late. The error stands only if it cannot be.
    pub fn want_late(&mut self, container: &Value<'p>, why: &str) -> Error {
        let site = match (self.object_of(container), container) {
            (Some(id), _) => Some(Site::Outside(id)),
            (_, Value::List(list) | Value::Table(_, list)) => self.sites.of_lists.get(list).copied(),
            _ => None,
        };
        if self.reads_plainly() && matches!(site, Some(Site::Outside(_))) {
            return error!(Type as NotImplementedError, "a list from outside the kernel {why}; make an array of it");
        }
        self.want_site(site, &format!("{} that is needed while compiling {why}", container.describe()))
    }

    /// Without a site, it is one of the suspects.
    pub fn want_site(&mut self, site: Option<Site>, problem: &str) -> Error {
        if self.sites.permit() {
            self.sites.wanted.extend(site.map_or_else(|| self.sites.suspects.clone(), |site| vec![site]));
            self.outgrow();
        }
        error!(Type as NotImplementedError, "{problem}")
    }

    /// What an instruction has given, as a late container if it is a new one that is to be. The lists from `first` on are new.
    pub fn sited(&mut self, value: Value<'p>, first: ListId) -> Result<Value<'p>> {
        let (&Value::List(list) | &Value::Table(_, list)) = &value else { return Ok(value) };
        if list < first
            || self.sites.of_lists.contains_key(&list)
            || self.native.is_frozen(list)
            || self.object_of(&value).is_some()
        {
            return Ok(value);
        }
        // A dict that is written out is made of a list, at one place.
        let site = Site::Made(self.position.fingerprint() ^ u64::from(matches!(value, Value::Table(..))));
        self.sites.of_lists.insert(list, site);
        if self.sites.is_late(site) { self.collection_of(&value) } else { Ok(value) }
    }
}
