//! Emits a strip for AVX2 or AVX-512, which Cranelift's 128-bit vectors cannot reach.
//!
//! On every system, the code is a System V function of `(args, rows, run)`, called by a packed entry that Cranelift
//! compiles. Its bytes are a jump, the constants, the loops, and then whatever is cold: calls to the host, and the
//! prologue, which comes last because it needs the size of the frame.

mod assembler;
mod calls;
mod gather;
mod link;
mod loops;
mod memory;
mod opcodes;
mod primitives;
mod registers;
mod shuffles;

use cranelift_module::FuncId;
use iced_x86::{MemoryOperand, Register};

pub(super) use link::define;

use self::assembler::{Assembler, Label};
use self::registers::Registers;
use super::module::Links;
use super::steps::{Action, Step, Steps};
use crate::base::error::Result;
use crate::ir::lane::Callee;

const ARGS: Register = Register::RDI;
const ROWS_LEFT: Register = Register::RSI;
const RUN: Register = Register::RDX;
/// The place along the run.
const POSITION: Register = Register::RCX;
/// The last position of a wide loop, or the negated count of stale lanes in a narrow one.
const LIMIT: Register = Register::R8;
const SCRATCH: Register = Register::RAX;
/// What the operands that are in step add to their addresses. It is otherwise the last of the pointers.
const ROW_OFFSET: Register = Register::R15;
const POINTERS: [Register; 9] = {
    use Register::*;
    [R9, R10, R11, RBX, RBP, R12, R13, R14, R15]
};

pub(super) struct Emitted {
    bytes: Vec<u8>,
    /// Where the instructions resume after the constants.
    code_start: usize,
    /// Where the address of each callee goes.
    relocations: Vec<(usize, FuncId)>,
    is_routine: bool,
    pub clobbers: u64,
}

/// Where an operand's address in the current row is kept.
#[derive(Clone, Copy)]
enum Row {
    Register(Register),
    Memory(MemoryOperand),
}

struct Emitter<'a> {
    asm: Assembler,
    steps: &'a Steps,
    callees: &'a [Callee],
    links: &'a Links,
    registers: Registers,
    pointers: Vec<Row>,
    rows: MemoryOperand,
    /// Where a gather's places pass from vector to general registers.
    gather_space: Option<MemoryOperand>,
    /// A vector of zeros followed by one of ones.
    fresh_masks: usize,
    /// The top of each open loop, and the jump to its end.
    loops: Vec<(usize, Option<Label>)>,
    calls: Vec<calls::Pending>,
    relocations: Vec<(usize, FuncId)>,
}

pub(super) fn emit(steps: &Steps, callees: &[Callee], links: &Links) -> Result<Emitted> {
    let mut asm = Assembler::new(steps.width.vector_bytes, steps.list.len());
    let to_prologue = asm.jump_forward(iced_x86::Code::Jmp_rel32_64);
    let mut registers = Registers::new(steps, &mut asm);
    let fresh_masks = asm.constant(&[0]);
    asm.constant(&[u8::MAX]);
    let code_start = asm.position();
    let mut emitter = Emitter {
        pointers: loops::place_pointers(steps, &mut registers),
        rows: registers.reserve(8),
        gather_space: None,
        asm,
        steps,
        callees,
        links,
        registers,
        fresh_masks,
        loops: vec![],
        calls: vec![],
        relocations: vec![],
    };
    for (at, step) in steps.list.iter().enumerate() {
        emitter.registers.enter(at, step);
        emitter.step(at, step);
        emitter.registers.leave(&mut emitter.asm, step);
    }
    emitter.frame(to_prologue, code_start);
    let clobbers = emitter.registers.used() | emitter.clobbered_by_calls();
    let (relocations, is_routine) = (emitter.relocations, steps.pointers.is_empty());
    Ok(Emitted { bytes: emitter.asm.finish()?, code_start, relocations, is_routine, clobbers })
}

impl Emitter<'_> {
    fn step(&mut self, now: usize, step: &Step) {
        match step.action {
            Action::Begin(kind) => self.begin(kind, &self.steps.list[now..]),
            Action::End(kind) => self.end(kind),
            Action::Rewind => self.asm.op2(iced_x86::Code::Xor_r32_rm32, Register::ECX, Register::ECX),
            // Constants live in the pool, and are read from there when needed.
            Action::Const(_) | Action::Table(_) => {}
            Action::Load { at, format, is_single: true } => self.splat(step, at, format),
            Action::Load { at, format, is_single: false } => self.load(step, at, format),
            Action::LoadBytes { at, bytes } => self.load_bytes(step, at, bytes),
            Action::LoadHalves { at, gap } => self.load_halves(step, at, gap),
            Action::Prefetch(at) => self.prefetch(step, at),
            Action::Gather { table, format, from } => self.gather(step, table, format, from),
            Action::Op(prim, from) => self.primitive(step, prim, from),
            Action::Widen { from, high } => self.widen(step, from, high),
            Action::Narrow(from) => self.narrow(step, from),
            Action::Swap(bytes) => self.swap(step, bytes),
            Action::Permute(table) => self.permute(step, &self.steps.tables[table as usize]),
            Action::PermuteBytes => self.permute_bytes(step),
            Action::ShuffleBytes(_) => self.shuffle_bytes(step),
            Action::UnpackHalves => self.unpack_halves(step),
            Action::Pack(format) => self.pack(step, format),
            Action::Fresh => self.fresh(step),
            Action::Copy => {
                let (from, to) = (self.source(step.args[0]), self.result(step));
                self.asm.copy(to, from);
            }
            Action::Call(callee) => self.call(step, callee),
            Action::Patch(routine) => self.patch(step, routine),
            Action::Store { at, bytes, bypasses_cache } => self.store(step, at, bytes, bypasses_cache),
            Action::StoreLane { at, bytes, lane } => self.store_lane(step, at, bytes, lane),
        }
    }
}
