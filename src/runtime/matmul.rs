//! Matrix products, a panel at a time, on the `gemm` crate.

use std::ops::{Add, Mul};

use gemm::Parallelism;

use crate::tensor::DType;

pub(super) const SYMBOL: &str = "cinn_matmul";

/// Up to this size, a plain loop is done before `gemm` has chosen its blocking; and it spares a process that has only
/// small products the millisecond in which `gemm` reads the cache sizes.
const SMALL: usize = 16;

/// A panel stays in the second-level cache until its epilogue has run.
const PANEL_ROWS: usize = 256;
const PANEL_ROW_BYTES: usize = 1024;

trait Float: Copy + From<f32> + Add<Output = Self> + Mul<Output = Self> + 'static {}

impl Float for f32 {}
impl Float for f64 {}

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
    let panel_columns = even(columns, PANEL_ROW_BYTES / dtype.size(), 48);
    [even(rows, PANEL_ROWS, 12), panel_columns]
}

/// # Safety
/// The three matrices must be valid at the panel's sizes, and the result must overlap nothing, not even itself.
pub(super) unsafe extern "C" fn multiply(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe { if panel.is_f64 { multiply_as::<f64>(panel) } else { multiply_as::<f32>(panel) } }
}

unsafe fn multiply_as<T: Float>(panel: &Panel) {
    let Panel { rows, columns, depth, left, right, result, .. } = *panel;
    if rows.max(columns).max(depth) <= SMALL {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx") {
            // SAFETY: passed on from the caller, and the CPU has AVX.
            return unsafe { multiply_small_with_avx::<T>(panel) };
        }
        // SAFETY: passed on from the caller.
        return unsafe { multiply_small::<T>(panel) };
    }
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

impl Matrix {
    fn at<T>(&self, row: usize, column: usize) -> *mut T {
        self.data.cast::<T>().wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
    }
}

/// Keeps a whole row of the result, of up to `N` columns, in vector registers.
#[inline(always)]
unsafe fn multiply_rows<T: Float, const N: usize>(panel: &Panel) {
    let Panel { rows, columns, depth, left, right, result, .. } = *panel;
    let mut terms = [[T::from(0.0); N]; SMALL];
    // SAFETY: every index is within the panel's sizes.
    unsafe {
        for (at, row) in terms[..depth].iter_mut().enumerate() {
            match right.column_stride {
                1 if columns == N => *row = *right.at::<T>(at, 0).cast(),
                _ => row[..columns].iter_mut().enumerate().for_each(|(column, term)| *term = *right.at(at, column)),
            }
        }
        for row in 0..rows {
            let mut totals = [T::from(0.0); N];
            for (at, terms) in terms[..depth].iter().enumerate() {
                let factor = *left.at::<T>(row, at);
                totals.iter_mut().zip(terms).for_each(|(total, term)| *total = *total + factor * *term);
            }
            match result.column_stride {
                1 if columns == N => *result.at::<T>(row, 0).cast() = totals,
                _ => totals[..columns].iter().enumerate().for_each(|(column, total)| *result.at(row, column) = *total),
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply_small<T: Float>(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe {
        match panel.columns {
            ..=4 => multiply_rows::<T, 4>(panel),
            5..=8 => multiply_rows::<T, 8>(panel),
            _ => multiply_rows::<T, SMALL>(panel),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn multiply_small_with_avx<T: Float>(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe { multiply_small::<T>(panel) }
}
