//! Comparisons, tests of floats, logic and selection.

use super::loops::reference;
use super::{Definition, typing};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Element, TensorView, TensorViewMut, with_element};
use crate::front::builder::{Arg, Call, Expr, common_dtype, common_float};
use crate::ir::graph::{Form, Leeway, OpPatternKind::Broadcast};
use crate::ir::lane::Lane;

const fn comparison(name: &'static str, description: &'static str) -> Definition {
    Definition::binary(name, description, compare)
        .keywords(&[])
        .accepts(|inputs, result| matches!((inputs, result), ([a, b], DType::Bool) if a == b))
}

const fn float_test(name: &'static str, description: &'static str) -> Definition {
    Definition::unary(name, description, test_float)
        .keywords(&[])
        .accepts(|inputs, result| matches!((inputs, result), ([x], DType::Bool) if x.is_float()))
}

const fn connective(name: &'static str, description: &'static str) -> Definition {
    Definition::binary(name, description, connect).keywords(&[])
}

pub(super) static OPS: &[Definition] = &[
    comparison("equal", "a == b").exact(1, |x, _| x[0].eq(x[1]), reference!((a, b) all => a == b)),
    comparison("not_equal", "a != b").exact(1, |x, _| x[0].ne(x[1]), reference!((a, b) all => a != b)),
    comparison("less", "a < b").aliases(&["less_than"]).exact(
        1,
        |x, types| less(x[0], x[1], types.inputs[0]),
        reference!((a, b) all => a < b),
    ),
    comparison("less_equal", "a <= b").exact(
        1,
        |x, types| at_most(x[0], x[1], types.inputs[0]),
        reference!((a, b) all => a <= b),
    ),
    comparison("greater", "a > b").aliases(&["greater_than"]).exact(
        1,
        |x, types| less(x[1], x[0], types.inputs[0]),
        reference!((a, b) all => a > b),
    ),
    comparison("greater_equal", "a >= b").exact(
        1,
        |x, types| at_most(x[1], x[0], types.inputs[0]),
        reference!((a, b) all => a >= b),
    ),
    float_test("isnan", "Whether x is a NaN").exact(1, |x, _| x[0].is_nan(), reference!((x) floats => x.is_nan())),
    float_test("isinf", "Whether x is an infinity").exact(
        2,
        |x, _| x[0].abs().eq(f64::INFINITY),
        reference!((x) floats => x.is_infinite()),
    ),
    float_test("isfinite", "Whether x is neither an infinity nor a NaN").exact(
        2,
        |x, _| x[0].abs().lt(f64::INFINITY),
        reference!((x) floats => x.is_finite()),
    ),
    float_test("signbit", "Whether the sign bit is set, as it is for -0")
        .exact(1, |x, _| x[0].to_bits().lt(0), reference!((x) floats => x.is_sign_negative()))
        .leeway(Leeway::ReadsNanBits),
    Definition::unary("logical_not", "Whether x is 0", connect).keywords(&[]).exact(
        1,
        |x, _| !x[0],
        reference!((x) bools => !x),
    ),
    connective("logical_and", "Whether neither is 0").exact(1, |x, _| x[0] & x[1], reference!((a, b) bools => a & b)),
    connective("logical_or", "Whether either is not 0").exact(1, |x, _| x[0] | x[1], reference!((a, b) bools => a | b)),
    connective("logical_xor", "Whether just one is 0").exact(1, |x, _| x[0] ^ x[1], reference!((a, b) bools => a ^ b)),
    Definition::new("where", Broadcast, &["condition", "x", "y"], "x where the condition holds, else y", either)
        .accepts(|inputs, result| inputs == [DType::Bool, result, result])
        .exact(1, |x, _| x[0].select(x[1], x[2]), choose),
    Definition::new(
        "select",
        Broadcast,
        &["condlist", "choicelist"],
        "The choice of the first condition that holds; without lists, CINN's name for where",
        select,
    )
    .optional(&["default"])
    .inputs(3),
];

/// Narrow unsigned integers are never negative in their lanes.
fn fills_lane_unsigned(dtype: DType) -> bool {
    matches!(dtype, DType::U32 | DType::U64)
}

fn less<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    if fills_lane_unsigned(dtype) { a.below(b) } else { a.lt(b) }
}

fn at_most<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    if fills_lane_unsigned(dtype) { !b.below(a) } else { a.le(b) }
}

