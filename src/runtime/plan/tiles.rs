//! A box of axes cut into tiles. All the tiles of one shape share their nests.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::tensor::MAX_AXES;
use crate::ir::graph::Axes;

/// Two kept axes and a summed one may end in a shorter tile, and the summed one also has a first tile.
pub const SHAPES: usize = 16;

/// Where a tile starts along each axis that is cut, with that axis's place among a cursor's shared strides.
pub type Origin = SmallVec<[(usize, usize); 2 * MAX_AXES]>;

pub struct Tiling {
    pub axes: SmallVec<[SharedAxis; MAX_AXES]>,
    pub count: usize,
    /// The place of its first axis among a cursor's shared strides.
    pub first_slot: usize,
    /// Whether the tiles below the diagonal of its first two axes are left out.
    pub is_triangular: bool,
}

#[derive(Clone, Copy)]
pub struct SharedAxis {
    pub extent: usize,
    pub tile: usize,
    /// The bit that marks a tile as the last and shorter one along this axis, or 0 if it divides evenly.
    pub ragged: usize,
    /// If it is summed and cut, the bit that marks a tile that adds to what an earlier one has written.
    pub later: usize,
}

impl Tiling {
    pub fn whole(extents: &[usize], first_slot: usize) -> Self {
        let axes = extents.iter().map(|&extent| SharedAxis { extent, tile: extent, ragged: 0, later: 0 }).collect();
        Tiling { axes, count: usize::from(!extents.contains(&0)), first_slot, is_triangular: false }
    }

    /// Counts the tiles and gives out the bits of their shapes, once their sizes are set.
    pub fn number(&mut self, summed: Axes) {
        let mut bits = (0..).map(|bit| 1 << bit);
        for (at, axis) in self.axes.iter_mut().enumerate().filter(|(_, axis)| axis.is_cut()) {
            let mut bit_if = |is_needed: bool| is_needed.then(|| bits.next()).flatten().unwrap_or(0);
            self.count = self.count.saturating_mul(axis.extent.div_ceil(axis.tile));
            (axis.ragged, axis.later) = (bit_if(axis.extent % axis.tile != 0), bit_if(summed.contains(at)));
        }
    }

    /// How many shapes of tile there could be.
    pub fn shapes(&self) -> usize {
        1 + self.axes.iter().map(|axis| axis.ragged + axis.later).sum::<usize>()
    }

    pub fn has(&self, shape: usize) -> bool {
        self.axes.iter().all(|axis| !axis.tiles(shape).is_empty())
    }

    pub fn adds(&self, shape: usize) -> bool {
        self.axes.iter().any(|axis| shape & axis.later != 0)
    }

    /// How many tiles in a row have the same results, and so must go to one thread.
    pub fn in_series(&self) -> usize {
        self.axes.iter().find(|axis| axis.later != 0).map_or(1, |axis| axis.extent.div_ceil(axis.tile))
    }

    /// Adds to `origin` where tile `index` starts, and gives its shape; or `None` if it is left out.
    pub fn locate(&self, mut index: usize, origin: &mut Origin) -> Option<usize> {
        let (mut shape, mut starts) = (0, [0; MAX_AXES]);
        for (at, axis) in self.axes.iter().enumerate().rev().filter(|(_, axis)| axis.is_cut()) {
            let count = axis.extent.div_ceil(axis.tile);
            (starts[at], index) = (index % count * axis.tile, index / count);
            origin.push((self.first_slot + at, starts[at]));
            shape |= if starts[at] + axis.tile > axis.extent { axis.ragged } else { 0 };
            shape |= if starts[at] > 0 { axis.later } else { 0 };
        }
        (!self.is_triangular || starts[0] <= starts[1]).then_some(shape)
    }
}

impl SharedAxis {
    pub fn is_cut(&self) -> bool {
        self.tile < self.extent
    }

    /// Of the tiles of one shape.
    pub fn length(&self, shape: usize) -> usize {
        if shape & self.ragged == 0 { self.tile } else { self.extent % self.tile }
    }

    /// The numbers along this axis of the tiles of one shape.
    pub fn tiles(&self, shape: usize) -> Range<usize> {
        let whole = if self.is_cut() { self.extent / self.tile } else { 1 };
        let all = if shape & self.ragged == 0 { 0..whole } else { whole..whole + 1 };
        match (self.later, shape & self.later) {
            (0, _) => all,
            (_, 0) => all.start..1,
            _ => all.start.max(1)..all.end,
        }
    }
}
