//! The memory of the arrays that a call makes, which later rounds of a loop use again.

use smallvec::SmallVec;
use std::mem::MaybeUninit;

use super::Array;
use crate::base::error::Result;
use crate::base::tensor::{DType, Layout, Scalar, Tensor, scratch};

/// From this size on, an array's memory comes from the process's pool, since the allocator might have to map it.
const POOLED_BYTES: usize = 1 << 16;
const MOST_SPARE: usize = 16;

/// A tensor that a call has made.
#[derive(Debug)]
pub(super) struct Memory(pub Option<Tensor>);

impl Drop for Memory {
    fn drop(&mut self) {
        self.0
            .take()
            .filter(|tensor| tensor.len() * tensor.dtype().size() >= POOLED_BYTES)
            .into_iter()
            .for_each(scratch::give);
    }
}

/// Small arrays that nothing refers to any more.
#[derive(Default)]
pub(crate) struct Spare(SmallVec<[Array; MOST_SPARE]>);

impl Spare {
    #[inline]
    pub(super) fn keep(&mut self, array: Option<Array>) {
        if let Some(array) =
            array.filter(|own| own.is_alone() && own.layout().count() * own.dtype().size() < POOLED_BYTES)
        {
            if self.0.len() == MOST_SPARE {
                self.0.remove(0);
            }
            self.0.push(array);
        }
    }

    /// One that starts with `elements`, which are of its dtype, and has zeros after them.
    pub(super) fn vector(&mut self, dtype: DType, length: usize, elements: &[Scalar]) -> Result<Array> {
        // SAFETY: the array has `length` elements without gaps, and each is written before it is given away.
        unsafe {
            let array = self.take(dtype, &[length])?;
            let bytes = std::slice::from_raw_parts_mut(array.as_ptr().cast::<MaybeUninit<u8>>(), length * dtype.size());
            bytes.fill(MaybeUninit::new(0));
            for (room, element) in bytes.chunks_exact_mut(dtype.size()).zip(elements) {
                room.write_copy_of_slice(&element.to_bytes()[..dtype.size()]);
            }
            Ok(array)
        }
    }

    /// An array in row-major order.
    ///
    /// # Safety
    /// As for [`Tensor::uninit`].
    pub unsafe fn take(&mut self, dtype: DType, shape: &[usize]) -> Result<Array> {
        if let Some(at) = self.0.iter().rposition(|own| own.dtype() == dtype && own.shape() == shape) {
            return Ok(self.0.remove(at));
        }
        let count = Layout::dense(dtype, shape)?.count();
        let pooled =
            |counts| (count * dtype.size() >= POOLED_BYTES).then(|| scratch::find_vector(dtype, counts)).flatten();
        let tensor = match pooled(count..=count) {
            Some(pooled) => pooled.reshape(shape),
            None => {
                // An array that changes its size in each round would otherwise fill the pool with all its sizes.
                drop(pooled(count - count / 8..=count + count / 8));
                // SAFETY: passed on from the caller.
                unsafe { Tensor::uninit(dtype, shape) }
            }
        };
        tensor.map(Array::new)
    }
}
