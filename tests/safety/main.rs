//! What a process that embeds the JIT relies on: its memory, its threads and its limits.
//!
//! A test that runs generated code runs it for every instruction set that the CPU has.

mod allocation;
mod arguments;
mod bounds;
mod concurrency;
#[cfg(target_os = "linux")]
mod exhaustion;
mod float_mode;
mod growth;
mod limits;
mod loops;
mod overlap;
#[cfg(target_os = "linux")]
mod process;
mod products;
#[cfg(target_os = "linux")]
mod refusals;
#[cfg(all(windows, target_arch = "x86_64"))]
mod registers;
#[cfg(target_os = "linux")]
mod scratch;
mod stacks;
mod support;
