//! The functions and methods that work on Python's own values, and so see which array or list an argument is.

use super::machine::Machine;
use super::value::{self, ListId, Module, Value};
use crate::base::error::{Result, bail};
use crate::base::objects::Sequence;
use crate::base::sketch::Container;
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::ir::graph::Size;

/// Python's functions that a registered name hides.
pub(super) const ITERATION: [&str; 8] =
    ["range", "prange", "zip", "enumerate", "reversed", "isinstance", "dict", "set"];
/// NumPy's functions that are statements.
pub(super) const STATEMENTS: [&str; 3] = ["errstate", "copyto", "fill_diagonal"];
/// The methods of a container that the prelude does not have.
pub(super) fn own_methods(container: Container) -> &'static [&'static str] {
    match container {
        Container::List => &["append", "extend", "insert", "pop", "clear", "copy"],
        Container::Dict => &["keys", "values", "items", "popitem", "clear"],
        Container::Set => &["add", "clear"],
    }
}

impl<'p> Machine<'p> {
    /// What `function` gives, if it is one of them. A method's owner is the first of `values`.
    pub fn call_on_values(
        &mut self,
        function: &Value<'p>,
        values: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Option<Value<'p>>> {
        use Value::{Array, Function, Method};
        if let Function(Some(Module::Symbols), _) = function {
            return Ok(None);
        }
        let is_python = matches!(function, Function(Some(Module::Python), _));
        if let ([Value::Numbers(numbers), rest @ ..], []) = (values, named)
            && let Some(result) = self.builtin_of_numbers(function, numbers, rest)?
        {
            return Ok(Some(result));
        }
        Ok(Some(match (function, values, named) {
            (Method(_, "copy"), [list @ Value::Numbers(_)], []) => list.clone(),
            (Method(..), [Value::Numbers(_), ..], _) => return Err(self.want_late(&values[0], "cannot change")),
            (Method(_, name), [Value::List(list), values @ ..], []) => self.list_method(name, *list, values)?,
            (Function(_, "isinstance"), [value, kinds], []) if is_python => {
                self.builder.boolean(self.is_instance(value, kinds)?).into()
            }
            (Function(_, name), ..) if is_python && (ITERATION.contains(name) || *name == "ndindex") => {
                self.make_iterable(name, values, named)?
            }
            (Function(_, name @ ("max" | "min")), [_, ..], [])
                if is_python
                    && self.is_native()
                    && let Some(numbers) = self.numbers_among(values) =>
            {
                self.choose(name, &numbers)?
            }
            (Function(_, "sum"), [rows @ Array(_), start @ ..], [])
                if is_python && self.is_native() && start.len() < 2 =>
            {
                self.sum_of_rows(rows, start.first().cloned().unwrap_or_else(|| self.builder.int(0).into()))?
            }
            (Function(None, "len"), [value], []) => self.length_of(value)?,
            (Function(None, name @ ("tuple" | "list")), [] | [_], []) => {
                let items = values.first().map_or(Ok(Vec::new()), |value| self.items(value))?;
                self.sequence(items, *name == "list")?
            }
            (Function(prefix, name @ ("any" | "all")), [items], [])
                if (is_python && !matches!(items, Array(_)))
                    || (prefix.is_none() && matches!(items, Value::Iterable(_))) =>
            {
                self.fold_truths(name, items)?
            }
            (Function(_, "errstate"), [], _) => {
                let is_quiet = |mode: &Value<'_>| matches!(mode, Value::Data(Arg::Str(mode)) if matches!(&**mode, "ignore" | "warn"));
                if !named.iter().all(|(_, mode)| is_quiet(mode) || mode.is_none()) {
                    bail!(
                        Type as NotImplementedError,
                        "a kernel never raises or prints for a float, so `errstate` can only 'ignore' or 'warn'"
                    );
                }
                Value::Context
            }
            (
                Function(_, name @ ("copyto" | "fill_diagonal")) | Method(_, name @ "fill"),
                [Array(array), value],
                [],
            ) if !self.builder.knows(name) => self.fill(name, *array, value.clone()).map(|()| Value::none())?,
            (Function(_, name @ ("copyto" | "fill_diagonal" | "errstate")) | Method(_, name @ "fill"), ..)
                if !self.builder.knows(name) =>
            {
                bail!(Type as NotImplementedError, "`{name}` cannot take these arguments here")
            }
            _ => return Ok(None),
        }))
    }

