//! Loads, stores and gathers. None touches a byte outside its elements.

use iced_x86::Code::*;
use iced_x86::{MemoryOperand, Register};

use super::assembler::{LOAD, Pair, STORE, Vector, at, beyond, indexed};
use super::primitives::{FROM_HALF, HIGH_HALF, JOIN_HALVES, MIDDLE_EXCHANGED, NEAREST, TO_HALF};
use super::{Emitter, POSITION, Pointer, SCRATCH};
use crate::backend::steps::Step;
use crate::lane::Format;

const BROADCAST_32: Pair = Pair(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
const BROADCAST_64: Pair = Pair(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64);
const BROADCAST_16: Pair = Pair(VEX_Vpbroadcastw_xmm_xmmm16, VEX_Vpbroadcastw_ymm_xmmm16);

/// Reads a vector's worth of elements. A narrow format may also come from the start of a register.
fn extending_load(format: Format) -> Pair {
    match format {
        Format::I8 => Pair(VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128),
        Format::U8 => Pair(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128),
        Format::I16 => Pair(VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256),
        Format::U16 => Pair(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256),
        Format::F16 => FROM_HALF,
        Format::Bits32 | Format::Bits64 => LOAD,
    }
}

pub(super) fn elements(row: Register, format: Format, ahead: u32) -> MemoryOperand {
    indexed(row, POSITION, format.size(), (ahead as usize * format.size()) as i32)
}

impl Emitter<'_> {
    pub(super) fn splat(&mut self, step: &Step, operand: u32, format: Format) {
        let (to, element) = (self.result(step), at(self.row(operand), 0));
        match format.size() {
            8 => self.asm.op2(BROADCAST_64, to, element),
            4 => self.asm.op2(BROADCAST_32, to, element),
            2 => {
                self.asm.op2(BROADCAST_16, self.asm.half(to), element);
                self.asm.op2(extending_load(format), to, self.asm.half(to));
            }
            _ => {
                self.asm.op2(VEX_Vpbroadcastb_xmm_xmmm8, to.xmm(), element);
                self.asm.op2(extending_load(format), to, to.xmm());
            }
        }
    }

    pub(super) fn load_operand(&mut self, step: &Step, operand: u32, format: Format, ahead: u32) {
        // Memory stays as it is until the body's stores, so a value that they do not need can be left there.
        let is_plain = matches!(format, Format::Bits32 | Format::Bits64) && !self.registers.is_stored(step.to);
        if let (true, Pointer::Register(row)) = (is_plain, self.pointers[operand as usize]) {
            return self.registers.define_in_memory(step.to, elements(row, format, ahead));
        }
        let (to, row) = (self.result(step), self.row(operand));
        self.asm.op2(extending_load(format), to, elements(row, format, ahead));
    }

    /// The second load starts one element early, so that it ends on the last one that is wanted.
    pub(super) fn load_alternate(&mut self, step: &Step, operand: u32, ahead: u32) {
        let (to, first) = (self.result(step), elements(self.row(operand), Format::Bits64, ahead));
        self.asm.copy(to, first.into());
        self.asm.op4(VEX_Vshufps_ymm_ymm_ymmm256_imm8, to, to, beyond(first, self.asm.width - 4), 0b11_01_10_00u8);
        self.asm.op3(VEX_Vpermq_ymm_ymmm256_imm8, to, to, MIDDLE_EXCHANGED);
    }

    pub(super) fn prefetch(&mut self, operand: u32, format: Format, ahead: u32) {
        let line = beyond(elements(self.row(operand), format, 0), ahead as usize);
        self.asm.op1(Prefetcht0_m8, line);
    }

    pub(super) fn load_via(&mut self, step: &Step, format: Format, ahead: u32) {
        let (address, to) = (self.register(step.args[0]), self.result(step));
        self.asm.op2(VEX_Vmovq_rm64_xmm, SCRATCH, address.xmm());
        self.asm.op2(extending_load(format), to, elements(SCRATCH, format, ahead));
    }

    /// One load for each lane, which on most CPUs is no slower than a gather instruction, and serves every format.
    pub(super) fn gather(&mut self, step: &Step, format: Format) {
        let width = self.asm.width;
        let addresses = *self.gather_space.get_or_insert_with(|| self.registers.reserve(2 * width));
        for (part, &arg) in step.args.iter().enumerate() {
            let vector = self.register(arg);
            self.asm.op2(STORE, beyond(addresses, part * width), vector);
        }
        let lanes = step.args.len() * width / 8;
        if format.size() >= 4 && !self.asm.is_512() {
            // A broadcast takes only a load port, and a blend any of the others.
            let (broadcast, slots) = if format.size() == 8 { (BROADCAST_64, 0b11u8) } else { (BROADCAST_32, 1) };
            let (to, next) = (self.result(step), self.temporary());
            for lane in 0..lanes {
                self.asm.op2(Mov_r64_rm64, SCRATCH, beyond(addresses, 8 * lane));
                self.asm.op2(broadcast, if lane == 0 { to } else { next }, at(SCRATCH, 0));
                if lane > 0 {
                    self.asm.op4(VEX_Vblendps_ymm_ymm_ymmm256_imm8, to, to, next, slots << (lane * format.size() / 4));
                }
            }
            return;
        }
        let (insert, per_block) = match format.size() {
            1 => (VEX_Vpinsrb_xmm_xmm_r32m8_imm8, 16),
            2 => (VEX_Vpinsrw_xmm_xmm_r32m16_imm8, 8),
            4 => (VEX_Vpinsrd_xmm_xmm_rm32_imm8, 4),
            _ => (VEX_Vpinsrq_xmm_xmm_rm64_imm8, 2),
        };
        let blocks: Vec<Vector> = (0..lanes.div_ceil(per_block))
            .map(|block| if block == 0 { self.result(step) } else { self.temporary() })
            .collect();
        for lane in 0..lanes {
            let block = blocks[lane / per_block].xmm();
            if lane % per_block == 0 {
                self.asm.op3(VEX_Vpxor_xmm_xmm_xmmm128, block, block, block);
            }
            self.asm.op2(Mov_r64_rm64, SCRATCH, beyond(addresses, 8 * lane));
            self.asm.op4(insert, block, block, at(SCRATCH, 0), (lane % per_block) as u8);
        }
        for pair in blocks.chunks_exact(2) {
            self.asm.op4(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, pair[0].ymm(), pair[0].ymm(), pair[1].xmm(), 1u8);
        }
        let to = blocks[0];
        match (format.size(), &blocks[..]) {
            (1, _) => self.asm.op2(extending_load(format), to, to.xmm()),
            (2, _) => self.asm.op2(extending_load(format), to, self.asm.half(to)),
            (_, [_, _, upper, _]) => self.asm.op4(JOIN_HALVES, to, to, upper.ymm(), 1u8),
            _ => {}
        }
    }

    pub(super) fn store(&mut self, step: &Step, operand: u32, format: Format, ahead: u32, streams: bool) {
        let mut value = self.register(step.args[0]);
        if step.args.len() > 1 {
            value = self.pack(step, format);
        }
        if format.size() * step.args.len() >= 4 {
            let opcode = if streams { Pair(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm) } else { STORE };
            let to = elements(self.row(operand), format, ahead);
            return self.asm.op2(opcode, to, value);
        }
        let packed = self.temporary();
        let (half, xmm) = (self.asm.half(packed), packed.xmm());
        match format {
            Format::F16 => self.asm.op3(TO_HALF, half, value, NEAREST),
            Format::I16 | Format::U16 if self.asm.is_512() => self.asm.op2(EVEX_Vpmovdw_ymmm256_k1z_zmm, half, value),
            _ if self.asm.is_512() => self.asm.op2(EVEX_Vpmovdb_xmmm128_k1z_zmm, xmm, value),
            // The packs saturate, which changes no value that is in its dtype's range.
            _ => {
                self.asm.op3(HIGH_HALF, half, value, 1u8);
                let to_16 =
                    if format == Format::U16 { VEX_Vpackusdw_xmm_xmm_xmmm128 } else { VEX_Vpackssdw_xmm_xmm_xmmm128 };
                self.asm.op3(to_16, xmm, value.xmm(), xmm);
                match format {
                    Format::I8 => self.asm.op3(VEX_Vpacksswb_xmm_xmm_xmmm128, xmm, xmm, xmm),
                    Format::U8 => self.asm.op3(VEX_Vpackuswb_xmm_xmm_xmmm128, xmm, xmm, xmm),
                    _ => {}
                }
            }
        }
        let to = elements(self.row(operand), format, ahead);
        match (format.size(), streams) {
            (1, _) => self.asm.op2(Pair(VEX_Vmovq_xmmm64_xmm, VEX_Vmovups_xmmm128_xmm), to, xmm),
            (_, false) => self.asm.op2(Pair(VEX_Vmovups_xmmm128_xmm, VEX_Vmovups_ymmm256_ymm), to, half),
            (_, true) => self.asm.op2(Pair(VEX_Vmovntps_m128_xmm, VEX_Vmovntps_m256_ymm), to, half),
        }
    }

    /// Two vectors of 16-bit elements, or four of 8-bit ones, as one. The packs work on each 128-bit half alone, so
    /// the pieces come out interleaved.
    fn pack(&mut self, step: &Step, format: Format) -> Vector {
        let to_16 = if format == Format::U16 { VEX_Vpackusdw_ymm_ymm_ymmm256 } else { VEX_Vpackssdw_ymm_ymm_ymmm256 };
        let pair = |this: &mut Self, first: usize| {
            let (a, b, packed) = (this.register(step.args[first]), this.source(step.args[first + 1]), this.temporary());
            this.asm.op3(to_16, packed, a, b);
            packed
        };
        let packed = pair(self, 0);
        if format.size() == 1 {
            let to_8 = if format == Format::U8 { VEX_Vpackuswb_ymm_ymm_ymmm256 } else { VEX_Vpacksswb_ymm_ymm_ymmm256 };
            let rest = pair(self, 2);
            self.asm.op3(to_8, packed, packed, rest);
        }
        self.asm.op3(VEX_Vpermq_ymm_ymmm256_imm8, packed, packed, MIDDLE_EXCHANGED);
        if format.size() == 1 {
            self.asm.op3(VEX_Vpshufd_ymm_ymmm256_imm8, packed, packed, MIDDLE_EXCHANGED);
        }
        packed
    }

    pub(super) fn store_first(&mut self, step: &Step, operand: u32, format: Format) {
        let mut value = self.register(step.args[0]).xmm();
        if format == Format::F16 {
            let half = self.temporary().xmm();
            self.asm.op3(VEX_Vcvtps2ph_xmmm64_xmm_imm8, half, value, NEAREST);
            value = half;
        }
        let to = at(self.row(operand), 0);
        match format.size() {
            1 => self.asm.op3(VEX_Vpextrb_r32m8_xmm_imm8, to, value, 0u8),
            2 => self.asm.op3(VEX_Vpextrw_r32m16_xmm_imm8, to, value, 0u8),
            4 => self.asm.op2(VEX_Vmovss_m32_xmm, to, value),
            _ => self.asm.op2(VEX_Vmovsd_m64_xmm, to, value),
        }
    }
}
