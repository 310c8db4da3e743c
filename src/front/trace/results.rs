//! What a text gives, as the outputs of its graph.

use super::machine::Machine;
use super::read::place_of;
use super::value::Value;
use crate::base::error::{Result, bail, error};
use crate::base::objects::{Items, Returned, Sequence};
use crate::front::builder::{Arg, Expr};
use crate::front::parse::program::Type;
use crate::front::parse::{MAX_NESTING, too_deep};
use crate::ir::graph::Graph;

/// What a result may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Results {
    /// One value, or a tuple of them; or nothing, if a parameter is assigned to.
    Flat,
    /// Whatever a [`Returned`] can describe.
    Nested,
}

impl<'p> Machine<'p> {
    pub fn finish(
        &mut self,
        result: Value<'p>,
        types: Option<&[Type<'p>]>,
        results: Results,
    ) -> Result<(Graph, Returned)> {
        let result = if self.is_native() { self.with_one_type(result, 0)? } else { result };
        let mut values = Vec::new();
        let returned = match results {
            Results::Nested => self.flatten(result, types.is_some(), &mut values, 0)?,
            Results::Flat if result.is_none() && (self.native.is_dead || !self.updated_params().is_empty()) => {
                Returned::None
            }
            Results::Flat => {
                values = self.flat(result)?;
                Returned::None
            }
        };
        let outputs = values.iter().map(|value| self.output(value.clone())).collect::<Result<Vec<_>>>()?;
        self.check_results(&outputs, types)?;
        if self.is_native() {
            return Ok((self.finish_typed(values)?, returned));
        } else if self.is_python && self.arrays.share_memory(&values) {
            return Err(self.outgrow());
        }
        self.update_params()?;
        let mut graph = self.builder.finish_any(&outputs)?;
        graph.forget_unused_measures();
        // A graph checks only the indices that reach an output, and writes its parameters in no order.
        if (self.is_python && graph.has_unused_gather())
            || (!graph.updated.is_empty() && (graph.may_fail() || !graph.is_straight()))
        {
            return Err(self.outgrow());
        }
        Ok((graph, returned))
    }

    fn flat(&mut self, result: Value<'p>) -> Result<Vec<Value<'p>>> {
        if let Some(def) = self.fell_off.filter(|_| result.is_none()) {
            return Err(error!(Syntax, "`{}` ends without a `return`", def.name).at(def.span));
        }
        let values = if result.is_sequence() { self.items(&result)? } else { vec![result] };
        if values.is_empty() {
            bail!(Type, "a kernel must return at least one value");
        }
        Ok(values)
    }

    fn output(&mut self, value: Value<'p>) -> Result<Expr> {
        self.budget.work(16)?;
        match value {
            Value::Data(Arg::Expr(_)) | Value::Array(_) | Value::Derived(..) => self.tensor(value),
            Value::Collection(_) => bail!(
                Type as NotImplementedError,
                "a kernel cannot return {}; write `array(items, dtype)`",
                value.describe()
            ),
            _ => bail!(Type, "a result must be a number or a tensor, but this is {}", value.describe()),
        }
    }

    /// Whether only a whole object can stand for it.
    fn needs_boxing(&self, value: &Value<'p>) -> bool {
        match value {
            Value::Tuple(items) => self.record_of(items).is_some(),
            _ => matches!(
                value,
                Value::Table(..)
                    | Value::Collection(_)
                    | Value::Opaque(..)
                    | Value::Class(_)
                    | Value::Hosted(_)
                    | Value::Data(Arg::Str(_) | Arg::DType(_))
            ),
        }
    }

    /// Each result that `has_type` is an output, so that it can be held to that.
    pub fn flatten(
        &mut self,
        value: Value<'p>,
        has_type: bool,
        outputs: &mut Vec<Value<'p>>,
        depth: usize,
    ) -> Result<Returned> {
        if depth == MAX_NESTING / 4 {
            return Err(too_deep());
        }
        let next = outputs.len();
        let value = if self.reads_plainly() { self.plain(value, "a result")? } else { value };
        let is_python = !self.reads_plainly();
        let is_updated = !is_python
            && self.object_of(&value).and(value.as_array()).is_some_and(|array| self.updated_params().contains(&array));
        let (returned, output) = match &value {
            Value::Data(Arg::None) => return Ok(Returned::None),
            Value::Either(either) => {
                outputs.push(self.outer(either.tag, false).into());
                let mut options = Vec::new();
                for (tag, option) in either.cases() {
                    options.resize(options.len().max(tag as usize + 1), Returned::None);
                    options[tag as usize] = self.flatten(option.clone(), has_type, outputs, depth + 1)?;
                }
                return Ok(Returned::Choice(next, options));
            }
            _ if (is_python || (is_updated && !has_type))
                && let Some(id) = self.object_of(&value) =>
            {
                return Ok(Returned::Argument(place_of(id)));
            }
            _ if is_python && self.needs_boxing(&value) => (Returned::Output(next), self.boxed(value)?),
            _ if value.is_sequence() => {
                let items =
                    self.items(&value)?.into_iter().map(|item| self.flatten(item, has_type, outputs, depth + 1));
                let items = items.collect::<Result<_>>()?;
                return Ok(if matches!(value, Value::List(_)) {
                    Returned::List(items)
                } else {
                    Returned::Tuple(items)
                });
            }
            Value::Foreign(foreign) if foreign.series.is_empty() => return Err(self.refusal(foreign, "`return`")),
            Value::Foreign(foreign) => {
                let array = self.elements(foreign)?;
                (Returned::Series(next, foreign.series.iter().copied().map(place_of).collect()), Value::Array(array))
            }
            _ if is_python && value.is_python_number() => (Returned::Number(next), value),
            Value::Numbers(numbers)
                if numbers.is_uniform()
                    && (numbers.items == Items::Python || numbers.layers.len() == 1)
                    && !numbers.layers[1..].contains(&Sequence::Tuple) =>
            {
                let array = self.held(numbers)?;
                (Returned::Numbers(next, numbers.sequence(), numbers.items), self.adopt(array.into()))
            }
            Value::Numbers(_) => {
                return self.spelt_out(value).and_then(|items| self.flatten(items, has_type, outputs, depth));
            }
            Value::Array(_) => (Returned::Output(next), value),
            _ => (Returned::Output(next), self.output(value)?.into()),
        };
        outputs.push(output);
        Ok(returned)
    }
}
