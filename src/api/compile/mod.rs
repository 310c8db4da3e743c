//! Text or a builder in, a callable kernel out.

mod bench;
mod cache;
mod compiler;
mod complex;
#[cfg(all(test, feature = "wide", target_arch = "x86_64", target_os = "linux"))]
mod encodings;
mod explain;
mod function;
mod fused;
mod kernel;
mod macros;
mod options;
mod parameter;
mod procedure;

pub use bench::{Benchmark, BenchmarkPart, profile};
pub use compiler::{Compiler, compile, eval, eval_into};
pub use explain::{Cut, Explanation, Group, Stage};
pub use function::{Argument, BoundCall, Function, OutputLayout};
pub use kernel::Kernel;
pub use macros::LendAsInput;
pub use options::{Backend, Options};
pub use parameter::Parameter;
pub use procedure::ProcedureCall;
