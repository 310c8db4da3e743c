//! Selecting by a mask. The size of the result is known only once the mask is.

use super::Definition;
use super::create::iota;
use super::reshape::{axis_or_flat, ravel, reshape_to};
use crate::base::error::{Exception, Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::OpPatternKind::NonFusible;
use crate::ir::graph::Size;

pub(super) static OPS: &[Definition] = &[
    Definition::new(
        "compress",
        NonFusible,
        &["condition", "a"],
        "The slices along an axis at which a vector is true",
        compress,
    )
    .optional(&["axis"]),
    Definition::new(
        "flatnonzero",
        NonFusible,
        &["a"],
        "The places, in row-major order, of the elements that are not 0",
        |call| places(call, &call.tensor("a")?),
    ),
    Definition::of_many(
        "nonzero",
        NonFusible,
        &["a"],
        "For each axis, the indices of the elements that are not 0",
        |call| nonzero(call, &call.tensor("a")?),
    ),
];

fn compress(call: &Call<'_>) -> Result<Expr> {
    let (mask, x) = (call.builder.cast(&call.tensor("condition")?, DType::Bool)?, call.tensor("a")?);
    if mask.rank() != 1 {
        return Err(call.needs("a vector for its condition", &mask.into()).raising(Exception::ValueError));
    }
    let (x, axis) = axis_or_flat(call, &x)?;
    let (length, size) = (mask.sizes().remove(0), x.sizes().remove(axis));
    if length == size {
        return call.compress(&x, &mask, axis);
    }
    // A short condition leaves out the rest.
    let fits = || call.at_most(&length, &size, &[&length, &size], "got a condition of {} for an axis of size {}");
    call.builder.raising(Exception::IndexError, fits)?;
    call.compress(&super::join::narrow(call, &x, axis, Size::ZERO, length)?, &mask, axis)
}

fn places(call: &Call<'_>, x: &Expr) -> Result<Expr> {
    let mask = ravel(call, &call.builder.cast(x, DType::Bool)?)?;
    call.compress(&iota(call, mask.sizes().remove(0))?, &mask, 0)
}

fn nonzero(call: &Call<'_>, x: &Expr) -> Result<Vec<Expr>> {
    let sizes = x.sizes();
    let Some((_, inner)) = sizes.split_first() else {
        return Err(call.needs("a tensor of rank 1 or more", &x.into()).raising(Exception::ValueError));
    };
    let (mut rest, mut indices) = (places(call, x)?, Vec::new());
    for size in inner.iter().rev().map(|size| call.builder.integer(size.clone())) {
        let outer = rest.floor_div(&size).checked()?;
        indices.push((rest - &outer * size).checked()?);
        rest = outer;
    }
    Ok([rest].into_iter().chain(indices.into_iter().rev()).collect())
}

/// The items of a key, in which each mask is a tensor, and the first axis of `x` that each stands for.
fn located(call: &Call<'_>, x: &Expr, key: &[Arg]) -> Result<Vec<(Arg, usize)>> {
    let item = |item: &Arg| if let Arg::Tuple(_) = item { call.value(item).map(Arg::Expr) } else { Ok(item.clone()) };
    let key = key.iter().map(item).collect::<Result<Vec<_>>>()?;
    let axes = |item: &Arg| match item {
        Arg::None | Arg::Ellipsis => 0,
        _ => as_mask(item).map_or(1, Expr::rank),
    };
    let indexed: usize = key.iter().map(axes).sum();
    check_key(x, &key, indexed)?;
    let mut next = 0;
    let with_axis = |item: Arg| {
        let count = if let Arg::Ellipsis = item { x.rank() - indexed } else { axes(&item) };
        next += count;
        (item, next - count)
    };
    Ok(key.into_iter().map(with_axis).collect())
}

/// Holds a key whose items take up `indexed` axes to the rank of `x`.
pub(super) fn check_key(x: &Expr, key: &[Arg], indexed: usize) -> Result<()> {
    if indexed > x.rank() {
        bail!(Type as IndexError, "{x:?} has rank {}, but got {indexed} indices", x.rank());
    } else if key.iter().filter(|item| matches!(item, Arg::Ellipsis)).count() > 1 {
        bail!(Type as IndexError, "an index may have only one `...`");
    }
    Ok(())
}

fn as_mask(item: &Arg) -> Option<&Expr> {
    item.as_expr().filter(|mask| mask.element() == DType::Bool)
}

/// Holds a mask to the sizes of `x` from `axis` on.
fn fit(call: &Call<'_>, mask: &Expr, x: &Expr, axis: usize) -> Result<()> {
    let (own, sizes) = (mask.sizes(), x.sizes());
    if own.is_empty() {
        bail!(Type as NotImplementedError, "one bool cannot be an index; write `where(condition, a, b)`");
    }
    let agree =
        |(own_size, size)| call.agree(own_size, size, "match a mask to its tensor in", [&own, &sizes]).map(drop);
    call.builder.raising(Exception::IndexError, || own.iter().zip(&sizes[axis..]).try_for_each(agree))
}

/// The same key, with the indices that each mask selects in its place.
pub(super) fn without_masks(call: &Call<'_>, x: &Expr, key: &[Arg]) -> Result<Vec<Arg>> {
    let mut items = Vec::new();
    for (item, axis) in located(call, x, key)? {
        match as_mask(&item) {
            Some(mask) => {
                items.extend(fit(call, mask, x, axis).and_then(|()| nonzero(call, mask))?.into_iter().map(Arg::Expr))
            }
            None => items.push(item),
        }
    }
    Ok(items)
}

/// `x[key]`, if the key has a mask.
pub(super) fn masked(call: &Call<'_>, x: &Expr, key: &[Arg]) -> Result<Option<Expr>> {
    if !key.iter().any(|item| matches!(item, Arg::Tuple(_)) || as_mask(item).is_some()) {
        return Ok(None);
    }
    let items = located(call, x, key)?;
    let tensors = Vec::from_iter(items.iter().enumerate().filter(|(_, (item, _))| item.as_expr().is_some()));
    match tensors[..] {
        [(place, (item, axis))] if let Some(mask) = as_mask(item) => {
            fit(call, mask, x, *axis)?;
            let (mut shape, mut key) = (x.sizes(), Vec::from_iter(items.iter().map(|(item, _)| item.clone())));
            let merged = Size::product(&Vec::from_iter(shape.drain(*axis..axis + mask.rank())));
            shape.insert(*axis, merged);
            let selected = call.compress(&reshape_to(call, x, &shape)?, &ravel(call, mask)?, *axis)?;
            key[place] = (..).into();
            call.builder.index(&selected, &key.into()).map(Some)
        }
        _ if tensors.iter().any(|(_, (item, _))| as_mask(item).is_some()) => {
            call.builder.index(x, &without_masks(call, x, key)?.into()).map(Some)
        }
        _ => Ok(None),
    }
}
