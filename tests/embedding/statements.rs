//! Loops, assignment and integer sizes in kernels with types, and from the builder.

use std::sync::atomic::{AtomicUsize, Ordering};

use cinn_jit::testkit::Check;
use cinn_jit::{Backend, Builder, Compiler, DType, Error, ErrorKind, Input, Kernel, Options, inputs, outputs};

fn kernels(text: &str) -> [Kernel; 2] {
    let compiler = |backend| Compiler::new().with_options(Options::default().backend(backend));
    [Backend::Jit, Backend::Interp].map(|backend| compiler(backend).compile(text).unwrap())
}

fn integers(kernel: &Kernel, inputs: &[Input<'_>]) -> Vec<Vec<i64>> {
    kernel.call(inputs).unwrap().into_iter().map(|output| output.into_vec().unwrap()).collect()
}

#[test]
fn an_integer_parameter_is_a_size_with_any_sign() {
    for kernel in kernels("def k(x: i64[n], k: i32): return x[:k], roll(x, k), zeros(abs(k) + 1, i64), x[k : k + 1]") {
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], 1]), [&[1][..], &[3, 1, 2], &[0, 0], &[2]]);
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], -2]), [&[1][..], &[3, 1, 2], &[0, 0, 0], &[2]]);
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], 3]), [&[1, 2, 3][..], &[1, 2, 3], &[0; 4], &[]]);
    }
    let [kernel, _] = kernels("def k(x: f32[n, 4], p: i64): return exp(x[p : p + 1] * x)");
    assert_eq!(kernel.explain().groups().len(), 1);
}

#[test]
fn a_size_may_be_a_formula() {
    let text = "def k(bits: u8[(n + 7) // 8], x: i64[n]): return x[: math.ceil(n / 4)], x[min(n, 9) - int(n / 2) :]";
    for kernel in kernels(text) {
        assert_eq!(integers(&kernel, &inputs![&[0u8], &[1i64, 2, 3, 4, 5]]), [[1, 2], [4, 5]]);
        let error = kernel.call(&inputs![&[0u8; 2], &[1i64; 8]]).unwrap_err();
        assert!(error.message().contains("`bits` must have the size (n + 7) // 8"), "{error}");
    }
    Check::new(text).assert();
}

#[test]
fn only_the_call_decides_a_branch_on_a_size() {
    let text = "def k(x: i64[n], flip: bool):
        assert n > 1, 'too short'
        if flip and n > 2:
            y = x[::-1]
        else:
            y = x * 2
        return y";
    for kernel in kernels(text) {
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], true]), [[3, 2, 1]]);
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], false]), [[2, 4, 6]]);
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2], true]), [[2, 4]]);
        assert_eq!(kernel.call(&inputs![&[1i64], true]).unwrap_err().message(), "too short");
    }
}

#[test]
fn a_loop_that_does_not_run_requires_nothing() {
    let text = "def k(x: i64[n], count: i64):
        total = 0
        for i in range(count):
            total += x[1] * x[i]
        return total";
    for kernel in kernels(text) {
        assert_eq!(integers(&kernel, &inputs![&[0i64; 0], -1i64]), [[0]]);
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3], 3i64]), [[12]]);
        let error = kernel.call(&inputs![&[1i64, 2, 3], 4i64]).unwrap_err();
        assert!(error.to_string().starts_with("4:") && error.message().contains("index 3"), "{error}");
    }
    for kernel in kernels("def k(x: i64[n]):\n for v in x: last = v\n return last") {
        assert_eq!(integers(&kernel, &inputs![&[1i64, 2]]), [[2]]);
        assert!(kernel.call(&inputs![&[0i64; 0]]).unwrap_err().message().contains("`last` has no value"));
    }
}

