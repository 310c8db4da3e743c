//! Cuts a group's shared axes into tiles, on which its passes run one after another while the tile is in cache.
//!
//! The choice never depends on the number of threads, so neither does any result.

use super::model::{Located, Tiling};
use super::product;
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::ir::graph::Axes;
use crate::passes::lower::{LoweredGroup, LoweredPass, Role};
use crate::runtime::sizes::evaluate;

/// What one tile may touch, to stay in the second-level cache. Tiles for the first level were slower, since they
/// are too short for the passes to get up to speed.
pub(super) const TILE_BYTES: usize = 96 << 10;
/// A few rows this long are better shared between threads pass by pass.
const LONG_ROW_BYTES: usize = 256 << 10;
const FEW_ROWS: usize = 32;
/// The least that a tile takes of an axis along which memory is contiguous.
const MIN_CONTIGUOUS: usize = 256;

impl Tiling {
    pub(super) fn new(group: &LoweredGroup, sizes: &[i64], buffers: &[Located]) -> Result<Self> {
        let mut tiling = Tiling::whole(evaluate(DType::U8, &group.shared, sizes)?.shape(), 0);
        if tiling.count == 0 {
            return Ok(tiling);
        }
        if let Some(first) = group.passes.iter().find_map(|pass| Some((pass, pass.product.as_deref()?))) {
            product::cut_tiles(&mut tiling.axes, group, first, sizes, buffers)?;
        } else if group.passes.len() > 1
            || group.passes.iter().any(|pass| pass.pieces.len() + pass.pieces[0].piecewise.len() > 1)
        {
            tiling.fit_cache(group, sizes, buffers)?;
        }
        tiling.number(Axes::default());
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
