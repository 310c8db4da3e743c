//! The set of values that one element may have.

use std::fmt;

use crate::base::tensor::{DType, Scalar};

/// The values that the language allows for one element: a range, in which -0 lies below +0, and perhaps any NaN.
///
/// After exact ops it is one value. Math functions, float sums and the choice of a zero widen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    dtype: DType,
    /// As [`rank`]s. The range is empty if `low > high`.
    low: u64,
    high: u64,
    pub(super) nan: bool,
    pub(super) reproducible: bool,
}

fn sign_bit(dtype: DType) -> u64 {
    1 << (dtype.bits() - 1)
}

/// The place of a value among all those of its dtype.
fn rank(value: Scalar) -> u64 {
    let (bits, sign) = (value.to_bits(), sign_bit(value.dtype()));
    match value.dtype() {
        dtype if dtype.is_float() && bits & sign != 0 => !bits & (sign - 1),
        dtype if dtype.is_float() || dtype.is_signed() => bits ^ sign,
        _ => bits,
    }
}

fn ranked(dtype: DType, rank: u64) -> Scalar {
    let sign = sign_bit(dtype);
    let bits = match dtype {
        _ if dtype.is_float() && rank & sign == 0 => !rank,
        _ if dtype.is_float() || dtype.is_signed() => rank ^ sign,
        _ => rank,
    };
    Scalar::from_bits(dtype, bits)
}

fn is_nan(value: Scalar) -> bool {
    value.dtype().is_float() && value.to_f64().is_nan()
}

impl Allowed {
    /// Whether `value` is allowed.
    pub fn contains(&self, value: Scalar) -> bool {
        value.dtype() == self.dtype
            && if is_nan(value) { self.nan } else { (self.low..=self.high).contains(&rank(value)) }
    }

    /// Whether the element is the same, a NaN's bits aside, whatever the fusion, the strides and the instruction set.
    /// What depends on a float sum is not, since those change the order of its terms.
    pub(crate) fn is_reproducible(&self) -> bool {
        self.reproducible
    }

    pub(super) fn nothing(dtype: DType) -> Self {
        Allowed { dtype, low: u64::MAX, high: 0, nan: false, reproducible: true }
    }

    pub(super) fn only(value: Scalar) -> Self {
        Allowed::nothing(value.dtype()).with(value)
    }

    pub(super) fn anything(dtype: DType) -> Self {
        let least = if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY };
        Allowed { nan: dtype.is_float(), ..Allowed::nothing(dtype).with_f64(least).with_f64(f64::INFINITY) }
    }

    /// The smallest set that also holds `value`.
    pub(super) fn with(self, value: Scalar) -> Self {
        if is_nan(value) {
            return Allowed { nan: true, ..self };
        }
        let rank = rank(value);
        Allowed { low: self.low.min(rank), high: self.high.max(rank), ..self }
    }

    pub(super) fn or(self, other: Self) -> Self {
        let (nan, reproducible) = (self.nan || other.nan, self.reproducible && other.reproducible);
        Allowed { low: self.low.min(other.low), high: self.high.max(other.high), nan, reproducible, ..self }
    }

    pub(super) fn with_f64(self, value: f64) -> Self {
        self.with(Scalar::from_f64(self.dtype, value))
    }

    pub(super) fn reproducible_if(self, reproducible: bool) -> Self {
        Allowed { reproducible, ..self }
    }

    /// With both zeros, if it has one of them.
    pub(super) fn with_either_zero(self) -> Self {
        match self.has(0.0) || self.has(-0.0) {
            true => Allowed { reproducible: false, ..self.with_f64(0.0).with_f64(-0.0) },
            false => self,
        }
    }

    pub(super) fn has(&self, value: f64) -> bool {
        self.dtype.is_float() && self.contains(Scalar::from_f64(self.dtype, value))
    }

    /// The least and the greatest value, unless only a NaN is allowed.
    pub(super) fn ends(&self) -> Option<[Scalar; 2]> {
        (self.low <= self.high).then(|| [self.low, self.high].map(|rank| ranked(self.dtype, rank)))
    }

    /// How many values the range has beyond the first.
    pub(super) fn steps(&self) -> u64 {
        self.high.saturating_sub(self.low)
    }

    pub(super) fn is_certain(&self) -> bool {
        if self.nan { self.low > self.high } else { self.low == self.high }
    }

    /// The set of the larger, or else the smaller, of a value from each set. A NaN wins.
    pub(super) fn extreme(self, other: Self, larger: bool) -> Self {
        let choose = if larger { u64::max } else { u64::min };
        let (low, high) = match self.low > self.high || other.low > other.high {
            true => (u64::MAX, 0),
            false => (choose(self.low, other.low), choose(self.high, other.high)),
        };
        Allowed { low, high, nan: self.nan || other.nan, reproducible: self.reproducible && other.reproducible, ..self }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ends() {
            None => return f.write_str("nan"),
            Some([low, high]) if low == high => write!(f, "{low}")?,
            Some([low, high]) => write!(f, "{low} to {high}")?,
        }
        f.write_str(if self.nan { ", or nan" } else { "" })
    }
}
