//! Matrix products, a panel at a time, on the `gemm` crate.

use gemm::Parallelism;

use super::walk::Bases;
use crate::runtime::plan::{Base, Located, Product, Tiling};
use crate::tensor::DType;

/// Up to this size, a plain loop is done before `gemm` has chosen its blocking; and it spares a process that has only
/// small products the millisecond in which `gemm` reads the cache sizes.
const SMALL: usize = 16;

/// A matrix in memory. Strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub data: *mut u8,
    pub batch_stride: isize,
    pub row_stride: isize,
    pub column_stride: isize,
}

/// `result = left @ right`, for each of a batch.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub is_f64: bool,
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub left: Matrix,
    pub right: Matrix,
    pub result: Matrix,
}

impl Panel {
    pub fn new(product: &Product, tiling: &Tiling, origin: &[(usize, usize)], shape: usize, bases: Bases<'_>) -> Panel {
        let [left, _, result] = &product.matrices;
        let (rows, columns) = (result.layout.shape().len() - 2, result.layout.shape().len() - 1);
        let extent = |axis: usize| match product.shared[..tiling.axes.len()].iter().position(|&shared| shared == axis) {
            Some(shared) => tiling.axes[shared].length(shape),
            None => result.layout.shape()[axis],
        };
        // `depth` is the axis of an operand that the product sums over.
        let matrix = |located: &Located, depth: Option<usize>| {
            let (sizes, strides) = (located.layout.shape(), located.layout.strides());
            let moves = |axis: usize| Some(axis) != depth && sizes[axis] > 1 && located.base != Base::Tile;
            let starts = origin.iter().map(|&(shared, start)| (product.shared[shared], start as isize));
            let offset: isize =
                starts.filter(|(axis, _)| moves(*axis)).map(|(axis, start)| start * strides[axis]).sum();
            let data = bases.view(located).data.wrapping_offset(offset * located.dtype.size() as isize);
            let batch_stride = product.batch_axis.filter(|&axis| sizes[axis] > 1).map_or(0, |axis| strides[axis]);
            Matrix { data, batch_stride, row_stride: strides[rows], column_stride: strides[columns] }
        };
        Panel {
            is_f64: result.dtype == DType::F64,
            batch: product.batch_axis.map_or(1, extent),
            rows: extent(rows),
            columns: extent(columns),
            depth: left.layout.shape()[columns],
            left: matrix(left, Some(columns)),
            right: matrix(&product.matrices[1], Some(rows)),
            result: matrix(result, None),
        }
    }
}

impl Matrix {
    #[inline(always)]
    fn at<T>(&self, product: usize, row: usize, column: usize) -> *mut T {
        let offset = product as isize * self.batch_stride
            + row as isize * self.row_stride
            + column as isize * self.column_stride;
        self.data.cast::<T>().wrapping_offset(offset)
    }
}

/// # Safety
/// The three matrices must be valid at the panel's sizes, and the result must overlap nothing, not even itself.
pub(super) unsafe fn multiply(panel: &Panel) {
    // SAFETY: passed on from the caller.
    unsafe { if panel.is_f64 { multiply_as(panel, f64::mul_add) } else { multiply_as(panel, f32::mul_add) } }
}

unsafe fn multiply_as<T: Copy + From<f32> + 'static>(panel: &Panel, mul_add: impl Fn(T, T, T) -> T) {
    let Panel { batch, rows, columns, depth, left, right, result, .. } = *panel;
    if rows.max(columns).max(depth) <= SMALL {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("fma") {
            // SAFETY: passed on from the caller, and the CPU has FMA.
            return unsafe { multiply_small_with_fma(panel, mul_add) };
        }
        if cfg!(target_arch = "aarch64") {
            // SAFETY: passed on from the caller.
            return unsafe { multiply_small(panel, mul_add) };
        }
    }
    for product in 0..batch {
        // SAFETY: passed on from the caller. `gemm` does not read the result, since it is told not to.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm::<T>(
                rows, columns, depth,
                result.at(product, 0, 0), result.column_stride, result.row_stride, false,
                left.at(product, 0, 0), left.column_stride, left.row_stride,
                right.at(product, 0, 0), right.column_stride, right.row_stride,
                0.0.into(), 1.0.into(), false, false, false, Parallelism::None,
            );
        };
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "fma")]
unsafe fn multiply_small_with_fma<T: Copy + From<f32>>(panel: &Panel, mul_add: impl Fn(T, T, T) -> T) {
    // SAFETY: passed on from the caller.
    unsafe { multiply_small(panel, mul_add) }
}

#[inline(always)]
unsafe fn multiply_small<T: Copy + From<f32>>(panel: &Panel, mul_add: impl Fn(T, T, T) -> T) {
    // SAFETY: passed on from the caller.
    unsafe {
        match panel.columns {
            ..=4 => multiply_rows::<T, 4>(*panel, mul_add),
            5..=8 => multiply_rows::<T, 8>(*panel, mul_add),
            _ => multiply_rows::<T, SMALL>(*panel, mul_add),
        }
    }
}

/// Keeps four rows of the result, of up to `N` columns, in vector registers. Past the last row, that one is repeated.
#[inline(always)]
unsafe fn multiply_rows<T: Copy + From<f32>, const N: usize>(panel: Panel, mul_add: impl Fn(T, T, T) -> T) {
    let Panel { batch, rows, columns, depth, left, right, result, .. } = panel;
    let mut packed = [[T::from(0.0); N]; SMALL];
    let is_whole = |matrix: Matrix| matrix.column_stride == 1 && columns == N;
    // SAFETY: every index is within the panel's sizes.
    unsafe {
        for product in 0..batch {
            let (mut terms, mut step) = (right.at::<T>(product, 0, 0), right.row_stride);
            if !is_whole(right) {
                for (at, row) in packed[..depth].iter_mut().enumerate() {
                    row[..columns]
                        .iter_mut()
                        .enumerate()
                        .for_each(|(column, term)| *term = *right.at(product, at, column));
                }
                (terms, step) = (packed.as_mut_ptr().cast(), N as isize);
            }
            for first in (0..rows).step_by(4) {
                let block = [first, first + 1, first + 2, first + 3].map(|row| row.min(rows - 1));
                let mut totals = [[T::from(0.0); N]; 4];
                for at in 0..depth {
                    let terms = *terms.offset(at as isize * step).cast::<[T; N]>();
                    for (totals, row) in totals.iter_mut().zip(block) {
                        let factor = *left.at::<T>(product, row, at);
                        for column in 0..N {
                            totals[column] = mul_add(factor, terms[column], totals[column]);
                        }
                    }
                }
                for (totals, row) in totals.into_iter().zip(block) {
                    match is_whole(result) {
                        true => *result.at::<T>(product, row, 0).cast() = totals,
                        false => (0..columns).for_each(|column| *result.at(product, row, column) = totals[column]),
                    }
                }
            }
        }
    }
}
