//! Sine, cosine and tangent. Each subtracts a multiple of pi in pieces; only huge arguments go to the host.

use std::f64::consts::{FRAC_1_PI, PI};

use super::coefficients::{SIN, TAN_ABOVE, TAN_BELOW};
use super::host::symbol;
use crate::lane::{Lane, Ty};

// Pi as sums of positive pieces, so that subtracting no multiple of them keeps a -0.
#[allow(clippy::approx_constant)]
const PI_IN_F32: [f64; 3] = [3.141592502593994, 1.5099578831723193e-07, 1.078060505991553e-14];
const PI_IN_F64: [f64; 3] = [PI, 1.224646799147353e-16, 2.1657133478438278e-32];
/// All but the last have at most 30 bits, so their multiples are exact without FMA.
const PI_IN_SHORT_F64: [f64; 4] =
    [3.141592651605606, 1.9841871583270443e-09, 1.03403659577805e-18, 5.80771194795872e-28];

/// `x - n * unit * pi`, accurate even where it nearly cancels. `unit` is a power of two. `f32` needs FMA.
fn reduce<'a>(x: Lane<'a>, n: Lane<'a>, unit: f64) -> Lane<'a> {
    let pieces: &[f64] = if x.has_fma() { x.by_width(&PI_IN_F32, &PI_IN_F64) } else { &PI_IN_SHORT_F64 };
    pieces.iter().fold(x, |rest, piece| n.neg_mul_add(piece * unit, rest))
}

/// `value`, or the host's `function` where `x` is too large. In `f32` that is past `2^reach`, where the rounded
/// quotient leaves a remainder outside the polynomial's interval; in `f64` the pieces of pi set the limit.
fn or_host<'a>(value: Lane<'a>, function: &str, x: Lane<'a>, reach: u32) -> Lane<'a> {
    let limit = 1u64 << x.by_width(reach, if x.has_fma() { 40 } else { 22 });
    value.or_call(x.abs().gt(limit as f64), &symbol(function, x), &[x])
}

/// The sign bit, where the whole number in the low bits of `rounded` is odd.
fn sign_if_odd(rounded: Lane<'_>) -> Lane<'_> {
    (rounded.to_bits() << (rounded.ty.bits() - 1)).as_float()
}

/// `sin(x - n pi)`, negated where `sign` is -0. The clamp keeps rounding from passing 1, since callers go on to
/// `arcsin` or `sqrt(1 - s * s)`.
fn sine<'a>(x: Lane<'a>, n: Lane<'a>, sign: Lane<'a>) -> Lane<'a> {
    if x.ty == Ty::F32 && !x.has_fma() {
        let wide = |lane: Lane<'a>| lane.convert(Ty::F64);
        return sine(wide(x), wide(n), wide(sign)).convert(Ty::F32);
    }
    let r = reduce(x, n, 1.0);
    let z = r * r;
    ((r ^ sign) * SIN.at(z).mul_add(z, 1.0)).within(1.0)
}

/// One polynomial over half a period. Within 4 ULP.
pub(crate) fn sin(x: Lane<'_>) -> Lane<'_> {
    let rounded = x.mul_add(FRAC_1_PI, x.rounder());
    or_host(sine(x, rounded - x.rounder(), sign_if_odd(rounded)), "sin", x, 20)
}

/// The polynomial of [`sin`], around the nearest odd multiple of `pi / 2`. Within 4 ULP.
pub(crate) fn cos(x: Lane<'_>) -> Lane<'_> {
    let rounded = x.mul_add(FRAC_1_PI, 0.5) + x.rounder();
    or_host(sine(x, rounded - x.rounder() - 0.5, sign_if_odd(rounded)), "cos", x, 20)
}

/// A rational function around the nearest multiple of `pi / 2`, upside down for an odd one. Within 4 ULP. Without
/// FMA its roundings could pass that, so every lane goes to the host.
pub(crate) fn tan(x: Lane<'_>) -> Lane<'_> {
    if !x.has_fma() {
        return x.lanes.call(&symbol("tan", x), &[x], x.ty, None);
    }
    let a = x.abs();
    let rounded = a.mul_add(2.0 * FRAC_1_PI, x.rounder());
    let r = reduce(a, rounded - x.rounder(), 0.5);
    let z = r * r;
    let (above, below) = ((r * z).mul_add(TAN_ABOVE.at(z), r), TAN_BELOW.at(z).mul_add(z, 1.0));
    let sign = sign_if_odd(rounded);
    let odd = sign.has_sign_bit();
    or_host((odd.select(below, above) / odd.select(above, below)).times_sign_of(x ^ sign), "tan", x, 18)
}
