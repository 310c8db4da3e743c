//! Exponentials. Each writes its argument as `n ln(2) + r` with a whole `n`, and scales a polynomial in `r` by `2^n`.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP, EXP2, EXPM1};
use super::float::{LN_2, horner};
use crate::ir::lane::Lane;

/// An argument, as `n ln(2) + r`.
pub struct Reduced<'a> {
    /// Has `n`, plus the bias that was asked for, in its low bits.
    pub biased: Lane<'a>,
    /// At most `ln(2) / 2` in magnitude.
    pub r: Lane<'a>,
}

/// Reduces `sign * x`, and gives `sign * r`, so that a negation costs nothing.
pub fn reduce(x: Lane<'_>, sign: f64, bias: i64) -> Reduced<'_> {
    let rounder = x.rounder() + bias as f64;
    let biased = x.mul_add(sign * LOG2_E, rounder);
    let (n, (head, tail)) = (biased - rounder, LN_2.short_parts(x));
    Reduced { biased, r: n.neg_mul_add(sign * tail, n.neg_mul_add(sign * head, x)) }
}

/// `factor * exp(sign * r)` for a reduced `r`, with the shortest polynomial that keeps 2 ULP. Both the sign and the
/// factor, a power of two, go into the coefficients.
pub fn quick_exp(r: Lane<'_>, sign: f64, factor: f64) -> Lane<'_> {
    let mut terms = vec![1.0];
    if r.has_fma() {
        terms.extend(EXP.terms(r));
    } else {
        terms.extend([1.0].into_iter().chain(EXPM1.terms(r)));
    }
    horner(r, terms.iter().enumerate().map(|(power, term)| term * factor * sign.powi(power as i32)))
}

/// `exp(r) - 1` for a reduced `r`.
pub fn small_expm1(r: Lane<'_>) -> Lane<'_> {
    (r * EXPM1.at(r)).mul_add(r, r)
}

/// `value * 2^n`, where `biased` has `n` plus twice the exponent's bias in its low bits. Without an instruction
/// for it, the power comes as two factors, so that the product overflows and underflows as it should.
pub fn scale<'a>(value: Lane<'a>, biased: Lane<'a>) -> Lane<'a> {
    if value.lanes.features.scale {
        return value.scale(biased - (value.rounder() + 2.0 * value.exponent_bias() as f64));
    }
    let half = biased.to_bits() >> 1;
    value * half.low_bits_as_exponent() * (biased.to_bits() - half).low_bits_as_exponent()
}

/// `exp(x + tail)`, for a tiny `tail`, as the two arguments of [`scale`]. Little but the last addition rounds, so a
/// result that a float can hold comes out exactly.
pub fn precise_exp<'a>(x: Lane<'a>, tail: Lane<'a>) -> (Lane<'a>, Lane<'a>) {
    let rounder = x.rounder() + 2.0 * x.exponent_bias() as f64;
    let biased = x.mul_add(LOG2_E, rounder);
    let (n, (ln_2, ln_2_tail)) = (biased - rounder, LN_2.short_parts(x));
    let (r_head, r_tail) = (n.neg_mul_add(ln_2, x), n.neg_mul_add(ln_2_tail, tail));
    let (r, linear) = (r_head + r_tail, r_head + 1.0);
    let lost = r_head - (linear - 1.0) + r_tail;
    (linear + (r * EXPM1.at(r)).mul_add(r, lost), biased)
}

/// Past this magnitude `exp` is 0 or infinite by far, and [`scale`] still has room.
pub fn saturation(x: Lane<'_>) -> f64 {
    x.by_width(160.0, 1400.0)
}

/// Within 2 ULP.
pub(crate) fn exp(x: Lane<'_>) -> Lane<'_> {
    if x.lanes.features.is_scalar {
        return scalar_exp(x);
    }
    let Reduced { biased, r } = reduce(x.within(saturation(x)), 1.0, 2 * x.exponent_bias());
    scale(quick_exp(r, 1.0, 1.0), biased)
}

/// The same bits, sooner: where the result is a normal float, nothing waits for a clamp or for a second factor.
fn scalar_exp(x: Lane<'_>) -> Lane<'_> {
    let is_extreme = !x.abs().lt(x.by_width(80.0, 700.0));
    let Reduced { biased, r } = reduce(x.or_else(is_extreme, || x.within(saturation(x))), 1.0, 2 * x.exponent_bias());
    let (value, power) = (quick_exp(r, 1.0, 1.0), (biased.to_bits() - x.exponent_bias()).low_bits_as_exponent());
    (value * power).or_else(is_extreme, || scale(value, biased))
}

/// The same bits as [`exp`] for an `x` that is not positive, such as `x - max(x)`, in fewer instructions. Half the
/// range needs one clamp and one scale: the coefficients hold the part of `2^n` that would make the scale subnormal.
pub(crate) fn exp_nonpositive(x: Lane<'_>) -> Lane<'_> {
    const HEADROOM: i32 = 80;
    let bias = x.exponent_bias() + i64::from(HEADROOM);
    let Reduced { biased, r } = reduce(x.at_least(x.by_width(-140.0, -763.0)), 1.0, bias);
    quick_exp(r, 1.0, 2f64.powi(-HEADROOM)) * biased.low_bits_as_exponent()
}

/// The reduction is exact, and so is the result for a whole `x`. Within 2 ULP.
pub(crate) fn exp2(x: Lane<'_>) -> Lane<'_> {
    let x = x.within(saturation(x));
    let rounder = x.rounder() + 2.0 * x.exponent_bias() as f64;
    let biased = x + rounder;
    let r = x - (biased - rounder);
    scale(EXP2.at(r).mul_add(r, 1.0), biased)
}

/// `2^n expm1(r) + (2^n - 1)`, computed at half its size because `2^n` may overflow. Within 4 ULP.
pub(crate) fn expm1(x: Lane<'_>) -> Lane<'_> {
    let clamped = x.at_least(-40.0).at_most(x.by_width(89.0, 710.0));
    let Reduced { biased, r } = reduce(clamped, 1.0, x.exponent_bias() - 1);
    let half_scale = biased.low_bits_as_exponent();
    let half = half_scale.mul_add(small_expm1(r), half_scale - 0.5);
    // Halving would cost a subnormal its last bit, and the sum would cost -0 its sign.
    x.abs().lt(1e-20).select(x, half + half)
}
