//! `Kernel::bench`. Nothing here depends on how long anything takes.

use cinn_jit::{Backend, Benchmark, Compiler, ErrorKind, Input, Options, TensorView, inputs};

fn names(benchmark: &Benchmark) -> Vec<&str> {
    let shares: f64 = benchmark.parts.iter().map(|part| part.share).sum();
    assert!((shares - 1.0).abs() < 1e-9, "{benchmark}");
    benchmark.parts.iter().map(|part| part.name.as_str()).collect()
}

#[test]
fn each_group_has_a_part_under_its_own_number() {
    let text = "def k(x: f32[m, n]):\n    y = exp(x)\n    z = sort(y.T.reshape(m * n))\n    return sum(z)";
    let x = TensorView::new(&[0.5f32; 12], &[3, 4]).unwrap();
    let benchmark = cinn_jit::compile(text).unwrap().bench(&inputs![x]).unwrap();
    let names = names(&benchmark);
    assert!(names[0].starts_with("group 0: exp"), "{benchmark}");
    assert_eq!(names[1..], ["group 1: transpose, reshape, sort", "group 2: sum", "copies", "the rest"]);
    assert_eq!([&benchmark.parts[1].lines[..], &benchmark.parts[2].lines], [[3], [4]]);
    assert!(benchmark.to_string().contains("line 4        group 2: sum"), "{benchmark}");
}

#[test]
fn a_call_of_one_strip_is_charged_to_its_group() {
    let kernel = cinn_jit::compile("def k(x: f32[n]): return x + x").unwrap();
    assert_eq!(names(&kernel.bench(&inputs![&[1f32; 100]]).unwrap()), ["group 0: add", "the rest"]);
}

#[test]
fn outermost_loops_have_parts_and_no_input_changes() {
    let text = "def k(x: f64[n]):
    for i in range(1, n):
        for j in range(i):
            x[i] += x[j] / n
    while x[0] < 100:
        x[0] += 1
        if x[1] < 0: return -1.0
    return sort(x)[0]";
    let (kernel, x) = (cinn_jit::compile(text).unwrap(), [1.0; 20]);
    let benchmark = kernel.bench(&inputs![&x]).unwrap();
    let loops = benchmark.parts.iter().filter(|part| part.name == "loop");
    assert_eq!(Vec::from_iter(loops.map(|part| &part.lines[..])), [[2], [5]], "{benchmark}");
    assert!(names(&benchmark).iter().any(|name| name.ends_with("sort")), "{benchmark}");
    assert_eq!(x, [1.0; 20]);
}

#[test]
fn takes_masks_complex_numbers_and_untyped_defs() {
    let text = "def k(x, scale): return abs(x[x > 1] * (scale * 1j))";
    let function = Compiler::new().function(text).unwrap();
    let bench = |call: &cinn_jit::BoundCall<'_>| call.kernel().bench(call.inputs());
    let benchmark = function.bind(None, &inputs![&[1f32, 2.0, 3.0], Input::weak(2.0)], &[], bench).unwrap().unwrap();
    assert!(names(&benchmark)[0].starts_with("group "), "{benchmark}");
}

#[test]
fn refuses_what_it_cannot_compare() {
    let text = "def k(x: f32[n], i: i64): return x[i]";
    let interpreted = Compiler::new().with_options(Options::default().backend(Backend::Interp)).compile(text).unwrap();
    assert_eq!(interpreted.bench(&inputs![&[1f32], 0i64]).unwrap_err().kind(), ErrorKind::Option);
    let kernel = cinn_jit::compile(text).unwrap();
    assert_eq!(kernel.bench(&inputs![&[1f64], 0i64]).unwrap_err().kind(), ErrorKind::Argument);
    assert!(kernel.bench(&inputs![&[1f32], 5i64]).unwrap_err().message().contains('5'));
}
