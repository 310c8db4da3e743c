//! Copies between strided layouts.

use super::{DType, MAX_AXES, RawView};

/// Rows of evenly spaced elements. Strides are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub data: *mut u8,
    pub row_stride: isize,
    pub stride: isize,
}

impl Plane {
    #[inline(always)]
    fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.data.wrapping_offset(row as isize * self.row_stride + column as isize * self.stride).cast()
    }
}

/// Copies `rows` by `columns` elements of `size` bytes.
///
/// # Safety
/// Both planes must hold that many aligned elements, and must not overlap.
pub(crate) unsafe fn copy_plane(size: usize, to: Plane, from: Plane, rows: usize, columns: usize) {
    // SAFETY: passed on from the caller, with an integer of the element's size.
    unsafe {
        match size {
            1 => copy_elements::<u8>(to, from, rows, columns),
            2 => copy_elements::<u16>(to, from, rows, columns),
            4 => copy_elements::<u32>(to, from, rows, columns),
            _ => copy_elements::<u64>(to, from, rows, columns),
        }
    }
}

unsafe fn copy_elements<T: Copy>(to: Plane, from: Plane, rows: usize, columns: usize) {
    let fills_long_rows = to.stride == size_of::<T>() as isize && columns >= 16;
    for row in 0..rows {
        let (target, source) = (to.at::<T>(row, 0), from.at::<T>(row, 0));
        // SAFETY: each element is inside both planes, which do not overlap.
        unsafe {
            if fills_long_rows && from.stride == to.stride {
                target.copy_from_nonoverlapping(source, columns);
            } else if fills_long_rows && from.stride == 0 {
                let element = source.read();
                (0..columns).for_each(|column| target.add(column).write(element));
            } else {
                (0..columns).for_each(|column| to.at::<T>(row, column).write(from.at::<T>(row, column).read()));
            }
        }
    }
}

impl RawView {
    /// Copies `source`, which has the same dtype and shape. A `bool` becomes 0 or 1.
    ///
    /// # Safety
    /// `self` must be writable, `source` readable, and they must not overlap.
    pub unsafe fn copy_from(&self, source: &RawView) {
        if self.layout.count() == 0 {
            return;
        }
        let size = self.dtype.size() as isize;
        // Innermost first, as (size, stride to, stride from), with neighbours that step alike merged.
        let mut axes = [(1, size, size); MAX_AXES + 1];
        let mut last = 0;
        for ((extent, to), (_, from)) in self.layout.axes().rev().zip(source.layout.axes().rev()) {
            let (inner, inner_to, inner_from) = axes[last];
            let continues =
                |stride: isize, inner_stride: isize| inner_stride.checked_mul(inner as isize) == Some(stride);
            if extent == 1 || (continues(to * size, inner_to) && continues(from * size, inner_from)) {
                axes[last].0 *= extent;
            } else {
                last += usize::from(inner > 1);
                axes[last] = (extent, to * size, from * size);
            }
        }
        let [columns, rows, outer @ ..] = axes;
        for mut plane in 0..outer.iter().map(|axis| axis.0).product() {
            let mut to = Plane { data: self.data, row_stride: rows.1, stride: columns.1 };
            let mut from = Plane { data: source.data, row_stride: rows.2, stride: columns.2 };
            for &(extent, to_stride, from_stride) in &outer[..last.saturating_sub(1)] {
                to.data = to.data.wrapping_offset((plane % extent) as isize * to_stride);
                from.data = from.data.wrapping_offset((plane % extent) as isize * from_stride);
                plane /= extent;
            }
            // SAFETY: the planes are parts of the two views.
            unsafe {
                copy_plane(size as usize, to, from, rows.0, columns.0);
                if self.dtype == DType::Bool {
                    for row in 0..rows.0 {
                        for byte in (0..columns.0).map(|column| to.at::<u8>(row, column)) {
                            *byte = u8::from(*byte != 0);
                        }
                    }
                }
            }
        }
    }
}
