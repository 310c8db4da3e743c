//! What a call allocates.

use cinn_jit::DType::F32;
use cinn_jit::{Input, Kernel, Output, Tensor};

use crate::support::{inputs, interpreter, kernels, measure, whole};

/// The inputs and outputs for a kernel whose named sizes are those in `sizes`.
fn arguments(kernel: &Kernel, sizes: &[(&str, usize)]) -> (Vec<Tensor>, Vec<Tensor>) {
    let length = |dim: String| dim.parse().unwrap_or_else(|_| sizes.iter().find(|size| size.0 == dim).unwrap().1);
    let given =
        Vec::from_iter(kernel.params().iter().map(|param| {
            whole(param.dtype(), &Vec::from_iter(param.shape().iter().map(|dim| length(dim.to_string()))))
        }));
    let shapes = kernel.output_shapes(&inputs(&given)).unwrap();
    let results = shapes.iter().zip(kernel.output_dtypes()).map(|(shape, &dtype)| Tensor::zeros(dtype, shape).unwrap());
    (given, results.collect())
}

/// The number of allocations in a call on one thread, and the most bytes that it holds.
fn cost(kernel: &Kernel, sizes: &[(&str, usize)]) -> (usize, usize) {
    let (given, mut results) = arguments(kernel, sizes);
    let (given, mut outputs) = (inputs(&given), Vec::from_iter(results.iter_mut().map(Output::from)));
    let ((), usage) = measure(|| kernel.with_threads(1).call_into(&given, &mut outputs).unwrap());
    (usage.allocations, usage.peak)
}

const SOFTMAX: &str = "def k(x: f32[m, n]): return softmax(x)";
const LAYER_NORM: &str = "def k(x: f32[m, n], gamma: f32[n], beta: f32[n], eps: f32):
    d = x - mean(x, axis=-1, keepdims=True)
    return d * rsqrt(mean(d * d, axis=-1, keepdims=True) + eps) * gamma + beta";
const NEAREST_CENTRE: &str =
    "def k(x: f32[m, n], centres: f32[32, n]): return argmin(sum(square(x[:, None] - centres), -1), -1)";

#[test]
fn a_warm_call_allocates_nothing_even_at_a_smaller_size() {
    let sources = [
        "def k(x: f32[n], y: f32[n], by: f32): return x * sigmoid(y) * by, x > y",
        "def k(x: u8[m, n], y: f64[n]): return x.T + y[:, None]",
        "def k(x: f32[m, n]): return sum(x), max(x, axis=0), argmin(x, 1)",
        "def k(x: f32[m, n], i: i32[m]): return pad(x[i % m], 1), x.T.ravel()",
        SOFTMAX,
        LAYER_NORM,
        NEAREST_CENTRE,
    ];
    for (source, kernel) in sources.iter().flat_map(|source| kernels(source).into_iter().map(move |k| (source, k))) {
        cost(&kernel, &[("m", 300), ("n", 500)]);
        for (m, n) in [(300, 500), (299, 499), (40, 70), (300, 500)] {
            assert_eq!(cost(&kernel, &[("m", m), ("n", n)]).0, 0, "{source} on {m} by {n}");
        }
    }
}

#[test]
fn a_vector_of_any_smaller_length_allocates_nothing() {
    for body in ["x * 2 + y", "sum(x * y)", "softmax(x) + y"] {
        for kernel in kernels(&format!("def k(x: f32[n], y: f32[n]): return {body}")) {
            // A single element, and a reduction of less than a vector, have code of their own. It is compiled once.
            for n in [1, 2, 5000] {
                cost(&kernel, &[("n", n)]);
            }
            for n in (1..40).rev().chain([4999, 5000]) {
                assert_eq!(cost(&kernel, &[("n", n)]).0, 0, "{body} on {n}");
            }
        }
    }
}

#[test]
fn fused_reductions_need_little_memory_beyond_their_arguments() {
    let cases = [
        (SOFTMAX, 4096, 2048),
        (SOFTMAX, 500_000, 10),
        (LAYER_NORM, 4096, 2048),
        (LAYER_NORM, 2, 4 << 20),
        (SOFTMAX, 2, 4 << 20),
        (NEAREST_CENTRE, 100_000, 16),
    ];
    for (source, m, n) in cases {
        for kernel in kernels(source) {
            let (_, peak) = cost(&kernel, &[("m", m), ("n", n)]);
            assert!(peak < 2 << 20, "{source} on {m} by {n} holds {peak} bytes");
        }
    }
}

#[test]
fn buffers_between_groups_are_reused() {
    let source = format!(
        "def k(x: f32[n, n]):\n{}    return x",
        "    x = exp(x - max(x, axis=0) - max(x, axis=1)).T\n".repeat(20)
    );
    for kernel in kernels(&source) {
        assert!(kernel.explain().groups().len() >= 20);
        let (_, peak) = cost(&kernel, &[("n", 400)]);
        assert!(peak < 3 * 400 * 400 * F32.size(), "{peak} bytes");
    }
}

