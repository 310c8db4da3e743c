//! Making complex numbers and taking them apart. The ops on them are in `library/complex.cinn`.

use super::host::call_function;
use super::power::by_squaring;
use super::{Definition, typing};
use crate::base::error::Result;
use crate::base::tensor::{DType, TensorView, TensorViewMut};
use crate::front::builder::{Call, Expr, common_dtype};
use crate::ir::graph::OpPatternKind::{Broadcast, ElementWise, NonFusible};

pub(super) static OPS: &[Definition] = &[
    Definition::new("real", ElementWise, &["val"], "The real part", |call| match call.operand("val")? {
        z if z.element().is_complex() => call.builder.part(&z, 0),
        x => real_part(call, x),
    }),
    Definition::new("imag", ElementWise, &["val"], "The imaginary part", |call| match call.operand("val")? {
        z if z.element().is_complex() => call.builder.part(&z, 1),
        x => real_part(call, call.builder.op("zeros_like", [&x])?.weakened(x.is_weak())),
    }),
    Definition::new("conjugate", ElementWise, &["x"], "The complex conjugate", |call| match call.operand("x")? {
        z if z.element().is_complex() => {
            let conjugate =
                call.complex(&call.builder.part(&z, 0)?, &call.builder.op("negative", [&call.builder.part(&z, 1)?])?)?;
            Ok(conjugate.weakened(z.is_weak()))
        }
        x => call.builder.cast(&x, typing::bool_as_i8(x.element())),
    })
    .aliases(&["conj"]),
    Definition::new(
        "complex",
        Broadcast,
        &["real"],
        "real + imag * 1j: Python's complex of two numbers, and complex64 only of tensors of f32 or narrower floats",
        complex,
    )
    .optional(&["imag"]),
    Definition::new("_paired", Broadcast, &["real", "imag"], "", |call| paired(call, &call.operands()?)),
    Definition::new("_running_products", NonFusible, &["pairs"], "", |call| {
        let pairs = call.builder.cast(&call.tensor("pairs")?, DType::F64)?;
        call_function(call, std::slice::from_ref(&pairs), (DType::F64, pairs.sizes()), running_products)
    }),
];

/// The parts of a Python bool are ints.
fn real_part(call: &Call<'_>, x: Expr) -> Result<Expr> {
    let is_pythons_bool = x.is_weak() && x.element() == DType::Bool;
    if is_pythons_bool { call.builder.operator("positive", &[x]) } else { Ok(x) }
}

fn complex(call: &Call<'_>) -> Result<Expr> {
    let parts = [call.operand("real")?, call.value(call.get("imag").unwrap_or(&0.into()))?];
    let is_number = parts.iter().all(|part| part.rank() == 0);
    let z = match parts.iter().find(|part| part.element().is_complex()) {
        Some(z) if call.get("imag").is_some() => return Err(call.needs("two real parts", &z.into())),
        Some(z) => call.builder.cast(z, if is_number { DType::C128 } else { z.element() })?,
        None if is_number => {
            call.complex(&call.builder.cast(&parts[0], DType::F64)?, &call.builder.cast(&parts[1], DType::F64)?)?
        }
        None => paired(call, &parts)?,
    };
    Ok(z.weakened(is_number))
}

fn paired(call: &Call<'_>, parts: &[Expr]) -> Result<Expr> {
    let common = common_dtype(parts);
    let dtype = if common.is_float() { typing::working(common) } else { DType::F64 };
    let z = call.complex(&call.builder.cast(&parts[0], dtype)?, &call.builder.cast(&parts[1], dtype)?)?;
    Ok(z.weakened(parts.iter().all(Expr::is_weak)))
}

/// As in NumPy, a small whole power is a product.
pub(super) fn power(call: &Call<'_>, operands: &[Expr]) -> Result<Expr> {
    let dtype = common_dtype(operands);
    let z = call.builder.cast(&operands[0], dtype)?;
    let product = |exponent: f64| by_squaring(z.clone(), exponent.abs() as u64, |a, b| a * b);
    match operands[1].as_float() {
        Some(0.0) => z.apply("ones_like"),
        Some(0.5) => z.apply("sqrt"),
        Some(exponent @ 1.0..100.0) if exponent.fract() == 0.0 => product(exponent),
        Some(exponent @ -99.0..0.0) if exponent.fract() == 0.0 => 1 / product(exponent),
        _ => {
            return call.builder.call_op("_complex_power", &[z.into(), call.builder.cast(&operands[1], dtype)?.into()]);
        }
    }
    .checked()
}

/// Along the second last axis of a tensor whose last has the two parts.
fn running_products(inputs: &[TensorView<'_>], result: &mut TensorViewMut<'_>) -> Result<()> {
    let len = inputs[0].shape().iter().nth_back(1).map_or(1, |&len| len.max(1));
    result.assign(inputs[0])?;
    for line in result.as_mut_slice::<f64>()?.as_chunks_mut().0.chunks_exact_mut(len) {
        for at in 1..len {
            let ([a, b], [c, d]) = (line[at - 1], line[at]);
            line[at] = [a * c - b * d, a * d + b * c];
        }
    }
    Ok(())
}
