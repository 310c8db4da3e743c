//! A thin layer over iced-x86's encoder: operands, vector widths, jumps and constants.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, OpKind, Register};

use crate::backend::module::internal;
use crate::base::error::Result;

/// A vector register, at the width of the strip; or, from [`FIRST_MASK`] on, a mask register of AVX-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Vector(pub u8);

pub(super) const FIRST_MASK: u8 = 32;

impl Vector {
    pub fn is_mask(self) -> bool {
        self.0 >= FIRST_MASK
    }

    pub fn k(self) -> Register {
        Register::K0 + u32::from(self.0 - FIRST_MASK)
    }

    pub fn xmm(self) -> Register {
        Register::XMM0 + u32::from(self.0)
    }

    pub fn ymm(self) -> Register {
        Register::YMM0 + u32::from(self.0)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Vector(Vector),
    Register(Register),
    Memory(MemoryOperand),
    Byte(u8),
    /// For a 64-bit instruction, which extends its sign.
    Immediate(i32),
}

macro_rules! operand_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Operand {
            fn from(value: $type) -> Self {
                Operand::$variant(value)
            }
        }
    )+};
}

operand_from!(Vector => Vector, Register => Register, MemoryOperand => Memory, u8 => Byte, i32 => Immediate);

/// An instruction in its AVX2 and its AVX-512 encoding.
#[derive(Clone, Copy)]
pub(super) struct Pair(pub Code, pub Code);

pub(super) const LOAD: Pair = Pair(Code::VEX_Vmovups_ymm_ymmm256, Code::EVEX_Vmovups_zmm_k1z_zmmm512);
const STORE: Pair = Pair(Code::VEX_Vmovups_ymmm256_ymm, Code::EVEX_Vmovups_zmmm512_k1z_zmm);

/// A jump whose target is not known yet: the place just after it.
#[derive(Clone, Copy)]
pub(super) struct Label(usize);

/// Anything that names an instruction once the vector width is known.
pub(super) trait Opcode {
    fn at_width(self, is_512: bool) -> Code;
}

impl Opcode for Code {
    fn at_width(self, _: bool) -> Code {
        self
    }
}

impl Opcode for Pair {
    fn at_width(self, is_512: bool) -> Code {
        if is_512 { self.1 } else { self.0 }
    }
}

pub(super) struct Assembler {
    encoder: Encoder,
    position: usize,
    /// The bytes in a vector.
    pub width: usize,
    jumps: Vec<(Label, usize)>,
    /// The first failure. Keeping it here spares every caller a `?`.
    error: Option<IcedError>,
}

pub(super) fn at(base: Register, offset: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ_size(base, offset.into(), u32::from(offset != 0))
}

pub(super) fn indexed(base: Register, index: Register, scale: usize, offset: i32) -> MemoryOperand {
    MemoryOperand { index, scale: scale as u32, ..at(base, offset) }
}

/// `offset` bytes further on.
pub(super) fn beyond(memory: MemoryOperand, offset: usize) -> MemoryOperand {
    MemoryOperand { displacement: memory.displacement + offset as i64, displ_size: 1, ..memory }
}

/// A place in the function's own bytes.
pub(super) fn pooled(position: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, position as i64)
}

impl Assembler {
    pub fn new(width: usize, steps: usize) -> Self {
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(Vec::with_capacity(8 * steps + 1024));
        Assembler { encoder, position: 0, width, jumps: vec![], error: None }
    }

