//! An array as it is at run time.

use std::any::Any;
use std::sync::Arc;

use super::spare::Memory;
use crate::base::arguments::Output;
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Layout, RawView, Scalar, Tensor, TensorView, TensorViewMut, place_among};
use crate::ir::procedure::{Pick, out_of_range};

/// Whose memory an array is.
#[derive(Clone, Debug)]
enum Owner {
    /// That of the caller's object at this place.
    Argument(usize),
    /// That of a tensor which the call has made.
    New(Arc<Memory>),
    /// That of an object which the host has given it since.
    Host(Arc<dyn Any + Send + Sync>),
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
pub struct Array(Arc<Description>);

/// It is too large to move at every step.
#[derive(Debug)]
struct Description {
    raw: RawView,
    owner: Owner,
    access: Access,
    is_view: bool,
}

impl Array {
    /// The place of the caller's object whose memory it is, counted as for [`Returned`](crate::host::Returned). Without
    /// one, its memory lasts as long as any clone of this does.
    pub fn argument(&self) -> Option<usize> {
        if let Owner::Argument(place) = self.0.owner { Some(place) } else { None }
    }

    /// An array that a [`Host`](crate::host::Host) gives to a call.
    ///
    /// # Safety
    /// The memory of `view` must last as long as `owner` does, and be free to write if it `is_writable`.
    pub unsafe fn of_host(owner: Arc<dyn Any + Send + Sync>, view: TensorView<'_>, is_writable: bool) -> Self {
        let access = if is_writable { Access::Write } else { Access::Read };
        Array(Arc::new(Description { raw: *view.raw(), owner: Owner::Host(owner), access, is_view: false }))
    }

    /// The owner that [`Array::of_host`] was given for its memory, if that is where it has come from.
    pub fn host(&self) -> Option<&(dyn Any + Send + Sync)> {
        if let Owner::Host(owner) = &self.0.owner { Some(&**owner) } else { None }
    }

    /// Whether it is a view of its owner's array, and not that array itself.
    pub fn is_view(&self) -> bool {
        self.0.is_view
    }

    /// Whether it is read-only even if its owner is not, as a broadcast is.
    pub fn is_frozen(&self) -> bool {
        self.0.access == Access::Frozen
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.raw.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.raw.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.0.raw.layout.strides()
    }

    /// The element whose indices are all 0. It may be used for as long as the owner's memory may.
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.raw.data
    }
}

impl Array {
    pub(crate) fn new(tensor: Tensor) -> Self {
        let (raw, owner) = (*tensor.raw(), Owner::New(Arc::new(Memory(Some(tensor)))));
        Array(Arc::new(Description { raw, owner, access: Access::Write, is_view: false }))
    }

    /// # Safety
    /// The memory of `view` must be free to write if it `is_writable`, and no method that is not public may be called on
    /// the array or its views once that memory has gone.
    pub(crate) unsafe fn of_argument(place: usize, view: TensorView<'_>, is_writable: bool) -> Self {
        let access = if is_writable { Access::Write } else { Access::Read };
        Array(Arc::new(Description { raw: *view.raw(), owner: Owner::Argument(place), access, is_view: false }))
    }

