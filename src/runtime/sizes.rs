//! Symbolic shapes, at the sizes of a call.

use crate::base::error::{Result, error};
use crate::base::tensor::{DType, Layout, MAX_AXES};
use crate::ir::graph::Size;

/// The values of the named sizes.
pub(crate) type Sizes = smallvec::SmallVec<[i64; 8]>;

/// The dense layout of a symbolic shape.
pub(crate) fn evaluate(dtype: DType, shape: &[Size], sizes: &[i64]) -> Result<Layout> {
    Layout::dense(dtype, evaluate_into(&mut [0; MAX_AXES], shape, sizes)?)
}

#[inline]
pub(super) fn evaluate_into<'e>(
    extents: &'e mut [usize; MAX_AXES],
    shape: &[Size],
    sizes: &[i64],
) -> Result<&'e [usize]> {
    for (extent, size) in extents.iter_mut().zip(shape) {
        let value = size.eval(sizes)?;
        *extent =
            usize::try_from(value).map_err(|_| error!(Argument, "a tensor would have the negative size {value}"))?;
    }
    Ok(&extents[..shape.len()])
}
