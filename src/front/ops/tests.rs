//! Ops on a matrix with named sizes, run by the interpreter.

use crate::base::error::Result;
use crate::base::tensor::{DType, TensorView};
use crate::cinn::registry::OpRegistry;
use crate::front::builder::{Arg, Builder, Expr};
use crate::interp;

const MATRIX: [f32; 6] = [1.0, 5.0, 2.0, 7.0, 3.0, 7.0];

/// The elements of `body(x)`, where `x` holds `values` in `rows` rows.
fn run(values: &[f32], rows: usize, body: impl FnOnce(Expr) -> Expr) -> Result<Vec<f64>> {
    let builder = Builder::new("k");
    let graph = builder.finish(&[body(builder.tensor("x", DType::F32, ["rows", "n"]))])?;
    let shape = [rows, values.len() / rows];
    let sizes = shape.map(|size| size as i64);
    graph.check_requirements(&sizes)?;
    let outputs = interp::run(&graph, &sizes, &[TensorView::new(values, &shape)?])?;
    Ok(outputs[0].scalars().map(|element| element.to_f64()).collect())
}

#[track_caller]
fn check(body: impl FnOnce(Expr) -> Expr, expected: &[i32]) {
    assert_eq!(run(&MATRIX, 2, body).unwrap(), Vec::from_iter(expected.iter().map(|&value| f64::from(value))));
}

/// Python's slicing, an index at a time.
fn sliced(len: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> Vec<f64> {
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let resolve = |bound: i64| (if bound < 0 { bound + len } else { bound }).clamp(low, high);
    let (first, end) = if step > 0 { (low, high) } else { (high, low) };
    let (first, end) = (start.map_or(first, resolve), stop.map_or(end, resolve));
    (0..).map(|count| first + count * step).take_while(|at| (end - at) * step > 0).map(|at| at as f64).collect()
}

#[test]
fn slices_of_a_named_size_are_pythons() {
    let bounds = [None, Some(0), Some(1), Some(3), Some(-1), Some(-4)];
    for (start, stop) in bounds.into_iter().flat_map(|start| bounds.map(|stop| (start, stop))) {
        for (len, step) in [0, 1, 2, 5].into_iter().flat_map(|len| [1, 2, -1, -3].map(|step| (len, step))) {
            let slice = Arg::slice(start.map_or(Arg::None, Arg::from), stop.map_or(Arg::None, Arg::from), step);
            let found = run(&[0.0, 1.0, 2.0, 3.0, 4.0][..len], 1, |x| x.index((0, slice))).unwrap();
            assert_eq!(found, sliced(len as i64, start, stop, step), "{start:?}:{stop:?}:{step} of {len}");
        }
    }
}

#[test]
fn a_slice_of_one_column_broadcasts() {
    check(|x| &x - x.index((.., ..1)), &[0, 4, 1, 0, -4, 0]);
    check(|x| &x - x.index(-1..), &[-6, 2, -5, 0, 0, 0]);
}

#[test]
fn sizes_may_be_computed() {
    check(|x| x.index((.., ..x.shape().unwrap()[1].minimum(2))), &[1, 5, 7, 3]);
    check(|x| x.index((.., &x.shape().unwrap()[1] - 4)), &[2, 7]);
}

#[test]
fn joins_and_rolls() {
    check(|x| x.call("roll", &[4.into(), 1.into()], &[]), &[2, 1, 5, 7, 7, 3]);
    check(|x| x.call("roll", &[(-2).into()], &[]), &[2, 7, 3, 7, 1, 5]);
    check(|x| x.index(0).call("pad", &[(1, 2).into()], &[("constant_values", 9.into())]), &[9, 1, 5, 2, 9, 9]);
}

#[test]
fn tensors_of_indices_broadcast_together() {
    check(|x| x.index(([0, 1], [2, -2])), &[2, 3]);
    check(|x| x.index(([[1], [0]], [0, 1])), &[7, 3, 1, 5]);
    let huge = run(&MATRIX, 2, |x| x.call("take", &[[u64::MAX].into()], &[]));
    assert_eq!(huge.unwrap_err().kind(), crate::ErrorKind::Index);
}

#[test]
fn argmax_finds_the_first_nan_or_else_the_first_extreme() {
    check(|x| x.apply("argmax"), &[3]);
    check(|x| x.call("argmin", &[0.into()], &[]), &[0, 1, 0]);
    assert_eq!(run(&[9.0, f32::NAN, f32::NAN], 1, |x| x.apply("argmax")).unwrap(), [1.0]);
    assert!(run(&[], 1, |x| x.apply("argmax")).unwrap_err().message().contains("no elements"));
}

#[test]
fn every_sort_of_product_agrees() {
    for dtype in [DType::F32, DType::F16, DType::I8] {
        check(|x| x.cast(dtype).matmul(x.cast(dtype).apply("transpose")), &[30, 36, 36, 107]);
        check(|x| x.cast(dtype).matmul(x.cast(dtype).index(0)), &[30, 36]);
        check(|x| x.cast(dtype).index((.., 0)).matmul(x.cast(dtype)), &[50, 26, 51]);
    }
}

#[test]
fn integers_compare_by_value() {
    check(|x| (x.cast(DType::I64) - 3).lt(x.cast(DType::U64) - 2), &[1, 1, 1, 1, 1, 1]);
    check(|x| x.cast(DType::U8).gt(-1) & x.cast(DType::I8).ne(261), &[1, 1, 1, 1, 1, 1]);
}

#[test]
fn the_registry_tells_which_ops_call_the_host() {
    let may_call = |name| OpRegistry::global().get(name).unwrap().may_call_host();
    assert_eq!(["add", "floor_divide", "sum"].map(may_call), [false, true, false]);
}
