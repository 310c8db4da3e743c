//! NumPy 2's promotion, in which Python's numbers are weak (NEP 50), and the conversions that follow from it.

use super::{Builder, Expr, Value};
use crate::base::error::{Exception, Result};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Form, Size};

/// The narrowest float that NumPy trusts with every value of `dtype`.
fn float_for(dtype: DType) -> DType {
    match dtype.size() {
        _ if dtype.is_float() => dtype,
        1 => DType::F16,
        2 => DType::F32,
        _ => DType::F64,
    }
}

/// The dtype in which two meet.
pub(crate) fn promote(a: DType, b: DType) -> DType {
    let wider = if a.size() >= b.size() { a } else { b };
    match (a, b) {
        _ if a == b => a,
        (DType::Bool, other) | (other, DType::Bool) => other,
        _ if a.is_complex() || b.is_complex() => match promote(promote(a.part(), DType::F32), b.part()) {
            DType::F32 => DType::C64,
            _ => DType::C128,
        },
        _ if a.is_half() && b.is_half() => DType::F32,
        _ if a.is_float() && b.is_float() => wider,
        _ if a.is_float() && b.size() == 1 => a,
        _ if a.is_float() => promote(a, float_for(b)),
        _ if b.is_float() || (a.is_unsigned() && b.is_signed()) => promote(b, a),
        _ if a.is_signed() == b.is_signed() || a.size() > b.size() => wider,
        (_, DType::U8) => DType::I16,
        (_, DType::U16) => DType::I32,
        (_, DType::U32) => DType::I64,
        _ => DType::F64,
    }
}

/// The dtype in which `values` meet. A weak number counts only if it is of a higher sort: bool, integer, float, complex.
pub(crate) fn common_dtype(values: &[Expr]) -> DType {
    let sort = |dtype: DType| (dtype.is_complex(), dtype.is_float(), dtype.is_integer());
    let dtypes = |weak: bool| values.iter().filter(move |x| x.is_weak() == weak).map(Expr::element);
    let weak = dtypes(true).max_by_key(|&dtype| (sort(dtype), dtype.is_unsigned()));
    // With the floats first, each integer meets a float: `i8`, `u8` and `f16` give `f16`, where `i16` would need `f32`.
    let strong = dtypes(false).filter(|dtype| dtype.is_float()).chain(dtypes(false).filter(|dtype| !dtype.is_float()));
    match (strong.reduce(promote), weak) {
        (Some(strong), Some(weak)) if weak.is_complex() && strong.is_float() => promote(strong, DType::C64),
        (Some(strong), Some(weak)) if sort(weak) > sort(strong) => weak,
        (strong, weak) => strong.or(weak).unwrap_or(DType::F64),
    }
}

/// The dtype in which a math function of `values` is computed.
pub(crate) fn common_float(values: &[Expr]) -> DType {
    let (common, strong) = (common_dtype(values), values.iter().filter(|x| !x.is_weak()).map(Expr::element));
    if common.is_float() || strong.clone().all(|dtype| dtype == DType::Bool) {
        return float_for(common);
    }
    strong.map(float_for).fold(DType::F16, promote)
}

impl Builder {
    /// `x` as a node of its own dtype.
    pub(crate) fn strong(&self, x: &Expr) -> Result<Expr> {
        self.cast(x, x.element())
    }

    /// `x` as a node of `dtype`. A weak integer must fit it.
    pub(crate) fn cast(&self, x: &Expr, dtype: DType) -> Result<Expr> {
        self.admit(x)?;
        if let Some(literal) = x.as_number() {
            return Ok(self.constant(literal.to_scalar(dtype)?));
        }
        match &x.value {
            Value::Outer { .. } | Value::Fixed { .. } => self.cast(&self.inner(x)?, dtype),
            Value::Node { dtype: from, .. } if *from == dtype => Ok(x.clone().weakened(false)),
            _ if x.element().is_complex() != dtype.is_complex() => self.cast_across(x, dtype),
            Value::Size(size) => self.cast_size(size, dtype),
            Value::Deferred { size: Some(size), .. } if dtype.is_signed() => self.cast_size(size, dtype),
            Value::Deferred { .. } => self.evaluate(x, dtype),
            _ if x.is_late_int() && dtype.is_integer() => self.evaluate(x, dtype),
            _ => self.call_op("astype", &[x.clone().weakened(false).into(), dtype.into()]),
        }
    }

    /// Like [`Builder::coerce`], where NumPy makes an array of a Python int first, so that it wraps.
    pub(crate) fn coerce_wrapping(&self, x: &Expr, dtype: DType) -> Result<Expr> {
        match x.as_int() {
            Some(literal) => Ok(self.constant(Scalar::from_i128(dtype, literal))),
            None if x.is_late_int() && dtype.is_integer() => self.cast(&self.strong(x)?, dtype),
            None => self.coerce(x, dtype),
        }
    }

    /// A cast that the user did not write, and so may not expect.
    pub(crate) fn coerce(&self, x: &Expr, dtype: DType) -> Result<Expr> {
        let from = x.element();
        if dtype == DType::F64 && from != dtype && from.is_float() && x.rank() > 0 {
            self.warn(format!(
                "this widens a tensor from {from} to f64, which is slower; cast the other operand to {from}, \
                 or keep it weak (`math.sqrt(n)`, not `sqrt(n)`)"
            ));
        }
        self.cast(x, dtype)
    }

    fn cast_size(&self, size: &Size, dtype: DType) -> Result<Expr> {
        if dtype.is_integer() {
            self.raising(Exception::OverflowError, || self.draft().require_fit(size, dtype))?;
        }
        let value = self.counted_value(size)?.unwrap_or_else(|| self.leaf(Form::Size(size.clone()), DType::I64));
        self.cast(&value, dtype)
    }
}
