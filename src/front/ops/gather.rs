//! Reading at indices that a tensor holds.

use super::Definition;
use super::axes::{drop_axes, rearrange};
use super::create::iota;
use super::reshape::{axis_or_flat, last_axis_or_flat, reshape_to};
use crate::base::error::{Exception, Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Call, Expr};
use crate::ir::graph::OpPatternKind::Injective;
use crate::ir::graph::{Form, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("take", Injective, &["a", "indices"], "The slices of a at these indices along an axis", take)
        .optional(&["axis"])
        .keywords(&["mode"]),
    Definition::new(
        "take_along_axis",
        Injective,
        &["arr", "indices"],
        "An element for each index, along an axis",
        along,
    )
    .optional(&["axis"]),
];

/// A tensor of indices into one axis.
pub(super) struct Lookup {
    pub axis: usize,
    pub indices: Expr,
}

fn take(call: &Call<'_>) -> Result<Expr> {
    let (x, mut indices) = (call.tensor("a")?, call.tensor("indices")?);
    let (x, axis) = axis_or_flat(call, &x)?;
    let mode = call.mode(&["raise", "clip", "wrap"])?;
    if mode == "wrap" {
        indices = (as_i64(call, &indices)? % call.builder.integer(x.sizes()[axis].clone())).checked()?;
    }
    take_at(call, &x, &[Lookup { axis, indices }], axis, mode != "raise")
}

/// The argument `indices` of an op that takes no `bool` for 0 and 1.
pub(super) fn integer_indices(call: &Call<'_>) -> Result<Expr> {
    match call.tensor("indices")? {
        indices if indices.element().is_integer() => Ok(indices),
        other => Err(call.needs("integer indices", &other.into()).raising(Exception::IndexError)),
    }
}

fn along(call: &Call<'_>) -> Result<Expr> {
    let (x, indices) = (call.tensor("arr")?, integer_indices(call)?);
    let (x, axis) = last_axis_or_flat(call, &x)?;
    if x.rank() != indices.rank() {
        bail!(Type as ValueError, "`take_along_axis` needs tensors of one rank, not {x:?} and {indices:?}");
    }
    gather(call, &x, &as_i64(call, &indices)?, axis, false)
}

/// NumPy's advanced indexing: the indices broadcast, and their axes go at `place` among those that are not indexed.
pub(super) fn take_at(call: &Call<'_>, x: &Expr, lookups: &[Lookup], place: usize, clip: bool) -> Result<Expr> {
    let index_rank = lookups.iter().map(|lookup| lookup.indices.rank()).max().unwrap_or(0);
    // One gather after another would copy a whole row for each element.
    if let [Lookup { axis, .. }, _, ..] = *lookups
        && index_rank > 0
        && (axis..).zip(lookups).all(|(next, lookup)| lookup.axis == next)
    {
        let (sizes, indexed) = (x.sizes(), axis..axis + lookups.len());
        let indices = Vec::from_iter(lookups.iter().map(|lookup| lookup.indices.clone()));
        let indices = flat_indices(call, &indices, &sizes[indexed.clone()])?;
        let merged = [&sizes[..axis], &[Size::product(&sizes[indexed.clone()])], &sizes[indexed.end..]].concat();
        return take_at(call, &reshape_to(call, x, &merged)?, &[Lookup { axis, indices }], place, clip);
    }
    let block = index_rank.max(1);
    let kept = Vec::from_iter((0..x.rank()).filter(|&axis| lookups.iter().all(|lookup| lookup.axis != axis)).map(Some));
    // The first indexed axis lies where the result's new axes start. The others wait at the end, and shrink to 1.
    let mut indexed = lookups.iter().map(|lookup| Some(lookup.axis));
    let mut order = kept[..place].to_vec();
    order.extend(indexed.next().into_iter().chain(std::iter::repeat_n(None, block - 1)));
    order.extend(kept[place..].iter().copied().chain(indexed));
    let (rank, waiting) = (order.len(), kept.len() + block);
    let mut result = rearrange(call, x, order)?;
    for (lookup, axis) in lookups.iter().zip([place].into_iter().chain(waiting..)) {
        let indices = as_i64(call, &lookup.indices)?;
        let own = place + block - indices.rank()..place + block;
        let aligned = rearrange(call, &indices, (0..rank).map(|axis| own.contains(&axis).then(|| axis - own.start)))?;
        result = gather(call, &result, &aligned, axis, clip)?;
    }
    drop_axes(call, &result, (waiting..rank).chain((index_rank == 0).then_some(place)).collect())
}

/// One index into the axes of these sizes together, from an index into each.
pub(super) fn flat_indices(call: &Call<'_>, indices: &[Expr], sizes: &[Size]) -> Result<Expr> {
    indices.iter().zip(sizes).try_fold(call.builder.constant(0i64), |flat, (index, size)| {
        // The sum could be in range where a term is not. Reading the axis's own numbers checks and wraps each.
        let checked = iota(call, size.clone())?.index(as_i64(call, index)?);
        (flat * call.builder.integer(size.clone()) + checked).checked()
    })
}

/// A `u64` that no `i64` holds must stay out of range, not wrap to an index from the end.
pub(super) fn as_i64(call: &Call<'_>, indices: &Expr) -> Result<Expr> {
    let is_python = call.builder.draft().is_python;
    match indices.element() {
        // That is what an empty list becomes, which NumPy takes.
        DType::F64 if indices.rank() > 0 && is_python => {
            let is_empty = || {
                call.at_most(&Size::product(&indices.sizes()), &Size::ZERO, &[], "needs integer indices, not floats")
            };
            call.builder.raising(Exception::IndexError, is_empty)?;
            call.builder.cast(indices, DType::I64)
        }
        dtype if dtype.is_float() || dtype.is_complex() => {
            Err(call.needs("integer indices", &indices.into()).raising(Exception::IndexError))
        }
        DType::U64 => call.builder.cast(&indices.minimum(i64::MAX), DType::I64),
        _ => call.builder.cast(indices, DType::I64),
    }
}

fn gather(call: &Call<'_>, source: &Expr, indices: &Expr, axis: usize, clip: bool) -> Result<Expr> {
    let mut others: Shape = source.sizes();
    let size = std::mem::replace(&mut others[axis], Size::ONE);
    let shape = call.broadcast(&others, &indices.sizes())?;
    let mut source_shape = shape.clone();
    source_shape[axis] = size.clone();
    let any = Size::product(&shape).smaller(&Size::ONE);
    let has_index = || call.at_most(&any, &size, &[], "has no index to read, since the axis has size 0");
    call.builder.raising(Exception::IndexError, has_index)?;
    let inputs = [call.pin_single_axes(source, &source_shape)?, call.pin_single_axes(indices, &shape)?];
    call.push(Form::Gather { axis, clip }, &inputs, source.element(), shape)
}
