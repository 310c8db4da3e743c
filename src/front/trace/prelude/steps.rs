//! What the prelude's defs cannot say in Python.

use crate::base::error::{Result, bail};
use crate::base::sketch::{Holder, Sketch};
use crate::front::builder::Arg;
use crate::front::trace::machine::Machine;
use crate::front::trace::value::Value;
use crate::ir::procedure::Operation;

impl<'p> Machine<'p> {
    pub fn call_step(&mut self, name: &str, args: &[Value<'p>]) -> Result<Value<'p>> {
        Ok(match (name, args) {
            ("_is_late", [value]) => self.builder.boolean(matches!(value, Value::Collection(_))).into(),
            ("_is_generator", [value]) => self.builder.boolean(matches!(value, Value::Generator(_))).into(),
            ("_is_known", [value]) => {
                let is_known = self.is_known(value);
                self.builder.boolean(is_known).into()
            }
            ("_is_plain", [value]) => {
                self.builder.boolean(!matches!(value, Value::Foreign(_) | Value::Object(..))).into()
            }
            ("_name_of", [Value::Function(_, name) | Value::Method(_, name)]) => Value::Data((*name).into()),
            ("_owner_of", [function]) => {
                if let Value::Method(owner, _) = function {
                    Value::clone(owner)
                } else {
                    Value::none()
                }
            }
            ("_operands_of", [Value::Function(_, name)]) => {
                self.builder.int(self.builder.operands_of_ufunc(name).unwrap_or(2) as i128).into()
            }
            ("_refuse", [Value::Data(Arg::Str(problem))]) => bail!(Type as NotImplementedError, "{problem}"),
            // The items of a set, in an order that no result may depend on; and anything else as it is.
            ("_in_any_order", [items]) => self.unordered(items)?,
            ("_take", [table, key]) => self.take_entry(table, key)?,
            ("_late_list", [items]) => {
                let items = self.items(items).and_then(|items| self.sequence(items, true))?;
                self.collection_of(&items)?
            }
            ("_sort", [Value::Collection(_), _, _]) => self.operate(Operation::Sort, args, None)?,
            ("_rise", [Value::Collection(_), _]) => self.operate(Operation::Rise, args, None)?,
            ("_sink", [Value::Collection(_), _]) => self.operate(Operation::Sink, args, None)?,
            ("_rise" | "_sink", [heap, _]) => return Err(self.want_late(heap, "cannot be a heap")),
            ("_record", [class, items]) => match self.known("cinn_jit.record", std::slice::from_ref(class))? {
                Sketch::Items(holder @ Holder::Record(_), _) => {
                    self.items(items).and_then(|items| self.holding(holder, items))?
                }
                _ => bail!(Type, "{} is no namedtuple", class.describe()),
            },
            ("_lifted", [function, operands]) => self.lifted(function, operands.tuple_items())?,
            ("_strides", [Value::Array(array)]) => self.strides(*array)?,
            ("_with_shape", [shape, array @ Value::Array(own)]) => {
                self.require_only_name(*own)?;
                self.call_value(Value::Method(array.clone().into(), "reshape"), std::slice::from_ref(shape), &[])?
            }
            // The host has the rest.
            _ => self.call_host(&Value::Hosted(format!("cinn_jit.{}", &name[1..]).into()), args, &[])?,
        })
    }
}
