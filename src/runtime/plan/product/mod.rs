//! Plans a product on one shape of tile: its form, its panels, and the blocks in which it fills and multiplies them.
//!
//! The blocks are tiles within the tile, and their passes are ordinary nests. So a product adds nothing to execute.

mod cuts;
mod form;
mod nests;
mod sides;

pub(super) use cuts::cut_tiles;
pub(super) use form::Form;

use self::sides::Sides;
use super::cells::Ranges;
use super::model::{Base, Located, PlannedGroup, PlannedProduct, Tiling};
use super::nest::{Block, Scope};
use super::planner::Planner;
use crate::backend::{CACHE_LINE, Order};
use crate::base::error::Result;
use crate::base::tensor::{Layout, MAX_AXES};
use crate::ir::graph::Axes;
use crate::passes::lower::{BufferId, Product};

type Extents = [usize; MAX_AXES];

impl Planner<'_> {
    pub(super) fn product(&mut self, scope: Scope<'_>, product: &Product) -> Result<()> {
        let extents = self.ranges(scope)?.map(|range| range.end);
        let sides = self.sides(scope.pass, product, extents)?;
        if form::is_batch_of_tiny(&sides) {
            return self.across_batch(scope, product, &sides);
        }
        let Some(form) = Form::choose(&sides, self.request.target, self.exceeds_cache) else {
            return self.loops(scope);
        };
        let is_symmetric = product.is_symmetric && scope.tiling.count == 1 && cuts::halves_work(&sides);
        let blocks = cuts::cut_blocks(&sides, &form, is_symmetric);
        let result = self.buffers[product.result];

        let mut refilled = [None; 2];
        for side in (0..2).filter(|&side| form.packs[side]) {
            let (order, panel) = (form.panel_order(&sides, side), product.panels[side]);
            let moves = order.iter().fold(Axes::default(), |all, &axes| all.union(axes));
            // A panel that every block would fill alike is filled once.
            if moves.iter().all(|axis| !blocks.axes[axis].is_cut()) {
                self.place_panel(panel, &extents, order, scope.tiling.count > 1);
                self.loops(Scope { pass: &product.packs[side], ..scope })?;
            } else {
                let lengths = std::array::from_fn(|axis| blocks.axes.get(axis).map_or(1, |axis| axis.tile));
                self.place_panel(panel, &lengths, order, true);
                refilled[side] = Some(panel);
            }
        }
        if form.unpacks {
            let order = [sides.own[form.across], sides.own[1 - form.across], sides.batch];
            self.place_panel(product.panels[2], &extents, order, scope.tiling.count > 1);
            self.buffers[product.result] = self.buffers[product.panels[2]];
        }
        let written = self.buffers[product.result];
        let kept = result.layout.shape().len();
        let layout = Layout::from_parts(&extents[..kept], &written.layout.strides()[..kept]);
        let group = self.blocks(scope, product, &form, blocks, refilled)?;
        self.plan.products.push(PlannedProduct { group, result: Located { layout, ..written } });

        self.buffers[product.result] = result;
        if form.unpacks {
            self.loops(Scope { pass: &product.unpack, ..scope })?;
        }
        Ok(())
    }

    /// Turns the batch to the inside of all three panels.
    fn across_batch(&mut self, scope: Scope<'_>, product: &Product, sides: &Sides) -> Result<()> {
        let (result, [left, right]) = (self.buffers[product.result], sides.own);
        let orders = [[sides.depth, left], [right, sides.depth], [right, left]];
        for (panel, [inner, outer]) in product.panels.into_iter().zip(orders) {
            self.place_panel(panel, &sides.extents, [sides.batch, inner, outer], scope.tiling.count > 1);
        }
        self.buffers[product.result] = self.buffers[product.panels[2]];
        product
            .packs
            .iter()
            .chain(product.from_panels.last())
            .try_for_each(|pass| self.loops(Scope { pass, ..scope }))?;
        self.buffers[product.result] = result;
        self.loops(Scope { pass: &product.unpack, ..scope })
    }

    fn blocks(
        &mut self,
        scope: Scope<'_>,
        product: &Product,
        form: &Form,
        tiling: Tiling,
        refilled: [Option<BufferId>; 2],
    ) -> Result<PlannedGroup> {
        let choice = usize::from(form.packs[0]) + 2 * usize::from(form.packs[1]);
        let multiply = choice.checked_sub(1).map_or(scope.pass, |choice| &product.from_panels[choice]);
        let group = self.each_shape(tiling, |this, tiling, shape| {
            let block = Some(Block { tiling, shape, refilled });
            for side in (0..2).filter(|&side| refilled[side].is_some()) {
                this.loops(Scope { pass: &product.packs[side], block, ..scope })?;
            }
            let scope = Scope { pass: multiply, block, ..scope };
            let ranges: Ranges = this.ranges(scope)?;
            this.register_tiles(scope, form, &ranges)
        })?;
        let id = self.plan.products.len();
        self.plan.nests[group.all_nests()].iter_mut().for_each(|nest| nest.product = Some(id));
        Ok(group)
    }

    /// `order` has its axes from the inside out. Unless it is short, a row of the first set takes an odd number of cache
    /// lines, so that a column falls into every set of the cache.
    fn place_panel(&mut self, panel: BufferId, lengths: &Extents, order: [Axes; 3], is_per_thread: bool) {
        let dtype = self.buffers[panel].dtype;
        let (mut shape, mut strides, mut count, line) =
            ([1; MAX_AXES], [0; MAX_AXES], 1usize, CACHE_LINE / dtype.size());
        for (level, axes) in order.into_iter().enumerate() {
            for axis in axes.iter().rev() {
                (shape[axis], strides[axis]) = (lengths[axis], count as isize);
                count = count.saturating_mul(lengths[axis]);
            }
            if level == 0 && count > 2 * line {
                count = (count.div_ceil(line) | 1).saturating_mul(line);
            }
        }
        let bytes = count.saturating_mul(dtype.size());
        let (base, offset) = match self.request.program.buffers[panel].slot() {
            Some(slot) if !is_per_thread => {
                self.plan.scratch[slot] = self.plan.scratch[slot].max(bytes);
                (Base::Table(self.request.arguments.len() + slot), 0)
            }
            _ => (Base::Tile, self.take_from_tile(bytes)),
        };
        self.buffers[panel] = Located { base, offset, dtype, layout: Layout::from_parts(&shape, &strides) };
    }
}

impl Form {
    /// The axes of an operand's panel, from the inside out.
    fn panel_order(&self, sides: &Sides, side: usize) -> [Axes; 3] {
        // What is broadcast may lie either way, so it keeps the way of its source.
        let is_lengthwise = self.order == Order::DownRows && (side == self.across || sides.of[side].own_step == 1);
        match is_lengthwise {
            true => [sides.own[side], sides.depth, sides.batch],
            false => [sides.depth, sides.own[side], sides.batch],
        }
    }
}
