//! Python's own arithmetic, on numbers and sizes. Its results stay weak.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::expr::builder_of;
use super::{Builder, Expr, Value};
use crate::error::{Result, bail, error};
use crate::graph::Size;
use crate::tensor::{DType, float_divmod};

/// Python's operator, for values that may have no builder.
pub(super) fn operator(name: &str, args: &[Expr]) -> Result<Expr> {
    match builder_of(args, name) {
        Ok(builder) => builder.operator(name, args),
        Err(error) => Ok(Expr { builder: None, value: fold(name, args)?.ok_or(error)? }),
    }
}

impl Builder {
    /// Python's operator, by the name of its op.
    pub(crate) fn operator(&self, name: &str, args: &[Expr]) -> Result<Expr> {
        if !args.iter().all(Expr::is_weak) {
            // NumPy's operator squares, which for `bool` gives another dtype than `power` does.
            let is_square = name == "power" && args.last().and_then(Expr::as_int) == Some(2);
            return if is_square { self.op("square", &args[..1]) } else { self.op(name, args) };
        }
        args.iter().try_for_each(|arg| self.admit(arg))?;
        if let Some(value) = fold(name, args)? {
            return self.wrap(value).checked();
        }
        let is_inverse = name == "power" && args.last().and_then(Expr::as_int).is_some_and(|exponent| exponent < 0);
        let operand = |x: &Expr| match x.element() {
            _ if is_inverse => self.cast(x, DType::F64),
            DType::Bool if !name.starts_with("bitwise") => self.cast(x, DType::I64),
            _ => Ok(x.clone()),
        };
        Ok(self.op(name, &args.iter().map(operand).collect::<Result<SmallVec<[_; 2]>>>()?)?.weakened(true))
    }

    /// A function of Python's `math` module.
    pub(crate) fn math(&self, name: &str, args: &[Expr]) -> Result<Expr> {
        args.iter().try_for_each(|arg| self.admit(arg))?;
        if let Some(tensor) = args.iter().find(|arg| arg.rank() > 0) {
            bail!(Type, "`math.{name}` takes numbers, not {tensor:?}; for a tensor, leave out `math.`");
        }
        match (name, args) {
            ("log", [x, base]) => {
                let log = |x| self.math("log", std::slice::from_ref(x));
                return self.operator("divide", &[log(x)?, log(base)?]);
            }
            ("radians", [_]) => return self.scaled(args, 1f64.to_radians()),
            ("degrees", [_]) => return self.scaled(args, 1f64.to_degrees()),
            ("floor" | "ceil" | "trunc", [x]) if x.is_weak() && x.element().is_integer() => return Ok(x.clone()),
            _ => {}
        }
        let Some(&(_, arity, function)) = MATH.iter().find(|entry| entry.0 == name) else {
            bail!(Name, "`math.{name}` is not in the kernel language");
        };
        if args.len() != arity {
            bail!(Type, "`math.{name}` takes {arity} argument(s), not {}", args.len());
        }
        let is_whole = matches!(name, "floor" | "ceil" | "trunc");
        let (Some(x), Some(y)) = (args[0].as_float(), args[arity - 1].as_float()) else {
            let args = args.iter().map(|arg| self.cast(arg, DType::F64)).collect::<Result<Vec<_>>>()?;
            let result = self.op(name, &args)?;
            return Ok(self.cast(&result, if is_whole { DType::I64 } else { DType::F64 })?.weakened(true));
        };
        match function(x, y) {
            result if is_whole && result.abs() < i128::MAX as f64 => Ok(self.int(result as i128)),
            result if !is_whole && (result.is_finite() || !x.is_finite() || !y.is_finite()) => Ok(self.float(result)),
            _ => bail!(Type, "{x:?} is outside the domain of `math.{name}`, or its result is too large"),
        }
    }

    fn scaled(&self, args: &[Expr], factor: f64) -> Result<Expr> {
        let x = if args[0].is_weak() { args[0].clone() } else { self.cast(&args[0], DType::F64)?.weakened(true) };
        self.operator("multiply", &[x, self.float(factor)])
    }
}

