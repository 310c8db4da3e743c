//! AVX2's and AVX-512's vectors for the sort. Lanes are moved as their 32-bit parts, so one code serves both words.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::algorithm::{Vector, sort_lines, split};
use super::{Quicksort, Sortable};

pub(super) fn available<W: Sortable>() -> impl Iterator<Item = Quicksort<W>> {
    macro_rules! quicksort {
        ($vector:ident, $feature:tt) => {{
            #[target_feature(enable = $feature, enable = "popcnt")]
            fn lines<W: Sortable>(words: &mut [W], len: usize) {
                // SAFETY: this function has the vector's feature.
                unsafe { sort_lines::<W, $vector<W>>(words, len) }
            }

            #[target_feature(enable = $feature, enable = "popcnt")]
            fn halve<W: Sortable>(words: &mut [W]) -> usize {
                // SAFETY: as above.
                unsafe { split::<W, $vector<W>>(words).0 }
            }

            (is_x86_feature_detected!($feature) && is_x86_feature_detected!("popcnt")).then_some(Quicksort {
                // SAFETY: the CPU has just said that it has the features.
                lines: |words, len| unsafe { lines(words, len) },
                // SAFETY: as above.
                split: |words| unsafe { halve(words) },
            })
        }};
    }
    [quicksort!(Avx2, "avx2"), quicksort!(Avx512, "avx512f")].into_iter().flatten()
}

/// For each set of 8 parts, the order that puts those first.
static SET_FIRST: [[u8; 8]; 256] = {
    let (mut orders, mut set) = ([[0; 8]; 256], 0usize);
    while set < 256 {
        let (mut next, mut part) = ([set.count_ones() as usize, 0], 0);
        while part < 8 {
            orders[set][next[set >> part & 1]] = part as u8;
            next[set >> part & 1] += 1;
            part += 1;
        }
        set += 1;
    }
    orders
};

#[derive(Clone, Copy)]
struct Avx2<W>(__m256i, PhantomData<W>);

#[derive(Clone, Copy)]
struct Avx512<W>(__m512i, PhantomData<W>);

const fn parts<W>() -> usize {
    size_of::<W>() / 4
}

// The unsafe blocks below rest on the conditions of `Vector`.

impl<W: Sortable> Avx2<W> {
    #[inline(always)]
    unsafe fn numbers() -> __m256i {
        // SAFETY: see above.
        unsafe { _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7) }
    }

    /// AVX2 compares only signed words, so a vector holds each with its top bit flipped.
    #[inline(always)]
    unsafe fn flipped(bits: __m256i) -> __m256i {
        // SAFETY: see above.
        unsafe {
            _mm256_xor_si256(
                bits,
                if parts::<W>() == 1 { _mm256_set1_epi32(i32::MIN) } else { _mm256_set1_epi64x(i64::MIN) },
            )
        }
    }

    #[inline(always)]
    unsafe fn first(count: usize) -> __m256i {
        // SAFETY: see above.
        unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32((count * parts::<W>()) as i32), Self::numbers()) }
    }

    #[inline(always)]
    unsafe fn exceeds(self, other: Self) -> __m256i {
        // SAFETY: see above.
        unsafe {
            if parts::<W>() == 1 { _mm256_cmpgt_epi32(self.0, other.0) } else { _mm256_cmpgt_epi64(self.0, other.0) }
        }
    }
}

/// The functions of a [`Vector`], each with its body in an unsafe block.
macro_rules! functions {
    ($(fn $name:ident($($params:tt)*) $(-> $result:ty)? $body:block)+) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        unsafe fn $name($($params)*) $(-> $result)? {
            // SAFETY: see above.
            unsafe { $body }
        }
    )+};
}

impl<W: Sortable> Vector<W> for Avx2<W> {
    const LANES: usize = 8 / parts::<W>();

    functions! {
        fn splat(word: W) -> Self {
            let word = word.into() as i64;
            let bits = if parts::<W>() == 1 { _mm256_set1_epi32(word as i32) } else { _mm256_set1_epi64x(word) };
            Avx2(Self::flipped(bits), PhantomData)
        }

        fn load(from: *const W) -> Self {
            Avx2(Self::flipped(_mm256_loadu_si256(from.cast())), PhantomData)
        }

        fn store(self, to: *mut W) {
            _mm256_storeu_si256(to.cast(), Self::flipped(self.0));
        }

        fn load_first(from: *const W, count: usize) -> Self {
            let loaded = Self::flipped(_mm256_maskload_epi32(from.cast(), Self::first(count)));
            Avx2(_mm256_blendv_epi8(Self::splat(W::MAX).0, loaded, Self::first(count)), PhantomData)
        }

        fn store_first(self, to: *mut W, count: usize) {
            _mm256_maskstore_epi32(to.cast(), Self::first(count), Self::flipped(self.0));
        }

        fn order(self, other: Self) -> (Self, Self) {
            let (a, b, swaps) = (self.0, other.0, self.exceeds(other));
            let (lesser, greater) = match parts::<W>() {
                1 => (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b)),
                _ => (_mm256_blendv_epi8(a, b, swaps), _mm256_blendv_epi8(b, a, swaps)),
            };
            (Avx2(lesser, PhantomData), Avx2(greater, PhantomData))
        }

