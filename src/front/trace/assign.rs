//! Assignment to slices, elements and masks, operators such as `+=`, and `out=`.

use super::arrays::ArrayId;
use super::call::{Named, Values};
use super::machine::Machine;
use super::value::{Module, Value};
use crate::base::error::{Result, bail, error};
use crate::base::objects::Sequence;
use crate::base::sketch::Container;
use crate::base::tensor::DType;
use crate::front::builder::{Arg, Expr, promote};
use crate::front::parse::not_used;
use crate::front::parse::program::Action;

/// The array that a call writes its result to.
pub(super) enum Target {
    /// `out=`, and whether the result may be broadcast to fill it. The call gives that array.
    Out(ArrayId, bool),
    /// The first argument of a method such as `sort`, which gives `None`.
    InPlace(ArrayId),
    /// The same for a function such as `add.at`, which changes only the elements that its second argument picks.
    Picked(ArrayId),
}

/// The functions that add or multiply in the dtype of their `out`, where that is the wider.
const ACCUMULATING: [&str; 16] = [
    "sum",
    "prod",
    "cumsum",
    "cumprod",
    "cumulative_sum",
    "cumulative_prod",
    "nansum",
    "nanprod",
    "nancumsum",
    "nancumprod",
    "mean",
    "var",
    "std",
    "nanmean",
    "nanvar",
    "nanstd",
];

fn is_mean(name: &str) -> bool {
    matches!(name.trim_start_matches("nan"), "mean" | "var" | "std")
}

/// NumPy's rule `same_kind`.
fn is_same_kind(from: DType, to: DType) -> bool {
    let rank = |dtype: DType| match dtype {
        DType::Bool => 0,
        _ if dtype.is_unsigned() => 1,
        _ if dtype.is_signed() => 2,
        _ if dtype.is_float() => 3,
        _ => 4,
    };
    rank(from) <= rank(to)
}

impl<'p> Machine<'p> {
    /// `target[key] = value`.
    pub fn store_item(&mut self, target: Value<'p>, key: Value<'p>, value: Value<'p>) -> Result<()> {
        let array = match target {
            Value::Array(array) if self.is_native() => return self.assign_item(array, key, value),
            Value::Array(array) => array,
            Value::Collection(_) | Value::List(_) if let Value::Data(Arg::Slice(parts)) = &key => {
                let args = Vec::from_iter([target, value].into_iter().chain(parts.iter().cloned().map(Value::Data)));
                return self.call_prelude("_assign_slice", &args, &[]).map(drop);
            }
            Value::Collection(own) => return self.set_collection_item(&own, key, value),
            Value::Method(array, "flat") => {
                return self.call_prelude("_set_flat", &[Value::clone(&array), key, value], &[]).map(drop);
            }
            _ if self.container(&target) == Some(Container::Dict) => return self.set_entry(&target, key, Some(value)),
            Value::List(_) if self.is_late_place(&key) => {
                return Err(self.want_late(&target, "cannot change at an index that only the call knows"));
            }
            Value::List(list) => {
                let place = super::value::place(self.lists[list].len(), &self.argument(&key)?)?;
                self.list_mut(list)?[place] = value;
                return Ok(());
            }
            Value::Foreign(foreign) => return Err(self.refusal(&foreign, "assignment")),
            Value::Numbers(ref numbers) if numbers.sequence() == Sequence::List => {
                return Err(self.want_late(&target, "cannot change"));
            }
            Value::Data(Arg::Expr(_)) => bail!(Type, "a number, or an array of rank 0, has no items to assign to"),
            _ => bail!(Type, "cannot assign to an item of {}", target.describe()),
        };
        let key = self.key(key)?;
        // Only a procedure writes to a part, and checks what goes into an element as Python does.
        if self.is_python || (key.picks_view() && !key.picks_all()) {
            return Err(self.outgrow());
        }
        let whole = self.read(array)?;
        let value = self.tensor_for(value, whole.element())?;
        self.write(array, whole.assigned(key, value).checked()?)
    }

