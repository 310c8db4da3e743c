//! The sort, for any vector. It is all inlined into a function that may use that vector's instructions.

use std::ops::Range;

use super::Sortable;

/// The vectors that a partition reads at once.
const BLOCK: usize = 4;
/// Those that a network sorts.
const MOST_VECTORS: usize = 16;

const SAMPLES: usize = 15;

/// # Safety
/// Each function needs a CPU that has the vector, and pointers to as many words as it moves.
pub(super) trait Vector<W>: Copy {
    const LANES: usize;

    unsafe fn splat(word: W) -> Self;
    unsafe fn load(from: *const W) -> Self;
    unsafe fn store(self, to: *mut W);
    /// The other lanes get the greatest word.
    unsafe fn load_first(from: *const W, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut W, count: usize);
    /// The lesser and the greater in each lane.
    unsafe fn order(self, other: Self) -> (Self, Self);
    /// Lane `i` goes to lane `i ^ bits`.
    unsafe fn exchanged(self, bits: usize) -> Self;
    /// Takes those lanes from `other` whose number has this bit.
    unsafe fn blend(self, other: Self, bit: usize) -> Self;
    /// The lanes of the two in turn.
    unsafe fn zip(self, other: Self) -> [Self; 2];
    /// With the words below `pivot` first, and their number.
    unsafe fn split(self, pivot: Self) -> (Self, usize);
}

/// # Safety
/// The CPU must have the vector, here and in the functions below.
#[inline(always)]
pub(super) unsafe fn sort_lines<W: Sortable, V: Vector<W>>(words: &mut [W], len: usize) {
    let mut pending = Vec::<(Range<usize>, u32)>::new();
    for line in words.chunks_mut(len) {
        let mut next = Some((0..line.len(), 2 * len.ilog2()));
        while let Some((range, tries)) = next.take().or_else(|| pending.pop()) {
            let part = &mut line[range.clone()];
            // SAFETY: passed on from the caller.
            unsafe {
                if part.len() <= MOST_VECTORS * V::LANES {
                    sort_short::<W, V>(part);
                } else if tries == 0 {
                    part.sort_unstable();
                } else {
                    let (count, are_equal) = split::<W, V>(part);
                    pending.push((range.start + count..range.end, tries - 1));
                    next = (!are_equal).then_some((range.start..range.start + count, tries - 1));
                }
            }
        }
    }
}

/// Moves some of the least words to the front, and says how many, and whether those are all equal.
#[inline(always)]
pub(super) unsafe fn split<W: Sortable, V: Vector<W>>(words: &mut [W]) -> (usize, bool) {
    let mut samples: [W; SAMPLES] = std::array::from_fn(|at| words[(2 * at + 1) * (words.len() / (2 * SAMPLES))]);
    // SAFETY: passed on from the caller.
    unsafe { sort_short::<W, V>(&mut samples) };
    let (mut pivot, mut is_least) = (samples[SAMPLES / 2], false);
    loop {
        // SAFETY: as above.
        let count = unsafe { partition::<W, V>(words, pivot) };
        match pivot.into().checked_add(1).and_then(|next| W::try_from(next).ok()) {
            _ if count > 0 => return (count, is_least),
            Some(next) => (pivot, is_least) = (next, true),
            None => return (words.len(), true),
        }
    }
}

/// Moves the words below `pivot` to the front, and gives their number.
///
/// A block from each end is put aside, so that a whole vector can always be written at both. One more is read ahead, so that
/// the choice of an end need not wait for the last block's comparisons.
#[inline(always)]
unsafe fn partition<W: Sortable, V: Vector<W>>(words: &mut [W], pivot: W) -> usize {
    let (block, len, first) = (BLOCK * V::LANES, words.len(), words.as_mut_ptr());
    assert!(len >= 3 * block + V::LANES);
    let (mut unread, mut free) = (2 * block..len - block, 0..len);
    // SAFETY: the room at both ends is three blocks, and the end with less is read next, so each has a block's room before a
    // block is written. At the last, the room is all in one piece, and as large as what is left to write.
    unsafe {
        let pivots = V::splat(pivot);
        let (aside, mut ahead) =
            ([load_block::<W, V>(first), load_block(first.add(len - block))], load_block::<W, V>(first.add(block)));
        // The words that fill no vector go first, and then the vectors that fill no block.
        for _ in 0..len % V::LANES {
            let word = first.add(unread.start).read();
            first.add(free.start).write(word);
            first.add(free.end - 1).write(word);
            unread.start += 1;
            free = free.start + usize::from(word < pivot)..free.end - usize::from(word >= pivot);
        }
        while unread.len() % block != 0 {
            put(V::load(first.add(next(&mut unread, &free, V::LANES))).split(pivots), first, &mut free);
        }
        while !unread.is_empty() {
            for vector in std::mem::replace(&mut ahead, load_block(first.add(next(&mut unread, &free, block)))) {
                put(vector.split(pivots), first, &mut free);
            }
        }
        for vectors in [ahead, aside[0], aside[1]] {
            for vector in vectors {
                put(vector.split(pivots), first, &mut free);
            }
        }
    }
    free.start
}

