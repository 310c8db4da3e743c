//! Orders and merges the axes of a nest for the strides of a call, and picks the run, the rows and the width.

use super::cells::Ranges;
use super::model::{Cursor, Loop, Loops, Nest, ROW, RUN};
use crate::backend::{Order, Width};
use crate::ir::graph::Axes;
use crate::passes::lower::Role;

/// Rows shorter than this are joined into one run if that needs no more than a repeating pattern to be staged.
pub(super) const SHORT_RUN: usize = 64;

/// The axes that are not of length 1, sorted so that the operands mostly step less along the inner ones, and merged
/// wherever all of them carry on from one to the next.
pub(super) fn in_memory_order(ranges: &Ranges, reduced: Axes, cursors: &[Cursor]) -> Loops {
    let mut loops = Loops::new();
    for (axis, range) in ranges.iter().enumerate().rev().filter(|(_, range)| range.len() != 1) {
        let belongs_inside = |other: &Loop| {
            let vote =
                |cursor: &Cursor| match (cursor.strides[axis].unsigned_abs(), stride(cursor, other).unsigned_abs()) {
                    (0, _) | (_, 0) => 0,
                    _ if cursor.port.role.is_counted() => 0,
                    (own, theirs) => theirs.cmp(&own) as isize * if cursor.port.role.is_output() { 3 } else { 2 },
                };
            cursors.iter().map(vote).sum::<isize>() > 0
        };
        let at = loops.iter().position(belongs_inside).unwrap_or(loops.len());
        loops.insert(at, Loop { extent: range.len(), axis: axis as u8, ..Loop::unit(reduced.contains(axis)) });
    }
    merge(&mut loops, cursors);
    loops
}

pub(super) fn merge(loops: &mut Loops, cursors: &[Cursor]) {
    loops.dedup_by(|outer, inner| {
        let merges = outer.is_reduced == inner.is_reduced
            && cursors.iter().all(|cursor| cursor.continues(inner.axis.into(), inner.extent, outer.axis.into()));
        if merges {
            (inner.extent, inner.is_merged) = (inner.extent * outer.extent, true);
        }
        merges
    });
}

fn stride(cursor: &Cursor, along: &Loop) -> isize {
    cursor.strides[usize::from(along.axis)]
}

/// Moves the loop at `from` to `to`, or puts a unit loop there.
pub(super) fn bring(loops: &mut Loops, to: usize, from: Option<usize>, is_reduced: bool) {
    if from != Some(to) {
        let own = from.map_or(Loop::unit(is_reduced), |from| loops.remove(from));
        loops.insert(to, own);
    }
}

/// Whether laying rows end to end would leave an operand where it is, or stage only a pattern that repeats.
pub(super) fn folds_freely(cursor: &Cursor, run: Loop, row: usize) -> bool {
    let role = cursor.port.role;
    !role.reduces()
        && (cursor.strides[row] == 0
            || (cursor.steps_by_one(run.axis.into())
                && cursor.continues(run.axis.into(), run.extent, row)
                && !role.is_counted()))
}

/// The most lanes that a run fills. Many rows of under two vectors take fewer if that overlaps less.
pub(super) fn width_for(widths: [Width; 3], run: usize, has_rows: bool) -> Width {
    let covered = |width: &Width| run.next_multiple_of(width.lanes());
    let wastes = |width: &Width| has_rows && run < 2 * width.lanes() && covered(width) > covered(&widths[1]);
    widths.into_iter().find(|width| width.lanes() <= run && !wastes(width)).unwrap_or(widths[2])
}

pub(super) fn arrange_map(nest: &mut Nest, widths: [Width; 3], cursors: &[Cursor]) {
    let (loops, lanes) = (&mut nest.loops, widths[2].lanes());
    if nest.members.len() > 1 {
        merge(loops, cursors);
    }
    while loops.len() < 2 {
        loops.push(Loop::unit(false));
    }
    let run = loops[RUN];
    let strided = || {
        let is_strided = move |cursor: &&Cursor| stride(cursor, &run) != 0 && !cursor.steps_by_one(run.axis.into());
        cursors.iter().filter(|cursor| !cursor.port.role.is_counted()).filter(is_strided)
    };
    // A transposed operand is staged in blocks whose rows lie along its own contiguous axis.
    let transposed = (ROW..loops.len())
        .find(|&at| loops[at].extent >= lanes && strided().any(|cursor| cursor.steps_by_one(loops[at].axis.into())));
    let is_tiny = run.extent * loops[ROW].extent < if run.extent < lanes { SHORT_RUN } else { 4 * SHORT_RUN };
    let longest = (ROW..loops.len()).filter(|_| is_tiny).max_by_key(|&at| loops[at].extent);
    bring(loops, ROW, transposed.or(longest).or(Some(ROW)), false);

    let row = loops[ROW];
    let is_worth_folding = run.extent < SHORT_RUN
        && row.extent >= 4 * SHORT_RUN
        && cursors.iter().all(|cursor| folds_freely(cursor, run, row.axis.into()));
    nest.is_folded = row.extent > 1 && (run.extent < lanes || is_worth_folding);
    nest.width = match nest.is_folded {
        true => width_for(widths, run.extent.saturating_mul(row.extent), false),
        false => width_for(widths, run.extent, row.extent > 1),
    };
}

/// The run is the innermost loop that fills a vector, unless that is a short reduced one: adding up its lanes for
/// every row would then cost more than transposing the operands.
pub(super) fn arrange_reduction(nest: &mut Nest, widths: [Width; 3], cursors: &[Cursor]) {
    let loops = &mut nest.loops;
    if nest.members.len() > 1 {
        merge(loops, cursors);
    }
    // A lone short run is not worth code of another width.
    let widths = if loops.len() > 1 { widths } else { [widths[0], widths[0], Width { lane_bytes: 4, ..widths[0] }] };
    let lanes = widths[2].lanes();
    let locates = cursors.iter().any(|cursor| cursor.port.role == Role::Locate);
    let least_reduced = if locates { SHORT_RUN } else { 2 * lanes };
    let innermost = loops.iter().position(|own| own.extent >= lanes);
    let is_short = innermost.is_some_and(|run| loops[run].is_reduced && loops[run].extent < least_reduced);
    let across = loops.iter().position(|kept| is_short && !kept.is_reduced && kept.extent >= 2 * lanes);
    let longest_kept = (0..loops.len()).filter(|&at| !loops[at].is_reduced).max_by_key(|&at| loops[at].extent);
    bring(loops, RUN, across.or(innermost).or(longest_kept), false);
    let along_run = loops[RUN].is_reduced;
    let row = (ROW..loops.len()).find(|&at| along_run || loops[at].is_reduced);
    // A call of a strip has a cost, so a few short rows make way for more of them.
    let is_few =
        |&row: &usize| along_run && !loops[row].is_reduced && loops[RUN].extent * loops[row].extent < 16 * SHORT_RUN;
    let more = (ROW..loops.len()).filter(|&at| !loops[at].is_reduced).rev().max_by_key(|&at| loops[at].extent);
    bring(loops, ROW, if row.as_ref().is_some_and(is_few) { more } else { row }, !along_run);
    nest.order = if along_run { Order::AlongRun } else { Order::DownRows };
    nest.width = width_for(widths, loops[RUN].extent, loops[ROW].extent > 1);
}
