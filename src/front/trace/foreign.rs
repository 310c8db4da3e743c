//! Other libraries' arrays, whose operators, methods and subscripts do not mean what NumPy's do.
//!
//! In a host's def, such an array is opaque until the text converts it. The language's own text, which is an expression
//! or a file, reads it as a plain array, and refuses only its methods and subscripts.

use std::rc::Rc;

use super::arrays::ArrayId;
use super::machine::Machine;
use super::read::{ReadId, SCOPE};
use super::value::{Module, Value, to_dtype};
use crate::base::error::{Error, Result, bail, error};
use crate::base::objects::{Conversion, Key};
use crate::base::tensor::DType;
use crate::front::builder::Arg;

/// NumPy's functions that only convert, and so have no op.
pub(super) const CONVERTERS: [&str; 2] = ["frombuffer", "from_dlpack"];

pub(super) struct Foreign<'p> {
    pub elements: Elements,
    /// The Series that it is or was computed from, if it is one.
    pub series: Vec<ReadId>,
    pub description: &'p str,
}

#[derive(Clone, Copy)]
pub(super) enum Elements {
    Outside(ReadId),
    /// What has been computed from such arrays, which in Python may be another of them.
    Computed(ArrayId),
}

impl<'p> Machine<'p> {
    /// Whether the text that is running is the language's own, and not a def of the host.
    pub fn reads_plainly(&self) -> bool {
        self.scope.is_none() || self.is_in_expression()
    }

    /// Whether the text that is running is a host's bare expression, or a lambda in one.
    pub fn is_in_expression(&self) -> bool {
        self.is_expression && self.scope == Some(SCOPE)
    }

    /// The error for `what`, which means something else on `foreign` than on an array.
    pub fn refusal(&self, foreign: &Foreign<'p>, what: &str) -> Error {
        let cure = if self.reads_plainly() { "`asarray(...)`" } else { "`np.asarray(...)`, or `.to_numpy()`" };
        error!(
            Type,
            "{what} is not compiled for {}, which has meanings of its own; for NumPy's, convert it first by {cure}",
            foreign.description
        )
    }

    pub fn elements(&mut self, foreign: &Foreign<'p>) -> Result<ArrayId> {
        if self.reads_plainly() {
            let outside = self.outside()?;
            match foreign.elements {
                Elements::Outside(id) => outside.read_plainly(id),
                Elements::Computed(_) => foreign.series.iter().for_each(|&id| outside.read_plainly(id)),
            }
        }
        let id = match foreign.elements {
            Elements::Computed(array) => return Ok(array),
            Elements::Outside(id) => id,
        };
        match self.converted(id, Conversion::Plain, None)? {
            Value::Array(array) => Ok(array),
            number => self.tensor(number).map(|number| self.new_array(number)),
        }
    }

    /// The array that `value` is read as, where `what` needs one. Any other value is left as it is.
    pub fn plain(&mut self, value: Value<'p>, what: &str) -> Result<Value<'p>> {
        match value {
            Value::Foreign(foreign) if !self.reads_plainly() => Err(self.refusal(&foreign, what)),
            Value::Foreign(foreign) => self.unlabelled(&foreign),
            Value::Numbers(numbers) if self.reads_plainly() => self.numbers_as_array(&numbers),
            other => Ok(other),
        }
    }

    fn unlabelled(&mut self, foreign: &Foreign<'p>) -> Result<Value<'p>> {
        let array = self.elements(foreign)?;
        let held = self.peek(array)?;
        Ok(if held.rank() == 0 { held.into() } else { Value::Array(array) })
    }

    pub fn converted(&mut self, id: ReadId, conversion: Conversion, dtype: Option<DType>) -> Result<Value<'p>> {
        let array = self.member(id, Key::Array(conversion, dtype))?;
        array.ok_or_else(|| error!(Type, "this object cannot be converted to an array"))
    }

    /// Lets `apply`, which is the operator or function `op`, work on operands of which some are foreign.
    pub fn on_foreign(
        &mut self,
        op: &str,
        operands: &[Value<'p>],
        apply: impl FnOnce(&mut Self, Vec<Value<'p>>) -> Result<Value<'p>>,
    ) -> Result<Value<'p>> {
        let foreigns = Vec::from_iter(operands.iter().filter_map(Value::as_foreign));
        let mut series = Vec::new();
        for id in foreigns.iter().flat_map(|foreign| &foreign.series) {
            if !series.contains(id) {
                series.push(*id);
            }
        }
        let result = if self.reads_plainly() {
            let plain = operands.iter().map(|operand| self.plain(operand.clone(), op)).collect::<Result<_>>()?;
            apply(self, plain)?
        } else {
            self.outside()?.align(&series);
            self.as_in_pandas(op, operands, apply)?
        };
        if foreigns.iter().any(|foreign| foreign.series.is_empty()) {
            series.clear();
        }
        let description = self.outside()?.derived(foreigns[0]);
        let label = |value: &Value<'p>| match *value {
            Value::Array(array) => Value::Foreign(Rc::new(Foreign {
                elements: Elements::Computed(array),
                series: series.clone(),
                description,
            })),
            _ => value.clone(),
        };
        Ok(if let Value::Tuple(parts) = &result {
            Value::Tuple(parts.iter().map(label).collect())
        } else {
            label(&result)
        })
    }

    /// `foreign.name`. What is not a method is the object's own, and so means what it does in Python.
    pub fn foreign_attribute(&mut self, foreign: Rc<Foreign<'p>>, name: &'p str, called: bool) -> Result<Value<'p>> {
        let found = match (foreign.elements, name) {
            (_, "to_numpy" | "numpy") => Some(Value::Method(Value::Foreign(foreign.clone()).into(), name)),
            _ if called => None,
            (_, "shape" | "ndim" | "size" | "dtype") if self.reads_plainly() => {
                Some(self.unlabelled(&foreign).and_then(|array| self.attribute(array, name, false))?)
            }
            (Elements::Outside(id), _) => Some(self.attribute(Value::Object(id, foreign.description), name, false)?),
            (Elements::Computed(array), "values") if !foreign.series.is_empty() => Some(self.read_only(array)?),
            (Elements::Computed(array), "shape" | "ndim") => Some(self.attribute(Value::Array(array), name, false)?),
            (Elements::Computed(_), _) => None,
        };
        let found = found.filter(|found| !matches!(found, Value::Def(_)));
        found.ok_or_else(|| self.refusal(&foreign, &format!("`.{name}`")))
    }

