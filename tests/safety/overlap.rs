//! Outputs may overlap inputs in any way, but not each other.

use cinn_jit::{DType, ErrorKind, Input, Kernel, Output, Tensor};

use crate::support::{Pages, inputs, interpreter, kernels, measure, whole};

/// A view's offset and strides, in elements.
type Window = (usize, [isize; 2]);

const ELEMENTS: usize = 16 << 10;

/// Calls `kernel` with all its arguments in one stretch of `f32`s, and gives its outputs.
fn call_in_one_buffer(
    kernel: &Kernel,
    shape: [usize; 2],
    from: Window,
    to: &[Window],
) -> cinn_jit::Result<Vec<Tensor>> {
    let mut pages = Pages::new(4 * ELEMENTS);
    pages.bytes().copy_from_slice(whole(DType::F32, &[ELEMENTS]).as_bytes());
    // SAFETY: the views go only to the kernel, and are copied after it has returned.
    unsafe {
        let view = |(offset, strides): &Window| pages.view(DType::F32, 4 * offset, &shape, strides);
        let output = |(offset, strides): &Window| pages.output(DType::F32, 4 * offset, &shape, strides).into();
        kernel.call_into(&[view(&from).into()], &mut Vec::from_iter(to.iter().map(output)))?;
        to.iter().map(|window| view(window).to_tensor()).collect()
    }
}

#[test]
fn the_result_is_as_if_all_inputs_were_read_first() {
    let bodies = [
        "x * 2 + 1",
        "x",
        "x.T + x",
        "x[::-1, ::-1] + 1",
        "roll(x, 1, 1) - x",
        "x - x[0]",
        "x + sum(x, 0)",
        "x + sum(x, 1, keepdims=True)",
        "x + max(x)",
        "x @ x + x",
        "sort(x)",
        "cumsum(x.T, 0)",
        "x.T.ravel().reshape(n, n)",
        "take_along_axis(x, i32(x) % n, 1)",
    ];
    for body in bodies {
        let source = format!("def k(x: f32[n, n]): return {body}");
        let reference = interpreter().compile(&source).unwrap();
        for kernel in kernels(&source) {
            for n in [1, 3, 19, 50] {
                let (start, row) = (ELEMENTS / 2, n as isize);
                let shifted = [0, 1, -1, 8, -row, row * row - 1].map(|by| (start.strict_add_signed(by), [row, 1]));
                let turned = [(start, [1, row]), (start + n * n - 1, [-row, -1]), (start, [2 * row, 2])];
                for window in shifted.into_iter().chain(turned) {
                    for (from, to) in [((start, [row, 1]), window), (window, window), ((start, [0, 1]), window)] {
                        let wanted = call_in_one_buffer(&reference, [n, n], from, &[(0, [row, 1])]).unwrap();
                        let found = call_in_one_buffer(&kernel, [n, n], from, &[to]).unwrap();
                        assert_eq!(found, wanted, "{body} on {n}, from {from:?} to {to:?}");
                    }
                }
            }
        }
    }
}

#[test]
fn an_update_in_place_changes_each_element_once() {
    for dtype in DType::ALL {
        let source = format!("def k(x: {dtype}[n], y: {dtype}[n]): return x + y, x * y + x, sum(x)");
        let reference = interpreter().compile(&source).unwrap();
        for kernel in kernels(&source) {
            for n in (0..70).chain([1025, 70_001]) {
                let given = [whole(*dtype, &[n]), whole(*dtype, &[n])];
                let wanted = reference.call(&inputs(&given)).unwrap();
                let mut found = [&given[..], &wanted[2..]].concat();
                let mut outputs = Vec::from_iter(found.iter_mut().map(Output::from));
                kernel.call_into(&[Input::output(0), Input::output(1)], &mut outputs).unwrap();
                assert!(found == wanted, "{dtype}[{n}]");
            }
        }
    }
}

