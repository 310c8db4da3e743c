//! Calls to routines, and to the host one lane at a time.
//!
//! They are out of line, and save and restore every register that the callee may change. So the loop pays only for a test and a branch that is
//! not taken, and the register allocator does not know that a call happens.

use cranelift_module::FuncId;
use iced_x86::Code::*;
use iced_x86::{MemoryOperand, Register};
use smallvec::SmallVec;

use super::Emitter;
use super::assembler::{Label, Operand, Vector, at, beyond};
use super::registers::{Set, members};
use crate::backend::steps::{Step, part_count};

const INTEGER_ARGS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Windows gives each of the first four arguments a register by its position, and every argument a word on the stack.
const WINDOWS_ARGS: [Register; 4] = [Register::RCX, Register::RDX, Register::R8, Register::R9];
/// What a call to the host needs below the frame. It keeps the stack aligned.
const OUTGOING_BYTES: usize = if cfg!(windows) { 8 * INTEGER_ARGS.len() } else { 0 };
/// The lane that is being called for. The host keeps it.
const LANE: Register = Register::RBX;
const OTHERS_TO_SAVE: [Register; 3] = [Register::R10, Register::R11, LANE];

/// A call whose code is still to be written.
pub(super) struct Pending {
    kind: Kind,
    from: Label,
    back: usize,
    args: Vec<Operand>,
}

