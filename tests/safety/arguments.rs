//! A call that fails says why, and leaves the kernel fit for the next.

use cinn_jit::DType::{F32, F64, I32};
use cinn_jit::{DType, ErrorKind, KernelRegistry, OpRegistry, Operator, Output, Tensor};

use crate::support::{compilers, inputs, interpreter, kernels, whole};

type Types<'a> = &'a [(DType, &'a [usize])];

#[test]
fn a_wrong_argument_is_named_and_nothing_is_written() {
    let source = "def affine(x: f32[rows, n], bias: f32[n], rgb: i32[3], by: f32): return x * by + bias, rgb + 1";
    let (x, bias, rgb, by) = ((F32, &[2, 5][..]), (F32, &[5][..]), (I32, &[3][..]), (F32, &[][..]));
    let cases: &[(Types, Types, &[&str])] = &[
        (&[x, bias, rgb], &[x, rgb], &["`affine` takes 4 inputs (x, bias, rgb, by)", "got 3"]),
        (&[x, bias, rgb, by, by], &[x, rgb], &["takes 4 inputs", "got 5"]),
        (&[x, (F64, &[5]), rgb, by], &[x, rgb], &["`bias` must be f32[n]", "got f64[5]"]),
        (&[x, bias, rgb, (F64, &[])], &[x, rgb], &["`by` must be a scalar of f32", "got a scalar of f64"]),
        (&[(F32, &[10]), bias, rgb, by], &[x, rgb], &["`x` must be f32[rows, n]", "got f32[10]", "rank 1, not 2"]),
        (&[x, bias, rgb, (F32, &[1])], &[x, rgb], &["`by` must be a scalar", "got f32[1]"]),
        (&[x, (F32, &[1]), rgb, by], &[x, rgb], &["`bias` must be f32[n]", "got f32[1]", "`x` has set n to 5"]),
        (&[x, bias, (I32, &[4]), by], &[x, rgb], &["`rgb` must be i32[3]", "got i32[4]"]),
        (&[x, bias, rgb, by], &[x], &["gives 2 outputs", "room for 1"]),
        (&[x, bias, rgb, by], &[x, (F32, &[3])], &["output 1 must be i32[3]", "got f32[3]"]),
        (&[x, bias, rgb, by], &[(F32, &[5, 2]), rgb], &["output 0 must be f32[2, 5]", "got f32[5, 2]"]),
    ];
    let make = |types: Types| Vec::from_iter(types.iter().map(|&(dtype, shape)| whole(dtype, shape)));
    let good = make(&[x, bias, rgb, by]);
    for kernel in kernels(source).into_iter().chain([interpreter().compile(source).unwrap()]) {
        let wanted = kernel.call(&inputs(&good)).unwrap();
        for &(given, results, phrases) in cases {
            let mut tensors = make(results);
            let mut outputs = Vec::from_iter(tensors.iter_mut().map(Output::from));
            let error = kernel.call_into(&inputs(&make(given)), &mut outputs).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(phrases.iter().all(|phrase| error.message().contains(phrase)), "{error}");
            assert_eq!(tensors, make(results), "{error}");
            assert_eq!(kernel.call(&inputs(&good)).unwrap(), wanted);
        }
    }
}

#[test]
fn sizes_that_only_a_later_group_compares_are_checked_before_the_first_writes() {
    for kernel in kernels("def k(x: f32[n], y: f32[m]): return x + 1, sort(x) + y") {
        let (mut first, mut second) = ([9f32; 3], [9f32; 3]);
        let outputs = &mut [(&mut first).into(), (&mut second).into()];
        let error = kernel.call_into(&[(&[0f32; 3]).into(), (&[0f32; 4]).into()], outputs).unwrap_err();
        assert!(error.message().contains('3') && error.message().contains('4'), "{error}");
        assert_eq!([first, second], [[9.0; 3]; 2]);
    }
}

#[test]
fn a_host_kernel_may_fail_or_panic() {
    for compiler in compilers().chain([interpreter()]) {
        let (ops, host) = (OpRegistry::with_builtins(), KernelRegistry::new());
        host.add_kernel("moody", |frame| {
            match frame.arg(0)?.as_slice::<i32>()?[0] {
                1 => return Err(cinn_jit::Error::new(ErrorKind::Host, "it refused")),
                2 => frame.report_error("it complained"),
                3 => panic!("it blew up"),
                value => frame.result(0)?.as_mut_slice()?[0] = value,
            }
            Ok(())
        })
        .unwrap();
        let op = Operator::new("moody").set_host_kernel("moody", |args, _| Ok(vec![(I32, args[0].shape()?)]));
        ops.register(op).unwrap();
        let kernel = compiler.with_ops(ops).with_kernels(host).compile("def k(x: i32[n]): return moody(x + 1) * 2");
        let call = |value: i32| kernel.as_ref().unwrap().call(&[(&[value]).into()]);
        for (value, cause) in [(0, "it refused"), (1, "it complained"), (2, "it blew up")] {
            let error = call(value).unwrap_err();
            assert!(error.kind() == ErrorKind::Host && error.message().contains(cause), "{error:?}");
            assert_eq!(call(20).unwrap(), [Tensor::from(vec![42])]);
        }
    }
}
