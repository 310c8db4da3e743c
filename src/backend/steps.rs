//! Loops over machine vectors: what an emitter is given.

use smallvec::SmallVec;

use crate::lane::{Format, Prim, Ty};

/// One machine vector. The first [`Steps::accumulators`] are assigned many times, and the others once.
pub(super) type Reg = u32;

/// The machine vectors that one value of a type takes.
pub(super) fn part_count(ty: Ty) -> usize {
    1 + usize::from(ty.is_64())
}

/// `i` is the place along the run, and a vector holds `lanes` elements, or half as many of 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Begin(Loop),
    End(Loop),
    /// Sets `i` to 0.
    Rewind,
    Const(u64),
    /// The operand's first element in this row, in every lane.
    Splat {
        operand: u32,
        format: Format,
    },
    /// The operand's elements from `i + at`.
    Load {
        operand: u32,
        format: Format,
        at: u32,
    },
    /// The same for a [`Class::Alternate`](super::Class) operand.
    LoadAlternate {
        operand: u32,
        at: u32,
    },
    /// Asks for the cache line this many bytes beyond the operand's element `i`. It cannot fault.
    Prefetch {
        operand: u32,
        format: Format,
        ahead: u32,
    },
    /// Like `Load`, from the address in the argument's first lane.
    LoadVia {
        format: Format,
        at: u32,
    },
    /// From the address in each lane of the arguments: one vector of them for 64-bit elements, else two.
    Gather(Format),
    /// A primitive on arguments of this type, which has the width of the result.
    Op(Prim, Ty),
    /// Converts one half of a vector of this type to 64 bits.
    Widen {
        from: Ty,
        high: bool,
    },
    /// Converts two vectors of this 64-bit type to one.
    Narrow(Ty),
    /// Exchanges neighbouring blocks of this many bytes.
    Swap(u32),
    /// The `M32` of the lanes in a `Narrow` loop that no earlier vector has covered.
    Fresh,
    Copy,
    /// The arguments are the vectors of each parameter, then the guard. A 64-bit result also takes the next `Reg`.
    Call {
        callee: u32,
        guarded: bool,
    },
    /// Narrow elements may come as several vectors that together fill one, if the target is AVX2.
    Store {
        operand: u32,
        format: Format,
        at: u32,
        streams: bool,
    },
    /// Stores the first lane, as the operand's element for this row.
    StoreFirst {
        operand: u32,
        format: Format,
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

#[derive(Default)]
pub(super) struct Steps {
    pub list: Vec<Step>,
    pub accumulators: u32,
    pub registers: u32,
}
