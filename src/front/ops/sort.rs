//! Stable sorts, with NaN last.
//!
//! `argsort` puts the index below each element's key, so a sort of plain integers is stable without trying.

use std::ops::Range;

use super::Definition;
use super::axes::swap;
use super::host::{Lines, along_axis};
use super::keys::{Keys, Word, room};
use super::order::axis_last;
use super::reshape::ravel;
use super::runs::merge_runs;
use crate::base::error::Result;
use crate::base::quicksort::{Quicksort, Sortable};
use crate::base::tensor::{DType, Element, TensorView, TensorViewMut, with_element};
use crate::base::threads;
use crate::base::widest::in_wide_vectors;
use crate::cinn::registry::KernelFrame;
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::OpPatternKind::NonFusible;

pub(super) static OPS: &[Definition] = &[
    Definition::new("sort", NonFusible, &["a"], "Sorts along an axis, by default the last, with NaN last", |call| {
        rule(call, None)
    })
    .optional(&["axis", "kind"])
    .keywords(&["stable"]),
    Definition::new("argsort", NonFusible, &["a"], "The indices that sort stably, with NaN last", |call| {
        rule(call, Some(DType::I64))
    })
    .optional(&["axis", "kind"])
    .keywords(&["stable"]),
];

/// Roughly the nanoseconds that an element takes.
const COST: usize = 8;

fn rule(call: &Call<'_>, result: Option<DType>) -> Result<Expr> {
    // A stable sort is a right answer for every kind.
    call.flag("stable")?;
    match call.get("kind") {
        Some(Arg::Str(kind)) if ["stable", "quicksort", "mergesort", "heapsort"].contains(&&**kind) => {}
        Some(other) => return Err(call.needs("the kind 'stable', 'quicksort', 'mergesort' or 'heapsort'", other)),
        None => {}
    }
    let x = call.tensor("a")?;
    // As in NumPy, `argsort` alone takes a scalar for a vector.
    let x = if x.rank() == 0 && result.is_some() { ravel(call, &x)? } else { x };
    // Lines that lie end to end are read faster, and can be shared between threads.
    let (x, axis) = axis_last(call, &x)?;
    let last = x.rank() - 1;
    swap(call, &along_axis(call, &x, last, result.unwrap_or(x.element()))?, axis, last)
}

pub(super) fn sort(frame: &mut KernelFrame<'_>) -> Result<()> {
    let Some(lines) = Lines::of(frame)? else { return Ok(()) };
    let (x, sorted) = (frame.arg(0)?, frame.result(0)?);
    if let Some((narrow, wide)) =
        Quicksort::<u32>::fastest().zip(Quicksort::<u64>::fastest()).filter(|_| lines.step == 1)
    {
        match x.dtype() {
            DType::F32 => return sort_in_vectors::<f32, _>(x, sorted, lines, narrow),
            DType::I32 => return sort_in_vectors::<i32, _>(x, sorted, lines, narrow),
            DType::U32 => return sort_in_vectors::<u32, _>(x, sorted, lines, narrow),
            DType::F64 => return sort_in_vectors::<f64, _>(x, sorted, lines, wide),
            DType::I64 => return sort_in_vectors::<i64, _>(x, sorted, lines, wide),
            DType::U64 => return sort_in_vectors::<u64, _>(x, sorted, lines, wide),
            _ => {}
        }
    }
    with_element!(x.dtype(), T => match size_of::<T>() {
        8 => lines.share(x.as_slice()?, sorted.as_mut_slice()?, COST, sort_values::<T, u64>),
        _ => lines.share(x.as_slice()?, sorted.as_mut_slice()?, COST, sort_values::<T, u32>),
    })
}

pub(super) fn argsort(frame: &mut KernelFrame<'_>) -> Result<()> {
    let Some(lines) = Lines::of(frame)? else { return Ok(()) };
    let x = frame.arg(0)?;
    if let Some(quicksort) = Quicksort::fastest().filter(|_| x.dtype().size() >= 4 && lines.step == 1) {
        let order = frame.result(0)?.as_mut_words()?;
        return with_element!(x.dtype(), T => {
            lines.share(x.as_slice::<T>()?, order, COST, |x, order, _| {
                x.chunks(batch(lines)).zip(order.chunks_mut(batch(lines))).try_for_each(|(x, order)| order_in_vectors(x, order, lines.len, quicksort))
            })
        });
    }
    let order = frame.result(0)?.as_mut_slice()?;
    with_element!(x.dtype(), T => if size_of::<T>() <= 4 && u32::try_from(lines.len).is_ok() {
        lines.share(x.as_slice()?, order, COST, sort_indices::<T, u64>)
    } else {
        lines.share(x.as_slice()?, order, COST, sort_indices::<T, u128>)
    })
}

/// The elements of as many lines as stay in the first-level cache while they get their keys, are sorted, and lose those.
fn batch(lines: Lines) -> usize {
    lines.len * (1024 / lines.len).max(1)
}

