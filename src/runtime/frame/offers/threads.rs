//! Shares the rest of a loop's rounds between threads, if the clock says that its first ones have been slow enough.
//!
//! After an error, if any array outlives the call, all get their elements back, and the scalar code goes on to that error.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use super::{IS_EAGER, entry, has_settled, last_rounds};
use crate::backend::Pause;
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::Scalar;
use crate::base::threads::{self, OnItsThread, WORK_PER_THREAD};
use crate::ir::procedure::{BlockId, Linear, Place, Procedure};
use crate::passes::loops::{Carried, Threads};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Array, Datum, Frame, MachineCode};
use crate::runtime::may_overlap;

/// In nanoseconds: what a loop has to take in all before it is compiled again for threads.
const WARM_WORK: u64 = 2_000_000;
/// The part of its rounds that a loop is timed on.
const PROBED: usize = 64;
/// A loop that is too quick makes its next offer after it has run for about this many nanoseconds.
const QUIET_WORK: f64 = 200_000.0;
const MOST_SKIPS: f64 = 1024.0;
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

/// The arrays of a loop, for its threads.
struct Arrays(Vec<Array>);

// SAFETY: a description is never changed while it is shared, and no round writes an element that another one uses.
unsafe impl Sync for Arrays {}

/// The failure that comes first: an interruption, or else that of the earliest round.
struct Failure {
    rank: AtomicUsize,
    error: Mutex<Option<Error>>,
}

impl Failure {
    const INTERRUPTION: usize = 0;

