//! The kernels of recent bare expressions.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use hashbrown::HashMap;

use super::Kernel;
use crate::base::error::Result;

const CAPACITY: usize = 256;

#[derive(Default)]
pub(super) struct Cache(RwLock<Entries>);

#[derive(Default)]
struct Entries {
    /// Each kernel with the value of `misses` at its last use. A hit so needs only a shared lock.
    kernels: HashMap<Box<[u8]>, (Kernel, AtomicU64)>,
    misses: u64,
}

impl Cache {
    /// No lock is held while compiling, so two threads may both compile one key; the later kernel is kept.
    pub fn get_or_compile(&self, key: &[u8], compile: impl FnOnce() -> Result<Kernel>) -> Result<Kernel> {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((kernel, last_use)) = entries.kernels.get(key) {
            last_use.store(entries.misses, Ordering::Relaxed);
            return Ok(kernel.clone());
        }
        drop(entries);
        let kernel = compile()?;
        let Entries { kernels, misses } = &mut *self.0.write().unwrap_or_else(PoisonError::into_inner);
        if kernels.len() >= CAPACITY
            && let Some((stalest, _)) = kernels.iter().min_by_key(|(_, (_, last_use))| last_use.load(Ordering::Relaxed))
        {
            kernels.remove(&stalest.clone());
        }
        kernels.insert(key.into(), (kernel.clone(), AtomicU64::new(*misses)));
        *misses += 1;
        Ok(kernel)
    }
}
