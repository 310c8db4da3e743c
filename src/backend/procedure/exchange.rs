//! How a procedure's code and the runtime talk: a request, and words on the code's stack.

use crate::ir::procedure::{BlockId, Place, Procedure, Slot, StepId};

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Step(StepId),
    /// Gives the block that this one jumps to its arrays.
    Pass(BlockId),
    Poll,
}

impl Request {
    pub(super) fn encode(self) -> i64 {
        match self {
            Request::Step(step) => (step << 2) as i64,
            Request::Pass(block) => (block << 2 | 1) as i64,
            Request::Poll => 2,
        }
    }

    pub fn decode(word: u64) -> Self {
        match word & 3 {
            0 => Request::Step(word as usize >> 2),
            1 => Request::Pass(word as usize >> 2),
            _ => Request::Poll,
        }
    }
}

/// The words hold a step's scalars, and then the description of each slot.
pub(crate) struct Exchange {
    homes: Vec<usize>,
    /// The most that a step takes or gives.
    pub scalars: usize,
    pub words: usize,
}

/// The places of the words that describe one slot.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub address: usize,
}

impl Exchange {
    pub fn of(procedure: &Procedure) -> Self {
        let scalars = |places: &[Place]| super::scalars(places).count();
        let most =
            procedure.steps.iter().map(|step| scalars(&step.inputs).max(scalars(&step.outputs))).fold(2, usize::max);
        let mut exchange = Exchange { homes: Vec::new(), scalars: most, words: Exchange::scalar(most) };
        for &(_, rank) in &procedure.slots {
            exchange.homes.push(exchange.words);
            exchange.words = Home { address: exchange.words }.size(rank);
        }
        exchange
    }

    /// Each has room for a complex one.
    pub fn scalar(place: usize) -> usize {
        2 * place
    }

    pub fn home(&self, slot: Slot) -> Home {
        Home { address: self.homes[slot] }
    }
}

impl Home {
    /// The size of the first axis, or 0 if the array is read-only. A store checks its index against this.
    pub fn writable_rows(self) -> usize {
        self.address + 1
    }

    pub fn size(self, axis: usize) -> usize {
        self.address + 2 + 2 * axis
    }

    /// In bytes.
    pub fn stride(self, axis: usize) -> usize {
        self.size(axis) + 1
    }
}
