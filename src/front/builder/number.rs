//! Python's numbers, and its arithmetic on them. Literals use it while compiling, and deferred integers at the call.

use std::cmp::Ordering;

use super::weak::math_of;
use crate::base::error::{Error, Result, bail, error};
use crate::base::tensor::{DType, Scalar, float_divmod, int_quotient};

/// An operator that gives 0 for false, and fails for true.
pub(crate) const NEGATIVE_POWER: &str = "negative power";

#[derive(Clone, Copy)]
pub(super) enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
}

impl From<Scalar> for Number {
    fn from(value: Scalar) -> Number {
        match value.dtype() {
            DType::Bool => Number::Bool(value.to_bits() != 0),
            dtype if dtype.is_float() => Number::Float(value.to_f64()),
            _ => Number::Int(value.to_i128()),
        }
    }
}

pub(super) fn is_division(name: &str) -> bool {
    matches!(name, "divide" | "floor_divide" | "remainder")
}

pub(crate) fn is_comparison(name: &str) -> bool {
    compare(name, None).is_some()
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Bool(value) => value.into(),
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    fn integer(self) -> Option<i128> {
        match self {
            Number::Bool(value) => Some(value.into()),
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        }
    }

    /// An integer must fit `dtype`.
    pub fn to_scalar(self, dtype: DType) -> Result<Scalar> {
        let Some(value) = self.integer() else { return Ok(Scalar::from_f64(dtype, self.to_f64())) };
        let (least, greatest) = dtype.integer_range();
        if dtype.is_integer() && !(least..=greatest).contains(&value) {
            bail!(
                Type as OverflowError,
                "{value} does not fit {dtype}, which holds {least} to {greatest}; cast to a wider dtype"
            );
        }
        Ok(Scalar::from_i128(dtype, value))
    }

    pub fn check_divisor(self, name: &str) -> Result<()> {
        if is_division(name) && self.to_f64() == 0.0 {
            bail!(Type as ZeroDivisionError, "division by zero; for an infinity, write `inf`");
        }
        Ok(())
    }

    /// The operator of this op's name, if Python has it for these numbers. A unary one ignores `other`.
    pub fn apply(self, name: &str, other: Number) -> Result<Option<Number>> {
        other.check_divisor(name)?;
        if let Some(function) = name.strip_prefix("math.") {
            return math_of(function, self.to_f64(), other.to_f64()).map(|result| Some(Number::Float(result)));
        }
        let (Some(a), Some(b)) = (self.integer(), other.integer()) else {
            let (a, b) = (self.to_f64(), other.to_f64());
            // Python compares an int with a float exactly, and the int may have been rounded to equal it.
            let exact = |x: Number| x.integer().unwrap_or(a as i128);
            let order = a.partial_cmp(&b).map(|order| order.then_with(|| exact(self).cmp(&exact(other))));
            return compare(name, order).map_or_else(|| fold_floats(name, a, b), |result| Ok(Some(result)));
        };
        Ok(match (self, other, fold_integers(name, a, b)?) {
            (Number::Bool(_), Number::Bool(_), Some(Number::Int(result))) if name.starts_with("bitwise") => {
                Some(Number::Bool(result != 0))
            }
            (.., result) => result,
        })
    }
}

/// Why machine code, whose ints have 64 bits, has found that Python's operator on `a` and `b` gives it nothing.
pub(crate) fn refusal(name: &str, a: Scalar, b: Scalar) -> Error {
    Number::from(a).apply(name, b.into()).err().unwrap_or_else(|| {
        error!(
            Limit as OverflowError,
            "this int does not fit 64 bits; for one that wraps, use `np.int64` or `np.uint64`"
        )
    })
}

/// The same for an int that it cannot convert.
pub(crate) fn unfit(value: Scalar, dtype: DType) -> Error {
    Number::from(value).to_scalar(dtype).err().unwrap_or_else(|| error!(Internal, "{value} does fit {dtype}"))
}

fn whole(value: f64) -> Result<Option<Number>> {
    if value.is_nan() {
        bail!(Type as ValueError, "NaN cannot become an integer");
    } else if value.abs() >= i128::MAX as f64 {
        bail!(Type as OverflowError, "{value:?} is not an integer of at most 128 bits");
    }
    Ok(Some(Number::Int(value as i128)))
}

fn compare(name: &str, order: Option<Ordering>) -> Option<Number> {
    Some(Number::Bool(match name {
        "equal" => order.is_some_and(Ordering::is_eq),
        "not_equal" => order.is_none_or(Ordering::is_ne),
        "less" => order.is_some_and(Ordering::is_lt),
        "less_equal" => order.is_some_and(Ordering::is_le),
        "greater" => order.is_some_and(Ordering::is_gt),
        "greater_equal" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}

fn fold_integers(name: &str, a: i128, b: i128) -> Result<Option<Number>> {
    let quotient = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    let power = |base: i128| base.checked_pow(b.min(128 + b % 2) as u32);
    let result = match name {
        "negative" => a.checked_neg(),
        "positive" | "floor" | "ceil" | "trunc" => Some(a),
        NEGATIVE_POWER if a != 0 => {
            bail!(Type as ValueError, "NumPy's integers have no negative powers; make the base a float")
        }
        NEGATIVE_POWER => Some(0),
        "maximum" => Some(a.max(b)),
        "minimum" => Some(a.min(b)),
        "invert" => Some(!a),
        "add" => a.checked_add(b),
        "subtract" => a.checked_sub(b),
        "multiply" => a.checked_mul(b),
        "floor_divide" => quotient(),
        "remainder" => quotient().map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
        "power" if b >= 0 => power(a),
        "divide" => return Ok(Some(Number::Float(int_quotient(a, b)))),
        "power" => return fold_floats(name, a as f64, b as f64),
        "left_shift" | "right_shift" if b < 0 => bail!(Type as ValueError, "the shift count {b} is negative"),
        "left_shift" => power(2).and_then(|scale| a.checked_mul(scale)),
        "right_shift" => Some(a >> b.min(127)),
        "bitwise_and" => Some(a & b),
        "bitwise_or" => Some(a | b),
        "bitwise_xor" => Some(a ^ b),
        _ => return Ok(compare(name, Some(a.cmp(&b)))),
    };
    let too_large = || {
        error!(Limit as OverflowError, "this integer does not fit 128 bits; for a float, write one, as in `2.0 ** 200`")
    };
    Ok(Some(Number::Int(result.ok_or_else(too_large)?)))
}

fn fold_floats(name: &str, a: f64, b: f64) -> Result<Option<Number>> {
    Ok(Some(Number::Float(match name {
        "negative" => -a,
        "positive" => a,
        "floor" => return whole(a.floor()),
        "ceil" => return whole(a.ceil()),
        "trunc" => return whole(a.trunc()),
        "maximum" => a.max(b),
        "minimum" => a.min(b),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "divide" => a / b,
        "floor_divide" => float_divmod(a, b).0,
        "remainder" => float_divmod(a, b).1,
        "power" if a == 0.0 && b < 0.0 && b.is_finite() => {
            bail!(Type as ZeroDivisionError, "0 has no negative powers; for an infinity, write `inf`")
        }
        "power" if a.is_finite() && b.is_finite() && a.powf(b).is_infinite() => {
            bail!(Type as OverflowError, "{a:?} to the power {b:?} is too large for a float")
        }
        "power" if a < 0.0 && a.is_finite() && b.fract().abs() > 0.0 => {
            bail!(Type as ValueError, "{a:?} to the power {b:?} is not a real number")
        }
        "power" => a.powf(b),
        _ => return Ok(None),
    })))
}
