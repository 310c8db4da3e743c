//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::{ARCSIN, ARCTAN};
use crate::ir::lane::Lane;

/// For the magnitude `a` of `x`: whether it is above 1/2, and `asin(sqrt((1 - a) / 2))` if so, else `asin(a)`.
fn folded_arcsin(x: Lane<'_>) -> (Lane<'_>, Lane<'_>) {
    let a = x.abs();
    let rest = a.neg_mul_add(0.5, 0.5);
    // The two arguments cross at 1/2, so the smaller is the one to use.
    let (z, s) = (x.square().min(rest), a.min(rest.sqrt()));
    (a.gt(0.5), ARCSIN.odd(s, z))
}

/// One polynomial, which the half-angle formula extends past 1/2. Within 4 ULP.
pub(crate) fn arcsin(x: Lane<'_>) -> Lane<'_> {
    let (folded, angle) = folded_arcsin(x);
    folded.select(angle.neg_mul_add(2.0, FRAC_PI_2), angle).times_sign_of(x)
}

/// From the polynomial of [`arcsin`]. Within 4 ULP.
pub(crate) fn arccos(x: Lane<'_>) -> Lane<'_> {
    let (folded, angle) = folded_arcsin(x);
    let signed = angle.times_sign_of(x);
    folded.select(signed.mul_add(2.0, x.lt(0.0).select(x.constant(PI), 0.0)), FRAC_PI_2 - signed)
}

/// The angle in the first quadrant whose tangent is `t`, or `1 / t` where it is `steep`, for `t` in `[0, 1]`.
fn angle<'a>(t: Lane<'a>, steep: Lane<'a>) -> Lane<'a> {
    let shallow = ARCTAN.odd(t, t.square());
    steep.select(FRAC_PI_2 - shallow, shallow)
}

/// One polynomial, in `x` or its reciprocal. Within 4 ULP.
pub(crate) fn arctan(x: Lane<'_>) -> Lane<'_> {
    let a = x.abs();
    angle(a.min(1.0 / a.at_most(1.0 / a.negligible())), a.gt(1.0)).times_sign_of(x)
}

/// The polynomial of [`arctan`], in the smaller magnitude over the larger. Within 4 ULP.
pub(crate) fn arctan2<'a>(y: Lane<'a>, x: Lane<'a>) -> Lane<'a> {
    let (rise, run) = (y.abs(), x.abs());
    // The operands' orders differ, so that a NaN on either side reaches the quotient.
    let (smaller, larger) = (rise.min(run), run.max(rise));
    let (steep, backwards) = (rise.gt(run), x.has_sign_bit());
    // Beside a right or a straight angle, a tiny quotient would be subnormal for nothing.
    let quotient = smaller.zero_where(smaller.vanishes_beside(larger) & (steep | backwards)) / larger;
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let t = rise.eq(run).select(run.ne(0.0).select(x.constant(1.0), 0.0), quotient);
    let first = angle(t, steep);
    backwards.select(PI - first, first).times_sign_of(y)
}
