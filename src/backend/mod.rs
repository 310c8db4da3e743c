//! Turns a strip into machine code.
//!
//! [`body`] adapts it to a variant, [`schedule`] lays that out as loops over machine vectors, and an emitter maps each
//! step to instructions: [`cranelift`] on every host, or [`x86`] for AVX2 and AVX-512.
//!
//! Every entry is `void f(cinn_pod_value_t* args, int32_t n)`. It handles one block. The values are the number of rows
//! (1 or more) and the length of the run (one vector or more), then an address and a row stride for each operand.

mod body;
mod cranelift;
mod instruction;
mod isa;
mod module;
mod procedure;
mod schedule;
mod steps;
mod target;
mod variant;
#[cfg(all(feature = "wide", target_arch = "x86_64"))]
mod x86;

pub(crate) use body::BAD_INDEX_SYMBOL;
pub use isa::Isa;
pub(crate) use module::{Entry, Imports, Listing, Module};
pub(crate) use procedure::{Exchange, Offer, Request};
pub(crate) use target::{Target, Width};
pub(crate) use variant::{Access, Order, RegisterTile, Variant};

use crate::cinn::value::PodValue;

pub(crate) const CACHE_LINE: usize = 64;

/// The packed values before the first operand's.
pub(crate) const HEADER_VALUES: usize = 2;

/// Where the payload of a packed value lies, from the start of the array.
const fn payload(value: usize) -> i32 {
    (size_of::<PodValue>() * value + PodValue::PAYLOAD_OFFSET) as i32
}

const ROWS: i32 = payload(0);
const RUN: i32 = payload(1);

const fn address_of(operand: u32) -> i32 {
    payload(HEADER_VALUES + 2 * operand as usize)
}

const fn row_stride_of(operand: u32) -> i32 {
    payload(HEADER_VALUES + 2 * operand as usize + 1)
}
