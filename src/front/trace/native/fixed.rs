//! A caller who brings the outputs needs one type for each result, whichever way has led to it.

use super::Either;
use super::extents::{Extent, Extents};
use crate::base::error::{Result, bail, error};
use crate::base::tensor::{DType, Scalar};
use crate::front::builder::{Arg, Expr, Value as Built, common_dtype, promote};
use crate::front::parse::{MAX_NESTING, too_deep};
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;

impl<'p> Machine<'p> {
    /// `value`, with each choice in it converted to the type that holds all its options.
    pub fn with_one_type(&mut self, value: Value<'p>, depth: usize) -> Result<Value<'p>> {
        match &value {
            _ if depth == MAX_NESTING / 4 => Err(too_deep()),
            Value::Either(either) if let Some((number, _)) = either.as_maybe() => Ok(number.clone().into()),
            Value::Either(either) => self.unified(either),
            _ if value.is_sequence() => {
                let items = self.items(&value)?.into_iter().map(|item| self.with_one_type(item, depth + 1));
                let items = items.collect::<Result<_>>()?;
                self.sequence(items, matches!(value, Value::List(_)))
            }
            _ => Ok(value),
        }
    }

    fn unified(&mut self, choice: &Either<'p>) -> Result<Value<'p>> {
        let (mut models, mut extents) = (Vec::new(), Extents::new());
        for option in &choice.options {
            let (dtype, weak) = match self.with_one_type(option.clone(), 0)? {
                Value::Data(Arg::Expr(x)) => (x.element(), x.is_weak()),
                Value::Array(slot) => {
                    let (own, either) =
                        (&self.native.arrays[slot].extents, |(a, b)| if a == b { a } else { Extent::Any });
                    if own.len() > extents.len() {
                        extents = own.clone();
                    } else if own.len() == extents.len() {
                        extents = extents.into_iter().zip(own.iter().copied()).map(either).collect();
                    }
                    (self.type_of_slot(slot).0, false)
                }
                other => bail!(
                    Type,
                    "a kernel must give the same number of results on every way, but one gives {}",
                    other.describe()
                ),
            };
            models.push(self.builder.wrap(Built::Fixed { value: Scalar::from_i128(dtype, 0), weak }));
        }
        let dtype = common_dtype(&models);
        let converted = self.each_case(choice, &mut |this, option| {
            let x = this.with_one_type(option.clone(), 0).and_then(|option| this.tensor(option))?;
            let mut exact = this.exactly(&x, dtype)?;
            if extents.is_empty() {
                return this.settled(exact.into(), usize::MAX);
            } else if x.rank() != extents.len() {
                exact = this.filled(&x, exact, &extents)?;
            }
            let slot = this.lazy_array(exact);
            this.native.arrays[slot].extents.clone_from(&extents);
            Ok(Value::Array(slot))
        });
        converted?.ok_or_else(|| error!(Internal, "no way gives a result"))
    }

    /// `x` as `dtype`, in a call that fails if that changes one of its integers.
    fn exactly(&mut self, x: &Expr, dtype: DType) -> Result<Expr> {
        let (own, converted) = (x.element(), self.builder.cast(x, dtype)?);
        if x.is_weak()
            || !own.is_integer()
            || (promote(own, dtype) == dtype && own.size() < dtype.part().size())
            || own == dtype
        {
            return Ok(converted);
        }
        let problem =
            format!("a result is {own} on this way and {dtype} on another, which cannot hold its value; cast one");
        let is_exact = self.builder.op("equal", [&self.builder.cast(&converted, own)?, x])?;
        self.checked(converted, is_exact, &problem)
    }

    /// `value` in every element of an array, as for the `total = 0` of a loop that has not run.
    fn filled(&mut self, original: &Expr, value: Expr, extents: &[Extent]) -> Result<Expr> {
        let size = |extent: &Extent| {
            let variable = self.write_size(&self.formula_of(*extent)?, false)?;
            Some(self.outer(variable, true))
        };
        match extents.iter().map(size).collect::<Option<Vec<_>>>() {
            Some(shape) if original.rank() == 0 => self.builder.call_op("broadcast_to", &[value.into(), shape.into()]),
            _ => {
                bail!(Type, "a result has rank {} on this way, and rank {} on another", original.rank(), extents.len())
            }
        }
    }
}
