//! The loops that an op's reference does not supply: calls, concatenation and gathers.

use smallvec::SmallVec;

use super::chunks::for_each_chunk;
use super::value::{PerAxis, Value, copy_into, offset_of};
use crate::base::error::{Result, bail};
use crate::base::tensor::{Element, Tensor, TensorView, with_element};
use crate::ir::graph::Function;

/// Calls `function` on each element of `inputs`, which are dense vectors, and writes `output` from `start` on.
pub(super) fn call(function: &Function, inputs: &[TensorView<'_>], output: &mut Tensor, start: usize) -> Result<()> {
    let len = inputs.first().map_or(output.len(), TensorView::len);
    let mut args = SmallVec::<[u64; 8]>::from_elem(0, inputs.len());
    let mut result_at = |at: usize| {
        for (arg, input) in args.iter_mut().zip(inputs) {
            // SAFETY: the input is a dense vector of `len` elements, each 32 or 64 bits wide.
            *arg = unsafe {
                match input.dtype().size() {
                    4 => input.raw().data.cast::<u32>().add(at).read().into(),
                    _ => input.raw().data.cast::<u64>().add(at).read(),
                }
            };
        }
        // SAFETY: `invoke` was made for this address, and a call's inputs have the function's dtypes.
        unsafe { (function.invoke)(function.address, &args) }
    };
    fn fill<T: Element>(slots: &mut [T], result_at: &mut dyn FnMut(usize) -> u64) {
        slots.iter_mut().enumerate().for_each(|(at, slot)| *slot = T::from_raw(result_at(at)));
    }
    with_element!(output.dtype(), T => fill(&mut output.as_mut_slice::<T>()?[start..][..len], &mut result_at));
    Ok(())
}

/// Copies `parts` into `output`, one after another along `axis`.
pub(super) fn concatenate(parts: &[&Value<'_>], axis: usize, output: &mut Tensor) -> Result<()> {
    let (stride, mut first) = (output.view().strides()[axis] as usize, 0);
    for part in parts {
        copy_into(output, first * stride, part.view())?;
        first += part.view().shape()[axis];
    }
    Ok(())
}

/// Takes the elements of `source` at `indices` along `axis`. An index that is out of range is clamped, and without
/// `clip` it is also passed to `report`, after its place in `output`.
pub(super) fn gather(
    source: &Value<'_>,
    indices: &Value<'_>,
    (axis, clip): (usize, bool),
    output: &mut Tensor,
    report: &mut dyn FnMut(usize, i64) -> Result<()>,
) -> Result<()> {
    let shape = PerAxis::from_slice(output.shape());
    let (mut stretched, size) = (shape.clone(), source.view().shape()[axis]);
    if size == 0 {
        bail!(Index, "cannot take elements from an axis of size 0");
    }
    stretched[axis] = size;
    let (source, indices) = (source.broadcast(&stretched)?, indices.broadcast(&shape)?);
    let (source, indices, size) = (source.view(), indices.view(), size as i64);
    let mut strides = PerAxis::from_slice(source.strides());
    let step = std::mem::take(&mut strides[axis]);
    let last = shape.len() - 1;
    let mut offsets = Vec::new();
    for_each_chunk(&shape, &[indices], &mut |start, runs| {
        let (mut place, mut column, mut row) = (start, shape[last], 0);
        for piece in runs[0].as_slice::<i64>()?.chunks(1024) {
            offsets.clear();
            for &index in piece {
                if column == shape[last] {
                    column = place % shape[last];
                    row = offset_of(place / shape[last], &shape[..last], &strides[..last]);
                }
                let counted = if index < 0 && !clip { index + size } else { index };
                if !clip && !(0..size).contains(&counted) {
                    report(place, index)?;
                }
                offsets.push(row + column as isize * strides[last] + counted.clamp(0, size - 1) as isize * step);
                (place, column) = (place + 1, column + 1);
            }
            with_element!(source.dtype(), T => {
                for (slot, &offset) in output.as_mut_slice::<T>()?[place - piece.len()..].iter_mut().zip(&offsets) {
                    // SAFETY: the offset is that of an index inside the shape of `source`, which holds `T`s.
                    *slot = unsafe { source.raw().data.cast::<T>().offset(offset).read() };
                }
            });
        }
        Ok(())
    })
}
