//! The opcodes for each primitive.

use iced_x86::Code::{self, *};

use super::assembler::Pair;
use crate::ir::lane::{Prim, Ty};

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
pub(super) fn binary(prim: Prim, ty: Ty) -> Option<Pair> {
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
        (Prim::MulHigh, I32) => Pair(VEX_Vpmulhuw_ymm_ymm_ymmm256, EVEX_Vpmulhuw_zmm_k1z_zmm_zmmm512),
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
pub(super) fn unary(prim: Prim, ty: Ty) -> Option<(Pair, Option<u8>)> {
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
pub(super) fn fused(prim: Prim, ty: Ty) -> Option<[Pair; 3]> {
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

/// The instruction that takes the place of [`binary`]'s or [`unary`]'s in lanes of one or two bytes.
pub(super) fn in_narrow_lanes(prim: Prim, lane_bytes: usize) -> Option<Pair> {
    let by_size = match prim {
        Prim::Add => [
            Pair(VEX_Vpaddb_ymm_ymm_ymmm256, EVEX_Vpaddb_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpaddw_ymm_ymm_ymmm256, EVEX_Vpaddw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::Sub => [
            Pair(VEX_Vpsubb_ymm_ymm_ymmm256, EVEX_Vpsubb_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpsubw_ymm_ymm_ymmm256, EVEX_Vpsubw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::Min => [
            Pair(VEX_Vpminsb_ymm_ymm_ymmm256, EVEX_Vpminsb_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpminsw_ymm_ymm_ymmm256, EVEX_Vpminsw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::Max => [
            Pair(VEX_Vpmaxsb_ymm_ymm_ymmm256, EVEX_Vpmaxsb_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpmaxsw_ymm_ymm_ymmm256, EVEX_Vpmaxsw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::MinUnsigned => [
            Pair(VEX_Vpminub_ymm_ymm_ymmm256, EVEX_Vpminub_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpminuw_ymm_ymm_ymmm256, EVEX_Vpminuw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::MaxUnsigned => [
            Pair(VEX_Vpmaxub_ymm_ymm_ymmm256, EVEX_Vpmaxub_zmm_k1z_zmm_zmmm512),
            Pair(VEX_Vpmaxuw_ymm_ymm_ymmm256, EVEX_Vpmaxuw_zmm_k1z_zmm_zmmm512),
        ],
        Prim::Eq => [
            Pair(VEX_Vpcmpeqb_ymm_ymm_ymmm256, EVEX_Vpcmpeqb_kr_k1_zmm_zmmm512),
            Pair(VEX_Vpcmpeqw_ymm_ymm_ymmm256, EVEX_Vpcmpeqw_kr_k1_zmm_zmmm512),
        ],
        Prim::Lt => [
            Pair(VEX_Vpcmpgtb_ymm_ymm_ymmm256, EVEX_Vpcmpgtb_kr_k1_zmm_zmmm512),
            Pair(VEX_Vpcmpgtw_ymm_ymm_ymmm256, EVEX_Vpcmpgtw_kr_k1_zmm_zmmm512),
        ],
        Prim::Mul => [Pair(VEX_Vpmullw_ymm_ymm_ymmm256, EVEX_Vpmullw_zmm_k1z_zmm_zmmm512); 2],
        Prim::ShlBy(_) => [Pair(VEX_Vpsllw_ymm_ymm_imm8, EVEX_Vpsllw_zmm_k1z_zmmm512_imm8); 2],
        Prim::ShrBy(_) => [Pair(VEX_Vpsrlw_ymm_ymm_imm8, EVEX_Vpsrlw_zmm_k1z_zmmm512_imm8); 2],
        Prim::SarBy(_) => [Pair(VEX_Vpsraw_ymm_ymm_imm8, EVEX_Vpsraw_zmm_k1z_zmmm512_imm8); 2],
        _ => return None,
    };
    by_size.get(lane_bytes - 1).copied()
}

/// By the logarithm of a lane's bytes: a choice by a mask, a mask register to a vector, and the reverse.
pub(super) const BLEND: [Pair; 4] = [
    Pair(VEX_Vpblendvb_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmb_zmm_k1z_zmm_zmmm512),
    Pair(VEX_Vpblendvb_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmw_zmm_k1z_zmm_zmmm512),
    Pair(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32),
    Pair(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64),
];
pub(super) const FROM_MASK: [Code; 4] =
    [EVEX_Vpmovm2b_zmm_kr, EVEX_Vpmovm2w_zmm_kr, EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr];
pub(super) const TO_MASK: [Code; 4] =
    [EVEX_Vpmovb2m_kr_zmm, EVEX_Vpmovw2m_kr_zmm, EVEX_Vpmovd2m_kr_zmm, EVEX_Vpmovq2m_kr_zmm];

/// On mask registers, whose bits beyond the lanes mean nothing.
pub(super) fn on_masks(prim: Prim) -> Option<Code> {
    Some(match prim {
        Prim::And => VEX_Kandq_kr_kr_kr,
        Prim::Or => VEX_Korq_kr_kr_kr,
        Prim::Xor => VEX_Kxorq_kr_kr_kr,
        Prim::AndNot => VEX_Kandnq_kr_kr_kr,
        _ => return None,
    })
}
