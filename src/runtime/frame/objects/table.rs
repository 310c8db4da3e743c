//! Dicts and sets.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hasher};
use std::rc::Rc;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{Datum, Real, compare, too_large, unfit};
use crate::base::error::{Error, Result, bail, error};
use crate::base::sketch::Container;
use crate::ir::procedure::Operation;

/// A dict, whose keys stay in the order in which they were added; or a set, whose values are all `None`.
#[derive(Clone, Debug)]
pub struct Table {
    container: Container,
    /// One that is removed leaves a gap, so that no other moves.
    entries: Vec<Option<Entry>>,
    places: HashTable<(Code, usize)>,
    hasher: DefaultHashBuilder,
    /// The whole number that was last found, and its place, since a key is often used twice in a row.
    recent: (Code, usize),
}

#[derive(Clone, Debug)]
struct Entry {
    code: Code,
    key: Datum,
    value: Datum,
}

/// The value of a key that is a whole number, doubled; or else its hash, which is then odd. So most keys are found
/// without a look at their entries.
type Code = u64;

const NO_WHOLE: (Code, usize) = (1, 0);

#[inline(always)]
fn code_of_whole(value: i64) -> Option<Code> {
    value.checked_mul(2).map(i64::cast_unsigned)
}

impl Table {
    /// A set of these items, or a dict of these pairs.
    pub fn of(container: Container, items: Vec<Datum>) -> Result<Self> {
        let mut table = Table {
            container,
            entries: Vec::new(),
            places: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            recent: NO_WHOLE,
        };
        for item in items {
            match (&item, container) {
                (_, Container::Set) => table.set(item, Datum::None)?,
                (Datum::Tuple(pair), _) if let [key, value] = &pair.items[..] => {
                    table.set(key.clone(), value.clone())?
                }
                _ => bail!(Argument, "a dict is made of pairs"),
            }
        }
        Ok(table)
    }

    /// Which of the two it is.
    pub fn container(&self) -> Container {
        self.container
    }

    /// Each key and its value.
    pub fn entries(&self) -> impl Iterator<Item = (&Datum, &Datum)> {
        self.entries.iter().flatten().map(|entry| (&entry.key, &entry.value))
    }

