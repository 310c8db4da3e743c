//! The sizes of the tiles of a group that has products, and of each product's blocks within a tile.

use super::form::{FEW_ROWS, Form};
use super::sides::{Sides, own_axes};
use crate::backend::Order;
use crate::base::error::Result;
use crate::base::tensor::{DType, MAX_AXES};
use crate::ir::graph::Axes;
use crate::passes::lower::{LoweredGroup, LoweredPass, Product};
use crate::runtime::plan::model::{Located, SharedAxis, Tiling};
use crate::runtime::plan::tiling::TILE_BYTES;
use crate::runtime::sizes::evaluate;

/// What a panel may take, to stay in the second-level cache while it is used.
const PANEL_BYTES: usize = 160 << 10;
/// The terms that a register adds up before they are added to the result, as in a BLAS.
const DEPTH: usize = 384;
/// The same along the run, where each lane takes only its share.
const RUN_DEPTH: usize = 4096;
/// The same for rows that are each a stream from memory. A tile with much to do for each vector waits less, and has twice
/// as many. Nothing of theirs stays in cache, so they are cut only for the sake of threads.
const STREAMS: usize = 8;
const STREAM_BYTES: usize = 32 << 10;
/// The multiplications in a task that is worth a thread's while, and in a tile beyond which it gains nothing.
const TASK_WORK: usize = 2 << 20;
const TILE_WORK: usize = 16 << 20;
/// The rows of one operand over which a tile spreads the cost of packing the other; and more if that one is large.
const LEAST_ROWS: usize = 128;
const LARGE_BYTES: usize = 512 << 10;
/// A tile takes no more for the sake of those rows, unless the other operand is much larger still.
const MOST_TILE_BYTES: usize = 2 << 20;
/// With fewer tiles than this, threads do better to share the blocks of each product.
const FEW_TILES: usize = 4;

/// Cuts `which` of the axes, from the last, into tiles of about `wanted` elements. Only one of them gets a shorter
/// last tile. Gives the elements in a tile.
fn spread(axes: &mut [SharedAxis], which: Axes, mut wanted: usize, is_summed: bool) -> usize {
    let mut inside = 1usize;
    for at in which.iter().rev() {
        let extent = axes[at].extent;
        // Whole vectors, in a tile and in what is left after the last.
        let unit = (if inside.saturating_mul(wanted) >= 96 && !is_summed { 64usize } else { 16 }
            >> inside.trailing_zeros().min(6))
        .max(1);
        let count = (extent.saturating_add(wanted / 2) / wanted.max(1)).max(1);
        let even = extent.div_ceil(count);
        let step = unit.min(1 << even.ilog2());
        let mut candidates = (even.next_multiple_of(step)..extent).step_by(step).take(8);
        let tile = candidates.find(|tile| extent.is_multiple_of(*tile) || step == 1 || extent % tile * inside >= 16);
        axes[at].tile = if wanted <= 1 { 1 } else { tile.unwrap_or(if count == 1 { extent } else { even }) };
        wanted = if axes[at].is_cut() { 1 } else { wanted / extent };
        inside = inside.saturating_mul(axes[at].tile);
    }
    inside
}

/// Sets the tiles of a group by its first product, `pass`.
pub fn cut_tiles(
    axes: &mut [SharedAxis],
    group: &LoweredGroup,
    (pass, product): (&LoweredPass, &Product),
    sizes: &[i64],
    buffers: &[Located],
) -> Result<()> {
    let space = evaluate(DType::U8, &pass.space, sizes)?;
    if space.count() == 0 {
        return Ok(());
    }
    let count = |axes: Axes| axes.iter().map(|axis| space.shape()[axis]).product::<usize>();
    let (own, depth, size) = (own_axes(pass, product), count(pass.reduced), buffers[product.result].dtype.size());
    let shared = |axes: Axes| Axes::from_iter((0..pass.shared.len()).filter(|&at| axes.contains(pass.shared[at])));
    let tiled = own.map(|own| shared(own).iter().map(|at| axes[at].extent).product::<usize>());
    let indices = axes.iter().map(|axis| axis.extent).product::<usize>();
    if product.is_symmetric && depth >= SYMMETRIC_DEPTH {
        return Ok(());
    }

    // For one index of the shared axes.
    let written = group.passes.iter().flat_map(|pass| &pass.pieces[0].operands).filter(|own| own.role.is_output());
    let bytes = (written.map(|operand| buffers[operand.buffer].bytes() / indices).sum::<usize>()).max(1);
    // With few rows, the other operand is read where it lies, which goes faster the longer its stretches are.
    let work = if own.iter().any(|&axes| count(axes) <= FEW_ROWS) { 8 * TILE_WORK } else { TILE_WORK };
    let room = (TILE_BYTES / bytes).min(work / (space.count() / indices)).max(1);
    let least = |side: usize| {
        let other_bytes = (count(own[1 - side]) * depth).saturating_mul(size);
        let rows = if depth < 16 { 1 } else { LEAST_ROWS * if other_bytes > LARGE_BYTES { 3 } else { 1 } };
        rows.div_ceil(count(own[side]) / tiled[side]).min(MOST_TILE_BYTES.max(other_bytes / 4) / bytes)
    };
    let short = usize::from(tiled[1] < tiled[0]);
    let first = spread(axes, shared(own[short]), least(short).max(room.isqrt()), false);
    let second = spread(axes, shared(own[1 - short]), least(1 - short).max(room / first), false);
    let is_whole = [first, second] == [tiled[short], tiled[1 - short]];
    let operands = (count(own[0]) + count(own[1])).saturating_mul(depth * size);
    let products = (room / (first * second)).min(2 * TILE_BYTES / operands);
    let batch = Axes::from_iter((0..pass.space.len()).filter(|&axis| !own[0].union(own[1]).contains(axis)));
    spread(axes, shared(batch), if is_whole { products } else { 1 }, false);
    if axes.iter().map(|axis| axis.extent.div_ceil(axis.tile)).product::<usize>() < FEW_TILES {
        axes.iter_mut().for_each(|axis| axis.tile = axis.extent);
    }
    Ok(())
}

