//! Tensors laid out in memory in awkward ways, with margins that show a stray write.

use crate::{DType, Result, Tensor, TensorView, TensorViewMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Dense,
    /// With a gap after each row.
    Padded,
    /// Every axis runs backwards.
    Reversed,
    /// With a gap after each element.
    Spaced,
    ColumnMajor,
    /// The last axis has a stride of 0, so only an input can have it.
    Repeated,
}

impl Layout {
    pub const WRITABLE: [Layout; 5] =
        [Layout::Dense, Layout::Padded, Layout::Reversed, Layout::Spaced, Layout::ColumnMajor];

    pub fn strides(self, shape: &[usize]) -> Vec<isize> {
        let (mut strides, mut step) = (vec![0; shape.len()], if self == Layout::Spaced { 2 } else { 1 });
        for inner in usize::from(self == Layout::Repeated)..shape.len() {
            let axis = if self == Layout::ColumnMajor { inner } else { shape.len() - 1 - inner };
            strides[axis] = if self == Layout::Reversed { -step } else { step };
            step = step * shape[axis].max(1) as isize + if self == Layout::Padded { 3 } else { 0 };
        }
        strides
    }
}

/// The elements before and after a tensor. It is odd, so that the tensor is not aligned to a vector.
const MARGIN: usize = 67;
const FILLER: u8 = 0xa5;

/// A tensor in some layout, with filler in its gaps and margins.
pub(super) struct Placed {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    /// The place of the element whose indices are all 0.
    origin: usize,
    /// Bytes, aligned for any element.
    memory: Vec<u64>,
}

impl Placed {
    pub fn blank(dtype: DType, shape: &[usize], layout: Layout) -> Self {
        let strides = layout.strides(shape);
        let reach: usize =
            shape.iter().zip(&strides).map(|(size, step)| size.saturating_sub(1) * step.unsigned_abs()).sum();
        let memory = vec![u64::from_ne_bytes([FILLER; 8]); ((reach + 1 + 2 * MARGIN) * dtype.size()).div_ceil(8)];
        let origin = MARGIN + if layout == Layout::Reversed { reach } else { 0 };
        Placed { dtype, shape: shape.to_vec(), strides, origin, memory }
    }

    pub fn new(tensor: &Tensor, layout: Layout) -> Self {
        let (mut placed, size) = (Placed::blank(tensor.dtype(), tensor.shape(), layout), tensor.dtype().size());
        let (places, bytes) = (placed.places(), placed.bytes());
        for (place, element) in places.into_iter().zip(tensor.as_bytes().chunks(size)) {
            bytes[place * size..][..size].copy_from_slice(element);
        }
        placed
    }

    /// Zeros of any shape, in no memory.
    pub fn repeated(dtype: DType, shape: &[usize]) -> Result<TensorView<'static>> {
        static ZERO: u64 = 0;
        // SAFETY: every element is the start of `ZERO`, which is aligned and large enough for any dtype.
        unsafe { TensorView::from_raw_parts(dtype, (&raw const ZERO).cast(), shape, &vec![0; shape.len()]) }
    }

    pub fn view(&self) -> Result<TensorView<'_>> {
        let data = self.memory.as_ptr().cast::<u8>().wrapping_add(self.origin * self.dtype.size());
        // SAFETY: `blank` made room for all that the strides reach, and the view is only passed to kernels or copied.
        unsafe { TensorView::from_raw_parts(self.dtype, data, &self.shape, &self.strides) }
    }

    pub fn view_mut(&mut self) -> Result<TensorViewMut<'_>> {
        let data = self.memory.as_mut_ptr().cast::<u8>().wrapping_add(self.origin * self.dtype.size());
        // SAFETY: as in `view`, and the memory is borrowed exclusively.
        unsafe { TensorViewMut::from_raw_parts(self.dtype, data, &self.shape, &self.strides) }
    }

    /// The elements, or what is wrong with the memory.
    pub fn take(mut self) -> Result<Result<Tensor, &'static str>> {
        let (tensor, size, is_bool) = (self.view()?.to_tensor()?, self.dtype.size(), self.dtype == DType::Bool);
        let (places, bytes) = (self.places(), self.bytes());
        for place in places {
            if is_bool && bytes[place] > 1 {
                return Ok(Err("holds a bool that is neither 0 nor 1"));
            }
            bytes[place * size..][..size].fill(FILLER);
        }
        Ok(if self.memory.iter().all(|word| word.to_ne_bytes() == [FILLER; 8]) {
            Ok(tensor)
        } else {
            Err("was written outside its elements")
        })
    }

    fn places(&self) -> Vec<usize> {
        places(self.origin, &self.shape, &self.strides)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these are exactly the bytes of `memory`, and any of their values make valid `u64`s.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), 8 * self.memory.len()) }
    }
}

/// Where each element lies, in row-major order.
pub(super) fn places(origin: usize, shape: &[usize], strides: &[isize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![origin], |starts, (&size, &step)| {
        let along = |start: usize| (0..size as isize).map(move |at| start.wrapping_add_signed(at * step));
        starts.into_iter().flat_map(along).collect()
    })
}

/// The indices of the element at a place in row-major order.
pub(super) fn indices(mut place: usize, shape: &[usize]) -> Vec<usize> {
    let mut indices = vec![0; shape.len()];
    for (index, size) in indices.iter_mut().zip(shape).rev() {
        (*index, place) = (place % size, place / size);
    }
    indices
}
