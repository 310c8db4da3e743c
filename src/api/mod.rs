//! What users call: the pipeline and its kernels, from Rust and from C.

pub(crate) mod capi;
pub(crate) mod compile;
