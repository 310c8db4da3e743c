//! Ways to pass inputs and to receive outputs.

use std::sync::Arc;

use cinn_jit::{
    Backend, Compiler, DType, ErrorKind, Input, Kernel, Options, Output, Result, Scalar, Tensor, TensorView,
    TensorViewMut, eval, eval_into, inputs, outputs,
};

fn on_both_backends(source: &str) -> [Kernel; 2] {
    [Backend::Jit, Backend::Interp]
        .map(|backend| Compiler::new().with_options(Options::default().backend(backend)).compile(source).unwrap())
}

#[test]
fn a_variable_of_any_kind_is_borrowed_by_its_name() -> Result<()> {
    let (vec, array, shared): (_, _, Arc<[i32]>) = (vec![1, 2], [10, 20], [100, 200].into());
    let (slice, tensor) = (&vec[..], Tensor::from(vec![1000, 2000]));
    let (view, number, scalar, weak) = (tensor.view(), 1, Scalar::from(2), Input::weak(3));
    let text = String::from("vec + array + shared + slice + tensor + view + number + scalar + weak");
    let sum = eval!(&text, vec, array, shared, slice, tensor, view, number, scalar, weak)?;
    assert_eq!(sum.into_vec::<i32>()?, [2118, 4230]);
    assert_eq!(eval!("2 ** 10")?.item::<i64>()?, 1024);
    Ok(())
}

#[test]
fn a_number_keeps_its_dtype_unless_it_is_weak() -> Result<()> {
    let x = [1f32, 2.0];
    assert_eq!(eval!("x * k", x, k = 0.5)?.dtype(), DType::F64);
    assert_eq!(eval!("x * k", x, k = Input::weak(0.5))?.into_vec::<f32>()?, [0.5, 1.0]);
    Ok(())
}

#[test]
fn mistakes_in_one_line_are_named() {
    let (x, y) = ([1f32, 2.0], [1f32, 2.0, 3.0]);
    for (error, words) in [
        (eval!("x + z", x).unwrap_err(), "`z`"),
        (eval!("x + x", x, x = &y).unwrap_err(), "`x`"),
        (eval!("x + y", x, y).unwrap_err(), "y.shape[0]"),
        (eval!("x, y", x, y).unwrap_err(), "2 results"),
        (eval_into!(&mut [0f64; 2], "x", x).unwrap_err(), "must be f32[2], but got f64[2]"),
        (eval!("x", x).unwrap().item::<f32>().unwrap_err(), "one element"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn an_update_in_place_reads_the_old_values() -> Result<()> {
    let mut x = Vec::from_iter(0..1000);
    eval_into!(x = &mut x, "x * k", k = 2)?;
    eval_into!(x = &mut x, "x[::-1] + x[1]")?;
    assert_eq!(x, Vec::from_iter((1..=1000).rev().map(|at| 2 * at)));
    Ok(())
}

#[test]
fn an_optimiser_updates_its_state_in_place() -> Result<()> {
    let source = "def step(w: f32[n], m: f32[n], g: f32[n], rate: f32):\n m = m / 2 + g\n return w - rate * m, m";
    for step in on_both_backends(source) {
        let (mut w, mut m, g) = (vec![10f32; 37], vec![0f32; 37], vec![2f32; 37]);
        for _ in 0..2 {
            step.call_into(&inputs![Input::output(0), Input::output(1), &g, 0.5f32], &mut outputs![&mut w, &mut m])?;
        }
        assert_eq!((w, m), (vec![7.5; 37], vec![3.0; 37]));
    }
    Ok(())
}

#[test]
fn a_stencil_writes_only_the_interior_of_a_grid() -> Result<()> {
    let source = "def around(u: i32[h, w]): return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]";
    for around in on_both_backends(source) {
        let (grid, mut next) = (Vec::from_iter(0..20), [-1; 20]);
        let interior = TensorViewMut::strided(&mut next, 6, &[2, 3], &[5, 1])?;
        around.call_into(&inputs![TensorView::new(&grid, &[4, 5])?], &mut outputs![interior])?;
        assert_eq!(next.as_chunks().0, [[-1; 5], [-1, 24, 28, 32, -1], [-1, 44, 48, 52, -1], [-1; 5]]);
    }
    Ok(())
}

#[test]
fn results_are_appended_in_spare_capacity() -> Result<()> {
    for kernel in on_both_backends("def f(x: i32[n]): return stack([x, -x]), any(x > 2)") {
        let (mut both, mut large) = (Vec::<i32>::with_capacity(16), vec![true]);
        let start = both.as_ptr();
        for batch in [&[1, 2][..], &[], &[3]] {
            let shapes = kernel.output_shapes(&inputs![batch])?;
            assert_eq!(shapes, [vec![2, batch.len()], vec![]]);
            let mut outputs = [Output::append(&mut both, &shapes[0])?, Output::append(&mut large, &shapes[1])?];
            // A second call writes the same elements again.
            kernel.call_into(&inputs![batch], &mut outputs)?;
            kernel.call_into(&inputs![batch], &mut outputs)?;
        }
        assert_eq!(both.as_ptr(), start);
        assert_eq!((both, large), (vec![1, 2, -1, -2, 3, -3], vec![true, false, false, true]));
    }
    Ok(())
}

#[test]
fn a_failed_call_appends_nothing() -> Result<()> {
    for pick in on_both_backends("def pick(x: i32[n], at: i32[k]): return x[at]") {
        let mut picked = vec![7];
        for (inputs, len, kind) in [
            (inputs![&[1, 2], &[0, 2]], 2, ErrorKind::Index),
            (inputs![&[1, 2], &[0, 1]], 3, ErrorKind::Argument),
            (inputs![&[1, 2], Input::output(0)], 2, ErrorKind::Argument),
        ] {
            assert_eq!(pick.call_into(&inputs, &mut [Output::append(&mut picked, &[len])?]).unwrap_err().kind(), kind);
            assert_eq!(picked, [7]);
        }
        for shape in [[1 << 58, 1], [usize::MAX, 2]] {
            assert_eq!(Output::append(&mut picked, &shape).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
    Ok(())
}
