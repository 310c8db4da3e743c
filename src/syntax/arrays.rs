//! Arrays, which can change and can be views of each other, on top of the builder's values, which can do neither.
//!
//! A **storage** holds the present value of some memory. An **array** is a storage, or a view of another array. A view
//! remembers the op that made it, and applies it again when its storage has changed.
//!
//! Sometimes whether two arrays share memory depends on strides or on the call. Each then has a storage of its own, and
//! they are of one **family**: after a write to one, it is an error to use another.

use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::machine::Machine;
use super::value::Value;
use crate::builder::{Arg, Expr};
use crate::error::{Result, bail};

pub(super) type ArrayId = usize;
pub(super) type StorageId = usize;
/// Each is named by the storage that founded it.
pub(super) type Families = SmallVec<[StorageId; 2]>;

#[derive(Default)]
pub(super) struct Arrays<'p> {
    pub storages: Vec<Storage>,
    list: Vec<Array<'p>>,
    /// It moves on whenever a storage gets another value.
    clock: usize,
    /// When the last write was.
    pub written: usize,
    /// The storages that the open loops have read, or written.
    pub accesses: Vec<(StorageId, bool)>,
}

pub(super) struct Storage {
    pub value: Expr,
    /// How many of the open loops `value` is inside.
    pub depth: usize,
    pub families: Families,
    /// The parameter that it is, if any.
    pub param: Option<Expr>,
    is_row_major: bool,
    born: usize,
    changed: usize,
    /// For the family that it has founded: when a member was last written, and which.
    last_write: Option<(usize, StorageId)>,
}

struct Array<'p> {
    storage: StorageId,
    view: Option<Rc<View<'p>>>,
    /// What it held when its storage had last changed at this time.
    known: (usize, Expr),
    is_read_only: bool,
    /// Whether it is in row-major order without gaps if its storage is.
    keeps_order: bool,
}

/// How an array is made of another.
pub(super) struct View<'p> {
    pub parent: ArrayId,
    pub op: &'p str,
    /// Those after the first.
    pub args: Vec<Arg>,
    pub keywords: Vec<(&'p str, Arg)>,
    /// Which of the op's results it is, if there are several.
    pub item: Option<usize>,
    /// Whether it is a reshape that no index map describes.
    pub merges: bool,
}

impl Arrays<'_> {
    pub fn storage_of(&self, array: ArrayId) -> StorageId {
        self.list[array].storage
    }

    pub fn families_of(&self, array: ArrayId) -> &Families {
        &self.storages[self.storage_of(array)].families
    }

    pub fn is_written(&self, array: ArrayId) -> bool {
        self.storages[self.storage_of(array)].last_write.is_some()
    }

    /// Gives a storage a value that stands for the same elements, as at the start or the end of a loop.
    pub fn replace(&mut self, storage: StorageId, value: Expr, depth: usize) {
        self.clock += 1;
        let storage = &mut self.storages[storage];
        (storage.value, storage.depth, storage.changed) = (value, depth, self.clock);
    }

    /// Whether it is known to be in row-major order without gaps, or is a parameter that can be held to that.
    pub fn is_row_major(&self, array: ArrayId) -> bool {
        let storage = &self.storages[self.storage_of(array)];
        self.list[array].keeps_order && (storage.is_row_major || storage.param.is_some())
    }

    fn check_unshared(&self, id: StorageId) -> Result<()> {
        let storage = &self.storages[id];
        let mut writes = storage.families.iter().filter_map(|&family| self.storages[family].last_write);
        if writes.any(|(time, writer)| writer != id && time > storage.born) {
            bail!(
                Type as NotImplementedError,
                "an array may share memory with one that has been assigned to, and whether it does depends on strides or \
                 on a loop's count; write `.copy()` where the two part"
            );
        }
        Ok(())
    }
}

