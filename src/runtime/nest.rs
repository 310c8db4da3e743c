//! One piece of a pass, planned for the strides of a call: what is staged, how large a tile is, and which variant runs.

use std::ops::Range;

use super::loops::{self, Axis, LOOPS, ROW, RUN, SHORT_RUN, Space, unit_axis};
use super::memory::CACHE_LINE;
use super::stream::Stream;
use crate::backend::{Class, Entry, Isa, Order, Variant};
use crate::graph::{Axes, Monoid};
use crate::lower::{Role, Strip};

/// The nanoseconds of work that make another thread worth waking.
pub(super) const WORK_PER_THREAD: usize = 20_000;
/// The bytes of all the staging tiles together.
const STAGING_BYTES: usize = 16 << 10;
/// About the most values that one accumulator adds in a row, before the blocks are added in pairs.
const CHAIN: usize = 64;
/// Rows further apart than this are each a stream for the prefetcher, which can follow only so many.
const CLOSE_ROWS: usize = 2048;
const FAR_ROWS: usize = 16;
/// Rows that are about a multiple of this apart fall into one cache set, which has only so many ways.
const SET_PERIOD: usize = 4096;
const WAYS: usize = 8;
/// Streaming stores hold up the stores behind them, such as spills. Past this cost for each byte moved, a loop has
/// spills, and no lack of bandwidth.
const STREAMING_COST: usize = 4;
/// The bytes to prefetch ahead. It takes a loop across the page boundaries at which the hardware stops.
const LOOKAHEAD: usize = 2048;
const MAX_LOOKAHEAD: usize = 128 << 10;

pub(super) struct Nest {
    /// The run, the rows, then the outer loops from the inside out.
    axes: [Axis; LOOPS],
    rank: usize,
    /// The kept and the reduced axes that have more than one tile.
    pub moving: [Axes; 2],
    pub lanes: usize,
    pub order: Order,
    /// Whether a tile's rows are laid end to end as one run.
    pub is_folded: bool,
    /// The tiles along the kept axes, and for each of them the blocks along the reduced ones.
    pub tiles: usize,
    pub blocks: usize,
    /// Whether reductions go through partial results, and not straight to their outputs.
    pub has_partials: bool,
    /// Where the partial results start in the thread's scratch, and the bytes for each level of their tree.
    pub partials: usize,
    pub level_bytes: usize,
    pub scratch_bytes: usize,
    /// An estimate of the time, in nanoseconds.
    pub work: usize,
    pub may_bypass_cache: bool,
    pub streams: Range<usize>,
    pub entry: Option<Entry>,
    pub streaming_entry: Option<Entry>,
}

