//! Running sums.

use half::{bf16, f16};

use super::Definition;
use super::host::{Lines, along_axis};
use super::reduce::total_dtype;
use super::reshape::ravel;
use crate::builder::{Call, Expr};
use crate::error::Result;
use crate::graph::OpPatternKind::NonFusible;
use crate::registry::KernelFrame;
use crate::tensor::{Element, with_element};

pub(super) static OPS: &[Definition] =
    &[Definition::new("cumsum", NonFusible, &["a"], "Running sums, in order, with integers in 64 bits", rule)
        .aliases(&["cumulative_sum"])
        .optional(&["axis", "dtype"])];

fn rule(call: &Call<'_>) -> Result<Expr> {
    let (x, axis) = (call.tensor("a")?, call.get("axis"));
    let dtype = total_dtype(call, &x)?;
    let x = if axis.is_none() || x.rank() == 0 { ravel(call, &x)? } else { x };
    let axis = axis.map_or(Ok(0), |axis| call.axis(axis, x.rank()))?;
    along_axis(call, &call.builder.cast(&x, dtype)?, axis, dtype)
}

pub(super) fn cumsum(frame: &mut KernelFrame<'_>) -> Result<()> {
    let Some(lines) = Lines::of(frame)? else { return Ok(()) };
    let (x, sums) = (frame.arg(0)?, frame.result(0)?);
    with_element!(x.dtype(), T => accumulate::<T>(x.as_slice()?, sums.as_mut_slice()?, lines));
    Ok(())
}

fn accumulate<T: Summand>(x: &[T], sums: &mut [T], lines: Lines) {
    for (x, sums) in x.chunks_exact(lines.block()).zip(sums.chunks_exact_mut(lines.block())) {
        // Starting from the first element, and not from 0, keeps a -0.
        let (mut previous, rest) = sums.split_at_mut(lines.step);
        previous.copy_from_slice(&x[..lines.step]);
        if let [mut total] = *previous {
            for (sum, &value) in rest.iter_mut().zip(&x[1..]) {
                total = total.plus(value);
                *sum = total;
            }
            continue;
        }
        // Whole rows at a time, which vectorises across the lines.
        for (row, values) in rest.chunks_exact_mut(lines.step).zip(x[lines.step..].chunks_exact(lines.step)) {
            for ((sum, before), &value) in row.iter_mut().zip(&*previous).zip(values) {
                *sum = before.plus(value);
            }
            previous = row;
        }
    }
}

trait Summand: Element {
    fn plus(self, other: Self) -> Self;
}

macro_rules! summands {
    ($($($type:ty),+ => $plus:path;)+) => {$($(
        impl Summand for $type {
            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )+)+};
}

summands! {
    bool => std::ops::BitOr::bitor;
    i8, i16, i32, i64, u8, u16, u32, u64 => Self::wrapping_add;
    f16, bf16, f32, f64 => std::ops::Add::add;
}
