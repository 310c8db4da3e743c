//! Cuts a nest into blocks, lays out the memory that one is staged in, and says how it should use the cache.

use super::loops::SHORT_RUN;
use super::model::{Base, Cursor, Loop, Nest, ROW, RUN};
use crate::backend::{Access, CACHE_LINE, Order};
use crate::ir::graph::Monoid;
use crate::passes::lower::Role;

/// The bytes of all the staged copies together.
const STAGING_BYTES: usize = 16 << 10;
/// About the most floats that one accumulator adds in a row, before the blocks are added in pairs.
const CHAIN: usize = 64;
/// The most vectors of a block in which a lane of 8 bits counts them.
const MAX_TURNS: usize = 248;
/// Rows further apart than this are each a stream for the prefetcher, which can follow only so many.
const CLOSE_ROWS: usize = 2048;
const FAR_ROWS: usize = 12;
/// Such streams are followed for this many columns, since each start costs a wait.
const MOST_COLUMNS: usize = 8192;
/// Rows that are about a multiple of this apart fall into one cache set, which has only so many ways.
const SET_PERIOD: usize = 4096;
const WAYS: usize = 8;
/// Stores that bypass the cache hold up those behind them, such as spills. Past this cost for each byte moved, a loop
/// has spills, and no lack of bandwidth.
const BYPASS_COST: usize = 4;
/// The bytes to prefetch ahead. It takes a loop across the page boundaries at which the hardware stops.
const LOOKAHEAD: usize = 2048;
const MAX_LOOKAHEAD: usize = 128 << 10;
const ROWS_AHEAD: usize = 8;

impl Loop {
    /// Cuts it into blocks, of which the last is not shorter than `least`.
    fn cut(&mut self, block: usize, least: usize) {
        self.block = block.max(least).min(self.extent).max(1);
        self.blocks = match self.block == self.extent {
            true => 1,
            false => self.extent.saturating_sub(least - 1).div_ceil(self.block).max(self.extent.min(1)),
        };
    }
}

/// The bytes that a strip moves for each element. A staged one is moved three times.
fn traffic(cursors: &[Cursor]) -> usize {
    let moving = cursors.iter().filter(|cursor| cursor.access.moves_along_run());
    moving.map(|cursor| cursor.size() * if cursor.access == Access::Staged { 3 } else { 1 }).sum()
}

/// `cost` is that of the members together.
pub(super) fn cut(nest: &mut Nest, cost: usize, cursors: &mut [Cursor]) {
    let ([run, rows], lanes) = (block_shape(nest, cost, cursors), nest.width.lanes());
    let columns = nest.loops[RUN].extent;
    (nest.longest_run, nest.kept_blocks, nest.reduced_blocks, nest.moving) = (run, 1, 1, Default::default());
    nest.loops[RUN].cut(if run >= columns { columns } else { (run / (4 * lanes)).max(1) * 4 * lanes }, lanes);
    nest.loops[ROW].cut(rows, if nest.is_folded { lanes.div_ceil(columns) } else { 1 });
    nest.loops[ROW + 1..].iter_mut().for_each(|own| own.cut(1, 1));
    let mut elements = 1usize;
    for (at, own) in nest.loops.iter().enumerate() {
        *if own.is_reduced { &mut nest.reduced_blocks } else { &mut nest.kept_blocks } *= own.blocks;
        elements = elements.saturating_mul(own.extent);
        if own.blocks > 1 {
            nest.moving[usize::from(own.is_reduced)] = nest.moving[usize::from(own.is_reduced)].with(at);
        }
    }
    nest.work = match nest.tile_copies {
        0 => elements.saturating_mul(((8 * cost) >> lanes.ilog2()) + traffic(cursors)) / 64,
        _ => elements.saturating_mul((nest.members.len() + 2) * cursors[0].size().max(4)) / (20 * lanes),
    };
    lay_out_staging(nest, cursors);
}

