//! NumPy's arrays.

use std::ffi::{c_int, c_long};
use std::ptr;

use cinn_jit::{DType, Input, Output, Result, Scalar, Tensor, TensorView, TensorViewMut, host};
use numpy::npyffi::{self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::errors;

pub type Strides = SmallVec<[isize; 8]>;

const IS_LONG_WIDE: bool = size_of::<c_long>() == 8;

/// NumPy's numbers for its types. The first of each dtype is the one that NumPy itself would choose.
const TYPES: [(NPY_TYPES, DType); 16] = [
    (NPY_TYPES::NPY_DOUBLE, DType::F64),
    (NPY_TYPES::NPY_FLOAT, DType::F32),
    (NPY_TYPES::NPY_LONG, if IS_LONG_WIDE { DType::I64 } else { DType::I32 }),
    (NPY_TYPES::NPY_ULONG, if IS_LONG_WIDE { DType::U64 } else { DType::U32 }),
    (NPY_TYPES::NPY_INT, DType::I32),
    (NPY_TYPES::NPY_UINT, DType::U32),
    (NPY_TYPES::NPY_BOOL, DType::Bool),
    (NPY_TYPES::NPY_UBYTE, DType::U8),
    (NPY_TYPES::NPY_BYTE, DType::I8),
    (NPY_TYPES::NPY_SHORT, DType::I16),
    (NPY_TYPES::NPY_USHORT, DType::U16),
    (NPY_TYPES::NPY_HALF, DType::F16),
    (NPY_TYPES::NPY_CDOUBLE, DType::C128),
    (NPY_TYPES::NPY_CFLOAT, DType::C64),
    (NPY_TYPES::NPY_LONGLONG, DType::I64),
    (NPY_TYPES::NPY_ULONGLONG, DType::U64),
];

/// The dtype, if the language has it in this byte order.
#[inline]
pub fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    if descr.is_native_byteorder() == Some(false) {
        return None;
    }
    let number = descr.num();
    let is_bfloat16 = || descr.itemsize() == 2 && descr.typeobj().name().is_ok_and(|name| name == "bfloat16");
    let known = TYPES.iter().find(|known| known.0 as c_int == number);
    known.map(|known| known.1).or_else(|| is_bfloat16().then_some(DType::BF16))
}

#[inline]
pub fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    let Some(&(number, _)) = TYPES.iter().find(|known| known.1 == dtype) else {
        return Ok(py.import("cinn_jit._plain")?.call_method0("bfloat16")?.cast_into()?);
    };
    // SAFETY: this gives a new reference to a descriptor, or null with an exception set.
    unsafe {
        let descr = PY_ARRAY_API.PyArray_DescrFromType(py, number as c_int);
        Ok(Bound::from_owned_ptr_or_err(py, descr.cast())?.cast_into_unchecked())
    }
}

/// Whether it is one of NumPy's scalars.
pub fn is_scalar(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: both pointers are to live objects.
    unsafe {
        let generic = npyffi::get_type_object(object.py(), NpyTypes::PyGenericArrType_Type);
        pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), generic) != 0
    }
}

/// An array of no subclass, whose elements are aligned, a whole number of elements apart, and of a known dtype.
pub struct Array<'py> {
    object: Bound<'py, PyUntypedArray>,
    dtype: DType,
}

impl<'py> Array<'py> {
    /// `object`, if it is such an array already.
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> Option<Self> {
        let object = object.cast_exact::<PyUntypedArray>().ok()?;
        let array = Array { dtype: dtype_of(&object.dtype())?, object: object.clone() };
        let is_whole = |(&size, stride): (&usize, &isize)| size < 2 || stride & (array.dtype.size() as isize - 1) == 0;
        let is_regular = object.shape().iter().zip(object.strides()).all(is_whole);
        (array.has(NPY_ARRAY_ALIGNED) && is_regular).then_some(array)
    }

    /// The same, if a result of this type can be written straight into it.
    pub fn taking(object: &Bound<'py, PyAny>, dtype: DType, shape: &[usize]) -> Option<Self> {
        Array::of(object)
            .filter(|own| own.dtype == dtype && own.object.shape() == shape && own.has(NPY_ARRAY_WRITEABLE))
    }

