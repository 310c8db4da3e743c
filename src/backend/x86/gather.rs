//! Gathers, with one load for each lane. On most CPUs that is no slower than a gather instruction, on some it is much
//! faster, and it serves every format.

use iced_x86::Code::*;
use iced_x86::{MemoryOperand, Register};
use smallvec::SmallVec;

use super::assembler::{Assembler, Vector, at, beyond, indexed};
use super::memory::BROADCAST;
use super::opcodes::JOIN_HALVES;
use super::{Emitter, Row, SCRATCH};
use crate::backend::steps::Step;
use crate::ir::lane::{Format, Ty};

impl Emitter<'_> {
    pub(super) fn gather(&mut self, step: &Step, table: Option<u32>, format: Format, from: Ty) {
        let (width, size, place_bytes) = (self.asm.width, format.size(), from.bits() as usize / 8);
        let places = *self.gather_space.get_or_insert_with(|| self.registers.reserve(2 * width));
        for (part, &arg) in step.args.iter().enumerate() {
            let vector = self.register(arg);
            self.asm.store(beyond(places, part * width), vector);
        }
        // The elements are collected in pieces, with instructions that have no encoding for the upper registers.
        let (lanes, per_piece) = (step.args.len() * width / place_bytes, if size >= 4 { 32 } else { 16 } / size);
        let pieces: SmallVec<[Vector; 2]> =
            (0..lanes.div_ceil(per_piece)).map(|_| self.registers.low_temporary(&mut self.asm)).collect();
        let next = self.registers.low_temporary(&mut self.asm).ymm();
        for lane in 0..lanes {
            let element = self.element(beyond(places, lane * place_bytes), from, table, size);
            let (piece, slot) = (pieces[lane / per_piece], (lane % per_piece) as u8);
            let broadcast = BROADCAST[size.ilog2() as usize].0;
            match size {
                _ if slot == 0 => self.asm.op2(broadcast, piece.ymm(), element),
                1 => self.asm.op4(VEX_Vpinsrb_xmm_xmm_r32m8_imm8, piece.xmm(), piece.xmm(), element, slot),
                2 => self.asm.op4(VEX_Vpinsrw_xmm_xmm_r32m16_imm8, piece.xmm(), piece.xmm(), element, slot),
                // A broadcast takes only a load port, and a blend any of the others.
                _ => {
                    let words = if size == 8 { 0b11u8 << (2 * slot) } else { 1 << slot };
                    self.asm.op2(broadcast, next, element);
                    self.asm.op4(VEX_Vblendps_ymm_ymm_ymmm256_imm8, piece.ymm(), piece.ymm(), next, words);
                }
            }
        }
        let to = self.registers.assign(step.to, pieces[0]);
        match pieces.get(1) {
            Some(upper) if size >= 4 => self.asm.op4(JOIN_HALVES, to, to, upper.ymm(), 1u8),
            Some(upper) => self.asm.op4(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, to.ymm(), to.ymm(), upper.xmm(), 1u8),
            None => {}
        }
        if let Some((opcode, bytes)) = self.extension(format) {
            self.asm.op2(opcode, to, Assembler::start_of(to, bytes));
        }
    }

    /// Where the element is whose place, or address, is in `slot`.
    fn element(&mut self, slot: MemoryOperand, from: Ty, table: Option<u32>, size: usize) -> MemoryOperand {
        match from {
            Ty::I32 => self.asm.op2(Mov_r32_rm32, Register::EAX, slot),
            _ => self.asm.op2(Mov_r64_rm64, SCRATCH, slot),
        }
        match table.map(|operand| self.pointers[operand as usize]) {
            Some(Row::Register(row)) => return indexed(row, SCRATCH, size, 0),
            Some(Row::Memory(row)) => {
                self.asm.op2(Shl_rm64_imm8, SCRATCH, size.ilog2() as u8);
                self.asm.op2(Add_r64_rm64, SCRATCH, row);
            }
            None => {}
        }
        at(SCRATCH, 0)
    }
}
