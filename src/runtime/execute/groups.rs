//! Runs the tiles of a group, and the blocks of the products in each.

use super::walk::{Bases, Walk, Worker};
use crate::base::tensor::Address;
use crate::base::tensor::{Plane, copy_plane};
use crate::base::threads;
use crate::runtime::library::Entries;
use crate::runtime::plan::{CheckedPlan, Origin, Part, PlannedGroup, PlannedProduct, WORK_PER_THREAD};

/// A checked plan, at addresses for which it holds.
pub(super) struct Running<'a> {
    plan: &'a CheckedPlan,
    entries: &'a [Entries],
    bases: Bases<'a>,
    branches: Address,
}

impl<'a> Running<'a> {
    /// # Safety
    /// `entries`, and each group that is run, must be the plan's. `bases` must have the memory that the plan was proved
    /// for, and `branches` and the workers must be equipped for it.
    pub unsafe fn new(plan: &'a CheckedPlan, entries: &'a [Entries], bases: Bases<'a>, branches: Address) -> Self {
        Running { plan, entries, bases, branches }
    }

    /// Threads take whole tiles; or, if there is only one, share each of its parts.
    pub fn group(&self, group: &PlannedGroup, origin: &mut Origin, workers: &mut [Worker]) {
        let tiling = &group.tiling;
        if tiling.count == 1 {
            return self.tile(group, 0, origin, workers);
        }
        let (in_series, outer) = (tiling.in_series(), &*origin);
        threads::share(workers_for(group.work, workers), tiling.count / in_series, |worker, tasks| {
            let mut origin = outer.clone();
            for tile in tasks.start * in_series..tasks.end * in_series {
                origin.truncate(outer.len());
                if let Some(shape) = tiling.locate(tile, &mut origin) {
                    self.tile(group, shape, &mut origin, std::slice::from_mut(worker));
                }
            }
        });
    }

    fn tile(&self, group: &PlannedGroup, shape: usize, origin: &mut Origin, workers: &mut [Worker]) {
        let bases = Bases { tile: workers[0].tile, ..self.bases };
        for part in self.plan.parts(group, shape) {
            match part {
                Part::Nest(nest) => {
                    // SAFETY: the condition of `new`; and each tile goes to one thread, with that thread's own memory.
                    let walk = unsafe { Walk::new(self.plan, nest, self.entries[nest], bases, origin) };
                    walk.share(workers_for(walk.nest.work, workers), self.branches);
                }
                Part::Product(product) => {
                    self.group(&product.group, origin, workers);
                    if product.group.tiling.is_triangular {
                        mirror(product, bases);
                    }
                }
            }
        }
    }
}

/// Fills the blocks below the diagonal of a symmetric result from those above.
fn mirror(product: &PlannedProduct, bases: Bases<'_>) {
    let (result, rows) = (bases.view(&product.result), product.group.tiling.axes[0]);
    let size = result.dtype.size();
    let [row_stride, stride] = [0, 1].map(|axis| result.layout.strides()[axis] * size as isize);
    let (matrix, transposed) = (
        Plane { data: result.data, row_stride, stride },
        Plane { data: result.data, row_stride: stride, stride: row_stride },
    );
    for start in (rows.tile..rows.extent).step_by(rows.tile) {
        let [to, from] = [matrix, transposed].map(|plane| Plane { data: plane.at(start, 0), ..plane });
        // SAFETY: the plan has proved that the result is a square inside its buffer, and the diagonal parts the two.
        unsafe { copy_plane(size, to, from, rows.tile.min(rows.extent - start), start) };
    }
}

fn workers_for(work: usize, workers: &mut [Worker]) -> &mut [Worker] {
    let count = (work / WORK_PER_THREAD).clamp(1, workers.len());
    &mut workers[..count]
}
