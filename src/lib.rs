//! A lightweight JIT for NumPy-like arithmetic.
#![allow(dead_code, unused_imports, unused_macros)]

mod error;
mod tensor;

mod lane;

mod graph;

pub use error::{Error, ErrorKind, Result};
pub use graph::OpPatternKind;
pub use half::{bf16, f16};
pub use tensor::{DType, Element, Scalar, Tensor, TensorView, TensorViewMut};
