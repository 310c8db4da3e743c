//! The frame's side of a procedure's machine code: entering it, and doing what it asks.

use std::panic::resume_unwind;

use super::objects::{Errand, Shortcut};
use super::offers::{SharedLoop, VectorLoop};
use super::services::{self, OFFER_SYMBOL, STEP_SYMBOL};
use super::words::Words;
use super::{Frame, Scalars};
use crate::backend::{Exchange, Listing, Module, Request, Target};
use crate::base::error::{Result, bail};
use crate::cinn::value::PodValue;

use crate::ir::procedure::{BlockId, End, Place, Procedure, Slot, StepId};
use crate::passes::loops::{Sharing, Survey};

/// The room on the stack is looked at only between these.
const MOST_DIRECT_LEVELS: usize = 32;

/// A verified procedure's machine code.
pub(crate) struct MachineCode {
    module: Module,
    pub(super) exchange: Exchange,
    /// By their steps. It is empty if there are none.
    shortcuts: Vec<Option<Shortcut>>,

    /// For each routine, whether it calls its own code.
    are_recursive: Vec<bool>,
    vector_loops: Vec<VectorLoop>,
    shared_loops: Vec<SharedLoop>,
    pub(super) linker: Linker,
    /// Whether an array that a call makes may be seen after that has failed.
    pub(super) lends_arrays: bool,
}

/// What code is compiled for, and how it finds the address of a symbol.
#[derive(Clone)]
pub(crate) struct Linker {
    pub target: Target,
    pub find: fn(&str) -> Result<usize>,
}

/// One routine that is running.
pub(super) struct Session<'s, 'f> {
    frame: &'s mut Frame<'f>,
    pub code: &'s MachineCode,

    /// That of a request that has failed. A panic waits here until the machine code has returned.
    pub outcome: std::thread::Result<Result<()>>,
}

