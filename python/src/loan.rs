//! A container of the caller's that a call works on a copy of. Only what has changed goes back, since other threads may
//! have changed the rest meanwhile.

use std::cell::RefCell;
use std::rc::Rc;

use cinn_jit::host::{Container, Datum};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyList, PySlice};

use crate::errors;

pub struct Loan<'py> {
    pub object: Bound<'py, PyAny>,
    pub copy: Datum,
    /// The contents of the copy when the two last agreed.
    before: RefCell<Vec<Datum>>,
}

/// The contents that a copy has now.
pub struct Changes(Vec<Datum>);

type Convert<'a, 'py> = dyn FnMut(&Datum) -> PyResult<Bound<'py, PyAny>> + 'a;

impl<'py> Loan<'py> {
    pub fn new(object: Bound<'py, PyAny>, copy: Datum) -> Self {
        Loan { object, before: contents(&copy).into(), copy }
    }

    pub fn changes(&self) -> Option<Changes> {
        let (after, before) = (contents(&self.copy), self.before.borrow());
        let is_same =
            after.len() == before.len() && after.iter().zip(&*before).all(|(new, old)| is_unchanged(new, old));
        (!is_same).then_some(Changes(after))
    }

    pub fn give_back(&self, Changes(after): Changes, convert: &mut Convert<'_, 'py>) -> PyResult<()> {
        match kind_of(&self.copy) {
            Container::List => self.update_list(&self.before.borrow(), &after, convert)?,
            other => self.update_table(other == Container::Dict, [&self.before.borrow(), &after], convert)?,
        }
        self.before.replace(after);
        Ok(())
    }

    fn update_list(&self, before: &[Datum], after: &[Datum], convert: &mut Convert<'_, 'py>) -> PyResult<()> {
        let (py, kept) = (self.object.py(), before.len().min(after.len()));
        let changed = (0..kept).filter(|&place| !is_unchanged(&after[place], &before[place]));
        let changed = changed.map(|place| Ok((place, convert(&after[place])?))).collect::<PyResult<Vec<_>>>()?;
        let added = PyList::new(py, after[kept..].iter().map(convert).collect::<PyResult<Vec<_>>>()?)?;
        let (len, only_adds) = (self.object.len()?, changed.is_empty() && kept == before.len());
        if len != before.len() && !only_adds && !(after.len() == before.len() && len > kept) {
            let problem = "another thread has changed the length of a list while this call moved its items; use a lock";
            return Err(errors::named(py, "RuntimeError", problem));
        }
        changed.into_iter().try_for_each(|(place, item)| self.object.set_item(place, item))?;
        if kept < before.len() {
            self.object.del_item(PySlice::new(py, kept as isize, before.len() as isize, 1))?;
        }
        if added.is_empty() { Ok(()) } else { self.object.call_method1(intern!(py, "extend"), (added,)).map(drop) }
    }

    /// The keys that have stayed come first, in their old order. Any other has been taken out, or added, or both.
    fn update_table(&self, is_dict: bool, contents: [&[Datum]; 2], convert: &mut Convert<'_, 'py>) -> PyResult<()> {
        let [before, after] = contents.map(|items| items.chunks(1 + usize::from(is_dict)));
        let (py, mut after, mut written) = (self.object.py(), after.peekable(), Vec::new());
        for old in before {
            match after.next_if(|new| is_unchanged(&new[0], &old[0])) {
                Some(new) => written.extend((is_dict && !is_unchanged(&new[1], &old[1])).then_some(new)),
                None if is_dict => _ = self.object.call_method1(intern!(py, "pop"), (convert(&old[0])?, py.None()))?,
                None => _ = self.object.call_method1(intern!(py, "discard"), (convert(&old[0])?,))?,
            }
        }
        written.into_iter().chain(after).try_for_each(|entry| match entry {
            [key, value] => self.object.set_item(convert(key)?, convert(value)?),
            _ => self.object.call_method1(intern!(py, "add"), (convert(&entry[0])?,)).map(drop),
        })
    }
}

pub fn kind_of(container: &Datum) -> Container {
    if let Datum::Table(table) = container { table.borrow().container() } else { Container::List }
}

/// Those of a list, the keys of a set, or each key of a dict and then its value.
pub fn contents(container: &Datum) -> Vec<Datum> {
    match container {
        Datum::List(list) => list.to_vec(),
        Datum::Table(table) => {
            let count = if table.borrow().container() == Container::Set { 1 } else { 2 };
            table.borrow().entries().flat_map(|(key, value)| [key, value].into_iter().take(count)).cloned().collect()
        }
        _ => Vec::new(),
    }
}

/// What tells a container or a new array from any other.
pub fn address(datum: &Datum) -> Option<usize> {
    match datum {
        Datum::List(list) => Some(Rc::as_ptr(list).addr()),
        Datum::Table(table) => Some(Rc::as_ptr(table).addr()),
        Datum::Array(array)
            if !array.is_view()
                && array.argument().is_none()
                && array.host().is_none()
                && !array.shape().contains(&0) =>
        {
            Some(array.as_ptr().addr())
        }
        _ => None,
    }
}

/// Whether an item is still the one that it was.
fn is_unchanged(new: &Datum, old: &Datum) -> bool {
    match (new, old) {
        _ if let Some(number) = new.as_number() => old.as_number() == Some(number),
        (Datum::Array(a), Datum::Array(b)) => {
            !a.is_view() && a.host().zip(b.host()).is_some_and(|(a, b)| std::ptr::addr_eq(a, b))
        }
        (Datum::Tuple(a), Datum::Tuple(b)) => Rc::ptr_eq(a, b),
        (Datum::Constant(a), Datum::Constant(b)) => a == b,
        (Datum::Opaque(a), Datum::Opaque(b)) => Rc::ptr_eq(a, b),
        (Datum::None, Datum::None) => true,
        _ => address(new).is_some() && address(new) == address(old),
    }
}
