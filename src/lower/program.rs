//! A lowered kernel. Sizes in it are still symbolic, and it knows no strides.

use smallvec::SmallVec;

use super::Strip;
use crate::graph::{Affine, Axes, IndexMap, Monoid, Shape, Size};
use crate::tensor::DType;

pub(crate) struct Program {
    /// The parameters, then the outputs, then the rest.
    pub buffers: Vec<Buffer>,
    /// How many stretches of scratch memory the [`Place::Scratch`] buffers take turns in.
    pub slots: usize,
    pub stages: Vec<Stage>,
    pub strips: Vec<Strip>,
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
    /// Where generated code reports a bad index.
    Status,
    Scratch {
        slot: usize,
        /// If it never leaves its group, one tile of it is enough: this is its axis for each shared axis.
        tile_axes: Option<SmallVec<[usize; 4]>>,
    },
}

#[allow(clippy::large_enum_variant)] // Most stages are groups, so boxing them would save nothing.
pub(crate) enum Stage {
    Group(Group),
    Host { call: usize, inputs: Vec<Access>, results: Vec<BufferId> },
    Reshape { source: Access, buffer: BufferId },
}

/// A view of a buffer.
pub(crate) struct Access {
    pub buffer: BufferId,
    pub index: IndexMap,
    pub shape: Shape,
}

/// Passes that can run one tile of the shared axes at a time, after a panel of the matmul if there is one.
pub(crate) struct Group {
    pub shared: Shape,
    pub matmul: Option<Matmul>,
    pub passes: Vec<Pass>,
}

pub(crate) struct Matmul {
    pub operands: [Access; 2],
    pub result: BufferId,
    /// The result's axis for each shared axis.
    pub shared: SmallVec<[usize; 4]>,
}

pub(crate) struct Pass {
    pub space: Shape,
    pub reduced: Axes,
    /// Its own axis for each shared axis.
    pub shared: SmallVec<[usize; 4]>,
    pub pieces: Vec<Piece>,
}

/// The box of a pass in which each concatenation is just one of its inputs.
pub(crate) struct Piece {
    /// The box is where `0 <= index < size` for each of these. An index moves along one axis at most.
    pub bounds: Vec<(Affine, Size)>,
    pub strip: usize,
    pub operands: Vec<Operand>,
}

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
    /// The index's one entry, as an `i64`. The buffer plays no part.
    Index,
    /// For a [`Monoid::First`], which is the next operand: the place within the tile, as an `i32`. The runtime turns
    /// the least one back into the index's one entry, so the loop needs no 64-bit lanes.
    Position,
    /// The element's address, as an `i64`.
    Address,
    /// The buffer's stride along the gather axis, in bytes, as an `i64`.
    GatherStride,
}

impl Matmul {
    /// The innermost of the result's first `batch_rank` axes that is shared.
    pub fn batch_axis(&self, batch_rank: usize) -> Option<usize> {
        self.shared.iter().copied().filter(|&axis| axis < batch_rank).max()
    }
}

impl Role {
    pub fn is_output(self) -> bool {
        matches!(self, Role::Write | Role::Reduce(_))
    }

    /// Whether the runtime computes the values, in place of finding them in memory.
    pub fn is_counted(self) -> bool {
        matches!(self, Role::Index | Role::Position | Role::Address | Role::GatherStride)
    }
}

impl Stage {
    /// Every buffer that the stage reads or writes.
    pub fn buffers(&self) -> Vec<BufferId> {
        match self {
            Stage::Group(group) => {
                let pieces = group.passes.iter().flat_map(|pass| &pass.pieces);
                let product = group.matmul.iter().flat_map(|m| [m.operands[0].buffer, m.operands[1].buffer, m.result]);
                pieces.flat_map(|piece| &piece.operands).map(|operand| operand.buffer).chain(product).collect()
            }
            Stage::Host { inputs, results, .. } => {
                inputs.iter().map(|input| input.buffer).chain(results.iter().copied()).collect()
            }
            Stage::Reshape { source, buffer } => vec![source.buffer, *buffer],
        }
    }
}

impl Program {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let groups =
            self.stages.iter().filter_map(|stage| if let Stage::Group(group) = stage { Some(group) } else { None });
        groups.flat_map(|group| &group.passes).flat_map(|pass| &pass.pieces)
    }

    /// Whether `output` may be the very memory of `input`: no element is read after it has been written.
    pub fn can_overwrite(&self, input: BufferId, output: BufferId) -> bool {
        let mut written = false;
        for stage in &self.stages {
            match stage {
                Stage::Reshape { source, buffer } if source.buffer == input || *buffer == output => return false,
                Stage::Reshape { .. } => {}
                Stage::Host { inputs, results, .. } => {
                    written |= results.contains(&output);
                    if written && inputs.iter().any(|access| access.buffer == input) {
                        return false;
                    }
                }
                Stage::Group(group) => {
                    if !group.can_overwrite(input, output, &mut written) {
                        return false;
                    }
                }
            }
        }
        true
    }
}

impl Pass {
    pub fn operands(&self, buffer: BufferId) -> impl Iterator<Item = &Operand> {
        self.pieces.iter().flat_map(|piece| &piece.operands).filter(move |operand| operand.buffer == buffer)
    }
}

impl Group {
    fn can_overwrite(&self, input: BufferId, output: BufferId, written: &mut bool) -> bool {
        let mut writes = self.passes.iter().flat_map(|pass| pass.operands(output).map(move |operand| (pass, operand)));
        let writer = writes.find(|(_, operand)| operand.role.is_output());
        if let Some(matmul) = &self.matmul {
            *written |= matmul.result == output;
            if (*written || writer.is_some()) && matmul.operands.iter().any(|access| access.buffer == input) {
                return false;
            }
        }
        self.passes.iter().all(|pass| {
            // Tiles run in any order, so every pass of the writer's group must stay on the writer's element.
            let is_safe = |read: &Operand| {
                !*written
                    && writer.is_none_or(|(writing, write)| {
                        (read.role, write.role) == (Role::Read, Role::Write)
                            && (&read.index, &pass.shared, &pass.space)
                                == (&write.index, &writing.shared, &writing.space)
                    })
            };
            let safe = pass.operands(input).all(is_safe);
            *written |= writer.is_some_and(|(writing, _)| std::ptr::eq(writing, pass));
            safe
        })
    }
}
