//! The instructions for each primitive.

use iced_x86::Code::*;
use iced_x86::Register;

use super::Emitter;
use super::assembler::{Operand, Pair, Vector};
use crate::backend::steps::{Reg, Step};
use crate::lane::{Prim, Ty};

pub(super) const TO_HALF: Pair = Pair(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
pub(super) const FROM_HALF: Pair = Pair(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
pub(super) const HIGH_HALF: Pair = Pair(VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8);
pub(super) const JOIN_HALVES: Pair =
    Pair(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8);
/// The rounding mode "to nearest, ties to even", as an immediate.
pub(super) const NEAREST: u8 = 0;
/// A shuffle of four pieces into the order 0, 2, 1, 3.
pub(super) const MIDDLE_EXCHANGED: u8 = 0b11_01_10_00;
/// Added to a rounding mode, it keeps the instruction from raising "inexact".
const QUIETLY: u8 = 8;

/// The instruction of the form `to, a, b` for a primitive. On AVX-512, a comparison's result is a mask register.
fn binary(prim: Prim, ty: Ty) -> Option<Pair> {
    use Ty::{F32, F64, I32, I64};
    Some(match (prim, ty) {
        (Prim::Add, F32) => Pair(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er),
        (Prim::Add, F64) => Pair(VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er),
        (Prim::Add, I32) => Pair(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Add, I64) => Pair(VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64),
        (Prim::Sub, F32) => Pair(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er),
        (Prim::Sub, F64) => Pair(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er),
        (Prim::Sub, I32) => Pair(VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Sub, I64) => Pair(VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64),
        (Prim::Mul, F32) => Pair(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er),
        (Prim::Mul, F64) => Pair(VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er),
        (Prim::Mul, I32) => Pair(VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32),
        (Prim::MulHalves, I64) => Pair(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64),
        (Prim::Div, F32) => Pair(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er),
        (Prim::Div, F64) => Pair(VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er),
        (Prim::Scale, F32) => Pair(INVALID, EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er),
        (Prim::Scale, F64) => Pair(INVALID, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er),
        (Prim::Min, F32) => Pair(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae),
        (Prim::Min, F64) => Pair(VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae),
        (Prim::Min, I32) => Pair(VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Max, F32) => Pair(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae),
        (Prim::Max, F64) => Pair(VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae),
        (Prim::Max, I32) => Pair(VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32),
        (Prim::MinUnsigned, I32) => Pair(VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32),
        (Prim::MaxUnsigned, I32) => Pair(VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32),
        (Prim::And, F32 | F64) => Pair(VEX_Vandps_ymm_ymm_ymmm256, EVEX_Vandps_zmm_k1z_zmm_zmmm512b32),
        (Prim::Or, F32 | F64) => Pair(VEX_Vorps_ymm_ymm_ymmm256, EVEX_Vorps_zmm_k1z_zmm_zmmm512b32),
        (Prim::Xor, F32 | F64) => Pair(VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32),
        (Prim::AndNot, F32 | F64) => Pair(VEX_Vandnps_ymm_ymm_ymmm256, EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32),
        (Prim::And, _) => Pair(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Or, _) => Pair(VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32),
        (Prim::Xor, _) => Pair(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32),
        (Prim::AndNot, _) => Pair(VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Shl, I32) => Pair(VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Shl, I64) => Pair(VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64),
        (Prim::Shr, I32) => Pair(VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32),
        (Prim::Shr, I64) => Pair(VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64),
        (Prim::Eq, I32) => Pair(VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32),
        (Prim::Eq, I64) => Pair(VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64),
        // "Greater than", so the operands go in the other order.
        (Prim::Lt, I32) => Pair(VEX_Vpcmpgtd_ymm_ymm_ymmm256, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32),
        (Prim::Lt, I64) => Pair(VEX_Vpcmpgtq_ymm_ymm_ymmm256, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64),
        (Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le, F32) => {
            Pair(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae)
        }
        (Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le, F64) => {
            Pair(VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae)
        }
        _ => return None,
    })
}

/// The instruction of the form `to, a`, and its immediate if it has one.
fn unary(prim: Prim, ty: Ty) -> Option<(Pair, Option<u8>)> {
    use Ty::{F32, F64, I32, I64};
    let round = |mode: u8| match ty {
        F32 => {
            (Pair(VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae), Some(mode + QUIETLY))
        }
        _ => (Pair(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae), Some(mode + QUIETLY)),
    };
    Some(match (prim, ty) {
        (Prim::Sqrt, F32) => (Pair(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er), None),
        (Prim::Sqrt, F64) => (Pair(VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er), None),
        (Prim::Convert, I32) => (Pair(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er), None),
        (Prim::Convert, F32) => (Pair(VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae), None),
        (Prim::Rint, _) => round(NEAREST),
        (Prim::Floor, _) => round(1),
        (Prim::Ceil, _) => round(2),
        (Prim::Trunc, _) => round(3),
        (Prim::ShlBy(count), I32) => (Pair(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8), Some(count)),
        (Prim::ShlBy(count), I64) => (Pair(VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8), Some(count)),
        (Prim::ShrBy(count), I32) => (Pair(VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8), Some(count)),
        (Prim::ShrBy(count), I64) => (Pair(VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8), Some(count)),
        (Prim::SarBy(count), I32) => (Pair(VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8), Some(count)),
        _ => return None,
    })
}

/// The forms 132 (`x = x * z + y`), 213 (`x = y * x + z`) and 231 (`x = y * z + x`) on operands `x, y, z`.
fn fused(prim: Prim, ty: Ty) -> Option<[Pair; 3]> {
    Some(match (prim, ty) {
        (Prim::Fma, Ty::F32) => [
            Pair(VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er),
        ],
        (Prim::Fma, Ty::F64) => [
            Pair(VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er),
        ],
        (Prim::Fnma, Ty::F32) => [
            Pair(VEX_Vfnmadd132ps_ymm_ymm_ymmm256, EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfnmadd213ps_ymm_ymm_ymmm256, EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfnmadd231ps_ymm_ymm_ymmm256, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er),
        ],
        (Prim::Fnma, Ty::F64) => [
            Pair(VEX_Vfnmadd132pd_ymm_ymm_ymmm256, EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfnmadd213pd_ymm_ymm_ymmm256, EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er),
        ],
        (Prim::Fms, Ty::F32) => [
            Pair(VEX_Vfmsub132ps_ymm_ymm_ymmm256, EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfmsub213ps_ymm_ymm_ymmm256, EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er),
            Pair(VEX_Vfmsub231ps_ymm_ymm_ymmm256, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er),
        ],
        (Prim::Fms, Ty::F64) => [
            Pair(VEX_Vfmsub132pd_ymm_ymm_ymmm256, EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfmsub213pd_ymm_ymm_ymmm256, EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er),
            Pair(VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er),
        ],
        _ => return None,
    })
}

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

    pub(super) fn primitive(&mut self, step: &Step, prim: Prim, ty: Ty) {
        if let Some(opcode) = binary(prim, ty) {
            self.binary(step, prim, ty, opcode);
        } else if let Some(forms) = fused(prim, ty) {
            self.fused(step, forms);
        } else if let Some((opcode, immediate)) = unary(prim, ty) {
            let (a, to) = (self.register(step.args[0]), self.result(step));
            match immediate {
                Some(immediate) => self.asm.op3(opcode, to, a, immediate),
                None => self.asm.op2(opcode, to, a),
            }
        } else if prim == Prim::RoundHalf {
            let (a, to) = (self.register(step.args[0]), self.result(step));
            self.asm.op3(TO_HALF, self.asm.half(to), a, NEAREST);
            self.asm.op2(FROM_HALF, to, self.asm.half(to));
        } else {
            assert_eq!(prim, Prim::Select, "no instruction for {ty:?}");
            let (mask, no) = (self.register(step.args[0]), self.register(step.args[2]));
            let (yes, to) = (self.source(step.args[1]), self.result(step));
            if self.asm.is_512() {
                self.asm.op2(EVEX_Vpmovd2m_kr_zmm, Register::K1, mask);
                self.asm.masked(EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32, &[to.into(), no.into(), yes], Register::K1);
            } else {
                self.asm.op4(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, to, no, yes, mask);
            }
        }
    }

    fn binary(&mut self, step: &Step, prim: Prim, ty: Ty, opcode: Pair) {
        let (mut a, mut b) = (step.args[0], step.args[1]);
        let commutes = matches!(
            prim,
            Prim::Add | Prim::Mul | Prim::MulHalves | Prim::And | Prim::Or | Prim::Xor | Prim::Eq | Prim::Ne
        );
        let compares = matches!(prim, Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le);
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
        let mask = if self.asm.is_512() { Operand::Register(Register::K1) } else { to.into() };
        let predicate: u8 = match (prim, swaps) {
            (Prim::Lt, false) => 0x11,
            (Prim::Le, false) => 0x12,
            (Prim::Lt, true) => 0x1e,
            (Prim::Le, true) => 0x1d,
            (Prim::Ne, _) => 0x04,
            _ => 0x00,
        };
        if ty.is_float() {
            self.asm.op4(opcode, mask, a, b, predicate)
        } else {
            self.asm.op3(opcode, mask, a, b)
        }
        if self.asm.is_512() {
            self.asm.op2(if ty.is_64() { EVEX_Vpmovm2q_zmm_kr } else { EVEX_Vpmovm2d_zmm_kr }, to, Register::K1);
        }
    }

    /// The instruction overwrites one operand, so it should be one that is not needed again.
    fn fused(&mut self, step: &Step, [form_132, form_213, form_231]: [Pair; 3]) {
        let args = [step.args[0], step.args[1], step.args[2]];
        let is_spent = |at: &usize| self.registers.dies(args[*at]) && self.registers.is_in_register(args[*at]);
        let spent = [2, 0, 1].into_iter().find(is_spent);
        let overwritten =
            spent.or([2, 0, 1].into_iter().find(|&at| !self.registers.is_in_register(args[at]))).unwrap_or(2);
        let (mut y, mut z) = if overwritten == 2 { (args[0], args[1]) } else { (args[1 - overwritten], args[2]) };
        let swaps = !self.registers.is_in_register(y) && self.registers.is_in_register(z);
        if swaps {
            std::mem::swap(&mut y, &mut z);
        }
        let (y, z) = (self.register(y), self.source(z));
        let x = if spent.is_some() { self.register(args[overwritten]) } else { self.temporary() };
        self.asm.copy(x, self.registers.location(args[overwritten]));
        self.registers.assign(step.to, x);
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

    pub(super) fn swap(&mut self, step: &Step, bytes: u32) {
        const NEIGHBOURS: u8 = 0b10_11_00_01;
        const PAIRS: u8 = 0b01_00_11_10;
        let (a, to) = (self.register(step.args[0]), self.result(step));
        let within_128 = Pair(VEX_Vshufps_ymm_ymm_ymmm256_imm8, EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8);
        match bytes {
            4 => self.asm.op4(within_128, to, a, a, NEIGHBOURS),
            8 => self.asm.op4(within_128, to, a, a, PAIRS),
            16 if !self.asm.is_512() => self.asm.op4(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, to, a, a, 1u8),
            16 => self.asm.op4(EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8, to, a, a, NEIGHBOURS),
            _ => self.asm.op4(EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8, to, a, a, PAIRS),
        }
    }
}
