//! An array as it is at run time.

use std::sync::Arc;

use crate::error::{Result, bail};
use crate::procedure::out_of_range;
use crate::runtime::bind::may_overlap;
use crate::runtime::{Input, Output};
use crate::tensor::{DType, Layout, RawView, Scalar, Tensor, TensorView, TensorViewMut};

/// Whose memory an array is.
#[derive(Clone, Debug)]
pub enum Owner {
    /// That of the caller's object at this place, which is counted as for [`Returned`](crate::host::Returned).
    Argument(usize),
    /// That of a tensor which the call has made, and which only keeps it alive.
    New(Arc<dyn std::any::Any + Send + Sync>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Write,
    /// The call has not asked its owner to write to it.
    Read,
    /// NumPy would let nobody write to this view.
    Frozen,
}

/// An array that may share its memory with others.
///
/// Its elements are initialised, and lie within those of its owner.
#[derive(Clone, Debug)]
pub struct Array {
    raw: RawView,
    owner: Owner,
    access: Access,
    is_view: bool,
}

impl Array {
    /// Whose memory it is.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Whether it is a view of its owner's array, and not that array itself.
    pub fn is_view(&self) -> bool {
        self.is_view
    }

    /// Whether it is read-only even if its owner is not, as a broadcast is.
    pub fn is_frozen(&self) -> bool {
        self.access == Access::Frozen
    }

    /// The type of its elements.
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

    /// The element whose indices are all 0. It may be used for as long as the owner's memory may.
    pub fn as_ptr(&self) -> *mut u8 {
        self.raw.data
    }
}

impl Array {
    pub(crate) fn new(tensor: Tensor) -> Self {
        Array { raw: *tensor.raw(), owner: Owner::New(Arc::new(tensor)), access: Access::Write, is_view: false }
    }

    /// # Safety
    /// The memory of `view` must be free to write if it `is_writable`, and no method that is not public may be called on
    /// the array or its views once that memory has gone.
    pub(crate) unsafe fn of_argument(place: usize, view: TensorView<'_>, is_writable: bool) -> Self {
        let access = if is_writable { Access::Write } else { Access::Read };
        Array { raw: *view.raw(), owner: Owner::Argument(place), access, is_view: false }
    }

    pub(super) fn is_writable(&self) -> bool {
        self.access == Access::Write
    }

    pub(crate) fn view(&self) -> TensorView<'_> {
        // SAFETY: the owner keeps the elements alive, and a frame writes only between the uses of such views, or by a
        // kernel, which allows its inputs to overlap its outputs.
        unsafe { TensorView::from_raw(self.raw) }
    }

    fn view_mut(&self) -> Result<TensorViewMut<'_>> {
        self.check_writable()?;
        // SAFETY: as for `view`.
        Ok(unsafe { TensorViewMut::from_raw(self.raw) })
    }

    pub(crate) fn output(&self) -> Result<Output<'_>> {
        self.view_mut().map(Output::from)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.access {
            Access::Write => Ok(()),
            Access::Read => {
                bail!(Argument, "this array is assigned to, but is read-only, or had to be copied to be read")
            }
            Access::Frozen => {
                bail!(Argument, "this array is read-only, as NumPy's broadcasts, windows and diagonals are; copy it")
            }
        }
    }

    /// Whether `input` has some of its elements, but at other indices.
    pub(crate) fn is_shifted_in(&self, input: &Input<'_>) -> bool {
        input.view(&[]).is_ok_and(|view| {
            let other = view.raw();
            may_overlap(&self.raw, other) && !(other.data == self.raw.data && other.layout == self.raw.layout)
        })
    }

    /// Copies an array of its dtype and shape that has memory of its own.
    pub(crate) fn assign(&self, source: &Array) -> Result<()> {
        self.view_mut()?.assign(source.view())
    }

    /// Another view of its elements, whose first is `offset` elements from its own.
    pub(crate) fn remapped(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let raw = *self.view().remapped(offset, shape, strides)?.raw();
        Ok(Array { raw, owner: self.owner.clone(), access: self.access, is_view: true })
    }

    pub(super) fn read_only(self) -> Self {
        Array { access: Access::Frozen, is_view: true, ..self }
    }

    /// The same with a last axis of 2 for the parts of each complex element.
    pub(super) fn as_parts(&self) -> Self {
        Array { raw: self.raw.as_parts(), is_view: true, ..self.clone() }
    }

    /// The same bits as another dtype of their size.
    pub(super) fn reinterpreted(&self, dtype: DType) -> Result<Self> {
        let from = self.raw.dtype;
        if dtype.size() != from.size() || dtype.is_complex() != from.is_complex() {
            bail!(Type as NotImplementedError, "a view of {from} as {dtype} is left out here");
        }
        Ok(Array { raw: RawView { dtype, ..self.raw }, is_view: true, ..self.clone() })
    }

    /// The view of one element, whose indices may count from the end.
    pub(crate) fn element(&self, indices: &[Scalar]) -> Result<Self> {
        let mut offset = 0;
        for (axis, (index, (size, stride))) in indices.iter().zip(self.raw.layout.axes()).enumerate() {
            offset += place(index.to_i128() as i64, size, axis)? as isize * stride;
        }
        self.remapped(offset, &[], &[])
    }

    /// Assigns to an array of rank 0.
    pub(crate) fn set(&self, value: Scalar) -> Result<()> {
        self.view_mut()?.assign(Tensor::from(value).view())
    }

    /// Copies each block of `values`, which is dense and apart from this, to the axes from `axis` on at an offset.
    pub(super) fn write_blocks(&self, axis: usize, offsets: &[isize], values: &Array) -> Result<()> {
        let (shape, size) = (&self.shape()[axis..], self.raw.dtype.size());
        let (dense, reach) = (Layout::dense(self.raw.dtype, shape)?, self.raw.layout.reach());
        if !shape.is_empty() {
            return offsets.iter().zip(0..).try_for_each(|(&offset, at)| {
                let block = values.remapped(at * dense.count() as isize, shape, dense.strides())?;
                self.remapped(offset, shape, &self.strides()[axis..])?.assign(&block)
            });
        }
        self.check_writable()?;
        if values.raw.dtype != self.raw.dtype
            || values.raw.layout.dense_count() != Some(offsets.len())
            || !offsets.iter().all(|offset| reach.contains(offset))
        {
            bail!(Internal, "a scatter's values do not fit its indices");
        }
        for (at, offset) in offsets.iter().enumerate() {
            // SAFETY: both elements have just been found to be inside their arrays.
            unsafe { self.raw.data.offset(offset * size as isize).copy_from(values.raw.data.add(at * size), size) };
        }
        Ok(())
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.raw.layout
    }
}

/// The place that an index names along an axis.
pub(super) fn place(index: i64, size: usize, axis: usize) -> Result<usize> {
    let place = usize::try_from(if index < 0 { index.saturating_add(size as i64) } else { index }).ok();
    place.filter(|&place| place < size).ok_or_else(|| out_of_range(index, axis, size))
}
