//! Plans the multiplication in one block as nests, each of which has a member for every sum of a register tile.

use std::ops::Range;

use super::form::{Form, heights};
use crate::backend::{Access, Order};
use crate::base::error::Result;
use crate::base::tensor::MAX_AXES;
use crate::runtime::plan::cells::Ranges;
use crate::runtime::plan::loops::{self, bring};
use crate::runtime::plan::model::{Base, Cursor, Loop, Nest, ROW, RUN, Tiling};
use crate::runtime::plan::nest::Scope;
use crate::runtime::plan::planner::Planner;

/// Up to this many, the wait for its larger operand to come from memory is a good part of a product's time.
const FEW_COLUMNS: usize = 256;

/// An axis, part of it, and the rows of a register tile there.
type Rows = (usize, Range<usize>, usize);

impl Planner<'_> {
    pub(super) fn register_tiles(&mut self, scope: Scope<'_>, form: &Form, whole: &Ranges) -> Result<()> {
        self.cells.cut(scope.pass, whole.clone(), self.request.sizes)?;
        // Tiles of two heights, along an operand's longest axis.
        let parts = |side: usize| -> [Option<Option<Rows>>; 2] {
            let axis = form.own[side].iter().max_by_key(|&axis| whole[axis].end);
            let Some(axis) = axis.filter(|_| form.rows[side] > 1) else { return [Some(None), None] };
            let ([(tiles, tall), (_, low)], end) = (heights(whole[axis].end, form.rows[side]), whole[axis].end);
            [(0..tiles * tall, tall), (tiles * tall..end, low)]
                .map(|(range, rows)| (!range.is_empty()).then_some(Some((axis, range, rows))))
        };
        // The operand with the fewer rows stays in registers, so its members are the inner ones.
        let inner = usize::from(form.rows[1] < form.rows[0]);
        for outer in parts(1 - inner).into_iter().flatten() {
            for inner in parts(inner).into_iter().flatten() {
                self.register_tile(scope, form, whole.clone(), [inner, outer.clone()])?;
            }
        }
        Ok(())
    }

    fn register_tile(
        &mut self,
        scope: Scope<'_>,
        form: &Form,
        mut ranges: Ranges,
        rows: [Option<Rows>; 2],
    ) -> Result<()> {
        rows.iter().flatten().for_each(|(axis, range, _)| ranges[*axis] = range.clone());
        let mut draft = self.draft(scope, 0..1, &ranges, None)?;
        let own_loop = |axis: usize| Loop {
            extent: ranges[axis].len(),
            axis: axis as u8,
            ..Loop::unit(scope.pass.reduced.contains(axis))
        };
        let is_unrolled = |axis: usize| rows.iter().flatten().any(|rows| rows.0 == axis);
        let [first, second] = [form.across, 1 - form.across].map(|side| form.own[side]);
        let others = (0..ranges.len()).filter(|&axis| !scope.pass.reduced.union(first).union(second).contains(axis));
        let order =
            scope.pass.reduced.iter().rev().chain(first.iter().rev()).chain(second.iter().rev()).chain(others.rev());
        draft.loops = order.filter(|&axis| ranges[axis].len() > 1 && !is_unrolled(axis)).map(own_loop).collect();
        loops::merge(&mut draft.loops, &draft.plan.cursors[draft.first_cursor..]);
        let run = draft.loops.iter().position(|own| first.contains(own.axis.into()));
        if let Some(run) = run.filter(|&run| draft.loops[run].extent == form.overlapped_run) {
            draft.take_overlapping(run, form.width.lanes());
        }
        let broadcast = rows.iter().flatten().next().filter(|_| form.order == Order::DownRows).cloned();
        for (axis, _, count) in rows.into_iter().flatten() {
            draft.loops.push(own_loop(axis));
            draft.take_rows(draft.loops.len() - 1, count);
        }
        draft.loops.retain(|own| own.extent > 1);
        let mut nest = draft.into_nest();
        nest.adds_to_outputs = scope.block.is_some_and(|block| block.tiling.adds(block.shape));
        arrange(&mut nest, form);
        self.finish(nest);
        if let (Some(block), Some((axis, range, height))) = (scope.block, broadcast)
            && self.exceeds_cache
            && self.request.target.steers_cache()
        {
            self.fetch_ahead(block.tiling, axis, range.start, height);
        }
        Ok(())
    }

    /// Gives the last nest a cursor that prefetches, if it broadcasts from a large matrix with rows end to end, and does
    /// too little with each row to hide the wait for it. The cursor walks the next block's memory from end to end.
    fn fetch_ahead(&mut self, blocks: &Tiling, axis: usize, first_row: usize, height: usize) {
        let plan = &mut *self.plan;
        let Some(nest) = plan.nests.last_mut().filter(|nest| nest.tile_copies > 0) else { return };
        let (rows, terms) = (blocks.axes[axis], blocks.axes[blocks.axes.len() - 1]);
        let is_matrix = |own: &&Cursor| {
            let pitch = own.strides[ROW].wrapping_mul(terms.extent as isize);
            own.access == Access::PerRow && own.steps_by_one(ROW) && own.shared[MAX_AXES + axis] == pitch
        };
        let Some(&matrix) = plan.cursors[nest.cursors.clone()].iter().find(is_matrix) else { return };
        if nest.loops[RUN].extent > FEW_COLUMNS || nest.loops.len() != ROW + 2 || matrix.base == Base::Tile {
            return;
        }
        let (size, pitch, depth) =
            (matrix.strides[ROW], matrix.shared[MAX_AXES + axis], nest.loops[ROW].extent as isize);
        let distance = if terms.is_cut() { rows.tile } else { 4 * height } as isize;
        let mut ahead = Cursor { access: Access::Ahead, ..matrix };
        ahead.offset += (distance - first_row as isize) * pitch + first_row as isize * depth * size;
        (ahead.strides[ROW], ahead.strides[ROW + 1]) = (height as isize * size, height as isize * depth * size);
        ahead.shared[MAX_AXES + blocks.axes.len() - 1] = rows.tile as isize * size;
        plan.cursors.push(ahead);
        nest.cursors.end += 1;
    }
}

