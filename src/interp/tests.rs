use std::sync::Arc;

use super::*;
use crate::base::error::ErrorKind;
use crate::base::tensor::{DType, TensorViewMut};
use crate::cinn::registry::RuntimeSymbols;
use crate::front::builder::Registries;
use crate::front::trace::parse;

/// Runs `body` on `inputs`, which it knows as `x`, `y` and `z`. All sizes but 1 are named.
fn evaluate(body: &str, inputs: &[TensorView<'_>]) -> Result<Vec<Tensor>> {
    let declare = |(name, input): (&str, &TensorView<'_>)| {
        let sizes = input.shape().iter().map(|size| if *size == 1 { "1".into() } else { format!("n{size}") });
        format!("{name}: {}[{}]", input.dtype(), Vec::from_iter(sizes).join(", "))
    };
    let params = Vec::from_iter(["x", "y", "z"].into_iter().zip(inputs).map(declare)).join(", ");
    let graph = parse(&format!("def k({params}): return {body}"), &Registries::global())?;
    let sizes = Vec::from_iter(graph.size_names.iter().map(|name| name[1..].parse().unwrap()));
    graph.check_requirements(&sizes)?;
    run(&graph, &sizes, inputs)
}

fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    Tensor::from_fn(dtype, shape, |at| (at as i64).into()).unwrap()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(Scalar::to_f64).collect()
}

/// Checks the only result of `body`, where `x` is `[[0, 1, 2], [3, 4, 5]]` and `y` is `[2, -1, 7]`.
#[track_caller]
fn gives(body: &str, expected: &[i32]) {
    let results = evaluate(body, &[counting(DType::F32, &[2, 3]).view(), TensorView::from(&[2i64, -1, 7][..])]);
    assert_eq!(numbers(&results.unwrap()[0]), Vec::from_iter(expected.iter().map(|&value| f64::from(value))));
}

#[test]
fn each_form() {
    gives("x * x + y - n3", &[-1, -3, 8, 8, 12, 29]);
    gives("x.T[::-1, 1]", &[5, 4, 3]);
    gives("(x + 1)[::-1]", &[4, 5, 6, 1, 2, 3]);
    gives("x.T.reshape(-1)", &[0, 3, 1, 4, 2, 5]);
    gives("concatenate((x[:, 2:], x[:, :0], -x), axis=1)", &[2, 0, -1, -2, 5, -3, -4, -5]);
    gives("arange(n3) + full((2, 1), 4)", &[4, 5, 6, 4, 5, 6]);
    gives("take(x, y[:2], axis=1)", &[2, 2, 5, 5]);
    gives("take(x, y, axis=1, mode='clip')", &[2, 0, 2, 5, 3, 5]);
    gives("x @ x[::-1].T", &[14, 5, 50, 14]);
    gives("x[:, :0] @ x.T[:0]", &[0, 0, 0, 0]);
    gives("stack((x, -x)) @ x.T", &[5, 14, 14, 50, -5, -14, -14, -50]);
    gives("prod(x + 1, axis=0)", &[4, 10, 18]);
    gives("signbit(sum(-x[0, None], axis=0))", &[0, 1, 1]);
    gives("sum(x[:0], axis=0)", &[0, 0, 0]);
    gives("isnan(max(sqrt(1 - x), axis=0)) & isnan(min(sqrt(x - 1), axis=0))", &[1, 0, 0]);
}

#[test]
fn a_bad_index_fails_only_if_it_reaches_an_output() {
    gives("(x[0][y] + 1)[:2]", &[3, 3]);
    gives("concatenate((x[0], x[1][y])).reshape(2, 3).sum(axis=0)[:2]", &[5, 6]);
    gives("x[0][y][y[:1] - 2]", &[2]);
    gives("take(x[:0], y, axis=1)", &[]);
    let (x, y) = (counting(DType::F32, &[2, 3]), TensorView::from(&[2i64, -1, 7][..]));
    for body in ["x[0][y]", "sum(x[0][y] + x)", "x[0][y][y[:1]]", "y[y[y] - 7][2]", "(x[:, y] @ x.T)[0]"] {
        let error = evaluate(body, &[x.view(), y]).unwrap_err();
        assert_eq!(error.message(), Graph::index_error(7, 3).message(), "{body}");
    }
}

