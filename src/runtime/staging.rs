//! Small copies of a tile, for operands that a strip cannot use where they lie.

use super::loops::{ROW, RUN};
use super::nest::Nest;
use super::stream::Stream;
use crate::backend::Class;
use crate::lower::Role;
use crate::tensor::{Plane, copy_plane};

/// One operand's tile, where it lies and where it is staged.
pub(super) struct Stage {
    home: Plane,
    copy: Plane,
    rows: usize,
    columns: usize,
    size: usize,
    role: Role,
    /// The elements in each row that the strip sees, and how many that is after padding to one vector.
    run: usize,
    padded_run: usize,
    is_one_row: bool,
}

impl Stage {
    #[inline]
    pub fn new(nest: &Nest, stream: &Stream, scratch: *mut u8, corner: *mut u8, [columns, rows]: [usize; 2]) -> Self {
        let (size, moves) = (stream.size(), stream.class == Class::Run);
        let is_folded = moves && nest.is_folded;
        let columns = if moves { columns } else { 1 };
        let rows = if is_folded || stream.strides[ROW] != 0 { rows } else { 1 };
        let run = if is_folded { rows * columns } else { columns };
        let padded_run = if moves { run.max(nest.lanes) } else { 1 };
        let pitch = if is_folded { columns } else { padded_run };
        Stage {
            home: Plane { data: corner, row_stride: stream.strides[ROW], stride: stream.strides[RUN] },
            copy: Plane {
                data: scratch.wrapping_add(stream.scratch),
                row_stride: (pitch * size) as isize,
                stride: size as isize,
            },
            rows,
            columns,
            size,
            role: stream.role,
            run,
            padded_run,
            is_one_row: is_folded || rows == 1,
        }
    }

    /// The address and the row stride to pass.
    #[inline]
    pub fn for_strip(&self) -> (*mut u8, isize) {
        (self.copy.data, if self.is_one_row { 0 } else { self.copy.row_stride })
    }

    /// # Safety
    /// The tile must be readable, unless it is counted, and the scratch laid out by the nest.
    pub unsafe fn fill(&self) {
        let (home, copy) = (self.home, self.copy);
        // SAFETY: the nest made room for the padded rows.
        unsafe {
            if self.role == Role::Position {
                for row in 0..self.rows {
                    let values = copy.data.offset(row as isize * copy.row_stride).cast::<i32>();
                    (0..self.columns)
                        .for_each(|at| values.add(at).write(if self.columns > 1 { at } else { row } as i32));
                }
            } else if self.role.is_counted() {
                for row in 0..self.rows as isize {
                    let first =
                        home.data.wrapping_offset(row.wrapping_mul(home.row_stride)).expose_provenance() as isize;
                    let values = copy.data.offset(row * copy.row_stride).cast::<i64>();
                    (0..self.columns as isize).for_each(|at| {
                        values.offset(at).write(first.wrapping_add(at.wrapping_mul(home.stride)) as i64)
                    });
                }
            } else {
                copy_plane(self.size, copy, home, self.rows, self.columns);
            }
            // Spare lanes repeat a real element, so they can neither fault nor report an index that is not there.
            if self.run < self.padded_run {
                let last = Plane { data: copy.data.add((self.run - 1) * self.size), stride: 0, ..copy };
                let spare = Plane { data: last.data.add(self.size), ..copy };
                copy_plane(
                    self.size,
                    spare,
                    last,
                    if self.is_one_row { 1 } else { self.rows },
                    self.padded_run - self.run,
                );
            }
        }
    }

    /// # Safety
    /// The tile must be writable, and the strip must have filled its copy.
    pub unsafe fn drain(&self) {
        // SAFETY: passed on from the caller.
        unsafe { copy_plane(self.size, self.home, self.copy, self.rows, self.columns) }
    }
}