/// Leaves a nest that is too short for the form as it is, to be planned like any other.
fn arrange(nest: &mut Nest, form: &Form) {
    let find = |nest: &Nest, from: usize, side: Option<usize>| {
        let is_wanted = |own: &Loop| side.map_or(own.is_reduced, |side| form.own[side].contains(own.axis.into()));
        (from..nest.loops.len()).find(|&at| is_wanted(&nest.loops[at]))
    };
    let is_along_run = form.order == Order::AlongRun;
    let run = find(nest, RUN, (!is_along_run).then_some(form.across));
    let Some(length) = run.map(|run| nest.loops[run].extent).filter(|&length| length >= form.width.lanes()) else {
        return;
    };
    bring(&mut nest.loops, RUN, run, is_along_run);
    // Along the run, the few rows go by inside a call, so that each of the many is fetched once.
    let row = match is_along_run {
        true => find(nest, ROW, Some(1 - form.across)).or(find(nest, ROW, Some(form.across))),
        false => find(nest, ROW, None),
    };
    bring(&mut nest.loops, ROW, row, !is_along_run);
    // The executor steps along the next loop at little cost, so it should be a long one.
    let longest = (ROW + 1..nest.loops.len()).max_by_key(|&at| nest.loops[at].extent);
    if longest.is_some() {
        bring(&mut nest.loops, ROW + 1, longest, false);
    }
    (nest.order, nest.width) = (form.order, form.width);
    nest.tile_copies = form.copies.min(length / form.width.lanes());
    nest.is_streamed = form.is_streamed;
}
