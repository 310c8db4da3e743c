//! Memory between two guard pages, where any stray access ends the process.

use cinn_jit::{DType, TensorView, TensorViewMut};

/// A multiple of every page size in use.
const GUARD: usize = 64 << 10;

pub struct Pages {
    start: *mut u8,
    len: usize,
}

impl Pages {
    /// At least `len` bytes of zeros. Only those that are touched take memory.
    pub fn new(len: usize) -> Pages {
        let len = len.next_multiple_of(GUARD);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and only its middle is opened.
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), len + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping.byte_add(GUARD), len, libc::PROT_READ | libc::PROT_WRITE), 0);
            Pages { start: mapping.byte_add(GUARD).cast(), len }
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these bytes are mapped and initialised, and borrowed with `self`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    /// A tensor whose first element is `offset` bytes in.
    ///
    /// # Safety
    /// The view may only be passed to a kernel or copied, and only a kernel's own outputs may overlap it meanwhile.
    pub unsafe fn view(&self, dtype: DType, offset: usize, shape: &[usize], strides: &[isize]) -> TensorView<'_> {
        // SAFETY: passed on from the caller; an element outside the pages is what the guards are for.
        unsafe { TensorView::from_raw_parts(dtype, self.start.add(offset), shape, strides) }.unwrap()
    }

    /// # Safety
    /// As for [`Pages::view`].
    pub unsafe fn output(&self, dtype: DType, offset: usize, shape: &[usize], strides: &[isize]) -> TensorViewMut<'_> {
        // SAFETY: as in `view`.
        unsafe { TensorViewMut::from_raw_parts(dtype, self.start.add(offset), shape, strides) }.unwrap()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and every view of it has ended.
        unsafe { libc::munmap(self.start.sub(GUARD).cast(), self.len + 2 * GUARD) };
    }
}
