//! Calls to the host, one lane at a time.
//!
//! They are out of line, and save and restore every register. So the loop pays only for a test and a branch that is
//! not taken, and the register allocator does not know that a call happens.

use iced_x86::Code::*;
use iced_x86::{MemoryOperand, Register};

use super::Emitter;
use super::assembler::{LOAD, Label, Operand, STORE, Vector, beyond};
use super::registers::COUNT;
use crate::backend::steps::{Step, part_count};

const INTEGER_ARGS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// The lane that is being called for. The host keeps it.
const LANE: Register = Register::RBX;
const OTHERS_TO_SAVE: [Register; 3] = [Register::R10, Register::R11, LANE];

/// A call whose code is still to be written.
pub(super) struct Pending {
    callee: u32,
    from: Label,
    back: usize,
    args: Vec<Operand>,
    result: MemoryOperand,
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, step: &Step, callee: u32, guarded: bool) {
        let args = &step.args[..step.args.len() - usize::from(guarded)];
        if guarded {
            let guard = self.register(step.args[args.len()]);
            if self.asm.is_512() {
                self.asm.op2(EVEX_Vpmovd2m_kr_zmm, Register::K1, guard);
                self.asm.op2(VEX_Kortestw_kr_kr, Register::K1, Register::K1);
            } else {
                self.asm.op2(VEX_Vtestps_ymm_ymmm256, guard, guard);
            }
        }
        let from = self.asm.jump_forward(if guarded { Jne_rel32_64 } else { Jmp_rel32_64 });
        let parts = part_count(step.ty);
        let result = self.registers.reserve(parts * self.asm.width);
        (0..parts).for_each(|part| {
            self.registers.define_in_memory(step.to + part as u32, beyond(result, part * self.asm.width))
        });
        let args = args.iter().map(|&arg| self.registers.location(arg)).collect();
        self.calls.push(Pending { callee, from, back: self.asm.position(), args, result });
    }

    pub(super) fn cold_calls(&mut self) {
        let Some(most_args) = self.calls.iter().map(|call| call.args.len()).max() else { return };
        let width = self.asm.width;
        let vectors = self.registers.reserve((COUNT + most_args.max(1)) * width);
        let integers = self.registers.reserve(2 * 64);
        let (saved, arguments) =
            (|register: Vector| beyond(vectors, usize::from(register.0) * width), beyond(vectors, COUNT * width));

        // Two subroutines, in which the return address lies between the stack pointer and the frame.
        let [save, restore] = [true, false].map(|saves| {
            let start = self.asm.position();
            for register in (0..COUNT as u8).map(Vector) {
                let slot = beyond(saved(register), 8);
                if saves { self.asm.op2(STORE, slot, register) } else { self.asm.op2(LOAD, register, slot) }
            }
            for (index, register) in INTEGER_ARGS.into_iter().chain(OTHERS_TO_SAVE).enumerate() {
                let slot = beyond(integers, 8 * index + 8);
                if saves {
                    self.asm.op2(Mov_rm64_r64, slot, register)
                } else {
                    self.asm.op2(Mov_r64_rm64, register, slot)
                }
            }
            self.asm.op0(Retnq);
            start
        });

        for call in std::mem::take(&mut self.calls) {
            let callee = &self.strip.code.callees[call.callee as usize];
            self.asm.land(call.from);
            self.asm.jump(Call_rel32_64, save);
            for (index, arg) in call.args.iter().enumerate() {
                self.asm
                    .copy(Vector(0), if let Operand::Vector(register) = arg { saved(*register).into() } else { *arg });
                self.asm.op2(STORE, beyond(arguments, index * width), Vector(0));
            }
            // The host may use SSE, which is slow while the upper halves are in use.
            self.asm.op0(VEX_Vzeroupper);
            self.asm.op2(Xor_r32_rm32, Register::EBX, Register::EBX);
            let top = self.asm.position();
            let in_lane = |memory: MemoryOperand, bits: u32| MemoryOperand { index: LANE, scale: bits / 8, ..memory };
            let (mut offset, mut floats, mut integers) = (0, (0..).map(Vector), INTEGER_ARGS.into_iter());
            for param in &callee.params {
                let value = in_lane(beyond(arguments, offset), param.bits());
                offset += width * param.bits() as usize / 32;
                let register = if param.is_float() { floats.next().map(Vector::xmm) } else { integers.next() };
                let opcode = match (param.is_float(), param.is_64()) {
                    (true, false) => VEX_Vmovss_xmm_m32,
                    (true, true) => VEX_Vmovsd_xmm_m64,
                    (false, false) => Movsxd_r64_rm32,
                    (false, true) => Mov_r64_rm64,
                };
                self.asm.op2(opcode, register.expect("a symbol has six arguments at most"), value);
            }
            self.relocations.push((self.asm.load_address(Register::RAX), call.callee));
            self.asm.op1(Call_rm64, Register::RAX);
            let (opcode, register) = match (callee.result.is_float(), callee.result.is_64()) {
                (true, false) => (VEX_Vmovss_m32_xmm, Register::XMM0),
                (true, true) => (VEX_Vmovsd_m64_xmm, Register::XMM0),
                (false, false) => (Mov_rm32_r32, Register::EAX),
                (false, true) => (Mov_rm64_r64, Register::RAX),
            };
            self.asm.op2(opcode, in_lane(call.result, callee.result.bits()), register);
            self.asm.op1(Inc_rm64, LANE);
            self.asm.op2(Cmp_rm64_imm32, LANE, width as i32 / 4);
            self.asm.jump(Jl_rel32_64, top);
            self.asm.jump(Call_rel32_64, restore);
            self.asm.jump(Jmp_rel32_64, call.back);
        }
    }
}
