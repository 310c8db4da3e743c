//! Emits a strip for AVX2 or AVX-512, which Cranelift's 128-bit vectors cannot reach.
//!
//! The code is a System V function of `(args, rows, run)`, called by a packed entry that Cranelift compiles. Its bytes
//! are a jump, the constants, the loops, and then whatever is cold: calls to the host, and the prologue, which comes
//! last because it needs the size of the frame.

mod assembler;
mod calls;
mod link;
mod loops;
mod memory;
mod primitives;
mod registers;
mod words;

use iced_x86::{MemoryOperand, Register};

pub(super) use link::define;

use self::assembler::{Assembler, Label};
use self::registers::Registers;
use super::steps::{Action, Step, Steps};
use super::{Isa, Variant};
use crate::error::Result;
use crate::lower::Strip;

const ARGS: Register = Register::RDI;
const ROWS_LEFT: Register = Register::RSI;
const RUN: Register = Register::RDX;
/// The place along the run.
const POSITION: Register = Register::RCX;
/// The last position of a wide loop, or the negated count of stale lanes in a narrow one.
const LIMIT: Register = Register::R8;
const SCRATCH: Register = Register::RAX;
const POINTERS: [Register; 9] = {
    use Register::*;
    [R9, R10, R11, RBX, RBP, R12, R13, R14, R15]
};

pub(super) struct Emitted {
    bytes: Vec<u8>,
    /// Where the instructions resume after the constants.
    code_start: usize,
    /// Where the address of each callee goes.
    relocations: Vec<(usize, u32)>,
}

/// Where an operand's address in the current row is kept.
#[derive(Clone, Copy)]
enum Pointer {
    Register(Register),
    Memory(MemoryOperand),
}

struct Emitter<'a> {
    asm: Assembler,
    strip: &'a Strip,
    variant: &'a Variant,
    lane_bytes: usize,
    registers: Registers,
    pointers: Vec<Pointer>,
    rows: MemoryOperand,
    /// Where a gather's addresses pass from vector to general registers.
    gather_space: Option<MemoryOperand>,
    /// A vector of zeros followed by one of ones.
    fresh_masks: usize,
    /// The top of each open loop, and the jump to its end.
    loops: Vec<(usize, Option<Label>)>,
    calls: Vec<calls::Pending>,
    relocations: Vec<(usize, u32)>,
}

pub(super) fn emit(steps: &Steps, strip: &Strip, variant: &Variant, isa: Isa) -> Result<Emitted> {
    let lane_bytes = isa.lane_bytes(strip);
    let mut asm = Assembler::new(isa, steps.list.len());
    let to_prologue = asm.jump_forward(iced_x86::Code::Jmp_rel32_64);
    let mut registers = Registers::new(steps, lane_bytes, &mut asm);
    let fresh_masks = asm.constant(0);
    asm.constant(u64::MAX);
    let code_start = asm.position();
    let mut emitter = Emitter {
        pointers: loops::place_pointers(variant, &mut registers),
        rows: registers.reserve(8),
        gather_space: None,
        asm,
        strip,
        variant,
        lane_bytes,
        registers,
        fresh_masks,
        loops: vec![],
        calls: vec![],
        relocations: vec![],
    };
    for (at, step) in steps.list.iter().enumerate() {
        emitter.registers.enter(at, step);
        emitter.step(step);
        emitter.registers.leave(&mut emitter.asm, step);
    }
    emitter.frame(to_prologue, code_start);
    Ok(Emitted { bytes: emitter.asm.finish()?, code_start, relocations: emitter.relocations })
}

impl Emitter<'_> {
    fn step(&mut self, step: &Step) {
        match step.action {
            _ if self.lane_bytes == 2 && self.word_step(step) => {}
            Action::Begin(kind) => self.begin(kind),
            Action::End(kind) => self.end(kind),
            Action::Rewind => self.asm.op2(iced_x86::Code::Xor_r32_rm32, Register::ECX, Register::ECX),
            // Constants live in the pool, and are read from there when needed.
            Action::Const(_) => {}
            Action::Splat { operand, format } => self.splat(step, operand, format),
            Action::Load { operand, format, at } => self.load_operand(step, operand, format, at),
            Action::LoadAlternate { operand, at } => self.load_alternate(step, operand, at),
            Action::Prefetch { operand, format, ahead } => self.prefetch(operand, format, ahead),
            Action::LoadVia { format, at } => self.load_via(step, format, at),
            Action::Gather(format) => self.gather(step, format),
            Action::Op(prim, from) => self.primitive(step, prim, from),
            Action::Widen { from, high } => self.widen(step, from, high),
            Action::Narrow(from) => self.narrow(step, from),
            Action::Swap(bytes) => self.swap(step, bytes),
            Action::Fresh => self.fresh(step),
            Action::Copy => {
                let from = self.registers.source(&mut self.asm, step.args[0]);
                let to = self.registers.result(&mut self.asm, step);
                self.asm.copy(to, from);
            }
            Action::Call { callee, guarded } => self.call(step, callee, guarded),
            Action::Store { operand, format, at, streams } => self.store(step, operand, format, at, streams),
            Action::StoreFirst { operand, format } => self.store_first(step, operand, format),
        }
    }
}
