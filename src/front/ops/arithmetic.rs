//! Exact arithmetic: sums, products, signs, rounding and extremes.

use super::loops::reference;
use super::{Definition, typing};
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Call, Expr, common_dtype};
use crate::ir::graph::{Leeway, OpPatternKind::Broadcast, Size};
use crate::ir::lane::Lane;

pub(super) static OPS: &[Definition] = &[
    Definition::binary("add", "a + b", typing::any).aliases(&["elementwise_add"]).exact(
        1,
        |x, types| if x[0].ty.is_mask() { x[0] | x[1] } else { (x[0] + x[1]).round_to(types.output) },
        reference!((a, b) floats => a + b, integers => a.wrapping_add(b), bools => a | b),
    ),
    Definition::binary("subtract", "a - b", typing::number).exact(
        1,
        |x, types| (x[0] - x[1]).round_to(types.output),
        reference!((a, b) floats => a - b, integers => a.wrapping_sub(b)),
    ),
    Definition::binary("multiply", "a * b", typing::any).aliases(&["elementwise_mul"]).exact(
        1,
        |x, types| if x[0].ty.is_mask() { x[0] & x[1] } else { (x[0] * x[1]).round_to(types.output) },
        reference!((a, b) floats => a * b, integers => a.wrapping_mul(b), bools => a & b),
    ),
    Definition::unary("square", "x * x", typing::counting).exact(
        1,
        |x, types| (x[0] * x[0]).round_to(types.output),
        reference!((x) floats => x * x, integers => x.wrapping_mul(x)),
    ),
    Definition::unary("sqrt", "The square root, correctly rounded", typing::float).exact(
        6,
        |x, types| x[0].sqrt().round_to(types.output),
        reference!((x) floats => x.sqrt()),
    ),
    Definition::unary("positive", "+x", positive),
    Definition::unary("negative", "-x", typing::number).exact(
        1,
        |x, types| wrapped(-x[0], types.output),
        reference!((x) floats => -x, integers => x.wrapping_neg()),
    ),
    Definition::unary("abs", "The absolute value", |call| typing::only(call, |t| t.is_float() || t.is_signed()))
        .aliases(&["absolute"])
        .exact(
            1,
            |x, types| wrapped(x[0].abs(), types.output),
            reference!((x) floats => x.abs(), signed => x.wrapping_abs()),
        ),
    Definition::unary("fabs", "The absolute value, as a float", typing::float).exact(
        1,
        |x, _| x[0].abs(),
        reference!((x) floats => x.abs()),
    ),
    Definition::unary("sign", "-1, 0 or 1, or a NaN", typing::number).exact(
        3,
        |x, types| sign(x[0], types.output),
        reference!((x) floats => if x == 0.0 { 0.0 } else { x.signum() }, signed => x.signum(), unsigned => x.min(1)),
    ),
    Definition::binary("copysign", "The size of a, with the sign of b", typing::float)
        .exact(2, |x, _| x[0].copysign(x[1]), reference!((a, b) floats => a.copysign(b)))
        .leeway(Leeway::ReadsNanBits),
    Definition::unary("floor", "Rounds down", |call| typing::only(call, DType::is_float)).exact(
        1,
        |x, _| x[0].floor(),
        reference!((x) floats => x.floor()),
    ),
    Definition::unary("ceil", "Rounds up", |call| typing::only(call, DType::is_float)).exact(
        1,
        |x, _| x[0].ceil(),
        reference!((x) floats => x.ceil()),
    ),
    Definition::unary("trunc", "Rounds towards 0", |call| typing::only(call, DType::is_float)).aliases(&["fix"]).exact(
        1,
        |x, _| x[0].trunc(),
        reference!((x) floats => x.trunc()),
    ),
    Definition::unary("rint", "Rounds to the nearest whole float, and a tie to the even one", typing::float).exact(
        1,
        |x, _| x[0].rint(),
        reference!((x) floats => x.round_ties_even()),
    ),
    Definition::unary("round", "Like rint, or to decimals; integers stay integers", round)
        .aliases(&["around"])
        .optional(&["decimals"])
        .keywords(&[]),
    Definition::binary("maximum", "The larger; a NaN wins", |call| extreme(call, Size::larger))
        .exact(
            2,
            |x, types| x[0].maximum(x[1], types.output),
            reference!((a, b) floats => if a > b || a.is_nan() { a } else { b }, integers => a.max(b), bools => a | b),
        )
        .leeway(Leeway::EitherZero),
    Definition::binary("minimum", "The smaller; a NaN wins", |call| extreme(call, Size::smaller))
        .exact(
            2,
            |x, types| x[0].minimum(x[1], types.output),
            reference!((a, b) floats => if a < b || a.is_nan() { a } else { b }, integers => a.min(b), bools => a & b),
        )
        .leeway(Leeway::EitherZero),
    Definition::binary("fmax", "The larger; a NaN loses", |call| ignoring_nan(call, "maximum"))
        .exact(
            3,
            |x, _| x[1].is_nan().select(x[0], x[0].max(x[1])),
            reference!((a, b) floats => if a > b || b.is_nan() { a } else { b }),
        )
        .leeway(Leeway::EitherZero),
    Definition::binary("fmin", "The smaller; a NaN loses", |call| ignoring_nan(call, "minimum"))
        .exact(
            3,
            |x, _| x[1].is_nan().select(x[0], x[0].min(x[1])),
            reference!((a, b) floats => if a < b || b.is_nan() { a } else { b }),
        )
        .leeway(Leeway::EitherZero),
    Definition::unary("relu", "maximum(x, 0)", relu)
        .exact(
            1,
            |x, _| x[0].constant(0).max(x[0]),
            reference!((x) floats => if x < 0.0 { 0.0 } else { x }, signed => x.max(0)),
        )
        .leeway(Leeway::EitherZero),
    Definition::new("clip", Broadcast, &["a"], "minimum(maximum(a, min), max); either bound may be None", clip)
        .optional(&["a_min", "a_max"])
        .keywords(&["min", "max"]),
];

