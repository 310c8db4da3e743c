//! Python's own `sum`, `max` and the like, which differ from NumPy's functions of those names.

use std::slice;

use super::machine::Machine;
use super::value::Value;
use crate::base::error::{Result, bail, error};
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, common_dtype};
use crate::ir::graph::Size;

pub(super) const BUILTINS: [&str; 11] =
    ["abs", "all", "any", "bool", "divmod", "max", "min", "pow", "round", "slice", "sum"];

impl<'p> Machine<'p> {
    /// Calls one of [`BUILTINS`].
    pub fn builtin(&mut self, name: &str, args: &[Arg], keywords: &[(&str, Arg)]) -> Result<Value<'p>> {
        let zero = Arg::Expr(self.builder.int(0));
        Ok(Value::Data(match (name, args, keywords) {
            ("sum", [items], []) => self.add_up(items, &zero)?.into(),
            ("sum", [items, start], []) | ("sum", [items], [("start", start)]) => self.add_up(items, start)?.into(),
            ("max" | "min", [Arg::Expr(x)], []) => self.extreme_element(name, x)?.into(),
            ("max" | "min", [Arg::Tuple(items)], []) => self.extreme(name, items)?.into(),
            ("max" | "min", [_, _, ..], []) => self.extreme(name, args)?.into(),
            ("any" | "all", [items], []) => {
                let items = self.tensor(Value::Data(items.clone()))?;
                require_vector(name, &items)?;
                items.apply(name).checked()?.weakened(true).into()
            }
            ("bool", [Arg::Expr(x)], []) => self.truth(x)?.into(),
            ("abs", [Arg::Expr(x)], []) if !x.is_weak() || x.element().is_complex() => {
                x.apply("abs").checked()?.weakened(x.is_weak()).into()
            }
            ("abs", [Arg::Expr(x)], []) if x.element().is_float() => {
                self.builder.math("fabs", slice::from_ref(x))?.into()
            }
            ("abs", [Arg::Expr(x)], []) => {
                let negated = self.builder.operator("negative", slice::from_ref(x))?;
                self.builder.operator("maximum", &[x.clone(), negated])?.into()
            }
            ("pow", [Arg::Expr(a), Arg::Expr(b)], []) => {
                self.builder.operator("power", &[a.clone(), b.clone()])?.into()
            }
            ("divmod", [Arg::Expr(a), Arg::Expr(b)], []) => {
                let part = |op| self.builder.operator(op, &[a.clone(), b.clone()]);
                (part("floor_divide")?, part("remainder")?).into()
            }
            ("round", [Arg::Expr(x)], []) if x.rank() == 0 => {
                let whole = match x.as_float() {
                    _ if !x.element().is_float() => x.clone(),
                    Some(literal) => self.builder.float(literal.round_ties_even()),
                    None => x.apply("rint"),
                };
                self.builder.math("trunc", &[whole])?.into()
            }
            ("round", [Arg::Expr(x), Arg::Expr(digits)], [])
            | ("round", [Arg::Expr(x)], [("ndigits", Arg::Expr(digits))])
                if x.rank() == 0 =>
            {
                self.round_to(x, digits)?.into()
            }
            ("slice", [stop], []) => Arg::slice(Arg::None, stop.clone(), Arg::None),
            ("slice", [start, stop], []) => Arg::slice(start.clone(), stop.clone(), Arg::None),
            ("slice", [start, stop, step], []) => Arg::slice(start.clone(), stop.clone(), step.clone()),
            _ => bail!(Type, "this is Python's own `{name}`, which cannot take these arguments here; try `np.{name}`"),
        }))
    }

    /// Python rounds a float's exact decimal value, where NumPy scales it first: 2.675 gives 2.67 and 2.68.
    fn round_to(&mut self, x: &Expr, digits: &Expr) -> Result<Expr> {
        match (x.as_float(), digits.as_index()) {
            _ if !x.is_weak() => x.call("round", &[digits.into()], &[]).checked(),
            (_, Some(0..)) if x.element().is_integer() => Ok(x.clone()),
            (Some(literal), Some(digits @ 0..)) if x.element().is_float() => {
                // No float has more decimals than this.
                let decimal = format!("{literal:.*}", digits.min(1074) as usize);
                Ok(self.builder.float(decimal.parse().unwrap_or(literal)))
            }
            _ => bail!(
                Type as NotImplementedError,
                "Python's own `round` to digits takes a constant, and a count that is not negative; try `np.round`"
            ),
        }
    }

    fn add_up(&mut self, items: &Arg, start: &Arg) -> Result<Expr> {
        let start = python_operand("sum", start)?;
        match items {
            Arg::Tuple(items) => items.iter().try_fold(start, |total, item| {
                self.budget.op()?;
                self.builder.operator("add", &[total, python_operand("sum", item)?])
            }),
            // The rows are added with `+`, which widens nothing.
            Arg::Expr(x) if x.rank() > 0 => {
                let count = x.sizes().remove(0);
                if !self.reads_plainly() && (count == Size::ZERO || self.builder.decide(&count) == Some(false)) {
                    return Ok(start);
                }
                let dtype = common_dtype(&[start.clone(), x.clone()]);
                (start + x.call("sum", &[0.into(), dtype.into()], &[])).checked()
            }
            _ => bail!(Type, "Python's own `sum` takes a sequence or a tensor, not {}", items.describe()),
        }
    }

    /// Python keeps what it has unless a later item beats it, so a NaN wins only if it is first.
    fn extreme(&mut self, name: &str, items: &[Arg]) -> Result<Expr> {
        let mut best: Option<Expr> = None;
        for item in items {
            self.budget.op()?;
            let item = self.tensor(Value::Data(item.clone()))?;
            best = Some(match best {
                Some(best) => self.better(name, best, item)?,
                None => item,
            });
        }
        let Some(best) = best else { bail!(Type as ValueError, "`{name}` of no items is not defined") };
        Ok(best)
    }

    fn better(&mut self, name: &str, best: Expr, item: Expr) -> Result<Expr> {
        let (beats, of_integers) = if name == "max" { ("greater", "maximum") } else { ("less", "minimum") };
        let pair = [item.clone(), best.clone()];
        if pair.iter().any(|x| x.rank() > 0) {
            bail!(Type as ValueError, "Python's own `{name}` cannot compare tensors; write `np.{name}imum(a, b)`");
        }
        let is_mixed = (item.element(), item.is_weak()) != (best.element(), best.is_weak());
        if is_mixed && self.is_python && !self.is_native() && pair.iter().any(|x| x.as_float().is_none()) {
            return Err(self.outgrow());
        }
        if pair.iter().all(|x| x.element().is_integer()) && pair.iter().any(|x| x.as_float().is_none()) {
            return self.builder.operator(of_integers, &pair);
        }
        let wins = self.builder.operator(beats, &pair)?;
        match wins.as_float() {
            Some(wins) => Ok(if wins == 0.0 { best } else { item }),
            None => Ok(wins.select(item, best).checked()?.weakened(pair.iter().all(Expr::is_weak))),
        }
    }

    fn extreme_element(&mut self, name: &str, x: &Expr) -> Result<Expr> {
        require_vector(name, x)?;
        let reduced = x.apply(name).checked()?;
        if !x.element().is_float() {
            return Ok(reduced);
        }
        let first = x.index(0);
        x.apply("isnan").select(first, x).apply(name).checked()
    }

    fn truth(&mut self, x: &Expr) -> Result<Expr> {
        match x.as_float() {
            Some(literal) => Ok(self.builder.boolean(literal != 0.0)),
            None if x.rank() > 0 => bail!(Type as ValueError, "`bool` takes one number; write `x.astype(bool)`"),
            None if x.is_weak() => self.builder.operator("not_equal", &[x.clone(), self.builder.int(0)]),
            None => Ok(self.builder.cast(x, DType::Bool)?.weakened(true)),
        }
    }
}

/// An item that one of Python's functions applies an operator to, which converts no list.
pub(super) fn python_operand(function: &str, item: &Arg) -> Result<Expr> {
    let wrong = || error!(Type, "Python's own `{function}` takes numbers or tensors as items, not {}", item.describe());
    item.as_expr().cloned().ok_or_else(wrong)
}

fn require_vector(name: &str, x: &Expr) -> Result<()> {
    match x.rank() {
        0 => bail!(Type, "Python's own `{name}` takes a sequence, not one number"),
        1 => Ok(()),
        _ => bail!(Type as ValueError, "Python's own `{name}` cannot take the rows of {x:?}; write `np.{name}(x)`"),
    }
}
