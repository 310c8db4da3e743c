//! Registers an op, tests its fusion, benchmarks it and calls it with packed values: `cargo run --release --example own_op`.

use cinn_jit::OpPatternKind::{ElementWise, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{Buffers, DType, Expr, Result, TensorView, TensorViewMut, inputs, register_op};

/// It is written in other ops, so it serves every dtype, and fuses and vectorises as they do.
fn hard_swish(args: &[Expr]) -> Expr {
    let x = &args[0];
    x * (x + 3).maximum(0).minimum(6) / 6
}

const PEAKS: &str = "def peaks(x: f32[rows, n], gain: f32): return max(hard_swish(x * gain), axis=1)";

fn main() -> Result<()> {
    register_op!("hard_swish", set_pattern(ElementWise), set_formula(hard_swish))?;

    Check::op("hard_swish", &[DType::F32]).behaves_exactly_as(ElementWise).groups([ElementWise]).assert();
    Check::new(PEAKS).groups([Reduction]).assert();

    let (peaks, large) = (cinn_jit::compile(PEAKS)?, vec![0.5f32; 256 * 256]);
    println!("{}", peaks.bench(&inputs![TensorView::new(&large, &[256, 256])?, 2f32])?);

    let (x, mut y, mut buffers) = ([-2f32, 0.75, 2.0, 0.0], [0f32; 2], Buffers::default());
    let input = buffers.lend(TensorView::new(&x, &[2, 2])?)?;
    let output = buffers.lend_mut(TensorViewMut::new(&mut y, &[2])?)?;
    peaks.call_packed(&mut buffers, &[input, 2f32.into(), output])?;
    assert_eq!(y, [1.125, 4.0]);
    Ok(())
}
