//! Converts runs of half floats with the CPU's own instructions, which Cranelift does not have.
//!
//! On x86-64, `half` makes a call for each vector, which takes as long as the whole strip. So it gets only the rest.

use half::f16;
use half::slice::HalfFloatSliceExt;

/// # Safety
/// Both must hold `count` elements, and must not overlap.
pub(super) unsafe fn widen_halves(to: *mut f32, from: *const f16, count: usize) {
    // SAFETY: this function's own condition.
    let (to, from) = unsafe { (std::slice::from_raw_parts_mut(to, count), std::slice::from_raw_parts(from, count)) };
    let done = x86::widen(to, from);
    from[done..].convert_to_f32_slice(&mut to[done..]);
}

/// # Safety
/// As for [`widen_halves`].
pub(super) unsafe fn round_to_halves(to: *mut f16, from: *const f32, count: usize) {
    // SAFETY: this function's own condition.
    let (to, from) = unsafe { (std::slice::from_raw_parts_mut(to, count), std::slice::from_raw_parts(from, count)) };
    let done = x86::round(to, from);
    to[done..].convert_from_f32_slice(&from[done..]);
}

/// Each gives the number of elements that it has converted.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use half::f16;

    #[target_feature(enable = "f16c")]
    fn each<A: Copy, B>(to: &mut [B], from: &[A], convert: impl Fn([A; 8]) -> [B; 8]) -> usize {
        to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0).for_each(|(to, &from)| *to = convert(from));
        from.len() / 8 * 8
    }

    pub fn widen(to: &mut [f32], from: &[f16]) -> usize {
        // SAFETY: the CPU is asked first, and a vector is any bytes of its size.
        let run = || unsafe {
            each(to, from, |x| transmute::<__m256, _>(_mm256_cvtph_ps(transmute::<[f16; 8], __m128i>(x))))
        };
        is_x86_feature_detected!("f16c").then(run).unwrap_or(0)
    }

    pub fn round(to: &mut [f16], from: &[f32]) -> usize {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: as above.
        let run = || unsafe {
            each(to, from, |x| transmute::<__m128i, _>(_mm256_cvtps_ph::<NEAREST>(transmute::<[f32; 8], __m256>(x))))
        };
        is_x86_feature_detected!("f16c").then(run).unwrap_or(0)
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod x86 {
    pub fn widen<A, B>(_: &mut [A], _: &[B]) -> usize {
        0
    }

    pub use widen as round;
}
