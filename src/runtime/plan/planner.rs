//! Places the buffers, and plans each task in turn.

use super::cells::Cells;
use super::model::{Aliasing, Argument, Base, Known, Located, Plan, PlannedTask};
use crate::backend::Target;
use crate::base::error::Result;
use crate::base::tensor::Layout;
use crate::ir::graph::IndexMap;
use crate::passes::fuse::GATHER_AXIS;
use crate::passes::lower::{BufferId, BufferView, Place, Program, Task};
use crate::runtime::sizes::evaluate;

/// All that a plan depends on.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub program: &'a Program,
    pub target: &'a Target,
    pub sizes: &'a [i64],
    /// The inputs, then the outputs.
    pub arguments: &'a [Argument],
    /// For each input.
    pub aliasing: &'a [Aliasing],
}

/// Room to work in, kept so that a call with new sizes allocates nothing. No plan depends on what it holds.
#[derive(Default)]
pub struct Drafts {
    buffers: Vec<Located>,
    cells: Cells,
}

pub(super) struct Planner<'a> {
    pub request: Request<'a>,
    pub plan: &'a mut Plan,
    pub buffers: &'a mut Vec<Located>,
    pub cells: &'a mut Cells,
    /// Whether the call moves too much memory for any of it to stay in cache.
    pub exceeds_cache: bool,
    /// The output that one of this group's own buffers waits in.
    pub lodged_in: Option<BufferId>,
    /// The bytes of each thread's own memory that this group has taken so far.
    pub tile_end: usize,
}

/// Replaces `plan`, whose memory is used again.
pub fn plan(request: Request<'_>, plan: &mut Plan, drafts: &mut Drafts) -> Result<()> {
    let Request { program, arguments, .. } = request;
    clear(plan, program);
    let Drafts { buffers, cells } = drafts;
    buffers.clear();
    buffers.extend((0..).zip(arguments).map(|(entry, &Argument { dtype, layout })| Located {
        base: Base::Table(entry),
        offset: 0,
        dtype,
        layout,
    }));
    let traffic =
        arguments.iter().map(|argument| argument.bytes().len().min(argument.layout.count() * argument.dtype.size()));
    let exceeds_cache = traffic.fold(0, usize::saturating_add) > request.target.cache_bytes;
    let mut planner = Planner { request, plan, buffers, cells, exceeds_cache, lodged_in: None, tile_end: 0 };
    planner.place_buffers()?;
    program.tasks.iter().try_for_each(|task| planner.task(task))
}

fn clear(plan: &mut Plan, program: &Program) {
    plan.tasks.clear();
    plan.nests.clear();
    plan.first_nests.clear();
    plan.products.clear();
    plan.cursors.clear();
    plan.members.clear();
    plan.wiring.clear();
    plan.host_views.clear();
    plan.outputs.clear();
    plan.scratch.clear();
    plan.scratch.resize(program.slots, 0);
    (plan.tile_bytes, plan.staging_bytes, plan.useful_threads) = (0, 0, 1);
    if plan.nests.capacity() == 0 {
        // A later call may have ragged tiles, and so up to 4 nests for a piece where this one has 1.
        let pieces = || program.groups().flat_map(|group| &group.passes).flat_map(|pass| &pass.pieces).take(64);
        let (nests, operands) = (4 * pieces().count(), 4 * pieces().map(|piece| piece.operands.len()).sum::<usize>());
        plan.nests.reserve(nests);
        plan.first_nests.reserve(nests);
        plan.members.reserve(nests);
        plan.cursors.reserve(operands);
        plan.wiring.reserve(operands);
    }
}

