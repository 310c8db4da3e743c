//! Turns a program, and the sizes and strides of a call, into concrete steps.
//!
//! A plan is remade in place, so that a call with new sizes allocates nothing.

use std::ops::Range;

use super::Code;
use super::bind::evaluate;
use super::loops::Space;
use super::matmul::Multiply;
use super::memory::{CACHE_LINE, SPARE_BYTES};
use super::nest::{Nest, WORK_PER_THREAD};
use super::stream::Stream;
use super::tiling::Tiling;
use crate::backend::Variant;
use crate::error::Result;
use crate::fuse::GATHER_AXIS;
use crate::graph::IndexMap;
use crate::lower::{Access, BufferId, Group, Matmul, Operand, Pass, Piece, Place, Program, Role, Stage};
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
/// A buffer larger than this would not stay in cache anyway, so it is kept in an output where it can be.
const LODGER_BYTES: usize = 256 << 10;

impl Plan {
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

    /// Makes room for a scratch buffer in its slot.
    fn occupy(&mut self, buffer: BufferId) {
        let located = &self.plan.buffers[buffer];
        if let (Base::Table(entry), true) = (located.base, buffer >= self.first_slot) {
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
        Ok(())
    }

    fn stage(&mut self, stage: &Stage) -> Result<()> {
        let step = match stage {
            Stage::Group(group) => Step::Group(self.group(group)?),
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

    fn group(&mut self, group: &Group) -> Result<GroupPlan> {
        let tiling = Tiling::new(group, self.sizes, &self.plan.buffers)?;
        let mut tile_bytes = 0;
        self.lodged_in = None;
        let operands = group.passes.iter().flat_map(|pass| &pass.pieces[0].operands);
        for buffer in operands
            .filter(|operand| operand.role.is_output())
            .map(|operand| operand.buffer)
            .chain(group.matmul.as_ref().map(|matmul| matmul.result))
        {
            let located = &mut self.plan.buffers[buffer];
            match &self.program.buffers[buffer].place {
                Place::Scratch { slot, tile_axes: Some(axes) } if tiling.count > 1 => {
                    // A later call that is small enough for one tile finds its room there.
                    let room = &mut self.plan.table[self.first_slot + slot];
                    *room = located.bytes().min(SPARE_BYTES).max(*room);
                    let mut shape = [0; MAX_AXES];
                    let rank = located.layout.shape().len();
                    shape[..rank].copy_from_slice(located.layout.shape());
                    axes.iter().zip(tiling.axes()).for_each(|(&axis, shared)| shape[axis] = shared.tile);
                    (located.base, located.offset, located.layout) =
                        (Base::Tile, tile_bytes as isize, Layout::dense(located.dtype, &shape[..rank])?);
                    tile_bytes = located.bytes().next_multiple_of(CACHE_LINE).saturating_add(tile_bytes);
                }
                Place::Scratch { tile_axes: Some(_), .. }
                    if located.bytes() > LODGER_BYTES
                        && let Some(output) = self.lodging(group, buffer) =>
                {
                    (self.plan.buffers[buffer], self.lodged_in) = (self.plan.buffers[output], Some(output));
                }
                _ => self.occupy(buffer),
            }
        }
        self.plan.tile_bytes = self.plan.tile_bytes.max(tile_bytes);

        let mut plan = GroupPlan { tiling, product: None, nests: Default::default(), work: 0 };
        if plan.tiling.count == 0 {
            return Ok(plan);
        }
        for shape in 0..plan.tiling.shapes() {
            let start = self.plan.nests.len();
            for pass in &group.passes {
                pass.pieces.iter().try_for_each(|piece| self.nest(group, pass, piece, &plan.tiling, shape))?;
            }
            plan.nests[shape] = start..self.plan.nests.len();
        }
        let work = self.plan.nests[plan.nests[0].clone()].iter().map(|nest| nest.work).fold(0, usize::saturating_add);
        plan.work = work.saturating_mul(plan.tiling.count);
        if let Some(matmul) = &group.matmul {
            let product = self.product(matmul)?;
            let [left, _, result] = &product.matrices;
            let depth = left.layout.shape().last().copied().unwrap_or(0);
            let elements =
                plan.tiling.axes().iter().map(|axis| axis.extent).product::<usize>().max(result.layout.count());
            plan.work = plan.work.saturating_add(elements.saturating_mul(depth) / 32);
            plan.product = Some(product);
        }
        self.plan.useful_threads = self.plan.useful_threads.max(plan.work / WORK_PER_THREAD);
        Ok(plan)
    }

    /// An output in which `buffer` can wait, because the group's last pass replaces it element by element.
    fn lodging(&self, group: &Group, buffer: BufferId) -> Option<BufferId> {
        let (last, lodger) = (group.passes.last().filter(|_| self.lodged_in.is_none())?, &self.plan.buffers[buffer]);
        let has_room = |write: &&Operand| {
            let output = &self.plan.buffers[write.buffer];
            (write.role, output.dtype, output.layout) == (Role::Write, lodger.dtype, lodger.layout)
                && write.buffer < self.first_slot
                && !self.aliasing.contains(&Aliasing::InPlace(write.buffer))
                && last.operands(buffer).all(|read| read.role == Role::Read && read.index == write.index)
        };
        last.pieces[0].operands.iter().find(has_room).map(|write| write.buffer)
    }

    fn product(&self, matmul: &Matmul) -> Result<Product> {
        let result = self.plan.buffers[matmul.result];
        let rank = result.layout.shape().len();
        let mut matrices = [self.view(&matmul.operands[0])?, self.view(&matmul.operands[1])?, result];
        for matrix in &mut matrices[..2] {
            let (mut shape, mut strides) = ([1; MAX_AXES], [0; MAX_AXES]);
            for (axis, (size, stride)) in (0..rank).rev().zip(matrix.layout.axes().rev()) {
                (shape[axis], strides[axis]) = (size, stride);
            }
            matrix.layout = Layout::strided(matrix.dtype, &shape[..rank], &strides[..rank])?;
        }
        let mut shared = [0; MAX_AXES];
        shared[..matmul.shared.len()].copy_from_slice(&matmul.shared);
        Ok(Product { multiply: self.code.multiply()?, matrices, shared, batch_axis: matmul.batch_axis(rank - 2) })
    }

    /// The pass that does the most arithmetic while it uses `buffer`. Memory is idle then, so it fetches the next tile.
    fn busiest_user<'g>(&self, group: &'g Group, buffer: BufferId) -> Option<&'g Pass> {
        let users = group.passes.iter().filter(|pass| {
            pass.pieces.len() > 1 || pass.pieces[0].operands.iter().any(|operand| operand.buffer == buffer)
        });
        users.max_by_key(|pass| self.program.strips[pass.pieces[0].strip].cost)
    }

    /// Plans one piece of a pass, on one shape of tile.
    fn nest(&mut self, group: &Group, pass: &Pass, piece: &Piece, tiling: &Tiling, shape: usize) -> Result<()> {
        let whole = evaluate(DType::U8, &pass.space, self.sizes)?;
        let mut ranges: [Range<i64>; MAX_AXES] =
            std::array::from_fn(|axis| 0..whole.shape().get(axis).map_or(1, |&size| size as i64));
        for (shared, &axis) in pass.shared.iter().enumerate() {
            ranges[axis].end = tiling.extent(shape, shared) as i64;
        }
        let is_empty =
            |ranges: &[Range<i64>]| (0..MAX_AXES).any(|axis| ranges[axis].is_empty() && !pass.reduced.contains(axis));
        if is_empty(&ranges) {
            return Ok(());
        }
        for (index, size) in &piece.bounds {
            let (axis, step) = match index.terms.first() {
                Some((axis, step)) => (*axis, step.eval(self.sizes)?),
                None => (0, 0),
            };
            let Some(inside) = solve(index.offset.eval(self.sizes)?, step, size.eval(self.sizes)?) else {
                // With nothing to reduce, no piece may be left to write the identity.
                if whole.count() == 0 { continue } else { return Ok(()) }
            };
            ranges[axis] = ranges[axis].start.max(inside.start)..ranges[axis].end.min(inside.end);
        }
        if is_empty(&ranges) {
            return Ok(());
        }

        let first_stream = self.plan.streams.len();
        for operand in &piece.operands {
            let buffer = &self.plan.buffers[operand.buffer];
            let (size, strides) = if matches!(operand.role, Role::Index | Role::Position) {
                (1, &[1][..])
            } else {
                (buffer.dtype.size() as isize, buffer.layout.strides())
            };
            let (start, along) = self.compose(&operand.index, strides)?;
            let along = along.map(|stride| stride.wrapping_mul(size));
            let corner = ranges.iter().zip(along).fold(start.wrapping_mul(size), |offset, (range, stride)| {
                offset.wrapping_add(stride.wrapping_mul(range.start as isize))
            });
            let mut stream = Stream::new(operand.role, buffer.dtype, buffer.base, buffer.offset.wrapping_add(corner));
            match operand.role {
                Role::GatherStride => (stream.base, stream.offset) = (Base::Zero, along[GATHER_AXIS]),
                Role::Index | Role::Position => (stream.base, stream.offset) = (Base::Zero, corner),
                _ => {}
            }
            if operand.role != Role::GatherStride {
                stream.strides[..MAX_AXES].copy_from_slice(&along[..MAX_AXES]);
            }
            if stream.base != Base::Tile {
                pass.shared.iter().enumerate().for_each(|(shared, &axis)| stream.shared[shared] = stream.strides[axis]);
            }
            stream.is_in_place = operand.role == Role::Write
                && (self.lodged_in == Some(operand.buffer)
                    || self.aliasing.contains(&Aliasing::InPlace(operand.buffer)));
            let is_large = self.exceeds_cache && buffer.bytes() > CACHE_BYTES / 8;
            if is_large && self.busiest_user(group, operand.buffer).is_some_and(|busiest| std::ptr::eq(busiest, pass)) {
                let cut = tiling.axes().iter().zip(stream.shared).rfind(|(axis, _)| axis.tile < axis.extent);
                stream.prefetch = Some(cut.map_or(0, |(axis, stride)| axis.tile * stride.unsigned_abs()));
            }
            // A value that is still to be read is better kept in whatever cache will have it.
            stream.may_bypass_cache = is_large && operand.buffer < self.first_slot;
            self.plan.streams.push(stream);
        }
        let space =
            Space { extents: ranges.map(|range| (range.end - range.start).max(0) as usize), reduced: pass.reduced };
        let plan = &mut *self.plan;
        let mut nest = Nest::new(
            &space,
            &self.program.strips[piece.strip],
            self.code.isa,
            &mut plan.streams[first_stream..],
            &mut plan.variant,
        );
        nest.streams = first_stream..plan.streams.len();
        nest.entry = Some(self.code.entry(self.program, piece.strip, &plan.variant)?);
        if nest.may_bypass_cache {
            plan.variant.streams = true;
            nest.streaming_entry = Some(self.code.entry(self.program, piece.strip, &plan.variant)?);
        }
        plan.scratch_bytes = plan.scratch_bytes.max(nest.scratch_bytes);
        plan.most_operands = plan.most_operands.max(piece.operands.len());
        plan.nests.push(nest);
        Ok(())
    }
}

/// The `i` for which `0 <= offset + step * i < size`, or `None` if `step` is 0 and there is none.
fn solve(offset: i64, step: i64, size: i64) -> Option<Range<i64>> {
    let (offset, step, size) = (i128::from(offset), i128::from(step), i128::from(size));
    let (low, high) = match step.signum() {
        0 => return (0..size).contains(&offset).then_some(0..i64::MAX),
        1 => (-offset, size - offset),
        _ => (offset - size + 1, offset + 1),
    };
    let ceiling = |bound: i128| (bound + step.abs() - 1).div_euclid(step.abs()).clamp(0, i64::MAX.into()) as i64;
    Some(ceiling(low)..ceiling(high))
}
