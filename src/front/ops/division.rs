//! Division and remainders. No vector unit divides integers, so they go through floats or become products.

use super::loops::reference;
use super::{Definition, typing};
use crate::base::tensor::{DType, Scalar, float_divmod, narrow_divmod};
use crate::ir::graph::Leeway;
use crate::ir::lane::range::{is_within, signed, unsigned};
use crate::ir::lane::{Lane, Ty, math};

pub(super) static OPS: &[Definition] = &[
    Definition::binary("divide", "a / b, as a float", |call| {
        typing::with(call, |dtype| Ok(if dtype.is_float() { dtype } else { DType::F64 }))
    })
    .aliases(&["true_divide"])
    .exact(5, |x, types| divide(x[0], x[1]).round_to(types.output), reference!((a, b) floats => a / b)),
    Definition::unary("reciprocal", "1 / x; for integers, truncated", typing::counting).exact(
        5,
        |x, types| match x[0] {
            x if x.ty.is_float() => (1.0 / x).round_to(types.output),
            x if types.output.is_signed() => (x + 1).below(3).select(x, 0),
            x => x.eq(1).select(x, 0),
        },
        reference!((x) floats => 1.0 / x, integers => (1 as T).checked_div(x).unwrap_or(0)),
    ),
    Definition::binary("floor_divide", "a // b; for integers, 0 if b is 0", typing::counting).exact(
        12,
        |x, types| match types.output {
            dtype if dtype.is_float() => floor_divmod(x[0], x[1]).0.round_to(dtype),
            dtype => unless_zero(x[1], quotient(x[0], x[1], dtype).round_to(dtype)),
        },
        reference!((a, b)
            f32 => narrow_divmod(a, b).0,
            f64 => float_divmod(a, b).0,
            signed => if b == 0 { 0 } else { a.wrapping_div(b) - T::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)) },
            unsigned => a.checked_div(b).unwrap_or(0),
        ),
    ),
    Definition::binary("remainder", "a % b, with the sign of b", typing::counting).aliases(&["mod"]).exact(
        14,
        |x, types| match types.output {
            dtype if dtype.is_float() => floor_divmod(x[0], x[1]).1.round_to(dtype),
            dtype => remainder(x[0], x[1], dtype),
        },
        reference!((a, b)
            f32 => narrow_divmod(a, b).1,
            f64 => float_divmod(a, b).1,
            signed => match a.checked_rem(b).unwrap_or(0) {
                rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
                rest => rest,
            },
            unsigned => a.checked_rem(b).unwrap_or(0),
        ),
    ).leeway(Leeway::Periodic),
    Definition::binary("fmod", "The remainder with the sign of a, as in C", typing::counting).exact(
        14,
        |x, types| match types.output {
            dtype if dtype.is_float() => math::fmod(x[0], x[1]),
            dtype if dtype.is_unsigned() => remainder(x[0], x[1], dtype),
            dtype => truncated_remainder(x[0], x[1], dtype),
        },
        reference!((a, b) f32 => libm::fmodf(a, b), f64 => libm::fmod(a, b), integers => a.checked_rem(b).unwrap_or(0)),
    ).leeway(Leeway::Periodic),
];

/// A power of two has an exact reciprocal, if that is a normal number too.
fn divide<'a>(a: Lane<'a>, b: Lane<'a>) -> Lane<'a> {
    let is_normal = |value: f64| if b.ty.is_64() { value.is_normal() } else { (value as f32).is_normal() };
    match b.known_float() {
        Some(b) if b.to_bits() << 12 == 0 && is_normal(b) && is_normal(1.0 / b) => a * (1.0 / b),
        _ => a / b,
    }
}

fn floor_divmod<'a>(a: Lane<'a>, b: Lane<'a>) -> (Lane<'a>, Lane<'a>) {
    let rest = math::fmod(a, b);
    let is_over = rest.ne(0.0) & (rest.lt(0.0) ^ b.lt(0.0));
    let near = divide(a - rest, b) - is_over.select(a.constant(1.0), 0.0);
    let whole = near.floor() + (near - near.floor()).gt(0.5).select(a.constant(1.0), 0.0);
    // `a / b` where `b` is 0, without a division that could be subnormal where it is not.
    let unbounded = a * a.constant(f64::INFINITY).copysign(b);
    (b.eq(0.0).select(unbounded, whole.copysign(a ^ b)), is_over.select(rest + b, rest.copysign(b)))
}

/// The value of a constant integer of `dtype`.
pub(super) fn known_integer(x: Lane<'_>, dtype: DType) -> Option<i128> {
    Some(Scalar::from_bits(dtype, x.known_bits()?).to_i128())
}

fn known_positive(x: Lane<'_>, dtype: DType) -> Option<u64> {
    known_integer(x, dtype).filter(|&value| value > 0).map(|value| value as u64)
}

fn unless_zero<'a>(divisor: Lane<'a>, result: Lane<'a>) -> Lane<'a> {
    if divisor.known_bits().is_some_and(|bits| bits != 0) { result } else { divisor.ne(0).select(result, 0) }
}

fn remainder<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    match known_positive(b, dtype) {
        Some(b) if b.is_power_of_two() => a & (b - 1) as i64,
        _ => unless_zero(b, a - quotient(a, b, dtype) * b),
    }
}

