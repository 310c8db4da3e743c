//! Logarithms. Each writes its argument as `2^e (1 + f)`, and takes `log(1 + f)` as `2 atanh(f / (2 + f))`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

use super::coefficients::LOG;
use super::float::{LN_2, Real, horner};
use crate::ir::lane::{Lane, Ty};

/// A positive, finite number as `2^e m`, with `m` between `sqrt(1/2)` and `sqrt(2)`.
pub struct Split<'a> {
    pub e: Lane<'a>,
    pub m: Lane<'a>,
}

impl<'a> Split<'a> {
    pub fn of(x: Lane<'a>) -> Self {
        let shift = i64::from(x.mantissa_bits());
        let normalised = (x * x.first_without_fraction()).to_bits() - (shift << shift);
        Self::of_bits(x.lt(x.smallest_normal()).select(normalised, x.to_bits()))
    }

    pub fn of_normal(x: Lane<'a>) -> Self {
        Self::of_bits(x.to_bits())
    }

    /// From the bits of a normal float, whose exponent field may have gone below zero.
    fn of_bits(bits: Lane<'a>) -> Self {
        let (shift, least) = (bits.mantissa_bits(), bits.bits_of(FRAC_1_SQRT_2));
        let offset = bits - least;
        let m = ((offset & ((1i64 << shift) - 1)) + least).as_float();
        if bits.ty == Ty::I32 {
            return Split { e: offset.sar(shift).convert(Ty::F32), m };
        }
        // Flipping the top bit of the signed exponent adds 2,048; the other bits make it the mantissa of a float.
        let base = m.first_without_fraction() + 2048.0;
        Split { e: ((offset >> shift) ^ bits.bits_of(base)).as_float() - base, m }
    }
}

/// `s` and `w` such that `factor * log(1 + f) = factor * f - s w`. The exact `f` leads, so the rounding of the
/// quotient barely counts. The factor goes into the constants.
fn correction(f: Lane<'_>, factor: f64) -> (Lane<'_>, Lane<'_>) {
    let s = f / if factor == 1.0 { f + 2.0 } else { f.mul_add(1.0 / factor, 2.0 / factor) };
    let z = s.square();
    let terms = LOG.terms(f).enumerate().map(|(power, term)| term / factor.powi(2 * power as i32 + 2));
    (s, z.neg_mul_add(horner(z, terms), f))
}

/// `log(2^e (1 + f))`.
fn assemble<'a>(e: Lane<'a>, f: Lane<'a>) -> Lane<'a> {
    let (s, w) = correction(f, 1.0);
    if e.has_fma() {
        return e.mul_add(LN_2.0, s.neg_mul_add(w, f));
    }
    let (head, tail) = LN_2.short_parts(e);
    e * head + (f - (s * w - e * tail))
}

/// `value`, or the logarithm of an `x` that is not positive and finite.
pub fn with_special_values<'a>(value: Lane<'a>, x: Lane<'a>) -> Lane<'a> {
    let not_positive = x.constant(f64::NEG_INFINITY).nan_where(x.lt(0.0));
    x.le(0.0).select(not_positive, x.lt(f64::INFINITY).select(value, x))
}

/// The logarithm that `of_parts` gives for a positive, finite number. Only a positive, normal one goes the quick way.
fn logarithm<'a>(x: Lane<'a>, of_parts: impl Fn(Split<'a>) -> Lane<'a>) -> Lane<'a> {
    of_parts(Split::of_normal(x)).or_else(x.is_irregular(), || with_special_values(of_parts(Split::of(x)), x))
}

/// Within 2 ULP.
pub(crate) fn log(x: Lane<'_>) -> Lane<'_> {
    logarithm(x, |Split { e, m }| assemble(e, m - 1.0))
}

/// `factor * log(m) + extra`, for a small `extra`, with little more than one rounding.
fn scaled_log<'a>(m: Lane<'a>, factor: Real, extra: Option<Lane<'a>>) -> Lane<'a> {
    let f = m - 1.0;
    let ((s, w), (head, tail)) = (correction(f, factor.0), factor.parts(m));
    let small = s.neg_mul_add(w, extra.map_or_else(|| f * tail, |extra| f.mul_add(tail, extra)));
    if m.has_fma() { f.mul_add(head, small) } else { f * head + (f.product_minus(head, f * head) + small) }
}

/// Exact for a power of two. Within 2 ULP.
pub(crate) fn log2(x: Lane<'_>) -> Lane<'_> {
    logarithm(x, |Split { e, m }| scaled_log(m, Real(LOG2_E, 2.0355273740931033e-17), None) + e)
}

/// Exact for a power of ten. Within 4 ULP.
pub(crate) fn log10(x: Lane<'_>) -> Lane<'_> {
    let (head, tail) = Real(LOG10_2, -2.8037281277851704e-18).short_parts(x);
    logarithm(x, |Split { e, m }| e.mul_add(head, scaled_log(m, Real(LOG10_E, 1.098319650216765e-17), Some(e * tail))))
}

/// `log(1 + x)`, plus `ln(2)` where `doubled` is set. What the sum rounds away is put back into `f`.
pub fn log_of_sum<'a>(x: Lane<'a>, doubled: Option<Lane<'a>>) -> Lane<'a> {
    let sum = x + 1.0;
    let Split { e, m } = Split::of_normal(sum);
    // This is 2^-e, except for the largest exponents, where nothing was lost and 0 serves.
    let unscale = (m.to_bits() - sum.to_bits() + x.bits_of(1.0)).as_float().max(0.0);
    let f = (x - (sum - 1.0)).mul_add(unscale, m - 1.0);
    let e = doubled.map_or(e, |doubled| e + doubled.select(x.constant(1.0), 0.0));
    let value = assemble(e, f);
    value.or_else(sum.is_irregular(), || with_special_values(value, sum))
}

/// Within 4 ULP.
pub(crate) fn log1p(x: Lane<'_>) -> Lane<'_> {
    log_of_sum(x, None) | (x & x.sign_bit())
}
