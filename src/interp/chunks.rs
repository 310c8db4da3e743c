//! Presents strided tensors as dense runs, so that typed loops need only handle slices.

use smallvec::SmallVec;

use super::value::{PerAxis, copy_into, offset_of};
use crate::base::error::Result;
use crate::base::tensor::{Layout, Tensor, TensorView, TensorViewMut};

/// The most elements in a chunk that is copied. A few such buffers fit in the first-level cache.
const CHUNK: usize = 2048;
/// A row this long pays for a call of its own, which saves copying it.
const LONG_ROW: usize = 256;

/// Calls `visit` with the place of a run of elements in row-major order, and that run of each input as a dense
/// vector, until all of `shape` is covered. Every input has that shape, which is not empty.
pub(super) fn for_each_chunk(
    shape: &[usize],
    inputs: &[TensorView<'_>],
    visit: &mut dyn FnMut(usize, &[TensorView<'_>]) -> Result<()>,
) -> Result<()> {
    let count = shape.iter().product();
    if inputs.iter().all(|input| input.raw().layout.is_dense()) {
        let whole = inputs.iter().map(|input| input.remapped(0, &[count], &[1]));
        return visit(0, &whole.collect::<Result<SmallVec<[_; 3]>>>()?);
    }
    let (shape, strides) = merge_axes(shape, inputs);
    // A chunk is `step` indices along the axis `split`, by the whole of each later axis.
    let (mut split, mut inner) = (shape.len() - 1, 1);
    while split > 0 && inner * shape[split] < LONG_ROW {
        (split, inner) = (split - 1, inner * shape[split]);
    }
    let step = shape[split].min(CHUNK / inner);
    let mut chunk_shape = PerAxis::from_slice(&shape[split..]);
    chunk_shape[0] = step;
    let feeds = inputs.iter().zip(&strides).map(|(input, strides)| Feed::new(input, &chunk_shape, &strides[split..]));
    let mut feeds = feeds.collect::<Result<Vec<_>>>()?;

    let slab = shape[split] * inner;
    for outer in 0..count / slab {
        for first in (0..shape[split]).step_by(step) {
            chunk_shape[0] = step.min(shape[split] - first);
            let mut runs = SmallVec::<[_; 3]>::new();
            for ((feed, input), strides) in feeds.iter_mut().zip(inputs).zip(&strides) {
                let offset = offset_of(outer, &shape[..split], &strides[..split]) + first as isize * strides[split];
                runs.push(feed.read(input, offset, &chunk_shape, &strides[split..])?);
            }
            visit(outer * slab + first * inner, &runs)?;
        }
    }
    Ok(())
}

/// The shape and each input's strides, without axes of size 1 and with neighbours that all inputs step alike merged.
fn merge_axes(shape: &[usize], inputs: &[TensorView<'_>]) -> (PerAxis<usize>, Vec<PerAxis<isize>>) {
    let (mut merged, mut strides) = (PerAxis::<usize>::new(), vec![PerAxis::new(); inputs.len()]);
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size > 1) {
        let mut pairs = strides.iter().zip(inputs);
        let continues =
            pairs.all(|(kept, input)| kept.last() == Some(&input.strides()[axis].wrapping_mul(size as isize)));
        let outer = if continues { merged.pop() } else { None };
        merged.push(outer.unwrap_or(1) * size);
        for (kept, input) in strides.iter_mut().zip(inputs) {
            kept.truncate(merged.len() - 1);
            kept.push(input.strides()[axis]);
        }
    }
    (merged, strides)
}

/// Where one input's chunks are made dense.
struct Feed {
    /// None if they already are.
    buffer: Option<Tensor>,
    /// The offset and length of what is in the buffer. A scalar or a repeated row is copied only once.
    held: (isize, usize),
}

impl Feed {
    fn new(input: &TensorView<'_>, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let is_dense = Layout::strided(input.dtype(), shape, strides)?.is_dense();
        Ok(Feed { buffer: if is_dense { None } else { Some(Tensor::zeros(input.dtype(), shape)?) }, held: (0, 0) })
    }

    fn read<'a>(
        &'a mut self,
        input: &TensorView<'a>,
        offset: isize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<TensorView<'a>> {
        let len = shape.iter().product();
        let Some(buffer) = &mut self.buffer else { return input.remapped(offset, &[len], &[1]) };
        if self.held.0 != offset || self.held.1 < len {
            copy_into(buffer, 0, input.remapped(offset, shape, strides)?)?;
            self.held = (offset, len);
        }
        buffer.view().remapped(0, &[len], &[1])
    }
}

/// `len` elements of `tensor` from `start` on, as a vector.
pub(super) fn run_of(tensor: &mut Tensor, start: usize, len: usize) -> Result<TensorViewMut<'_>> {
    let run = *tensor.view().remapped(start as isize, &[len], &[1])?.raw();
    // SAFETY: `remapped` checked that the run is inside the tensor, which the view borrows exclusively.
    Ok(unsafe { TensorViewMut::from_raw(run) })
}
