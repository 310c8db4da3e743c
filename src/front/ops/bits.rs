//! Operations on the bits of integers.

use super::loops::reference;
use super::{Definition, typing};
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::front::builder::{Call, Expr};
use crate::ir::lane::{Lane, Ty};

pub(super) static OPS: &[Definition] = &[
    Definition::unary("invert", "~x", typing::bitwise).aliases(&["bitwise_not", "bitwise_invert"]).exact(
        1,
        |x, types| if types.output.is_unsigned() { (!x[0]).round_to(types.output) } else { !x[0] },
        reference!((x) integers => !x, bools => !x),
    ),
    Definition::binary("bitwise_and", "a & b", typing::bitwise).exact(
        1,
        |x, _| x[0] & x[1],
        reference!((a, b) integers => a & b, bools => a & b),
    ),
    Definition::binary("bitwise_or", "a | b", typing::bitwise).exact(
        1,
        |x, _| x[0] | x[1],
        reference!((a, b) integers => a | b, bools => a | b),
    ),
    Definition::binary("bitwise_xor", "a ^ b", typing::bitwise).exact(
        1,
        |x, _| x[0] ^ x[1],
        reference!((a, b) integers => a ^ b, bools => a ^ b),
    ),
    Definition::binary("left_shift", "a << b; 0 for a count that is negative or the width or more", typing::integer)
        .aliases(&["bitwise_left_shift"])
        .exact(
            1,
            |x, types| known_count(x[1]).map_or_else(|| x[0].shl_each(x[1]), |by| x[0] << by).round_to(types.output),
            reference!((a, b) integers => if (b as u64) < T::BITS.into() { a << b } else { 0 }),
        ),
    Definition::binary("right_shift", "a >> b; only the sign is left by a count out of range", typing::integer)
        .aliases(&["bitwise_right_shift"])
        .exact(
            1,
            |x, types| match (known_count(x[1]), types.output.is_signed()) {
                (Some(count), true) => x[0].sar(count),
                (Some(count), false) => x[0] >> count,
                (None, true) => x[0].sar_each(x[1]),
                (None, false) => x[0].shr_each(x[1]),
            },
            reference!((a, b) integers => if (b as u64) < T::BITS.into() { a >> b } else { a >> (T::BITS - 1) >> 1 }),
        ),
    Definition::unary("bitwise_count", "The bits that are set in the absolute value, as a u8", count)
        .keywords(&[])
        .accepts(|inputs, result| matches!((inputs, result), ([x], DType::U8) if x.is_integer()))
        .exact(
            12,
            |x, types| count_ones(if types.inputs[0].is_signed() { x[0].abs() } else { x[0] }, types.inputs[0]),
            reference!((x) signed => x.unsigned_abs().count_ones() as u8, unsigned => x.count_ones() as u8),
        ),
];

fn known_count(count: Lane<'_>) -> Option<u32> {
    count.known_bits().filter(|&bits| bits < count.ty.bits().into()).map(|bits| bits as u32)
}

fn count(call: &Call<'_>) -> Result<Expr> {
    let x = call.operands()?;
    typing::map(call, &x, typing::not_float(call, typing::bool_as_i8(x[0].element()))?, DType::U8)
}

/// Counts in fields of 2, 4 and 8 bits, and then adds the bytes.
fn count_ones(x: Lane<'_>, dtype: DType) -> Lane<'_> {
    let each_byte = |byte: u8| i64::from_ne_bytes([byte; 8]);
    let pairs = x - ((x >> 1) & each_byte(0x55));
    let nibbles = (pairs & each_byte(0x33)) + ((pairs >> 2) & each_byte(0x33));
    let bytes = (nibbles + (nibbles >> 4)) & each_byte(0x0f);
    match dtype.size() {
        1 => bytes,
        8 => ((bytes + (bytes >> 32)).convert(Ty::I32) * each_byte(1)) >> 24,
        _ => (bytes * each_byte(1)) >> 24,
    }
}