impl Nest {
    /// Also puts the streams' strides in the nest's order, and fills in `variant`.
    pub fn new(space: &Space, strip: &Strip, isa: Isa, streams: &mut [Stream], variant: &mut Variant) -> Self {
        let lanes = isa.lanes(strip);
        let (loops, is_folded) = loops::arrange(space, strip.reduces(), lanes, streams);
        for stream in streams.iter_mut() {
            let strides = stream.strides;
            stream.strides = std::array::from_fn(|at| loops.get(at).map_or(0, |axis| strides[axis.source]));
        }
        let mut nest = Nest {
            axes: std::array::from_fn(|at| loops.get(at).copied().unwrap_or(unit_axis(false))),
            rank: loops.len(),
            moving: Default::default(),
            lanes,
            order: if strip.reduces() && !loops[RUN].reduced { Order::DownRows } else { Order::AlongRun },
            is_folded,
            tiles: 1,
            blocks: 1,
            has_partials: false,
            partials: 0,
            level_bytes: 0,
            scratch_bytes: 0,
            work: 0,
            may_bypass_cache: false,
            streams: 0..0,
            entry: None,
            streaming_entry: None,
        };
        nest.classify(strip, isa, streams, variant);
        nest.cut_tiles(strip, streams);
        nest.lay_out_scratch(streams);
        let elements = nest.axes().iter().fold(1usize, |count, axis| count.saturating_mul(axis.extent));
        let bytes: usize = streams
            .iter()
            .filter(|stream| stream.class >= Class::Run)
            .map(|stream| stream.size() * if stream.is_staged { 3 } else { 1 })
            .sum();
        nest.work = elements.saturating_mul(8 * strip.cost / lanes + bytes) / 64;
        let mut outputs = streams.iter().filter(|stream| stream.role.is_output());
        nest.may_bypass_cache = isa != Isa::Cranelift
            && nest.axes[RUN].longest() * (if is_folded { nest.axes[ROW].tile } else { 1 }) >= 16 * lanes
            && strip.cost <= STREAMING_COST * bytes
            && outputs.all(|stream| {
                stream.role == Role::Write
                    && stream.may_bypass_cache
                    && !stream.is_staged
                    && !stream.is_in_place
                    && stream.size() > 1
            });
        variant.lookahead.clear();
        // The hardware keeps up with a loop that does little but read several arrays side by side.
        let mut arrays = streams
            .iter()
            .filter(|stream| stream.prefetch.is_some() && stream.role == Role::Read)
            .map(|stream| stream.base);
        let is_busy = strip.cost > bytes || arrays.next().is_some_and(|first| arrays.all(|base| base == first));
        if isa != Isa::Cranelift && streams.iter().any(|stream| stream.prefetch.is_some()) {
            variant.lookahead.extend(streams.iter().map(|stream| nest.lookahead(stream, is_busy) as u32));
        }
        nest
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    fn classify(&self, strip: &Strip, isa: Isa, streams: &mut [Stream], variant: &mut Variant) {
        let columns = self.axes[RUN].extent;
        let is_padded = columns.saturating_mul(if self.is_folded { self.axes[ROW].extent } else { 1 }) < self.lanes;
        (variant.order, variant.streams) = (self.order, false);
        variant.classes.clear();
        for (stream, &is_fixed) in streams.iter().zip(&strip.fixed) {
            let moves = stream.strides[RUN] != 0 || (self.is_folded && stream.strides[ROW] != 0);
            variant.classes.push(variant.class_of(stream.role, is_fixed, moves));
        }
        variant.find_contiguous(strip, |operand| !is_padded && !self.is_folded && streams[operand].steps_by_one(RUN));
        for (stream, class) in streams.iter_mut().zip(&mut variant.classes) {
            let alternates = (stream.role, stream.size(), stream.strides[RUN]) == (Role::Read, 4, 8);
            if alternates && isa == Isa::Avx2 && !is_padded && !self.is_folded && !stream.steps_by_one(ROW) {
                *class = Class::Alternate;
            }
            let class = *class;
            let is_dense = stream.steps_by_one(RUN) && (!self.is_folded || stream.continues(RUN, columns, ROW));
            stream.class = class;
            stream.is_staged = stream.role.is_counted() || (class == Class::Run && (is_padded || !is_dense));
        }
    }

    /// How many bytes ahead the strip should prefetch an operand.
    fn lookahead(&self, stream: &Stream, is_busy: bool) -> usize {
        let Some(group_tile) = stream.prefetch.filter(|_| stream.class == Class::Run && !stream.is_staged) else {
            return 0;
        };
        let row_stride = stream.strides[ROW].unsigned_abs();
        let has_gaps = row_stride > self.axes[RUN].extent * stream.size() * 3 / 2;
        // Powers of two keep the number of variants small.
        match self.order {
            _ if group_tile > 0 => group_tile.min(MAX_LOOKAHEAD).next_power_of_two(),
            Order::DownRows if row_stride <= CLOSE_ROWS => (row_stride * self.axes[ROW].tile).next_power_of_two(),
            Order::AlongRun if has_gaps && row_stride <= 4 * LOOKAHEAD => row_stride.next_power_of_two().max(LOOKAHEAD),
            Order::AlongRun if is_busy => LOOKAHEAD,
            _ => 0,
        }
    }

    fn cut_tiles(&mut self, strip: &Strip, streams: &[Stream]) {
        let (lanes, columns) = (self.lanes, self.axes[RUN].extent);
        let staged =
            || streams.iter().filter(|stream| (stream.is_staged || stream.is_in_place) && stream.class == Class::Run);
        // A staged operand that is the same in every row takes one row, however many a tile has.
        let bytes = |every_row: bool| {
            staged()
                .filter(|stream| !every_row || self.is_folded || stream.strides[ROW] != 0)
                .map(Stream::size)
                .sum::<usize>()
        };
        let unstaged = ((1 << 19) / strip.cost).clamp(2048, 1 << 16);
        let is_transposed =
            !self.is_folded && staged().any(|stream| !stream.steps_by_one(RUN) && stream.steps_by_one(ROW));
        // From main memory, a transpose needs long lines on both sides more than it needs the first-level cache.
        let is_distant = streams.iter().any(|stream| stream.prefetch.is_some());
        let budget = if is_transposed && is_distant && self.axes[ROW].extent >= SHORT_RUN {
            4 * STAGING_BYTES
        } else {
            STAGING_BYTES
        };
        let room = |bytes: usize| budget.checked_div(bytes).map_or(unstaged, |elements| elements.max(256));
        let (widest, elements) = (room(bytes(false)), room(bytes(true)));
        let (run, rows) = match self.order {
            _ if self.is_folded => (columns, elements / columns / (4 * lanes) * (4 * lanes)),
            Order::DownRows => {
                let most_rows = |stream: &Stream| match stream.strides[ROW].unsigned_abs() {
                    ..=CLOSE_ROWS => CHAIN,
                    stride if (stride + CACHE_LINE) % SET_PERIOD < 2 * CACHE_LINE => WAYS,
                    _ => FAR_ROWS,
                };
                let direct = streams.iter().filter(|stream| stream.class >= Class::Run && !stream.is_staged);
                let rows = direct.map(most_rows).min().unwrap_or(CHAIN);
                ((elements / rows.min(self.axes[ROW].extent).max(1)).clamp(SHORT_RUN, 2048), rows)
            }
            Order::AlongRun if is_transposed => {
                let rows = self.axes[ROW].extent.clamp(1, SHORT_RUN);
                ((elements / rows).min(CHAIN * lanes), rows)
            }
            Order::AlongRun => {
                // A short body is interleaved with more accumulators, and needs a longer block to pay for the call.
                let accumulators = if strip.cost < 16 { 4 } else { 2 };
                let run = if strip.reduces() { widest.min(accumulators * CHAIN * lanes) } else { widest };
                (run, (elements / run.min(columns).max(lanes)).min(1024))
            }
        };
        self.axes[RUN].cut(if run >= columns { columns } else { (run / (4 * lanes)).max(1) * 4 * lanes }, lanes);
        self.axes[ROW].cut(rows, if self.is_folded { lanes.div_ceil(columns) } else { 1 });
        self.axes[ROW + 1..].iter_mut().for_each(|axis| axis.cut(1, 1));
        let count =
            |reduced: bool| self.axes().iter().filter(|axis| axis.reduced == reduced).map(|axis| axis.tiles).product();
        (self.tiles, self.blocks) = (count(false), count(true));
        self.moving = [false, true].map(|reduced| {
            (0..self.rank).filter(|&at| self.axes[at].reduced == reduced && self.axes[at].tiles > 1).collect()
        });
    }

    fn lay_out_scratch(&mut self, streams: &mut [Stream]) {
        let (columns, rows) = (self.axes[RUN].longest(), self.axes[ROW].longest());
        for stream in streams.iter_mut() {
            if matches!(stream.role, Role::Reduce(_)) {
                self.has_partials |=
                    self.blocks != 1 || stream.is_staged || (self.order == Order::AlongRun && self.axes[ROW].reduced);
                self.has_partials |= stream.role == Role::Reduce(Monoid::First);
                stream.is_staged = false;
                stream.scratch = self.level_bytes;
                let totals = if self.order == Order::AlongRun { rows } else { columns.max(self.lanes) };
                self.level_bytes += (totals * stream.size()).next_multiple_of(CACHE_LINE);
            } else if stream.is_staged || stream.is_in_place {
                let elements = match stream.class {
                    Class::Run if self.is_folded => (rows * columns).max(self.lanes),
                    Class::Run => columns.max(self.lanes) * if stream.strides[ROW] == 0 { 1 } else { rows },
                    _ => rows,
                };
                stream.scratch = self.partials;
                self.partials += (elements * stream.size()).next_multiple_of(CACHE_LINE);
            }
        }
        let levels = if self.has_partials { self.blocks.max(1).ilog2() as usize + 2 } else { 0 };
        self.scratch_bytes = self.partials + levels * self.level_bytes;
    }
}
