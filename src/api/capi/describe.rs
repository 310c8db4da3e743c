//! What a kernel takes and gives.

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::pointers::{borrow, list, slot, text};
use super::{Handle, arguments, c_string, guarded, refusal};
use crate::{BufferType, Dim, Kernel, Parameter, PodValue, Result, Stage, TypeCode};

/// `CINN_JIT_MAX_RANK`.
pub(super) const MAX_RANK: usize = 8;

/// What a kernel says of itself as C strings, which live as long as its handle.
pub(super) struct Strings {
    name: CString,
    /// Each parameter's own name, and those of its sizes.
    params: Vec<(CString, Vec<CString>)>,
    warnings: OnceLock<CString>,
    /// By stage; `None` is for the groups.
    explanations: Mutex<HashMap<Option<Stage>, CString>>,
}

impl Strings {
    pub fn of(kernel: &Kernel, params: &[Parameter]) -> Self {
        let sizes = |param: &Parameter| param.shape().iter().map(|size| c_string(&size.to_string())).collect();
        let params = params.iter().map(|param| (c_string(param.name()), sizes(param))).collect();
        Strings { name: c_string(kernel.name()), params, warnings: OnceLock::new(), explanations: Mutex::default() }
    }
}

#[repr(C)]
struct Signature {
    name: *const c_char,
    num_params: i32,
    num_outputs: i32,
}

#[repr(C)]
struct Param {
    name: *const c_char,
    type_code: TypeCode,
    element_type: BufferType,
    rank: i32,
    is_updated: i32,
    dims: [i64; MAX_RANK],
    dim_names: [*const c_char; MAX_RANK],
}

#[repr(C)]
pub(super) struct Shape {
    rank: i32,
    dims: [i64; MAX_RANK],
}

fn place(index: i32, count: usize, noun: &str) -> Result<usize> {
    let place = usize::try_from(index).ok().filter(|&place| place < count);
    place.ok_or_else(|| refusal(format!("there is no {noun} {index}: the kernel has {count}")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_get_signature(handle: *const Handle, out: *mut Signature) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel and a writable pointer.
        let (Handle { kernel, params, strings, .. }, out) = unsafe { (borrow(handle, "kernel")?, slot(out, "out")?) };
        let (num_params, num_outputs) = (params.len() as i32, kernel.output_dtypes().len() as i32);
        out.write(Signature { name: strings.name.as_ptr(), num_params, num_outputs });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_get_param(handle: *const Handle, index: i32, out: *mut Param) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel and a writable pointer.
        let (Handle { params, strings, .. }, out) = unsafe { (borrow(handle, "kernel")?, slot(out, "out")?) };
        let index = place(index, params.len(), "parameter")?;
        let (param, (name, size_names)) = (&params[index], &strings.params[index]);
        let (mut dims, mut dim_names) = ([0; MAX_RANK], [ptr::null(); MAX_RANK]);
        for (axis, size) in param.shape().iter().enumerate() {
            match size {
                Dim::Fixed(size) => dims[axis] = *size as i64,
                Dim::Named(_) => (dims[axis], dim_names[axis]) = (-1, size_names[axis].as_ptr()),
            }
        }
        let (type_code, element_type) = (TypeCode::of(param.dtype()), param.dtype().into());
        out.write(Param {
            name: name.as_ptr(),
            type_code,
            element_type,
            rank: size_names.len() as i32,
            is_updated: param.is_updated().into(),
            dims,
            dim_names,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_get_output_type(handle: *const Handle, index: i32, out: *mut BufferType) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel and a writable pointer.
        let (dtypes, out) = unsafe { (borrow(handle, "kernel")?.kernel.output_dtypes(), slot(out, "out")?) };
        out.write(dtypes[place(index, dtypes.len(), "output")?].into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_get_output_shapes(
    handle: *const Handle,
    values: *const PodValue,
    num_inputs: i32,
    out: *mut Shape,
    num_outputs: i32,
) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel.
        let handle @ Handle { kernel, .. } = unsafe { borrow(handle, "kernel") }?;
        let (params, results) = (handle.params.len(), kernel.output_dtypes().len());
        if (num_inputs, num_outputs) != (params as i32, results as i32) {
            let wanted = format!("{params} in and {results} out");
            return Err(refusal(format!("`{}` has {wanted}, but got {num_inputs} and {num_outputs}", kernel.name())));
        }
        let mut inputs = SmallVec::new();
        // SAFETY: the header asks for `num_inputs` values, as in a call.
        unsafe { arguments::unpack_inputs(&handle.params, list(values, num_inputs, "inputs")?, &mut inputs) }?;
        // SAFETY: the header asks for room for `num_outputs` shapes.
        unsafe { write_shapes(&handle.with_kernel(&inputs, Kernel::output_shapes)?, out) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_get_warnings(handle: *const Handle, out: *mut *const c_char) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel and a writable pointer.
        let (Handle { kernel, strings, .. }, out) = unsafe { (borrow(handle, "kernel")?, slot(out, "out")?) };
        let lines = || String::from_iter(kernel.warnings().iter().map(|warning| format!("{}\n", warning.trim_end())));
        out.write(strings.warnings.get_or_init(|| c_string(&lines())).as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_explain(handle: *const Handle, stage: *const c_char, out: *mut *const c_char) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel, a C string and a writable pointer.
        let (Handle { kernel, strings, .. }, stage, out) =
            unsafe { (borrow(handle, "kernel")?, text(stage, "stage")?, slot(out, "out")?) };
        let stage = (!stage.is_empty()).then(|| stage.parse()).transpose()?;
        let mut known = strings.explanations.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&stage) {
            let text = stage.map_or_else(|| Ok(kernel.explain().to_string()), |stage| kernel.emit(stage))?;
            known.insert(stage, c_string(&text));
        }
        out.write(known[&stage].as_ptr());
        Ok(())
    })
}

/// # Safety
/// `out` must be null, or have room for all of them.
pub(super) unsafe fn write_shapes(shapes: &[Vec<usize>], out: *mut Shape) -> Result<()> {
    for (index, shape) in shapes.iter().enumerate() {
        let dims = std::array::from_fn(|axis| shape.get(axis).map_or(0, |&size| size as i64));
        // SAFETY: this function's own condition, and null is refused at the first.
        unsafe { slot(out.wrapping_add(index), "out") }?.write(Shape { rank: shape.len() as i32, dims });
    }
    Ok(())
}
