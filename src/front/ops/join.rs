//! Joining tensors along an axis, and cutting them.

use super::Definition;
use super::axes::{broadcast_to, insert_axes};
use super::create::iota;
use super::gather::{Lookup, take_at};
use super::index::resolve_slice;
use super::reshape::{ravel, reshape_to};
use super::typing::cast_within_kind;
use crate::base::error::{Result, bail};
use crate::front::builder::{Arg, Call, Condition, Expr, common_dtype};
use crate::ir::graph::OpPatternKind::Injective;
use crate::ir::graph::{Affine, Axes, Form, IndexMap, Shape, Size};

const MAX_PARTS: i64 = 100_000;

pub(super) static OPS: &[Definition] = &[
    Definition::new("concatenate", Injective, &["arrays"], "Joins tensors along an axis", concatenate)
        .aliases(&["concat"])
        .optional(&["axis"])
        .keywords(&["dtype"]),
    Definition::new("stack", Injective, &["arrays"], "Joins tensors along a new axis", stack)
        .optional(&["axis"])
        .keywords(&["dtype"]),
    Definition::of_many("split", Injective, &["ary", "indices_or_sections"], "Cuts a tensor into equal parts", split)
        .optional(&["axis"]),
    Definition::new("roll", Injective, &["a", "shift"], "Shifts along an axis, and wraps around", roll)
        .optional(&["axis"]),
    Definition::new(
        "pad",
        Injective,
        &["array", "pad_width"],
        "Adds a constant, or the edge, reflect, symmetric or wrap, around each axis",
        pad,
    )
    .optional(&["mode"])
    .keywords(&["constant_values"]),
];

/// The argument `axis`, which is 0 if left out.
fn axis(call: &Call<'_>, rank: usize) -> Result<usize> {
    call.axis(call.given("axis").unwrap_or(&0.into()), rank)
}

/// The argument `arrays`, in one dtype. Python's numbers among them count as arrays, unless they `stay_weak`.
fn arrays(call: &Call<'_>, stay_weak: bool) -> Result<Vec<Expr>> {
    let arrays = call.required("arrays")?;
    if !matches!(arrays, Arg::Tuple(items) if !items.is_empty()) {
        return Err(call.needs("a tuple of tensors, as in `((a, b), axis=0)`", arrays));
    }
    let part = |item| call.value(item).and_then(|x| if stay_weak { Ok(x) } else { call.builder.strong(&x) });
    let parts = arrays.items().iter().map(part).collect::<Result<Vec<_>>>()?;
    let (wanted, common) = (call.dtype()?, common_dtype(&parts));
    let convert = |x| wanted.map_or_else(|| call.builder.coerce(x, common), |dtype| cast_within_kind(call, x, dtype));
    parts.iter().map(convert).collect()
}

/// `parts` have one dtype, and there is at least one.
fn join(call: &Call<'_>, mut parts: Vec<Expr>, axis: usize) -> Result<Expr> {
    let (first, head) = (parts[0].sizes(), parts[0].clone());
    let mut shape = first.clone();
    for sizes in parts[1..].iter().map(Expr::sizes) {
        if sizes.len() != first.len() {
            return Err(call.cannot("join", [&first, &sizes], "their ranks differ"));
        }
        for (_, (common, size)) in shape.iter_mut().zip(&sizes).enumerate().filter(|(place, _)| *place != axis) {
            *common = call.agree(common, size, "join", [&first, &sizes])?;
        }
    }
    parts.retain(|part| part.sizes()[axis] != Size::ZERO);
    if parts.len() < 2 {
        return Ok(parts.pop().unwrap_or(head));
    }
    let mut total = Size::ZERO;
    for part in &parts {
        total = &total + &part.sizes()[axis];
        // Each part starts at the sum of the sizes before it, so many different sizes are joined in halves.
        if total.is_unwieldy() && parts.len() > 2 {
            let second = parts.split_off(parts.len() / 2);
            return join(call, vec![join(call, parts, axis)?, join(call, second, axis)?], axis);
        }
    }
    shape[axis] = call.builder.draft().abbreviate(total);
    call.push(Form::Concat(axis), &parts, head.element(), shape)
}

