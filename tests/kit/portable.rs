//! Every primitive and every tail, in so few kernels and calls that an emulator can run them.

use cinn_jit::OpPatternKind::{Broadcast, ElementWise};
use cinn_jit::{
    Backend, Compiler, DType, Input, Isa, Kernel, OpRegistry, Operator, Options, Result, RuntimeSymbols, Scalar, Tensor,
};

/// An op of this cost is a math function, which has code only for `f32` and `f64`.
const MATH_COST: u32 = 10;

fn compile(source: &str, options: Options) -> Result<Kernel> {
    Compiler::new().with_options(options).compile(source)
}

fn interpreter(source: &str) -> Result<Kernel> {
    compile(source, Options::default().backend(Backend::Interp))
}

/// Holds the kernel that returns `results` to the interpreter, on every `Isa` and for each list of arguments.
fn check(params: &str, results: &[String], calls: &[Vec<Tensor>]) -> Result<()> {
    let source = format!("def k({params}): return {}", results.join(", "));
    let (reference, available) = (interpreter(&source)?, Isa::ALL.iter().filter(|isa| isa.is_available()));
    let kernels = available.map(|&isa| Ok((isa, compile(&source, Options::default().isa(isa))?)));
    let kernels = kernels.collect::<Result<Vec<_>>>()?;
    for tensors in calls {
        let inputs = Vec::from_iter(tensors.iter().map(Input::from));
        let allowed = reference.allowed(&inputs)?;
        for (isa, kernel) in &kernels {
            for ((output, allowed), text) in kernel.call(&inputs)?.iter().zip(&allowed).zip(results) {
                for (at, (found, allowed)) in output.scalars().zip(allowed).enumerate() {
                    let shape = tensors[0].shape();
                    assert!(
                        allowed.contains(found),
                        "{isa}, {params} {shape:?}: {text}[{at}] is {found}, not {allowed}"
                    );
                }
            }
        }
    }
    Ok(())
}

fn edges(dtype: DType) -> Vec<Scalar> {
    if dtype.is_float() {
        let values = [0.0, -0.0, 0.3, -1.0, 2.5, -3.5, 300.7, -3e9, 1e22, 1e-40, f64::INFINITY, f64::NAN];
        return values.map(|value| Scalar::from(value).cast(dtype)).into();
    }
    let least = i64::MIN >> (64 - 8 * dtype.size());
    [0, 1, -1, 3, -7, 31, 64, 0x1234_5678_9abc_def1, least, !least].map(|value| Scalar::from(value).cast(dtype)).into()
}

#[test]
fn every_elementwise_op_and_cast() -> Result<()> {
    for &dtype in DType::ALL {
        let params = format!("x: {dtype}[n], y: {dtype}[n]");
        let mut results = Vec::from_iter(DType::ALL.iter().map(|to| format!("{to}(x)")));
        for op in OpRegistry::with_builtins().list() {
            let (Some(ElementWise | Broadcast), Some(&cost)) = (op.pattern(), op.attr::<u32>(Operator::COST)) else {
                continue;
            };
            let call = format!("{}({})", op.name(), ["x", "y", "x[::-1]"][..op.num_inputs()].join(", "));
            let Ok(alone) = interpreter(&format!("def k({params}): return {call}")) else { continue };
            if cost < MATH_COST || matches!(dtype, DType::F32 | DType::F64) || !alone.output_dtypes()[0].is_float() {
                results.push(call);
            }
        }
        assert!(results.len() > 40, "{dtype} has only {results:?}");
        let edges = edges(dtype);
        let pairs = |step| Tensor::from_fn(dtype, &[edges.len().pow(2)], |at| edges[at / step % edges.len()]);
        check(&params, &results, &[vec![pairs(1)?, pairs(edges.len())?]])?;
    }
    Ok(())
}