    /// `foreign[key]`, which is only for the columns of a table.
    pub fn foreign_item(&mut self, foreign: &Foreign<'p>, key: &Value<'p>) -> Result<Value<'p>> {
        match (foreign.elements, key) {
            (Elements::Outside(id), Value::Data(key @ Arg::Str(_))) => self.object_item(id, foreign.description, key),
            _ => Err(self.refusal(foreign, "a subscript")),
        }
    }

    /// What `function` gives, if it is `len` or a conversion, and its first argument is no array yet.
    pub fn convert(
        &mut self,
        function: &Value<'p>,
        values: &[Value<'p>],
        named: &[(&'p str, Value<'p>)],
    ) -> Result<Option<Value<'p>>> {
        let (conversion, name) = match *function {
            Value::Function(None, "len") if values.len() == 1 && named.is_empty() => return self.length(&values[0]),
            Value::Function(None | Some(Module::Numpy), name) => match name {
                "array" | "asarray" | "ascontiguousarray" => (Conversion::AsArray, name),
                "frombuffer" => (Conversion::FromBuffer, name),
                "from_dlpack" => (Conversion::FromDlpack, name),
                _ => return Ok(None),
            },
            Value::Class(_) if let ([numbers @ Value::Numbers(_)], []) = (values, named) => {
                let array = Value::Function(Some(Module::Numpy), "array");
                return self.convert(&array, &[numbers.clone(), function.clone()], &[]);
            }
            Value::Method(_, name @ "to_numpy") => (Conversion::ToNumpy, name),
            Value::Method(_, name @ "numpy") => (Conversion::Numpy, name),
            _ => return Ok(None),
        };
        let dtype = values.get(1).or(named.iter().find(|keyword| keyword.0 == "dtype").map(|keyword| &keyword.1));
        let elements = match values.first() {
            Some(Value::Foreign(foreign)) => foreign.elements,
            Some(first @ (Value::Object(..) | Value::Numbers(_))) if let Some(id) = self.object_of(first) => {
                Elements::Outside(id)
            }
            Some(numbers @ Value::Numbers(_)) if let Some(dtype) = to_dtype(dtype)? => {
                let array = self.tensor_for(numbers.clone(), dtype)?;
                let values = [self.adopt(array.into())].into_iter().chain(values[1..].iter().cloned()).collect();
                return self.call_function(function.clone(), values, named.into()).map(Some);
            }
            _ if conversion == Conversion::AsArray => return Ok(None),
            _ => bail!(Type, "`{name}` takes an object from outside the function, such as an argument"),
        };
        if conversion != Conversion::AsArray && values.len() + named.len() > 1 + usize::from(dtype.is_some()) {
            bail!(Type as NotImplementedError, "`{name}` takes no more than a `dtype` here");
        }
        let array = match (elements, &values[0]) {
            (Elements::Outside(id), _) => {
                let array = self.converted(id, conversion, to_dtype(dtype)?)?;
                match &values[0] {
                    // Each conversion of a list is a new array.
                    Value::Numbers(_) if conversion == Conversion::AsArray => {
                        let copy = self.tensor(array)?;
                        self.adopt(self.builder.row_major(copy).into())
                    }
                    _ if conversion != Conversion::AsArray => return Ok(Some(array)),
                    _ => array,
                }
            }
            (Elements::Computed(array), Value::Foreign(foreign)) => match conversion {
                Conversion::AsArray if self.reads_plainly() => Value::Array(array),
                Conversion::AsArray | Conversion::ToNumpy if !foreign.series.is_empty() => self.read_only(array)?,
                _ => return Err(self.refusal(foreign, &format!("`{name}`"))),
            },
            _ => return Ok(None),
        };
        let values = [array].into_iter().chain(values[1..].iter().cloned()).collect();
        let op = if conversion == Conversion::AsArray { name } else { "asarray" };
        self.call_function(Value::Function(Some(Module::Numpy), op), values, named.into()).map(Some)
    }

    fn length(&mut self, value: &Value<'p>) -> Result<Option<Value<'p>>> {
        let id = match value {
            Value::Foreign(foreign) if !self.reads_plainly() => match foreign.elements {
                Elements::Outside(id) => id,
                Elements::Computed(array) => return self.length_of(&Value::Array(array)).map(Some),
            },
            Value::Object(id, _) => *id,
            _ => return Ok(None),
        };
        let length = self.member(id, Key::Length)?;
        length.map(Some).ok_or_else(|| error!(Type, "{}, has no `len`", value.describe()))
    }

    /// The view that pandas hands out of a Series' elements.
    fn read_only(&mut self, array: ArrayId) -> Result<Value<'p>> {
        let shape = self.attribute(Value::Array(array), "shape", false)?;
        let broadcast = Value::Function(Some(Module::Numpy), "broadcast_to");
        self.call_function(broadcast, [Value::Array(array), shape].into_iter().collect(), Default::default())
    }
}
