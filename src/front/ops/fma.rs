//! `a * b + c` with one rounding, whether or not the CPU has an instruction for it.

use half::{bf16, f16};

use super::loops::no_loop;
use super::{Definition, typing};
use crate::base::error::Result;
use crate::base::tensor::{DType, Element, Scalar, TensorView, TensorViewMut};
use crate::cinn::registry::RuntimeSymbols;
use crate::ir::graph::OpPatternKind::Broadcast;
use crate::ir::lane::{Lane, Ty};

pub(super) static OPS: &[Definition] =
    &[Definition::new("fma", Broadcast, &["a", "b", "c"], "a * b + c, as a float that is rounded once", typing::float)
        .keywords(&["dtype"])
        .accepts(|inputs, result| inputs == [result; 3] && result.is_float())
        .exact(1, |x, types| lanes(x[0], x[1], x[2], types.output), reference)];

const HOST_F64: &str = "cinn_fma_f64";

fn lanes<'a>(a: Lane<'a>, b: Lane<'a>, c: Lane<'a>, dtype: DType) -> Lane<'a> {
    if a.lanes.features.fma && !dtype.is_half() {
        return a.mul_add(b, c);
    }
    if dtype == DType::F64 {
        return a.lanes.call(HOST_F64, &[a, b, c], Ty::F64);
    }
    // In f64 the product is exact. The sum is rounded to odd, so that the second rounding sees what the first dropped.
    let (product, c) = (a.convert(Ty::F64) * b.convert(Ty::F64), c.convert(Ty::F64));
    let sum = product + c;
    let taken = sum - product;
    let dropped = (product - (sum - taken)) + (c - taken);
    let odd = (sum.to_bits() + (dropped ^ sum).to_bits().sar(63)) | 1;
    dropped.abs().gt(0.0).select(odd.as_float(), sum).cast(DType::F64, dtype)
}

fn reference(inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
    fn each<T: Element>(inputs: &[TensorView<'_>], results: &mut [T], fma: impl Fn(T, T, T) -> T) -> Result<()> {
        let (a, b, c) = (inputs[0].as_slice()?, inputs[1].as_slice()?, inputs[2].as_slice()?);
        results.iter_mut().enumerate().for_each(|(at, result)| *result = fma(a[at], b[at], c[at]));
        Ok(())
    }
    match inputs[0].dtype() {
        DType::F16 => each(inputs, output.as_mut_slice()?, of_halves::<f16>),
        DType::BF16 => each(inputs, output.as_mut_slice()?, of_halves::<bf16>),
        DType::F32 => each(inputs, output.as_mut_slice()?, libm::fmaf),
        DType::F64 => each(inputs, output.as_mut_slice()?, libm::fma),
        dtype => Err(no_loop(dtype)),
    }
}

/// A term that is too small to change the sum in `f64` can still break a tie, so it is raised until it does.
fn of_halves<Half: Element + Into<f64>>(a: Half, b: Half, c: Half) -> Half {
    let (product, c): (f64, f64) = (a.into() * b.into(), c.into());
    let least = product.abs() * 2f64.powi(-30);
    let term = if c != 0.0 && c.abs() < least { least.copysign(c) } else { c };
    let sum = if product.is_finite() { product + term } else { product + c };
    Scalar::from_f64(Half::DTYPE, sum).get().unwrap_or_default()
}

pub(super) fn register_symbols(symbols: &RuntimeSymbols) -> Result<()> {
    extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
        libm::fma(a, b, c)
    }
    symbols.register_fn(HOST_F64, fma as extern "C" fn(f64, f64, f64) -> f64)
}
