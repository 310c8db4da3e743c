//! Tensors from nothing but sizes and numbers.

use super::Definition;
use super::axes::broadcast_to;
use super::index::count_steps;
use super::typing::working;
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr, promote};
use crate::ir::graph::{Form, OpPatternKind::ElementWise, OpPatternKind::Injective, Size};

pub(super) static OPS: &[Definition] = &[
    Definition::new("full", ElementWise, &["shape", "fill_value"], "A tensor of one value", |call| {
        let value = call.operand("fill_value")?;
        full(call, &value, value.element())
    })
    .aliases(&["fill_constant"])
    .optional(&["dtype"]),
    Definition::new("zeros", ElementWise, &["shape"], "A tensor of zeros", |call| full(call, &0.into(), DType::F64))
        .aliases(&["empty", "ndarray"])
        .optional(&["dtype"]),
    Definition::new("ones", ElementWise, &["shape"], "A tensor of ones", |call| full(call, &1.into(), DType::F64))
        .optional(&["dtype"]),
    Definition::new("full_like", ElementWise, &["a", "fill_value"], "One value, in the shape and dtype of a", |call| {
        full_like(call, &call.operand("fill_value")?)
    })
    .optional(&["dtype"]),
    Definition::new("zeros_like", ElementWise, &["a"], "Zeros, in the shape and dtype of a", |call| {
        full_like(call, &0.into())
    })
    .aliases(&["empty_like"])
    .optional(&["dtype"]),
    Definition::new("ones_like", ElementWise, &["a"], "Ones, in the shape and dtype of a", |call| {
        full_like(call, &1.into())
    })
    .optional(&["dtype"]),
    Definition::new("arange", ElementWise, &[], "The numbers from start up to stop, by step", arange)
        .optional(&["start", "stop", "step", "dtype"]),
    Definition::new("array", Injective, &["object"], "A tensor of the values in a list", |call| {
        array_of(call, call.required("object")?)
    })
    .aliases(&["asarray"])
    .optional(&["dtype"]),
    Definition::new("copy", Injective, &["a"], "The same values", |call| array_of(call, call.required("a")?)),
    Definition::new("ascontiguousarray", Injective, &["a"], "Like array, but a scalar becomes a vector", |call| {
        let x = array_of(call, call.required("a")?)?;
        if x.rank() == 0 { broadcast_to(call, &x, [Size::ONE][..].into()) } else { Ok(call.builder.row_major_copy(x)) }
    })
    .optional(&["dtype"]),
];

fn full(call: &Call<'_>, value: &Expr, default: DType) -> Result<Expr> {
    let value = call.builder.cast(value, call.dtype()?.unwrap_or(default))?;
    broadcast_to(call, &value, call.shape(call.required("shape")?)?)
}

fn full_like(call: &Call<'_>, value: &Expr) -> Result<Expr> {
    let like = call.operand("a")?;
    broadcast_to(call, &call.builder.cast(value, call.dtype()?.unwrap_or(like.element()))?, like.sizes())
}

/// 0, 1, 2, ... as `i64`.
pub(super) fn iota(call: &Call<'_>, len: Size) -> Result<Expr> {
    call.push(Form::Iota, &[], DType::I64, [len].into_iter().collect())
}

/// The start, the stop and the step of an `arange`.
fn bounds<T>(call: &Call<'_>, read: impl Fn(&Arg) -> Result<T>, [zero, one]: [T; 2]) -> Result<[T; 3]> {
    let bound = |param| call.get(param).map(&read).transpose();
    let (start, stop) = match (bound("start")?, bound("stop")?) {
        (Some(start), Some(stop)) => (start, stop),
        (Some(stop), None) | (None, Some(stop)) => (zero, stop),
        (None, None) => bail!(Type, "`arange` needs its argument `stop`"),
    };
    Ok([start, stop, bound("step")?.unwrap_or(one)])
}

/// The length is that of Python's floats. Where those are known only at the call, so is it.
fn arange_of_floats(call: &Call<'_>) -> Result<Expr> {
    let builder = call.builder;
    let [start, stop, step] = bounds(call, |arg| call.value(arg), [builder.int(0), builder.int(1)])?;
    if let Some(tensor) = [&start, &stop, &step].into_iter().find(|bound| bound.rank() > 0) {
        return Err(call.needs("numbers", &tensor.into()));
    }
    let steps = builder.math("ceil", &[((&stop - &start) / &step).checked()?])?;
    let length = call.measure(&builder.operator("maximum", &[steps, builder.int(0)])?)?;
    let dtype = call.dtype()?.unwrap_or(DType::F64);
    let rounded = |x: &Expr| builder.cast(x, dtype).map(|x| x.cast(working(dtype)));
    let (first, second) = (rounded(&start)?, rounded(&(&start + step))?);
    builder.cast(&(&first + iota(call, length)?.cast(working(dtype)) * (second - &first)), dtype)
}

fn arange(call: &Call<'_>) -> Result<Expr> {
    let given = || ["start", "stop", "step"].into_iter().filter_map(|param| call.get(param)?.as_expr());
    if given().any(|x| x.element().is_float()) {
        return arange_of_floats(call);
    }
    let [start, stop, step] = bounds(call, |arg| call.size(arg), [Size::ZERO, Size::ONE])?;
    let dtype = call.dtype()?.unwrap_or(given().map(Expr::element).fold(DType::I64, promote));
    let mut values = iota(call, count_steps(call, &(&stop - &start), &step)?)?;
    if dtype.is_float() && (start != Size::ZERO || step != Size::ONE) {
        // NumPy rounds the first two values, and goes on by their difference.
        let rounded = |size| call.builder.cast(&call.builder.integer(size), dtype).map(|x| x.cast(working(dtype)));
        let (second, first) = (rounded(&start + &step)?, rounded(start)?);
        return call.builder.cast(&(&first + values.cast(working(dtype)) * (second - &first)), dtype);
    }
    // The first number must fit, and the others wrap.
    call.builder.cast(&call.builder.integer(start.clone()), dtype)?;
    if step != Size::ONE {
        values = values * call.builder.integer(step);
    }
    if start != Size::ZERO {
        values = values + call.builder.integer(start);
    }
    call.builder.cast(&values, dtype)
}

pub(super) fn array_of(call: &Call<'_>, object: &Arg) -> Result<Expr> {
    let dtype = call.dtype()?;
    let Arg::Tuple(items) = object else {
        let value = call.value(object)?;
        return call.builder.cast(&value, dtype.unwrap_or(value.element()));
    };
    if items.is_empty() {
        return broadcast_to(
            call,
            &call.builder.cast(&0.into(), dtype.unwrap_or(DType::F64))?,
            [Size::ZERO][..].into(),
        );
    }
    let dtype = dtype.map_or(Arg::None, Arg::DType);
    let item = |item: &Arg| call.builder.call_op("array", &[item.clone(), dtype.clone()]);
    let parts = items.iter().map(item).collect::<Result<Vec<_>>>()?;
    // Unlike `stack`, NumPy's `array` promotes in pairs from the left.
    let common = parts.iter().map(Expr::element).fold(DType::Bool, promote);
    let parts = parts.iter().map(|part| call.builder.coerce(part, common)).collect::<Result<Vec<_>>>()?;
    call.builder.call_op("stack", &[parts.into()])
}
