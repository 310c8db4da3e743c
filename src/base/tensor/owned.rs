//! Tensors that own their elements.

use std::alloc;

use super::{DType, Element, Layout, RawView, Scalar, TensorView, TensorViewMut, ask_for_huge_pages, with_element};
use crate::base::error::{Result, bail};

/// A tensor that owns its elements, in row-major order.
pub struct Tensor {
    /// Allocated as a boxed slice of the elements would be, so that it converts to and from a `Vec` for free.
    raw: RawView,
}

impl Tensor {
    /// Takes `data` as the elements of `shape`.
    pub fn new<T: Element>(data: Vec<T>, shape: &[usize]) -> Result<Self> {
        Tensor::from(data).reshape(shape)
    }

    /// A tensor of zeros. Too large a shape is an error, not an abort.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Tensor::allocate(dtype, shape, alloc::alloc_zeroed)
    }

    /// A tensor whose elements `element` gives, by their place in row-major order. They are cast to `dtype`.
    #[doc(hidden)]
    pub fn from_fn(dtype: DType, shape: &[usize], mut element: impl FnMut(usize) -> Scalar) -> Result<Self> {
        fn fill<T: Element>(slots: &mut [T], element: &mut dyn FnMut(usize) -> Scalar) {
            for (at, slot) in slots.iter_mut().enumerate() {
                *slot = T::from_raw(element(at).cast(T::DTYPE).to_bits());
            }
        }
        let mut tensor = Tensor::zeros(dtype, shape)?;
        if dtype.is_complex() {
            let mut parts = (0..tensor.len()).flat_map(|at| element(at).cast(dtype).parts());
            let mut next = |_| parts.next().unwrap_or(0.into());
            tensor = tensor.into_parts();
            with_element!(dtype, T => fill(tensor.as_mut_slice::<T>()?, &mut next));
            return tensor.into_complex();
        }
        with_element!(dtype, T => fill(tensor.as_mut_slice::<T>()?, &mut element));
        Ok(tensor)
    }

    /// Copies elements in row-major order and the machine's byte order. Any byte but 0 is a true `bool`.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let needed = Layout::dense(dtype, shape)?.count() * dtype.size();
        if bytes.len() != needed {
            bail!(Argument, "{dtype}{shape:?} needs {needed} bytes, but got {}", bytes.len());
        }
        let mut tensor = Tensor::zeros(dtype, shape)?;
        if dtype == DType::Bool {
            tensor.as_mut_slice()?.iter_mut().zip(bytes).for_each(|(slot, &byte)| *slot = byte != 0);
        } else {
            // SAFETY: the new tensor has `needed` bytes, and every bit pattern is a valid number.
            unsafe { tensor.raw.data.copy_from_nonoverlapping(bytes.as_ptr(), needed) }
        }
        Ok(tensor)
    }

    /// # Safety
    /// Every element must be written, through [`Tensor::raw`], before the tensor is used for anything else.
    pub(crate) unsafe fn uninit(dtype: DType, shape: &[usize]) -> Result<Self> {
        Tensor::allocate(dtype, shape, alloc::alloc)
    }

    fn allocate(dtype: DType, shape: &[usize], allocator: unsafe fn(alloc::Layout) -> *mut u8) -> Result<Self> {
        let mut raw =
            RawView { dtype, data: std::ptr::dangling_mut::<u64>().cast(), layout: Layout::dense(dtype, shape)? };
        if let Some(memory) = allocation(&raw) {
            // SAFETY: the size is not zero.
            raw.data = unsafe { allocator(memory) };
            if raw.data.is_null() {
                bail!(Limit as MemoryError, "cannot allocate {} bytes for {dtype}{shape:?}", memory.size());
            }
            ask_for_huge_pages(raw.data, memory.size());
        }
        Ok(Tensor { raw })
    }

    pub(crate) fn raw(&self) -> &RawView {
        &self.raw
    }

    /// The same elements under another shape.
    pub fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        self.raw = self.raw.with_shape(shape)?;
        Ok(self)
    }

    /// The same memory as complex numbers. It must hold `f32` or `f64`, with a last axis of 2.
    ///
    /// ```
    /// use cinn_jit::{Tensor, eval};
    ///
    /// let z = Tensor::new(vec![1f32, 2.0, 0.0, 1.0], &[2, 2])?.into_complex()?;
    /// assert_eq!(eval!("z * z", z)?.into_parts().into_vec::<f32>()?, [-3.0, 4.0, -1.0, 0.0]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn into_complex(mut self) -> Result<Self> {
        self.raw = self.raw.as_complex()?;
        Ok(self)
    }

    /// Complex numbers as their parts, along a new last axis of 2. A real tensor stays as it is.
    #[must_use]
    pub fn into_parts(mut self) -> Self {
        self.raw = self.raw.as_parts();
        self
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.raw.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.raw.layout.shape()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.layout.count()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Borrows the tensor.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        // SAFETY: the tensor owns its elements, and the view borrows the tensor.
        unsafe { TensorView::from_raw(self.raw) }
    }

    /// Borrows the tensor for writing.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        // SAFETY: the tensor owns its elements, and the view borrows the tensor exclusively.
        unsafe { TensorViewMut::from_raw(self.raw) }
    }

    /// Borrows the first elements for writing, under `shape`.
    pub(crate) fn front_mut(&mut self, shape: &[usize]) -> Result<TensorViewMut<'_>> {
        let layout = Layout::dense(self.dtype(), shape)?;
        if layout.count() > self.len() {
            bail!(Internal, "a view of shape {shape:?} leaves its tensor");
        }
        // SAFETY: the tensor owns that many elements, and the view borrows the tensor exclusively.
        Ok(unsafe { TensorViewMut::from_raw(RawView { layout, ..self.raw }) })
    }

    /// The elements, if they are `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// The elements, if they are `T`s.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        let len = self.as_slice::<T>()?.len();
        // SAFETY: the tensor owns `len` elements, whose type was just checked.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.raw.data.cast(), len) })
    }

    /// The only element, if it is a `T`.
    pub fn item<T: Element>(&self) -> Result<T> {
        match self.as_slice()? {
            [element] => Ok(*element),
            _ => bail!(Argument, "expected a tensor of one element, but its shape is {:?}", self.shape()),
        }
    }

    /// The elements' bytes, in the machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the elements are initialised, and no element type has padding.
        unsafe { std::slice::from_raw_parts(self.raw.data, self.len() * self.dtype().size()) }
    }

    /// The elements in row-major order, whatever their dtype.
    #[doc(hidden)]
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        self.as_bytes().chunks_exact(self.dtype().size()).map(|element| Scalar::from_bytes(self.dtype(), element))
    }

    /// The elements, if they are `T`s. Nothing is copied.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        let elements: *mut [T] = self.as_mut_slice()?;
        std::mem::forget(self);
        // SAFETY: the elements were allocated as this boxed slice would be, and the tensor has given them up.
        Ok(unsafe { Box::from_raw(elements) }.into_vec())
    }
}