/// Integers compare by their true values, even where no dtype holds both.
fn compare(call: &Call<'_>) -> Result<Expr> {
    let (builder, mut operands) = (call.builder, call.operands()?);
    if operands.iter().any(|x| x.element().is_float()) {
        return typing::map(call, &operands, common_dtype(&operands), DType::Bool);
    }
    // An `f64` holds every narrow integer, and keeps the order of a Python int that no integer dtype may hold.
    if operands.iter().any(|x| x.is_late_int() && x.may_outgrow_i64())
        && operands.iter().any(|x| x.element().size() < 8)
    {
        return typing::map(call, &operands, DType::F64, DType::Bool);
    }
    for x in operands.iter_mut().filter(|x| x.as_int().is_none()) {
        *x = builder.strong(x)?;
    }
    let dtype = common_dtype(&operands);
    if dtype.is_float() {
        // One is a `u64`. A negative number compares with that as it does with 0.
        let place = usize::from(operands[1].element().is_signed());
        let (signed, mut with_zero) = (operands[place].clone(), operands.clone());
        with_zero[1 - place] = builder.int(0);
        operands[place] = builder.cast(&signed, DType::U64)?;
        let (negative, other) = (builder.op(call.name(), &with_zero)?, builder.op(call.name(), &operands)?);
        return signed.lt(0).select(negative, other).checked();
    }
    let (least, greatest) = dtype.integer_range();
    match operands.iter().enumerate().find(|(_, x)| x.as_int().is_some_and(|x| x < least || x > greatest)) {
        Some((place, literal)) => {
            operands[place] = builder.float(f64::INFINITY.copysign(literal.as_float().unwrap_or_default()));
            typing::map(call, &operands, DType::F32, DType::Bool)
        }
        None => typing::map(call, &operands, dtype, DType::Bool),
    }
}

fn test_float(call: &Call<'_>) -> Result<Expr> {
    let x = call.operands()?;
    typing::map(call, &x, common_float(&x), DType::Bool)
}

fn connect(call: &Call<'_>) -> Result<Expr> {
    typing::map(call, &call.operands()?, DType::Bool, DType::Bool)
}

fn either(call: &Call<'_>) -> Result<Expr> {
    let (builder, operands) = (call.builder, call.operands()?);
    let dtype = common_dtype(&operands[1..]);
    let choice = |x| builder.coerce_wrapping(x, dtype);
    let inputs = [builder.cast(&operands[0], DType::Bool)?, choice(&operands[1])?, choice(&operands[2])?];
    call.elementwise(Form::Map, &inputs, dtype)
}

fn select(call: &Call<'_>) -> Result<Expr> {
    let (conditions, choices) = match (call.required("condlist")?, call.required("choicelist")?) {
        (Arg::Expr(_), _) if call.args.len() == 3 => return call.builder.call_op("where", call.args),
        (Arg::Tuple(conditions), Arg::Tuple(choices)) if conditions.len() == choices.len() && !choices.is_empty() => {
            (conditions, choices)
        }
        _ => bail!(Type as ValueError, "`select` needs a list of conditions, and a list of as many choices"),
    };
    let default = call.value(call.given("default").unwrap_or(&0.into()))?;
    let choices = choices.iter().map(|choice| call.value(choice)).collect::<Result<Vec<_>>>()?;
    let dtype = common_dtype(&[&choices[..], std::slice::from_ref(&default)].concat());
    let start = call.builder.coerce_wrapping(&default, dtype)?;
    conditions.iter().zip(&choices).try_rfold(start, |otherwise, (arg, choice)| {
        let condition = call.value(arg)?;
        if condition.element() != DType::Bool {
            return Err(call.needs("bool conditions", arg));
        }
        call.builder.op("where", [&condition, &call.builder.coerce(choice, dtype)?, &otherwise])
    })
}

fn choose(inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
    fn typed<T: Element>(inputs: &[TensorView<'_>], output: &mut [T]) -> Result<()> {
        let choices = inputs[1].as_slice::<T>()?.iter().zip(inputs[2].as_slice::<T>()?);
        for ((result, &condition), (&yes, &no)) in output.iter_mut().zip(inputs[0].as_slice::<bool>()?).zip(choices) {
            *result = if condition { yes } else { no };
        }
        Ok(())
    }
    with_element!(inputs[1].dtype(), T => typed::<T>(inputs, output.as_mut_slice()?))
}
