//! Shares the rest of a loop's rounds between threads, if the clock says that its first ones have been slow enough.
//!
//! After an error, if any array outlives the call, all get back the elements that the rounds may reach, and the scalar
//! code goes on to that error.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::crew::Shared;
use super::{IS_EAGER, entry, has_settled, last_rounds};
use crate::base::error::{Result, error};
use crate::base::tensor::place_among;
use crate::base::threads::{self, WORK_PER_THREAD};
use crate::ir::procedure::{BlockId, Linear, Place, Procedure, Variable};
use crate::passes::loops::{Sharing, Threads, Written};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Array, Frame, MachineCode};
use crate::runtime::may_overlap;

/// In nanoseconds: what a loop has to take in all before it is compiled again for threads.
const WARM_WORK: u64 = 2_000_000;
/// The part of its rounds that a loop is timed on.
const PROBED: usize = 64;
/// A loop that is too quick makes its next offer after it has run for about this many nanoseconds.
const QUIET_WORK: usize = 200_000;
const MOST_SKIPS: usize = 1024;
const MOST_SAVED_BYTES: usize = 1 << 28;

pub(in crate::runtime::frame) struct SharedLoop {
    threads: Threads,
    /// The bits of an `f64`: the nanoseconds that a round has last taken.
    pace: AtomicU64,
    /// The nanoseconds of the loops that it has not taken for want of code.
    missed: AtomicU64,
    outlined: OnceLock<Result<(Procedure, MachineCode)>>,
}

/// Some rounds that the scalar code is being timed on.
pub(super) struct Probe {
    start: Instant,
    rounds: Range<i64>,
    /// Whether none came before them, so that they may have had to compile something.
    is_first: bool,
}

impl SharedLoop {
    pub fn new(threads: Threads) -> Self {
        SharedLoop { threads, pace: 0.into(), missed: 0.into(), outlined: OnceLock::new() }
    }

    pub fn head(&self) -> BlockId {
        self.threads.shape.head
    }

    /// It is at `place` among those of `code`.
    pub fn take(&self, (code, place): (&MachineCode, usize), frame: &mut Frame<'_>, words: &Words) -> Result<()> {
        let (threads, offer, limit) = (&self.threads, code.exchange.offer, frame.engine.crew().0);
        let pause = code.exchange.pause(self.head()).ok_or_else(|| error!(Internal, "a loop has no pause"))?;
        let position = words.get(offer.position) as i64;
        let count = words.get(offer.rounds()) as usize - last_rounds(&threads.carried);
        let is_alone = limit == Some(1) && !threads.has_blocks;
        words.set(pause.until, i64::MAX as u64);
        words.set(pause.skips, if is_alone { i64::MAX as u64 } else { 0 });
        let probe = entry(&mut frame.memo.probes, place).take().filter(|probe| probe.rounds.end == position);
        if is_alone || count < 2 {
            return Ok(());
        }
        let (rounds, is_settled) = (
            position..position.wrapping_add(count as i64),
            has_settled(frame.procedure, &threads.carried, (words, offer)),
        );
        let value =
            |variable| threads.handed().position(|own| own == variable).map(|at| words.get(offer.item(at)) as i64);
        // The scalar code could run again only if all that the threads have written is undone.
        let is_seen = threads.written.iter().any(|own| !frame.dies_with_call(code, own.slot));
        let reach = |own: &Written| Some(reached(frame.held(own.slot)?, own, &rounds, value));
        let mut saved = threads.written.iter().filter(|_| is_seen).filter_map(reach).collect::<Result<Vec<_>>>()?;
        let terms =
            if threads.has_blocks { 0 } else { threads.float_totals(frame.procedure).count() * size_of::<f64>() };
        let bytes = saved.iter().map(|array| array.layout().count().saturating_mul(array.dtype().size()));
        let bytes = bytes.fold(count.saturating_mul(terms), usize::saturating_add);
        let work = self.work(probe.as_ref(), count);
        let pays = bytes <= MOST_SAVED_BYTES && (IS_EAGER || work > 4 * WORK_PER_THREAD + bytes);
        let has_code = self.outlined.get().is_some();
        let is_sure = match &probe {
            _ if threads.has_blocks => is_settled || position > 0,
            Some(probe) => is_settled && (has_code || !pays) || !probe.is_first,
            None => is_settled && has_code && pays,
        };
        if !is_sure {
            let rounds = position..position + if threads.has_blocks { 1 } else { count.div_ceil(PROBED) as i64 };
            words.set(pause.until, rounds.end as u64);
            let probe = Probe { start: Instant::now(), rounds, is_first: probe.is_none() };
            frame.memo.probes[place] = Some(probe).filter(|_| !threads.has_blocks);
            return Ok(());
        }
        let is_warm = || {
            has_code || IS_EAGER || self.missed.fetch_add(work as u64, Relaxed).saturating_add(work as u64) > WARM_WORK
        };
        let handed = Vec::from_iter(
            (0..).zip(threads.handed()).map(|(at, own)| words.scalar(offer.item(at), frame.procedure.variables[own])),
        );
        let may_share = is_settled && self.is_independent(frame, &rounds, value);
        let workers =
            if may_share && pays && is_warm() { threads::available(limit).min(2 + work / WORK_PER_THREAD) } else { 1 };
        if !may_share || (workers == 1 && !threads.has_blocks) {
            words.set(
                pause.skips,
                if threads.has_blocks { 0 } else { (QUIET_WORK / work.max(1)).min(MOST_SKIPS) as u64 },
            );
            return Ok(());
        }
        // One thread comes to an error as the scalar code would.
        saved.retain(|_| workers > 1);
        let copies = saved.iter().map(|array| array.view().to_tensor()).collect::<Result<Vec<_>>>();
        let (workers, copies) = copies.map_or((1, Vec::new()), |copies| (workers, copies));
        let Ok(crew) = Shared::new(threads, (frame, self.outlined(code, frame)?), handed, rounds.clone()) else {
            return Ok(());
        };
        let (start, outcome) = (Instant::now(), crew.run(workers, frame.engine)?);
        self.pace.store((start.elapsed().as_nanos() as f64 * workers as f64 / count as f64).to_bits(), Relaxed);
        match outcome.map_err(|error| error.at(frame.procedure.blocks[self.head()].span)) {
            Ok(totals) => totals.into_iter().for_each(|(at, total)| words.set_scalar(offer.item(at), total)),
            Err(error) if copies.is_empty() => return Err(error),
            Err(_) => return saved.iter().zip(copies).try_for_each(|(array, copy)| array.assign(&Array::new(copy))),
        }
        words.set(offer.position, rounds.end as u64);
        Ok(())
    }

