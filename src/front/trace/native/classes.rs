//! The types of a late container's keys and values.
//!
//! They only grow, and containers that may meet in one name share them. That is sound though some code has been written
//! already: an item is put into the places of whatever type its reader expects, a reader comes after the writers that it
//! can see, and a loop is written again if any class has grown in it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

use super::types::Type;
use crate::base::sketch::Container;
use crate::front::trace::sites::Site;

/// No container holds others deeper than this. That also keeps one from holding itself.
const MOST_NESTED: usize = 12;

pub(super) const KEYS: usize = 0;
pub(super) const VALUES: usize = 1;

#[derive(Clone)]
pub(in crate::front::trace) struct Class<'p>(Rc<Node<'p>>);

struct Node<'p> {
    container: Container,
    /// The class that it has been merged into.
    successor: RefCell<Option<Class<'p>>>,
    parts: RefCell<[Option<Type<'p>>; 2]>,
    changes: Rc<Cell<usize>>,
}

/// Each site keeps its class when a loop is written again.
#[derive(Default)]
pub(super) struct Classes<'p> {
    of_sites: HashMap<(Site, Container, usize), Class<'p>>,
    changes: Rc<Cell<usize>>,
}

impl<'p> Classes<'p> {
    /// That of a container inside `depth` others.
    pub fn at(&mut self, site: Site, container: Container, depth: usize) -> Class<'p> {
        let new = || {
            Class(Rc::new(Node {
                container,
                successor: RefCell::default(),
                parts: RefCell::default(),
                changes: self.changes.clone(),
            }))
        };
        self.of_sites.entry((site, container, depth)).or_insert_with(new).clone()
    }

    /// How often any has grown.
    pub fn changes(&self) -> usize {
        self.changes.get()
    }
}

impl Drop for Classes<'_> {
    /// A merge may have made a class part of itself.
    fn drop(&mut self) {
        self.of_sites.values().for_each(|class| drop(class.0.parts.take()));
    }
}

impl<'p> Class<'p> {
    pub fn container(&self) -> Container {
        self.0.container
    }

    /// The part that has the items of a list or a set.
    pub(super) fn members(&self) -> usize {
        if self.container() == Container::Set { KEYS } else { VALUES }
    }

    fn root(&self) -> Class<'p> {
        std::iter::successors(Some(self.clone()), |class| class.0.successor.borrow().clone())
            .last()
            .unwrap_or_else(|| self.clone())
    }

    pub(super) fn is(&self, other: &Class<'p>) -> bool {
        Rc::ptr_eq(&self.root().0, &other.root().0)
    }

    /// `None` while nothing is known to have been put there.
    pub(super) fn part(&self, part: usize) -> Option<Type<'p>> {
        self.root().0.parts.borrow()[part].clone()
    }

    pub(super) fn widen(&self, part: usize, mut new: Type<'p>) {
        // Joining two types may merge classes, and so change this one.
        while let Some(old) = self.part(part) {
            let changes = self.0.changes.get();
            new = old.clone().or(new);
            if changes == self.0.changes.get() {
                if new.is(&old) {
                    return;
                }
                break;
            }
        }
        self.root().0.parts.borrow_mut()[part] = Some(new);
        self.0.changes.update(|changes| changes + 1);
    }

    pub fn merge(&self, other: &Class<'p>) {
        if !self.is(other) {
            let (own, other) = (self.root(), other.root());
            other.0.successor.replace(Some(own.clone()));
            self.0.changes.update(|changes| changes + 1);
            other
                .0
                .parts
                .take()
                .into_iter()
                .enumerate()
                .for_each(|(part, new)| new.into_iter().for_each(|new| own.widen(part, new)));
        }
    }

    pub(super) fn is_too_deep(&self) -> bool {
        fn exceeds(own: &Type<'_>, room: usize) -> bool {
            match own {
                Type::Collection(class) => {
                    room == 0
                        || [KEYS, VALUES]
                            .into_iter()
                            .filter_map(|part| class.part(part))
                            .any(|part| exceeds(&part, room - 1))
                }
                Type::Items { items: parts, .. } | Type::Either(parts) => parts.iter().any(|part| exceeds(part, room)),
                _ => false,
            }
        }
        exceeds(&Type::Collection(self.clone()), MOST_NESTED)
    }
}
