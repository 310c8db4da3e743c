//! Borrowed, strided tensors.

use std::marker::PhantomData;

use super::{DType, Element, Layout, Scalar, Tensor};
use crate::base::error::{Result, bail, error};

/// An address and a layout, with no claim about what may be done with the memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawView {
    pub dtype: DType,
    /// The element whose indices are all 0.
    pub data: *mut u8,
    pub layout: Layout,
}

// SAFETY: a `RawView` only describes memory; whoever goes through `data` answers for the access.
unsafe impl Send for RawView {}
// SAFETY: as above.
unsafe impl Sync for RawView {}

impl RawView {
    #[inline]
    pub fn of_slice<T: Element>(data: *mut T, len: usize) -> Self {
        RawView { dtype: T::DTYPE, data: data.cast(), layout: Layout::vector(len) }
    }

    /// Lays `shape` over a vector of exactly that many elements.
    #[inline]
    pub fn with_shape(self, shape: &[usize]) -> Result<Self> {
        let (layout, len) = (Layout::dense(self.dtype, shape)?, self.layout.count());
        if layout.count() != len {
            bail!(Argument, "shape {shape:?} needs {} elements, but got {len}", layout.count());
        }
        Ok(RawView { layout, ..self })
    }

    /// Lays strides over a vector, which they must not leave.
    fn with_strides(self, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (layout, len) = (Layout::strided(self.dtype, shape, strides)?, self.layout.count());
        let reach = layout.reach();
        if offset > len || reach.start.unsigned_abs() > offset || reach.end.unsigned_abs() > len - offset {
            bail!(Argument, "shape {shape:?} with strides {strides:?} at offset {offset} leaves its {len} elements");
        }
        Ok(RawView { data: self.data.wrapping_add(offset * self.dtype.size()), layout, ..self })
    }

    #[inline(always)] // A view is large, and each copy of one shows in the time of a small call.
    fn from_parts(dtype: DType, data: *mut u8, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Layout::default();
        layout.set_strided(dtype, shape, strides)?;
        if layout.count() == 0 {
            return Ok(RawView { dtype, data: std::ptr::dangling_mut::<u64>().cast(), layout });
        }
        if data.is_null() || !data.addr().is_multiple_of(dtype.part().size()) {
            bail!(Argument, "the data of a {dtype} tensor is at {data:p}, which is null or not aligned to an element");
        }
        Ok(RawView { dtype, data, layout })
    }

    /// A complex view as a real one with a last axis of 2. Any other stays as it is.
    pub fn as_parts(&self) -> Self {
        if !self.dtype.is_complex() {
            return *self;
        }
        RawView { dtype: self.dtype.part(), data: self.data, layout: self.layout.split_complex() }
    }

    /// The inverse of [`RawView::as_parts`].
    pub(super) fn as_complex(&self) -> Result<Self> {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        let dtype = [DType::C64, DType::C128].into_iter().find(|dtype| dtype.part() == self.dtype);
        let is_even = |(size, stride): (&usize, &isize)| *size < 2 || stride % 2 == 0;
        match (dtype, shape, strides) {
            (Some(dtype), [outer @ .., 2], [steps @ .., step])
                if self.layout.count() == 0 || (*step == 1 && outer.iter().zip(steps).all(is_even)) =>
            {
                let steps = Vec::from_iter(steps.iter().map(|step| step / 2));
                Ok(RawView { dtype, data: self.data, layout: Layout::strided(dtype, outer, &steps)? })
            }
            _ => bail!(
                Argument,
                "complex numbers need f32 or f64 in adjacent pairs along a last axis of 2, not {}{shape:?}",
                self.dtype
            ),
        }
    }

    /// The addresses from the lowest byte to just past the highest.
    pub fn addresses(&self) -> std::ops::Range<usize> {
        let at = |offset: isize| self.data.addr().wrapping_add_signed(offset * self.dtype.size() as isize);
        let reach = self.layout.reach();
        at(reach.start)..at(reach.end)
    }