#[test]
fn a_parameter_that_is_assigned_to_is_passed_mutably() {
    for kernel in kernels("def k(by: i64[n], x: i64[n]):\n x[1:] += x[:-1] * by[1:]\n return sum(x)") {
        assert_eq!(Vec::from_iter(kernel.params().iter().map(|param| param.is_updated())), [false, true]);
        let (by, mut x) = ([1i64, 10, 100], [1i64, 2, 3]);
        assert!(kernel.call(&inputs![&by, &x]).unwrap_err().message().contains("read-only"));
        let both = inputs![Input::output(0), Input::output(0)];
        assert!(kernel.call_mut(&both, &mut outputs![&mut x]).unwrap_err().message().contains("shares memory"));
        let results = kernel.call_mut(&inputs![&by, Input::output(0)], &mut outputs![&mut x]).unwrap();
        assert_eq!((x, results.len(), results[0].item::<i64>().unwrap()), ([1, 12, 203], 1, 216));
    }
}

#[test]
fn an_output_may_be_an_input_of_a_loop() {
    for kernel in kernels("def k(x: i64[n]):\n y = zeros_like(x)\n for i in range(n): y[i] = x[n - 1 - i]\n return y") {
        let mut x = [1i64, 2, 3];
        kernel.call_into(&[Input::output(0)], &mut outputs![&mut x]).unwrap();
        assert_eq!(x, [3, 2, 1]);
    }
}

#[test]
fn a_poll_ends_a_long_loop() {
    static POLLS: AtomicUsize = AtomicUsize::new(0);
    let poll = || match POLLS.fetch_add(1, Ordering::Relaxed) % 3 {
        2 => Err(Error::new(ErrorKind::Host, "enough")),
        _ => Ok(()),
    };
    for kernel in kernels("def k(x: f32, steps: i64):\n for _ in range(steps): x = cos(x)\n return x") {
        assert_eq!(kernel.with_poll(poll).call(&inputs![1f32, i64::MAX]).unwrap_err().message(), "enough");
    }
}

#[test]
fn the_builder_has_loops_and_updates() {
    let (compiler, builder) = (Compiler::new(), Builder::new("sums"));
    let (x, steps) = (builder.tensor("x", DType::I64, ["n"]), builder.scalar("steps", DType::I32));
    let mut escaped = None;
    let step = |i: &cinn_jit::Expr, carried: &[cinn_jit::Expr]| {
        let total = &carried[1] + carried[0].index(i);
        escaped = Some(total.clone());
        vec![carried[0].assigned(i, &total), total]
    };
    let last = builder.repeat(&steps, &[x.clone(), 0.into()], step).unwrap();
    builder.update(&x, &last[0]).unwrap();
    let (kernel, mut data) = (compiler.build(&builder, &last[1..]).unwrap(), [1i64, 2, 3, 4]);
    let results = kernel.call_mut(&inputs![Input::output(0), 3], &mut outputs![&mut data]).unwrap();
    assert_eq!((data, results[0].item::<i64>().unwrap()), ([1, 3, 6, 4], 6));

    assert!(compiler.build(&builder, &[escaped.unwrap()]).unwrap_err().message().contains("inside a loop"));
    let narrower = builder.repeat(2, &[x], |_, carried| vec![carried[0].cast(DType::I8)]);
    assert!(narrower.unwrap_err().message().contains("a loop carries"));
}

#[test]
fn the_kit_checks_loops_and_updates() {
    let texts = [
        "def k(x: f32[m, n], a: f32):\n for t in range(1, m): x[t] = a * tanh(x[t]) + x[t - 1]",
        "def k(x: f64[n, n]):\n s = 0.0\n for i in range(n): s += x[i, :i] @ x[:i, i]\n return s",
        "# values: steps=3\ndef k(u: i32[m, n], steps: i64):\n u = u + 1\n for _ in range(steps):\n  \
         u[1:, :-1] += u[:-1, 1:]\n  u[u > 9] = 0\n return u, u[0]",
    ];
    for text in texts {
        assert!(Check::new(text).most_elements(3000).assert().cases() > 5);
    }
}