/// The columns and the rows to aim for.
fn block_shape(nest: &Nest, cost: usize, cursors: &[Cursor]) -> [usize; 2] {
    let (lanes, columns) = (nest.width.lanes(), nest.loops[RUN].extent);
    let is_copied = |cursor: &&Cursor| cursor.access != Access::PerRow && nest.stages(cursor, columns);
    let staged = || cursors.iter().filter(is_copied);
    // A staged operand that is the same in every row takes one row, however many a block has.
    let bytes = |every_row: bool| {
        staged()
            .filter(|cursor| !every_row || nest.is_folded || cursor.strides[ROW] != 0)
            .map(Cursor::size)
            .sum::<usize>()
    };
    let unstaged = ((1 << 19) >> cost.ilog2()).clamp(2048, 1 << 16);
    let is_transposed = !nest.is_folded && staged().any(|cursor| !cursor.steps_by_one(RUN) && cursor.steps_by_one(ROW));
    // From main memory, a transpose needs long lines on both sides more than it needs the first-level cache.
    let is_distant = is_transposed && cursors.iter().any(|cursor| cursor.hints.prefetch.is_some());
    // A row that is the same every time is converted once, if a block has all of it.
    let repeats_row = staged().any(|cursor| cursor.access == Access::Widened && cursor.strides[ROW] == 0);
    let budget = if (is_distant && nest.loops[ROW].extent >= SHORT_RUN) || repeats_row {
        4 * STAGING_BYTES
    } else {
        STAGING_BYTES
    };
    let room = |bytes: usize| budget.checked_div(bytes).map_or(unstaged, |elements| elements.max(256));
    let (widest, elements) = (room(bytes(false)), room(bytes(true)));
    // A short body is interleaved with more accumulators, and needs a longer block to pay for the call.
    let most_terms = |cursor: &Cursor| match cursor.port.role {
        Role::Reduce(Monoid::Sum | Monoid::Product) if cursor.port.dtype.is_float() => {
            CHAIN * if cost < 16 { 4 } else { 2 }
        }
        Role::Locate if nest.width.lane_bytes == 1 => MAX_TURNS,
        _ => unstaged,
    };
    let longest = cursors.iter().map(most_terms).min().unwrap_or(unstaged) * lanes;
    match nest.order {
        // A product's own blocks have been cut to fit.
        Order::DownRows if nest.tile_copies > 0 => [columns, nest.loops[ROW].extent],
        Order::AlongRun if nest.tile_copies > 0 => [widest.min(8 * CHAIN * lanes), 1024],
        _ if nest.is_folded => [columns, elements / columns / (4 * lanes) * (4 * lanes)],
        Order::DownRows => {
            let most_rows = |cursor: &Cursor| match cursor.strides[ROW].unsigned_abs() {
                ..=CLOSE_ROWS => CHAIN,
                stride if (stride + CACHE_LINE) % SET_PERIOD < 2 * CACHE_LINE => WAYS,
                _ => FAR_ROWS,
            };
            let direct = cursors.iter().filter(|cursor| matches!(cursor.access, Access::Step(_) | Access::Updated));
            let rows = direct.map(most_rows).min().unwrap_or(CHAIN);
            let most = if rows == CHAIN { MOST_COLUMNS / 4 } else { MOST_COLUMNS };
            [(elements / rows.min(nest.loops[ROW].extent).max(1)).clamp(SHORT_RUN, most), rows]
        }
        _ if is_transposed => {
            let rows = nest.loops[ROW].extent.clamp(1, SHORT_RUN);
            [(elements / rows).min(CHAIN * lanes), rows]
        }
        _ if nest.loops[ROW].extent == 1 => [widest.min(longest), 1],
        _ => [widest.min(longest), (elements / widest.min(longest).min(columns).max(lanes)).min(1024)],
    }
}

