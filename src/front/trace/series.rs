//! Operators and ufuncs on pandas' Series, as far as pandas gives NumPy's values.

use super::machine::Machine;
use super::value::Value;
use crate::base::error::{Result, bail};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, common_dtype};

/// The ufuncs that pandas sends to its own arithmetic, where a NumPy scalar counts as a Python number.
const ARITHMETIC: [&str; 8] = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "divmod", "power"];

impl<'p> Machine<'p> {
    /// What `apply` gives for the operands' elements, if pandas' `op` gives that too.
    pub fn as_in_pandas(
        &mut self,
        op: &str,
        operands: &[Value<'p>],
        apply: impl FnOnce(&mut Self, Vec<Value<'p>>) -> Result<Value<'p>>,
    ) -> Result<Value<'p>> {
        let (mut plain, mut tensors) = (Vec::new(), Vec::new());
        for operand in operands {
            let value = match operand {
                Value::Foreign(series) if !series.series.is_empty() => Value::Array(self.elements(series)?),
                Value::Foreign(other) => return Err(self.refusal(other, &format!("`{op}`"))),
                Value::Array(_) | Value::Data(Arg::Expr(_)) => operand.clone(),
                _ => bail!(
                    Type,
                    "`{op}` of a Series and {} is not compiled; convert both by `np.asarray`",
                    operand.describe()
                ),
            };
            tensors.push(self.tensor(value.clone())?);
            plain.push(value);
        }
        let op = own_name(op);
        if let Some(difference) = difference(op, &tensors) {
            bail!(Type, "pandas' `{op}` differs from NumPy's {difference}; convert the Series first by `.to_numpy()`");
        }
        if let [a, b] = &tensors[..]
            && let ([a], [b]) = (&a.sizes()[..], &b.sizes()[..])
        {
            self.builder.draft().agree(a, b, |_| format!("`{op}` needs operands as long as the Series"))?;
        }
        match apply(self, plain)? {
            Value::Tuple(parts) => {
                let parts = parts.iter().map(|part| self.unless_zero(op, part.clone(), &tensors));
                parts.collect::<Result<_>>().map(Value::Tuple)
            }
            result => self.unless_zero(op, result, &tensors),
        }
    }

    /// Where a divisor is 0, pandas turns the whole result into `f64`.
    fn unless_zero(&mut self, op: &str, result: Value<'p>, operands: &[Expr]) -> Result<Value<'p>> {
        let ("floor_divide" | "remainder" | "divmod", [_, divisor]) = (op, operands) else { return Ok(result) };
        let x = self.tensor(result.clone())?;
        let is_kept = x.element() == DType::F64 || (op == "remainder" && x.element().is_float());
        if is_kept || divisor.as_constant().is_some_and(|divisor| divisor != 0.0) {
            return Ok(result);
        }
        let problem = "a Series is divided by 0, for which pandas changes its dtype; convert it first by `.to_numpy()`";
        let is_allowed = self.builder.operator("not_equal", &[divisor.clone(), self.builder.int(0)])?;
        let checked = self.checked(x, is_allowed, problem)?;
        Ok(self.adopt(checked.into()))
    }
}

fn own_name(ufunc: &str) -> &str {
    match ufunc {
        "true_divide" => "divide",
        "mod" => "remainder",
        "pow" => "power",
        _ => ufunc,
    }
}

/// On what pandas gives another result than NumPy for these operands, or none.
fn difference(op: &str, operands: &[Expr]) -> Option<&'static str> {
    let [a, b] = operands else { return None };
    let is_bool = |x: &Expr| x.element() == DType::Bool;
    let as_python = |x: &Expr| match x.element() {
        dtype if x.rank() == 0 && dtype.is_integer() => 0.into(),
        dtype if x.rank() == 0 && dtype.is_float() => 0.0.into(),
        _ => x.clone(),
    };
    Some(match op {
        _ if a.rank() > 1 || b.rank() > 1 => "on an array of rank 2 or more",
        "matmul" | "<<" | ">>" => "on any Series",
        "bitwise_and" | "bitwise_or" | "bitwise_xor" if is_bool(a) != is_bool(b) => "on a bool and an integer",
        "divide" | "floor_divide" | "divmod" if is_bool(a) && is_bool(b) => "on bools",
        "power" if is_bool(a) => "on bools",
        _ if ARITHMETIC.contains(&op) && common_dtype(operands) != common_dtype(&[as_python(a), as_python(b)]) => {
            "on a NumPy scalar, which it takes for a Python number"
        }
        _ => return None,
    })
}
