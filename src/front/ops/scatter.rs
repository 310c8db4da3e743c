//! Writing at indices that a tensor holds. Each op gives a new tensor.

use super::axes::broadcast_to;
use super::compress::without_masks;
use super::create::iota;
use super::gather::{as_i64, flat_indices, integer_indices};
use super::host::checked;
use super::reshape::{axis_or_flat, ravel, reshape_to};
use super::{Definition, typing};
use crate::base::error::{Exception, Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::OpPatternKind::NonFusible;
use crate::ir::graph::{Form, Monoid, Shape, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("scatter", NonFusible, &["a", "key", "values"], "The a that a[key] = values leaves", |call| {
        let x = call.tensor("a")?;
        let values = call.builder.cast(&call.operand("values")?, x.element())?;
        at_key(call, &x, call.required("key")?, &values, None)
    }),
    Definition::new(
        "put_along_axis",
        NonFusible,
        &["arr", "indices", "values", "axis"],
        "Writes a value for each index, along an axis",
        along,
    ),
    Definition::new(
        "bincount",
        NonFusible,
        &["x"],
        "How often each integer occurs, or the sum of its weights",
        bincount,
    )
    .optional(&["weights", "minlength"]),
];

/// How a value is combined with what is there, and the narrower dtype that the result goes through, if any.
pub(super) type Combination = (Monoid, Option<DType>);

/// `indices` and `values` broadcast to `shape`, which is that of `base` but along `axis`.
fn scatter(
    call: &Call<'_>,
    [base, indices, values]: [&Expr; 3],
    shape: Shape,
    axis: usize,
    combination: Option<Combination>,
) -> Result<Expr> {
    let (any, size) = (Size::product(&shape).smaller(&Size::ONE), &base.sizes()[axis]);
    let has_room = || call.at_most(&any, size, &[], "has no index to write, since the axis has size 0");
    call.builder.raising(Exception::IndexError, has_room)?;
    let indices = if axis + 1 == shape.len() { as_line_index(call, indices)? } else { as_i64(call, indices)? };
    let indices = broadcast_to(call, &indices, shape.clone())?;
    let (monoid, through) = (combination.map(|own| own.0), combination.and_then(|own| own.1));
    let inputs = [base.clone(), indices, broadcast_to(call, values, shape)?];
    call.push(Form::Scatter { monoid, axis, through }, &inputs, base.element(), base.sizes())
}

/// Along the last axis, `i32` indices are read where they lie.
fn as_line_index(call: &Call<'_>, indices: &Expr) -> Result<Expr> {
    if indices.element() == DType::I32 { Ok(indices.clone()) } else { as_i64(call, indices) }
}

fn along(call: &Call<'_>) -> Result<Expr> {
    let (whole, indices) = (call.tensor("arr")?, integer_indices(call)?);
    let (x, axis) = axis_or_flat(call, &whole)?;
    if x.rank() != indices.rank() {
        bail!(Type as ValueError, "`put_along_axis` needs tensors of one rank, not {x:?} and {indices:?}");
    }
    let (values, mut shape) = (call.builder.cast(&call.operand("values")?, x.element())?, x.sizes());
    shape[axis] = indices.sizes()[axis].clone();
    reshape_to(call, &scatter(call, [&x, &indices, &values], shape, axis, None)?, &whole.sizes())
}

/// `x`, with `values` of its dtype written to `x[key]` in row-major order, or else combined with what is there.
pub(super) fn at_key(
    call: &Call<'_>,
    x: &Expr,
    key: &Arg,
    values: &Expr,
    combination: Option<Combination>,
) -> Result<Expr> {
    let (key, sizes) = (without_masks(call, x, key.items())?, x.sizes());
    let axis = key.iter().take_while(|item| item.is_whole_axis()).count();
    let indexed = key[axis..].iter().take_while(|item| matches!(item, Arg::Expr(_))).count();
    let rest = &key[axis + indexed..];
    if indexed == 0 || key.len() > sizes.len() || !rest.iter().all(Arg::picks_all) {
        // Any other key says where each value goes when it indexes the elements' own numbers.
        let numbers = reshape_to(call, &iota(call, Size::product(&sizes))?, &sizes)?;
        let places = call.builder.index(&numbers, &Arg::Tuple(key.into()))?;
        let (flat, values) = (ravel(call, &places)?, ravel(call, &fitted(call, values, places.sizes())?)?);
        return reshape_to(
            call,
            &scatter(call, [&ravel(call, x)?, &flat, &values], flat.sizes(), 0, combination)?,
            &sizes,
        );
    }
    let (before, own, after) = (&sizes[..axis], &sizes[axis..axis + indexed], &sizes[axis + indexed..]);
    let indices = key[axis..axis + indexed].iter().map(|item| call.builder.strong(&call.value(item)?));
    let indices = match &indices.collect::<Result<Vec<_>>>()?[..] {
        [only] => as_line_index(call, only)?,
        several => flat_indices(call, several, own)?,
    };
    let around = |middle: &[Size]| Shape::from([before, middle, after].concat());
    let (count, values) = ([Size::product(&indices.sizes())], fitted(call, values, around(&indices.sizes()))?);
    let aligned = Shape::from_iter(count.iter().cloned().chain(after.iter().map(|_| Size::ONE)));
    let (base, values) =
        (reshape_to(call, x, &around(&[Size::product(own)]))?, reshape_to(call, &values, &around(&count))?);
    let written =
        scatter(call, [&base, &reshape_to(call, &indices, &aligned)?, &values], around(&count), axis, combination)?;
    reshape_to(call, &written, &sizes)
}

/// As in an assignment, values may have further leading axes of size 1.
fn fitted(call: &Call<'_>, values: &Expr, shape: Shape) -> Result<Expr> {
    let sizes = values.sizes();
    let spare =
        sizes.iter().take(sizes.len().saturating_sub(shape.len())).take_while(|size| **size == Size::ONE).count();
    broadcast_to(call, &reshape_to(call, values, &sizes[spare..])?, shape)
}

fn bincount(call: &Call<'_>) -> Result<Expr> {
    let (builder, x) = (call.builder, call.tensor("x")?);
    if x.rank() != 1 {
        return Err(call.needs("a vector", &x.into()).raising(Exception::ValueError));
    }
    if x.element().is_float() {
        return Err(call.needs("integers", &x.into()));
    }
    let least = call.get("minlength").map_or(Ok(Size::ZERO), |least| call.length(call.size(least)?))?;
    let (indices, (_, greatest)) = (as_line_index(call, &x)?, x.element().integer_range());
    let size = match least.as_const() {
        Some(least) if !x.element().is_signed() && i128::from(least) > greatest => Size::Const(least),
        _ => {
            // The extremes are found in the narrow dtype, which takes more elements at a time.
            let extreme = |name: &str| as_i64(call, &x.call(name, &[], &[("initial", 0.into())]).checked()?);
            let count = builder.integer(x.sizes()[0].smaller(&Size::ONE));
            let size = (extreme("max")?.minimum(i64::MAX - 1) + count).maximum(builder.integer(least)).checked()?;
            call.measure(&match x.element().is_signed() {
                true => checked(
                    call,
                    &size,
                    &extreme("min")?.ge(0),
                    error!(Argument, "`bincount` cannot count a negative integer"),
                )?,
                false => size,
            })?
        }
    };
    let weights = match call.get("weights").map(|weights| call.value(weights)).transpose()? {
        Some(weights) if weights.rank() != 1 => {
            return Err(call.needs("a vector of weights", &weights.into()).raising(Exception::ValueError));
        }
        Some(weights) => {
            call.agree(&weights.sizes()[0], &x.sizes()[0], "pair", [&x.sizes(), &weights.sizes()])?;
            typing::cast_within_kind(call, &weights, DType::F64)?
        }
        None => builder.constant(1i64),
    };
    let zeros = broadcast_to(call, &builder.cast(&0.into(), weights.element())?, [size][..].into())?;
    let inputs = [zeros.clone(), indices, broadcast_to(call, &weights, x.sizes())?];
    call.push(
        Form::Scatter { monoid: Some(Monoid::Sum), axis: 0, through: None },
        &inputs,
        zeros.element(),
        zeros.sizes(),
    )
}
