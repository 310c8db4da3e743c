//! Values: strided views that keep their elements alive.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::base::tensor::{DType, MAX_AXES, Scalar, Tensor, TensorView};
use crate::ir::graph::IndexMap;

/// One number for each axis.
pub(super) type PerAxis<T> = SmallVec<[T; MAX_AXES]>;

/// A view of an argument, or of a tensor that it shares with other values. A `bool` in it is 0 or 1.
#[derive(Clone)]
pub(super) struct Value<'a> {
    /// With an owner, the lifetime is not the true one, so this leaves the module only through [`Value::view`].
    view: TensorView<'a>,
    owner: Option<Rc<Tensor>>,
}

impl<'a> Value<'a> {
    pub fn of_input(input: TensorView<'a>) -> Result<Self> {
        Ok(if input.dtype() == DType::Bool { input.to_tensor()?.into() } else { Value { view: input, owner: None } })
    }

    pub fn view(&self) -> TensorView<'_> {
        self.view
    }

    /// The same elements, stretched to `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mut strides = PerAxis::from_elem(0, shape.len());
        for (slot, (size, stride)) in strides.iter_mut().rev().zip(self.view.raw().layout.axes().rev()) {
            *slot = if size == 1 { 0 } else { stride };
        }
        self.remapped(0, shape, &strides)
    }

    /// The elements that `map` gives for each index of `shape`.
    pub fn indexed(&self, map: &IndexMap, shape: &[usize], sizes: &[i64]) -> Result<Self> {
        let (mut offset, mut strides) = (0isize, PerAxis::from_elem(0isize, shape.len()));
        // A step that is never taken may be of any size, and `remapped` checks all that are.
        for (affine, &stride) in map.0.iter().zip(self.view.strides()) {
            offset = offset.wrapping_add(stride.wrapping_mul(affine.offset.eval(sizes)? as isize));
            for (axis, step) in &affine.terms {
                strides[*axis] = strides[*axis].wrapping_add(stride.wrapping_mul(step.eval(sizes)? as isize));
            }
        }
        self.remapped(offset, shape, &strides)
    }

    /// The elements in row-major order under `shape`, copied only if strides cannot express that.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        match self.view.raw().layout.reshaped(self.view.dtype(), shape) {
            Some(layout) => self.remapped(0, shape, layout.strides()),
            None => Ok(self.view.to_tensor()?.reshape(shape)?.into()),
        }
    }

    /// The same elements in row-major order without gaps.
    pub fn dense(&self) -> Result<Self> {
        Ok(if self.view.raw().layout.is_dense() { self.clone() } else { self.view.to_tensor()?.into() })
    }

    fn remapped(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Ok(Value { view: self.view.remapped(offset, shape, strides)?, owner: self.owner.clone() })
    }

    /// The tensor behind this value, if no other value needs it.
    pub fn release(self) -> Option<Tensor> {
        Rc::into_inner(self.owner?)
    }

    /// The elements as a tensor, copied only if they are shared or not the whole of one.
    pub fn into_tensor(mut self) -> Result<Tensor> {
        let is_whole = self.view.raw().layout.is_dense();
        match self.owner.take().map(Rc::try_unwrap) {
            Some(Ok(tensor)) if is_whole && tensor.len() == self.view.len() => tensor.reshape(self.view.shape()),
            _owner => self.view.to_tensor(),
        }
    }
}

impl From<Tensor> for Value<'_> {
    fn from(tensor: Tensor) -> Self {
        // SAFETY: the elements are on the heap, and `owner` keeps them alive and unchanged for as long as the view.
        let view = unsafe { TensorView::from_raw(*tensor.raw()) };
        Value { view, owner: Some(Rc::new(tensor)) }
    }
}

impl From<Scalar> for Value<'_> {
    fn from(value: Scalar) -> Self {
        Tensor::from(value).into()
    }
}

/// Copies `source` into the part of `target` that starts at the element `offset` and has the shape of `source`.
pub(super) fn copy_into(target: &mut Tensor, offset: usize, source: TensorView<'_>) -> Result<()> {
    let part = *target.view().remapped(offset as isize, source.shape(), target.view().strides())?.raw();
    debug_assert_eq!(part.dtype, source.dtype());
    // SAFETY: `remapped` checked that the part is inside `target`, which is borrowed exclusively.
    unsafe { part.copy_from(source.raw()) };
    Ok(())
}

/// The offset of the element with this place in row-major order.
pub(super) fn offset_of(mut place: usize, shape: &[usize], strides: &[isize]) -> isize {
    let mut offset = 0;
    for (size, stride) in shape.iter().zip(strides).rev() {
        offset += (place % size) as isize * stride;
        place /= size;
    }
    offset
}