#[test]
fn a_running_sum_needs_a_few_buffers_however_many_terms_it_has() {
    let rolls = String::from_iter((1..=64).map(|by| format!(" + roll(x, {by})")));
    let costly_rolls = String::from_iter((1..=64).map(|by| format!(" + roll(exp(x * {by}), {by})")));
    let terms = String::from_iter((0..1000).map(|at| format!("    a{at} = x * {at}.5\n")));
    let total = Vec::from_iter((0..1000).map(|at| format!("a{at}"))).join(" + ");
    let n = 1 << 18;
    for body in
        [format!("    return x{rolls}"), format!("    return x{costly_rolls}"), format!("{terms}    return {total}")]
    {
        for kernel in kernels(&format!("def k(x: f32[n]):\n{body}")) {
            let (_, peak) = cost(&kernel, &[("n", n)]);
            assert!(peak < 16 * n * F32.size(), "{peak} bytes for {body:.60}");
        }
    }
}

#[test]
fn so_does_one_of_products_sorts_scans_or_reused_values() {
    let terms = [
        "x @ (w + #)",
        "((x + #) @ w) * #",
        "(x @ (w + #))[::-1]",
        "((w + #) @ x.T).T",
        "(x @ (w + #)).ravel()",
        "(x @ (w + #))[1:]",
        "sum((x @ (w + #)) * x)",
        "max((x @ (w + #)) * x, axis=0, keepdims=True)",
        "sort(x + #)",
        "(x // (# + x))[::-1] * (x // (# + x))",
        "cumsum(x + #, 0, dtype=i32)",
    ];
    let (m, n) = (1 << 14, 16);
    for term in terms {
        let total = Vec::from_iter((1..=50).map(|at| term.replace('#', &at.to_string()))).join(" + ");
        let source = format!("def k(x: i32[m, n], w: i32[n, n]): return {total}");
        let kernel = cinn_jit::compile(&source).unwrap();
        let (_, peak) = cost(&kernel, &[("m", m), ("n", n)]);
        assert!(peak < 14 * m * n * 4, "{peak} bytes for {term}");
        let (given, _) = arguments(&kernel, &[("m", 37), ("n", n)]);
        let wanted = interpreter().compile(&source).unwrap().call(&inputs(&given)).unwrap();
        assert!(kernel.call(&inputs(&given)).unwrap() == wanted, "{term}");
    }
}

#[test]
fn a_total_of_a_reshaped_or_padded_value_stores_nothing() {
    let bodies = [
        "sum(exp(x).ravel())",
        "sum(exp(x.T).reshape(-1) * 2)",
        "max((x + x[0]).reshape(n, m))",
        "mean(square(x[:, 1:]).ravel())",
        "sum(pad(exp(x), 1))",
        "max(pad(x * 2, ((1, 2), (3, 4))) + 1)",
        "sum(pad(x + 1, 1).ravel())",
    ];
    for body in bodies {
        for kernel in kernels(&format!("def k(x: f32[m, n]): return {body}")) {
            let (_, peak) = cost(&kernel, &[("m", 1000), ("n", 1001)]);
            assert!(peak < 1 << 20, "{body} holds {peak} bytes");
        }
    }
}

#[test]
fn large_scratch_is_given_back() {
    let n = 6 << 20;
    for kernel in kernels("def k(x: f32[n]): return x[::-1] + 1") {
        let mut x = whole(F32, &[n]);
        for _ in 0..2 {
            let call = || kernel.with_threads(1).call_into(&[Input::output(0)], &mut [(&mut x).into()]).unwrap();
            let ((), usage) = measure(call);
            assert!(usage.peak >= n * F32.size() && usage.held < 1 << 20, "{usage:?}");
        }
        let back = cinn_jit::eval!("x - 2", x).unwrap();
        assert!(back == whole(F32, &[n]));
    }
}

#[test]
fn the_producers_of_a_scan_a_scatter_or_a_selection_are_not_stored() {
    let n = 1 << 20;
    for (body, bytes_each) in [
        ("cumsum(exp(x) * 2)", 0),
        ("np.maximum.accumulate(x.reshape(-1, 64) * 3)", 0),
        ("bincount(u8(x * 2), x * x, minlength=256)", 0),
        ("sum(x[x > 3] * 2), mean(x[x > 3]), max(x[x < 9]), var(x[x > 3]), len(x[x > 3])", 0),
        // The mask is kept, so that it is computed only once.
        ("exp(x[x > 3]) * x[x > 3]", 2),
    ] {
        for kernel in kernels(&format!("def k(x: f64[n]): return {body}")) {
            let (_, peak) = cost(&kernel, &[("n", n)]);
            assert!(peak < bytes_each * n + (1 << 19), "{body} holds {peak} bytes");
        }
    }
}

#[test]
fn iterations_allocate_nothing() {
    let sources = [
        "def k(x: f32[m, n]):\n for t in range(1, m): x[t] = x[t] * 0.5 + x[t - 1]",
        "def k(x: f32[m, n]):\n y = x[0]\n for row in x: y = roll(y, 1) + row\n return y",
        "def k(x: f32[m, n]):\n y = zeros(m, f32)\n for i in range(m): y[i] = x[:i, 0] @ y[:i] + 1\n return y",
    ];
    for kernel in sources.into_iter().flat_map(kernels) {
        let allocations = |rounds| cost(&kernel, &[("m", rounds), ("n", 40)]).0;
        allocations(300);
        assert_eq!(allocations(300), allocations(100), "{kernel:?}");
    }
}

#[test]
fn an_assignment_takes_no_memory_of_the_arrays_size() {
    for kernel in kernels("def k(x: f32[m, n]):\n first = x[0].copy()\n x[0] = x[1] * 2\n x[1] = first") {
        assert!(cost(&kernel, &[("m", 10_000), ("n", 100)]).1 < 1 << 20);
    }
}
