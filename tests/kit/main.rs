//! The test kit itself, and all that is tested with it: every op, and the fixtures.

mod check;
mod explanations;
mod fixtures;
mod ops;
mod portable;
mod workloads;
