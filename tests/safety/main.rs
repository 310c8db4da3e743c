//! What a process that embeds the JIT relies on: its memory, its threads and its limits.
//!
//! A test that runs generated code runs it for every instruction set that the CPU has.
#![cfg(target_os = "linux")]

mod allocation;
mod arguments;
mod bounds;
mod concurrency;
mod exhaustion;
mod float_mode;
mod growth;
mod limits;
mod loops;
mod overlap;
mod process;
mod products;
mod refusals;
mod scratch;
mod stacks;
mod support;
