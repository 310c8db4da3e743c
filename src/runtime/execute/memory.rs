//! Scratch memory that grows and is kept between calls.

use std::mem::MaybeUninit;

use crate::backend::CACHE_LINE;
use crate::error::{Result, error};
use crate::tensor::ask_for_huge_pages;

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
            // What grows with a loop's index should not allocate in each iteration.
            let lines = lines.max(2 * std::mem::take(&mut self.0).capacity().min((1 << 20) / CACHE_LINE));
            self.0
                .try_reserve_exact(lines)
                .map_err(|_| error!(Limit, "cannot allocate {bytes} bytes for an intermediate result"))?;
            ask_for_huge_pages(self.start(), self.bytes());
        }
        Ok(self.start())
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity() * CACHE_LINE
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
