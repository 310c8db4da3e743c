//! DLPack's `DLTensor`.

use super::describe::MAX_RANK;
use super::pointers::list;
use super::refusal;
use crate::{BufferType, DType, Result, TensorView, TensorViewMut};

/// `kDLCPU`, and the pinned host memory of `kDLCUDAHost` and `kDLROCMHost`.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];
/// `kDLBool`. The other codes are CINN's too.
const BOOL: u8 = 6;

#[repr(C)]
pub(super) struct DlTensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type FromRawParts<View> = unsafe fn(DType, *mut u8, &[usize], &[isize]) -> Result<View>;

impl DlTensor {
    /// # Safety
    /// As for [`TensorView::from_raw_parts`], and `shape` and `strides` must be null or have `ndim` values.
    pub unsafe fn view<'a>(&self) -> Result<TensorView<'a>> {
        // SAFETY: passed on from the caller.
        unsafe { self.checked(|dtype, data, shape, strides| TensorView::from_raw_parts(dtype, data, shape, strides)) }
    }

    /// # Safety
    /// As for [`TensorViewMut::from_raw_parts`], and `shape` and `strides` must be null or have `ndim` values.
    pub unsafe fn view_mut<'a>(&self) -> Result<TensorViewMut<'a>> {
        // SAFETY: passed on from the caller.
        unsafe { self.checked(TensorViewMut::from_raw_parts) }
    }

    unsafe fn checked<View>(&self, from_raw_parts: FromRawParts<View>) -> Result<View> {
        if !HOST_DEVICES.contains(&self.device_type) {
            return Err(refusal(format!("the DLTensor is on a device of type {}, not the CPU", self.device_type)));
        }
        let Some(rank) = usize::try_from(self.ndim).ok().filter(|&rank| rank <= MAX_RANK) else {
            return Err(refusal(format!("a DLTensor has rank 0 to {MAX_RANK}, not {}", self.ndim)));
        };
        // SAFETY: passed on from the caller.
        let dims = unsafe { list(self.shape, self.ndim, "shape") }?;
        let (mut shape, mut strides, mut dense_stride) = ([0; MAX_RANK], [0; MAX_RANK], 1isize);
        for (axis, &size) in dims.iter().enumerate().rev() {
            shape[axis] =
                size.try_into().map_err(|_| refusal(format!("the DLTensor's shape {dims:?} has a negative size")))?;
            // A shape that saturates is refused with the view.
            (strides[axis], dense_stride) = (dense_stride, dense_stride.saturating_mul(size as isize));
        }
        if !self.strides.is_null() {
            // SAFETY: passed on from the caller.
            let given = unsafe { list(self.strides, self.ndim, "strides") }?;
            strides.iter_mut().zip(given).for_each(|(stride, &given)| *stride = given as isize);
        }
        // An offset must not hide that the data is null.
        let data = if self.data.is_null() { self.data } else { self.data.wrapping_add(self.byte_offset as usize) };
        // SAFETY: passed on from the caller.
        unsafe { from_raw_parts(self.dtype()?, data, &shape[..rank], &strides[..rank]) }
    }

    fn dtype(&self) -> Result<DType> {
        let DlTensor { code, bits, lanes, .. } = *self;
        let dtype = match (code, bits, lanes) {
            (BOOL, 8, 1) => Some(DType::Bool),
            (_, 8.., 1) => BufferType { code: code.into(), bits, lanes, num_asterisks: 0 }.dtype().ok(),
            _ => None,
        };
        dtype.ok_or_else(|| refusal(format!("no dtype has DLPack's code {code}, {bits} bits and {lanes} lanes")))
    }
}