    /// One of NumPy's scalars, of no subclass, as an array of rank 0.
    pub fn of_scalar(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let py = object.py();
        if !is_scalar(object) {
            return Ok(None);
        }
        // SAFETY: the object is a scalar, of which NumPy makes a new array, or sets an exception.
        let array = unsafe {
            Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_FromScalar(py, object.as_ptr(), ptr::null_mut()))?
        };
        Ok(Array::of(&array).filter(|array| object.is_exact_instance(&array.object.dtype().typeobj())))
    }

    /// An array whose elements are yet to be written. `strides` are those of a layout without gaps.
    #[inline]
    pub fn empty(py: Python<'py>, dtype: DType, shape: &[usize], strides: &[isize]) -> PyResult<Self> {
        let mut bytes = Strides::new();
        if shape.len() > 1 {
            bytes.extend(strides.iter().map(|stride| stride * dtype.size() as isize));
        }
        let bytes = if bytes.is_empty() { ptr::null_mut() } else { bytes.as_mut_ptr() };
        let (descr, rank, sizes) = (descr_of(py, dtype)?.into_dtype_ptr(), shape.len() as c_int, shape.as_ptr());
        // SAFETY: NumPy takes over `descr`, and only reads the sizes and strides, of which there are `rank`.
        let object = unsafe {
            let (class, null) = (npyffi::get_type_object(py, NpyTypes::PyArray_Type), ptr::null_mut());
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                class,
                descr,
                rank,
                sizes.cast_mut().cast(),
                bytes,
                null,
                0,
                null.cast(),
            );
            Bound::from_owned_ptr_or_err(py, array).map(|array| array.cast_into_unchecked())
        };
        let too_large = |error: PyErr| errors::named(py, "MemoryError", &error.value(py).to_string());
        Ok(Array { object: object.map_err(too_large)?, dtype })
    }

    /// What a procedure has given. `base` keeps its memory alive.
    pub fn over(array: &host::Array, base: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, size) = (base.py(), array.dtype().size() as isize);
        let mut bytes = Strides::from_iter(array.strides().iter().map(|stride| stride.wrapping_mul(size)));
        let is_writable = !array.is_frozen() && Array::of(&base).is_none_or(|base| base.has(NPY_ARRAY_WRITEABLE));
        let (descr, sizes) = (descr_of(py, array.dtype())?.into_dtype_ptr(), array.shape().as_ptr().cast_mut());
        // SAFETY: NumPy takes over `descr` and `base`, and only reads the sizes and strides, which stay inside the base.
        unsafe {
            let made = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                descr,
                bytes.len() as c_int,
                sizes.cast(),
                bytes.as_mut_ptr(),
                array.as_ptr().cast(),
                if is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
                ptr::null_mut(),
            );
            let made = Bound::from_owned_ptr_or_err(py, made)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, made.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(made),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    /// One of NumPy's scalars.
    pub fn scalar(py: Python<'py>, value: Scalar) -> PyResult<Bound<'py, PyAny>> {
        let (array, value) = (Array::empty(py, value.dtype(), &[], &[])?, Tensor::from(value));
        // SAFETY: the array is new, and has room for one element of this dtype.
        unsafe { array.data().copy_from(value.as_bytes().as_ptr(), value.dtype().size()) };
        array.into_result()
    }

    /// The same elements, which then keep this alive.
    pub fn for_procedure(&self) -> Result<host::Array> {
        let owner = std::sync::Arc::new(self.object().clone().unbind());
        // SAFETY: NumPy does not move the memory of an array that is referred to.
        Ok(unsafe { host::Array::of_host(owner, self.view()?, self.has(NPY_ARRAY_WRITEABLE)) })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        self.object.shape()
    }

    pub fn object(&self) -> &Bound<'py, PyAny> {
        self.object.as_any()
    }

    /// The array, or a scalar if it has rank 0.
    #[inline]
    pub fn into_result(self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        // SAFETY: NumPy takes over the reference, and gives a new one.
        unsafe { Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, self.object.into_ptr().cast())) }
    }

    #[inline(always)]
    pub fn view(&self) -> Result<TensorView<'_>> {
        // SAFETY: the array is borrowed, and NumPy does not move the memory of one that is referred to. Python code
        // that writes to it meanwhile races with the kernel just as it would with a ufunc.
        unsafe { TensorView::from_raw_parts(self.dtype, self.data(), self.object.shape(), &self.strides()) }
    }

    /// For an array that is new, or writable.
    #[inline]
    pub fn output(&self) -> Result<Output<'_>> {
        // SAFETY: as for `view`. The memory is only an output, so it may be uninitialised, or overlap an input.
        unsafe { TensorViewMut::from_raw_parts(self.dtype, self.data(), self.object.shape(), &self.strides()) }
            .map(Output::from)
    }

    #[inline(always)]
    fn strides(&self) -> Strides {
        let (shift, mut strides) = (self.dtype.size().trailing_zeros(), Strides::new());
        self.object.strides().iter().for_each(|stride| strides.push(stride >> shift));
        strides
    }

    fn data(&self) -> *mut u8 {
        // SAFETY: the object is an array.
        unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(self.object.as_array_ptr())).data.cast() }
    }

    fn has(&self, flag: c_int) -> bool {
        // SAFETY: the object is an array.
        unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(self.object.as_array_ptr())).flags & flag != 0 }
    }
}

/// A kernel's input, together with the array that it borrows from, if any.
pub struct HeldInput<'py> {
    input: Input<'py>,
    array: Option<Array<'py>>,
}

impl<'py> HeldInput<'py> {
    #[inline]
    pub fn number(input: Input<'static>) -> Self {
        HeldInput { input, array: None }
    }

    #[inline(always)] // It is large, and each copy shows in the time of a small call.
    pub fn array(array: Array<'py>) -> PyResult<Self> {
        let view = match array.view() {
            Ok(view) => view,
            Err(error) => return Err(errors::to_python(array.object.py(), error)),
        };
        // SAFETY: a view points at the elements and not at `array`, and `get` lends it only while that is held.
        let input = unsafe { std::mem::transmute::<Input<'_>, Input<'py>>(view.into()) };
        Ok(HeldInput { input, array: Some(array) })
    }

    #[inline]
    pub fn get(&self) -> &Input<'_> {
        &self.input
    }

    pub fn object(&self) -> Option<&Bound<'py, PyAny>> {
        self.array.as_ref().map(Array::object)
    }

    /// Whether its elements are those of `other`, as far as it has any.
    pub fn is_at(&self, other: &Array<'_>) -> bool {
        self.array.as_ref().is_some_and(|own| own.data() == other.data() || own.object.is_empty())
    }

    /// Its array, if that may be written.
    pub fn output(&self) -> Option<Output<'_>> {
        self.array.as_ref().filter(|array| array.has(NPY_ARRAY_WRITEABLE))?.output().ok()
    }
}
