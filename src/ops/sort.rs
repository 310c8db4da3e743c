//! Stable sorts, with NaN last.
//!
//! Every element becomes an unsigned key of the same order, and `argsort` puts the index below the key. So one sort of
//! plain integers serves all dtypes, and is stable without trying.

use std::ops::Range;

use super::Definition;
use super::host::{Lines, along_axis};
use super::reshape::ravel;
use crate::builder::{Arg, Call, Expr};
use crate::error::{Result, error};
use crate::graph::OpPatternKind::NonFusible;
use crate::registry::KernelFrame;
use crate::tensor::{DType, Element, with_element};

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
    let flattens = matches!(call.given("axis"), Some(Arg::None)) || (x.rank() == 0 && result.is_some());
    let x = if flattens { ravel(call, &x)? } else { x };
    let axis = call.axis(call.get("axis").unwrap_or(&Arg::from(-1)), x.rank())?;
    along_axis(call, &x, axis, result.unwrap_or(x.element()))
}

pub(super) fn sort(frame: &mut KernelFrame<'_>) -> Result<()> {
    let Some(lines) = Lines::of(frame)? else { return Ok(()) };
    let (x, sorted) = (frame.arg(0)?, frame.result(0)?);
    with_element!(x.dtype(), T => match size_of::<T>() {
        8 => sort_values::<T, u64>(x.as_slice()?, sorted.as_mut_slice()?, lines),
        _ => sort_values::<T, u32>(x.as_slice()?, sorted.as_mut_slice()?, lines),
    })
}

pub(super) fn argsort(frame: &mut KernelFrame<'_>) -> Result<()> {
    let Some(lines) = Lines::of(frame)? else { return Ok(()) };
    let (x, order) = (frame.arg(0)?, frame.result(0)?.as_mut_slice()?);
    with_element!(x.dtype(), T => if size_of::<T>() <= 4 && u32::try_from(lines.len).is_ok() {
        sort_indices::<T, u64>(x.as_slice()?, order, lines)
    } else {
        sort_indices::<T, u128>(x.as_slice()?, order, lines)
    })
}

fn sort_values<T: Element, W: Word>(x: &[T], sorted: &mut [T], lines: Lines) -> Result<()> {
    let (mut sorter, keys) = (Sorter::<W>::new(lines.len, 0..size_of::<T>())?, Keys::of(T::DTYPE));
    for line in each_line(x.len(), lines) {
        let values = || x[line.clone()].iter().step_by(lines.step);
        let words = sorter.sort(values().map(|value| W::low(keys.encode(value.to_raw()).into())));
        for (slot, &word) in sorted[line.clone()].iter_mut().step_by(lines.step).zip(words) {
            *slot = T::from_raw(keys.decode(word.into() as u64));
        }
        // The keys put -0 before +0, but the two are equal, and so keep their order.
        if T::DTYPE.is_float()
            && let negative_zero = W::low(keys.encode(keys.sign).into())
            && let first = words.partition_point(|&word| word < negative_zero)
            && words.get(first) == Some(&negative_zero)
        {
            let (slots, zeros) = (sorted[line.clone()].iter_mut(), values().filter(|value| **value == T::default()));
            slots.step_by(lines.step).skip(first).zip(zeros).for_each(|(slot, zero)| *slot = *zero);
        }
    }
    Ok(())
}

