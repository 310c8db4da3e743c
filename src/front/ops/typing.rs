//! The type rules that ufuncs share. Each casts the operands to one dtype, and applies the op's lane code.

use smallvec::SmallVec;

use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Call, Expr, common_dtype, common_float};
use crate::ir::graph::Form;

/// Applies the op to `operands`, in the dtype `input`.
pub(super) fn map(call: &Call<'_>, operands: &[Expr], input: DType, output: DType) -> Result<Expr> {
    if let Some(wanted) = call.dtype()?.filter(|&wanted| wanted != output) {
        bail!(Type, "`{}` cannot give {wanted}, so that cannot be its `dtype`", call.name());
    }
    let inputs = operands.iter().map(|x| call.builder.coerce(x, input)).collect::<Result<SmallVec<[_; 3]>>>()?;
    call.elementwise(Form::Map, &inputs, output)
}

/// The operands, cast to the argument `dtype` if there is one.
pub(super) fn operands(call: &Call<'_>) -> Result<SmallVec<[Expr; 3]>> {
    match call.dtype()? {
        Some(dtype) => call.operands()?.iter().map(|x| cast_within_kind(call, x, dtype)).collect(),
        None => call.operands(),
    }
}

/// A cast under NumPy's rule `same_kind`. A Python int is of either kind of integer.
pub(super) fn cast_within_kind(call: &Call<'_>, x: &Expr, dtype: DType) -> Result<Expr> {
    let kind = |dtype: DType| (dtype.is_complex(), dtype.is_float(), dtype.is_integer(), dtype.is_signed());
    let from = if x.is_weak() && x.element().is_integer() { DType::U64 } else { x.element() };
    if kind(from) > kind(dtype) {
        bail!(Type, "`{}` cannot cast {} to {dtype}, which is a lower kind; cast it first", call.name(), x.element());
    }
    call.builder.cast(x, dtype)
}

/// Computes in the dtype that `choose` gives for the operands' common one.
pub(super) fn with(call: &Call<'_>, choose: impl FnOnce(DType) -> Result<DType>) -> Result<Expr> {
    let operands = operands(call)?;
    let dtype = choose(common_dtype(&operands))?;
    map(call, &operands, dtype, dtype)
}

/// Any dtype.
pub(super) fn any(call: &Call<'_>) -> Result<Expr> {
    with(call, Ok)
}

/// Any dtype but `bool`, which is refused.
pub(super) fn number(call: &Call<'_>) -> Result<Expr> {
    with(call, |dtype| not_bool(call, dtype))
}

/// Any dtype, with `bool` as `i8`.
pub(super) fn counting(call: &Call<'_>) -> Result<Expr> {
    with(call, |dtype| Ok(bool_as_i8(dtype)))
}

/// Integers and `bool`.
pub(super) fn bitwise(call: &Call<'_>) -> Result<Expr> {
    with(call, |dtype| not_float(call, dtype))
}

/// Integers, with `bool` as `i8`.
pub(super) fn integer(call: &Call<'_>) -> Result<Expr> {
    with(call, |dtype| not_float(call, bool_as_i8(dtype)))
}

/// Floats, with integers as the narrowest float that holds them.
pub(super) fn float(call: &Call<'_>) -> Result<Expr> {
    let operands = operands(call)?;
    let dtype = common_float(&operands);
    map(call, &operands, dtype, dtype)
}

/// An op of one operand, which leaves the dtypes that are not `affected` as they are.
pub(super) fn only(call: &Call<'_>, affected: fn(DType) -> bool) -> Result<Expr> {
    let x = operands(call)?;
    let dtype = x[0].element();
    if affected(dtype) || dtype.is_complex() { map(call, &x, dtype, dtype) } else { call.builder.strong(&x[0]) }
}

pub(super) fn bool_as_i8(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I8 } else { dtype }
}

pub(super) fn not_bool(call: &Call<'_>, dtype: DType) -> Result<DType> {
    if dtype == DType::Bool {
        bail!(Type, "`{}` is not defined for bool; use `~` or `^`, or cast to a number", call.name());
    }
    Ok(dtype)
}

pub(super) fn not_float(call: &Call<'_>, dtype: DType) -> Result<DType> {
    if dtype.is_float() {
        let found = Vec::from_iter(call.operands()?.iter().map(|x| x.element().name())).join(" and ");
        bail!(
            Type,
            "`{}` needs integers or bool, but {found} would be computed in {dtype}; \
             comparisons need brackets, as in `(a > 0) & (b > 0)`, and `view` gives a float's bits",
            call.name()
        );
    }
    Ok(dtype)
}

/// The dtype that ops of many steps compute in.
pub(super) fn working(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}