enum Kind {
    Host { callee: u32, result: MemoryOperand },
    Routine { routine: FuncId, results: SmallVec<[Vector; 2]> },
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, step: &Step, callee: u32) {
        let result = self.registers.reserve(part_count(step.ty) * self.asm.width);
        for (part, value) in step.results().enumerate() {
            self.registers.define_in_memory(value, beyond(result, part * self.asm.width));
        }
        let args = step.args.iter().map(|&arg| self.registers.location(arg)).collect();
        let from = self.asm.jump_forward(Jmp_rel32_64);
        self.calls.push(Pending { kind: Kind::Host { callee, result }, from, back: self.asm.position(), args });
    }

    pub(super) fn patch(&mut self, step: &Step, routine: u32) {
        let (args, guard) = (&step.args[..step.args.len() - 1], step.args[step.args.len() - 1]);
        // The routine takes its arguments from wherever they are, and there may be more of them than registers.
        self.registers.unlock_all_but(&[args[0], args[1], guard]);
        let guard = self.register(guard);
        let results: SmallVec<[Vector; 2]> = step
            .results()
            .zip(args)
            .map(|(to, &usual)| self.registers.overwritable(&mut self.asm, usual, to))
            .collect();
        match guard.is_mask() {
            true => self.asm.op2(if step.ty.is_64() { VEX_Kortestb_kr_kr } else { VEX_Kortestw_kr_kr }, guard, guard),
            false => self.asm.op2(VEX_Vtestps_ymm_ymmm256, guard, guard),
        }
        let args = args.iter().map(|&arg| self.registers.location(arg)).collect();
        let (kind, from) = (
            Kind::Routine { routine: self.links.routines[routine as usize].id, results },
            self.asm.jump_forward(Jne_rel32_64),
        );
        self.calls.push(Pending { kind, from, back: self.asm.position(), args });
    }

    /// The first register carries arguments from memory.
    pub(super) fn clobbered_by_calls(&self) -> Set {
        let by_host = if self.callees.is_empty() { 1 } else { Set::MAX };
        self.links.routines.iter().fold(by_host, |set, routine| set | routine.clobbers)
    }

    pub(super) fn cold_calls(&mut self) {
        let Some(most_args) = self.calls.iter().map(|call| call.args.len()).max() else { return };
        let (width, used): (usize, Vec<Vector>) =
            (self.asm.width, members(self.registers.used() & self.clobbered_by_calls()).collect());
        let vectors = self.registers.reserve((used.len() + most_args.max(1)) * width);
        let integers = self.registers.reserve(2 * 64);
        let saved = |register: Vector| beyond(vectors, used.partition_point(|other| other.0 < register.0) * width);
        let arguments = beyond(vectors, used.len() * width);

        // Two subroutines, in which the return address lies between the stack pointer and the frame.
        let [save, restore] = [true, false].map(|saves| {
            let start = self.asm.position();
            for &register in &used {
                let slot = beyond(saved(register), 8);
                if saves { self.asm.store(slot, register) } else { self.asm.copy(register, slot.into()) }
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
            self.asm.land(call.from);
            self.asm.jump(Call_rel32_64, save);
            // Those in registers go first, since the others pass through one.
            let mut args: Vec<_> = call.args.into_iter().enumerate().collect();
            args.sort_by_key(|(_, arg)| !matches!(arg, Operand::Vector(_)));
            for (index, arg) in args {
                let register = if let Operand::Vector(register) = arg { register } else { Vector(0) };
                self.asm.copy(register, arg);
                self.asm.store(beyond(arguments, index * width), register);
            }
            let results = match call.kind {
                Kind::Host { callee, result } => {
                    self.call_each_lane(callee as usize, arguments, result);
                    SmallVec::new()
                }
                Kind::Routine { routine, results } => {
                    self.asm.op2(Lea_r64_m, Register::RDI, arguments);
                    self.call_function(routine);
                    results
                }
            };
            self.asm.jump(Call_rel32_64, restore);
            for (part, result) in results.into_iter().enumerate() {
                self.asm.copy(result, beyond(arguments, part * width).into());
            }
            self.asm.jump(Jmp_rel32_64, call.back);
        }
    }

    fn call_function(&mut self, function: FuncId) {
        self.relocations.push((self.asm.load_address(Register::RAX), function));
        self.asm.op1(Call_rm64, Register::RAX);
    }

    fn call_each_lane(&mut self, index: usize, arguments: MemoryOperand, result: MemoryOperand) {
        let (callee, width) = (&self.callees[index], self.asm.width);
        // The host may use SSE, which is slow while the upper halves are in use.
        self.asm.op0(VEX_Vzeroupper);
        self.asm.op2(Xor_r32_rm32, Register::EBX, Register::EBX);
        self.move_stack(Sub_rm64_imm32);
        let top = self.asm.position();
        let in_lane = |memory: MemoryOperand, bits: u32| MemoryOperand {
            index: LANE,
            scale: bits / 8,
            ..beyond(memory, OUTGOING_BYTES)
        };
        let (mut offset, mut floats, mut integers) = (0, (0..).map(Vector), INTEGER_ARGS.into_iter());
        for (position, param) in callee.params.iter().enumerate() {
            let value = in_lane(beyond(arguments, offset), param.bits());
            offset += width * param.bits() as usize / 32;
            let is_stacked = cfg!(windows) && position >= WINDOWS_ARGS.len();
            let is_float = param.is_float() && !is_stacked;
            let register = match (cfg!(windows), is_float) {
                (false, true) => floats.next().map(Vector::xmm),
                (false, false) => integers.next(),
                (true, true) => floats.clone().nth(position).map(Vector::xmm),
                (true, false) => Some(WINDOWS_ARGS.get(position).copied().unwrap_or(Register::RAX)),
            };
            let opcode = match (is_float, param.is_64()) {
                (true, false) => VEX_Vmovss_xmm_m32,
                (true, true) => VEX_Vmovsd_xmm_m64,
                (false, false) => Movsxd_r64_rm32,
                (false, true) => Mov_r64_rm64,
            };
            self.asm.op2(opcode, register.expect("a symbol has six arguments at most"), value);
            if is_stacked {
                self.asm.op2(Mov_rm64_r64, at(Register::RSP, 8 * position as i32), Register::RAX);
            }
        }
        self.call_function(self.links.callees[index]);
        let (opcode, register) = match (callee.result.is_float(), callee.result.is_64()) {
            (true, false) => (VEX_Vmovss_m32_xmm, Register::XMM0),
            (true, true) => (VEX_Vmovsd_m64_xmm, Register::XMM0),
            (false, false) => (Mov_rm32_r32, Register::EAX),
            (false, true) => (Mov_rm64_r64, Register::RAX),
        };
        self.asm.op2(opcode, in_lane(result, callee.result.bits()), register);
        self.asm.op1(Inc_rm64, LANE);
        self.asm.op2(Cmp_rm64_imm32, LANE, width as i32 / 4);
        self.asm.jump(Jl_rel32_64, top);
        self.move_stack(Add_rm64_imm32);
    }

    fn move_stack(&mut self, opcode: iced_x86::Code) {
        if OUTGOING_BYTES != 0 {
            self.asm.op2(opcode, Register::RSP, OUTGOING_BYTES as i32);
        }
    }
}
