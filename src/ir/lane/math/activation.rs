//! The activation functions of neural networks, and `logaddexp`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::coefficients::LOG_TO_2;
use super::erf;
use super::exp::{Reduced, exp_nonpositive, quick_exp, reduce};
use crate::ir::lane::Lane;

/// `1 + exp(-x)`. One scale is enough: where it overflows, the reciprocal is subnormal and may be 0.
fn one_plus_exp_of_minus(x: Lane<'_>) -> Lane<'_> {
    let clamped = x.at_least(x.by_width(-89.0, -710.0)).at_most(40.0);
    let Reduced { biased, r } = reduce(clamped, -1.0, x.exponent_bias());
    quick_exp(r, -1.0, 1.0).mul_add(biased.low_bits_as_exponent(), 1.0)
}

/// `1 / (1 + exp(-x))`. Within 4 ULP, but a subnormal result may be 0.
pub(crate) fn sigmoid(x: Lane<'_>) -> Lane<'_> {
    1.0 / one_plus_exp_of_minus(x)
}

/// `x / (1 + exp(-x))`. Within 4 ULP, but 0 where `exp(x)` is subnormal.
pub(crate) fn silu(x: Lane<'_>) -> Lane<'_> {
    x / one_plus_exp_of_minus(x)
}

/// `x (1 + erf(x / sqrt(2))) / 2`. Within 4 ULP of the result or of 1, whichever is larger.
pub(crate) fn gelu(x: Lane<'_>) -> Lane<'_> {
    x * erf(x * FRAC_1_SQRT_2).mul_add(0.5, 0.5)
}

/// `log(1 + exp(-|x|))`. The sum is at most 2, so the logarithm needs no reduction.
fn log1p_of_decay(x: Lane<'_>) -> Lane<'_> {
    let t = exp_nonpositive(x | x.sign_bit());
    let s = t / (t + 2.0);
    let z = s.square();
    s.neg_mul_add(z.neg_mul_add(LOG_TO_2.at(z), t), t)
}

/// `max(x, 0) + log(1 + exp(-|x|))`. Within 4 ULP.
pub(crate) fn softplus(x: Lane<'_>) -> Lane<'_> {
    x.max(0.0) + log1p_of_decay(x.at_most(40.0))
}

/// `max(x, y) + log(1 + exp(-|x - y|))`. Within 4 ULP of the result or of 1, whichever is larger.
pub(crate) fn logaddexp<'a>(x: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    // Equal infinities are no distance apart.
    let (larger, distance) = (x.max(y), x.ne(y).select(x - y, 0.0).abs());
    // A logarithm that would be subnormal counts only where it is the whole result.
    let is_lost = distance.gt(x.by_width(86.0, 707.0)) & larger.ne(0.0);
    larger + log1p_of_decay(is_lost.select(x.constant(f64::INFINITY), distance))
}