    /// `owner.name = value`.
    pub fn store_attribute(&mut self, owner: Value<'p>, name: &'p str, value: Value<'p>) -> Result<()> {
        match (&owner, name) {
            (&Value::Array(array), "real" | "imag") => {
                let (old, value) = (self.read(array)?, self.tensor(value)?);
                if !old.element().is_complex() {
                    return if name == "real" {
                        self.write(array, value)
                    } else {
                        Err(error!(Type, "{old:?} has no imaginary part to set"))
                    };
                }
                let mut parts = [self.builder.part(&old, 0)?, self.builder.part(&old, 1)?];
                let part = &mut parts[usize::from(name == "imag")];
                *part = self.builder.fitted(&value, part)?;
                let new = self.builder.op("complex", &parts)?;
                self.write(array, new)
            }
            (Value::Array(_), "flat") => {
                self.call_prelude("_set_flat", &[owner, Value::Data((..).into()), value], &[]).map(drop)
            }
            // `self.v += x` has changed the array, and gives the attribute what it has already.
            (Value::Object(..), _)
                if (value.as_array().is_some() || self.container(&value).is_some())
                    && self.attribute(owner.clone(), name, false)?.is_same(&value) =>
            {
                Ok(())
            }
            _ => bail!(
                Type as NotImplementedError,
                "an attribute cannot be given another value; for an array's elements, write `.{name}[...] = `, or else return the value"
            ),
        }
    }

