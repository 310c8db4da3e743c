//! Each documented limit gives its error, before much memory is spent.

use cinn_jit::{DType, ErrorKind, TensorView, compile};

use crate::support::{interpreter, kernels, measure};

#[track_caller]
fn is_refused(source: &str, phrase: &str) {
    let (outcome, usage) = measure(|| compile(source));
    let error = outcome.unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.message().contains(phrase), "{error:?}");
    assert!(error.to_string().len() < 2000 && usage.peak < 200 << 20, "{usage:?}");
}

#[test]
fn a_text_may_have_1_mib() {
    let padded = |len: usize| "def k(x: f32): return x #".to_owned() + &"-".repeat(len - 25);
    compile(&padded(1 << 20)).unwrap();
    is_refused(&padded((1 << 20) + 1), "1 MiB");
}

#[test]
fn nesting_may_be_200_deep() {
    for (open, close) in [("(", ")"), ("abs(", ")"), ("-", ""), ("x ** ", ""), ("x[", "]"), ("[", "][0]")] {
        let nested = |depth| format!("def k(x: i32[n]): return {}x{}", open.repeat(depth), close.repeat(depth));
        interpreter().compile(&nested(190)).unwrap();
        is_refused(&nested(201), "200");
        is_refused(&nested(150_000), "200");
    }
}

#[test]
fn a_chain_of_calls_is_not_nesting() {
    let calls = String::from_iter((1..20_000).map(|at| format!("def f{at}(x): return f{}(x)\n", at - 1)));
    compile(&format!("def f0(x): return x\n{calls}def k(x: f32): return f19999(x)")).unwrap();
}

#[test]
fn a_kernel_may_have_1024_parameters_of_rank_8() {
    let wide = |count| format!("def k({}): return p0", String::from_iter((0..count).map(|at| format!("p{at}: f32, "))));
    compile(&wide(1024)).unwrap();
    is_refused(&wide(1025), "1,024");
    let deep = |rank, body| format!("def k(x: f32[{}]): return {body}", "n, ".repeat(rank));
    compile(&deep(8, "x + 1")).unwrap();
    is_refused(&deep(9, "x"), "rank 8");
    for body in ["x[None]", "stack((x, x))", "expand_dims(x, 0)", "x[i32(x)]", "x.reshape(x.shape + (1,))"] {
        is_refused(&deep(8, body), "rank 8");
    }
}

#[test]
fn a_kernel_may_have_100_000_ops() {
    is_refused(&format!("def k(x: f32[n]): return x{}", "+x".repeat(100_001)), "100,000");
    is_refused(&format!("def k(x: f32[n]): return concatenate(({}))", "x,".repeat(100_010)), "100,000");
}

#[test]
fn a_few_lines_that_double_at_each_step_are_refused() {
    for (first, step) in [("x + 1", "F(F(x))"), ("x", "F(F(x))"), ("softmax(x)", "F(F(x))"), ("x", "F((x, x))")] {
        let define = |at: usize| format!("def f{at}(x): return {}\n", step.replace('F', &format!("f{}", at - 1)));
        let functions = String::from_iter((1..=60).map(define));
        is_refused(&format!("def f0(x): return {first}\n{functions}def k(x: f32[n]): return f60(x)"), "100,000");
    }
    let doubling =
        |line: &str| format!("def k(x: f32[n]):\n    t = 3\n{}    return x", format!("    {line}\n").repeat(99));
    is_refused(&doubling("t = (t, t)"), "100,000");
    is_refused(&doubling("t = t * t"), "128 bits");
    is_refused(&doubling("x = concatenate((x, x))"), "64 bits");
}

#[test]
fn a_size_that_overflows_or_cannot_be_allocated_is_an_error() {
    let results = ["x[:, None] * x", "x + 1", "sort(x)[0]", "sum(sort(x[:, None] * x))", "zeros(n * n * n)"];
    let in_a_procedure = "y = x[:, None] * x\n while y[0, 1] > 0: y[0, 1] -= 1\n return y[0, 0]";
    for body in results.map(|result| format!("return {result}")).into_iter().chain([in_a_procedure.into()]) {
        let source = format!("def k(x: f32[n]):\n {body}");
        let x = TensorView::strided(&[1f32], 0, &[1 << 55], &[0]).unwrap();
        for kernel in kernels(&source).into_iter().chain([interpreter().compile(&source).unwrap()]) {
            assert_eq!(kernel.call(&[x.into()]).unwrap_err().kind(), ErrorKind::Limit, "{body}");
        }
    }
    assert_eq!(cinn_jit::Tensor::zeros(DType::U8, &[1 << 40, 1 << 40]).unwrap_err().kind(), ErrorKind::Limit);
}
