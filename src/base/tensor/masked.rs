//! Copies the elements that a mask picks. No other is written, even with its own value, since another thread may own it.

use smallvec::SmallVec;

use super::{MAX_AXES, RawView};
use crate::base::widest::nonzero_bytes;

/// A first element, and the bytes from each to the next.
pub(crate) type Spaced = (*mut u8, isize);

impl RawView {
    /// `mask` has `bool`s in this shape. `source` has this dtype, and this shape or rank 0.
    ///
    /// # Safety
    /// `self` must be writable, and the others readable and apart from it.
    pub unsafe fn copy_where(&self, source: &RawView, mask: &RawView) {
        let (views, shape) = ([self, source, mask], self.layout.shape());
        let stride = |view: &RawView, axis: usize| {
            view.layout.strides().get(axis).map_or(0, |stride| stride.wrapping_mul(view.dtype.size() as isize))
        };
        let axes = (0..shape.len()).filter(|&axis| shape[axis] != 1);
        let mut axes =
            SmallVec::<[_; MAX_AXES]>::from_iter(axes.map(|at| (shape[at], views.map(|own| stride(own, at)))));
        axes.sort_by_key(|(_, [to, ..])| to.unsigned_abs());
        axes.dedup_by(|(extent, strides), (inner, inner_strides)| {
            let continues = inner_strides.map(|stride| stride.wrapping_mul(*inner as isize)) == *strides;
            *inner *= if continues { *extent } else { 1 };
            continues
        });
        let (&(count, strides), outer) = axes.split_first().unwrap_or((&(1, [0; 3]), &[]));
        for mut row in 0..self.layout.count().checked_div(count).unwrap_or(0) {
            let mut lines = [0, 1, 2].map(|at| (views[at].data, strides[at]));
            for (extent, strides) in outer {
                for (line, stride) in lines.iter_mut().zip(strides) {
                    line.0 = line.0.wrapping_offset((row % extent) as isize * stride);
                }
                row /= extent;
            }
            // SAFETY: the lines are parts of the three views.
            unsafe { copy_line_where(self.dtype.size(), lines, count) };
        }
    }
}

/// The lines are the target, the source and the mask. The first two have elements of `size` bytes.
///
/// # Safety
/// Each must have `count` elements, and the target must be writable and apart from the others.
pub(crate) unsafe fn copy_line_where(size: usize, lines: [Spaced; 3], count: usize) {
    // SAFETY: passed on from the caller, with an integer of the element's size.
    unsafe {
        match size {
            1 => copy_as::<u8>(lines, count),
            2 => copy_as::<u16>(lines, count),
            4 => copy_as::<u32>(lines, count),
            8 => copy_as::<u64>(lines, count),
            _ => copy_as::<u128>(lines, count),
        }
    }
}

/// It goes by the set bits of 64 flags at a time, which needs no branch for each element.
unsafe fn copy_as<T>([to, from, mask]: [Spaced; 3], count: usize) {
    let at = |line: Spaced, place: usize| line.0.wrapping_offset(place as isize * line.1);
    let is_dense = [to.1, from.1] == [size_of::<T>() as isize; 2];
    for first in (0..count).step_by(64) {
        // SAFETY: as for `copy_line_where`, since each place is under `count`.
        unsafe {
            let mut bits = match count - first {
                64.. if mask.1 == 1 => nonzero_bytes(&*at(mask, first).cast()),
                left => (0..left.min(64)).fold(0, |bits, bit| bits | u64::from(*at(mask, first + bit) != 0) << bit),
            };
            if bits == u64::MAX && is_dense {
                at(to, first).copy_from_nonoverlapping(at(from, first), 64 * size_of::<T>());
                continue;
            }
            #[cfg(target_arch = "x86_64")]
            if matches!(size_of::<T>(), 4 | 8)
                && is_dense
                && count - first >= 64
                && bits != 0
                && std::arch::is_x86_feature_detected!("avx2")
            {
                copy_block_with_avx2::<T>(at(to, first), at(from, first), bits);
                continue;
            }
            while bits != 0 {
                let place = first + bits.trailing_zeros() as usize;
                at(to, place).cast::<T>().write_unaligned(at(from, place).cast::<T>().read_unaligned());
                bits &= bits - 1;
            }
        }
    }
}

/// The same for 64 dense elements of 4 or 8 bytes, which are the sizes that it has masked stores for.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_block_with_avx2<T>(to: *mut u8, from: *const u8, bits: u64) {
    use std::arch::x86_64::*;
    let lanes = 32 / size_of::<T>();
    // A store looks at the top bit of each word, so these move each element's own bit there.
    let shifts = match lanes {
        8 => _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
        _ => _mm256_setr_epi32(31, 31, 30, 30, 29, 29, 28, 28),
    };
    for vector in 0..64 / lanes {
        let mask = _mm256_sllv_epi32(_mm256_set1_epi32((bits >> (vector * lanes)) as i32), shifts);
        // SAFETY: both have 64 elements.
        unsafe {
            _mm256_maskstore_epi32(to.add(32 * vector).cast(), mask, _mm256_loadu_si256(from.add(32 * vector).cast()))
        };
    }
}