/// `len` elements along `axis`, from `start`.
pub(super) fn narrow(call: &Call<'_>, x: &Expr, axis: usize, start: Size, len: Size) -> Result<Expr> {
    let mut shape = x.sizes();
    let mut map = IndexMap::identity(&shape);
    (map.0[axis], shape[axis]) = (Affine::fixed(start).plus(axis, Size::ONE), len);
    call.view(x, map, shape)
}

fn concatenate(call: &Call<'_>) -> Result<Expr> {
    let flattens = matches!(call.given("axis"), Some(Arg::None));
    let parts = arrays(call, flattens)?;
    if flattens {
        return join(call, parts.iter().map(|part| ravel(call, part)).collect::<Result<_>>()?, 0);
    }
    let axis = axis(call, parts[0].rank())?;
    join(call, parts, axis)
}

fn stack(call: &Call<'_>) -> Result<Expr> {
    let parts = arrays(call, false)?;
    if let Some(odd) = parts.iter().find(|part| part.rank() != parts[0].rank()) {
        return Err(call.cannot("join", [&parts[0].sizes(), &odd.sizes()], "their ranks differ"));
    }
    let axis = axis(call, parts[0].rank() + 1)?;
    let widened = parts.iter().map(|part| insert_axes(call, part, Axes::default().with(axis)));
    join(call, widened.collect::<Result<_>>()?, axis)
}

fn split(call: &Call<'_>) -> Result<Vec<Expr>> {
    let (x, sections) = (call.tensor("ary")?, call.required("indices_or_sections")?);
    let axis = axis(call, x.rank())?;
    let size = &x.sizes()[axis];
    if let Arg::Tuple(cuts) = sections {
        let bounds = [&[Arg::None], &cuts[..], &[Arg::None]].concat();
        let part = |pair: &[Arg]| {
            let (start, _, len) = resolve_slice(call, &[pair[0].clone(), pair[1].clone(), Arg::None], size)?;
            narrow(call, &x, axis, start, len)
        };
        return bounds.windows(2).map(part).collect();
    }
    let Size::Const(count @ 1..=MAX_PARTS) = call.size(sections)? else {
        return Err(call.needs("a literal number of parts, from 1 to 100,000", sections));
    };
    let len = size.floor_div(&Size::Const(count));
    let divides = Condition::Equal(&len * &Size::Const(count), size.clone());
    call.require(divides, &[size], &format!("cannot cut an axis of size {{}} into {count} equal parts"))?;
    (0..count).map(|part| narrow(call, &x, axis, &len * &Size::Const(part), len.clone())).collect()
}

