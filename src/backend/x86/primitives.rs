//! Arithmetic: picks each primitive's operands, for the opcode that it has.

use iced_x86::Code::*;

use super::Emitter;
use super::assembler::{Operand, Pair, Vector};
use super::opcodes::{self, FROM_HALF, HIGH_HALF, JOIN_HALVES, MIDDLE_EXCHANGED, NEAREST, TO_HALF};
use crate::backend::steps::{Reg, Step};
use crate::ir::lane::{Prim, Ty};

impl Emitter<'_> {
    pub(super) fn register(&mut self, value: Reg) -> Vector {
        self.registers.register(&mut self.asm, value)
    }

    pub(super) fn source(&mut self, value: Reg) -> Operand {
        self.registers.source(&mut self.asm, value)
    }

    pub(super) fn result(&mut self, step: &Step) -> Vector {
        self.registers.result(&mut self.asm, step)
    }

    pub(super) fn temporary(&mut self) -> Vector {
        self.registers.temporary(&mut self.asm)
    }

    /// The logarithm of the bytes in a lane of `ty`.
    fn lane_size(&self, ty: Ty) -> usize {
        if ty.is_64() { 3 } else { self.steps.width.lane_bytes.ilog2() as usize }
    }

    pub(super) fn primitive(&mut self, step: &Step, prim: Prim, ty: Ty) {
        let narrow = opcodes::in_narrow_lanes(prim, self.steps.width.lane_bytes);
        if prim == Prim::Bitcast {
            let (from, to) = (self.register(step.args[0]), self.result(step));
            self.asm.op2(
                if to.is_mask() { opcodes::TO_MASK } else { opcodes::FROM_MASK }[self.lane_size(ty)],
                to,
                from,
            );
        } else if prim == Prim::Select {
            self.select(step);
        } else if let Some(opcode) = opcodes::on_masks(prim).filter(|_| ty.is_mask() && self.asm.is_512()) {
            let (a, b, to) = (self.register(step.args[0]), self.register(step.args[1]), self.result(step));
            self.asm.op3(opcode, to, a, b);
        } else if let Some(opcode) = opcodes::binary(prim, ty) {
            self.binary(step, prim, ty, narrow.unwrap_or(opcode));
        } else if let Some(forms) = opcodes::fused(prim, ty) {
            self.fused(step, forms);
        } else if let Some((opcode, immediate)) = opcodes::unary(prim, ty) {
            let (a, to) = (self.register(step.args[0]), self.result(step));
            match immediate {
                Some(immediate) => self.asm.op3(narrow.unwrap_or(opcode), to, a, immediate),
                None => self.asm.op2(opcode, to, a),
            }
        } else {
            assert_eq!(prim, Prim::RoundHalf, "no instruction for {ty:?}");
            let (a, to) = (self.register(step.args[0]), self.result(step));
            self.asm.op3(TO_HALF, self.asm.half(to), a, NEAREST);
            self.asm.op2(FROM_HALF, to, self.asm.half(to));
        }
    }

    fn select(&mut self, step: &Step) {
        let (mask, no) = (self.register(step.args[0]), self.register(step.args[2]));
        let blend = opcodes::BLEND[self.lane_size(step.ty)];
        if no.is_mask() {
            let (yes, unchosen, to) =
                (self.register(step.args[1]), self.registers.temporary_mask(&mut self.asm), self.result(step));
            self.asm.op3(VEX_Kandnq_kr_kr_kr, unchosen, mask, no);
            self.asm.op3(VEX_Kandq_kr_kr_kr, to, mask, yes);
            return self.asm.op3(VEX_Korq_kr_kr_kr, to, to, unchosen);
        }
        let (yes, to) = (self.source(step.args[1]), self.result(step));
        match mask.is_mask() {
            true => self.asm.masked(blend, &[to.into(), no.into(), yes], mask.k()),
            false => self.asm.op4(blend, to, no, yes, mask),
        }
    }

    fn binary(&mut self, step: &Step, prim: Prim, ty: Ty, opcode: Pair) {
        let (mut a, mut b) = (step.args[0], step.args[1]);
        let commutes = matches!(
            prim,
            Prim::Add | Prim::Mul | Prim::MulHalves | Prim::And | Prim::Or | Prim::Xor | Prim::Eq | Prim::Ne
        );
        let compares = prim.compares();
        // Only the second operand may be in memory.
        let prefers_swap = !self.registers.is_in_register(a) && self.registers.is_in_register(b);
        let swaps = if prim == Prim::Lt && !ty.is_float() { true } else { prefers_swap && (commutes || compares) };
        if swaps {
            std::mem::swap(&mut a, &mut b);
        }
        let (a, b, to) = (self.register(a), self.source(b), self.result(step));
        if !compares {
            return self.asm.op3(opcode, to, a, b);
        }
        let predicate: u8 = match (prim, swaps) {
            (Prim::Lt, false) => 0x11,
            (Prim::Le, false) => 0x12,
            (Prim::Lt, true) => 0x1e,
            (Prim::Le, true) => 0x1d,
            (Prim::Ne, _) => 0x04,
            _ => 0x00,
        };
        if ty.is_float() { self.asm.op4(opcode, to, a, b, predicate) } else { self.asm.op3(opcode, to, a, b) }
    }

    /// The instruction overwrites one operand, so it should be one that is not needed again.
    fn fused(&mut self, step: &Step, [form_132, form_213, form_231]: [Pair; 3]) {
        let args = [step.args[0], step.args[1], step.args[2]];
        let is_spent = |&at: &usize| self.registers.dies(args[at]) && self.registers.is_in_register(args[at]);
        let spent = if args[2] == step.to { Some(2) } else { [2, 0, 1].into_iter().find(is_spent) };
        let overwritten =
            spent.or([2, 0, 1].into_iter().find(|&at| !self.registers.is_in_register(args[at]))).unwrap_or(2);
        let (mut y, mut z) = if overwritten == 2 { (args[0], args[1]) } else { (args[1 - overwritten], args[2]) };
        // One of them must be in a register, which is best given to what is needed again sooner.
        let swaps = !self.registers.is_in_register(y)
            && (self.registers.is_in_register(z) || self.registers.next_use(z) < self.registers.next_use(y));
        if swaps {
            std::mem::swap(&mut y, &mut z);
        }
        let (y, z) = (self.register(y), self.source(z));
        let x = self.registers.overwritable(&mut self.asm, args[overwritten], step.to);
        self.asm.op3(
            if overwritten == 2 {
                form_231
            } else if swaps {
                form_132
            } else {
                form_213
            },
            x,
            y,
            z,
        );
    }

    pub(super) fn widen(&mut self, step: &Step, from: Ty, high: bool) {
        let (mut source, to) = (self.register(step.args[0]), self.result(step));
        if to.is_mask() {
            return self.asm.op3(VEX_Kshiftrw_kr_kr_imm8, to, source, 8 * u8::from(high));
        }
        if high {
            self.asm.op3(HIGH_HALF, self.asm.half(to), source, 1u8);
            source = to;
        }
        let opcode = match (from, step.ty) {
            (Ty::F32, _) => Pair(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae),
            (_, Ty::F64) => Pair(VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er),
            _ => Pair(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256),
        };
        self.asm.op2(opcode, to, self.asm.half(source));
    }

    pub(super) fn narrow(&mut self, step: &Step, from: Ty) {
        let (low, high) = (self.register(step.args[0]), self.register(step.args[1]));
        if low.is_mask() {
            let to = self.result(step);
            return self.asm.op3(VEX_Kunpckbw_kr_kr_kr, to, high, low);
        }
        if !from.is_float() && !self.asm.is_512() {
            // The even 32-bit lanes of both, which come out with their middle quarters exchanged.
            let to = self.result(step);
            self.asm.op4(VEX_Vshufps_ymm_ymm_ymmm256_imm8, to, low, high, 0b10_00_10_00u8);
            return self.asm.op3(VEX_Vpermq_ymm_ymmm256_imm8, to, to, MIDDLE_EXCHANGED);
        }
        let opcode = match (from, step.ty) {
            (Ty::F64, Ty::F32) => Pair(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er),
            (Ty::F64, _) => Pair(VEX_Vcvttpd2dq_xmm_ymmm256, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae),
            _ => Pair(INVALID, EVEX_Vpmovqd_ymmm256_k1z_zmm),
        };
        let (upper, to) = (self.temporary(), self.result(step));
        self.asm.op2(opcode, self.asm.half(upper), high);
        self.asm.op2(opcode, self.asm.half(to), low);
        self.asm.op4(JOIN_HALVES, to, to, self.asm.half(upper), 1u8);
    }
}
