//! The elements that one track has in a stretch of rounds.

use std::ops::Range;

use crate::base::tensor::copy_line_where;

/// So many elements of `size` bytes, each `advance` bytes after the last.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Line {
    pub first: *mut u8,
    pub advance: isize,
    pub size: usize,
}

impl Line {
    #[inline]
    pub fn at(self, round: usize) -> *mut u8 {
        self.first.wrapping_offset(self.advance.wrapping_mul(round as isize))
    }

    /// That of the real or the imaginary parts, which have `size` bytes.
    #[inline]
    pub fn part(self, offset: usize, size: usize) -> Line {
        Line { first: self.first.wrapping_add(offset), size, ..self }
    }

    /// How many elements on the next one is, if a strip can load them where they lie.
    #[inline]
    pub fn step(self) -> Option<i8> {
        let step = self.advance >> self.size.trailing_zeros();
        (matches!(step, -1 | 1..=4) && step * self.size as isize == self.advance).then_some(step as i8)
    }

    #[inline]
    pub fn addresses(self, count: usize) -> Range<usize> {
        let (first, last) = (self.first.addr(), self.at(count - 1).addr());
        if self.advance < 0 { last..first + self.size } else { first..last + self.size }
    }

    /// Whether they share no byte, since they take turns as the columns of a table do.
    #[inline(never)]
    pub fn takes_turns(self, other: Line) -> bool {
        let period = self.advance.unsigned_abs();
        let gap = (other.first.addr().wrapping_sub(self.first.addr()) as isize).checked_rem_euclid(period as isize);
        self.advance == other.advance
            && gap.is_some_and(|gap| gap as usize >= self.size && period - gap as usize >= other.size)
    }

    /// Copies the elements of some rounds to the start of `column`, or back.
    ///
    /// # Safety
    /// Both must have those elements, and the one that is written must be writable.
    pub unsafe fn copy(self, rounds: Range<usize>, column: *mut u8, is_back: bool) {
        let (own, dense) = (
            Line { first: self.at(rounds.start), ..self },
            Line { first: column, advance: self.size as isize, ..self },
        );
        let (from, to) = if is_back { (dense, own) } else { (own, dense) };
        // SAFETY: passed on from the caller.
        unsafe {
            match self.size {
                _ if own.advance == dense.advance => to.first.copy_from(from.first, rounds.len() * self.size),
                1 => from.copy_as::<u8>(to, rounds.len()),
                2 => from.copy_as::<u16>(to, rounds.len()),
                4 => from.copy_as::<u32>(to, rounds.len()),
                _ => from.copy_as::<u64>(to, rounds.len()),
            }
        }
    }

    /// Copies back only those for which the column `mask` has a byte that is not 0.
    ///
    /// # Safety
    /// As for [`Line::copy`].
    pub unsafe fn store_where(self, rounds: Range<usize>, column: *mut u8, mask: *mut u8) {
        let lines = [(self.at(rounds.start), self.advance), (column, self.size as isize), (mask, 1)];
        // SAFETY: passed on from the caller.
        unsafe { copy_line_where(self.size, lines, rounds.len()) }
    }

    unsafe fn copy_as<T>(self, to: Line, count: usize) {
        for round in 0..count {
            // SAFETY: as for `copy`.
            unsafe { to.at(round).cast::<T>().write_unaligned(self.at(round).cast::<T>().read_unaligned()) };
        }
    }
}

#[inline]
pub(super) fn are_apart(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.end <= b.start || b.end <= a.start
}
