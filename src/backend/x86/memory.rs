//! Loads and stores, of exactly the bytes that a step names.

use iced_x86::Code::*;
use iced_x86::MemoryOperand;

use super::assembler::{Assembler, LOAD, Pair, at, beyond, indexed};
use super::opcodes::{FROM_HALF, JOIN_HALVES};
use super::{Emitter, POSITION, ROW_OFFSET, Row, SCRATCH};
use crate::backend::steps::{At, Step};
use crate::ir::lane::Format;

/// By the logarithm of the bytes that they repeat.
pub(super) const BROADCAST: [Pair; 4] = [
    Pair(VEX_Vpbroadcastb_ymm_xmmm8, EVEX_Vpbroadcastb_zmm_k1z_xmmm8),
    Pair(VEX_Vpbroadcastw_ymm_xmmm16, EVEX_Vpbroadcastw_zmm_k1z_xmmm16),
    Pair(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32),
    Pair(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64),
];

impl Emitter<'_> {
    /// What widens elements to lanes, from memory or the start of a register; and the bytes that it takes.
    pub(super) fn extension(&self, format: Format) -> Option<(Pair, u32)> {
        let width = self.steps.width;
        let opcode = match (format, width.lane_bytes) {
            (Format::I8, 4) => Pair(VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128),
            (Format::U8, 4) => Pair(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128),
            (Format::I8, 2) => Pair(VEX_Vpmovsxbw_ymm_xmmm128, EVEX_Vpmovsxbw_zmm_k1z_ymmm256),
            (Format::U8, 2) => Pair(VEX_Vpmovzxbw_ymm_xmmm128, EVEX_Vpmovzxbw_zmm_k1z_ymmm256),
            (Format::I16, 4) => Pair(VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256),
            (Format::U16, 4) => Pair(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256),
            (Format::F16, _) => FROM_HALF,
            _ => return None,
        };
        Some((opcode, (width.lanes() * format.size()) as u32))
    }

    /// It may go through the scratch register. The step's argument, if `is_offset`, is added to it.
    fn address(&mut self, step: &Step, place: At, is_offset: bool) -> MemoryOperand {
        let At { operand, stride, offset } = place;
        if self.steps.pointers.get(operand as usize).is_some_and(|pointer| pointer.is_in_step) {
            return indexed(self.row(operand), ROW_OFFSET, 1, offset);
        }
        let is_scale = matches!(stride, 0 | 1 | 2 | 4 | 8);
        let base = if is_offset || !is_scale {
            if is_offset {
                let bytes = self.register(step.args[0]);
                self.asm.op2(Pair(VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm), SCRATCH, bytes.xmm());
            } else {
                self.asm.op3(Imul_r64_rm64_imm32, SCRATCH, POSITION, stride);
            }
            match self.pointers[operand as usize] {
                Row::Register(row) if !is_offset => return indexed(row, SCRATCH, 1, offset),
                Row::Register(row) => self.asm.op2(Add_r64_rm64, SCRATCH, row),
                Row::Memory(row) => self.asm.op2(Add_r64_rm64, SCRATCH, row),
            }
            SCRATCH
        } else {
            self.row(operand)
        };
        if is_scale && stride != 0 { indexed(base, POSITION, stride as usize, offset) } else { at(base, offset) }
    }

    pub(super) fn splat(&mut self, step: &Step, place: At, format: Format) {
        let (element, to) = (self.address(step, place, !step.args.is_empty()), self.result(step));
        self.asm.op2(BROADCAST[format.size().ilog2() as usize], to, element);
        if let Some((opcode, bytes)) = self.extension(format) {
            self.asm.op2(opcode, to, Assembler::start_of(to, bytes));
        }
    }

    pub(super) fn load(&mut self, step: &Step, place: At, format: Format) {
        let Some((opcode, _)) = self.extension(format) else {
            return self.load_bytes(step, place, self.asm.width as u32);
        };
        let (from, to) = (self.address(step, place, !step.args.is_empty()), self.result(step));
        self.asm.op2(opcode, to, from);
    }

    pub(super) fn load_bytes(&mut self, step: &Step, place: At, bytes: u32) {
        let from = self.address(step, place, !step.args.is_empty());
        // Memory stays as it is until the body's stores, so a value that they do not need can be left there.
        let can_wait = from.base != SCRATCH && from.index != SCRATCH && !self.registers.is_stored(step.to);
        if can_wait && bytes as usize == self.asm.width {
            return self.registers.define_in_memory(step.to, from);
        }
        let opcode = match bytes {
            8 => Pair(VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64),
            16 => Pair(VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128),
            32 => Pair(LOAD.0, EVEX_Vmovups_ymm_k1z_ymmm256),
            _ => LOAD,
        };
        let to = self.result(step);
        self.asm.op2(opcode, Assembler::start_of(to, bytes), from);
    }

    pub(super) fn load_halves(&mut self, step: &Step, place: At, gap: i32) {
        let (from, to) = (self.address(step, place, false), self.result(step));
        self.asm.op2(VEX_Vmovups_xmm_xmmm128, to.xmm(), from);
        self.asm.op4(JOIN_HALVES, to, to, beyond(from, gap as usize), 1u8);
    }

    pub(super) fn prefetch(&mut self, step: &Step, place: At) {
        let line = self.address(step, place, false);
        // From far ahead, a register tile's next rows would push its present ones out of the first level.
        let is_far = self.steps.is_register_tile && (place.offset >= 16 << 10 || place.stride == 0);
        self.asm.op1(if is_far { Prefetcht1_m8 } else { Prefetcht0_m8 }, line);
    }

    pub(super) fn store(&mut self, step: &Step, place: At, bytes: u32, bypasses_cache: bool) {
        let (value, to) = (self.register(step.args[0]), self.address(step, place, false));
        let opcode = match (bytes, bypasses_cache) {
            (8, _) => Pair(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm),
            (16, false) => Pair(VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm),
            (16, true) => Pair(VEX_Vmovntps_m128_xmm, EVEX_Vmovntps_m128_xmm),
            (32, false) => Pair(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_ymmm256_k1z_ymm),
            (32, true) => Pair(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m256_ymm),
            (_, false) => Pair(INVALID, EVEX_Vmovups_zmmm512_k1z_zmm),
            (_, true) => Pair(INVALID, EVEX_Vmovntps_m512_zmm),
        };
        self.asm.op2(opcode, to, Assembler::start_of(value, bytes));
    }

    pub(super) fn store_lane(&mut self, step: &Step, place: At, bytes: u32, lane: u8) {
        let (value, to) = (self.register(step.args[0]).xmm(), self.address(step, place, false));
        let opcode = match bytes {
            4 if lane == 0 => return self.asm.op2(Pair(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm), to, value),
            8 if lane == 0 => return self.asm.op2(Pair(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm), to, value),
            1 => Pair(VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8),
            2 => Pair(VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8),
            4 => Pair(VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8),
            _ => Pair(VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8),
        };
        self.asm.op3(opcode, to, value, lane);
    }
}
