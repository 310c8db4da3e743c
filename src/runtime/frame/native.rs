//! The frame's side of a procedure's machine code: entering it, and the one symbol that it calls back.

use super::objects::Shortcut;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Frame, Scalars};
use crate::backend::{Exchange, Listing, Module, Request, Target};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar};
use crate::cinn::value::PodValue;
use crate::ir::procedure::{End, Place, Procedure, Slot, StepId};

pub(crate) const STEP_SYMBOL: (&str, unsafe extern "C" fn(*mut u8, *mut u64, u64) -> u32) = ("cinn_step", serve);

/// A verified procedure's machine code.
pub(crate) struct MachineCode {
    module: Module,
    exchange: Exchange,
    /// By their steps. It is empty if there are none.
    shortcuts: Vec<Option<Shortcut>>,
}

/// One routine that is running.
struct Session<'s, 'f> {
    frame: &'s mut Frame<'f>,
    exchange: &'s Exchange,
    shortcuts: &'s [Option<Shortcut>],

    /// That of a request that has failed. A panic waits here until the machine code has returned.
    outcome: std::thread::Result<Result<()>>,
}

impl MachineCode {
    pub fn new(
        procedure: &Procedure,
        target: &Target,
        find: fn(&str) -> Result<usize>,
        listing: Option<&mut Listing>,
    ) -> Result<Self> {
        procedure.verify()?;
        let exchange = Exchange::of(procedure);
        let mut shortcuts = Vec::from_iter(procedure.steps.iter().map(Shortcut::of));
        while shortcuts.pop_if(|last| last.is_none()).is_some() {}
        Ok(MachineCode {
            module: Module::of_procedure(target, (procedure, &exchange), STEP_SYMBOL.0, find, listing)?,
            exchange,
            shortcuts,
        })
    }

    /// `frame` must be of the procedure that this was made from.
    pub fn routine(&self, routine: usize, frame: &mut Frame<'_>) -> Result<()> {
        let mut session = Session { frame, exchange: &self.exchange, shortcuts: &self.shortcuts, outcome: Ok(Ok(())) };
        let args = [PodValue::from_pointer(&raw mut session)];
        // SAFETY: the entry takes a pointer that it only hands to `serve`. `Procedure::verify` says why its own accesses
        // are safe.
        unsafe { self.module.entries[routine](args.as_ptr(), 1) };
        session.outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Does what the code asks, and says whether that has failed.
///
/// # Safety
/// `session` is what `MachineCode::routine` has passed, and `words` is the code's own room of `Exchange::words`.
unsafe extern "C" fn serve(session: *mut u8, words: *mut u64, request: u64) -> u32 {
    // SAFETY: as the caller promises. The code has stored only some of the words, so they are not borrowed as a slice.
    let session = unsafe { &mut *session.cast::<Session<'_, '_>>() };
    let words = Words { first: words, len: session.exchange.words };
    let serve = || match Request::decode(request) {
        Request::Step(step) if session.take_shortcut(step, &words).is_some() => Ok(()),
        request => session.serve(request, &words),
    };
    match catch_unwind(AssertUnwindSafe(serve)) {
        Ok(Ok(())) => 0,
        failure => {
            session.outcome = failure;
            1
        }
    }
}

struct Words {
    first: *mut u64,
    len: usize,
}

impl Words {
    fn get(&self, at: usize) -> u64 {
        assert!(at < self.len);
        // SAFETY: it is within the room, and the code stores each input before it asks.
        unsafe { self.first.add(at).read() }
    }

    fn set(&self, at: usize, word: u64) {
        assert!(at < self.len);
        // SAFETY: it is within the room.
        unsafe { self.first.add(at).write(word) }
    }

    fn scalar(&self, place: usize, dtype: DType) -> Scalar {
        let at = Exchange::scalar(place);
        let high = if dtype.size() > 8 { self.get(at + 1) } else { 0 };
        Scalar::from_word(dtype, u128::from(self.get(at)) | u128::from(high) << 64)
    }

    fn set_scalar(&self, place: usize, value: Scalar) {
        for (at, word) in value.to_bytes().as_chunks().0.iter().enumerate() {
            self.set(Exchange::scalar(place) + at, u64::from_ne_bytes(*word));
        }
    }
}

impl Session<'_, '_> {
    /// It needs no poll, since the loop around it counts its rounds.
    #[inline(always)]
    fn take_shortcut(&self, step: StepId, words: &Words) -> Option<()> {
        let (bits, is_weak) =
            self.shortcuts.get(step)?.as_ref()?.take(self.frame, step, |place| words.get(Exchange::scalar(place)))?;
        words.set(Exchange::scalar(0), bits);
        words.set(Exchange::scalar(1), is_weak.into());
        Some(())
    }

    #[inline(never)]
    fn serve(&mut self, request: Request, words: &Words) -> Result<()> {
        let procedure = self.frame.procedure;
        let given = match request {
            Request::Poll => return self.frame.poll(),
            Request::Pass(block) => {
                let End::Jump(to, args) = &procedure.blocks[block].end else { return Ok(()) };
                self.frame.pass(&procedure.blocks[*to].params, args);
                &procedure.blocks[*to].params
            }
            Request::Step(id) => {
                let (step, mut scalars) = (&procedure.steps[id], Scalars::new());
                for variable in step.inputs.iter().filter_map(Place::variable) {
                    scalars.push(words.scalar(scalars.len(), procedure.variables[variable]));
                }
                self.frame.step(id, &mut scalars)?;
                scalars.iter().enumerate().for_each(|(place, &value)| words.set_scalar(place, value));
                &step.outputs
            }
        };
        for place in given {
            if let Place::Array(slot) = place {
                self.describe(*slot, words);
            }
        }
        Ok(())
    }

    /// A slot without a value has sizes of 0, so that no index reaches it.
    fn describe(&self, slot: Slot, words: &Words) {
        let (home, rank) = (self.exchange.home(slot), self.frame.procedure.slots[slot].1);
        let Some(array) = self.frame.held(slot) else {
            return (home.address..home.size(rank)).for_each(|at| words.set(at, 0));
        };
        words.set(home.address, array.as_ptr().expose_provenance() as u64);
        words.set(
            home.writable_rows(),
            array.shape().first().filter(|_| array.is_writable()).map_or(0, |&rows| rows as u64),
        );
        for (axis, (size, stride)) in array.layout().axes().enumerate() {
            words.set(home.size(axis), size as u64);
            words.set(home.stride(axis), stride.wrapping_mul(array.dtype().size() as isize) as u64);
        }
    }
}
