//! `CinnValue`: a packed value, or an object that it owns.

use std::any::Any;
use std::ffi::{c_char, c_void};
use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};

use super::{Buffer, CinnValuePack, PodValue, TypeCode};
use crate::base::error::{Error, Result};
use crate::base::tensor::{Element, Scalar};

/// An `Expr` or a `Var`, which a later module defines.
type Opaque = Arc<dyn Any + Send + Sync>;

/// A tagged value: null, a scalar, a borrowed pointer, a string, an `Expr`, a `Var` or a [`CinnValuePack`].
///
/// A read needs the exact tag.
///
/// ```
/// use cinn_jit::CinnValue;
///
/// let value = CinnValue::from(3i32);
/// assert_eq!(value.get::<i32>()?, 3);
/// assert!(value.get::<i64>().is_err());
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Clone)]
pub struct CinnValue(Held);

#[derive(Clone)]
enum Held {
    Pod(PodValue),
    String(Arc<str>),
    Expr { expr: Opaque, is_tensor: bool },
    Var(Opaque),
    Pack(CinnValuePack),
}

impl CinnValue {
    /// The tag.
    pub fn type_code(&self) -> TypeCode {
        match &self.0 {
            Held::Pod(pod) => pod.type_code(),
            Held::String(_) => TypeCode::STRING,
            Held::Expr { .. } => TypeCode::EXPR,
            Held::Var(_) => TypeCode::VAR,
            Held::Pack(_) => TypeCode::PACK,
        }
    }

    /// Whether the value is not null.
    pub fn defined(&self) -> bool {
        self.type_code() != TypeCode::NULL
    }

    /// Replaces the tag and the value.
    pub fn set(&mut self, value: impl Into<CinnValue>) {
        *self = value.into();
    }

    /// The value, if the tag is exactly that of `T`.
    pub fn get<T: for<'a> TryFrom<&'a CinnValue, Error = Error>>(&self) -> Result<T> {
        T::try_from(self)
    }

    /// The owned string.
    pub fn as_str(&self) -> Result<&str> {
        match &self.0 {
            Held::String(text) => Ok(text),
            _ => Err(self.type_code().is_not(TypeCode::STRING)),
        }
    }

    /// Whether this is an owned string. A C string is not.
    pub fn is_string(&self) -> bool {
        matches!(self.0, Held::String(_))
    }

    /// Whether this is a `Var`.
    pub fn is_var(&self) -> bool {
        matches!(self.0, Held::Var(_))
    }

    /// Whether this is an `Expr` that is not a tensor.
    pub fn is_expr(&self) -> bool {
        matches!(self.0, Held::Expr { is_tensor: false, .. })
    }

    /// Whether this is an `Expr` that is a tensor.
    pub fn is_tensor(&self) -> bool {
        matches!(self.0, Held::Expr { is_tensor: true, .. })
    }

    /// Whether this is a pack.
    pub fn is_pack(&self) -> bool {
        matches!(self.0, Held::Pack(_))
    }

    /// Whether this has the tag that is reserved for CINN's `StageMap`.
    pub fn is_stage_map(&self) -> bool {
        self.type_code() == TypeCode::STAGE_MAP
    }

    pub(crate) fn from_opaque_expr(expr: Opaque, is_tensor: bool) -> Self {
        CinnValue(Held::Expr { expr, is_tensor })
    }

    pub(crate) fn from_opaque_var(var: Opaque) -> Self {
        CinnValue(Held::Var(var))
    }

    /// The `Expr`, as the type that was stored.
    pub(crate) fn opaque_expr<T: Any>(&self) -> Result<&T> {
        let expr = if let Held::Expr { expr, .. } = &self.0 { expr.downcast_ref() } else { None };
        expr.ok_or_else(|| self.type_code().is_not(TypeCode::EXPR))
    }

    /// The `Var`, as the type that was stored.
    pub(crate) fn opaque_var<T: Any>(&self) -> Result<&T> {
        let var = if let Held::Var(var) = &self.0 { var.downcast_ref() } else { None };
        var.ok_or_else(|| self.type_code().is_not(TypeCode::VAR))
    }

    pub(super) fn into_pack(self) -> Option<CinnValuePack> {
        if let Held::Pack(pack) = self.0 { Some(pack) } else { None }
    }

    /// The tag and the payload. An object has no payload, and its tag fails every read.
    fn tagged(&self) -> PodValue {
        if let Held::Pod(pod) = self.0 { pod } else { PodValue::from_raw(self.type_code(), 0) }
    }
}

impl Default for CinnValue {
    /// Null.
    fn default() -> Self {
        PodValue::default().into()
    }
}

impl<T: Element> From<T> for CinnValue {
    fn from(value: T) -> Self {
        PodValue::from(value).into()
    }
}

macro_rules! conversions {
    (from $($source:ty => $wrap:expr;)+) => {$(
        impl From<$source> for CinnValue {
            fn from(value: $source) -> Self {
                let wrap: fn($source) -> Held = $wrap;
                CinnValue(wrap(value))
            }
        }
    )+};
    (to $($($target:ty),+ => $read:expr;)+) => {$($(
        impl TryFrom<&CinnValue> for $target {
            type Error = Error;

            fn try_from(value: &CinnValue) -> Result<Self> {
                let read: fn(&CinnValue) -> Result<Self> = $read;
                read(value)
            }
        }
    )+)+};
}

conversions! { from
    PodValue => Held::Pod;
    Scalar => |scalar| Held::Pod(scalar.into());
    &str => |text| Held::String(text.into());
    String => |text| Held::String(text.into());
    CinnValuePack => Held::Pack;
}

conversions! { to
    bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 => |value| value.tagged().get();
    Scalar => |value| value.tagged().to_scalar();
    *mut c_void => |value| value.tagged().to_pointer();
    *mut Buffer => |value| value.tagged().to_buffer();
    *const c_char => |value| value.tagged().to_c_string();
    *mut c_char => |value| value.tagged().to_c_string().map(<*const _>::cast_mut);
    String => |value| value.as_str().map(String::from);
    PodValue => |value| match value.0 {
        Held::Pod(pod) => Ok(pod),
        _ => Err(value.type_code().is_not("a scalar or a pointer")),
    };
    CinnValuePack => |value| value.clone().into_pack().ok_or_else(|| value.type_code().is_not(TypeCode::PACK));
}

impl fmt::Debug for CinnValue {
    /// Shows only the length of a pack, since a pack may contain itself.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Held::Pod(pod) => pod.fmt(f),
            Held::String(text) => text.fmt(f),
            Held::Expr { .. } => f.write_str("Expr"),
            Held::Var(_) => f.write_str("Var"),
            Held::Pack(pack) => write!(f, "pack of {}", pack.len()),
        }
    }
}
