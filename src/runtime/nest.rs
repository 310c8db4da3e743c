//! Arranges the loops of one piece for the strides of a call: orders and merges the axes, picks the run and the rows,
//! and decides what is staged and how large a tile is.

use std::ops::Range;

use super::memory::CACHE_LINE;
use super::plan::Base;
use crate::backend::{Class, Entry, Isa, Order, Variant, tune};
use crate::graph::Axes;
use crate::lower::{Role, Strip};
use crate::tensor::{DType, MAX_AXES};

/// Room for a run and a row axis of length 1, where a space has no better ones.
pub(super) const LOOPS: usize = MAX_AXES + 2;
pub(super) const RUN: usize = 0;
pub(super) const ROW: usize = 1;

/// The nanoseconds of work that make another thread worth waking.
pub(super) const WORK_PER_THREAD: usize = 20_000;
/// The bytes of all the staging tiles together.
const STAGING_BYTES: usize = 16 << 10;
/// The most values that one lane adds in a row, before the blocks are added in pairs.
const CHAIN: usize = 64;
/// Rows shorter than this are joined into one run if that needs no more than a repeating pattern to be staged.
const SHORT_RUN: usize = 64;

pub(super) struct Space {
    pub extents: [usize; MAX_AXES],
    pub reduced: Axes,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub extent: usize,
    pub reduced: bool,
    /// The last tile takes whatever is left, which may be a little more than `tile`.
    pub tile: usize,
    pub tiles: usize,
    /// Its place in the space.
    source: usize,
}

/// An operand's way through a nest. Strides are in bytes, or for a counted operand in its values.
pub(super) struct Stream {
    pub role: Role,
    pub dtype: DType,
    pub base: Base,
    pub offset: isize,
    pub strides: [isize; LOOPS],
    /// The stride along each of the group's shared axes.
    pub shared: [isize; MAX_AXES],
    pub is_in_place: bool,
    /// Whether its buffer is too large for the caches nearest the core.
    pub is_large: bool,
    pub may_bypass_cache: bool,
    pub class: Class,
    /// Whether the strip sees a copy of each tile, laid out as its class demands.
    pub is_staged: bool,
    /// Where its staging tile lies in the thread's scratch, or its partial result in each level.
    pub scratch: usize,
}

pub(super) struct Nest {
    /// The run, the rows, then the outer loops from the inside out.
    axes: [Axis; LOOPS],
    rank: usize,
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

impl Stream {
    pub fn new(role: Role, dtype: DType, base: Base, offset: isize) -> Self {
        let (strides, shared) = Default::default();
        Stream {
            role,
            dtype,
            base,
            offset,
            strides,
            shared,
            is_in_place: false,
            is_large: false,
            may_bypass_cache: false,
            class: Class::Fixed,
            is_staged: false,
            scratch: 0,
        }
    }

    /// The bytes of one element as the strip sees it.
    pub fn size(&self) -> usize {
        if self.role.is_counted() { 8 } else { self.dtype.size() }
    }

    fn steps_by_one(&self, axis: usize) -> bool {
        self.strides[axis] == self.dtype.size() as isize
    }

    /// Whether `outer` carries on where `inner` ends.
    fn continues(&self, inner: usize, extent: usize, outer: usize) -> bool {
        self.strides[inner].checked_mul(extent as isize) == Some(self.strides[outer])
    }
}

impl Axis {
    /// Cuts the axis into tiles, of which the last is not shorter than `least`.
    fn cut(&mut self, tile: usize, least: usize) {
        self.tile = tile.max(least).min(self.extent).max(1);
        self.tiles = self.extent.saturating_sub(least - 1).div_ceil(self.tile).max(self.extent.min(1));
    }

    pub fn length(&self, index: usize) -> usize {
        if index + 1 == self.tiles { self.extent - index * self.tile } else { self.tile }
    }

