//! The operators on what is neither a number nor an array: containers, strings, classes and the host's objects.

use super::machine::Machine;
use super::value::Value;
use crate::base::error::{Result, bail};
use crate::base::sketch::Container;
use crate::front::builder::{Arg, is_comparison};

/// An item of a longer list is not worth a branch for each place that it may be at.
const MOST_BRANCHES: usize = 8;

impl<'p> Machine<'p> {
    /// What the op gives, if it is on such operands.
    pub fn binary_of_objects(
        &mut self,
        op: &'static str,
        left: &Value<'p>,
        right: &Value<'p>,
    ) -> Result<Option<Value<'p>>> {
        if left.is_tensor() && right.is_tensor() {
            return Ok(None);
        }
        let (operands, containers) = ([left.clone(), right.clone()], [left, right].map(|value| self.container(value)));
        let (has_late, is_equality) = (operands.iter().any(Value::is_late), matches!(op, "equal" | "not_equal"));
        let is_class = |value: &Value<'_>| {
            matches!(
                value,
                Value::Function(..) | Value::Class(_) | Value::Hosted(_) | Value::Object(..) | Value::Tuple(_)
            )
        };
        let are_long_sequences = operands.iter().any(|own| matches!(own, Value::Numbers(_)))
            && (left.sequence() == right.sequence() || containers == [Some(Container::List); 2]);
        match (op, containers) {
            _ if are_long_sequences && is_comparison(op) && !self.reads_plainly() => {
                self.call_prelude("_compare_items", &[left.clone(), Value::Data(op.into()), right.clone()], &[])
            }
            _ if is_comparison(op)
                && (has_late
                    || containers.iter().flatten().any(|own| *own != Container::List)
                    || (!is_equality && left.is_sequence() && right.is_sequence())) =>
            {
                match operands.iter().all(|own| self.is_known(own)) && self.has_host() {
                    true => self.host_operator(op, &operands),
                    false
                        if let Some(outer) =
                            operands.iter().find(|own| matches!(own, Value::Object(..)) && self.is_table(own)) =>
                    {
                        Err(self.want_late(outer, "cannot be compared with one that is not"))
                    }
                    false => self.compare_late(Some(op), operands),
                }
            }
            ("add", [Some(Container::List), Some(Container::List)]) if has_late => {
                self.call_prelude("_joined", &operands, &[])
            }
            ("multiply", [Some(Container::List), None]) if self.needs_late_repeats(left, right) => {
                self.repeated(left, right.clone())
            }
            ("multiply", [None, Some(Container::List)]) if self.needs_late_repeats(right, left) => {
                self.repeated(right, left.clone())
            }
            (_, [Some(own @ (Container::Dict | Container::Set)), Some(other)]) if own == other => {
                let Some(method) = self.prelude(own.name(), op)? else { bail!(Type, "a {} has no `{op}`", own.name()) };
                self.call_value(method, &operands, &[])
            }
            // `int | float`, which `isinstance` takes as it does a tuple.
            ("bitwise_or", _) if operands.iter().all(is_class) && self.has_host() => {
                self.sequence(operands.into(), false)
            }
            _ if left.is_text() && !is_equality && self.has_host() => self.host_operator(op, &operands),
            _ => return Ok(None),
        }
        .map(Some)
    }

    fn needs_late_repeats(&mut self, list: &Value<'p>, times: &Value<'p>) -> bool {
        let Value::Data(Arg::Expr(times)) = times else { return false };
        let is_late = times.as_constant().is_none_or(|times| self.is_too_long(times as i64));
        times.element().is_integer()
            && (list.is_late_list() || (matches!(list, Value::List(_)) && is_late && self.sites.permit()))
    }

    /// `left is right`.
    pub fn identity(&mut self, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        if left.is_late() && right.is_late() && !left.is_text() {
            return self.compare_late(None, [left, right]);
        }
        self.is(&left, &right).and_then(|truth| self.flag(truth))
    }

    /// `item in items`.
    pub fn membership(&mut self, items: Value<'p>, item: Value<'p>) -> Result<Value<'p>> {
        match &items {
            Value::Collection(own) => self.collection_has(own, item),
            Value::Array(_) if matches!(item, Value::Data(Arg::Expr(_))) && self.has_host() => {
                self.call_prelude("_is_element", &[item, items], &[])
            }
            Value::Opaque(..) => self.host_operator("contains", &[items, item]),
            _ if item.is_late() || (!matches!(items, Value::Array(_)) && !self.has_constant_count(&items)?) => {
                self.call_prelude("_is_among", &[item, items], &[])
            }
            _ => self.contains(&items, &item).and_then(|truth| self.flag(truth)),
        }
    }

    /// An item of a tuple or a list that is not late, by an index that is.
    pub fn item_at_late_place(&mut self, items: &Value<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        let count = self.items_within(items).len();
        match key {
            _ if matches!(items, Value::List(_))
                && (count > MOST_BRANCHES || self.object_of(items).is_some() || !key.is_integer())
                && !self.sites.is_closed =>
            {
                Err(self.want_late(items, "cannot take an index that only the call knows"))
            }
            Value::Data(Arg::Expr(index)) if !index.element().is_float() && !index.element().is_complex() => {
                match self.is_native() {
                    true => self.call_prelude("_item_at", &[items.clone(), key.clone()], &[]),
                    false => Err(self.outgrow()),
                }
            }
            _ => bail!(Type, "the index of a tuple must be an integer, or a slice of constants"),
        }
    }
}
