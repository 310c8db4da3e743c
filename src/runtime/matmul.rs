//! Matrix products, a panel at a time, on the `gemm` crate.

use std::ops::{Add, Mul};

use gemm::Parallelism;

use crate::tensor::DType;

pub(super) const SYMBOL: &str = "cinn_matmul";

/// Up to this size, a product takes less time than `gemm` needs to choose its blocking.
const SMALL: usize = 16;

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
    let panel_columns = even(columns, crate::backend::tune("PN", 1024) / dtype.size(), 48);
    [even(rows, crate::backend::tune("PM", 256), 12), panel_columns]
}

/// # Safety
/// The three matrices must be valid at the panel's sizes, and the result must overlap nothing, not even itself.
pub(super) unsafe extern "C" fn multiply(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe { if panel.is_f64 { multiply_as::<f64>(panel) } else { multiply_as::<f32>(panel) } }
}

unsafe fn multiply_as<T: Float>(panel: &Panel) {
    let Panel { rows, columns, depth, left, right, result, .. } = *panel;
    if rows.max(columns).max(depth)
        <= *{
            static S: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
            S.get_or_init(|| crate::backend::tune("SMALL", SMALL))
        }
    {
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

/// Keeps a whole row of the result in vector registers.
unsafe fn multiply_small<T: Float>(panel: &Panel) {
    let zeros = [T::from(0.0); SMALL];
    let mut right = [std::mem::MaybeUninit::<[T; SMALL]>::uninit(); SMALL];
    // SAFETY: every index is within the panel's sizes, and a row of `right` is written before it is read.
    unsafe {
        for (at, row) in right[..panel.depth].iter_mut().enumerate() {
            row.write(zeros)[..panel.columns]
                .iter_mut()
                .enumerate()
                .for_each(|(column, value)| *value = *panel.right.at(at, column));
        }
        for row in 0..panel.rows {
            let totals = right[..panel.depth].iter().enumerate().fold(zeros, |totals, (at, terms)| {
                let factor = *panel.left.at::<T>(row, at);
                std::array::from_fn(|column| totals[column] + factor * terms.assume_init_ref()[column])
            });
            totals[..panel.columns]
                .iter()
                .enumerate()
                .for_each(|(column, total)| *panel.result.at(row, column) = *total);
        }
    }
}
