//! A run in a loop whose operands have moved, and have the sizes and strides that they had the last time.
//!
//! Its addresses come straight from the words of the machine code, and its kernel keeps its plan.

use super::Frame;
use super::words::Words;
use crate::backend::Exchange;
use crate::base::error::Result;
use crate::base::tensor::{Address, DType};
use crate::ir::procedure::{Action, Pick, Place, Procedure, Slot, StepId, slice_of};

const MOST_RESULTS: usize = 4;

/// A step that either writes one array, or gives only scalars.
pub(super) struct Rerun {
    kernel: usize,
    operands: Vec<Operand>,
    /// The slot of the last operand, if that is written.
    target: Option<Slot>,
    results: usize,
}

/// Each takes its numbers from the step's scalars, in order.
enum Operand {
    Scalar,
    Array(Slot, Vec<Pick>),
}

/// What a step's operands were when it was last taken.
#[derive(Default)]
pub(super) struct Seen {
    axes: Vec<(usize, isize)>,
    addresses: Vec<Address>,
    /// What the step has counted for between polls. It is 0 unless its kernel has been called on just these operands.
    pub work: usize,
}

impl Rerun {
    pub fn of(procedure: &Procedure, step: StepId) -> Option<Self> {
        let step = &procedure.steps[step];
        let Action::Run { kernel, has_target, windows } = &step.action else { return None };
        let results = step.outputs.iter().map(Place::variable).collect::<Option<Vec<_>>>()?.len();
        (results <= MOST_RESULTS && *has_target == (results == 0)).then_some(())?;
        let (mut inputs, mut operands) = (step.inputs.iter(), Vec::new());
        for window in windows {
            let Place::Array(slot) = *inputs.next()? else {
                operands.push(Operand::Scalar);
                continue;
            };
            let picks = window.clone().unwrap_or_else(|| vec![Pick::Slice([false; 3]); procedure.slots[slot].1]);
            let is_index = |place: &Place| place.variable().is_some_and(|own| procedure.variables[own] == DType::I64);
            let axes = picks.iter().filter(|&&pick| pick != Pick::NewAxis).count();
            let mut numbers = inputs.by_ref().take(picks.iter().map(|pick| pick.numbers()).sum());
            (numbers.all(is_index) && axes == procedure.slots[slot].1).then_some(())?;
            operands.push(Operand::Array(slot, picks));
        }
        let target =
            if let (true, Some(&Operand::Array(slot, _))) = (has_target, operands.last()) { Some(slot) } else { None };
        (target.is_some() == *has_target).then_some(Rerun { kernel: *kernel, operands, target, results })
    }

    /// Gives `None` if the step is still to be taken.
    #[inline(never)]
    pub fn take(&self, frame: &mut Frame<'_>, exchange: &Exchange, words: &Words) -> Option<Result<()>> {
        let is_writable = self.target.is_none_or(|slot| frame.held(slot).is_some_and(|array| array.is_writable()));
        if frame.seen.len() <= self.kernel {
            frame.seen.resize_with(self.kernel + 1, Seen::default);
        }
        let seen = &mut frame.seen[self.kernel];
        let work = std::mem::take(&mut seen.work);
        (self.locate(seen, exchange, words)? && work > 0 && is_writable).then_some(())?;
        let mut cells = [0u64; MOST_RESULTS];
        seen.addresses.extend(cells[..self.results].iter_mut().map(|cell| Address((&raw mut *cell).cast())));
        // SAFETY: `locate` has found each operand inside its array, and laid out as in the kernel's last call.
        let outcome = unsafe { frame.engine.run_again(self.kernel, &seen.addresses) }?;
        seen.work = work;
        (0..self.results).for_each(|place| words.set(Exchange::scalar(place), cells[place]));
        Some(outcome.and_then(|()| frame.count_work(work)))
    }

    /// Notes the operands, and says whether only their addresses are new. `None` for an index that is an error.
    #[inline]
    fn locate(&self, seen: &mut Seen, exchange: &Exchange, words: &Words) -> Option<bool> {
        let (mut scalars, mut next, mut is_same) = ((0..).map(Exchange::scalar), 0, true);
        seen.addresses.clear();
        for operand in &self.operands {
            let Operand::Array(slot, picks) = operand else {
                seen.addresses.push(Address(words.address(scalars.next()?)));
                continue;
            };
            let (home, mut number) = (exchange.home(*slot), || scalars.next().map(|at| words.get(at) as i64));
            // A slot without a value has no address.
            let mut address = Some(words.get(home.address) as usize).filter(|&address| address != 0)?;
            for (axis, &pick) in picks.iter().filter(|&&pick| pick != Pick::NewAxis).enumerate() {
                let (size, stride) = (words.get(home.size(axis)) as usize, words.get(home.stride(axis)) as isize);
                let (first, count, step) = match pick {
                    Pick::Slice([false, false, false]) => (0, size, 1),
                    Pick::Slice(given) => {
                        slice_of(size, given.map(|is_given| is_given.then(&mut number).flatten())).ok()?
                    }
                    _ => {
                        let index = number()?;
                        let place = (index as usize).wrapping_add(if index < 0 { size } else { 0 });
                        (Some(place).filter(|&place| place < size)? as isize, 1, 0)
                    }
                };
                address = address.wrapping_add_signed(first.wrapping_mul(stride));
                let own = (count, stride.wrapping_mul(step));
                match seen.axes.get_mut(next) {
                    Some(known) => is_same &= std::mem::replace(known, own) == own,
                    None => seen.axes.push(own),
                }
                next += 1;
            }
            seen.addresses.push(Address(std::ptr::with_exposed_provenance_mut(address)));
        }
        Some(is_same)
    }
}
