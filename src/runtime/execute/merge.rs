//! Combines two lists of partial results, place by place.

use crate::base::widest::in_wide_vectors;
use std::ops::{Add, Mul};

use half::{bf16, f16};

use crate::base::tensor::DType;
use crate::ir::graph::Monoid;

/// The best that a search has found so far. The greater of two is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub(super) struct Best {
    pub key: i64,
    pub index: std::cmp::Reverse<i64>,
}

/// A float as an integer in the same order, with the zeros equal and a NaN above all.
pub(super) fn ordered(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value.is_nan() {
        i64::MAX
    } else if value < 0.0 {
        -magnitude
    } else {
        magnitude
    }
}

/// # Safety
/// Both addresses must hold `count` elements of `T`, and not overlap.
#[inline(always)]
pub(super) unsafe fn each<T: Copy>(totals: *mut u8, others: *const u8, count: usize, merge: impl Fn(T, T) -> T) {
    // SAFETY: this function's own condition.
    let (totals, others) = unsafe {
        (
            std::slice::from_raw_parts_mut(totals.cast::<T>(), count),
            std::slice::from_raw_parts(others.cast::<T>(), count),
        )
    };
    totals.iter_mut().zip(others).for_each(|(total, &other)| *total = merge(*total, other));
}

/// # Safety
/// As for [`each`], with elements of `dtype`.
pub(super) unsafe fn combine(monoid: Monoid, dtype: DType, totals: *mut u8, others: *const u8, count: usize) {
    in_wide_vectors(
        #[inline(always)]
        // SAFETY: this function's own condition.
        || unsafe { combine_typed(monoid, dtype, totals, others, count) },
    );
}

#[inline(always)]
unsafe fn combine_typed(monoid: Monoid, dtype: DType, totals: *mut u8, others: *const u8, count: usize) {
    macro_rules! typed {
        ($type:ty, $add:ident, $multiply:ident) => {{
            let is_nan = |value: $type| value.partial_cmp(&value).is_none();
            let (greater, less) =
                (|a, b| if (a > b) | is_nan(a) { a } else { b }, |a, b| if (a < b) | is_nan(a) { a } else { b });
            // SAFETY: the condition of `combine`.
            unsafe {
                match monoid {
                    Monoid::Sum => each(totals, others, count, <$type>::$add),
                    Monoid::Product => each(totals, others, count, <$type>::$multiply),
                    Monoid::Max => each::<$type>(totals, others, count, greater),
                    Monoid::Min | Monoid::First => each::<$type>(totals, others, count, less),
                }
            }
        }};
    }
    match dtype {
        DType::Bool | DType::U8 => typed!(u8, wrapping_add, wrapping_mul),
        DType::U16 => typed!(u16, wrapping_add, wrapping_mul),
        DType::U32 => typed!(u32, wrapping_add, wrapping_mul),
        DType::U64 => typed!(u64, wrapping_add, wrapping_mul),
        DType::I8 => typed!(i8, wrapping_add, wrapping_mul),
        DType::I16 => typed!(i16, wrapping_add, wrapping_mul),
        DType::I32 => typed!(i32, wrapping_add, wrapping_mul),
        DType::I64 => typed!(i64, wrapping_add, wrapping_mul),
        DType::F16 => typed!(f16, add, mul),
        DType::BF16 => typed!(bf16, add, mul),
        DType::F32 => typed!(f32, add, mul),
        DType::F64 => typed!(f64, add, mul),
        DType::C64 | DType::C128 => unreachable!("complex values are split before fusion"),
    }
}
