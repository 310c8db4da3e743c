//! `cinn_buffer_t` and `cinn_type_t`.

use std::ffi::c_void;
use std::ptr;

use crate::base::error::{Result, bail, error};
use crate::base::tensor::{DType, Layout, MAX_RANK, TensorView, TensorViewMut};

/// CINN's `cinn_type_t`: the element type of a [`Buffer`].
#[derive(Clone, Copy, Debug, Eq)]
#[repr(C)]
pub struct BufferType {
    /// Unknown -1, int 0, uint 1, float 2, handle 3, bfloat 4, and DLPack's complex 5.
    pub code: i32,
    /// The width of an element. `bool` is an int of 1 bit, and takes a byte.
    pub bits: u8,
    /// 1 for a scalar type. CINN's own constructors leave 0, which is read as 1.
    pub lanes: u16,
    /// The pointer depth, which equality ignores.
    pub num_asterisks: u8,
}

impl BufferType {
    /// The dtype that this describes.
    pub fn dtype(self) -> Result<DType> {
        let scalar = BufferType { lanes: self.lanes.max(1), ..self };
        let found = DType::ALL
            .iter()
            .copied()
            .chain([DType::C64, DType::C128])
            .find(|&dtype| scalar == dtype.into() && self.num_asterisks == 0);
        found.ok_or_else(|| error!(Argument, "no dtype matches {self:?}"))
    }
}

impl From<DType> for BufferType {
    #[inline]
    fn from(dtype: DType) -> Self {
        let code = match dtype {
            DType::BF16 => 4,
            DType::C64 | DType::C128 => 5,
            _ if dtype.is_float() => 2,
            _ => i32::from(dtype.is_unsigned()),
        };
        let bits = if dtype == DType::Bool { 1 } else { dtype.bits() as u8 };
        BufferType { code, bits, lanes: 1, num_asterisks: 0 }
    }
}

impl Default for BufferType {
    /// The unknown type.
    fn default() -> Self {
        BufferType { code: -1, bits: 0, lanes: 1, num_asterisks: 0 }
    }
}

impl PartialEq for BufferType {
    fn eq(&self, other: &Self) -> bool {
        (self.code, self.bits, self.lanes) == (other.code, other.bits, other.lanes)
    }
}

/// CINN's `cinn_buffer_t`: a tensor in row-major order, as C passes it. It borrows its memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Buffer {
    /// Unknown -1, x86 0, OpenCL 1, ARM 2.
    pub device: i32,
    /// Unused.
    pub device_interface: *const c_void,
    /// The elements.
    pub memory: *mut u8,
    /// [`Buffer::ON_DEVICE`], or 0 on the host.
    pub flag: u64,
    /// The type of the elements; `type` in C.
    pub element_type: BufferType,
    /// The rank.
    pub dimensions: i32,
    /// The size of each axis, up to the rank.
    pub dims: [i32; MAX_RANK],
    /// Non-zero if the buffer does not own its memory.
    pub lazy: u8,
    /// The bytes at `memory`, or 0 if not known.
    pub memory_size: u64,
    /// Unused: elements need only their own alignment.
    pub align: u16,
    /// Unused.
    pub external_malloc: *mut c_void,
    /// Unused.
    pub external_free: *mut c_void,
}

impl Default for Buffer {
    fn default() -> Self {
        Buffer {
            device: -1,
            device_interface: ptr::null(),
            memory: ptr::null_mut(),
            flag: 0,
            element_type: BufferType::default(),
            dimensions: 0,
            dims: [0; MAX_RANK],
            lazy: 1,
            memory_size: 0,
            align: 0,
            external_malloc: ptr::null_mut(),
            external_free: ptr::null_mut(),
        }
    }
}

impl Buffer {
    /// The bit of `flag` that says that the elements are not in host memory.
    pub const ON_DEVICE: u64 = 2;

    /// Describes a view that is in row-major order without gaps.
    pub fn of(view: TensorView<'_>) -> Result<Self> {
        let (raw, shape) = (view.raw(), view.shape());
        if !raw.layout.is_dense() {
            bail!(Argument, "a buffer has no strides, so it cannot describe a view with strides {:?}", view.strides());
        }
        if shape.len() > MAX_RANK || shape.iter().any(|&size| i32::try_from(size).is_err()) {
            bail!(Limit, "shape {shape:?} does not fit a buffer, which holds {MAX_RANK} sizes of 32 bits");
        }
        Ok(Buffer {
            memory: raw.data,
            element_type: view.dtype().into(),
            dimensions: shape.len() as i32,
            dims: std::array::from_fn(|axis| shape.get(axis).map_or(0, |&size| size as i32)),
            memory_size: (view.len() * view.dtype().size()) as u64,
            ..Buffer::default()
        })
    }

    /// Whether the elements are in host memory.
    pub fn on_host(&self) -> bool {
        self.flag & Buffer::ON_DEVICE == 0
    }

    /// Checks the description, and views the elements.
    ///
    /// # Safety
    /// As for [`TensorView::from_raw_parts`].
    pub unsafe fn view<'a>(&self) -> Result<TensorView<'a>> {
        let (dtype, layout) = self.checked()?;
        // SAFETY: passed on from the caller.
        unsafe { TensorView::from_raw_parts(dtype, self.memory, layout.shape(), layout.strides()) }
    }

    /// Checks the description, and views the elements for writing.
    ///
    /// # Safety
    /// As for [`TensorViewMut::from_raw_parts`].
    pub unsafe fn view_mut<'a>(&self) -> Result<TensorViewMut<'a>> {
        let (dtype, layout) = self.checked()?;
        // SAFETY: passed on from the caller.
        unsafe { TensorViewMut::from_raw_parts(dtype, self.memory, layout.shape(), layout.strides()) }
    }

    fn checked(&self) -> Result<(DType, Layout)> {
        if !self.on_host() {
            bail!(Argument, "the buffer is on a device, not in host memory");
        }
        if ![-1, 0, 2].contains(&self.device) {
            bail!(Argument, "the buffer's device is {}, not the host: unknown (-1), x86 (0) or ARM (2)", self.device);
        }
        let dtype = self.element_type.dtype()?;
        let Some(dims) = usize::try_from(self.dimensions).ok().and_then(|rank| self.dims.get(..rank)) else {
            bail!(Argument, "a buffer has rank 0 to {MAX_RANK}, not {}", self.dimensions);
        };
        if dims.iter().any(|&size| size < 0) {
            bail!(Argument, "the buffer's shape {dims:?} has a negative size");
        }
        let layout = Layout::dense(dtype, &self.dims.map(|size| size as usize)[..dims.len()])?;
        let needed = (layout.count() * dtype.size()) as u64;
        if (1..needed).contains(&self.memory_size) {
            bail!(Argument, "{dtype}{dims:?} needs {needed} bytes, but the buffer has {}", self.memory_size);
        }
        Ok((dtype, layout))
    }
}
