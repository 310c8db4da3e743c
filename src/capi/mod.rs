//! The C interface of `include/cinn_jit.h`, on the public API alone.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use smallvec::SmallVec;

use crate::{Compiler, Error, ErrorKind, Input, Kernel, Output, PodValue, Result, TypeCode};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}

/// Turns a failure or a panic into a status and this thread's last error.
fn guarded(body: impl FnOnce() -> Result<()>) -> i32 {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "cinn-jit panicked, which is a bug in it".into(),
    };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // A thread that is exiting has nowhere to keep the message, but still gets the status.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    1
}

/// # Safety
/// `pointer` must be null or a C string.
unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(refusal(format!("`{what}` is null")));
    }
    // SAFETY: passed on from the caller.
    unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|error| refusal(format!("`{what}` is not UTF-8: {error}")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_compile(source: *const c_char, options: *const c_char, out: *mut *mut Kernel) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for C strings and a writable pointer; null is refused.
        let out = unsafe { out.as_mut() }.ok_or_else(|| refusal("`out` is null"))?;
        *out = std::ptr::null_mut();
        // SAFETY: as above.
        let (source, options) = unsafe { (text(source, "source")?, text(options, "options")?) };
        *out = Box::into_raw(Box::new(Compiler::new().with_options(options.parse()?).compile(source)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_call(kernel: *const Kernel, args: *const PodValue, count: i32) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a live kernel; null is refused.
        let kernel = unsafe { kernel.as_ref() }.ok_or_else(|| refusal("`kernel` is null"))?;
        let (params, results) = (kernel.params(), kernel.output_dtypes().len());
        if usize::try_from(count) != Ok(params.len() + results) {
            let names = params.iter().take(20).map(|param| param.name()).collect::<Vec<_>>().join(", ");
            let wanted =
                format!("{} arguments: {} in ({names}), then {results} out", params.len() + results, params.len());
            return Err(refusal(format!("`{}` takes {wanted}; but got {count}", kernel.name())));
        }
        if args.is_null() {
            return Err(refusal("`args` is null"));
        }
        // SAFETY: the header asks for `count` values.
        let (inputs, outputs) = unsafe { std::slice::from_raw_parts(args, count as usize) }.split_at(params.len());
        // SAFETY: the header asks that a buffer pointer be valid; null is refused.
        let buffer =
            |value: &PodValue| unsafe { value.to_buffer()?.as_ref() }.ok_or_else(|| refusal("the buffer is null"));
        let mut ins = SmallVec::<[Input<'_>; 8]>::new();
        for (value, param) in inputs.iter().zip(params) {
            let input = match value.type_code() {
                // SAFETY: the header asks that a buffer describe readable memory.
                TypeCode::BUFFER => buffer(value).and_then(|buffer| unsafe { buffer.view() }).map(Input::from),
                _ => value.to_scalar().map(Input::from),
            };
            ins.push(input.map_err(|error| refusal(format!("parameter `{param}`: {error}")))?);
        }
        let mut outs = SmallVec::<[Output<'_>; 4]>::new();
        for (index, value) in outputs.iter().enumerate() {
            // SAFETY: the header asks that an output describe writable memory. It may overlap the inputs.
            let output = buffer(value).and_then(|buffer| unsafe { buffer.view_mut() });
            outs.push(output.map_err(|error| refusal(format!("output {index}: {error}")))?.into());
        }
        kernel.call_into(&ins, &mut outs)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_free(kernel: *mut Kernel) {
    if !kernel.is_null() {
        // SAFETY: the header asks for a kernel from `cinn_jit_compile` that nothing uses any more.
        drop(unsafe { Box::from_raw(kernel) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn cinn_jit_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