    /// `left op= right`.
    pub fn in_place(&mut self, op: &'static str, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        match (&left, op) {
            (Value::Foreign(foreign), _) if !self.reads_plainly() && !foreign.series.is_empty() => {
                bail!(Type, "a Series cannot be changed in place; write `s = s + ...` or the like")
            }
            (Value::Foreign(_), _) => {
                let array = self.plain(left, "assignment")?;
                return self.in_place(op, array, right);
            }
            // NumPy's operator comes before the list's own.
            (Value::List(_), _) if right.as_array().is_some() || right.as_foreign().is_some() => {
                return self.binary(op, left, right);
            }
            (Value::Numbers(numbers), _) if numbers.sequence() == Sequence::List => {
                return Err(self.want_late(&left, "cannot change"));
            }
            (Value::Collection(list), "add") if list.is_list() => {
                _ = self.collection_method("extend", list, &[right])?
            }
            _ if self.container(&left).is_some_and(|own| own != Container::List || left.is_late_list()) => {
                let result = self.binary(op, left.clone(), right)?;
                self.call_prelude("_become", &[left.clone(), result], &[])?;
            }
            (&Value::Array(array), _) => {
                let operands = [self.read(array)?, self.tensor(right)?];
                let result = self.builder.operator(op, &operands)?;
                self.write_result(array, result)?;
            }
            (&Value::List(list), "add") => self.extend(list, &right)?,
            (&Value::List(list), _) => {
                let repeated = self.binary(op, left.clone(), right)?;
                *self.list_mut(list)? = self.items(&repeated)?;
            }
            _ => return self.binary(op, left, right),
        }
        Ok(left)
    }

    /// Whether the call that is being made is a statement.
    pub fn is_statement(&self) -> bool {
        self.code.get(self.at).is_some_and(|next| next.action == Action::Discard)
    }

    /// Finds where a call is to write, and takes an `out` off its arguments.
    pub fn take_target(
        &mut self,
        function: &Value<'p>,
        values: &mut Values<'p>,
        named: &mut Named<'p>,
    ) -> Result<Option<Target>> {
        let out = match (function, named.iter().position(|keyword| keyword.0 == "out")) {
            // In the language's own text, the value of such a call is the changed array, and its argument stays.
            (
                Value::Ufunc(_, "at") | Value::Function(_, "put_along_axis") | Value::Method(_, "sort" | "partition"),
                _,
            ) if self.is_statement() || !self.reads_plainly() => {
                let target = if let Value::Method(..) = function { Target::InPlace } else { Target::Picked };
                return Ok(values.first().and_then(Value::as_array).map(target));
            }
            (_, Some(place)) => Some(named.remove(place).1),
            (Value::Function(prefix, name), None)
                if values.len() > 1
                    && matches!(values.last(), Some(Value::Array(_)))
                    && *prefix == Some(Module::Numpy)
                    && self.builder.operands_of_ufunc(name) == Some(values.len() - 1) =>
            {
                values.pop()
            }
            _ => None,
        };
        match out.filter(|out| !out.is_none()) {
            None => Ok(None),
            Some(out) => match (&out, out.tuple_items()) {
                (&Value::Array(array), _) | (_, &[Value::Array(array)]) => {
                    self.accumulate_for(array, function, values, named)?;
                    let broadcasts = match function {
                        Value::Function(_, name) | Value::Method(_, name) => {
                            matches!(*name, "clip" | "round" | "around")
                                || self.builder.operands_of_ufunc(name).is_some()
                        }
                        _ => matches!(function, Value::Ufunc(_, "outer")),
                    };
                    Ok(Some(Target::Out(array, broadcasts)))
                }
                _ => bail!(Type, "`out` must be an array of rank 1 or more, but is {}", out.describe()),
            },
        }
    }

    /// Gives a sum or a product the `dtype` that NumPy takes for one with an `out`.
    fn accumulate_for(
        &mut self,
        out: ArrayId,
        function: &Value<'p>,
        values: &[Value<'p>],
        named: &mut Named<'p>,
    ) -> Result<()> {
        let (operands, place_of_dtype) = match *function {
            Value::Function(_, "einsum") => (values.get(1..), None),
            Value::Function(_, "trace") | Value::Method(_, "trace") => (values.get(..1), Some(4)),
            Value::Function(_, name) | Value::Method(_, name) if ACCUMULATING.contains(&name) => {
                (values.get(..1), Some(2))
            }
            Value::Ufunc(name, "reduce" | "accumulate") if !name.starts_with("logical") => (values.get(..1), Some(2)),
            _ => return Ok(()),
        };
        let by_keyword =
            named.iter().filter(|keyword| matches!(keyword.0, "a" | "x" | "array")).map(|keyword| &keyword.1);
        let mut dtype = self.peek(out)?.element();
        for operand in Vec::from_iter(operands.into_iter().flatten().chain(by_keyword).cloned()) {
            dtype = promote(dtype, self.tensor(operand)?.element());
        }
        named.retain(|keyword| keyword.0 != "dtype" || !keyword.1.is_none());
        // A mean of integers is in `f64` whatever it goes to.
        let is_mean = matches!(function, Value::Function(_, name) | Value::Method(_, name) if is_mean(name));
        let is_given =
            named.iter().any(|keyword| keyword.0 == "dtype") || place_of_dtype.is_some_and(|at| at < values.len());
        if !is_given && (!is_mean || dtype == DType::F64 || dtype == DType::C128) {
            named.push(("dtype", Value::Data(dtype.into())));
        }
        Ok(())
    }

    /// What a call gives, once its result is where it belongs.
    pub fn deliver(&mut self, result: Value<'p>, target: Option<Target>) -> Result<Value<'p>> {
        let Some(Target::Out(array, _) | Target::InPlace(array) | Target::Picked(array)) = target else {
            return if self.is_statement() && self.reads_plainly() { Err(not_used()) } else { Ok(result) };
        };
        let result = self.tensor(result)?;
        if let Some(Target::Out(_, false)) = target {
            let room = self.peek(array)?;
            let problem = format!("the result is {result:?}, but `out` is {room:?}");
            if result.rank() != room.rank() {
                bail!(Type as ValueError, "{problem}");
            }
            for (size, other) in result.sizes().iter().zip(&room.sizes()) {
                self.builder.draft().agree(size, other, |_| problem.clone())?;
            }
        }
        self.write_result(array, result)?;
        Ok(if let Some(Target::Out(..)) = target { Value::Array(array) } else { Value::none() })
    }

    /// `x.fill`, `copyto` and `fill_diagonal`.
    pub fn fill(&mut self, name: &str, array: ArrayId, value: Value<'p>) -> Result<()> {
        let (x, value) = (self.read(array)?, self.tensor(value)?);
        match (name, &x.sizes()[..]) {
            ("copyto", _) if !value.is_weak() || value.element().is_float() => self.write_result(array, value),
            ("copyto" | "fill", _) if name == "copyto" || value.rank() == 0 => self.write(array, value),
            ("fill_diagonal", [rows, columns]) if value.rank() < 2 => {
                let places = self.builder.call_op("arange", &[self.builder.integer(rows.smaller(columns)).into()])?;
                let key = Arg::from((&places, &places));
                match self.is_exposed(array) {
                    true => self.scatter_by_indices((array, &x), &key, &value),
                    false => self.write(array, self.builder.assign_scattered(&x, &key, &value)?),
                }
            }
            _ => bail!(Type as ValueError, "`{name}` cannot put {value:?} into {x:?}"),
        }
    }

    /// Writes a ufunc's result to the array that is to take it.
    pub fn write_result(&mut self, array: ArrayId, result: Expr) -> Result<()> {
        let target = self.read(array)?;
        if !is_same_kind(result.element(), target.element()) {
            let (from, to) = (result.element(), target.element());
            bail!(
                Type,
                "the result is {from}, which NumPy would not cast to the {to} that is to hold it; cast it first"
            );
        } else if result.rank() > target.rank() {
            bail!(Type as ValueError, "the result is {result:?}, which does not fit the {target:?} that is to hold it");
        }
        self.write(array, result)
    }
}