#[test]
fn any_strides_and_any_axes() {
    for shape in [[3, 5, 7], [2, 3, 2100], [900, 2, 3], [4, 300, 17]] {
        let [a, b, c] = shape;
        let data = Vec::from_iter((0..2 * a * b * c).map(|at| (at * 7 % 11) as f64));
        let [i, j, k] = shape.map(|size| size as isize);
        for (offset, strides) in [(0, [j * k, k, 1]), (0, [1, i, i * j]), (c, [j * (k + 1), k + 1, -1]), (0, [0, k, 1])]
        {
            let x = TensorView::strided(&data, offset, &shape, &strides).unwrap();
            let elements = numbers(&x.to_tensor().unwrap());
            let shifted = evaluate("x - x[:, :, 0, None] + x[0, 0]", &[x]).unwrap();
            let expected = (0..elements.len()).map(|at| elements[at] - elements[at / c * c] + elements[at % c]);
            assert_eq!(numbers(&shifted[0]), Vec::from_iter(expected));
            for axes in ["0,", "1,", "2,", "0, 1", "0, 2", "1, 2", "0, 1, 2"] {
                let [ka, kb, kc] =
                    [("0", a), ("1", b), ("2", c)].map(|(axis, size)| if axes.contains(axis) { 1 } else { size });
                let (mut sums, mut maxima) = (vec![0.0; ka * kb * kc], vec![0f64; ka * kb * kc]);
                for (at, &element) in elements.iter().enumerate() {
                    let slot = (at / c / b % ka * kb + at / c % b % kb) * kc + at % c % kc;
                    (sums[slot], maxima[slot]) = (sums[slot] + element, maxima[slot].max(element));
                }
                let results = evaluate(&format!("sum(x, axis=({axes})), max(x, axis=({axes}))"), &[x]).unwrap();
                assert_eq!(
                    (numbers(&results[0]), numbers(&results[1])),
                    (sums, maxima),
                    "{shape:?} {strides:?} {axes}"
                );
            }
        }
    }
}

#[test]
fn sums_are_pairwise_along_any_axis() {
    let tenths = TensorView::strided(&[0.1f32], 0, &[500_000, 2], &[0, 0]).unwrap();
    let results = evaluate("sum(x, axis=0), sum(x) / 2", &[tenths]).unwrap();
    assert!(results.iter().flat_map(numbers).all(|sum| (sum / 50_000.0 - 1.0).abs() < 5e-7), "{results:?}");
}

#[test]
fn any_byte_is_a_bool() {
    let bytes = [0u8, 1, 2, 255];
    // SAFETY: the four bytes outlive the view, which is only passed to a kernel.
    let x = unsafe { TensorView::from_raw_parts(DType::Bool, bytes.as_ptr(), &[4], &[1]) }.unwrap();
    let results = evaluate("x, ~x", &[x]).unwrap();
    assert_eq!((results[0].as_bytes(), results[1].as_bytes()), (&[0, 1, 1, 1][..], &[1, 0, 0, 0][..]));
}

#[test]
fn too_large_a_tensor_is_an_error() {
    let x = counting(DType::F32, &[2]);
    assert_eq!(evaluate("arange(n2 << 58)", &[x.view()]).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn registered_functions_and_variables() {
    extern "C" fn scaled(value: f32, factor: i64) -> f64 {
        f64::from(value) * factor as f64
    }
    let registries = Registries { symbols: RuntimeSymbols::new().into(), ..Registries::global() };
    registries.symbols.register_fn("scaled", scaled as extern "C" fn(f32, i64) -> f64).unwrap();
    registries.symbols.register_var("factor", -3i64).unwrap();
    let graph = parse("def k(x: f32[2, 2]): return scaled(x.T, factor)", &registries).unwrap();
    let results = run(&graph, &[], &[counting(DType::F32, &[2, 2]).view()]).unwrap();
    assert_eq!(numbers(&results[0]), [0.0, -6.0, -3.0, -9.0]);
}

#[test]
fn a_host_kernel_gets_dense_inputs_and_zeroed_results() {
    let mut graph = parse("def k(x: f32[2, 2]): return (x + 1).T", &Registries::global()).unwrap();
    let input = graph.nodes[graph.outputs[0]].clone();
    let body = |inputs: &[TensorView<'_>], results: &mut [TensorViewMut<'_>]| {
        results[1].as_mut_slice::<f32>()?[..3].copy_from_slice(&inputs[0].as_slice()?[..3]);
        Ok(())
    };
    graph.host_calls.push(HostCall::new(Arc::new(body), vec![(input.dtype, input.shape.clone()); 2]));
    for form in [Form::Host(0), Form::HostResult(1)] {
        graph.nodes.push(Node { form, inputs: graph.outputs[..].into(), ..input.clone() });
        graph.outputs = vec![graph.nodes.len() - 1];
    }
    let results = run(&graph, &[], &[counting(DType::F32, &[2, 2]).view()]).unwrap();
    assert_eq!(numbers(&results[0]), [1.0, 3.0, 2.0, 0.0]);
}
