//! NumPy's other ways to name a dtype.

use super::DType;
use crate::base::error::{Result, bail};

impl DType {
    /// NumPy's letter for its sort. That of `bf16` is a float's.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            DType::Bool => "b",
            _ if self.is_complex() => "c",
            _ if self.is_float() => "f",
            _ if self.is_signed() => "i",
            _ => "u",
        }
    }

    /// The dtype that NumPy has under this name, beside its usual one.
    pub(crate) fn aliased(name: &str) -> Option<DType> {
        match name {
            "bool_" => Some(DType::Bool),
            "half" => Some(DType::F16),
            "single" => Some(DType::F32),
            "double" => Some(DType::F64),
            "csingle" => Some(DType::C64),
            "cdouble" => Some(DType::C128),
            "byte" => Some(DType::I8),
            "ubyte" => Some(DType::U8),
            "short" => Some(DType::I16),
            "ushort" => Some(DType::U16),
            "intc" => Some(DType::I32),
            "uintc" => Some(DType::U32),
            "int_" | "intp" | "longlong" => Some(DType::I64),
            "uint" | "uintp" | "ulonglong" => Some(DType::U64),
            _ => None,
        }
    }

    /// The dtype that a string stands for. NumPy counts bytes there, so `'i8'` is `i64`. A string that NumPy
    /// refuses, such as `'f32'`, is read as a name.
    pub(crate) fn quoted(text: &str) -> Result<DType> {
        Ok(match text.strip_prefix(['<', '=', '|']).unwrap_or(text) {
            "?" | "b1" => DType::Bool,
            "b" | "i1" => DType::I8,
            "h" | "i2" => DType::I16,
            "i" | "i4" => DType::I32,
            // C's `long`, which on Windows has 32 bits.
            "l" if size_of::<std::ffi::c_long>() == 4 => DType::I32,
            "L" if size_of::<std::ffi::c_long>() == 4 => DType::U32,
            "l" | "q" | "i8" | "int" => DType::I64,
            "B" | "u1" => DType::U8,
            "H" | "u2" => DType::U16,
            "I" | "u4" => DType::U32,
            "L" | "Q" | "u8" => DType::U64,
            "e" | "f2" => DType::F16,
            "f" | "f4" => DType::F32,
            "d" | "f8" | "float" => DType::F64,
            "F" | "c8" => DType::C64,
            "D" | "c16" | "complex" => DType::C128,
            "f16" => bail!(Type, "'f16' is NumPy's float of 16 bytes; for 16 bits, write `f16` without the quotes"),
            _ => return DType::aliased(text).map_or_else(|| text.parse(), Ok),
        })
    }
}
