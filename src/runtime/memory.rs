//! Scratch memory that grows and is kept between calls.

use std::mem::MaybeUninit;

use crate::error::{Result, error};

pub(super) const CACHE_LINE: usize = 64;
/// A smaller call may stage more than a larger one did. With this much to start from, it still allocates nothing.
pub(super) const SPARE_BYTES: usize = 64 << 10;

#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through raw pointers")] [u8; CACHE_LINE]);

/// Uninitialised bytes on a cache-line boundary.
#[derive(Default)]
pub(super) struct Memory(Vec<MaybeUninit<Line>>);

impl Memory {
    /// Makes room for `bytes`. Growing loses the contents.
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        let lines = bytes.div_ceil(CACHE_LINE);
        if lines > self.0.capacity() {
            self.0 = Vec::new();
            self.0
                .try_reserve_exact(lines)
                .map_err(|_| error!(Limit, "cannot allocate {bytes} bytes for an intermediate result"))?;
        }
        Ok(self.start())
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// An address that threads share. The plan keeps their accesses apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address(pub *mut u8);

// SAFETY: an address is only a number; whoever goes through it answers for the access.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}
