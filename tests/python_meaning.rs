//! Text that once gave another answer than Python's. The expected values are NumPy 2.4's.

use cinn_jit::{Backend, Compiler, ErrorKind, Input, Options, Result, Tensor, inputs};

const PARAMS: &str = "u: u8[n], f: f32[n], grid: i64[rows, 2], s: i64";

fn compilers() -> [Compiler; 2] {
    [Backend::Jit, Backend::Interp].map(|backend| Compiler::new().with_options(Options::default().backend(backend)))
}

/// Runs `body` under the lines of `header`, with `s` at 300.
fn run(compiler: &Compiler, header: &str, body: &str) -> Result<Vec<Tensor>> {
    let grid = cinn_jit::TensorView::new(&[1i64, 2, 3, 4], &[2, 2])?;
    let kernel = compiler.compile(&format!("{header}\ndef k({PARAMS}): {body}"))?;
    kernel.call(&inputs![&[0u8, 100, 250], &[-1f32, 0.5, 2.0], grid, 300i64])
}

#[track_caller]
fn gives_under(header: &str, body: &str, expected: &str) {
    for compiler in compilers() {
        let expected = run(&compiler, "", &format!("return {expected}")).unwrap();
        assert_eq!(run(&compiler, header, body).unwrap(), expected, "{body}");
    }
}

#[track_caller]
fn gives(results: &str, expected: &str) {
    gives_under("", &format!("return {results}"), expected);
}

#[track_caller]
fn fails_under(header: &str, results: &str, words: &str) {
    for compiler in compilers() {
        let error = run(&compiler, header, &format!("return {results}")).unwrap_err();
        assert!(error.message().contains(words) && error.kind() != ErrorKind::Internal, "{results}: {error:?}");
    }
}

#[track_caller]
fn fails(results: &str, words: &str) {
    fails_under("", results, words);
}

/// `late` must be what the literal gave. Only where that has another dtype than for most values may it fail instead.
#[track_caller]
fn check_like_literal(late: Result<Tensor>, literal: Result<Tensor>, usual: &Tensor, context: &str) {
    match (late, literal) {
        (Ok(late), Ok(literal)) => assert_eq!(late, literal, "{context}"),
        (Ok(late), Err(error)) => panic!("{context}: {late:?}, but the literal gives {error}"),
        (Err(error), Ok(literal)) => assert_ne!(literal.dtype(), usual.dtype(), "{context}: {error}"),
        (Err(error), Err(_)) => assert_ne!(error.kind(), ErrorKind::Internal, "{context}: {error}"),
    }
}

