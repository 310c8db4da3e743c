//! Turns a program, and the sizes and strides of a call, into concrete steps.
//!
//! A plan is remade in place, so that a call with new sizes allocates nothing.

mod group;
mod piece;

use std::ops::Range;

use super::Code;
use super::bind::evaluate;
use super::matmul::Multiply;
use super::nest::Nest;
use super::stream::Stream;
use super::tiling::Tiling;
use crate::backend::Variant;
use crate::error::Result;
use crate::fuse::GATHER_AXIS;
use crate::graph::IndexMap;
use crate::lower::{Access, BufferId, Place, Program, Stage};
use crate::tensor::{DType, Layout, MAX_AXES, RawView};

/// How an input relates to the outputs' memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aliasing {
    None,
    /// It is this output, element for element, and is never read after being written.
    InPlace(BufferId),
    Copied,
}

/// What an offset counts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    /// A place in the call's table of addresses: the arguments, then the scratch slots, then the variables.
    Table(usize),
    /// The thread's own memory for one tile.
    Tile,
    Status,
    Zero,
}

/// A tensor whose address is not known until the call.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub base: Base,
    /// In bytes.
    pub offset: isize,
    pub dtype: DType,
    pub layout: Layout,
}

#[allow(clippy::large_enum_variant)] // Most steps are groups, so boxing them would save nothing.
pub(super) enum Step {
    /// Reads a registered variable.
    Read {
        variable: usize,
        to: Located,
    },
    Copy {
        from: Located,
        to: Located,
    },
    /// The ranges are of [`Plan::host_views`].
    Host {
        call: usize,
        inputs: Range<usize>,
        results: Range<usize>,
    },
    Group(GroupPlan),
}

pub(super) struct GroupPlan {
    pub tiling: Tiling,
    pub product: Option<Product>,
    /// The nests of [`Plan::nests`], for each shape of tile.
    pub nests: [Range<usize>; 4],
    /// An estimate of the time, in nanoseconds.
    pub work: usize,
}

pub(super) struct Product {
    pub multiply: Multiply,
    /// The left operand, the right one and the result, with the result's rank.
    pub matrices: [Located; 3],
    /// Their axis for each shared axis.
    pub shared: [usize; MAX_AXES],
    /// The axis along which a panel may hold several products.
    pub batch_axis: Option<usize>,
}

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub nests: Vec<Nest>,
    pub streams: Vec<Stream>,
    pub host_views: Vec<Located>,
    /// The bytes that each entry of the address table needs; 0 for an argument.
    pub table: Vec<usize>,
    /// The bytes that each thread needs for a tile's buffers, and for staging and partial results.
    pub tile_bytes: usize,
    pub scratch_bytes: usize,
    pub most_operands: usize,
    /// The most threads that some step can keep busy.
    pub useful_threads: usize,
    buffers: Vec<Located>,
    variant: Variant,
}

struct Planner<'a> {
    plan: &'a mut Plan,
    program: &'a Program,
    code: &'a Code,
    sizes: &'a [i64],
    aliasing: &'a [Aliasing],
    /// Where the scratch slots start in the address table.
    first_slot: usize,
    /// Whether the call moves too much memory for any of it to stay in cache.
    exceeds_cache: bool,
    /// The output that one of this group's own buffers waits in.
    lodged_in: Option<BufferId>,
}

/// A guess at the last-level cache that one call can count on.
const CACHE_BYTES: usize = 32 << 20;

impl Plan {
    /// The nest, if the whole plan is one call of a strip on memory in the address table.
    pub fn only_call(&self) -> Option<&Nest> {
        let ([Step::Group(group)], [nest]) = (&self.steps[..], &self.nests[..]) else { return None };
        let is_whole = group.product.is_none() && group.tiling.count == 1 && nest.tiles == 1;
        (is_whole && nest.scratch_bytes == 0 && nest.streaming_entry.is_none()).then_some(nest)
    }

    pub fn make<'a>(
        &mut self,
        program: &Program,
        code: &Code,
        sizes: &[i64],
        arguments: impl Iterator<Item = &'a RawView>,
        aliasing: &[Aliasing],
    ) -> Result<()> {
        self.steps.clear();
        self.nests.clear();
        self.streams.clear();
        self.host_views.clear();
        self.buffers.clear();
        if self.nests.capacity() == 0 {
            // A later call may have ragged tiles, and so up to 4 nests for a piece where this one has 1.
            let pieces = || program.pieces().take(64);
            self.nests.reserve(4 * pieces().count());
            self.streams.reserve(4 * pieces().map(|piece| piece.operands.len()).sum::<usize>());
        }
        (self.tile_bytes, self.scratch_bytes, self.most_operands, self.useful_threads) = (0, 0, 0, 1);
        let argument = |(index, view): (usize, &RawView)| Located {
            base: Base::Table(index),
            offset: 0,
            dtype: view.dtype,
            layout: view.layout,
        };
        self.buffers.extend(arguments.enumerate().map(argument));
        let first_slot = self.buffers.len();
        self.table.clear();
        self.table.resize(first_slot + program.slots, 0);
        let traffic = self
            .buffers
            .iter()
            .map(|buffer| buffer.layout.reach().len().min(buffer.layout.count()) * buffer.dtype.size());
        let exceeds_cache = traffic.fold(0, usize::saturating_add) > CACHE_BYTES;
        let mut planner =
            Planner { plan: self, program, code, sizes, aliasing, first_slot, exceeds_cache, lodged_in: None };
        planner.place_buffers()?;
        program.stages.iter().try_for_each(|stage| planner.stage(stage))
    }
}

