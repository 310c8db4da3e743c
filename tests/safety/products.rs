//! Every form of product is taken when it should be, and is right between guard pages, at any strides and on any
//! number of threads.

use cinn_jit::{DType, Kernel, Stage, Tensor, TensorView};

use crate::bounds::{Placement, call_between_guards};
use crate::support::{Pages, alone, inputs, interpreter, kernels, measure, whole};

/// The parameters and the body, in which `T` is the dtype; their shapes; and what the plan should say.
type Case = (&'static str, &'static str, &'static [&'static [usize]], &'static str);

const PLAIN: &str = "x: T[m, k], w: T[k, n]";
const TRANSPOSED: &str = "x: T[m, k], w: T[n, k]";
const BATCHED: &str = "x: T[b, m, k], w: T[b, k, n]";
const IMAGES: &str = "x: T[b, c, h, v], w: T[o, i, 3, 3]";

const FORMS: &[Case] = &[
    (PLAIN, "x @ w", &[&[61, 803], &[803, 157]], "adding to its outputs"),
    (PLAIN, "x @ w + 1", &[&[401, 21], &[21, 403]], "register tile"),
    (PLAIN, "x @ w", &[&[3, 301], &[301, 411]], "DownRows"),
    (PLAIN, "x @ w", &[&[1, 301], &[301, 411]], "DownRows"),
    (PLAIN, "x @ w", &[&[1003, 4], &[4, 4]], "Zipped"),
    (PLAIN, "x @ w", &[&[203, 7], &[7, 5]], "register tile"),
    (PLAIN, "x @ w", &[&[2, 20_003], &[20_003, 2]], "AlongRun"),
    (PLAIN, "x @ w", &[&[77, 203], &[203, 1]], "AlongRun"),
    (PLAIN, "x @ w", &[&[9, 0], &[0, 11]], "reduced"),
    (PLAIN, "min(x @ w - w[0], axis=1)", &[&[1003, 19], &[19, 101]], "Reduce(Min)"),
    (TRANSPOSED, "x @ w.T", &[&[5, 301], &[203, 301]], "AlongRun"),
    (TRANSPOSED, "x @ w.T", &[&[16, 99], &[403, 99]], "register tile"),
    (TRANSPOSED, "x @ (w * w).T", &[&[1, 301], &[203, 301]], "AlongRun"),
    (TRANSPOSED, "(x + 1) @ (w * w).T", &[&[67, 45], &[203, 45]], "register tile"),
    (TRANSPOSED, "minimum(x @ w.T, 3) @ w", &[&[803, 17], &[67, 17]], "register tile"),
    (BATCHED, "x @ w", &[&[41, 20, 19], &[41, 19, 21]], "register tile"),
    (BATCHED, "x @ w", &[&[203, 3, 3], &[203, 3, 3]], "3 members"),
    ("x: T[k, n]", "x.T @ x", &[&[203, 131]], "mirrored"),
    (IMAGES, "conv2d(x, w, padding=1) + 1", &[&[5, 50, 9, 21], &[7, 50, 3, 3]], "register tile"),
    (IMAGES, "conv2d(x, w, stride=2, dilation=2, groups=2)", &[&[1, 6, 19, 43], &[10, 3, 3, 3]], "register tile"),
    (IMAGES, "conv2d(x, w, padding=1, groups=c)", &[&[2, 6, 9, 21], &[6, 1, 3, 3]], "9 members"),
];

fn source((params, body, ..): &Case, dtype: DType) -> String {
    format!("def k({}): return {body}", params.replace('T', dtype.name()))
}

fn plan(kernel: &Kernel, given: &[Tensor]) -> String {
    kernel.emit_for(Stage::Plan, &inputs(given)).unwrap()
}

#[test]
fn every_form_stays_between_guard_pages() {
    let mut pages = Vec::from_iter((0..3).map(|_| Pages::new(2 << 20)));
    for dtype in [DType::F32, DType::F64, DType::I32, DType::U64, DType::U8] {
        for case in FORMS {
            let (source, given) = (source(case, dtype), Vec::from_iter(case.2.iter().map(|shape| whole(dtype, shape))));
            let wanted = interpreter().compile(&source).unwrap().call(&inputs(&given)).unwrap();
            for kernel in kernels(&source) {
                let plan = plan(&kernel, &given);
                assert!(dtype != DType::F32 || plan.contains(case.3), "{source} on {:?}:\n{plan}", case.2);
                for place in [Placement::AtStart, Placement::AtEnd, Placement::Backwards] {
                    call_between_guards(&kernel, &given, &wanted, &mut pages, place);
                }
            }
        }
    }
}