/// Name, arity and meaning. Each name is also that of an op, for arguments that are known only at the call.
type MathFunction = (&'static str, usize, fn(f64, f64) -> f64);

macro_rules! math_functions {
    ($($name:ident $function:path),+; $($name2:ident $function2:path),+) => {
        &[$((stringify!($name), 1, |x, _| $function(x)),)+ $((stringify!($name2), 2, $function2),)+]
    };
}

const MATH: &[MathFunction] = math_functions! {
    sqrt f64::sqrt, cbrt f64::cbrt, exp f64::exp, exp2 f64::exp2, expm1 f64::exp_m1,
    log f64::ln, log2 f64::log2, log10 f64::log10, log1p f64::ln_1p,
    sin f64::sin, cos f64::cos, tan f64::tan, asin f64::asin, acos f64::acos, atan f64::atan,
    sinh f64::sinh, cosh f64::cosh, tanh f64::tanh, asinh libm::asinh, acosh f64::acosh, atanh libm::atanh,
    erf libm::erf, erfc libm::erfc, fabs f64::abs, floor f64::floor, ceil f64::ceil, trunc f64::trunc;
    pow f64::powf, atan2 f64::atan2, hypot f64::hypot, copysign f64::copysign, fmod libm::fmod
};

/// The result, if it needs no node. A unary operator sees its operand on both sides.
fn fold(name: &str, args: &[Expr]) -> Result<Option<Value>> {
    let (Some(a), Some(b)) = (args.first(), args.last()) else { return Ok(None) };
    if matches!(name, "divide" | "floor_divide" | "remainder") && b.as_float() == Some(0.0) {
        bail!(Type, "division by zero; for an infinity, write `inf`");
    }
    let integer = |x: &Expr| if let Value::Bool(value) = x.value { Some(value.into()) } else { x.as_int() };
    if let (Some(x), Some(y)) = (integer(a), integer(b)) {
        let is_logic = name.starts_with("bitwise") && a.element() == DType::Bool && b.element() == DType::Bool;
        return Ok(match fold_integers(name, x, y)? {
            Some(Value::Int(result)) if is_logic => Some(Value::Bool(result != 0)),
            result => result,
        });
    }
    if let (Some(x), Some(y)) = (a.as_float(), b.as_float()) {
        return fold_floats(name, x, y);
    }
    Ok(a.as_size().zip(b.as_size()).and_then(|(x, y)| fold_sizes(name, &x, &y)).map(Value::from))
}

fn compare(name: &str, order: Option<Ordering>) -> Option<Value> {
    Some(Value::Bool(match name {
        "equal" => order.is_some_and(Ordering::is_eq),
        "not_equal" => order.is_none_or(Ordering::is_ne),
        "less" => order.is_some_and(Ordering::is_lt),
        "less_equal" => order.is_some_and(Ordering::is_le),
        "greater" => order.is_some_and(Ordering::is_gt),
        "greater_equal" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}

fn fold_integers(name: &str, a: i128, b: i128) -> Result<Option<Value>> {
    let quotient = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    let power = |base: i128| base.checked_pow(b.min(128 + b % 2) as u32);
    let result = match name {
        "negative" => a.checked_neg(),
        "positive" => Some(a),
        "invert" => Some(!a),
        "add" => a.checked_add(b),
        "subtract" => a.checked_sub(b),
        "multiply" => a.checked_mul(b),
        "floor_divide" => quotient(),
        "remainder" => quotient().map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
        "power" if b >= 0 => power(a),
        "divide" | "power" => return fold_floats(name, a as f64, b as f64),
        "left_shift" | "right_shift" if b < 0 => bail!(Type, "the shift count {b} is negative"),
        "left_shift" => power(2).and_then(|scale| a.checked_mul(scale)),
        "right_shift" => Some(a >> b.min(127)),
        "bitwise_and" => Some(a & b),
        "bitwise_or" => Some(a | b),
        "bitwise_xor" => Some(a ^ b),
        _ => return Ok(compare(name, Some(a.cmp(&b)))),
    };
    let too_large = || error!(Limit, "this integer does not fit 128 bits; for a float, write one, as in `2.0 ** 200`");
    Ok(Some(Value::Int(result.ok_or_else(too_large)?)))
}

fn fold_floats(name: &str, a: f64, b: f64) -> Result<Option<Value>> {
    Ok(Some(Value::Float(match name {
        "negative" => -a,
        "positive" => a,
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "divide" => a / b,
        "floor_divide" => float_divmod(a, b).0,
        "remainder" => float_divmod(a, b).1,
        "power" if a == 0.0 && b < 0.0 => bail!(Type, "0 has no negative powers; for an infinity, write `inf`"),
        "power" if a < 0.0 && b.fract().abs() > 0.0 => bail!(Type, "{a:?} to the power {b:?} is not a real number"),
        "power" => a.powf(b),
        _ => return Ok(compare(name, a.partial_cmp(&b))),
    })))
}

fn fold_sizes(name: &str, a: &Size, b: &Size) -> Option<Size> {
    let count = b.as_const().filter(|count| (0..63).contains(count));
    Some(match name {
        "negative" => &Size::ZERO - a,
        "positive" => a.clone(),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "floor_divide" => a.floor_div(b),
        "remainder" => a - &(b * &a.floor_div(b)),
        "power" => Size::product(std::iter::repeat_n(a, count? as usize)),
        "left_shift" => a * &Size::Const(1 << count?),
        "right_shift" => a.floor_div(&Size::Const(1 << count?)),
        _ => return None,
    })
}
