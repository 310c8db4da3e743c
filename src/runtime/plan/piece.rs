//! Plans a piece: the box that it covers, each operand's way through it, and the code that runs it.

use std::ops::Range;

use super::{Aliasing, Base, CACHE_BYTES, Planner};
use crate::error::Result;
use crate::fuse::GATHER_AXIS;
use crate::lower::{BufferId, Group, Operand, Pass, Piece, Role};
use crate::runtime::bind::evaluate;
use crate::runtime::loops::Space;
use crate::runtime::nest::Nest;
use crate::runtime::stream::Stream;
use crate::runtime::tiling::Tiling;
use crate::tensor::{DType, MAX_AXES};

/// A range along each axis of a pass.
type Bounds = [Range<i64>; MAX_AXES];

impl Planner<'_> {
    /// The pass that does the most arithmetic while it uses `buffer`. Memory is idle then, so it fetches the next tile.
    fn busiest_user<'g>(&self, group: &'g Group, buffer: BufferId) -> Option<&'g Pass> {
        let users = group.passes.iter().filter(|pass| {
            pass.pieces.len() > 1 || pass.pieces[0].operands.iter().any(|operand| operand.buffer == buffer)
        });
        users.max_by_key(|pass| self.program.strips[pass.pieces[0].strip].cost)
    }

    /// The box that a piece covers in one shape of tile, unless it has nothing to write.
    fn bounds(&self, pass: &Pass, piece: &Piece, tiling: &Tiling, shape: usize) -> Result<Option<Bounds>> {
        let whole = evaluate(DType::U8, &pass.space, self.sizes)?;
        let mut ranges: Bounds = std::array::from_fn(|axis| 0..whole.shape().get(axis).map_or(1, |&size| size as i64));
        for (shared, &axis) in pass.shared.iter().enumerate() {
            ranges[axis].end = tiling.extent(shape, shared) as i64;
        }
        let is_empty =
            |ranges: &[Range<i64>]| (0..MAX_AXES).any(|axis| ranges[axis].is_empty() && !pass.reduced.contains(axis));
        if is_empty(&ranges) {
            return Ok(None);
        }
        for (index, size) in &piece.bounds {
            let (axis, step) = match index.terms.first() {
                Some((axis, step)) => (*axis, step.eval(self.sizes)?),
                None => (0, 0),
            };
            let Some(inside) = solve(index.offset.eval(self.sizes)?, step, size.eval(self.sizes)?) else {
                // With nothing to reduce, no piece may be left to write the identity.
                if whole.count() == 0 { continue } else { return Ok(None) }
            };
            ranges[axis] = ranges[axis].start.max(inside.start)..ranges[axis].end.min(inside.end);
        }
        Ok((!is_empty(&ranges)).then_some(ranges))
    }

    fn stream(
        &self,
        group: &Group,
        pass: &Pass,
        operand: &Operand,
        tiling: &Tiling,
        ranges: &Bounds,
    ) -> Result<Stream> {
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
            && (self.lodged_in == Some(operand.buffer) || self.aliasing.contains(&Aliasing::InPlace(operand.buffer)));
        let is_large = self.exceeds_cache && buffer.bytes() > CACHE_BYTES / 8;
        if is_large && self.busiest_user(group, operand.buffer).is_some_and(|busiest| std::ptr::eq(busiest, pass)) {
            let cut = tiling.axes().iter().zip(stream.shared).rfind(|(axis, _)| axis.tile < axis.extent);
            stream.prefetch = Some(cut.map_or(0, |(axis, stride)| axis.tile * stride.unsigned_abs()));
        }
        // A value that is still to be read is better kept in whatever cache will have it.
        stream.may_bypass_cache = is_large && self.is_argument(buffer);
        Ok(stream)
    }

    /// Plans one piece of a pass, on one shape of tile.
    pub(super) fn nest(
        &mut self,
        group: &Group,
        pass: &Pass,
        piece: &Piece,
        tiling: &Tiling,
        shape: usize,
    ) -> Result<()> {
        let Some(ranges) = self.bounds(pass, piece, tiling, shape)? else { return Ok(()) };
        let first_stream = self.plan.streams.len();
        for operand in &piece.operands {
            let stream = self.stream(group, pass, operand, tiling, &ranges)?;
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
