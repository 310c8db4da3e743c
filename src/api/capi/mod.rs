//! The C interface of `include/cinn_jit.h`, and its packed calls for Rust. The header says what each pointer must be.

mod arguments;
mod describe;
mod dlpack;
mod handle;
mod host_op;
mod packed;
mod pointers;
mod symbols;

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use smallvec::SmallVec;

use self::describe::{Shape, write_shapes};
use self::handle::Handle;
pub use self::packed::{Buffers, PackedEntry};
use self::pointers::{borrow, list, slot};
use crate::{Error, ErrorKind, Input, Kernel, Output, Parameter, PodValue, Result};

/// `CINN_JIT_TOO_SMALL`.
const TOO_SMALL: i32 = 2;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Turns a failure or a panic into a status and this thread's last error.
fn guarded(body: impl FnOnce() -> Result<()>) -> i32 {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "cinn-jit panicked, which is a bug in it".into(),
    };
    // A thread that is exiting has nowhere to keep the message, but still gets the status.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    1
}

/// # Safety
/// `args` must hold `count` values, whose tensors describe memory that the call may use.
#[inline]
unsafe fn with_arguments<R>(
    (kernel, params): (&Kernel, &[Parameter]),
    args: *const PodValue,
    count: i32,
    call: impl FnOnce(&[Input<'_>], &mut [Output<'_>]) -> Result<R>,
) -> Result<R> {
    let results = kernel.output_dtypes().len();
    if usize::try_from(count) != Ok(params.len() + results) {
        let names = params.iter().take(20).map(|param| param.name()).collect::<Vec<_>>().join(", ");
        let wanted = format!("{} arguments: {} in ({names}), then {results} out", params.len() + results, params.len());
        return Err(refusal(format!("`{}` takes {wanted}; but got {count}", kernel.name())));
    }
    let (mut inputs, mut outputs) = (SmallVec::new(), SmallVec::new());
    // SAFETY: this function's own condition.
    unsafe {
        let (input_values, output_values) = list(args, count, "args")?.split_at(params.len());
        arguments::unpack_inputs(params, input_values, &mut inputs)?;
        arguments::unpack_outputs(output_values, &mut outputs)?;
    }
    call(&inputs, &mut outputs)
}

/// # Safety
/// As for [`with_arguments`], and `handle` must be null or alive.
#[inline]
unsafe fn with_call<R>(
    handle: *const Handle,
    args: *const PodValue,
    count: i32,
    call: impl FnOnce(&Kernel, &[Input<'_>], &mut [Output<'_>]) -> Result<R>,
) -> Result<R> {
    // SAFETY: this function's own condition.
    unsafe {
        let handle = borrow(handle, "kernel")?;
        with_arguments((&handle.kernel, &handle.params), args, count, |inputs, outputs| {
            handle.with_kernel(inputs, |kernel, inputs| call(kernel, inputs, outputs))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call(handle: *const Handle, args: *const PodValue, count: i32) -> i32 {
    // SAFETY: the header asks for a live kernel, and for `count` values that describe memory which the call may use.
    guarded(|| unsafe { with_call(handle, args, count, Kernel::call_into) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call_polled(
    handle: *const Handle,
    args: *const PodValue,
    count: i32,
    poll: Option<unsafe extern "C" fn(*mut c_void) -> i32>,
    state: *mut c_void,
) -> i32 {
    let state = state.expose_provenance();
    // SAFETY: as for `cinn_jit_call`, and the header asks for a function that takes this state.
    guarded(|| unsafe {
        let poll = poll.ok_or_else(|| refusal("`poll` is null"))?;
        let poll = move || match poll(std::ptr::with_exposed_provenance_mut(state)) {
            0 => Ok(()),
            status => Err(Error::new(ErrorKind::Host, format!("the call was cancelled: its poll gave {status}"))),
        };
        with_call(handle, args, count, |kernel, inputs, outputs| kernel.with_poll(poll).call_into(inputs, outputs))
    })
}

/// The shapes of the results, if a call has failed with `error` since one is larger than its output.
fn shapes_beyond(
    kernel: &Kernel,
    inputs: &[Input<'_>],
    outputs: &[Output<'_>],
    error: &Error,
) -> Option<Vec<Vec<usize>>> {
    let shapes = (error.kind() == ErrorKind::Argument).then(|| kernel.output_shapes(inputs).ok())??;
    let is_beyond =
        |(at, (output, shape)): (usize, (&Output<'_>, &Vec<usize>))| output.front_view(at, Some(shape)).is_err();
    outputs.iter().zip(&shapes).enumerate().any(is_beyond).then_some(shapes)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call_within(
    handle: *const Handle,
    args: *const PodValue,
    count: i32,
    shapes: *mut Shape,
) -> i32 {
    let mut is_too_small = false;
    // SAFETY: as for `cinn_jit_call`, and the header asks for room for a shape for each output.
    let status = guarded(|| unsafe {
        slot(shapes, "shapes")?;
        with_call(handle, args, count, |kernel, inputs, outputs| match kernel.call_within(inputs, outputs) {
            Ok(found) => write_shapes(&found, shapes),
            Err(error) => {
                if let Some(needed) = shapes_beyond(kernel, inputs, outputs, &error) {
                    write_shapes(&needed, shapes)?;
                    is_too_small = true;
                }
                Err(error)
            }
        })
    });
    if is_too_small { TOO_SMALL } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn cinn_jit_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cinn_jit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
