//! What the families share: polynomials, the fields of a float, and arithmetic in more than working precision.

use std::iter::Copied;
use std::slice::Iter;

use crate::ir::lane::{IntoLane, Lane};

/// Too small to count beside 1 in either type, and far above the subnormals.
const FLOOR: f64 = 1.0 / (1u128 << 70) as f64;

/// A polynomial's coefficients for each float type, lowest power first.
pub struct Polynomial {
    pub f32: &'static [f64],
    pub f64: &'static [f64],
}

impl Polynomial {
    pub fn at<'a>(&self, x: Lane<'a>) -> Lane<'a> {
        horner(x, self.terms(x))
    }

    /// `x + x^3 P(z)`, for the [`Lane::square`] `z` of `x`. No product is tiny where `x` is, and the floor outweighs
    /// the one in `z`, so that a zero keeps its sign.
    pub fn odd<'a>(&self, x: Lane<'a>, z: Lane<'a>) -> Lane<'a> {
        x.mul_add(z.mul_add(self.at(z), FLOOR), x)
    }

    /// The coefficients for the type of `x`.
    pub fn terms(&self, x: Lane<'_>) -> Copied<Iter<'static, f64>> {
        x.by_width(self.f32, self.f64).iter().copied()
    }
}

/// The polynomial with these coefficients, lowest power first.
pub fn horner(x: Lane<'_>, terms: impl DoubleEndedIterator<Item = f64>) -> Lane<'_> {
    terms.rev().map(|term| x.constant(term)).reduce(|sum, term| sum.mul_add(x, term)).unwrap_or(x)
}

/// A real constant: the nearest `f64`, and what that leaves out.
#[derive(Clone, Copy)]
pub struct Real(pub f64, pub f64);

pub const LN_2: Real = Real(std::f64::consts::LN_2, 2.3190468138462996e-17);

impl Real {
    /// As two floats of the type of `x`.
    pub fn parts(self, x: Lane<'_>) -> (f64, f64) {
        self.after(x.by_width(f64::from(self.0 as f32), self.0))
    }

    /// As two floats, of which the first is so short that its product with any exponent of `x` is exact.
    pub fn short_parts(self, x: Lane<'_>) -> (f64, f64) {
        self.after(f64::from_bits(self.0.to_bits() & (u64::MAX << x.by_width(38, 12))))
    }

    fn after(self, head: f64) -> (f64, f64) {
        (head, self.0 - head + self.1)
    }
}

impl<'a> Lane<'a> {
    pub(super) fn by_width<T>(self, narrow: T, wide: T) -> T {
        if self.ty.is_64() { wide } else { narrow }
    }

    pub(super) fn has_fma(self) -> bool {
        self.lanes.features.fma
    }

    pub(super) fn mantissa_bits(self) -> u32 {
        self.by_width(23, 52)
    }

    pub(super) fn exponent_bias(self) -> i64 {
        self.by_width(127, 1023)
    }

    pub(super) fn smallest_normal(self) -> f64 {
        self.by_width(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// From here on, all floats are whole.
    pub(super) fn first_without_fraction(self) -> f64 {
        (1u64 << self.mantissa_bits()) as f64
    }

    /// Adding this rounds a small float to a whole number, and leaves that number in the low bits of the sum.
    pub(super) fn rounder(self) -> f64 {
        1.5 * self.first_without_fraction()
    }

    /// The bits that `value` has in this width.
    pub(super) fn bits_of(self, value: f64) -> i64 {
        self.by_width((value as f32).to_bits().into(), value.to_bits() as i64)
    }

    /// The power of two whose biased exponent is in the low bits of this lane.
    pub(super) fn low_bits_as_exponent(self) -> Self {
        (self.to_bits() << self.mantissa_bits()).as_float()
    }

    /// The argument of a series in `x^2`. It is never subnormal.
    pub(super) fn square(self) -> Self {
        self.mul_add(self, FLOOR)
    }

    /// A ratio at which the smaller of two terms is far below the larger one's last bit.
    pub(super) fn negligible(self) -> f64 {
        2f64.powi(self.by_width(-40, -80))
    }

    /// Whether this magnitude is [negligible](Self::negligible) beside `other`. Not if either is a NaN.
    pub(super) fn vanishes_beside(self, other: Self) -> Self {
        (self * (1.0 / self.negligible())).lt(other)
    }

    /// Keeps a NaN, as do the next two.
    pub(super) fn at_most(self, limit: f64) -> Self {
        self.constant(limit).min(self)
    }

    pub(super) fn at_least(self, limit: f64) -> Self {
        self.constant(limit).max(self)
    }

    pub(super) fn within(self, limit: f64) -> Self {
        self.at_least(-limit).at_most(limit)
    }

    /// Where this is anything but a positive normal number. Adding to the exponent makes the highest one negative.
    pub(super) fn is_irregular(self) -> Self {
        let least = self.bits_of(self.smallest_normal());
        (self.to_bits() + least).lt(2 * least)
    }

    /// Negated where `other` has its sign bit set.
    pub(super) fn times_sign_of(self, other: Self) -> Self {
        self ^ (other & other.sign_bit())
    }

    pub(super) fn has_sign_bit(self) -> Self {
        self.to_bits().lt(0)
    }

    /// A zero where `unwanted` is set.
    pub(super) fn zero_where(self, unwanted: Self) -> Self {
        unwanted.select(self.constant(0.0), self)
    }

    /// A NaN where `invalid` is set, since the bits of a mask are one.
    pub(super) fn nan_where(self, invalid: Self) -> Self {
        self | invalid.as_float()
    }

    /// `self * factor - near` for a `near` that cancels most of the product, whose low half is kept even without FMA.
    pub(super) fn product_minus(self, factor: impl IntoLane<'a>, near: Self) -> Self {
        if self.has_fma() {
            return self.mul_sub(factor, near);
        }
        let halves = |x: Self| {
            let head = x & x.with_bits(u64::MAX << x.by_width(12, 27));
            (head, x - head)
        };
        let ((a, a_tail), (b, b_tail)) = (halves(self), halves(factor.beside(self)));
        a * b - near + a * b_tail + a_tail * b + a_tail * b_tail
    }
}
