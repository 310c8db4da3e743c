//! Complex numbers from Rust. The Python tests compare their values with NumPy's.

use cinn_jit::testkit::Check;
use cinn_jit::{DType, Input, Result, Scalar, TensorView, TensorViewMut, compile, inputs, outputs};

#[test]
fn pairs_of_floats_are_passed_where_they_lie() -> Result<()> {
    let kernel = compile("def k(z: complex64[n], w: complex64): return z[::-1] * w")?;
    assert_eq!((kernel.params()[0].dtype(), kernel.output_dtypes()), (DType::C64, &[DType::C64][..]));
    let (mut pairs, w) = ([1f32, 2.0, 3.0, 4.0], Scalar::complex(0.0, 1.0).cast(DType::C64));
    let z = TensorView::new(&pairs, &[2, 2])?;
    assert!(kernel.call(&inputs![z, w]).unwrap_err().message().contains("complex64[n]"));
    assert_eq!(kernel.output_shapes(&inputs![z.as_complex()?, w])?, [[2]]);
    assert_eq!(kernel.call(&inputs![z.as_complex()?, w])?[0].to_string(), "[-4.+3.j -2.+1.j]");

    let in_place = TensorViewMut::new(&mut pairs, &[2, 2])?.into_complex()?;
    kernel.call_into(&inputs![Input::output(0), w], &mut outputs![in_place])?;
    assert_eq!(pairs, [-4.0, 3.0, -2.0, 1.0]);
    assert!(TensorView::strided(&pairs, 0, &[2, 2], &[1, 2])?.as_complex().is_err());
    Ok(())
}

#[test]
fn compiled_code_agrees_with_the_interpreter() {
    for body in ["z * conj(z[::-1]) + x", "z / x, abs(z)", "z[x > 0], cumsum(z)", "where(x > 0, z, 2j), sum(z)"] {
        Check::new(&format!("def k(z: complex128[n], x: f64[n]): return {body}")).run().unwrap();
    }
}
