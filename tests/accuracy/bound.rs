//! What an error in ULP is, and how large it may be.

use cinn_jit::{DType, Scalar};

#[derive(Clone, Copy)]
pub struct Format {
    pub dtype: DType,
    pub fraction_bits: i32,
    /// The normal numbers are from `2 ** (1 - max_exponent)` to just under `2 ** (1 + max_exponent)`.
    pub max_exponent: i32,
}

impl Format {
    pub const F32: Format = Format { dtype: DType::F32, fraction_bits: 23, max_exponent: 127 };
    pub const ALL: [Format; 4] = [
        Format::F32,
        Format { dtype: DType::F64, fraction_bits: 52, max_exponent: 1023 },
        Format { dtype: DType::F16, fraction_bits: 10, max_exponent: 15 },
        Format { dtype: DType::BF16, fraction_bits: 7, max_exponent: 127 },
    ];

    pub fn round(self, value: f64) -> f64 {
        Scalar::from(value).cast(self.dtype).to_f64()
    }
}

/// In ULP, for `f32` and `f64`.
#[derive(Clone, Copy)]
pub enum Bound {
    Relative(u8),
    /// A ULP is that of the result or of 1, the larger.
    Absolute(u8),
    /// A tiny result may be 0.
    Flushing(u8),
}

impl Bound {
    pub fn ulps(self, format: Format) -> f64 {
        let (Bound::Relative(ulps) | Bound::Absolute(ulps) | Bound::Flushing(ulps)) = self;
        if format.dtype.size() == 2 { 1.0 } else { ulps.into() }
    }

    /// Smaller results have the ULP of this one.
    pub fn floor(self, format: Format) -> f64 {
        if let Bound::Absolute(_) = self { 1.0 } else { libm::ldexp(1.0, 1 - format.max_exponent) }
    }

    /// Smaller results may be 0.
    pub fn flushed(self, format: Format) -> f64 {
        match (self, format.dtype) {
            (Bound::Flushing(_), DType::F64) => 1000.0 * f64::MIN_POSITIVE,
            (Bound::Flushing(_), _) => 1000.0 * f64::from(f32::MIN_POSITIVE),
            _ => 0.0,
        }
    }

    pub fn ulp(self, format: Format, truth: f64) -> f64 {
        libm::ldexp(1.0, libm::ilogb(truth.abs().max(self.floor(format))) - format.fraction_bits)
    }

    /// The error of a result that is right or wrong outright: 0 or infinite. `None` where distance decides.
    pub fn verdict(self, format: Format, point: [f64; 2], got: f64, truth: f64) -> Option<f64> {
        let is_rounded = got.to_bits() == format.round(truth).to_bits();
        let is_limit = point.iter().any(|arg| *arg == 0.0 || arg.is_infinite()) && truth == truth.round();
        let right = match self {
            _ if got.is_nan() || truth.is_nan() => got.is_nan() && truth.is_nan(),
            _ if got.is_infinite() || truth.is_infinite() => is_rounded,
            _ if is_limit && is_rounded => true,
            _ if is_limit && (truth == 0.0 || truth.abs() == 1.0) => false,
            _ if got == 0.0 && truth.abs() < self.flushed(format) => true,
            Bound::Relative(_) | Bound::Flushing(_) if got.is_sign_negative() != truth.is_sign_negative() => false,
            _ => return None,
        };
        Some(if right { 0.0 } else { f64::INFINITY })
    }
}
