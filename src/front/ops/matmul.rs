//! Matrix products. One with a vector is bound by memory, so it is a reduction, which its producers fuse into.

use super::Definition;
use super::axes::{insert_axes, swap};
use super::contraction::{Labels, contract_widened, over_pairs};
use super::reduce::Over;
use super::reshape::ravel;
use super::typing::{operands, working};
use crate::base::error::Result;
use crate::front::builder::{Call, Expr, common_dtype};
use crate::ir::graph::OpPatternKind::OutFusible;
use crate::ir::graph::{Axes, Monoid, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("matmul", OutFusible, &["x1", "x2"], "a @ b, with vectors and batches", |call| {
        matmul(call, &operands(call)?)
    })
    .keywords(&["dtype"]),
    Definition::new(
        "dot",
        OutFusible,
        &["a", "b"],
        "Sums products over the last axis of a and the second last of b",
        dot,
    ),
    Definition::new("outer", OutFusible, &["a", "b"], "Each element of a times each of b", |call| {
        let (a, b) = (ravel(call, &call.tensor("a")?)?, ravel(call, &call.tensor("b")?)?);
        (with_axis(call, &a, 1)? * b).checked()
    }),
];

fn dot(call: &Call<'_>) -> Result<Expr> {
    let (a, b) = (call.tensor("a")?, call.tensor("b")?);
    match (a.rank(), b.rank()) {
        (0, _) | (_, 0) => (a * b).checked(),
        (1, _) | (_, 1 | 2) => matmul(call, &[a, b]),
        (left, right) => over_pairs(call, [a, b], &[(left - 1, right - 2)]),
    }
}

fn with_axis(call: &Call<'_>, x: &Expr, place: usize) -> Result<Expr> {
    insert_axes(call, x, Axes::default().with(place))
}

fn matmul(call: &Call<'_>, operands: &[Expr]) -> Result<Expr> {
    if let Some(scalar) = operands.iter().find(|x| x.rank() == 0) {
        return Err(call.needs("vectors or matrices (for a scalar, use `*`)", &scalar.into()));
    }
    let (left, right) = (operands[0].sizes(), operands[1].sizes());
    call.agree(&left[left.len() - 1], &right[right.len().saturating_sub(2)], "multiply", [&left, &right])?;
    if let ([.., rows, _], [.., _, columns]) = (&left[..], &right[..])
        && ![rows, columns].contains(&&Size::ONE)
    {
        call.broadcast(&left[..left.len() - 2], &right[..right.len() - 2])?;
        let rank = left.len().max(right.len());
        let labels = |own: usize, last: [usize; 2]| Labels::from_iter((rank - own..rank - 2).chain(last));
        let labels = [labels(left.len(), [rank - 2, rank]), labels(right.len(), [rank, rank - 1])];
        return contract_widened(call, operands, labels, &Labels::from_iter(0..rank));
    }
    let (builder, dtype) = (call.builder, common_dtype(operands));
    let widen = |x| builder.cast(&builder.coerce(x, dtype)?, working(dtype));
    let (a, b) = (widen(&operands[0])?, widen(&operands[1])?);
    let contract = |products: Expr, from_end: usize, keepdims: bool| {
        let products = products.checked()?;
        Over { call, axes: Axes::default().with(products.rank() - from_end), keepdims }.reduce(Monoid::Sum, &products)
    };
    let transposed = |x: &Expr| swap(call, x, x.rank() - 2, x.rank() - 1);
    let product = match (&left[..], &right[..]) {
        ([left_batch @ .., _, _], [right_batch @ .., _, columns]) => {
            call.broadcast(left_batch, right_batch)?;
            match *columns == Size::ONE {
                true => contract(&a * transposed(&b)?, 1, true)?,
                false => contract(transposed(&a)? * &b, 2, true)?,
            }
        }
        (_, [_]) => contract(a * b, 1, false)?,
        _ => contract(with_axis(call, &a, 1)? * b, 2, false)?,
    };
    builder.cast(&product, dtype)
}
