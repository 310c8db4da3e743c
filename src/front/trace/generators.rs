//! Comprehensions. All the items of a generator that is not late are computed where it is written, while Python computes each
//! when it is asked for. That is the same only as long as nothing that it reads has changed, so it watches what it reads.
//! It is made late if it has an effect, or if it may fail and its consumer may not ask for every item.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use hashbrown::HashSet;

use super::arrays::ArrayId;
use super::flow::Running;
use super::iterable::Iterable;
use super::machine::{EnvId, Machine, Scope};
use super::sites::Site;
use super::value::{ListId, Value};
use crate::base::error::{Error, Result, bail};
use crate::front::parse::program::{Action, Instruction};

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
    /// Present if one of its items may fail.
    risky: Option<Site>,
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
    /// Present for a generator.
    site: Option<Site>,
    risks: Risks,
}

/// How many things that may fail have been built.
#[derive(PartialEq)]
struct Risks {
    steps: usize,
    requirements: usize,
    terms: usize,
    nodes: usize,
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

    /// For a step that no watch can follow, since only the call knows what it reads or changes.
    pub fn note_effect(&mut self) {
        self.open.iter_mut().for_each(|open| open.has_effects = true);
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
            site: is_generator.then(|| self.site()),
            risks: self.risks(),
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
        let risky = open.site.filter(|_| self.may_fail_since(&open.risks));
        let watch = Rc::new(Watch { places: open.read, is_stale: Cell::new(false), risky });
        self.generators.watches.push(Rc::downgrade(&watch));
        self.generator(self.lists[list].clone(), watch)
    }

    fn risks(&self) -> Risks {
        let draft = self.builder.draft();
        Risks {
            steps: self.native.steps(),
            requirements: draft.graph.requirements.len(),
            terms: draft.terms.len(),
            nodes: draft.graph.nodes.len(),
        }
    }

    fn may_fail_since(&self, before: &Risks) -> bool {
        let now = Risks { nodes: before.nodes, ..self.risks() };
        now != *before || self.builder.draft().graph.nodes.iter().skip(before.nodes).any(|node| node.form.may_fail())
    }

    /// For a consumer that may not ask for all the items. It stops this run of the text if a generator must be late for that.
    pub fn allow_early_stop(&mut self, iterable: &Iterable<'p>) -> Result<()> {
        match iterable.watches().into_iter().find_map(|watch| watch.risky) {
            Some(site) if self.sites.permit() => Err(self.want_site(Some(site), "a generator cannot stop early here")),
            _ => Ok(()),
        }
    }

    /// The same for a loop with this body. In a procedure, what its first rounds do may be seen after an item has failed.
    pub fn start_consuming(&mut self, iterable: &Iterable<'p>, body: &[Instruction<'p>]) -> Result<()> {
        iterable.check_fresh()?;
        let may_stop = |own: &Instruction<'_>| matches!(own.action, Action::Break | Action::Return | Action::Yield);
        if !iterable.watches().is_empty() && (self.is_native() || body.iter().any(may_stop)) {
            self.allow_early_stop(iterable)
        } else {
            Ok(())
        }
    }

    /// What becomes of an instruction's error. If it is in an item of a generator, Python may never come to it.
    pub fn unless_in_generator(&mut self, error: Error) -> Error {
        match self.generators.open.iter().find_map(|open| open.site) {
            Some(site) if self.is_python && error.mistake().is_some() && self.sites.permit() => {
                self.want_site(Some(site), error.message()).at(error.span())
            }
            _ => error,
        }
    }
}
