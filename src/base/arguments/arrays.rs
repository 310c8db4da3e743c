//! `ndarray`'s arrays as arguments and results. Nothing is copied, whatever the strides.

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::{Input, Output};
use crate::base::error::{Result, error};
use crate::base::tensor::{Element, Tensor, TensorView, TensorViewMut};

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Input<'a> {
    #[inline]
    fn from(array: ArrayView<'a, T, D>) -> Self {
        // SAFETY: the view borrows its elements for `'a`.
        unsafe { TensorView::from_raw_parts(T::DTYPE, array.as_ptr().cast(), array.shape(), array.strides()) }
            .map_or(Input::TOO_LARGE, Input::from)
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for Input<'a> {
    #[inline]
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        array.view().into()
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> From<&'a ArrayBase<S, D>> for Input<'a> {
    #[inline]
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for Output<'a> {
    #[inline]
    fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
        let data = array.as_mut_ptr().cast();
        // SAFETY: the view borrows its elements exclusively for `'a`, and is given up here.
        unsafe { TensorViewMut::from_raw_parts(T::DTYPE, data, array.shape(), array.strides()) }
            .map_or_else(|_| Output::too_large(), Output::from)
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for Output<'a> {
    #[inline]
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, S: DataMut<Elem: Element>, D: Dimension> From<&'a mut ArrayBase<S, D>> for Output<'a> {
    #[inline]
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}

impl Tensor {
    /// The tensor as an `ndarray` array, if it holds `T`s and has the rank of `D`. Nothing is copied.
    ///
    /// This needs the `ndarray` feature.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    ///
    /// let a = array![[1.0, 2.0], [3.0, 4.0]];
    /// let symmetric: Array2<f64> = cinn_jit::eval!("(a + b) / 2", a, b = a.t())?.into_array()?;
    /// assert_eq!(symmetric, array![[1.0, 2.5], [2.5, 4.0]]);
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn into_array<T: Element, D: Dimension>(self) -> Result<Array<T, D>> {
        let rank = self.shape().len();
        if let Some(wanted) = D::NDIM.filter(|&wanted| wanted != rank) {
            return Err(error!(Argument, "expected a tensor of rank {wanted}, but its shape is {:?}", self.shape()));
        }
        let mut shape = D::zeros(rank);
        self.shape().iter().enumerate().for_each(|(axis, &size)| shape[axis] = size);
        Array::from_shape_vec(shape, self.into_vec()?).map_err(|error| error!(Limit, "{error}"))
    }
}