/// The remainder of the absolute values, which are unsigned, with the sign of `a`.
fn truncated_remainder<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    let unsigned = match dtype.size() {
        8 => DType::U64,
        4 => DType::U32,
        _ => DType::U16,
    };
    let divisor = known_integer(b, dtype).map_or_else(|| b.abs(), |value| b.with_bits(value.unsigned_abs() as u64));
    let sign = a.sar(a.ty.bits() - 1);
    (remainder((a ^ sign) - sign, divisor, unsigned) ^ sign) - sign
}

/// Added to this, a whole number of up to 51 bits lands in the low bits of the mantissa.
const ALIGNER: f64 = (3u64 << 51) as f64;

/// Rounds down. It is unspecified for a divisor of 0, and may exceed a narrow dtype.
fn quotient<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    let known = known_positive(b, dtype);
    match known {
        Some(b) if b.is_power_of_two() && dtype.is_signed() => return a.sar(b.trailing_zeros()),
        Some(b) if b.is_power_of_two() => return a >> b.trailing_zeros(),
        Some(b) if dtype == DType::U64 => return divide_by_constant(a, b),
        // For a negative `a`, `a // b` is `~(~a // b)`.
        Some(b) if dtype == DType::I64 => return divide_by_constant(a ^ a.sar(63), b) ^ a.sar(63),
        Some(b @ ..0x1_0000) if is_within(a.range(), unsigned(16)) => return short_quotient(a, b as i64),
        Some(b @ ..0x1_0000) if dtype.is_signed() && is_within(a.range(), signed(16)) => {
            return short_quotient((a ^ a.sar(31)) & 0x7fff, b as i64) ^ a.sar(31);
        }
        _ if dtype.size() == 8 => return wide_quotient(a, b, dtype),
        _ => {}
    }
    // The float has so many spare bits that no rounding can carry a quotient past a whole number.
    let float = if dtype.size() < 4 { DType::F32 } else { DType::F64 };
    let whole = match known {
        Some(b) => ((a.cast(dtype, float) + 0.5) * (1.0 / b as f64)).floor(),
        None => (a.cast(dtype, float) / b.cast(dtype, float)).floor(),
    };
    let fits_i32 = dtype.size() < 4 || known.is_some();
    if fits_i32 { whole.convert(Ty::I32) } else { (whole + ALIGNER).to_bits().convert(Ty::I32) }
}

/// Like [`divide_by_constant`], for 16 bits, in steps that lanes of that width can take.
fn short_quotient(a: Lane<'_>, divisor: i64) -> Lane<'_> {
    let shift = divisor.ilog2();
    let (scale, greatest) = (1 << (16 + shift), a.range().1);
    let multiplier = scale / divisor + 1;
    if (multiplier * divisor - scale) * greatest < scale {
        return a.mul_high(multiplier) >> shift;
    }
    let product = a.mul_high(2 * scale / divisor + 1 - (1 << 16));
    ((product + (((a - product) & 0xffff) >> 1)) & 0xffff) >> shift
}

/// One division of floats where that is exact, and long division for larger operands.
fn wide_quotient<'a>(a: Lane<'a>, b: Lane<'a>, dtype: DType) -> Lane<'a> {
    let float = |x: Lane<'a>| (x + ALIGNER.to_bits() as i64).as_float() - ALIGNER;
    let small = rounded_down(float(a) / float(b));
    if dtype.is_unsigned() {
        return small.or_else(((a | b) >> 51).ne(0), || long_quotient(a, b));
    }
    small.or_else((((a + (1 << 51)) | (b + (1 << 51))) >> 52).ne(0), || {
        // A negative quotient is `~((|a| - 1) // |b|)`.
        let (a_sign, b_sign) = (a.sar(63), b.sar(63));
        let sign = a.ne(0).select(a_sign ^ b_sign, 0);
        long_quotient((a ^ a_sign) - a_sign + sign, (b ^ b_sign) - b_sign) ^ sign
    })
}

/// An `f64` of up to 51 bits, as an integer.
fn rounded_down(x: Lane<'_>) -> Lane<'_> {
    (x.floor() + ALIGNER).to_bits() - ALIGNER.to_bits() as i64
}

/// Unsigned, in two digits of 32 bits. The reciprocal is a little low, so no digit is too large, and their sum is short
/// by 1 at most.
fn long_quotient<'a>(a: Lane<'a>, b: Lane<'a>) -> Lane<'a> {
    let float = |x: Lane<'a>| x.cast(DType::U64, DType::F64);
    let reciprocal = (1.0 - 4.0 * f64::EPSILON) / float(b);
    let high = rounded_down(float(a) * (reciprocal * 2f64.powi(-32)));
    let rest = a - (high.mul_halves(b) << 32);
    let estimate = (high << 32) + rounded_down(float(rest) * reciprocal);
    (a - estimate * b).below(b).select(estimate, estimate + 1)
}

/// Unsigned, by the multiplier that Granlund and Montgomery give for an invariant divisor.
fn divide_by_constant(a: Lane<'_>, divisor: u64) -> Lane<'_> {
    let shift = divisor.ilog2();
    let multiplier = (((2u128 << shift) - u128::from(divisor)) << 64) / u128::from(divisor) + 1;
    let (low, high) = (multiplier as u32 as i64, (multiplier >> 32) as i64);
    let middle = (a >> 32).mul_halves(low) + (a.mul_halves(low) >> 32);
    let carry = (a.mul_halves(high) + (middle & 0xffff_ffff)) >> 32;
    let product = (a >> 32).mul_halves(high) + (middle >> 32) + carry;
    (product + ((a - product) >> 1)) >> shift
}
