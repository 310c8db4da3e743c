//! Defs without types.

use cinn_jit::{Compiler, DType, ErrorKind, Function, Input, TensorView, inputs, outputs};

fn function(text: &str) -> Function {
    Compiler::new().function(text).unwrap()
}

fn compiles(function: &Function, args: &[Input<'_>]) -> bool {
    function.bind(None, args, &[], |call| call.is_first()).unwrap()
}

#[test]
fn only_a_new_dtype_or_rank_compiles() {
    let scale = function("def scale(x, by=2): return x * by");
    assert!(compiles(&scale, &inputs![&[1f32, 2.0], Input::weak(3)]));
    assert!(!compiles(&scale, &inputs![&[1f32, 2.0, 3.0], Input::weak(-7)]));
    assert!(compiles(&scale, &inputs![&[1f64], Input::weak(3)]));
    assert!(compiles(&scale, &inputs![TensorView::new(&[1f32; 4], &[2, 2]).unwrap(), Input::weak(3)]));
    assert_eq!(scale.call(&inputs![&[1i8, 2]], &[]).unwrap()[0].as_slice::<i8>().unwrap(), [2, 4]);
    assert!(!scale.explain().contains("specialised"));
}

#[test]
fn a_size_of_one_is_pinned_only_where_it_broadcasts() {
    let add = function("def add(a, b): return a + b");
    let sum = |a: &[i32], b: &[i32]| add.call(&inputs![a, b], &[]).map(|mut all| all.remove(0).into_vec::<i32>());
    assert_eq!(sum(&[1], &[2]).unwrap().unwrap(), [3]);
    assert!(!add.explain().contains("specialised"));
    assert_eq!(sum(&[1, 2, 3], &[10]).unwrap().unwrap(), [11, 12, 13]);
    assert!(add.explain().contains("specialised on b.shape[0] = 1\n"));
    assert!(!compiles(&add, &inputs![&[1, 2], &[10]]));
    assert!(sum(&[1, 2, 3], &[1, 2]).unwrap_err().message().contains("broadcast"));
}

#[test]
fn takes_strings_tuples_and_keywords() {
    let pick = function("def pick(x, at, *, mode='raise'): return take(x, at, mode=mode)");
    let at = [Input::weak(0), Input::weak(4)];
    let args = inputs![&[10, 20, 30], Input::tuple(&at)];
    assert_eq!(pick.call(&args, &[("mode", "wrap".into())]).unwrap()[0].as_slice::<i32>().unwrap(), [10, 20]);
    assert_eq!(pick.call(&args, &[("mode", "clip".into())]).unwrap()[0].as_slice::<i32>().unwrap(), [10, 30]);
    assert_eq!(pick.call(&args, &[]).unwrap_err().kind(), ErrorKind::Index);
    assert!(pick.call(&args, &[("modes", "wrap".into())]).unwrap_err().message().contains("did you mean `mode`"));
    assert!(pick.call(&args[..1], &[]).unwrap_err().message().contains("needs an argument for `at`"));
}

#[test]
fn holds_arguments_to_the_annotations_that_there_are() {
    let mean = function("def average(x: f32[n], offset): return sum(x) / n + offset");
    assert!(mean.kernel().is_none());
    assert_eq!(mean.call(&inputs![&[1f32, 3.0], Input::weak(1)], &[]).unwrap()[0].item::<f32>().unwrap(), 3.0);
    assert!(mean.call(&inputs![&[1f64], Input::weak(1)], &[]).unwrap_err().message().contains("must be f32[n]"));
    assert!(function("def typed(x: f32[n]): return x").kernel().is_some());
}

#[test]
fn an_array_in_a_tuple_is_updated() -> cinn_jit::Result<()> {
    let fill = function("def fill(pair, dtype): pair[0][:] = dtype(pair[1])");
    let (mut x, pair) = ([0f32; 2], inputs![Input::output(0), 2.5]);
    fill.call_mut(&inputs![Input::tuple(&pair), DType::I32], &[], &mut outputs![&mut x])?;
    assert_eq!(x, [2.0; 2]);
    Ok(())
}

#[test]
fn only_a_function_takes_what_is_no_data() -> cinn_jit::Result<()> {
    let texts = ["def k(x: f32): return x", "def k(x: f32[n]):\n  while x[0] > 0: x = x - 1\n  return x"];
    for input in inputs!["wrap", DType::F32, Input::NONE, Input::tuple(&[])] {
        for text in texts {
            let error = cinn_jit::compile(text)?.call(&[input]).unwrap_err();
            assert!(error.message().contains("only a `Function`"), "{error}");
        }
        assert!(cinn_jit::eval!("x", x = input).unwrap_err().message().contains("only a `Function`"));
    }
    Ok(())
}
