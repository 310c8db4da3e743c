//! The error function and its complement.

use super::coefficients::{ERF_ABOVE, ERF_BELOW, ERFC};
use super::exp::{precise_exp, scale};
use crate::ir::lane::Lane;

/// `3 / cbrt(4) - 1`, with which the cubic `t + t (CUBIC - t^2)` peaks at 1.
const CUBIC: f64 = 0.889_881_574_842_309_8;

/// One rational function `t`, passed through a cubic whose flat top is at 1. Where `erf` levels off, the cubic
/// squares the error of `t`: so a low degree is enough, and the limit is exact. Within 4 ULP.
pub(crate) fn erf(x: Lane<'_>) -> Lane<'_> {
    let x = x.within(x.by_width(3.95, 5.95));
    let z = x.square();
    let t = x * ERF_ABOVE.at(z) / ERF_BELOW.at(z);
    let value = t.mul_add(t.neg_mul_add(t, CUBIC), t);
    if x.has_fma() { value } else { value.within(1.0) }
}

/// `exp(-a^2) (1 + P(t)) / (1 + 2 a)` of the magnitude `a`, with `t = (a - 4) / (a + 4)`: the form of Shepherd and
/// Laframboise (1981). The square and both quotients are corrected for their rounding. Within 4 ULP.
pub(crate) fn erfc(x: Lane<'_>) -> Lane<'_> {
    // Near 0 and below -6 the result no longer moves, and the exponential's terms would be subnormal.
    let a = x.at_least(-6.0).abs().at_least(x.negligible()).at_most(x.by_width(12.0, 28.0));
    let reciprocal = 1.0 / (a + 4.0);
    let rough = reciprocal.neg_mul_add(8.0, 1.0);
    let t = rough.mul_add(a, (rough + 1.0).mul_sub(4.0, a)).neg_mul_add(reciprocal, rough);

    let (p, divisor) = (ERFC.at(t), a.mul_add(2.0, 1.0));
    let reciprocal = 1.0 / divisor;
    let rough = p.mul_add(reciprocal, reciprocal);
    let excess = a.mul_sub(2.0, divisor - 1.0).mul_add(rough, rough.product_minus(divisor, a.constant(1.0)) - p);
    let scaled = excess.neg_mul_add(reciprocal, rough);

    let exponent = a * -a;
    let (decay, biased) = precise_exp(exponent, a.product_minus(-a, exponent));
    let tail = scale(scaled * decay, biased);
    x.lt(0.0).select(2.0 - tail, tail)
}
