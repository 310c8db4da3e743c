//! A kernel's machine code: each variant, compiled when a plan first needs it.

use std::sync::{Mutex, PoisonError};

use hashbrown::{HashMap, HashSet};

use super::plan::Plan;
use crate::backend::{Entry, Imports, Listing, Module, Target, Variant};
use crate::base::error::Result;
use crate::passes::lower::Strip;

pub(super) struct Library {
    pub target: Target,
    pub imports: Imports,
    compiled: Mutex<Compiled>,
}

#[derive(Default)]
struct Compiled {
    entries: HashMap<Variant, Entry>,
    modules: Vec<Module>,
    /// Room to spell a variant in, so that finding one allocates nothing.
    wanted: Variant,
}

/// The code for one nest.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    pub through_cache: Entry,
    pub past_cache: Option<Entry>,
}

impl Library {
    pub fn new(target: Target, imports: Imports) -> Self {
        Library { target, imports, compiled: Mutex::default() }
    }

    /// Finds the code for each of a plan's nests. It lives as long as the library.
    pub fn link(&self, strips: &[Strip], plan: &Plan, found: &mut Vec<Entries>) -> Result<()> {
        let compiled = &mut *self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        while compiled.find(plan, found).is_none() {
            let missing = Vec::from_iter(variants(plan).filter(|variant| !compiled.entries.contains_key(variant)));
            let module = Module::new(&self.target, strips, &missing, &self.imports, None)?;
            compiled.entries.extend(missing.into_iter().zip(module.entries.iter().copied()));
            compiled.modules.push(module);
        }
        Ok(())
    }

    /// The code for a plan, as text.
    pub fn listing(&self, strips: &[Strip], plan: &Plan) -> Result<Listing> {
        let mut listing = Listing::default();
        Module::new(&self.target, strips, &Vec::from_iter(variants(plan)), &self.imports, Some(&mut listing))?;
        Ok(listing)
    }
}

impl Compiled {
    fn find(&mut self, plan: &Plan, found: &mut Vec<Entries>) -> Option<()> {
        found.clear();
        found.reserve(plan.nests.capacity());
        for nest in &plan.nests {
            plan.variant(nest, &mut self.wanted);
            let through_cache = *self.entries.get(&self.wanted)?;
            self.wanted.bypasses_cache = true;
            let past_cache = if nest.bypasses_cache { Some(*self.entries.get(&self.wanted)?) } else { None };
            found.push(Entries { through_cache, past_cache });
        }
        Some(())
    }
}

/// Each once.
fn variants(plan: &Plan) -> impl Iterator<Item = Variant> + '_ {
    let mut seen = HashSet::new();
    let all = plan.nests.iter().flat_map(|nest| {
        let mut variant = Variant::default();
        plan.variant(nest, &mut variant);
        let past_cache = nest.bypasses_cache.then(|| Variant { bypasses_cache: true, ..variant.clone() });
        [variant].into_iter().chain(past_cache)
    });
    all.filter(move |variant| seen.insert(variant.clone()))
}