#[test]
fn an_int_that_is_known_only_at_the_call_acts_as_the_literal() -> Result<()> {
    let texts = "u + K; u // K; u * (K - 1); K - u; u < K; u < 2 ** K; u == K * K; clip(u, 0, K); clip(u, K, None)
        clip(u, -K, K * K); clip(w, -K ** 3, K ** 3); maximum(u, K); where(u > 0, K, u); pad(u, 1, constant_values=K)
        full(2, K, u8); full_like(u, K); u8(K); array([K, 1], i8); select([u > 0], [u], K); u << K; w * K; w + K * K
        x * K; x * K ** 3; x * 10 ** K; x * 2 ** -K; u * 2 ** K; u / 2 ** K; 10 ** K; K ** 2; x * (1 << K); x * -K
        x * (7 >> K); x * (7 // K); x * (7 % K); x * (1 / K); x * (1.5 // K); x * K ** -2; x * ~K; x * (K & 2 ** 70); K ** 3 > 9
        x * int(K * 1e9); x * math.floor(K / 7); x * math.ceil(2 ** K); x * float(K ** 3); x * (K ** 3 // 3 + K)";
    let (u, w, x) = ([0u8, 100, 250], [-1i64, 0, 1], [1f64, -2.5, 3.0]);
    for compiler in compilers() {
        let eval = |text: &str, k: Input<'_>| {
            compiler.eval(text, &[("u", (&u).into()), ("w", (&w).into()), ("x", (&x).into()), ("K", k)])
        };
        for text in texts.split([';', '\n']).map(str::trim) {
            let usual = eval(text, Input::weak(2))?;
            for k in [-3i64, -1, 0, 1, 67, 255, 300, 299_792_458] {
                let literal = eval(&text.replace('K', &format!("({k})")), Input::weak(0));
                check_like_literal(eval(text, Input::weak(k)), literal, &usual, &format!("{text} at {k}"));
            }
        }
    }
    Ok(())
}

#[test]
fn a_size_acts_as_the_literal() -> Result<()> {
    let texts =
        "1.0 * N ** 4; 0.5 ** 2 * 2 ** (N % 99); 1.0 * 2 ** -N; 1.0 * (N * 2 ** 70); 1.0 * (N ** 5 // 3); 7 // N
        7 % N; 1 / N; 7 // (N - 1); u8(1) + N; where(True, N, u8(1)); clip(u8(200), 0, N); clip(i8(-9), 1 - N, N)";
    for compiler in compilers() {
        let eval = |text: &str, len: usize| {
            let x = cinn_jit::TensorView::strided(&[0u8], 0, &[len], &[0])?;
            Ok(compiler.compile(&format!("def k(x: u8[N]): return {text}"))?.call(&inputs![x])?.remove(0))
        };
        for text in texts.split([';', '\n']).map(str::trim) {
            let usual = eval(text, 2)?;
            for len in [0, 1, 67, 300, 100_000] {
                let literal = eval(&text.replace('N', &len.to_string()), 2);
                check_like_literal(eval(text, len), literal, &usual, &format!("{text} at {len}"));
            }
        }
    }
    Ok(())
}

#[test]
fn ints_have_pythons_values() -> Result<()> {
    gives("clip(u, 0, int(s)), f * 10 ** (297 - int(s))", "u8([0, 100, 250]), f32([-0.001, 0.0005, 0.002])");
    gives("1.0 * int(s) ** 9, 1.0 * int(u64(2 ** 63)), 1.0 * int(s * 1e20)", "1.9683e22, 2.0 ** 63, 3e22");
    gives("2 ** 53 + 1 > 2.0 ** 53, 2 ** 53 + int(s) // 300 == 2.0 ** 53, int(s) == 300.0", "True, False, True");
    fails("u // int(s)", "300 does not fit u8");
    fails("10 ** -int(s)", "dtype cannot depend on a value");
    fails("int(f[0] * nan)", "NaN");
    fails("(f > 0) ** int(s)", "depends on the exponent");
    assert_eq!(cinn_jit::eval!("x + k", x = &[1u64], k = Input::weak(1u64 << 63))?.as_slice::<u64>()?, [(1 << 63) + 1]);
    Ok(())
}

#[test]
fn sequences_are_pythons() {
    gives(
        "array((1, 2) * True), array(i64(2) * [1, 2]), (1, 2) * grid[0]",
        "array([1, 2]), array([1, 2, 1, 2]), array([1, 4])",
    );
    gives_under("", "a, b = [1, 0], (1, 0); return grid[a], grid[b]", "array([[3, 4], [1, 2]]), 3");
    gives_under("", "a = [[1, 0]]; return grid[a[0]], grid[tuple(a[0])]", "array([[3, 4], [1, 2]]), 3");
    fails("(1, 2) * len(u)", "repeats");
    fails("s * [1, 2]", "a list whose length only the call knows");
    fails("(1, 2) == 1", "never equals");
}

#[test]
fn select_takes_the_first_condition_that_holds() {
    gives("np.select([f < 0, f < 1], [f, 7]), select([f > 0], [1], default=0.5)", "f32([-1, 7, 0]), f64([0.5, 1, 1])");
    gives("select(f > 0, f, 0)", "f32([0, 0.5, 2])");
    fails("np.select(f > 0, f, 0)", "list of conditions");
    fails("select([f > 0, f > 1], [f])", "as many");
    fails("select([u], [f])", "bool");
}

#[test]
fn a_quoted_dtype_counts_bytes() {
    gives("u.astype('i8'), u.astype('u8'), u.astype('<f4'), u.astype('?')", "i64(u), u64(u), f32(u), bool(u)");
    gives(
        "zeros(1, 'd'), sum(u, dtype='i2'), array([1], 'i8'), u.astype('f32')",
        "zeros(1), i16(350), i64([1]), f32(u)",
    );
    fails("u.astype('f16')", "16 bytes");
    fails("u.astype('>i4')", "unknown dtype");
}

#[test]
fn an_import_says_what_a_name_means() {
    gives_under("from numpy import (floor as ceil, float16 as T,)", "return T(ceil(f))", "f16([-1, 0, 2])");
    gives_under("import numpy as xp, math as m", "return xp.abs(f) * m.sqrt(4)", "f32([2, 1, 4])");
    gives_under("from math import sqrt", "return f * sqrt(4)", "f32([-2, 1, 4])");
    gives_under("from math import *", "return f * sqrt(4)", "f32([-2, 1, 4])");
    gives_under("e = 1\nfrom math import *\nfrom numpy import *", "return f * sqrt(4), e", "f64([-2, 1, 4]), np.e");
    gives_under("", "from numpy import negative as abs; return abs(f)", "f32([1, -0.5, -2])");
    gives_under("from scipy.special import softmax", "return softmax(grid * 0.0)", "full((2, 2), 0.25)");
    gives_under("from scipy import special\nfrom . import n", "return special.expit(f * 0) * n", "full(3, 1.5, f32)");
    fails_under("from cmath import sqrt", "sqrt(f)", "`cmath`");
    fails_under("import jax.numpy as np", "np.sqrt(f)", "`jax`");
    fails_under("from numpy import poly as mean", "mean(f)", "`poly`");
    fails_under("from scipy.special import erf", "erf(u)", "widens");
}

#[test]
fn dtypes_and_shapes_are_numpys() {
    gives("stack((i8(-1), u8(200), f16(1))), array((i8(-1), u8(200), f16(1)))", "f16([-1, 200, 1]), f32([-1, 200, 1])");
    gives("concatenate((f, 1.0), axis=None), arange(u64(2))", "f32([-1, 0.5, 2, 1]), f64([0, 1])");
    gives("u64([1, 2 ** 63 + 1])[1], ascontiguousarray(s)", "u64(2 ** 63 + 1), array([300])");
    gives("var(grid[0], ddof=0, correction=1), grid[:, None].squeeze()", "0.5, grid");
    gives("arange(2049, 2054, dtype=f16), arange(n, 0, -2, f32)", "f16([2048, 2050, 2052, 2054, 2056]), f32([3, 1])");
    fails("pad(f, 1, constant_values=None)", "None");
    fails("var(f, ddof=1, correction=1)", "both");
    fails("var(f, dtype=i64)", "float");
    fails("u8([300])", "does not fit");
    fails("grid[1:].squeeze()", "`squeeze` would drop axis 0");
}

#[test]
fn advice_never_changes_the_answer() {
    for lacking in ["roots(f)", "np.polyfit(f, f, 1)", "f.byteswap()"] {
        fails(lacking, "NumPy has it, but the kernel language does not");
    }
    fails("hash(f)", "Python has it");
}

#[test]
fn a_name_that_may_mean_something_else_is_an_error() {
    fails("sum([f, f])", "write `np.sum(...)`");
    fails("sum((f, f), 0)", "write `np.sum(...)`");
    fails_under("from jax.nn import gelu", "gelu(f)", "`jax`");
    gives("np.sum([f, f]), sum([f, f], axis=0), sum([s, s]), sum(f)", "f32(3), f + f, s + s, f32(1.5)");
    gives_under("from numpy import sum", "return sum([f, f])", "f32(3)");
}