/// The memory behind a tensor, unless it is empty.
fn allocation(raw: &RawView) -> Option<alloc::Layout> {
    let align = with_element!(raw.dtype, T => align_of::<T>());
    alloc::Layout::from_size_align(raw.layout.count() * raw.dtype.size(), align).ok().filter(|memory| memory.size() > 0)
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let Some(memory) = allocation(&self.raw) {
            // SAFETY: the elements came from the global allocator with this layout.
            unsafe { alloc::dealloc(self.raw.data, memory) }
        }
    }
}

impl<T: Element> From<Vec<T>> for Tensor {
    fn from(data: Vec<T>) -> Self {
        let len = data.len();
        Tensor { raw: RawView::of_slice(Box::into_raw(data.into_boxed_slice()).cast::<T>(), len) }
    }
}

impl From<Scalar> for Tensor {
    /// A tensor of rank 0.
    fn from(value: Scalar) -> Self {
        let parts = &value.parts()[..1 + usize::from(value.dtype().is_complex())];
        let mut tensor = with_element!(value.dtype(), T => Tensor::from(Vec::from_iter(parts.iter().flat_map(|part| part.get::<T>()))));
        (tensor.raw.dtype, tensor.raw.layout) = (value.dtype(), Layout::default());
        tensor
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        // SAFETY: these are the tensor's own elements.
        let parts = unsafe { TensorView::from_raw(self.raw.as_parts()) };
        let mut copy =
            with_element!(self.dtype(), T => Tensor::from(parts.as_slice::<T>().unwrap_or_default().to_vec()));
        (copy.raw.dtype, copy.raw.layout) = (self.raw.dtype, self.raw.layout);
        copy
    }
}

impl PartialEq for Tensor {
    /// Compares dtypes, shapes and bits, so a NaN equals itself and -0 differs from +0.
    fn eq(&self, other: &Self) -> bool {
        self.dtype() == other.dtype() && self.shape() == other.shape() && self.as_bytes() == other.as_bytes()
    }
}
