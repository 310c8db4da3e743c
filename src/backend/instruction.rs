//! The Cranelift instructions that serve vectors and scalars alike.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value};

use crate::ir::lane::Prim;

/// The last instruction of `prim`. The caller has negated, masked or made the operands that it needs so.
pub(super) fn last_of<'f>(ins: impl InstBuilder<'f>, prim: Prim, is_float: bool, [a, b, c]: [Value; 3]) -> Value {
    match prim {
        Prim::Add if is_float => ins.fadd(a, b),
        Prim::Sub if is_float => ins.fsub(a, b),
        Prim::Mul if is_float => ins.fmul(a, b),
        Prim::Eq if is_float => ins.fcmp(FloatCC::Equal, a, b),
        Prim::Lt if is_float => ins.fcmp(FloatCC::LessThan, a, b),
        Prim::Ne => ins.fcmp(FloatCC::NotEqual, a, b),
        Prim::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
        Prim::Eq => ins.icmp(IntCC::Equal, a, b),
        Prim::Lt => ins.icmp(IntCC::SignedLessThan, a, b),
        Prim::Add => ins.iadd(a, b),
        Prim::Sub => ins.isub(a, b),
        Prim::Mul | Prim::MulHalves => ins.imul(a, b),
        Prim::Div => ins.fdiv(a, b),
        Prim::Sqrt => ins.sqrt(a),
        Prim::Fma | Prim::Fnma | Prim::Fms => ins.fma(a, b, c),
        Prim::Min => ins.smin(a, b),
        Prim::Max => ins.smax(a, b),
        Prim::MinUnsigned => ins.umin(a, b),
        Prim::MaxUnsigned => ins.umax(a, b),
        Prim::Floor => ins.floor(a),
        Prim::Ceil => ins.ceil(a),
        Prim::Trunc => ins.trunc(a),
        Prim::Rint => ins.nearest(a),
        Prim::And | Prim::AndNot => ins.band(a, b),
        Prim::Or => ins.bor(a, b),
        Prim::Xor => ins.bxor(a, b),
        Prim::Shl | Prim::ShlBy(_) => ins.ishl(a, b),
        Prim::Shr | Prim::ShrBy(_) | Prim::MulHigh => ins.ushr(a, b),
        Prim::SarBy(_) => ins.sshr(a, b),
        _ => unreachable!("{prim:?} does not come this far"),
    }
}
