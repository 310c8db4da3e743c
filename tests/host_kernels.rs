//! `sort` and `argsort` as the registry holds them.

use std::cmp::Ordering;

use cinn_jit::{Attributes, DType, KernelFrame, KernelRegistry, Result, Scalar, Tensor};

fn call(kernel: &str, x: &Tensor, axis: i64, dtype: DType) -> Result<Tensor> {
    let (args, attrs) = ([x.view()], Attributes::from_iter([("axis", axis)]));
    let mut result = Tensor::zeros(dtype, x.shape())?;
    let kernel = KernelRegistry::global().get_kernel(kernel).unwrap();
    kernel.call(&mut KernelFrame::new(&args, &attrs, vec![result.view_mut()]))?;
    Ok(result)
}

/// Any bit patterns, among many repeats of the awkward values.
fn scrambled(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let awkward = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    Tensor::from_fn(dtype, shape, |at| {
        let bits =
            (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        awkward.get((bits >> 60) as usize).map_or(Scalar::from_bits(dtype, bits), |&value| value.into())
    })
}

fn nan_last(a: Scalar, b: Scalar) -> Ordering {
    match a.dtype() {
        DType::I64 => a.get::<i64>().cmp(&b.get()),
        DType::U64 => a.get::<u64>().cmp(&b.get()),
        _ => a.to_f64().partial_cmp(&b.to_f64()).unwrap_or(a.to_f64().is_nan().cmp(&b.to_f64().is_nan())),
    }
}

/// The places of the elements of each line along `axis`.
fn lines(shape: &[usize], axis: usize) -> Vec<Vec<usize>> {
    let step: usize = shape[axis + 1..].iter().product();
    let firsts = (0..shape.iter().product()).filter(|at| (at / step).is_multiple_of(shape[axis]));
    firsts.map(|first| (0..shape[axis]).map(|index| first + index * step).collect()).collect()
}

#[test]
fn sorts_agree_with_a_stable_comparison_sort() -> Result<()> {
    for &dtype in DType::ALL {
        for (shape, axis) in [(&[3, 40][..], 1), (&[2, 30, 3], 1), (&[700, 2], 0), (&[1, 9000], 1), (&[5, 1], 1)] {
            let x = scrambled(dtype, shape)?;
            let (sorted, order) = (call("sort", &x, axis, dtype)?, call("argsort", &x, axis, DType::I64)?);
            let [x, sorted] = [x, sorted].map(|tensor| Vec::from_iter(tensor.scalars()));
            for line in lines(shape, axis as usize) {
                let mut expected = Vec::from_iter(0..line.len());
                expected.sort_by(|&a, &b| nan_last(x[line[a]], x[line[b]]));
                for (&at, index) in line.iter().zip(expected) {
                    assert_eq!(order.as_slice::<i64>()?[at], index as i64, "{dtype}{shape:?}");
                    assert_eq!(sorted[at].to_string(), x[line[index]].to_string(), "{dtype}{shape:?}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn empty_tensors_pass_and_wrong_frames_fail() -> Result<()> {
    for (kernel, dtype) in [("sort", DType::F32), ("argsort", DType::I64)] {
        for shape in [[0, 3], [3, 0]] {
            assert_eq!(call(kernel, &Tensor::zeros(DType::F32, &shape)?, 1, dtype)?.shape(), shape);
        }
        let x = Tensor::zeros(DType::F32, &[3])?;
        for axis in [1, -2] {
            assert!(call(kernel, &x, axis, dtype).unwrap_err().message().contains("out of range"));
        }
        assert!(call(kernel, &x, 0, DType::U8).unwrap_err().message().contains("u8"));
    }
    Ok(())
}
