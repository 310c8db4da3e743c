//! A quicksort of unsigned words in vectors, with sorting networks for what is short.
//!
//! The partition in place is that of Bramas, "A Novel Hybrid Quicksort Algorithm Vectorized using AVX-512 on Intel Skylake".

#[cfg(target_arch = "x86_64")]
mod algorithm;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::error::Result;
use super::threads;

/// Roughly the nanoseconds that a word takes.
const COST: usize = 4;
/// No shorter a line is split for threads.
const LEAST_SPLIT: usize = 1 << 12;

/// The code for one kind of word on this CPU.
#[derive(Clone, Copy)]
pub(crate) struct Quicksort<W> {
    /// Sorts each line of this length.
    lines: fn(&mut [W], usize),
    /// Moves the lesser words of a long line before the others, and gives their number.
    split: fn(&mut [W]) -> usize,
}

pub(crate) trait Sortable: Copy + Ord + Send + Sync + Into<u64> + TryFrom<u64> {
    #[cfg(target_arch = "x86_64")]
    const MAX: Self;

    /// Each that this CPU can run, from the slowest to the fastest.
    fn quicksorts() -> impl Iterator<Item = Quicksort<Self>>;
}

macro_rules! sortable {
    ($($word:ident),+) => {$(
        impl Sortable for $word {
            #[cfg(target_arch = "x86_64")]
            const MAX: Self = $word::MAX;

            fn quicksorts() -> impl Iterator<Item = Quicksort<Self>> {
                #[cfg(target_arch = "x86_64")]
                return x86::available();
                #[cfg(not(target_arch = "x86_64"))]
                return std::iter::empty();
            }
        }
    )+};
}

sortable!(u32, u64);

impl<W: Sortable> Quicksort<W> {
    pub fn fastest() -> Option<Self> {
        W::quicksorts().last()
    }

    /// Sorts each line of `len` words, which is not 0. A long one is shared between threads.
    pub fn sort(self, words: &mut [W], len: usize) -> Result<()> {
        let threads = threads::worth(len.saturating_mul(COST));
        if threads == 1 || len < LEAST_SPLIT {
            (self.lines)(words, len);
            return Ok(());
        }
        words.chunks_mut(len).try_for_each(|line| {
            let mut parts = vec![line];
            for _ in 0..threads.ilog2() + 2 {
                let mut halves = Vec::from_iter(parts.iter().map(|_| 0));
                threads::each(threads, parts.iter_mut().zip(&mut halves), |(part, half)| {
                    *half = if part.len() < LEAST_SPLIT { 0 } else { (self.split)(part) };
                    Ok(())
                })?;
                let halves =
                    parts.into_iter().zip(halves).flat_map(|(part, half)| <[_; 2]>::from(part.split_at_mut(half)));
                parts = halves.filter(|part| !part.is_empty()).collect();
            }
            parts.sort_unstable_by_key(|part| std::cmp::Reverse(part.len()));
            threads::each(threads, parts.into_iter(), |part| {
                (self.lines)(part, part.len());
                Ok(())
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorts_as_std<W: Sortable + std::fmt::Debug>() {
        let mut state = 1u64;
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            state.rotate_left(32)
        };
        let most = u64::MAX >> (64 - 8 * size_of::<W>());
        for len in (1..300).chain([1000, 4097, 30_000]) {
            for kind in 0..5 {
                let word =
                    |at: u64| [random(), most - random() % 3, random() % 2 * most, most / 2 + 99 - at, at % 77][kind];
                let given =
                    Vec::from_iter((0..2 * len as u64).map(word).filter_map(|word| W::try_from(word & most).ok()));
                let mut wanted = given.clone();
                wanted.chunks_mut(len).for_each(<[W]>::sort_unstable);
                for quicksort in W::quicksorts() {
                    let mut found = given.clone();
                    threads::with_limit(Some(3), || quicksort.sort(&mut found, len)).unwrap();
                    assert!(found == wanted, "{len} words of kind {kind}");
                }
            }
        }
    }

    #[test]
    fn every_length_sorts_on_every_width() {
        sorts_as_std::<u32>();
        sorts_as_std::<u64>();
    }
}
