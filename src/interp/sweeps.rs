//! Scans, scatters and compactions, an element at a time.

use crate::base::error::Result;
use crate::base::tensor::{DType, Element, Tensor, TensorView, cast_through, with_element};
use crate::ir::graph::{Graph, Monoid, with_monoid};

/// The size of `axis`, and the elements of the axes after it.
fn around(shape: &[usize], axis: usize) -> (usize, usize) {
    (shape[axis], shape[axis + 1..].iter().product())
}

/// `totals` has the dtype and shape of `x`.
pub(super) fn scan(x: TensorView<'_>, monoid: Monoid, axis: usize, totals: &mut Tensor) -> Result<()> {
    fn typed<T: Element>(totals: &mut [T], (len, inner): (usize, usize), combine: fn(T, T) -> T) {
        for block in totals.chunks_exact_mut((len * inner).max(1)) {
            (inner..block.len()).for_each(|at| block[at] = combine(block[at - inner], block[at]));
        }
    }
    totals.view_mut().assign(x)?;
    with_element!(x.dtype(), T => {
        typed::<T>(totals.as_mut_slice()?, around(x.shape(), axis), with_monoid!(monoid, combine => combine));
    });
    Ok(())
}

pub(super) fn scatter(
    [base, indices, values]: [TensorView<'_>; 3],
    (monoid, through): (Option<Monoid>, Option<DType>),
    axis: usize,
    output: &mut Tensor,
) -> Result<()> {
    output.view_mut().assign(base)?;
    let (indices, values) = (indices.to_tensor()?, values.to_tensor()?);
    let ((len, inner), size) = (around(indices.shape(), axis), base.shape()[axis] as i64);
    let indices = match indices.dtype() {
        DType::I32 => {
            let mut wide = Tensor::zeros(DType::I64, indices.shape())?.into_vec::<i64>()?;
            wide.iter_mut().zip(indices.as_slice::<i32>()?).for_each(|(slot, &index)| *slot = index.into());
            wide
        }
        _ => indices.into_vec::<i64>()?,
    };
    with_element!(base.dtype(), T => {
        let combine = monoid.map(|monoid| with_monoid!(monoid, combine => combine as fn(T, T) -> T));
        let table = output.as_mut_slice::<T>()?;
        for (at, (&index, &value)) in indices.iter().zip(values.as_slice::<T>()?).enumerate() {
            if !(-size..size).contains(&index) {
                return Err(Graph::index_error(index, size));
            }
            let row = at / (len * inner) * size as usize + index.rem_euclid(size) as usize;
            let slot = &mut table[row * inner + at % inner];
            let combined = combine.map_or(value, |combine| combine(*slot, value));
            *slot = through.map_or(combined, |dtype| cast_through(combined, dtype));
        }
    });
    Ok(())
}

pub(super) fn compress(x: TensorView<'_>, mask: TensorView<'_>, axis: usize, output: &mut Tensor) -> Result<()> {
    let (x, mask) = (x.to_tensor()?, mask.to_tensor()?);
    let ((len, inner), mask) = (around(x.shape(), axis), mask.as_slice::<bool>()?);
    with_element!(x.dtype(), T => {
        let kept = x.as_slice::<T>()?.iter().enumerate().filter(|(at, _)| mask[at / inner % len]);
        output.as_mut_slice::<T>()?.iter_mut().zip(kept).for_each(|(slot, (_, value))| *slot = *value);
    });
    Ok(())
}
