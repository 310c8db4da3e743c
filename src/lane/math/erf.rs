//! The error function and its complement.

use super::coefficients::{ERF_ABOVE, ERF_BELOW};
use super::host::symbol;
use crate::lane::Lane;

/// `3 / cbrt(4) - 1`, with which the cubic `t + t (CUBIC - t^2)` peaks at 1.
const CUBIC: f64 = 0.889_881_574_842_309_8;

/// One rational function `t`, passed through a cubic whose flat top is at 1. Where `erf` levels off, the cubic
/// squares the error of `t`: so a low degree is enough, and the limit is exact. Within 4 ULP.
pub(crate) fn erf(x: Lane<'_>) -> Lane<'_> {
    let x = x.within(x.by_width(3.95, 5.95));
    let z = x * x;
    let t = x * ERF_ABOVE.at(z) / ERF_BELOW.at(z);
    let value = t.mul_add(t.neg_mul_add(t, CUBIC), t);
    if x.has_fma() { value } else { value.within(1.0) }
}

/// Calls the host for each lane. Within 4 ULP.
pub(crate) fn erfc(x: Lane<'_>) -> Lane<'_> {
    x.lanes.call(&symbol("erfc", x), &[x], x.ty, None)
}
