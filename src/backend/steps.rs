//! Loops over machine vectors: what an emitter is given.

use smallvec::SmallVec;

use super::Width;
use crate::ir::lane::{Format, Prim, Ty};

/// One machine vector. The first [`Steps::accumulators`] are assigned many times, and the others once.
pub(super) type Reg = u32;

/// In a table of places to take from, one that takes nothing.
pub(super) const NOTHING: u8 = 0x80;

/// The machine vectors that one value of a type takes.
pub(super) fn part_count(ty: Ty) -> usize {
    1 + usize::from(ty.is_64())
}

/// `i` is the place along the run, and a vector holds `lanes` elements, or half as many of 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Loop {
    /// Over the rows. It starts each operand at its address, and moves it on by its row stride.
    Rows,
    /// Unless this operand's row starts on a vector boundary: once at `i = 0`, after which `i` is the first boundary.
    Head { operand: u32, format: Format },
    /// While this many elements are left.
    Wide(u32),
    /// Over what is left, a vector at a time. The last one is moved back, to end where the run does.
    Narrow,
}

/// `i * stride + offset` bytes from the start of an operand's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct At {
    pub operand: u32,
    pub stride: i32,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Begin(Loop),
    End(Loop),
    /// Sets `i` to 0.
    Rewind,
    /// Like a `Table`, it holds for the whole function, wherever it is made.
    Const(u64),
    /// A constant with the bytes of this one of [`Steps::tables`].
    Table(u32),
    /// Consecutive elements, one to a lane, or with `is_single` the first in every lane. An argument holds further
    /// bytes to add to the address, in its first lane.
    Load {
        at: At,
        format: Format,
        is_single: bool,
    },
    /// A power of two of bytes, as they lie, into the start of a vector.
    LoadBytes {
        at: At,
        bytes: u32,
    },
    /// 16 bytes into each half of a vector of 32. The second half's are `gap` bytes on from the first's.
    LoadHalves {
        at: At,
        gap: i32,
    },
    /// Asks for a cache line. It cannot fault.
    Prefetch(At),
    /// The element for each lane of the arguments, which have this type: its place in the operand's row, or its address.
    Gather {
        table: Option<u32>,
        format: Format,
        from: Ty,
    },
    /// A primitive on arguments of this type, which has the width of the result.
    Op(Prim, Ty),
    /// Converts one half of a vector of this type to 64 bits.
    Widen {
        from: Ty,
        high: bool,
    },
    /// Converts two vectors of this 64-bit type to one.
    Narrow(Ty),
    /// Exchanges neighbouring blocks of this many bytes, which are 4 or more.
    Swap(u32),
    /// Each 32-bit word is the one that this table's word names, among those of the first argument and then the
    /// second. The table is also the last argument, here and in the next.
    Permute(u32),
    /// The same for bytes. Only for 512 bits, on a target that has it.
    PermuteBytes,
    /// Each byte is the one that this table names among the 16 of its own block, or else 0.
    ShuffleBytes(u32),
    /// From half floats at the start of a vector to `F32`s.
    UnpackHalves,
    /// From lanes to elements at the start of a vector. Several arguments fill one, if it has under 512 bits.
    Pack(Format),
    /// The `M32` of the lanes in a `Narrow` loop that no earlier vector has covered.
    Fresh,
    Copy,
    /// The arguments are the vectors of each parameter. A 64-bit result also takes the next `Reg`.
    Call(u32),
    /// The arguments are two vectors for each of the routine's, then the guard. The result is as for a call.
    Patch(u32),
    /// The first bytes of a vector.
    Store {
        at: At,
        bytes: u32,
        bypasses_cache: bool,
    },
    /// This lane of a vector that is taken to have lanes of `bytes`.
    StoreLane {
        at: At,
        bytes: u32,
        lane: u8,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub action: Action,
    /// The result and its type. For a store, the type is that of the argument.
    pub to: Reg,
    pub ty: Ty,
    pub args: SmallVec<[Reg; 4]>,
}

impl Step {
    pub fn results(&self) -> std::ops::Range<Reg> {
        let has_parts = matches!(self.action, Action::Call(_) | Action::Patch(_));
        self.to..self.to + if has_parts { part_count(self.ty) as Reg } else { 1 }
    }
}

#[derive(Default)]
pub(super) struct Steps {
    pub list: Vec<Step>,
    pub accumulators: u32,
    pub registers: u32,
    pub tables: Vec<Vec<u8>>,
    pub width: Width,
    /// For each operand. A routine has none: it is called with the address of its operand 0, and has no loops.
    pub pointers: Vec<Pointer>,
    /// Whether the accumulators should have every register that they can.
    pub is_register_tile: bool,
}

impl Steps {
    /// The operand whose row stride gives the offset of all that are in step.
    pub fn row_offset(&self) -> Option<u32> {
        self.pointers.iter().position(|pointer| pointer.is_in_step).map(|operand| operand as u32)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pointer {
    /// Whether the innermost loop uses it.
    pub is_hot: bool,
    /// Whether it changes with the row.
    pub has_rows: bool,
    /// Whether it does so only by [`Steps::row_offset`].
    pub is_in_step: bool,
}