    pub fn is_512(&self) -> bool {
        self.width == 64
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The lower half of a vector register.
    pub fn half(&self, vector: Vector) -> Register {
        if self.is_512() { vector.ymm() } else { vector.xmm() }
    }

    fn encode(&mut self, instruction: &Instruction) {
        match self.encoder.encode(instruction, self.position as u64) {
            Ok(length) => self.position += length,
            Err(error) => drop(self.error.get_or_insert(error)),
        }
    }

    /// An instruction, with the AVX-512 mask register that its result goes through, if any.
    pub fn masked(&mut self, opcode: impl Opcode, operands: &[Operand], mask: Register) {
        let mut instruction = Instruction::default();
        instruction.set_code(opcode.at_width(self.is_512()));
        instruction.set_op_mask(mask);
        let first_vector = if self.is_512() { Register::ZMM0 } else { Register::YMM0 };
        for (slot, operand) in (0..).zip(operands) {
            match *operand {
                Operand::Vector(vector) if vector.is_mask() => instruction.set_op_register(slot, vector.k()),
                Operand::Vector(vector) => instruction.set_op_register(slot, first_vector + u32::from(vector.0)),
                Operand::Register(register) => instruction.set_op_register(slot, register),
                Operand::Memory(memory) => {
                    instruction.set_op_kind(slot, OpKind::Memory);
                    instruction.set_memory_base(memory.base);
                    instruction.set_memory_index(memory.index);
                    instruction.set_memory_index_scale(memory.scale);
                    instruction.set_memory_displ_size(memory.displ_size);
                    instruction.set_memory_displacement64(memory.displacement as u64);
                }
                Operand::Byte(value) => {
                    instruction.set_op_kind(slot, OpKind::Immediate8);
                    instruction.set_immediate8(value);
                }
                Operand::Immediate(value) => {
                    instruction.set_op_kind(slot, OpKind::Immediate32to64);
                    instruction.set_immediate32to64(value.into());
                }
            }
        }
        self.encode(&instruction);
    }

    pub fn op0(&mut self, code: Code) {
        self.masked(code, &[], Register::None);
    }

    pub fn op1(&mut self, code: Code, a: impl Into<Operand>) {
        self.masked(code, &[a.into()], Register::None);
    }

    pub fn op2(&mut self, opcode: impl Opcode, a: impl Into<Operand>, b: impl Into<Operand>) {
        self.masked(opcode, &[a.into(), b.into()], Register::None);
    }

    pub fn op3(&mut self, opcode: impl Opcode, a: impl Into<Operand>, b: impl Into<Operand>, c: impl Into<Operand>) {
        self.masked(opcode, &[a.into(), b.into(), c.into()], Register::None);
    }

    pub fn op4(
        &mut self,
        opcode: impl Opcode,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
        c: impl Into<Operand>,
        d: impl Into<Operand>,
    ) {
        self.masked(opcode, &[a.into(), b.into(), c.into(), d.into()], Register::None);
    }

    /// Moves a whole vector, unless it is there already.
    pub fn copy(&mut self, to: Vector, from: Operand) {
        if !matches!(from, Operand::Vector(from) if from == to) {
            self.op2(if to.is_mask() { Pair(Code::INVALID, Code::VEX_Kmovq_kr_km64) } else { LOAD }, to, from);
        }
    }

    pub fn store(&mut self, to: MemoryOperand, from: Vector) {
        self.op2(if from.is_mask() { Pair(Code::INVALID, Code::VEX_Kmovq_m64_kr) } else { STORE }, to, from);
    }

    /// The start of a vector register, as the narrowest register that has `bytes`.
    pub fn start_of(vector: Vector, bytes: u32) -> Operand {
        match bytes {
            ..=16 => vector.xmm().into(),
            32 => vector.ymm().into(),
            _ => vector.into(),
        }
    }

    /// Loads a 64-bit value that the linker fills in, and says where it is.
    pub fn load_address(&mut self, to: Register) -> usize {
        match Instruction::with2(Code::Mov_r64_imm64, to, 0u64) {
            Ok(instruction) => self.encode(&instruction),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self.position.saturating_sub(8)
    }

    /// A jump or a call with a 32-bit distance.
    pub fn jump(&mut self, code: Code, target: usize) {
        match Instruction::with_branch(code, target as u64) {
            Ok(instruction) => self.encode(&instruction),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
    }

    pub fn jump_forward(&mut self, code: Code) -> Label {
        self.jump(code, 0);
        Label(self.position)
    }

    /// Makes a forward jump land here.
    pub fn land(&mut self, label: Label) {
        self.jumps.push((label, self.position));
    }

    fn data(&mut self, bytes: &[u8]) {
        let mut buffer = self.encoder.take_buffer();
        buffer.extend_from_slice(bytes);
        self.position = buffer.len();
        self.encoder.set_buffer(buffer);
    }

    /// An aligned vector that repeats these bytes, and its place.
    pub fn constant(&mut self, bytes: &[u8]) -> usize {
        self.data(&[0xcc; 64][..self.position.wrapping_neg() % self.width]);
        self.data(&std::array::from_fn::<u8, 64, _>(|at| bytes[at & (bytes.len() - 1)])[..self.width]);
        self.position - self.width
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if let Some(error) = self.error {
            return Err(internal(error));
        }
        let mut bytes = self.encoder.take_buffer();
        for (Label(end), target) in self.jumps {
            bytes[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        Ok(bytes)
    }
}
