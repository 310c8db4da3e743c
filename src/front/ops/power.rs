//! Powers. Those with a literal exponent become products or roots.

use super::division::known_integer;
use super::loops::reference;
use super::{Definition, complex, typing};
use crate::base::error::Result;
use crate::base::tensor::{DType, Scalar};
use crate::cinn::registry::RuntimeSymbols;
use crate::front::builder::{Call, Expr, common_dtype};
use crate::ir::lane::{Lane, math};

pub(super) static OPS: &[Definition] = &[Definition::binary("power", "a ** b", power).aliases(&["pow"]).rounded(
    30,
    |x, types| match types.output {
        dtype if dtype.is_float() => math::power(x[0], x[1]).round_to(dtype),
        dtype => integer_power(x[0], x[1], dtype).round_to(dtype),
    },
    reference!((a, b)
        f32 => libm::powf(a, b),
        f64 => libm::pow(a, b),
        signed => match a {
            _ if b >= 0 => wrapping_power(a as u64, b as u64) as T,
            -1 if b % 2 == 0 => 1,
            -1 | 1 => a,
            _ => 0,
        },
        unsigned => wrapping_power(a as u64, b as u64) as T,
    ),
)];

/// Products round differently from `power`, so the choice is made here, where fusion cannot affect it.
fn power(call: &Call<'_>) -> Result<Expr> {
    let (builder, operands) = (call.builder, typing::operands(call)?);
    let dtype = typing::bool_as_i8(common_dtype(&operands));
    if dtype.is_complex() {
        return complex::power(call, &operands);
    }
    if dtype.is_signed() && operands[1].element().is_signed() && call.raises_as_python() {
        return typing::map(call, &[operands[0].clone(), builder.natural_exponent(&operands[1], dtype)?], dtype, dtype);
    }
    let Some(exponent) = operands[1].as_float().filter(|_| dtype.is_float()) else {
        return typing::map(call, &operands, dtype, dtype);
    };
    let x = builder.coerce(&operands[0], dtype)?;
    // Each product adds at most 1 ULP of the dtype that it is computed in, counting a squared error twice.
    let product = |working: DType, exponent: f64| {
        let x = builder.cast(&x, working)?;
        let x = if exponent < 0.0 { builder.op("reciprocal", [&x])? } else { x };
        builder.cast(&by_squaring(x, exponent.abs() as u64, |a, b| a * b), dtype)
    };
    match Scalar::from_f64(dtype, exponent).to_f64() {
        1.0 => Ok(x),
        2.0 => builder.op("square", [&x]),
        0.5 => builder.op("sqrt", [&x]),
        -1.0 => builder.op("reciprocal", [&x]),
        exponent @ (-2.0 | 3.0 | 4.0) => product(typing::working(dtype), exponent),
        exponent if dtype != DType::F64 && exponent.fract() == 0.0 && (1.0..=64.0).contains(&exponent.abs()) => {
            product(DType::F64, exponent)
        }
        _ => typing::map(call, &[x, operands[1].clone()], dtype, dtype),
    }
}

/// For an exponent of 1 or more.
pub(super) fn by_squaring<T: Clone>(x: T, exponent: u64, multiply: impl Fn(T, T) -> T) -> T {
    (0..exponent.ilog2()).rev().fold(x.clone(), |result, bit| {
        let squared = multiply(result.clone(), result);
        if exponent >> bit & 1 == 0 { squared } else { multiply(squared, x.clone()) }
    })
}

/// Exponents of up to this many bits are computed inline. A larger one overflows any base but 0, 1 and -1.
const INLINE_BITS: u32 = 6;

fn integer_power<'a>(base: Lane<'a>, exponent: Lane<'a>, dtype: DType) -> Lane<'a> {
    let one = base.constant(1);
    match known_integer(exponent, dtype) {
        Some(0) => return one,
        Some(exponent @ 1..) => return by_squaring(base, exponent as u64, |a, b| a * b),
        _ => {}
    }
    let factor = |bit: u32, power: Lane<'a>| (exponent & (1 << bit)).eq(0).select(one, power);
    let inline = match known_integer(base, dtype) {
        Some(2) => return one.shl_each(exponent),
        _ => (1..INLINE_BITS)
            .fold((factor(0, base), base), |(result, power), bit| (result * factor(bit, power * power), power * power)),
    };
    let host = if base.ty.is_64() { "cinn_power_i64" } else { "cinn_power_i32" };
    if dtype.is_unsigned() {
        return inline.0.or_call((exponent >> INLINE_BITS).ne(0), host, &[base, exponent]);
    }
    let inverse = base.abs().eq(1).select(factor(0, base), 0);
    exponent.lt(0).select(inverse, inline.0.or_call(exponent.ge(1 << INLINE_BITS), host, &[base, exponent]))
}

fn wrapping_power(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = 1u64;
    while exponent != 0 {
        result = result.wrapping_mul(if exponent & 1 == 0 { 1 } else { base });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    result
}

pub(super) fn register_symbols(symbols: &RuntimeSymbols) -> Result<()> {
    extern "C" fn narrow(base: i32, exponent: i32) -> i32 {
        base.wrapping_pow(exponent as u32)
    }
    extern "C" fn wide(base: i64, exponent: i64) -> i64 {
        let (high, low) = ((exponent >> 32) as u32, exponent as u32);
        base.wrapping_pow(high).wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_mul(base.wrapping_pow(low))
    }
    symbols.register_fn("cinn_power_i32", narrow as extern "C" fn(i32, i32) -> i32)?;
    symbols.register_fn("cinn_power_i64", wide as extern "C" fn(i64, i64) -> i64)
}
