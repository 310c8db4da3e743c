//! Python's own arithmetic, on numbers and sizes. Its results stay weak.

use smallvec::SmallVec;

use super::apply::Scope;
use super::expr::builder_of;
use super::number::{NEGATIVE_POWER, Number, is_comparison, is_division};
use super::{Builder, Expr, Value};
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::ir::graph::{Size, fold_sizes};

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
        if args.iter().any(Expr::is_outer) {
            return self.operator(name, &self.all_inner(args)?);
        }
        if !args.iter().all(Expr::is_weak) {
            if name == "power"
                && matches!(args, [base, exponent] if base.element() == DType::Bool && exponent.is_late_int())
            {
                bail!(Type, "the dtype of a bool to a power depends on the exponent's value; cast the base first");
            }
            // NumPy's operator takes these short cuts. They give another dtype than `power` does for `bool`, and
            // other signs of zero for a complex tensor.
            return match (name, args) {
                ("power", [base, exponent])
                    if exponent.as_int() == Some(2)
                        && (base.rank() > 0 || base.element() != DType::Bool || !self.raises_as_python()) =>
                {
                    self.op("square", [base])
                }
                ("power", [base, exponent])
                    if exponent.as_int() == Some(-1) && base.element().is_complex() && base.rank() > 0 =>
                {
                    self.op("reciprocal", [base])
                }
                _ => self.op(name, args),
            };
        }
        args.iter().try_for_each(|arg| self.admit(arg))?;
        if args.iter().any(|arg| arg.element().is_complex()) {
            if let ("divide", [a, b]) = (name, args)
                && self.raises_as_python()
            {
                let is_nonzero = self.cast(&self.cast(b, DType::Bool)?, DType::F64)?.weakened(true);
                let one = self.operator(name, &[is_nonzero.clone(), is_nonzero])?;
                let b = self.cast(b, DType::C128)?;
                let parts = [self.part(&b, 0)? * &one, self.part(&b, 1)? * &one];
                return Ok(self.op(name, [a, &self.op("complex", &parts)?])?.weakened(true));
            }
            return Ok(self.op(name, args)?.weakened(true));
        }
        if let Some(value) = fold(name, args)? {
            return self.wrap(value).checked();
        }
        let (Some(a), Some(b)) = (args.first(), args.last()) else { return self.op(name, args) };
        if is_division(name)
            && let Value::Size(divisor) = &b.value
        {
            self.draft().require_divisor(divisor)?;
        }
        let size = |x: &Expr| x.as_size().filter(|size| *size != Size::Invalid);
        match size(a).zip(size(b)).and_then(|(a, b)| fold_sizes(name, &a, &b)) {
            Some(size @ Size::Symbolic(_)) if size.is_steep() || a.may_outgrow_i64() || b.may_outgrow_i64() => {
                return self.defer(name, args, Some(size));
            }
            Some(size) => return self.integer(size).checked(),
            None => {}
        }
        let is_float = a.element().is_float() || b.element().is_float();
        let may_raise = name == "power" || (is_division(name) && b.as_number().is_none());
        if needs_python(name, a, b) || (is_float && may_raise && self.raises_as_python()) {
            let result = self.defer(name, args, None)?;
            let is_inverse = name == "power" && b.as_int().is_some_and(|exponent| exponent < 0);
            let dtype = match name {
                _ if is_comparison(name) => DType::Bool,
                _ if name == "divide" || is_inverse || is_float => DType::F64,
                _ => return Ok(result),
            };
            return Ok(self.evaluate(&result, dtype)?.weakened(true));
        }
        let operand = |x: &Expr| match x.element() {
            DType::Bool if !name.starts_with("bitwise") => self.cast(x, DType::I64),
            _ => Ok(x.clone()),
        };
        Ok(self.op(name, &args.iter().map(operand).collect::<Result<SmallVec<[_; 2]>>>()?)?.weakened(true))
    }

    /// A function of Python's `math` module.
    pub(crate) fn math(&self, name: &str, args: &[Expr]) -> Result<Expr> {
        if args.iter().any(Expr::is_outer) {
            return self.math(name, &self.all_inner(args)?);
        }
        args.iter().try_for_each(|arg| self.admit(arg))?;
        if let Some(tensor) = args.iter().find(|arg| arg.rank() > 0) {
            bail!(Type, "`math.{name}` takes numbers, not {tensor:?}; for a tensor, leave out `math.`");
        }
        if args.iter().any(|arg| arg.element().is_complex()) {
            bail!(Type, "`math.{name}` takes no complex numbers; write `np.{name}`");
        }
        match (name, args) {
            ("log", [x, base]) => {
                let log = |x| self.math("log", std::slice::from_ref(x));
                return self.operator("divide", &[log(x)?, log(base)?]);
            }
            ("radians", [_]) => return self.scaled(args, 1f64.to_radians()),
            ("degrees", [_]) => return self.scaled(args, 1f64.to_degrees()),
            ("floor" | "ceil" | "trunc", [x]) => return self.whole(name, x),
            ("isnan" | "isinf" | "isfinite", [x]) => {
                return Ok(self.op(name, [&self.cast(x, DType::F64)?])?.weakened(true));
            }
            _ => {}
        }
        let Some(&(_, arity, _)) = MATH.iter().find(|entry| entry.0 == name) else {
            bail!(Name as NotImplementedError, "`math.{name}` is not in the kernel language");
        };
        if args.len() != arity {
            bail!(Type, "`math.{name}` takes {arity} argument(s), not {}", args.len());
        }
        let (Some(x), Some(y)) = (args[0].as_float(), args[arity - 1].as_float()) else {
            let is_total =
                matches!(name, "atan" | "atan2" | "tanh" | "asinh" | "erf" | "erfc" | "fabs" | "cbrt" | "copysign")
                    || (name == "sqrt" && args[0].as_size().is_some_and(|size| size.is_never_negative()));
            let args = args.iter().map(|arg| self.cast(arg, DType::F64)).collect::<Result<Vec<_>>>()?;
            let result = match is_total || !self.raises_as_python() {
                true => self.op(name, &args)?,
                false => self.defer(&format!("math.{name}"), &args, None)?,
            };
            return Ok(self.cast(&result, DType::F64)?.weakened(true));
        };
        math_of(name, x, y).map(|result| self.float(result))
    }

    /// An exponent of integers, as `dtype`, in a call that fails if any of it is negative.
    pub(crate) fn natural_exponent(&self, exponent: &Expr, dtype: DType) -> Result<Expr> {
        if let Some(literal) = exponent.as_index() {
            return Number::Bool(literal < 0).apply(NEGATIVE_POWER, Number::Int(0)).map(|_| exponent.clone());
        }
        let exponent = self.cast(exponent, dtype)?;
        let is_negative = if exponent.rank() == 0 { exponent.lt(0) } else { exponent.lt(0).apply("any") }.checked()?;
        let zero = self.evaluate(&self.defer(NEGATIVE_POWER, &[is_negative], None)?, dtype)?;
        self.op("add", [&exponent, &zero])
    }

    /// In the language's own text, which ops are written in too, floats follow IEEE 754.
    fn raises_as_python(&self) -> bool {
        Scope::is_outermost() && self.draft().is_python
    }

    /// `floor`, `ceil` or `trunc` of a scalar, as a Python int.
    fn whole(&self, name: &str, x: &Expr) -> Result<Expr> {
        let args = std::slice::from_ref(x);
        match (fold(name, args)?, x.element()) {
            (Some(value), _) => Ok(self.wrap(value)),
            _ if x.is_weak() && x.as_size().is_some() => Ok(x.clone()),
            (_, dtype) if dtype.is_float() || dtype == DType::U64 || x.may_outgrow_i64() => {
                self.defer(name, args, None)
            }
            _ => Ok(self.cast(x, DType::I64)?.weakened(true)),
        }
    }

    fn scaled(&self, args: &[Expr], factor: f64) -> Result<Expr> {
        let x = if args[0].is_weak() { args[0].clone() } else { self.cast(&args[0], DType::F64)?.weakened(true) };
        self.operator("multiply", &[x, self.float(factor)])
    }
}

