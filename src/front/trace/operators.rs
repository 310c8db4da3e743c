//! Operators and subscripts, on tensors and on Python's own values.

use std::rc::Rc;

use super::grids::GRIDS;
use super::machine::Machine;
use super::value::{self, Value};
use crate::base::error::{Result, bail};
use crate::base::objects::Sequence;
use crate::base::tensor::DType;
use crate::front::builder::Arg;
use crate::ir::graph::Size;

impl<'p> Machine<'p> {
    pub fn unary(&mut self, op: &str, operand: Value<'p>) -> Result<Value<'p>> {
        let operand = match operand.underived() {
            foreign @ Value::Foreign(_) => {
                return self.on_foreign(op, &[foreign], |machine, mut plain| machine.unary(op, plain.remove(0)));
            }
            other if !other.is_numpys() && !other.is_python_number() && !self.reads_plainly() => {
                bail!(Type, "{} has no `{op}`", other.describe())
            }
            operand => self.tensor(operand)?,
        };
        Ok(self.adopt(self.builder.operator(op, &[operand])?.into()))
    }

    pub fn binary(&mut self, op: &'static str, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        use Value::{Derived, Foreign, Numbers};
        if let Some(result) = self.binary_of_objects(op, &left, &right)? {
            return Ok(result);
        }
        let (left, right) = match (left, right) {
            // NumPy's `float64` derives from Python's float, so these take it for one before it is asked.
            (Derived(_, left) | Value::Data(Arg::Expr(left)), Value::Data(Arg::Expr(right)))
                if (right.element(), right.rank()) == (DType::F64, 0)
                    && left.is_weak()
                    && left.element().is_complex()
                    && !self.reads_plainly() =>
            {
                (left.into(), right.weakened(true).into())
            }
            (Derived(_, left), Value::Data(Arg::Expr(right)))
                if right.element() == DType::F64 && left.element().is_float() =>
            {
                (left.into(), right.weakened(true).into())
            }
            (left @ Derived(..), right) if right.is_numpys() || right.as_foreign().is_some() => {
                (self.tensor(left)?.into(), right)
            }
            (left, right @ Derived(..)) if left.is_numpys() || left.as_foreign().is_some() => {
                (left, self.tensor(right)?.into())
            }
            (left, right) => (left.underived(), right.underived()),
        };
        match (&left, &right) {
            (Foreign(_), _) | (_, Foreign(_)) => {
                // pandas has these as ufuncs alone.
                let name = match op {
                    "left_shift" => "<<",
                    "right_shift" => ">>",
                    _ => op,
                };
                self.on_foreign(name, &[left, right], |machine, mut plain| {
                    machine.binary(op, plain.remove(0), plain.remove(0))
                })
            }
            (Numbers(_), other) | (other, Numbers(_))
                if self.reads_plainly() && (op != "add" || !other.is_sequence()) =>
            {
                self.arithmetic(op, left, right)
            }
            (Numbers(_), other) | (other, Numbers(_)) => match self.join_numbers(op, &left, &right)? {
                Some(joined) => Ok(joined),
                None if other.sequence().is_some() || (op == "multiply" && other.is_integer()) => {
                    let (left, right) = (self.spelt_out(left)?, self.spelt_out(right)?);
                    self.binary_of_own(op, left, right)
                }
                None => self.arithmetic(op, left, right),
            },
            _ => self.binary_of_own(op, left, right),
        }
    }

    /// An operator of numbers and tensors. In a host's def, it takes one of NumPy's to make an array of a list.
    fn arithmetic(&mut self, op: &str, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        let converts = |own: &Value<'_>, other: &Value<'_>| {
            own.as_array().is_some() || (own.is_numpys() && (op != "multiply" || other.sequence().is_none()))
        };
        let is_numeric = |value: &Value<'_>| value.is_numpys() || value.is_python_number();
        let is_defined =
            (is_numeric(&left) && is_numeric(&right)) || converts(&left, &right) || converts(&right, &left);
        if !is_defined && !self.reads_plainly() {
            let other = if is_numeric(&left) { &right } else { &left }.describe();
            bail!(Type, "`{op}` takes numbers or arrays here, not {other}; for a list's items, write `np.array(...)`");
        }
        let operands = [self.tensor(left)?, self.tensor(right)?];
        let is_of_floats = op == "divide"
            || (matches!(op, "floor_divide" | "remainder") && operands.iter().any(|x| x.element().is_float()));
        if self.program.manner.divides_as_numpy
            && is_of_floats
            && operands.iter().all(|x| x.is_weak() && !x.element().is_complex())
        {
            let floats = operands.iter().map(|x| self.builder.cast(x, DType::F64)).collect::<Result<Vec<_>>>()?;
            return Ok(self.builder.op(op, &floats)?.weakened(true).into());
        }
        Ok(self.adopt(self.builder.operator(op, &operands)?.into()))
    }

    /// An operator of values that the text could have made itself.
    fn binary_of_own(&mut self, op: &str, left: Value<'p>, right: Value<'p>) -> Result<Value<'p>> {
        let is_plain = |value: &Value<'_>| !value.is_tensor() && !value.is_sequence();
        let (like, parts, times) = match (op, left.is_sequence(), right.is_sequence()) {
            ("add", true, true) if left.sequence() != right.sequence() && !self.reads_plainly() => {
                bail!(Type, "`+` cannot join {} and {}", left.describe(), right.describe())
            }
            ("add", true, true) => (&left, [Some(&left), Some(&right)], 1),
            ("multiply", true, false) if let Some(times) = right.repeats()? => (&left, [Some(&left), None], times),
            ("multiply", false, true) if let Some(times) = left.repeats()? => (&right, [Some(&right), None], times),
            ("equal" | "not_equal", true, false) | ("equal" | "not_equal", false, true)
                if left.is_python_number() || right.is_python_number() =>
            {
                bail!(Type, "a tuple or a list never equals a number; to compare its items, write `array(items)`")
            }
            ("equal" | "not_equal", a, b) if (a && b) || is_plain(&left) || is_plain(&right) => {
                let equal = self.equals(&left, &right)?;
                return self.flag(if op == "equal" { equal } else { &Size::ONE - &equal });
            }
            (_, true, true) => bail!(Type, "tuples and lists have no `{op}`; `+` joins them"),
            _ => return self.arithmetic(op, left, right),
        };
        let mut once = Vec::new();
        for part in parts.into_iter().flatten() {
            once.extend(self.items(part)?);
        }
        let len = once.len().saturating_mul(times.clamp(0, u32::MAX.into()) as usize);
        self.budget.work(len.saturating_mul(2))?;
        self.sequence((0..len).map(|at| once[at % once.len()].clone()).collect(), matches!(like, Value::List(_)))
    }

