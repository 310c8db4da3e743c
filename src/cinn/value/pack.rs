//! `CinnValuePack`: a shared list of values.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::CinnValue;
use crate::base::error::{Error, Result, bail, error};

/// A list of values, none of them null. Clones share one list, and packs can nest.
///
/// A pack that contains itself is freed only after a [`clear`](Self::clear).
#[derive(Clone, Default)]
pub struct CinnValuePack(Arc<List>);

/// Values leave the lock before they are dropped or printed, since that may lock another pack, or this one.
#[derive(Default)]
struct List(Mutex<Vec<CinnValue>>);

impl CinnValuePack {
    /// CINN's name for this type.
    pub const TYPE_INFO: &'static str = "CINNValuePack";

    /// An empty pack.
    pub fn new() -> Self {
        Self::default()
    }

    /// A pack of `values`.
    pub fn make(values: impl IntoIterator<Item = impl Into<CinnValue>>) -> Result<Self> {
        let values = values.into_iter().map(defined).collect::<Result<_>>()?;
        Ok(CinnValuePack(Arc::new(List(Mutex::new(values)))))
    }

    /// The value at `index`.
    pub fn get(&self, index: usize) -> Result<CinnValue> {
        let values = self.lock();
        values.get(index).cloned().ok_or_else(|| out_of_range(index, values.len()))
    }

    /// Replaces the value at `index`, and gives back the old one.
    pub fn set(&self, index: usize, value: impl Into<CinnValue>) -> Result<CinnValue> {
        let value = defined(value)?;
        let mut values = self.lock();
        let len = values.len();
        Ok(std::mem::replace(values.get_mut(index).ok_or_else(|| out_of_range(index, len))?, value))
    }

    /// The last value.
    pub fn back(&self) -> Result<CinnValue> {
        self.lock().last().cloned().ok_or_else(|| error!(Argument, "an empty pack has no last value"))
    }

    /// Appends a value.
    #[doc(alias = "AddValue")]
    pub fn push(&self, value: impl Into<CinnValue>) -> Result<()> {
        let value = defined(value)?;
        self.lock().push(value);
        Ok(())
    }

    /// Removes every value.
    pub fn clear(&self) {
        let _dropped_outside_the_lock = std::mem::take(&mut *self.lock());
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.lock().len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The values as they are now.
    pub fn to_vec(&self) -> Vec<CinnValue> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<CinnValue>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn defined(value: impl Into<CinnValue>) -> Result<CinnValue> {
    let value = value.into();
    if !value.defined() {
        bail!(Argument, "a pack cannot hold a null value");
    }
    Ok(value)
}

fn out_of_range(index: usize, len: usize) -> Error {
    error!(Argument, "index {index} is out of range for a pack of {len} values")
}

impl List {
    fn take(&mut self) -> Vec<CinnValue> {
        std::mem::take(self.0.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for List {
    /// Empties nested packs in a loop, since recursion would overflow the stack on a long chain of them.
    fn drop(&mut self) {
        let mut pending = self.take();
        while let Some(value) = pending.pop() {
            if let Some(mut list) = value.into_pack().and_then(|pack| Arc::into_inner(pack.0)) {
                pending.append(&mut list.take());
            }
        }
    }
}

impl fmt::Debug for CinnValuePack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_vec().fmt(f)
    }
}
