//! The hyperbolic functions and their inverses.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXPM1, TANH};
use super::exp::{Reduced, reduce, saturation, scale, small_expm1};
use super::float::{LN_2, horner};
use super::log::log_of_sum;
use crate::ir::lane::Lane;

/// `exp(|x|) / 2`, which is finite a little further than `exp` is.
fn half_exp(x: Lane<'_>) -> Lane<'_> {
    let Reduced { biased, r } = reduce(x.abs().at_most(saturation(x)), 1.0, 2 * x.exponent_bias() - 1);
    scale(small_expm1(r) + 1.0, biased)
}

/// The addition formula on `x = n ln(2) + r`: the first part's `sinh` and `cosh` are sums of two powers of two, and the
/// second's are the odd and the even terms of `exp`. Within 4 ULP.
pub(crate) fn sinh(x: Lane<'_>) -> Lane<'_> {
    let Reduced { biased, r } = reduce(x, 1.0, x.exponent_bias() - 1);
    let rising = biased.low_bits_as_exponent();
    let falling = (rising.to_bits().constant(2 * x.bits_of(0.5)) - rising.to_bits()).as_float();
    let z = r.square();
    let terms = |first: usize| z * horner(z, EXPM1.terms(r).skip(first).step_by(2));
    // Subtracting the negative of the first part keeps the sign of a zero.
    let (minus, plus) = (falling - rising, falling + rising);
    let value = plus.mul_sub(r.mul_add(terms(1), r), minus.mul_add(terms(0), minus));
    value.or_else(x.abs().gt(x.by_width(86.0, 707.0)), || half_exp(x).times_sign_of(x))
}

/// Within 4 ULP.
pub(crate) fn cosh(x: Lane<'_>) -> Lane<'_> {
    let half = half_exp(x);
    // The smaller term stops counting long before it would be subnormal.
    half + 0.25 / half.at_most(1.0 / x.negligible())
}

/// The addition formula on `x = n ln(2) / 2 + r`: the first part's `tanh` is `(2^n - 1) / (2^n + 1)`, and the
/// second's is a short polynomial. Within 4 ULP.
pub(crate) fn tanh(x: Lane<'_>) -> Lane<'_> {
    let x = x.within(20.0);
    let rounder = x.rounder() + x.exponent_bias() as f64;
    let biased = x.mul_add(2.0 * LOG2_E, rounder);
    let n = biased - rounder;
    // The error of one rounded constant grows with n, but the slope of tanh falls far faster.
    let r = n.neg_mul_add(LN_2.0 / 2.0, x);
    let z = r.square();
    let t = r * TANH.at(z).mul_add(z, 1.0);
    let power = biased.low_bits_as_exponent();
    let (minus, plus) = (1.0 - power, power + 1.0);
    t.mul_sub(plus, minus) / t.neg_mul_add(minus, plus)
}

/// Where `a` is so large that the inverse functions are `log(2 a)`, and `1 + a` is as good as `a`.
fn is_huge(a: Lane<'_>) -> Lane<'_> {
    a.gt(a.first_without_fraction())
}

/// `log1p(a + a^2 / (1 + sqrt(1 + a^2)))` of the magnitude `a`. Within 4 ULP.
pub(crate) fn arcsinh(x: Lane<'_>) -> Lane<'_> {
    let a = x.abs();
    let excess = a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a);
    log_of_sum(is_huge(a).select(a, excess), Some(is_huge(a))).times_sign_of(x)
}

/// `log1p(t + sqrt(t^2 + 2 t))` of `t = x - 1`. Within 4 ULP.
pub(crate) fn arccosh(x: Lane<'_>) -> Lane<'_> {
    let t = x - 1.0;
    let excess = t + t.mul_add(t, t + t).sqrt();
    log_of_sum(is_huge(x).select(x, excess), Some(is_huge(x))).nan_where(x.lt(1.0))
}

/// `log1p(2 a / (1 - a)) / 2` of the magnitude `a`. Within 4 ULP.
pub(crate) fn arctanh(x: Lane<'_>) -> Lane<'_> {
    let a = x.abs();
    (log_of_sum((a + a) / (1.0 - a), None) * 0.5).times_sign_of(x)
}