impl Planner<'_> {
    /// Gives `located` scratch memory of its own.
    fn allocate(&mut self, located: Located) -> Located {
        self.plan.scratch.push(located.bytes());
        Located { base: Base::Table(self.request.arguments.len() + self.plan.scratch.len() - 1), ..located }
    }

    pub fn is_argument(&self, base: Base) -> bool {
        matches!(base, Base::Table(entry) if entry < self.request.arguments.len())
    }

    /// Makes room for a scratch buffer in its slot.
    pub fn occupy(&mut self, buffer: BufferId) {
        let located = &self.buffers[buffer];
        if let Base::Table(entry) = located.base
            && let Some(slot) = entry.checked_sub(self.request.arguments.len())
        {
            self.plan.scratch[slot] = self.plan.scratch[slot].max(located.bytes());
        }
    }

    fn place_buffers(&mut self) -> Result<()> {
        let Request { program, sizes, arguments, aliasing, .. } = self.request;
        self.plan.outputs.extend_from_slice(&self.buffers[aliasing.len()..]);
        for (input, _) in aliasing.iter().enumerate().filter(|(_, aliasing)| **aliasing == Aliasing::Copied) {
            let from = self.buffers[input];
            let to = self.allocate(Located { layout: Layout::dense(from.dtype, from.layout.shape())?, ..from });
            self.buffers[input] = to;
            self.plan.tasks.push(PlannedTask::Copy { from, to });
        }
        for buffer in &program.buffers[arguments.len()..] {
            let layout = evaluate(buffer.dtype, &buffer.shape, sizes)?;
            let mut located = Located { base: Base::Zero, offset: 0, dtype: buffer.dtype, layout };
            let mut set = |value: Known| {
                located = self.allocate(located);
                self.plan.tasks.push(PlannedTask::Set { value, to: located });
            };
            match buffer.place {
                Place::Variable(variable) => set(Known::Variable(variable)),
                Place::Constant(value) => set(Known::Constant(value)),
                Place::Scratch { slot, .. } => located.base = Base::Table(arguments.len() + slot),
                Place::Argument | Place::Nowhere => {}
            }
            self.buffers.push(located);
        }
        // An output that is a reshape is written in its source's shape, if its strides allow.
        for task in &program.tasks {
            if let Task::Reshape { source, buffer } = task
                && let (output, source) = (self.buffers[*buffer], &mut self.buffers[source.buffer])
                && *buffer < arguments.len()
                && let Some(layout) = output.layout.reshaped(output.dtype, source.layout.shape())
            {
                *source = Located { layout, ..output };
                self.plan.outputs[*buffer - aliasing.len()] = *source;
            }
        }
        Ok(())
    }

    fn task(&mut self, task: &Task) -> Result<()> {
        let planned = match task {
            Task::Group(group) => PlannedTask::Group(self.group(group)?),
            Task::Reshape { source, buffer } if *buffer < self.request.arguments.len() => {
                let (from, to) = (self.buffers[source.buffer], self.buffers[*buffer]);
                if from.base == to.base {
                    return Ok(());
                }
                PlannedTask::Copy { from: Located { layout: Layout::dense(to.dtype, to.layout.shape())?, ..from }, to }
            }
            Task::Reshape { source, buffer } => {
                let (from, to) = (self.view(source)?, self.buffers[*buffer]);
                if let Some(layout) = from.layout.reshaped(from.dtype, to.layout.shape()) {
                    self.buffers[*buffer] = Located { layout, ..from };
                    return Ok(());
                }
                self.occupy(*buffer);
                PlannedTask::Copy {
                    from,
                    to: Located { layout: Layout::dense(from.dtype, from.layout.shape())?, ..to },
                }
            }
            Task::Host { call, inputs, results } => {
                let start = self.plan.host_views.len();
                for input in inputs {
                    let view = self.view(input)?;
                    self.plan.host_views.push(view);
                }
                for &result in results {
                    self.occupy(result);
                    self.plan.host_views.push(self.buffers[result]);
                }
                let middle = start + inputs.len();
                PlannedTask::Host { call: *call, inputs: start..middle, results: middle..self.plan.host_views.len() }
            }
        };
        self.plan.tasks.push(planned);
        Ok(())
    }

    /// The offset and the stride along each axis of `index`, given the strides of what it indexes.
    /// An empty view may have any offset, so nothing here fails on overflow.
    pub fn compose(&self, index: &IndexMap, strides: &[isize]) -> Result<(isize, [isize; GATHER_AXIS + 1])> {
        let (sizes, mut offset, mut along) = (self.request.sizes, 0isize, [0isize; GATHER_AXIS + 1]);
        for (affine, &stride) in index.0.iter().zip(strides) {
            offset = offset.wrapping_add(stride.wrapping_mul(affine.offset.eval(sizes)? as isize));
            for (axis, step) in &affine.terms {
                along[*axis] = along[*axis].wrapping_add(stride.wrapping_mul(step.eval(sizes)? as isize));
            }
        }
        Ok((offset, along))
    }

    pub fn view(&self, view: &BufferView) -> Result<Located> {
        let buffer = &self.buffers[view.buffer];
        let dense = evaluate(buffer.dtype, &view.shape, self.request.sizes)?;
        let (offset, strides) = self.compose(&view.index, buffer.layout.strides())?;
        let layout = Layout::strided(buffer.dtype, dense.shape(), &strides[..view.shape.len()])?;
        let offset = if layout.count() == 0 { 0 } else { offset.wrapping_mul(buffer.dtype.size() as isize) };
        Ok(Located { offset: buffer.offset.wrapping_add(offset), layout, ..*buffer })
    }
}