    fn note(&self, rank: usize, error: Error) {
        let mut first = self.error.lock().unwrap_or_else(PoisonError::into_inner);
        if rank < self.rank.fetch_min(rank, Relaxed) {
            *first = Some(error);
        }
    }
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
        let (offer, pause) = (code.exchange.offer, code.exchange.pause(self.head()));
        let Pause { until, skips } = pause.ok_or_else(|| error!(Internal, "a loop has no pause"))?;
        let (position, offered) = (words.get(offer.position) as i64, words.get(offer.rounds()) as usize);
        let (rounds, limit) = (offered - last_rounds(&self.threads.carried), frame.engine.crew().0);
        words.set(until, i64::MAX as u64);
        words.set(skips, if limit == Some(1) { i64::MAX as u64 } else { 0 });
        let probe = entry(&mut frame.memo.probes, place).take().filter(|probe| probe.rounds.end == position);
        if limit == Some(1) || rounds < 2 {
            return Ok(());
        }
        if let Some(Probe { start, rounds, .. }) = &probe {
            let pace = start.elapsed().as_nanos() as f64 / (rounds.end - rounds.start) as f64;
            self.pace.store(pace.to_bits(), Relaxed);
        }
        // The scalar code could run again only if all that the threads have written is undone.
        let is_seen = self.threads.written.iter().any(|own| !frame.dies_with_call(code, own.0));
        let saved = Vec::from_iter(
            self.threads.written.iter().filter(|_| is_seen).filter_map(|own| frame.held(own.0).cloned()),
        );
        let bytes = saved.iter().map(|array| array.layout().count().saturating_mul(array.dtype().size()));
        let bytes = bytes.fold(0, usize::saturating_add);
        let (work, has_code) = (f64::from_bits(self.pace.load(Relaxed)) * rounds as f64, self.outlined.get().is_some());
        let pays = bytes <= MOST_SAVED_BYTES && (IS_EAGER || work > (4 * WORK_PER_THREAD + bytes) as f64);
        let is_sure = match &probe {
            Some(probe) => has_code || !pays || !probe.is_first,
            None => has_code && pays && has_settled(frame.procedure, &self.threads.carried, (words, offer)),
        };
        if !is_sure {
            let rounds = position..position + rounds.div_ceil(PROBED) as i64;
            words.set(until, rounds.end as u64);
            frame.memo.probes[place] = Some(Probe { start: Instant::now(), rounds, is_first: probe.is_none() });
            return Ok(());
        }
        let is_warm = || {
            has_code || IS_EAGER || self.missed.fetch_add(work as u64, Relaxed).saturating_add(work as u64) > WARM_WORK
        };
        let handed = self.threads.handed().enumerate();
        let handed =
            Vec::from_iter(handed.map(|(at, own)| words.scalar(offer.item(at), frame.procedure.variables[own])));
        let rounds = position..position.wrapping_add(rounds as i64);
        if !pays || !self.is_independent(frame, &handed, &rounds) || !is_warm() || threads::available(limit) < 2 {
            words.set(skips, (QUIET_WORK / work).min(MOST_SKIPS) as u64);
            return Ok(());
        }
        let Ok(copies) = saved.iter().map(|array| array.view().to_tensor()).collect::<Result<Vec<_>>>() else {
            return Ok(());
        };
        let workers = threads::available(limit).min(2 + work as usize / WORK_PER_THREAD);
        match self.share((code, frame), &handed, &rounds, workers)? {
            Ok(totals) => totals.into_iter().for_each(|(at, total)| words.set_scalar(offer.item(at), total)),
            Err(error) if saved.is_empty() => return Err(error),
            Err(_) => return saved.iter().zip(copies).try_for_each(|(array, copy)| array.assign(&Array::new(copy))),
        }
        words.set(offer.position, rounds.end as u64);
        Ok(())
    }

    /// Whether each round has a place of its own in each array that it writes, and no other array shares those.
    fn is_independent(&self, frame: &Frame<'_>, handed: &[Scalar], rounds: &Range<i64>) -> bool {
        let value = |variable| self.threads.handed().position(|own| own == variable).map(|at| handed[at].to_i128());
        // An index that changed its sign could come to one place from both ends.
        let keeps_sign = |index: &Linear| {
            let add =
                |sum: i128, &(variable, factor): &(_, i64)| sum.checked_add(value(variable)? * i128::from(factor));
            let base = index.terms.iter().try_fold(index.constant.into(), add);
            let at =
                |position: i64| i64::try_from(base?.checked_add(i128::from(index.slope) * i128::from(position))?).ok();
            at(rounds.start).zip(at(rounds.end - 1)).is_some_and(|(first, last)| (first < 0) == (last < 0))
        };
        self.threads.outside.slots.iter().all(|&slot| frame.held(slot).is_some())
            && self.threads.written.iter().all(|(slot, index)| {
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
            let is_dense =
                |input: usize| matches!(procedure.inputs[input], Place::Array(slot) if code.exchange.is_dense[slot]);
            let is_dense = procedure.dense_slots(frame.engine.crew().1.runs(), is_dense);
            let own = MachineCode::new(&procedure, (None, is_dense), code.linker.clone(), None)?;
            Ok((procedure, own))
        };
        self.outlined.get_or_init(|| threads::with_room(compile)).as_ref().map_err(Clone::clone)
    }

    /// Gives the totals with their places, or the error of the earliest round that has one. An interruption is outside.
    fn share(
        &self,
        (code, frame): (&MachineCode, &Frame<'_>),
        handed: &[Scalar],
        rounds: &Range<i64>,
        workers: usize,
    ) -> Result<Result<Vec<(usize, Scalar)>>> {
        let ((procedure, code), carried) = (self.outlined(code, frame)?, &self.threads.carried);
        let totals = Vec::from_iter((0..carried.len()).filter(|&at| matches!(carried[at].1, Carried::Total { .. })));
        let mut starts = handed.to_vec();
        totals.iter().for_each(|&at| starts[at] = Scalar::from_i128(handed[at].dtype(), 0));
        let arrays = &Arrays(self.threads.outside.slots.iter().filter_map(|&slot| frame.held(slot).cloned()).collect());
        let (crew, host) = (frame.engine.crew().1, OnItsThread::new(frame.engine));
        let failure = Failure { rank: usize::MAX.into(), error: Mutex::default() };
        let listen = || {
            let heard =
                host.get().filter(|_| failure.rank.load(Relaxed) != Failure::INTERRUPTION).map(|host| host.poll());
            heard.and_then(Result::err).into_iter().for_each(|error| failure.note(Failure::INTERRUPTION, error));
        };
        let (mut sums, count) = (vec![vec![0i128; totals.len()]; workers], rounds.end.abs_diff(rounds.start) as usize);
        let work = |sums: &mut Vec<i128>, part: Range<usize>| {
            let poll = || {
                listen();
                if failure.rank.load(Relaxed) <= part.start {
                    Err(error!(Internal, "an earlier round has failed"))
                } else {
                    Ok(())
                }
            };
            let ends = [part.start, part.end].map(|end| Scalar::from(rounds.start.wrapping_add(end as i64)));
            let scalars = ends.into_iter().chain(starts.iter().copied()).map(Datum::Scalar);
            let inputs = Vec::from_iter(scalars.chain(arrays.0.iter().cloned().map(Datum::Array)));
            match poll().and_then(|()| crew.call((procedure, code), &inputs, &poll)) {
                Ok(results) => sums.iter_mut().zip(results).for_each(|(sum, result)| {
                    *sum += if let Some(Datum::Scalar(total)) = result { total.to_i128() } else { 0 };
                }),
                Err(error) => failure.note(part.start + 1, error),
            }
        };
        let start = Instant::now();
        threads::share_listening(&mut sums, count, &work, &listen);
        self.pace.store((start.elapsed().as_nanos() as f64 * workers as f64 / count as f64).to_bits(), Relaxed);
        match failure.error.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(error) if failure.rank.into_inner() == Failure::INTERRUPTION => return Err(error),
            Some(error) => return Ok(Err(error)),
            None => {}
        }
        let total = |(place, &at): (usize, &usize)| {
            let sum = sums.iter().map(|own| own[place]).sum::<i128>() + handed[at].to_i128();
            if matches!(carried[at].1, Carried::Total { is_exact: true, .. }) && i64::try_from(sum).is_err() {
                bail!(Argument as OverflowError, "this loop's sum, {sum}, does not fit 64 bits");
            }
            Ok((at, Scalar::from_bits(handed[at].dtype(), sum as u64)))
        };
        let placed = |error: Error| error.at(frame.procedure.blocks[self.head()].span);
        Ok(totals.iter().enumerate().map(total).collect::<Result<_>>().map_err(placed))
    }
}
