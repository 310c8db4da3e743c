//! Plans a group: its tiles, and where the buffers between its passes live.

use super::WORK_PER_THREAD;
use super::model::{Aliasing, Base, Part, PlannedGroup, SHAPES, Tiling};
use super::nest::Scope;
use super::planner::Planner;
use crate::backend::CACHE_LINE;
use crate::base::error::Result;
use crate::base::tensor::{Layout, MAX_AXES};
use crate::passes::lower::{BufferId, LoweredGroup, Operand, Place, Role};

/// A buffer larger than this would not stay in cache anyway, so it is kept in an output where it can be.
const LODGER_BYTES: usize = 256 << 10;
/// About the most that a buffer takes in a call that is one tile.
const ONE_TILE_BYTES: usize = 64 << 10;

impl Planner<'_> {
    pub(super) fn group(&mut self, group: &LoweredGroup) -> Result<PlannedGroup> {
        let tiling = Tiling::new(group, self.request.sizes, self.buffers)?;
        (self.tile_end, self.lodged_in) = (0, None);
        let operands = group.passes.iter().flat_map(|pass| &pass.pieces[0].operands);
        for buffer in operands.filter(|operand| operand.role.is_output()).map(|operand| operand.buffer) {
            let mut located = self.buffers[buffer];
            match &self.request.program.buffers[buffer].place {
                Place::Scratch { slot, tile_axes: Some(axes) } if tiling.count > 1 => {
                    // A later call that is small enough for one tile finds its room there.
                    let room = &mut self.plan.scratch[*slot];
                    *room = located.bytes().min(ONE_TILE_BYTES).max(*room);
                    let mut shape = [0; MAX_AXES];
                    let rank = located.layout.shape().len();
                    shape[..rank].copy_from_slice(located.layout.shape());
                    axes.iter().zip(&tiling.axes).for_each(|(&axis, shared)| shape[axis] = shared.tile);
                    located.layout = Layout::dense(located.dtype, &shape[..rank])?;
                    (located.base, located.offset) = (Base::Tile, self.take_from_tile(located.bytes()));
                    self.buffers[buffer] = located;
                }
                Place::Scratch { tile_axes: Some(_), .. }
                    if located.bytes() > LODGER_BYTES
                        && let Some(output) = self.lodging(group, buffer) =>
                {
                    (self.buffers[buffer], self.lodged_in) = (self.buffers[output], Some(output));
                }
                _ => self.occupy(buffer),
            }
        }
        let buffers_end = self.tile_end;
        self.each_shape(tiling, |this, tiling, shape| {
            group.passes.iter().try_for_each(|pass| {
                let scope = Scope { group, pass, tiling, shape, block: None };
                // One product's panels are free again for the next.
                this.tile_end = buffers_end;
                this.plan.first_nests.push(this.plan.nests.len());
                if let Some(product) = &pass.product { this.product(scope, product) } else { this.loops(scope) }
            })
        })
    }

    /// Has `plan_nests` add the nests for each shape of tile.
    pub(super) fn each_shape(
        &mut self,
        tiling: Tiling,
        mut plan_nests: impl FnMut(&mut Self, &Tiling, usize) -> Result<()>,
    ) -> Result<PlannedGroup> {
        let mut bounds = [self.plan.nests.len() as u32; SHAPES + 1];
        for shape in (0..tiling.shapes().min(SHAPES)).filter(|&shape| tiling.count > 0 && tiling.has(shape)) {
            plan_nests(self, &tiling, shape)?;
            bounds[shape + 1..].fill(self.plan.nests.len() as u32);
        }
        let mut group = PlannedGroup { tiling, bounds, work: 0 };
        let work = self.plan.parts(&group, 0).map(|part| match part {
            Part::Nest(nest) => self.plan.nests[nest].work,
            Part::Product(product) => product.group.work,
        });
        group.work = work.fold(0, usize::saturating_add).saturating_mul(group.tiling.count);
        self.plan.useful_threads = self.plan.useful_threads.max(group.work / WORK_PER_THREAD);
        Ok(group)
    }

    /// Room in each thread's own memory, and its offset.
    pub(super) fn take_from_tile(&mut self, bytes: usize) -> isize {
        let start = self.tile_end;
        self.tile_end = start.saturating_add(bytes.saturating_add(CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
        self.plan.tile_bytes = self.plan.tile_bytes.max(self.tile_end);
        start as isize
    }

    /// An output in which `buffer` can wait, because the group's last pass replaces it element by element.
    fn lodging(&self, group: &LoweredGroup, buffer: BufferId) -> Option<BufferId> {
        let (last, lodger) = (group.passes.last().filter(|_| self.lodged_in.is_none())?, &self.buffers[buffer]);
        let has_room = |write: &&Operand| {
            let output = &self.buffers[write.buffer];
            (write.role, output.dtype, output.layout) == (Role::Write, lodger.dtype, lodger.layout)
                && write.buffer < self.request.arguments.len()
                && !self.request.aliasing.contains(&Aliasing::InPlace(write.buffer))
                && last.operands(buffer).all(|read| read.role == Role::Read && read.index == write.index)
        };
        last.pieces[0].operands.iter().find(has_room).map(|write| write.buffer)
    }
}
