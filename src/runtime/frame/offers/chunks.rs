//! How a loop's strips are called for one way in which its tracks lie, and the call for one chunk of its rounds.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::lines::Line;
use super::rows::Block;
use crate::backend::{Exchange, HEADER_VALUES, Module};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar};
use crate::cinn::value::PodValue;
use crate::ir::graph::Monoid;
use crate::passes::loops::{Carried, Lifted, Source, Vectors};
use crate::runtime::frame::Frame;
use crate::runtime::frame::words::Words;

/// The rounds that a column holds. A few of them stay in the first-level cache.
pub(super) const CHUNK: usize = 512;

/// An earlier round may have an error after its own inner loop, which a later one must not hide by never ending.
const MOST_REPEATS: usize = 1 << 18;
const REPEATS_BETWEEN_POLLS: usize = 1 << 9;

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

/// One part of a track's elements, and where a strip gets that.
struct Part<To> {
    track: usize,
    offset: usize,
    size: usize,
    to: To,
}

/// A carried variable's word, and the columns of its terms. If their order is free, the one column has their sum.
struct Total {
    word: usize,
    dtype: DType,
    order: Option<Monoid>,
    columns: SmallVec<[*mut u8; 2]>,
}

/// It refers to the words that it was made for.
pub(super) struct Binding {
    module: Arc<Module>,
    args: Vec<PodValue>,
    /// Only its capacity is used: one for each operand.
    _columns: Vec<Column>,
    /// With their places among the packed values.
    in_place: Vec<Part<usize>>,
    /// With their columns.
    loaded: Vec<Part<*mut u8>>,
    stored: Vec<Part<*mut u8>>,
    /// For each track, the column that says which rounds have stored to it, unless all do.
    written: Vec<Option<*mut u8>>,
    totals: Vec<Total>,
    /// The words of Python's ints among those.
    exact: Vec<usize>,
    alarms: *mut u8,
    again: *mut u8,
    lanes: usize,
}

pub(super) enum Outcome {
    Done,
    /// It is done, but its lanes have mostly waited.
    Wasteful,
    Alarm,
}

impl Binding {
    /// `module` must be compiled for the steps of `lines`. `direct` has a bit for each track that is stored to where it lies.
    pub fn new(
        (vectors, lifted): (&Vectors, &Lifted),
        (module, lanes): (Arc<Module>, usize),
        (exchange, words): (&Exchange, &Words),
        (lines, direct): (&[Line], u32),
    ) -> Self {
        let (mut columns, offer) = (Vec::<Column>::with_capacity(lifted.operands.len()), exchange.offer);
        let (first, nowhere) = (columns.as_mut_ptr(), std::ptr::null_mut());
        let (in_place, loaded, stored, totals) = Default::default();
        let is_exact = |at: &usize| matches!(vectors.carried[*at].1, Carried::Total { is_exact: true, .. });
        let exact = (0..vectors.carried.len()).filter(is_exact).map(|at| offer.item(at)).collect();
        let mut args = vec![PodValue::from_i64(0); HEADER_VALUES + 2 * lifted.count];
        args[0] = PodValue::from_i64(1);
        let mut own = Binding {
            module,
            args,
            _columns: columns,
            in_place,
            loaded,
            stored,
            written: vec![None; lines.len()],
            totals,
            exact,
            alarms: nowhere,
            again: nowhere,
            lanes,
        };
        for (at, &(place, source, dtype)) in lifted.operands.iter().enumerate() {
            let (place, size, mut address) =
                (HEADER_VALUES + 2 * place, dtype.size(), first.wrapping_add(at).cast::<u8>());
            match source {
                Source::Handed(item, part) => address = words.address(offer.item(item)).wrapping_add(part * size),
                Source::Address(slot) => address = words.address(exchange.home(slot).address),
                Source::Size(slot, axis) => address = words.address(exchange.home(slot).size(axis)),
                Source::Stride(slot, axis) => address = words.address(exchange.home(slot).stride(axis)),
                Source::Position => address = words.address(offer.position),
                Source::Lane => address = LANE_NUMBERS.as_ptr().cast_mut().cast(),
                Source::Loaded(track, part)
                    if vectors.tracks[track].moves && lines[track].part(0, size).step().is_none() =>
                {
                    own.loaded.push(Part { track, offset: part * size, size, to: address });
                }
                Source::Stored(track, part) if direct >> track & 1 == 0 => {
                    own.stored.push(Part { track, offset: part * size, size, to: address })
                }
                Source::Loaded(track, part) | Source::Stored(track, part) => {
                    own.in_place.push(Part { track, offset: part * size, size, to: place })
                }
                Source::Sum(item) | Source::Terms(item, _) => {
                    let order = match (source, vectors.carried[item].1) {
                        (Source::Terms(..), Carried::Total { monoid, .. }) => Some(monoid),
                        _ => None,
                    };
                    match own.totals.iter_mut().find(|known| known.word == offer.item(item)) {
                        Some(known) => known.columns.push(address),
                        None => own.totals.push(Total {
                            word: offer.item(item),
                            dtype,
                            order,
                            columns: [address][..].into(),
                        }),
                    }
                }
                Source::Written(track) => own.written[track] = Some(address),
                Source::Alarms => own.alarms = address,
                Source::Again => own.again = address,
                Source::Column(_) | Source::Anywhere => {}
            }
            own.args[place] = PodValue::from_pointer(address);
        }
        own
    }

