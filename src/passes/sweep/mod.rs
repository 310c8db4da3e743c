//! Scans, scatters and compactions: the forms that carry state from one element to the next.
//!
//! Each becomes a host call that sweeps over its operands once, in row-major order. The elementwise ops that produce
//! those operands are compiled into a kernel of their own, which the sweep calls for one cache-sized chunk at a time, so
//! they are never stored. That kernel's plan is proved like any other, and the rest is safe Rust on slices.

#![forbid(unsafe_code)]

mod absorb;
mod chunks;
mod compress;
mod scan;
mod scatter;
mod sink;

pub(crate) use absorb::absorb;
