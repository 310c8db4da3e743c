//! The sort, for any vector. It is all inlined into a function that may use that vector's instructions.

use std::ops::Range;

use super::Sortable;

/// The vectors that a partition reads at once. A network sorts twice as many.
const BLOCK: usize = 4;
const MOST_LANES: usize = 16;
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
                if part.len() <= 2 * BLOCK * V::LANES {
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
/// A block from each end is put aside, so that a whole vector can always be written at both.
#[inline(always)]
unsafe fn partition<W: Sortable, V: Vector<W>>(words: &mut [W], pivot: W) -> usize {
    let (block, len, mut aside) = (BLOCK * V::LANES, words.len(), [pivot; 3 * BLOCK * MOST_LANES]);
    assert!(len >= 2 * block);
    aside[..block].copy_from_slice(&words[..block]);
    aside[block..2 * block].copy_from_slice(&words[len - block..]);
    let (first, mut unread, mut free) = (words.as_mut_ptr(), block..len - block, 0..len);
    // SAFETY: the end with less room is read next, so each has a block's room before a block is written. At the last, the
    // room is all in one piece, and as large as what is left to write.
    unsafe {
        let pivots = V::splat(pivot);
        while unread.len() >= block {
            let from = if unread.start - free.start <= free.end - unread.end {
                unread.start += block;
                unread.start - block
            } else {
                unread.end -= block;
                unread.end
            };
            let mut vectors = [pivots; BLOCK];
            for (at, vector) in vectors.iter_mut().enumerate() {
                *vector = V::load(first.add(from + at * V::LANES));
            }
            for vector in vectors {
                put(vector.split(pivots), first, &mut free);
            }
        }
        first.add(unread.start).copy_to(aside.as_mut_ptr().add(2 * block), unread.len());
        let (whole, rest) = aside[..free.len()].split_at(free.len() / V::LANES * V::LANES);
        for &word in rest {
            first.add(free.start).write(word);
            first.add(free.end - 1).write(word);
            free = free.start + usize::from(word < pivot)..free.end - usize::from(word >= pivot);
        }
        for vector in whole.chunks_exact(V::LANES) {
            put(V::load(vector.as_ptr()).split(pivots), first, &mut free);
        }
    }
    free.start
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
            _ => network::<W, V, 8>(words),
        }
    }
}

/// Batcher's bitonic sort, of as many words as fit `COUNT` vectors.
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
        merges! { 2: ; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; }
        for (at, vector) in vectors.into_iter().enumerate() {
            vector.store_first(first.wrapping_add(at * V::LANES), len.saturating_sub(at * V::LANES).min(V::LANES));
        }
    }
}

/// Orders each pair of places that differ in these bits. Between vectors, a flip leaves the greater half reversed within
/// each, which the steps after it do not mind.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn step<W, V: Vector<W>, const COUNT: usize>(vectors: &mut [V; COUNT], bits: usize) {
    let (across, within) = (bits / V::LANES, bits % V::LANES);
    for at in 0..COUNT {
        // SAFETY: passed on from the caller.
        unsafe {
            if across == 0 {
                let (lesser, greater) = vectors[at].order(vectors[at].exchanged(within));
                vectors[at] = lesser.blend(greater, 1 << within.ilog2());
            } else if at < at ^ across {
                let other = if within == 0 { vectors[at ^ across] } else { vectors[at ^ across].exchanged(within) };
                (vectors[at], vectors[at ^ across]) = vectors[at].order(other);
            }
        }
    }
}
