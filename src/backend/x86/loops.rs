//! Loops, operand pointers and the stack frame.

use iced_x86::{Code, Register};

use super::assembler::{Label, at, indexed, pooled};
use super::registers::Registers;
use super::{ARGS, Emitter, LIMIT, POINTERS, POSITION, ROW_OFFSET, ROWS_LEFT, RUN, Row, SCRATCH};
use crate::backend::steps::{Loop, Pointer, Step, Steps};
use crate::backend::{address_of, row_stride_of};

const PAGE: usize = 4096;
/// The pointer registers that belong to the caller.
const CALLEE_SAVED: &[Register] = POINTERS.split_at(3).1;

/// The operands of the innermost loop get the registers first.
pub(super) fn place_pointers(steps: &Steps, registers: &mut Registers) -> Vec<Row> {
    if steps.pointers.is_empty() {
        return vec![Row::Register(ARGS)];
    }
    let mut rows: Vec<_> =
        (0..steps.pointers.len() as u32).map(|operand| Row::Memory(at(ARGS, address_of(operand)))).collect();
    let mut free = POINTERS.into_iter().filter(|&register| register != ROW_OFFSET || steps.row_offset().is_none());
    for is_hot in [true, false] {
        let moving = rows.iter_mut().zip(&steps.pointers).filter(|(_, own)| own.has_rows && own.is_hot == is_hot);
        for (row, _) in moving {
            *row = free.next().map_or_else(|| Row::Memory(registers.reserve(8)), Row::Register);
        }
    }
    rows
}