/// The keys are sorted where the result is to be.
fn sort_in_vectors<T: Element, W: Sortable + Element>(
    x: TensorView<'_>,
    sorted: &mut TensorViewMut<'_>,
    lines: Lines,
    quicksort: Quicksort<W>,
) -> Result<()> {
    let sort = |(x, words): (&[T], &mut [W])| {
        if x.len() == lines.len
            && merge_runs(x, words, |at| W::from_raw(x[at].to_raw()), |word| T::from_raw(word.to_raw()))?
        {
            return Ok(());
        }
        let has_negative_zero = in_wide_vectors(
            #[inline(always)]
            || {
                let (keys, mut found) = (Keys::of(T::DTYPE), false);
                for (word, value) in words.iter_mut().zip(x) {
                    found |= T::DTYPE.is_float() && value.to_raw() == keys.sign;
                    *word = W::from_raw(keys.encode(value.to_raw()));
                }
                found
            },
        );
        quicksort.sort(words, lines.len)?;
        in_wide_vectors(
            #[inline(always)]
            || words.iter_mut().for_each(|word| *word = W::from_raw(Keys::of(T::DTYPE).decode(word.to_raw()))),
        );
        for (line, sorted) in x.chunks(lines.len).zip(words.chunks_mut(lines.len)).take_while(|_| has_negative_zero) {
            order_zeros(line.iter(), sorted.iter_mut());
        }
        Ok(())
    };
    lines.share(x.as_slice()?, sorted.as_mut_words()?, COST, |x, words, _| {
        x.chunks(batch(lines)).zip(words.chunks_mut(batch(lines))).try_for_each(sort)
    })
}

/// The keys put -0 before +0, but the two are equal, and so keep their order.
fn order_zeros<'a, T: Element, W: Element>(line: impl Iterator<Item = &'a T>, sorted: impl Iterator<Item = &'a mut W>) {
    let is_zero = |bits: u64| bits & !Keys::of(T::DTYPE).sign == 0;
    let slots = sorted.skip_while(|slot| !is_zero(slot.to_raw()));
    slots
        .zip(line.map(|value| value.to_raw()).filter(|&bits| is_zero(bits)))
        .for_each(|(slot, zero)| *slot = W::from_raw(zero));
}

/// A word has the index, and above that as many of the key's leading bits as fit. The few that tie are sorted again.
fn order_in_vectors<T: Element>(x: &[T], words: &mut [u64], len: usize, quicksort: Quicksort<u64>) -> Result<()> {
    if x.len() == len && merge_runs(x, words, |at| at as u64, |at| x[at as usize])? {
        return Ok(());
    }
    let (keys, index_bits) = (Keys::of(T::DTYPE), len.ilog2() + 1);
    let (mut least, mut greatest, index) = (u64::MAX, 0, |word: u64| word & ((1 << index_bits) - 1));
    for (word, &value) in words.iter_mut().zip(x) {
        *word = keys.rank(value);
        (least, greatest) = (least.min(*word), greatest.max(*word));
    }
    let dropped = index_bits.saturating_sub((greatest - least).leading_zeros());
    for line in words.chunks_mut(len) {
        (0..).zip(line).for_each(|(at, word)| *word = (*word - least) >> dropped << index_bits | at);
    }
    quicksort.sort(words, len)?;
    for (line, order) in x.chunks(len).zip(words.chunks_mut(len)).take_while(|_| dropped > 0) {
        for ties in order.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0).filter(|ties| ties.len() > 1) {
            ties.sort_unstable_by_key(|&word| (keys.rank(line[index(word) as usize]), word));
        }
    }
    words.iter_mut().for_each(|word| *word = index(*word));
    Ok(())
}

fn sort_values<T: Element, W: Word>(x: &[T], sorted: &mut [T], lines: Lines) -> Result<()> {
    let (mut sorter, keys) = (Sorter::<W>::new(lines.len, 0..size_of::<T>())?, Keys::of(T::DTYPE));
    for line in each_line(x.len(), lines) {
        let values = || x[line.clone()].iter().step_by(lines.step);
        let words = sorter.sort(values().map(|value| W::low(keys.encode(value.to_raw()).into())))?;
        for (slot, &word) in sorted[line.clone()].iter_mut().step_by(lines.step).zip(words) {
            *slot = T::from_raw(keys.decode(word.into() as u64));
        }
        if T::DTYPE.is_float() && words.binary_search(&W::low(keys.encode(keys.sign).into())).is_ok() {
            order_zeros(values(), sorted[line.clone()].iter_mut().step_by(lines.step));
        }
    }
    Ok(())
}

