//! Sliding windows, and what is built on them: convolution and pooling. A window is only an index, and is never stored.

use super::Definition;
use super::contraction::{push_dot, widened};
use super::reshape::reshape_to;
use crate::base::error::{Result, bail};
use crate::base::tensor::{MAX_RANK, Scalar};
use crate::front::builder::{Arg, Call, Condition, Expr};
use crate::ir::graph::OpPatternKind::{Injective, OutFusible, Reduction};
use crate::ir::graph::{Affine, IndexMap, Monoid, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new(
        "sliding_window_view",
        Injective,
        &["x", "window_shape"],
        "Every window along some axes, as new last axes",
        sliding_window_view,
    )
    .optional(&["axis"]),
    Definition::new("conv2d", OutFusible, &["x", "w"], "Correlates NCHW images with OIHW filters", conv2d)
        .optional(&["stride", "padding", "dilation", "groups"]),
    Definition::new("max_pool2d", Reduction, &["x", "size"], "The greatest of each window of NCHW images", |call| {
        pool(call, Monoid::Max, "max")
    })
    .optional(&["stride", "padding"]),
    Definition::new("avg_pool2d", Reduction, &["x", "size"], "The mean of each window, padding included", |call| {
        pool(call, Monoid::Sum, "mean")
    })
    .optional(&["stride", "padding"]),
];

/// How many windows that span `span` fit in `size`, one every `stride`.
fn window_count(call: &Call<'_>, size: &Size, span: &Size, stride: &Size) -> Result<Size> {
    call.at_most(span, size, &[span, size], "has a window of {}, which is larger than its axis of {}")?;
    Ok(&(size - span).floor_div(stride) + &Size::ONE)
}

fn sliding_window_view(call: &Call<'_>) -> Result<Expr> {
    let (x, windows) = (call.tensor("x")?, call.shape(call.required("window_shape")?)?);
    let axes = match call.get("axis") {
        Some(axes) => axes.items().iter().map(|axis| call.axis(axis, x.rank())).collect::<Result<_>>()?,
        None => Vec::from_iter(0..x.rank()),
    };
    if axes.len() != windows.len() {
        bail!(Type as ValueError, "`sliding_window_view` got {} window size(s) for {} axes", windows.len(), axes.len());
    }
    let rank = x.rank() + axes.len();
    if rank > MAX_RANK {
        bail!(Limit, "`sliding_window_view` would give a tensor of rank {rank}, and the limit is rank {MAX_RANK}");
    }
    let (mut shape, mut map) = (x.sizes(), Vec::from_iter((0..x.rank()).map(Affine::axis)));
    for (axis, window) in axes.into_iter().zip(windows) {
        shape[axis] = window_count(call, &shape[axis], &window, &Size::ONE)?;
        map[axis] = map[axis].clone().plus(shape.len(), Size::ONE);
        shape.push(window);
    }
    call.view(&x, IndexMap(map), shape)
}

/// A parameter that is one size for both the rows and the columns, or a pair; of at least `least`.
fn pair(call: &Call<'_>, param: &str, least: i64, default: [Size; 2]) -> Result<[Size; 2]> {
    let Some(arg) = call.get(param) else { return Ok(default) };
    let sizes = match arg.items() {
        [both] => [call.size(both)?, call.size(both)?],
        [rows, columns] => [call.size(rows)?, call.size(columns)?],
        _ => return Err(call.needs(&format!("an integer or a pair for `{param}`"), arg)),
    };
    let message = format!("needs a `{param}` of {least} or more, not {{}}");
    sizes.iter().try_for_each(|size| call.at_most(&Size::Const(least), size, &[size], &message))?;
    Ok(sizes)
}

fn images(call: &Call<'_>, param: &str, axes: &str) -> Result<Expr> {
    let x = call.tensor(param)?;
    if x.rank() == 4 { Ok(x) } else { Err(call.needs(&format!("[{axes}, rows, columns] for `{param}`"), &x.into())) }
}

fn padded(call: &Call<'_>, x: &Expr, fill: Scalar) -> Result<Expr> {
    let widths = pair(call, "padding", 0, [Size::ZERO; 2])?;
    if widths == [Size::ZERO; 2] {
        return Ok(x.clone());
    }
    let both_sides = |width: Size| Arg::Tuple(vec![Arg::from(call.builder.integer(width)); 2].into());
    let widths = Arg::Tuple([Size::ZERO; 2].into_iter().chain(widths).map(both_sides).collect());
    let fill = ("constant_values", call.builder.constant(fill).into());
    call.builder.call("pad", &[x.into(), widths], &[fill]).checked()
}