fn roll(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let (shifts, flat) = (call.required("shift")?.items(), Arg::from(0));
    let (source, axes) = match call.get("axis") {
        Some(axes) => (x.clone(), axes.items()),
        None => (ravel(call, &x)?, flat.items()),
    };
    if shifts.len() != axes.len() && shifts.len() != 1 && axes.len() != 1 {
        bail!(Type as ValueError, "`roll` got {} shifts for {} axes", shifts.len(), axes.len());
    }
    let mut totals = vec![Size::ZERO; source.rank()];
    for (shift, axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(shifts.len().max(axes.len())) {
        let total = &mut totals[call.axis(axis, source.rank())?];
        *total = &*total + &call.size(shift)?;
    }
    let rolled = totals.iter().enumerate().try_fold(source, |x, (axis, shift)| roll_along(call, &x, axis, shift))?;
    reshape_to(call, &rolled, &x.sizes())
}

fn roll_along(call: &Call<'_>, x: &Expr, axis: usize, shift: &Size) -> Result<Expr> {
    let size = &x.sizes()[axis];
    if *shift == Size::ZERO || *size == Size::ZERO {
        return Ok(x.clone());
    }
    // On an empty axis the remainder is the dividend, so it needs clamping.
    let modulo = |x: &Size| match x {
        Size::Const(1) => x.smaller(size),
        _ => (x - &(size * &x.floor_div(size))).positive_part().smaller(size),
    };
    let cut = if shift.is_never_negative() { size - &modulo(shift) } else { modulo(&(&Size::ZERO - shift)) };
    join(call, vec![narrow(call, x, axis, cut.clone(), size - &cut)?, narrow(call, x, axis, Size::ZERO, cut)?], axis)
}

/// NumPy's forms for what lies before and after each axis: `v`, `(before, after)`, or such a pair for each.
fn sides<'a>(call: &Call<'_>, arg: &'a Arg, axis: usize, rank: usize) -> Result<[&'a Arg; 2]> {
    let pair = match arg.items() {
        [only @ Arg::Tuple(_)] => only,
        each @ [Arg::Tuple(_), ..] if each.len() == rank => &each[axis],
        _ => arg,
    };
    match pair.items() {
        [both @ Arg::Expr(_)] => Ok([both, both]),
        [before @ Arg::Expr(_), after @ Arg::Expr(_)] => Ok([before, after]),
        _ => Err(call.needs(&format!("a number, a pair, or a pair for each of {rank} axes"), arg)),
    }
}

fn pad(call: &Call<'_>) -> Result<Expr> {
    let mode = call.mode(&["constant", "edge", "reflect", "symmetric", "wrap"])?;
    if mode != "constant" && call.given("constant_values").is_some() {
        bail!(Type as ValueError, "`pad` takes `constant_values` only with the mode 'constant'");
    }
    let (x, zero) = (call.tensor("array")?, Arg::from(0));
    let (rank, dtype) = (x.rank(), x.element());
    (0..rank).try_fold(x, |x, axis| {
        let widths = sides(call, call.required("pad_width")?, axis, rank)?;
        let values = sides(call, call.given("constant_values").unwrap_or(&zero), axis, rank)?;
        let border = |side: usize| {
            let mut shape = x.sizes();
            shape[axis] = call.length(call.size(widths[side])?)?;
            if mode != "constant" {
                return copied_border(call, &x, axis, shape, side == 1, mode);
            }
            let value = match call.value(values[side])? {
                value if value.is_weak() => call.builder.coerce_wrapping(&value, dtype)?,
                value => call.builder.cast(&value, dtype)?,
            };
            broadcast_to(call, &value, shape)
        };
        join(call, vec![border(0)?, x.clone(), border(1)?], axis)
    })
}

/// The elements of `x` that lie before `axis` in this mode, or after it. There may be more than `x` has.
fn copied_border(call: &Call<'_>, x: &Expr, axis: usize, shape: Shape, is_after: bool, mode: &str) -> Result<Expr> {
    let (size, width) = (x.sizes().remove(axis), shape[axis].clone());
    call.at_most(&width.smaller(&Size::ONE), &size, &[], "cannot extend an empty axis but with a constant")?;
    if mode == "edge" || width == Size::ZERO {
        let mut map = IndexMap::identity(&shape);
        map.0[axis] = Affine::fixed(if is_after { &size - &Size::ONE } else { Size::ZERO });
        return call.view(x, map, shape);
    }
    let integer = |size: Size| call.builder.integer(size);
    let places = iota(call, width.clone())? + integer(if is_after { size.clone() } else { &Size::ZERO - &width });
    let indices = if mode == "wrap" {
        places % integer(size)
    } else {
        // The sum of the places of an element and of its mirror image. A reflection does not repeat the edge.
        let mirror = &(&size + &size) - &Size::Const(if mode == "reflect" { 2 } else { 1 });
        let within = places % integer(if mode == "reflect" { mirror.clone() } else { &size + &size });
        within.minimum(integer(mirror) - &within)
    };
    take_at(call, x, &[Lookup { axis, indices: indices.checked()? }], axis, true)
}
