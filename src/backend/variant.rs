//! What the code for a strip assumes about the layout of a call.

use super::Width;

/// How a strip reaches an operand within a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// One value.
    Fixed,
    /// One value for each row.
    PerRow,
    /// Where it lies, this many elements on for each along the run: 1 to 4, or -1. A store takes only 1 or -1.
    Step(i8),
    /// One of `count` stores that interleave without a gap. The first, operand `leader`, gives the address for all.
    Zipped { leader: u16, place: u8, count: u8 },
    /// Through a dense copy of the block, which the strip takes for `Step(1)`.
    Staged,
    /// The same for half floats, whose copy has `f32`s.
    Widened,
    /// An update in place: `Step(1)`, but staged where the last vector would go back over what it has changed.
    Updated,
    /// A gather from consecutive elements that start at the row's address, of which there are under 2^31.
    Table,
    /// A gather with one index for each row: of consecutive elements along the run, or of just one.
    TableRow { is_single: bool },
    /// Any other gather. The address that each lane starts from is staged.
    Scattered,
    /// No port has it, and it is only prefetched, once for each row.
    Ahead,
}

impl Access {
    /// Whether the strip gets other values at each place along the run.
    pub fn moves_along_run(self) -> bool {
        !matches!(self, Access::Fixed | Access::PerRow | Access::Ahead | Access::TableRow { is_single: true })
    }

    /// The access that has the same code.
    pub fn as_compiled(self) -> Access {
        if matches!(self, Access::Staged | Access::Updated) { Access::Step(1) } else { self }
    }
}

/// Which way a block is walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// Row by row. A reduction has all its terms in the members, and gives one total for each element.
    #[default]
    Elementwise,
    /// Row by row, with one total for each.
    AlongRun,
    /// A few vectors of columns at a time, down all the rows, with one total for each column.
    DownRows,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// The strips that run together, as one. What they compute from the same operands is computed once.
    pub members: Vec<usize>,
    /// For each port of each member in turn, its operand.
    pub wiring: Vec<u32>,
    /// For each operand, how it is reached; and how many bytes ahead to prefetch it, or 0.
    pub operands: Vec<(Access, u32)>,
    pub order: Order,
    pub width: Width,
    /// Whether stores go past the cache. The outputs must then be equally far from a vector boundary in every row,
    /// and the caller must fence before another thread reads them.
    pub bypasses_cache: bool,
    /// Whether the last vector, which moves back, leaves the elements that it goes over again as they are. A strip may
    /// then update a ragged run in place. Its stores must be `Step(1)`, and its lanes have 32 bits.
    pub keeps_stored: bool,
    pub tile: Option<RegisterTile>,
}

/// The members are the sums of a product that stay in registers together, and take nearly all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RegisterTile {
    /// The vectors of lanes for each member.
    pub copies: usize,
    /// Whether the sums down the rows are added to what their operands hold.
    pub adds: bool,
    /// Whether all the [`Access::PerRow`] operands have one row stride, so that one offset serves them all.
    pub rows_in_step: bool,
}

impl Variant {
    pub(super) fn ahead(&self) -> impl Iterator<Item = u32> {
        (0..self.operands.len() as u32).filter(|&operand| self.access(operand) == Access::Ahead)
    }

    pub(super) fn access(&self, operand: u32) -> Access {
        if self.is_widened(operand) { Access::Step(1) } else { self.operands[operand as usize].0 }
    }

    pub(super) fn is_widened(&self, operand: u32) -> bool {
        self.operands[operand as usize].0 == Access::Widened
    }
}
