//! Comprehensions. All the items of a generator that is not late are computed where it is written, while Python computes each
//! when it is asked for. That is the same only as long as nothing that it reads has changed, so it watches what it reads.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use hashbrown::HashSet;

use super::arrays::ArrayId;
use super::flow::Running;
use super::machine::{EnvId, Machine, Scope};
use super::value::{ListId, Value};
use crate::base::error::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Watched<'p> {
    Variable(Option<EnvId>, &'p str),
    List(ListId),
    /// The elements of an array and its views, and whether they are a parameter's.
    Family(ArrayId, bool),
}

/// What one generator has read.
pub(super) struct Watch<'p> {
    places: HashSet<Watched<'p>>,
    is_stale: Cell<bool>,
}

#[derive(Default)]
pub(super) struct Generators<'p> {
    /// The comprehensions that are running.
    open: Vec<Open<'p>>,
    watches: Vec<Weak<Watch<'p>>>,
}

struct Open<'p> {
    /// The variables, lists and arrays from these on are its own.
    first_env: EnvId,
    first_list: ListId,
    first_array: ArrayId,
    /// What its first `for` goes over is looked up at once in Python too.
    is_started: bool,
    read: HashSet<Watched<'p>>,
    has_effects: bool,
}

impl Open<'_> {
    fn is_outer(&self, place: Watched<'_>) -> bool {
        match place {
            Watched::Variable(env, _) => self.is_started && env.is_none_or(|env| env < self.first_env),
            Watched::List(list) => list < self.first_list,
            Watched::Family(founder, is_param) => is_param || founder < self.first_array,
        }
    }
}

impl Watch<'_> {
    pub fn check(&self) -> Result<()> {
        if self.is_stale.get() {
            bail!(
                Type as NotImplementedError,
                "a variable, list or array that a generator reads changes while that is in use; write a list instead"
            );
        }
        Ok(())
    }
}

impl<'p> Generators<'p> {
    /// How many comprehensions are running.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn close_to(&mut self, depth: usize) {
        self.open.truncate(depth);
    }

    pub fn start_loop(&mut self) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.is_started = true;
        }
    }

    pub fn note_read(&mut self, place: Watched<'p>) {
        for open in self.open.iter_mut().filter(|open| open.is_outer(place)) {
            open.read.insert(place);
        }
    }

    pub fn note_change(&mut self, place: Watched<'p>) {
        self.open.iter_mut().for_each(|open| open.has_effects |= open.is_outer(place));
        self.watches.retain(|watch| {
            watch.upgrade().is_some_and(|watch| {
                watch.is_stale.set(watch.is_stale.get() || watch.places.contains(&place));
                !watch.is_stale.get()
            })
        });
    }
}

impl<'p> Machine<'p> {
    /// Starts the comprehension whose `len` instructions come next.
    pub fn open_comprehension(&mut self, len: usize, is_generator: bool) -> Result<()> {
        if is_generator && self.sites.is_late(self.site()) {
            return self.generator_here(len).map(|generator| self.stack.push(generator));
        }
        self.generators.open.push(Open {
            first_env: self.envs.len(),
            first_list: self.lists.len(),
            first_array: self.arrays.len().max(self.native.slots()),
            is_started: false,
            read: HashSet::new(),
            has_effects: false,
        });
        let (first, list) = (self.lists.len(), self.sequence(Vec::new(), true)?);
        let list = self.sited(list, first)?;
        self.controls.push(Running::Collecting(list, self.env));
        self.open_env(Scope::new(), self.env);
        Ok(())
    }

    /// The list of the comprehension whose variables are in use, if they are one's.
    pub fn collecting(&self) -> Option<Value<'p>> {
        let parent = self.envs[self.env?].parent;
        self.controls.iter().rev().find_map(|control| match control {
            Running::Collecting(list, outer) if *outer == parent => Some(list.clone()),
            _ => None,
        })
    }

    pub fn collect(&mut self, item: Value<'p>) -> Result<()> {
        match self.collecting() {
            Some(Value::List(list)) => self.list_mut(list).map(|items| items.push(item)),
            Some(Value::Collection(list)) => self.collection_method("append", &list, &[item]).map(drop),
            _ => bail!(Syntax as NotImplementedError, "a kernel cannot be a generator; return a list or an array"),
        }
    }

    pub fn note_for_generators(&mut self, array: ArrayId, is_write: bool) {
        if self.generators.open.is_empty() && self.generators.watches.is_empty() {
            return;
        }
        let places = match self.is_native() {
            true => self.memory_of(array, is_write),
            false => {
                let (root, is_param) = self.arrays.root_of(array);
                vec![Watched::Family(root, is_param)]
            }
        };
        for place in places {
            if is_write { self.generators.note_change(place) } else { self.generators.note_read(place) }
        }
    }

    /// The list of a comprehension's items, or a generator of them.
    pub fn close_comprehension(&mut self, made: Value<'p>, is_generator: bool) -> Result<Value<'p>> {
        let (Some(open), &Value::List(list)) = (self.generators.open.pop().filter(|_| is_generator), &made) else {
            return Ok(made);
        };
        if open.has_effects {
            return Err(self.want_late(&made, "cannot be made by a generator that changes something"));
        }
        if self.lists[list].iter().any(|item| matches!(item, Value::Def(_))) {
            bail!(Type as NotImplementedError, "a generator of functions is left out; write a list instead");
        }
        let watch = Rc::new(Watch { places: open.read, is_stale: Cell::new(false) });
        self.generators.watches.push(Rc::downgrade(&watch));
        self.generator(self.lists[list].clone(), watch)
    }
}
