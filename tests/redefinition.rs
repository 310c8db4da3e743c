//! Whatever is registered in place of a built-in op or symbol, a kernel is refused or is sound.

use cinn_jit::{
    Backend, CinnValuePack, Compiler, ErrorKind, Expr, OpRegistry, Operator, Options, Result, RuntimeSymbols, inputs,
};

/// A compiler whose `astype` gives what `body` makes of its argument.
fn casting_by(body: fn(Expr) -> Expr, backend: Backend) -> Result<Compiler> {
    let ops = OpRegistry::with_builtins();
    ops.register(Operator::new("astype").set_expansion(move |args| CinnValuePack::make([body(args.get(0)?.get()?)])))?;
    Ok(Compiler::new().with_ops(ops).with_options(Options::default().backend(backend)))
}

#[test]
fn a_cast_that_keeps_the_dtype_or_changes_the_shape_is_refused() -> Result<()> {
    let bodies: [fn(Expr) -> Expr; 2] = [|x| x, |x| x.builder().unwrap().constant(1f32)];
    for (body, backend) in bodies.into_iter().flat_map(|body| [(body, Backend::Jit), (body, Backend::Interp)]) {
        let source = "def k(a: u8[m, p], b: f32[p, n]): return a @ b";
        let error = casting_by(body, backend)?.compile(source).unwrap_err();
        assert!(error.kind() == ErrorKind::Type && error.message().contains("`astype`"), "{error:?}");
    }
    Ok(())
}

#[test]
fn a_sum_of_half_floats_does_not_wait_for_the_cast_to_work() -> Result<()> {
    let error = casting_by(|x| x, Backend::Jit)?.compile("def k(x: f16[n]): return sum(x)").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Type);
    Ok(())
}

#[test]
fn a_function_may_have_the_name_of_a_built_in_symbol() -> Result<()> {
    extern "C" fn far(x: i64, _: i64, _: i64) -> i64 {
        x << 40
    }
    let a = cinn_jit::TensorView::new(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
    for name in ["cinn_report_index", "cinn_matmul", "cinn_sin_f32", "cinn_power_i64", "floorf"] {
        let symbols = RuntimeSymbols::new();
        symbols.register_fn(name, far as extern "C" fn(i64, i64, i64) -> i64)?;
        let results = format!("{name}(i, i, i), (a @ a).ravel()[i], sin(a * 1e22) < 2, (i - 2) ** (i * 100)");
        let compiler = Compiler::new().with_symbols(symbols);
        let kernel = compiler.compile(&format!("def k(a: f32[n, n], i: i64[m]): return {results}"))?;
        let outputs = kernel.call(&inputs![a, &[3i64]])?;
        assert_eq!(outputs[0].as_slice::<i64>()?, [3 << 40], "{name}");
        assert_eq!(outputs[1].as_slice::<f32>()?, [22.0], "{name}");
        assert_eq!((outputs[2].as_slice::<bool>()?, outputs[3].as_slice::<i64>()?), (&[true; 4][..], &[1][..]));
        assert_eq!(kernel.call(&inputs![a, &[4i64]]).unwrap_err().kind(), ErrorKind::Index, "{name}");
    }
    Ok(())
}
