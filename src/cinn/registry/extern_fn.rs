//! `extern "C"` functions of scalars, and how the interpreter calls them.

use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Element};

/// Calls an address, with arguments and a result in the form of `Scalar::to_bits`.
type Invoke = unsafe fn(address: usize, args: &[u64]) -> u64;

mod sealed {
    use crate::base::tensor::DType;

    pub trait Signature {
        const PARAMS: &'static [DType];
        const RESULT: DType;

        fn address(self) -> usize;

        /// # Safety
        /// `address` must be that of a function of this type.
        unsafe fn invoke(address: usize, args: &[u64]) -> u64;
    }
}

use sealed::Signature;

/// A type that a registered function may take or return: `f32`, `f64`, `i32`, `i64`, `u32` or `u64`.
pub trait ExternScalar: Element {}

impl ExternScalar for f32 {}
impl ExternScalar for f64 {}
impl ExternScalar for i32 {}
impl ExternScalar for i64 {}
impl ExternScalar for u32 {}
impl ExternScalar for u64 {}

/// An `extern "C" fn` pointer of up to six [`ExternScalar`]s that returns one.
#[diagnostic::on_unimplemented(note = "cast a function to a pointer first, as in `f as extern \"C\" fn(f32) -> f32`")]
pub trait ExternFn: Signature + Copy {}

macro_rules! extern_fns {
    ($(($($Arg:ident $at:literal),*))+) => {$(
        impl<R: ExternScalar, $($Arg: ExternScalar),*> ExternFn for extern "C" fn($($Arg),*) -> R {}

        impl<R: ExternScalar, $($Arg: ExternScalar),*> Signature for extern "C" fn($($Arg),*) -> R {
            const PARAMS: &'static [DType] = &[$($Arg::DTYPE),*];
            const RESULT: DType = R::DTYPE;

            fn address(self) -> usize {
                (self as *const ()).expose_provenance()
            }

            unsafe fn invoke(address: usize, _args: &[u64]) -> u64 {
                // SAFETY: the caller vouches for the function's type.
                let function: Self = unsafe { std::mem::transmute(std::ptr::with_exposed_provenance::<()>(address)) };
                function($($Arg::from_raw(_args[$at])),*).to_raw()
            }
        }
    )+};
}

extern_fns! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// Evaluates `$body` with `$T` naming a type that C passes as it passes `$dtype`. Signedness makes no difference at
/// these widths, which keeps the number of callers down.
macro_rules! passed_as {
    ($dtype:expr, $T:ident => $body:expr) => {
        passed_as!(@cases $dtype, $T, $body, F32 => f32, F64 => f64, I32 | U32 => i32, I64 | U64 => i64)
    };
    (@cases $dtype:expr, $T:ident, $body:expr, $($($variant:ident)|+ => $type:ty),+) => {
        match $dtype {
            $($(DType::$variant)|+ => {
                type $T = $type;
                $body
            })+
            _ => None,
        }
    };
}

/// The caller for a signature that is known only at run time.
pub(super) fn invoker(params: &[DType], result: DType) -> Result<Invoke> {
    fn returning<R: ExternScalar>(params: &[DType]) -> Option<Invoke> {
        match *params {
            [] => Some(<extern "C" fn() -> R>::invoke),
            [a] => passed_as!(a, A => Some(<extern "C" fn(A) -> R>::invoke)),
            [a, b] => passed_as!(a, A => passed_as!(b, B => Some(<extern "C" fn(A, B) -> R>::invoke))),
            [a, b, c] => {
                passed_as!(a, A => passed_as!(b, B => passed_as!(c, C => Some(<extern "C" fn(A, B, C) -> R>::invoke))))
            }
            _ => None,
        }
    }
    if params.len() > 3 {
        bail!(Limit, "a function given by its address takes at most 3 arguments, not {}", params.len());
    }
    let Some(invoke) = passed_as!(result, R => returning::<R>(params)) else {
        bail!(Type, "a registered function takes and returns only f32, f64, i32, i64, u32 and u64");
    };
    Ok(invoke)
}
