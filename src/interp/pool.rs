//! Tensors that a run is done with, kept for its next op, and then left to the process's pool for the next run.
//!
//! New memory costs a page fault every 4 KiB, which is more than most ops do. A baseline that paid it would flatter
//! the generated code.

use std::cell::RefCell;

use crate::base::error::Result;
use crate::base::tensor::{DType, Layout, Tensor, scratch};

const CAPACITY: usize = 8;

/// Oldest first.
#[derive(Default)]
pub(super) struct Pool(RefCell<Vec<Tensor>>);

impl Pool {
    /// A tensor that may hold anything.
    pub(super) fn take(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let (mut tensors, len) = (self.0.borrow_mut(), Layout::dense(dtype, shape)?.count());
        match tensors.iter().rposition(|tensor| tensor.dtype() == dtype && tensor.len() == len) {
            Some(at) => tensors.remove(at).reshape(shape),
            None => scratch::take_vector(dtype, len..=len)?.reshape(shape),
        }
    }

    pub(super) fn give(&self, tensor: Tensor) {
        let mut tensors = self.0.borrow_mut();
        if tensors.len() == CAPACITY {
            tensors.remove(0);
        }
        tensors.push(tensor);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(scratch::give);
    }
}
