//! Results whose sizes depend on values.

use cinn_jit::{
    Compiler, ErrorKind, Input, Kernel, Output, Result, Tensor, TensorView, TensorViewMut, inputs, outputs,
};

fn kernels(source: &str) -> [Kernel; 2] {
    ["backend=jit", "backend=interp"]
        .map(|options| Compiler::new().with_options(options.parse().unwrap()).compile(source).unwrap())
}

#[test]
fn a_caller_gives_a_capacity_and_gets_the_length() -> Result<()> {
    for kernel in kernels("def k(x: i32[n], limit: i32): return x[x > limit] * 2, sum(x)") {
        assert_eq!(Vec::from_iter(kernel.params().iter().map(|param| param.name())), ["x", "limit"]);
        let (x, mut room, mut total) = ([5, 1, 7, 3], [-1; 3], Tensor::from(cinn_jit::Scalar::from(0i64)));
        assert_eq!(kernel.output_shapes(&inputs![&x, 4])?, [vec![2], vec![]]);
        assert_eq!(kernel.call_within(&inputs![&x, 4], &mut outputs![&mut room, &mut total])?, [vec![2], vec![]]);
        assert_eq!((room, total.item::<i64>()?), ([10, 14, -1], 16));

        let error = kernel.call_within(&inputs![&x, 0], &mut outputs![&mut room, &mut total]).unwrap_err();
        assert!(error.message().contains("room for [3]") && room == [10, 14, -1], "{error}");
        assert!(kernel.call_into(&inputs![&x, 4], &mut outputs![&mut room, &mut total]).is_err());
        assert!(kernel.call_within(&inputs![&x, 4], &mut outputs![&mut room]).is_err());
        kernel.call_into(&inputs![&x, 2], &mut outputs![&mut room, &mut total])?;
        assert_eq!(room, [10, 14, 6]);

        let mut grown = vec![0];
        for limit in [6, 9, 4] {
            kernel.call_within(&inputs![&x, limit], &mut [Output::append(&mut grown, &[4])?, (&mut total).into()])?;
        }
        assert_eq!(grown, [0, 14, 10, 14]);
    }
    Ok(())
}

#[test]
fn a_selection_may_be_made_in_place_or_into_a_corner() -> Result<()> {
    for kernel in kernels("def k(x: i32[n]): return x[::-1][x > 2]") {
        let mut x = [5, 1, 7, 3];
        assert_eq!(kernel.call_within(&[Input::output(0)], &mut outputs![&mut x])?, [[3]]);
        assert_eq!(x, [3, 1, 5, 3]);
    }
    for kernel in kernels("def k(x: i32[m, n]): return x[:, x[0] > 1]") {
        let (x, mut room) = (TensorView::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?, [0; 6]);
        assert_eq!(kernel.call_within(&[x.into()], &mut [TensorViewMut::new(&mut room, &[2, 3])?.into()])?, [[2, 2]]);
        assert_eq!(room, [2, 3, 0, 5, 6, 0]);
    }
    Ok(())
}

#[test]
fn such_sizes_are_checked_like_others() -> Result<()> {
    for (body, good, bad, kind, phrase) in [
        ("x[x > 0] + x[x < 0]", [1, -1, 0], [1, -1, 1], ErrorKind::Argument, "2 and 1"),
        ("x[x > 0] + x", [1, 2, 3], [1, -1, 1], ErrorKind::Argument, "2 and 3"),
        ("x[1:] + x[x > 0]", [1, 0, 3], [1, 1, 1], ErrorKind::Argument, "2 and 3"),
        ("max(x[x > 0])", [0, 0, 1], [0, 0, 0], ErrorKind::Argument, "no elements"),
        ("x[x > 0][1]", [0, 1, 1], [0, 0, 1], ErrorKind::Argument, "index 1"),
        ("bincount(x)", [0, 9, 1], [0, -1, 1], ErrorKind::Argument, "negative"),
        ("bincount(i64(x) << 50)", [0, 0, 0], [0, 0, 1], ErrorKind::Limit, ""),
        ("scatter(x, x, 1)", [0, -3, 2], [0, 3, 1], ErrorKind::Index, "index 3"),
        ("scatter(zeros((3, 3)), (x[:1], x[1:]), 1)", [0, -3, 2], [0, 3, 1], ErrorKind::Index, "index 3"),
        ("partition(x, x[0])", [-3, 0, 0], [3, 0, 0], ErrorKind::Argument, "kth"),
    ] {
        for kernel in kernels(&format!("def k(x: i32[n]): return {body}")) {
            let error = kernel.call(&inputs![&bad]).unwrap_err();
            assert!(error.kind() == kind && error.message().contains(phrase), "{body}: {error:?}");
            kernel.call(&inputs![&good])?;
        }
    }
    Ok(())
}

#[test]
fn what_finds_a_size_is_not_computed_again() -> Result<()> {
    let kernel = cinn_jit::compile("def k(a: f32[n, n]):\n  y = sum(a @ a, 0)\n  return y[y > 0] + 1")?;
    let explanation = kernel.explain();
    let ops = Vec::from_iter(explanation.groups().iter().flat_map(|group| group.ops()));
    assert_eq!(["matmul", "greater"].map(|name| ops.iter().filter(|op| **op == name).count()), [1, 1], "{explanation}");
    assert_eq!(explanation.groups().last().unwrap().ops(), ["add", "getitem"]);
    Ok(())
}
