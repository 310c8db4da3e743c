//! Takes the rounds that a loop offers, in vectors or on threads, once the arrays have shown that they are independent.
//!
//! Neither changes a bit of any result, so each is compiled only when the loop has done enough work to pay for that. The
//! exception is a sum of floats in free order: its offer is always taken.

mod chunks;
mod crew;
mod likeness;
mod lines;
mod rows;
mod threads;
mod vectors;

pub(super) use self::threads::SharedLoop;
pub(super) use self::vectors::VectorLoop;
use super::words::Words;
use super::{Frame, MachineCode};
use crate::backend::Offer;
use crate::ir::procedure::{Procedure, Slot, Variable};
use crate::passes::loops::Carried;

/// Tests have short loops, and are to take both ways all the same.
const IS_EAGER: bool = cfg!(debug_assertions);

/// What one call remembers of each loop between its offers.
#[derive(Default)]
pub(super) struct Memo {
    workspaces: Vec<Option<Box<vectors::Workspace>>>,
    probes: Vec<Option<threads::Probe>>,
}

fn entry<T>(all: &mut Vec<Option<T>>, at: usize) -> &mut Option<T> {
    if all.len() <= at {
        all.resize_with(at + 1, || None);
    }
    &mut all[at]
}

/// Whether each variable that every round gives the same value has that already.
#[inline]
fn has_settled(procedure: &Procedure, carried: &[(Variable, Carried)], (words, offer): (&Words, Offer)) -> bool {
    carried.iter().enumerate().all(|(at, &(variable, kind))| match kind {
        Carried::Settled(value) => {
            words.scalar(offer.item(at), procedure.variables[variable]).to_bytes() == value.to_bytes()
        }
        _ => true,
    })
}

/// How many rounds at the end are the scalar code's, which gives some variables their last values.
#[inline]
fn last_rounds(carried: &[(Variable, Carried)]) -> usize {
    carried.iter().any(|own| own.1 == Carried::Last).into()
}

impl Frame<'_> {
    /// Whether nobody can look at an array once the call has failed.
    #[inline]
    fn dies_with_call(&self, code: &MachineCode, slot: Slot) -> bool {
        !code.lends_arrays && self.is_own(slot)
    }

    /// Whether the call has made an array, so that no thread of the caller's writes to it.
    #[inline]
    fn is_own(&self, slot: Slot) -> bool {
        self.held(slot).is_some_and(|array| array.is_new())
    }
}