#[test]
fn every_small_size_and_layout_of_a_product_is_right() {
    let (source, data) = ("def k(x: f32[m, k], w: f32[k, n]): return x @ w", whole(DType::F32, &[1 << 15]));
    let (reference, kernels) = (interpreter().compile(source).unwrap(), kernels(source));
    let matrix = |[rows, columns]: [usize; 2], layout: usize| {
        let (down, across) = (rows as isize, columns as isize);
        let strides = [[across, 1], [1, down], [2 * across + 1, 2], [-across, 1], [0, 1]][layout % 5];
        TensorView::strided(data.as_slice::<f32>().unwrap(), 1 << 13, &[rows, columns], &strides).unwrap().into()
    };
    let sizes = [1, 2, 3, 5, 7, 8, 9, 13, 16, 17, 31, 33, 70];
    for at in 0..sizes.len().pow(3) {
        let [m, k, n] = [0, 1, 2].map(|digit| sizes[at / sizes.len().pow(digit) % sizes.len()]);
        let given = [matrix([m, k], at), matrix([k, n], at / 7)];
        let wanted = reference.call(&given).unwrap();
        kernels.iter().for_each(|kernel| assert_eq!(kernel.call(&given).unwrap(), wanted, "{m} {k} {n} at {at}"));
    }
}

#[test]
fn a_product_has_the_same_bits_on_any_number_of_threads() {
    for case in FORMS {
        let inexact = |shape: &&[usize]| Tensor::from_fn(DType::F32, shape, |at| (at as f32).sin().into()).unwrap();
        let given = Vec::from_iter(case.2.iter().map(inexact));
        for kernel in kernels(&source(case, DType::F32)) {
            let [one, three] = [1, 3].map(|threads| kernel.with_threads(threads).call(&inputs(&given)).unwrap());
            assert_eq!(one[0].as_bytes(), three[0].as_bytes(), "{}", case.1);
        }
    }
}

#[test]
fn what_fuses_into_a_product_is_never_stored() {
    let cases: [(&str, &[&[usize]]); 5] = [
        ("(q: f32[h, t, d]): return softmax(q @ swapaxes(q, 1, 2)) @ q", &[&[2, 2048, 16]]),
        (
            "(x: f32[m, k], q: i8[n, k], s: f32[n, 1]): return x @ (f32(q) * s).T",
            &[&[32, 2048], &[2048, 2048], &[2048, 1]],
        ),
        ("(x: f32[m, k], c: f32[n, k]): return argmin(sum(c * c, 1) - 2 * (x @ c.T), 1)", &[&[8192, 8], &[512, 8]]),
        (
            "(x: f32[b, c, h, h], w: f32[o, c, 3, 3]): return relu(conv2d(x, w, padding=1))",
            &[&[16, 16, 64, 64], &[4, 16, 3, 3]],
        ),
        (
            "(x: f32[m, k], q: i8[n, k], s: f32[n, g, 1]): return x @ (f32(q).reshape(n, g, 32) * s).reshape(n, k).T",
            &[&[3, 2048], &[2048, 2048], &[2048, 64, 1]],
        ),
    ];
    for (text, shapes) in cases {
        for kernel in kernels(&format!("def k{text}")) {
            let given =
                Vec::from_iter(kernel.params().iter().zip(shapes).map(|(param, shape)| whole(param.dtype(), shape)));
            let (results, usage) = measure(|| kernel.with_threads(1).call(&inputs(&given)).unwrap());
            assert!(usage.peak < results[0].as_bytes().len() + (4 << 20), "{text}: {usage:?}");
        }
    }
}

#[test]
fn a_few_rows_read_their_weights_once_and_in_place() {
    for dtype in [DType::I8, DType::F16, DType::BF16] {
        for kernel in kernels(&format!("def k(x: f32[m, k], w: {dtype}[n, k]): return x @ f32(w).T")) {
            let plan = plan(&kernel, &[whole(DType::F32, &[1, 768]), whole(dtype, &[768, 768])]);
            assert!(plan.contains("register tile") && !plan.contains("Elementwise"), "{plan}");
        }
    }
}

#[test]
fn a_product_runs_in_an_atexit_handler() {
    extern "C" fn multiply() {
        let x = [whole(DType::F32, &[300, 300])];
        let source = "def k(x: f32[n, n]): return x @ x";
        let wanted = interpreter().compile(source).unwrap().call(&inputs(&x)).unwrap();
        // A panic here aborts the process, which fails the test.
        kernels(source).iter().for_each(|kernel| assert_eq!(kernel.call(&inputs(&x)).unwrap(), wanted));
    }
    alone("products::a_product_runs_in_an_atexit_handler", || {
        multiply();
        // SAFETY: the handler takes nothing and never unwinds.
        assert_eq!(unsafe { libc::atexit(multiply) }, 0);
    });
}
