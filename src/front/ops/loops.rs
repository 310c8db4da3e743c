//! The typed loops of the references. They are plain enough for the Rust compiler to vectorise.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::base::error::{Error, Result, error};
use crate::base::tensor::{DType, Element, TensorView, TensorViewMut};
use crate::ir::graph::Reference;

#[inline]
pub(super) fn unary<T: Element, U: Element>(
    inputs: &[TensorView<'_>],
    output: &mut TensorViewMut<'_>,
    op: impl Fn(T) -> U,
) -> Result<()> {
    for (result, &x) in output.as_mut_slice()?.iter_mut().zip(inputs[0].as_slice()?) {
        *result = op(x);
    }
    Ok(())
}

#[inline]
pub(super) fn binary<T: Element, U: Element>(
    inputs: &[TensorView<'_>],
    output: &mut TensorViewMut<'_>,
    op: impl Fn(T, T) -> U,
) -> Result<()> {
    for ((result, &a), &b) in output.as_mut_slice()?.iter_mut().zip(inputs[0].as_slice()?).zip(inputs[1].as_slice()?) {
        *result = op(a, b);
    }
    Ok(())
}

/// Runs a reference on one or two inputs of half floats: a block at a time, in `f32`, and rounding once.
pub(super) fn in_f32(reference: Reference, inputs: &[TensorView<'_>], output: &mut TensorViewMut<'_>) -> Result<()> {
    const BLOCK: usize = 1024;
    let (len, dtype) = (inputs[0].len(), output.view().dtype());
    let (mut blocks, mut results) = ([[0f32; BLOCK]; 2], [0f32; BLOCK]);
    for start in (0..len).step_by(BLOCK) {
        let (range, count) = (start..len.min(start + BLOCK), BLOCK.min(len - start));
        for (input, block) in inputs.iter().zip(&mut blocks) {
            match input.dtype() {
                DType::F16 => input.as_slice::<f16>()?[range.clone()].convert_to_f32_slice(&mut block[..count]),
                _ => input.as_slice::<bf16>()?[range.clone()].convert_to_f32_slice(&mut block[..count]),
            }
        }
        let wide = [TensorView::new(&blocks[0][..count], &[count])?, TensorView::new(&blocks[1][..count], &[count])?];
        let (wide, results) = (&wide[..inputs.len()], &mut results[..count]);
        if !dtype.is_half() {
            crate::base::tensor::with_element!(dtype, T => {
                reference(wide, &mut TensorViewMut::new(&mut output.as_mut_slice::<T>()?[range], &[count])?)?;
            });
            continue;
        }
        reference(wide, &mut TensorViewMut::new(results, &[count])?)?;
        match dtype {
            DType::F16 => output.as_mut_slice::<f16>()?[range].convert_from_f32_slice(results),
            _ => output.as_mut_slice::<bf16>()?[range].convert_from_f32_slice(results),
        }
    }
    Ok(())
}

pub(super) fn no_loop(dtype: DType) -> Error {
    error!(Internal, "an op's rule let {dtype} through, but its reference has no loop for it")
}

/// A [`Reference`], from the operands' names and a formula for each class of dtypes. In a formula, `T` is their type.
///
/// The classes are `f32`, `f64`, `floats`, `signed`, `unsigned`, `integers`, `bools` and `all`. The half floats use the
/// formula for `f32`.
macro_rules! reference {
    ($operands:tt $($class:ident => $formula:expr),+ $(,)?) => {{
        #[allow(unused_variables, reason = "one list of operands serves every formula")]
        #[allow(clippy::bool_comparison, clippy::unnecessary_cast, reason = "one formula serves several types")]
        fn reference(
            inputs: &[$crate::base::tensor::TensorView<'_>],
            output: &mut $crate::base::tensor::TensorViewMut<'_>,
        ) -> $crate::base::error::Result<()> {
            let dtype = inputs[0].dtype();
            $(reference!(@class $class (dtype inputs output $operands $formula));)+
            if dtype.is_half() {
                return $crate::front::ops::loops::in_f32(reference, inputs, output);
            }
            Err($crate::front::ops::loops::no_loop(dtype))
        }
        reference
    }};
    (@class floats $rest:tt) => { reference!(@types $rest f32 f64) };
    (@class signed $rest:tt) => { reference!(@types $rest i8 i16 i32 i64) };
    (@class unsigned $rest:tt) => { reference!(@types $rest u8 u16 u32 u64) };
    (@class integers $rest:tt) => { reference!(@types $rest i8 i16 i32 i64 u8 u16 u32 u64) };
    (@class bools $rest:tt) => { reference!(@types $rest bool) };
    (@class all $rest:tt) => { reference!(@types $rest f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool) };
    (@class $type:ident $rest:tt) => { reference!(@types $rest $type) };
    (@types ($dtype:ident $inputs:ident $output:ident $operands:tt $formula:expr) $($type:ident)+) => {$(
        if $dtype == <$type as $crate::base::tensor::Element>::DTYPE {
            type T = $type;
            return reference!(@loop $inputs $output $operands $formula);
        }
    )+};
    (@loop $inputs:ident $output:ident ($x:ident) $formula:expr) => {
        $crate::front::ops::loops::unary($inputs, $output, |$x: T| $formula)
    };
    (@loop $inputs:ident $output:ident ($a:ident, $b:ident) $formula:expr) => {
        $crate::front::ops::loops::binary($inputs, $output, |$a: T, $b: T| $formula)
    };
}

pub(super) use reference;
