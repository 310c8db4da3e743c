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

/// Why a value is stored, or why its pass is in another group than its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Disabled,
    Kinds(OpPatternKind, OpPatternKind),
    Output,
    ReadFromMemory,
    Reshaped,
    Broadcast,
    Reused,
    Pieces,
    TooLarge,
    OtherAxes,
    NothingShared,
    Epilogue,
    BesideProduct,
    EarlierReader,
}

impl fmt::Display for Reason {
    /// Completes a sentence that starts with the producer's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Kinds(producer, consumer) => {
                return write!(f, "is {producer}, and that kind does not fuse into a consumer of kind {consumer}");
            }
            Reason::Disabled => "is stored because fusion is turned off",
            Reason::Output => "is an output, and its reader walks it in another order",
            Reason::ReadFromMemory => "is read at indices that only the data gives, so it must be in memory first",
            Reason::Reshaped => "is reshaped by merging axes, which index arithmetic cannot express",
            Reason::Broadcast => "is too costly to repeat under a broadcast, so it is computed once and stored",
            Reason::Reused => "is needed at several places, and is too costly to compute for each",
            Reason::Pieces => "is a concatenation that its reader's loops cannot be split along",
            Reason::TooLarge => "would make its reader's group too large to compile quickly",
            Reason::OtherAxes => "is reduced along axes that its reader's group needs whole before it can start",
            Reason::NothingShared => "is a product that its reader's group needs whole, or more than once",
            Reason::Epilogue => "can take only one elementwise pass of its own shape as an epilogue",
            Reason::BesideProduct => "is read after a product, whose tiles it would have to follow",
            Reason::EarlierReader => "is also needed by an earlier group",
        })
    }
}
