//! Cuts a group's shared axes into tiles, on which its passes run one after another while the tile is in cache.
//!
//! The choice never depends on the number of threads, so neither does any result.

use super::model::{Located, SharedAxis, Tiling};
use crate::error::Result;
use crate::lower::{LoweredGroup, LoweredPass, Role};
use crate::runtime::sizes::evaluate;
use crate::tensor::DType;

/// What one tile may touch, to stay in the second-level cache. Tiles for the first level were slower, since they
/// are too short for the passes to get up to speed.
const TILE_BYTES: usize = 96 << 10;
/// A few rows this long are better shared between threads pass by pass.
const LONG_ROW_BYTES: usize = 256 << 10;
const FEW_ROWS: usize = 32;
/// The least that a tile takes of an axis along which memory is contiguous.
const MIN_CONTIGUOUS: usize = 256;

/// A product's panel stays in the second-level cache until its epilogue has run.
const PANEL_ROWS: usize = 256;
const PANEL_ROW_BYTES: usize = 1024;

/// The rows and columns of a panel. They depend on the shape alone, since `gemm` orders its additions by the sizes
/// that it is given, and the result must not change with the number of threads.
fn panel_shape(dtype: DType, rows: usize, columns: usize) -> [usize; 2] {
    let even = |extent: usize, most: usize, unit: usize| {
        extent.div_ceil(extent.div_ceil(most).max(1)).next_multiple_of(unit).min(extent)
    };
    [even(rows, PANEL_ROWS, 12), even(columns, PANEL_ROW_BYTES / dtype.size(), 48)]
}

impl Tiling {
    pub(super) fn new(group: &LoweredGroup, sizes: &[i64], buffers: &[Located]) -> Result<Self> {
        let whole = evaluate(DType::U8, &group.shared, sizes)?;
        let axes = whole.shape().iter().map(|&extent| SharedAxis { extent, tile: extent, ragged: 0 }).collect();
        let mut tiling = Tiling { axes, count: whole.count().min(1) };
        if tiling.count == 0 {
            return Ok(tiling);
        }
        if let Some(product) = &group.matmul {
            let result = &buffers[product.result];
            let [batch @ .., rows, columns] = result.layout.shape() else { return Ok(tiling) };
            let panel = panel_shape(result.dtype, *rows, *columns);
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
        } else if group.passes.len() > 1
            || group.passes.iter().any(|pass| pass.pieces.len() + pass.pieces[0].piecewise.len() > 1)
        {
            tiling.fit_cache(group, sizes, buffers)?;
        }
        let mut next_bit = 1;
        for axis in tiling.axes.iter_mut().filter(|axis| axis.tile < axis.extent) {
            tiling.count *= axis.extent.div_ceil(axis.tile);
            if axis.extent % axis.tile != 0 {
                (axis.ragged, next_bit) = (next_bit, next_bit * 2);
            }
        }
        Ok(tiling)
    }

    fn fit_cache(&mut self, group: &LoweredGroup, sizes: &[i64], buffers: &[Located]) -> Result<()> {
        // The bytes that the heaviest pass touches for one index of the shared axes.
        let mut row_bytes = 1;
        let mut contiguous = None;
        for pass in &group.passes {
            let (bytes, along) = row_footprint(pass, sizes, buffers)?;
            if bytes > row_bytes {
                (row_bytes, contiguous) = (bytes, along);
            }
        }
        if row_bytes > LONG_ROW_BYTES && self.axes.iter().map(|axis| axis.extent).product::<usize>() < FEW_ROWS {
            return Ok(());
        }
        let mut rows = (TILE_BYTES / row_bytes).max(if contiguous.is_some() { MIN_CONTIGUOUS } else { 1 });
        for shared in
            contiguous.into_iter().chain((0..self.axes.len()).rev().filter(|&shared| Some(shared) != contiguous))
        {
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
}

/// The bytes of a pass for one index of the shared axes; and the shared axis, if any, along which its largest
/// operand is contiguous.
fn row_footprint(pass: &LoweredPass, sizes: &[i64], buffers: &[Located]) -> Result<(usize, Option<usize>)> {
    let space = evaluate(DType::U8, &pass.space, sizes)?;
    let (mut total, mut largest, mut contiguous) = (0usize, 0, None);
    for operand in
        pass.pieces[0].operands.iter().filter(|operand| operand.role == Role::Read || operand.role.is_output())
    {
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
