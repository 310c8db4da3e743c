//! Powers: products for small constant exponents, else `exp(y log(x))` with the exponent in two floats.

use super::coefficients::LOG_PRECISE;
use super::exp::{exp2, precise_exp, saturation, scale};
use super::float::{LN_2, Real};
use super::log::{Split, with_special_values};
use crate::ir::lane::{Lane, Ty};

/// C's `pow`. Within 4 ULP by products, and within about 1 by the logarithm.
pub(crate) fn power<'a>(x: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    if let Some(product) = y.known_float().and_then(|exponent| by_products(x, exponent)) {
        return product;
    }
    match (x.known_float(), y.known_float()) {
        (Some(2.0), _) => exp2(y),
        (Some(base), _) if base > 0.0 && base.is_finite() && base != 1.0 => of_magnitude(x, y),
        // A negative base is no rarity where the exponent is always whole.
        (_, Some(exponent)) if exponent.fract() == 0.0 => with_sign(of_ordinary(x.abs(), y, of_magnitude), x, y),
        _ => of_ordinary(x, y, |x, y| {
            let signed = with_sign(of_magnitude(x.abs(), y), x, y).nan_where(is_whole(y).and_not(lacks_roots(x)));
            (y.eq(0.0) | x.eq(1.0)).select(x.constant(1.0), signed)
        }),
    }
}

fn is_whole(y: Lane<'_>) -> Lane<'_> {
    y.rint().eq(y)
}

/// `x^y`, from `|x|^y`.
fn with_sign<'a>(magnitude: Lane<'a>, x: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    magnitude.times_sign_of((is_whole(y) & !is_whole(y * 0.5)).select(x, 0.0))
}

/// Where `x` has whole powers only. C gives the roots of infinity to its negative too.
fn lacks_roots(x: Lane<'_>) -> Lane<'_> {
    x.lt(0.0) & x.gt(f64::NEG_INFINITY)
}

/// A small whole or half-whole power, where its roundings stay within the bound.
fn by_products(x: Lane<'_>, exponent: f64) -> Option<Lane<'_>> {
    let size = exponent.abs();
    if (2.0 * size).fract() != 0.0 || size > x.by_width(64.0, 4.0) {
        return None;
    }
    // The wider type has room for many roundings, and its range holds every step towards a result in range.
    let wide = if size > 4.0 || exponent < -3.0 { x.convert(Ty::F64) } else { x };
    let (base, root) = if size.fract() == 0.0 {
        (wide, None)
    } else {
        // Roots of -0 and of negative infinity are positive.
        let base = wide.abs().nan_where(lacks_roots(wide));
        (base, Some(base.sqrt()))
    };
    let count = size as u32;
    let result = match x.ty {
        _ if exponent >= 0.0 => product(base, count, root),
        Ty::F32 if wide.ty == Ty::F64 => 1.0 / product(base, count, root),
        // The product could overflow where its reciprocal is subnormal.
        _ if exponent >= -3.0 => (0..count).fold(root.map_or(x.constant(1.0), |root| 1.0 / root), |q, _| q / base),
        _ => return None,
    };
    Some(result.convert(x.ty))
}

/// `base^count * factor`, by repeated squaring.
fn product<'a>(base: Lane<'a>, count: u32, factor: Option<Lane<'a>>) -> Lane<'a> {
    let factor = if count % 2 == 1 { Some(factor.map_or(base, |factor| factor * base)) } else { factor };
    if count > 1 { product(base * base, count / 2, factor) } else { factor.unwrap_or_else(|| base.constant(1.0)) }
}

/// `x^y` for a positive, normal `x` and a result that is not far out of range, and elsewhere what `otherwise` gives.
fn of_ordinary<'a>(x: Lane<'a>, y: Lane<'a>, otherwise: fn(Lane<'a>, Lane<'a>) -> Lane<'a>) -> Lane<'a> {
    let (head, tail) = precise_log(Split::of_normal(x));
    // This changes no exponent that counts, and keeps the products from being subnormal.
    let nudged = y + y.negligible();
    let t = nudged * (head + tail);
    let (value, biased) = precise_exp(t, nudged.mul_add(tail, nudged.product_minus(head, t)));
    scale(value, biased).or_else(x.is_irregular() | !t.abs().lt(saturation(x)), || otherwise(x, y))
}

/// `a^y` for an `a` that is not negative.
fn of_magnitude<'a>(a: Lane<'a>, y: Lane<'a>) -> Lane<'a> {
    // Outside these limits, every result is 0, 1 or infinite. The lower keeps the products from being subnormal, and
    // the upper, unlike infinity, leaves a zero logarithm zero.
    let y = y.abs().at_least(y.negligible()).at_most(1e20).times_sign_of(y);
    let (head, tail) = precise_log(Split::of(a));
    let t = y * with_special_values(head + tail, a);
    let limit = saturation(a);
    let t_tail = t.abs().lt(limit).select(y.mul_add(tail, y.product_minus(head, t)), 0.0);
    let (value, biased) = precise_exp(t.within(limit), t_tail);
    scale(value, biased)
}

/// The logarithm as a sum of two floats, with about 12 more bits than one has: a power's relative error is the absolute
/// error of `y log(x)`. The series is `u + u^3 / 12 + ...` in `u = f / (1 + f / 2)`, and the first two terms keep what
/// rounding takes from them.
fn precise_log(Split { e, m }: Split<'_>) -> (Lane<'_>, Lane<'_>) {
    let f = m - 1.0;
    let half = f * 0.5;
    let reciprocal = 1.0 / (half + 1.0);
    let u = f * reciprocal;
    let u_excess = u.product_minus(half, f - u) * reciprocal;
    let z = u * u;
    let cube = z * u;
    let cube_tail = u.product_minus(u, z).mul_add(u, z.product_minus(u, cube));
    let (twelfth, twelfth_tail) = Real(1.0 / 12.0, 4.625929269271485e-18).parts(m);
    let series = cube.mul_add(twelfth, u);
    let slope = z.mul_add(1.0 / 16.0, 0.25).mul_add(z, 1.0);
    let lost = cube_tail.mul_add(twelfth, u_excess.neg_mul_add(slope, cube.product_minus(twelfth, series - u)));
    let series_tail = cube.mul_add(LOG_PRECISE.at(z).mul_add(z, twelfth_tail), lost);
    let (ln_2, ln_2_tail) = LN_2.short_parts(m);
    let head = e.mul_add(ln_2, series);
    (head, e.mul_add(ln_2_tail, e.mul_sub(ln_2, head) + series + series_tail))
}
