//! `np.fft.fft` from the crate `rustfft`, as a host kernel and a def around it: `cargo run --example fft`.

use cinn_jit::{DType, KernelFrame, KernelRegistry, OpRegistry, Operator, Result, eval};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

fn dft(frame: &mut KernelFrame<'_>) -> Result<()> {
    let mut values = Vec::from_iter(frame.arg(0)?.as_slice::<f64>()?.iter().map(|&x| Complex::from(x)));
    FftPlanner::new().plan_fft_forward(values.len()).process(&mut values);
    frame.result(0)?.as_mut_slice()?.iter_mut().zip(&values).for_each(|(part, z)| *part = z.re);
    frame.result(1)?.as_mut_slice()?.iter_mut().zip(&values).for_each(|(part, z)| *part = z.im);
    Ok(())
}

fn main() -> Result<()> {
    let ops = OpRegistry::global();
    KernelRegistry::global().add_kernel("dft", dft)?;
    ops.register(Operator::new("dft").set_host_kernel("dft", |args, _| Ok(vec![(DType::F64, args[0].shape()?); 2])))?;
    // The name is the function's path, without `numpy.`.
    ops.register(Operator::new("fft.fft").set_def("def fft(x): return complex(*dft(f64(x)))")?)?;

    let spectrum = eval!("abs(np.fft.fft(x))", x = &[1f32, 0.0, -1.0, 0.0])?;
    assert_eq!(spectrum.as_slice::<f64>()?, [0.0, 2.0, 0.0, 2.0]);
    Ok(())
}
