//! Cuts a group's shared axes into tiles, on which its passes run one after another while the tile is in cache.
//!
//! The choice never depends on the number of threads, so neither does any result.

use smallvec::SmallVec;

use super::bind::evaluate;
use super::matmul;
use super::plan::Located;
use crate::error::Result;
use crate::lower::{Group, Pass};
use crate::tensor::{DType, MAX_AXES};

/// What one tile may touch, to stay in the second-level cache. Tiles for the first level were slower, since they
/// are too short for the passes to get up to speed.
const TILE_BYTES: usize = 96 << 10;
/// A few rows this long are better shared between threads pass by pass.
const LONG_ROW_BYTES: usize = 256 << 10;
const FEW_ROWS: usize = 32;
/// The least that a tile takes of an axis along which memory is contiguous.
const MIN_CONTIGUOUS: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct SharedAxis {
    pub extent: usize,
    pub tile: usize,
    /// The bit that marks a tile as the last and shorter one along this axis, or 0 if it divides evenly.
    ragged: usize,
}

pub(super) struct Tiling {
    axes: [SharedAxis; MAX_AXES],
    rank: usize,
    pub count: usize,
}

impl Tiling {
    pub fn new(group: &Group, sizes: &[i64], buffers: &[Located]) -> Result<Self> {
        let whole = evaluate(DType::U8, &group.shared, sizes)?;
        let mut tiling = Tiling { axes: Default::default(), rank: group.shared.len(), count: whole.count().min(1) };
        for (axis, &extent) in tiling.axes.iter_mut().zip(whole.shape()) {
            *axis = SharedAxis { extent, tile: extent, ragged: 0 };
        }
        if tiling.count == 0 {
            return Ok(tiling);
        }
        if let Some(product) = &group.matmul {
            let result = &buffers[product.result];
            let [batch @ .., rows, columns] = result.layout.shape() else { return Ok(tiling) };
            let panel = matmul::panel_shape(result.dtype, *rows, *columns);
            for (shared, &axis) in tiling.axes.iter_mut().zip(&product.shared) {
                shared.tile = match axis.checked_sub(batch.len()) {
                    Some(side) => panel[side],
                    // Small products go several to a tile.
                    None if Some(axis) == product.batch_axis(batch.len()) && panel == [*rows, *columns] => {
                        (TILE_BYTES / 4 / (rows * columns * result.dtype.size()).max(1)).clamp(1, shared.extent)
                    }
                    None => 1,
                };
            }
        } else if group.passes.iter().map(|pass| pass.pieces.len()).sum::<usize>() > 1 {
            tiling.fit_cache(group, sizes, buffers)?;
        }
        let mut next_bit = 1;
        for axis in &mut tiling.axes[..tiling.rank] {
            tiling.count *= axis.extent.div_ceil(axis.tile);
            if axis.extent % axis.tile != 0 {
                (axis.ragged, next_bit) = (next_bit, next_bit * 2);
            }
        }
        Ok(tiling)
    }

    fn fit_cache(&mut self, group: &Group, sizes: &[i64], buffers: &[Located]) -> Result<()> {
        // The bytes that the heaviest pass touches for one index of the shared axes.
        let mut row_bytes = 1;
        let mut contiguous = None;
        for pass in &group.passes {
            let (bytes, along) = row_footprint(pass, sizes, buffers)?;
            if bytes > row_bytes {
                (row_bytes, contiguous) = (bytes, along);
            }
        }
        if row_bytes > LONG_ROW_BYTES && self.axes().iter().map(|axis| axis.extent).product::<usize>() < FEW_ROWS {
            return Ok(());
        }
        let mut rows = (TILE_BYTES / row_bytes).max(if contiguous.is_some() { MIN_CONTIGUOUS } else { 1 });
        for shared in contiguous.into_iter().chain((0..self.rank).rev().filter(|&shared| Some(shared) != contiguous)) {
            let axis = &mut self.axes[shared];
            // Whole vectors, for the passes that run along this axis.
            axis.tile = if rows >= axis.extent {
                axis.extent
            } else if rows > 32 {
                rows / 32 * 32
            } else {
                1 << rows.ilog2()
            };
            rows = (rows / axis.extent).max(1);
        }
        Ok(())
    }

    pub fn axes(&self) -> &[SharedAxis] {
        &self.axes[..self.rank]
    }

    /// How many shapes of tile there are: at most 4, since at most two axes are cut unevenly.
    pub fn shapes(&self) -> usize {
        1 + self.axes().iter().map(|axis| axis.ragged).sum::<usize>()
    }

    pub fn extent(&self, shape: usize, shared: usize) -> usize {
        let axis = &self.axes[shared];
        if shape & axis.ragged == 0 { axis.tile } else { axis.extent % axis.tile }
    }

    /// Where tile `index` starts along each axis that is cut, and its shape.
    pub fn locate(&self, mut index: usize) -> (SmallVec<[(usize, usize); MAX_AXES]>, usize) {
        let (mut origin, mut shape) = (SmallVec::new(), 0);
        for (shared, axis) in self.axes().iter().enumerate().rev().filter(|(_, axis)| axis.tile < axis.extent) {
            let count = axis.extent.div_ceil(axis.tile);
            let start = index % count * axis.tile;
            origin.push((shared, start));
            shape |= if start + axis.tile > axis.extent { axis.ragged } else { 0 };
            index /= count;
        }
        (origin, shape)
    }
}

/// The bytes of a pass for one index of the shared axes; and the shared axis, if any, along which its largest
/// operand is contiguous.
fn row_footprint(pass: &Pass, sizes: &[i64], buffers: &[Located]) -> Result<(usize, Option<usize>)> {
    let space = evaluate(DType::U8, &pass.space, sizes)?;
    let (mut total, mut largest, mut contiguous) = (0usize, 0, None);
    for operand in pass.pieces[0].operands.iter().filter(|operand| !operand.role.is_counted()) {
        let (buffer, axes) = (&buffers[operand.buffer], operand.index.axes());
        if !pass.shared.iter().any(|&axis| axes.contains(axis)) {
            continue;
        }
        let elements: usize =
            axes.iter().filter(|axis| !pass.shared.contains(axis)).map(|axis| space.shape()[axis]).product();
        let bytes = elements.saturating_mul(buffer.dtype.size());
        total = total.saturating_add(bytes);
        if bytes > largest {
            let unit = operand
                .index
                .0
                .iter()
                .zip(buffer.layout.axes())
                .find(|(_, (size, stride))| *size > 1 && stride.abs() == 1);
            let along = unit.and_then(|(index, _)| index.terms.last());
            (largest, contiguous) =
                (bytes, along.and_then(|(axis, _)| pass.shared.iter().position(|shared| shared == axis)));
        }
    }
    Ok((total, contiguous))
}
