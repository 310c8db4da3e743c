//! Copies a block of rows between any two strides, with a vectorised loop for each common pattern.

/// Rows of evenly spaced elements. Strides are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub data: *mut u8,
    pub row_stride: isize,
    pub stride: isize,
}

impl Plane {
    #[inline(always)]
    pub fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.data.wrapping_offset(row as isize * self.row_stride + column as isize * self.stride).cast()
    }

    #[inline(always)]
    #[cfg(target_arch = "x86_64")]
    pub(super) fn starting_at(self, row: usize, column: usize) -> Plane {
        Plane { data: self.at(row, column), ..self }
    }

    #[inline(always)]
    fn transposed(self) -> Plane {
        Plane { data: self.data, row_stride: self.stride, stride: self.row_stride }
    }
}

/// Rows shorter than this are not worth a vector loop.
const SHORT: usize = 16;

/// Copies `rows` by `columns` elements of `size` bytes.
///
/// # Safety
/// Both planes must hold that many aligned elements, and must not overlap.
#[inline]
pub(crate) unsafe fn copy_plane(size: usize, to: Plane, from: Plane, rows: usize, columns: usize) {
    // SAFETY: passed on from the caller, with an integer of the element's size.
    unsafe {
        match size {
            1 => copy_as::<u8>(to, from, rows, columns),
            2 => copy_as::<u16>(to, from, rows, columns),
            4 => copy_as::<u32>(to, from, rows, columns),
            _ => copy_as::<u64>(to, from, rows, columns),
        }
    }
}

// Every function below has the conditions of `copy_plane`, and reaches only the elements that it is given.

#[inline]
unsafe fn copy_as<T: Copy>(to: Plane, from: Plane, rows: usize, columns: usize) {
    // SAFETY: see above; and the CPU is asked before AVX2 is used.
    unsafe {
        if rows * columns < 2 * SHORT {
            return one_by_one::<T>(to, from, rows, columns);
        }
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            return copy_with_avx2::<T>(to, from, rows, columns);
        }
        by_pattern::<T>(to, from, rows, columns);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_with_avx2<T: Copy>(mut to: Plane, mut from: Plane, mut rows: usize, mut columns: usize) {
    let size = size_of::<T>() as isize;
    if to.stride != size && (to.row_stride, from.stride) == (size, size) {
        (to, from, rows, columns) = (to.transposed(), from.transposed(), columns, rows);
    }
    // SAFETY: see above.
    unsafe {
        let is_transpose = (to.stride, from.row_stride) == (size, size) && from.stride != size && from.stride != 0;
        if !(is_transpose && super::transpose::transpose::<T>(to, from, rows, columns)) {
            by_pattern::<T>(to, from, rows, columns);
        }
    }
}

#[inline(always)]
unsafe fn one_by_one<T: Copy>(to: Plane, from: Plane, rows: usize, columns: usize) {
    for row in 0..rows {
        // SAFETY: see above.
        (0..columns).for_each(|column| unsafe { to.at::<T>(row, column).write(from.at::<T>(row, column).read()) });
    }
}

/// The compiler vectorises each of these loops, once it knows the strides.
#[inline(always)]
unsafe fn by_pattern<T: Copy>(to: Plane, from: Plane, rows: usize, columns: usize) {
    let size = size_of::<T>() as isize;
    let is_packed = (to.stride, to.row_stride) == (size, size * columns as isize);
    // SAFETY: see above.
    unsafe {
        if columns >= SHORT && to.stride == size {
            for row in 0..rows {
                gather_row::<T>(to.at(row, 0), from.at(row, 0), from.stride / size, columns);
            }
            return;
        }
        match columns {
            _ if is_packed && from.row_stride == 0 => {
                // One row, doubled until it fills the plane.
                one_by_one::<T>(to, from, 1, columns);
                let (start, mut done) = (to.at::<T>(0, 0), columns);
                while done < rows * columns {
                    start.add(done).copy_from_nonoverlapping(start, done.min(rows * columns - done));
                    done *= 2;
                }
            }
            2 if is_packed => pack_rows::<T, 2>(to.at(0, 0), from, rows),
            3 if is_packed => pack_rows::<T, 3>(to.at(0, 0), from, rows),
            4 if is_packed => pack_rows::<T, 4>(to.at(0, 0), from, rows),
            _ if columns < 4 && rows > columns => one_by_one::<T>(to.transposed(), from.transposed(), columns, rows),
            _ => one_by_one::<T>(to, from, rows, columns),
        }
    }
}

/// `step` counts elements.
#[inline(always)]
unsafe fn gather_row<T: Copy>(to: *mut T, from: *const T, step: isize, count: usize) {
    macro_rules! every {
        ($step:expr) => {
            for at in 0..count {
                to.add(at).write(from.offset((at as isize).wrapping_mul($step)).read());
            }
        };
    }
    // SAFETY: see above.
    unsafe {
        match step {
            1 => to.copy_from_nonoverlapping(from, count),
            0 => every!(0),
            -1 => every!(-1),
            2 => every!(2),
            3 => every!(3),
            4 => every!(4),
            _ => every!(step),
        }
    }
}

/// Lays rows of `N` elements end to end.
#[inline(always)]
unsafe fn pack_rows<T: Copy, const N: usize>(to: *mut [T; N], from: Plane, rows: usize) {
    let (size, first) = (size_of::<T>() as isize, from.at::<T>(0, 0));
    macro_rules! each {
        (|$row:ident| $elements:expr) => {
            for $row in 0..rows {
                to.add($row).write($elements);
            }
        };
    }
    // SAFETY: see above.
    unsafe {
        match (from.row_stride == size, from.stride) {
            (true, 0) => each!(|row| [first.add(row).read(); N]),
            (true, _) => each!(|row| std::array::from_fn(|column| from.at::<T>(0, column).add(row).read())),
            (false, stride) if stride == size => each!(|row| from.at::<[T; N]>(row, 0).read()),
            _ => each!(|row| std::array::from_fn(|column| from.at::<T>(row, column).read())),
        }
    }
}