    /// Python's `a == b` where that gives one truth value, as a size that is 0 or 1.
    pub fn equals(&mut self, a: &Value<'p>, b: &Value<'p>) -> Result<Size> {
        let (mut pending, mut all) = (vec![(a.clone(), b.clone())], Size::ONE);
        while let Some((a, b)) = pending.pop().filter(|_| all != Size::ZERO) {
            self.budget.work(4)?;
            let (a, b) = (self.spelt_out(a.underived())?, self.spelt_out(b.underived())?);
            let is_equal = match (&a, &b) {
                (Value::Foreign(foreign), _) | (_, Value::Foreign(foreign)) => {
                    return Err(self.refusal(foreign, "this"));
                }
                (Value::Tuple(_), Value::Tuple(_)) | (Value::List(_), Value::List(_)) => {
                    let (a, b) = (self.items(&a)?, self.items(&b)?);
                    let is_as_long = a.len() == b.len();
                    pending.extend(a.into_iter().zip(b).rev());
                    is_as_long
                }
                _ if [&a, &b].iter().any(|own| own.is_late() || matches!(own, Value::Table(..))) => {
                    bail!(Type as NotImplementedError, "cannot compare {} with {} here", a.describe(), b.describe())
                }
                (Value::Array(_), _) | (_, Value::Array(_)) => {
                    bail!(Type as ValueError, "a tensor cannot be compared as a whole; for `None`, write `is`")
                }
                (Value::Data(Arg::Expr(x)), Value::Data(Arg::Expr(y))) => {
                    self.refuse_two_nans([x, y])?;
                    let equal = self.binary("equal", a, b)?;
                    all = all.smaller(&self.condition(&equal, "`==` of tuples, or `in`,", "write `any(a == b)`")?);
                    true
                }
                _ if self.has_host()
                    && [&a, &b].iter().any(|own| matches!(own, Value::Object(..) | Value::Hosted(_))) =>
                {
                    self.host_holds("operator.eq", &[a.clone(), b.clone()])?
                }
                (Value::Data(Arg::DType(dtype)), other) | (other, Value::Data(Arg::DType(dtype)))
                    if !matches!(other, Value::Object(..)) =>
                {
                    match other {
                        Value::Data(Arg::Str(text)) => DType::quoted(text).is_ok_and(|other| other == *dtype),
                        // NumPy takes `None` for its default.
                        Value::Data(Arg::None) => *dtype == DType::F64,
                        _ => other.as_dtype() == Some(*dtype),
                    }
                }
                (Value::Data(Arg::Str(a)), Value::Data(Arg::Str(b))) => a == b,
                (Value::Object(..), _) | (_, Value::Object(..)) => {
                    let advice = if a.is_none() || b.is_none() { "; write `is`" } else { "" };
                    bail!(Type as NotImplementedError, "cannot compare {} with {}{advice}", a.describe(), b.describe())
                }
                _ if std::mem::discriminant(&a) != std::mem::discriminant(&b) => false,
                (Value::Data(a), Value::Data(b)) if std::mem::discriminant(a) != std::mem::discriminant(b) => false,
                _ => self.is(&a, &b)? == Size::ONE,
            };
            all = if is_equal { self.short_truth(all)? } else { Size::ZERO };
        }
        Ok(all)
    }

