//! Copies between strided layouts.

use super::{DType, MAX_AXES, Plane, RawView, copy_plane};

impl RawView {
    /// Copies `source`, which has the same dtype and shape. A `bool` becomes 0 or 1.
    ///
    /// # Safety
    /// `self` must be writable, `source` readable, and they must not overlap.
    pub unsafe fn copy_from(&self, source: &RawView) {
        if self.layout.count() == 0 {
            return;
        }
        if self.dtype.is_complex() {
            // SAFETY: these are the same bytes.
            return unsafe { self.as_parts().copy_from(&source.as_parts()) };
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
        // A transpose is quick only if the plane has the contiguous axis of each side.
        if let Some(contiguous) = (2..=last).find(|&axis| axes[axis].2 == size) {
            axes.swap(1, contiguous);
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
