//! The `ndarray` feature.
#![allow(clippy::reversed_empty_ranges, reason = "in `s![1..-1]`, the end counts from the back")]

use cinn_jit::{ErrorKind, Result, Tensor, eval, eval_into, inputs, outputs};
use ndarray::{Array, Array1, Array2, ArrayD, ArrayRef2, Axis, Ix0, Ix1, ShapeBuilder, arr0, array, s};

fn grid(rows: usize, columns: usize) -> Array2<f64> {
    Array::from_shape_fn((rows, columns), |(row, column)| (row * 100 + column * column) as f64)
}

#[test]
fn inputs_may_have_any_strides() -> Result<()> {
    let (grid, row) = (grid(37, 21), array![1.0, 2.0, 3.0]);
    let views = [
        grid.view(),
        grid.t(),
        grid.slice(s![..;-1, 1..;3]),
        grid.slice(s![5..6, ..;-2]),
        grid.slice(s![3..3, ..]),
        row.broadcast((40, 3)).unwrap(),
    ];
    for x in views {
        assert_eq!(eval!("x * 2 + 1", x)?.into_array::<f64, _>()?, &x * 2.0 + 1.0);
        assert_eq!(eval!("sum(x, axis=0)", x = x)?.into_array::<f64, Ix1>()?, x.sum_axis(Axis(0)));
    }
    Ok(())
}

#[test]
fn every_kind_of_array_is_an_input() -> Result<()> {
    let owned = grid(2, 3);
    let (shared, dynamic, point) = (owned.to_shared(), owned.clone().into_dyn(), arr0(4.0));
    let borrowed: &ArrayRef2<f64> = &owned;
    let sum: ArrayD<f64> =
        eval!("(owned + shared + dynamic + borrowed) / point", owned, shared, dynamic, borrowed, point)?
            .into_array()?;
    assert_eq!(sum, dynamic);
    assert_eq!(eval!("sum(a + b - c)", a = &owned, b = borrowed, c = &shared)?.into_array::<f64, Ix0>()?, arr0(310.0));
    Ok(())
}

#[test]
fn outputs_may_have_any_strides() -> Result<()> {
    let x = grid(19, 35);
    let (mut fortran, mut sparse) = (Array2::<f64>::zeros((19, 35).f()), Array2::<f64>::zeros((38, 35)));
    let kernel = cinn_jit::compile("def f(x: f64[h, w]): return x + 1, -x")?;
    kernel.call_into(&inputs![&x], &mut outputs![&mut fortran, sparse.slice_mut(s![1..;2, ..;-1])])?;
    assert_eq!(fortran, &x + 1.0);
    assert_eq!(sparse.slice(s![1..;2, ..;-1]), -&x);
    assert!(sparse.slice(s![..;2, ..]).iter().all(|&untouched| untouched == 0.0));
    Ok(())
}

#[test]
fn interleaved_columns_are_separate_arguments() -> Result<()> {
    let mut table = array![[1, 0, 0], [2, 0, 0], [3, 0, 0]];
    let (x, squares, cubes) = table.multi_slice_mut((s![.., 0], s![.., 1], s![.., 2]));
    cinn_jit::compile("def f(x: i32[n]): return x ** 2, x ** 3")?
        .call_into(&inputs![&x], &mut outputs![squares, cubes])?;
    assert_eq!(table, array![[1, 1, 1], [2, 4, 8], [3, 9, 27]]);
    Ok(())
}

#[test]
fn the_interior_is_updated_in_place_and_a_shared_array_is_unshared_first() -> Result<()> {
    let before = grid(9, 9).into_shared();
    let (mut after, mut expected) = (before.clone(), grid(9, 9));
    eval_into!(u = after.slice_mut(s![1..-1, 1..-1]), "u.T")?;
    expected.slice_mut(s![1..-1, 1..-1]).assign(&before.t().slice(s![1..-1, 1..-1]));
    assert_eq!(after, expected);

    let mut doubled = before.clone();
    eval_into!(u = &mut doubled, "u * 2")?;
    assert_eq!(doubled, grid(9, 9) * 2.0);
    assert_eq!(before, grid(9, 9));
    Ok(())
}

#[test]
fn a_result_becomes_an_array_without_a_copy() -> Result<()> {
    let tensor = Tensor::new(vec![1u8; 6], &[2, 3])?;
    assert!(tensor.clone().into_array::<u8, Ix1>().unwrap_err().message().contains("rank 1"));
    assert!(tensor.clone().into_array::<i8, ndarray::Ix2>().unwrap_err().message().contains("holds u8"));
    let start = tensor.as_bytes().as_ptr();
    let array: Array2<u8> = tensor.into_array()?;
    assert_eq!((array.as_ptr(), array.dim()), (start, (2, 3)));
    Ok(())
}

#[test]
fn an_array_that_no_kernel_can_take_is_an_error() {
    let one = Array1::<f64>::ones(1);
    assert_eq!(eval!("x", x = one.broadcast(1 << 62).unwrap()).unwrap_err().kind(), ErrorKind::Limit);
    let mut deep = ArrayD::<f64>::zeros(vec![1; 12]);
    assert_eq!(eval!("deep", deep).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(eval_into!(&mut deep, "one", one).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(eval_into!(x = &mut deep, "x").unwrap_err().kind(), ErrorKind::Limit);
}
