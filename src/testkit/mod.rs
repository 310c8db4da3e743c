//! Tools for testing and timing kernels.

mod workload;

pub use workload::Workload;
