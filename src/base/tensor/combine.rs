//! The arithmetic of totals, on each element type.

use half::{bf16, f16};

use super::Element;

/// Integers wrap, `bool`s act as in NumPy, and a NaN wins a comparison.
pub(crate) trait Combine: Element {
    fn plus(self, other: Self) -> Self;

    fn times(self, other: Self) -> Self;

    #[inline]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.partial_cmp(&self).is_none() { self } else { other }
    }

    #[inline]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.partial_cmp(&self).is_none() { self } else { other }
    }
}

macro_rules! combine {
    ($($($type:ty),+ => $plus:path, $times:path;)+) => {$($(
        impl Combine for $type {
            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+)+};
}

combine! {
    bool => std::ops::BitOr::bitor, std::ops::BitAnd::bitand;
    i8, i16, i32, i64, u8, u16, u32, u64 => Self::wrapping_add, Self::wrapping_mul;
    f16, bf16, f32, f64 => std::ops::Add::add, std::ops::Mul::mul;
}