/// A softmax over rows too long for the cache keeps its exponentials in the output, unless that is also the input.
#[test]
fn an_output_may_hold_an_intermediate_result_meanwhile() {
    let source = "def k(x: f32[m, n]):\n    y = rint(exp(x / 4))\n    return y * 2 + sum(y, 1, keepdims=True) + x";
    for shape in [[1, 70_001], [3, 70_003]] {
        let given = [whole(DType::F32, &shape)];
        let wanted = interpreter().compile(source).unwrap().call(&inputs(&given)).unwrap();
        for kernel in kernels(source) {
            assert!(kernel.call(&inputs(&given)).unwrap() == wanted);
            let mut x = given[0].clone();
            kernel.call_into(&[Input::output(0)], &mut [(&mut x).into()]).unwrap();
            assert!(x == wanted[0]);
        }
    }
}

#[test]
fn an_exact_overlap_costs_no_copy() {
    for body in ["x * 2 + 1", "softmax(x)"] {
        for kernel in kernels(&format!("def k(x: f32[m, n]): return {body}")) {
            let mut x = whole(DType::F32, &[1001, 1003]);
            let call = || kernel.with_threads(1).call_into(&[Input::output(0)], &mut [(&mut x).into()]).unwrap();
            assert!(measure(call).1.peak < 1 << 20, "{body}");
        }
    }
}

#[test]
fn outputs_may_interleave_but_not_overlap() {
    let source = "def k(x: f32[m, n]): return x + 1, x * 2";
    let (shape, from) = ([5, 19], (5000, [19, 1]));
    let reference = interpreter().compile(source).unwrap();
    let wanted = call_in_one_buffer(&reference, shape, from, &[(0, [19, 1]), (95, [19, 1])]).unwrap();
    for kernel in kernels(source).into_iter().chain([reference]) {
        // Each pair has the layouts of an accepted one, so that a plan which is kept must still look at the addresses.
        for (strides, apart, together) in [([19, 1], 95, 94), ([38, 2], 1, 2), ([38, 1], 19, 18), ([1, 10], 5, 0)] {
            let call = |second| call_in_one_buffer(&kernel, shape, from, &[(0, strides), (second, strides)]);
            assert_eq!(call(apart).unwrap(), wanted, "{strides:?}");
            let error = call(together).unwrap_err();
            assert_eq!((error.kind(), error.message()), (ErrorKind::Argument, "outputs 0 and 1 overlap each other"));
        }
        for strides in [[0, 1], [19, 0], [18, 1]] {
            let error = call_in_one_buffer(&kernel, shape, from, &[(0, [19, 1]), (1000, strides)]).unwrap_err();
            assert!(error.message().starts_with("the elements of output 1 overlap each other"), "{error}");
        }
    }
}

/// `t[:, 0:6:2]` and `t[:, 1::2]`, and others like them, of a `t` with 7 columns.
#[test]
fn outputs_may_interleave_within_rows_of_an_odd_length() {
    let source = "def k(x: f32[m, n]): return x + 1, x * 2";
    let (shape, from) = ([10, 3], (5000, [3, 1]));
    let reference = interpreter().compile(source).unwrap();
    let wanted = call_in_one_buffer(&reference, shape, from, &[(0, [3, 1]), (30, [3, 1])]).unwrap();
    for kernel in kernels(source).into_iter().chain([reference]) {
        let call = |second| call_in_one_buffer(&kernel, shape, from, &[(0, [7, 2]), second]);
        for apart in [(1, [7, 2]), (5, [7, -2]), (64, [-7, 2])] {
            assert_eq!(call(apart).unwrap(), wanted, "{apart:?}");
        }
        for together in [(2, [7, 2]), (3, [7, 2]), (1, [7, 1]), (1, [6, 2])] {
            assert_eq!(call(together).unwrap_err().message(), "outputs 0 and 1 overlap each other", "{together:?}");
        }
    }
}
