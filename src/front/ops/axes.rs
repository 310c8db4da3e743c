//! Views that permute, add, drop, reverse or repeat whole axes.

use super::Definition;
use crate::base::error::{Result, bail};
use crate::front::builder::{Call, Condition, Expr};
use crate::ir::graph::OpPatternKind::{Broadcast, Injective};
use crate::ir::graph::{Affine, Axes, IndexMap, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new(
        "broadcast_to",
        Broadcast,
        &["array", "shape"],
        "Repeats along new axes and those of size 1",
        |call| broadcast_to(call, &call.tensor("array")?, call.shape(call.required("shape")?)?),
    ),
    Definition::new("transpose", Injective, &["a"], "Permutes the axes; by default, reverses them", transpose)
        .aliases(&["permute_dims"])
        .optional(&["axes"]),
    Definition::new("matrix_transpose", Injective, &["x"], "Exchanges the last two axes", |call| {
        let x = call.tensor("x")?;
        match x.rank() {
            rank @ 2.. => swap(call, &x, rank - 2, rank - 1),
            _ => Err(call.needs("rank 2 or more", &x.into())),
        }
    }),
    Definition::new("swapaxes", Injective, &["a", "axis1", "axis2"], "Exchanges two axes", |call| {
        let x = call.tensor("a")?;
        let axis = |param| call.axis(call.required(param)?, x.rank());
        swap(call, &x, axis("axis1")?, axis("axis2")?)
    }),
    Definition::new("moveaxis", Injective, &["a", "source", "destination"], "Moves axes to new places", moveaxis),
    Definition::new("squeeze", Injective, &["a"], "Drops axes of size 1", squeeze).optional(&["axis"]),
    Definition::new("expand_dims", Injective, &["a", "axis"], "Adds axes of size 1", |call| {
        let (x, axis) = (call.tensor("a")?, call.required("axis")?);
        let rank = x.rank() + axis.items().len();
        call.check_rank(rank)?;
        insert_axes(call, &x, call.axis_list(axis, rank)?.into_iter().collect())
    }),
    Definition::new("flip", Injective, &["m"], "Reverses along axes; by default, along all", flip)
        .aliases(&["reverse"])
        .optional(&["axis"]),
    Definition::new("diagonal", Injective, &["a"], "A diagonal of two axes, as the last axis", diagonal)
        .optional(&["offset", "axis1", "axis2"]),
];

/// The view whose axes are these of `x`, and new ones of size 1 for each `None`. An axis left out is read at 0.
pub(super) fn rearrange(call: &Call<'_>, x: &Expr, sources: impl IntoIterator<Item = Option<usize>>) -> Result<Expr> {
    let (sizes, mut shape) = (x.sizes(), Shape::new());
    let mut map = vec![Affine::fixed(Size::ZERO); sizes.len()];
    for source in sources {
        if let Some(source) = source {
            map[source] = Affine::axis(shape.len());
        }
        shape.push(source.map_or(Size::ONE, |source| sizes[source].clone()));
    }
    call.view(x, IndexMap(map), shape)
}

/// Adds axes of size 1, at these places in the result.
pub(super) fn insert_axes(call: &Call<'_>, x: &Expr, axes: Axes) -> Result<Expr> {
    let mut old = 0..x.rank();
    let rank = x.rank() + axes.iter().count();
    rearrange(call, x, (0..rank).map(|axis| if axes.contains(axis) { None } else { old.next() }))
}

pub(super) fn drop_axes(call: &Call<'_>, x: &Expr, axes: Axes) -> Result<Expr> {
    rearrange(call, x, (0..x.rank()).filter(|&axis| !axes.contains(axis)).map(Some))
}

pub(super) fn swap(call: &Call<'_>, x: &Expr, a: usize, b: usize) -> Result<Expr> {
    let mut order = Vec::from_iter((0..x.rank()).map(Some));
    order.swap(a, b);
    rearrange(call, x, order)
}

