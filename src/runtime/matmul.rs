//! Matrix products, a panel at a time, on the `gemm` crate.

use gemm::Parallelism;

use crate::tensor::DType;

pub(super) const SYMBOL: &str = "cinn_matmul";

pub(super) type Multiply = unsafe extern "C" fn(&Panel);

/// A matrix in memory. Strides count elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Matrix {
    pub data: *mut u8,
    pub row_stride: isize,
    pub column_stride: isize,
}

/// `result = left @ right`.
#[repr(C)]
pub(super) struct Panel {
    pub is_f64: bool,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub left: Matrix,
    pub right: Matrix,
    pub result: Matrix,
}

/// The rows and columns of a panel. They depend on the shape alone, since `gemm` orders its additions by the sizes
/// that it is given, and the result must not change with the number of threads.
pub(super) fn panel_shape(dtype: DType, rows: usize, columns: usize) -> [usize; 2] {
    let even = |extent: usize, most: usize, unit: usize| {
        extent.div_ceil(extent.div_ceil(most).max(1)).next_multiple_of(unit).min(extent)
    };
    let panel_columns = even(columns, crate::backend::tune("PN", 1024) / dtype.size(), 48);
    [even(rows, crate::backend::tune("PM", 256), 12), panel_columns]
}

/// # Safety
/// The three matrices must be valid at the panel's sizes, and the result must overlap nothing, not even itself.
pub(super) unsafe extern "C" fn multiply(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe { if panel.is_f64 { multiply_as::<f64>(panel) } else { multiply_as::<f32>(panel) } }
}

unsafe fn multiply_as<T: From<f32> + 'static>(panel: &Panel) {
    let Panel { rows, columns, depth, left, right, result, .. } = *panel;
    // SAFETY: passed on from the caller. `gemm` does not read the result, since it is told not to.
    unsafe {
        gemm::gemm::<T>(
            rows,
            columns,
            depth,
            result.data.cast(),
            result.column_stride,
            result.row_stride,
            false,
            left.data.cast(),
            left.column_stride,
            left.row_stride,
            right.data.cast(),
            right.column_stride,
            right.row_stride,
            0.0.into(),
            1.0.into(),
            false,
            false,
            false,
            Parallelism::None,
        );
    }
}
