//! Cases that broke a law, cut down so that they outlive any change to the generator.

use cinn_jit::{Backend, Dim, Input, Options, Tensor};

use crate::laws::{available_isas, compare, compile};

/// Holds the JIT to the interpreter on row-major inputs, whose sizes `m`, `n` and `k` are given in that order.
#[track_caller]
pub fn agrees(source: &str, sizes: &[usize]) {
    agrees_on(source, sizes, |_, at| at as i64 * 7 % 11);
}

/// The same, with `element(parameter, place)` as the data.
#[track_caller]
pub fn agrees_on(source: &str, sizes: &[usize], element: impl Fn(usize, usize) -> i64) {
    let reference = compile(source, &Options::default().backend(Backend::Interp)).unwrap();
    let length = |dim: &Dim| match dim {
        Dim::Fixed(length) => *length,
        _ => sizes["mnk".find(&dim.to_string()).unwrap()],
    };
    let tensors = Vec::from_iter(reference.params().iter().enumerate().map(|(index, param)| {
        let shape = Vec::from_iter(param.shape().iter().map(length));
        Tensor::from_fn(param.dtype(), &shape, |at| element(index, at).into()).unwrap()
    }));
    let inputs = Vec::from_iter(tensors.iter().map(Input::from));
    let wanted = reference.call(&inputs).unwrap();
    for isa in available_isas() {
        let found = compile(source, &Options::default().isa(isa)).unwrap().call(&inputs).unwrap();
        assert_eq!(compare(&found, &wanted, false), Ok(()), "{isa}: {source} at {sizes:?}");
    }
}

#[test]
fn a_sum_over_an_empty_axis_along_which_an_operand_is_transposed() {
    agrees("def k(x: f32[m, n], y: f32[n, m]): return sum(x[:n - 20] + y.T[:n - 20])", &[30, 20]);
    agrees("def k(x: f32[m, n], y: f32[n, m]): return sum(x + y.T)", &[0, 20]);
}

#[test]
fn a_batch_of_products_that_is_read_in_pieces() {
    for body in ["roll(a @ b, 1, 0)", "roll(a @ b, 1, 1)", "roll(a @ b, 1, 2) + 1", "a @ b + pad(a @ b, 1)[2:, 2:, 2:]"]
    {
        for sizes in [[3, 4, 5], [0, 4, 5]] {
            agrees(&format!("def k(a: f32[m, n, k], b: f32[k, k]): return {body}"), &sizes);
        }
    }
}