/// Takes so many words from the end with less room, and says where they start.
#[inline(always)]
fn next(unread: &mut Range<usize>, free: &Range<usize>, count: usize) -> usize {
    let is_front = unread.start - free.start <= free.end - unread.end;
    let start = std::hint::select_unpredictable(is_front, unread.start, unread.end - count);
    *unread = std::hint::select_unpredictable(is_front, start + count..unread.end, unread.start..start);
    start
}

#[inline(always)]
unsafe fn load_block<W, V: Vector<W>>(from: *const W) -> [V; BLOCK] {
    // SAFETY: passed on from the caller.
    unsafe {
        [V::load(from), V::load(from.add(V::LANES)), V::load(from.add(2 * V::LANES)), V::load(from.add(3 * V::LANES))]
    }
}

/// Writes a vector that has been split at both ends of the room, where only its lesser or its greater words stay.
#[inline(always)]
unsafe fn put<W, V: Vector<W>>((vector, lesser): (V, usize), first: *mut W, free: &mut Range<usize>) {
    // SAFETY: the caller has a vector's room at each end.
    unsafe {
        vector.store(first.add(free.start));
        vector.store(first.add(free.end - V::LANES));
    }
    *free = free.start + lesser..free.end - (V::LANES - lesser);
}

#[inline(always)]
unsafe fn sort_short<W: Sortable, V: Vector<W>>(words: &mut [W]) {
    // SAFETY: passed on from the caller.
    unsafe {
        match words.len().div_ceil(V::LANES) {
            0 | 1 => network::<W, V, 1>(words),
            2 => network::<W, V, 2>(words),
            3 | 4 => network::<W, V, 4>(words),
            5..=8 => network::<W, V, 8>(words),
            _ => network::<W, V, MOST_VECTORS>(words),
        }
    }
}

/// Batcher's bitonic sort, of as many words as fit `COUNT` vectors. Neighbours are in one lane until the end, so that most
/// steps move no lanes.
#[inline(always)]
unsafe fn network<W: Sortable, V: Vector<W>, const COUNT: usize>(words: &mut [W]) {
    let (first, len) = (words.as_mut_ptr(), words.len());
    // SAFETY: no vector moves more words than are left. The rest is passed on from the caller.
    unsafe {
        let mut vectors = [V::splat(W::MAX); COUNT];
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = V::load_first(first.wrapping_add(at * V::LANES), len.saturating_sub(at * V::LANES).min(V::LANES));
        }
        // Written out, since each step has to be compiled for its own distances.
        macro_rules! merges {
            ($($size:literal: $($distance:literal)*;)+) => {$(
                if $size <= COUNT * V::LANES {
                    step::<W, V, COUNT>(&mut vectors, $size - 1);
                    $(step::<W, V, COUNT>(&mut vectors, $distance);)*
                }
            )+};
        }
        merges! { 2: ; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; 256: 64 32 16 8 4 2 1; }
        for _ in 0..COUNT.ilog2() {
            let columns = vectors;
            for at in 0..COUNT / 2 {
                [vectors[2 * at], vectors[2 * at + 1]] = columns[at].zip(columns[at + COUNT / 2]);
            }
        }
        for (at, vector) in vectors.into_iter().enumerate() {
            vector.store_first(first.wrapping_add(at * V::LANES), len.saturating_sub(at * V::LANES).min(V::LANES));
        }
    }
}

/// Orders each pair of places that differ in these bits, of which the low ones count vectors and the others lanes.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn step<W, V: Vector<W>, const COUNT: usize>(vectors: &mut [V; COUNT], bits: usize) {
    let (across, within) = (bits % COUNT, bits / COUNT);
    for at in 0..COUNT {
        let other = at ^ across;
        // SAFETY: passed on from the caller.
        unsafe {
            if at < other && within == 0 {
                (vectors[at], vectors[other]) = vectors[at].order(vectors[other]);
            } else if at <= other && within > 0 {
                let ((lesser, greater), bit) =
                    (vectors[at].order(vectors[other].exchanged(within)), 1 << within.ilog2());
                vectors[other] = greater.blend(lesser, bit).exchanged(within);
                vectors[at] = lesser.blend(greater, bit);
            }
        }
    }
}