fn sort_indices<T: Element, W: Word>(x: &[T], order: &mut [i64], lines: Lines) -> Result<()> {
    let (half, keys) = (size_of::<W>() / 2, Keys::of(T::DTYPE));
    let mut sorter = Sorter::<W>::new(lines.len, half..half + size_of::<T>())?;
    for line in each_line(x.len(), lines) {
        let word = |(index, value): (usize, &T)| W::low(u128::from(keys.rank(*value)) << (8 * half) | index as u128);
        let words = sorter.sort(x[line.clone()].iter().step_by(lines.step).enumerate().map(word))?;
        for (slot, &word) in order[line].iter_mut().step_by(lines.step).zip(words) {
            *slot = (word.into() & ((1 << (8 * half)) - 1)) as i64;
        }
    }
    Ok(())
}

/// Each line, from its first element to the end of its block.
fn each_line(count: usize, lines: Lines) -> impl Iterator<Item = Range<usize>> {
    let blocks = (0..count).step_by(lines.block());
    blocks.flat_map(move |start| (start..start + lines.step).map(move |first| first..start + lines.block()))
}

/// Sorts lines of one length. Below the bytes of its key, a word may hold only its own index.
struct Sorter<W> {
    words: Vec<W>,
    /// Empty, unless a radix sort or a merge needs it.
    spare: Vec<W>,
    key_bytes: Range<usize>,
    by_radix: bool,
    threads: usize,
}

impl<W: Word> Sorter<W> {
    fn new(len: usize, key_bytes: Range<usize>) -> Result<Self> {
        // Each byte of the key costs a pass. The lengths from which that wins are 128, 512 and 8,192.
        let by_radix = key_bytes.len() <= 4 && key_bytes.end <= 8 && len >= 32 << (2 * key_bytes.len());
        // A merge costs as much as two passes, so narrow keys gain nothing from threads.
        let threads = if key_bytes.len() > 2 { threads::worth(len) } else { 1 };
        let spare = room(if by_radix || threads > 1 { len } else { 0 })?;
        Ok(Sorter { words: room(len)?, spare, key_bytes, by_radix, threads })
    }

    #[inline]
    fn sort(&mut self, line: impl Iterator<Item = W>) -> Result<&[W]> {
        self.words.iter_mut().zip(line).for_each(|(slot, word)| *slot = word);
        if self.spare.is_empty() {
            self.words.sort_unstable();
        } else if !self.words.is_sorted() {
            self.sort_in_parts()?;
        }
        Ok(&self.words)
    }

    /// Each thread sorts a part, and the parts are merged in pairs.
    fn sort_in_parts(&mut self) -> Result<()> {
        let mut part = self.words.len().div_ceil(self.threads);
        threads::each(self.threads, self.words.chunks_mut(part).zip(self.spare.chunks_mut(part)), |(words, spare)| {
            if self.by_radix {
                radix_sort(words, spare, self.key_bytes.clone())
            } else {
                words.sort_unstable()
            }
            Ok(())
        })?;
        while part < self.words.len() {
            let pairs = self.words.chunks(2 * part).zip(self.spare.chunks_mut(2 * part));
            let halves = pairs.flat_map(|(pair, merged)| halve(pair.split_at(part.min(pair.len())), merged));
            threads::each(self.threads, halves, |(a, b, merged)| {
                merge(a, b, merged);
                Ok(())
            })?;
            std::mem::swap(&mut self.words, &mut self.spare);
            part *= 2;
        }
        Ok(())
    }
}

/// Cuts a merge into two that can run at once. `a` is not empty.
fn halve<'a, W: Word>((a, b): (&'a [W], &'a [W]), merged: &'a mut [W]) -> [(&'a [W], &'a [W], &'a mut [W]); 2] {
    let (a_low, a_high) = a.split_at(a.len() / 2);
    let (b_low, b_high) = b.split_at(b.partition_point(|word| *word < a_high[0]));
    let (low, high) = merged.split_at_mut(a_low.len() + b_low.len());
    [(a_low, b_low, low), (a_high, b_high, high)]
}

fn merge<W: Word>(a: &[W], b: &[W], merged: &mut [W]) {
    let (mut i, mut j) = (0, 0);
    while i < a.len() && j < b.len() {
        let takes_b = b[j] < a[i];
        merged[i + j] = std::hint::select_unpredictable(takes_b, b[j], a[i]);
        (i, j) = (i + usize::from(!takes_b), j + usize::from(takes_b));
    }
    merged[i + j..].copy_from_slice(if i < a.len() { &a[i..] } else { &b[j..] });
}

fn radix_sort<'a, W: Word>(mut words: &'a mut [W], mut spare: &'a mut [W], key_bytes: Range<usize>) {
    let mut is_swapped = false;
    for byte in key_bytes {
        let digit = |word: W| usize::from((word.into() as u64 >> (8 * byte)) as u8);
        let mut places = [0; 256];
        words.iter().for_each(|&word| places[digit(word)] += 1);
        if places[digit(words[0])] == words.len() {
            continue;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for &word in &*words {
            let place = &mut places[digit(word)];
            spare[*place] = word;
            *place += 1;
        }
        (words, spare, is_swapped) = (spare, words, !is_swapped);
    }
    if is_swapped {
        spare.copy_from_slice(words);
    }
}
