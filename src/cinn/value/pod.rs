//! `cinn_pod_value_t`: one tag and eight bytes.

use std::ffi::{c_char, c_void};
use std::{fmt, ptr};

use super::Buffer;
use crate::base::error::{Error, Result, error};
use crate::base::tensor::{DType, Element, Scalar};

/// The tag of a packed value. The numbers are CINN's, and C may send any other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct TypeCode(pub i32);

macro_rules! type_codes {
    (scalars: $($scalar:ident = $scalar_code:literal),+; $($other:ident = $code:literal, $name:literal;)+) => {
        impl TypeCode {
            $(
                #[doc = concat!("A scalar of [`DType::", stringify!($scalar), "`].")]
                #[allow(non_upper_case_globals, reason = "spelt as the dtype is")]
                pub const $scalar: TypeCode = TypeCode($scalar_code);
            )+
            $(#[doc = concat!("The tag of ", $name, ".")] pub const $other: TypeCode = TypeCode($code);)+

            /// The tag of a scalar. No packed value holds a complex one, whose tag is therefore that of null.
            #[inline]
            pub const fn of(dtype: DType) -> TypeCode {
                match dtype { $(DType::$scalar => TypeCode::$scalar,)+ DType::C64 | DType::C128 => TypeCode::NULL }
            }

            /// The dtype, if this is the tag of a scalar.
            #[inline]
            pub const fn dtype(self) -> Option<DType> {
                match self.0 { $($scalar_code => Some(DType::$scalar),)+ _ => None }
            }
        }

        impl fmt::Display for TypeCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($scalar_code => write!(f, "a scalar of {}", DType::$scalar),)+
                    $($code => f.write_str($name),)+
                    unknown => write!(f, "the unknown tag {unknown}"),
                }
            }
        }
    };
}

type_codes! {
    scalars: I32 = 0, I64 = 1, F32 = 2, F64 = 3, I8 = 8, Bool = 9, F16 = 10, I16 = 11, U8 = 12, U16 = 13, U32 = 14,
        U64 = 15, BF16 = 16;
    NULL = -1, "null";
    POINTER = 4, "a `void*`";
    C_STRING = 5, "a C string";
    CONST_C_STRING = 6, "a constant C string";
    BUFFER = 7, "a buffer pointer";
    VALUE_C_STRING = 20, "a value's C string";
    VALUE_CONST_C_STRING = 21, "a value's constant C string";
    EXPR = 22, "an `Expr`";
    VAR = 23, "a `Var`";
    PACK = 24, "a pack";
    STAGE_MAP = 25, "a `StageMap` (reserved)";
    STRING = 26, "a string";
}

impl TypeCode {
    /// The error for reading a value of this tag as `expected`.
    #[cold]
    pub(crate) fn is_not(self, expected: impl fmt::Display) -> Error {
        error!(Type, "expected {expected}, but the value is {self}")
    }
}

impl fmt::Debug for TypeCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({self})", self.0)
    }
}

/// CINN's `cinn_pod_value_t`, the argument of generated code and of the C interface.
///
/// Integers and `bool` travel as an `i64`, and floats as an `f64`, by value. Pointers are borrowed: the value never
/// follows or frees them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct PodValue {
    type_code: TypeCode,
    payload: u64,
}

impl PodValue {
    pub(crate) const PAYLOAD_OFFSET: usize = std::mem::offset_of!(PodValue, payload);

    /// Any payload under any tag.
    #[inline]
    pub const fn from_raw(type_code: TypeCode, payload: u64) -> Self {
        PodValue { type_code, payload }
    }

    /// An `i64`.
    #[inline]
    pub(crate) const fn from_i64(value: i64) -> Self {
        PodValue::from_raw(TypeCode::I64, value as u64)
    }

    /// A `void*`.
    #[inline]
    pub fn from_pointer<T>(pointer: *const T) -> Self {
        PodValue::from_raw(TypeCode::POINTER, pointer.expose_provenance() as u64)
    }

    /// Moves a pointer on by this many bytes.
    #[inline]
    pub(crate) fn advance(&mut self, bytes: isize) {
        self.payload = self.payload.wrapping_add_signed(bytes as i64);
    }

    /// The tag.
    #[inline]
    pub const fn type_code(self) -> TypeCode {
        self.type_code
    }

    /// The bits of the union.
    #[inline]
    pub const fn payload(self) -> u64 {
        self.payload
    }

    /// The scalar, narrowed to the dtype that the tag names.
    #[inline]
    pub fn to_scalar(self) -> Result<Scalar> {
        match self.type_code.dtype() {
            Some(dtype) if dtype.is_float() => Ok(Scalar::from_f64(dtype, f64::from_bits(self.payload))),
            Some(dtype) => Ok(Scalar::from_i128(dtype, self.payload.into())),
            None => Err(self.type_code.is_not("a scalar")),
        }
    }

    /// The scalar, if the tag is exactly that of `T`.
    pub fn get<T: Element>(self) -> Result<T> {
        self.to_scalar().ok().and_then(Scalar::get).ok_or_else(|| self.type_code.is_not(TypeCode::of(T::DTYPE)))
    }

    /// The `void*`.
    pub fn to_pointer(self) -> Result<*mut c_void> {
        self.address(&[TypeCode::POINTER])
    }

    /// The buffer pointer.
    #[inline]
    pub fn to_buffer(self) -> Result<*mut Buffer> {
        self.address(&[TypeCode::BUFFER])
    }

    /// The C string, under any of the four tags that CINN declares for one.
    pub fn to_c_string(self) -> Result<*const c_char> {
        use TypeCode as T;
        self.address(&[T::C_STRING, T::CONST_C_STRING, T::VALUE_C_STRING, T::VALUE_CONST_C_STRING])
            .map(<*mut _>::cast_const)
    }

    #[inline]
    fn address<T>(self, tags: &[TypeCode]) -> Result<*mut T> {
        if !tags.contains(&self.type_code) {
            return Err(self.type_code.is_not(tags[0]));
        }
        Ok(ptr::with_exposed_provenance_mut(self.payload as usize))
    }
}

impl Default for PodValue {
    /// Null.
    #[inline]
    fn default() -> Self {
        PodValue::from_raw(TypeCode::NULL, 0)
    }
}

impl From<Scalar> for PodValue {
    #[inline]
    fn from(value: Scalar) -> Self {
        let payload = if value.dtype().is_float() { value.to_f64().to_bits() } else { value.to_i128() as u64 };
        PodValue::from_raw(TypeCode::of(value.dtype()), payload)
    }
}

impl<T: Element> From<T> for PodValue {
    #[inline]
    fn from(value: T) -> Self {
        Scalar::from(value).into()
    }
}

macro_rules! from_pointers {
    ($($pointer:ty => $tag:ident),+) => {$(
        impl From<$pointer> for PodValue {
            #[inline]
            fn from(pointer: $pointer) -> Self {
                PodValue::from_raw(TypeCode::$tag, pointer.expose_provenance() as u64)
            }
        }

        impl From<$pointer> for super::CinnValue {
            fn from(pointer: $pointer) -> Self {
                PodValue::from(pointer).into()
            }
        }
    )+};
}

from_pointers!(*mut c_void => POINTER, *mut Buffer => BUFFER, *mut c_char => C_STRING, *const c_char => C_STRING);

impl fmt::Debug for PodValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_scalar() {
            Ok(scalar) => scalar.fmt(f),
            Err(_) if self.type_code == TypeCode::NULL => f.write_str("null"),
            Err(_) => write!(f, "{:#x} as {}", self.payload, self.type_code),
        }
    }
}
