//! The fusion table, the budgets, and the reasons for a cut.

use std::fmt;

use crate::ir::graph::OpPatternKind::{self, Broadcast, ElementWise, Injective, OutFusible, Reduction};

/// How close a producer may get to its consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bond {
    /// In the same pass, as index arithmetic.
    Inline,
    /// In an earlier pass of the same group.
    Tile,
    None,
}

pub(super) fn bond(producer: OpPatternKind, consumer: OpPatternKind) -> Bond {
    match (producer, consumer) {
        (ElementWise | Broadcast | Injective, ElementWise | Broadcast | Injective | Reduction | OutFusible) => {
            Bond::Inline
        }
        (Reduction | OutFusible, ElementWise | Broadcast | Injective | Reduction | OutFusible) => Bond::Tile,
        _ => Bond::None,
    }
}

/// The extra vector instructions per element that are cheaper than a store and a load.
pub(super) const RECOMPUTE_BUDGET: u32 = 4;
/// The same for a value that is computed once a row.
pub(super) const HOISTED_BUDGET: u32 = 64;
/// The same for an operand of a product, which is computed again each time that it is packed.
pub(super) const PACKING_BUDGET: u32 = 8;
/// What a call to the host counts as: more than any budget.
pub(super) const CALL_COST: u32 = 100;
/// The cost past which a pass takes no more nodes. It keeps a loop in the instruction cache and compile time linear.
pub(super) const MAX_PASS_COST: u32 = 768;
/// The most pieces that several concatenations may cut one pass into.
pub(super) const MAX_PIECES: usize = 32;
/// The most boxes that piecewise operands may cut a pass into, times its cost. It bounds the size of a plan.
pub(super) const MAX_BOXES_BY_COST: usize = 1 << 17;
/// The most values that a pass stores for others to read, before it refuses strangers. They are all alive at once.
pub(super) const MAX_TEMPORARIES: usize = 4;
/// The most intermediate tensors that a pass waits for, before the rest of a running sum goes to an earlier one.
pub(super) const MAX_AWAITED: usize = 8;
pub(super) const MAX_GROUP_PASSES: usize = 12;

/// Why a value is stored, or why its pass is in another group than its reader. Only the first two come from the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Unfusible,
    UnfusibleReader,
    Disabled,
    /// The table lets it share a group, but not a pass; or lets it share nothing with another reader.
    Apart,
    Output,
    ReadFromMemory,
    Reshaped,
    Broadcast,
    Reused,
    Packed,
    Pieces,
    TooLarge,
    Awaited,
    OtherAxes,
    NothingShared,
    BesideReduction,
    Operand,
    SecondProduct,
    BesideProduct,
    EarlierReader,
    EarlierSibling,
}

impl Reason {
    /// The table's own, if it keeps the two apart.
    pub fn of_kinds(producer: OpPatternKind, consumer: OpPatternKind) -> Option<Reason> {
        let reason =
            if bond(producer, ElementWise) == Bond::None { Reason::Unfusible } else { Reason::UnfusibleReader };
        (bond(producer, consumer) == Bond::None).then_some(reason)
    }
}

impl fmt::Display for Reason {
    /// Completes a sentence that starts with the producer's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Unfusible => "is NonFusible, and that kind fuses with nothing",
            Reason::UnfusibleReader => "is read by a NonFusible op, and that kind fuses with nothing",
            Reason::Disabled => "is stored because fusion is turned off",
            Reason::Apart => "has to be stored in any case, and this reader walks it in another order",
            Reason::Output => "is an output, and its reader walks it in another order",
            Reason::ReadFromMemory => {
                "is read at indices that only the data or the sizes give, so it must be in memory first"
            }
            Reason::Reshaped => "is reshaped by merging axes, which index arithmetic cannot express",
            Reason::Broadcast => {
                "is too costly to repeat under a broadcast or a window, so it is computed once and stored"
            }
            Reason::Reused => "is needed at several places, and is too costly to compute for each",
            Reason::Packed => "is too costly to repeat for each block of a product, so it is computed once and stored",
            Reason::Pieces => "is a concatenation that its reader's loops cannot be split along",
            Reason::TooLarge => "would make its reader's group too large to compile quickly",
            Reason::Awaited => "is one of many terms, which are combined in parts so that few are in memory at once",
            Reason::OtherAxes => "is a reduction that keeps no axis along which its reader's group is tiled",
            Reason::NothingShared => "is a product that its reader's group needs whole, or more than once",
            Reason::BesideReduction => "is computed in the loop of a reduction, whose tiles its reader cannot follow",
            Reason::Operand => "goes into a product, which is faster on tiles of its own choice",
            Reason::SecondProduct => "is a product, and its reader's group already follows the tiles of another",
            Reason::BesideProduct => "is read in the group of a product, whose tiles it would have to follow",
            Reason::EarlierReader => "is computed in an earlier group, which needs it too",
            Reason::EarlierSibling => "shares its loop with a value that an earlier group needs first",
        })
    }
}
