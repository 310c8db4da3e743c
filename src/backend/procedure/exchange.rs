//! How a procedure's code and the runtime talk: a request, and words on the code's stack.

use crate::cinn::value::PodValue;
use crate::ir::procedure::{Action, BlockId, Computation, Place, Procedure, Slot, Statement, Step, StepId};
use crate::passes::loops::Survey;

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Step(StepId),
    /// Gives the block that this one jumps to its arrays.
    Pass(BlockId),
    Poll,
    /// Offers some rounds of the loop at this place among all that run in vectors.
    Vectors(usize),
    /// The same for the loop with this head.
    Threads(BlockId),
}

impl Request {
    pub(super) fn encode(self) -> i64 {
        match self {
            Request::Step(step) => (step << 3) as i64,
            Request::Pass(block) => (block << 3 | 1) as i64,
            Request::Poll => 2,
            Request::Vectors(place) => (place << 3 | 3) as i64,
            Request::Threads(head) => (head << 3 | 4) as i64,
        }
    }

    /// The step, the block or the loop that an encoded request is about.
    #[inline]
    pub fn subject(word: u64) -> usize {
        word as usize >> 3
    }

    pub fn decode(word: u64) -> Self {
        let id = Request::subject(word);
        match word & 7 {
            0 => Request::Step(id),
            1 => Request::Pass(id),
            3 => Request::Vectors(id),
            4 => Request::Threads(id),
            _ => Request::Poll,
        }
    }
}

/// The words hold a step's scalars, the description of each slot, a [`Pause`] for each loop that threads may take,
/// a [`Link`] and an [`Offer`].
#[derive(Default)]
pub(crate) struct Exchange {
    homes: Vec<usize>,
    /// For each slot, whether its last axis has no gaps.
    pub is_dense: Vec<bool>,
    /// And whether a run has made its array, which may therefore be written.
    pub is_own: Vec<bool>,
    /// For some slots, the first of three words: its lowest address, the one past its highest, and whether it may be written
    /// and has a place for each element.
    pub reaches: Vec<Option<usize>>,
    pauses: Vec<(BlockId, Pause)>,
    /// The heads of the loops that run in vectors.
    pub(super) vector_loops: Vec<BlockId>,
    pub link: Link,
    pub offer: Offer,
    /// The most that a step takes or gives.
    pub scalars: usize,
    pub words: usize,
}

/// The places of the words that describe one slot.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub address: usize,
}

/// The places of the words with which a routine calls itself. They start as a packed value does.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    /// Holds the rounds that are left before a poll.
    pub rounds: usize,
}

impl Link {
    pub fn session(self) -> usize {
        const { assert!(PodValue::PAYLOAD_OFFSET == 8 || usize::BITS < 64) };
        self.rounds + 1
    }

    /// Stays 0 if the call fails.
    pub fn has_returned(self) -> usize {
        self.rounds + 2
    }
}

/// When a loop next makes an offer to threads.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    /// Holds the position to do so at.
    pub until: usize,
    /// Holds how many more times the loop is to start and make none.
    pub skips: usize,
}

/// The places of the words in which a loop makes an offer, and gets its answer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offer {
    /// Holds the position, and then the one to go on from.
    pub position: usize,
}

impl Offer {
    /// Holds the rounds that are offered, and then how many of the rest the scalar code is to take.
    pub fn rounds(self) -> usize {
        self.position + 1
    }

    /// For a loop with rows: holds how many are offered, the first of which is the current one.
    pub fn rows(self) -> usize {
        self.position + 2
    }

    /// Holds 0, and then how many rows have been taken after that one.
    pub fn further_rows(self) -> usize {
        self.position + 3
    }

    /// Two words: for each variable that is handed over, and then for the address and the advance of each track.
    pub fn item(self, place: usize) -> usize {
        self.position + 4 + 2 * place
    }
}

impl Exchange {
    pub fn of(
        procedure: &Procedure,
        surveys: &[Survey<'_>],
        is_dense: Vec<bool>,
        is_straight: impl Fn(usize) -> bool,
    ) -> Self {
        let scalars = |places: &[Place]| super::scalars(places).count();
        let most =
            procedure.steps.iter().map(|step| scalars(&step.inputs).max(scalars(&step.outputs))).fold(2, usize::max);
        let passed = surveys.iter().filter_map(|survey| survey.recursion.as_ref()).map(|own| own.variables().count());
        let most = passed.fold(most, usize::max);
        let mut exchange = Exchange { is_dense, scalars: most, words: Exchange::scalar(most), ..Exchange::default() };
        for &(_, rank) in &procedure.slots {
            exchange.homes.push(exchange.words);
            exchange.words = Home { address: exchange.words }.size(rank);
        }
        exchange.reaches.resize(procedure.slots.len(), None);
        exchange.is_own.resize(procedure.slots.len(), false);
        let is_new = |step: &&Step| {
            matches!(step.action, Action::Pack | Action::Zeros)
                || matches!(step.action, Action::Run { kernel, .. } if is_straight(kernel))
        };
        for output in procedure
            .taken_steps()
            .into_iter()
            .map(|step| &procedure.steps[step])
            .filter(is_new)
            .flat_map(|step| &step.outputs)
        {
            if let Place::Array(slot) = *output {
                exchange.is_own[slot] = true;
            }
        }
        for statement in procedure.statements() {
            let Statement::Assign(_, Computation::Spares(slots)) = statement else { continue };
            for &slot in slots {
                let first = *exchange.reaches[slot].get_or_insert(exchange.words);
                exchange.words = exchange.words.max(first + 3);
            }
        }
        let mut items = 0;
        for own in surveys.iter().flat_map(|survey| &survey.loops) {
            if let Ok(vectors) = &own.vectors {
                exchange.vector_loops.push(own.shape.head);
                items = items.max(vectors.handed().count() + vectors.tracks.len());
            }
            if let Ok(threads) = &own.threads {
                exchange.pauses.push((own.shape.head, Pause { until: exchange.words, skips: exchange.words + 1 }));
                (exchange.words, items) = (exchange.words + 2, items.max(threads.handed().count()));
            }
        }
        exchange.link.rounds = exchange.words;
        exchange.offer.position = exchange.link.has_returned() + 1;
        exchange.words = exchange.offer.item(items);
        exchange
    }

    pub fn pause(&self, head: BlockId) -> Option<Pause> {
        self.pauses.iter().find(|own| own.0 == head).map(|own| own.1)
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
