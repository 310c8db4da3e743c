//! A lowered kernel. Sizes in it are still symbolic, and it knows no strides.

use smallvec::SmallVec;

use super::{Stretch, Strip};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Affine, Axes, IndexMap, Monoid, Shape, Size};

pub(crate) struct Program {
    /// The parameters, then the outputs, then the rest.
    pub buffers: Vec<Buffer>,
    /// How many stretches of scratch memory the [`Place::Scratch`] buffers take turns in.
    pub slots: usize,
    pub tasks: Vec<Task>,
    pub strips: Vec<Strip>,
    pub stretch: Option<Stretch>,
}

pub(crate) type BufferId = usize;

pub(crate) struct Buffer {
    pub place: Place,
    pub dtype: DType,
    pub shape: Shape,
}

pub(crate) enum Place {
    /// A parameter or an output.
    Argument,
    /// This call's reading of a registered variable.
    Variable(usize),
    Constant(Scalar),
    /// No memory: the buffer of the operands that are not in any.
    Nowhere,
    Scratch {
        slot: usize,
        /// If it never leaves its group, one tile of it is enough: this is its axis for each shared axis.
        tile_axes: Option<SmallVec<[usize; 4]>>,
    },
}

/// What runs to its end before the next one starts.
#[allow(clippy::large_enum_variant)] // Most tasks are groups, so boxing them would save nothing.
pub(crate) enum Task {
    Group(LoweredGroup),
    Host { call: usize, inputs: Vec<BufferView>, results: Vec<BufferId> },
    Reshape { source: BufferView, buffer: BufferId },
}

pub(crate) struct BufferView {
    pub buffer: BufferId,
    pub index: IndexMap,
    pub shape: Shape,
}

/// Passes that can run one tile of the shared axes at a time.
pub(crate) struct LoweredGroup {
    pub shared: Shape,
    pub passes: Vec<LoweredPass>,
}

pub(crate) struct LoweredPass {
    pub space: Shape,
    pub reduced: Axes,
    /// Its own axis for each shared axis.
    pub shared: SmallVec<[usize; 4]>,
    pub pieces: Vec<Piece>,
    /// For a product, the other ways to run it. Its one piece computes both operands as it multiplies them.
    pub product: Option<Box<Product>>,
}

/// The passes that run a product through panels: copies, laid out for the loops, of its operands and of its result.
pub(crate) struct Product {
    /// They compute each operand into its panel.
    pub packs: [LoweredPass; 2],
    /// With the left operand in its panel, with the right one, and with both.
    pub from_panels: [LoweredPass; 3],
    /// From the last panel to the result.
    pub unpack: LoweredPass,
    pub panels: [BufferId; 3],
    pub result: BufferId,
    /// Whether the result is a matrix that equals its transpose.
    pub is_symmetric: bool,
}

/// A box of a pass: where `0 <= index < size` for each of these. An index moves along one axis at most.
pub(crate) type Bounds = Vec<(Affine, Size)>;

/// The box of a pass in which each concatenation is just one of its inputs, or is a piecewise operand.
pub(crate) struct Piece {
    pub bounds: Bounds,
    pub strip: usize,
    pub operands: Vec<Operand>,
    /// The operands that lie elsewhere in each part of the box, as a roll does, with those parts.
    pub piecewise: Vec<(usize, Vec<(Bounds, Operand)>)>,
}

#[derive(Clone)]
pub(crate) struct Operand {
    pub role: Role,
    pub buffer: BufferId,
    /// From the pass's loops to the buffer's axes.
    pub index: IndexMap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Read,
    Write,
    Reduce(Monoid),
    /// Takes the place of the first extreme. The operand before it is a `Position`.
    Locate,
    /// The index's one entry, as an `i64`. The buffer plays no part.
    Index,
    /// The same, for a `Locate`. The strip counts only within a block, and the runtime turns that into this index.
    Position,
    /// Read by a gather, whose index says where along the gather axis.
    Gathered,
    /// The buffer's stride along the gather axis, in bytes, as an `i64`.
    GatherStride,
    /// The address at which a bad index is reported, as an `i64`.
    Status,
}

impl Buffer {
    pub fn slot(&self) -> Option<usize> {
        if let Place::Scratch { slot, .. } = self.place { Some(slot) } else { None }
    }
}

impl Role {
    pub fn is_output(self) -> bool {
        self == Role::Write || self.reduces()
    }

    pub fn reduces(self) -> bool {
        matches!(self, Role::Reduce(_) | Role::Locate)
    }

    /// Whether the runtime computes the values, in place of finding them in memory.
    pub fn is_counted(self) -> bool {
        matches!(self, Role::Index | Role::Position | Role::GatherStride | Role::Status)
    }
}

impl Task {
    /// Every buffer that the task reads or writes.
    pub fn buffers(&self) -> Vec<BufferId> {
        match self {
            Task::Group(group) => {
                let pieces = group.passes.iter().flat_map(|pass| &pass.pieces);
                let panels = group.passes.iter().flat_map(|pass| &pass.product).flat_map(|product| product.panels);
                pieces.flat_map(Piece::every_operand).map(|operand| operand.buffer).chain(panels).collect()
            }
            Task::Host { inputs, results, .. } => {
                inputs.iter().map(|input| input.buffer).chain(results.iter().copied()).collect()
            }
            Task::Reshape { source, buffer } => vec![source.buffer, *buffer],
        }
    }
}

impl Program {
    pub fn groups(&self) -> impl Iterator<Item = &LoweredGroup> {
        self.tasks.iter().filter_map(|task| if let Task::Group(group) = task { Some(group) } else { None })
    }
}

impl LoweredPass {
    pub fn operands(&self, buffer: BufferId) -> impl Iterator<Item = &Operand> {
        self.pieces.iter().flat_map(Piece::every_operand).filter(move |operand| operand.buffer == buffer)
    }
}

impl Piece {
    pub fn every_operand(&self) -> impl Iterator<Item = &Operand> {
        let parts = self.piecewise.iter().flat_map(|(_, parts)| parts);
        self.operands.iter().chain(parts.map(|(_, operand)| operand))
    }
}