    /// Whether a chunk must fit a column for the sake of its tracks.
    pub fn copies(&self) -> bool {
        !self.loaded.is_empty() || !self.stored.is_empty()
    }

    /// # Safety
    /// `lines` must have these rounds, lie as those that it was made for, and be apart as `VectorLoop::check` has found. The
    /// rounds must fill a vector, and fit a column if any is used. `words` and `lifted` must be those that it was made for.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        lifted: &Lifted,
        (lines, rounds): (&[Line], Range<usize>),
        frame: &mut Frame<'_>,
        words: &Words,
    ) -> Result<Outcome> {
        if !self.bind((lines, rounds.clone()), words) {
            return Ok(Outcome::Alarm);
        }
        // SAFETY: passed on from the caller, here and below.
        unsafe {
            self.loaded
                .iter()
                .for_each(|part| lines[part.track].part(part.offset, part.size).copy(rounds.clone(), part.to, false));
            let outcome = match &lifted.segments[..] {
                [only] if self.call(0, only.has_alarm) => Outcome::Done,
                [_] => Outcome::Alarm,
                _ => self.repeat(lifted, rounds.len(), frame)?,
            };
            if !matches!(outcome, Outcome::Alarm) {
                for part in &self.stored {
                    let line = lines[part.track].part(part.offset, part.size);
                    match self.written[part.track] {
                        Some(mask) => line.store_where(rounds.clone(), part.to, mask),
                        None => line.copy(rounds.clone(), part.to, true),
                    }
                }
                self.totals.iter().for_each(|total| total.add(rounds.len(), words));
            }
            Ok(outcome)
        }
    }

    /// The same for the first `count` rounds, if it has one segment and copies nothing. It says whether they are done.
    ///
    /// # Safety
    /// As for [`Binding::run`].
    #[inline(always)]
    pub unsafe fn run_in_place(&mut self, (lines, count): (&[Line], usize), words: &Words) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            let is_done = self.bind((lines, 0..count), words) && self.call(0, !self.alarms.is_null());
            if is_done {
                for total in &self.totals {
                    total.add(count, words);
                }
            }
            is_done
        }
    }

    /// The same for several rows, if it has no alarm and no total either.
    ///
    /// # Safety
    /// As for [`Binding::run`], in each row.
    pub unsafe fn run_rows(&mut self, (lines, count): (&[Line], usize), block: &Block, words: &Words) {
        self.args[0] = PodValue::from_i64(block.rows as i64);
        for part in &self.in_place {
            self.args[part.to + 1] = PodValue::from_i64(block.advances[part.track] as i64);
        }
        // SAFETY: passed on from the caller.
        unsafe { self.run_in_place((lines, count), words) };
        self.args[0] = PodValue::from_i64(1);
    }

    /// Says whether the strips may take these rounds.
    #[inline(always)]
    fn bind(&mut self, (lines, rounds): (&[Line], Range<usize>), words: &Words) -> bool {
        self.args[1] = PodValue::from_i64(rounds.len() as i64);
        for part in &self.in_place {
            self.args[part.to] = PodValue::from_pointer(lines[part.track].at(rounds.start).wrapping_add(part.offset));
        }
        // Below this, a chunk's terms cannot make one of Python's ints overflow.
        self.exact.iter().all(|&word| (words.get(word) as i64).unsigned_abs() < 1 << 62)
    }

    /// Says whether the segment has passed without an alarm. A gather's lane is inside its table, or at its first element.
    #[inline(always)]
    unsafe fn call(&self, segment: usize, has_alarm: bool) -> bool {
        // SAFETY: as for `run`, which has bound the operands. A segment that has an alarm stores that.
        unsafe {
            self.module.entries[segment](self.args.as_ptr(), self.args.len() as i32);
            !has_alarm || self.alarms.cast::<i32>().read() == 0
        }
    }

    #[inline(never)]
    unsafe fn repeat(&self, lifted: &Lifted, count: usize, frame: &mut Frame<'_>) -> Result<Outcome> {
        let (mut at, mut repeats, mut useful) = (0, 0, count);
        let is_wasteful = |repeats: usize, useful: usize| repeats * count * 2 > useful * self.lanes;
        while let Some(segment) = lifted.segments.get(at) {
            // SAFETY: as for `call`.
            if !unsafe { self.call(at, segment.has_alarm) } {
                return Ok(Outcome::Alarm);
            }
            at += 1;
            let Some(first) = segment.repeats_from else { continue };
            // SAFETY: such a segment stores this.
            let again = unsafe { self.again.cast::<i32>().read() }.unsigned_abs() as usize;
            if again > 0 {
                (at, repeats, useful) = (first, repeats + 1, useful + again);
                if repeats % REPEATS_BETWEEN_POLLS == 0 {
                    frame.poll()?;
                    if repeats >= MOST_REPEATS || is_wasteful(repeats, useful) {
                        return Ok(Outcome::Alarm);
                    }
                }
            }
        }
        frame.count_work(repeats * count)?;
        Ok(if is_wasteful(repeats, useful) { Outcome::Wasteful } else { Outcome::Done })
    }
}

