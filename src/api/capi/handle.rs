//! `cinn_jit_kernel`: a typed def, or a text that takes its types from each call.

use std::ffi::c_char;

use super::arguments::unpack_input;
use super::describe::Strings;
use super::pointers::{list, slot, text};
use super::{guarded, refusal};
use crate::{Compiler, Function, Input, Kernel, Parameter, PodValue, Result};

pub(super) struct Handle {
    /// For a text without types, that of the inputs which it was first compiled for.
    pub kernel: Kernel,
    /// One for each input. The kernel lacks those that it is specialised on.
    pub params: Vec<Parameter>,
    pub strings: Strings,
    untyped: Option<Untyped>,
}

struct Untyped {
    text: Text,
    /// Those of the last inputs.
    names: Vec<String>,
}

enum Text {
    Function(Function),
    Expression(Compiler, String),
}

impl Untyped {
    fn with_kernel<R>(&self, inputs: &[Input<'_>], then: impl FnOnce(&Kernel, &[Input<'_>]) -> Result<R>) -> Result<R> {
        let (positional, named) = inputs.split_at(inputs.len() - self.names.len());
        let named = Vec::from_iter(self.names.iter().map(String::as_str).zip(named.iter().copied()));
        match &self.text {
            Text::Function(function) => {
                function.bind(None, positional, &named, |call| then(call.kernel(), call.inputs()))?
            }
            Text::Expression(compiler, text) => then(&compiler.expression(text, &named)?, inputs),
        }
    }

    /// What the kernel calls the input at `place`, of `count`.
    fn name(&self, place: usize, count: usize) -> String {
        match ((place + self.names.len()).checked_sub(count), &self.text) {
            (Some(place), _) => self.names[place].clone(),
            (None, Text::Function(function)) if let Some(name) = function.params().get(place) => name.clone(),
            _ => format!("argument {place}"),
        }
    }
}

impl Handle {
    fn new(kernel: Kernel, params: Vec<Parameter>, untyped: Option<Untyped>) -> Self {
        Handle { strings: Strings::of(&kernel, &params), kernel, params, untyped }
    }

    /// Gives `then` the kernel for these inputs, one for each of `params`, and what to call it with.
    #[inline]
    pub fn with_kernel<R>(
        &self,
        inputs: &[Input<'_>],
        then: impl FnOnce(&Kernel, &[Input<'_>]) -> Result<R>,
    ) -> Result<R> {
        let Some(untyped) = &self.untyped else { return then(&self.kernel, inputs) };
        untyped.with_kernel(inputs, |kernel, inputs| {
            // The caller has laid out its outputs, and the room for their shapes, by the first signature.
            if kernel.output_dtypes().len() != self.kernel.output_dtypes().len()
                || !updated(kernel).eq(updated(&self.kernel))
            {
                return Err(refusal(format!(
                    "for these inputs `{}` has other outputs than it was compiled with; compile it for them",
                    kernel.name()
                )));
            }
            then(kernel, inputs)
        })
    }
}

fn updated(kernel: &Kernel) -> impl Iterator<Item = &str> {
    kernel.params().iter().filter(|param| param.is_updated()).map(Parameter::name)
}

/// # Safety
/// `source` and `options` must be null or C strings, and `out` null or writable.
unsafe fn compile(
    (source, options): (*const c_char, *const c_char),
    out: *mut *mut Handle,
    make: impl FnOnce(Compiler, &str) -> Result<Handle>,
) -> i32 {
    guarded(|| {
        // SAFETY: passed on from the caller.
        let out = unsafe { slot(out, "out") }?.write(std::ptr::null_mut());
        // SAFETY: passed on from the caller.
        let (source, options) = unsafe { (text(source, "source")?, text(options, "options")?) };
        *out = Box::into_raw(Box::new(make(Compiler::new().with_options(options.parse()?), source)?));
        Ok(())
    })
}

/// # Safety
/// `values` must hold `count` values, as in a call, and `names` be null or hold as many C strings or nulls.
unsafe fn for_inputs(source: Text, names: *const *const c_char, values: *const PodValue, count: i32) -> Result<Handle> {
    // SAFETY: passed on from the caller.
    let (names, values) = unsafe {
        let names = match source {
            Text::Function(_) if names.is_null() => &[],
            Text::Function(_) => {
                let names = list(names, count, "names")?;
                &names[names.iter().take_while(|name| name.is_null()).count()..]
            }
            Text::Expression(..) => list(names, count, "names")?,
        };
        let names = names.iter().map(|&name| text(name, "a name").map(String::from));
        (names.collect::<Result<_>>()?, list(values, count, "inputs")?)
    };
    let untyped = Untyped { text: source, names };
    let names = Vec::from_iter((0..values.len()).map(|place| untyped.name(place, values.len())));
    // SAFETY: passed on from the caller.
    let unpack = |(value, name): (_, &String)| unsafe { unpack_input(value, name, false) };
    let inputs = values.iter().zip(&names).map(unpack).collect::<Result<Vec<_>>>()?;
    let kernel = untyped.with_kernel(&inputs, |kernel, _| Ok(kernel.clone()))?;
    let param = |(name, input): (&String, _)| match kernel.params().iter().find(|param| param.name() == name) {
        Some(param) => Ok(param.clone()),
        None => Parameter::like(name, input),
    };
    let params = names.iter().zip(&inputs).map(param).collect::<Result<_>>()?;
    Ok(Handle::new(kernel, params, Some(untyped)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_compile(source: *const c_char, options: *const c_char, out: *mut *mut Handle) -> i32 {
    let typed = |compiler: Compiler, source: &str| {
        compiler.compile(source).map(|kernel| Handle::new(kernel.clone(), kernel.params().to_vec(), None))
    };
    // SAFETY: the header asks for C strings and a writable pointer.
    unsafe { compile((source, options), out, typed) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_compile_function(
    source: *const c_char,
    options: *const c_char,
    names: *const *const c_char,
    inputs: *const PodValue,
    count: i32,
    out: *mut *mut Handle,
) -> i32 {
    // SAFETY: the header asks for C strings, `count` names and inputs, and a writable pointer.
    unsafe {
        compile((source, options), out, |compiler, source| {
            for_inputs(Text::Function(compiler.function(source)?), names, inputs, count)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_compile_expression(
    source: *const c_char,
    options: *const c_char,
    names: *const *const c_char,
    inputs: *const PodValue,
    count: i32,
    out: *mut *mut Handle,
) -> i32 {
    // SAFETY: as for `cinn_jit_compile_function`.
    unsafe {
        compile((source, options), out, |compiler, source| {
            for_inputs(Text::Expression(compiler, source.into()), names, inputs, count)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_free(handle: *mut Handle) {
    if !handle.is_null() {
        // SAFETY: the header asks for a kernel that has been compiled, and that nothing uses any more.
        drop(unsafe { Box::from_raw(handle) });
    }
}
