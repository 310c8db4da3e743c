//! The AVX2 instructions for a strip whose lanes are 16 bits wide.

use iced_x86::Code::*;

use super::Emitter;
use super::assembler::{LOAD, STORE, at};
use super::memory::elements;
use super::primitives::{HIGH_HALF, MIDDLE_EXCHANGED};
use crate::backend::steps::{Action, Step};
use crate::lane::{Format, Prim};

fn extend_bytes(format: Format) -> iced_x86::Code {
    if format == Format::I8 { VEX_Vpmovsxbw_ymm_xmmm128 } else { VEX_Vpmovzxbw_ymm_xmmm128 }
}

impl Emitter<'_> {
    /// Emits a step if it depends on the width of a lane, and says whether it does.
    pub(super) fn word_step(&mut self, step: &Step) -> bool {
        match step.action {
            Action::Splat { operand, format } => {
                let (to, element) = (self.result(step), at(self.row(operand), 0));
                if format.size() == 2 {
                    self.asm.op2(VEX_Vpbroadcastw_ymm_xmmm16, to, element);
                } else {
                    self.asm.op2(VEX_Vpbroadcastb_xmm_xmmm8, to.xmm(), element);
                    self.asm.op2(extend_bytes(format), to, to.xmm());
                }
            }
            Action::Load { operand, format, at } => {
                let (to, from) = (self.result(step), elements(self.row(operand), format, at));
                self.asm.op2(if format.size() == 2 { LOAD.0 } else { extend_bytes(format) }, to, from);
            }
            Action::Store { operand, format, at, streams } => self.store_words(step, operand, format, at, streams),
            Action::Op(prim, _) => return self.word_primitive(step, prim),
            _ => return false,
        }
        true
    }

    fn word_primitive(&mut self, step: &Step, prim: Prim) -> bool {
        let (opcode, count) = match prim {
            Prim::Add => (VEX_Vpaddw_ymm_ymm_ymmm256, None),
            Prim::Sub => (VEX_Vpsubw_ymm_ymm_ymmm256, None),
            Prim::Mul => (VEX_Vpmullw_ymm_ymm_ymmm256, None),
            Prim::Min => (VEX_Vpminsw_ymm_ymm_ymmm256, None),
            Prim::Max => (VEX_Vpmaxsw_ymm_ymm_ymmm256, None),
            Prim::Eq => (VEX_Vpcmpeqw_ymm_ymm_ymmm256, None),
            Prim::Lt => (VEX_Vpcmpgtw_ymm_ymm_ymmm256, None),
            Prim::Select => (VEX_Vpblendvb_ymm_ymm_ymmm256_ymm, None),
            Prim::ShlBy(count) => (VEX_Vpsllw_ymm_ymm_imm8, Some(count)),
            Prim::ShrBy(count) => (VEX_Vpsrlw_ymm_ymm_imm8, Some(count)),
            Prim::SarBy(count) => (VEX_Vpsraw_ymm_ymm_imm8, Some(count)),
            _ => return false,
        };
        let [a, b, c] = [0, 1, 2].map(|at| self.register(step.args[at.min(step.args.len() - 1)]));
        let to = self.result(step);
        match (prim, count) {
            (_, Some(count)) => self.asm.op3(opcode, to, a, count),
            (Prim::Select, _) => self.asm.op4(opcode, to, c, b, a),
            (Prim::Lt, _) => self.asm.op3(opcode, to, b, a),
            _ => self.asm.op3(opcode, to, a, b),
        }
        true
    }

    fn store_words(&mut self, step: &Step, operand: u32, format: Format, ahead: u32, streams: bool) {
        let (first, last) = (self.register(step.args[0]), self.register(step.args[step.args.len() - 1]));
        if format.size() == 2 {
            let to = elements(self.row(operand), format, ahead);
            return self.asm.op2(if streams { VEX_Vmovntps_m256_ymm } else { STORE.0 }, to, first);
        }
        let (packed, to) = (self.temporary(), elements(self.row(operand), format, ahead));
        let is_signed = format == Format::I8;
        if step.args.len() == 2 {
            self.asm.op3(
                if is_signed { VEX_Vpacksswb_ymm_ymm_ymmm256 } else { VEX_Vpackuswb_ymm_ymm_ymmm256 },
                packed,
                first,
                last,
            );
            self.asm.op3(VEX_Vpermq_ymm_ymmm256_imm8, packed, packed, MIDDLE_EXCHANGED);
            self.asm.op2(STORE, to, packed);
        } else {
            let pack = if is_signed { VEX_Vpacksswb_xmm_xmm_xmmm128 } else { VEX_Vpackuswb_xmm_xmm_xmmm128 };
            self.asm.op3(HIGH_HALF, packed.xmm(), first, 1u8);
            self.asm.op3(pack, packed.xmm(), first.xmm(), packed.xmm());
            self.asm.op2(VEX_Vmovups_xmmm128_xmm, to, packed.xmm());
        }
    }
}
