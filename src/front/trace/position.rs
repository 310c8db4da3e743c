//! Where the machine is in the text, and by which calls it has come there.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashbrown::HashMap;

use super::machine::Machine;
use super::value::Closure;
use crate::base::error::Span;
use crate::base::source::Source;
use crate::front::parse::program::Instruction;

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// The last place that the user can see. While the prelude runs, that is their call of it.
    pub span: Option<Span>,
    /// As in a span.
    call: u32,
    /// The last place in any text, and a hash of those of the calls that are running.
    own: Option<Span>,
    path: u64,
}

/// The place of each call that has been inlined, once.
#[derive(Default)]
pub(super) struct Calls {
    spans: Vec<Span>,
    numbers: HashMap<Span, u32>,
}

impl Position {
    /// The same wherever the text is run again and comes here by the same calls.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.path, self.own))
    }
}

impl Calls {
    /// Lets the errors that are shown in `sources` name their callers.
    pub fn note_in(&self, sources: &mut [Source]) {
        if let ([first, ..], [_, ..]) = (sources, &self.spans[..]) {
            *first = first.clone().with_calls(&self.spans);
        }
    }
}

impl<'p> Machine<'p> {
    /// Gives the place for an error in it.
    pub fn come_to(&mut self, instruction: &Instruction<'p>) -> Option<Span> {
        let position = &mut self.position;
        if instruction.span != Span::NOWHERE {
            position.own = Some(instruction.span);
        }
        if instruction.span.start < Span::FIRST_HIDDEN {
            position.span = Some(Span { call: position.call, ..instruction.span });
        }
        position.span
    }

    /// Gives the position to come back to.
    pub fn go_into(&mut self, closure: &Closure<'p>) -> Position {
        let outer = self.position;
        self.position.path = outer.fingerprint();
        if let Some(span) = outer.span.filter(|_| !closure.program.is_prelude && !self.is_op) {
            self.position.call = *self.calls.numbers.entry(span).or_insert_with(|| {
                self.calls.spans.push(span);
                self.calls.spans.len() as u32
            });
        }
        outer
    }
}
