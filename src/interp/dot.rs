//! Sums of products, as a batch of matrix products. Floats go to the `matrixmultiply` crate.

use super::value::{PerAxis, Value, offset_of};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Element, Tensor, TensorView};
use crate::ir::graph::{Affine, Dot, IndexMap, Size};

/// `space` has the sizes of the result, which is not empty, and then those that are summed.
pub(super) fn dot<'a>(dot: &Dot, inputs: [&Value<'a>; 2], space: &[usize], sizes: &[i64]) -> Result<Value<'a>> {
    let (dtype, kept) = (inputs[0].view().dtype(), space.len() - dot.summed.iter().count());
    if space.contains(&0) {
        return Ok(Tensor::zeros(dtype, &space[..kept])?.into());
    }
    let [left, right] = dot.maps.each_ref().map(IndexMap::axes);
    let those = |is_wanted: &dyn Fn(usize) -> bool| PerAxis::from_iter((0..kept).filter(|&axis| is_wanted(axis)));
    let batch = those(&|axis| left.contains(axis) && right.contains(axis));
    let (rows, columns) =
        (those(&|axis| !right.contains(axis)), those(&|axis| right.contains(axis) && !left.contains(axis)));
    let depth = PerAxis::from_iter(dot.summed.iter());
    let extents = |axes: &[usize]| PerAxis::from_iter(axes.iter().map(|&axis| space[axis]));
    let count = |axes: &[usize]| extents(axes).iter().product::<usize>();

    let matrices = |side: usize, first: &[usize], second: &[usize]| {
        let order = [&batch[..], first, second].concat();
        let place = |axis| order.iter().position(|&own| own == axis).map_or(Affine::fixed(Size::ZERO), Affine::axis);
        let map = dot.maps[side].after(&IndexMap((0..space.len()).map(place).collect()));
        let shape = [&extents(&batch)[..], &[count(first), count(second)]].concat();
        inputs[side].indexed(&map, &extents(&order), sizes)?.reshaped(&shape)
    };
    let (a, b) = (matrices(0, &rows, &depth)?, matrices(1, &depth, &columns)?);
    let order = [&batch[..], &rows, &columns].concat();
    let mut result = Tensor::zeros(dtype, &extents(&order))?;
    let (a, b) = (a.view(), b.view());
    match dtype {
        DType::F32 => floats::<f32>(a, b, result.as_mut_slice()?, matrixmultiply::sgemm),
        DType::F64 => floats::<f64>(a, b, result.as_mut_slice()?, matrixmultiply::dgemm),
        DType::I32 => integers::<i32>(a, b, &mut result, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))?,
        DType::U32 => integers::<u32>(a, b, &mut result, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))?,
        DType::I64 => integers::<i64>(a, b, &mut result, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))?,
        DType::U64 => integers::<u64>(a, b, &mut result, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))?,
        _ => bail!(Internal, "there is no product of {dtype}"),
    }
    Value::from(result).indexed(&IndexMap(order.into_iter().map(Affine::axis).collect()), &space[..kept], sizes)
}

/// The rows, the depth and the columns.
fn matrix_sizes(left: TensorView<'_>, right: TensorView<'_>) -> [usize; 3] {
    let at = left.shape().len() - 2;
    [left.shape()[at], left.shape()[at + 1], right.shape()[at + 1]]
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

fn floats<T: Element + From<f32>>(left: TensorView<'_>, right: TensorView<'_>, output: &mut [T], gemm: Gemm<T>) {
    let ([rows, depth, columns], at) = (matrix_sizes(left, right), left.shape().len() - 2);
    for (place, product) in output.chunks_exact_mut(rows * columns).enumerate() {
        let [a, b] = [left, right].map(|side| {
            let offset = offset_of(place, &side.shape()[..at], &side.strides()[..at]);
            (side.raw().data.cast::<T>().wrapping_offset(offset), side.strides()[at], side.strides()[at + 1])
        });
        let (one, zero, to) = (T::from(1.0), T::from(0.0), product.as_mut_ptr());
        // SAFETY: each pointer, with its strides, is one matrix of `T`s of the given sizes, and `product` is exclusive.
        unsafe { gemm(rows, depth, columns, one, a.0, a.1, a.2, b.0, b.1, b.2, zero, to, columns as isize, 1) };
    }
}

fn integers<T: Element>(
    left: TensorView<'_>,
    right: TensorView<'_>,
    output: &mut Tensor,
    add_product: impl Fn(T, T, T) -> T,
) -> Result<()> {
    let [rows, depth, columns] = matrix_sizes(left, right);
    let (left, right) = (left.to_tensor()?, right.to_tensor()?);
    let (left, right) = (left.as_slice::<T>()?, right.as_slice::<T>()?);
    for (row, sums) in output.as_mut_slice::<T>()?.chunks_exact_mut(columns).enumerate() {
        let terms = right[row / rows * depth * columns..].chunks_exact(columns);
        for (&factor, terms) in left[row * depth..][..depth].iter().zip(terms) {
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = add_product(*sum, factor, term));
        }
    }
    Ok(())
}
