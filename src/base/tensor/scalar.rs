//! One element of any dtype.

use std::fmt;

use half::{bf16, f16};

use super::{DType, Element, with_element};

/// One value and its dtype. Two scalars are equal when their dtypes and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    /// Of a complex number, those of the real part.
    bits: u64,
    imaginary: u64,
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(value: T) -> Self {
        Scalar { dtype: T::DTYPE, bits: value.to_raw(), imaginary: 0 }
    }
}

impl Scalar {
    /// A `complex128`. [`Scalar::cast`] makes a `complex64` of it.
    pub fn complex(real: f64, imaginary: f64) -> Self {
        Scalar { dtype: DType::C128, bits: real.to_bits(), imaginary: imaginary.to_bits() }
    }

    /// The real and the imaginary part. A real number is the first, and the second is then 0.
    #[doc(hidden)]
    pub fn parts(self) -> [Scalar; 2] {
        [self.bits, self.imaginary].map(|bits| Scalar { dtype: self.dtype.part(), bits, imaginary: 0 })
    }

    /// The element's bytes, and zeros after them.
    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.bits) | u128::from(self.imaginary) << self.dtype.part().bits()).to_le_bytes()
    }

    /// From the bytes of one element.
    pub(crate) fn from_bytes(dtype: DType, element: &[u8]) -> Self {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let (real, imaginary) = element.split_at(dtype.part().size());
        Scalar { imaginary: word(imaginary), ..Scalar::from_bits(dtype, word(real)) }
    }

    /// The same from the first bytes of a little-endian word.
    #[inline]
    pub(crate) fn from_word(dtype: DType, word: u128) -> Self {
        let (bits, part) = (dtype.part().size() * 8, |shift: usize| (word >> shift) as u64);
        let mask = u64::MAX >> (64 - bits);
        Scalar { dtype, bits: part(0) & mask, imaginary: if dtype.is_complex() { part(bits) & mask } else { 0 } }
    }

    /// The value's dtype.
    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The value, if `T` is its type.
    pub fn get<T: Element>(self) -> Option<T> {
        (self.dtype == T::DTYPE).then(|| T::from_raw(self.bits))
    }

    /// The element's bytes, zero-extended. Of a complex number, they are the real part's.
    #[inline]
    #[doc(hidden)]
    pub fn to_bits(self) -> u64 {
        self.bits
    }

    /// From what [`Scalar::to_bits`] has given for a real number.
    #[inline]
    pub(crate) fn of_real(dtype: DType, bits: u64) -> Self {
        Scalar { dtype, bits, imaginary: 0 }
    }

    /// The element of `dtype` in the low bytes of `bits`.
    #[inline]
    #[doc(hidden)]
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        if matches!(dtype, DType::I64 | DType::F64) {
            return Scalar { dtype, bits, imaginary: 0 };
        }
        fn typed<T: Element>(bits: u64) -> Scalar {
            T::from_raw(bits).into()
        }
        Scalar { dtype, ..with_element!(dtype, T => typed::<T>(bits)) }
    }

    /// The nearest `f64`, to the real part of a complex number.
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 | DType::C64 => f32::from_bits(self.bits as u32).into(),
            DType::F64 | DType::C128 => f64::from_bits(self.bits),
            _ => self.to_i128() as f64,
        }
    }

    /// The value of an integer or `bool`; a float is truncated.
    pub(crate) fn to_i128(self) -> i128 {
        let unused = 64 - self.dtype.part().bits();
        match self.dtype {
            dtype if dtype.part().is_float() => self.to_f64() as i128,
            dtype if dtype.is_signed() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// Converts as the kernel language does: integers wrap, floats saturate to integers, and rounding happens once.
    #[doc(hidden)]
    pub fn cast(self, dtype: DType) -> Self {
        match self.dtype {
            from if from == dtype => self,
            from if from.is_complex() => {
                let [real, imaginary] = self.parts().map(|part| part.cast(dtype.part()));
                match dtype {
                    DType::Bool => (real.bits | imaginary.bits != 0).into(),
                    _ if dtype.is_complex() => Scalar { dtype, bits: real.bits, imaginary: imaginary.bits },
                    _ => real,
                }
            }
            from if from.is_float() => Scalar::from_f64(dtype, self.to_f64()),
            _ => Scalar::from_i128(dtype, self.to_i128()),
        }
    }

    #[inline]
    pub(crate) fn from_f64(dtype: DType, value: f64) -> Self {
        match dtype {
            DType::Bool => (value != 0.0).into(),
            DType::F16 => f16::from_f32(round_to_odd(value)).into(),
            DType::BF16 => bf16::from_f32(round_to_odd(value)).into(),
            DType::F32 => (value as f32).into(),
            DType::F64 => value.into(),
            DType::C64 | DType::C128 => Scalar { dtype, ..Scalar::from_f64(dtype.part(), value) },
            _ => {
                let (least, greatest) = dtype.integer_range();
                Scalar::from_bits(dtype, (value as i128).clamp(least, greatest) as u64)
            }
        }
    }

    #[inline]
    pub(crate) fn from_i128(dtype: DType, value: i128) -> Self {
        match dtype {
            DType::Bool => (value != 0).into(),
            DType::F64 => (value as f64).into(),
            DType::F32 => (value as f32).into(),
            DType::C64 | DType::C128 => Scalar { dtype, ..Scalar::from_i128(dtype.part(), value) },
            DType::F16 | DType::BF16 => {
                // Folding the bits that an f64 would drop into one sticky bit makes the first rounding exact.
                let size = value.unsigned_abs();
                let low = (1u128 << (128 - size.leading_zeros()).saturating_sub(52)) - 1;
                let sticky = if size & low == 0 { size } else { size & !low | (low + 1) };
                Scalar::from_f64(dtype, (sticky as f64).copysign(value as f64))
            }
            _ => Scalar::from_bits(dtype, value as u64),
        }
    }
}

/// The neighbouring `f32` whose last bit is set, unless `value` is exact. Rounding that again to a half float
/// gives what one rounding would.
#[inline]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            DType::Bool => f.pad(if self.bits == 0 { "False" } else { "True" }),
            dtype if dtype.is_integer() => self.to_i128().fmt(f),
            dtype if dtype.is_complex() => {
                let [real, imaginary] = self.parts().map(|part| part.to_string());
                f.pad(&format!("({real}{}{imaginary}j)", if imaginary.starts_with('-') { "" } else { "+" }))
            }
            _ if self.to_f64().is_nan() => f.pad("nan"),
            DType::F64 => fmt::Debug::fmt(&self.to_f64(), f),
            _ => fmt::Debug::fmt(&(self.to_f64() as f32), f),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({self})", self.dtype)
    }
}

/// What an element becomes in another dtype.
pub(crate) fn cast_through<T: Element>(value: T, dtype: DType) -> T {
    Scalar::from(value).cast(dtype).cast(T::DTYPE).get().unwrap_or(value)
}
