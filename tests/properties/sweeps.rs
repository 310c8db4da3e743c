//! Scans, scatters, selections and orderings, at the sizes where chunks and threads' parts begin and end.

use cinn_jit::{DType, Input, Options, Tensor};

use crate::laws::compile;
use crate::regressions::{agrees, agrees_on};

/// Rows that are shorter than a chunk, longer than one, and enough for threads.
const SHAPES: [[usize; 2]; 9] =
    [[0, 3], [3, 0], [1, 1], [7, 5], [3, 8193], [2731, 3], [9, 2100], [2, 70_001], [401, 403]];

fn on_all_shapes(params: &str, bodies: &[&str]) {
    for (body, shape) in bodies.iter().flat_map(|body| SHAPES.map(|shape| (body, shape))) {
        agrees_on(&format!("def k({params}): return {body}"), &shape, |param, at| {
            ((at + param) * 7919 % 1013 % 11) as i64
        });
    }
}

#[test]
fn scans() {
    on_all_shapes(
        "x: i32[m, n], y: f32[n]",
        &[
            "cumsum(x), cumsum(x, 0), cumsum(x.T, 0), cumprod(x | 1, 1)",
            "cumsum(x * y + 1, 1), np.maximum.accumulate(x - y), np.minimum.accumulate(x[::-1] - y, axis=-1)",
            "cumsum(stack((x, -x), 1), 1), np.logical_or.accumulate(x > 9, axis=1), cumsum(broadcast_to(2, x.shape), 1)",
        ],
    );
}

#[test]
fn scatters() {
    on_all_shapes(
        "x: i32[m, n], y: f32[n]",
        &[
            "put_along_axis(x, x * 31 % n, y, 1), put_along_axis(x, -1 - x * 7 % m, x * 2, 0)",
            "bincount(x.ravel()), bincount(u8(x).ravel(), minlength=256), bincount(x.ravel(), (x * y).ravel(), 4)",
            "np.add.at(zeros((11, n)), sum(x, 1) % 11, x), np.maximum.at(full(11, 3), x, arange(n))",
            "scatter(x, x > 4, 0), np.add.at(zeros((11, 11), i16), (x, -1 - x[::-1]), 1)",
            "np.add.at(zeros(11), x - 5, y), np.add.at(zeros(11), i64(x) - 11, 1)",
        ],
    );
}

#[test]
fn a_scatter_refuses_an_index_past_either_end() {
    for (dtype, index) in [DType::I32, DType::I64].into_iter().flat_map(|dtype| [4, -5, i32::MIN].map(|i| (dtype, i))) {
        let source = format!("def k(i: {dtype}[n]): return np.add.at(zeros(4), i, 1)");
        let indices = Tensor::from_fn(dtype, &[3], |at| i64::from([3, -4, index][at]).into()).unwrap();
        let error = compile(&source, &Options::default()).unwrap().call(&[Input::from(&indices)]).unwrap_err();
        assert!(error.to_string().contains(&format!("index {index} ")), "{error}");
    }
}

#[test]
fn selections() {
    on_all_shapes(
        "x: i32[m, n], y: f32[n]",
        &[
            "x[x > 4], x[x < 0], x[x >= 0] * 2, (x * y)[x != 3] + x[x != 3]",
            "x[:, y > 2], x[sum(x, 1) % 3 > 0], x.T[y > 2, ::2], compress(y > 5, x * 2, 1)",
            "*nonzero(x > 7), flatnonzero(x), sum(x[x > 4]), sum(x[:, y > 2], 1), sum(x[:, y > 2], 0)",
            "x[x > 2][x[x > 2] < 9][1:], cumsum(x[x > 2]) - len(x[x > 2]), sort(x[x > 5])",
        ],
    );
}

#[test]
fn every_dtype() {
    for dtype in DType::ALL {
        let body =
            "cumprod(x, 0, dtype=x.dtype), cumsum(x, 1, dtype=x.dtype), x[x > x[0]], np.minimum.at(x, [0, 0], x[1:3])";
        agrees(&format!("def k(x: {dtype}[m, n]): return {body}"), &[5, 67]);
    }
}

#[test]
fn threads_change_no_bit() {
    let source = "def k(x: f32[m, n], i: i32[m, n]):
        flat = x.ravel()
        return (cumsum(x / 3, 1), cumsum(x / 3, 0), bincount(i.ravel(), flat), bincount(i.ravel()), flat[flat > 0.5],
            put_along_axis(x, i % n, x * 2, 1), sort(flat), argsort(flat), sort(x, 0), argsort(f64(flat)), partition(x, 7),
            argpartition(x, [3, 200]), *top_k(x, 5), searchsorted(sort(x[0]), x), flatnonzero(i))";
    let x = Tensor::from_fn(DType::F32, &[601, 401], |at| ((at * 7919 % 10_007) as f32 / 9973.0).into()).unwrap();
    let i = Tensor::from_fn(DType::I32, &[601, 401], |at| ((at * 31 % 17) as i64).into()).unwrap();
    let (kernel, inputs) = (compile(source, &Options::default()).unwrap(), [Input::from(&x), Input::from(&i)]);
    let wanted = kernel.with_threads(1).call(&inputs).unwrap();
    for threads in [2, 3, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(pool.install(|| kernel.with_threads(threads).call(&inputs)).unwrap() == wanted, "{threads} threads");
    }
}
