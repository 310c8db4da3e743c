//! `x[key]`: integers, slices, new axes and tensors of indices.

use super::Definition;
use super::compress::{check_key, masked};
use super::gather::{Lookup, take_at};
use crate::base::error::{Exception, Result, bail};
use crate::base::tensor::{MAX_AXES, MAX_RANK};
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::OpPatternKind::Injective;
use crate::ir::graph::{Affine, IndexMap, Shape, Size};

pub(super) static OPS: &[Definition] =
    &[Definition::new("getitem", Injective, &["a", "key"], "a[key], with NumPy's indexing", getitem)];

/// Slice bounds beyond this act alike, and sums of them cannot overflow.
const FAR: i128 = 1 << 60;

fn getitem(call: &Call<'_>) -> Result<Expr> {
    let (x, key) = (call.tensor("a")?, call.required("key")?.items());
    if let Some(selected) = masked(call, &x, key)? {
        return Ok(selected);
    }
    let sizes = x.sizes();
    let indexed = key.iter().filter(|item| !matches!(item, Arg::None | Arg::Ellipsis)).count();
    let ellipses = key.iter().filter(|item| matches!(item, Arg::Ellipsis)).count();
    check_key(&x, key, indexed)?;
    if key.len() - indexed - ellipses > MAX_AXES {
        bail!(Limit, "this index adds too many axes; the limit is rank {MAX_RANK}");
    }
    let (mut map, mut shape) = (Vec::new(), Shape::new());
    let mut lookups = Vec::new();
    // The places in the key of integers and tensors. NumPy puts the tensors' axes first, unless these are adjacent.
    let mut advanced = Vec::new();
    for (place, item) in key.iter().chain((ellipses == 0).then_some(&Arg::Ellipsis)).enumerate() {
        let mut keep = |count: usize| {
            for size in &sizes[map.len()..][..count] {
                map.push(Affine::axis(shape.len()));
                shape.push(size.clone());
            }
        };
        match item {
            Arg::None => shape.push(Size::ONE),
            Arg::Ellipsis => keep(sizes.len() - indexed),
            Arg::Slice(slice) => {
                let (start, step, len) = resolve_slice(call, slice, &sizes[map.len()])?;
                map.push(Affine::fixed(start).plus(shape.len(), step));
                shape.push(len);
            }
            _ => {
                let index = call.value(item)?;
                advanced.push(place);
                if index.as_size().is_some() {
                    map.push(Affine::fixed(resolve_index(call, &call.size(item)?, &sizes[map.len()])?));
                } else {
                    keep(1);
                    lookups.push(Lookup { axis: shape.len() - 1, indices: index });
                }
            }
        }
    }
    let view = call.view(&x, IndexMap(map), shape)?;
    let Some(first) = lookups.first() else { return Ok(view) };
    let is_adjacent = advanced.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    take_at(call, &view, &lookups, if is_adjacent { first.axis } else { 0 }, false)
}

fn is_negative(size: &Size) -> bool {
    (&Size::Const(-1) - size).is_never_negative()
}

/// Python's reading of a negative index: `index + size` if `index < 0`, else `index`. The common `n - 1` is negative
/// only where `n` is 0, and so stays simple.
fn from_start(index: &Size, size: &Size) -> Size {
    if index.is_never_negative() || *index == size - &Size::ONE {
        return index.clone();
    }
    if is_negative(index) {
        return index + size;
    }
    let one_if_negative = &(&Size::ZERO - index).positive_part() - &(&Size::Const(-1) - index).positive_part();
    index + &(size * &one_if_negative)
}

fn resolve_index(call: &Call<'_>, index: &Size, size: &Size) -> Result<Size> {
    let message = "cannot use the index {} on an axis of size {}";
    call.builder.raising(Exception::IndexError, || {
        if !is_negative(index) {
            call.at_most(index, &(size - &Size::ONE), &[index, size], message)?;
        }
        call.at_most(&(&Size::ZERO - size), index, &[index, size], message)
    })?;
    Ok(call.builder.draft().abbreviate_signed(from_start(index, size)))
}

/// How many of `0, step, 2 * step, ...` come before `distance`. A step of unknown sign must be positive.
pub(super) fn count_steps(call: &Call<'_>, distance: &Size, step: &Size) -> Result<Size> {
    if is_backwards(step) {
        return count_steps(call, &(&Size::ZERO - distance), &(&Size::ZERO - step));
    }
    call.at_most(&Size::ONE, step, &[step], "cannot take a step of {}")?;
    Ok((&distance.positive_part() + &(step - &Size::ONE)).floor_div(step))
}

fn is_backwards(step: &Size) -> bool {
    *step != Size::ZERO && (&Size::ZERO - step).is_never_negative()
}

/// The first index, the step and the length. The first index is in range only if the length is not 0, which spares
/// clamps and so gives equal lengths one form: `x[1:-1]`, `x[2:]` and `x[:-2]` all have `max(n - 2, 0)`.
pub(super) fn resolve_slice(call: &Call<'_>, slice: &[Arg; 3], size: &Size) -> Result<(Size, Size, Size)> {
    let part = |arg: &Arg| match arg.as_expr().and_then(Expr::as_int) {
        Some(literal) => Ok(Some(Size::Const(literal.clamp(-FAR, FAR) as i64))),
        None if matches!(arg, Arg::None) => Ok(None),
        None => call.size(arg).map(Some),
    };
    let (start, stop, step) = (part(&slice[0])?, part(&slice[1])?, part(&slice[2])?.unwrap_or(Size::ONE));
    let (before, last) = (Size::Const(-1), size - &Size::ONE);
    let at_least = |bound: &Option<Size>, least: Size| match bound {
        Some(bound) if bound.is_never_negative() => bound.clone(),
        Some(bound) => from_start(bound, size).larger(&least),
        None => least,
    };
    let at_most = |bound: &Option<Size>, most: Size| match bound {
        Some(bound) if is_negative(bound) => bound + size,
        Some(bound) => from_start(bound, size).smaller(&most),
        None => most,
    };
    let (first, end) = match is_backwards(&step) {
        true => (at_most(&start, last), at_least(&stop, before)),
        false => (at_least(&start, Size::ZERO), at_most(&stop, size.clone())),
    };
    let first = call.builder.draft().abbreviate_signed(first);
    let len = count_steps(call, &(&end - &first), &step)?;
    let len = call.builder.draft().abbreviate(len);
    if len.as_const().is_none() && takes_one_at_most(start, stop, &step) {
        call.builder.draft().at_most_one.insert(len.clone());
    }
    Ok((first, step, len))
}

/// Whether a slice is like `:1`, `2:3` or `-1:`, whose length is 1 on any axis that is long enough.
fn takes_one_at_most(start: Option<Size>, stop: Option<Size>, step: &Size) -> bool {
    match (start.unwrap_or(Size::ZERO), stop) {
        _ if *step != Size::ONE => false,
        (start, None) => start == Size::Const(-1),
        (start, Some(stop)) => &stop - &start == Size::ONE && stop != Size::ZERO,
    }
}
