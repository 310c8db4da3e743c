//! Tools for testing and timing kernels and ops.
//!
//! A [`Check`] compares generated code with the interpreter, and holds a kernel to its groups and an op to its kind:
//!
//! ```
//! use cinn_jit::OpPatternKind::Reduction;
//! use cinn_jit::testkit::Check;
//!
//! Check::new("def k(x: f32[rows, n]): return x - max(x, axis=1, keepdims=True)").groups([Reduction]).assert();
//! ```

mod cases;
mod check;
mod compare;
mod example;
mod fixture;
mod layout;
mod pattern;
mod values;
mod workload;

pub use check::{Check, Failure, Report};
pub use fixture::bless;
pub use workload::Workload;
