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
        let (both, mut shared) = (inputs![Input::output(0), Input::output(0)], x);
        assert_eq!(kernel.call_mut(&both, &mut outputs![&mut shared]).unwrap()[0].item::<i64>().unwrap(), 14);
        assert_eq!(shared, [1, 4, 9]);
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
        "def k(x: f32[n]):\n s = 0\n for v in x:\n  if v > 0: s += tanh(v)\n  while s > 2: s = s / 4\n return s",
        "def k(x: f64[n, n]):\n s = 0.0\n for i in range(n): s += x[i, :i] @ x[:i, i]\n return s",
        "# values: steps=3\ndef k(u: i32[m, n], steps: i64):\n u = u + 1\n for _ in range(steps):\n  \
         u[1:, :-1] += u[:-1, 1:]\n  u[u > 9] = 0\n return u, u[0]",
    ];
    for text in texts {
        assert!(Check::new(text).most_elements(3000).assert().cases() > 5);
    }
}

#[test]
fn a_kernel_has_pythons_control_flow() {
    let text = "def gcd(a, b): return a if b == 0 else gcd(b, a % b)
def k(x: i64[n], limit: i64):
    common = 0
    for i, value in enumerate(x):
        if value > limit:
            break
        common = gcd(common, value)
    else:
        return common, x[:0]
    while i and x[i - 1] == x[0]:
        i -= 1
    return common, x[i:]";
    for kernel in kernels(text) {
        assert_eq!(integers(&kernel, &inputs![&[12i64, 18, 99, 7], 50i64]), [&[6][..], &[99, 7]]);
        assert_eq!(integers(&kernel, &inputs![&[12i64, 18], 50i64]), [&[6][..], &[]]);
        assert_eq!(kernel.output_shapes(&inputs![&[4i64, 4, 99], 50i64]).unwrap(), [&[][..], &[3]]);
    }
}

#[test]
fn a_result_has_one_type_on_every_way() {
    for kernel in kernels("def k(x: f32[m, 2]):\n total = 0\n for row in x: total = total + row\n return total") {
        let none = cinn_jit::TensorView::new(&[0f32; 0], &[0, 2]).unwrap();
        assert_eq!(kernel.call(&inputs![none]).unwrap()[0].as_slice::<f32>().unwrap(), [0.0; 2]);
    }
    for kernel in kernels("def k(x: i64[n]):\n best = inf\n for v in x:\n  if v < best: best = v\n return best") {
        let least = |x: &[i64]| kernel.call(&inputs![x]).map(|outputs| outputs[0].item::<f64>().unwrap());
        assert_eq!((least(&[]).unwrap(), least(&[3, -4]).unwrap()), (f64::INFINITY, -4.0));
        assert!(least(&[(1 << 53) + 1]).unwrap_err().message().contains("cannot hold its value"));
    }
}

#[test]
fn shapes_are_told_without_running_a_loop() {
    let text = "def k(x: f32[m, n], steps: i64):
    u = pad(x, 1)
    for _ in range(steps):
        u = u * 0.5
    return u[1:-1], zeros(n + m), u.sum(0)";
    for kernel in kernels(text) {
        let x = cinn_jit::TensorView::new(&[0f32; 6], &[2, 3]).unwrap();
        let kernel = kernel.with_poll(|| Err(Error::new(ErrorKind::Host, "it has run")));
        assert_eq!(kernel.output_shapes(&inputs![x, i64::MAX]).unwrap(), [&[2, 5][..], &[5], &[5]]);
    }
}

#[test]
fn wrong_sizes_write_nothing() {
    for kernel in kernels("def k(x: i64[n], y: i64[m]):\n x[0] = 7\n x[1:] += y\n return x[x > 1]") {
        let (mut x, mut room) = ([1i64, 2, 3], [0i64; 2]);
        assert!(kernel.call_mut(&inputs![Input::output(0), &[1i64; 3]], &mut outputs![&mut x]).is_err());
        let error = kernel.call_within(&inputs![Input::output(0), &[1i64; 2]], &mut outputs![&mut x, &mut room]);
        assert!(error.unwrap_err().message().contains("has room for [2]"));
        assert_eq!((x, room), ([1, 2, 3], [0; 2]));
    }
}