    fn longest(&self) -> usize {
        self.tile.max(self.length(self.tiles.saturating_sub(1)))
    }
}

/// The axes of a nest while they are being arranged, from the inside out.
type Loops = smallvec::SmallVec<[Axis; LOOPS]>;

impl Nest {
    /// Also puts the streams' strides in the nest's order, and fills in `variant`.
    pub fn new(space: &Space, strip: &Strip, isa: Isa, streams: &mut [Stream], variant: &mut Variant) -> Self {
        let lanes = isa.lanes();
        let mut loops = merged(in_memory_order(space, streams), streams);
        let is_folded =
            if strip.reduces() { lead_reduction(&mut loops, lanes) } else { lead_map(&mut loops, lanes, streams) };
        for stream in streams.iter_mut() {
            let strides = stream.strides;
            stream.strides = std::array::from_fn(|at| loops.get(at).map_or(0, |axis| strides[axis.source]));
        }
        let mut nest = Nest {
            axes: std::array::from_fn(|at| loops.get(at).copied().unwrap_or(unit_axis(false))),
            rank: loops.len(),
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
        nest.classify(strip, streams, variant);
        nest.cut_tiles(strip, streams);
        nest.lay_out_scratch(streams);
        variant.lookahead.clear();
        if isa != Isa::Cranelift && streams.iter().any(|stream| stream.is_large) {
            variant.lookahead.extend(streams.iter().map(|stream| nest.lookahead(stream)));
        }
        let elements = nest.axes().iter().fold(1usize, |count, axis| count.saturating_mul(axis.extent));
        let bytes: usize = streams
            .iter()
            .filter(|stream| stream.class == Class::Run)
            .map(|stream| stream.size() * if stream.is_staged { 3 } else { 1 })
            .sum();
        nest.work = elements.saturating_mul(8 * strip.cost / lanes + bytes) / 64;
        let mut outputs = streams.iter().filter(|stream| stream.role.is_output());
        nest.may_bypass_cache = isa != Isa::Cranelift
            && nest.axes[RUN].extent >= 16 * lanes
            && outputs.all(|stream| {
                stream.role == Role::Write
                    && stream.may_bypass_cache
                    && !stream.is_staged
                    && !stream.is_in_place
                    && stream.size() > 1
            });
        nest
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    fn classify(&self, strip: &Strip, streams: &mut [Stream], variant: &mut Variant) {
        let columns = self.axes[RUN].extent;
        let is_padded = columns.saturating_mul(if self.is_folded { self.axes[ROW].extent } else { 1 }) < self.lanes;
        (variant.order, variant.streams) = (self.order, false);
        variant.classes.clear();
        for (stream, &is_fixed) in streams.iter().zip(&strip.fixed) {
            let moves = stream.strides[RUN] != 0 || (self.is_folded && stream.strides[ROW] != 0);
            variant.classes.push(variant.class_of(stream.role, is_fixed, moves));
        }
        variant.find_contiguous(strip, |operand| !is_padded && !self.is_folded && streams[operand].steps_by_one(RUN));
        for (stream, &class) in streams.iter_mut().zip(&variant.classes) {
            let is_dense = stream.steps_by_one(RUN) && (!self.is_folded || stream.continues(RUN, columns, ROW));
            stream.class = class;
            stream.is_staged = stream.role.is_counted() || (class == Class::Run && (is_padded || !is_dense));
        }
    }

    /// How many bytes ahead the strip should prefetch an operand.
    fn lookahead(&self, stream: &Stream) -> u32 {
        let distance = match self.order {
            _ if !stream.is_large || stream.is_staged || stream.class != Class::Run => 0,
            _ if stream.role.is_output() => tune("PFW", 0),
            Order::DownRows if self.axes[RUN].extent <= 512 => tune("PFN", 0),
            Order::DownRows => tune("PFD", 0),
            Order::AlongRun => tune("PF", 0),
        };
        distance as u32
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
        let room = |bytes: usize| {
            tune("STAGING", STAGING_BYTES).checked_div(bytes).map_or(unstaged, |elements| elements.max(256))
        };
        let (widest, elements) = (room(bytes(false)), room(bytes(true)));
        let is_transposed =
            !self.is_folded && staged().any(|stream| !stream.steps_by_one(RUN) && stream.steps_by_one(ROW));
        let (run, rows) = match self.order {
            _ if self.is_folded => (columns, elements / columns / (4 * lanes) * (4 * lanes)),
            Order::DownRows => {
                // Each row of a block is another stream for the prefetcher, unless the rows are close together.
                let rows = if columns <= 512 { tune("CHAIN", CHAIN) } else { tune("WIDE", CHAIN / 4) };
                ((elements / rows.min(self.axes[ROW].extent).max(1)).clamp(SHORT_RUN, 2048), rows)
            }
            Order::AlongRun if is_transposed => {
                let rows = self.axes[ROW].extent.min(tune("TROWS", 64));
                ((elements / rows.max(1)).min(CHAIN * lanes), rows)
            }
            Order::AlongRun => {
                let run = if strip.reduces() { widest.min(tune("RCHAIN", 2) * CHAIN * lanes) } else { widest };
                (run, (elements / run.min(columns).max(lanes)).min(1024))
            }
        };
        self.axes[RUN].cut(if run >= columns { columns } else { (run / (4 * lanes)).max(1) * 4 * lanes }, lanes);
        self.axes[ROW].cut(rows, if self.is_folded { lanes.div_ceil(columns) } else { 1 });
        self.axes[ROW + 1..].iter_mut().for_each(|axis| axis.cut(1, 1));
        let count =
            |reduced: bool| self.axes().iter().filter(|axis| axis.reduced == reduced).map(|axis| axis.tiles).product();
        (self.tiles, self.blocks) = (count(false), count(true));
    }

    fn lay_out_scratch(&mut self, streams: &mut [Stream]) {
        let (columns, rows) = (self.axes[RUN].longest(), self.axes[ROW].longest());
        for stream in streams.iter_mut() {
            if matches!(stream.role, Role::Reduce(_)) {
                self.has_partials |=
                    self.blocks != 1 || stream.is_staged || (self.order == Order::AlongRun && self.axes[ROW].reduced);
                stream.is_staged = false;
                stream.scratch = self.level_bytes;
                let totals = if self.order == Order::AlongRun { rows } else { columns.max(self.lanes) };
                self.level_bytes += (totals * stream.size()).next_multiple_of(CACHE_LINE);
            } else if stream.is_staged || stream.is_in_place {
                let elements = match stream.class {
                    Class::Run if self.is_folded => (rows * columns).max(self.lanes),
                    Class::Run => columns.max(self.lanes) * if stream.strides[ROW] == 0 { 1 } else { rows },
                    Class::Row | Class::Fixed => rows,
                };
                stream.scratch = self.partials;
                self.partials += (elements * stream.size()).next_multiple_of(CACHE_LINE);
            }
        }
        let levels = if self.has_partials { self.blocks.max(1).ilog2() as usize + 2 } else { 0 };
        self.scratch_bytes = self.partials + levels * self.level_bytes;
    }
}

/// An axis of length 1, along which every stride is 0.
fn unit_axis(reduced: bool) -> Axis {
    Axis { extent: 1, reduced, tile: 1, tiles: 1, source: LOOPS - 1 }
}

/// The axes that are not of length 1, sorted so that the operands mostly step less along the inner ones.
fn in_memory_order(space: &Space, streams: &[Stream]) -> Loops {
    let mut loops = Loops::new();
    for (source, &extent) in space.extents.iter().enumerate().rev().filter(|(_, extent)| **extent != 1) {
        let belongs_inside = |other: &Axis| {
            let vote = |stream: &Stream| match (
                stream.strides[source].unsigned_abs(),
                stream.strides[other.source].unsigned_abs(),
            ) {
                (0, _) | (_, 0) => 0,
                _ if stream.role.is_counted() => 0,
                (own, theirs) => theirs.cmp(&own) as isize * if stream.role.is_output() { 3 } else { 2 },
            };
            streams.iter().map(vote).sum::<isize>() > 0
        };
        let at = loops.iter().position(belongs_inside).unwrap_or(loops.len());
        loops.insert(at, Axis { extent, reduced: space.reduced.contains(source), source, ..unit_axis(false) });
    }
    loops
}

fn merged(mut loops: Loops, streams: &[Stream]) -> Loops {
    loops.dedup_by(|outer, inner| {
        let merges = outer.reduced == inner.reduced
            && streams.iter().all(|stream| stream.continues(inner.source, inner.extent, outer.source));
        inner.extent *= if merges { outer.extent } else { 1 };
        merges
    });
    loops
}

/// Moves the axis at `from` to `to`, or puts a unit axis there.
fn bring(loops: &mut Loops, to: usize, from: Option<usize>, reduced: bool) {
    let axis = from.map_or(unit_axis(reduced), |from| loops.remove(from));
    loops.insert(to, axis);
}

/// Picks the run and the rows of an elementwise nest, and says whether they are folded into one run.
fn lead_map(loops: &mut Loops, lanes: usize, streams: &[Stream]) -> bool {
    while loops.len() < 2 {
        loops.push(unit_axis(false));
    }
    let run = loops[RUN];
    let strided = || {
        streams.iter().filter(|stream| {
            !stream.role.is_counted() && stream.strides[run.source] != 0 && !stream.steps_by_one(run.source)
        })
    };
    // A transposed operand is staged in tiles whose rows lie along its own contiguous axis.
    let transposed = (ROW..loops.len())
        .find(|&at| loops[at].extent >= lanes && strided().any(|stream| stream.steps_by_one(loops[at].source)));
    let is_tiny = run.extent * loops[ROW].extent < SHORT_RUN;
    let longest = (ROW..loops.len()).filter(|_| is_tiny).max_by_key(|&at| loops[at].extent);
    bring(loops, ROW, transposed.or(longest).or(Some(ROW)), false);

    let row = loops[ROW];
    let folds_freely = |stream: &Stream| {
        stream.strides[row.source] == 0
            || (stream.steps_by_one(run.source)
                && stream.continues(run.source, run.extent, row.source)
                && !stream.role.is_counted())
    };
    let is_worth_folding = run.extent < SHORT_RUN && row.extent >= 4 * SHORT_RUN && streams.iter().all(folds_freely);
    row.extent > 1 && (run.extent < lanes || is_worth_folding)
}

/// Picks the run and the rows of a nest that reduces. The run is the innermost axis that fills a vector.
fn lead_reduction(loops: &mut Loops, lanes: usize) -> bool {
    let longest_kept = (0..loops.len()).filter(|&at| !loops[at].reduced).max_by_key(|&at| loops[at].extent);
    bring(loops, RUN, loops.iter().position(|axis| axis.extent >= lanes).or(longest_kept), false);
    let along_run = loops[RUN].reduced;
    let row = (ROW..loops.len()).find(|&at| along_run || loops[at].reduced);
    bring(loops, ROW, row, !along_run);
    false
}