impl MachineCode {
    /// `is_dense` is as [`Procedure::dense_slots`] gives it.
    pub fn new(
        procedure: &Procedure,
        (sharing, is_dense): (Sharing<'_>, Vec<bool>),
        linker: Linker,
        listing: Option<&mut Listing>,
    ) -> Result<Self> {
        procedure.verify()?;
        let surveys =
            Vec::from_iter((0..procedure.routines.len()).map(|routine| Survey::of(procedure, sharing, routine)));
        let exchange = Exchange::of(
            procedure,
            &surveys,
            is_dense,
            |run| matches!(sharing, Sharing::Open(runs) if runs[run].is_straight()),
        );
        let mut shortcuts = Vec::from_iter((0..procedure.steps.len()).map(|step| Shortcut::of(procedure, step)));
        while shortcuts.pop_if(|last| last.is_none()).is_some() {}
        let symbol_of = |request: Request| match request {
            Request::Step(step) if let Some(Some(shortcut)) = shortcuts.get(step) => {
                services::symbol_of(shortcut.errand)
            }
            Request::Vectors(_) => OFFER_SYMBOL,
            _ => STEP_SYMBOL.0,
        };
        let registered = linker.find;
        let find = move |name: &str| services::find(name).map_or_else(|| registered(name), Ok);
        let module = Module::of_procedure(&linker.target, (procedure, &surveys, &exchange), &symbol_of, find, listing)?;
        let (mut vector_loops, mut shared_loops, lends_arrays) = (Vec::new(), Vec::new(), procedure.lends_arrays());
        let are_recursive = surveys.iter().map(|survey| survey.recursion.is_some()).collect();

        for own in surveys.into_iter().flat_map(|survey| survey.loops) {
            vector_loops.extend(own.vectors.ok().map(VectorLoop::new));
            shared_loops.extend(own.threads.ok().map(SharedLoop::new));
        }
        Ok(MachineCode { module, exchange, shortcuts, are_recursive, vector_loops, shared_loops, linker, lends_arrays })
    }

    /// `frame` must be of the procedure that this was made from.
    pub fn routine(&self, routine: usize, frame: &mut Frame<'_>) -> Result<()> {
        // It asks for a call only when it is that many levels down.
        let levels = if self.are_recursive[routine] { frame.calls_left.min(MOST_DIRECT_LEVELS) } else { 0 };
        frame.calls_left -= levels;
        let mut session = Session { frame, code: self, outcome: Ok(Ok(())) };
        let args = [PodValue::from_pointer(&raw mut session)];
        // SAFETY: the entry takes a pointer that it only hands to the services. `Procedure::verify` says why its own accesses
        // are safe.
        unsafe { self.module.entries[routine](args.as_ptr(), 1 + levels as i32) };
        session.frame.calls_left += levels;
        session.outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Session<'_, '_> {
    #[inline(always)]
    pub fn take_shortcut(&self, errand: Errand, step: StepId, words: &Words) -> Option<()> {
        self.code.shortcuts.get(step)?.as_ref()?.take(errand, self.frame, words)
    }

    #[inline(always)]
    pub fn take_again(&mut self, place: usize, words: &Words) -> Option<()> {
        self.code.vector_loops.get(place)?.take_again((self.code, place), self.frame, words)
    }

    #[inline]
    pub fn serve(&mut self, request: Request, words: &Words) -> Result<()> {
        match request {
            Request::Vectors(place) => self.code.vector_loops[place].take((self.code, place), self.frame, words),
            Request::Threads(head) => self.take_on_threads(head, words),
            Request::Poll => self.frame.poll(),
            Request::Pass(block) => self.pass(block, words),
            Request::Step(step) => self.step(step, words),
        }
    }

    #[inline(never)]
    fn take_on_threads(&mut self, head: BlockId, words: &Words) -> Result<()> {
        let mut loops = self.code.shared_loops.iter().enumerate().filter(|own| own.1.head() == head);
        loops.next().map_or(Ok(()), |(at, own)| own.take((self.code, at), self.frame, words))
    }

    #[inline(never)]
    fn pass(&mut self, block: BlockId, words: &Words) -> Result<()> {
        let blocks = &self.frame.procedure.blocks;
        let End::Jump(to, args) = &blocks[block].end else { return Ok(()) };
        self.frame.pass(&blocks[*to].params, args);
        self.describe_all(&blocks[*to].params, words)
    }

    #[inline(never)]
    fn step(&mut self, id: StepId, words: &Words) -> Result<()> {
        let procedure = self.frame.procedure;
        let (step, mut scalars) = (&procedure.steps[id], Scalars::new());
        for variable in step.inputs.iter().filter_map(Place::variable) {
            scalars.push(words.scalar(Exchange::scalar(scalars.len()), procedure.variables[variable]));
        }
        self.frame.step(id, &mut scalars)?;
        scalars.iter().enumerate().for_each(|(place, &value)| words.set_scalar(Exchange::scalar(place), value));
        self.describe_all(&step.outputs, words)
    }

    fn describe_all(&self, places: &[Place], words: &Words) -> Result<()> {
        places
            .iter()
            .try_for_each(|place| if let Place::Array(slot) = *place { self.describe(slot, words) } else { Ok(()) })
    }

    /// A slot without a value has sizes of 0, so that no index reaches it.
    fn describe(&self, slot: Slot, words: &Words) -> Result<()> {
        let (home, rank) = (self.code.exchange.home(slot), self.frame.procedure.slots[slot].1);
        if let Some(first) = self.code.exchange.reaches[slot] {
            let array = self.frame.held(slot);
            let is_free = array.is_some_and(|array| array.is_writable() && !array.layout().may_overlap_itself());
            let addresses = array.map_or(0..0, |array| array.raw().addresses());
            (first..)
                .zip([addresses.start, addresses.end, is_free.into()])
                .for_each(|(at, word)| words.set(at, word as u64));
        }
        let Some(array) = self.frame.held(slot) else {
            (home.address..home.size(rank)).for_each(|at| words.set(at, 0));
            return Ok(());
        };
        if (self.code.exchange.is_dense[slot] && !array.has_dense_rows())
            || (self.code.exchange.is_own[slot] && !array.is_writable())
        {
            bail!(Internal, "a{slot} has gaps or is read-only, which its code does not expect");
        }
        words.set(home.address, array.as_ptr().expose_provenance() as u64);
        words.set(
            home.writable_rows(),
            array.shape().first().filter(|_| array.is_writable()).map_or(0, |&rows| rows as u64),
        );
        for (axis, (size, stride)) in array.layout().axes().enumerate() {
            words.set(home.size(axis), size as u64);
            words.set(home.stride(axis), stride.wrapping_mul(array.dtype().size() as isize) as u64);
        }
        Ok(())
    }
}