    /// Makes it another view within its own reach. After an error it describes nothing that may be used.
    pub fn remap(&mut self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<()> {
        let outer = self.layout.reach();
        self.layout.set_strided(self.dtype, shape, strides)?;
        let inner = self.layout.reach();
        if inner.is_empty() {
            return Ok(());
        } else if offset.saturating_add(inner.start) < outer.start || offset.saturating_add(inner.end) > outer.end {
            return Err(error!(Internal, "a view of shape {shape:?} leaves its tensor"));
        }
        self.data = self.data.wrapping_offset(offset * self.dtype.size() as isize);
        Ok(())
    }

    /// Every pattern of bits is a value of each dtype of 4 or 8 bytes, so those may be taken for one another.
    fn dense_words<W: Element>(&self) -> Result<*mut [W]> {
        let is_alike = self.dtype.size() == size_of::<W>() && size_of::<W>() >= 4 && !self.dtype.is_complex();
        RawView { dtype: if is_alike { W::DTYPE } else { self.dtype }, ..*self }.dense_elements()
    }

    fn dense_elements<T: Element>(&self) -> Result<*mut [T]> {
        if self.dtype != T::DTYPE {
            bail!(Argument, "expected a tensor of {}, but it holds {}", T::DTYPE, self.dtype);
        }
        if !self.layout.is_dense() {
            bail!(Argument, "a view with strides {:?} is not one slice; copy it first", self.layout.strides());
        }
        Ok(std::ptr::slice_from_raw_parts_mut(self.data.cast(), self.layout.count()))
    }
}

/// A tensor that borrows its elements, with any strides.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    raw: RawView,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> TensorView<'a> {
    /// Views `data` in row-major order.
    #[inline]
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Ok(TensorView { raw: TensorView::from(data).raw.with_shape(shape)?, borrow: PhantomData })
    }

    /// Views `data` from `offset` on. Strides count elements, and may be zero or negative.
    pub fn strided<T: Element>(data: &'a [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Ok(TensorView { raw: TensorView::from(data).raw.with_strides(offset, shape, strides)?, borrow: PhantomData })
    }

    /// Views memory that Rust does not own. `data` is the element whose indices are all 0.
    ///
    /// # Safety
    /// Every element must be initialised, and stay readable and unchanged for `'a`. A `bool` may be any byte if the
    /// view is only passed to a kernel or copied.
    #[inline]
    pub unsafe fn from_raw_parts(dtype: DType, data: *const u8, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Ok(TensorView { raw: RawView::from_parts(dtype, data.cast_mut(), shape, strides)?, borrow: PhantomData })
    }

    /// # Safety
    /// As for [`TensorView::from_raw_parts`].
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawView) -> Self {
        TensorView { raw, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawView {
        &self.raw
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.raw.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.raw.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.raw.layout.strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.layout.count()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, if they are `T`s in row-major order without gaps.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        // SAFETY: the view borrows exactly these elements for `'a`, and their type was just checked.
        Ok(unsafe { &*self.raw.dense_elements()? })
    }

    /// The element at `index`, if there is one.
    pub fn get(&self, index: &[usize]) -> Option<Scalar> {
        if index.len() != self.shape().len() || index.iter().zip(self.shape()).any(|(at, size)| at >= size) {
            return None;
        }
        let offset: isize = index.iter().zip(self.strides()).map(|(&at, stride)| at as isize * stride).sum();
        let size = self.dtype().size();
        // SAFETY: the index is inside the shape. A `bool` is read as its byte.
        let element = unsafe { std::slice::from_raw_parts(self.raw.data.offset(offset * size as isize), size) };
        Some(Scalar::from_bytes(self.dtype(), element))
    }

    /// The same memory as complex numbers. It must hold `f32` or `f64` in adjacent pairs, along a last axis of 2.
    pub fn as_complex(&self) -> Result<Self> {
        Ok(TensorView { raw: self.raw.as_complex()?, ..*self })
    }

    /// A copy in row-major order.
    pub fn to_tensor(&self) -> Result<Tensor> {
        // SAFETY: the copy fills the new tensor, which has this view's dtype and shape and is no part of it.
        unsafe {
            let tensor = Tensor::uninit(self.dtype(), self.shape())?;
            tensor.raw().copy_from(&self.raw);
            Ok(tensor)
        }
    }

    /// Another view of the same elements. `offset` and `strides` must come from an index map that stays inside it.
    pub(crate) fn remapped(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut view = *self;
        view.raw.remap(offset, shape, strides).map(|()| view)
    }
}

impl<'a, T: Element> From<&'a [T]> for TensorView<'a> {
    #[inline]
    fn from(data: &'a [T]) -> Self {
        TensorView { raw: RawView::of_slice(data.as_ptr().cast_mut(), data.len()), borrow: PhantomData }
    }
}

