//! Three ways to add an op, each checked with the test kit: `cargo run --example own_op`.

use cinn_jit::OpPatternKind::{ElementWise, NonFusible, Reduction};
use cinn_jit::testkit::Check;
use cinn_jit::{CinnValuePack, DType, Expr, KernelFrame, KernelRegistry, Result, RuntimeSymbols, eval, register_op};

/// An expansion is written in other ops, so it serves every dtype, and fuses and vectorises as they do.
fn hard_swish(args: &CinnValuePack) -> Result<CinnValuePack> {
    let x: Expr = args.get(0)?.get()?;
    CinnValuePack::make([&x * (&x + 3).maximum(0).minimum(6) / 6])
}

/// A symbol may do anything that is pure. It fuses, but is called once for each element.
extern "C" fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A host kernel sees whole tensors, and never fuses. This one is a running average along the last axis.
fn smooth(frame: &mut KernelFrame<'_>) -> Result<()> {
    let (x, alpha) = (frame.arg(0)?, frame.attr::<f64>("alpha")? as f32);
    let width = x.shape().last().map_or(1, |&width| width.max(1));
    for (row, averages) in x.as_slice::<f32>()?.chunks(width).zip(frame.result(0)?.as_mut_slice()?.chunks_mut(width)) {
        let mut average = row[0];
        for (value, slot) in row.iter().zip(averages) {
            average += alpha * (value - average);
            *slot = average;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    register_op!("hard_swish", set_pattern(ElementWise), set_expansion(hard_swish))?;
    assert_eq!(eval!("hard_swish(x)", x = &[-4f32, 1.5, 4.0])?.as_slice::<f32>()?, [0.0, 1.125, 4.0]);
    Check::op("hard_swish", &[DType::F16]).assert();
    Check::new("def k(x: f32[rows, n]): return max(hard_swish(x), axis=1)").groups([Reduction]).assert();

    RuntimeSymbols::global().register_fn("gcd_u64", gcd as extern "C" fn(u64, u64) -> u64)?;
    register_op!("gcd", set_num_inputs(2), set_pattern(ElementWise), set_symbol("gcd_u64"))?;
    assert_eq!(eval!("gcd(x, 12)", x = &[18u64, 35, 0])?.as_slice::<u64>()?, [6, 1, 12]);
    Check::op("gcd", &[DType::U64, DType::U64]).assert();

    KernelRegistry::global().add_kernel("smooth_f32", smooth)?;
    register_op!("smooth", set_host_kernel("smooth_f32", |args, _| Ok(vec![(DType::F32, args[0].shape()?)])))?;
    assert_eq!(eval!("smooth(x, alpha=0.5)", x = &[8f32, 0.0, 2.0])?.as_slice::<f32>()?, [8.0, 4.0, 3.0]);
    Check::new("def k(x: f32[rows, n]): return smooth(x, alpha=0.25)").groups([NonFusible]).assert();
    Ok(())
}
