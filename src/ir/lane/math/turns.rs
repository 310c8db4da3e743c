//! Reduces an angle of any size, by the method of Payne and Hanek. It needs FMA.
//!
//! The angle in turns is its product with the digits of `1 / (2 pi)`. A large float is a multiple of a large power of
//! two, so the leading digits add only whole turns, and a few digits from there on are enough.

use std::f64::consts::TAU;

use super::coefficients::TURNS;
use super::float::Real;
use crate::ir::lane::Lane;

/// The digits that count. The nearest that a float comes to a multiple of `pi / 2` is about `2^-61`.
const WINDOW: usize = 5;

/// The angle `x` as a sum of products in periods of `unit` turns, up to whole periods. With `p` bits of precision, the
/// first product is a multiple of `2^(s - p)` and at most `2^(s + p - 1)`, for some `s` from 0 to `p - 1`; each of
/// the others is `2^p` times smaller than the one before.
fn products(x: Lane<'_>, unit: f64) -> [(Lane<'_>, Lane<'_>); WINDOW] {
    let precision = x.mantissa_bits() as i32 + 1;
    // From here on, the table's first digit leads.
    let least = 2f64.powi(x.by_width(17, 39)) * unit;
    let mut digits = Vec::from_iter(TURNS.terms(x).map(|digit| x.constant(digit)));
    // A small lane beside a huge one must not make subnormals.
    let mut scaled = x.abs().at_least(least);
    // A binary search, which moves the window by selects because lanes cannot index a table.
    while digits.len() > WINDOW {
        let step = (digits.len() - WINDOW + 1).div_ceil(2);
        let factor = 2f64.powi(precision * step as i32);
        let is_past = scaled.ge(least * factor);
        scaled = scaled * is_past.select(x.constant(1.0 / factor), 1.0);
        let moved = |at: usize| digits.get(at + step).map_or(digits[at], |&later| is_past.select(later, digits[at]));
        digits = (0..step + WINDOW - 1).map(moved).collect();
    }
    let first = scaled.times_sign_of(x) * (x.first_without_fraction() / least);
    std::array::from_fn(|at| (if at == 0 { first } else { first * 2f64.powi(-precision * at as i32) }, digits[at]))
}

/// `head + factor * digit` as two floats, for a `head` that is a multiple of the product's last bit. The sum is exact
/// where it cancels, and elsewhere has twice the precision.
fn add_product<'a>(head: Lane<'a>, (factor, digit): (Lane<'a>, Lane<'a>)) -> (Lane<'a>, Lane<'a>) {
    let sum = head + factor * digit;
    (sum, factor.mul_add(digit, head - sum))
}

/// Writes `x` as `r + (n - offset) * unit * pi`, with `r` rounded once and at most about `unit * pi / 2` in magnitude.
/// Gives a float whose last bit is that of the whole number `n`, and `r`. It holds from `2^17`, or `2^39` in `f64`.
pub fn reduce_huge(x: Lane<'_>, unit: f64, offset: f64) -> (Lane<'_>, Lane<'_>) {
    let [first, second, third, fourth, last] = products(x, unit);
    let plus = |sum, (factor, digit)| Lane::mul_add(factor, digit, sum);
    // Whole periods come off the first product's exact remainder, and so does the nearest half period.
    let head = first.0.mul_sub(first.1, (first.0 * first.1).rint());
    let head = head - plus(head, second).rint();
    let rounded = plus(plus(head, second), third).mul_add(2.0, offset) + x.rounder();
    let mut head = (rounded - x.rounder() - offset).neg_mul_add(0.5, head);

    // After a sum that cancels, its low half may lead. So it joins the head before the next product does.
    let mut tail = last.0 * last.1;
    for product in [second, third] {
        let (high, low) = add_product(head, product);
        head = high + low;
        tail = tail + (low - (head - high));
    }
    let (head, low) = add_product(head, fourth);
    let (period, period_tail) = Real(TAU * unit, 2.4492935982947064e-16 * unit).parts(x);
    (rounded, head.mul_add(period, head.mul_add(period_tail, (tail + low) * period)))
}
