//! Roots and `hypot`.

use super::{exp2, log2};
use crate::lane::Lane;

/// A square root and a division. Within 2 ULP.
pub(crate) fn rsqrt(x: Lane<'_>) -> Lane<'_> {
    1.0 / x.sqrt()
}

/// `2^(log2(|x|) / 3)`, then one step of Newton's method. Within 2 ULP.
pub(crate) fn cbrt(x: Lane<'_>) -> Lane<'_> {
    let a = x.abs();
    let guess = exp2(log2(a) * (1.0 / 3.0));
    let root = (a / (guess * guess) - guess).mul_add(1.0 / 3.0, guess);
    // The step makes a NaN of 0 and of infinity, which are their own roots.
    root.is_nan().select(x, root.times_sign_of(x))
}

/// Scales by the exponent of the larger side, so that no square overflows or underflows. Within 2 ULP.
pub(crate) fn hypot<'a>(x: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    let (a, b) = (x.abs(), y.abs());
    let exponent_field = x.constant(f64::INFINITY);
    // The operands' orders differ, so that a NaN on either side reaches the sum.
    let (larger, smaller) = (a.max(b), b.min(a));
    let scale = (larger & exponent_field).max(x.smallest_normal()).min(1.0 / x.smallest_normal());
    let unscale = (scale.to_bits().constant(2 * x.bits_of(1.0)) - scale.to_bits()).as_float();
    let (u, v) = (larger * unscale, smaller.zero_where(smaller.vanishes_beside(larger)) * unscale);
    // An infinite side wins even over a NaN.
    (a.eq(f64::INFINITY) | b.eq(f64::INFINITY)).select(exponent_field, u.mul_add(u, v * v).sqrt() * scale)
}