impl<'p> Machine<'p> {
    /// An array with memory of its own, unless it turns out to be that of one of `families`.
    pub fn new_array(&mut self, value: Expr, mut families: Families) -> ArrayId {
        if self.is_native() {
            return self.lazy_array(value);
        }
        let (storage, arrays) = (self.arrays.storages.len(), &mut self.arrays);
        arrays.clock += 1;
        families.push(storage);
        let (known, is_row_major, born) = ((arrays.clock, value.clone()), value.rank() == 1, arrays.clock);
        let depth = self.rolled.len();
        arrays.storages.push(Storage {
            value,
            depth,
            families,
            param: None,
            is_row_major,
            born,
            changed: born,
            last_write: None,
        });
        arrays.list.push(Array { storage, view: None, known, is_read_only: false, keeps_order: true });
        arrays.list.len() - 1
    }

    /// A value that nothing else refers to.
    pub fn adopt(&mut self, arg: Arg) -> Value<'p> {
        match arg {
            Arg::Expr(tensor) if tensor.rank() > 0 => Value::Array(self.new_array(tensor, smallvec![])),
            Arg::Tuple(items) => Value::Tuple(items.iter().map(|item| self.adopt(item.clone())).collect()),
            other => Value::Data(other),
        }
    }

    /// The same for one of the kernel's parameters, which a write then updates.
    pub fn adopt_param(&mut self, param: Expr) -> Value<'p> {
        let value = self.adopt(param.clone().into());
        if let (Value::Array(_), Some(storage)) = (&value, self.arrays.storages.last_mut()) {
            // A global may first be met inside a loop.
            (storage.param, storage.depth) = (Some(param), 0);
        }
        value
    }

    /// `value`, which `view` has just given.
    pub fn new_view(&mut self, value: Expr, view: View<'p>, is_read_only: bool, keeps_order: bool) -> ArrayId {
        let parent = &self.arrays.list[view.parent];
        let (storage, is_read_only) = (parent.storage, is_read_only || parent.is_read_only);
        let (known, keeps_order) = ((self.arrays.storages[storage].changed, value), keeps_order && parent.keeps_order);
        self.arrays.list.push(Array { storage, view: Some(Rc::new(view)), known, is_read_only, keeps_order });
        self.arrays.list.len() - 1
    }

    /// What an array holds now.
    pub fn read(&mut self, array: ArrayId) -> Result<Expr> {
        self.note_access(array, false);
        self.peek(array)
    }

    /// The same, where that is no use of it.
    pub fn peek(&mut self, array: ArrayId) -> Result<Expr> {
        if self.is_native() {
            return self.value_of(array);
        }
        let storage = self.arrays.storage_of(array);
        self.arrays.check_unshared(storage).or_else(|error| self.outgrow().and(Err(error)))?;
        self.bring_into_loops(storage);
        let (changed, mut stale, mut at) = (self.arrays.storages[storage].changed, Vec::new(), array);
        let mut value = loop {
            match &self.arrays.list[at] {
                Array { known: (time, value), .. } if *time == changed => break value.clone(),
                Array { view: None, .. } => break self.arrays.storages[storage].value.clone(),
                Array { view: Some(view), .. } => {
                    stale.push((at, view.clone()));
                    at = view.parent;
                }
            }
        };
        for (at, view) in stale.into_iter().rev() {
            value = self.replay(&view, &value, false)?;
            self.arrays.list[at].known = (changed, value.clone());
        }
        Ok(value)
    }

    /// Assigns to all of an array.
    pub fn write(&mut self, mut array: ArrayId, mut value: Expr) -> Result<()> {
        if self.is_native() {
            self.note_access(array, true);
            return self.write_slot(array, &value);
        }
        let Array { storage, view, .. } = &self.arrays.list[array];
        let may_be_callers =
            self.arrays.storages[*storage].families.iter().any(|&own| self.arrays.storages[own].param.is_some());
        if view.is_some() || may_be_callers {
            self.outgrow()?;
        }
        if self.arrays.list[array].is_read_only {
            bail!(
                Type as ValueError,
                "this array is read-only, as NumPy's broadcasts, windows and diagonals are; copy it"
            );
        }
        self.note_access(array, true);
        let (builder, storage) = (self.builder.clone(), self.arrays.storage_of(array));
        loop {
            let mut views = Vec::new();
            while let Some(view) = self.arrays.list[array].view.clone().filter(|view| !view.merges) {
                array = view.parent;
                views.push(view);
            }
            let whole = self.peek(array)?;
            let select =
                |all: &Expr| views.iter().rev().try_fold(all.clone(), |part, view| self.replay(view, &part, true));
            value = if views.is_empty() {
                builder.fitted(&value, &whole)?
            } else {
                builder.assign(&whole, select, &value)?
            };
            let Some(merge) = self.arrays.list[array].view.clone() else { break };
            self.rely_on_order(storage)?;
            array = merge.parent;
            value = value.reshape(self.peek(array)?.shape()?).checked()?;
        }
        if self.arrays.storages[storage].is_row_major && value.rank() > 1 {
            value = builder.row_major(value);
        }
        self.arrays.replace(storage, value, self.rolled.len());
        self.arrays.written = self.arrays.clock;
        for family in self.arrays.storages[storage].families.clone() {
            self.arrays.storages[family].last_write = Some((self.arrays.clock, storage));
        }
        Ok(())
    }

    /// The view of `parent`. One that is to be written has sizes for indices, where a read may gather.
    fn replay(&mut self, view: &View<'p>, parent: &Expr, is_target: bool) -> Result<Expr> {
        self.budget.op()?;
        if view.merges {
            self.rely_on_order(self.arrays.storage_of(view.parent))?;
        }
        let mut args = Vec::from_iter([parent.into()].into_iter().chain(view.args.iter().cloned()));
        if let ("getitem", [_, key], true) = (view.op, &mut args[..], is_target) {
            *key = self.builder.with_sizes(key)?;
        }
        let result = self.builder.apply_op(view.op, &args, &view.keywords)?;
        match result.items().get(view.item.unwrap_or(0)) {
            Some(Arg::Expr(value)) => Ok(value.clone()),
            _ => bail!(Type, "`{}` is taken for a view, but gives {}", view.op, result.describe()),
        }
    }

    fn rely_on_order(&mut self, storage: StorageId) -> Result<()> {
        let param = self.arrays.storages[storage].param.as_ref().filter(|param| param.rank() > 1);
        param.map_or(Ok(()), |param| self.builder.require_dense(param))
    }

    fn note_access(&mut self, array: ArrayId, is_write: bool) {
        self.note_for_generators(array, is_write);
        if !self.rolled.is_empty() {
            self.arrays.accesses.push((self.arrays.storage_of(array), is_write));
        }
    }

    /// Whether any of `results` may share memory with another, or with a parameter.
    pub fn share_memory(&self, results: &[Value<'p>]) -> bool {
        let mut families =
            Vec::from_iter(results.iter().filter_map(Value::as_array).flat_map(|array| self.arrays.families_of(array)));
        families.sort_unstable();
        families.windows(2).any(|pair| pair[0] == pair[1])
            || families.iter().any(|&&own| self.arrays.storages[own].param.is_some())
    }

    /// A new array, which is in row-major order whatever it is made of.
    pub fn row_major_array(&mut self, value: Expr) -> Value<'p> {
        let array = self.new_array(self.builder.row_major(value), smallvec![]);
        if !self.is_native() {
            let storage = self.arrays.storage_of(array);
            self.arrays.storages[storage].is_row_major = true;
        }
        Value::Array(array)
    }

    /// Tells the builder what the parameters that have been assigned to hold at the end.
    pub fn update_params(&mut self) -> Result<()> {
        for (id, storage) in self.arrays.storages.iter().enumerate() {
            if let (Some(param), Some(_)) = (&storage.param, storage.last_write) {
                self.arrays.check_unshared(id)?;
                self.builder.update(param, &storage.value)?;
            }
        }
        Ok(())
    }
}