    /// The nanoseconds that so many rounds are likely to take.
    fn work(&self, probe: Option<&Probe>, count: usize) -> usize {
        if let Some(Probe { start, rounds, .. }) = probe {
            self.pace
                .store((start.elapsed().as_nanos() as f64 / (rounds.end - rounds.start) as f64).to_bits(), Relaxed);
        }
        // A loop with blocks is not probed, and at first is guessed to take a nanosecond for each round.
        let pace = Some(f64::from_bits(self.pace.load(Relaxed))).filter(|&pace| pace > 0.0 || !self.threads.has_blocks);
        (pace.unwrap_or(1.0) * count as f64) as usize
    }

    /// Whether each round has a place of its own in each array that it writes, and no other array shares those.
    fn is_independent(
        &self,
        frame: &Frame<'_>,
        rounds: &Range<i64>,
        value: impl Fn(Variable) -> Option<i64> + Copy,
    ) -> bool {
        // An index that changed its sign could come to one place from both ends.
        let keeps_sign = |index: &Linear| {
            index
                .at(rounds.start, value)
                .zip(index.at(rounds.end - 1, value))
                .is_some_and(|(first, last)| (first < 0) == (last < 0))
        };
        self.threads.outside.slots.iter().all(|&slot| frame.held(slot).is_some())
            && self.threads.written.iter().all(|Written { slot, own: (_, index), .. }| {
                let others = self.threads.outside.slots.iter().filter(|&other| other != slot);
                keeps_sign(index)
                    && frame.held(*slot).is_some_and(|array| {
                        array.is_writable()
                            && !array.layout().may_overlap_itself()
                            && others
                                .filter_map(|&other| frame.held(other))
                                .all(|other| !may_overlap(array.raw(), other.raw()))
                    })
            })
    }

    fn outlined(&self, code: &MachineCode, frame: &Frame<'_>) -> Result<&(Procedure, MachineCode)> {
        let compile = || {
            let procedure = self.threads.outline(frame.procedure);
            let is_dense = |input: usize| matches!(procedure.inputs[input], Place::Array(slot) if code.exchange.is_dense.get(slot) != Some(&false));
            let is_dense = procedure.dense_slots(frame.engine.crew().1.runs(), is_dense);
            let sharing = if self.threads.is_trusted { Sharing::Racing } else { Sharing::Done };
            let own = MachineCode::new(&procedure, (sharing, is_dense), code.linker.clone(), None)?;
            Ok((procedure, own))
        };
        self.outlined.get_or_init(|| threads::with_room(compile)).as_ref().map_err(Clone::clone)
    }
}

/// The part of an array that these rounds may store to. Other threads of the caller's may be writing to the rest.
fn reached(
    array: &Array,
    written: &Written,
    rounds: &Range<i64>,
    value: impl Fn(Variable) -> Option<i64> + Copy,
) -> Result<Array> {
    let (mut shape, mut strides, mut offset) = (array.shape().to_vec(), array.strides().to_vec(), 0);
    for (axis, index) in written.fixed.iter().chain([&written.own]) {
        // The rounds that are inside come first, if the first is. Otherwise all of the axis is kept.
        let Some(first) = index.at(rounds.start, value).and_then(|first| place_among(first, shape[*axis])) else {
            continue;
        };
        let room = if index.slope > 0 { shape[*axis] - 1 - first } else { first };
        let further = room.checked_div(index.slope.unsigned_abs() as usize).unwrap_or(0);
        let count = (1 + further).min(rounds.end.abs_diff(rounds.start) as usize);
        offset += first as isize * strides[*axis];
        (shape[*axis], strides[*axis]) = (count, strides[*axis].wrapping_mul(index.slope as isize));
    }
    if shape.contains(&0) { Ok(array.clone()) } else { array.remapped(offset, &shape, &strides) }
}
