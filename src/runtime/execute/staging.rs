//! Small copies of a block, for operands that a strip cannot use where they lie.

use super::halves::{round_to_halves, widen_halves};
use super::walk::Walk;
use crate::backend::Access;
use crate::base::tensor::Address;
use crate::base::tensor::{Plane, copy_plane};
use crate::passes::lower::Role;
use crate::runtime::plan::{Cursor, ROW, RUN, StagedShape};

impl Walk<'_> {
    /// A block where it lies, and where it is staged.
    fn planes(&self, cursor: &Cursor, staging: *mut u8, corner: *mut u8, shape: &StagedShape) -> [Plane; 2] {
        let (size, pitch) =
            (cursor.size(), if shape.strip_rows < shape.rows { shape.columns } else { shape.padded_run });
        [
            Plane { data: corner, row_stride: cursor.strides[ROW], stride: cursor.strides[RUN] },
            Plane {
                data: staging.wrapping_add(cursor.staging),
                row_stride: (pitch * size) as isize,
                stride: size as isize,
            },
        ]
    }

    /// Fills an operand's copy, unless it is an output or `held` says that it has this block already. Gives the
    /// address and the row stride for the strip.
    #[inline(never)]
    pub(super) fn stage(
        &self,
        cursor: &Cursor,
        staging: *mut u8,
        corner: *mut u8,
        block: [usize; 2],
        held: &mut (Address, [usize; 2]),
    ) -> (*mut u8, isize) {
        let (shape, size) = (self.nest.staged_shape(cursor, block), cursor.size());
        let [home, copy] = self.planes(cursor, staging, corner, &shape);
        let for_strip = (copy.data, if shape.strip_rows == 1 { 0 } else { copy.row_stride });
        if cursor.port.role == Role::Write || std::mem::replace(held, (Address(corner), block)) == *held {
            return for_strip;
        }
        // SAFETY: the plan has proved that the block is inside its buffer, and that the copy has room for its padded rows.
        unsafe {
            if cursor.access == Access::Widened {
                (0..shape.rows).for_each(|row| widen_halves(copy.at(row, 0), home.at(row, 0), shape.columns));
            } else if cursor.port.role == Role::Read {
                copy_plane(size, copy, home, shape.rows, shape.columns);
            } else {
                for row in 0..shape.rows as isize {
                    let first =
                        home.data.wrapping_offset(row.wrapping_mul(home.row_stride)).expose_provenance() as isize;
                    let values = copy.data.offset(row * copy.row_stride).cast::<i64>();
                    for at in 0..shape.columns as isize {
                        values.offset(at).write(first.wrapping_add(at.wrapping_mul(home.stride)) as i64);
                    }
                }
            }
            // Spare lanes repeat a real element, so they can neither fault nor report an index that is not there.
            if shape.run < shape.padded_run {
                let last = Plane { data: copy.data.add((shape.run - 1) * size), stride: 0, ..copy };
                let spare = Plane { data: last.data.add(size), ..copy };
                copy_plane(size, spare, last, shape.strip_rows, shape.padded_run - shape.run);
            }
        }
        for_strip
    }

    /// Copies an output's block to where it lies.
    pub(super) fn drain(&self, cursor: &Cursor, staging: *mut u8, corner: *mut u8, block: [usize; 2]) {
        let shape = self.nest.staged_shape(cursor, block);
        let [home, copy] = self.planes(cursor, staging, corner, &shape);
        // SAFETY: as for the copy in, and the strip has filled it.
        unsafe {
            match cursor.access {
                Access::Widened => {
                    (0..shape.rows).for_each(|row| round_to_halves(home.at(row, 0), copy.at(row, 0), shape.columns))
                }
                _ => copy_plane(cursor.size(), home, copy, shape.rows, shape.columns),
            }
        }
    }
}
