//! Runs a program: checks the arguments, plans the loops for their sizes and strides, and walks the tiles.
//!
//! Generated code knows only a tile. Which axis is the run, what is staged, how a sum is blocked and who does which
//! part is decided here in plain Rust, and kept until a call comes with other shapes.

mod arguments;
#[cfg(feature = "ndarray")]
mod arrays;
mod bind;
mod code;
mod executable;
mod execute;
mod loops;
mod matmul;
mod memory;
mod nest;
mod overlap;
mod plan;
mod reduce;
mod staging;
mod stream;
mod symbols;
mod threads;
mod tiling;
mod walk;

pub(crate) use arguments::Found;
pub use arguments::{Input, Output};
pub(crate) use bind::{Sizes, bind_inputs, check_outputs, output_shapes};
pub(crate) use code::Code;
pub(crate) use executable::Executable;
pub(crate) use overlap::check_disjoint;
pub(crate) use symbols::{register_symbols, symbols_used};