fn lay_out_staging(nest: &mut Nest, cursors: &mut [Cursor]) {
    let shape = [RUN, ROW].map(|at| nest.loops[at].longest());
    (nest.has_partials, nest.partials, nest.level_bytes) = (false, 0, 0);
    for cursor in cursors.iter_mut() {
        if let Some(bytes) = cursor.partial_bytes() {
            nest.has_partials |= nest.reduced_blocks != 1
                || (nest.adds_to_outputs && (nest.tile_copies == 0 || nest.order == Order::AlongRun))
                || (nest.order == Order::AlongRun && nest.loops[ROW].is_reduced)
                || cursor.access == Access::Staged
                || cursor.port.role == Role::Locate;
            cursor.staging = nest.level_bytes;
            nest.level_bytes += (nest.most_totals() * bytes).next_multiple_of(CACHE_LINE);
        } else if nest.block_shapes().any(|shape| nest.stages(cursor, nest.strip_shape(shape)[1])) {
            let staged = nest.staged_shape(cursor, shape);
            cursor.staging = nest.partials;
            nest.partials += (staged.strip_rows * staged.padded_run * cursor.size()).next_multiple_of(CACHE_LINE);
        }
    }
}

/// A register tile walks down a panel, or along several rows of a large operand, in ways that the hardware does not follow.
pub(super) fn prefetch_for_tile(nest: &Nest, cursors: &mut [Cursor], arguments: usize, exceeds_cache: bool) {
    let is_dense = |cursor: &&mut Cursor| cursor.port.role == Role::Read && cursor.access == Access::Step(1);
    for cursor in cursors.iter_mut().filter(is_dense) {
        let is_argument = matches!(cursor.base, Base::Table(entry) if entry < arguments);
        let row = cursor.strides[ROW].max(0) as usize;
        // Each distance is a variant, so only a few may occur.
        cursor.lookahead = match nest.order {
            Order::DownRows if nest.is_streamed => 4 * CACHE_LINE,
            Order::DownRows if is_argument || row > CLOSE_ROWS || !row.is_multiple_of(CACHE_LINE) => 0,
            Order::DownRows if row * nest.loops[ROW].extent > STAGING_BYTES => ROWS_AHEAD * row,
            Order::AlongRun if nest.is_streamed && is_argument && exceeds_cache && row > 0 => {
                row.min(MAX_LOOKAHEAD).next_power_of_two()
            }
            _ => 0,
        } as u32;
    }
}

/// For a call that does not fit the cache: what to prefetch, and whether to store past it.
pub(super) fn steer_cache(nest: &mut Nest, cost: usize, cursors: &mut [Cursor]) {
    let (bytes, lanes) = (traffic(cursors), nest.width.lanes());
    let mut outputs = cursors.iter().filter(|cursor| cursor.port.role.is_output());
    nest.bypasses_cache = nest.order == Order::Elementwise
        && nest.strip_shape([nest.loops[RUN].longest(), nest.loops[ROW].block])[1] >= 16 * lanes
        && cost <= BYPASS_COST * bytes
        && outputs.all(|cursor| {
            cursor.hints.may_bypass_cache && cursor.access == Access::Step(1) && cursor.size() * lanes >= 16
        });
    // The hardware keeps up with a loop that does little but read several arrays side by side.
    let prefetched = cursors.iter().filter(|cursor| cursor.hints.prefetch.is_some() && cursor.port.role == Role::Read);
    let mut arrays = prefetched.map(|cursor| cursor.base);
    let is_busy = cost > bytes || arrays.next().is_some_and(|first| arrays.all(|base| base == first));
    for cursor in cursors.iter_mut().filter(|cursor| matches!(cursor.access, Access::Step(_) | Access::Updated)) {
        let Some(tile_bytes) = cursor.hints.prefetch else { continue };
        let row_stride = cursor.strides[ROW].unsigned_abs();
        let has_gaps = row_stride > nest.loops[RUN].extent * cursor.strides[RUN].unsigned_abs() * 3 / 2;
        // Powers of two keep the number of variants small.
        cursor.lookahead = match nest.order {
            _ if tile_bytes > 0 => (tile_bytes as usize).min(MAX_LOOKAHEAD).next_power_of_two(),
            Order::DownRows if row_stride <= CLOSE_ROWS => (row_stride * nest.loops[ROW].block).next_power_of_two(),
            Order::DownRows => 0,
            _ if has_gaps && row_stride <= 4 * LOOKAHEAD => row_stride.next_power_of_two().max(LOOKAHEAD),
            _ if is_busy => LOOKAHEAD,
            _ => 0,
        } as u32;
    }
}