/// A change of sign is exact for floats, but can overflow an integer.
fn wrapped(x: Lane<'_>, dtype: DType) -> Lane<'_> {
    if dtype.is_float() { x } else { x.round_to(dtype) }
}

fn sign(x: Lane<'_>, dtype: DType) -> Lane<'_> {
    if dtype.is_float() {
        x.ne(0.0).select(x.is_nan().select(x, x.constant(1.0).copysign(x)), 0.0)
    } else if dtype.is_signed() {
        x.min(1).max(-1)
    } else {
        x.min_unsigned(1)
    }
}

fn positive(call: &Call<'_>) -> Result<Expr> {
    let x = &typing::operands(call)?[0];
    call.builder.cast(x, typing::not_bool(call, x.element())?)
}

/// NumPy scales by a power of ten, which is not always the nearest decimal.
fn round(call: &Call<'_>) -> Result<Expr> {
    let (x, zero) = (call.tensor("x")?, Arg::from(0));
    let given = call.get("decimals").unwrap_or(&zero);
    let Size::Const(decimals) = call.size(given)? else { return Err(call.needs("a constant for `decimals`", given)) };
    let (dtype, scale) = (x.element(), (0..decimals.unsigned_abs().min(309)).fold(1.0, |scale, _| scale * 10.0));
    match decimals {
        0.. if dtype.is_integer() => Ok(x),
        0 => call.builder.op("rint", [&x]),
        _ if dtype == DType::Bool => Err(call.needs("a number to round to decimals", &x.into())),
        1.. => ((x * scale).apply("rint") / scale).checked(),
        // By way of a wider integer, a result that does not fit wraps.
        _ if dtype.is_integer() && dtype.size() < 8 => {
            call.builder.cast(&((x / scale).apply("rint") * scale).cast(DType::I64), dtype)
        }
        _ => call.builder.cast(&((x / scale).apply("rint") * scale), dtype),
    }
}

/// Of two sizes, the result is a size too, so that `x[: minimum(n, 8)]` works.
fn extreme(call: &Call<'_>, pick: fn(&Size, &Size) -> Size) -> Result<Expr> {
    let operands = typing::operands(call)?;
    let dtype = common_dtype(&operands);
    if dtype == DType::I64
        && let (Some(a), Some(b)) = (operands[0].as_size(), operands[1].as_size())
        && let size @ (Size::Const(_) | Size::Symbolic(_)) = pick(&a, &b)
    {
        return call.builder.strong(&call.builder.integer(size));
    }
    typing::map(call, &operands, dtype, dtype)
}

fn ignoring_nan(call: &Call<'_>, without_nan: &str) -> Result<Expr> {
    let operands = typing::operands(call)?;
    if common_dtype(&operands).is_float() { typing::any(call) } else { call.builder.op(without_nan, &operands) }
}

fn relu(call: &Call<'_>) -> Result<Expr> {
    match &typing::operands(call)?[0] {
        x if x.element() == DType::Bool => call.builder.cast(x, DType::I64),
        _ => typing::only(call, |dtype| !dtype.is_unsigned()),
    }
}

fn clip(call: &Call<'_>) -> Result<Expr> {
    let x = call.tensor("a")?;
    let (least, greatest) = x.element().integer_range();
    let mut steps = Vec::new();
    for (op, names, idle) in
        [("maximum", ["a_min", "min"], i128::MIN..=least), ("minimum", ["a_max", "max"], greatest..=i128::MAX)]
    {
        // NumPy drops a literal bound that no integer of the dtype can pass, so it need not fit.
        let is_idle = |bound: &Arg| bound.as_expr().and_then(Expr::as_int).is_some_and(|bound| idle.contains(&bound));
        match (call.get(names[0]), call.get(names[1])) {
            (Some(_), Some(_)) => bail!(Type as ValueError, "`clip` got both `{}` and `{}`", names[0], names[1]),
            (Some(bound), None) | (None, Some(bound)) if !(x.element().is_integer() && is_idle(bound)) => {
                steps.push((op, call.value(bound)?));
            }
            _ => {}
        }
    }
    let dtype = common_dtype(&Vec::from_iter(steps.iter().map(|step| step.1.clone()).chain([x.clone()])));
    let step = |x: Expr, (op, bound): &(&str, Expr)| call.builder.op(op, [&x, &within(call, op, bound, dtype)?]);
    steps.iter().try_fold(call.builder.coerce(&x, dtype)?, step)
}

/// A bound that is known only at the call cannot be dropped, so one that is idle moves to the end of the dtype.
fn within(call: &Call<'_>, op: &str, bound: &Expr, dtype: DType) -> Result<Expr> {
    let end = |(least, greatest)| if op == "maximum" { least } else { greatest };
    let limit: i128 = end(dtype.integer_range());
    let may_pass = bound.may_outgrow_i64() || limit.abs() < end(DType::I64.integer_range()).abs();
    if dtype.is_integer() && bound.is_late_int() && may_pass {
        return call.builder.operator(op, &[bound.clone(), call.builder.int(limit)]);
    }
    Ok(bound.clone())
}