/// A tensor that borrows its elements for writing, with any strides.
#[derive(Debug)]
pub struct TensorViewMut<'a> {
    raw: RawView,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> TensorViewMut<'a> {
    /// Views `data` in row-major order.
    #[inline]
    pub fn new<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Ok(TensorViewMut { raw: TensorViewMut::from(data).raw.with_shape(shape)?, borrow: PhantomData })
    }

    /// Views `data` from `offset` on. Strides count elements, and may be negative.
    pub fn strided<T: Element>(data: &'a mut [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let raw = TensorViewMut::from(data).raw.with_strides(offset, shape, strides)?;
        Ok(TensorViewMut { raw, borrow: PhantomData })
    }

    /// Views memory that Rust does not own. `data` is the element whose indices are all 0.
    ///
    /// # Safety
    /// Every element must be valid and stay writable for `'a`, and nothing else may use it meanwhile. A view that is
    /// only passed to a kernel as an output may be uninitialised, and may overlap that call's inputs.
    #[inline]
    pub unsafe fn from_raw_parts(dtype: DType, data: *mut u8, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Ok(TensorViewMut { raw: RawView::from_parts(dtype, data, shape, strides)?, borrow: PhantomData })
    }

    /// # Safety
    /// As for [`TensorViewMut::from_raw_parts`].
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawView) -> Self {
        TensorViewMut { raw, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawView {
        &self.raw
    }

    /// As [`TensorView::as_complex`].
    pub fn into_complex(self) -> Result<Self> {
        Ok(TensorViewMut { raw: self.raw.as_complex()?, ..self })
    }

    /// The same view for a shorter time.
    pub(crate) fn reborrow(&mut self) -> TensorViewMut<'_> {
        TensorViewMut { raw: self.raw, borrow: PhantomData }
    }

    /// Copies `source`, which must have the same dtype and shape.
    pub(crate) fn assign(&mut self, source: TensorView<'_>) -> Result<()> {
        if (self.raw.dtype, self.raw.layout.shape()) != (source.dtype(), source.shape()) {
            bail!(
                Argument,
                "expected a tensor of {}{:?}, but got {}{:?}",
                source.dtype(),
                source.shape(),
                self.raw.dtype,
                self.raw.layout.shape()
            );
        }
        // SAFETY: this view borrows its elements exclusively, so `source` has none of them.
        unsafe { self.raw.copy_from(&source.raw) };
        Ok(())
    }

    /// The same elements for reading, with their dtype, shape and strides.
    pub fn view(&self) -> TensorView<'_> {
        TensorView { raw: self.raw, borrow: PhantomData }
    }

    /// The elements, if they are `T`s in row-major order without gaps.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: the view borrows exactly these elements, and their type was just checked.
        Ok(unsafe { &mut *self.raw.dense_elements()? })
    }

    /// The same, where a real dtype of 4 or 8 bytes passes for any `W` of its size.
    pub(crate) fn as_mut_words<W: Element>(&mut self) -> Result<&mut [W]> {
        // SAFETY: the view borrows exactly these elements, and any bits are a value of either type.
        Ok(unsafe { &mut *self.raw.dense_words()? })
    }
}

impl<'a, T: Element> From<&'a mut [T]> for TensorViewMut<'a> {
    #[inline]
    fn from(data: &'a mut [T]) -> Self {
        TensorViewMut { raw: RawView::of_slice(data.as_mut_ptr(), data.len()), borrow: PhantomData }
    }
}
