//! Transposes a plane in AVX2 registers.

use std::arch::x86_64::*;

use super::Plane;

/// Copies to contiguous rows from contiguous columns, unless the plane is smaller than one block. Says whether it did.
///
/// # Safety
/// As for [`copy_plane`](super::copy_plane), with `to.stride` and `from.row_stride` of one element.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn transpose<T>(to: Plane, from: Plane, rows: usize, columns: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe {
        match size_of::<T>() {
            1 => in_blocks::<16>(to, from, rows, columns, |a, b| {
                [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)]
            }),
            2 => in_blocks::<8>(to, from, rows, columns, |a, b| {
                [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)]
            }),
            4 => in_blocks::<4>(to, from, rows, columns, |a, b| {
                [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)]
            }),
            _ => in_blocks::<2>(to, from, rows, columns, |a, b| {
                [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)]
            }),
        }
    }
}

/// `N` elements fill half a register. A block is `N` rows by `2 * N` columns: two squares, one in each half. The last
/// block of each direction moves back to end with the plane.
#[target_feature(enable = "avx2")]
unsafe fn in_blocks<const N: usize>(
    to: Plane,
    from: Plane,
    rows: usize,
    columns: usize,
    interleave: impl Fn(__m256i, __m256i) -> [__m256i; 2],
) -> bool {
    if rows < N || columns < 2 * N {
        return false;
    }
    for column in (0..columns).step_by(2 * N).map(|column| column.min(columns - 2 * N)) {
        for row in (0..rows).step_by(N).map(|row| row.min(rows - N)) {
            let (to, from) = (to.starting_at(row, column), from.starting_at(row, column));
            // SAFETY: the block is inside the source, whose columns are contiguous.
            let mut block: [__m256i; N] =
                std::array::from_fn(|at| unsafe { _mm256_loadu2_m128i(from.at(0, N + at), from.at(0, at)) });
            // Interleaving the first half of the registers with the second rotates the bits of each element's place.
            for _ in 0..N.ilog2() {
                block = std::array::from_fn(|at| interleave(block[at / 2], block[N / 2 + at / 2])[at % 2]);
            }
            for (at, vector) in block.into_iter().enumerate() {
                // SAFETY: the block is inside the target, whose rows are contiguous.
                unsafe { _mm256_storeu_si256(to.at(at, 0), vector) };
            }
        }
    }
    true
}
