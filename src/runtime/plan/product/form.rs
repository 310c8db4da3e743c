//! Chooses how a product keeps a tile of sums in registers, by estimating the cycles that each way would take.
//!
//! Down the rows, one operand is loaded in vectors along its own axis, and the other is broadcast. Along the run, both
//! are loaded along the summed axis, which spares `x @ w.T` a transpose, and each sum's lanes are added at the end.

use super::sides::Sides;
use crate::backend::{CACHE_LINE, Order, Target, Width};
use crate::ir::graph::Axes;
use crate::runtime::plan::unroll::MAX_SHORT;

/// Each row of a register tile takes a general register for its address.
const MAX_ROWS: usize = 8;
const MAX_VECTORS: usize = 4;
/// Up to this many rows, an operand is used too few times to pay for a copy.
pub(super) const FEW_ROWS: usize = 16;
/// Memory of this span stays in the second-level cache, however it is strided.
const NEAR_BYTES: usize = 256 << 10;

/// In cycles: for each of two pipes to take an instruction, for a sum to be ready again, and so on.
const ISSUE: f64 = 0.5;
const LATENCY: f64 = 4.0;
const CALL: f64 = 40.0;
const NEST: f64 = 200.0;
const ADD_LANES: f64 = 4.0;
/// For each element.
const COPY: f64 = 0.12;
const TRANSPOSE: f64 = 0.5;
const WAIT: f64 = 0.7;

#[derive(Clone, Copy)]
pub struct Form {
    pub order: Order,
    pub width: Width,
    /// Down the rows, the operand that is loaded in vectors. Along the run, the one with more rows.
    pub across: usize,
    /// For each operand: its own axes, how many of its rows a register tile has, and whether it goes through a panel.
    pub own: [Axes; 2],
    pub rows: [usize; 2],
    pub packs: [bool; 2],
    /// Whether the result does.
    pub unpacks: bool,
    /// How many vectors of lanes a row of the register tile has.
    pub copies: usize,
    /// A run that two of them cover by overlapping, or 0.
    pub overlapped_run: usize,
    /// Whether the operand `across` is read where it lies, and only once.
    pub is_streamed: bool,
    cycles: f64,
}

/// Whether there are many products, each too small to fill vectors, so that a lane should take a whole one.
pub(super) fn is_batch_of_tiny(sides: &Sides) -> bool {
    let [left, right, depth] = [sides.own[0], sides.own[1], sides.depth].map(|axes| sides.count(axes));
    sides.count(sides.batch) >= 32 && left.min(right) > 1 && left.max(right).max(depth) < 8 && depth > 0
}

impl Form {
    /// `None` if the product is best planned like any other reduction.
    /// With `is_cold`, the operands are likely to come from main memory.
    pub(super) fn choose(sides: &Sides, target: &Target, is_cold: bool) -> Option<Form> {
        let ([left, right], depth) = (sides.own.map(|own| sides.count(own)), sides.count(sides.depth));
        let is_thin = depth <= MAX_SHORT && left.min(right) <= MAX_SHORT;
        if is_thin || depth < 2 || left.max(right) == 1 || sides.extents.contains(&0) {
            return None;
        }
        let [wide, narrow, _] = target.widths(4);
        let forms = [wide, narrow].into_iter().take(1 + usize::from(wide != narrow)).flat_map(|width| {
            let estimate =
                Estimate { sides, is_cold, width, registers: target.registers(width), parts: sides.size.div_ceil(4) };
            [
                estimate.down_rows(1),
                estimate.down_rows(0),
                estimate.along_run(MAX_VECTORS),
                estimate.along_run(MAX_ROWS),
            ]
        });
        forms.flatten().min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }
}

struct Estimate<'a> {
    sides: &'a Sides,
    is_cold: bool,
    width: Width,
    registers: usize,
    /// The machine vectors in a vector of lanes.
    parts: usize,
}