#[test]
fn every_tail_of_every_kind_of_loop() -> Result<()> {
    let results = [
        "x + x[:, ::-1]",
        "x.T * x[:, 0]",
        "3 < x[:, 1:]",
        "take(x, arange(n) * 7 % n, axis=1)",
        "sum(x, axis=1)",
        "sum(x, axis=0)",
        "max(x, axis=1)",
        "argmin(x, axis=1)",
        "all(x, axis=1)",
    ];
    for dtype in [DType::U8, DType::I16, DType::F16, DType::F32, DType::I64, DType::F64] {
        let matrix = |n| Ok(vec![Tensor::from_fn(dtype, &[2, n], |at| ((at as i64 * 37 + 5) % 23).into())?]);
        let calls = (1..=17).chain([31, 32, 33, 67]).map(matrix).collect::<Result<Vec<_>>>()?;
        check(&format!("x: {dtype}[m, n]"), &results.map(String::from), &calls)?;
    }
    Ok(())
}

#[test]
fn every_form_of_product() -> Result<()> {
    let results = ["x @ w", "x @ (w + 1)", "x @ y.T", "y @ x.T", "w.T @ w", "x[:, :3] @ w[:3, :3]"];
    for dtype in [DType::I32, DType::F32, DType::I64, DType::F64] {
        let matrix = |shape: [usize; 2]| Tensor::from_fn(dtype, &shape, |at| ((at as i64 * 37 + 5) % 7).into());
        let call = |[m, k, n]: [usize; 3]| [[m, k], [k, n], [n, k]].map(matrix).into_iter().collect();
        let calls =
            [[1, 37, 19], [13, 9, 70], [3, 601, 9], [7, 65, 97]].map(call).into_iter().collect::<Result<Vec<_>>>()?;
        let params = format!("x: {dtype}[m, k], w: {dtype}[k, n], y: {dtype}[n, k]");
        check(&params, &results.map(String::from), &calls)?;
    }
    let images = |shape: &[usize]| Tensor::from_fn(DType::F32, shape, |at| (at as f32).sin().into());
    let results = ["conv2d(x, w, padding=1)", "softmax(x @ x.mT) @ x", "x[..., :2, :3] @ x[..., :3, :2]"];
    let calls = [vec![images(&[2, 17, 9, 11])?, images(&[5, 17, 3, 3])?]];
    check("x: f32[b, c, h, v], w: f32[o, c, 3, 3]", &results.map(String::from), &calls)
}

/// Each calling convention has its own places for these, and Windows puts the last two on the stack.
#[test]
fn a_symbol_gets_six_arguments_of_any_types() -> Result<()> {
    extern "C" fn mixed(a: f32, b: i64, c: f64, d: i32, e: f32, f: i64) -> f64 {
        digits([a.into(), b as f64, c, d.into(), e.into(), f as f64])
    }
    extern "C" fn reversed(a: i32, b: f64, c: i64, d: f32, e: i32, f: f64) -> i64 {
        digits([a.into(), b, c as f64, d.into(), e.into(), f]) as i64
    }
    fn digits(all: [f64; 6]) -> f64 {
        all.iter().fold(0.0, |number, digit| 100.0 * number + digit)
    }
    let calls = "mixed(f32(x), i64(x + 1), f64(x + 2), x + 3, f32(x + 4), i64(x + 5)) \
                 + 2 * reversed(x, f64(x + 1), i64(x + 2), f32(x + 3), x + 4, f64(x + 5))";
    let in_a_loop = format!("\n y = zeros(n)\n for i in range(n):\n  x = v[i]\n  y[i] = {calls}\n return y");
    let given = Vec::from_iter(-20..47);
    let wanted = Vec::from_iter(given.iter().map(|&x| 3.0 * digits([0, 1, 2, 3, 4, 5].map(|k| f64::from(x + k)))));
    for &isa in Isa::ALL.iter().filter(|isa| isa.is_available()) {
        let compiler = Compiler::new().with_symbols(RuntimeSymbols::new()).with_options(Options::default().isa(isa));
        compiler.symbols().register_fn("mixed", mixed as extern "C" fn(f32, i64, f64, i32, f32, i64) -> f64)?;
        compiler.symbols().register_fn("reversed", reversed as extern "C" fn(i32, f64, i64, f32, i32, f64) -> i64)?;
        for source in [format!("def k(x: i32[n]): return {calls}"), format!("def k(v: i32[n]):{in_a_loop}")] {
            let found = compiler.compile(&source)?.call(&[(&given).into()])?;
            assert_eq!(found[0].as_slice::<f64>()?, wanted, "{isa}: {source}");
        }
    }
    Ok(())
}