fn sort_indices<T: Element, W: Word>(x: &[T], order: &mut [i64], lines: Lines) -> Result<()> {
    let (half, keys) = (size_of::<W>() / 2, Keys::of(T::DTYPE));
    let mut sorter = Sorter::<W>::new(lines.len, half..half + size_of::<T>())?;
    for line in each_line(x.len(), lines) {
        let word = |(index, value): (usize, &T)| W::low(u128::from(keys.rank(*value)) << (8 * half) | index as u128);
        let words = sorter.sort(x[line.clone()].iter().step_by(lines.step).enumerate().map(word));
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

/// A one-to-one map from a dtype's bits to unsigned integers of the same width and order.
#[derive(Clone, Copy)]
struct Keys {
    /// The sign bit, if the dtype has one.
    sign: u64,
    all: u64,
    /// The bits of a float's fraction, which is also how many NaNs it has of each sign.
    fraction: u64,
}

impl Keys {
    #[inline(always)]
    fn of(dtype: DType) -> Keys {
        let fraction_bits = match dtype {
            DType::BF16 => 7,
            DType::F16 => 10,
            DType::F32 => 23,
            DType::F64 => 52,
            _ => 0,
        };
        let sign = u64::from(dtype.is_float() || dtype.is_signed()) << (dtype.bits() - 1);
        Keys { sign, all: u64::MAX >> (64 - dtype.bits()), fraction: (1 << fraction_bits) - 1 }
    }

    /// Negative floats run backwards. That puts the negative NaNs first, and the subtraction wraps them to the end.
    #[inline(always)]
    fn encode(self, bits: u64) -> u64 {
        (bits ^ self.flip(bits & self.sign != 0)).wrapping_sub(self.fraction) & self.all
    }

    #[inline(always)]
    fn decode(self, key: u64) -> u64 {
        let flipped = key.wrapping_add(self.fraction);
        flipped ^ self.flip(flipped & self.sign == 0)
    }

    #[inline(always)]
    fn flip(self, is_negative: bool) -> u64 {
        if is_negative && self.fraction != 0 { self.all } else { self.sign }
    }

    /// A key that is the same for both zeros, and for all NaNs.
    #[inline(always)]
    fn rank<T: Element>(self, value: T) -> u64 {
        match value.partial_cmp(&T::default()) {
            None => self.all,
            Some(order) => self.encode(if order.is_eq() { 0 } else { value.to_raw() }),
        }
    }
}

trait Word: Copy + Default + Ord + Into<u128> {
    fn low(bits: u128) -> Self;
}

macro_rules! words {
    ($($type:ty),+) => {$(
        impl Word for $type {
            #[inline(always)]
            fn low(bits: u128) -> Self {
                bits as $type
            }
        }
    )+};
}

words!(u32, u64, u128);

/// Sorts lines of one length. Below the bytes of its key, a word may hold only its own index.
struct Sorter<W> {
    words: Vec<W>,
    /// Empty, unless a radix sort pays.
    spare: Vec<W>,
    key_bytes: Range<usize>,
}

impl<W: Word> Sorter<W> {
    fn new(len: usize, key_bytes: Range<usize>) -> Result<Self> {
        let zeros = |len| -> Result<Vec<W>> {
            let mut words = Vec::new();
            words.try_reserve_exact(len).map_err(|_| error!(Limit, "cannot allocate room to sort {len} elements"))?;
            words.resize(len, W::default());
            Ok(words)
        };
        // Each byte of the key costs a pass. The lengths from which that wins are 128, 512 and 8,192.
        let by_radix = key_bytes.len() <= 4 && key_bytes.end <= 8 && len >= 32 << (2 * key_bytes.len());
        Ok(Sorter { words: zeros(len)?, spare: zeros(if by_radix { len } else { 0 })?, key_bytes })
    }

    #[inline]
    fn sort(&mut self, line: impl Iterator<Item = W>) -> &[W] {
        self.words.iter_mut().zip(line).for_each(|(slot, word)| *slot = word);
        if self.spare.is_empty() {
            self.words.sort_unstable();
        } else if !self.words.is_sorted() {
            self.key_bytes.clone().for_each(|byte| self.distribute(byte));
        }
        &self.words
    }

    /// One stable pass of a radix sort.
    fn distribute(&mut self, byte: usize) {
        let digit = |word: W| usize::from((word.into() as u64 >> (8 * byte)) as u8);
        let mut places = [0; 256];
        self.words.iter().for_each(|&word| places[digit(word)] += 1);
        if places[digit(self.words[0])] == self.words.len() {
            return;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for &word in &self.words {
            let place = &mut places[digit(word)];
            self.spare[*place] = word;
            *place += 1;
        }
        std::mem::swap(&mut self.words, &mut self.spare);
    }
}
