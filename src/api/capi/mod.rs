//! The C interface of `include/cinn_jit.h`, and its packed calls for Rust. The header says what each pointer must be.

mod arguments;
mod describe;
mod dlpack;
mod packed;
mod pointers;
mod symbols;

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use smallvec::SmallVec;

use self::describe::{Names, Shape, write_shapes};
pub use self::packed::{Buffers, PackedEntry};
use self::pointers::{borrow, list, slot, text};
use crate::{Compiler, Error, ErrorKind, Input, Kernel, Output, PodValue, Result};

/// `cinn_jit_kernel`.
struct Handle {
    kernel: Kernel,
    names: Names,
}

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

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_compile(source: *const c_char, options: *const c_char, out: *mut *mut Handle) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a writable pointer.
        let out = unsafe { slot(out, "out") }?.write(std::ptr::null_mut());
        // SAFETY: the header asks for C strings.
        let (source, options) = unsafe { (text(source, "source")?, text(options, "options")?) };
        let kernel = Compiler::new().with_options(options.parse()?).compile(source)?;
        *out = Box::into_raw(Box::new(Handle { names: Names::of(&kernel), kernel }));
        Ok(())
    })
}

/// # Safety
/// `args` must hold `count` values, whose tensors describe memory that the call may use.
#[inline]
unsafe fn with_arguments<R>(
    kernel: &Kernel,
    args: *const PodValue,
    count: i32,
    call: impl FnOnce(&[Input<'_>], &mut [Output<'_>]) -> Result<R>,
) -> Result<R> {
    let (params, results) = (kernel.params(), kernel.output_dtypes().len());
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

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call(handle: *const Handle, args: *const PodValue, count: i32) -> i32 {
    // SAFETY: the header asks for a live kernel, and for `count` values that describe memory which the call may use.
    guarded(|| unsafe {
        let kernel = &borrow(handle, "kernel")?.kernel;
        with_arguments(kernel, args, count, |inputs, outputs| kernel.call_into(inputs, outputs))
    })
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
        let kernel = borrow(handle, "kernel")?.kernel.with_poll(move || {
            match poll(std::ptr::with_exposed_provenance_mut(state)) {
                0 => Ok(()),
                status => Err(Error::new(ErrorKind::Host, format!("the call was cancelled: its poll gave {status}"))),
            }
        });
        with_arguments(&kernel, args, count, |inputs, outputs| kernel.call_into(inputs, outputs))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call_within(
    handle: *const Handle,
    args: *const PodValue,
    count: i32,
    shapes: *mut Shape,
) -> i32 {
    // SAFETY: as for `cinn_jit_call`, and the header asks for room for a shape for each output.
    guarded(|| unsafe {
        let (kernel, _) = (&borrow(handle, "kernel")?.kernel, slot(shapes, "shapes")?);
        write_shapes(
            &with_arguments(kernel, args, count, |inputs, outputs| kernel.call_within(inputs, outputs))?,
            shapes,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_free(handle: *mut Handle) {
    if !handle.is_null() {
        // SAFETY: the header asks for a kernel from `cinn_jit_compile` that nothing uses any more.
        drop(unsafe { Box::from_raw(handle) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn cinn_jit_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cinn_jit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
