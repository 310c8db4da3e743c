//! What every stage uses: errors, tensors, threads, and the arguments of a call.

pub(crate) mod arguments;
pub(crate) mod error;
pub(crate) mod objects;
pub(crate) mod quicksort;
pub(crate) mod sketch;
pub(crate) mod source;
pub(crate) mod system;
pub(crate) mod tensor;
pub(crate) mod threads;
#[allow(dead_code, reason = "the command and the benchmarks use the rest")]
pub(crate) mod timing;
pub(crate) mod widest;