/// From this depth on, half of a symmetric result is cheaper to copy than to compute.
const SYMMETRIC_DEPTH: usize = 64;

/// Whether a symmetric product is large enough to leave out the blocks below its diagonal.
pub(super) fn halves_work(sides: &Sides) -> bool {
    sides.extents[0] == sides.extents[1] && sides.extents[0] >= 96 && sides.count(sides.depth) >= SYMMETRIC_DEPTH
}

pub(super) fn cut_blocks(sides: &Sides, form: &Form, is_symmetric: bool) -> Tiling {
    let mut blocks = Tiling::whole(&sides.extents[..sides.rank], MAX_AXES);
    let (axes, across, other) = (&mut blocks.axes[..], form.across, 1 - form.across);
    let whole_depth = sides.count(sides.depth);
    let has_streams = form.order == Order::DownRows && form.is_streamed;
    let wanted = match form.order {
        _ if has_streams => STREAMS << usize::from(sides.count(sides.own[other]) > 4),
        // Each term of such an operand takes a cache line of its own.
        Order::DownRows if sides.of[other].own_step == 1 => DEPTH / 2,
        Order::DownRows => DEPTH,
        _ if form.packs == [false; 2] => whole_depth,
        _ => RUN_DEPTH,
    };
    // Only one summed axis is cut, so that the blocks after the first are those that do not start it.
    let is_enough = |&axis: &usize| whole_depth / sides.extents[axis] <= wanted;
    let cut = sides.depth.iter().find(is_enough).or(sides.depth.iter().max_by_key(|&axis| sides.extents[axis]));
    let rest = cut.map_or(1, |axis| whole_depth / sides.extents[axis]);
    let terms = match cut.filter(|_| has_streams) {
        Some(axis) => {
            axes[axis].tile = (wanted / rest).clamp(1, axes[axis].extent);
            axes[axis].tile
        }
        None => spread(axes, cut.into_iter().collect(), wanted / rest, true),
    };
    let depth = rest.saturating_mul(terms);

    let rows_in_panel = match has_streams && !form.packs[other] {
        true => (STREAM_BYTES / sides.size).min(sides.count(sides.own[across]).div_ceil(2)).max(512),
        false => PANEL_BYTES / sides.size / depth,
    };
    if is_symmetric {
        // Blocks that are nearly alike leave no sliver, which would cost a whole panel of the other operand.
        let (extent, lanes) = (sides.extents[0], form.width.lanes() * form.copies);
        let count = (extent / (extent / 4).clamp(48, 192)).max(2);
        axes[0].tile = extent.div_ceil(count).next_multiple_of(lanes).min(extent - 1);
        axes[1].tile = axes[0].tile;
    } else {
        let first = spread(axes, sides.own[across], rows_in_panel.max(form.rows[across] * 4), false);
        let is_refilled = form.packs[across] && (first < sides.count(sides.own[across]) || depth < whole_depth);
        let for_task = if is_refilled { usize::MAX / 2 } else { (TASK_WORK / whole_depth / first).max(48) };
        let second =
            spread(axes, sides.own[other], if form.packs[other] { rows_in_panel.max(48) } else { for_task }, false);
        let is_whole = sides.own.iter().flat_map(|own| own.iter()).all(|axis| !axes[axis].is_cut());
        spread(axes, sides.batch, if is_whole { rows_in_panel / (first + second) } else { 1 }, false);
    }
    blocks.is_triangular = is_symmetric;
    blocks.number(sides.depth);
    blocks
}
