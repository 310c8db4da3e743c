//! Matrix products. One with a vector is bound by memory, so it is a reduction, which its producers fuse into.

use super::Definition;
use super::axes::{insert_axes, swap};
use super::reduce::Over;
use super::reshape::ravel;
use super::typing::{operands, working};
use crate::builder::{Call, Expr, common_dtype};
use crate::error::{Result, bail};
use crate::graph::OpPatternKind::OutFusible;
use crate::graph::{Axes, Form, Monoid, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("matmul", OutFusible, &["x1", "x2"], "a @ b, with vectors and batches", |call| {
        matmul(call, &operands(call)?)
    })
    .keywords(&["dtype"]),
    Definition::new("dot", OutFusible, &["a", "b"], "The dot product, up to rank 2", dot),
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
        _ => bail!(
            Type,
            "`dot` takes tensors up to rank 2, not {a:?} and {b:?}; NumPy's pairs every matrix of one with every matrix \
             of the other, which `matmul` does not"
        ),
    }
}

fn with_axis(call: &Call<'_>, x: &Expr, place: usize) -> Result<Expr> {
    insert_axes(call, x, Axes::default().with(place))
}

fn matmul(call: &Call<'_>, operands: &[Expr]) -> Result<Expr> {
    if let Some(scalar) = operands.iter().find(|x| x.rank() == 0) {
        return Err(call.needs("vectors or matrices (for a scalar, use `*`)", &scalar.into()));
    }
    let (builder, dtype) = (call.builder, common_dtype(operands));
    let widen = |x| builder.cast(&builder.coerce(x, dtype)?, working(dtype));
    let (a, b) = (widen(&operands[0])?, widen(&operands[1])?);
    let (left, right) = (a.sizes(), b.sizes());
    call.agree(&left[left.len() - 1], &right[right.len().saturating_sub(2)], "multiply", [&left, &right])?;
    let contract = |products: Expr, from_end: usize, keepdims: bool| {
        let products = products.checked()?;
        Over { call, axes: Axes::default().with(products.rank() - from_end), keepdims }.reduce(Monoid::Sum, &products)
    };
    let transposed = |x: &Expr| swap(call, x, x.rank() - 2, x.rank() - 1);
    let product = match (&left[..], &right[..]) {
        ([left_batch @ .., m, _], [right_batch @ .., _, n]) => {
            let mut shape = call.broadcast(left_batch, right_batch)?;
            if *n == Size::ONE {
                contract(&a * transposed(&b)?, 1, true)?
            } else if *m == Size::ONE {
                contract(transposed(&a)? * &b, 2, true)?
            } else if dtype.is_float() {
                let pinned = |x, own: &[Size]| call.pin_single_axes(x, &[&shape[..], &own[own.len() - 2..]].concat());
                let inputs = [pinned(&a, &left)?, pinned(&b, &right)?];
                shape.extend([m.clone(), n.clone()]);
                call.push(Form::Matmul, &inputs, a.element(), shape)?
            } else {
                contract(with_axis(call, &a, a.rank())? * with_axis(call, &b, b.rank() - 2)?, 2, false)?
            }
        }
        (_, [_]) => contract(a * b, 1, false)?,
        _ => contract(with_axis(call, &a, 1)? * b, 2, false)?,
    };
    builder.cast(&product, dtype)
}
