//! The exact remainder of floats.

use super::host::symbol;
use crate::ir::lane::{Lane, Ty};

/// C's `fmod`, exactly. The truncated quotient is right or one too large, and either way the remainder that it leaves
/// is a float. Quotients with more bits than the product can keep take a longer way.
pub(crate) fn fmod<'a>(x: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    if x.ty == Ty::F32 && !x.has_fma() {
        return fmod(x.convert(Ty::F64), y.convert(Ty::F64)).convert(Ty::F32);
    }
    let b = y.abs();
    // A quotient below 1 is not needed, and could be subnormal.
    let a = b.max(x.abs());
    let quotient = (a / b).trunc();
    let excess = quotient.product_minus(b, a);
    let short = excess.gt(0.0).select(b, 0.0) - excess;
    let signed = |remainder: Lane<'a>| x.abs().lt(b).select(x, remainder.times_sign_of(x));
    if !x.has_fma() {
        return signed(short).or_call(quotient.ge(f64::from(1 << 24)), &symbol("fmod", x), &[x, y]);
    }
    let long = || if x.ty == Ty::F32 { by_long_division(a, b, y.known_float()) } else { by_squaring(a, b) };
    signed(short.or_else(quotient.ge(x.first_without_fraction()), long))
}

/// From a remainder of either sign.
fn least_positive<'a>(rest: Lane<'a>, divisor: Lane<'a>) -> Lane<'a> {
    rest + rest.lt(0.0).select(divisor, 0.0)
}

/// `a % b` for `f32`. In `f64`, each step takes 51 bits off the quotient, and the divisor is so short that what is left
/// is exact. A `known` divisor needs only the steps that the largest dividend takes.
fn by_long_division<'a>(a: Lane<'a>, b: Lane<'a>, known: Option<f64>) -> Lane<'a> {
    let least_divisor = known.map_or(0.0, f64::abs).max(f32::from_bits(1).into());
    let steps = ((f64::from(f32::MAX) / least_divisor).log2() / 51.0) as usize + 1;
    let divisor = b.convert(Ty::F64);
    let reciprocal = 1.0 / divisor;
    let rest = (0..steps).fold(a.convert(Ty::F64), |rest, _| (rest * reciprocal).rint().neg_mul_add(divisor, rest));
    least_positive(rest, divisor).convert(Ty::F32)
}

/// `a % b` for `f64`, where long division could take 40 steps. With the mantissas `m` and `n` as whole numbers, this is
/// `m 2^k % n`, and the power comes by squaring modulo `n`.
fn by_squaring<'a>(a: Lane<'a>, b: Lane<'a>) -> Lane<'a> {
    const SQUARINGS: u32 = 4;
    let (unit, shift) = (a.first_without_fraction(), a.mantissa_bits());
    let is_subnormal = b.lt(b.smallest_normal());
    let normal = b * is_subnormal.select(b.constant(unit), 1.0);
    let mantissa = |x: Lane<'a>| (x & x.with_bits((1 << shift) - 1)) | unit;
    let exponent = |x: Lane<'a>| x.to_bits() >> shift;
    let k = exponent(a) - exponent(normal) + is_subnormal.select(a.to_bits().constant(i64::from(shift)), 0);
    let two_to = |count: Lane<'a>| (count + a.exponent_bias()).low_bits_as_exponent();

    let n = mantissa(normal);
    let reciprocal = 1.0 / n;
    // Remainders of either sign are at most `n / 2`, which keeps the quotient of a product within the rounder's reach.
    let reduce = |x: Lane<'a>| (x.mul_add(reciprocal, a.rounder()) - a.rounder()).neg_mul_add(n, x);
    let multiply = |x: Lane<'a>, y: Lane<'a>| reduce(reduce(x * y) + x.mul_sub(y, x * y));
    // This is up to 2^131. The remainder of a true division is exact, however large the quotient.
    let root = two_to(k >> SQUARINGS);
    let root = reduce((root / n).rint().neg_mul_add(n, root));
    let power = (0..SQUARINGS).fold(root, |power, _| multiply(power, power));
    let rest = least_positive(multiply(power, reduce(mantissa(a) * two_to(k & ((1 << SQUARINGS) - 1)))), n);

    let scale = is_subnormal.select(b.constant(1.0 / (unit * unit)), 1.0 / unit);
    (rest * scale * (normal & f64::INFINITY)).nan_where(a.eq(f64::INFINITY) | b.eq(0.0))
}
