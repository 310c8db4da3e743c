//! Runs a loop's rounds on threads, each of which calls the loop's own procedure, and takes their totals together.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::chunks::fold;
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::{DType, Scalar, Tensor};
use crate::base::threads::{self, OnItsThread};
use crate::ir::graph::Monoid;
use crate::ir::procedure::Procedure;
use crate::passes::loops::{Carried, Threads};
use crate::runtime::frame::{Array, Crew, Datum, Engine, Frame, MachineCode};

const MOST_BLOCKS: usize = 256;

pub(super) struct Shared<'s> {
    threads: &'s Threads,
    code: &'s (Procedure, MachineCode),
    handed: Vec<Scalar>,
    arrays: Vec<Array>,
    rounds: Range<i64>,
    /// The rounds that make one term of a float's total.
    grain: usize,
    /// For each such total: its place among the carried variables, and its terms.
    terms: Vec<(usize, Monoid, Array)>,
}

// SAFETY: an array's description is never changed while it is shared, and no round writes an element that another one
// uses. If the user's word for that is wrong, every access is still checked.
unsafe impl Sync for Shared<'_> {}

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

impl<'s> Shared<'s> {
    pub fn new(
        threads: &'s Threads,
        (frame, code): (&Frame<'_>, &'s (Procedure, MachineCode)),
        handed: Vec<Scalar>,
        rounds: Range<i64>,
    ) -> Result<Self> {
        let count = rounds.end.abs_diff(rounds.start) as usize;
        let grain = if threads.has_blocks { count.div_ceil(MOST_BLOCKS).max(threads.least_rounds / 2) } else { 1 };
        let room = |(at, monoid): (usize, Monoid)| {
            Ok((at, monoid, Array::new(Tensor::zeros(handed[at].dtype(), &[count.div_ceil(grain)])?)))
        };
        let terms = threads.float_totals(frame.procedure).map(room).collect::<Result<_>>()?;
        let arrays = threads.outside.slots.iter().filter_map(|&slot| frame.held(slot).cloned()).collect();
        Ok(Shared { threads, code, handed, arrays, rounds, grain, terms })
    }

    /// Gives the totals with their places, or the error of the earliest round that has one. An interruption is outside.
    pub fn run(&self, workers: usize, engine: &dyn Engine) -> Result<Result<Vec<(usize, Scalar)>>> {
        let (crew, host) = (engine.crew().1, OnItsThread::new(engine));
        let failure = Failure { rank: usize::MAX.into(), error: Mutex::default() };
        let listen = || {
            let heard = host
                .get()
                .filter(|_| failure.rank.load(Relaxed) != Failure::INTERRUPTION)
                .map(|host| host.poll(workers == 1));
            heard.and_then(Result::err).into_iter().for_each(|error| failure.note(Failure::INTERRUPTION, error));
        };
        let work = |sums: &mut Vec<i128>, grains: Range<usize>| {
            let step = if self.threads.has_blocks { 1 } else { grains.len() };
            for first in grains.step_by(step) {
                let poll = || {
                    listen();
                    if failure.rank.load(Relaxed) <= first {
                        Err(error!(Internal, "an earlier round has failed"))
                    } else {
                        Ok(())
                    }
                };
                if let Err(error) = poll().and_then(|()| self.call(crew, first..first + step, &poll, sums)) {
                    return failure.note(first + 1, error);
                }
            }
        };
        let mut sums = vec![vec![0; self.threads.carried.len()]; workers];
        threads::share_listening(
            &mut sums,
            (self.rounds.end.abs_diff(self.rounds.start) as usize).div_ceil(self.grain),
            &work,
            &listen,
        );
        match failure.error.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(error) if failure.rank.into_inner() == Failure::INTERRUPTION => Err(error),
            Some(error) => Ok(Err(error)),
            None => Ok(self
                .totals()
                .map(|(at, _)| Ok((at, self.total(at, sums.iter().map(|own| own[at]).sum())?)))
                .collect()),
        }
    }

    /// Each with its place among the carried variables.
    fn totals(&self) -> impl Iterator<Item = (usize, Monoid)> {
        let total = |(at, own): (usize, &(_, Carried))| {
            if let Carried::Total { monoid, .. } = own.1 { Some((at, monoid)) } else { None }
        };
        self.threads.carried.iter().enumerate().filter_map(total)
    }

    /// Runs some grains of rounds, and adds to the `sums` of integers.
    fn call(
        &self,
        crew: &dyn Crew,
        grains: Range<usize>,
        poll: &dyn Fn() -> Result<()>,
        sums: &mut [i128],
    ) -> Result<()> {
        let position =
            |grain: usize| self.rounds.start.saturating_add((grain * self.grain) as i64).min(self.rounds.end);
        let mut scalars = [&[grains.start, grains.end].map(|grain| position(grain).into()), &self.handed[..]].concat();
        self.totals().for_each(|(at, monoid)| scalars[2 + at] = monoid.neutral(self.handed[at].dtype()));
        let mut inputs =
            Vec::from_iter(scalars.into_iter().map(Datum::scalar).chain(self.arrays.iter().cloned().map(Datum::Array)));
        for (.., terms) in self.terms.iter().filter(|_| !self.threads.has_blocks) {
            inputs.push(Datum::Array(terms.remapped(grains.start as isize, &[grains.len()], &[1])?));
        }
        for ((at, _), result) in self.totals().zip(crew.call((&self.code.0, &self.code.1), &inputs, poll)?) {
            let (total, _) =
                result.as_ref().and_then(Datum::as_number).ok_or_else(|| error!(Internal, "a total is lost"))?;
            match self.terms.iter().find(|own| own.0 == at) {
                Some((.., terms)) if self.threads.has_blocks => {
                    terms.remapped(grains.start as isize, &[], &[])?.set(total)?
                }
                Some(_) => {}
                None => sums[at] += total.to_i128(),
            }
        }
        Ok(())
    }

    /// `sum` is that of an integer's terms.
    fn total(&self, at: usize, sum: i128) -> Result<Scalar> {
        let before = self.handed[at];
        if let Some((_, monoid, terms)) = self.terms.iter().find(|own| own.0 == at) {
            return Ok(match before.dtype() {
                DType::F32 => {
                    fold(f32::from_bits(before.to_bits() as u32), &[terms.view().as_slice()?], *monoid).into()
                }
                _ => fold(before.to_f64(), &[terms.view().as_slice()?], *monoid).into(),
            });
        }
        let sum = sum + before.to_i128();
        if matches!(self.threads.carried[at].1, Carried::Total { is_exact: true, .. }) && i64::try_from(sum).is_err() {
            bail!(Argument as OverflowError, "this loop's sum, {sum}, does not fit 64 bits");
        }
        Ok(Scalar::from_bits(before.dtype(), sum as u64))
    }
}
