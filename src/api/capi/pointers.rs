//! C's pointers as references. One that is null or misaligned is an error, which calls it `what`.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use super::refusal;
use crate::Result;

#[inline]
fn check<T>(pointer: *const T, what: &str) -> Result<()> {
    if pointer.is_null() {
        return Err(refusal(format!("`{what}` is null")));
    }
    if !pointer.is_aligned() {
        return Err(refusal(format!("`{what}` is not aligned to {} bytes", align_of::<T>())));
    }
    Ok(())
}

/// # Safety
/// `pointer` must be null or point at a `T`.
#[inline]
pub(super) unsafe fn borrow<'a, T>(pointer: *const T, what: &str) -> Result<&'a T> {
    // SAFETY: passed on from the caller.
    check(pointer, what).map(|()| unsafe { &*pointer })
}

/// # Safety
/// `pointer` must be null or writable.
pub(super) unsafe fn slot<'a, T>(pointer: *mut T, what: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: passed on from the caller.
    check(pointer, what).map(|()| unsafe { &mut *pointer.cast() })
}

/// An empty list may be null.
///
/// # Safety
/// `pointer` must be null or point at `count` values.
#[inline]
pub(super) unsafe fn list<'a, T>(pointer: *const T, count: i32, what: &str) -> Result<&'a [T]> {
    match usize::try_from(count) {
        Ok(0) => Ok(&[]),
        // SAFETY: passed on from the caller.
        Ok(count) => check(pointer, what).map(|()| unsafe { std::slice::from_raw_parts(pointer, count) }),
        Err(_) => Err(refusal(format!("`{what}` has the negative length {count}"))),
    }
}

/// # Safety
/// `pointer` must be null or a C string.
pub(super) unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<&'a str> {
    check(pointer, what)?;
    // SAFETY: passed on from the caller.
    unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|error| refusal(format!("`{what}` is not UTF-8: {error}")))
}
