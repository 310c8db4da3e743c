//! Roots and `hypot`.

use super::float::horner;
use crate::ir::lane::Lane;

/// A square root and a division. Within 2 ULP.
pub(crate) fn rsqrt(x: Lane<'_>) -> Lane<'_> {
    1.0 / x.sqrt()
}

/// Exact for a cube. Within 2 ULP.
pub(crate) fn cbrt(x: Lane<'_>) -> Lane<'_> {
    cbrt_of_normal(x).or_else(x.abs().is_irregular(), || {
        let lift = 1.0 / x.negligible().sqrt();
        let lifted = cbrt_of_normal(x * lift.powi(3)) * (1.0 / lift);
        // Zero comes out right, and an infinity is its own root.
        x.abs().lt(1.0).select(lifted, x)
    })
}

/// Guesses `y = x^(-1/3)` from the bits of `x`, which are nearly its logarithm. With `e = 1 - x y^3`, the truth is
/// `y (1 - e)^(-1/3)` and the root is `x y^2 (1 - e)^(-2/3)`: one binomial series improves `y`, and one gives the root.
fn cbrt_of_normal(x: Lane<'_>) -> Lane<'_> {
    // The leading bits become a whole float, so that one product divides them by -3. The offset centres the error of
    // the guess, which is then under 3.5%.
    let (shift, whole) = (x.ty.bits() - x.mantissa_bits(), x.first_without_fraction());
    let leading = (x.abs().to_bits() >> shift).as_float() | whole;
    let one = (x.exponent_bias() as f64 - 0.0497) * whole / f64::from(1 << shift);
    let guess = leading.mul_add(-1.0 / 3.0, (whole + one) * (4.0 / 3.0));
    let y = (guess.to_bits() << shift).as_float().times_sign_of(x);

    let e = (x * y).neg_mul_add(y * y, 1.0);
    let y = (y * e).mul_add(horner(e, [1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0].into_iter()), y);
    let root = x * y * y;
    let e = root.neg_mul_add(y, 1.0);
    (root * e).mul_add(horner(e, [2.0 / 3.0, 5.0 / 9.0, 40.0 / 81.0].into_iter().take(x.by_width(1, 3))), root)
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