pub(super) fn broadcast_to(call: &Call<'_>, x: &Expr, shape: Shape) -> Result<Expr> {
    let sizes = x.sizes();
    let Some(added) = shape.len().checked_sub(sizes.len()) else {
        return Err(call.cannot("broadcast", [&sizes, &shape], "the second has fewer axes"));
    };
    let mut map = IndexMap::broadcast(&sizes, shape.len());
    for ((size, target), index) in sizes.iter().zip(&shape[added..]).zip(&mut map.0) {
        let target = call.builder.draft().representative(target);
        if call.stretches(size, &target)? {
            *index = Affine::fixed(Size::ZERO);
        } else {
            call.agree(size, &target, "broadcast", [&sizes, &shape])?;
        }
    }
    call.view(x, map, shape)
}

fn transpose(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let order = match call.get("axes") {
        Some(axes) => call.axis_list(axes, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    if order.len() != x.rank() {
        bail!(Type as ValueError, "`transpose` needs all {} axes of {x:?}, but got {}", x.rank(), order.len());
    }
    rearrange(call, &x, order.into_iter().map(Some))
}

fn moveaxis(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let axes = |param| call.axis_list(call.required(param)?, x.rank());
    let (sources, destinations) = (axes("source")?, axes("destination")?);
    if sources.len() != destinations.len() {
        bail!(Type as ValueError, "`moveaxis` got {} sources, but {} destinations", sources.len(), destinations.len());
    }
    let mut others = (0..x.rank()).filter(|axis| !sources.contains(axis));
    let moved = |axis| destinations.iter().position(|&destination| destination == axis).map(|place| sources[place]);
    rearrange(call, &x, (0..x.rank()).map(|axis| moved(axis).or_else(|| others.next())))
}

fn squeeze(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let sizes = x.sizes();
    let is_single = |size: &Size| *size == Size::ONE || call.builder.draft().at_most_one.contains(size);
    let axes = match call.get("axis") {
        Some(_) => call.axes(x.rank())?,
        None => (0..x.rank()).filter(|&axis| is_single(&sizes[axis])).collect(),
    };
    for (axis, size) in sizes.iter().enumerate() {
        if axes.contains(axis) {
            call.require(Condition::Equal(size.clone(), Size::ONE), &[size], "cannot drop an axis of size {}")?;
        } else if call.get("axis").is_none() {
            let message = format!("would drop axis {axis} in this call only, and a rank is fixed; give it an `axis`");
            call.at_most(&Size::ONE, &(size - &Size::ONE).magnitude(), &[], &message)?;
        }
    }
    drop_axes(call, &x, axes)
}

fn flip(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("m")?;
    let shape = x.sizes();
    let mut map = IndexMap::identity(&shape);
    for axis in call.axes(x.rank())?.iter() {
        map.0[axis] = Affine::fixed(&shape[axis] - &Size::ONE).plus(axis, Size::Const(-1));
    }
    call.view(&x, map, shape)
}

fn diagonal(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let axis = |param, default: i32| call.axis(call.get(param).unwrap_or(&default.into()), x.rank());
    let (sizes, axes) = (x.sizes(), [axis("axis1", 0)?, axis("axis2", 1)?]);
    if axes[0] == axes[1] {
        bail!(Type as ValueError, "`diagonal` needs two different axes");
    }
    let offset = call.get("offset").map_or(Ok(Size::ZERO), |offset| call.size(offset))?;
    let starts = [(&Size::ZERO - &offset).positive_part(), offset.positive_part()];
    let (mut map, mut shape) = (vec![Affine::fixed(Size::ZERO); sizes.len()], Shape::new());
    for axis in (0..sizes.len()).filter(|axis| !axes.contains(axis)) {
        map[axis] = Affine::axis(shape.len());
        shape.push(sizes[axis].clone());
    }
    let [rows, columns] = [0, 1].map(|at| {
        map[axes[at]] = Affine::fixed(starts[at].clone()).plus(shape.len(), Size::ONE);
        &sizes[axes[at]] - &starts[at]
    });
    shape.push(rows.smaller(&columns).positive_part());
    call.view(&x, IndexMap(map), shape)
}
