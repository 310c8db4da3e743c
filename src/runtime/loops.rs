//! Orders and merges the axes of a nest for the strides of a call, and picks the run and the rows.

use super::stream::Stream;
use crate::graph::Axes;
use crate::tensor::MAX_AXES;

/// Room for a run and a row axis of length 1, where a space has no better ones.
pub(super) const LOOPS: usize = MAX_AXES + 2;
pub(super) const RUN: usize = 0;
pub(super) const ROW: usize = 1;

/// Rows shorter than this are joined into one run if that needs no more than a repeating pattern to be staged.
pub(super) const SHORT_RUN: usize = 64;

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
    pub source: usize,
}

impl Axis {
    /// Cuts the axis into tiles, of which the last is not shorter than `least`.
    pub fn cut(&mut self, tile: usize, least: usize) {
        self.tile = tile.max(least).min(self.extent).max(1);
        self.tiles = self.extent.saturating_sub(least - 1).div_ceil(self.tile).max(self.extent.min(1));
    }

    pub fn length(&self, index: usize) -> usize {
        if index + 1 == self.tiles { self.extent - index * self.tile } else { self.tile }
    }

    pub fn longest(&self) -> usize {
        self.tile.max(self.length(self.tiles.saturating_sub(1)))
    }
}

/// The axes of a nest while they are being arranged, from the inside out.
pub(super) type Loops = smallvec::SmallVec<[Axis; LOOPS]>;

/// The run, the rows and the outer loops; and whether the rows are to be laid end to end as one run.
pub(super) fn arrange(space: &Space, reduces: bool, lanes: usize, streams: &[Stream]) -> (Loops, bool) {
    let mut loops = merged(in_memory_order(space, streams), streams);
    if reduces {
        lead_reduction(&mut loops, lanes, streams);
    }
    let is_folded = !reduces && lead_map(&mut loops, lanes, streams);
    (loops, is_folded)
}

/// An axis of length 1, along which every stride is 0.
pub(super) fn unit_axis(reduced: bool) -> Axis {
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

/// Picks the run and the rows of a nest that reduces. The run is the innermost axis that fills a vector, unless that
/// is a short reduced one: adding up its lanes for every row would then cost more than transposing the operands.
fn lead_reduction(loops: &mut Loops, lanes: usize, streams: &[Stream]) {
    let innermost = loops.iter().position(|axis| axis.extent >= lanes);
    let is_better = |kept: &Axis, run: &Axis| {
        // Staging is nearly free for an operand that a long outer loop reads again and again.
        let is_reused = |stream: &Stream| {
            loops.iter().any(|outer| {
                !outer.reduced && outer.source != kept.source && outer.extent >= 16 && stream.strides[outer.source] == 0
            })
        };
        let is_cheap =
            |stream: &Stream| stream.strides[kept.source] == 0 || stream.steps_by_one(kept.source) || is_reused(stream);
        let fits_one_tile = run.extent <= SHORT_RUN && kept.extent <= SHORT_RUN;
        run.extent < 2 * lanes || (fits_one_tile && streams.iter().all(is_cheap))
    };
    let across = innermost.filter(|&run| loops[run].reduced).and_then(|run| {
        loops.iter().position(|kept| !kept.reduced && kept.extent >= 2 * lanes && is_better(kept, &loops[run]))
    });
    let longest_kept = (0..loops.len()).filter(|&at| !loops[at].reduced).max_by_key(|&at| loops[at].extent);
    bring(loops, RUN, across.or(innermost).or(longest_kept), false);
    let along_run = loops[RUN].reduced;
    let row = (ROW..loops.len()).find(|&at| along_run || loops[at].reduced);
    bring(loops, ROW, row, !along_run);
}
