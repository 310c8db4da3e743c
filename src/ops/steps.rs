//! Steps that the library's defs take, and that the language itself has no words for.

use super::Definition;
use super::axes::rearrange;
use super::host::checked;
use super::reshape::{ravel, reshape_to};
use crate::builder::{Arg, Call, Expr};
use crate::error::{Result, bail};
use crate::graph::OpPatternKind::{Injective, NonFusible};
use crate::graph::{Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("_number", Injective, &["x"], "A list as a tensor. A number stays weak", |call| {
        call.value(call.required("x")?)
    }),
    Definition::of_many("_tuple", Injective, &["x"], "One number as a tuple of it", |call| {
        call.required("x")?.items().iter().map(|item| call.value(item)).collect()
    }),
    Definition::new("_size", NonFusible, &["count"], "A count as a size", |call| {
        let count = call.value(call.required("count")?)?;
        if !count.element().is_integer() {
            return Err(call.needs("an integer for a count", &count.into()));
        }
        Ok(call.builder.integer(call.measure(&count)?))
    }),
    Definition::new("_checked", NonFusible, &["value", "condition", "message"], "The value, or an error", |call| {
        let Arg::Str(message) = call.required("message")? else { bail!(Internal, "a message must be a string") };
        checked(call, &call.tensor("value")?, &call.tensor("condition")?, message)
    }),
    Definition::new(
        "_merged",
        Injective,
        &["a", "axis"],
        "The axes that a reduction would take, as one last axis",
        merged,
    ),
    Definition::of_many("_lines", Injective, &["a", "axis"], "An axis last, and where to move it back to", |call| {
        let x = call.tensor("a")?;
        let Some(axis) = call.get("axis") else { return Ok(vec![ravel(call, &x)?, call.builder.int(0)]) };
        let axis = call.axis(axis, x.rank())?;
        Ok(vec![merged(call)?, call.builder.int(axis as i128)])
    }),
];

fn merged(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let (axes, sizes) = (call.axes(x.rank())?, x.sizes());
    let kept = || (0..sizes.len()).filter(|&axis| !axes.contains(axis));
    let shape: Shape =
        kept().map(|axis| sizes[axis].clone()).chain([Size::product(axes.iter().map(|axis| &sizes[axis]))]).collect();
    reshape_to(call, &rearrange(call, &x, kept().chain(axes.iter()).map(Some))?, &shape)
}
