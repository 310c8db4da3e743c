//! The Cranelift instructions for each primitive.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::{Emitter, scalar_type};
use crate::backend::instruction;
use crate::backend::steps::Reg;
use crate::ir::lane::{Prim, Ty};

impl Emitter<'_> {
    pub(super) fn primitive(&mut self, prim: Prim, ty: Ty, args: &[Reg]) -> Value {
        let [a, b, c] = [0, 1, 2].map(|at| self.get(args[at.min(args.len() - 1)], self.vector_type(ty)));
        let float = ty.is_float();
        // The primitives that take several instructions.
        let (a, b, c) = match prim {
            Prim::Fnma => (self.builder.ins().fneg(a), b, c),
            Prim::Fms => (a, b, self.builder.ins().fneg(c)),
            Prim::AndNot => (self.builder.ins().bnot(a), b, c),
            Prim::MulHalves => {
                let low = self.constant(types::I64X2, |_| 0xffff_ffff);
                (self.builder.ins().band(a, low), self.builder.ins().band(b, low), c)
            }
            Prim::Min | Prim::Max if float => {
                // Cranelift turns this pattern into `minps` or `maxps`; its own `fmin` handles NaNs, and is slower.
                let (less, more) = if prim == Prim::Min { (a, b) } else { (b, a) };
                let mask = self.builder.ins().fcmp(FloatCC::LessThan, less, more);
                let mask = self.cast(mask, self.vector_type(ty));
                return self.builder.ins().bitselect(mask, a, b);
            }
            Prim::MulHigh => return self.high_product(a, b),
            Prim::Select if self.has_sse4 => {
                // One instruction, where `bitselect` takes three unless it can see that it has a mask.
                let lanes = if self.steps.width.lane_bytes < 4 { types::I8X16 } else { self.vector_type(ty.int()) };
                let [mask, yes, no] = [0, 1, 2].map(|at| self.get(args[at], lanes));
                return self.builder.ins().blendv(mask, yes, no);
            }
            Prim::Shl | Prim::Shr => return self.shift_each(prim, ty, args),
            Prim::ShlBy(count) | Prim::ShrBy(count) | Prim::SarBy(count) => {
                (a, self.builder.ins().iconst(types::I32, i64::from(count)), c)
            }
            _ => (a, b, c),
        };
        let ins = self.builder.ins();
        match prim {
            Prim::Select => ins.bitselect(a, b, c),
            Prim::Convert if !float => ins.fcvt_from_sint(types::F32X4, a),
            Prim::Convert if self.is_x86 => ins.x86_cvtt2dq(types::I32X4, a),
            Prim::Convert => ins.fcvt_to_sint_sat(types::I32X4, a),
            _ => instruction::last_of(ins, prim, float, [a, b, c]),
        }
    }

    fn high_product(&mut self, a: Value, b: Value) -> Value {
        let high_half = |this: &mut Self, [a, b]: [Value; 2]| {
            let (product, count) = (this.builder.ins().imul(a, b), this.builder.ins().iconst(types::I32, 16));
            this.builder.ins().ushr(product, count)
        };
        if self.steps.width.lane_bytes == 4 {
            return high_half(self, [a, b]);
        }
        let (low, high) =
            ([a, b].map(|x| self.builder.ins().uwiden_low(x)), [a, b].map(|x| self.builder.ins().uwiden_high(x)));
        let (low, high) = (high_half(self, low), high_half(self, high));
        self.builder.ins().unarrow(low, high)
    }

    /// Cranelift's vector shifts take one count, and its scalar ones mask theirs.
    fn shift_each(&mut self, prim: Prim, ty: Ty, args: &[Reg]) -> Value {
        self.each_lane(ty, |this, lane| {
            let (value, count) = (this.lane(args, ty, lane), this.lane(&args[1..], ty, lane));
            let ins = this.builder.ins();
            let shifted = if prim == Prim::Shl { ins.ishl(value, count) } else { ins.ushr(value, count) };
            let in_range = this.builder.ins().icmp_imm_u(IntCC::UnsignedLessThan, count, i64::from(ty.bits()));
            let zero = this.builder.ins().iconst(scalar_type(ty), 0);
            this.builder.ins().select(in_range, shifted, zero)
        })
    }

    pub(super) fn widen(&mut self, register: Reg, from: Ty, to: Ty, high: bool) -> Value {
        let mut value = self.get(register, self.vector_type(from));
        if high {
            value = self.shuffle(value, value, |byte| byte ^ 8);
            value = self.cast(value, self.vector_type(from));
        }
        if from.is_float() {
            return self.builder.ins().fvpromote_low(value);
        }
        let wide = self.builder.ins().swiden_low(value);
        if to.is_float() { self.builder.ins().fcvt_from_sint(types::F64X2, wide) } else { wide }
    }

    pub(super) fn narrow(&mut self, args: &[Reg], from: Ty, to: Ty) -> Value {
        let [mut low, mut high] = [0, 1].map(|part| self.get(args[part], self.vector_type(from)));
        if to.is_float() {
            (low, high) = (self.builder.ins().fvdemote(low), self.builder.ins().fvdemote(high));
            return self.shuffle(low, high, |byte| byte / 8 * 16 + byte % 8);
        }
        if from.is_float() {
            // Added to 1.5 * 2^52, a whole number lands in the low bits of the mantissa.
            let magic = self.constant(types::F64X2, |_| (1.5 * (1u64 << 52) as f64).to_bits());
            [low, high] = [low, high].map(|part| {
                let whole = self.builder.ins().trunc(part);
                self.builder.ins().fadd(whole, magic)
            });
        }
        self.shuffle(low, high, |byte| byte / 4 * 8 + byte % 4)
    }
}