    /// `a is b`, for the values whose identity Python defines.
    pub fn is(&mut self, a: &Value<'p>, b: &Value<'p>) -> Result<Size> {
        let is_flag =
            |value: &Value<'_>| matches!(value, Value::Data(Arg::Expr(x)) if x.is_weak() && x.element() == DType::Bool);
        let is_hosts = |value: &Value<'_>| {
            matches!(
                value,
                Value::Object(..)
                    | Value::Derived(..)
                    | Value::Hosted(_)
                    | Value::Function(..)
                    | Value::Module(_)
                    | Value::Class(_)
                    | Value::Data(Arg::DType(_))
            )
        };
        let is_same = match (a, b) {
            _ if a.is_none() || b.is_none() => a.is_none() && b.is_none(),
            _ if is_flag(a) && is_flag(b) => return self.equals(a, b),
            _ if is_flag(a) || is_flag(b) => false,
            (Value::Data(Arg::Ellipsis), other) | (other, Value::Data(Arg::Ellipsis)) => {
                matches!(other, Value::Data(Arg::Ellipsis))
            }
            // Two arguments may be one object.
            (Value::List(one), Value::List(other))
                if one == other || self.object_of(a).and(self.object_of(b)).is_none() =>
            {
                one == other
            }
            (Value::Class(a), Value::Class(b)) => a == b,
            (Value::Class(_), Value::Function(..)) | (Value::Function(..), Value::Class(_)) => false,
            (Value::Array(a), Value::Array(b)) if a == b => true,
            (Value::Def(a), Value::Def(b)) if Rc::ptr_eq(a, b) => true,
            (Value::Def(a), Value::Def(b)) if a.receiver.is_none() && a.env.is_none() => {
                b.receiver.is_none() && self.is_same_def(a, b)?
            }
            (Value::Function(_, a), Value::Function(_, b)) if a == b => true,
            (Value::Table(_, a), Value::Table(_, b)) => a == b,
            _ if self.has_host() && [a, b].iter().any(|own| is_hosts(own)) => {
                self.host_holds("operator.is_", &[a.clone(), b.clone()])?
            }
            _ => bail!(Type as NotImplementedError, "`is` is for `None`, `True` and `False`; compare values with `==`"),
        };
        Ok(Size::Const(is_same.into()))
    }

    /// `item in items`.
    pub fn contains(&mut self, items: &Value<'p>, item: &Value<'p>) -> Result<Size> {
        match (items, item) {
            (Value::Data(Arg::Str(text)), Value::Data(Arg::Str(part))) => {
                Ok(Size::Const(text.contains(&**part).into()))
            }
            (Value::Foreign(foreign), _) => Err(self.refusal(foreign, "`in`")),
            _ if self.is_table(items) => self.has_key(items, item),
            (Value::Array(_), _) => {
                bail!(Type as NotImplementedError, "`in` a tensor is left out; for a number `a`, write `any(a == b)`")
            }
            _ => self.items_to_search(items)?.iter().try_fold(Size::ZERO, |any, other| {
                let any = if any == Size::ONE { any } else { any.larger(&self.equals(item, other)?) };
                self.short_truth(any)
            }),
        }
    }

    pub fn index(&mut self, indexed: Value<'p>, key: Value<'p>) -> Result<Value<'p>> {
        match indexed {
            Value::Array(array) if self.is_native() => self.item_of(array, key),
            Value::Array(array) => {
                let (key, x) = (self.key(key)?, self.read(array)?);
                let result = self.builder.index(&x, &key)?;
                self.result_of("getitem", Some(array), (&[x.into(), key], &[]), result.into())
            }
            Value::Collection(own) => self.collection_item(&own, &key),
            _ if self.is_table(&indexed) => self.entry(&indexed, &key),
            Value::Method(array, "flat") => self.call_prelude("_get_flat", &[Value::clone(&array), key], &[]),
            Value::Data(Arg::Str(ref text)) if let Value::Data(Arg::Slice(parts)) = &key => {
                self.budget.work(text.len())?;
                let letters = value::slice(&Vec::from_iter(text.chars()), parts)?;
                Ok(Value::Data(String::from_iter(letters).as_str().into()))
            }
            Value::Data(Arg::Str(_)) => {
                self.items(&indexed).and_then(|letters| self.index(Value::Tuple(letters.into()), key))
            }
            Value::Tuple(_) | Value::List(_) if self.is_late_place(&key) => self.item_at_late_place(&indexed, &key),
            Value::Object(id, description) => {
                let key = self.argument(&key)?;
                self.object_item(id, description, &key)
            }
            Value::Foreign(foreign) => self.foreign_item(&foreign, &key),
            Value::Numbers(numbers) => self.numbers_item(numbers, key),
            _ if indexed.is_python_number() && !self.reads_plainly() => {
                bail!(Type, "one of Python's numbers has no items")
            }
            Value::Iterable(ref range) if !self.reads_plainly() => {
                if range.is_iterator() {
                    bail!(Type, "an iterator has no items to pick; write `list(...)` around it");
                }
                let items = self.items(&indexed)?;
                self.index(Value::Tuple(items.into()), key)
            }
            Value::Function(_, name) if GRIDS.contains(&name) => self.grid(name, &key),
            Value::Tuple(_) | Value::List(_) => {
                let key = self.argument(&key)?;
                let items = if let Value::List(list) = indexed { self.list(list) } else { indexed.tuple_items() };
                let Arg::Slice(parts) = key else { return Ok(items[value::place(items.len(), &key)?].clone()) };
                let items = value::slice(items, &parts)?;
                self.sequence(items, matches!(indexed, Value::List(_)))
            }
            _ => {
                let (tensor, key) = (self.tensor(indexed)?, self.key(key)?);
                Ok(self.adopt(self.builder.index(&tensor, &key)?.into()))
            }
        }
    }

    /// A tensor's key, in which a list, or a sequence inside a tuple, is a tensor of indices.
    pub fn key(&mut self, key: Value<'p>) -> Result<Arg> {
        let key = if key.sequence() == Some(Sequence::Tuple) { self.spelt_out(key)? } else { key };
        let mut part = |part: &Value<'p>| match part.is_sequence() {
            true => self.tensor(part.clone()).map(Arg::Expr),
            false => self.argument(part),
        };
        if let Value::Tuple(parts) = &key {
            parts.iter().map(part).collect::<Result<_>>().map(Arg::Tuple)
        } else {
            part(&key)
        }
    }
}
