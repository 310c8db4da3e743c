//! Text or Rust calls to a graph, or to a procedure.

pub(crate) mod builder;
mod library;
pub(crate) mod ops;
mod parse;
pub(crate) mod trace;
