//! Tensors that are done with, kept for the next op or the next call.
//!
//! New memory costs a page fault every 4 KiB, which is more than most ops do. A baseline that paid it would flatter
//! the generated code.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::tensor::{DType, Tensor};

const CAPACITY: usize = 8;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Tensor>>);

impl Pool {
    fn tensors(&self) -> MutexGuard<'_, Vec<Tensor>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A tensor that may hold anything.
    pub(super) fn take(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensors = self.tensors();
        match tensors.iter().rposition(|tensor| tensor.dtype() == dtype && tensor.shape() == shape) {
            Some(at) => Ok(tensors.remove(at)),
            None => Tensor::zeros(dtype, shape),
        }
    }

    pub fn give(&self, tensor: Tensor) {
        let mut tensors = self.tensors();
        if tensors.len() == CAPACITY {
            tensors.remove(0);
        }
        tensors.push(tensor);
    }
}