impl Total {
    /// # Safety
    /// The last strip must have filled each column with so many terms, or have stored their sum.
    #[inline(always)]
    unsafe fn add(&self, count: usize, words: &Words) {
        unsafe fn terms<'c, T>(columns: &[*mut u8], count: usize) -> SmallVec<[&'c [T]; 2]> {
            // SAFETY: as for `add`.
            columns.iter().map(|column| unsafe { std::slice::from_raw_parts(column.cast(), count) }).collect()
        }
        let (before, sum) = (words.get(self.word), self.columns[0]);
        // SAFETY: passed on from the caller.
        let after: Scalar = unsafe {
            match (self.dtype, self.order) {
                (DType::F64, None) => (f64::from_bits(before) + sum.cast::<f64>().read()).into(),
                (DType::F32, None) => (f32::from_bits(before as u32) + sum.cast::<f32>().read()).into(),
                (DType::F64, Some(monoid)) => fold(f64::from_bits(before), &terms(&self.columns, count), monoid).into(),
                (DType::F32, Some(monoid)) => {
                    fold(f32::from_bits(before as u32), &terms(&self.columns, count), monoid).into()
                }
                (DType::I64, _) => before.wrapping_add(sum.cast::<u64>().read()).into(),
                _ => (before as u32).wrapping_add(sum.cast::<u32>().read()).into(),
            }
        };
        words.set(self.word, after.to_bits());
    }
}

/// Takes each round's terms in their order. The columns are equally long.
#[inline(never)]
pub(super) fn fold<T>(total: T, columns: &[&[T]], monoid: Monoid) -> T
where
    T: Copy + std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
{
    let all = (0..columns[0].len()).flat_map(|round| columns.iter().map(move |column| column[round]));
    match (columns, monoid) {
        ([column], Monoid::Sum) => column.iter().fold(total, |total, &term| total + term),
        (_, Monoid::Sum) => all.fold(total, |total, term| total + term),
        _ => all.fold(total, |total, term| total * term),
    }
}
