//! Vectors in our own Rust code, where its compiler would not find the best ones alone.

/// Runs `body`, which should be `#[inline(always)]`, compiled for AVX2 if this CPU has that.
#[inline(always)]
pub(crate) fn in_wide_vectors<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has just said that it has the feature.
        return unsafe { with_avx2(body) };
    }
    body()
}

/// A bit for each byte, which is set unless that is 0.
#[inline]
pub(crate) fn nonzero_bytes(bytes: &[u8; 64]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    let sixteen = |bytes: &[u8; 16]| {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_setzero_si128};
        // SAFETY: every x86-64 CPU has SSE2, and it loads those 16 bytes.
        !unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(bytes.as_ptr().cast()), _mm_setzero_si128())) }
            as u16
    };
    #[cfg(not(target_arch = "x86_64"))]
    let sixteen = |bytes: &[u8; 16]| {
        // The product gathers the lowest bit of each byte in its highest.
        let eight = |bytes: &[u8; 8]| {
            u64::from_le_bytes(bytes.map(|byte| byte.min(1))).wrapping_mul(0x0102_0408_1020_4080) >> 56
        };
        bytes.as_chunks().0.iter().rev().fold(0, |bits, bytes| bits << 8 | eight(bytes) as u16)
    };
    bytes.as_chunks().0.iter().rev().fold(0, |bits, bytes| bits << 16 | u64::from(sixteen(bytes)))
}