#[test]
fn whole_updates_fuse_unless_the_arguments_overlap() {
    for kernel in kernels("def k(a: i64[n], b: i64[n]):\n a += 1\n b *= a") {
        assert_eq!(kernel.explain().groups().len(), 1);
        let (mut a, mut b) = ([1i64, 2], [3i64, 4]);
        kernel.call_mut(&inputs![Input::output(0), Input::output(1)], &mut outputs![&mut a, &mut b]).unwrap();
        assert_eq!((a, b), ([2, 3], [6, 12]));
        kernel.call_mut(&inputs![Input::output(0), Input::output(0)], &mut outputs![&mut a]).unwrap();
        assert_eq!(a, [9, 16]);
    }
}

#[test]
fn the_builder_has_branches_and_checks() {
    let builder = Builder::new("collatz");
    let (start, x) = (builder.scalar("start", DType::I64), builder.tensor("x", DType::I64, ["n"]));
    builder.require(start.gt(0), "it must be positive").unwrap();
    let step = |carried: &[cinn_jit::Expr]| {
        let [n, steps, seen] = carried else { unreachable!() };
        let odd = || vec![n * 3 + 1, seen.assigned(steps % builder.size("n"), n)];
        let next = builder.branch(n % 2, odd, || vec![n.floor_div(2), seen.clone()]).unwrap();
        vec![next[0].clone(), steps + 1, next[1].clone()]
    };
    let last = builder.repeat_while(&[start.clone(), 0.into(), x.clone()], |carried| carried[0].gt(1), step).unwrap();
    let outputs = [last[1].clone(), last[2].index(last[2].gt(0)), x.assigned(1.., x.index(..-1) + 1)];
    for backend in [Backend::Jit, Backend::Interp] {
        let kernel =
            Compiler::new().with_options(Options::default().backend(backend)).build(&builder, &outputs).unwrap();
        assert_eq!(integers(&kernel, &inputs![6i64, &[0i64; 4]]), [&[8][..], &[3, 5], &[0, 1, 1, 1]]);
        assert_eq!(kernel.call(&inputs![0i64, &[0i64; 4]]).unwrap_err().message(), "it must be positive");
    }
}

#[test]
fn an_op_may_be_a_procedure() {
    let ops = cinn_jit::OpRegistry::with_builtins();
    let text = "def trimmed(x, least=1):\n  while len(x) and x[0] < least: x = x[1:]\n  x[:1] = -1\n  return x";
    ops.register(cinn_jit::Operator::new("trimmed").set_def(text).unwrap()).unwrap();
    let kernel =
        Compiler::new().with_ops(ops).compile("def k(x: i64[n]): return trimmed(x * 2, least=5) + 1, x").unwrap();
    assert_eq!(integers(&kernel, &inputs![&[1i64, 2, 3, 1]]), [&[0, 3][..], &[1, 2, 3, 1]]);
}

#[test]
fn a_packed_call_takes_only_what_it_has_been_lent() {
    let kernel = cinn_jit::compile("def k(x: i64[n]): return x + 1").unwrap();
    let (mut buffers, mut others) = (cinn_jit::Buffers::default(), cinn_jit::Buffers::default());
    let view = cinn_jit::TensorView::new(&[1i64], &[1]).unwrap();
    let (x, foreign) = (buffers.lend(view).unwrap(), others.lend(view).unwrap());
    for (args, slot, problem) in [
        ([x, x], "output 0: ", "needs `lend_mut`"),
        ([x, foreign], "output 0: ", "not been lent"),
        ([x, 1i64.into()], "output 0: ", "expected a buffer"),
        ([foreign, x], "parameter `x: i64[n]`: ", "not been lent"),
    ] {
        let error = kernel.call_packed(&mut buffers, &args).unwrap_err();
        assert!(error.message().starts_with(slot) && error.message().contains(problem), "{error}");
    }

    let entry = kernel.entry().unwrap();
    // SAFETY: there is one value, whose buffer is alive.
    unsafe { entry.function()([x].as_ptr(), 1) };
    assert!(entry.outcome().unwrap_err().message().contains("takes 2 arguments") && entry.outcome().is_ok());
}