impl Emitter<'_> {
    /// A register that holds the operand's address in this row. It may be the scratch register.
    pub(super) fn row(&mut self, operand: u32) -> Register {
        match self.pointers[operand as usize] {
            Row::Register(register) => register,
            Row::Memory(memory) => {
                self.asm.op2(Code::Mov_r64_rm64, SCRATCH, memory);
                SCRATCH
            }
        }
    }

    /// Sets each moving operand's pointer from a packed value, or adds one to it.
    fn update_pointers(&mut self, packed: fn(u32) -> i32, to_register: Code, to_memory: Code) {
        let changes =
            |pointer: &Pointer| pointer.has_rows && (to_register == Code::Mov_r64_rm64 || !pointer.is_in_step);
        for (operand, _) in (0..).zip(&self.steps.pointers).filter(|(_, pointer)| changes(pointer)) {
            match self.pointers[operand as usize] {
                Row::Register(register) => self.asm.op2(to_register, register, at(ARGS, packed(operand))),
                Row::Memory(memory) => {
                    self.asm.op2(Code::Mov_r64_rm64, SCRATCH, at(ARGS, packed(operand)));
                    self.asm.op2(to_memory, memory, SCRATCH);
                }
            }
        }
    }

    fn lanes(&self) -> i32 {
        self.steps.width.lanes() as i32
    }

    /// Sets `to`, and the flags, to the bytes from the start of the row to the next boundary of whole vectors.
    fn misalignment(&mut self, to: Register, operand: u32, element_size: usize) {
        let row = self.row(operand);
        self.asm.op2(Code::Mov_r64_rm64, to, row);
        self.asm.op1(Code::Neg_rm64, to);
        self.asm.op2(Code::And_rm64_imm32, to, self.lanes() * element_size as i32 - 1);
    }

    /// `steps` start with this loop.
    pub(super) fn begin(&mut self, kind: Loop, steps: &[Step]) {
        let skip = match kind {
            Loop::Rows => {
                self.asm.op2(Code::Mov_r64_rm64, ROWS_LEFT, self.rows);
                self.update_pointers(address_of, Code::Mov_r64_rm64, Code::Mov_rm64_r64);
                if self.steps.row_offset().is_some() {
                    self.asm.op2(Code::Xor_r64_rm64, ROW_OFFSET, ROW_OFFSET);
                }
                None
            }
            Loop::Head { operand, format } => {
                self.misalignment(LIMIT, operand, format.size());
                Some(self.asm.jump_forward(Code::Je_rel32_64))
            }
            Loop::Wide(elements) => {
                self.asm.op2(Code::Lea_r64_m, LIMIT, at(RUN, -(elements as i32)));
                self.asm.op2(Code::Cmp_r64_rm64, POSITION, LIMIT);
                Some(self.asm.jump_forward(Code::Jg_rel32_64))
            }
            Loop::Narrow => {
                self.asm.op2(Code::Cmp_r64_rm64, POSITION, RUN);
                Some(self.asm.jump_forward(Code::Jge_rel32_64))
            }
        };
        if matches!(kind, Loop::Rows | Loop::Wide(_)) {
            self.registers.hold_invariants(&mut self.asm, steps);
        }
        self.loops.push((self.asm.position(), skip));
        if kind == Loop::Narrow {
            self.asm.op2(Code::Xor_r32_rm32, Register::EAX, Register::EAX);
            self.asm.op2(Code::Lea_r64_m, LIMIT, at(RUN, -self.lanes()));
            self.asm.op2(Code::Sub_r64_rm64, LIMIT, POSITION);
            self.asm.op2(Code::Cmovg_r64_rm64, LIMIT, SCRATCH);
            self.asm.op2(Code::Add_r64_rm64, POSITION, LIMIT);
        }
    }

    pub(super) fn end(&mut self, kind: Loop) {
        let Some((top, skip)) = self.loops.pop() else { return };
        self.registers.release_invariants();
        match kind {
            Loop::Rows => {
                self.update_pointers(row_stride_of, Code::Add_r64_rm64, Code::Add_rm64_r64);
                if let Some(operand) = self.steps.row_offset() {
                    self.asm.op2(Code::Add_r64_rm64, ROW_OFFSET, at(ARGS, row_stride_of(operand)));
                }
                self.asm.op1(Code::Dec_rm64, ROWS_LEFT);
                self.asm.jump(Code::Jne_rel32_64, top);
            }
            Loop::Head { format, .. } => {
                self.asm.op2(Code::Shr_rm64_imm8, LIMIT, format.size().ilog2() as u8);
                self.asm.op2(Code::Mov_r64_rm64, POSITION, LIMIT);
            }
            Loop::Wide(elements) => {
                self.asm.op2(Code::Add_rm64_imm32, POSITION, elements as i32);
                self.asm.op2(Code::Cmp_r64_rm64, POSITION, LIMIT);
                self.asm.jump(Code::Jle_rel32_64, top);
            }
            Loop::Narrow => {
                self.asm.op2(Code::Add_rm64_imm32, POSITION, self.lanes());
                self.asm.op2(Code::Cmp_r64_rm64, POSITION, RUN);
                self.asm.jump(Code::Jl_rel32_64, top);
            }
        }
        if let Some(skip) = skip {
            self.asm.land(skip);
        }
    }

    /// Reads a window of zeros followed by ones, which starts one lane earlier for each stale one.
    pub(super) fn fresh(&mut self, step: &Step) {
        let to = self.result(step);
        let vector = if to.is_mask() { self.temporary() } else { to };
        self.asm.op2(Code::Lea_r64_m, SCRATCH, pooled(self.fresh_masks + self.asm.width));
        self.asm.copy(vector, indexed(SCRATCH, LIMIT, 4, 0).into());
        if to.is_mask() {
            self.asm.op2(Code::EVEX_Vpmovd2m_kr_zmm, to, vector);
        }
    }

    /// Emits the epilogue, the cold code and the prologue.
    pub(super) fn frame(&mut self, to_prologue: Label, body: usize) {
        let in_use = |register: &&Register| {
            self.pointers.iter().any(|pointer| matches!(pointer, Row::Register(own) if own == *register))
                || (**register == ROW_OFFSET && self.steps.row_offset().is_some())
        };
        let saved: Vec<Register> = CALLEE_SAVED.iter().filter(in_use).copied().collect();
        let callers_stack = self.registers.reserve(8);
        if !self.steps.pointers.is_empty() {
            self.asm.op0(Code::VEX_Vzeroupper);
        }
        self.asm.op2(Code::Mov_r64_rm64, Register::RSP, callers_stack);
        saved.iter().rev().for_each(|&register| self.asm.op1(Code::Pop_r64, register));
        self.asm.op0(Code::Retnq);

        self.cold_calls();

        self.asm.land(to_prologue);
        saved.iter().for_each(|&register| self.asm.op1(Code::Push_r64, register));
        self.asm.op2(Code::Mov_r64_rm64, SCRATCH, Register::RSP);
        self.asm.op2(Code::And_rm64_imm32, Register::RSP, -64);
        // A page at a time, so that a large frame cannot step over the stack's guard page.
        let size = self.registers.frame_size().next_multiple_of(64);
        for start in (0..size).step_by(PAGE / 2) {
            self.asm.op2(Code::Sub_rm64_imm32, Register::RSP, (size - start).min(PAGE / 2) as i32);
            self.asm.op2(Code::Mov_rm64_r64, at(Register::RSP, 0), SCRATCH);
        }
        self.asm.op2(Code::Mov_rm64_r64, callers_stack, SCRATCH);
        self.asm.op2(Code::Mov_rm64_r64, self.rows, ROWS_LEFT);
        self.asm.jump(Code::Jmp_rel32_64, body);
    }
}
