//! The element types, and the Rust types that hold the 13 real ones.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};

use crate::base::error::{Error, error};

mod sealed {
    pub trait Bits {
        /// The element's bytes, zero-extended.
        fn to_raw(self) -> u64;
        /// The element in the low bytes of `raw`.
        fn from_raw(raw: u64) -> Self;
    }
}

/// A Rust type that a tensor can hold: `bool`, the fixed-width integers, and the four floats.
pub trait Element: sealed::Bits + Copy + Default + PartialOrd + fmt::Debug + Send + Sync + 'static {
    /// The dtype that this type stands for.
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($variant:ident $type:ident $long:literal, $to_raw:expr, $from_raw:expr;)+) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $long, "`, held in Rust's `", stringify!($type), "`.")] $variant,)+
            /// NumPy's `complex64`: an `f32` for the real part, then one for the imaginary part.
            C64,
            /// NumPy's `complex128`: two `f64`s.
            C128,
        }

        impl DType {
            /// Every dtype that an [`Element`] stands for, which is all but the complex ones.
            pub const ALL: &'static [DType] = &[$(DType::$variant),+];

            /// The name in the kernel language, such as `f32`.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => stringify!($type),)+ DType::C64 => "complex64", DType::C128 => "complex128" }
            }

            /// NumPy's name, such as `float32`.
            #[doc(hidden)]
            pub fn numpy_name(self) -> &'static str {
                match self { $(DType::$variant => $long,)+ DType::C64 | DType::C128 => self.name() }
            }

            /// The bytes in one element.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(DType::$variant => size_of::<$type>(),)+ DType::C64 => 8, DType::C128 => 16 }
            }

            /// Looks up a short or a long name.
            pub(crate) fn named(name: &str) -> Option<DType> {
                $(if name == stringify!($type) || name == $long { return Some(DType::$variant); })+
                [DType::C64, DType::C128].into_iter().find(|dtype| dtype.name() == name)
            }
        }

        $(
            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }

            impl sealed::Bits for $type {
                #[inline]
                fn to_raw(self) -> u64 {
                    let convert: fn($type) -> u64 = $to_raw;
                    convert(self)
                }

                #[inline]
                fn from_raw(raw: u64) -> Self {
                    let convert: fn(u64) -> $type = $from_raw;
                    convert(raw)
                }
            }
        )+
    };
}

dtypes! {
    Bool bool "bool", u64::from, |raw| raw as u8 != 0;
    I8 i8 "int8", |x| (x as u8).into(), |raw| raw as i8;
    I16 i16 "int16", |x| (x as u16).into(), |raw| raw as i16;
    I32 i32 "int32", |x| (x as u32).into(), |raw| raw as i32;
    I64 i64 "int64", |x| x as u64, |raw| raw as i64;
    U8 u8 "uint8", u64::from, |raw| raw as u8;
    U16 u16 "uint16", u64::from, |raw| raw as u16;
    U32 u32 "uint32", u64::from, |raw| raw as u32;
    U64 u64 "uint64", |x| x, |raw| raw;
    F16 f16 "float16", |x| x.to_bits().into(), |raw| f16::from_bits(raw as u16);
    BF16 bf16 "bfloat16", |x| x.to_bits().into(), |raw| bf16::from_bits(raw as u16);
    F32 f32 "float32", |x| x.to_bits().into(), |raw| f32::from_bits(raw as u32);
    F64 f64 "float64", f64::to_bits, f64::from_bits;
}

impl DType {
    /// Whether this is one of the four floats.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether this is a signed or unsigned integer. `bool` is not.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is `complex64` or `complex128`.
    pub fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }

    /// The dtype of each part of a complex one. Any other is its own.
    pub(crate) fn part(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            real => real,
        }
    }

    pub(crate) fn is_half(self) -> bool {
        matches!(self, DType::F16 | DType::BF16)
    }

    /// Whether this is a signed integer.
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    pub(crate) fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    /// The least and greatest value of an integer dtype or `bool`.
    pub(crate) fn integer_range(self) -> (i128, i128) {
        match self {
            DType::Bool => (0, 1),
            _ if self.is_signed() => (-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits().min(64)) - 1),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        DType::named(name).ok_or_else(|| {
            error!(
                Name as TypeError,
                "unknown dtype `{name}`; use bool, f16, bf16, f32, f64, i8 to i64, u8 to u64, complex64 or complex128"
            )
        })
    }
}

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`. For a complex one it is that of a part, so that asking a
/// tensor for its `$T`s is an error.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::base::tensor::with_element!(@cases $dtype, $T, $body,
            Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64,
            F16: half::f16, BF16: half::bf16, F32 | C64: f32, F64 | C128: f64)
    };
    (@cases $dtype:expr, $T:ident, $body:expr, $($($variant:ident)|+: $type:ty),+) => {
        match $dtype {
            $($($crate::base::tensor::DType::$variant)|+ => {
                type $T = $type;
                $body
            })+
        }
    };
}

pub(crate) use with_element;
