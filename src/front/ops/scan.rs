//! Running totals.

use super::Definition;
use super::reduce::total_dtype;
use super::reshape::ravel;
use crate::base::error::Result;
use crate::front::builder::{Call, Expr};
use crate::ir::graph::OpPatternKind::NonFusible;
use crate::ir::graph::{Form, Monoid};

pub(super) static OPS: &[Definition] = &[
    Definition::new("cumsum", NonFusible, &["a"], "Running sums, in order, with integers in 64 bits", |call| {
        cumulative(call, Monoid::Sum)
    })
    .optional(&["axis", "dtype"]),
    Definition::new("cumprod", NonFusible, &["a"], "Running products, in order, with integers in 64 bits", |call| {
        cumulative(call, Monoid::Product)
    })
    .optional(&["axis", "dtype"]),
];

fn cumulative(call: &Call<'_>, monoid: Monoid) -> Result<Expr> {
    let (x, axis) = (call.tensor("a")?, call.get("axis"));
    let dtype = total_dtype(call, &x)?;
    let x = if axis.is_none() || x.rank() == 0 { ravel(call, &x)? } else { x };
    let axis = axis.map_or(Ok(0), |axis| call.axis(axis, x.rank()))?;
    scan(call, &call.builder.cast(&x, dtype)?, monoid, axis)
}

pub(super) fn scan(call: &Call<'_>, x: &Expr, monoid: Monoid, axis: usize) -> Result<Expr> {
    call.push(Form::Scan { monoid, axis }, std::slice::from_ref(x), x.element(), x.sizes())
}
