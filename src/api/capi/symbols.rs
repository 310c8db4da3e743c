//! C's functions, variables and ops in the global registries.

use std::ffi::{c_char, c_void};

use super::arguments::scalar;
use super::pointers::{borrow, list, text};
use super::{guarded, refusal};
use crate::{OpPatternKind, OpRegistry, Operator, PodValue, Result, RuntimeSymbols, TypeCode};

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_register_function(
    name: *const c_char,
    function: *const c_void,
    params: *const TypeCode,
    num_params: i32,
    result: TypeCode,
) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a C string and `num_params` tags.
        let (name, params) = unsafe { (text(name, "name")?, list(params, num_params, "params")?) };
        let dtype = |tag: &TypeCode| {
            tag.dtype().ok_or_else(|| refusal(format!("`{name}` must take and give scalars, not {tag}")))
        };
        let params = params.iter().map(dtype).collect::<Result<Vec<_>>>()?;
        // SAFETY: the header asks for a pure function of this signature that stays loaded.
        unsafe { RuntimeSymbols::global().register_raw_fn(name, function, &params, dtype(&result)?) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_register_variable(name: *const c_char, value: *const PodValue) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for a C string and a value.
        let (name, value) = unsafe { (text(name, "name")?, borrow(value, "value")?) };
        RuntimeSymbols::global().register_var(name, scalar(value)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_register_op(name: *const c_char, source: *const c_char, kind: i32) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for C strings.
        let (name, source) = unsafe { (text(name, "name")?, text(source, "source")?) };
        let kind = OpPatternKind::ALL
            .into_iter()
            .find(|own| *own as i32 == kind)
            .ok_or_else(|| refusal(format!("no pattern kind is {kind}")))?;
        OpRegistry::global().register(Operator::new(name.to_owned()).set_def(source)?.set_pattern(kind)).map(drop)
    })
}
