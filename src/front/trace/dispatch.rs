//! Which calls are not the language's own, but the prelude's or the host's.

use super::libraries::UFUNCS;
use super::machine::Machine;
use super::native::JOINS;
use super::value::{Module, Value, to_dtype};
use crate::base::error::Result;
use crate::base::sketch::{Container, Sketch};
use crate::front::builder::Arg;

impl<'p> Machine<'p> {
    /// What `function` gives, if it is one of those. A method's owner is the first of `values`.
    pub fn call_elsewhere(
        &mut self,
        function: &Value<'p>,
        values: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Option<Value<'p>>> {
        use Value::{Collection, Function, Method};
        let keyword = |name: &str| named.iter().find(|keyword| keyword.0 == name).map(|keyword| &keyword.1);
        let after_function = |args: &[Value<'p>]| [std::slice::from_ref(function), args].concat();
        match (function, values) {
            (Function(Some(Module::Steps), name), _) => self.call_step(name, values),
            (Value::Object(..), _) => self.call_object(function, values, named),
            (Value::Hosted(_), _) => self.call_host(function, values, named),
            (Method(_, name), [Collection(own), args @ ..]) if named.is_empty() => {
                self.collection_method(name, own, args)
            }
            (Method(_, name), [table, args @ ..]) if named.is_empty() && self.is_table(table) => {
                self.table_method(name, table, args)
            }
            (Method(_, name), [Value::Opaque(..) | Value::Data(Arg::Str(_)), ..]) => {
                self.call_hosted_method(name, values, named)
            }
            (&Function(None | Some(Module::Python), name), _)
                if let Some(result) = self.call_builtin(function, name, values, named)? =>
            {
                Ok(result)
            }
            (Function(None | Some(Module::Numpy), "array" | "asarray"), [Collection(list), rest @ ..])
                if list.is_list() && rest.len() < 2 =>
            {
                self.stacked(list, to_dtype(rest.first().or(keyword("dtype")))?)
            }
            (Function(None | Some(Module::Numpy), name), [Collection(_), ..]) if JOINS.contains(name) => {
                let joined = self.prelude("numpy", name)?.unwrap_or(Value::Lost);
                self.call_value(joined, values, named)
            }
            (Function(_, name), _) if keyword("where").is_some() && UFUNCS.has(name) => {
                self.call_prelude("_masked", &after_function(values), named)
            }
            (Function(_, "copyto"), _) if values.len() > 2 || !named.is_empty() => {
                self.call_prelude("_copy_where", values, named)
            }
            (Function(None | Some(Module::Numpy), _) | Method(..), _)
                if named.iter().any(|own| {
                    matches!(own.0, "order" | "subok" | "casting" | "device")
                        || (own.0 == "copy" && matches!(own.1, Value::Hosted(_)))
                }) =>
            {
                let others = if let Method(..) = function { &values[1..] } else { values };
                self.call_prelude("_in_order", &after_function(others), named)
            }
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// The same for those of Python's own functions that the language has for the simplest arguments.
    fn call_builtin(
        &mut self,
        function: &Value<'p>,
        name: &'p str,
        values: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Option<Value<'p>>> {
        let is_pythons = matches!(function, Value::Function(Some(Module::Python), _));
        let is_late = match values.first() {
            Some(Value::Iterable(iterable)) => self.count(iterable).as_const().is_none(),
            Some(items) => matches!(items, Value::Collection(_) | Value::Generator(_)) || self.is_table(items),
            None => false,
        };
        let has_tuples =
            |values: &[Value<'p>]| values.iter().any(|value| value.sequence().is_some() || value.is_text());
        let needs_prelude = match (name, values) {
            ("dict" | "set", [] | [_]) if named.is_empty() && values.iter().all(Value::is_sequence) => {
                let items = values.first().map_or(Vec::new(), |items| self.items_within(items).to_vec());
                match self.table_of(if name == "set" { Container::Set } else { Container::Dict }, items)? {
                    None => true,
                    table => return Ok(table),
                }
            }
            ("dict" | "set", _) => true,
            ("list", [Value::Numbers(_)]) => false,
            ("list", [items]) => !self.has_constant_count(items)?,
            ("bool", [value]) => {
                !matches!(value, Value::Data(Arg::Expr(_)) | Value::Array(_) | Value::Derived(..) | Value::Foreign(_))
            }
            ("sum" | "any" | "all", _) => is_late,
            ("min" | "max", [items]) => {
                is_late || (is_pythons && (!named.is_empty() || has_tuples(self.items_within(items))))
            }
            ("min" | "max", _) => is_pythons && (!named.is_empty() || has_tuples(values)),
            ("enumerate", [Value::Generator(_), ..]) => true,
            ("zip", _) if values.iter().any(|value| matches!(value, Value::Generator(_))) => {
                let parts = values.iter().map(|part| self.with_length(part)).collect::<Result<Vec<_>>>()?;
                return self.call_prelude("builtins__zip", &parts, named).map(Some);
            }
            ("isinstance", [value, classes]) if self.has_host() && self.is_instance(value, classes).is_err() => {
                return self.call_host(function, values, named).map(Some);
            }
            ("getattr" | "hasattr", [owner, Value::Data(Arg::Str(attribute)), default @ ..]) if self.has_host() => {
                let has_it =
                    (name == "getattr" && default.is_empty()) || self.host_holds("builtins.hasattr", &values[..2])?;
                let attribute = self.outside()?.keep(attribute.clone());
                return Ok(Some(match (name, default) {
                    ("hasattr", _) => self.builder.boolean(has_it).into(),
                    (_, [default]) if !has_it => default.clone(),
                    _ => self.attribute(owner.clone(), attribute, false)?,
                }));
            }
            ("len", [Value::Opaque(_, class)]) if **class == *Sketch::STR => {
                return self.call_host(function, values, named).map(Some);
            }
            _ => false,
        };
        if !needs_prelude {
            return Ok(None);
        }
        let own = self.prelude("builtins", name)?.unwrap_or(Value::Lost);
        self.call_value(own, values, named).map(Some)
    }

    /// An iterator that is not late as a list, and anything else as it is.
    fn with_length(&mut self, value: &Value<'p>) -> Result<Value<'p>> {
        match value {
            Value::Iterable(own) if own.is_iterator() => {
                self.allow_early_stop(own)?;
                self.call_prelude("list", std::slice::from_ref(value), &[])
            }
            _ => Ok(value.clone()),
        }
    }
}
