//! Plans a pass on one shape of tile: its cells, and for each the cursors, the loops, the accesses and the blocks.

use std::ops::Range;

use super::cells::{Cell, Ranges};
use super::model::{Aliasing, Base, Cursor, Hints, LOOPS, Nest, Tiling};
use super::planner::Planner;
use super::unroll::{Draft, MAX_SHORT};
use super::{access, blocks, loops};
use crate::backend::{Access, Order};
use crate::base::error::Result;
use crate::base::tensor::{DType, MAX_AXES};
use crate::passes::fuse::GATHER_AXIS;
use crate::passes::lower::{BufferId, LoweredGroup, LoweredPass, Operand, Port, Role};
use crate::runtime::sizes::evaluate;

/// A pass, on the tiles of one shape.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub group: &'a LoweredGroup,
    pub pass: &'a LoweredPass,
    pub tiling: &'a Tiling,
    pub shape: usize,
    pub block: Option<Block<'a>>,
}

/// The blocks of one shape, of a product within such a tile.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub tiling: &'a Tiling,
    pub shape: usize,
    /// The panels that each block fills anew.
    pub refilled: [Option<BufferId>; 2],
}

impl Planner<'_> {
    /// The part of a pass that the first tile, or its first block, covers.
    pub(super) fn ranges(&self, scope: Scope<'_>) -> Result<Ranges> {
        let space = evaluate(DType::U8, &scope.pass.space, self.request.sizes)?;
        let mut whole: Ranges = std::array::from_fn(|axis| 0..space.shape().get(axis).copied().unwrap_or(1));
        for (shared, &axis) in scope.tiling.axes.iter().zip(&scope.pass.shared) {
            whole[axis].end = whole[axis].end.min(shared.length(scope.shape));
        }
        if let Some(Block { tiling, shape, .. }) = scope.block {
            whole.iter_mut().zip(&tiling.axes).for_each(|(range, own)| range.end = range.end.min(own.length(shape)));
        }
        Ok(whole)
    }

    pub(super) fn loops(&mut self, scope: Scope<'_>) -> Result<()> {
        let (pass, mut whole) = (scope.pass, self.ranges(scope)?);
        self.cells.cut(pass, whole.clone(), self.request.sizes)?;
        let count = self.cells.list.len();
        if let Some(axis) = self.interleaved_axis(pass, &whole) {
            whole[axis] = 0..1;
            return self.nest(scope, 0..count, &whole, Some(axis));
        }
        // A cell that starts every reduced axis writes its totals, and the others then add to them.
        for is_first in [true, false] {
            for at in 0..count {
                let ranges = self.cells.list[at].ranges.clone();
                if pass.reduced.iter().all(|axis| ranges[axis].start == 0) == is_first {
                    self.nest(scope, at..at + 1, &ranges, None)?;
                }
            }
        }
        Ok(())
    }

    /// The last axis, if it is short and the cells differ along it alone, as those of a `stack` do.
    fn interleaved_axis(&self, pass: &LoweredPass, whole: &Ranges) -> Option<usize> {
        let cells = &self.cells.list[..];
        let axis = whole.iter().rposition(|range| range.len() != 1).filter(|_| cells.len() > 1)?;
        let spans_the_rest = |cell: &Cell| (0..axis).all(|other| cell.ranges[other] == whole[other]);
        let is_plain = pass.pieces[0].operands.iter().all(|operand| operand.role != Role::Locate);
        (whole[axis].len() <= MAX_SHORT && is_plain && cells.iter().all(spans_the_rest)).then_some(axis)
    }

    /// Starts a nest over `ranges` of one cell, or of several with a member for each index along `interleaved`.
    pub(super) fn draft(
        &mut self,
        scope: Scope<'_>,
        cells: Range<usize>,
        ranges: &Ranges,
        interleaved: Option<usize>,
    ) -> Result<Draft<'_>> {
        let (program, pass) = (self.request.program, scope.pass);
        let (first_cursor, first_member) = (self.plan.cursors.len(), self.plan.members.len());
        for index in 0..interleaved.map_or(1, |_| MAX_SHORT) {
            let mut corner = ranges.clone().map(|range| range.start);
            let has_index = |cell: &&Cell| interleaved.is_none_or(|axis| cell.ranges[axis].contains(&index));
            let Some(cell) = self.cells.list[cells.clone()].iter().find(has_index) else { break };
            interleaved.into_iter().for_each(|axis| corner[axis] = index);
            let piece = &pass.pieces[cell.piece];
            for (at, &port) in program.strips[piece.strip].ports.iter().enumerate() {
                let (operand, is_piecewise) = self.cells.operand(cell, piece, at);
                let mut cursor = self.cursor(scope, operand, port, &corner)?;
                cursor.hints.is_piecewise = is_piecewise;
                self.plan.cursors.push(cursor);
            }
            self.plan.members.push(piece.strip);
        }
        let loops = loops::in_memory_order(ranges, pass.reduced, &self.plan.cursors[first_cursor..]);
        Ok(Draft { loops, plan: self.plan, strips: &program.strips, first_cursor, first_member })
    }

    fn nest(
        &mut self,
        scope: Scope<'_>,
        cells: Range<usize>,
        ranges: &Ranges,
        interleaved: Option<usize>,
    ) -> Result<()> {
        let (pass, target) = (scope.pass, self.request.target);
        let adds_to_outputs = pass.reduced.iter().any(|axis| ranges[axis].start > 0);
        let mut draft = self.draft(scope, cells.clone(), ranges, interleaved)?;
        let is_tiled = |axis: usize| {
            (pass.shared.iter().zip(&scope.tiling.axes)).any(|(&own, shared)| own == axis && shared.is_cut())
        };
        if let Some((axis, rest)) = draft.unroll(target, adds_to_outputs, is_tiled) {
            draft.plan.cursors.truncate(draft.first_cursor);
            draft.plan.members.truncate(draft.first_member);
            let (mut most, mut last) = (ranges.clone(), ranges.clone());
            (most[axis].end, last[axis].start) = (ranges[axis].end - rest, ranges[axis].end - rest);
            return [most, last].iter().try_for_each(|part| self.nest(scope, cells.clone(), part, interleaved));
        }
        let mut nest = draft.into_nest();
        nest.adds_to_outputs = adds_to_outputs;
        self.finish(nest);
        Ok(())
    }

    /// Takes a nest whose cursors and members are the plan's last. But for a register tile, its loops are in memory order.
    pub(super) fn finish(&mut self, mut nest: Nest) {
        let (plan, target) = (&mut *self.plan, self.request.target);
        let members = || plan.members[nest.members.start..].iter().map(|&strip| &self.request.program.strips[strip]);
        let (cost, lane_bytes) =
            members().fold((0, 1), |(cost, bytes), strip| (cost + strip.cost, strip.lane_bytes.max(bytes)));
        let cursors = &mut plan.cursors[nest.cursors.clone()];
        let reduces = cursors.iter().any(|cursor| cursor.port.role.reduces());
        if nest.tile_copies > 0 {
            // Its form has arranged it.
        } else if reduces
            && (nest.adds_to_outputs || nest.loops.iter().any(|own| own.is_reduced) || nest.members.len() == 1)
        {
            loops::arrange_reduction(&mut nest, target.widths(lane_bytes), cursors);
        } else {
            // All the terms of each total are among the members.
            cursors
                .iter_mut()
                .filter(|cursor| cursor.port.role.reduces())
                .for_each(|cursor| cursor.port.role = Role::Write);
            loops::arrange_map(&mut nest, target.widths(lane_bytes), cursors);
        }
        for cursor in cursors.iter_mut() {
            let by_axis = std::mem::take(&mut cursor.strides);
            cursor
                .strides
                .iter_mut()
                .zip(&nest.loops)
                .for_each(|(stride, own)| *stride = by_axis[usize::from(own.axis)]);
        }
        let members = plan.members[nest.members.clone()].iter().map(|&strip| &self.request.program.strips[strip]);
        access::choose(&nest, target, members, &plan.wiring[nest.wiring.clone()], cursors);
        blocks::cut(&mut nest, cost, cursors);
        nest.may_stretch = nest.width == target.widths(lane_bytes)[0];
        if target.steers_cache() && nest.tile_copies > 0 {
            blocks::prefetch_for_tile(&nest, cursors, self.request.arguments.len(), self.exceeds_cache);
        } else if target.steers_cache() && self.exceeds_cache {
            blocks::steer_cache(&mut nest, cost, cursors);
        }
        plan.staging_bytes = plan.staging_bytes.max(nest.staging_bytes());
        debug_assert!(reduces || nest.order == Order::Elementwise);
        plan.nests.push(nest);
    }

    fn cursor(&self, scope: Scope<'_>, operand: &Operand, port: Port, corner: &[usize; MAX_AXES]) -> Result<Cursor> {
        let buffer = &self.buffers[operand.buffer];
        let (size, strides) = match port.role {
            Role::Index | Role::Position => (1, &[1][..]),
            _ => (buffer.dtype.size() as isize, buffer.layout.strides()),
        };
        let (start, along) = self.compose(&operand.index, strides)?;
        let mut cursor = Cursor {
            port,
            base: if port.role == Role::Status { Base::Status } else { buffer.base },
            offset: start.wrapping_mul(size).wrapping_add(buffer.offset),
            strides: [0; LOOPS],
            shared: [0; _],
            access: Access::Fixed,
            lookahead: 0,
            staging: 0,
            key: port.dtype,
            finds_true: false,
            hints: Hints::default(),
        };
        if port.role == Role::GatherStride {
            return Ok(Cursor { base: Base::Zero, offset: along[GATHER_AXIS].wrapping_mul(size), ..cursor });
        }
        for axis in 0..scope.pass.space.len() {
            cursor.strides[axis] = along[axis].wrapping_mul(size);
            cursor.offset = cursor.offset.wrapping_add(cursor.strides[axis].wrapping_mul(corner[axis] as isize));
        }
        if cursor.base != Base::Tile {
            scope.pass.shared.iter().zip(&mut cursor.shared).for_each(|(&axis, shared)| *shared = cursor.strides[axis]);
        }
        if scope.block.is_some_and(|block| !block.refilled.contains(&Some(operand.buffer))) {
            cursor.shared[MAX_AXES..].copy_from_slice(&cursor.strides[..MAX_AXES]);
        }
        cursor.hints.is_in_place = port.role == Role::Write
            && (self.lodged_in == Some(operand.buffer)
                || self.request.aliasing.contains(&Aliasing::InPlace(operand.buffer)));
        if self.exceeds_cache && buffer.bytes() > self.request.target.cache_bytes / 8 {
            if self.busiest_user(scope.group, operand.buffer).is_some_and(|busiest| std::ptr::eq(busiest, scope.pass)) {
                let cut = scope.tiling.axes.iter().zip(cursor.shared).rfind(|(axis, _)| axis.is_cut());
                let tile_bytes = cut.map_or(0, |(axis, stride)| axis.tile * stride.unsigned_abs());
                cursor.hints.prefetch = Some(tile_bytes.try_into().unwrap_or(u32::MAX));
            }
            // A value that is still to be read is better kept in whatever cache will have it.
            cursor.hints.may_bypass_cache = self.is_argument(cursor.base);
        }
        Ok(cursor)
    }

    /// The pass that does the most arithmetic while it uses `buffer`. Memory is idle then, so it fetches the next tile.
    fn busiest_user<'g>(&self, group: &'g LoweredGroup, buffer: BufferId) -> Option<&'g LoweredPass> {
        let users = group.passes.iter().filter(|pass| {
            pass.pieces.len() > 1 || pass.pieces[0].operands.iter().any(|operand| operand.buffer == buffer)
        });
        users.max_by_key(|pass| self.request.program.strips[pass.pieces[0].strip].cost)
    }
}
