//! What a product looks like at a call: the role of each axis, and how its operands and its result lie in memory.

use smallvec::SmallVec;

use super::Extents;
use crate::base::error::Result;
use crate::ir::graph::{Axes, Size};
use crate::passes::fuse::GATHER_AXIS;
use crate::passes::lower::{LoweredPass, Product, Role};
use crate::runtime::plan::planner::Planner;

type Strides = [isize; GATHER_AXIS + 1];

/// The sets leave out every axis of length 1.
pub(super) struct Sides {
    pub extents: Extents,
    pub rank: usize,
    /// The axes along which only the left operand moves, and only the right one.
    pub own: [Axes; 2],
    pub depth: Axes,
    pub batch: Axes,
    pub of: [Side; 2],
    /// The bytes of an element.
    pub size: usize,
}

/// Steps count elements. One that no load can follow is `usize::MAX`.
#[derive(Default)]
pub(super) struct Side {
    /// The vector instructions that compute it from its sources.
    pub cost: usize,
    /// The largest step of a source along the last of its own axes, and along the last summed one.
    pub own_step: usize,
    pub depth_step: usize,
    /// How far its sources go on evenly from those.
    pub own_run: usize,
    pub depth_run: usize,
    /// How far the result goes on without a gap along its own axes.
    pub result_run: usize,
}

impl Sides {
    pub fn count(&self, axes: Axes) -> usize {
        axes.iter().map(|axis| self.extents[axis]).fold(1, usize::saturating_mul)
    }

    /// The step along the last of `axes`, and the length of the one loop that would start there.
    fn walk(&self, axes: Axes, sources: &[Strides]) -> (usize, usize) {
        let Some(last) = axes.iter().next_back() else { return (0, 1) };
        let step = sources.iter().map(|strides| usize::try_from(strides[last]).unwrap_or(usize::MAX)).max();
        let mut run = 1usize;
        for axis in axes.iter().rev() {
            if sources.iter().any(|strides| strides[last].wrapping_mul(run as isize) != strides[axis]) {
                break;
            }
            run = run.saturating_mul(self.extents[axis]);
        }
        (step.unwrap_or(0), run)
    }
}

/// The kept axes along which only the left operand moves, and only the right one.
pub(super) fn own_axes(pass: &LoweredPass, product: &Product) -> [Axes; 2] {
    let stays = |side: usize, axis: usize| product.packs[side].space[axis] == Size::ONE;
    let kept = || (0..pass.space.len()).filter(|&axis| !pass.reduced.contains(axis));
    [0, 1].map(|side| kept().filter(|&axis| !stays(side, axis) && stays(1 - side, axis)).collect())
}

impl Planner<'_> {
    pub(super) fn sides(&self, pass: &LoweredPass, product: &Product, extents: Extents) -> Result<Sides> {
        let long = |axes: Axes| Axes::from_iter(axes.iter().filter(|&axis| extents[axis] != 1));
        let (own, rank, result) = (own_axes(pass, product), pass.space.len(), &self.buffers[product.result]);
        let taken = own[0].union(own[1]).union(pass.reduced);
        let mut sides = Sides {
            extents,
            rank,
            own: own.map(long),
            depth: long(pass.reduced),
            batch: long((0..rank).filter(|&axis| !taken.contains(axis)).collect()),
            of: Default::default(),
            size: result.dtype.size(),
        };
        let mut of_result = Strides::default();
        of_result[..result.layout.strides().len()].copy_from_slice(result.layout.strides());
        for (side, pack) in product.packs.iter().enumerate() {
            let (piece, mut sources) = (&pack.pieces[0], SmallVec::<[Strides; 2]>::new());
            for operand in piece.operands.iter().filter(|operand| !operand.role.is_output()) {
                sources.push(match operand.role {
                    Role::Read => self.compose(&operand.index, self.buffers[operand.buffer].layout.strides())?.1,
                    // Values that the runtime counts out have to be staged.
                    _ => std::array::from_fn(|axis| -isize::from(operand.index.axes().contains(axis))),
                });
            }
            let ((own_step, own_run), (depth_step, depth_run)) =
                (sides.walk(sides.own[side], &sources), sides.walk(sides.depth, &sources));
            let (result_step, result_run) = sides.walk(sides.own[side], &[of_result]);
            // A plain copy costs a load and a store for each vector.
            let cost = self.request.program.strips[piece.strip].cost.saturating_sub(1 + sides.size / 4);
            let result_run = if result_step == 1 { result_run } else { 0 };
            sides.of[side] = Side { cost, own_step, depth_step, own_run, depth_run, result_run };
        }
        Ok(sides)
    }
}
