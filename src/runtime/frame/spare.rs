//! The memory of the arrays that a call makes, which later rounds of a loop use again.

use smallvec::SmallVec;

use super::Array;
use crate::base::error::Result;
use crate::base::tensor::{DType, Layout, Tensor, scratch};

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