        fn exchanged(self, bits: usize) -> Self {
            let places = _mm256_xor_si256(Self::numbers(), _mm256_set1_epi32((bits * parts::<W>()) as i32));
            Avx2(_mm256_permutevar8x32_epi32(self.0, places), PhantomData)
        }

        fn blend(self, other: Self, bit: usize) -> Self {
            let bit = _mm256_set1_epi32((bit * parts::<W>()) as i32);
            let has_it = _mm256_cmpeq_epi32(_mm256_and_si256(Self::numbers(), bit), bit);
            Avx2(_mm256_blendv_epi8(self.0, other.0, has_it), PhantomData)
        }

        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = match parts::<W>() {
                1 => (_mm256_unpacklo_epi32(self.0, other.0), _mm256_unpackhi_epi32(self.0, other.0)),
                _ => (_mm256_unpacklo_epi64(self.0, other.0), _mm256_unpackhi_epi64(self.0, other.0)),
            };
            let first = Avx2(_mm256_permute2x128_si256::<0x20>(low, high), PhantomData);
            [first, Avx2(_mm256_permute2x128_si256::<0x31>(low, high), PhantomData)]
        }
        fn split(self, pivot: Self) -> (Self, usize) {
            let lesser = _mm256_movemask_ps(_mm256_castsi256_ps(pivot.exceeds(self))) as u8;
            let places = _mm256_cvtepu8_epi32(_mm_loadl_epi64(SET_FIRST[usize::from(lesser)].as_ptr().cast()));
            let count = lesser.count_ones() as usize / parts::<W>();
            (Avx2(_mm256_permutevar8x32_epi32(self.0, places), PhantomData), count)
        }
    }
}

impl<W: Sortable> Avx512<W> {
    #[inline(always)]
    fn first(count: usize) -> __mmask16 {
        ((1u32 << (count * parts::<W>())) - 1) as u16
    }
}

impl<W: Sortable> Vector<W> for Avx512<W> {
    const LANES: usize = 16 / parts::<W>();

    functions! {
        fn splat(word: W) -> Self {
            let word = word.into() as i64;
            Avx512(if parts::<W>() == 1 { _mm512_set1_epi32(word as i32) } else { _mm512_set1_epi64(word) }, PhantomData)
        }

        fn load(from: *const W) -> Self {
            Avx512(_mm512_loadu_si512(from.cast()), PhantomData)
        }

        fn store(self, to: *mut W) {
            _mm512_storeu_si512(to.cast(), self.0);
        }

        fn load_first(from: *const W, count: usize) -> Self {
            Avx512(_mm512_mask_loadu_epi32(Self::splat(W::MAX).0, Self::first(count), from.cast()), PhantomData)
        }

        fn store_first(self, to: *mut W, count: usize) {
            _mm512_mask_storeu_epi32(to.cast(), Self::first(count), self.0);
        }

        fn order(self, other: Self) -> (Self, Self) {
            let (a, b) = (self.0, other.0);
            let lesser = if parts::<W>() == 1 { _mm512_min_epu32(a, b) } else { _mm512_min_epu64(a, b) };
            // Only one port compares, and the other word is what is left of the two.
            (Avx512(lesser, PhantomData), Avx512(_mm512_ternarylogic_epi32::<0x96>(a, b, lesser), PhantomData))
        }

        fn exchanged(self, bits: usize) -> Self {
            let numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let places = _mm512_xor_si512(numbers, _mm512_set1_epi32((bits * parts::<W>()) as i32));
            Avx512(_mm512_permutexvar_epi32(places, self.0), PhantomData)
        }

        fn blend(self, other: Self, bit: usize) -> Self {
            let have_it = [0xaaaa, 0xcccc, 0xf0f0, 0xff00][(bit * parts::<W>()).ilog2() as usize];
            Avx512(_mm512_mask_blend_epi32(have_it, self.0, other.0), PhantomData)
        }

        fn zip(self, other: Self) -> [Self; 2] {
            let low = match parts::<W>() {
                1 => _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
                _ => _mm512_setr_epi32(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23),
            };
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            let first = Avx512(_mm512_permutex2var_epi32(self.0, low, other.0), PhantomData);
            [first, Avx512(_mm512_permutex2var_epi32(self.0, high, other.0), PhantomData)]
        }
        fn split(self, pivot: Self) -> (Self, usize) {
            if parts::<W>() == 2 {
                let lesser = _mm512_cmplt_epu64_mask(self.0, pivot.0);
                let places = _mm512_cvtepu8_epi64(_mm_loadl_epi64(SET_FIRST[usize::from(lesser)].as_ptr().cast()));
                return (Avx512(_mm512_permutexvar_epi64(places, self.0), PhantomData), lesser.count_ones() as usize);
            }
            let lesser = _mm512_cmplt_epu32_mask(self.0, pivot.0);
            let greater = Avx512::<W>(_mm512_maskz_compress_epi32(!lesser, self.0), PhantomData).exchanged(15).0;
            (Avx512(_mm512_mask_compress_epi32(greater, lesser, self.0), PhantomData), lesser.count_ones() as usize)
        }
    }
}