/// How many tiles of which height take `count` rows: as few as `most` allows, and nearly alike, so that none is low.
pub(super) fn heights(count: usize, most: usize) -> [(usize, usize); 2] {
    let tiles = count.div_ceil(most);
    let (low, taller) = (count / tiles, count % tiles);
    [(taller, low + 1), (tiles - taller, low)]
}

fn in_tiles(count: usize, most: usize, cycles: impl Fn(usize) -> f64) -> f64 {
    heights(count, most).into_iter().map(|(tiles, height)| tiles as f64 * cycles(height)).sum()
}

impl Estimate<'_> {
    fn extent(&self, side: usize) -> usize {
        self.sides.count(self.sides.own[side])
    }

    /// The cycles to compute all of an operand once.
    fn producing(&self, side: usize, extra: f64) -> f64 {
        let each = self.sides.of[side].cost as f64 * ISSUE / self.width.lanes() as f64;
        self.extent(side) as f64 * self.sides.count(self.sides.depth) as f64 * (each + extra * self.parts as f64)
    }

    /// `step` is that of the source along the panel's rows.
    fn packing(&self, side: usize, step: usize) -> f64 {
        // The larger operand is the likelier to be far away, and a copy has no work to do while it waits.
        let waits = if self.is_cold && self.extent(side) > self.extent(1 - side) { WAIT } else { 0.0 };
        let cycles = self.producing(side, waits + if step <= MAX_SHORT { COPY } else { COPY + TRANSPOSE });
        cycles + NEST / self.sides.count(self.sides.batch) as f64
    }

    fn down_rows(&self, across: usize) -> Option<Form> {
        let (sides, other, lanes) = (self.sides, 1 - across, self.width.lanes());
        let (vector, scalar) = (&sides.of[across], &sides.of[other]);
        let (columns, reuse, depth) = (self.extent(across), self.extent(other), sides.count(sides.depth));
        let is_far = |step: usize| {
            let bytes = step.saturating_mul(sides.size);
            bytes > 4 * CACHE_LINE && bytes.saturating_mul(depth) > NEAR_BYTES
        };
        let is_loadable = vector.own_step == 1 && vector.depth_run == depth && vector.own_run >= lanes;
        let is_worth_packing = vector.cost > 0 || is_far(vector.depth_step) || vector.own_run < columns.min(8 * lanes);
        let mut packs = [false; 2];
        packs[across] = !is_loadable || (reuse > FEW_ROWS && is_worth_packing);
        packs[other] = scalar.cost > 0
            || scalar.depth_run < depth
            || scalar.depth_step == usize::MAX
            || (is_far(scalar.depth_step) && columns > 8 * lanes);
        if columns < lanes || (packs[across] && reuse == 1) {
            return None;
        }
        let run = if packs[across] { columns } else { vector.own_run };
        let unpacks = vector.result_run < run.min(8 * lanes);
        let run = if unpacks { run } else { run.min(vector.result_run) };

        // A long run is cut into blocks.
        let run = if run > 256 { 128 } else { run };

        let mut fixed = if packs[across] { self.packing(across, vector.own_step) } else { 0.0 };
        fixed += if packs[other] { self.packing(other, scalar.own_step.min(scalar.depth_step)) } else { 0.0 };
        fixed += if unpacks { columns as f64 * reuse as f64 * (COPY + TRANSPOSE) * self.parts as f64 } else { 0.0 };
        let inline = if packs[across] { 0.0 } else { self.producing(across, 0.0) };
        let spare = if inline > 0.0 { 3 } else { 1 };
        let forms = (1..=MAX_ROWS.min(reuse).min((self.registers - 4) / self.parts)).rev().map(|height| {
            let most = (((self.registers - spare) / (height + 1)).min(MAX_VECTORS) / self.parts).max(1);
            let overlaps = most >= 2 && run / lanes == 1 && run > lanes;
            let copies = if overlaps { 2 } else { most.min(run / lanes) };
            let overlapped_run = if overlaps { run } else { 0 };
            let (wide, narrow) =
                if overlaps { (1, 0) } else { (run / (copies * lanes), (run % (copies * lanes)).div_ceil(lanes)) };
            let tile = |height: usize| {
                let turn = |copies: usize| {
                    let vectors = copies * self.parts;
                    (ISSUE * (height * vectors).max(height + vectors + 1) as f64).max(LATENCY)
                };
                let turns = wide as f64 * turn(copies) + narrow as f64 * turn(1);
                columns as f64 / run as f64 * (CALL + turns * (depth + 3) as f64) + inline
            };
            // With everything else alike, the tile that loads less wins. The last row's address is a load too.
            let loads = (height + copies * self.parts + 4 * usize::from(height == MAX_ROWS)) as f64;
            let cycles =
                fixed + in_tiles(reuse, height, tile) * (1.0 + 0.1 * loads / (height * copies * self.parts) as f64);
            let mut rows = [1; 2];
            rows[other] = height;
            let is_streamed = !packs[across] && is_far(vector.depth_step);
            let (order, width, own) = (Order::DownRows, self.width, sides.own);
            Form { order, width, across, own, rows, packs, unpacks, copies, overlapped_run, is_streamed, cycles }
        });
        forms.min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    /// `most_rows` is for the operand that has fewer.
    fn along_run(&self, most_rows: usize) -> Option<Form> {
        let (sides, lanes) = (self.sides, self.width.lanes());
        let (across, depth) = (usize::from(self.extent(1) > self.extent(0)), sides.count(sides.depth));
        let (many, few) = (self.extent(across), self.extent(1 - across));
        let sums = (self.registers - 4) / self.parts;
        let mut rows = [0; 2];
        rows[1 - across] = few.div_ceil(few.div_ceil(most_rows.min(sums)));
        rows[across] =
            many.div_ceil(many.div_ceil(MAX_VECTORS.min(sums / rows[1 - across]).min(MAX_ROWS + 1 - rows[1 - across])));

        let (mut packs, mut cycles) = ([false; 2], 0.0);
        for (side, own) in sides.of.iter().enumerate() {
            let is_loadable = (1..=MAX_SHORT).contains(&own.depth_step) && own.depth_run >= depth.min(16 * lanes);
            let uses = self.extent(1 - side).div_ceil(rows[1 - side]);
            let loading = self.producing(side, COPY * own.depth_step.saturating_sub(1) as f64);
            let (inline, packing) = (loading * uses as f64, self.packing(side, own.depth_step));
            packs[side] = !is_loadable || packing < inline;
            cycles += if packs[side] { packing } else { inline };
            // A copy that is used once pays only by joining stretches that already fill vectors.
            let joins_runs = own.depth_step == 1 && own.depth_run >= 2 * lanes;
            if packs[side] && self.extent(1 - side) == 1 && self.extent(side) > 1 && !joins_runs {
                return None;
            }
        }
        // Only a tile that has all the few rows prefetches.
        if self.is_cold && !packs[across] && few > rows[1 - across] {
            cycles += many as f64 * depth as f64 * WAIT * self.parts as f64;
        }
        let copies = (8 / (rows[0] * rows[1] * self.parts)).clamp(1, 2);
        let tile = |a: usize, b: usize| {
            let turn = (1.1 * ISSUE * ((a * b).max(a + b) * self.parts) as f64).max(LATENCY / copies as f64);
            turn * depth.div_ceil(lanes) as f64 + ADD_LANES * (a * b) as f64 + CALL / 4.0
        };
        cycles += in_tiles(self.extent(0), rows[0], |a| in_tiles(self.extent(1), rows[1], |b| tile(a, b)));
        let (order, width, own) = (Order::AlongRun, self.width, sides.own);
        let is_streamed = !packs[across] && few == rows[1 - across];
        (depth >= lanes).then_some(Form {
            order,
            width,
            across,
            own,
            rows,
            packs,
            unpacks: false,
            overlapped_run: 0,
            copies,
            is_streamed,
            cycles,
        })
    }
}
