//! Packed values as a kernel's arguments.

use std::fmt::Display;

use smallvec::SmallVec;

use super::dlpack::DlTensor;
use super::pointers::borrow;
use super::refusal;
use crate::{Buffer, Input, Output, Parameter, PodValue, Result, Scalar, TypeCode};

/// `CINN_JIT_DLTENSOR`: "DL" in ASCII, far from CINN's own tags.
const DLTENSOR: TypeCode = TypeCode(0x444c);
/// `CINN_JIT_MISPACKED`.
const MISPACKED: TypeCode = TypeCode(0x4d50);

/// # Safety
/// `value` must hold null or the address of a `T`.
unsafe fn pointee<'a, T>(value: &PodValue) -> Result<&'a T> {
    // SAFETY: passed on from the caller.
    unsafe { borrow(std::ptr::with_exposed_provenance(value.payload() as usize), "v_handle") }
}

/// # Safety
/// Each tensor must be null, or describe memory that is readable for `'a`.
pub(super) unsafe fn unpack_inputs<'a>(
    params: &[Parameter],
    values: &[PodValue],
    inputs: &mut SmallVec<[Input<'a>; 8]>,
) -> Result<()> {
    for (value, param) in values.iter().zip(params) {
        // SAFETY: passed on from the caller.
        inputs.push(unsafe { unpack_input(value, param, !param.shape().is_empty()) }?);
    }
    Ok(())
}

/// # Safety
/// As for [`unpack_inputs`].
#[inline]
pub(super) unsafe fn unpack_input<'a>(value: &PodValue, param: &dyn Display, is_tensor: bool) -> Result<Input<'a>> {
    // SAFETY: passed on from the caller.
    let input = unsafe {
        match value.type_code() {
            TypeCode::BUFFER => pointee::<Buffer>(value).and_then(|buffer| buffer.view()).map(Input::from),
            DLTENSOR => pointee::<DlTensor>(value).and_then(|tensor| tensor.view()).map(Input::from),
            tag if tag.dtype().is_none() && is_tensor => Err(not_a_tensor(tag)),
            _ => scalar(value).map(Input::from),
        }
    };
    input.map_err(|error| refusal(format!("parameter `{param}`: {error}")))
}

/// # Safety
/// Each tensor must be null, or describe memory that is writable for `'a`. It may overlap the inputs of its call.
pub(super) unsafe fn unpack_outputs<'a>(values: &[PodValue], outputs: &mut SmallVec<[Output<'a>; 4]>) -> Result<()> {
    for (index, value) in values.iter().enumerate() {
        // SAFETY: passed on from the caller.
        let output = unsafe {
            match value.type_code() {
                TypeCode::BUFFER => pointee::<Buffer>(value).and_then(|buffer| buffer.view_mut()),
                DLTENSOR => pointee::<DlTensor>(value).and_then(|tensor| tensor.view_mut()),
                tag => Err(not_a_tensor(tag)),
            }
        };
        outputs.push(output.map_err(|error| refusal(format!("output {index}: {error}")))?.into());
    }
    Ok(())
}

/// The scalar, which must fit the dtype that its tag names.
pub(super) fn scalar(value: &PodValue) -> Result<Scalar> {
    if value.type_code() == MISPACKED {
        return Err(mispacked());
    }
    let scalar = value.to_scalar()?;
    let (dtype, integer, float) = (scalar.dtype(), value.payload() as i64, f64::from_bits(value.payload()));
    if PodValue::from(scalar) == *value {
        Ok(scalar)
    } else if !dtype.is_float() {
        Err(refusal(format!("{integer} does not fit {dtype}")))
    } else if integer.unsigned_abs() < 1 << 32 {
        // Other languages fill the struct themselves. As a double, this is under 1e-313 or a NaN that nothing computes.
        Err(refusal(format!("the value is the integer {integer}, and {dtype} belongs in `v_float64`")))
    } else if float.is_finite() && !scalar.to_f64().is_finite() {
        Err(refusal(format!("{float:e} does not fit {dtype}")))
    } else {
        Ok(scalar)
    }
}

fn mispacked() -> crate::Error {
    refusal(
        "the value was packed by the wrong function; use `cinn_jit_int` for bool and the integers, `cinn_jit_float` \
         for the floats, and `cinn_jit_handle` for a tensor",
    )
}

fn not_a_tensor(tag: TypeCode) -> crate::Error {
    match tag {
        MISPACKED => mispacked(),
        _ => refusal(format!("expected a buffer pointer or a DLTensor, but the value is {tag}")),
    }
}
