//! A kernel keeps its plan when only a length changes. Nothing of the last call may show in the next.

use cinn_jit::{Backend, Compiler, DType, ErrorKind, Input, Isa, Kernel, Options, Output, Tensor, TensorView};

/// Up, down, past one vector and one block, to 1 and 0, and back.
const LENGTHS: [usize; 19] = [1000, 1000, 901, 1100, 33, 32, 31, 64, 7, 1, 500, 500, 0, 77, 77, 70_001, 64, 64, 2049];

fn kernels(source: &str) -> (Kernel, Vec<Kernel>) {
    let compile = |options| Compiler::new().with_options(options).compile(source).unwrap();
    let isas = Isa::ALL.iter().filter(|isa| isa.is_available());
    (
        compile(Options::default().backend(Backend::Interp)),
        isas.map(|&isa| compile(Options::default().isa(isa))).collect(),
    )
}

fn arguments(kernel: &Kernel, length: usize) -> Vec<Tensor> {
    let argument = |(place, param): (usize, &cinn_jit::Parameter)| {
        let shape = Vec::from_iter(param.shape().iter().map(|dim| dim.to_string().parse().unwrap_or(length)));
        Tensor::from_fn(param.dtype(), &shape, |at| (((at + length) * 7 + place) as i64 % 11).into()).unwrap()
    };
    kernel.params().iter().enumerate().map(argument).collect()
}

#[test]
fn a_changed_length_gives_the_right_answer() {
    for source in [
        "def k(a: i64[n], b: i64[n]): return a * b + 1",
        "def k(a: u8[n], b: u8[m], s: u8): return maximum(a, b) + s, a > b",
        "def k(a: f32[n, 3], b: f32[n, 3]): return a * b",
        "def k(a: f32[n, 3], b: f32[3]): return a * b",
        "def k(a: f32[n, 19], b: f32[19], c: f32[n, 1]): return a * b - c",
        "def k(a: i64[n], b: i64[40]): return a[:, None] * b[::-1]",
        "def k(a: u8[n, 4], b: u8[4]): return a[:, ::-1] + b, a[:, 1] + b[2]",
        "def k(a: f32[n, 32]): return a[:, :1] + a[:, 16:]",
        "def k(a: i64[n, 32], b: i64[32]): return sum(a * b)",
        "def k(a: f32[n], b: f32[1]): return a * b + n",
        "def k(a: f32[n], unused: f32[n]): return a + arange(n)",
        "def k(a: f32[n], unused: f32[n]): return a[::-1] + 1",
        "def k(a: f32[n], b: f32[n]): return sum(a * b), a - b",
        "def k(a: i16[n]): return sum(a), any(a > 9)",
    ] {
        let (reference, kernels) = kernels(source);
        for (kernel, length) in kernels.iter().flat_map(|kernel| LENGTHS.map(|length| (kernel, length))) {
            let given = arguments(kernel, length);
            let given = Vec::from_iter(given.iter().map(Input::from));
            assert!(kernel.call(&given).unwrap() == reference.call(&given).unwrap(), "{source} at {length}");
        }
    }
}

#[test]
fn an_update_in_place_may_change_its_length() {
    let (reference, kernels) = kernels("def k(a: i32[n], b: i32[n]): return a * 3 + b");
    for (kernel, length) in kernels.iter().flat_map(|kernel| LENGTHS.map(|length| (kernel, length))) {
        let [mut a, b] = arguments(kernel, length).try_into().unwrap();
        let wanted = reference.call(&[(&a).into(), (&b).into()]).unwrap();
        kernel.call_into(&[Input::output(0), (&b).into()], &mut [(&mut a).into()]).unwrap();
        assert!(a == wanted[0], "at {length}");
    }
}

#[test]
fn a_changed_length_is_checked_like_a_first_one() {
    let data = Vec::from_iter(0..400i64);
    for kernel in kernels("def k(a: i64[n], b: i64[m], unused: i64[n]): return a + b").1 {
        let call = |lengths: [usize; 4], stride: isize| {
            let mut result = vec![-1i64; lengths[3]];
            let view = |at: usize| TensorView::strided(&data, 0, &[lengths[at]], &[stride]).unwrap().into();
            kernel.call_into(&[view(0), view(1), view(2)], &mut [Output::from(&mut result)]).map(|()| result)
        };
        for wrong in 0..4 {
            assert!((0..2).all(|_| call([100; 4], 1).is_ok()));
            let lengths = std::array::from_fn(|at| if at == wrong { 100 } else { 90 });
            assert_eq!(call(lengths, 1).unwrap_err().kind(), ErrorKind::Argument, "{lengths:?}");
            assert_eq!(call([90; 4], 1).unwrap(), Vec::from_iter((0..90).map(|at| 2 * at)));
            assert_eq!(call([80; 4], 3).unwrap(), Vec::from_iter((0..80).map(|at| 6 * at)));
        }
    }
    for kernel in kernels("def k(a: u8[n]): return a + u8(1), a.reshape(-1, 4)[:, 0]").1 {
        let call = |length: usize| kernel.call(&[(&vec![0u8; length]).into()]);
        assert!(call(100).is_ok() && call(100).is_ok() && call(101).is_err());
        assert_eq!(call(104).unwrap()[1], Tensor::zeros(DType::U8, &[26]).unwrap());
    }
}