fn pool(call: &Call<'_>, monoid: Monoid, reduction: &str) -> Result<Expr> {
    let (x, size) = (images(call, "x", "batch, channels")?, call.required("size")?);
    if matches!(size, Arg::None) {
        return Err(call.needs("an integer or a pair for `size`", size));
    }
    let size = pair(call, "size", 1, [Size::ONE; 2])?;
    let (stride, x) = (pair(call, "stride", 1, size.clone())?, padded(call, &x, monoid.identity(x.element()))?);
    let (mut shape, mut map) = (x.sizes(), Vec::from_iter((0..4).map(Affine::axis)));
    for (axis, (size, stride)) in (2..).zip(size.into_iter().zip(stride)) {
        shape[axis] = window_count(call, &shape[axis], &size, &stride)?;
        map[axis] = Affine::fixed(Size::ZERO).plus(axis, stride).plus(axis + 2, Size::ONE);
        shape.push(size);
    }
    let window = Arg::Tuple([4, 5].map(Arg::from).into());
    call.builder.call_op(reduction, &[call.view(&x, IndexMap(map), shape)?.into(), window])
}

fn conv2d(call: &Call<'_>) -> Result<Expr> {
    let (x, w) = (images(call, "x", "batch, channels")?, images(call, "w", "outputs, channels")?);
    let (stride, dilation) = (pair(call, "stride", 1, [Size::ONE; 2])?, pair(call, "dilation", 1, [Size::ONE; 2])?);
    let groups = call.get("groups").map_or(Ok(Size::ONE), |groups| call.size(groups))?;
    call.at_most(&Size::ONE, &groups, &[&groups], "needs 1 or more `groups`, not {}")?;
    let (channels, filters) = (&x.sizes()[1], w.sizes());
    let message = "got images with {} channels, but {} group(s) of filters over {}";
    let has_channels = Condition::Equal(channels.clone(), &groups * &filters[1]);
    call.require(has_channels, &[channels, &groups, &filters[1]], message)?;
    let (filters, groups) = (w.sizes(), call.builder.draft().representative(&groups));
    let in_group = filters[0].exact_div(&groups).unwrap_or_else(|| filters[0].floor_div(&groups));
    let divides = Condition::Equal(&in_group * &groups, filters[0].clone());
    call.require(divides, &[&filters[0], &groups], "cannot share {} filters among {} groups")?;

    // The space is the batch, the groups and the filters in each, then the places, the channels and the taps.
    let x = padded(call, &x, Monoid::Sum.identity(x.element()))?;
    let mut shape = Shape::from_iter([x.sizes()[0].clone()]);
    let mut axis_for = |size: &Size| {
        shape.push(size.clone());
        shape.len() - 1
    };
    let group = (groups != Size::ONE).then(|| axis_for(&groups));
    let filter = (group.is_none() || in_group != Size::ONE).then(|| axis_for(&in_group));
    let index = |terms: [(Option<usize>, &Size); 2]| {
        let terms = terms.into_iter().filter_map(|(axis, step)| Some((axis?, step.clone())));
        terms.fold(Affine::fixed(Size::ZERO), |index, (axis, step)| index.plus(axis, step))
    };
    let (place, channel) = (shape.len(), shape.len() + 2);
    let mut of_x = vec![Affine::axis(0), index([(group, &filters[1]), (Some(channel), &Size::ONE)])];
    for side in 0..2 {
        let taps = &filters[2 + side];
        call.at_most(&Size::ONE, taps, &[], "needs filters with at least one row and one column")?;
        let span = &(&(taps - &Size::ONE) * &dilation[side]) + &Size::ONE;
        shape.push(window_count(call, &x.sizes()[2 + side], &span, &stride[side])?);
        of_x.push(index([(Some(place + side), &stride[side]), (Some(channel + 1 + side), &dilation[side])]));
    }
    let of_w = [index([(group, &in_group), (filter, &Size::ONE)])].into_iter();
    let maps = [IndexMap(of_x), IndexMap(of_w.chain((channel..channel + 3).map(Affine::axis)).collect())];
    let merged = [&shape[0], &filters[0], &shape[place], &shape[place + 1]].map(Size::clone);
    let result = widened(call, &[x, w], |wide| push_dot(call, &wide, maps, shape, 3))?;
    reshape_to(call, &result, &merged)
}