/// Whether the op of this name, on `i64` or `f64`, could give another answer than Python's operator on `a` and `b`.
fn needs_python(name: &str, a: &Expr, b: &Expr) -> bool {
    let is_wide = a.may_outgrow_i64() || b.may_outgrow_i64();
    // A literal divisor has been checked by now, and a size will be.
    let may_be_zero = b.as_number().is_none() && !matches!(b.value, Value::Size(_));
    match name {
        _ if is_comparison(name) && a.element().is_float() != b.element().is_float() => {
            is_wide || [a, b].iter().any(|x| x.is_late_int() && x.as_size().is_none())
        }
        _ if b.element().is_float() || name == "matmul" => false,
        _ if a.element().is_float() => is_division(name) && may_be_zero,
        "divide" => is_wide || may_be_zero || (a.is_late_int() && a.as_size().is_none()),
        "positive" | "invert" | "bitwise_and" | "bitwise_or" | "bitwise_xor" => is_wide,
        _ => is_wide || !is_comparison(name),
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
    erf libm::erf, erfc libm::erfc, fabs f64::abs;
    pow f64::powf, atan2 f64::atan2, hypot f64::hypot, copysign f64::copysign, fmod libm::fmod
};

/// `math.name(x)`, or `math.name(x, y)`.
pub(super) fn math_of(name: &str, x: f64, y: f64) -> Result<f64> {
    let result = MATH.iter().find(|entry| entry.0 == name).map_or(f64::NAN, |entry| entry.2(x, y));
    let is_infinite = result.is_infinite() && x.is_finite() && y.is_finite();
    if is_infinite && x != 0.0 && !matches!(name, "log1p" | "atanh") {
        bail!(Type as OverflowError, "`math.{name}` of {x:?} is too large for a float");
    } else if is_infinite || (result.is_nan() && !x.is_nan() && !y.is_nan()) {
        bail!(Type as ValueError, "{x:?} is outside the domain of `math.{name}`");
    }
    Ok(result)
}

/// The result for literals. A unary operator sees its operand on both sides.
fn fold(name: &str, args: &[Expr]) -> Result<Option<Value>> {
    let [a, b] = [args.first(), args.last()].map(|arg| arg.and_then(Expr::as_number));
    if let Some(divisor) = b {
        divisor.check_divisor(name)?;
    }
    Ok(a.zip(b).map(|(a, b)| a.apply(name, b)).transpose()?.flatten().map(Value::from))
}
