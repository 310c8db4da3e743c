//! Takes the place of `stack` and `float_mode` on a CPU that the crate does not run on.
//!
//! Whatever compiles or runs a kernel asks for room first, and so gets the refusal. That includes the interpreter,
//! which counts on little-endian words of 64 bits.

use std::env::consts::{ARCH, OS};

use crate::base::error::{Result, error};

pub(crate) struct DefaultFloatMode;

impl DefaultFloatMode {
    pub fn enter() -> Self {
        DefaultFloatMode
    }
}

pub(crate) fn with_room<T>(_body: impl FnOnce() -> Result<T>) -> Result<T> {
    Err(error!(
        Limit as NotImplementedError,
        "cinn-jit cannot run on {ARCH} under {OS}; it needs x86-64, or aarch64 under a system other than Windows"
    ))
}

pub(crate) fn with_room_if_any<T>(body: impl Fn() -> T) -> T {
    body()
}

pub(crate) fn on_hosts_stack<R>(body: impl FnOnce() -> R) -> R {
    body()
}
