//! Runs a program, in three steps: [`bind`] checks a call's arguments, [`plan`] decides the loops for their sizes and
//! strides and proves them sound, and [`execute`] walks them.
//!
//! Generated code knows only a block of rows. Which axis is the run, what is staged, how a sum is split and who does
//! which part is decided in plain Rust, and kept until a call comes with other shapes.

mod bind;
mod executable;
mod execute;
mod frame;
mod library;
mod plan;
mod sizes;
pub(crate) mod stopwatch;

pub(crate) use bind::{
    bind_inputs, check_disjoint, check_output, check_outputs, check_updates, may_overlap, ordered, output_shapes,
};
pub(crate) use executable::{Executable, Layouts, Lease, TYPICAL_SIZE};
pub(crate) use execute::{register_symbols, symbols_used};
pub use frame::{Array, Datum, Host, List, Quick, Real, Table, Tuple};
pub(crate) use frame::{Crew, Engine, Frame, Linker, MachineCode, Results, Scalars, Spare, Target, pick_layout};
pub(crate) use plan::Legend;
pub(crate) use sizes::{Sizes, evaluate};
