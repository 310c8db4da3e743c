//! Memory between two guard pages, where any stray access ends the process.

use cinn_jit::{DType, TensorView, TensorViewMut};
use region::{Allocation, Protection};

/// A multiple of every page size in use.
const GUARD: usize = 64 << 10;

pub struct Pages {
    start: *mut u8,
    len: usize,
    _mapping: Allocation,
}

impl Pages {
    /// At least `len` bytes of zeros. Only those that are touched take memory.
    pub fn new(len: usize) -> Pages {
        let len = len.next_multiple_of(GUARD);
        let mut mapping = region::alloc(len + 2 * GUARD, Protection::NONE).unwrap();
        let start = mapping.as_mut_ptr::<u8>().wrapping_add(GUARD);
        // SAFETY: the mapping is new, and only its middle is opened.
        unsafe { region::protect(start, len, Protection::READ_WRITE) }.unwrap();
        Pages { start, len, _mapping: mapping }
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