    /// Whether it is all of a tensor that the call has made, and nothing else shares that.
    #[inline]
    pub(super) fn is_alone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && !self.0.is_view
            && matches!(&self.0.owner, Owner::New(own) if Arc::strong_count(own) == 1)
    }

    /// That tensor, or else a copy.
    pub(crate) fn into_tensor(mut self) -> Result<Tensor> {
        let tensor = match Arc::get_mut(&mut self.0) {
            Some(Description { owner: Owner::New(own), is_view: false, .. }) => {
                Arc::get_mut(own).and_then(|own| own.0.take())
            }
            _ => None,
        };
        tensor.map_or_else(|| self.view().to_tensor(), Ok)
    }

    /// Whether the call has made its memory.
    pub(super) fn is_new(&self) -> bool {
        matches!(self.0.owner, Owner::New(_))
    }

    /// Whether its last axis has no gaps.
    pub(crate) fn has_dense_rows(&self) -> bool {
        self.layout().axes().next_back().is_none_or(|(size, stride)| size < 2 || stride == 1)
            || self.shape().contains(&0)
    }

    pub(super) fn is_writable(&self) -> bool {
        self.0.access == Access::Write
    }

    pub(crate) fn view(&self) -> TensorView<'_> {
        // SAFETY: the owner keeps the elements alive, and a frame writes only between the uses of such views, or by a
        // kernel, which allows its inputs to overlap its outputs.
        unsafe { TensorView::from_raw(self.0.raw) }
    }

    fn view_mut(&self) -> Result<TensorViewMut<'_>> {
        self.check_writable()?;
        // SAFETY: as for `view`.
        Ok(unsafe { TensorViewMut::from_raw(self.0.raw) })
    }

    pub(crate) fn output(&self) -> Result<Output<'_>> {
        self.view_mut().map(Output::from)
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        match self.0.access {
            Access::Write => Ok(()),
            Access::Read => {
                bail!(Argument, "this array is assigned to, but is read-only, or had to be copied to be read")
            }
            Access::Frozen => {
                bail!(Argument, "this array is read-only, as NumPy's broadcasts, windows and diagonals are; copy it")
            }
        }
    }

    pub(crate) fn raw(&self) -> &RawView {
        &self.0.raw
    }

    /// The view that integers and slices pick. It takes the place of `old`, if nothing else has that.
    pub(super) fn picked(&self, picks: &[Pick], numbers: &[Scalar], old: Option<Array>) -> Result<Self> {
        let mut raw = self.0.raw;
        super::views::pick(&self.0.raw, picks, &mut numbers.iter(), &mut raw)?;
        if let Some(mut view) = old
            && let Some(own) = Arc::get_mut(&mut view.0)
        {
            *own = Description { raw, owner: self.0.owner.clone(), access: self.0.access, is_view: true };
            return Ok(view);
        }
        Ok(self.viewed_as(raw, self.0.access))
    }

    /// Copies an array of its dtype and shape that has memory of its own.
    pub(super) fn assign(&self, source: &Array) -> Result<()> {
        self.view_mut()?.assign(source.view())
    }

    #[inline]
    fn viewed_as(&self, raw: RawView, access: Access) -> Self {
        Array(Arc::new(Description { raw, owner: self.0.owner.clone(), access, is_view: true }))
    }

    /// Another view of its elements, whose first is `offset` elements from its own.
    pub(crate) fn remapped(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut view = self.viewed_as(self.0.raw, self.0.access);
        Arc::get_mut(&mut view.0).map_or(Ok(()), |own| own.raw.remap(offset, shape, strides)).map(|()| view)
    }

    pub(super) fn read_only(&self) -> Self {
        self.viewed_as(self.0.raw, Access::Frozen)
    }

    /// The same with a last axis of 2 for the parts of each complex element.
    pub(crate) fn as_parts(&self) -> Self {
        self.viewed_as(self.0.raw.as_parts(), self.0.access)
    }

    /// The same bits as another dtype of their size.
    pub(super) fn reinterpreted(&self, dtype: DType) -> Result<Self> {
        let from = self.0.raw.dtype;
        if dtype.size() != from.size() || dtype.is_complex() != from.is_complex() {
            bail!(Type as NotImplementedError, "a view of {from} as {dtype} is left out here");
        }
        Ok(self.viewed_as(RawView { dtype, ..self.0.raw }, self.0.access))
    }

    /// The view of one element, whose indices may count from the end.
    pub(crate) fn element(&self, indices: &[Scalar]) -> Result<Self> {
        let mut offset = 0;
        for (axis, (index, (size, stride))) in indices.iter().zip(self.0.raw.layout.axes()).enumerate() {
            offset += place(index.to_i128() as i64, size, axis)? as isize * stride;
        }
        self.remapped(offset, &[], &[])
    }

    /// Assigns to an array of rank 0.
    pub(crate) fn set(&self, value: Scalar) -> Result<()> {
        self.view_mut()?.assign(Tensor::from(value).view())
    }

    /// Copies the elements that `mask` picks. Both it and `values` must have memory of their own.
    pub(super) fn write_where(&self, values: &Array, mask: &Array) -> Result<()> {
        self.check_writable()?;
        let fits = values.dtype() == self.dtype() && [self.shape(), &[]].contains(&values.shape());
        if !fits || (mask.dtype(), mask.shape()) != (DType::Bool, self.shape()) {
            bail!(Internal, "a scatter's values do not fit its mask");
        }
        // SAFETY: all that has just been checked.
        unsafe { self.0.raw.copy_where(&values.0.raw, &mask.0.raw) };
        Ok(())
    }

    /// Copies each block of `values`, which is dense and apart from this, to the axes from `axis` on at an offset.
    pub(super) fn write_blocks(&self, axis: usize, offsets: &[isize], values: &Array) -> Result<()> {
        let (shape, size) = (&self.shape()[axis..], self.0.raw.dtype.size());
        let (dense, reach) = (Layout::dense(self.0.raw.dtype, shape)?, self.0.raw.layout.reach());
        if !shape.is_empty() {
            return offsets.iter().zip(0..).try_for_each(|(&offset, at)| {
                let block = values.remapped(at * dense.count() as isize, shape, dense.strides())?;
                self.remapped(offset, shape, &self.strides()[axis..])?.assign(&block)
            });
        }
        self.check_writable()?;
        if values.0.raw.dtype != self.0.raw.dtype
            || values.0.raw.layout.dense_count() != Some(offsets.len())
            || !offsets.iter().all(|offset| reach.contains(offset))
        {
            bail!(Internal, "a scatter's values do not fit its indices");
        }
        for (at, offset) in offsets.iter().enumerate() {
            // SAFETY: both elements have just been found to be inside their arrays.
            unsafe { self.0.raw.data.offset(offset * size as isize).copy_from(values.0.raw.data.add(at * size), size) };
        }
        Ok(())
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.0.raw.layout
    }
}

/// The place that an index names along an axis.
pub(super) fn place(index: i64, size: usize, axis: usize) -> Result<usize> {
    place_among(index, size).ok_or_else(|| out_of_range(index, axis, size))
}
