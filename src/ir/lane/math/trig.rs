//! Sine, cosine and tangent. Each subtracts a multiple of pi in pieces, and takes a longer way only for huge arguments.

use std::f64::consts::{FRAC_1_PI, PI};

use super::coefficients::{SIN, TAN_ABOVE, TAN_BELOW};
use super::host::symbol;
use super::turns::reduce_huge;
use crate::ir::lane::{Lane, Ty};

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

/// The sign bit, where the whole number in the low bits of `rounded` is odd.
fn sign_if_odd(rounded: Lane<'_>) -> Lane<'_> {
    (rounded.to_bits() << (rounded.ty.bits() - 1)).as_float()
}

/// Where [`reduce`] is not enough. In `f32` that is past `2^reach`, where the rounded quotient leaves a remainder
/// outside the polynomial's interval; in `f64` the pieces of pi set the limit.
fn is_huge(x: Lane<'_>, reach: u32) -> Lane<'_> {
    x.abs().gt((1u64 << x.by_width(reach, if x.has_fma() { 40 } else { 22 })) as f64)
}

/// What `finish` makes of a huge `x`, as `r + (n - offset) * unit * pi`. It gets `r`, and the sign bit where `n` is odd.
/// Most such `f32` are ordinary as `f64`, which spares them the longest way.
fn after_huge<'a>(x: Lane<'a>, unit: f64, offset: f64, finish: impl Fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> Lane<'a> {
    let of_any_size = || {
        let (rounded, r) = reduce_huge(x, unit, offset);
        finish(r, sign_if_odd(rounded))
    };
    if x.ty.is_64() {
        return of_any_size();
    }
    let wide = x.convert(Ty::F64);
    let rounded = wide.mul_add(FRAC_1_PI / unit, offset) + wide.rounder();
    let r = reduce(wide, rounded - wide.rounder() - offset, unit);
    finish(r.convert(x.ty), sign_if_odd(rounded).convert(x.ty)).or_else(is_huge(x, 40), of_any_size)
}

/// The sine of a reduced `r`. It must not pass 1, since callers go on to `arcsin` or `sqrt(1 - s * s)`: with FMA, the
/// fit leaves room for every rounding.
fn small_sine(r: Lane<'_>) -> Lane<'_> {
    let value = r.mul_add(SIN.at(r.square()), r);
    if r.has_fma() { value } else { value.within(1.0) }
}

/// The sine of `x + offset * pi`, where `rounded` has the nearest multiple of pi to that in its low bits.
fn sine<'a>(x: Lane<'a>, offset: f64, rounded: Lane<'a>, name: &str) -> Lane<'a> {
    let (whole, sign) = (rounded - x.rounder(), sign_if_odd(rounded));
    let n = if offset == 0.0 { whole } else { whole - offset };
    if !x.has_fma() {
        let wide = |lane: Lane<'a>| lane.convert(Ty::F64);
        let r = reduce(wide(x), wide(n), 1.0) ^ wide(sign);
        return small_sine(r).convert(x.ty).or_call(is_huge(x, 20), &symbol(name, x), &[x]);
    }
    let r = (reduce(x, n, 1.0) ^ sign).or_else(is_huge(x, 20), || after_huge(x, 1.0, offset, |r, sign| r ^ sign));
    small_sine(r)
}

/// One polynomial over half a period. Within 4 ULP.
pub(crate) fn sin(x: Lane<'_>) -> Lane<'_> {
    sine(x, 0.0, x.mul_add(FRAC_1_PI, x.rounder()), "sin")
}

/// The polynomial of [`sin`], around the nearest odd multiple of `pi / 2`. Within 4 ULP.
pub(crate) fn cos(x: Lane<'_>) -> Lane<'_> {
    sine(x, 0.5, x.mul_add(FRAC_1_PI, 0.5) + x.rounder(), "cos")
}

/// The tangent of `r + n pi / 2`, where `sign` has the sign bit for an odd `n`: a rational function, then upside down.
fn tangent<'a>(r: Lane<'a>, sign: Lane<'a>) -> Lane<'a> {
    let z = r.square();
    let (above, below) = (TAN_ABOVE.odd(r, z), TAN_BELOW.at(z).mul_add(z, 1.0));
    let odd = sign.has_sign_bit();
    (odd.select(below, above) / odd.select(above, below)) ^ sign
}

/// Within 4 ULP. Without FMA its roundings could pass that, so every lane goes to the host.
pub(crate) fn tan(x: Lane<'_>) -> Lane<'_> {
    if !x.has_fma() {
        return x.lanes.call(&symbol("tan", x), &[x], x.ty);
    }
    let rounded = x.mul_add(2.0 * FRAC_1_PI, x.rounder());
    let usual = tangent(reduce(x, rounded - x.rounder(), 0.5), sign_if_odd(rounded));
    usual.or_else(is_huge(x, 18), || after_huge(x, 0.5, 0.0, tangent))
}
