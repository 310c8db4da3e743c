//! One chunk of a loop's rounds: its operands, its strips in turn, and what they leave in columns.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::lines::{Line, are_apart};
use super::vectors::Steps;
use crate::backend::{HEADER_VALUES, Module, Offer};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar};
use crate::cinn::value::PodValue;
use crate::ir::graph::Monoid;
use crate::passes::loops::{Carried, Lifted, Source, Vectors};
use crate::runtime::frame::words::Words;
use crate::runtime::frame::{Frame, MachineCode};

/// The rounds that a column holds. A few of them stay in the first-level cache.
pub(super) const CHUNK: usize = 512;
/// An earlier round may have an error after its own inner loop, which a later one must not hide by never ending.
const MOST_REPEATS: usize = 1 << 20;
const REPEATS_BETWEEN_POLLS: usize = 1 << 10;

static LANE_NUMBERS: [i64; CHUNK] = {
    let (mut numbers, mut lane) = ([0; CHUNK], 0);
    while lane < CHUNK {
        numbers[lane] = lane as i64;
        lane += 1;
    }
    numbers
};

/// Its extra line keeps the columns from sharing their places in the cache.
#[repr(align(64))]
struct Column(#[expect(dead_code)] MaybeUninit<[u64; CHUNK + 8]>);

#[derive(Default)]
pub(super) struct Workspace {
    pub code: Option<(Steps, Arc<Module>)>,
    args: Vec<PodValue>,
    /// Only its capacity is used: one for each operand.
    columns: Vec<Column>,
    /// How many chunks in a row have not paid.
    pub misses: u32,
    /// A position, and the rounds from there that the scalar code is to take.
    pub rest: Option<(i64, usize)>,
    pub habit: Option<Habit>,
}

/// The last offer, if it was one call of one strip. The next is most often the same at other addresses.
pub(super) struct Habit {
    words: *mut u8,
    /// For each track: its first word, its last line, and whether it is stored to.
    tracks: Vec<(usize, Line, bool)>,
    /// For each operand of a track: its place among the packed values, its track, and the offset of its part.
    operands: Vec<(usize, usize, usize)>,
    /// Keeps the bits of a number of rounds that may be taken.
    mask: usize,
}

/// One offer that is being taken.
pub(super) struct Stretch<'s> {
    pub vectors: &'s Vectors,
    pub lifted: &'s Lifted,
    pub code: &'s MachineCode,
    pub words: &'s Words,
    pub lines: &'s [Line],
    /// The tracks that a strip stores to where they lie, as bits.
    pub direct: u32,
    pub lanes: usize,
}

pub(super) enum Outcome {
    Done,
    /// It is done, but its lanes have mostly waited.
    Wasteful,
    Alarm,
}

impl Workspace {
    #[cold]
    pub fn new(lifted: &Lifted) -> Box<Self> {
        let args = vec![PodValue::from_i64(1); HEADER_VALUES + 2 * lifted.count];
        Box::new(Workspace { args, columns: Vec::with_capacity(lifted.operands.len()), ..Workspace::default() })
    }

    /// Takes an offer as it has the last, if the tracks move as they did then and lie apart.
    #[inline]
    pub fn repeat(&mut self, words: &Words, offer: Offer) -> Option<()> {
        let Habit { tracks, operands, mask, .. } =
            self.habit.as_mut().filter(|habit| habit.words == words.address(0))?;
        let count = words.get(offer.rounds()) as usize & *mask;
        for (word, line, _) in tracks.iter_mut() {
            (words.get(*word + 1) as isize == line.advance).then_some(())?;
            line.first = std::ptr::with_exposed_provenance_mut(words.get(*word) as usize);
        }
        for (word, line, _) in tracks.iter().filter(|track| track.2) {
            let own = line.addresses(count);
            tracks.iter().all(|other| other.0 == *word || are_apart(&own, &other.1.addresses(count))).then_some(())?;
        }
        for &(place, track, offset) in operands.iter() {
            self.args[place] = PodValue::from_pointer(tracks[track].1.first.wrapping_add(offset));
        }
        self.args[1] = PodValue::from_i64(count as i64);
        // SAFETY: as in `Stretch::chunk`, which has bound the other operands to these words. An offer fills a vector.
        unsafe { self.code.as_ref()?.1.entries[0](self.args.as_ptr(), self.args.len() as i32) };
        words.set(offer.position, words.get(offer.position).wrapping_add(count as u64));
        Some(())
    }

