//! Plans a group: its tiles, where the buffers between its passes live, and its matrix product.

use super::WORK_PER_THREAD;
use super::model::{Aliasing, Base, PlannedGroup, Product, Tiling};
use super::nest::Scope;
use super::planner::Planner;
use crate::backend::CACHE_LINE;
use crate::error::Result;
use crate::lower::{BufferId, LoweredGroup, Matmul, Operand, Place, Role};
use crate::tensor::{Layout, MAX_AXES};

/// A buffer larger than this would not stay in cache anyway, so it is kept in an output where it can be.
const LODGER_BYTES: usize = 256 << 10;
/// About the most that a buffer takes in a call that is one tile.
const ONE_TILE_BYTES: usize = 64 << 10;

impl Planner<'_> {
    pub(super) fn group(&mut self, group: &LoweredGroup) -> Result<PlannedGroup> {
        let tiling = Tiling::new(group, self.request.sizes, self.buffers)?;
        let mut tile_bytes = 0;
        self.lodged_in = None;
        let operands = group.passes.iter().flat_map(|pass| &pass.pieces[0].operands);
        for buffer in operands
            .filter(|operand| operand.role.is_output())
            .map(|operand| operand.buffer)
            .chain(group.matmul.as_ref().map(|matmul| matmul.result))
        {
            let located = &mut self.buffers[buffer];
            match &self.request.program.buffers[buffer].place {
                Place::Scratch { slot, tile_axes: Some(axes) } if tiling.count > 1 => {
                    // A later call that is small enough for one tile finds its room there.
                    let room = &mut self.plan.scratch[*slot];
                    *room = located.bytes().min(ONE_TILE_BYTES).max(*room);
                    let mut shape = [0; MAX_AXES];
                    let rank = located.layout.shape().len();
                    shape[..rank].copy_from_slice(located.layout.shape());
                    axes.iter().zip(&tiling.axes).for_each(|(&axis, shared)| shape[axis] = shared.tile);
                    (located.base, located.offset, located.layout) =
                        (Base::Tile, tile_bytes as isize, Layout::dense(located.dtype, &shape[..rank])?);
                    tile_bytes = located.bytes().next_multiple_of(CACHE_LINE).saturating_add(tile_bytes);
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
        self.plan.tile_bytes = self.plan.tile_bytes.max(tile_bytes);

        let mut plan = PlannedGroup { tiling, product: None, nests: Default::default(), work: 0 };
        if plan.tiling.count == 0 {
            return Ok(plan);
        }
        for shape in 0..plan.tiling.shapes() {
            let start = self.plan.nests.len();
            for pass in &group.passes {
                self.pass(Scope { group, pass, tiling: &plan.tiling, shape })?;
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
                plan.tiling.axes.iter().map(|axis| axis.extent).product::<usize>().max(result.layout.count());
            plan.work = plan.work.saturating_add(elements.saturating_mul(depth) / 32);
            plan.product = Some(product);
        }
        self.plan.useful_threads = self.plan.useful_threads.max(plan.work / WORK_PER_THREAD);
        Ok(plan)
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

    fn product(&self, matmul: &Matmul) -> Result<Product> {
        let result = self.buffers[matmul.result];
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
        Ok(Product { matrices, shared, batch_axis: matmul.batch_axis(rank - 2) })
    }
}