    pub(super) fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether `other` has each of its keys, with an equal value.
    pub(super) fn is_within(&self, other: &Table) -> Result<bool> {
        for (key, value) in self.entries() {
            if !other.get(key)?.map_or(Ok(false), |own| compare::are_equal(value, own))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The code of a key, and the place of its entry.
    #[inline]
    fn find(&self, key: &Datum) -> Result<(Code, Option<usize>)> {
        if let Some(code) = compare::as_whole(key).and_then(code_of_whole) {
            return Ok((code, self.place_of_code(code)));
        }
        let mut state = self.hasher.build_hasher();
        compare::hash(key, &mut state)?;
        let code = state.finish() | 1;
        // Keys that can be hashed can be compared.
        let is_it = |place: usize| {
            self.entries[place].as_ref().is_some_and(|entry| compare::are_equal(&entry.key, key).unwrap_or(false))
        };
        Ok((code, self.places.find(self.hasher.hash_one(code), |own| own.0 == code && is_it(own.1)).map(|own| own.1)))
    }

    #[inline(always)]
    fn place_of_code(&self, code: Code) -> Option<usize> {
        self.places.find(self.hasher.hash_one(code), |own| own.0 == code).map(|own| own.1)
    }

    /// `None` if only [`Table::find`] can tell.
    #[inline(always)]
    pub(super) fn place_of_whole(&mut self, key: i64) -> Option<Option<usize>> {
        let code = code_of_whole(key)?;
        if self.recent.0 != code {
            let Some(place) = self.place_of_code(code) else { return Some(None) };
            self.recent = (code, place);
        }
        Some(Some(self.recent.1))
    }

    #[inline(always)]
    pub(super) fn value_of_whole(&mut self, key: i64) -> Option<Option<&mut Datum>> {
        let place = self.place_of_whole(key)?;
        Some(place.and_then(|place| self.entries[place].as_mut()).map(|entry| &mut entry.value))
    }

    #[inline]
    fn get(&self, key: &Datum) -> Result<Option<&Datum>> {
        Ok(self.find(key)?.1.and_then(|place| self.entries[place].as_ref()).map(|entry| &entry.value))
    }

    pub(super) fn set(&mut self, key: Datum, value: Datum) -> Result<()> {
        let (code, found) = self.find(&key)?;
        match found.and_then(|place| self.entries[place].as_mut()) {
            Some(entry) => entry.value = value,
            None => self.add(Entry { code, key, value })?,
        }
        Ok(())
    }

    /// For a key, of the value `whole`, that [`Table::place_of_whole`] has not found.
    pub(super) fn add_whole(&mut self, whole: i64, key: Real, value: Datum) -> Option<()> {
        self.add(Entry { code: code_of_whole(whole)?, key: Datum::Real(key), value }).ok()
    }

    /// Its key must be new.
    fn add(&mut self, entry: Entry) -> Result<()> {
        if self.entries.len() > 2 * self.len() + 8 {
            self.close_gaps();
        }
        self.entries.try_reserve(1).map_err(too_large)?;
        let hash = |own: &(Code, usize)| self.hasher.hash_one(own.0);
        self.places.try_reserve(1, hash).map_err(too_large)?;
        self.places.insert_unique(hash(&(entry.code, 0)), (entry.code, self.entries.len()), hash);
        self.entries.push(Some(entry));
        Ok(())
    }

    fn remove(&mut self, place: usize) -> Option<Entry> {
        let entry = self.entries[place].take()?;
        self.recent = NO_WHOLE;
        self.places.find_entry(self.hasher.hash_one(entry.code), |own| own.1 == place).ok()?.remove();
        while self.entries.pop_if(|last| last.is_none()).is_some() {}
        Some(entry)
    }

    fn close_gaps(&mut self) {
        if self.entries.len() > self.len() {
            self.entries.retain(Option::is_some);
            self.recent = NO_WHOLE;
            self.places.clear();
            let hash = |own: &(Code, usize)| self.hasher.hash_one(own.0);
            for own in self.entries.iter().flatten().map(|entry| entry.code).zip(0..) {
                self.places.insert_unique(hash(&own), own, hash);
            }
        }
    }
}

#[inline]
pub(super) fn apply(operation: &Operation, table: &RefCell<Table>, args: &mut [Datum]) -> Result<Datum> {
    let (table, take) = (&mut *table.borrow_mut(), |arg: &mut Datum| std::mem::replace(arg, Datum::None));
    Ok(match (operation, args) {
        (Operation::Len, []) => Datum::count(table.len()),
        (Operation::Contains, [key]) => Datum::python(table.find(key)?.1.is_some()),
        (Operation::Get, [key]) => table.get(key)?.ok_or_else(|| missing(key))?.clone(),
        (Operation::Set, [key, value]) => table.set(take(key), take(value)).map(|()| Datum::None)?,
        (Operation::Add, [key]) => table.set(take(key), Datum::None).map(|()| Datum::None)?,
        (_, args) => apply_rarer(operation, table, args)?,
    })
}

#[cold]
fn missing(key: &Datum) -> Error {
    error!(Index as KeyError, "there is no key {key}")
}

#[inline(never)]
fn apply_rarer(operation: &Operation, table: &mut Table, args: &[Datum]) -> Result<Datum> {
    Ok(match (operation, args) {
        (Operation::Pop, [key]) => {
            table.find(key)?.1.and_then(|place| table.remove(place)).ok_or_else(|| missing(key))?.value
        }
        (Operation::PopItem, []) => {
            let last = table.entries.len().checked_sub(1).and_then(|last| table.remove(last));
            last.map(|entry| Datum::pair(entry.key, entry.value))
                .ok_or_else(|| error!(Index as KeyError, "the dict is empty"))?
        }
        (Operation::Clear, []) => {
            Table::of(table.container, Vec::new()).map(|empty| *table = empty).map(|()| Datum::None)?
        }
        (Operation::Copy, []) => Datum::Table(Rc::new(RefCell::new(table.clone()))),
        (Operation::Begin, []) => {
            table.close_gaps();
            Datum::count(table.len())
        }
        (Operation::Unchanged, [len]) if [table.len(), table.entries.len()] == [len.index()? as usize; 2] => {
            len.clone()
        }
        (Operation::Entry, [place]) if let Some(Some(entry)) = table.entries.get(place.index()? as usize) => {
            Datum::pair(entry.key.clone(), entry.value.clone())
        }
        (Operation::Unchanged | Operation::Entry, _) => bail!(
            Argument as RuntimeError,
            "the keys of a {} have changed while a loop went over it",
            table.container.name()
        ),
        _ => return Err(unfit(operation)),
    })
}