impl Located {
    fn bytes(&self) -> usize {
        self.layout.count() * self.dtype.size()
    }
}

impl Planner<'_> {
    /// Gives `located` an entry of its own in the address table.
    fn allocate(&mut self, located: Located) -> Located {
        self.plan.table.push(located.bytes());
        Located { base: Base::Table(self.plan.table.len() - 1), ..located }
    }

    fn is_argument(&self, located: &Located) -> bool {
        matches!(located.base, Base::Table(entry) if entry < self.first_slot)
    }

    /// Makes room for a scratch buffer in its slot.
    fn occupy(&mut self, buffer: BufferId) {
        let located = &self.plan.buffers[buffer];
        if let (Base::Table(entry), true) = (located.base, !self.is_argument(located)) {
            self.plan.table[entry] = self.plan.table[entry].max(located.bytes());
        }
    }

    fn place_buffers(&mut self) -> Result<()> {
        for (input, _) in self.aliasing.iter().enumerate().filter(|(_, aliasing)| **aliasing == Aliasing::Copied) {
            let from = self.plan.buffers[input];
            let to = self.allocate(Located { layout: Layout::dense(from.dtype, from.layout.shape())?, ..from });
            self.plan.buffers[input] = to;
            self.plan.steps.push(Step::Copy { from, to });
        }
        for buffer in &self.program.buffers[self.first_slot..] {
            let mut located = Located {
                base: Base::Status,
                offset: 0,
                dtype: buffer.dtype,
                layout: evaluate(buffer.dtype, &buffer.shape, self.sizes)?,
            };
            match buffer.place {
                Place::Scratch { slot, .. } => located.base = Base::Table(self.first_slot + slot),
                Place::Variable(variable) => {
                    located = self.allocate(located);
                    self.plan.steps.push(Step::Read { variable, to: located });
                }
                Place::Argument | Place::Status => {}
            }
            self.plan.buffers.push(located);
        }
        // An output that is a reshape is written in its source's shape, if its strides allow.
        for stage in &self.program.stages {
            if let Stage::Reshape { source, buffer } = stage
                && let (output, source) = (self.plan.buffers[*buffer], &mut self.plan.buffers[source.buffer])
                && *buffer < self.first_slot
                && let Some(layout) = output.layout.reshaped(output.dtype, source.layout.shape())
            {
                *source = Located { layout, ..output };
            }
        }
        Ok(())
    }

    fn stage(&mut self, stage: &Stage) -> Result<()> {
        let step = match stage {
            Stage::Group(group) => Step::Group(self.group(group)?),
            Stage::Reshape { source, buffer } if *buffer < self.first_slot => {
                let (from, to) = (self.plan.buffers[source.buffer], self.plan.buffers[*buffer]);
                if from.base == to.base {
                    return Ok(());
                }
                Step::Copy { from: Located { layout: Layout::dense(to.dtype, to.layout.shape())?, ..from }, to }
            }
            Stage::Reshape { source, buffer } => {
                let (from, to) = (self.view(source)?, self.plan.buffers[*buffer]);
                if let Some(layout) = from.layout.reshaped(from.dtype, to.layout.shape()) {
                    self.plan.buffers[*buffer] = Located { layout, ..from };
                    return Ok(());
                }
                self.occupy(*buffer);
                Step::Copy { from, to: Located { layout: Layout::dense(from.dtype, from.layout.shape())?, ..to } }
            }
            Stage::Host { call, inputs, results } => {
                let start = self.plan.host_views.len();
                for input in inputs {
                    let view = self.view(input)?;
                    self.plan.host_views.push(view);
                }
                for &result in results {
                    self.occupy(result);
                    self.plan.host_views.push(self.plan.buffers[result]);
                }
                Step::Host {
                    call: *call,
                    inputs: start..start + inputs.len(),
                    results: start + inputs.len()..self.plan.host_views.len(),
                }
            }
        };
        self.plan.steps.push(step);
        Ok(())
    }

    /// The offset and the stride along each loop of `index`, given the strides of what it indexes.
    /// An empty view may have any offset, so nothing here fails on overflow.
    fn compose(&self, index: &IndexMap, strides: &[isize]) -> Result<(isize, [isize; GATHER_AXIS + 1])> {
        let (mut offset, mut along) = (0isize, [0isize; GATHER_AXIS + 1]);
        for (affine, &stride) in index.0.iter().zip(strides) {
            offset = offset.wrapping_add(stride.wrapping_mul(affine.offset.eval(self.sizes)? as isize));
            for (axis, step) in &affine.terms {
                along[*axis] = along[*axis].wrapping_add(stride.wrapping_mul(step.eval(self.sizes)? as isize));
            }
        }
        Ok((offset, along))
    }

    fn view(&self, access: &Access) -> Result<Located> {
        let buffer = &self.plan.buffers[access.buffer];
        let dense = evaluate(buffer.dtype, &access.shape, self.sizes)?;
        let (offset, strides) = self.compose(&access.index, buffer.layout.strides())?;
        let layout = Layout::strided(buffer.dtype, dense.shape(), &strides[..access.shape.len()])?;
        let offset = if layout.count() == 0 { 0 } else { offset * buffer.dtype.size() as isize };
        Ok(Located { offset: buffer.offset + offset, layout, ..*buffer })
    }
}
