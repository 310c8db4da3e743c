//! The library as a Rust program uses it.

#[cfg(feature = "ndarray")]
mod arrays;
mod bench;
mod cache;
mod calls;
mod complex;
mod functions;
mod lengths;
mod plans;
mod rounding;
mod selections;
mod statements;
mod text_ops;
