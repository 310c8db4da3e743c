//! Casts, which keep the value, and views, which keep the bits.

use super::Definition;
use super::create::array_of;
use super::loops::{in_f32, reference, unary};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Element, Scalar, TensorView, TensorViewMut, with_element};
use crate::front::builder::{Arg, Call, Expr};
use crate::ir::graph::{Form, Leeway, OpPatternKind::ElementWise};

pub(super) static OPS: &[Definition] = &[
    Definition::new("astype", ElementWise, &["x", "dtype"], "Converts to a dtype; floats saturate to integers", astype)
        .aliases(&["cast"])
        .keywords(&["copy"])
        .accepts(|inputs, _| inputs.len() == 1)
        .exact(1, |x, types| x[0].cast(types.inputs[0], types.output), convert),
    Definition::new("view", ElementWise, &["x", "dtype"], "The same bits, as another dtype of the same width", view)
        .aliases(&["bitcast_convert"])
        .accepts(|inputs, result| matches!(inputs, [x] if x.size() == result.size()))
        .exact(0, |x, types| x[0].reinterpret(types.inputs[0], types.output), reinterpret)
        .leeway(Leeway::ReadsNanBits),
];

fn target(call: &Call<'_>) -> Result<DType> {
    let Some(dtype) = call.dtype()? else { bail!(Type, "`{}` needs a dtype", call.name()) };
    Ok(dtype)
}

fn astype(call: &Call<'_>) -> Result<Expr> {
    let (x, dtype) = (call.required("x")?, target(call)?);
    // Each number of a list goes straight to the dtype, since their common one may not hold them all.
    let x = if let Arg::Tuple(_) = x { array_of(call, x)? } else { call.value(x)? };
    if x.is_weak() || x.element() == dtype || x.element().is_complex() != dtype.is_complex() {
        return call.builder.cast(&x, dtype);
    }
    call.elementwise(Form::Map, &[x], dtype)
}

fn view(call: &Call<'_>) -> Result<Expr> {
    let (x, dtype) = (call.tensor("x")?, target(call)?);
    if x.element().size() != dtype.size() {
        bail!(Type, "`view` needs dtypes of one width, not {} and {dtype}", x.element());
    }
    if x.element() == dtype { Ok(x) } else { call.elementwise(Form::Map, &[x], dtype) }
}

/// Rust's `as` wraps, saturates and rounds just as the kernel language does.
fn convert(inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
    macro_rules! to {
        ($type:ty) => {
            reference!((x) floats => x as $type, integers => x as $type, bools => u8::from(x) as $type)
        };
    }
    let reference = match output.view().dtype() {
        _ if inputs[0].dtype().is_half() => return in_f32(convert, inputs, output),
        DType::Bool => reference!((x) all => x != T::default()),
        DType::I8 => to!(i8),
        DType::I16 => to!(i16),
        DType::I32 => to!(i32),
        DType::I64 => to!(i64),
        DType::U8 => to!(u8),
        DType::U16 => to!(u16),
        DType::U32 => to!(u32),
        DType::U64 => to!(u64),
        DType::F32 => to!(f32),
        DType::F64 => to!(f64),
        DType::F16 if inputs[0].dtype() == DType::F32 => return unary(inputs, output, half::f16::from_f32),
        DType::BF16 if inputs[0].dtype() == DType::F32 => return unary(inputs, output, half::bf16::from_f32),
        DType::F16 => reference!((x) all => rounded_once::<half::f16>(x.into())),
        DType::BF16 => reference!((x) all => rounded_once::<half::bf16>(x.into())),
        DType::C64 | DType::C128 => bail!(Internal, "a complex value was not split"),
    };
    reference(inputs, output)
}

fn rounded_once<Half: Element>(value: Scalar) -> Half {
    value.cast(Half::DTYPE).get().unwrap_or_default()
}

fn reinterpret(inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
    fn copy<T: Element, U: Element>(inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
        if const { size_of::<T>() == size_of::<U>() } {
            return unary(inputs, output, |x: T| U::from_raw(x.to_raw()));
        }
        bail!(Internal, "a view between dtypes of different widths")
    }
    with_element!(inputs[0].dtype(), T => with_element!(output.view().dtype(), U => copy::<T, U>(inputs, output)))
}