    /// That of an operand, by its place among those that are used.
    #[inline]
    fn column(&mut self, operand: usize) -> *mut u8 {
        self.columns.spare_capacity_mut()[operand].as_mut_ptr().cast()
    }
}

impl Stretch<'_> {
    /// It has at least a vector's rounds, and no more than a column holds if it needs any.
    #[inline]
    pub fn chunk(&self, rounds: Range<usize>, frame: &mut Frame<'_>, workspace: &mut Workspace) -> Result<Outcome> {
        if !self.has_room() {
            return Ok(Outcome::Alarm);
        }
        let mut counts = [0i64; 2];
        let [alarms, again] = [&raw mut counts[0], &raw mut counts[1]];
        self.bind(&rounds, workspace, [alarms.cast(), again.cast()]);
        let Some((_, module)) = &workspace.code else { return Ok(Outcome::Alarm) };
        let (mut at, mut repeats, mut useful) = (0, 0, rounds.len());
        let is_wasteful = |repeats: usize, useful: usize| repeats * rounds.len() * 2 > useful * self.lanes;
        while let Some(segment) = self.lifted.segments.get(at) {
            // SAFETY: each operand has what its access reaches in so many rounds, as `bind` and `VectorLoop::check` say.
            // A gather's lane is either inside its table, or at its first element.
            let [alarms, again] = unsafe {
                module.entries[at](workspace.args.as_ptr(), workspace.args.len() as i32);
                [alarms.read(), again.read()].map(|count| (count as i32).unsigned_abs() as usize)
            };
            if segment.has_alarm && alarms > 0 {
                return Ok(Outcome::Alarm);
            }
            at += 1;
            if let Some(first) = segment.repeats_from.filter(|_| again > 0) {
                (at, repeats, useful) = (first, repeats + 1, useful + again);
                if repeats % REPEATS_BETWEEN_POLLS == 0 {
                    frame.poll()?;
                    if repeats >= MOST_REPEATS || is_wasteful(repeats, useful) {
                        return Ok(Outcome::Alarm);
                    }
                }
            }
        }

        self.finish(&rounds, workspace);
        if repeats > 0 {
            frame.count_work(repeats * rounds.len())?;
        }
        Ok(if is_wasteful(repeats, useful) { Outcome::Wasteful } else { Outcome::Done })
    }

    pub fn habit(&self, first_track: usize) -> Habit {
        let (tracks, offer) = (&self.vectors.tracks, self.code.exchange.offer);
        let operand = |&(place, source, dtype): &(usize, Source, DType)| match source {
            Source::Loaded(track, part) | Source::Stored(track, part) => {
                Some((HEADER_VALUES + 2 * place, track, part * dtype.size()))
            }
            _ => None,
        };
        Habit {
            words: self.words.address(0),
            tracks: (0..tracks.len())
                .map(|at| (offer.item(first_track + at), self.lines[at], tracks[at].is_stored))
                .collect(),
            operands: self.lifted.operands.iter().filter_map(operand).collect(),
            mask: if tracks.iter().any(|track| track.is_stored && track.is_loaded) { !(self.lanes - 1) } else { !0 },
        }
    }

    /// Gives each operand its address, and copies the elements that a strip cannot load where they lie.
    #[inline]
    fn bind(&self, rounds: &Range<usize>, workspace: &mut Workspace, [alarms, again]: [*mut u8; 2]) {
        let (exchange, words) = (&self.code.exchange, self.words);
        workspace.args[1] = PodValue::from_i64(rounds.len() as i64);
        for (at, &(place, source, dtype)) in self.lifted.operands.iter().enumerate() {
            let address = match source {
                Source::Handed(item, part) => {
                    words.address(exchange.offer.item(item)).wrapping_add(part * dtype.size())
                }
                Source::Address(slot) => words.address(exchange.home(slot).address),
                Source::Size(slot, axis) => words.address(exchange.home(slot).size(axis)),
                Source::Stride(slot, axis) => words.address(exchange.home(slot).stride(axis)),
                Source::Position => words.address(exchange.offer.position),
                Source::Lane => LANE_NUMBERS.as_ptr().cast_mut().cast(),
                Source::Loaded(track, part) => {
                    let line = self.lines[track].part(part, dtype.size());
                    if self.vectors.tracks[track].moves && line.step().is_none() {
                        // SAFETY: the line has these rounds, and they fit a column.
                        unsafe { line.copy(rounds.clone(), workspace.column(at), false) };
                        workspace.column(at)
                    } else {
                        line.at(rounds.start)
                    }
                }
                Source::Stored(track, _) if self.direct >> track & 1 == 1 => self.lines[track].at(rounds.start),
                Source::Alarms => alarms,
                Source::Again => again,
                _ => workspace.column(at),
            };
            workspace.args[HEADER_VALUES + 2 * place] = PodValue::from_pointer(address);
        }
    }

    /// Whether each of Python's ints is so far from an overflow that a chunk's terms cannot reach one.
    #[inline]
    fn has_room(&self) -> bool {
        let has_room = |(at, own): (usize, &(usize, Carried))| {
            !matches!(own.1, Carried::Total { is_exact: true, .. })
                || (self.words.get(self.code.exchange.offer.item(at)) as i64).unsigned_abs() < 1 << 62
        };
        self.vectors.carried.iter().enumerate().all(has_room)
    }

    /// Stores what has waited in columns, and adds to the totals.
    #[inline]
    fn finish(&self, rounds: &Range<usize>, workspace: &mut Workspace) {
        let operands = &self.lifted.operands;
        for (at, &(_, source, dtype)) in operands.iter().enumerate() {
            let (item, total) = match source {
                Source::Stored(track, part) if self.direct >> track & 1 == 0 => {
                    // SAFETY: the line has these rounds and is writable, and the last strip has filled the column.
                    unsafe {
                        self.lines[track].part(part, dtype.size()).copy(rounds.clone(), workspace.column(at), true)
                    };
                    continue;
                }
                Source::Sum(item) | Source::Terms(item, 0) => (item, self.code.exchange.offer.item(item)),
                _ => continue,
            };
            let is_term = |own: &usize| matches!(operands[*own].1, Source::Terms(other, _) if other == item);
            let columns =
                SmallVec::<[_; 4]>::from_iter((at..operands.len()).filter(is_term).map(|own| workspace.column(own)));
            let (before, kind) = (self.words.scalar(total, dtype), self.vectors.carried[item].1);
            let is_product = matches!(kind, Carried::Total { monoid: Monoid::Product, .. });
            // SAFETY: the last strip has filled a column for each term, or has stored their sum.
            let after = unsafe {
                match dtype {
                    DType::F64 => fold(before.to_f64(), &columns, rounds.len(), is_product).into(),
                    DType::F32 => {
                        fold(f32::from_bits(before.to_bits() as u32), &columns, rounds.len(), is_product).into()
                    }
                    DType::I64 => {
                        (before.to_bits() as i64).wrapping_add(workspace.column(at).cast::<i64>().read()).into()
                    }
                    _ => {
                        Scalar::from((before.to_bits() as i32).wrapping_add(workspace.column(at).cast::<i32>().read()))
                    }
                }
            };
            self.words.set_scalar(total, after);
        }
    }
}

/// Takes each round's terms in their order.
///
/// # Safety
/// Each column must hold `count` of them.
unsafe fn fold<T>(total: T, columns: &[*mut u8], count: usize, is_product: bool) -> T
where
    T: Copy + std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
{
    // SAFETY: passed on from the caller.
    let terms = |column: *mut u8| unsafe { std::slice::from_raw_parts(column.cast::<T>(), count) };
    let all = (0..count).flat_map(|round| columns.iter().map(move |&column| terms(column)[round]));
    match (columns, is_product) {
        (&[column], false) => terms(column).iter().fold(total, |total, &term| total + term),
        (_, false) => all.fold(total, |total, term| total + term),
        (_, true) => all.fold(total, |total, term| total * term),
    }
}
