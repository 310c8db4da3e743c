//! An op whose body is a host kernel in C. C cannot see an `Expr`, so its parameters and its results are given as text.

use std::ffi::{c_char, c_void};

use hashbrown::HashMap;

use super::pointers::text;
use super::{guarded, refusal};
use crate::base::error::{bail, error};
use crate::front::trace::{evaluate, size_formula};
use crate::ir::graph::Size;
use crate::{
    Backend, Compiler, DType, Dim, Expr, KernelFrame, KernelRegistry, OpRegistry, Operator, Options, Parameter,
    PodValue, Result,
};

type Body = unsafe extern "C" fn(*const PodValue, i32, *mut c_void) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn cinn_jit_register_host_op(
    name: *const c_char,
    params: *const c_char,
    results: *const c_char,
    body: Option<Body>,
    state: *mut c_void,
) -> i32 {
    guarded(|| {
        // SAFETY: the header asks for C strings.
        let (name, params, results) =
            unsafe { (text(name, "name")?, text(params, "params")?, text(results, "results")?) };
        let (body, state) = (body.ok_or_else(|| refusal("`body` is null"))?, state.expose_provenance());
        let checker = Compiler::new().with_options(Options::default().backend(Backend::Interp));
        let params = checker.compile(&format!("def signature({params}): return {results}"))?.params().to_vec();
        if params.is_empty() {
            return Err(refusal("a host op needs at least one parameter"));
        }

        let (kernels, own) = (KernelRegistry::global(), params.clone());
        kernels.add_kernel(name, move |frame| {
            // SAFETY: the header asks for a function that takes these values and this state, from any thread.
            run(&own, frame, |args| unsafe {
                body(args.as_ptr(), args.len() as i32, std::ptr::with_exposed_provenance_mut(state))
            })
        })?;
        kernels.add_kernel_attr_names(name, &[])?;
        let (op, results) = (Operator::new(name.to_owned()).set_num_inputs(params.len()), results.to_owned());
        OpRegistry::global().register(op.set_host_kernel(name, move |args, _| types(&params, &results, args))).map(drop)
    })
}

/// Holds `args` to `params`, since C trusts them, and gives the dtype and shape of each of `results`.
fn types(params: &[Parameter], results: &str, args: &[Expr]) -> Result<Vec<(DType, Vec<Expr>)>> {
    let builder = args[0].builder().ok_or_else(|| error!(Internal, "an operand has no builder"))?;
    let mut named = HashMap::new();
    for (param, arg) in params.iter().zip(args) {
        let (wanted, found) = (param.dtype(), arg.element());
        let converts = param.shape().is_empty() && !found.is_complex() && (wanted.is_float() || !found.is_float());
        if arg.rank() != param.shape().len() || (found != wanted && !converts) {
            bail!(Type, "the parameter `{param}` cannot take {arg:?}");
        }
        named.insert(param.name(), if found == wanted { arg.clone() } else { arg.cast(wanted) });
    }
    let axes = || {
        params
            .iter()
            .zip(args)
            .flat_map(|(param, arg)| param.shape().iter().zip(arg.sizes()).map(move |axis| (param, axis)))
    };
    let mut sizes = HashMap::new();
    for (_, (dim, size)) in axes() {
        if let Dim::Named(name) = dim {
            sizes.entry(&name[..]).or_insert(size);
        }
    }
    let value = |name: &str| named.get(name).cloned().or_else(|| Some(builder.integer(sizes.get(name)?.clone())));
    for (param, (dim, size)) in axes() {
        let wanted = match dim {
            Dim::Fixed(size) => Size::Const(*size as i64),
            Dim::Named(text) if dim.is_formula() => size_formula(builder, text, value)?,
            Dim::Named(name) => sizes[&name[..]].clone(),
        };
        builder.draft().agree(&size, &wanted, |_| format!("the parameter `{param}` cannot take this shape"))?;
    }
    let result = |result: &crate::Arg| match result.as_expr() {
        Some(result) => Ok((result.dtype()?, result.shape()?)),
        None => bail!(Type, "a result must be a tensor or a number, not {}", result.describe()),
    };
    evaluate(builder, results, value)?.items().iter().map(result).collect()
}

/// Calls `body` on the frame's tensors as buffers, and on its scalars by value.
fn run(params: &[Parameter], frame: &mut KernelFrame<'_>, body: impl FnOnce(&[PodValue]) -> i32) -> Result<()> {
    let mut scalars = Vec::new();
    for (place, (param, arg)) in params.iter().zip(frame.args()).enumerate() {
        if let Some(given) = arg.get(&[]) {
            let value = given.cast(param.dtype());
            if !param.dtype().is_float() && value.to_i128() != given.to_i128() {
                return Err(refusal(format!("{given} does not fit the parameter `{param}`")));
            }
            scalars.push((place, PodValue::from(value)));
        }
    }
    let status = frame.with_packed(|buffers| {
        let mut args = buffers.to_vec();
        scalars.into_iter().for_each(|(place, value)| args[place] = value);
        body(&args)
    })?;
    if status != 0 { Err(error!(Host, "it gave the status {status}")) } else { Ok(()) }
}