    /// The arguments, or the items of the only one, if those are all numbers.
    fn numbers_among(&mut self, values: &[Value<'p>]) -> Option<Vec<Value<'p>>> {
        let items = match values {
            [Value::List(list)] => self.list(*list),
            [only] => only.tuple_items(),
            _ => values,
        };
        let is_number = |item: &Value<'_>| matches!(item, Value::Data(Arg::Expr(_)) | Value::Either(_));
        (!items.is_empty() && items.iter().all(is_number)).then(|| items.to_vec())
    }

    fn list_method(&mut self, name: &str, list: ListId, values: &[Value<'p>]) -> Result<Value<'p>> {
        let len = self.lists[list].len();
        self.budget.work(if name == "append" { 0 } else { len / 4 })?;
        match (name, values) {
            ("append", [item]) => self.list_mut(list)?.push(item.clone()),
            ("extend", [items]) => self.extend(list, items)?,
            ("insert", [Value::Data(place), item]) if let Some(place) = value::integer(place) => {
                let place = if place < 0 { place.saturating_add(len as i128) } else { place }.clamp(0, len as i128);
                self.list_mut(list)?.insert(place as usize, item.clone());
            }
            ("insert", [place, _]) | ("pop", [place]) if self.is_late_place(place) => {
                return Err(self.want_late(&Value::List(list), "cannot change at an index that only the call knows"));
            }
            ("pop", [] | [_]) => {
                let place = value::place(len, &values.first().map_or(Ok((-1).into()), |place| self.argument(place))?)?;
                return Ok(self.list_mut(list)?.remove(place));
            }
            ("clear", []) => self.list_mut(list)?.clear(),
            ("copy", []) => return self.items(&Value::List(list)).and_then(|items| self.sequence(items, true)),
            _ => bail!(Type, "a list's `{name}` cannot take these arguments"),
        }
        Ok(Value::none())
    }

    pub fn extend(&mut self, list: ListId, items: &Value<'p>) -> Result<()> {
        if !self.has_constant_count(items)? {
            return Err(self.want_late(&Value::List(list), "cannot grow by a count that only the call knows"));
        }
        // The list grows while a generator is still giving its items.
        self.list_mut(list)?;
        let mut items = self.items(items)?;
        if self.is_native() {
            items = items.into_iter().map(|item| self.settled(item, usize::MAX)).collect::<Result<_>>()?;
        }
        self.list_mut(list).map(|list| list.extend(items))
    }

    /// Whether it is an index that only the call knows, and that is not worth a kernel for each of its values.
    pub fn is_late_place(&self, key: &Value<'p>) -> bool {
        match key {
            Value::Data(Arg::Slice(parts)) => parts.iter().any(|part| self.is_late_number(part)),
            Value::Data(arg) => self.is_late_number(arg),
            _ => false,
        }
    }

    fn is_late_number(&self, arg: &Arg) -> bool {
        arg.as_expr()
            .is_some_and(|x| x.as_constant().is_none() && (self.is_native() || self.builder.formula(x).is_none()))
    }

    /// Python's `any` or `all`, which stays known while compiling if its items are.
    fn fold_truths(&mut self, name: &str, items: &Value<'p>) -> Result<Value<'p>> {
        let items = self.items_to_search(items)?;
        let is_late = |item: &Value<'_>| matches!(item, Value::Data(arg) if self.is_late_number(arg));
        let truths = (!items.iter().any(is_late))
            .then(|| items.iter().map(|item| self.condition(item, name, "")).collect::<Result<Vec<_>>>());
        let Some(Ok(truths)) = truths else {
            let items = self.python_argument(&Value::Tuple(items.into()))?;
            return self.builtin(name, &[items], &[]);
        };
        let join = |a: Size, b: Size| {
            self.builder.draft().abbreviate(if name == "any" { a.larger(&b) } else { a.smaller(&b) })
        };
        let folded = truths.into_iter().fold(Size::Const((name == "all").into()), join);
        self.flag(folded)
    }

    /// For the classes that need no host.
    pub fn is_instance(&self, value: &Value<'p>, kind: &Value<'p>) -> Result<bool> {
        let number = if let Value::Data(Arg::Expr(x)) | Value::Derived(_, x) = value {
            Some((x.element(), x.is_weak()))
        } else {
            None
        };
        Ok(match kind {
            Value::Tuple(kinds) => {
                return kinds.iter().try_fold(false, |any, kind| Ok(any || self.is_instance(value, kind)?));
            }
            _ if matches!(value, Value::Object(..) | Value::Opaque(..))
                || (value.as_foreign().is_some() && self.has_host()) =>
            {
                bail!(Type as NotImplementedError, "cannot tell the class of {}", value.describe())
            }
            Value::Function(Some(Module::Python), "slice") => matches!(value, Value::Data(Arg::Slice(_))),
            Value::Function(_, "ndarray") => matches!(value, Value::Array(_)),
            Value::Function(None, "tuple") => value.sequence() == Some(Sequence::Tuple),
            Value::Function(_, name @ ("list" | "dict" | "set")) => {
                self.container(value).is_some_and(|own| own.name() == *name)
            }
            // NumPy's `float64` derives from Python's float, as `bool` does from `int`.
            Value::Function(None, "float") => number.is_some_and(|(dtype, _)| dtype == DType::F64),
            Value::Function(None, "int") => {
                number.is_some_and(|(dtype, is_weak)| is_weak && (dtype.is_integer() || dtype == DType::Bool))
            }
            Value::Function(Some(Module::Python), "bool") => number == Some((DType::Bool, true)),
            _ => bail!(
                Type as NotImplementedError,
                "`isinstance` knows `np.ndarray`, `tuple`, `list`, `float`, `int` and `bool`"
            ),
        })
    }
}
