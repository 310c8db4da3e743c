//! The one table of names.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hashbrown::HashMap;

use crate::base::error::{Result, bail, error};

/// A thread-safe table of named entries, with aliases.
///
/// An entry never changes once it is visible. An update publishes a new one whole, and whoever holds the old one
/// keeps it. No code of the caller's runs under the table's lock.
///
/// ```
/// use cinn_jit::{FunctionEntry, Registry};
///
/// let registry = Registry::<FunctionEntry<fn(i32) -> i32>>::new();
/// registry.register_function("double", |entry| entry.describe("Twice x.").set_body(|x| 2 * x));
/// registry.add_alias("double", "twice")?;
/// assert_eq!(registry.find("twice").and_then(|entry| entry.body().map(|body| body(4))), Some(8));
/// # Ok::<(), cinn_jit::Error>(())
/// ```
pub struct Registry<Entry> {
    table: RwLock<Table<Entry>>,
    version: AtomicU64,
}

struct Table<Entry> {
    /// In registration order, under their first names.
    entries: Vec<(Arc<str>, Arc<Entry>)>,
    /// Names and aliases, to places in `entries`.
    places: HashMap<Arc<str>, usize>,
}

impl<Entry> Table<Entry> {
    fn new() -> Self {
        Table { entries: Vec::new(), places: HashMap::new() }
    }

    fn find(&self, name: &str) -> Option<&Arc<Entry>> {
        self.places.get(name).map(|&place| &self.entries[place].1)
    }

    fn push(&mut self, name: &str, entry: Arc<Entry>) {
        let name = Arc::<str>::from(name);
        self.places.insert(name.clone(), self.entries.len());
        self.entries.push((name, entry));
    }
}

impl<Entry> Registry<Entry> {
    /// An empty registry.
    pub fn new() -> Self {
        Registry { table: RwLock::new(Table::new()), version: AtomicU64::new(0) }
    }

    /// The process-wide registry of this entry type.
    pub fn global() -> Arc<Self>
    where
        Entry: Send + Sync + 'static,
    {
        static GLOBALS: Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());
        let mut globals = GLOBALS.lock().unwrap_or_else(PoisonError::into_inner);
        let global = globals.entry(TypeId::of::<Entry>()).or_insert_with(|| Arc::new(Self::new()));
        global.clone().downcast().expect("each registry is stored under its own entry type")
    }

    /// Adds `entry` under a new name.
    pub fn register(&self, name: &str, entry: Entry) -> Result<Arc<Entry>> {
        let entry = Arc::new(entry);
        if !self.publish(name, None, &entry) {
            bail!(Name, "`{name}` is already registered");
        }
        Ok(entry)
    }

    /// The entry of this name, which `make` gives if there is none yet.
    pub fn register_or_get(&self, name: &str, mut make: impl FnMut() -> Entry) -> Arc<Entry> {
        loop {
            if let Some(entry) = self.find(name).or_else(|| self.register(name, make()).ok()) {
                return entry;
            }
        }
    }

    /// Registers what `change` makes of the present entry, if any. If another thread changes that entry meanwhile,
    /// `change` runs again, so no update is lost.
    pub fn update(&self, name: &str, mut change: impl FnMut(Option<&Entry>) -> Entry) -> Arc<Entry> {
        loop {
            let old = self.find(name);
            let new = Arc::new(change(old.as_deref()));
            if self.publish(name, old.as_ref(), &new) {
                return new;
            }
        }
    }

    /// Makes `alias` another name of the entry `name`.
    pub fn add_alias(&self, name: &str, alias: &str) -> Result<()> {
        let mut table = self.write();
        let place = *table.places.get(name).ok_or_else(|| error!(Name, "`{name}` is not registered"))?;
        let held = *table.places.entry(alias.into()).or_insert(place);
        if held != place {
            bail!(Name, "`{alias}` cannot be an alias of `{name}`: it already names `{}`", table.entries[held].0);
        }
        self.version.fetch_add(1, Ordering::Release);
        Ok(())
    }

    /// The entry of this name or alias.
    pub fn find(&self, name: &str) -> Option<Arc<Entry>> {
        self.read().find(name).cloned()
    }

    /// The entries, in registration order.
    pub fn list(&self) -> Vec<Arc<Entry>> {
        self.read().entries.iter().map(|(_, entry)| entry.clone()).collect()
    }

    /// Every name and alias, sorted.
    pub fn list_all_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.read().places.keys().map(|name| name.to_string()).collect();
        names.sort_unstable();
        names
    }

    /// The number of entries. Aliases do not count.
    pub fn len(&self) -> usize {
        self.read().entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets every entry. Those that are held elsewhere live on.
    pub(super) fn clear(&self) {
        let mut table = self.write();
        *table = Table::new();
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Changes at every modification.
    #[inline]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Stores `new`, if the name still holds `old`. The caller's handles keep both from being dropped under the lock.
    pub(super) fn publish(&self, name: &str, old: Option<&Arc<Entry>>, new: &Arc<Entry>) -> bool {
        let mut table = self.write();
        match (table.places.get(name).copied(), old) {
            (None, None) => table.push(name, new.clone()),
            (Some(place), Some(old)) if Arc::ptr_eq(&table.entries[place].1, old) => {
                table.entries[place].1 = new.clone()
            }
            _ => return false,
        }
        self.version.fetch_add(1, Ordering::Release);
        true
    }

    fn read(&self) -> RwLockReadGuard<'_, Table<Entry>> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table<Entry>> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Entry> Default for Registry<Entry> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Entry> fmt::Debug for Registry<Entry> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.list_all_names()).finish()
    }
}
